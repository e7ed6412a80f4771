"""`find_groups`, against planted groups and pandas."""

import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, binomtest

import fairfront as ff
from fairfront.cli import run


def people(rows, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"age": random.integers(18, 90, rows), "income": random.lognormal(10, 1, rows).astype("float32")})
    X["ward"] = random.choice([f"ward {number}" for number in range(30)], rows)
    X["seen"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(365, size=rows), "D")
    X["test"] = np.where(random.random(rows) < 0.2, np.nan, random.normal(size=rows))
    return X, (random.random(rows) < 0.4).astype(int), random.random(rows)


X, Y, LUCK = people(30_000)
PLANTED = {
    "ward": X.ward == "ward 7",
    "two conditions": (X.age > 70) & (X.income < 22_000),
    "gaps": X.test.isna() & (X.age <= 35),
    "dates": X.seen > "2024-11-15",
}


def decisions(harmed):
    return np.where(0.1 + 0.25 * harmed > LUCK, 1 - Y, Y)


def jaccard(first, second):
    return (first & second).sum() / (first | second).sum()


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_group_is_recovered(name):
    found = ff.find_groups(Y, decisions(PLANTED[name]), X)
    assert jaccard(found.members(X).iloc[:, 0], PLANTED[name]) > 0.8
    assert found.table.rate_low[0] < 0.35 + 0.02 and found.table.others[0] == pytest.approx(0.1, abs=0.02)


def test_the_figures_are_of_the_confirming_rows_alone():
    found = ff.find_groups(Y, decisions(PLANTED["ward"]), X)
    row = found.table.iloc[0]
    assert row.rule == "ward is 'ward 7'" and row["size"] == pytest.approx(0.4 * PLANTED["ward"].sum(), rel=0.15)
    exact = binomtest(round(row.rate * row["size"]), row["size"]).proportion_ci()
    assert (row.rate_low, row.rate_high) == pytest.approx(tuple(exact))


def test_the_rate_says_which_way_is_harm():
    missed = np.where((Y == 1) & (0.1 + 0.5 * PLANTED["ward"] > LUCK), 0, Y)
    assert ff.find_groups(Y, missed, X, rate="recall").table.rate[0] == pytest.approx(0.4, abs=0.1)
    assert not len(ff.find_groups(Y, missed, X, rate="false_positive_rate"))
    words = np.array(["ill", "well"])[1 - Y], np.array(["ill", "well"])[1 - missed]
    own = ff.Rate("missed", of=["fn"], among=["fn", "tp"])
    assert ff.find_groups(*words, X, rate=own, pos_label="ill").table.rate[0] == pytest.approx(0.6, abs=0.1)
    with pytest.raises(ff.InputError, match="pos_label"):
        ff.find_groups(*words, X, rate=own)
    with pytest.raises(ff.InputError, match="worse="):
        ff.find_groups(None, missed, X, rate="selection_rate")
    assert "ward 7" in ff.find_groups(None, missed, X, rate="selection_rate", worse="lower").table.rule[0]


def test_a_regression_and_several_classes_have_an_error():
    errors = np.random.default_rng(1).normal(size=len(X)) * (1 + PLANTED["ward"])
    found = ff.find_groups(X.age, X.age + errors, X, task="regression")
    assert found.table.rate[0] == pytest.approx(2 * np.sqrt(2 / np.pi), rel=0.15)
    classes = np.array(list("abc"))
    wrong = decisions(PLANTED["ward"]) != Y
    assert ff.find_groups(classes[X.age % 3], classes[(X.age + wrong) % 3], X).table.rule[0] == "ward is 'ward 7'"


