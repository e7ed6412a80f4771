"""What the user states about a file is obeyed, advised in words that work, and kept with the front."""

import json
import re
import shlex
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from lightgbm import LGBMClassifier
from pyarrow import parquet

import fairfront as ff
from fairfront.cli import streaming
from tests.support import numbers

RANDOM = np.random.default_rng(0)
ROWS = 600
LOG = pd.DataFrame(
    {
        "y": RANDOM.integers(0, 2, ROWS),
        "d": RANDOM.integers(0, 2, ROWS),
        "sex": RANDOM.choice(["F", "M"], ROWS),
        "age": RANDOM.integers(18, 80, ROWS),
        "band": RANDOM.choice(["Low", "Medium", "High"], ROWS),
    }
)
TIMES = pd.Series(pd.Timestamp("2024-11-01") + pd.to_timedelta(RANDOM.integers(0, 90 * 86400, ROWS), unit="s"))
BY_MONTH = "--prediction d --group sex --by at --period month --json"


def advice(refusal, option):
    """The options of this name in a refusal, as a shell would pass them."""
    typed = re.findall(rf"{option} (?:'[^']*'|[^\s']*[^\s.'])", " ".join(refusal.err.split()))
    return [" ".join(shlex.split(words)) for words in dict.fromkeys(typed)]


def gaps(result):
    return {criterion: gap["value"] for criterion, gap in result["gaps"].items()}


def test_one_refusal_names_every_bad_column_and_its_advice_works(run, monkeypatch):
    monkeypatch.setattr(streaming, "ROWS_IN_MEMORY", 100)
    table = pd.concat([LOG] * 8, ignore_index=True).assign(score=lambda rows: rows.index % 97 / 97)
    table.loc[3, "age"] = table.loc[4500, "score"] = np.nan
    table.assign(age=table.age.astype(object).fillna("**"), score=table.score.astype(object).fillna("n.k")).to_csv(
        "a.csv", index=False
    )
    line = "audit a.csv --score score --group age --bins 40 --json"
    refusal = run(line, 2)
    assert advice(refusal, "--missing") == ["--missing **", "--missing score=n.k"]
    assert "--categorical" not in refusal.err
    found = run(f"{line} --missing ** --missing score=n.k").json
    expected = ff.audit(y_score=table.score, sensitive_features=table.age, bins=[40]).to_dict()
    assert gaps(found) == pytest.approx(gaps(expected)) and found["missing_decision"] == 1


def test_every_misspelt_column_is_named(run):
    LOG.to_csv("a.csv", index=False)
    refusal = run("audit a.csv --label yy --prediction dd --group sexx,agee", 2).err
    assert all(f"no column {name!r}" in refusal for name in ("yy", "dd", "sexx", "agee"))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_number_can_mark_a_gap_in_one_column(run, suffix):
    table = LOG.assign(age=LOG.age.where(LOG.index % 9 > 0, 0.0).astype(float))
    getattr(table, {"xlsx": "to_excel"}.get(suffix, f"to_{suffix}"))(f"a.{suffix}", index=False)
    Path("p.toml").write_text('missing = { age = 0 }\n[[constraint]]\ncriterion = "demographic_parity"\non = "age"')
    expected = ff.audit(y_pred=LOG.d, sensitive_features=table.age.replace(0, np.nan), bins=[40]).to_dict()
    for option in ("--group age --missing age=0", "--policy p.toml", "--policy p.toml --missing **"):
        assert gaps(run(f"audit a.{suffix} --prediction d --bins 40 --json {option}").json) == gaps(expected)


DAYS = (TIMES - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)
DATE_FORMS = {
    "unix": TIMES.astype("datetime64[s]").astype("int64"),
    "unix_ms": TIMES.astype("datetime64[ms]").astype("int64"),
    "unix_ns": TIMES.astype("datetime64[ns]").astype("int64"),
    "excel": DAYS,
    "%Y%m": TIMES.dt.strftime("%Y%m").astype(int),
    "%m%d%Y": TIMES.dt.strftime("%m%d%Y").astype(int),
    "%b-%y": TIMES.dt.strftime("%b-%y"),
}


def trend(run, arguments):
    return run(f"audit {arguments} {BY_MONTH}").json["trend"]


