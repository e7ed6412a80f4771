"""An audit by period that is run again and again."""

import json
import shlex
import subprocess
import sys
import uuid

import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest

import fairfront as ff
from benchmarks import monitor

POLICY = ff.Constraint("demographic_parity", on="sex", min_ratio=0.8)


def decisions(ratios, periods=None, rows=2000, seed=0):
    random = np.random.default_rng(seed)
    period = np.repeat(periods or range(1, len(ratios) + 1), rows)
    sex = random.choice(["F", "M"], len(period))
    approved = random.random(len(period)) < 0.7 * np.where(sex == "F", np.repeat(ratios, rows), 1)
    return pd.DataFrame(
        {"period": period, "sex": sex, "approved": approved * 1, "repaid": random.integers(2, size=len(sex))}
    )


def monitored(table, constraints=POLICY, **options):
    return ff.audit("repaid", "approved", by="period", data=table, constraints=constraints, favorable=1, **options)


def test_a_breach_is_dated_and_stays():
    table = decisions([1, 1, 0.5, 1, 1])
    before, after = monitored(table[table.period < 3]), monitored(table)
    assert (before.verdict, before.breach) == ("met", None)
    assert (after.verdict, after.breach) == ("breached", 3)
    assert list(after.trend.breach_shown) == [False, False, True, True, True]


def test_a_run_shows_a_breach_that_no_one_period_does():
    audit = monitored(decisions([0.74] * 12, rows=800))
    assert audit.verdict == "breached" and audit.breach < 12
    assert "breached" not in set(audit.trend.verdict[: audit.breach])
    assert f"{audit.breach}" in audit.finding()


@pytest.mark.parametrize(
    ("names", "missing"),
    [
        (["2026-01", "2026-03"], "2026-02"),
        ([202611, 202701], 202612),
        (["Jan 2026", "Mar 2026"], "Feb 2026"),
        (["2026-01-31", "2026-03-31"], "2026-02-28"),
        (["2025Q4", "2026Q2"], "2026Q1"),
        (["Q4 2025", "Q2 2026"], "Q1 2026"),
        (["Q1 FY26", "Q3 FY26"], "Q2 FY26"),
        (["4Q25", "2Q26"], "1Q26"),
        (["FY2026-Q1", "FY2026-Q3"], "FY2026-Q2"),
        ([2026.01, 2026.03], "2026.02"),
        (["Q1", "Q3"], "Q2"),
        (["Week 52 2025", "Week 2 2026"], "Week 1 2026"),
        (["1/2026", "3/2026"], "2/2026"),
        (["2026M01", "2026M03"], "2026M02"),
        (["01.2026", "03.2026"], "02.2026"),
        (["DEC 25", "FEB 26"], "JAN 26"),
        (["2026-jan", "2026-mar"], "2026-feb"),
        (["H2 2025", "H2 2026"], "H1 2026"),
        (["2026-01-05/2026-01-11", "2026-01-19/2026-01-25"], "2026-01-12/2026-01-18"),
    ],
)
def test_a_period_with_no_rows_does_not_pass(names, missing):
    table = decisions([1, 1], names)
    audit = monitored(table)
    assert list(audit.periods) == [names[0], missing, names[1]]
    assert audit.verdict == "inconclusive" and str(missing) in audit.finding()
    assert monitored(table, assume="idle_periods").verdict == "met"


def test_periods_keep_their_rows_beside_a_missing_one():
    audit = monitored(decisions([1, 0.4, 1], [2026.01, 2026.02, 2026.04]))
    assert audit.breach == 2026.02 and [period.rows > 0 for period in audit.periods.values()] == [1, 1, 0, 1]


@pytest.mark.parametrize(
    "names",
    [
        ["Jan 26", "Jan 28"],
        ["store 1", "store 3"],
        [1, 3],
        ["2026-W53", "2027-W01"],
        [2024, 2026],
        ["2021/22", "2022/23"],
        ["2023-2", "2024-1"],
    ],
)
def test_days_segments_and_years_may_be_far_apart(names):
    assert list(monitored(decisions([1, 1], names)).periods) == names


