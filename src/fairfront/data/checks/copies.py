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

from fairfront.core.coding import examples_of
from fairfront.data.checks.association import joint, mixed
from fairfront.data.checks.fingerprints import MOST_COLUMNS, as_flat_table, cell_hashes
from fairfront.data.datasets import LazyRows
from fairfront.data.rows import Features, is_table, take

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

# The search for neighbours costs the product of these two and the columns, whatever the size of the table.
_MOST_TWINS = 1_000
_MOST_NEIGHBOURS = 10_000

_SMALL_CELL = 3
"""In a coarse table, a larger cell mostly holds some chance twin, which hides the copies beside it."""
_CACHED_ROWS = 32
"""So many twins' distances to all neighbours stay in the processor's cache."""
_LEAST_THIN_ROWS = 5
_MOST_THIN_RECORDS = 0.05
"""Thin files are a few records with many rows each: at most this share of their label's and group's records."""
_LEAST_FINE_VALUES = 20
"""A column with so many values has a middle, where a row's value is its own and no placeholder."""
_NEAR_CENTRE = 0.05
"""An imputed mean or median lies within this many standard deviations of the rows' own."""
_USUAL_SHARE = 0.1
"""A value that this share of other records have too says nothing either way."""
_HEAVY = 10
"""A record with so many times the usual rows is no outcome of an even copying."""
_UNEVEN_ERRORS = 3.5
"""Chance all but never exceeds this many standard errors, though each label and group is tried."""


def find_copies(X: Features, hashes: np.ndarray, y: np.ndarray, pattern: np.ndarray) -> np.ndarray | None:
    """A code for each row that its copies share, or None if rows repeat only by chance.

    Args:
        X: The features.
        hashes: Their `fingerprints`.
        y: The label codes. Shape (rows,).
        pattern: The group codes. Shape (rows,).
    """
    cell = pd.factorize(hashes)[0]  # twins share a cell
    if cell.max() + 1 == len(cell):
        return None
    stratum = joint(y, pattern)
    record = joint(cell, stratum)  # rows that are equal in features, label and group share a record
    counts = np.bincount(record)
    if len(counts) < LEAST_DISTINCT:
        return None

    # A factor that all counts share is the number of times that the whole table was repeated.
    originals = counts // np.gcd.reduce(counts)
    once = np.arange(len(record))
    if (originals < counts).any():
        once = np.flatnonzero(_occurrences(record) < originals[record])

    is_copied = _copied_strata(X, once, cell[once], y[once], pattern[once], stratum[once])
    if is_copied.any():
        is_thin = _thin_files(X, originals, examples_of(record), stratum)
        originals = np.where(is_thin, originals, _count_originals(originals, is_copied, record, cell, stratum))
    if (originals == counts).all():
        return None
    return joint(record, _occurrences(record) % originals[record])


def _occurrences(record: np.ndarray) -> np.ndarray:
    """For each row, how many earlier rows have its record."""
    return pd.Series(record).groupby(record).cumcount().to_numpy()


def surplus_shares(copies: np.ndarray, stratum: np.ndarray, has_labels: bool) -> np.ndarray:
    """For each row, the share of its label's and group's rows that are copies, if counting those would move a rate.

    It would not where every label and group was copied alike, as by appending a file to itself, and all are then zero.
    Without labels, that is known only if every row was copied equally often.
    """
    counts = np.bincount(copies)
    own_stratum = stratum[examples_of(copies)]
    originals, rows = np.bincount(own_stratum), np.bincount(own_stratum, counts)
    other_originals = np.maximum(originals.sum() - originals, 1)
    excess = rows / originals - (rows.sum() - rows) / other_originals
    within = counts - (rows / originals)[own_stratum]
    error = within.std() * np.sqrt(1 / originals + 1 / other_originals)
    is_uneven = (np.abs(excess) > _UNEVEN_ERRORS * error + 1e-9).any() or counts.max() > _HEAVY * counts.mean()
    is_uneven |= not has_labels and np.ptp(counts) > 0
    return (1 - originals / rows)[stratum] * is_uneven


