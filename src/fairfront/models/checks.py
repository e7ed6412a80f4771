"""Comparing a predictor with the real thing: the user's model, the model handed back, or a file read back."""

from typing import Any

import numpy as np
import pandas as pd

from fairfront.core.target import Binary, Number
from fairfront.data.datasets import LazyRows
from fairfront.data.rows import is_table, take
from fairfront.errors import InputError
from fairfront.models.black_box import BlackBox
from fairfront.models.pipelines import first_reader
from fairfront.models.predictor import Predictor
from fairfront.models.scikit import deciding
from fairfront.models.wrappers import CorrectedClassifier, CorrectedRegressor

CHECKED_ROWS = 500
"""Spread over the rows. A fault in one row of a hundred shows on them 99 times in 100."""
_CHECKED_ITEMS = 32
"""Of texts and datasets, whose models are slow, and whose faults are not particular to some rows."""
_COVERED_COLUMNS, _COVERED_ROWS, _COVERED_CATEGORIES = 300, 20_000, 200
_ROUNDED_SHARE = 0.002
"""The share of rows that may be decided otherwise for lying within rounding of the threshold. Ties are more."""


def checked_rows(X: Any) -> Any:
    """Some rows of `X`, among them each column's extremes, a gap, and each of its categories."""
    few = isinstance(X, LazyRows | pd.Series) or len(X.shape) > 2
    rows = [np.linspace(0, X.shape[0] - 1, _CHECKED_ITEMS if few else CHECKED_ROWS).astype(int)]
    if is_table(X) and X.shape[1] <= _COVERED_COLUMNS:
        for _, column in pd.DataFrame(take(X, slice(0, _COVERED_ROWS))).items():
            if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
                values = column.to_numpy()
                rows.append(
                    np.array([values.argmin(), *(pick(np.nan_to_num(values)) for pick in (np.argmin, np.argmax))])
                )
            else:
                rows.append(np.flatnonzero(~column.duplicated())[:_COVERED_CATEGORIES])
    return take(X, np.unique(np.concatenate(rows)))


def disagreement(
    predictor: Predictor, scores: np.ndarray, answers: Any, labels: Any = None, allowed_share: float = 0.0
) -> str | None:
    """How another's answers, as `Target.expected` has them, and its labels differ from the predictor's, or None."""
    target, tolerance, rows = predictor.target, predictor.base.tolerance, len(scores)
    ours, theirs = target.expected(scores), np.asarray(answers, float).reshape(rows, -1)
    if theirs.shape != ours.shape:
        return f"gives {theirs.shape[1]} scores a row, where {ours.shape[1]} are expected, and so other scores"
    relative, absolute = 0.0, tolerance
    if isinstance(target, Number):  # its unit is its spread, and float32 rounds in proportion to its size
        spread = np.median(np.abs(ours - np.median(ours)))
        relative, absolute = (tolerance, 0.0) if target.log_link else (tolerance / 10, tolerance * spread)
    off = ~np.isclose(theirs, ours, relative, absolute).all(axis=1)
    if off.sum() > allowed_share * rows:
        return f"gives other scores on {off.sum():,} of {rows:,} trial rows"
    if labels is None or isinstance(target, Number):
        return None
    given, expected = np.asarray(labels, object).ravel(), predictor.labels(scores).astype(object)
    differ = (given != expected) & (given.astype(str) != expected.astype(str)) & ~off
    rival = predictor.decision.cut_probability if isinstance(target, Binary) else np.sort(ours)[:, -2]
    near = np.abs(ours.max(axis=1) - rival) <= tolerance
    if (differ & ~near).any() or differ.sum() > max(_ROUNDED_SHARE * rows, 1):
        return f"decides otherwise on {differ.sum():,} of {rows:,} trial rows"
    return None


def check_native(predictor: Predictor, native: Any, what: str) -> None:
    """Refuse an object of the model's library that does not act as the predictor does."""
    for X, scores in predictor.trials():
        features = first_reader(predictor.reader)(X)
        decides = hasattr(native, "predict_proba") and hasattr(native, "classes_")
        try:
            answers = (
                predictor.base.ask(native, features, predictor.target),
                native.predict(features) if decides else None,
            )
        except Exception as error:  # each library has errors of its own
            if X is predictor.real_rows.X:
                raise InputError(f"{what} cannot score the rows that its point can: {error}") from error
            continue
        if fault := disagreement(predictor, scores, *answers):
            raise InputError(f"{what} {fault} than its point, so the point's figures are not its own.")


def handed_back(predictor: Predictor) -> Any:
    """The predictor as its library's object, whose `predict` gives the same decisions if it gives labels."""
    model, target, decision = predictor.folded, predictor.target, predictor.decision
    wrapper = CorrectedRegressor if isinstance(target, Number) else CorrectedClassifier
    native = wrapper(model, target, decision) if isinstance(model, BlackBox) else model.native()
    if not isinstance(model, BlackBox) and hasattr(native, "predict_proba") and hasattr(native, "classes_"):
        native = deciding(native, target, decision)
    native = predictor.in_pipeline(native)
    check_native(predictor, native, "The model to hand back")
    return native
