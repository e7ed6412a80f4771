"""One contract for every adapter: what is certified is the user's model, and what is served is what is certified."""

import pickle
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import expit
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier, XGBRegressor

import fairfront as ff
from fairfront.models.registry import HOMES
from tests.optional import torch
from tests.support import Part, fitted, mlp, numbers, original, table

ROWS = 1500
NUMBERS = ["income", "proxy", "noise"]
CATBOOST = {"iterations": 20, "depth": 4, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
LIGHTGBM = {"n_estimators": 15, "num_leaves": 7, "verbose": -1}
XGBOOST = {"n_estimators": 15, "max_depth": 3, "enable_categorical": True}


def rows_of(task, columns, seed):
    """The rows, and their offsets."""
    X, y, s = table(ROWS, seed)
    random = np.random.default_rng(seed)
    score = 0.6 * X.income.to_numpy() + 0.3 * X.proxy.to_numpy()
    exposure = random.uniform(0.2, 1, ROWS)
    labels = {
        "binary": y,
        "classes": np.digitize(score + random.normal(0, 0.5, ROWS), [-0.4, 0.4]),
        "amount": np.exp(score + random.normal(0, 0.3, ROWS)),
        "share": expit(3 * score + random.normal(0, 0.5, ROWS)),
        "claims": random.poisson(exposure * np.exp(score - 1)) * 1.0,
    }
    features = {"all": X, "numbers": X[NUMBERS], "array": numbers(ROWS, seed).X}[columns]
    if task == "heads":
        X, y, s = numbers(ROWS, seed)
        return ff.Rows(X, pd.DataFrame({"high": y * (X[:, 2] > 0), "low": y * (X[:, 2] <= 0)}), s)
    return ff.Rows(features, labels[task], s, offset=np.log(exposure) if task == "claims" else None)


def plainly(model):
    return lambda rows: model.fit(rows.X, rows.y)


def own_predictions(model, rows):
    return np.ravel(model.predict(rows.X)) * (1 if rows.offset is None else np.exp(rows.offset))


class Case(NamedTuple):
    kind: str
    task: str
    fit: Callable
    suffixes: str
    columns: str = "all"
    predict: Callable = own_predictions
    """As the user serves the model, before and after the repair."""


def with_margin(model, rows):
    return model.predict(rows.X, base_margin=rows.offset)


def above_half(model, rows):
    return (np.asarray(model.predict(sm.add_constant(rows.X))) > 0.5) * 1


def module_decisions(module, rows):
    return (module(torch.tensor(rows.X, dtype=torch.float32)) > 0).any(dim=1).numpy() * 1


def with_two_heads(rows):
    module = mlp(outputs=2)
    optimizer = torch.optim.Adam(module.parameters(), 0.03)
    X, labels = (torch.tensor(np.asarray(each), dtype=torch.float32) for each in rows[:2])
    for _ in range(100):
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(module(X), labels).backward()
        optimizer.step()
    return module


def head_option(name):
    return {"head": "any"} if CASES[name].task == "heads" else {}


def scorecard():
    columns = make_column_transformer((OneHotEncoder(), ["job"]), (StandardScaler(), pd.Index(NUMBERS)))
    return make_pipeline(columns, LogisticRegression())


CASES = {
    "lightgbm": Case("lightgbm", "binary", plainly(LGBMClassifier(**LIGHTGBM)), "txt onnx"),
    "lightgbm classes": Case("lightgbm", "classes", plainly(LGBMClassifier(**LIGHTGBM)), "txt onnx"),
    "lightgbm amount": Case("lightgbm", "amount", plainly(LGBMRegressor(objective="gamma", **LIGHTGBM)), "txt onnx"),
    "lightgbm share": Case("lightgbm", "share", plainly(LGBMRegressor(objective="xentropy", **LIGHTGBM)), "txt onnx"),
    "lightgbm claims": Case(
        "lightgbm",
        "claims",
        lambda rows: LGBMRegressor(objective="poisson", learning_rate=0.5, **LIGHTGBM).fit(
            rows.X, rows.y, init_score=rows.offset
        ),
        "txt onnx",
    ),
    "xgboost": Case("xgboost", "binary", plainly(XGBClassifier(**XGBOOST)), "json UBJ onnx"),
    "xgboost dart": Case(
        "xgboost", "binary", plainly(XGBClassifier(booster="dart", rate_drop=0.3, **XGBOOST)), "json onnx"
    ),
    "xgboost classes": Case("xgboost", "classes", plainly(XGBClassifier(**XGBOOST)), "json onnx"),
    "xgboost share": Case("xgboost", "share", plainly(XGBRegressor(objective="reg:logistic", **XGBOOST)), "json onnx"),
    "xgboost claims": Case(
        "xgboost",
        "claims",
        lambda rows: XGBRegressor(objective="count:poisson", **XGBOOST).fit(rows.X, rows.y, base_margin=rows.offset),
        "json onnx",
        predict=with_margin,
    ),
    "catboost": Case("catboost", "binary", plainly(CatBoostClassifier(cat_features=["job"], **CATBOOST)), "cbm"),
    "catboost classes": Case(
        "catboost", "classes", plainly(CatBoostClassifier(cat_features=["job"], **CATBOOST)), "cbm"
    ),
    "catboost numbers": Case("catboost", "classes", plainly(CatBoostClassifier(**CATBOOST)), "cbm onnx", "numbers"),
    "catboost amount": Case("catboost", "amount", plainly(CatBoostRegressor(**CATBOOST)), "cbm onnx", "array"),
    "catboost claims": Case(
        "catboost",
        "claims",
        lambda rows: CatBoostRegressor(loss_function="Poisson", learning_rate=0.3, **CATBOOST).fit(
            rows.X, rows.y, baseline=rows.offset
        ),
        "cbm onnx",
        "numbers",
    ),
    "logit": Case(
        "statsmodels",
        "binary",
        lambda rows: sm.Logit(rows.y, sm.add_constant(rows.X)).fit(disp=0),
        "json onnx",
        "numbers",
        above_half,
    ),
    "glm formula": Case(
        "statsmodels",
        "claims",
        lambda rows: smf.glm(
            "y ~ income + proxy + noise", rows.X.assign(y=rows.y), family=sm.families.Poisson(), offset=rows.offset
        ).fit(),
        "json",
        predict=lambda model, rows: np.asarray(model.predict(rows.X, offset=rows.offset)),
    ),
    "logistic": Case("dense layers", "classes", plainly(LogisticRegression()), "skops onnx", "numbers"),
    "scorecard": Case("dense layers", "binary", plainly(scorecard()), "skops onnx"),
    "poisson": Case(
        "dense layers",
        "claims",
        lambda rows: PoissonRegressor(alpha=0).fit(rows.X, rows.y / np.exp(rows.offset), np.exp(rows.offset)),
        "skops onnx",
        "array",
    ),
    "perceptron": Case(
        "dense layers", "binary", plainly(MLPClassifier((4,), solver="lbfgs", random_state=0)), "skops onnx", "array"
    ),
    "forest": Case(
        "black box", "classes", plainly(RandomForestClassifier(10, max_depth=4, random_state=0)), "txt onnx", "array"
    ),
    "forest amount": Case(
        "black box", "amount", plainly(RandomForestRegressor(10, max_depth=5, random_state=0)), "txt onnx", "numbers"
    ),
    "histogram": Case("black box", "binary", plainly(HistGradientBoostingClassifier(max_iter=15)), "txt onnx"),
    "log target": Case(
        "black box",
        "amount",
        plainly(TransformedTargetRegressor(LinearRegression(), func=np.log, inverse_func=np.exp)),
        "txt onnx",
        "numbers",
    ),
}
if find_spec("torch"):
    CASES["module"] = Case(
        "torch", "binary", lambda rows: fitted(mlp(), Part(*rows[:3])), "safetensors onnx", "array", module_decisions
    )
    CASES["any head"] = Case("torch", "heads", with_two_heads, "safetensors onnx", "array", module_decisions)
EXPORTS = [(name, suffix) for name, case in CASES.items() for suffix in case.suffixes.split()]


class Repaired(NamedTuple):
    model: object
    front: ff.Front
    training: ff.Rows
    holdout: ff.Rows


@cache
def repaired(name):
    case = CASES[name]
    training, validation, holdout = (rows_of(case.task, case.columns, seed) for seed in (1, 2, 3))
    model = case.fit(training)
    criterion = "demographic_parity" if case.task in ("binary", "classes", "heads") else "mean_parity"
    roles = {"validation": validation, "holdout": holdout}
    front = ff.repair(model, **training._asdict(), **roles, constraints=criterion, points=4, **head_option(name))
    return Repaired(model, front, training, holdout)


def assert_same(served, certified, may_differ=0):
    if certified.dtype.kind == "f":
        differs = ~np.isclose(served, certified, rtol=1e-4, atol=1e-5)
    else:
        differs = np.asarray(served) != certified
    assert differs.sum() <= may_differ


def test_every_adapter_has_a_case():
    assert {case.kind for case in CASES.values()} | {"torch"} == set(HOMES)


@pytest.mark.parametrize("name", CASES)
def test_the_original_point_is_the_users_model(name):
    model, front, _, rows = repaired(name)
    assert original(front).predictor.base.kind == CASES[name].kind
    assert_same(CASES[name].predict(model, rows), original(front).predict(rows.X, offset=rows.offset))


@pytest.mark.parametrize("name", CASES)
def test_the_model_that_is_handed_back_has_the_points_figures(name):
    _, front, _, rows = repaired(name)
    point, served = front[-1], CASES[name].predict(front[-1].model, rows)
    assert_same(served, point.predict(rows.X, offset=rows.offset))
    if point.classes:
        by_group = pd.crosstab(rows.sensitive_features, served, normalize="index")
        gap = np.ptp(by_group.to_numpy(), axis=0).max()
    else:
        gap = np.ptp(pd.Series(served).groupby(rows.sensitive_features).mean()) / served.std()
    assert gap == pytest.approx(point.audit.gap().value, abs=1e-4)
    assert gap < original(front).audit.gap().value / 2


@pytest.mark.parametrize("name", CASES)
def test_the_model_that_is_handed_back_can_be_read_again(name):
    _, front, _, rows = repaired(name)
    again = ff.front_of([front[-1].model], validation=rows, task=front[-1].predictor.target.task, **head_option(name))
    assert_same(again[0].predict(rows.X, offset=rows.offset), front[-1].predict(rows.X, offset=rows.offset))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.task in ("amount", "share", "claims")])
