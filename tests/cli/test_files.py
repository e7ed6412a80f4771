"""No row is dropped or invented, no code is merged, and a file gives the decisions that its table gives in Python."""

import json
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import fairfront as ff
from fairfront.cli import streaming

AUDIT = "--label y --prediction d --group g --constraints demographic_parity --json"


def people(rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows)),
            "zip": random.choice(["02134", "2134", "1.10", "NA"], rows),
            "job": random.choice(["Café, bar", 'The "firm"', "State"], rows),
            "owner": random.random(rows) < 0.5,
            "born": pd.Timestamp("1945-01-01") + pd.to_timedelta(random.integers(20_000, size=rows), unit="D"),
        }
    )
    signal = X.income.fillna(1) + (X.zip == "02134") - (X.job == "State") + X.owner - (X.born.dt.year < 1965)
    return X, (signal + random.normal(size=rows) / 2 > 0.4).astype(int), random.choice(["F", "M"], rows)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    X, y, sex = people(2000, 0)
    front = ff.train(X, y, sensitive_features=sex)
    point = front.select()
    front.save(folder := tmp_path_factory.mktemp("saved") / "front")
    return folder, point


@pytest.fixture
def predict(run, saved):
    def decisions(arguments):
        run(f"predict {saved[0]} {arguments} --out out.parquet")
        return pd.read_parquet("out.parquet").prediction.tolist()

    return decisions


def decisions_by(codes):
    """300 rows, whose three groups are selected at 80%, 20% and 50%."""
    selected = np.concatenate([np.arange(100) % 10 < share for share in (8, 2, 5)])
    return pd.DataFrame({"y": np.arange(300) % 2, "d": selected * 1, "g": np.repeat(codes, 100)})


def sizes_and_gap(result):
    gap = result.json["gaps"]["demographic_parity"]["value"]
    return {str(row["group"]): row["size"] for row in result.json["by_group"]}, round(gap, 9)


def in_parts(table, path):
    Path(path).mkdir()
    (Path(path) / "_SUCCESS").touch()
    for part, start in enumerate(range(0, len(table), 120)):
        table[start : start + 120].to_parquet(f"{path}/part-{part}.parquet")


WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "csv.gz": lambda table, path: table.to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y", encoding="cp1252"),
    "tsv": lambda table, path: table.to_csv(path, index=False, sep="\t", encoding="utf-16", na_rep="NULL"),
    "txt": lambda table, path: table.to_csv(path, index=False, sep=" "),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True, date_format="iso"),
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "parquet": lambda table, path: table.to_parquet(path),
    "parts": in_parts,
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("suffix", WRITERS)
def test_a_round_trip_changes_no_decision(predict, saved, suffix, seed):
    X = people(300, seed + 1)[0].sample(frac=1, axis=1, random_state=seed)
    WRITERS[suffix](X, f"new.{suffix}")
    expected = saved[1].predict(X).tolist()
    assert predict(f"new.{suffix}") == expected and 0.2 < np.mean(expected) < 0.8


def test_a_two_digit_year_is_not_put_in_the_future(run, predict, saved):
    X = people(300, 1)[0]
    X.to_csv("new.csv", date_format="%m/%d/%y")
    assert "--last-year" in run(f"predict {saved[0]} new.csv --out out.csv", 2).err
    assert predict("new.csv --last-year 2030") == saved[1].predict(X).tolist()


def test_a_broken_formula_is_not_a_gap(run, saved):
    people(30, 1)[0].assign(income="#REF!").to_csv("new.csv")
    assert "'#REF!'" in run(f"predict {saved[0]} new.csv --out out.csv", 2).err


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"job": np.tile(["1", "2", "3"], 100)}, "never seen"),
        ({"income": np.arange(300) + 1000.0}, "another unit"),
        ({"born": None}, "missing in every row"),
    ],
)
def test_a_column_that_means_something_else_is_refused_from_a_file_and_from_python(run, saved, change, cause):
    (X := people(300, 1)[0].assign(**change)).to_csv("new.csv")
    assert cause in run(f"predict {saved[0]} new.csv --out out.csv", 2).err and not Path("out.csv").exists()
    with pytest.raises(ff.InputError, match=cause):
        saved[1].predict(X)


