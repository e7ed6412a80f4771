"""`fairfront drivers`, against the library's own call."""

from pathlib import Path

import pandas as pd
import pytest
import skops.io
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingClassifier

import fairfront as ff
from tests.support import original, table

(X, y, sex), OTHER = table(900), table(900, 1)
REPAIR = "repair rows.csv --validation other.csv --label y --group sex --constraints demographic_parity --out front"


@pytest.fixture
def model(run):
    X.assign(sex=sex, y=y, zone=["in", "out", "out"] * 300).to_csv("rows.csv", index=False)
    OTHER.X.assign(sex=OTHER.s, y=OTHER.y).to_csv("other.csv", index=False)
    model = LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1).fit(X, y)
    model.booster_.save_model("model.txt")
    skops.io.dump(model, "model.skops")
    return model


def parts(records, **chosen):
    rows = [row for row in records if chosen.items() <= row.items()]
    return [row["part"] for row in sorted(rows, key=lambda row: list(X).index(row["feature"]))]


def test_a_model_file_is_explained_for_each_attribute(run, model):
    expected = ff.drivers(model, X, sensitive_features=sex, reference="M")["F"]
    found = run("drivers rows.csv --model model.txt --each sex,zone --reference sex=M --json --out parts.csv").json
    assert parts(found["drivers"], group="F") == pytest.approx(expected.tolist())
    assert set(pd.read_csv("parts.csv").reference) == {"M", "out"}
    shown = run("drivers rows.csv --model model.txt --group sex --reference M --top 2").out.split()
    assert shown[-9:] == [
        *("income", f"{expected['income']:+.3f}", "proxy", f"{expected['proxy']:+.3f}"),
        *("(3", "others)", f"{expected.iloc[2:].sum():+.3f}", "total", f"{expected.sum():+.3f}"),
    ]


def test_a_saved_front_is_explained_before_and_after(run, model):
    run(f"{REPAIR} --model model.skops --method drop-features --max-gap 0.25")
    front = ff.load("front")
    found = run("drivers rows.csv --front front --group sex --reference M --json --report page.html").json
    for name, point in (("before", original(front)), ("after", front.selected())):
        expected = ff.drivers(point, X, sensitive_features=sex, reference="M")["F"]
        assert parts(found["drivers"], group="F", model=name) == pytest.approx(expected.tolist())
    assert "income" in front.selected().dropped
    assert f"{abs(expected['age']):.2f}" in Path("page.html").read_text()
    assert Path("page.html").stat().st_size > Path("front/report.html").stat().st_size
    assert "F before" in run(f"drivers rows.csv --front front --point {len(front) - 1} --group sex --reference M").out


def test_bad_input_is_refused(run, model):
    assert "--model" in run("drivers rows.csv --group sex", 2).err
    assert "would be lost" in run("drivers rows.csv --model model.txt --group sex --out rows.csv", 2).err
    assert "cannot be refitted" in run(f"{REPAIR} --model model.txt --method drop-features", 2).err
    skops.io.dump(HistGradientBoostingClassifier(max_iter=2).fit(X.iloc[:, :2], y), "other.skops")
    assert "refits would be lost" in run(f"{REPAIR} --model other.skops --method drop-features", 2).err
