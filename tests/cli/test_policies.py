"""Policies, periods and hiring audits, against the library and against pandas."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairfront as ff
from fairfront.cli import streaming
from tests.support import ODDS, PARITY, table

POLICY = """
label = "paid"
favorable = "yes"
favorable_rate = 0.6
unknown = ["Declined"]
bins = { years = [40] }

[[constraint]]
criterion = "demographic_parity"
on = "Sex"
reference = "M"
min_ratio = 0.8

[[constraint]]
criterion = "equalized_odds"
on = "years"
max_gap = 0.25
"""
CONSTRAINTS = [
    ff.Constraint(PARITY, on="sex", reference="M", min_ratio=0.8),
    ff.Constraint(ODDS, on="years", max_gap=0.25),
]


def people(rows, seed):
    (X, y, sex), random = table(rows, seed), np.random.default_rng(seed + 100)
    score, words = 1 / (1 + np.exp(-2 * X.income)), np.array(["no", "yes"])
    return X.assign(
        sex=sex.mask(random.random(rows) < 0.05, "Declined"),
        race=random.choice(["White", "Black", "=Asian", "Other", "Declined"], rows, p=[0.5, 0.25, 0.19, 0.01, 0.05]),
        years=random.integers(18, 70, rows),
        paid=words[y],
        score=score,
        decision=words[(score > 0.5) * 1],
        day=pd.Timestamp("2026-01-01") + pd.to_timedelta(random.integers(90, size=rows), "D"),
    )


ROWS = people(4000, 1)


@pytest.fixture(autouse=True)
def files(run):
    ROWS.to_csv("rows.csv", index=False)
    Path("policy.toml").write_text(POLICY)


@pytest.fixture(params=["whole", "streamed"])
def streamed(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(streaming, "ROWS_IN_MEMORY", 500)
    return request.param == "streamed"


def assert_same(found, expected, keys=("by_group", "impact_ratios", "trend"), **closeness):
    for key in set(keys) & set(expected):
        pd.testing.assert_frame_equal(pd.DataFrame(found[key]), pd.DataFrame(expected[key]), **closeness)
    assert (found["passed"], found["rows"]) == (expected["passed"], expected["rows"])


def test_one_policy_drives_the_fit_the_repair_and_the_gate(run):
    ROWS.assign(years=ROWS.years.astype(object).mask(ROWS.index < 9, "Declined")).to_csv("rows.csv", index=False)
    printed = run("fit rows.csv --policy policy.toml --drop score,decision,day,race --out front").out
    point = ff.load("front").selected()
    assert point.audit.policy == CONSTRAINTS and point.audit.passed
    rates = point.audit[0].impact_ratios.rate
    assert f"{rates.F / rates.M:.3f} = {rates.F:.1%} / {rates.M:.1%}" in printed and "gap by years" in printed
    assert len(printed.splitlines()) < 15

    (new := people(4000, 2)).to_csv("new.csv", index=False)
    run("predict front new.csv --out out.csv")
    new.assign(repaired=(decided := pd.read_csv("out.csv").prediction)).to_csv("new.csv", index=False)
    assert (decided == "yes").mean() == pytest.approx(0.6, abs=0.04)
    assert "Verdict: met" in run("audit new.csv --policy policy.toml --prediction repaired").out
    assert "by sex against M" in run("audit new.csv --policy policy.toml --prediction decision", 1).err

    line = "repair rows.csv --validation new.csv --score score --positive yes --drop day,decision --policy policy.toml"
    printed = run(f"{line} --out repaired --all").out
    assert len(printed.splitlines()) > len(front := ff.load("repaired")) > 10 and front.constraints == CONSTRAINTS


def test_a_policys_audit_is_the_librarys(run, streamed):
    options = {"favorable": "yes", "unknown": ["Declined"], "bins": {"years": [40]}, "by": ROWS.day.dt.to_period("M")}
    expected = ff.audit(
        ROWS.paid, ROWS.decision, sensitive_features=ROWS[["sex", "years"]], constraints=CONSTRAINTS, **options
    )
    found = run("audit rows.csv --policy policy.toml --prediction decision --by month --json", 1).json
    assert_same(found, expected.to_dict())
    assert "in place of" in run("audit rows.csv --policy policy.toml --prediction decision --max-gap 0.9").err


@pytest.mark.parametrize(
    ("options", "constraints"),
    [
        ("--each sex,race --reference race=white", [{"on": "sex"}, {"on": "race", "reference": "White"}]),
        ("--group sex --reference m --within job", [{"on": "sex", "reference": "M", "within": "job"}]),
        (
            "--group sex,race --reference sex=F --reference race=Black",
            [{"on": ["sex", "race"], "reference": ["F", "Black"]}],
        ),
    ],
)
def test_options_stand_for_constraints(run, options, constraints):
    policy = [ff.Constraint(PARITY, **fields) for fields in constraints]
    expected = ff.audit(y_pred=ROWS.decision, sensitive_features=ROWS, constraints=policy, favorable="no")
    assert_same(run(f"audit rows.csv --prediction decision --favorable no {options} --json").json, expected.to_dict())


def test_a_hiring_audit_has_three_tables(run, streamed):
    result = run(
        "audit rows.csv --score income --threshold median --favorable 1 --each sex,race --group sex,race "
        "--unknown Declined --min-group-size 0.02 --small-groups drop --out tables.csv --report tables.html"
    )
    written, above = pd.read_csv("tables.csv"), ROWS.income > ROWS.income.median()
    known = ROWS[["sex", "race"]].where(lambda values: values != "Declined")
    for name, groups in {"sex": known.sex, "race": known.race, "sex & race": known.sex + " & " + known.race}.items():
        found = written[written.attribute == name].set_index("group").rename(index={"'=Asian": "=Asian"})
        expected = above.groupby(groups).agg(["size", "mean"])
        compared = expected["mean"].where(expected["size"] >= 0.02 * len(ROWS))
        assert found["size"].to_dict() == expected["size"].to_dict() | {"(unknown)": groups.isna().sum()}
        np.testing.assert_allclose(found.rate[expected.index], expected["mean"])
        np.testing.assert_allclose(found.ratio[expected.index], compared / compared.max())
        assert f"{compared.min():.1%}" in result.out and f"{compared.min():.1%}" in Path("tables.html").read_text()
    assert f"above {ROWS.income.median():g}, the median" in result.err
    assert "=Asian" not in set(written.group) and "not compared" in result.out and "Verdict:" not in result.out


def test_without_labels_the_selection_rate_is_that_of_the_favourable_outcome(run):
    found = run("audit rows.csv --prediction decision --favorable no --group sex --json").json
    assert found["positive_label"] == "no"
    assert found["overall"]["selection_rate"] == pytest.approx((ROWS.decision == "no").mean())


def test_no_ratio_is_printed_without_a_favourable_outcome(run):
    assert "ratio" not in run("audit rows.csv --prediction decision --positive yes --group sex --by month").out.split()


def test_the_gate_tests_the_bound_or_the_estimate(run):
    ratio = ff.audit(y_pred=ROWS.decision, sensitive_features=ROWS.sex, favorable="yes").ratio()
    line = "audit rows.csv --label paid --prediction decision --group sex --favorable yes --min-ratio"
    run(f"{line} {ratio.low - 0.001}")
    run(f"{line} {ratio.low - 0.001} --max-gap 0.01", 1)
    run(f"{line} {ratio.value - 0.001}", 1)
    run(f"{line} {ratio.value - 0.001} --confidence none")
    run(f"{line} {ratio.value + 0.001} --confidence none", 1)


def test_one_bad_month_fails_the_gate(run, streamed):
    unfair = (ROWS.day.dt.month == 2) & (ROWS.sex == "F") & (ROWS.index % 3 > 0)
    rows = ROWS.assign(hired=(ROWS.noise > 0) & ~unfair, born=ROWS.day - pd.Timedelta(days=9000))
    rows.assign(day=rows.day.dt.strftime("%d/%m/%Y")).to_csv("rows.csv", index=False)
    line = "audit rows.csv --prediction hired --group sex --unknown Declined --max-gap 0.17"
    run(line)
    assert "--by day --period month" in run(f"{line} --by month", 2).err
    result = run(f"{line} --by day --period month --plot trend.png --out months.csv", 1)
    assert "is breached in '2026-02'." in result.err and Path("trend.png").read_bytes().startswith(b"\x89PNG")
    rates = rows.groupby([rows.day.dt.strftime("%Y-%m"), "sex"]).hired.mean().drop("Declined", level=1)
    written = pd.read_csv("months.csv").set_index(["period", "group"]).selection_rate
    np.testing.assert_allclose(written[rates.index], rates)
    rows.assign(month=rows.day.dt.month_name()).sort_values("day").to_csv("rows.csv", index=False)
    trend = run(f"{line} --by month --json", 1).json["trend"]
    assert [(row["period"], row["passed"]) for row in trend] == [
        ("January", True),
        ("February", False),
        ("March", True),
    ]


@pytest.mark.parametrize("scores", [ROWS.score, 1e9 + ROWS.income, ROWS.years, ROWS.score.sort_values() ** 9])
@pytest.mark.parametrize("more", ["", "--inclusive --weight weight"])
def test_the_streamed_median_decides_as_the_library_does(run, monkeypatch, scores, more):
    monkeypatch.setattr(streaming, "ROWS_IN_MEMORY", 500)
    rows = pd.DataFrame({"score": scores.to_numpy(), "sex": ROWS.sex, "weight": ROWS.index % 4})
    rows.to_parquet("rows.parquet")
    options = {"inclusive": True, "sample_weight": rows.weight} if more else {}
    expected = ff.audit(y_score=rows.score, threshold="median", sensitive_features=rows.sex, favorable=1, **options)
    found = run(f"audit rows.parquet --score score --threshold median --group sex --favorable 1 {more} --json").json
    assert_same(found, expected.to_dict(), ["impact_ratios"], rtol=1e-12)
    for name in ("score_parity", "mean_parity"):
        assert found["gaps"][name] == pytest.approx(expected.gap(name)._asdict(), abs=0.005)


def test_a_regressions_audit_is_the_librarys(run, streamed):
    random = np.random.default_rng(0)
    rows = ROWS[["sex"]].assign(guess=2020 + ROWS.income, weight=random.choice([1.0, 5.0], len(ROWS)))
    rows["truth"] = (rows.guess + ROWS.noise * np.sqrt(rows.weight) + ROWS.proxy / 3).mask(ROWS.index % 10 == 0)
    (rows := pd.concat([rows.assign(truth=rows.truth + shift) for shift in (0, 1, -2)])).to_parquet("rows.parquet")
    expected = ff.audit(
        rows.truth, rows.guess, sensitive_features=rows.sex, task="regression", sample_weight=rows.weight
    )
    line = "audit rows.parquet --label truth --prediction guess --group sex --weight weight"
    assert "--task" in run(line, 2).err and "squared error" in run(f"{line} --task regression").out
    found = run(f"{line} --task regression --json").json
    assert_same(found, expected.to_dict(), rtol=0, atol=0.03 if streamed else 1e-9)  # of squared errors near 6
    errors = ((rows.truth - rows.guess) ** 2 * rows.weight).groupby(rows.sex).sum()
    errors /= (rows.weight * rows.truth.notna()).groupby(rows.sex).sum()
    np.testing.assert_allclose([group["squared_error"] for group in found["by_group"]], errors)
    for name in expected.criteria:
        assert found["gaps"][name] == pytest.approx(expected.gap(name)._asdict(), abs=0.03)


def test_classes_and_probabilities(run, streamed):
    chance = 1 / (1 + np.exp(-ROWS.proxy))
    rows = ROWS.assign(guess=ROWS.job.mask(ROWS.income > 1, "pilot"), a=chance, b=1 - chance)
    rows.to_csv("rows.csv", index=False)
    line = "audit rows.csv --label job --prediction guess --group sex --favorable pilot"
    expected = ff.audit(rows.job, rows.guess, sensitive_features=rows.sex, favorable="pilot")
    assert_same(run(f"{line} --json").json, expected.to_dict())
    assert "F: nurse" in run(f"{line} --out classes.csv").out
    expected = ff.audit(y_pred=rows.decision, sensitive_features=ff.Probabilities(rows[["a", "b"]]), favorable="yes")
    found = run("audit rows.csv --prediction decision --probability a,b --favorable yes --json").json
    assert_same(found, expected.to_dict())


def test_unknown_values_in_a_binned_column(run, streamed):
    years = ROWS.years.astype(object).mask(ROWS.index % 7 == 0, "Declined").mask(ROWS.index % 11 == 0, 999)
    ROWS.assign(years=years).to_csv("rows.csv", index=False)
    line = "audit rows.csv --prediction decision --group years --bins 40 --unknown Declined --unknown 999 --json"
    found, known = run(line).json, ROWS.years[~years.isin(["Declined", 999])]
    assert [group["size"] for group in found["by_group"]] == [(known < 40).sum(), (known >= 40).sum()]


@pytest.mark.parametrize(
    ("old", "new", "options", "cause"),
    [
        ("min_ratio", "min_ration", "", "Did you mean 'min_ratio'"),
        ("[[constraint]]", "[[constraints]]", "", "Did you mean 'constraint'"),
        ("favorable =", "favourable =", "", "Did you mean 'favorable'"),
        ("equalized_odds", "equalized_ods", "", "Did you mean 'equalized_odds'"),
        ('"years"', '"yaers"', "", "Did you mean 'years'"),
        ("0.25", '"0.25"', "", "without quotes"),
        ("0.25", '0.25\npositive = "yes"', "", "at the top"),
        ("0.25", "", "", "line 17"),
        ("", "", "--favorable no", "Leave --favorable out"),
        ("", "", "--each race", "clashes"),
        ("", "", "--group race", "No constraint of the policy is on 'race'"),
        ("", "", "--threshold mean", '"median"'),
        ("", "", "--by job --period month", "no clear date"),
        ("", "", "--out policy.toml", "would be lost"),
    ],
)
def test_a_mistake_in_a_policy_is_named(run, old, new, options, cause):
    Path("policy.toml").write_text(POLICY.replace(old, new, 1))
    result = run(f"audit rows.csv --policy policy.toml --prediction decision {options}", 2)
    assert cause in result.err and not result.out


def test_a_recoded_or_empty_category_is_refused_and_ids_may_change_type(run):
    result = run("fit rows.csv --label paid --each sex --drop score,decision,day,race --out front --json").json
    assert [ff.Constraint(**fields) for fields in result["constraints"]] == [ff.Constraint(ODDS, on="sex")]
    jobs = ROWS.job.astype(object)
    for values, code in (
        (jobs.mask(ROWS.index % 25 < 7, "new"), 2),
        (None, 2),
        (jobs.mask(ROWS.index < 200, "new"), 0),
    ):
        ROWS.assign(job=values).to_csv("new.csv", index=False)
        assert "'job'" in run("predict front new.csv --out out.csv", code).err
    ids = [*range(2000), *(f"{n:05}" for n in range(1000)), *np.arange(1000) + 0.5]
    ROWS.drop(columns="day").assign(id=pd.Series(ids, dtype=object)).to_json("new.jsonl", orient="records", lines=True)
    run("predict front new.jsonl --id id --out out.parquet")
    assert list(pd.read_parquet("out.parquet").id) == list(map(str, ids))