def _thin_files(X: Features, counts: np.ndarray, first_row: np.ndarray, stratum: np.ndarray) -> np.ndarray:
    """A mask of the records that many people share by nature, as applicants with no credit file do.

    They are few, and most of their cells hold a placeholder: a blank, an end of the range, or an imputed centre.
    """
    is_frequent = counts >= _LEAST_THIN_ROWS
    own_stratum = stratum[first_row]
    repeated_share = np.bincount(own_stratum, counts > 1) / np.bincount(own_stratum)
    is_thin = is_frequent & (repeated_share[own_stratum] <= _MOST_THIN_RECORDS)
    if not is_thin.any() or not is_table(X):
        return np.zeros(len(counts), dtype=bool)

    others = as_flat_table(take(X, first_row[~is_thin][:_MOST_NEIGHBOURS]))
    suspects = as_flat_table(take(X, first_row[is_thin]))
    placeholders, own_values = np.zeros((2, len(suspects)))
    for name, column in others.iloc[:, :MOST_COLUMNS].items():
        if column.dtype.kind in "iuf" and column.nunique() >= _LEAST_FINE_VALUES:
            is_placeholder = _is_placeholder(suspects[name].to_numpy(float, na_value=np.nan), column.dropna())
            is_usual = suspects[name].map(column.value_counts(normalize=True)).fillna(0).to_numpy() >= _USUAL_SHARE
            placeholders += is_placeholder & ~is_usual
            own_values += ~is_placeholder & ~is_usual
    is_thin[is_thin] = (placeholders >= own_values) | (suspects.isna().mean(axis=1).to_numpy() >= 0.5)
    return is_thin


def _is_placeholder(values: np.ndarray, others: pd.Series) -> np.ndarray:
    is_central = np.abs(values[:, None] - [others.mean(), others.median()]).min(axis=1) <= _NEAR_CENTRE * others.std()
    return np.isnan(values) | (values == 0) | (values <= others.min()) | (values >= others.max()) | is_central


def _count_originals(
    counts: np.ndarray, is_copied: np.ndarray, record: np.ndarray, cell: np.ndarray, stratum: np.ndarray
) -> np.ndarray:
    """How many of each record's `counts` rows are independent, given which strata hold copies.

    A record that is alone in its cell has one original. Where chance twins and copies mingle, a row is taken to have
    as many copies as the others of its stratum.
    """
    first_row = examples_of(record)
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

    def show_copies(self, chosen: np.ndarray) -> bool:
        """Whether these cells, or the small ones among them, are more alike than chance would make them."""
        either = (chosen, chosen & (self.sizes <= _SMALL_CELL))
        return any(self.are_too_alike(cells) and self._is_significant(cells) for cells in either)

    def are_too_alike(self, chosen: np.ndarray) -> bool:
        observed = self.twins_differ[:, chosen].sum(axis=1)
        by_chance = self.neighbour_differs[:, chosen].sum(axis=1)
        return bool((observed <= MOST_MIXED * by_chance).all())

    def _is_significant(self, chosen: np.ndarray) -> bool:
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
    one_per_cell = shuffled[np.sort(examples_of(cell[shuffled])[sizes > 0])]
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
        if not sample.show_copies(subset[twins]):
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
    of_each = (stratum[twins] == code for code in range(stratum_count))
    return np.array([sample.are_too_alike(chosen) or sample.show_copies(chosen) for chosen in of_each])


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
    """The columns that vary among these rows, as one byte of each cell's hash. A dataset has no columns."""
    if isinstance(X, LazyRows):
        return []
    part = take(X, rows)
    if isinstance(part, sparse.csr_matrix | sparse.csr_array):
        stored_cells = np.bincount(part.indices, minlength=X.shape[1])
        fullest = np.argsort(-stored_cells)[:MOST_COLUMNS]
        part = part[:, fullest].toarray()
    hashes = cell_hashes(as_flat_table(part).iloc[:, :MOST_COLUMNS])
    return [column.astype(np.uint8) for column in hashes if column.min() < column.max()]
