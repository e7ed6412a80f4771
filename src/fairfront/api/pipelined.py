"""A scikit-learn `Pipeline` transforms `X` for its last step, and passes validation rows on as they are."""

import inspect
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import ks_2samp
from sklearn.pipeline import Pipeline

from fairfront.data.given import checked
from fairfront.data.rows import as_features, is_table, sample_rows, take
from fairfront.errors import InputError

SIGNIFICANCE = 1e-4
"""The chance of refusing rows that were transformed, over all columns together."""
_SAMPLE, _COLUMNS = 10_000, 200


def check_transformed(estimator: Any, X: Any, **roles: Any) -> None:
    """Refuse rows that are unlike `X`, if the estimator is being fitted behind a pipeline's transformers."""
    given = {role: rows for role, rows in roles.items() if rows is not None}
    if given and _is_behind_transformers(estimator):
        for role, rows in given.items():
            if _differ(as_features(X), checked(role, rows).X):
                raise InputError(
                    f"The pipeline's earlier steps transform X but not the {role} rows, which are unlike it. Put the "
                    "steps inside, as in FairClassifier(make_pipeline(StandardScaler(), LogisticRegression())), or "
                    f"leave {role}= out to have the rows split off."
                )


def _is_behind_transformers(estimator: Any) -> bool:
    """scikit-learn does not tell a step that it is in a pipeline, so the callers are asked."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        caller = frame.f_locals.get("self")
        if isinstance(caller, Pipeline) and len(caller) > 1 and _last_step(caller) is estimator:
            return True
    return False


def _last_step(model: Any) -> Any:
    return _last_step(model[-1]) if isinstance(model, Pipeline) else model


def _differ(first: Any, second: Any) -> bool:
    if first.shape[1:] != second.shape[1:]:
        return True
    if not all(is_table(X) or sparse.issparse(X) for X in (first, second)):
        return False
    ours, theirs = _sampled(first), _sampled(second)
    theirs = theirs[ours.columns] if set(ours) == set(theirs) else theirs
    for (_, a), (_, b) in zip(ours.iloc[:, :_COLUMNS].items(), theirs.items()):
        if (numeric := pd.api.types.is_numeric_dtype(a)) != pd.api.types.is_numeric_dtype(b):
            return True
        if numeric:
            values = (column.to_numpy(float, na_value=np.inf) for column in (a, b))
            if ks_2samp(*values, method="asymp").pvalue < SIGNIFICANCE / min(ours.shape[1], _COLUMNS):
                return True
    return False


def _sampled(X: Any) -> pd.DataFrame:
    rows = take(X, sample_rows(X.shape[0], _SAMPLE))
    return pd.DataFrame(rows[:, :_COLUMNS].toarray() if sparse.issparse(rows) else rows).infer_objects()
