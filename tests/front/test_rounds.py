"""`front_of`, `with_holdout` and `verify`."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression

import fairfront as ff
from tests.support import PARITY, gap, numbers, table, three

TRAINING, VALIDATION, HOLDOUT = three()
LATER = table(4000, 9)


def leaning(weight):
    return lambda X: expit(X @ [1.5, weight, 1.0, -0.7, 0])


MODELS = {f"weight {weight}": leaning(weight) for weight in (0.3, -0.2, -0.5, -0.7)}


def test_a_front_of_models_has_their_own_figures(tmp_path):
    models = MODELS | {"trees": LGBMClassifier(n_estimators=10, verbose=-1).fit(TRAINING.X, TRAINING.y)}
    front = ff.front_of(models, validation=VALIDATION, holdout=HOLDOUT, constraints=PARITY)
    for point in front:
        model = models[point.label]
        decisions = model.predict(HOLDOUT.X) if point.label == "trees" else model(HOLDOUT.X) > 0.5
        assert point.audit.gap().value == pytest.approx(gap(decisions, HOLDOUT))
        assert point.audit.accuracy == pytest.approx(np.mean(decisions == HOLDOUT.y))
    assert front.select(max_gap=0.13).label == "weight -0.5"
    assert "unseen_holdout" in front.record.assumed and "training" not in front.record.rows
    front.save(tmp_path, report=True)
    assert ff.load(tmp_path, list(MODELS.values())).table.equals(front.table)


def test_regressors_with_unlike_links_share_a_front():
    training, validation = (part._replace(y=np.exp(part.X[:, 0] / 2)) for part in (TRAINING, VALIDATION))
    models = [
        kind.fit(training.X, training.y) for kind in (LinearRegression(), LGBMRegressor(objective="gamma", verbose=-1))
    ]
    front = ff.front_of(
        models, validation=numbers(500, 7)._replace(y=np.exp(numbers(500, 7).X[:, 0] / 2)), holdout=validation
    )
    for point in front:
        errors = models[int(point.label)].predict(validation.X) - validation.y
        assert front.table.squared_error[front.index(point)] == pytest.approx(np.mean(errors**2))
    assert "Every candidate" in front.page()


def test_a_fault_names_its_model():
    with pytest.raises(ff.InputError, match=r"'second'.*not a fitted"):
        ff.front_of({"first": leaning(0), "second": LogisticRegression()}, validation=VALIDATION)
    with pytest.raises(ff.InputError, match="are the validation rows"):
        ff.front_of(MODELS, validation=VALIDATION, holdout=VALIDATION)


@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_new_holdout_gives_the_figures_of_an_audit_and_confirms_the_choice(front, is_loaded, tmp_path):
    chosen = front.index(front.select(max_gap=0.15))
    front.save(tmp_path / "first")
    rows = table(30_000, 9)
    later = (ff.load(tmp_path / "first") if is_loaded else front).with_holdout(rows)
    assert later.selection is None and not later.tried
    for point in later[::6]:
        audit = ff.audit(rows.y, point.predict(rows.X), sensitive_features=rows.s, constraints=PARITY)
        assert point.audit.gap() == pytest.approx(audit.gap())
    later.save(tmp_path / "second")
    later = ff.load(tmp_path / "second")
    assert later.index(later.select(max_gap=0.15)) == chosen
    assert [str(status) for status in later.selection.verdicts].count("passed") == 0
    (earlier,) = later.record.rounds
    assert (earlier["chosen"], earlier["rows"], earlier["tried"][0]["met"]) == (chosen, 4000, True)
    assert "Earlier holdouts" in later.page()


def test_an_earlier_choice_that_fails_is_not_replaced(front):
    front.select(max_gap=0.15)
    drifted = LATER._replace(X=LATER.X.assign(income=LATER.X.income + 0.4 * (LATER.s == "M")))
    with pytest.raises(ff.ToleranceNotMet, match="it was the earlier choice"):
        front.with_holdout(drifted).select(max_gap=0.15)


def test_rows_that_were_a_holdout_confirm_nothing(front):
    order = np.random.default_rng(0).permutation(4000)
    with pytest.raises(ff.InputError, match="already been"):
        front.with_holdout([pd.Series(part)[order] if part.ndim == 1 else part.iloc[order] for part in table(4000, 3)])
    with pytest.raises(ff.InputError, match="already been"):
        front.with_holdout(LATER).with_holdout(table(4000, 10)).with_holdout(LATER)


def test_new_rows_are_grouped_as_the_fronts_were(tmp_path):
    def aged(part, groups):
        return part._replace(s=np.where(np.arange(len(part.y)) % 50 == 0, -1, 30 + 20 * part.s + groups))

    options = {"bins": [40, 80], "unknown": [-1], "min_group_size": 500, "constraints": PARITY}
    ff.front_of([leaning(0)], validation=aged(VALIDATION, 0), **options).save(tmp_path)
    front = ff.load(tmp_path, leaning(0))
    few = numbers(600, 5)
    assert list(front.with_holdout(aged(few, 1))[0].audit.by_group.index) == list(front[0].audit.by_group.index)
    with_more = front.with_holdout(aged(HOLDOUT, 60 * (np.arange(4000) < 1000)))
    with_more.select(max_gap=0.9)
    assert len(with_more[0].audit.by_group) == 3 and "80 and over" in with_more.page()
    with pytest.raises(ff.InputError, match="have no 'under 40'"):
        front.with_holdout(aged(HOLDOUT, 35))


def test_a_new_holdout_needs_the_weights_and_the_clusters_that_the_first_had():
    first = ff.Rows(*VALIDATION, sample_weight=1.0 + VALIDATION.y, clusters=np.arange(4000) // 2)
    front = ff.front_of(MODELS, validation=first)
    with pytest.raises(ff.InputError, match="had weights"):
        front.with_holdout(HOLDOUT)
    with pytest.raises(ff.InputError, match="had clusters"):
        front.with_holdout(ff.Rows(*HOLDOUT, np.ones(4000)))
    assert "split_by_time" not in front.with_holdout(ff.Rows(*HOLDOUT, np.ones(4000), False)).record.assumed
    returning = front.with_holdout(ff.Rows(*HOLDOUT, np.ones(4000), np.arange(4000) // 2))
    assert "split_by_time" in returning.record.assumed


def test_verify_finds_a_single_decision_that_differs(front):
    point = front[-1]
    point.verify(lambda X: point.model.predict(point.encode(X)).astype(str), LATER.X)
    with pytest.raises(ff.DecisionsDiffer, match="1 of 4,000") as failure:
        point.verify(lambda X: point.predict(X) ^ (np.arange(len(X)) == 17), LATER.X)
    assert list(failure.value.rows) == [17]
    with pytest.raises(ff.InputError, match="are none of"):
        point.verify(lambda X: point.predict_proba(X)[:, 1], LATER.X)


def test_verify_allows_a_number_its_rounding_and_no_more():
    model = LinearRegression().fit(TRAINING.X, TRAINING.X[:, 0])
    point = ff.front_of([model], validation=VALIDATION._replace(y=VALIDATION.X[:, 0]))[0]
    point.verify(lambda X: model.predict(X).astype(np.float32), HOLDOUT.X)
    with pytest.raises(ff.DecisionsDiffer):
        point.verify(lambda X: 1.01 * model.predict(X), HOLDOUT.X)


def test_a_model_that_scores_no_made_up_rows_is_checked_on_real_ones(tmp_path):
    training, validation = (
        part._replace(X=pd.DataFrame(part.X).assign(id=np.arange(4000) + first))
        for part, first in ((TRAINING, 10**6), (VALIDATION, 2 * 10**6))
    )
    bought = pd.Series(leaning(0.3)(np.vstack([TRAINING.X, VALIDATION.X])), np.r_[training.X.id, validation.X.id])

    def look_up(X):
        return bought.loc[X.id].to_numpy()

    ff.repair(look_up, **training.fit, validation=validation, points=2).save(tmp_path)
    with pytest.raises(ff.InputError, match="rows=X"):
        ff.load(tmp_path, look_up)
    ff.load(tmp_path, look_up, rows=training.X)
    ff.load(tmp_path, look_up, assume="same_model")

    def look_up(X):
        return 1 - bought.loc[X.id].to_numpy()

    with pytest.raises(ff.InputError, match="not the one that was repaired"):
        ff.load(tmp_path, look_up, rows=training.X)


@pytest.mark.parametrize("role", range(3), ids=["training", "validation", "holdout"])
def test_rows_that_the_front_has_used_confirm_nothing(role, front, tmp_path):
    front.save(tmp_path)
    used = three(table)[role]
    mixed = [pd.concat([pd.DataFrame(old)[::2], pd.DataFrame(new)], ignore_index=True) for old, new in zip(used, LATER)]
    with pytest.raises(ff.InputError, match=f"front's {['training', 'validation', 'holdout'][role]} rows"):
        ff.load(tmp_path).with_holdout(tuple(mixed))
    front.with_holdout(tuple(mixed), assume="unseen_holdout")


@pytest.mark.parametrize("step", [2, 1, 0.5, 0.3])
def test_chance_twins_are_not_taken_for_used_rows(step):
    def coarse(rows, seed):
        part = numbers(rows, seed)
        return part._replace(X=(part.X / step).round())

    front = ff.train(**coarse(6_000, 0).fit, model=LogisticRegression(), constraints=PARITY)
    for rows in (500, 100_000):
        assert front.with_holdout(coarse(rows, 1))[0].audit.rows == rows


def test_a_front_of_models_asks_about_one_that_has_seen_its_rows(tmp_path):
    training, validation = (numbers(2000, seed) for seed in (1, 2))
    honest, leaked = (RandomForestClassifier(30, random_state=0).fit(*rows[:2]) for rows in (training, validation))
    with pytest.raises(ff.InputError, match=r"'leaked'.*seems to have seen"):
        ff.front_of({"honest": honest, "leaked": leaked}, validation=validation)
    ff.front_of({"honest": honest}, validation=validation).save(tmp_path / "front")
    assert ff.load(tmp_path / "front", model={"honest": honest})[0].label == "honest"


DISGUISES = {
    "another column": lambda X: X.assign(decision=1),
    "without the dropped column": lambda X: X.drop(columns="noise"),
    "capitals": lambda X: X.assign(job=X.job.str.upper()),
    "float32": lambda X: X.astype({"income": "float32"}),
}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_used_rows_are_known_by_what_the_model_reads(disguise):
    training, _, holdout = three(table)
    front = ff.train(**training.fit, holdout=holdout, drop=["noise"], constraints=PARITY)
    for used in (training, holdout):
        with pytest.raises(ff.InputError, match="can confirm nothing"):
            front.with_holdout(used._replace(X=DISGUISES[disguise](used.X)))
    assert front.with_holdout(LATER._replace(X=DISGUISES[disguise](LATER.X)))[0].audit.rows == 4000


@pytest.mark.parametrize("role", ["validation", "holdout"])
def test_rows_in_another_unit_do_not_certify_unasked(role):
    training, _, other = three(table)
    given = {role: other._replace(X=other.X.assign(income=other.X.income * 365))}
    with pytest.raises(ff.InputError, match=f"In the {role} rows: The column 'income' seems to be in another unit"):
        ff.train(**training.fit, **given)
    assert "same_columns" in ff.train(**training.fit, **given, assume="same_columns").record.stated