def test_a_missing_month_is_found_in_any_zone_and_order():
    table = decisions([1, 1, 1], ["2026-04", "2026-01", "2026-02"])
    for period in (
        pd.to_datetime(table.period).dt.tz_localize("Europe/Paris"),
        pd.Categorical(table.period, ["2026-04", "2026-01", "2026-02"]),
    ):
        audit = monitored(table.assign(period=period))
        assert audit.verdict == "inconclusive" and "2026-03" in audit.finding()


def test_one_month_in_two_types_is_one_period():
    table = decisions([0.4, 1], ["2026-01", pd.Period("2026-01")])
    assert [period.rows for period in monitored(table).periods.values()] == [len(table)]


def test_a_year_of_missing_weeks_does_not_pass():
    audit = monitored(decisions([1, 1], ["2024-W52", "2026-W01"]))
    assert audit.verdict == "inconclusive" and len(audit.periods) == 54


def test_a_period_of_empty_text_is_a_missing_one():
    with pytest.raises(ff.InputError, match="is missing on"):
        monitored(decisions([1, 1, 1], ["2026-03", " ", "2026-01"]))


def test_labels_that_are_late_hold_back_only_their_own_periods():
    recall = ff.Constraint("true_positive_rate_parity", on="sex", max_gap=0.15)
    for ratios, verdict in (([1, 1, 1], "inconclusive"), ([1, 0.4, 1], "breached")):
        table = decisions(ratios)
        audit = monitored(table.assign(repaid=table.repaid.where(table.period < 3)), recall)
        assert audit.verdict == verdict
        assert list(audit.trend.verdict[::2]) == ["met", "inconclusive"]


@pytest.mark.slow
@pytest.mark.parametrize("name", monitor.AT_THE_LIMIT)
def test_a_model_at_the_limit_seldom_alarms(name):
    assert monitor.alarms(monitor.AT_THE_LIMIT[name], runs=40, looks=(6, 24))["ever alarms"] <= 0.1


@pytest.mark.slow
def test_a_breach_is_found_soon():
    assert monitor.alarms(monitor.Setting(0.7), runs=41, looks=(4,))["median periods"] <= 4
    assert monitor.alarms(monitor.Setting(0.76), runs=60, looks=(24,))["ever alarms"] >= 0.65


@pytest.mark.parametrize("names", [["Sep", "Nov", "Dec", "Jan", "Feb"], [9, 11, 12, 1, 2]])
def test_months_without_a_year_run_over_the_new_one(names):
    table = decisions([1, 1, 0.3, 0.3, 0.3])
    table["period"] = np.take(names, table.period - 1)
    audit = ff.audit(y_pred="approved", by="period", data=table, constraints=POLICY, favorable=1)
    assert audit.breach == names[2]
    assert list(audit.periods) == (names if names[0] == 9 else ["Sep", "Oct", *names[1:]])


def test_months_in_no_known_order_are_refused():
    table = decisions([1, 1, 1])
    table = table.assign(period=np.take(["Nov", "Dec", "Jan"], table.period - 1)).sample(frac=1, random_state=0)
    with pytest.raises(ff.InputError, match="no year"):
        ff.audit(y_pred="approved", by="period", data=table, constraints=POLICY, favorable=1)


@pytest.mark.parametrize(
    "calendar",
    [["2025-W51", "2025-W52", "2026-W01", "2026-W02"], ["week 8", "week 9", "week 10", "week 11"]],
)
def test_a_numbered_week_with_no_rows_is_listed(calendar):
    table = decisions([1, 1])
    table["period"] = np.where(table.period == 1, calendar[0], calendar[-1])
    audit = ff.audit(y_pred="approved", by="period", data=table, constraints=POLICY, favorable=1)
    assert (list(audit.periods), audit.verdict) == (calendar, "inconclusive")


@pytest.mark.parametrize("label", [0, 1])
def test_a_period_whose_labels_so_far_are_of_one_kind_is_inconclusive(label):
    table = decisions([1, 1, 1])
    table["approved"] = np.where(table.index % 5, table.repaid, 1 - table.repaid)
    table["repaid"] = table.repaid.where((table.period < 3) | (table.repaid == label))
    audit = monitored(table, ff.Constraint("equalized_odds", on="sex", max_gap=0.25))
    assert list(audit.trend.verdict) == ["met", "met", "inconclusive"]


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_arrow_times_in_pandas_are_cut(unit):
    table = decisions([1, 1], pd.to_datetime(["2026-01-31", "2026-02-01"]).tolist())
    table["period"] = pd.to_datetime(table.period).astype(f"timestamp[{unit}][pyarrow]")
    assert list(monitored(table, period="month").periods) == ["2026-01", "2026-02"]