@pytest.fixture
def months(run):
    LOG.assign(at=TIMES).to_csv("iso.csv", index=False)
    return trend(run, "iso.csv")


@pytest.mark.parametrize("form", DATE_FORMS)
def test_the_advised_date_format_gives_the_months(run, months, form):
    table = LOG.assign(at=DATE_FORMS[form])
    table.to_csv("a.csv", index=False)
    table.to_parquet("a.parquet")
    assert advice(run(f"audit a.csv {BY_MONTH}", 2), "--date-format") == [f"--date-format at={form}"]
    assert trend(run, f"a.csv --date-format at={form}") == months
    assert trend(run, f"a.parquet --date-format {form}") == months


def test_other_dates_need_no_statement(run, months):
    LOG.assign(at=TIMES.dt.strftime("%d%b%Y").str.upper()).to_csv("sas.csv", index=False)
    LOG.assign(at=TIMES.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")).to_parquet("zoned.parquet")
    assert trend(run, "sas.csv") == trend(run, "zoned.parquet") == months


def test_the_first_and_last_dates_of_a_database(run):
    table = pa.Table.from_pandas(LOG)
    at = np.array(["9999-12-31", "2024-05-01", "0001-01-01"], "datetime64[us]")[np.arange(ROWS) % 3]
    parquet.write_table(table.append_column("at", pa.array(at)), "a.parquet", use_deprecated_int96_timestamps=True)
    LOG.assign(at=at.astype("datetime64[D]").astype(str)).to_csv("a.csv", index=False)
    found = trend(run, "a.parquet")
    assert found == trend(run, "a.csv") and "9999-12" in str(found)


def test_parquets_types_and_folders_give_what_a_csv_gives(run):
    table = LOG.assign(sex=LOG.sex.mask(LOG.index % 9 == 0, "?"), zip=np.where(LOG.age > 40, "02134", "10001"))
    table.to_csv("a.csv", index=False)
    table.astype({"sex": "category"}).to_parquet("dictionary")
    table.assign(sex=table.sex.str.encode("ascii")).to_parquet("bytes")
    table.assign(y=[Decimal(f"{label}.000000000") for label in table.y]).to_parquet("decimal")
    table.to_parquet("split", partition_cols=["zip", "y"])
    for label, part in table.groupby("y"):
        Path(f"kept/y={label}").mkdir(parents=True)
        part.to_parquet(f"kept/y={label}/0.parquet", index=False)
    line = "--label y --prediction d --group sex,zip --json"
    expected = run(f"audit a.csv {line}").json
    for name in ("dictionary", "bytes", "decimal", "split", "kept"):
        found = run(f"audit {name} {line}").json
        assert [row["group"] for row in found["by_group"]] == [row["group"] for row in expected["by_group"]]
        assert gaps(found) == pytest.approx(gaps(expected))


def test_a_spreadsheets_errors_are_read_as_in_a_csv(run):
    scores = (LOG.age / 1000 + 0.47).round(3)
    for error in ("#N/A", "#REF!"):
        LOG.assign(score=scores.astype(object).mask(LOG.index == 5, error)).to_excel("a.xlsx", index=False)
        line = "audit a.xlsx --score score --group sex --json"
        if error == "#REF!":
            line += " " + advice(run(line, 2), "--missing")[0]
        expected = ff.audit(y_score=scores.mask(LOG.index == 5), sensitive_features=LOG.sex).to_dict()
        assert gaps(run(line).json) == pytest.approx(gaps(expected))


def test_columns_of_one_name(run):
    pd.concat([LOG, LOG.d, LOG.y], axis=1).to_csv("same.csv", index=False)
    pd.concat([LOG, LOG.y.rename("d")], axis=1).to_csv("other.csv", index=False)
    expected = ff.audit(y_pred=LOG.d, sensitive_features=LOG.sex).to_dict()
    assert gaps(run("audit same.csv --prediction d --group sex --json").json) == gaps(expected)
    assert "'d (1)', 'd (2)'" in run("audit other.csv --prediction d --group sex", 2).err
    for name, decisions in (("d (1)", LOG.d), ("d (2)", LOG.y)):
        expected = ff.audit(y_pred=decisions, sensitive_features=LOG.sex).to_dict()
        assert gaps(run(f"audit other.csv --prediction '{name}' --group sex --json").json) == gaps(expected)
    run("fit same.csv --label y --group sex --out front")
    assert "y (2)" not in ff.load("front").record.columns


@pytest.mark.parametrize("in_memory", [100, 10**6])
def test_decisions_in_other_words_than_the_labels(run, monkeypatch, in_memory):
    monkeypatch.setattr(streaming, "ROWS_IN_MEMORY", in_memory)
    table = LOG.assign(band=LOG.band.mask(LOG.index == 7))
    table.to_csv("a.csv", index=False)
    flags = (table.band != "Low").astype(float).where(table.band.notna())
    line = "audit a.csv --prediction band --group sex --json"
    assert "--positive-decision" in run(f"{line} --label y", 2).err
    assert "--positive-decision High" in run(f"{line} --label y --positive 1 --positive High", 2).err
    line += " --positive-decision medium --positive-decision High"
    cases = [
        ("--label y", {"y_true": LOG.y, "y_pred": flags}),
        ("--label y --positive 0", {"y_true": LOG.y, "y_pred": 1 - flags, "pos_label": 0}),
        ("--favorable 0", {"y_pred": flags, "favorable": 0}),
    ]
    for options, arguments in cases:
        expected = ff.audit(**arguments, sensitive_features=LOG.sex).to_dict()
        stated = arguments | {"y_pred": table.band, "positive_decisions": ["Medium", "High"]}
        assert ff.audit(**stated, sensitive_features=LOG.sex).to_dict()["by_group"] == expected["by_group"]
        assert run(f"{line} {options}").json["by_group"] == expected["by_group"]
    assert "--favorable 0" in run(f"{line} --favorable Low", 2).err
    assert "No row has the decision 'Hihg'" in run(f"{line} --positive-decision Hihg", 2).err


@pytest.mark.parametrize(
    "periods",
    [
        ["q1", "q2", "q3"],
        ["Week 2", "week 9", "week 10"],
        ["Jan", "February", "Mar", "Sept"],
        ["Nov 2023", "Dec 2023", "Jan 2024"],
        ["Q3 2023", "Q4 2023", "Q1 2024"],
        ["Q4 FY23", "Q1 FY24", "Q2 FY24"],
        ["2024-9", "2024-10", "2025-1"],
        ["31/01/2024", "01/02/2024", "15/02/2024"],
        ["-1", "2", "10"],
        ["Nov-24", "Dec-24", "Jan-25"],
        ["Jan 5", "Jan 19", "Feb 2"],
        ["4Q24", "1Q25", "2Q25"],
        ["24Q4", "25Q1", "25Q2"],
        ["11.2024", "12.2024", "01.2025"],
        ["2024.1", "2024.9", "2024.10"],
        list(pd.period_range("2023Q3", periods=3, freq="Q")),
    ],
)
@pytest.mark.parametrize("dtype", [None, "category"])
def test_periods_come_in_order_of_time(periods, dtype):
    by = pd.Series((periods[::-1] * ROWS)[:ROWS], dtype=dtype)
    audit = ff.audit(y_pred=LOG.d, sensitive_features=LOG.sex, by=by, assume="idle_periods")
    assert list(audit.periods) == list(map(str, periods))


@pytest.mark.parametrize("periods", [["north", "east", "west"], ["Nov", "Dec", "Jan"], ["q4", "q1", "q2"]])
def test_other_words_and_a_run_over_new_year_keep_the_order_of_the_rows(periods):
    by = np.repeat(periods, ROWS // 3)
    assert list(ff.audit(y_pred=LOG.d, sensitive_features=LOG.sex, by=by).periods) == periods


def test_a_ratio_alone_adds_no_other_criterion(run):
    LOG.to_csv("a.csv", index=False)
    found = run("audit a.csv --label y --prediction d --group sex --min-ratio 0.5 --favorable 1 --json").json
    assert found["verdict"] == "met" and "parts" not in found


def test_a_group_that_the_policy_does_not_compare_is_refused(run):
    LOG.to_csv("a.csv", index=False)
    constraint = '[[constraint]]\ncriterion = "demographic_parity"\n'
    Path("apart.toml").write_text(f'{constraint}on = "sex"\n{constraint}on = "band"')
    Path("within.toml").write_text(f'{constraint}on = "sex"\nwithin = "band"')
    Path("joint.toml").write_text(f'{constraint}on = ["sex", "band"]')
    for policy, groups in (("apart", "sex,band"), ("within", "band"), ("joint", "sex")):
        assert "leave --group out" in run(f"audit a.csv --prediction d --policy {policy}.toml --group {groups}", 2).err
    run("audit a.csv --prediction d --policy joint.toml --group band,sex")


@pytest.mark.parametrize("periods", [["2024.9", "2024.10", "2024.11"], ["11.2024", "12.2024", "01.2025"]])
def test_a_year_and_its_month_are_no_decimal(run, periods):
    LOG.assign(at=periods[::-1] * (ROWS // 3)).to_csv("a.csv", index=False)
    found = run("audit a.csv --prediction d --group sex --by at --json").json
    assert [row["period"] for row in found["trend"]] == periods


def test_weeks_fall_into_the_months_of_their_mondays(run):
    LOG.assign(at=["2025-W01", "2025-W02", "2025-W06"] * (ROWS // 3)).to_csv("a.csv", index=False)
    found = run(f"audit a.csv {BY_MONTH} --date-format at=%G-W%V").json
    assert [row["period"] for row in found["trend"]] == ["2024-12", "2025-01", "2025-02"]


@pytest.mark.parametrize("tie", [0.333, 0.101, 0.572, 0.3, 0.7])
@pytest.mark.parametrize("inclusive", [True, False])
def test_a_score_at_the_threshold_ties_however_it_is_stored(run, tie, inclusive):
    scores = pd.Series(np.resize([tie, 0.05, 0.9, -99.9], ROWS))
    LOG.assign(s=scores.map(lambda score: f"{score:.1%}" if score > 0 else "-99.9")).to_csv("a.csv", index=False)
    LOG.assign(s=scores.astype("float32")).to_parquet("a.parquet")
    options = f"--score s --group sex --threshold {tie} --missing s=-99.9 --json" + " --inclusive" * inclusive
    rates = [run(f"audit {file} {options}").json["overall"]["selection_rate"] for file in ("a.csv", "a.parquet")]
    narrow = scores.astype("float32").where(scores > 0)
    audit = ff.audit(y_score=narrow, sensitive_features=LOG.sex, threshold=tie, inclusive=inclusive)
    assert [*rates, audit.overall.selection_rate] == pytest.approx([(1 + inclusive) / 3] * 3)


def test_float32_cells_tie_with_every_kind_of_edge():
    shares = np.resize(np.float32([0.7, 0.1, 0.1, -9.9]), ROWS)
    known = shares > 0
    binned = ff.audit(y_pred=LOG.d, sensitive_features=shares, bins=[0.7], unknown=[-9.9])
    members = ff.Memberships(pd.DataFrame({"a": shares[known]}), threshold=0.7, background=True)
    for audit in (binned, ff.audit(y_pred=LOG.d.to_numpy()[known], sensitive_features=members)):
        assert sorted(audit.by_group["size"]) == [ROWS / 4, ROWS / 2]
    assert ff.audit(shares, shares > 0.5, sensitive_features=LOG.sex, label_threshold=0.7).overall.accuracy == 1


@pytest.mark.parametrize("form", ["¥{}", "₹ {}", "R$ {}", "CHF {}", "{} EUR", "{} zł", "kr {}"])
def test_amounts_in_any_currency_are_numbers(run, form):
    amounts = LOG.age + 0.25
    LOG.assign(amount=amounts.map(form.format)).to_csv("a.csv", index=False)
    found = run("audit a.csv --prediction amount --task regression --group sex --json").json
    assert found["overall"]["mean"] == pytest.approx(amounts.mean())


def test_a_measurement_with_its_unit_is_not_taken_for_an_id(run):
    LOG.assign(mass=[f"{50 + row / 17:.2f} kg" for row in RANDOM.permutation(ROWS)]).to_csv("a.csv", index=False)
    assert "--drop mass" in " ".join(run("fit a.csv --label y --group sex --out front", 2).err.split())


def test_a_decision_may_be_named_with_its_leading_zero(run):
    LOG.assign(d=np.resize(["01", "02", "03"], ROWS)).to_csv("a.csv", index=False)
    found = run("audit a.csv --label y --prediction d --positive-decision 02 --group sex --json").json
    assert found["overall"]["selection_rate"] == pytest.approx(1 / 3)


def test_a_marker_with_a_decimal_comma_holds_in_any_later_file(run):
    table = LOG[["y", "sex"]].assign(x=np.where(np.arange(ROWS) % 5, RANDOM.normal(LOG.y).round(2), -99.9))
    table.loc[::5, "y"] = 1
    table.to_csv("de.csv", sep=";", decimal=",", index=False)
    table.to_csv("en.csv", index=False)
    table.to_parquet("en.parquet")
    run("fit de.csv --label y --group sex --missing x=-99,9 --out front")
    for file in ("de.csv", "en.csv", "en.parquet"):
        run(f"predict front {file} --point 0 --out {file}.out.csv")
        assert pd.read_csv(f"{file}.out.csv").equals(pd.read_csv("de.csv.out.csv"))


@pytest.mark.parametrize(
    ("marker", "cell"),
    [
        ("31/12/9999", "31/12/9999 00:00"),
        ("01/01/1900", "1/1/1900"),
        ("9999-12-31", "31/12/9999 23:59:59"),
        ("02/01/1900", "2/1/1900"),
    ],
)
def test_a_date_marker_matches_by_value(run, marker, cell):
    LOG.assign(at=np.resize(["25/03/2024", cell], ROWS)).to_csv("a.csv", index=False)
    assert f"missing on {ROWS // 2:,} rows" in run(f"audit a.csv {BY_MONTH} --missing at={marker}", 2).err


def test_a_marker_that_matches_nothing_is_noted(run):
    LOG.to_csv("a.csv", index=False)
    notes = run("audit a.csv --prediction d --group age --bins 40 --missing age=998,999 --json").json["notes"]
    assert any("No cell of 'age'" in note for note in notes)


def test_a_spreadsheets_error_is_no_decision(run):
    LOG.assign(d=np.resize(["High", "Low", "#REF!"], ROWS)).to_csv("a.csv", index=False)
    command = "audit a.csv --prediction d --positive-decision High --group sex --json"
    assert "spreadsheet's error" in " ".join(run(command, 2).err.split())
    assert run(f"{command} --missing d=#REF!").json["overall"]["selection_rate"] == 0.5


@pytest.mark.parametrize(
    ("cells", "date_format"),
    [([2024.09, 2024.10, 2024.11], "%Y.%m"), ([20240901.0, 20241001.0, 20241101.0], "%Y%m%d")],
)
def test_dates_that_were_stored_as_floats(run, cells, date_format):
    LOG.assign(at=cells * (ROWS // 3)).to_csv("a.csv", index=False)
    found = run(f"audit a.csv {BY_MONTH} --date-format at={date_format}").json
    assert [row["period"] for row in found["trend"]] == ["2024-09", "2024-10", "2024-11"]


def test_the_table_of_constraints_shows_a_periods_breach(run):
    period = np.arange(20_000) // 1000
    is_woman = np.arange(20_000) % 2
    decisions = np.where(period == 3, is_woman, np.arange(20_000) // 2 % 2)
    pd.DataFrame({"g": is_woman, "at": period, "d": decisions}).to_csv("a.csv", index=False)
    run("audit a.csv --prediction d --group g --by at --max-gap 0.2 --report a.html", 1)
    table = Path("a.html").read_text().partition("Verdict, with each period")[2].partition("</table>")[0]
    assert "breached" in table


@pytest.mark.parametrize("marker", [r"\N", ".", "n.a.", "-999", "--"])
def test_a_missing_label_is_never_merged_into_the_negative_one(run, marker):
    LOG.assign(y=np.resize(["yes", "no", marker], ROWS)).to_csv("a.csv", index=False)
    command = "audit a.csv --label y --positive yes --prediction d --positive-decision 1 --group sex --json"
    if marker.startswith("-"):
        assert f"--missing y={marker}" in " ".join(run(command, 2).err.split())
        command += f" --missing y={marker}"
    assert run(command).json["coverage"]["with_label"] == 2 * ROWS // 3


def test_a_group_that_may_be_a_gap_is_noted(run):
    LOG.assign(sex=np.resize(["F", "M", "NA"], ROWS)).to_csv("a.csv", index=False)
    assert "--missing sex=NA" in " ".join(run("audit a.csv --prediction d --group sex --json").json["notes"])


def test_an_export_reads_the_stated_markers_as_gaps(run):
    runtime = pytest.importorskip("onnxruntime")
    random = np.random.default_rng(0)
    age, day, sex = (
        random.normal(40, 10, 3000).round(),
        random.integers(19_000, 20_000, 3000),
        random.integers(2, size=3000),
    )
    no_age, no_day = random.random((2, 3000)) < 0.2
    y = (age > 40) & (day < 19_700) & ~no_day | no_age
    opened = pd.Series(pd.to_datetime(day, unit="D").strftime("%Y-%m-%d")).mask(no_day, "1970-01-02")
    rows = pd.DataFrame({"age": np.where(no_age, -999, age), "opened": opened, "y": y * 1, "sex": sex})
    rows.to_csv("rows.csv", index=False)
    run("fit rows.csv --label y --group sex --missing=-999 --missing opened=1970-01-02 --out front")
    run("export front --point 0 --out model.onnx")
    run("export front --point 0 --out model.txt")

    feed = {"age": rows.age, "opened": np.where(no_day, 1, day)}
    served, _ = runtime.InferenceSession("model.onnx").run(None, {k: np.float32(v)[:, None] for k, v in feed.items()})
    assert np.mean(served == y) > 0.99
    assert json.loads(Path("model.txt.decision.json").read_text())["missing_by_column"] == {
        "age": [-999],
        "opened": [1],
    }


@pytest.mark.parametrize("marker", [-999, "**"])
def test_the_stated_markers_hold_wherever_python_takes_new_rows(marker, run):
    def rows(seed):
        X, y, sex = numbers(2000, seed)
        table = pd.DataFrame({"a": X[:, 0], "b": X[:, 2], "y": y, "sex": sex})
        return table.assign(a=table.a.mask((y == 1) & (sex == 1) & (X[:, 4] > 0)))

    def marked(table):
        return table.assign(a=table.a.where(table.a.notna(), marker))

    marked(rows(0)).to_csv("rows.csv", index=False)
    run(f"fit rows.csv --label y --group sex --missing a={marker} --out front")
    front, found = ff.load("front"), []
    for new in (rows(1), marked(rows(1))):
        X = new[["a", "b"]]
        gaps = [point.audit.gap() for point in front.with_holdout((X, new.y, new.sex))]
        drivers = ff.drivers(front[0], X[:200], sensitive_features=new.sex[:200])
        found.append((gaps, drivers.to_json(), front.with_drivers(X[:200], sensitive_features=new.sex[:200]).page()))
    assert found[0] == found[1]


def test_a_date_marker_holds_for_dates_of_any_type(run):
    X, y, sex = numbers(2000)
    days = pd.Series(pd.to_datetime(19_000 + (X[:, 0] * 100).astype(int), unit="D")).dt.strftime("%Y-%m-%d")
    is_open = (X[:, 4] > 0) & (y == 0)
    pd.DataFrame({"end": days.mask(is_open, "2199-12-31").str.replace("-", ""), "y": y, "sex": sex}).to_csv("rows.csv")
    run("fit rows.csv --label y --group sex --date-format end=%Y%m%d --missing end=21991231 --out front")
    point, marked = ff.load("front")[0], days.mask(is_open, "2199-12-31")
    expected = point.predict(pd.DataFrame({"end": days.mask(is_open)}))
    for end in (marked, marked + " 00:00:00", marked.astype("category"), pd.to_datetime(marked).dt.date):
        assert np.array_equal(point.predict(pd.DataFrame({"end": end})), expected)


def test_a_marker_that_changes_what_a_model_reads_is_asked_about(run):
    for seed, name in enumerate(["training", "validation"]):
        X, y, sex = numbers(2000, seed)
        rows = pd.DataFrame({"a": np.where(X[:, 4] > 1, 999, X[:, 0]), "b": X[:, 2], "y": y, "sex": sex})
        rows.to_csv(f"{name}.csv", index=False)
        if not seed:
            LGBMClassifier(n_estimators=5, verbose=-1).fit(rows[["a", "b"]], y).booster_.save_model("model.txt")
    line = "repair training.csv --validation validation.csv --model model.txt --label y --group sex --force --out front"
    assert "as_served" in run(f"{line} --missing 999", 2).err
    run(f"{line} --missing 999 --assume as_served")
    run(f"{line} --missing sex=999")
