"""The lowest or the highest of the groups' rates, with its bounds.

A floor holds only if it does in every group, so each group's own bound serves, with no correction for their number.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from fairfront.core.intervals import LEAST_CELL_ROWS, Estimate
from fairfront.core.pairs import Contrast, End, Measure, PairBlock, Pairs, Side


@dataclass(frozen=True, eq=False)
class Singles(Pairs):
    """Each group by itself, as both sides of a pair."""

    def __len__(self) -> int:
        return len(self.partition.groups)

    @property
    def unordered(self) -> int:
        return len(self)

    def _block(self, start: int, stop: int) -> PairBlock:
        groups = np.arange(start, stop)
        return PairBlock(start, groups, groups)


@dataclass(frozen=True, eq=False)
class Levels(Contrast):
    """A group's unfairness is its share, or under a floor the negative of that. `pairs` are `Singles`."""

    def estimate(self, confidence: float, family: int = 1) -> Estimate:
        far = self.worst((1 - confidence) / 2).unfairness
        near = self.worst(self.near_alpha(confidence, family), End.NEAR).unfairness
        low, high = (-far, -near) if self.measure is Measure.FLOOR else (max(near, 0.0), far)
        value = self.value()
        return Estimate(value, float(np.fmin(low, value)) + 0.0, float(np.fmax(high, value)) + 0.0)

    def of_each_column(self, confidence: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For a ceiling: each column's highest line, everyone's too, and the two ends of its interval."""
        lines, columns = map(np.arange, self.rates.value.shape)

        def highest(alpha: float | None, end: End) -> np.ndarray:
            each = self._unfairness(*self._sides(alpha, end), lines, columns, columns, end)
            return np.fmax.reduce(each).clip(min=0)

        alpha = (1 - confidence) / 2
        return highest(None, End.FAR), highest(alpha / len(lines), End.NEAR), highest(alpha, End.FAR)

    def without_small(self) -> Contrast:
        is_small = self.rates.size < LEAST_CELL_ROWS
        if is_small[:, :-1].all() or not is_small[:, :-1].any():
            return self
        return replace(self, rates=self.rates.without(is_small))

    def _sides(self, alpha: float | None, end: End) -> tuple[Side, Side]:
        return self._raised_and_lowered(alpha)

    def _unfairness(
        self, firsts: Side, seconds: Side, lines: np.ndarray, first: np.ndarray, second: np.ndarray, end: End
    ) -> np.ndarray:
        is_floor = self.measure is Measure.FLOOR
        goes_down = is_floor == (end is End.FAR)
        value, margin, least = (seconds if goes_down else firsts).at(lines, first)
        if least is not None:
            margin = np.maximum(margin, least)
        share = (value - margin if goes_down else value + margin).clip(0, 1)
        if self.rates.counted_from is not None:
            share = share - self.rates.counted_from[lines][:, first]
        return -share if is_floor else share

    def _unknown(self, end: End) -> float:
        return self.parity + (end is End.FAR)

    def _ceilings(self, first: Side, second: Side, end: End) -> np.ndarray:
        return np.full(len(first.value), np.inf)

    def _excess(self, tolerance: float, lines: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        allowed = -tolerance if self.measure is Measure.FLOOR else tolerance
        return self._without_margins(End.NEAR, lines, first) - allowed

    def _error(
        self, tolerance: float, level: float, end: End, lines: np.ndarray, first: np.ndarray, second: np.ndarray
    ) -> np.ndarray:
        bound = self._unfairness(*self._sides(float(ndtr(-level)), end), lines, first, first, end)
        return np.abs(bound - self._without_margins(end, lines, first)) / level

    def _without_margins(self, end: End, lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The unfairness with every allowance that a bound has but the one for chance."""
        raised, lowered = (Side(side.value, np.zeros_like(side.value)) for side in self._sides(0.5, end))
        return self._unfairness(raised, lowered, lines, columns, columns, end)
