"""What a small table does to a user's own model."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fairfront as ff
from tests.support import PARITY, numbers


def test_a_category_of_one_row_works_where_it_is_fitted_and_is_otherwise_refused_with_advice():
    X, y, s = numbers(600, 0)
    trained = 0
    for row in range(8):
        job = np.where(np.arange(600) == row, "rare", np.where(X[:, 4] > 0, "clerk", "cook"))
        table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "job": job})
        encoder = make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")
        try:
            point = ff.train(table, y, sensitive_features=s, model=make_pipeline(encoder, LogisticRegression()))[-1]
        except ff.InputError as error:
            assert "'rare'" in str(error) and "handle_unknown" in str(error)
        else:
            assert np.array_equal(point.predict(table), point.model.predict(table))
            trained += 1
    assert 0 < trained < 8


def test_a_constant_regressor_is_trivial_and_is_not_told_to_try_options_that_a_regression_refuses():
    X, _, s = numbers(600, 0)
    front = ff.train(X[:, 1:], X[:, 0], sensitive_features=s, model=DummyRegressor())
    with pytest.raises(ff.ToleranceNotMet, match=r"the same decision\.$"):
        front.select()


@pytest.mark.slow
def test_a_volume_holds_for_a_booster_that_memorises_a_small_table():
    """The booster of all folds is bolder than those whose scores set the threshold."""
    new_rows, rates = numbers(20_000, seed=99).X, []
    for seed in range(30):
        asked = {"constraints": PARITY, "favorable": 1, "favorable_rate": 0.2}
        front = ff.train(**numbers(2_000, seed).fit, model=LGBMClassifier(verbose=-1), **asked)
        rates.append([point.predict(new_rows).mean() for point in (front[0], front[-1])])
    assert np.mean(rates, axis=0) == pytest.approx(0.2, abs=0.008)
