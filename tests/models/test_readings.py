"""What is read from a model's settings and formula agrees with what the model itself does."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import TweedieRegressor
from sklearn.svm import SVC

import fairfront as ff
from tests.optional import nn, torch
from tests.support import numbers, original

ROWS = numbers(1_200, 0)
X = pd.DataFrame(ROWS.X[:, :3], columns=["wage", "paid", "other"])
AMOUNT = 10 + X.wage + np.random.default_rng(0).normal(size=len(X))


def repaired(model, X, y, **options):
    validation = X[600:], y[600:], ROWS.s[600:]
    return ff.repair(
        model, X[:600], y[:600], sensitive_features=ROWS.s[:600], validation=validation, points=2, **options
    )


def test_a_formula_needs_no_column_whose_name_is_part_of_another():
    model = smf.logit("y ~ wage + paid", X.assign(y=ROWS.y)[:600]).fit(disp=0)
    point = original(repaired(model, X.assign(age=X.other.round(), id=X.other > 0), ROWS.y))
    np.testing.assert_allclose(point.predict_proba(X)[:, 1], model.predict(X), atol=1e-6)


def test_a_regressor_is_one_in_either_order_of_its_bases():
    class LeastSquares(BaseEstimator, RegressorMixin):
        def fit(self, X, y):
            self.weights_ = np.linalg.lstsq(X, y - 10, rcond=None)[0]
            return self

        def predict(self, X):
            return 10 + np.asarray(X) @ self.weights_

    model = LeastSquares().fit(X[:600], AMOUNT[:600])
    np.testing.assert_allclose(original(repaired(model, X, AMOUNT)).predict(X), model.predict(X), atol=1e-4)


def test_coefficients_for_pairs_of_classes_are_not_taken_for_contributions():
    grade = pd.qcut(AMOUNT, 4, labels=False)
    point = original(repaired(SVC(kernel="linear").fit(X[:600], grade[:600]), X, grade))
    parts = point.contributions(X[:30], favorable=3)
    assert parts.abs().mean().idxmax() == "wage"


def test_an_offset_is_fitted_under_a_stated_log_link_alone():
    offset = np.random.default_rng(1).uniform(0, 1, len(X))
    y, asked = AMOUNT * np.exp(offset), {"sensitive_features": ROWS.s, "offset": offset, "task": "regression"}
    front = ff.train(X, y, model=TweedieRegressor(alpha=0, power=0, link="log"), **asked)
    assert original(front).predict(X, offset=offset).mean() == pytest.approx(y.mean(), rel=0.02)
    with pytest.raises(ff.InputError, match="log link"):
        ff.train(X, y, model=TweedieRegressor(power=1.5, link="identity"), **asked)


def test_a_loaded_network_of_logarithms_exports_its_link(tmp_path):
    module = nn.Sequential(nn.Linear(3, 1))
    module[0].weight.data, module[0].bias.data = torch.tensor([[0.3, 0.0, 0.0]]), torch.zeros(1)
    counts = np.random.default_rng(2).poisson(np.exp(0.3 * X.wage))
    repaired(module, X.to_numpy("float32"), counts, task="regression", loss=nn.PoissonNLLLoss()).save(
        tmp_path / "front"
    )
    ff.load(tmp_path / "front")[0].export(tmp_path / "weights.safetensors")
    assert json.loads((tmp_path / "weights.safetensors.decision.json").read_text())["link"] == "log"


def test_statsmodels_gets_its_constant_from_encode():
    point = repaired(sm.Logit(ROWS.y[:600], sm.add_constant(X[:600])).fit(disp=0), X, ROWS.y)[-1]
    np.testing.assert_allclose(point.model.predict(point.encode(X)), point.predict_proba(X)[:, 1], atol=1e-6)


def test_a_loaded_front_refuses_once_its_function_has_changed(tmp_path):
    weights = np.array([1.5, 0.3, 1.0])

    def function(X):
        return 1 / (1 + np.exp(-np.asarray(X) @ weights))

    repaired(function, X, ROWS.y).save(tmp_path / "front")
    front = ff.load(tmp_path / "front", model=function)
    weights[0] = 0
    with pytest.raises(ff.InputError, match="Your model now"):
        front.save(tmp_path / "again")
