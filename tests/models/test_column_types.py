"""A user's model gets each column in the type that it was fitted on, in whatever form the rows come."""

from decimal import Decimal
from enum import Enum

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fairfront as ff
from tests.support import PARITY, numbers, original

ROWS = numbers(1_500, 0)
STRONG = pd.Series(ROWS.X[:, 0])
BAND = pd.cut(STRONG, [-9, -1, 0, 1, 9], labels=False)
CATEGORIES = {
    "whole intervals": pd.cut(STRONG, [-9, -1, 0, 1, 9]),
    "quantiles": pd.qcut(STRONG, 4),
    "open intervals": pd.cut(STRONG, [-np.inf, -0.5, 0.5, np.inf], right=False),
    "timestamps": (pd.Timestamp("2026-01-01") + pd.to_timedelta(BAND, "D")).astype("category"),
    "quarters": pd.Series(pd.period_range("2026Q1", periods=4, freq="Q")[BAND]).astype("category"),
}


class Grade(Enum):
    LOW, HIGH = range(2)

    def __lt__(self, other):
        return self.value < other.value


def repaired(model, X):
    model.fit(X[:700], ROWS.y[:700])
    validation = X[700:], ROWS.y[700:], ROWS.s[700:]
    asked = {"sensitive_features": ROWS.s[:700], "validation": validation, "constraints": PARITY, "points": 2}
    return ff.repair(model, X[:700], ROWS.y[:700], **asked)


def with_band(band):
    encoding = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["band"]), remainder="passthrough")
    return make_pipeline(encoding, LogisticRegression()), pd.DataFrame({"band": band, "other": ROWS.X[:, 1]})


@pytest.mark.parametrize("name", CATEGORIES)
def test_categories_that_are_objects_reach_the_model_as_those_objects(name, tmp_path):
    model, X = with_band(CATEGORIES[name])
    front = repaired(model, X)
    front.save(tmp_path / "front")
    for point in (original(front), original(ff.load(tmp_path / "front", model=model))):
        for rows in (X, X.to_dict("records"), X.astype({"band": object}), X.astype({"band": str})):
            np.testing.assert_allclose(point.predict_proba(rows), model.predict_proba(X), atol=1e-6)
    assert original(front).contributions(X[:50], favorable=1).band.std() > 0.1


def test_an_object_of_the_users_own_type_is_passed_on():
    model, X = with_band(pd.Series([Grade(int(value > 0)) for value in STRONG], dtype="category"))
    point = original(repaired(model, X))
    np.testing.assert_allclose(point.predict_proba(X.to_dict("records")), model.predict_proba(X), atol=1e-6)


def test_a_column_of_arrows_decimals_may_come_as_floats():
    amounts = pd.Series([Decimal(f"{value:.2f}") for value in STRONG], dtype=pd.ArrowDtype(pa.decimal128(10, 2)))
    model, X = RandomForestClassifier(5, max_depth=3, random_state=0), pd.DataFrame({"a": amounts, "b": ROWS.X[:, 1]})
    assert np.array_equal(original(repaired(model, X)).predict(X.astype(float)), model.predict(X))
