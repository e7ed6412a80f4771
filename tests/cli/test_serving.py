"""Offsets, monotone columns, a user's model files, and the commands that check what is served."""

import numpy as np
import pandas as pd
import pytest
import skops.io
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from xgboost import XGBClassifier

import fairfront as ff
from tests.support import numbers, original

FEATURES = ["income", "proxy", "c"]
ROLES = "--label y --group sex --constraints demographic_parity"


def rows(seed):
    X, y, s = numbers(2000, seed)
    return pd.DataFrame(X[:, :3].round(4), columns=FEATURES).assign(y=y, sex=np.take(["F", "M"], s))


TRAINING, VALIDATION, LATER = map(rows, (1, 2, 3))


@pytest.fixture
def files(run):
    for name, table in {"a": TRAINING, "b": VALIDATION, "c": LATER}.items():
        table.to_csv(f"{name}.csv", index=False)


def test_a_choice_is_confirmed_on_new_rows_and_its_serving_verified(run, files):
    first = run(f"fit a.csv {ROLES} --monotone proxy=1 --max-gap 0.35 --out first --json").json
    second = run("with-holdout first c.csv --label y --group sex --out second --json").json
    assert (second["selected"], second["verdict"]) == (first["selected"], "met")
    point = ff.load("second").selected()
    served = LATER.assign(d=point.predict(LATER))
    assert point.audit.gap().value == pytest.approx(np.ptp(served.groupby("sex").d.mean()))
    assert "already been" in run("with-holdout second c.csv --label y --group sex --out third", 2).err
    assert "can confirm nothing" in run("with-holdout first a.csv --label y --group sex --out third", 2).err
    assert "positive label" in run("with-holdout first c.csv --label y --group sex --positive 0 --out third", 2).err

    served.to_csv("log.csv", index=False)
    assert run("verify second log.csv --prediction d --json").json["differing"] == 0
    served.assign(d=served.d ^ (served.index < 3)).to_csv("log.csv", index=False)
    assert "3 of 2,000" in run("verify second log.csv --prediction d", 1).err


def test_a_front_with_no_choice_is_not_taken_for_one_whose_decisions_differ(run, files):
    run(f"fit a.csv {ROLES} --max-gap 0.001 --out unmet", 1)
    assert "--point" in run("verify unmet c.csv --prediction y --json", 2).json["error"]


def test_a_front_of_model_files_or_of_scores(run, files):
    models = {"linear.skops": LogisticRegression(), "trees.skops": LGBMClassifier(n_estimators=5, verbose=-1)}
    for name, model in models.items():
        skops.io.dump(model.fit(TRAINING[FEATURES], TRAINING.y), name)
    scores = {name[:-6]: model.predict_proba(VALIDATION[FEATURES])[:, 1] for name, model in models.items()}
    VALIDATION.assign(**scores).to_csv("scored.csv", index=False)
    of_files = run(f"front-of b.csv --model linear.skops --model trees.skops {ROLES} --out f --json").json
    of_scores = run(f"front-of scored.csv --score linear --score trees {ROLES} --out g --json").json
    assert [point["gap"] for point in of_files["points"]] == [point["gap"] for point in of_scores["points"]]
    run("with-holdout f c.csv --label y --group sex --out h")


def test_an_exposure_is_remembered(run):
    random = np.random.default_rng(0)
    table = TRAINING.assign(years=random.uniform(0.1, 1, 2000).round(3))
    table["y"] = random.poisson(table.years * np.exp(table.income / 2))
    table.to_csv("a.csv", index=False)
    run("fit a.csv --label y --group sex --task regression --exposure years --constraints mean_parity --out front")
    run("predict front a.csv --point 3 --out out.csv")
    front = ff.load("front")
    assert "years" not in front.record.columns
    expected = front[3].predict(table, offset=np.log(table.years))
    assert pd.read_csv("out.csv").prediction.to_numpy() == pytest.approx(expected)
    table.assign(price=expected).to_csv("log.csv", index=False, sep=";", decimal=",")
    run("verify front log.csv --point 3 --prediction price")


@pytest.mark.parametrize("words", [["02134", "10001", "07030"], ["?", "Private", "State"]])
@pytest.mark.parametrize("library", ["catboost", "scikit-learn"])
def test_a_models_categories_are_read_as_it_knows_them(run, words, library):
    tables = [
        table.assign(k=pd.Categorical(np.take(words, np.digitize(table.c, [-0.5, 0.5]))))
        for table in (TRAINING, VALIDATION)
    ]
    X = [table[["income", "proxy", "k"]] for table in tables]
    if library == "catboost":
        model = CatBoostClassifier(15, cat_features=["k"], verbose=0, allow_writing_files=False).fit(X[0], TRAINING.y)
        model.save_model("model")
    else:
        skops.io.dump(model := HistGradientBoostingClassifier(max_iter=15).fit(X[0], TRAINING.y), "model")
    for name, table in zip("ab", tables):
        table.to_csv(f"{name}.csv", index=False)
    source = "--model model --allow-pickle"
    run(f"repair a.csv --validation b.csv {source} {ROLES} --out front")
    front = ff.load("front", model)
    run(f"predict front b.csv {source} --point {front.index(original(front))} --out out.csv")
    assert (pd.read_csv("out.csv").prediction == model.predict(X[1])).all()


def test_a_marker_that_an_xgboost_file_forgets_is_asked_about(run):
    tables = [table.assign(income=table.income.where(table.income < 1, -999)) for table in (TRAINING, VALIDATION)]
    model = XGBClassifier(n_estimators=10, missing=-999).fit(tables[0][FEATURES], TRAINING.y)
    model.save_model("model.json")
    for name, table in zip("ab", tables):
        table.to_csv(f"{name}.csv", index=False)
    command = f"repair a.csv --validation b.csv --model model.json {ROLES} --out front"
    assert "--missing=-999" in run(command, 2).err
    run(f"{command} --missing=-999")
    assert (original(ff.load("front")).predict(tables[1]) == model.predict(tables[1][FEATURES])).all()


def test_a_code_that_lost_its_zero_is_matched_in_a_text_file(run):
    table = TRAINING.assign(zip=np.take(["02134", "10001"], TRAINING.y))
    table.to_csv("a.csv", index=False)
    table.assign(zip=table.zip.astype(int)).to_csv("b.csv", index=False)
    run(f"fit a.csv {ROLES} --out front")
    for name in "ab":
        run(f"predict front {name}.csv --point 0 --out {name}.out.csv")
    assert pd.read_csv("a.out.csv").equals(pd.read_csv("b.out.csv"))
