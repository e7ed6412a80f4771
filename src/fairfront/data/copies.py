"""Finding copies of rows, as oversampling, a bad join or a file appended to itself leaves them.

Rows with equal features are called twins here. Coarse rows have twins by chance, and those are independent. What
tells the two apart is that copies always share their label and group, while chance twins share them only as often
as near neighbours do.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import poisson

from fairfront.core.columns import without_mask
from fairfront.data.association import mixed
from fairfront.data.datasets import LazyRows
from fairfront.data.rows import Features, take
from fairfront.errors import InputError

LEAST_DISTINCT = 20
"""The counts of so many distinct rows have a common factor by chance once in a million times."""
MOST_MIXED = 0.5
"""Twins are copies if they differ in label, and in group, at most this often for each time that neighbours do.
Census twins differ about as often as their neighbours, or more."""
LEAST_BY_CHANCE = 0.7
"""Chance twins may differ this much less often than neighbours, which are not quite as alike."""
SIGNIFICANCE = 1e-4
"""The level of the test for copies. It is small, as each label and group is tried."""
LEAST_SHARE = 0.1
"""Among chance twins, fewer copies than this in every label and group widen no interval by more than a tenth."""

# The search for neighbours costs the product of these three, whatever the size of the table.
_MOST_TWINS = 1_000
_MOST_NEIGHBOURS = 10_000
_MOST_COLUMNS = 200

_CACHED_ROWS = 32
"""So many twins' distances to all neighbours stay in the processor's cache."""
_HASH_MULTIPLIER = np.uint64(1_000_003)
"""An odd prime, so that a value hashes differently in each column."""


def fingerprints(X: Features) -> np.ndarray:
    """A hash of each row's features, the same whatever the order of the columns or the type of the numbers."""
    X = without_mask(X)
    if isinstance(X, LazyRows):
        return pd.util.hash_array(X.rows + id(X.dataset))
    if sparse.issparse(X):
        return pd.util.hash_array(X @ _random_direction(X.shape[1]))
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf" and X[0].size > _MOST_COLUMNS:
        flat = X.reshape(len(X), -1)
        return pd.util.hash_array(np.einsum("ij,j->i", flat, _random_direction(flat.shape[1])))
    table = _as_table(X)
    hashes = np.zeros(len(table), dtype=np.uint64)
    for name in sorted(table.columns, key=str):
        hashes = hashes * _HASH_MULTIPLIER + _hash_cells(table[name])
    return hashes


def _random_direction(width: int) -> np.ndarray:
    """Wide rows are hashed by their projection on this vector, which is quicker than a column at a time."""
    return np.random.default_rng(0).random(width)


def _hash_cells(column: pd.Series) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_complex_dtype(column):
        return pd.util.hash_array(column.to_numpy(dtype=float, na_value=np.nan))
    try:
        codes, values = pd.factorize(column)
    except TypeError as error:
        raise InputError(f"Each argument must be a string or a number, and X holds an {error}.") from error
    hash_of_value = pd.util.hash_array(values.astype(str).to_numpy(object))
    hash_of_blank = np.uint64(0)
    return np.append(hash_of_value, hash_of_blank)[codes]