def test_a_sorted_file_is_judged_whole(predict, saved):
    X = people(5000, 1)[0]
    X.loc[4700:, "job"] = np.tile(["new", "newer"], 150)
    X.loc[4700:, "born"] = None
    X.to_csv("new.csv")
    assert predict("new.csv") == saved[1].predict(X).tolist()


@pytest.mark.parametrize(("fitted", "new"), [("{}%", "{}"), ("{}", "{}%")])
def test_a_percent_sign_that_comes_or_goes_is_refused(run, fitted, new):
    X, y, sex = people(400, 0)
    rate = (15 + 4 * X.income.fillna(0)).round(1)
    pd.DataFrame({"rate": rate.map(fitted.format), "y": y, "sex": sex}).to_csv("train.csv", index=False)
    pd.DataFrame({"rate": rate.map(new.format)}).to_csv("new.csv", index=False)
    run("fit train.csv --label y --group sex --out front")
    pd.DataFrame({"rate": rate[:1].map(new.format)}).to_csv("one.csv", index=False)
    for file in ("new.csv", "one.csv"):
        assert "another unit" in " ".join(run(f"predict front {file} --point 0 --out out.csv", 2).err.split())
    run("predict front new.csv --point 0 --out out.csv --assume same_columns")
    run("predict front train.csv --point 0 --out own.csv")


@pytest.mark.parametrize("fitted", ["shares", "signs"])
def test_shares_may_be_written_with_or_without_a_percent_sign(run, fitted):
    X, y, sex = people(400, 0)
    rate = (15 + 4 * X.income.fillna(0)).round(1)
    for name, cells in {"shares": (rate / 100).round(3), "signs": rate.map("{}%".format)}.items():
        pd.DataFrame({"rate": cells, "y": y, "sex": sex}).to_csv(f"{name}.csv", index=False)
    run(f"fit {fitted}.csv --label y --group sex --out front")
    for name in ("shares", "signs"):
        run(f"predict front {name}.csv --point 0 --out of-{name}.csv")
    assert pd.read_csv("of-shares.csv").equals(pd.read_csv("of-signs.csv"))


def test_predict_writes_one_row_for_each(predict, saved):
    X = people(6, 1)[0].astype({"owner": object})
    X.iloc[2] = None
    X.insert(0, "name", ["Acme", "Bolt", None, "Sum Wai Lee", "Total Fitness Ltd", "Total"])
    X.assign(comment=None).to_csv("new.csv", index=False)
    assert predict("new.csv") == saved[1].predict(X).tolist()


def test_rows_that_start_with_total_are_audited(run):
    table = decisions_by(list("abc"))
    table.insert(0, "plan", np.repeat(["Basic", "Total Care"], 150))
    table.assign(end=None).to_csv("a.csv", index=False)
    assert sizes_and_gap(run(f"audit a.csv {AUDIT}")) == (dict.fromkeys("abc", 100), 0.6)


@pytest.mark.parametrize(
    ("codes", "option"),
    [
        (["1.1", "1.10", "1.2"], ""),
        (["01", "001", "02"], ""),
        (["90071992547409921", "90071992547409922", "5"], ""),
        (["250", "250.0", "251"], "--categorical g"),
        (["a", "A", "b"], "--categorical g"),
    ],
)
def test_codes_are_text_as_written(run, codes, option):
    decisions_by(codes).to_csv("a.csv", index=False)
    assert sizes_and_gap(run(f"audit a.csv {AUDIT} {option}")) == (dict.fromkeys(codes, 100), 0.6)
    if option:
        assert option in run(f"audit a.csv {AUDIT}", 2).err
        assert sizes_and_gap(run(f"audit a.csv {AUDIT} --merge-spellings"))[1] == 0


