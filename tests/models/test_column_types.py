"""A user's model gets each column in the type that it was fitted on, in whatever form the rows come."""

import io
import json
from decimal import Decimal
from enum import Enum

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from xgboost import XGBClassifier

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


def own_function(read):
    """A model that is known by its scores, which lean on `read(X)`."""
    return lambda X: expit(2 * np.asarray(read(X), dtype=float) - 1 + X.other.to_numpy())


def point_of(function, X):
    validation = X[700:], ROWS.y[700:], ROWS.s[700:]
    asked = {"sensitive_features": ROWS.s[:700], "validation": validation, "constraints": PARITY, "points": 2}
    return original(ff.repair(function, X[:700], ROWS.y[:700], **asked))


def through_csv(X):
    return pd.read_csv(io.StringIO(X.to_csv(index=False)))


GRADES = ["none", "low", "mid", "high", "top"]
IS_STRONG = (STRONG > 0).astype(object)
WORDS = pd.Series(np.array(GRADES[1:], dtype=object)[BAND], dtype=object)
READINGS = {
    "codes as text": (BAND.map(str).astype(object), lambda X: X.band.isin(["2", "3"])),
    "an unused level": (WORDS.astype(pd.CategoricalDtype(GRADES, ordered=True)), lambda X: X.band.cat.codes > 2),
    "many unused levels": (
        WORDS.astype(pd.CategoricalDtype([*map(str, range(60)), *GRADES], ordered=True)),
        lambda X: (X.band >= "high") & (X.band.cat.codes > 62),
    ),
    "many numbered levels": (
        BAND.astype(pd.CategoricalDtype(range(-60, 4))),
        lambda X: (X.band.astype(int) > 1) & (X.band.cat.codes > 61) & (X.band.cat.categories.dtype == int),
    ),
    "truth with gaps": (IS_STRONG.mask(STRONG.index < 20, np.nan), lambda X: X.band.map(str) == "True"),
    "None for a gap": (WORDS.where(STRONG < 0, None), lambda X: X.band.map(lambda cell: cell is None)),
    "NaN for a gap": (WORDS.where(STRONG < 0, np.nan), lambda X: X.band.map(lambda cell: isinstance(cell, float))),
}


@pytest.mark.parametrize("name", READINGS)
def test_a_function_gets_its_own_cells_from_a_file_or_records(name):
    band, read = READINGS[name]
    X, function = pd.DataFrame({"band": band, "other": ROWS.X[:, 1]}), own_function(read)
    point, later = point_of(function, X), X[700:]
    records = json.loads(later.to_json(orient="records"))
    for rows in (later, through_csv(later), records):
        np.testing.assert_allclose(point.predict_proba(rows)[:, 1], function(later), atol=1e-6)


@pytest.mark.parametrize(("fitted", "served"), [(sparse.csr_matrix, np.asarray), (np.asarray, sparse.csr_matrix)])
def test_zeros_mean_to_xgboost_what_they_did_at_fit(fitted, served):
    X, model = ROWS.X.clip(min=0), XGBClassifier(n_estimators=5, max_depth=3)
    point = original(repaired(model, fitted(X)))
    assert np.array_equal(point.predict(served(X)), model.predict(fitted(X)))


def test_a_skewed_column_is_compared_with_its_own_mean():
    X = pd.DataFrame({"savings": np.exp(8 + 1.5 * STRONG), "other": np.exp(ROWS.X[:, 1])})
    model = make_pipeline(FunctionTransformer(np.log), LogisticRegression())
    parts = original(repaired(model, X)).contributions(X[:700], favorable=1).savings
    assert abs(parts.mean()) < 0.05 * parts.std()


def test_an_estimator_takes_records():
    X = pd.DataFrame(ROWS.X, columns=list("abcde"))
    fair = ff.FairClassifier(LogisticRegression()).fit(X, ROWS.y, sensitive_features=ROWS.s)
    assert np.array_equal(fair.predict(X[:50].to_dict("records")), fair.predict(X[:50]))
