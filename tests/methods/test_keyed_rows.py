"""The walk's Jacobian, against differences of its values, where keys are few or many and classes two or more."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import fairfront as ff
from fairfront.methods.path import walk
from fairfront.methods.path.smoothed import Smoothed


@pytest.mark.parametrize("attributes", [1, 7])
@pytest.mark.parametrize(
    ("classes", "criterion"), [(2, "predictive_parity"), (2, "score_parity"), (4, "equalized_odds")]
)
def test_the_gradients_are_those_of_the_values(attributes, classes, criterion, monkeypatch):
    random, made = np.random.default_rng(0), []
    groups = pd.DataFrame(random.integers(2, size=(4000, attributes))).add_prefix("a")
    X = random.normal(size=(4000, 8)) + np.pad(groups, [(0, 0), (0, 8 - attributes)])
    y = (X @ random.normal(size=(8, classes)) + random.gumbel(size=(4000, classes))).argmax(axis=1)
    monkeypatch.setattr(walk, "Smoothed", lambda rows: made.append(rows) or Smoothed(rows))
    ff.repair(
        LogisticRegression().fit(X[:2000], y[:2000]),
        X[:2000],
        y[:2000],
        sensitive_features=groups[:2000],
        validation=(X[2000:], y[2000:], groups[2000:]),
        constraints=[ff.Constraint(criterion, on=name) for name in groups],
        points=2,
    )

    smoothed = Smoothed(made[0])
    x, step = np.zeros(np.prod(smoothed.shape)), 0.001 * random.normal(size=np.prod(smoothed.shape))
    expected = (smoothed.values(x + step) - smoothed.values(x - step)) / 2
    assert smoothed.gradients(x) @ step == pytest.approx(expected, abs=0.02 * np.abs(expected).max())
