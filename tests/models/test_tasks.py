"""Regressors and models of several classes: read, repaired, handed back, saved and exported."""

import json
from functools import cache

import lightgbm
import numpy as np
import onnxruntime
import pytest
import xgboost
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.stats import ks_2samp
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier, XGBRegressor

import fairfront as ff
from tests.support import ODDS, PARITY, gap, numbers, original, three

LIGHT, EXTREME = {"n_estimators": 25, "num_leaves": 8, "verbose": -1}, {"n_estimators": 12, "max_depth": 3}
GRADES = np.array(["low", "middle", "high"])


def amounts(rows, seed):
    X, _, _ = part = numbers(rows, seed)
    return part._replace(y=1_000 * np.random.default_rng(seed).gamma(6, np.exp(X @ [0.4, 0.1, 0.3, -0.2, 0])))


def grades(rows, seed):
    X, _, _ = part = numbers(rows, seed)
    merit = X @ [1.5, 0.3, 1, -0.7, 0] + np.random.default_rng(seed).normal(size=rows)
    return part._replace(y=np.digitize(merit, [-1, 1]))


AMOUNTS, CODES = three(amounts, 2500), three(grades, 2500)
NAMED = [part._replace(y=GRADES[part.y]) for part in CODES]


class Cautious(GaussianNB):
    def predict(self, X):
        return np.where(X[:, 4] > 1.5, "middle", super().predict(X))


# Each model, and whether it comes back as it came.
REGRESSORS = {
    "lightgbm": (LGBMRegressor(**LIGHT), True),
    "lightgbm tweedie": (LGBMRegressor(objective="tweedie", **LIGHT), True),
    "lightgbm square root": (LGBMRegressor(reg_sqrt=True, **LIGHT), False),
    "xgboost": (XGBRegressor(**EXTREME), True),
    "xgboost gamma": (XGBRegressor(objective="reg:gamma", **EXTREME), True),
    "ridge pipeline": (make_pipeline(StandardScaler(), Ridge()), True),
    "histogram poisson": (HistGradientBoostingRegressor(loss="poisson", max_iter=20), False),
}
CLASSIFIERS = {
    "lightgbm": (LGBMClassifier(**LIGHT), True),
    "lightgbm one against all": (LGBMClassifier(objective="multiclassova", **LIGHT), False),
    "xgboost": (XGBClassifier(num_parallel_tree=2, **EXTREME), True),
    "xgboost vector leaves": (XGBClassifier(multi_strategy="multi_output_tree", **EXTREME), False),
    "logistic": (LogisticRegression(), True),
    "forest with ties": (RandomForestClassifier(4, min_samples_leaf=10, random_state=0), False),
    "margins": (LinearSVC(), False),
    "own rule": (Cautious(), False),
}


def repair(model, parts, **options):
    return ff.repair(model, **parts[0].fit, validation=parts[1], holdout=parts[2], **{"points": 4} | options)


@cache
def regression(name):
    model = REGRESSORS[name][0].fit(*AMOUNTS[0][:2])
    return model, repair(model, AMOUNTS)


@cache
def classification(name):
    model = CLASSIFIERS[name][0].fit(*(CODES if "xgboost" in name else NAMED)[0][:2])
    return model, repair(model, NAMED, constraints=PARITY)


def distance(values, part):
    return ks_2samp(values[part.s == 0], values[part.s == 1]).statistic


def class_gap(decisions, part, constraints=PARITY):
    return max(gap(decisions == label, part._replace(y=1 * (part.y == label)), constraints) for label in set(part.y))


@pytest.mark.parametrize("name", REGRESSORS)
def test_a_regressor_is_repaired_and_handed_back(name):
    (model, front), test = regression(name), AMOUNTS[2]
    np.testing.assert_allclose(original(front).predict(test.X), model.predict(test.X), rtol=1e-5)
    after = front[-1].model.predict(test.X)
    np.testing.assert_allclose(after, front[-1].predict(test.X), rtol=1e-5, atol=0.01)
    assert type(front[-1].model) is (type(model) if REGRESSORS[name][1] else ff.CorrectedRegressor)
    assert distance(after, test) < 0.1 < 0.3 < distance(model.predict(test.X), test)
    assert np.mean((after - test.y) ** 2) < 0.8 * test.y.var()
    if name.split()[-1] in ("tweedie", "gamma", "poisson"):
        np.testing.assert_allclose(np.exp(front[-1].decision_function(test.X)), after, rtol=1e-5)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_model_of_several_classes_is_repaired_and_handed_back(name):
    (model, front), test = classification(name), NAMED[2]
    before = GRADES[model.predict(test.X)] if "xgboost" in name else model.predict(test.X)
    assert np.array_equal(original(front).predict(test.X), before)
    after = front[-1].model.predict(test.X)
    assert np.array_equal(after, front[-1].predict(test.X))
    assert isinstance(front[-1].model, ff.CorrectedClassifier) != CLASSIFIERS[name][1]
    assert class_gap(after, test) == pytest.approx(front[-1].audit.gap().value)
    assert class_gap(after, test) < 0.08 < 0.25 < class_gap(before, test) and np.mean(after == test.y) > 0.5


