"""Corrections in plain words: small regression trees over the user's own columns, whose leaves are rules.

Even rows grow the trees, and odd rows measure how much they explain.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairfront.data.binning import LEAST_PERSONS, BinnedColumn

LEAST_SHARE = 0.02
"""A rule that covers less of the rows is not worth a line."""
LEAST_GAIN = 0.02
"""A split that explains less of the variance is not worth a line."""
MOST_RULES = 6
MOST_CONDITIONS = 3
"""So many rules, on so many columns each, are about what a reader can keep in mind."""
MOST_TREES = 3
"""A front's corrections lie in few directions, so few trees describe them all."""
ALIKE = 0.9
"""Corrections that correlate this well share a tree."""
_BINS = 17
"""Sixteen bins for a column's values, and one for its gaps."""
_LEAST_DEVIATION = 1e-4
"""A correction with a smaller standard deviation is rounding, or a constant shift."""
_TINY = 1e-300
"""Turns 0 / 0 into 0."""


@dataclass(frozen=True)
class CorrectionRule:
    """One leaf of a tree."""

    words: str
    """Its conditions, such as "age is above 40 and town is 'Bath'"."""
    share: float
    """The weighted share of the rows that meet them."""
    shift: float
    """The mean correction of those rows."""


@dataclass(frozen=True)
class RuleSet:
    """The rules that describe one correction."""

    rules: list[CorrectionRule]
    """Every row meets one of them. The greatest shift comes first."""
    explained: float
    """The share of the correction's variance that they explain, on rows that did not grow them."""


class _Leaf(NamedTuple):
    rows: np.ndarray
    allowed: dict[int, np.ndarray]
    """For each column that was split on the way to the leaf, a mask of the bins that its rows may be in."""


class _LeafSplit(NamedTuple):
    gain: float
    """The weighted sum of squares that the split explains."""
    column: int
    goes_left: np.ndarray
    """A mask of the column's bins."""


def rules_of(table: pd.DataFrame, corrections: np.ndarray, weights: np.ndarray) -> list[RuleSet | None]:
    """The rules of each correction, or None where no simple rule describes it.

    Args:
        table: The columns that rules may name. Each row must be another person's.
        corrections: Each model's change in each row's score. Shape (models, rows).
        weights: The rows' weights. Shape (rows,).
    """
    found: list[RuleSet | None] = [None] * len(corrections)
    if not table.shape[1] or len(table) < 4 * LEAST_PERSONS:  # half of the rows must fill two leaves
        return found
    columns = [BinnedColumn.of(str(name), column, _BINS) for name, column in table.items()]

    means = corrections @ weights / weights.sum()
    centred = corrections - means[:, None]
    norms = np.linalg.norm(centred, axis=1)
    varying = np.flatnonzero(norms > _LEAST_DEVIATION * np.sqrt(len(table)))
    directions = centred[varying] / norms[varying, None]
    correlations = np.abs(directions @ directions.T)
    representatives = _representatives(correlations)

    for tree, representative in enumerate(representatives):
        leaves = _TreeGrower(columns, directions[representative], weights).grow()
        if len(leaves) == 1:
            continue
        words = []
        leaf_of_row = np.zeros(len(table), dtype=np.intp)
        for number, leaf in enumerate(leaves):
            words.append(" and ".join(columns[place].words(allowed) for place, allowed in leaf.allowed.items()))
            leaf_of_row[leaf.rows] = number
        nearest_tree = correlations[representatives].argmax(axis=0)
        for model in varying[nearest_tree == tree]:
            found[model] = _rule_set(words, leaf_of_row, corrections[model], weights)
    return found


def _representatives(correlations: np.ndarray) -> list[int]:
    """The corrections that get a tree. Each is the most like all those that no earlier one stands for."""
    is_left = np.ones(len(correlations), dtype=bool)
    chosen: list[int] = []
    while is_left.any() and len(chosen) < MOST_TREES:
        best = int(np.where(is_left, correlations @ is_left, -1).argmax())
        chosen.append(best)
        is_left &= correlations[best] < ALIKE
    return chosen


