"""Features, labels, groups and weights that belong together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront import limits
from fairfront.core.cells import Cells
from fairfront.core.columns import by_position, to_numpy, to_pandas
from fairfront.core.costs import Costs
from fairfront.core.joint_groups import JointGroups
from fairfront.core.policy import Comparison
from fairfront.core.summing import RowWeights
from fairfront.core.target import Binary, Target
from fairfront.core.types import ColumnName, FeaturesLike
from fairfront.data.datasets import LazyRows, is_dataset
from fairfront.errors import InputError, listing

PROBED_ROWS = 2_000
"""The most rows of a probe that are sampled, and the most that show each column's distinct values."""

Features: TypeAlias = pd.DataFrame | pd.Series | np.ndarray | sparse.csr_matrix | sparse.csr_array | LazyRows
"""What `as_features` returns. A Series holds texts."""

Matrix: TypeAlias = np.ndarray | sparse.csr_matrix | sparse.csr_array
"""Features that are all numbers."""

_WIDEST_ARRAY = 300
"""A wider array is an embedding or an image, whose columns mean nothing alone."""
_NUMBER_MARKS = 8
"""Labels that are numbers are told apart by three bits of their hash, which keeps their codes small."""


@dataclass(frozen=True)
class CodedRows:
    """The rows of one role, with their labels and groups as codes. What the user passes is `given.Rows`."""

    X: Features
    y: np.ndarray
    """Label codes, with -1 for a row that has none; or numbers, with NaN."""
    groups: JointGroups
    weights: np.ndarray
    position: np.ndarray
    """Where each row stood in the user's input."""
    target: Target
    clusters: np.ndarray | None = None
    """Codes that rows share if they are not independent."""
    is_copy: np.ndarray | None = None
    """Whether each row is a copy of an earlier one. Copies are fitted to, and are in no rate."""
    lacking: np.ndarray | None = None
    """As in `RowWeights`."""
    offset: np.ndarray | None = None
    """What is added to each row's score, on the link's scale."""
    error_costs: np.ndarray | None = None
    """As `Costs.of_rows` gives them."""

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: np.ndarray) -> "CodedRows":
        """`rows` are positions in rising order."""
        if len(rows) == len(self):
            return self
        return CodedRows(
            X=take(self.X, rows),
            y=self.y[rows],
            groups=self.groups.take(rows),
            weights=self.weights[rows],
            position=self.position[rows],
            target=self.target,
            clusters=None if self.clusters is None else self.clusters[rows],
            is_copy=None if self.is_copy is None else self.is_copy[rows],
            lacking=None if self.lacking is None else self.lacking[rows],
            offset=None if self.offset is None else self.offset[rows],
            error_costs=None if self.error_costs is None else self.error_costs[rows],
        )

    def followed_by(self, other: "CodedRows") -> "CodedRows":
        """Both sets of rows as one, with labels, groups and costs alone. The weights of each get a mean of one."""
        parts = (self, other)
        y = np.concatenate([part.y for part in parts])
        weights = np.concatenate([part.weights / part.weights.mean() for part in parts])
        rows = CodedRows(None, y, self.groups.followed_by(other.groups), weights, np.arange(len(y)), self.target)
        if self.error_costs is None:
            return rows
        return replace(rows, error_costs=np.vstack([np.asarray(part.error_costs) for part in parts]))

    def cost_of_error(self, costs: Costs) -> np.ndarray:
        """For a binary label: what it costs to get each row's wrong."""
        assert isinstance(self.target, Binary)
        by_class = costs.by_class(self.target, self.error_costs)
        return np.where(self.y > 0, by_class[:, 1], by_class[:, 0])

    def with_offset(self, scores: np.ndarray) -> np.ndarray:
        """A model's own scores of these rows, of shape (..., rows, outputs), as they are served."""
        return scores if self.offset is None else scores + self.offset[:, None]

    @property
    def has_label(self) -> np.ndarray:
        return self.target.is_labelled(self.y)

    @property
    def levels(self) -> np.ndarray:
        return self.target.levels(self.y)

    @property
    def marks(self) -> np.ndarray:
        """Small codes that equal labels share, in every set of rows."""
        if self.target.has_decisions:
            return self.y
        return np.where(self.has_label, (pd.util.hash_array(self.y) % _NUMBER_MARKS).astype(np.int8), -1)

    def labelled(self) -> "CodedRows":
        return self.take(np.flatnonzero(self.has_label))

    def without_copies(self) -> "CodedRows":
        return self if self.is_copy is None else self.take(np.flatnonzero(~self.is_copy))

    @cached_property
    def row_weights(self) -> RowWeights:
        return RowWeights.of(self.weights, self.clusters, self.lacking)

    def sample(self, most: int, seed: int = 0) -> "CodedRows":
        return self.take(sample_rows(len(self), most, seed))

    def coded_as(self, target: Target) -> "CodedRows":
        """With the codes of a model that may list the classes in another order."""
        if self.target.classes == target.classes:
            return replace(self, target=target)
        new_codes = [target.classes.index(label) for label in self.target.classes]
        return replace(self, y=np.array([*new_codes, -1], dtype=np.int8)[self.y], target=target)

    def cells(self, constraints: Sequence[Comparison]) -> Cells:
        return Cells.of(constraints, self.groups, self.target, self.y, self.weights)


