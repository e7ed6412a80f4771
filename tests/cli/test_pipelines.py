"""Head counts, saved audits and the JSON that a pipeline reads."""

import numpy as np
import pandas as pd
import pytest

import fairfront as ff
from fairfront.cli import streaming
from tests.auditing.test_monitor import decisions

AUDIT = "--prediction approved --group sex --favorable 1 --min-ratio 0.8 --json"


def test_head_counts_give_the_audit_of_their_rows(run):
    rows = decisions([0.7])
    rows.to_csv("rows.csv", index=False)
    rows.value_counts(["sex", "approved"]).rename("people").to_csv("counts.csv")
    counted, expected = run(f"audit counts.csv --counts people {AUDIT}", 1), run(f"audit rows.csv {AUDIT}", 1)
    assert counted.json["tolerances"] == expected.json["tolerances"] and counted.json["rows"] == len(rows)


def test_saved_audits_add_and_gate(run):
    rows = decisions([1, 1, 0.5])
    rows.to_parquet("all.parquet")
    for period, own in rows.groupby("period"):
        own.to_parquet(f"{period}.parquet")
        run(f"audit {period}.parquet {AUDIT} --by period --save audit-{period}", code=int(period == 3))
    assert run("add-audits audit-1 audit-2 --fail-on breached --json").json["verdict"] == "met"
    total = run("add-audits audit-3 audit-1 audit-2 --fail-on breached --json", 1).json
    whole = run(f"audit all.parquet {AUDIT} --by period", 1).json
    assert total["breach"] == whole["breach"] == 3
    pd.testing.assert_frame_equal(pd.DataFrame(total["trend"]), pd.DataFrame(whole["trend"]))
    assert "same rows" in run("add-audits audit-1 audit-2 audit-1", 2).err
    assert "--force" in run(f"audit 1.parquet {AUDIT} --save audit-2", 2).err


@pytest.mark.parametrize(
    "line", ["audit absent.csv", "audit rows.csv --label absent", "audit rows.csv --no-such-option"]
)
def test_an_error_is_json_too(run, line):
    decisions([1]).to_csv("rows.csv", index=False)
    document = run(f"{line} {AUDIT}", 2).json
    assert (document["verdict"], document["exit_code"], document["version"]) == (None, 2, ff.__version__)
    assert line.split()[-1] in str(document["error"])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("names", [["Nov", "Dec", "Jan"], ["pilot", "launch", "after"], [11, 12, 1]])
def test_a_streamed_file_keeps_the_order_of_its_periods_and_the_commoner_spelling(run, monkeypatch, names, suffix):
    table = decisions([1, 1, 0.3])
    table = table.assign(period=np.take(names, table.period - 1), sex=table.sex.map({"F": "Female", "M": "Male"}))
    table.loc[(table.sex == "Female") & (table.index % 20 == 0), "sex"] = "FEMALE"
    getattr(table, f"to_{suffix}")(f"rows.{suffix}", index=False)
    line = f"audit rows.{suffix} --prediction approved --group sex --by period --max-gap 0.2 --json"
    held = run(line, 1).json
    monkeypatch.setattr(streaming, "ROWS_IN_MEMORY", 500)
    streamed = run(line, 1).json
    assert [own["period"] for own in streamed["trend"]] == names and streamed["breach"] == names[-1]
    assert [own["group"] for own in streamed["by_group"]] == [own["group"] for own in held["by_group"]]
