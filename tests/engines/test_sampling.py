"""`train` and `repair` on a frame, whose rows are drawn in its engine."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import fairfront as ff
from fairfront.api import frame_rows
from fairfront.engines.sampling import MARGIN, ROWS_FOR_MARGIN
from tests.frames import as_frame

FEATURES, PARITY = ["income", "debt"], "demographic_parity"


def applicants(rows, seed):
    random = np.random.default_rng(seed)
    race = random.choice(4, rows, p=[0.02, 0.13, 0.8, 0.05])
    income, debt = random.normal(0.3 * race), random.normal(-0.4 * (race == 1))
    table = pd.DataFrame({"income": income, "debt": debt, "race": np.take(["A", "B", "C", None], race)})
    repaid = random.logistic(size=rows) < income - debt - 1
    return table.assign(repaid=repaid * 1, person=seed * rows + random.integers(rows // 3, size=rows))


TRAINING, LATER = applicants(3_000, 0), applicants(60_000, 1)
MODEL = LogisticRegression().fit(TRAINING[FEATURES], TRAINING.repaid)
OPTIONS = {"sensitive_features": "race", "constraints": PARITY}


@pytest.fixture
def drawn(monkeypatch):
    """Makes the samples small, and lists each one's rows."""
    monkeypatch.setattr(frame_rows, "FETCHED_WHOLE", 5_000)
    monkeypatch.setattr(frame_rows, "MOST_ROWS", {"training": 3_000, "validation": 3_000, "holdout": 12_000})
    monkeypatch.setattr(frame_rows, "ROWS_FOR_MARGIN", 3_000)
    samples, draw = [], frame_rows.draw

    def listed(*arguments):
        samples.extend(own := draw(*arguments))
        return own

    monkeypatch.setattr(frame_rows, "draw", listed)
    return samples


def test_a_small_frame_gives_the_front_of_its_table(engine):
    later = LATER[:4000]
    frames = {"data": as_frame(TRAINING, engine), "validation": as_frame(later[:2000], engine)}
    found = ff.repair(MODEL, FEATURES, "repaid", **frames, holdout=as_frame(later[2000:], engine), **OPTIONS)
    expected = ff.repair(
        MODEL, FEATURES, "repaid", data=TRAINING, validation=later[:2000], holdout=later[2000:], **OPTIONS
    )
    own, in_memory = (point.audit for front in (found, expected) for point in front if point.original)
    assert (own.rows, *own.gap()) == pytest.approx((2000, *in_memory.gap()))


def test_a_samples_weights_give_the_whole_frames_figures(engine, drawn):
    front = ff.repair(MODEL, FEATURES, "repaid", data=TRAINING, validation=as_frame(LATER, engine), **OPTIONS)
    validation, holdout = drawn
    assert not set(validation.table.income) & set(holdout.table.income)
    sizes = holdout.table.race.value_counts()
    assert sizes["A"] == pytest.approx((LATER.race == "A").sum() / 2, rel=0.15)
    assert sizes["C"] == pytest.approx(3_000, rel=0.1)
    shares = pd.Series(holdout.weights).groupby(holdout.table.race.fillna("none")).sum() / len(holdout.table)
    assert dict(shares) == pytest.approx(dict(LATER.race.fillna("none").value_counts(normalize=True)), abs=0.02)

    assert any(note.startswith("Of 60,000 rows") for note in front.notes)
    for point in (front[0], front[-1]):
        decisions = point.predict(LATER[FEATURES])
        rates = pd.Series(decisions).groupby(LATER.race).mean()
        assert point.audit.gap().value == pytest.approx(rates.max() - rates.min(), abs=0.05)
        assert point.audit.accuracy == pytest.approx(np.mean(decisions == LATER.repaid), abs=0.025)


@pytest.mark.parametrize("kind", [int, str])
def test_a_cluster_is_drawn_whole_and_in_one_role(kind, engine, drawn):
    table = LATER.astype({"person": kind})
    ff.train(FEATURES, "repaid", data=as_frame(table, engine), clusters="person", **OPTIONS)
    sizes = pd.concat([own.table.person.value_counts() for own in drawn])
    assert len(drawn) == 3 and sizes.index.is_unique
    assert list(sizes) == list(table.person.value_counts()[sizes.index])
    assert sizes.sum() <= 1.1 * sum(frame_rows.MOST_ROWS.values())


def test_a_seed_fixes_the_sample(engine, drawn):
    frame = as_frame(LATER, engine)
    for seed in (0, 0, 1):
        ff.repair(MODEL, FEATURES, "repaid", data=TRAINING, validation=frame, random_state=seed, **OPTIONS)
    first, again, other = (set(own.table.income) for own in drawn[1::2])
    assert first == again != other


def test_the_holdouts_size_gives_the_stated_margin():
    half = ROWS_FOR_MARGIN // 2
    counts = pd.DataFrame(
        {"group": list("AABB"), "decision": [0, 1, 0, 1], "people": half + np.array([2, -2, -2, 2]) * 5000}
    )
    policy = ff.Constraint(PARITY, on="group", max_gap=0.1)
    (tested,) = ff.audit(y_pred="decision", counts="people", constraints=policy, data=counts).to_dict()["tolerances"]
    assert 0.9 * MARGIN < tested["bound"] - tested["value"] <= MARGIN


def test_rows_that_the_model_has_seen_are_counted_in_the_whole_training_frame(engine, drawn):
    validation = pd.concat([LATER[:1500], applicants(3_000, 2)], ignore_index=True)
    frames = {"data": as_frame(LATER, engine), "validation": as_frame(validation, engine)}
    with pytest.raises(ff.InputError, match="validation rows are the training rows"):
        ff.repair(MODEL, FEATURES, "repaid", **frames, **OPTIONS)


def test_a_few_large_clusters_are_named_as_the_cause(engine, drawn):
    frame = as_frame(LATER.assign(person=LATER.person % 2), engine)
    with pytest.raises(ff.InputError, match="too few and too large"):
        ff.train(FEATURES, "repaid", data=frame, clusters="person", **OPTIONS)


def test_arrows_dates_are_features():
    days = pd.Series(np.arange(len(TRAINING)) % 90, dtype="int32[pyarrow]").astype("date32[pyarrow]")
    front = ff.train([*FEATURES, "day"], "repaid", data=TRAINING.assign(day=days), **OPTIONS)
    assert front[-1].validation_gap < front[0].validation_gap
