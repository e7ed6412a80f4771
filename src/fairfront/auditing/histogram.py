"""The scores of each group by their first four digits, from which a sum of audits gets its AUCs and cut-offs.

Every audit has the same bins, so histograms add. A score that has at most four digits is a bin of its own, and so is
one that many rows share, as those of a tree's leaf do.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairfront.core.cutoffs import WIDEST_STEP, choose_cutoffs, levels_of
from fairfront.core.groups import Groups, Partition
from fairfront.core.moments import Moments
from fairfront.core.outcomes import Measured, Scale
from fairfront.core.score_bins import ScoredLines, bin_edges, binned_moments
from fairfront.core.summing import RowWeights, below_and_above
from fairfront.core.survey import Sample

NEGATIVE, POSITIVE, UNLABELLED = range(3)
_DIGITS = 4
"""With three, one bin holds over 1% of the probabilities of many a weak model, and could hide a gap."""
_COMMON_SHARE = 0.001
"""A score of this share of the rows is kept exactly. A rarer one is under a step even of a group of a tenth of them."""
_LEAST_COMMON = 3
"""The score of fewer rows than this is never kept exactly, since it may be one person's own."""
_MOST_UNORDERED = 0.1
"""A bin of different scores that holds more of a group than this would make two of its tenths one."""
_LARGEST_EXPONENT = 22
"""Up to this power of ten, floats are exact. Scores beyond it share the outermost bins."""
_POWERS = 10.0 ** np.arange(_LARGEST_EXPONENT + 1)


class _Bins(NamedTuple):
    of_row: np.ndarray
    value: np.ndarray
    """The one score that a bin holds, or else its middle."""
    is_tie: np.ndarray


def _binned(values: np.ndarray) -> _Bins:
    with np.errstate(divide="ignore"):
        exponent = np.floor(np.log10(np.abs(values))) - (_DIGITS - 1)
    exponent = exponent.clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT).astype(np.intp)
    up, down = _POWERS[exponent.clip(min=0)], _POWERS[(-exponent).clip(min=0)]
    digits = values / up * down
    short = np.rint(digits) * up / down
    is_tie = (values == short) | (values == short.astype(np.float32))
    of_row, value = pd.factorize(np.where(is_tie, short, (np.floor(digits) + 0.5) * up / down) + 0.0)
    tied = np.zeros(len(value), dtype=bool)
    tied[of_row] = is_tie
    return _Bins(of_row, value, tied)


def _with_common_scores(values: np.ndarray, rows: np.ndarray) -> _Bins:
    bins = _binned(values)
    least = max(_COMMON_SHARE * rows.sum(), _LEAST_COMMON)
    is_large = (np.bincount(bins.of_row, rows) >= least) & ~bins.is_tie
    places = np.flatnonzero(is_large[bins.of_row])
    places = places[values[places] != bins.value[bins.of_row[places]]]  # a bin's middle names that bin
    codes, scores = pd.factorize(values[places])
    is_common = np.bincount(codes, rows[places], len(scores)) >= least
    of_row = bins.of_row.copy()
    of_row[places] = np.where(is_common[codes], len(bins.value) + codes, of_row[places])
    return _Bins(of_row, np.append(bins.value, scores), np.append(bins.is_tie, np.ones(len(scores), bool)))


