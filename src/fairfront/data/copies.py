"""Finding copies of rows, as oversampling, a bad join or a file appended to itself leaves them.

Coarse rows also repeat by chance, and are independent. What tells the two apart is that copies always
share their label and group, while chance twins share them only as often as near neighbours do.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import poisson

from fairfront.data.association import mixed
from fairfront.data.datasets import LazyRows
from fairfront.data.rows import take
from fairfront.errors import InputError

LEAST_DISTINCT = 20
"""The counts of so many distinct rows have a common factor by chance once in a million times."""
MOST_MIXED = 0.5
"""Twins are copies if they differ in label, and in group, at most this often for each time that neighbours do.
Census twins differ about as often as their neighbours, or more."""
LEAST_BY_CHANCE = 0.7
"""Chance twins may differ this much less often than neighbours, which are not quite as alike."""
SIGNIFICANCE = 1e-4
"""Small, as each label and group is tried."""
LEAST_SHARE = 0.1
"""Among chance twins, fewer copies than this in every label and group widen no interval by more than a tenth."""
_TWINS, _NEIGHBOURS, _COLUMNS = 1_000, 10_000, 200
_CACHED_ROWS = 32
"""So many twins' distances to all neighbours stay in the processor's cache."""


def fingerprints(X: Any) -> np.ndarray:
    """A hash of each row's features, the same whatever the order of the columns or the type of the numbers."""
    if isinstance(X, LazyRows):
        return pd.util.hash_array(X.rows + id(X.dataset))
    if sparse.issparse(X):
        return pd.util.hash_array(X @ np.random.default_rng(0).random(X.shape[1]))
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf" and X[0].size > _COLUMNS:
        flat = X.reshape(len(X), -1)
        return pd.util.hash_array(np.einsum("ij,j->i", flat, np.random.default_rng(0).random(flat.shape[1])))
    table = _as_table(X)
    marks = np.zeros(len(table), dtype=np.uint64)
    for name in sorted(table.columns, key=str):
        column = table[name]
        if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_complex_dtype(column):
            hashed = pd.util.hash_array(column.to_numpy(dtype=float, na_value=np.nan))
        else:
            try:
                codes, values = pd.factorize(column)
            except TypeError as error:
                raise InputError(f"Each argument must be a string or a number, and X holds an {error}.") from error
            hashed = np.append(pd.util.hash_array(values.astype(str).to_numpy(object)), np.uint64(0))[codes]
        marks = marks * np.uint64(1_000_003) + hashed
    return marks


def find_copies(X: Any, y: np.ndarray, pattern: np.ndarray) -> np.ndarray | None:
    """A code for each row that its copies share, or None if rows repeat only by chance.

    `y` holds label codes, and `pattern` group codes.
    """
    cell = pd.factorize(fingerprints(X))[0]
    if cell.max() + 1 == len(cell):
        return None
    stratum = joint(y, pattern)
    kind = joint(cell, stratum)
    counts = np.bincount(kind)
    if len(counts) < LEAST_DISTINCT:
        return None
    originals = counts // np.gcd.reduce(counts)  # the whole table, several times over
    turn = pd.Series(kind).groupby(kind).cumcount().to_numpy()
    once = np.flatnonzero(turn < originals[kind])
    copied = _copied_strata(X, once, cell[once], y[once], pattern[once], stratum[once])
    if copied.any():
        # Where chance twins and copies mingle, a row is taken to have as many copies as others of its stratum.
        first = np.unique(kind, return_index=True)[1]
        plain, stratum = ~mixed(cell, stratum)[cell[first]], stratum[first]
        each = (np.bincount(stratum, originals * plain) + 1) / (np.bincount(stratum, plain) + 1)
        fewer = np.where(plain, 1, np.maximum(np.round(originals / each[stratum]), 1)).astype(int)
        originals = np.where(copied[stratum], fewer, originals)
    return None if (originals == counts).all() else joint(kind, turn % originals[kind])


