from pathlib import Path

import pandas as pd
import pytest

import fairfront as ff
from tests.support import PARITY, table

X, Y, SEX = table(1500)
ROWS = X.assign(sex=SEX, paid=Y)


def test_repeated_predictions_are_compared_and_all_must_pass(run):
    rows = ROWS.assign(old=(X.income > 0).astype(int), new=(X.noise > 0).astype(int))
    rows.to_csv("rows.csv", index=False)
    line = f"audit rows.csv --label paid --group sex --constraints {PARITY} --prediction old --prediction new"
    gaps = rows.groupby("sex")[["old", "new"]].mean().diff().iloc[1].abs()
    assert [row["gap"] for row in run(f"{line} --json").json["table"]] == pytest.approx(list(gaps))
    words = "--title Q3 --name-group sex:F=Women --name-outcome 1=repaid --metadata Owner=<Risk>"
    gate = run(f"{line} --favorable 1 --min-ratio 0.8 --report page.html --out groups.csv {words}", 1)
    assert "for 'new', but not for 'old'" in gate.err and f"{100 * rows.old[SEX == 'F'].mean():.2f}% (F)" in gate.out
    written = pd.read_csv("groups.csv").drop_duplicates("model")
    assert list(zip(written.model, written.verdict)) == [("old", "breached"), ("new", "met")]
    page = Path("page.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("<h1>Q3", "(Women)", "repaid", "&lt;Risk&gt;", "paid, whose"))
    assert "one --score for each" in run(f"{line} --score income", 2).err
    assert "--report" in run(f"{line} --title Q3", 2).err


def test_a_fit_words_its_report_and_a_misspelt_name_does_not_lose_it(run):
    ROWS.to_csv("rows.csv", index=False)
    line = "fit rows.csv --label paid --group sex --out front --force"
    assert "two parts" in run(f"{line} --metadata v3", 2).err
    assert "not a group" in run(f"{line} --name-group W=Women", 2).err
    assert ff.load("front").record.label == "paid"
    run(f"{line} --name-group F=Women --name-label Repayment")
    assert "Repayment, whose" in Path("front/report.html").read_text(encoding="utf-8")