class _TreeGrower:
    """Grows a regression tree for `values` on the even rows, always taking the split of most gain."""

    def __init__(self, columns: list[BinnedColumn], values: np.ndarray, weights: np.ndarray) -> None:
        self.bins = np.column_stack([column.bins for column in columns])
        self.is_category = np.array([column.are_categories for column in columns])
        self.keys = self.bins + _BINS * np.arange(len(columns))  # one for each bin of each column
        self.weights = weights
        self.weighted_values = weights * values
        self.least_rows = max(LEAST_PERSONS, LEAST_SHARE * len(values) / 2)
        self.least_gain = LEAST_GAIN * (self.weighted_values[::2] @ values[::2])

    def grow(self) -> list[_Leaf]:
        root = _Leaf(np.arange(len(self.bins)), {})
        leaves = [root]
        splits = [self._best_split(root)]
        while len(leaves) < MOST_RULES:
            best = int(np.argmax([split.gain for split in splits]))
            if not splits[best].gain > self.least_gain:  # a gain of NaN stops the growth too
                break
            parent = leaves.pop(best)
            split = splits.pop(best)
            for side in (split.goes_left, ~split.goes_left):
                rows = parent.rows[side[self.bins[parent.rows, split.column]]]
                allowed = side & parent.allowed.get(split.column, True)
                child = _Leaf(rows, parent.allowed | {split.column: allowed})
                leaves.append(child)
                splits.append(self._best_split(child))
        return leaves

    def _best_split(self, leaf: _Leaf) -> _LeafSplit:
        width = self.bins.shape[1]
        rows = leaf.rows[leaf.rows % 2 == 0]
        histograms = self._histograms(rows)
        orders = self._bin_orders(histograms)

        # Each holds the sums to the left of every cut. Shape (orders, columns, bins).
        count, weight, total = histograms[:, np.arange(width)[:, None], orders].cumsum(axis=-1)
        is_usable = (count >= self.least_rows) & (len(rows) - count >= self.least_rows)
        if len(leaf.allowed) == MOST_CONDITIONS:
            is_new_column = [column not in leaf.allowed for column in range(width)]
            is_usable[:, is_new_column] = False
        share = weight / weight[..., -1:]
        excess = total - share * total[..., -1:]
        gains = is_usable * excess**2 / (weight * (1 - share) + _TINY)

        order, column, cut = np.unravel_index(gains.argmax(), gains.shape)
        place_of_bin = np.argsort(orders[order, column])
        return _LeafSplit(gains.max(), int(column), place_of_bin <= cut)

    def _histograms(self, rows: np.ndarray) -> np.ndarray:
        """Each bin's count of these rows, their weight, and their weighted sum of values. Shape (3, columns, bins)."""
        width = self.bins.shape[1]
        keys = self.keys[rows].ravel()
        size = width * _BINS
        count = np.bincount(keys, minlength=size)
        weight = np.bincount(keys, self.weights[rows].repeat(width), minlength=size)
        total = np.bincount(keys, self.weighted_values[rows].repeat(width), minlength=size)
        return np.reshape([count, weight, total], (3, width, _BINS))

    def _bin_orders(self, histograms: np.ndarray) -> np.ndarray:
        """The orders in which bins are cut. Shape (2, columns, bins).

        Categories go by their mean. Numbers go by their size, once with gaps last and once with gaps first.
        """
        count, weight, total = histograms
        means = np.where(count > 0, total / (weight + _TINY), np.inf)
        by_mean = np.argsort(means, kind="stable")
        gaps_last = np.arange(_BINS)
        gaps_first = np.roll(gaps_last, 1)
        by_size = np.stack([gaps_last, gaps_first])[:, None]
        return np.where(self.is_category[:, None], by_mean, by_size)


def _rule_set(words: list[str], leaf_of_row: np.ndarray, values: np.ndarray, weights: np.ndarray) -> RuleSet | None:
    """The leaves as rules for one correction, or None if they explain nothing of the rows that did not grow them."""
    even_leaves = leaf_of_row[::2]
    shifts = np.bincount(even_leaves, (weights * values)[::2]) / np.bincount(even_leaves, weights[::2])
    shares = np.bincount(leaf_of_row, weights) / weights.sum()

    odd_values = values[1::2]
    odd_weights = weights[1::2]
    mean = odd_weights @ odd_values / odd_weights.sum()
    total_squares = odd_weights @ (odd_values - mean) ** 2
    residual_squares = odd_weights @ (odd_values - shifts[leaf_of_row[1::2]]) ** 2
    explained = float(1 - residual_squares / (total_squares + _TINY))
    if not explained > 0:  # which NaN is not either
        return None
    greatest_first = np.argsort(-shifts).tolist()
    rules = [CorrectionRule(words[leaf], float(shares[leaf]), float(shifts[leaf])) for leaf in greatest_first]
    return RuleSet(rules, explained)