@pytest.mark.parametrize(
    ("make", "name"),
    [
        *((regression, name) for name in ("lightgbm tweedie", "xgboost", "xgboost gamma", "histogram poisson")),
        *((classification, name) for name in ("lightgbm", "xgboost", "logistic", "own rule")),
    ],
)
def test_saved_and_exported_models_answer_as_the_point_does(make, name, tmp_path):
    (model, front), X = make(name), AMOUNTS[2].X.astype(np.float32)
    expected, wrapped = front[-1].predict(X), "Corrected" in type(front[-1].model).__name__
    front.save(tmp_path / "front")
    assert np.array_equal(ff.load(tmp_path / "front", model=model if wrapped else None)[-1].predict(X), expected)
    if wrapped:
        return
    front[-1].export(tmp_path / "m.onnx")
    found = [onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"X": X})[0]]
    if name != "logistic":
        front[-1].export(path := tmp_path / ("m.json" if "xgboost" in name else "m.txt"))
        booster = (xgboost if "xgboost" in name else lightgbm).Booster(model_file=path)
        answers = booster.predict(xgboost.DMatrix(X) if "xgboost" in name else X)
        rule = json.loads(path.with_name(f"{path.name}.decision.json").read_text())
        found.append(answers if make is regression else np.array(rule["classes"])[answers.argmax(axis=1)])
    for answers in found:
        same = np.isclose(answers, expected, 1e-5, 0.01) if make is regression else answers == expected
        assert same.mean() > 0.998


def test_bare_boosters_say_their_task():
    data = xgboost.DMatrix(*CODES[0][:2])
    booster = xgboost.train({"objective": "multi:softmax", "num_class": 3}, data, 5)
    assert np.array_equal(original(repair(booster, CODES)).predict(CODES[0].X), booster.predict(data))
    booster = lightgbm.train({"objective": "poisson", "verbose": -1}, lightgbm.Dataset(*AMOUNTS[0][:2]), 5)
    np.testing.assert_allclose(original(repair(booster, AMOUNTS)).predict(AMOUNTS[2].X), booster.predict(AMOUNTS[2].X))


@pytest.mark.parametrize(("model", "parts"), [(XGBRegressor(**EXTREME), AMOUNTS), (XGBClassifier(**EXTREME), CODES)])
def test_a_booster_that_was_fitted_on_the_holdout_is_refused(model, parts):
    model.fit(np.vstack([parts[0].X, parts[2].X]), np.r_[parts[0].y, parts[2].y])
    with pytest.raises(ff.InputError, match="seen the holdout"):
        repair(model, parts)


@pytest.mark.parametrize(("model", "parts"), [(ExtraTreesRegressor, AMOUNTS), (RandomForestClassifier, CODES)])
def test_a_forest_that_memorised_the_holdout_is_refused_though_its_count_says_nothing(model, parts):
    others = parts[1].X[:900] + 0.1, parts[1].y[:900]
    model = model(20, random_state=0)
    assert len(repair(model.fit(*parts[0][:2]), parts)) > 1
    model.fit(np.vstack([parts[0].X, parts[2].X, others[0]]), np.r_[parts[0].y, parts[2].y, others[1]])
    with pytest.raises(ff.InputError, match="seen the holdout rows: its"):
        repair(model, parts)


def test_a_quantile_model_still_gives_its_quantile():
    model, test = LGBMRegressor(objective="quantile", alpha=0.9, **LIGHT).fit(*AMOUNTS[0][:2]), AMOUNTS[2]
    assert np.mean(repair(model, AMOUNTS)[-1].predict(test.X) > test.y) > 0.83


def test_what_cannot_be_matched_to_the_labels_is_refused():
    with pytest.raises(ff.InputError, match="numbers 0 to 2"):
        repair(lambda X: np.full((len(X), 3), 1 / 3), NAMED)
    with pytest.raises(ff.InputError, match="scores 4 classes"):
        repair(lambda X: np.full((len(X), 4), 1 / 4), NAMED)
    with pytest.raises(ff.InputError, match="task is multiclass, and y is read as binary"):
        repair(classification("logistic")[0], NAMED, pos_label=["high"])
    with pytest.raises(ff.InputError, match="not a fitted regressor"):
        repair(Ridge(), AMOUNTS)


@pytest.mark.parametrize("model", [None, XGBClassifier(**EXTREME)])
def test_train_closes_the_odds_of_each_class(model):
    front, test = ff.train(**grades(6000, 1)._replace(y=GRADES[grades(6000, 1).y]).fit, model=model), NAMED[2]
    before, after = (class_gap(point.model.predict(test.X), test, ODDS) for point in (original(front), front[-1]))
    assert after < 0.6 * before


@pytest.mark.parametrize("model", [None, XGBRegressor(objective="count:poisson", **EXTREME)])
def test_train_evens_the_means_of_a_number(model):
    front, test = ff.train(**AMOUNTS[0].fit, model=model, task="regression", constraints="mean_parity"), AMOUNTS[2]
    before, after = (point.model.predict(test.X) for point in (original(front), front[-1]))
    assert gap(after, test) / after.std() < 0.12 < 0.5 < gap(before, test) / before.std()