def test_a_word_is_one_group_in_any_case_and_the_note_names_no_value(run):
    decisions_by(["Male", " MALE.", "Female"]).to_csv("a.csv", index=False)
    result = run(f"audit a.csv {AUDIT}")
    assert sorted(sizes_and_gap(result)[0].values()) == [100, 200]
    assert "100 cells" in result.err and "male" not in result.err.lower()


def test_a_folder_split_by_a_column_and_a_file_aligned_with_spaces(run):
    table = decisions_by(["a", "bb", "ccc"])
    table.to_parquet("parts", partition_cols=["g"])
    Path("a.data").write_text(table.to_string(index=False, header=False))
    for file in ("parts", "a.data --columns y,d,g"):
        assert sizes_and_gap(run(f"audit {file} {AUDIT}")) == (dict.fromkeys(table.g, 100), 0.6)


def test_rows_are_left_out_by_their_label(run):
    table = decisions_by(list("abc"))
    pd.concat([table, table[:40].assign(y="Withdrawn", d="n.a.")]).to_csv("a.csv", index=False)
    result = run(f"audit a.csv {AUDIT} --drop-label withdrawn")
    assert sizes_and_gap(result) == (dict.fromkeys("abc", 100), 0.6) and "40 rows" in result.err
    assert "Did you mean 'withdrawn'" in run(f"audit a.csv {AUDIT} --drop-label withdrwn", 2).err


def test_several_columns_as_a_list(run):
    decisions_by(list("abc")).assign(h=np.tile([1, 1, 2, 2], 75)).to_csv("a.csv", index=False)
    listed = run(f"audit a.csv {AUDIT.replace('group g', 'group g,h')}").json
    assert listed == run(f"audit a.csv {AUDIT} --group h").json and len(listed["by_group"]) == 6


def test_one_column_cannot_be_both_label_and_decision(run):
    decisions_by(list("abc")).to_csv("a.csv", index=False)
    assert "cannot also be" in run("audit a.csv --label d --prediction D --group g --max-gap 0.05", 2).err


def test_an_audit_needs_no_label(run):
    decisions_by(list("abc")).replace({"d": {0: "declined", 1: "approved"}}).to_csv("a.csv", index=False)
    line = "audit a.csv --prediction d --group g"
    assert sizes_and_gap(run(f"{line} --json")) == (dict.fromkeys("abc", 100), 0.6)
    assert "0.250" in run(f"{line} --min-ratio 0.8 --favorable Approved", 1).err
    assert "needs true labels" in run(f"{line} --constraints equalized_odds", 2).err
    assert "--label" in run("fit a.csv --group g --out front", 2).err


@pytest.mark.parametrize("exact_rows", [100, 10**6])
@pytest.mark.parametrize("inclusive", [False, True])
def test_streaming_keep_gaps_scales_and_ties(run, monkeypatch, exact_rows, inclusive):
    monkeypatch.setattr(streaming, "ROWS_IN_MEMORY", exact_rows)
    X, y, sex = people(3000, 0)
    share = (0.5 * y + X.index % 50 / 100).where(X.index % 7 > 0)
    table = pd.DataFrame({"share": share, "score": (600 + 30 * X.income).round(), "g": sex})
    table.to_csv("a.csv", index=False)
    options = {"threshold": 601, "inclusive": inclusive, "label_threshold": 0.5}
    expected = ff.audit(table.share, y_score=table.score, sensitive_features=sex, **options).to_dict()
    line = "audit a.csv --label share --label-threshold 0.5 --score score --threshold 601 --group g --json"
    found = run(line + " --inclusive" * inclusive).json
    # Means of numbers are added in another order. All that is counted is equal to the last bit.
    assert found["gaps"].pop("mean_parity") == pytest.approx(expected["gaps"].pop("mean_parity"), rel=1e-12)
    for key in ("rows", "missing_label", "missing_decision", "gaps"):
        assert found[key] == expected[key] and found[key]
    assert found["overall"]["auc"] == pytest.approx(expected["overall"]["auc"], rel=1e-12)