def joint(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Codes from 0 for the pairs of two columns of codes, in order of appearance."""
    return pd.factorize((first.astype(np.int64) + 1) * (int(second.max()) + 2) + second)[0]


def _copied_strata(
    X: Any, rows: np.ndarray, cell: np.ndarray, y: np.ndarray, pattern: np.ndarray, stratum: np.ndarray
) -> np.ndarray:
    """For each stratum of label and group, whether its twins are copies. Oversampling copies only some strata."""
    sizes, strata = np.bincount(cell), stratum.max() + 1
    shuffled = np.random.default_rng(0).permutation(len(cell))
    one_each = shuffled[~pd.Series(cell[shuffled]).duplicated().to_numpy()]
    repeated = one_each[sizes[cell[one_each]] > 1]
    if not len(repeated) or len(one_each) < 2:
        return np.zeros(strata, dtype=bool)
    twins, others = repeated[:_TWINS], one_each[-_NEIGHBOURS:]
    neighbours = others[_nearest(X, rows[twins], rows[others])]
    seen = np.stack([mixed(cell, codes)[cell[twins]] for codes in (y, pattern)])
    by_chance = np.stack([codes[twins] != codes[neighbours] for codes in (y, pattern)])

    def too_alike(chosen: np.ndarray) -> bool:
        return bool((seen[:, chosen].sum(axis=1) <= MOST_MIXED * by_chance[:, chosen].sum(axis=1)).all())

    def beyond_doubt(chosen: np.ndarray) -> bool:
        count = seen[:, chosen].any(axis=0).sum()
        # If no twins differ at all, each further row of a cell is more evidence.
        expected = by_chance[:, chosen].any(axis=0) * (1 if count else sizes[cell[twins[chosen]]] - 1)
        return bool(poisson.cdf(count, LEAST_BY_CHANCE * expected.sum()) < SIGNIFICANCE)

    def matters(part: np.ndarray) -> bool:
        return not seen.any() or (sizes[cell[repeated[part[repeated]]]] - 1).sum() >= LEAST_SHARE * part.sum()

    kinds = (np.zeros_like(y), y, pattern, stratum)
    parts = (codes == code for codes in kinds for code in np.unique(codes[twins]))
    found = any(too_alike(part[twins]) and beyond_doubt(part[twins]) and matters(part) for part in parts)
    return np.array([found and too_alike(stratum[twins] == code) for code in range(strata)])


def _nearest(X: Any, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each of the rows, the place in `others` of another row that differs from it in the fewest columns."""
    columns = []
    if not isinstance(X, LazyRows):
        both = take(X, np.concatenate([rows, others]))
        if sparse.issparse(both):
            both = both[:, np.argsort(-np.bincount(both.indices, minlength=X.shape[1]))[:_COLUMNS]].toarray()
        columns = [pd.factorize(column)[0] + 1 for _, column in _as_table(both).iloc[:, :_COLUMNS].items()]
    columns = [codes.astype(np.min_scalar_type(codes.max())) for codes in columns if codes.min() < codes.max()]
    nearest, firsts = [], np.random.default_rng(0).integers(len(others), size=len(rows))
    for start in range(0, len(rows), _CACHED_ROWS):
        block = slice(start, min(start + _CACHED_ROWS, len(rows)))
        differing = (rows[block, None] == others) * np.uint8(len(columns) + 1)  # no row is its own neighbour
        for codes in columns:
            differing += (codes[block, None] != codes[len(rows) :]).view(np.uint8)
        for distances, first in zip(differing, firsts[block]):  # ties go to the next from a random place
            later, anywhere = first + distances[first:].argmin(), distances.argmin()
            nearest.append(later if distances[later] == distances[anywhere] else anywhere)
    return np.array(nearest)


def _as_table(X: Any) -> pd.DataFrame:
    return pd.DataFrame(X.reshape(len(X), -1) if isinstance(X, np.ndarray) else X, copy=False)
