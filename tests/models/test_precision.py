"""Regressors whose predictions are large and close together, which float32 cannot keep apart."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from scipy.stats import ks_2samp
from sklearn.linear_model import LinearRegression
from xgboost import XGBRegressor

import fairfront as ff
from fairfront.models.checks import disagreement
from fairfront.models.corrections import scores_of
from tests.optional import nn, torch
from tests.support import original

LARGE = 1e9
GAP_SLACK = 0.015
"""An audit compares groups at percentiles, and `ks_2samp` at every value."""


def people(seed, centre, rows=1500):
    """Labels with a spread of about 60."""
    random = np.random.default_rng(seed)
    group = random.integers(0, 2, rows)
    X = random.normal(size=(rows, 4))
    X[:, 0] += group
    return X, centre + 40 * X[:, 0] + 35 * X[:, 1] + 20 * random.normal(size=rows), group


def repaired(model, centre, read=np.asarray, **options):
    """The front, and its holdout's features, labels and groups."""
    (X, y, group), validation, holdout = ((read(X), y, g) for X, y, g in (people(seed, centre) for seed in range(3)))
    rows = {"sensitive_features": group, "validation": validation, "holdout": holdout}
    return ff.repair(model, X, y, task="regression", points=4, **rows, **options), holdout


def trees(centre, **settings):
    return XGBRegressor(n_estimators=30, max_depth=3, **settings).fit(*people(0, centre)[:2])


def line(centre):
    return LinearRegression().fit(*people(0, centre)[:2])


def dense_layer(dtype):
    layer = nn.Linear(4, 1, dtype=dtype)
    layer.weight.data[:] = torch.tensor([40.0, 35, 0, 0])
    layer.bias.data[:] = LARGE
    return layer


def served(model, X):
    if isinstance(model, nn.Module):
        return model(torch.tensor(X).to(next(model.parameters()).dtype)).detach().double().numpy().ravel()
    return model.predict(X).astype(float)


def assert_figures_are_true(front, holdout):
    X, _, group = holdout
    assert len(front) > 1
    for point in front:
        for predictions in (point.predict(X), served(point.model, X)):
            gap = ks_2samp(predictions[group == 0], predictions[group == 1]).statistic
            assert point.audit.gap().value == pytest.approx(gap, abs=GAP_SLACK)
        scored = scores_of([point.predictor.model], point.encode(X))[0, :, 0]
        assert scored == pytest.approx(point.decision_function(X), rel=1e-13)


def single(X):
    return X.astype(np.float32)


def float32_function(X):
    return single(LARGE + X @ [40, 35, 0, 0])


def with_float32_column(X):
    return pd.DataFrame(X, columns=list("abcd")).assign(score=float32_function(X))


MODELS = {
    "lightgbm": lambda: (LGBMRegressor(n_estimators=30, verbose=-1).fit(*people(0, LARGE)[:2]), np.asarray),
    "linear": lambda: (line(LARGE), np.asarray),
    "float32 linear": lambda: (LinearRegression().fit(single(people(0, LARGE)[0]), people(0, LARGE)[1]), single),
    "float32 module": lambda: (dense_layer(torch.float32), np.asarray),
    "float64 module": lambda: (dense_layer(torch.float64), np.asarray),
    "float32 function": lambda: (float32_function, np.asarray),
    "float32 column": lambda: ("score", with_float32_column),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_points_figures_are_those_of_its_predictions(name):
    model, read = MODELS[name]()
    assert_figures_are_true(*repaired(model, LARGE, read))


@pytest.mark.parametrize(("centre", "objective"), [(1e7, "reg:squarederror"), (2e5, "reg:gamma")])
def test_xgboost_is_measured_with_its_own_rounding(centre, objective):
    model = trees(centre, objective=objective, base_score=centre)
    assert_figures_are_true(*repaired(model, centre))


@pytest.mark.parametrize("centre", [1e8, LARGE, -LARGE])
def test_a_repair_that_xgboost_would_round_away_is_refused(centre):
    model = trees(centre)
    with pytest.raises(ff.InputError, match=r"float32.*Subtract a constant from the labels"):
        repaired(model, centre)


def test_both_ways_out_of_the_refusal_work():
    centred, _ = repaired(trees(0), 0)
    assert centred[-1].audit.gap().value < 0.1
    assert_figures_are_true(*repaired(trees(1e8).predict, 1e8))


@pytest.mark.parametrize("centre", [0, 2000, 1e6])
def test_ordinary_labels_are_repaired_and_exported(centre, tmp_path):
    front, _ = repaired(trees(centre), centre)
    front[-1].export(tmp_path / "model.onnx")
    assert front[-1].audit.gap().value < 0.1


@pytest.mark.parametrize("centre", [100, LARGE])
def test_a_constant_xgboost_model_is_not_refused(centre):
    front, (X, _, _) = repaired(trees(centre, gamma=1e12), centre)
    for point in front:
        assert scores_of([point.predictor.model], X)[0, :, 0] == pytest.approx(point.predict(X), abs=1e-3)
    assert original(front).audit.gap().value == 0


def test_an_onnx_file_that_would_round_the_predictions_is_not_written(tmp_path):
    front, _ = repaired(line(LARGE), LARGE)
    with pytest.raises(ff.InputError, match=r"float32.*Subtract a constant"):
        front[-1].export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
    front[-1].export(tmp_path / "model.skops")


def test_the_size_of_the_predictions_excuses_no_other_model():
    front, (X, _, _) = repaired(line(LARGE), LARGE)
    first, last = front[0].predictor, front[-1].predictor
    assert disagreement(last, last.scores(X), last.scores(X)) is None
    assert "other scores" in disagreement(last, last.scores(X), first.scores(X))


class Skipping(nn.Module):
    """Its last layer gives only a part of the prediction."""

    def __init__(self):
        super().__init__()
        self.skip = nn.Linear(4, 1, bias=False, dtype=torch.float64)
        self.skip.weight.data[:] = torch.tensor([40.0, 0, 0, 0])
        self.last = dense_layer(torch.float64)
        self.last.weight.data[0, 0] = 0

    def forward(self, x):
        return self.skip(x) + self.last(x)


def test_a_last_layer_with_a_large_bias_is_not_taken_for_the_whole_network():
    assert_figures_are_true(*repaired(Skipping(), LARGE, parameters="last"))


def test_a_large_bias_does_not_hide_that_scores_depend_on_the_batch():
    module = nn.Sequential(nn.BatchNorm1d(4, track_running_stats=False).double(), dense_layer(torch.float64))
    with pytest.raises(ff.InputError, match="beside other rows"):
        repaired(module, LARGE)