@pytest.mark.parametrize("kind", ["independent", "clusters", "copies", "weights"])
def test_nothing_is_found_where_nothing_is_planted(kind):
    def finds(seed):
        table, y, luck = people(600, seed)
        rows = np.arange(600).repeat(1 if kind in ("independent", "weights") else 1 + np.arange(600) % 12)
        options = {"clusters": rows} if kind == "clusters" else {}
        options |= {"sample_weight": table.income} if kind == "weights" else {}
        return len(ff.find_groups(y[rows], (y ^ (luck < 0.3))[rows], table.iloc[rows], **options)) > 0

    assert sum(map(finds, range(40))) <= binom.ppf(0.99, 40, 0.05)


def test_what_is_found_goes_into_a_constraint_and_a_report(tmp_path):
    table = X.assign(ward=X.ward.replace("ward 7", "<b>7</b>"))
    decided = decisions(PLANTED["ward"])
    found = ff.find_groups(Y, decided, table)
    groups = ff.Memberships(found.members(table), background=True)
    audit = ff.audit(Y, decided, sensitive_features=groups, constraints=ff.Constraint("error_rate", at_most=0.2))
    assert audit.verdict == "breached"
    ff.report(audit, tmp_path / "audit.html", found_groups=found)
    for page in ((tmp_path / "audit.html").read_text(), found.page(), found._repr_html_()):
        assert "&lt;b&gt;7" in page and "<b>7" not in page and "confirming rows" in page
    with pytest.raises(ff.InputError, match="'ward'"):
        found.members(table.drop(columns="ward"))


def test_the_command_writes_each_rows_groups(tmp_path, capsys):
    X.assign(label=Y, decided=decisions(PLANTED["ward"])).to_csv(tmp_path / "rows.csv", index=False)
    outputs = ["--out", str(tmp_path / "out.csv"), "--report", str(tmp_path / "found.html"), "--json"]
    assert (
        run(["find-groups", str(tmp_path / "rows.csv"), "--label", "label", "--prediction", "decided", *outputs]) == 0
    )
    assert json.loads(capsys.readouterr().out)["groups"][0]["rule"] == "ward is 'ward 7'"
    written = pd.read_csv(tmp_path / "out.csv")
    assert written.found_1.astype(bool).equals(PLANTED["ward"])
    assert written.iloc[:, :7].equals(pd.read_csv(tmp_path / "rows.csv"))


DAYS = (X.seen - X.seen.min()).dt.days
TYPES = {
    "date": (X.seen.dt.date, X.seen),
    "decimal": (DAYS.map(Decimal), DAYS),
    "duration": (X.seen - X.seen.min(), (X.seen - X.seen.min()).astype(object)),
    "zone": (X.seen.dt.tz_localize("Asia/Tokyo"), X.seen.dt.tz_localize("Asia/Tokyo").dt.tz_convert("UTC")),
    "code": ((DAYS // 40).map("{:05}".format), DAYS // 40),
}


@pytest.mark.parametrize("name", TYPES)
def test_a_column_of_any_type_is_searched_and_read_again_in_another(name):
    searched, later = (column.to_frame("when") for column in TYPES[name])
    found = ff.find_groups(Y, decisions(PLANTED["dates"]), searched)
    assert jaccard(found.members(searched).iloc[:, 0], PLANTED["dates"]) > 0.8
    assert found.members(later).equals(found.members(searched))


def test_rows_that_are_alike_and_get_one_decision_are_not_taken_for_copies():
    coarse = pd.DataFrame({"decade": X.age // 10, "ward": X.ward.str[-1]})
    flagged = (coarse.decade > 3).to_numpy() * 1
    found = ff.find_groups(Y, flagged, coarse, rate="true_positive_rate")
    assert found.table.rate[0] == 0 and not found.has_clusters


def test_a_rule_of_exceptions_takes_in_a_category_that_the_search_did_not_meet():
    table = pd.DataFrame({"ward": np.array(list("abcde"))[X.age % 5]})
    found = ff.find_groups(Y, decisions(table.ward != "a"), table)
    assert found.table.rule[0] == "ward is not 'a'"
    assert found.members(pd.DataFrame({"ward": list("abz")})).iloc[:, 0].tolist() == [False, True, True]
