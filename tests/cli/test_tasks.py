"""Numbers and several classes, from a file to a file."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost

import fairfront as ff
from tests.support import numbers

COLUMNS = list("abcde")
TASKS = {
    "cost": "--label cost --drop grade --group sex",
    "grade": "--label grade --drop cost --group sex --constraints demographic_parity",
}


def rows(seed):
    X, _, s = numbers(1500, seed)
    cost = X @ [1.5, 0.3, 1.0, 0, 0] + np.random.default_rng(seed + 9).normal(size=len(X))
    return pd.DataFrame(X, columns=COLUMNS).assign(sex=s, cost=cost, grade=np.digitize(cost, [-1, 1]))


TRAINING, VALIDATION, NEW = map(rows, range(3))


@pytest.fixture(autouse=True)
def files(run):
    for name, table in {"train": TRAINING, "validation": VALIDATION, "new": NEW}.items():
        table.to_parquet(f"{name}.parquet")


@pytest.mark.parametrize(
    ("label", "task", "heading"), [("cost", "regression", "mean squared error"), ("grade", "multiclass", "accuracy")]
)
def test_fit_then_predict_then_export(run, label, task, heading):
    assert "--task" in run(f"fit train.parquet {TASKS[label]} --out front", 2).err
    assert heading in run(f"fit train.parquet {TASKS[label]} --task {task} --out front").out
    point = ff.load("front").select(max_gap=0.3)
    run("predict front new.parquet --max-gap 0.3 --out out.csv")
    written = pd.read_csv("out.csv")
    np.testing.assert_allclose(written.prediction, point.predict(NEW))
    assert list(written)[1:] == [f"probability_{name}" for name in point.classes]
    assert run("export front --max-gap 0.3 --out model.txt --json").json["threshold"] is None
    exported = lightgbm.Booster(model_file="model.txt").predict(point.encode(NEW))
    np.testing.assert_allclose(exported, written.iloc[:, 1:] if point.classes else written.prediction, atol=1e-9)


@pytest.mark.parametrize(
    ("label", "file", "model"),
    [
        ("cost", "m.txt", lightgbm.LGBMRegressor(n_estimators=20, verbose=-1)),
        ("cost", "m.skops", lightgbm.LGBMRegressor(n_estimators=20, verbose=-1)),
        ("cost", "m.cbm", catboost.CatBoostRegressor(20, verbose=0, allow_writing_files=False)),
        ("grade", "m.json", xgboost.XGBClassifier(n_estimators=10, max_depth=3)),
    ],
)
def test_a_model_file_says_its_own_task(run, label, file, model):
    model.fit(TRAINING[COLUMNS], TRAINING[label])
    skops.io.dump(model, file) if file == "m.skops" else getattr(model, "booster_", model).save_model(file)
    given = f"train.parquet --validation validation.parquet {TASKS[label]} --model {file}"
    points = run(f"repair {given} --out front --json").json["points"]
    assert points[0]["original"] and points[-1]["gap"] < points[0]["gap"] / 2
    run(f"predict front new.parquet --model {file} --point 0 --out out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv").prediction, model.predict(NEW[COLUMNS]), atol=1e-6)
    if file == "m.txt":
        run(f"influence {given} --top 20 --out rows.csv")
        validation = VALIDATION[COLUMNS], VALIDATION.cost, VALIDATION.sex
        harm = ff.influence(
            model, TRAINING[COLUMNS], TRAINING.cost, sensitive_features=TRAINING.sex, validation=validation
        )
        assert list(pd.read_csv("rows.csv").row - 1) == list(harm.nlargest(20).index)