def joint(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Codes from 0 for the pairs of two columns of codes, in order of appearance."""
    pairs = (first.astype(np.int64) + 1) * (int(second.max()) + 2) + second
    return pd.factorize(pairs)[0]


def find_copies(X: Features, y: np.ndarray, pattern: np.ndarray) -> np.ndarray | None:
    """A code for each row that its copies share, or None if rows repeat only by chance.

    Args:
        X: The features.
        y: The label codes. Shape (rows,).
        pattern: The group codes. Shape (rows,).
    """
    cell = pd.factorize(fingerprints(X))[0]  # twins share a cell
    if cell.max() + 1 == len(cell):
        return None
    stratum = joint(y, pattern)
    record = joint(cell, stratum)  # rows that are equal in features, label and group share a record
    counts = np.bincount(record)
    if len(counts) < LEAST_DISTINCT:
        return None

    # A factor that all counts share is the number of times that the whole table was repeated.
    originals = counts // np.gcd.reduce(counts)
    occurrence = pd.Series(record).groupby(record).cumcount().to_numpy()
    once = np.flatnonzero(occurrence < originals[record])

    is_copied = _copied_strata(X, once, cell[once], y[once], pattern[once], stratum[once])
    if is_copied.any():
        originals = _count_originals(originals, is_copied, record, cell, stratum)
    if (originals == counts).all():
        return None
    return joint(record, occurrence % originals[record])


def _count_originals(
    counts: np.ndarray, is_copied: np.ndarray, record: np.ndarray, cell: np.ndarray, stratum: np.ndarray
) -> np.ndarray:
    """How many of each record's `counts` rows are independent, given which strata hold copies.

    A record that is alone in its cell has one original. Where chance twins and copies mingle, a row is taken to have
    as many copies as the others of its stratum.
    """
    _, first_row = np.unique(record, return_index=True)
    is_alone = ~mixed(cell, stratum)[cell[first_row]]
    own_stratum = stratum[first_row]
    rows_per_original = (np.bincount(own_stratum, counts * is_alone) + 1) / (np.bincount(own_stratum, is_alone) + 1)
    estimate = np.maximum(np.round(counts / rows_per_original[own_stratum]), 1)
    originals = np.where(is_alone, 1, estimate).astype(int)
    return np.where(is_copied[own_stratum], originals, counts)


@dataclass(frozen=True)
class _TwinSample:
    """Some cells of twins, each compared with its nearest neighbour. The methods take a mask over these cells."""

    twins_differ: np.ndarray
    """Whether the cell's rows differ in label, and whether in group. Shape (2, cells)."""
    neighbour_differs: np.ndarray
    """The same for one of the cell's rows and its neighbour. Shape (2, cells)."""
    sizes: np.ndarray
    """The number of rows in each cell."""

    def are_too_alike(self, chosen: np.ndarray) -> bool:
        observed = self.twins_differ[:, chosen].sum(axis=1)
        by_chance = self.neighbour_differs[:, chosen].sum(axis=1)
        return bool((observed <= MOST_MIXED * by_chance).all())

    def is_significant(self, chosen: np.ndarray) -> bool:
        observed = self.twins_differ[:, chosen].any(axis=0).sum()
        expected = self.neighbour_differs[:, chosen].any(axis=0)
        if not observed:  # if no twins differ at all, each further row of a cell is more evidence
            expected = expected * (self.sizes[chosen] - 1)
        return bool(poisson.cdf(observed, LEAST_BY_CHANCE * expected.sum()) < SIGNIFICANCE)


def _copied_strata(
    X: Features, rows: np.ndarray, cell: np.ndarray, y: np.ndarray, pattern: np.ndarray, stratum: np.ndarray
) -> np.ndarray:
    """For each stratum of label and group, whether its twins are copies. Oversampling copies only some strata.

    `rows` are positions in `X`, and the other arrays hold the codes of those rows.
    """
    sizes = np.bincount(cell)
    stratum_count = stratum.max() + 1
    no_copies = np.zeros(stratum_count, dtype=bool)

    shuffled = np.random.default_rng(0).permutation(len(cell))
    one_per_cell = shuffled[~pd.Series(cell[shuffled]).duplicated().to_numpy()]
    with_twins = one_per_cell[sizes[cell[one_per_cell]] > 1]
    if not len(with_twins) or len(one_per_cell) < 2:
        return no_copies

    twins = with_twins[:_MOST_TWINS]
    candidates = one_per_cell[-_MOST_NEIGHBOURS:]
    neighbours = candidates[_nearest(X, rows[twins], rows[candidates])]
    sample = _TwinSample(
        twins_differ=np.stack([mixed(cell, codes)[cell[twins]] for codes in (y, pattern)]),
        neighbour_differs=np.stack([codes[twins] != codes[neighbours] for codes in (y, pattern)]),
        sizes=sizes[cell[twins]],
    )

    def shows_copies(subset: np.ndarray) -> bool:
        """Whether the rows under this mask hold copies, and enough of them to matter."""
        chosen = subset[twins]
        if not (sample.are_too_alike(chosen) and sample.is_significant(chosen)):
            return False
        if not sample.twins_differ.any():  # there are no chance twins, so any copy matters
            return True
        cells = cell[with_twins[subset[with_twins]]]
        repeats = (sizes[cells] - 1).sum()
        return bool(repeats >= LEAST_SHARE * subset.sum())

    everyone = np.zeros_like(y)
    subsets = (codes == code for codes in (everyone, y, pattern, stratum) for code in np.unique(codes[twins]))
    if not any(shows_copies(subset) for subset in subsets):
        return no_copies
    return np.array([sample.are_too_alike(stratum[twins] == code) for code in range(stratum_count)])


def _nearest(X: Features, rows: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """For each of the rows, the place in `candidates` of another row that differs from it in the fewest columns."""
    columns = _coded_columns(X, np.concatenate([rows, candidates]))
    out_of_reach = np.uint8(len(columns) + 1)
    random_starts = np.random.default_rng(0).integers(len(candidates), size=len(rows))
    nearest: list[int] = []
    for start in range(0, len(rows), _CACHED_ROWS):
        block = slice(start, min(start + _CACHED_ROWS, len(rows)))
        is_itself = rows[block, None] == candidates
        distances = is_itself * out_of_reach  # no row is its own neighbour
        for codes in columns:
            distances += (codes[block, None] != codes[len(rows) :]).view(np.uint8)
        nearest.extend(map(_argmin_from, distances, random_starts[block]))
    return np.array(nearest)


def _argmin_from(distances: np.ndarray, start: int) -> int:
    """The place of the least distance. Of several, the first from `start` on, so that ties fall at random."""
    later = start + distances[start:].argmin()
    anywhere = distances.argmin()
    return int(later if distances[later] == distances[anywhere] else anywhere)


def _coded_columns(X: Features, rows: np.ndarray) -> list[np.ndarray]:
    """The columns that vary among these rows, as codes of the smallest type. A dataset has no columns."""
    if isinstance(X, LazyRows):
        return []
    part = take(X, rows)
    if isinstance(part, sparse.csr_matrix | sparse.csr_array):
        stored_cells = np.bincount(part.indices, minlength=X.shape[1])
        fullest = np.argsort(-stored_cells)[:_MOST_COLUMNS]
        part = part[:, fullest].toarray()
    columns = []
    for _, column in _as_table(part).iloc[:, :_MOST_COLUMNS].items():
        codes = pd.factorize(column)[0] + 1
        if codes.min() < codes.max():
            columns.append(codes.astype(np.min_scalar_type(codes.max())))
    return columns


def _as_table(X: pd.DataFrame | pd.Series | np.ndarray) -> pd.DataFrame:
    if isinstance(X, np.ndarray):
        X = X.reshape(len(X), -1)
    return pd.DataFrame(X, copy=False)