def test_polars_categories_give_no_order_and_its_enums_do():
    table = polars.from_pandas(decisions([1, 1, 1], ["Mar", "Jan", "Apr"]).sample(frac=1, random_state=0))
    categories = table.cast({"period": polars.Categorical})
    in_memory = ff.audit(y_pred=table["approved"], sensitive_features=table["sex"], by=categories["period"])
    for audit in (in_memory, monitored(categories.lazy())):
        assert list(audit.periods) == ["Jan", "Feb", "Mar", "Apr"]
    named = polars.from_pandas(decisions([1, 1, 1], ["lts", "beta", "canary"])).lazy()
    assert list(monitored(named.cast({"period": polars.Categorical})).periods) == ["beta", "canary", "lts"]
    order = ["canary", "beta", "lts"]
    assert list(monitored(named.cast({"period": polars.Enum(order)})).periods) == order


def test_arrows_rarer_types_are_read():
    table = decisions([1, 1, 1], list(pd.PeriodIndex(["2025-11", "2026-01", "2026-02"], freq="M")))
    table["score"] = table.approved * 0.5 + 0.25
    ids = pa.array([uuid.UUID(int=row // 2).bytes for row in table.index], pa.binary(16))
    arrow = pa.table(table.drop(columns="sex")).append_column("sex", pa.array(table.sex.tolist(), pa.string_view()))
    arrow = arrow.append_column("person", pa.ExtensionArray.from_storage(pa.uuid(), ids))
    found, expected = (
        monitored(data, y_score="score", clusters="person") for data in (arrow, table.assign(person=table.index // 2))
    )
    assert list(found.periods) == ["2025-11", "2025-12", "2026-01", "2026-02"]
    assert found.gap().high == pytest.approx(expected.gap().high)


@pytest.mark.parametrize("rows_in_memory", [10, 10**6])
def test_the_command_finds_a_month_missing_among_pandas_periods(tmp_path, rows_in_memory):
    """In a new process, where pandas has not told Arrow of its types."""
    months = list(pd.PeriodIndex(["2025-11", "2026-01", "2026-02"], freq="M"))
    decisions([1, 1, 1], months).to_parquet(tmp_path / "rows.parquet")
    arguments = shlex.split("audit rows.parquet --prediction approved --group sex --by period --max-gap 0.2 --json")
    code = f"from fairfront.cli import run, streaming; streaming.ROWS_IN_MEMORY = {rows_in_memory}; run({arguments})"
    result = json.loads(subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True).stdout)
    assert result["verdict"] == "inconclusive"
    assert [line["period"] for line in result["trend"]] == ["2025-11", "2025-12", "2026-01", "2026-02"]


@pytest.mark.parametrize("unlabelled_every", [10**6, 50])
def test_a_period_that_awaits_its_labels_erases_no_earlier_breach(unlabelled_every):
    first = decisions([0.5], rows=4000)
    first["repaid"] = first.repaid.mask(first.index % unlabelled_every == 49)
    later = decisions([1], [2], rows=200_000).assign(repaid=np.nan, approved=lambda rows: (rows.index % 100 == 0) * 1)
    policy = ff.Constraint("true_positive_rate_parity", on="sex", max_gap=0.1)
    whole = monitored(pd.concat([first, later], ignore_index=True), policy)
    for audit in (whole, monitored(first, policy) + monitored(later, policy)):
        assert audit.breach == 1 and list(audit.trend.verdict) == ["breached", "inconclusive"]
        assert audit.trend.gap[1] == pytest.approx(monitored(first, policy).gap().value)
        assert "breached" in audit.page() and "breached" in audit.finding()


def test_labels_that_follow_decisions_are_refused_while_a_period_awaits_its_own():
    table = decisions([1, 1, 1])
    table["repaid"] = table.repaid.where((table.approved == 1) & (table.period < 3))
    with pytest.raises(ff.InputError, match="either decision"):
        monitored(table, ff.Constraint("equalized_odds", on="sex", max_gap=0.1))