def test_a_regressor_keeps_its_total_and_its_range(name):
    _, front, rows, _ = repaired(name)
    before = original(front).predict(rows.X, offset=rows.offset)
    for point in front:
        after = point.predict(rows.X, offset=rows.offset)
        assert after.sum() == pytest.approx(before.sum(), rel=1e-3)
        if name != "catboost amount":  # a sum of trees under the squared error has no range of its own
            assert after.min() > 0 and (CASES[name].task != "share" or after.max() < 1)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.task in ("binary", "heads")])
def test_contributions_add_up_to_the_served_score_in_any_batch(name):
    _, front, _, rows = repaired(name)
    point, X = front[-1], rows.X[:6]
    parts = point.contributions(X, favorable=1).to_numpy()
    assert np.ptp(parts.sum(axis=1) - point.decision_function(X)) < 1e-3
    assert point.contributions(X[3:4], favorable=1).to_numpy()[0] == pytest.approx(parts[3], abs=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_a_saved_front_gives_the_same_decisions(name, tmp_path):
    model, front, _, rows = repaired(name)
    front.save(tmp_path / "front", report=True)
    loaded = ff.load(tmp_path / "front", model if CASES[name].kind == "black box" or "formula" in name else None)
    assert_same(CASES[name].predict(loaded[-1].model, rows), front[-1].predict(rows.X, offset=rows.offset))
    assert loaded.table.equals(front.table)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """One process serves every export, since each start takes seconds."""
    folder = tmp_path_factory.mktemp("exports")
    for number, (name, suffix) in enumerate(EXPORTS):
        model, front, _, rows = repaired(name)
        path, own = str(folder / f"{number}.{suffix}"), None
        try:
            front[-1].export(path)
        except ff.InputError as error:
            (folder / f"{number}.served").write_bytes(pickle.dumps(repr(error)))
            continue
        if CASES[name].kind == "black box":
            own = getattr(model, "predict_proba", model.predict)(rows.X).reshape(ROWS, -1)
            own = own[:, 1:] if CASES[name].task == "binary" else own
        (folder / f"{number}.pickle").write_bytes(pickle.dumps((CASES[name].kind, path, rows.X, own, rows.offset)))
    subprocess.run([sys.executable, Path(__file__).with_name("serving.py"), folder], check=True)
    return {export: pickle.loads((folder / f"{number}.served").read_bytes()) for number, export in enumerate(EXPORTS)}


@pytest.mark.parametrize(("name", "suffix"), EXPORTS)
def test_an_export_gives_the_certified_decisions_without_fairfront(name, suffix, served):
    _, front, _, rows = repaired(name)
    assert not isinstance(served[name, suffix], str), served[name, suffix]
    together, alone = served[name, suffix]
    certified = front[-1].predict(rows.X, offset=rows.offset)
    assert_same(together, certified, may_differ=int(suffix == "onnx"))  # a float32 input may cross a split
    assert_same(alone, certified[: len(alone)])
