"""Hashes by which equal rows are found, whatever the order of their columns or the type of their numbers."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront.core.columns import without_mask
from fairfront.core.types import ColumnName
from fairfront.data.datasets import LazyRows
from fairfront.data.rows import Features, is_table
from fairfront.errors import InputError

MOST_COLUMNS = 200
"""A wider matrix is hashed by a projection, which is quicker than a column at a time."""
_LEAST_ROUGH_COLUMNS, _MOST_ROUGH_COLUMNS = 2, 6
_ROUGH_STEPS = 500
"""Steps across the bulk of a column. Two such columns tell most rows apart, and a rounding seldom moves one of six."""
_OFF_ROUND = 0.381966
"""Keeps the edges of the steps away from zero and other round numbers."""
_SAMPLE_ROWS = 1_000
_ROW_MULTIPLIER = np.uint64(1_000_003)
"""An odd prime, so that a value hashes differently in each column."""
_CELL_MULTIPLIER = np.uint64(0x9E37_79B9_7F4A_7C15)
"""That of Fibonacci hashing, which spreads any bit over all the higher ones."""


def fingerprints(X: Features) -> np.ndarray:
    """A hash of each row's features."""
    X = without_mask(X)
    if isinstance(X, LazyRows):
        return pd.util.hash_array(X.rows + id(X.dataset))
    if sparse.issparse(X):
        return pd.util.hash_array(X @ _random_direction(X.shape[1]))
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf" and X[0].size > MOST_COLUMNS:
        flat = X.reshape(len(X), -1)
        return pd.util.hash_array(np.einsum("ij,j->i", flat, _random_direction(flat.shape[1])))
    hashes = np.zeros(X.shape[0], dtype=np.uint64)
    for column in cell_hashes(as_flat_table(X)):
        hashes *= _ROW_MULTIPLIER
        hashes += column
    return hashes


def comparable(first: Features, second: Features) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """Two tables' shared columns, in forms whose equal rows hash alike. None if they are in such forms already."""
    if not (is_table(first) and is_table(second)):
        return None
    ours, theirs = (pd.DataFrame(without_mask(X), copy=False) for X in (first, second))
    if dict(ours.dtypes.astype(str)) == dict(theirs.dtypes.astype(str)):
        return None
    if isinstance(first, np.ndarray) != isinstance(second, np.ndarray) and ours.shape[1] == theirs.shape[1]:
        theirs = theirs.set_axis(ours.columns, axis=1)
    shared = [name for name in ours if name in theirs]
    if not shared:
        return None

    def with_plain_numbers(table: pd.DataFrame) -> pd.DataFrame:
        coded = [name for name in shared if isinstance(table[name].dtype, pd.CategoricalDtype)]
        return table[shared].astype(dict.fromkeys(coded, object)).infer_objects()

    return with_plain_numbers(ours), with_plain_numbers(theirs)


def rough_fingerprints(first: Features, second: Features, stamps: bool) -> tuple[np.ndarray, np.ndarray] | None:
    """Hashes of two tables' fractions that mostly survive a cast to float32, or a rounding to some decimals.

    Where those are too few to tell rows apart, the other columns count too, but for any that has one value in a table,
    as the date of an extract has, if `stamps` may differ. None if that would be the same as `fingerprints`.
    """
    if not (is_table(first) and is_table(second)):
        return None
    tables = [pd.DataFrame(X, copy=False) for X in (first, second)]
    floats = [set(table.iloc[:, :MOST_COLUMNS].select_dtypes("floating").columns) for table in tables]
    sample = tables[0].iloc[:_SAMPLE_ROWS]
    names = [name for name in sample if name in floats[0] & floats[1] and (sample[name] % 1 > 0).any()]
    names, others = names[:_MOST_ROUGH_COLUMNS], []
    if len(names) < _LEAST_ROUGH_COLUMNS:
        shared = [name for name in sample if name in tables[1] and name not in names]
        others = [name for name in shared if not (stamps and any(_is_constant(table[name]) for table in tables))]
        if not others or len(shared) > MOST_COLUMNS or (not names and others == shared):
            return None
    step = (sample[names].quantile(0.9) - sample[names].quantile(0.1)).to_numpy(float) / _ROUGH_STEPS

    def hashes(table: pd.DataFrame) -> np.ndarray:
        cells = in_steps(table[names].to_numpy(float, na_value=np.nan), step)
        return fingerprints(table[others]) * _ROW_MULTIPLIER + fingerprints(pd.DataFrame(cells))

    return hashes(tables[0]), hashes(tables[1])


def in_steps(numbers: np.ndarray, step: np.ndarray | float) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.floor(numbers / step + _OFF_ROUND)


def _is_constant(column: pd.Series) -> bool:
    return bool(column.iloc[:_SAMPLE_ROWS].nunique(dropna=False) == 1 and column.nunique(dropna=False) == 1)


def cell_hashes(table: pd.DataFrame) -> Iterator[np.ndarray]:
    """For each column, in the order of their names, a hash of each cell."""
    for _, column in sorted(table.items(), key=lambda item: str(item[0])):
        yield _hash_numbers(column) if column.dtype.kind in "biuf" else _hash_words(column)


def _hash_numbers(column: pd.Series) -> np.ndarray:
    numbers = np.asarray(column, dtype=float) + 0.0  # which copies them, and turns -0.0 into 0.0
    numbers[np.isnan(numbers)] = np.nan  # a NaN has many bit patterns
    bits = numbers.view(np.uint64)
    bits ^= bits >> np.uint64(32)
    bits *= _CELL_MULTIPLIER
    bits ^= bits >> np.uint64(32)
    return bits


def _hash_words(column: pd.Series) -> np.ndarray:
    try:
        codes, values = pd.factorize(column)
    except TypeError as error:
        raise InputError(f"Each argument must be a string or a number, and X holds an {error}.") from error
    hash_of_value = pd.util.hash_array(values.astype(str).to_numpy(object))
    hash_of_blank = np.uint64(0)
    return np.append(hash_of_value, hash_of_blank)[codes]


def _random_direction(width: int) -> np.ndarray:
    return np.random.default_rng(0).random(width)


def as_flat_table(X: pd.DataFrame | pd.Series | np.ndarray) -> pd.DataFrame:
    if isinstance(X, np.ndarray):
        X = X.reshape(len(X), -1)
    return pd.DataFrame(X, copy=False)


def without_columns(X: Features, names: Collection[ColumnName]) -> Features:
    if not names or not is_table(X):
        return X
    return pd.DataFrame(X, copy=False).drop(columns=list(names), errors="ignore")