def probe_rows(table: pd.DataFrame, columns: Iterable[ColumnName]) -> np.ndarray:
    """The positions of a sample of the rows, and of the first row with each value of these columns."""
    of_values = [np.flatnonzero(~table[name].duplicated())[:PROBED_ROWS] for name in columns]
    return np.unique(np.concatenate([sample_rows(len(table), PROBED_ROWS), *of_values]))


def sample_rows(rows: int, most: int, seed: int = 0) -> np.ndarray:
    """The positions of at most this many of the rows, in rising order."""
    if rows <= most:
        return np.arange(rows)
    return np.sort(np.random.default_rng(seed).choice(rows, most, replace=False))


def take(X: Features, rows: np.ndarray | slice) -> Features:
    return X.iloc[rows] if isinstance(X, pd.DataFrame | pd.Series) else X[rows]


def as_features(X: FeaturesLike) -> Features:
    features = _in_known_container(to_numpy(to_pandas(X)))
    if isinstance(features, np.ndarray) and features.dtype == object and features.ndim > 1:
        are_numbers = pd.api.types.infer_dtype(features.ravel()) in ("floating", "integer", "mixed-integer-float")
        features = features.astype(float) if are_numbers else features
    if not features.shape[0]:
        raise InputError("X has no rows.")
    if isinstance(features, pd.Series | np.ndarray) and features.ndim == 1:
        features = pd.Series(features)
        if pd.api.types.infer_dtype(features) != "string":
            raise InputError("X has one dimension and is not text. Reshape your data into rows and columns.")
    if isinstance(features, pd.DataFrame):
        columns = features.columns
        limits.check_limit(len(columns), limits.TABLE_COLUMNS, "columns", "Pass an array or a sparse matrix.")
        if columns.has_duplicates:
            raise InputError(f"X has more than one column named {listing(columns[columns.duplicated()])}.")
    return features


def _is_lazy_frame(X: FeaturesLike) -> bool:
    import narwhals as nw

    return isinstance(nw.from_native(X, pass_through=True), nw.LazyFrame)


def _in_known_container(X: FeaturesLike) -> Features:
    if X is None or np.isscalar(X):
        raise InputError(f"X must hold one entry for each row, not {str(X)[:40]!r}. Put a single text in a list.")
    if is_dataset(X):
        return LazyRows.of(X)
    if isinstance(X, pd.DataFrame | pd.Series | LazyRows):
        return X
    if sparse.issparse(X):
        return X.tocsr()
    if isinstance(X, dict):
        is_one_record = not any(map(np.ndim, X.values()))
        return pd.DataFrame([X]) if is_one_record else by_position(X, "X")
    if not isinstance(X, np.ndarray | list | tuple) and _is_lazy_frame(X):
        raise InputError(
            f"X is a {type(X).__name__}, whose rows are still in its engine. Collect them first, such as into a pandas "
            "frame, or score them in batches."
        )
    if not isinstance(X, list | tuple):
        return np.asarray(X)
    if X and all(isinstance(record, dict) for record in X):
        return pd.DataFrame(X)
    if X and all(text is None or isinstance(text, str) for text in X):
        return pd.Series(X)
    return np.asarray(X, dtype=object)


def is_text(X: Features) -> bool:
    return isinstance(X, pd.Series)


def is_table(X: Features) -> bool:
    return isinstance(X, pd.DataFrame) or (isinstance(X, np.ndarray) and X.ndim == 2)


def has_columns(X: Features) -> bool:
    """Whether it is a table whose columns each mean something."""
    return is_table(X) and (isinstance(X, pd.DataFrame) or X.shape[1] <= _WIDEST_ARRAY)


def is_slow(X: Features) -> bool:
    """Whether the rows are datasets' items, texts or images, which their models score slowly."""
    return isinstance(X, LazyRows | pd.Series) or len(X.shape) > 2


def as_matrix(X: Features) -> Matrix:
    """Features for a model that reads only finite numbers."""
    if isinstance(X, LazyRows):
        raise InputError("The model reads an array or a table, and X is a torch dataset.")
    if isinstance(X, pd.DataFrame) or X.dtype == object:
        table = pd.DataFrame(X).infer_objects()
        if words := [name for name, column in table.items() if not _holds_numbers(column)]:
            raise InputError(f"The model reads numbers only, and {listing(words)} holds other values. Encode it first.")
        X = table.to_numpy(dtype=float, na_value=np.nan)
    if X.dtype.kind not in "biuf":
        raise InputError("The model reads numbers only, and X holds other values. Encode them first.")
    values = np.asarray(X.data if sparse.issparse(X) else X)
    if values.size and not np.isfinite([values.min(), values.max()]).all():
        raise InputError("X holds missing (NaN) or infinite values, which this model cannot read.")
    return X


def _holds_numbers(column: pd.Series) -> bool:
    is_category = isinstance(column.dtype, pd.CategoricalDtype)
    return bool(pd.api.types.is_numeric_dtype(column.cat.categories if is_category else column))
