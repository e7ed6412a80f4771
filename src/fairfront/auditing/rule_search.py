"""A beam search for the rule whose rows have the largest residuals.

A rule's merit is half the square of its rows' z-score, less a charge for each condition. Both are then about a
log-likelihood, and a charge is the logarithm of the number of conditions of that kind that there were to choose from.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from fairfront.data.binning import BinnedColumn

BEAM = 12
MOST_CONDITIONS = 3
"""As many as a reader can keep in mind."""
CHARGE = 0.5
"""The share of that logarithm that is charged. All of it loses true conditions, and none of it keeps idle ones."""
_PRIOR_ROWS = 20
"""Made-up rows of no residual in each category, so that a few unlucky rows do not put theirs first."""


class GroupRule(NamedTuple):
    allowed: dict[int, np.ndarray]
    """For each column that it names, a mask of the bins that its rows are in."""
    charges: dict[int, float]
    merit: float = 0.0

    @property
    def key(self) -> frozenset[tuple[int, bytes]]:
        return frozenset((column, mask.tobytes()) for column, mask in self.allowed.items())

    def without(self, column: int) -> "GroupRule":
        kept = [own for own in self.allowed if own != column]
        return GroupRule({own: self.allowed[own] for own in kept}, {own: self.charges[own] for own in kept})

    def covers(self, bins: Sequence[np.ndarray] | dict[int, np.ndarray]) -> np.ndarray:
        """A mask of the rows with these bins, by column, that meet it."""
        return np.asarray(np.all([mask[bins[column]] for column, mask in self.allowed.items()], axis=0))


class _Choices(NamedTuple):
    """Conditions on one column."""

    masks: np.ndarray
    """Shape (conditions, bins)."""
    charges: np.ndarray


class RuleSearch:
    """`rows` are the positions that are searched, and the other arrays are of those rows alone."""

    def __init__(
        self,
        columns: Sequence[BinnedColumn],
        rows: np.ndarray,
        values: np.ndarray,
        weights: np.ndarray,
        least_rows: int,
    ) -> None:
        self._columns = columns
        self._bins = [column.bins[rows] for column in columns]
        self._least_rows = least_rows
        self._ranges = {place: _ranges(column) for place, column in enumerate(columns) if not column.are_categories}
        residuals = values - np.average(values, weights=weights)
        self._amounts = weights * residuals
        self._squares = None if np.ptp(weights) == 0 else weights**2 / np.mean(weights**2)
        self._variance = np.mean(self._amounts**2)

    def best(self) -> GroupRule | None:
        if not self._variance:
            return None
        beam, found = [GroupRule({}, {})], []
        for _ in range(MOST_CONDITIONS):
            longer = [rule for parent in beam for rule in self._longer(parent)]
            beam = _best_distinct([self._refitted(rule) for rule in _best_distinct(longer)])
            found += beam
        return max(found, key=lambda rule: rule.merit, default=None)

    def _rows_of(self, rule: GroupRule) -> np.ndarray | slice:
        return np.flatnonzero(rule.covers(self._bins)) if rule.allowed else slice(None)

    def _longer(self, parent: GroupRule, columns: Sequence[int] | None = None) -> Iterator[GroupRule]:
        """The parent with the best condition on each other column."""
        rows = self._rows_of(parent)
        amounts = self._amounts[rows]
        squares = None if self._squares is None else self._squares[rows]
        for place in range(len(self._columns)) if columns is None else columns:
            if place in parent.allowed:
                continue
            bins, size = self._bins[place][rows], self._columns[place].size
            counts, totals = np.bincount(bins, minlength=size), np.bincount(bins, amounts, size)
            sizes = counts if squares is None else np.bincount(bins, squares, size)
            masks, charges = self._ranges.get(place) or _best_categories(counts, totals, sizes)
            count, total, spread = (masks @ np.array([counts, totals, sizes]).T).T
            is_usable = (count >= self._least_rows) & (count < len(amounts)) & (total > 0)
            if not is_usable.any():
                continue
            charges = CHARGE * (charges + np.log(len(self._columns)))
            merits = np.where(is_usable, total**2 / (2 * self._variance * spread.clip(min=1e-300)) - charges, -np.inf)
            best = int(merits.argmax())
            merit = merits[best] - sum(parent.charges.values())
            yield GroupRule(parent.allowed | {place: masks[best] > 0}, parent.charges | {place: charges[best]}, merit)

    def _refitted(self, rule: GroupRule) -> GroupRule:
        """Each condition again in turn, given the others. One that was chosen early was chosen among the wrong rows."""
        if len(rule.allowed) > 1:
            for place in list(rule.allowed):
                rule = max([rule, *self._longer(rule.without(place), [place])], key=lambda own: own.merit)
        return rule


def _best_distinct(rules: Sequence[GroupRule]) -> list[GroupRule]:
    return sorted({rule.key: rule for rule in rules}.values(), key=lambda rule: -rule.merit)[:BEAM]


def _ranges(column: BinnedColumn) -> _Choices:
    """Every range of an ordered column, with its gaps and without; and the gaps alone."""
    spans, bins = len(column.values) + 1, np.arange(column.size)
    first, last = np.triu_indices(spans)
    masks = (bins >= first[:, None]) & (bins <= last[:, None])
    ends = (first > 0).astype(int) + (last < spans - 1)
    charges = ends * np.log(spans)
    is_gap = bins == column.size - 1
    if (column.bins == column.size - 1).any():
        masks = np.vstack([masks, masks | is_gap, is_gap])
        charges = np.r_[charges, charges + np.log(2), 0]
    return _Choices(masks.astype(float), charges)


def _best_categories(counts: np.ndarray, totals: np.ndarray, sizes: np.ndarray) -> _Choices:
    """The best set of each size, which is that of the highest means. A category of few rows is drawn towards zero."""
    present = np.flatnonzero(counts)
    order = present[np.argsort(-totals[present] / (sizes[present] + _PRIOR_ROWS), kind="stable")]
    masks = np.zeros((len(order), len(counts)))
    masks[:, order] = np.tri(len(order))
    taken = np.arange(1, len(order) + 1)
    return _Choices(masks, gammaln(len(order) + 1) - gammaln(taken + 1) - gammaln(len(order) - taken + 1))
