"""Telling rows that skipped the preprocessing of `X` from rows that have only drifted.

A scikit-learn `Pipeline` transforms `X` for its last step, and passes that step's `validation` and `holdout` rows on as
they are. A certificate on such rows would be false. A step is not told that it is in a pipeline, so the evidence must
come from the values.

A difference alone is no evidence, as later rows drift. It counts where `X` bears the mark of a fitted transformer, such
as a mean of exactly zero, or where it is more than drift explains: another unit, or most columns far off at once. A
step that leaves no mark and moves a few columns a little cannot be told from drift, and is not found.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import ks_2samp

from fairfront.core.types import ColumnName
from fairfront.data.rows import Features, is_table, sample_rows

SIGNIFICANCE = 1e-4
"""The chance that any column of two samples from one population is taken to differ."""
MOVED = 0.1
"""The Kolmogorov-Smirnov distance of a normal column that is shifted by a quarter of its standard deviation."""
FAR_OFF = 0.3
"""The same for three quarters of a standard deviation, which is more than drift commonly gives."""
OTHER_UNIT = 3.0
"""A column whose values are so many times larger or smaller is in another unit. A date that runs on is not."""
MOST_NEW_GAPS = 0.02
"""Where `X` has no missing value in a column, more than this share of them in other rows points to an imputer."""
_EXACT = 1e-6
"""A statistic this near to 0 or 1 was put there: float32 rounds by less, and chance misses by far more."""
_COMPARED_ROWS = 10_000
_COMPARED_COLUMNS = 200
"""These keep the check to a second or so, and a step that is skipped shows in far fewer."""


class _ColumnShift(NamedTuple):
    """How one numeric column of the other rows differs from that of `X`."""

    name: ColumnName
    distance: float
    """The Kolmogorov-Smirnov distance, or 0 if chance could explain it."""
    is_marked: bool
    """Whether the column of `X` looks like a transformer's output."""
    has_other_unit: bool
    has_new_gaps: bool


def sign_of_skipped_steps(X: Features, other: Features) -> str | None:
    """Return a clause that says why `other` seems not to have been transformed as `X` was, or None."""
    if X.shape[1:] != other.shape[1:]:
        return f"their shape is {tuple(other.shape)}, and that of X is {tuple(X.shape)}"
    if not all(is_table(features) or sparse.issparse(features) for features in (X, other)):
        return None

    # A transformer turns a table into an array, whose columns it may also have put in another order.
    lost_names = isinstance(other, pd.DataFrame) and not isinstance(X, pd.DataFrame)
    if isinstance(X, pd.DataFrame) and isinstance(other, pd.DataFrame) and set(X) == set(other):
        other = other[X.columns]

    count = min(X.shape[1], _COMPARED_COLUMNS)
    X, other = _by_column(X, count), _by_column(other, count)
    shifts = []
    for place in range(count):
        ours = _column(X, place)
        theirs = _column(other, place)
        is_numeric = pd.api.types.is_numeric_dtype(ours)
        if is_numeric != pd.api.types.is_numeric_dtype(theirs):
            return f"the column {theirs.name!r} holds numbers in only one of the two"
        if is_numeric:
            shifts.append(_shift(ours, theirs, SIGNIFICANCE / count, lost_names))
    return _sign_among(shifts)


def _sign_among(shifts: list[_ColumnShift]) -> str | None:
    for shift in shifts:
        if shift.has_new_gaps:
            return f"the column {shift.name!r} has missing values, and in X it has none"
        if shift.distance >= FAR_OFF and (shift.is_marked or shift.has_other_unit):
            return f"the column {shift.name!r} is on another scale than in X"

    # Drift moves some columns. A step that is skipped moves all those that it acts on.
    marked = [shift for shift in shifts if shift.is_marked]
    if sum(shift.distance >= MOVED for shift in marked) > len(marked) / 2:
        return "X looks transformed, and most of those columns differ in these rows"
    if sum(shift.distance >= FAR_OFF for shift in shifts) > max(len(shifts) / 2, 1):
        return "most of their columns are far from those of X"
    return None


def _by_column(X: Features, count: int) -> Features:
    """A sparse matrix's first columns, stored so that taking one does not pass over them all."""
    return sparse.csr_array(X)[:, :count].tocsc() if sparse.issparse(X) else X


def _column(X: Features, place: int) -> pd.Series:
    if isinstance(X, pd.DataFrame):
        return X.iloc[:, place].infer_objects()
    values = sparse.csc_array(X)[:, [place]].toarray() if sparse.issparse(X) else np.asarray(X)[:, [place]]
    return pd.Series(values[:, 0], name=place).infer_objects()


def _shift(ours: pd.Series, theirs: pd.Series, significance: float, lost_names: bool) -> _ColumnShift:
    our_values = _finite(ours)
    their_values = _finite(theirs)
    has_new_gaps = len(our_values) == len(ours) and len(their_values) < (1 - MOST_NEW_GAPS) * len(theirs)
    if not len(our_values) or not len(their_values):
        return _ColumnShift(theirs.name, 0.0, False, False, has_new_gaps)

    test = ks_2samp(_sample(our_values), _sample(their_values), method="asymp")
    distance = float(test.statistic) if test.pvalue < significance else 0.0
    smaller, larger = sorted(np.sqrt(np.mean(values**2)) for values in (our_values, their_values))
    is_marked = lost_names or _looks_scaled(our_values)
    return _ColumnShift(theirs.name, distance, is_marked, bool(larger > OTHER_UNIT * smaller), has_new_gaps)


def _finite(column: pd.Series) -> np.ndarray:
    values = column.to_numpy(float, na_value=np.nan)
    return values[np.isfinite(values)]


def _sample(values: np.ndarray) -> np.ndarray:
    return values[sample_rows(len(values), _COMPARED_ROWS)]


def _looks_scaled(values: np.ndarray) -> bool:
    """Whether a column has a statistic that a scaler, or a projection such as PCA, sets exactly."""
    spread = values.std()
    if spread == 0:
        return False
    is_centred = abs(values.mean()) < _EXACT * spread
    has_unit_spread = abs(spread - 1) < _EXACT
    if is_centred or has_unit_spread:
        return True
    if np.array_equal(values, values.round()):  # flags and counts have a range or quartiles of 1 by nature
        return False
    lower, upper = np.quantile(values, [0.25, 0.75])
    has_unit_quartiles = abs(upper - lower - 1) < _EXACT
    has_unit_range = abs(np.abs(values).max() - 1) < _EXACT
    return bool(has_unit_quartiles or has_unit_range)
