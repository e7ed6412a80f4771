"""Clusters, copies, weights and unlabelled rows, through the calls that fit."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import fairfront as ff
from fairfront.core.findings import read_statements
from fairfront.core.grouping import Grouping
from fairfront.data.demo import load_adult
from fairfront.data.roles import Reading, assign_roles
from fairfront.methods.path.directions import split_in_half
from tests.support import PARITY, Part, gap, numbers, original, table, three

TRAINING, VALIDATION, TEST = three(rows=2000)
MODEL = LogisticRegression().fit(TRAINING.X, TRAINING.y)


def visits(persons, seed=0, each=5):
    """Rows of one person share their group and their last feature, and no two rows are the same."""
    person = np.repeat(np.arange(persons), each)
    X, y, s = (column[person] for column in numbers(persons, seed))
    X[:, :4] += np.random.default_rng(seed).normal(0, 0.1, (len(y), 4))
    return Part(X, y, s), person


def roles_of(training, validation=None, assume=None):
    roles = assign_roles(training, validation, None, Reading(None, Grouping(), stated=read_statements(assume)), 0)
    return roles.training, roles.validation, roles.holdout


def repaired(**rows):
    return ff.repair(MODEL, **TRAINING.fit | {"validation": VALIDATION, "constraints": PARITY, "points": 5} | rows)


@pytest.mark.parametrize("known_by", ["clusters", "a number", "an email", "a trait", "copies"])
def test_a_person_stays_in_one_role_and_one_fold(known_by):
    (X, y, s), person = visits(400)
    rows = {
        "clusters": ff.Rows(X[:, :4], y, s, clusters=person),
        "a trait": (X, y, s),
        "a number": (np.column_stack([X[:, :4], person]), y, s),
        "an email": (pd.DataFrame(X[:, :4]).assign(email=[f"{n}@example.com" for n in person]), y, s),
        "copies": (np.column_stack([X[person * 5], np.arange(2000)]), y, s),
    }
    training, *others = roles_of(rows[known_by])
    halves = [training.take(half) for half in split_in_half(training, 0)]
    persons = [set(person[part.position]) for part in (*halves, *others)]
    assert list(map(len, persons)) == [75, 75, 50, 200]
    assert len(set.union(*persons)) == 400


def test_an_oversampled_table_is_asked_about_and_then_measured_as_its_originals():
    rows = np.r_[np.arange(2000), np.repeat(np.flatnonzero(TRAINING.y), 3)]
    oversampled = tuple(column[rows] for column in TRAINING)
    with pytest.raises(ff.InputError, match=r"repeats_are_copies.*independent_rows"):
        roles_of(oversampled)
    assert sum(map(len, roles_of(oversampled, assume="independent_rows"))) == len(rows)
    _, validation, holdout = roles_of(oversampled, assume="repeats_are_copies")
    assert len(holdout) == len(set(rows[holdout.position])) == 4 * len(validation) == 1000
    assert holdout.y.mean() == pytest.approx(TRAINING.y.mean(), abs=0.01)


def test_rows_that_are_said_to_be_independent_are_left_alone():
    twice = ff.Rows(*(np.repeat(column, 2, axis=0) for column in TRAINING), clusters=False)
    assert list(map(len, roles_of(twice))) == [1500, 500, 2000]


@pytest.mark.parametrize("columns", [slice(None), ["age", "education", "relationship"]])
def test_a_census_loses_no_row(columns):
    X = load_adult()
    y, s = X.pop("income"), X.pop("sex")
    parts = roles_of(*((X[columns][part], y[part], s[part]) for part in (slice(30_000), slice(30_000, None))))
    assert sum(map(len, parts)) == len(X)
    assert all(part.clusters is None for part in parts)


def test_rows_that_were_oversampled_and_then_split_are_refused():
    random = np.random.default_rng(0)
    rows = random.permutation(np.r_[np.arange(2000), np.repeat(np.flatnonzero(TRAINING.y)[:150], 10)])
    with pytest.raises(ff.InputError, match="validation rows are the training rows, or copies"):
        roles_of(*(tuple(column[part] for column in TRAINING) for part in np.split(rows, 2)))


def test_a_few_stray_copies_count_and_the_bounds_allow_for_leaving_them_out():
    with_strays = [np.concatenate([new, old[:40]]) for new, old in zip(TEST, TRAINING)]
    audit, without = (original(repaired(holdout=rows)).audit for rows in (with_strays, TEST))
    assert audit.rows == 2040
    assert audit.gap().low < without.gap().low and audit.gap().high > without.gap().high


@pytest.mark.parametrize("filler", [np.nan, 0.0, -999.0, "mean"])
def test_applicants_with_no_file_all_count(filler):
    X, y, s = (np.array(column) for column in numbers(6000))
    is_thin = (s == 1) & (np.arange(6000) % 4 == 0)
    X[is_thin], y[is_thin] = X[~is_thin].mean(axis=0) if filler == "mean" else filler, 0
    for parts in (roles_of((X, y, s)), roles_of((X[:3000], y[:3000], s[:3000]), (X[3000:], y[3000:], s[3000:]))):
        assert sum(map(len, parts)) == 6000
        assert all(part.clusters is None and part.lacking is None for part in parts)


@pytest.mark.parametrize("known_by", ["clusters", "a column"])
def test_a_split_by_time_is_certified_on_all_the_later_rows(known_by):
    (X, y, s), person = visits(400)
    X = pd.DataFrame(X).add_prefix("x")
    visit = np.arange(2000) % 5
    earlier, later, latest = (
        ff.Rows(X[rows], y[rows], s[rows], clusters=person[rows])
        if known_by == "clusters"
        else ff.Rows(X.assign(patient=person)[rows], y[rows], s[rows])
        for rows in (visit < 2, visit == 2, visit > 2)
    )
    rows = {**earlier._asdict(), "validation": later, "holdout": latest, "model": LogisticRegression()}
    with pytest.raises(ff.InputError, match="split_by_time"):
        ff.train(**rows)
    front = ff.train(**rows, assume=["split_by_time"])
    direct = ff.audit(latest.y, front[0].predict(latest.X), sensitive_features=latest[2], clusters=person[visit > 2])
    assert front[0].audit.rows == 800 and front[0].audit.gap() == pytest.approx(direct.gap())
    assert front.record.stated == ["split_by_time"]


def test_the_record_lists_what_was_stated_and_what_is_assumed(tmp_path):
    repaired(assume=["independent-rows"]).save(tmp_path / "front", report=True)
    record = ff.load(tmp_path / "front").record
    assert (record.stated, record.assumed) == (["independent_rows"], ["unseen_holdout"])
    assert "Assumed: unseen_holdout" in (tmp_path / "front" / "report.html").read_text()


def test_a_person_in_two_given_roles_is_refused():
    (X, y, s), person = visits(400)
    halves = slice(0, None, 2), slice(1, None, 2)
    with pytest.raises(ff.InputError, match="400 clusters have both training and validation rows"):
        roles_of(*(ff.Rows(X[half], y[half], s[half], clusters=person[half]) for half in halves))
    named = pd.DataFrame(X).assign(patient=person)
    with pytest.raises(ff.InputError, match="have the 'patient' of training rows"):
        roles_of(*((named[half], y[half], s[half]) for half in halves))
    (X, y_other, s_other), _ = visits(400, seed=1)  # other patients, who are also numbered from 0
    assert len(roles_of((named, y, s), (pd.DataFrame(X).assign(patient=person), y_other, s_other))[2]) == 1000


def test_clusters_reach_the_certificate_and_are_saved(tmp_path):
    holdout, person = visits(300, seed=5)
    front = repaired(holdout=ff.Rows(*holdout, clusters=person // 2))
    front.save(tmp_path / "front")
    direct = ff.audit(holdout.y, MODEL.predict(holdout.X), sensitive_features=holdout.s, clusters=person // 2)
    assert original(ff.load(tmp_path / "front")).audit.gap() == pytest.approx(direct.gap(PARITY))


def test_the_estimator_takes_clusters():
    rows, person = visits(203, each=7)
    fair = ff.FairClassifier(LogisticRegression()).fit(**rows.fit, clusters=person)
    assert [sizes[-1] // 7 * 7 for sizes in fair.front_.record.rows.values()] == [77 * 7, 25 * 7, 101 * 7]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ({"sample_weight": 1 + TRAINING.y}, "validation rows have none.*numpy.ones"),
        ({"validation": (*VALIDATION, 1 + VALIDATION.y), "holdout": TEST}, "holdout rows have none"),
        ({"clusters": np.arange(2000) // 2}, "validation rows have none.*clusters="),
        ({"clusters": np.arange(9)}, "different numbers of rows"),
        ({"validation": ff.Rows(*VALIDATION, clusters=np.zeros(2000))}, "1 clusters"),
        ({"holdout": TEST._replace(y=None), "constraints": "equalized_odds"}, "holdout rows have none"),
    ],
)
def test_an_unclear_population_is_refused(rows, cause):
    with pytest.raises(ff.InputError, match=cause):
        repaired(**rows)


def test_class_weights_for_training_do_not_widen_the_certificate():
    weighted = repaired(sample_weight=1 + 30 * TRAINING.y, validation=ff.Rows(*VALIDATION, np.ones(2000)))
    assert original(weighted).audit.gap() == original(repaired()).audit.gap()


@pytest.mark.parametrize("call", ["repair", "fair-ij", "train", "cpt+"])
def test_parity_is_of_all_applicants(call):
    """Only those who were accepted have an outcome, and among them the groups are much alike."""
    everyone, new = numbers(8000, 4), numbers(50_000, 5)
    known = everyone._replace(y=np.where(everyone.X[:, 0] > -0.3, everyone.y, np.nan))
    front = {
        "repair": lambda: repaired(validation=known, points=10),
        "fair-ij": lambda: repaired(validation=known, method="fair-ij"),
        "train": lambda: ff.train(**known.fit, constraints=PARITY, model=LogisticRegression()),
        "cpt+": lambda: ff.train(**known.fit, constraints=PARITY, references=[(1, 1)], epochs=2),
    }[call]()
    for point in front:
        assert point.audit.gap().value == pytest.approx(gap(point.predict(new.X), new), abs=0.06)
    assert front[0].audit.rows == 4000
    if call == "repair":
        assert gap(front.select(max_gap=0.08).predict(new.X), new) <= 0.08


def test_a_holdout_needs_no_labels_for_parity(tmp_path):
    front, labelled = repaired(holdout=ff.Rows(TEST.X, None, TEST.s)), repaired(holdout=TEST)
    point = front.select(max_gap=0.1)
    assert point.audit.gap() == labelled.select(max_gap=0.1).audit.gap()
    front.save(tmp_path / "front", report=True)
    shown = repr(point) + (tmp_path / "front" / "report.html").read_text()
    assert not {"nan", "nan%"} & set(shown.lower().replace(">", " ").replace("<", " ").split())


def test_keep_and_drop_are_obeyed_and_recorded():
    X, y, s = table(1500)
    X = X.assign(is_male=s == "M", is_female=s == "F")
    front = ff.train(X, y, sensitive_features=s, keep="is_male", drop=["income"], model=LogisticRegression())
    assert front.record.columns["is_male"].endswith("kept as you asked, although it is a group column")
    assert front.record.columns["income"] == "not used: you dropped it"
    scores = front[-1].predict_proba(X)
    assert np.array_equal(scores, front[-1].predict_proba(X.drop(columns=["income", "is_female"])))
    assert not np.allclose(scores, front[-1].predict_proba(X.assign(is_male=~X.is_male)))


def test_numbers_that_are_text_are_refused():
    X, y, s = table(500)
    X = X.assign(income=X.income.astype(str).mask(X.index == 5, "?"))
    with pytest.raises(ff.InputError, match="'income' holds numbers as text"):
        ff.train(X, y, sensitive_features=s)


@pytest.mark.parametrize("model", [None, "score", lambda X: X.score, LogisticRegression()])
def test_no_personal_value_is_saved(model, tmp_path):
    (X, y, s), person = visits(600)
    X = pd.DataFrame(X).add_prefix("x").assign(score=MODEL.predict_proba(X)[:, 1])
    X = X.assign(email=[f"{n}@example.com" for n in person])
    s = np.where(person == 0, "I am Jane", s)
    rows = {"X": X[:1500], "y": y[:1500], "sensitive_features": s[:1500], "validation": (X[1500:], y[1500:], s[1500:])}
    call = ff.train if model is None or hasattr(model, "fit") else ff.repair
    call(model=model, **rows, min_group_size=50, small_groups="drop").save(tmp_path / "front", report=True)
    saved = b"".join(path.read_bytes() for path in tmp_path.rglob("*.*"))
    assert b"of under 11 persons" in saved
    assert b"@example.com" not in saved and b"I am Jane" not in saved


def oversampled():
    X, y, s = numbers(3000, 0)
    source = np.r_[np.arange(3000), np.repeat(np.flatnonzero((y == y[0]) & (s == s[0]))[:400], 3)]
    return Part(X[source], y[source], s[source]), source


def test_clusters_do_not_hide_an_oversampled_table():
    rows, source = oversampled()
    with pytest.raises(ff.InputError, match="repeats_are_copies"):
        roles_of(ff.Rows(*rows, clusters=source // 2))
    *_, holdout = roles_of(ff.Rows(*rows, clusters=source // 2), assume="repeats_are_copies")
    assert len(set(source[holdout.position])) == len(holdout)


def test_a_statement_that_the_call_cannot_follow_is_refused():
    (X, y, s), _ = oversampled()
    copies = {"sensitive_features": s, "assume": "repeats_are_copies"}
    with pytest.raises(ff.InputError, match="both independent and copies"):
        ff.train(X, y, clusters=False, **copies)
    with pytest.raises(ff.InputError, match="cannot tell which rows are copies"):
        ff.audit(y, MODEL.predict(X), **copies)
    with pytest.raises(ff.InputError, match="cannot tell which rows are copies"):
        ff.drivers(MODEL, X, **copies)
    with pytest.raises(ff.InputError, match="split at random"):
        ff.train(X, y, sensitive_features=s, assume="split_by_time")


def test_influence_counts_stated_copies_once():
    rows, _ = oversampled()
    once = Part(*(column[:3000] for column in rows))
    training = Part(*numbers(2000, 5)).fit
    found = ff.influence(MODEL, **training, validation=rows, assume="repeats_are_copies")
    assert found.to_numpy() == pytest.approx(ff.influence(MODEL, **training, validation=once).to_numpy())


def test_a_kept_id_still_gives_the_clusters():
    (X, y, s), person = visits(400)
    X = pd.DataFrame(X[:, :4]).assign(email=[f"{n}@example.com" for n in person])
    roles = assign_roles((X, y, s), None, None, Reading(None, Grouping(), keep=["email"]), 0)
    assert "email" not in roles.off_limits
    assert not set(person[roles.training.position]) & set(person[roles.holdout.position])


def test_persons_who_are_known_by_a_feature_are_found_in_two_roles():
    rows, _ = visits(400)
    with pytest.raises(ff.InputError, match="split_by_time"):
        roles_of([column[::2] for column in rows], [column[1::2] for column in rows])


@pytest.mark.parametrize("seed", range(3))
def test_oversampling_shows_among_chance_twins(seed):
    X, y, s = numbers(8000, seed)
    X = (4 * X[:, :3]).round()
    roles_of((X, y, s))
    cell = np.flatnonzero((y == 1) & (s == s[0]))
    rows = np.r_[np.arange(len(y)), np.random.default_rng(seed).choice(cell, 2 * len(cell))]
    with pytest.raises(ff.InputError, match="repeats_are_copies"):
        roles_of((X[rows], y[rows], s[rows]))


@pytest.mark.parametrize("stored", [lambda X: X.astype(np.float32), lambda X: X.round(4)])
def test_training_rows_that_lost_digits_are_still_the_training_rows(stored):
    with pytest.raises(ff.InputError, match="are the training rows"):
        repaired(validation=(stored(TRAINING.X[:1500]), TRAINING.y[:1500], TRAINING.s[:1500]))


DAYS = pd.Timestamp("2010-01-01") + pd.to_timedelta(pd.Series(TRAINING.X[:, 0] * 1000), "D")
AMOUNTS = pd.Series(np.exp(10 + TRAINING.X[:, 0]))


@pytest.mark.parametrize(
    "column",
    [
        AMOUNTS.map("${:,.0f}".format),
        AMOUNTS.map("{:,.0f}".format),
        AMOUNTS.map("{:.2f}".format).str.replace(".", ","),
        AMOUNTS.map("{:.2f}%".format),
        DAYS.dt.strftime("%m/%d/%Y %H:%M"),
        DAYS.dt.strftime("%d %b %Y"),
    ],
)
def test_a_measurement_in_any_spelling_is_not_withheld_unasked(column):
    with pytest.raises(ff.InputError, match=r"as text.*onvert it"):
        ff.train(pd.DataFrame({"v": column, "b": TRAINING.X[:, 1]}), TRAINING.y, sensitive_features=TRAINING.s)


@pytest.mark.parametrize("column", [DAYS.dt.to_period("D"), pd.to_datetime(np.log(AMOUNTS) * 4000, unit="s").dt.time])
def test_periods_and_times_of_day_are_features(column, tmp_path):
    X = pd.DataFrame({"v": column})
    front = ff.train(X, TRAINING.X[:, 0] > 0, sensitive_features=np.arange(len(X)) % 2)
    front.save(tmp_path / "front")
    assert np.mean(original(ff.load(tmp_path / "front")).predict(X) == (TRAINING.X[:, 0] > 0)) > 0.98


def test_a_rare_flag_inside_a_group_is_no_group_column():
    is_rarer = TRAINING.s == pd.Series(TRAINING.s).value_counts().idxmin()
    X = pd.DataFrame({"a": TRAINING.X[:, 0], "sex": TRAINING.s, "drug": is_rarer & (is_rarer.cumsum() < 4)})
    assert list(assign_roles((X, *TRAINING[1:]), None, None, Reading(None, Grouping()), 0).off_limits) == ["sex"]


def test_a_kept_column_that_no_model_can_read_is_said_to_be_unread():
    X = pd.DataFrame({"a": TRAINING.X[:, 0], "key": [f"k{row}" for row in range(len(TRAINING.y))]})
    front = ff.train(X, TRAINING.y, sensitive_features=TRAINING.s, keep=["key"])
    assert "No model reads 'key'" in " ".join(front.notes) and "kept" not in front.record.columns["key"]


def with_ids(part, persons):
    return part._replace(X=pd.DataFrame(part.X).add_prefix("x").assign(id=[f"P{person}" for person in persons]))


def test_an_id_that_repeats_only_in_the_later_rows_makes_clusters():
    later, person = visits(300, seed=5)
    roles = roles_of(with_ids(TRAINING, range(2000)), with_ids(later, person + 10_000))
    assert all(set(np.bincount(rows.clusters)) <= {0, 5} for rows in roles[1:])


def test_persons_who_return_are_asked_about_and_ids_that_start_again_are_not():
    training = with_ids(TRAINING, range(2000))
    measured_anew = TRAINING._replace(X=TRAINING.X + np.random.default_rng(1).normal(size=TRAINING.X.shape))
    with pytest.raises(ff.InputError, match="split_by_time"):
        roles_of(training, with_ids(measured_anew, range(2000)))
    assert roles_of(training, with_ids(VALIDATION, range(2000)))[2].clusters is None


EXTRACTS = {
    "rounded": lambda X: X.assign(z=X.z.round(6)),
    "float32": lambda X: X.astype({"z": "float32"}),
    "another stamp": lambda X: X.assign(batch=2),
}


@pytest.mark.parametrize("extract", EXTRACTS)
def test_a_second_extract_of_the_training_rows_is_asked_about(extract):
    adult = load_adult()[:6000]
    X = adult.drop(columns=["income", "sex"]).assign(z=np.random.default_rng(0).normal(size=6000), batch=1)
    first, later = slice(3000), slice(3000, None)

    def rows(own, change=lambda X: X):
        return change(X[own]), adult.income[own], adult.sex[own]

    def trained(holdout):
        return ff.train(*rows(first)[:2], sensitive_features=adult.sex[first], holdout=holdout)

    with pytest.raises(ff.InputError, match="holdout rows are the training rows"):
        trained(rows(first, EXTRACTS[extract]))
    front = trained(rows(later, EXTRACTS[extract]))
    with pytest.raises(ff.InputError, match="can confirm nothing"):
        front.with_holdout(rows(first, EXTRACTS[extract]))


def test_roles_that_spell_the_groups_differently_are_refused():
    training, _, holdout = three(table, rows=500)
    with pytest.raises(ff.InputError, match="groups 'F', 'M', and the holdout rows have 'f', 'm'"):
        ff.train(**training.fit, holdout=holdout._replace(s=holdout.s.str.lower()))
