"""Features, labels, groups and weights that belong together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront import limits
from fairfront.core.cells import Cells
from fairfront.core.columns import to_numpy, to_pandas
from fairfront.core.constraints import Comparison
from fairfront.core.groups import Groups
from fairfront.core.moments import Mass, Moments
from fairfront.core.target import Number, Target
from fairfront.data.datasets import LazyRows, is_dataset
from fairfront.errors import InputError, listing

Features: TypeAlias = pd.DataFrame | pd.Series | np.ndarray | sparse.csr_matrix | sparse.csr_array | LazyRows
"""What `as_features` returns. A Series holds texts."""

_WIDEST_ARRAY = 300
"""A wider array is an embedding or an image, whose columns mean nothing alone."""


@dataclass(frozen=True)
class CodedRows:
    """Coded rows of one role. What the user passes is `given.Rows`."""

    X: Any
    y: np.ndarray
    """Label codes, with -1 for a row that has none; or numbers, with NaN."""
    groups: Groups
    weights: np.ndarray
    position: np.ndarray
    """Where each row stood in the user's input."""
    target: Any
    clusters: np.ndarray | None = None
    """Codes that rows share if they are not independent."""
    is_copy: np.ndarray | None = None
    """Whether each row is a copy of an earlier one."""
    lacking: np.ndarray | None = None
    """As in `Mass`."""

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: np.ndarray) -> "CodedRows":
        if len(rows) == len(self):  # rows come sorted, so this is all of them
            return self
        parts = (take(self.X, rows), self.y[rows], self.groups.take(rows), self.weights[rows], self.position[rows])
        marks = (None if mark is None else mark[rows] for mark in (self.clusters, self.is_copy, self.lacking))
        return CodedRows(*parts, self.target, *marks)

    @property
    def has_label(self) -> np.ndarray:
        return self.target.is_labelled(self.y)

    @property
    def levels(self) -> np.ndarray:
        return self.target.levels(self.y)

    @property
    def marks(self) -> np.ndarray:
        """Small codes that equal labels share, in every set of rows. A number's is three bits of its hash."""
        if not isinstance(self.target, Number):
            return self.y
        return np.where(self.has_label, (pd.util.hash_array(self.y) % 8).astype(np.int8), -1)

    def labelled(self) -> "CodedRows":
        return self.take(np.flatnonzero(self.has_label))

    def without_copies(self) -> "CodedRows":
        return self if self.is_copy is None else self.take(np.flatnonzero(~self.is_copy))

    @cached_property
    def mass(self) -> Mass:
        return Mass.of(self.weights, self.clusters, self.lacking)

    def sample(self, most: int, seed: int = 0) -> "CodedRows":
        return self.take(sample_rows(len(self), most, seed))

    def coded_as(self, target: Target) -> "CodedRows":
        """With the codes of a model that may list the classes in another order."""
        ours, theirs = self.target.classes, target.classes
        y = self.y if ours == theirs else np.array([*map(theirs.index, ours), -1], dtype=np.int8)[self.y]
        return replace(self, y=y, target=target)

    def cells(self, constraints: Sequence[Comparison]) -> Cells:
        return Cells.of(constraints, self.groups, self.target, self.y, self.weights)

    def moments(self, outcomes: np.ndarray) -> Moments:
        return Moments.of(self.groups, self.target, self.y, outcomes, Mass.of(self.weights))


def sample_rows(rows: int, most: int, seed: int = 0) -> np.ndarray:
    if rows <= most:
        return np.arange(rows)
    return np.sort(np.random.default_rng(seed).choice(rows, most, replace=False))


def take(X: Any, rows: Any) -> Any:
    return X.iloc[rows] if isinstance(X, pd.DataFrame | pd.Series) else X[rows]


def as_features(X: Any) -> Any:
    """One of: a DataFrame, an array, a CSR matrix, a Series of text, or `LazyRows`."""
    X = to_numpy(to_pandas(X))
    if X is None or np.isscalar(X):
        raise InputError(f"X must hold one entry for each row, not {str(X)[:40]!r}. Put a single text in a list.")
    if is_dataset(X):
        X = LazyRows.of(X)
    elif sparse.issparse(X):
        X = X.tocsr()
    elif isinstance(X, dict):  # columns, or one record
        X = pd.DataFrame(X if any(map(np.ndim, X.values())) else [X])
    elif isinstance(X, list | tuple) and X and all(isinstance(record, dict) for record in X):
        X = pd.DataFrame(X)
    elif isinstance(X, list | tuple) and X and all(text is None or isinstance(text, str) for text in X):
        X = pd.Series(X)
    elif not isinstance(X, pd.DataFrame | pd.Series | LazyRows):
        X = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    if isinstance(X, np.ndarray) and X.dtype == object and X.ndim > 1:
        numeric = pd.api.types.infer_dtype(X.ravel()) in ("floating", "integer", "mixed-integer-float")
        X = X.astype(float) if numeric else X
    if not X.shape[0]:
        raise InputError("X has no rows.")
    if isinstance(X, pd.Series | np.ndarray) and X.ndim == 1:
        X = pd.Series(X)
        if pd.api.types.infer_dtype(X) != "string":
            raise InputError("X has one dimension and is not text. Reshape your data into rows and columns.")
    if isinstance(X, pd.DataFrame):
        limits.check_limit(X.shape[1], limits.TABLE_COLUMNS, "columns", "Pass an array or a sparse matrix.")
        if X.columns.has_duplicates:
            raise InputError(f"X has more than one column named {listing(X.columns[X.columns.duplicated()])}.")
    return X


def is_text(X: Any) -> bool:
    return isinstance(X, pd.Series)


def is_table(X: Any) -> bool:
    return isinstance(X, pd.DataFrame) or (isinstance(X, np.ndarray) and X.ndim == 2)


def has_columns(X: Any) -> bool:
    """Whether it is a table whose columns each mean something."""
    return is_table(X) and (isinstance(X, pd.DataFrame) or X.shape[1] <= _WIDEST_ARRAY)


def as_matrix(X: Any, dtype: Any = None) -> Any:
    """Features for a model that reads only finite numbers."""
    if isinstance(X, pd.DataFrame) or X.dtype == object:
        table = pd.DataFrame(X).infer_objects()
        stored = ((name, getattr(column.dtype, "categories", column)) for name, column in table.items())
        if words := [name for name, values in stored if not pd.api.types.is_numeric_dtype(values)]:
            raise InputError(f"The model reads numbers only, and {listing(words)} holds other values. Encode it first.")
        X = table.to_numpy(dtype=dtype or float, na_value=np.nan)
    if X.dtype.kind not in "biuf":
        raise InputError("The model reads numbers only, and X holds other values. Encode them first.")
    values = X.data if sparse.issparse(X) else X
    if values.size and not np.isfinite([values.min(), values.max()]).all():
        raise InputError("X holds missing (NaN) or infinite values, which this model cannot read.")
    return X if dtype is None else X.astype(dtype, copy=False)
