"""The walk's limits on each group by itself: floors, ceilings and calibration.

A bound must clear its level, and a small group's bound is far from its estimate. So the first half of the walk brings
each rate to its level, and the second half takes it beyond by a growing multiple of that group's own standard error.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy import sparse

from fairfront.core.outcomes import CALIBRATION, DECISIONS
from fairfront.core.score_bins import SCORE_BINS
from fairfront.methods.path.smoothed import Smoothed

HALFWAY, END = 1.0, 2.0
"""The walk's progress runs from 0 to its end."""
LAST_MARGIN = 4.5
"""In standard errors. A test asks for 1.6, and the steering rows and the holdout each miss by about one."""
_MOST_OF_THE_ROOM = 0.8
"""A margin takes no more of the distance from a level to 0 or 1, which only a constant model reaches."""
_NOISE_IN_BINS = 2.0
"""In standard errors. The worst of a few dozen calibrated bins is this far off, so a tighter limit would fit noise."""


class GroupLimits(ABC):
    """Slacks that should not be negative. The walk may miss them all by one amount, at a price."""

    price: float
    """The cost that is worth paying to gain one unit of rate in the worst group."""

    def __init__(self, smoothed: Smoothed) -> None:
        self.smoothed = smoothed
        self.cells = smoothed.rows.cells

    @abstractmethod
    def aim(self, x: np.ndarray, progress: float) -> None:
        """Set the limits for a solve that starts from `x`."""

    @abstractmethod
    def slacks(self, x: np.ndarray) -> np.ndarray:
        """Shape (limits,)."""

    @abstractmethod
    def slopes(self, x: np.ndarray) -> np.ndarray:
        """Shape (limits, x.size)."""


class RateLevels(GroupLimits):
    """Floors and ceilings. Each rate is multiplied by its sign, so that all are floors."""

    price = 10.0
    """A point of recall costs up to a few points of accuracy, where the label is rare."""

    def __init__(self, smoothed: Smoothed, start: np.ndarray, noise: np.ndarray) -> None:
        """`noise` is each cell's allowance for the noise of the steering rows."""
        super().__init__(smoothed)
        cells = self.cells
        own = np.flatnonzero((cells.level_signs != 0) & cells.of_kind(DECISIONS))
        self._places = own - len(cells)
        self._signs, self._noise = cells.level_signs[own], noise[own]
        self.is_open = np.array([band.level is None for band in cells.bands])[cells.stratum[own]]
        """Whether each limit has no stated level, and runs towards the best that there is."""

        levels = cells.levels[own]
        rows = np.maximum(smoothed.cell_shares(start)[own] * smoothed.rows.certifying_rows, 1)
        room = np.where(self._signs > 0, 1 - levels, levels)
        margins = np.minimum(LAST_MARGIN * np.sqrt(levels * (1 - levels) / rows), _MOST_OF_THE_ROOM * room)
        stated = self._signs * levels
        # Beside a gap, the levels hold from early on, so that whichever point closes that gap can pass.
        halfway = stated + margins / 2 * bool((cells.level_signs == 0).any())
        at_start = self._signed(start)
        worst_at_start = np.array([at_start[cells.stratum[own] == stratum].min() for stratum in cells.stratum[own]])
        self._stops = np.array([np.minimum(worst_at_start, halfway), halfway, stated + margins])
        self._aims = self._stops[0]

    def _signed(self, x: np.ndarray) -> np.ndarray:
        return self._signs * self.smoothed.values(x)[self._places]

    def end_at(self, at_start: np.ndarray, at_best: np.ndarray) -> None:
        """Space the open levels evenly, between those of the worst group at two steps that have these slacks."""
        first, last = (slacks[self.is_open].min() for slacks in (at_start, at_best))
        self._stops[:, self.is_open] = self._aims[self.is_open] + np.linspace(first, last, 3)[:, None]

    def aim(self, x: np.ndarray, progress: float) -> None:
        self._aims = np.array([np.interp(progress, [0, HALFWAY, END], stops) for stops in self._stops.T])

    def slacks(self, x: np.ndarray) -> np.ndarray:
        return self._signed(x) - self._aims + self._noise * self.is_open

    def slopes(self, x: np.ndarray) -> np.ndarray:
        return self._signs[:, None] * self.smoothed.gradients(x)[self._places]


class CalibratedBins(GroupLimits):
    """The mean score less the mean label in each tenth of each group, whose rows are fixed at the start of a solve."""

    price = 0.5
    """Better calibration seldom costs any log loss, and a higher price would only chase a noisy bin."""

    def __init__(self, smoothed: Smoothed, start: np.ndarray) -> None:
        super().__init__(smoothed)
        cells = self.cells
        self._own = np.flatnonzero((cells.level_signs < 0) & cells.of_kind(CALIBRATION))
        self._levels = cells.levels[self._own].repeat(SCORE_BINS)
        self._sort_into_bins(start)
        self._worst_at_start = np.abs(self._residuals(start)).max()
        self._allowed = self._levels

    def _sort_into_bins(self, x: np.ndarray) -> None:
        smoothed, cells = self.smoothed, self.cells
        probability = smoothed.probabilities(x)
        order = np.argsort(probability)
        key, shares = smoothed.keys[order], smoothed.shares[order].astype(float)
        bins, rows, weights = [], [], []
        for place, cell in enumerate(self._own):
            weight = shares * cells.inside[key, cell]
            inside = np.flatnonzero(weight)
            rank = (np.cumsum(weight[inside]) - weight[inside] / 2) / weight.sum()
            bins.append(place * SCORE_BINS + (rank * SCORE_BINS).astype(np.intp))
            rows.append(order[inside])
            weights.append(weight[inside])
        own_bin, row, weight = map(np.concatenate, (bins, rows, weights))
        totals = np.bincount(own_bin, weight, len(self._levels))
        self._means = sparse.csr_array((weight / totals[own_bin], (own_bin, row)), (len(totals), len(order)))

        variance = self._means @ (probability * (1 - probability))
        self._own_errors = np.sqrt(variance * (self._means**2).sum(axis=1))
        self._test_errors = np.sqrt(variance / np.maximum(totals * smoothed.rows.certifying_rows, 1))

    def _residuals(self, x: np.ndarray) -> np.ndarray:
        return self._means @ (self.smoothed.probabilities(x) - self.smoothed.labels)

    def aim(self, x: np.ndarray, progress: float) -> None:
        self._sort_into_bins(x)
        still_allowed = max(HALFWAY - progress, 0) * (self._worst_at_start - self._levels).clip(min=0)
        margins = max(progress - HALFWAY, 0) * LAST_MARGIN * self._test_errors
        self._allowed = np.maximum(self._levels + still_allowed - margins, _NOISE_IN_BINS * self._own_errors)

    def slacks(self, x: np.ndarray) -> np.ndarray:
        residuals = self._residuals(x)
        return np.concatenate([self._allowed - residuals, self._allowed + residuals])

    def slopes(self, x: np.ndarray) -> np.ndarray:
        probability = self.smoothed.probabilities(x)
        of_residuals = self._means @ (self.smoothed.effects * (probability * (1 - probability))).T
        return np.vstack([-of_residuals, of_residuals])