@dataclass(frozen=True, eq=False)
class Histogram:
    """It has one line for each column, label and bin that has rows. The last column is everyone's."""

    column: np.ndarray
    label: np.ndarray
    value: np.ndarray
    is_tie: np.ndarray
    sums: np.ndarray
    """Shape (lines, 3): the rows, their weights and their squared weights. With no weights, only the first."""

    @classmethod
    def of(cls, groups: Groups, label: np.ndarray, values: np.ndarray, weights: RowWeights) -> "Histogram":
        bins, entries = _with_common_scores(values, weights.rows), groups.entries()
        amounts = [weights.rows] if weights.are_counts else [weights.rows, weights.weight, weights.square]
        place, kept = pd.factorize(entries.of_rows(bins.of_row * 3 + label) * entries.columns + entries.column)
        sums = np.column_stack([np.bincount(place, entries.of_rows(amount), len(kept)) for amount in amounts])
        (own_bin, own_label), column = np.divmod(kept // entries.columns, 3), kept % entries.columns
        lines = cls(column, own_label, bins.value[own_bin], bins.is_tie[own_bin], sums)
        if entries.row is not None:
            return lines.merged()
        everyone = entries.columns - 1  # so far, it has only the rows that are in no group
        in_groups = lines._where(column < everyone)
        return lines + in_groups.in_columns(np.full(everyone, everyone))

    def _where(self, kept: np.ndarray) -> "Histogram":
        return Histogram(self.column[kept], self.label[kept], self.value[kept], self.is_tie[kept], self.sums[kept])

    def in_columns(self, new_column: np.ndarray) -> "Histogram":
        return Histogram(new_column[self.column], self.label, self.value, self.is_tie, self.sums)

    def __add__(self, other: "Histogram") -> "Histogram":
        width = max(self.sums.shape[1], other.sums.shape[1])
        sums = np.vstack([np.broadcast_to(each.sums, (len(each.sums), width)) for each in (self, other)])
        keys = (np.append(getattr(self, name), getattr(other, name)) for name in ("column", "label", "value", "is_tie"))
        column, label, value, is_tie = keys
        return Histogram(column, label, value, is_tie, sums).merged()

    def merged(self) -> "Histogram":
        """With each line once, in the order of columns and then of values."""
        lines = self._where(np.lexsort((self.label, self.value, self.column)))
        is_new = np.ones(len(lines.value), dtype=bool)
        is_new[1:] = (np.diff(lines.column) != 0) | (np.diff(lines.value) != 0) | (np.diff(lines.label) != 0)
        first = lines._where(is_new)
        sums = np.add.reduceat(lines.sums, np.flatnonzero(is_new)) if len(is_new) else lines.sums
        return Histogram(first.column.astype(np.int32), first.label.astype(np.int8), first.value, first.is_tie, sums)

    @property
    def weight(self) -> np.ndarray:
        return self.sums[:, min(1, self.sums.shape[1] - 1)]

    def cutoffs(self, partition: Partition) -> Measured | None:
        """The sums on either side of cut-offs between the bins. None if a bin could hide a gap of note."""
        own = self._where(self.column < partition.columns)
        if own._may_hide_gap(partition):
            return None
        cutoffs = choose_cutoffs(Sample(own.column.astype(np.intp), own.value, own.weight, own.sums[:, 0]), partition)
        stratum = np.append(partition.stratum, 0)[self.column]
        levels = cutoffs.shape[1] + 1
        place = self.column * levels + levels_of(self.value, stratum, cutoffs)
        amounts = (self.sums[:, 0], self.weight, self.sums[:, -1])
        by_level = (np.bincount(place, amount, (partition.columns + 1) * levels) for amount in amounts)
        rows, sums, squares = (below_and_above(each.reshape(-1, levels)) for each in by_level)
        return Measured(Moments(partition, rows, sums, squares), Scale(cutoffs=cutoffs))

    def calibration(self, partition: Partition) -> Measured | None:
        """The sums in each tenth of each group's scores. None if four digits are too few to find those."""
        share = self.weight / np.bincount(self.column, self.weight)[self.column]
        if (share[~self.is_tie & (self.sums[:, 0] > 1)] > _MOST_UNORDERED).any():
            return None
        edges = bin_edges(self.column, self.value, self.weight, partition.columns + 1)
        weights = RowWeights(self.sums[:, 0], self.weight, self.sums[:, -1])
        lines = ScoredLines(self.column, self.value, self.label, weights, self.weight * self.value)
        return Measured(binned_moments(lines, edges, partition), Scale(bin_edges=edges))

    def _may_hide_gap(self, partition: Partition) -> bool:
        """Within a bin, a gap can grow by the lesser of one group's inexact share there, and another's whole share."""
        share = self.weight / np.bincount(self.column, self.weight)[self.column]
        keys = {"stratum": partition.stratum[self.column], "bin": _binned(self.value).of_row, "column": self.column}
        lines = pd.DataFrame(keys | {"whole": share, "inexact": share * ~self.is_tie})
        heavy_groups = (lines.groupby(list(keys)).sum() > WIDEST_STEP).groupby(["stratum", "bin"]).sum()
        return bool(((heavy_groups.whole > 1) & (heavy_groups.inexact > 0)).any())

    def blurred_pairs(self, columns: int) -> np.ndarray:
        """For each column, the share of its pairs of a negative and a positive row whose order a bin hides."""
        place, kept = pd.factorize(_binned(self.value).of_row * columns + self.column)
        sides = [self.weight * (self.label == own) for own in (NEGATIVE, POSITIVE)]
        pairs, exact = (np.prod([np.bincount(place, side * own) for side in sides], axis=0) for own in (1, self.is_tie))
        negative, positive = (np.bincount(self.column, side, columns) for side in sides)
        return np.bincount(kept % columns, pairs - exact, columns) / np.maximum(negative * positive, 1e-300)