def test_a_model_file_reads_booleans_and_padded_numbers_as_it_was_fitted(run):
    for name, seed in (("validation", 1), ("train", 0)):
        X, y, sex = people(600, seed)
        X[["income", "owner"]].assign(month=X.born.dt.strftime("%m"), y=y, sex=sex).to_csv(f"{name}.csv", index=False)
    X = pd.read_csv("train.csv").drop(columns=["y", "sex"])
    model = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1).fit(X, y)
    model.booster_.save_model("m.txt")
    line = "repair train.csv --validation validation.csv --model m.txt --label y --group sex --out front --json"
    original = next(point["point"] for point in run(line).json["points"] if point["original"])
    run(f"predict front train.csv --point {original} --out out.csv")
    assert pd.read_csv("out.csv").prediction.tolist() == model.predict(X).tolist()


@pytest.mark.parametrize(
    "ids", [[2**60 + 1, 2**60 + 2, None], ["007", "-NxA3f", "=1+1"], ["1e5", "NA", None], [0.1 + 0.2, 1e-30, None]]
)
def test_ids_come_back_exactly_in_formats_with_types(run, saved, ids):
    table = pa.Table.from_pandas(people(3, 1)[0]).append_column("id", pa.array(ids))
    parquet.write_table(table, "new.parquet")
    Path("new.jsonl").write_text("".join(json.dumps(row, default=str) + "\n" for row in table.to_pylist()))
    run(f"predict {saved[0]} new.parquet --id id --out out.jsonl")
    run(f"predict {saved[0]} new.jsonl --id id --out out.parquet")
    assert [json.loads(line)["id"] for line in Path("out.jsonl").read_text().splitlines()] == ids
    assert parquet.read_table("out.parquet")["id"].to_pylist() == ids


def _log():
    months = pd.date_range("2024-10-01", periods=6, freq="MS").repeat(50) + pd.Timedelta(days=14)
    return pd.DataFrame({"sex": ["F", "M"] * 150, "d": np.arange(300) % 3 // 2, "when": months})


@pytest.mark.parametrize("layout", ["rule", "joined with marks", "joined with titles"])
def test_lines_of_layout_are_no_group(layout, run):
    header, _, body = _log().to_csv(index=False).partition("\n")
    texts = {
        "rule": f"{header}\n---,-,----\n{body}{body}",
        "joined with marks": f"\ufeff{header}\n{body}" * 2,
        "joined with titles": f"Loans of the year\n{header}\n{body}" * 2,
    }
    Path("log.csv").write_text(texts[layout], encoding="utf-8")
    found = run("audit log.csv --prediction d --group sex --json").json
    assert {own["group"]: own["size"] for own in found["by_group"]} == {"F": 300, "M": 300}


@pytest.mark.parametrize("day", ["15", "28"])
def test_a_two_digit_year_may_come_first(day, run):
    _log().to_csv("log.csv", index=False, date_format=f"%y-%m-{day}")
    command = "audit log.csv --prediction d --group sex --by when --period year"
    assert "--date-format when=%y-%m-%d" in run(command, 2).err
    trend = run(f"{command} --date-format when=%y-%m-%d --json").json["trend"]
    assert [str(own["period"]) for own in trend] == ["2024", "2025"]


def test_a_last_row_of_averages_is_asked_about(run):
    Path("log.csv").write_text("g,s\n" + "a,0.2\nb,0.7\n" * 20 + "Average,0.45\n")
    assert "--footer 1" in run("audit log.csv --score s --group g", 2).err
    assert run("audit log.csv --score s --group g --footer 1 --json").json["rows"] == 40


def test_a_file_in_two_encodings_is_refused(run):
    rows = "Süd,1\nNord,0\n" * 20
    Path("log.csv").write_bytes(f"g,d\n{rows}".encode() + rows.encode("cp1252"))
    assert "partly UTF-8" in run("audit log.csv --prediction d --group g", 2).err
