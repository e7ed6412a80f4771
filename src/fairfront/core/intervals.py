"""Confidence bounds for rates, and for the gaps and ratios between them.

Each rate gets an exact binomial (Clopper-Pearson) bound at its effective size, which is sound for
small cells and for rates near 0. Two rates' margins add in squares (Newcombe's method). Rows that two
groups share can only raise the covariance of their rates, so treating groups as independent errs on
the safe side. Clusters that two groups share may move their rates either way, so there the margins
combine with the measured correlation (Zou and Donner's MOVER).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri, stdtrit

LEAST_CELL_ROWS = 10
"""A rate of fewer rows is mostly noise, so it neither steers a fit nor orders a front."""
_TAIL = 0.975
"""Where Student's t is compared with the normal, as in Korn and Graubard's interval for survey rates."""
_SKEW = 3.0
"""A skewed mean's error is that of Student's t only to about its skewness over the root of its rows. That of a
squared normal error is 2.8."""
_UNSEEN = 4.0
"""Effective rows that may part two rates though none was seen to: the rule of three, at a two-sided 95%."""


class Estimate(NamedTuple):
    """A measured value and its confidence interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return "undefined" if np.isnan(self.value) else f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


@dataclass(frozen=True)
class Rates:
    """Rates and their effective sizes, with groups on the last axis. An empty cell's rate is NaN."""

    value: np.ndarray
    size: np.ndarray
    variance: np.ndarray
    lacking: np.ndarray | None = None
    """The share of each cell's weight that the rows may lack, and whose outcomes may be any."""
    correlation: np.ndarray | None = None
    """With groups on two axes, if clusters span them."""
    freedom: np.ndarray | None = None
    """For means that are not shares, the degrees of freedom of their approximate (Student's) bounds."""
    compared: np.ndarray | None = None
    """With groups on two axes: whether the first is compared with the second. By default, all pairs are."""
    skew: np.ndarray | None = None
    """For mean losses, the skewness that their upper bounds allow for."""

    @classmethod
    def of(cls, value: np.ndarray, variance: np.ndarray, kish_size: np.ndarray) -> "Rates":
        # Kish's size is too hopeful when heavy rows decide the rate, and the sample's variance
        # is too hopeful when no heavy row happened to be hit. Take the lesser.
        by_variance = np.where((value > 0) & (value < 1), value * (1 - value) / variance, np.nan)
        return cls(value, np.nan_to_num(np.fmin(kish_size, by_variance)), variance)

    @classmethod
    def gathered(cls, parts: Sequence["Rates"], compared: np.ndarray) -> "Rates":
        """One line for each part, outcome and row of `compared`, which holds positions of groups."""
        gathered = {}
        for name, first in vars(parts[0]).items():
            if first is not None:
                index = (compared[:, :, None], compared[:, None]) if name == "correlation" else (compared,)
                picked = np.stack([getattr(part, name) for part in parts])[(..., *index)]
                gathered[name] = picked.reshape(-1, *picked.shape[-len(index) :])
        return cls(**gathered)

    def clustered(self, clusters: np.ndarray, covariance: np.ndarray | None) -> "Rates":
        """For a variance that came from the sums of this many clusters (Kish's effective number).

        The size that it implies is cut for the variance's own error. Where the rarer outcome would fill only
        a few clusters, a whole cluster of it may have gone unseen, so the size tends to the number of clusters.
        """
        filled = np.minimum(self.value, 1 - self.value).clip(min=0) * clusters
        freedom, doubt = np.maximum(clusters - 1, 1e-3), np.exp(-filled)
        size = self.size * freedom / clusters * (ndtri(_TAIL) / stdtrit(freedom, _TAIL)) ** 2
        size = np.maximum(1 / ((1 - doubt) / size + doubt / clusters), np.minimum(self.size, clusters))
        rates = replace(self, size=np.nan_to_num(np.minimum(size, self.size)))
        if covariance is None:
            return rates
        correlation, events = correlation_of(covariance), filled / clusters * rates.size
        trust = np.nan_to_num(1 - _UNSEEN / np.minimum(events[..., :, None], events[..., None, :])).clip(min=0)
        return replace(rates, correlation=np.minimum(correlation, correlation.clip(max=1) * trust).clip(min=-1))

    def complement(self) -> "Rates":
        return replace(self, value=1 - self.value)

    def without_small(self) -> "Rates":
        """With the cells that are mostly noise left out, as long as some pair is left to compare."""
        large = self.size >= LEAST_CELL_ROWS
        return replace(self, value=np.where(large, self.value, np.nan)) if large.sum(axis=-1).max() > 1 else self

    def with_all_pairs(self) -> "Rates":
        return replace(self, compared=None)

    def as_losses(self, unit: float) -> "Rates":
        """A sample that lacks the rare huge losses has a low mean and a low variance, and looks surer than it is.

        Such a tail shows in how far the losses spread beside their mean. The allowance grows with the square of that,
        from 4 for normal errors. In simulation this covers log-normal errors and rare claims.
        """
        assert self.freedom is not None
        spread = self.variance * self.freedom / np.maximum(self.value, 1e-150) ** 2
        return replace(self, skew=np.fmax(3 * spread - 2, _SKEW)).in_units(0.0, unit)

    def in_units(self, centre: float, unit: float) -> "Rates":
        return replace(self, value=centre + unit * self.value, variance=unit**2 * self.variance)

    def lines(self, chosen: slice) -> "Rates":
        return Rates(**{name: part[chosen] for name, part in vars(self).items() if part is not None})

    def scaled(self, factor: float) -> "Rates":
        return replace(
            self,
            size=self.size * factor,
            variance=self.variance / factor,
            freedom=None if self.freedom is None else self.freedom * factor,
        )

    def bounds(self, alpha: float) -> tuple[np.ndarray, np.ndarray]:
        """Each rate's lower and upper bound, each wrong with probability at most `alpha`."""
        if self.freedom is not None:
            freedom = np.maximum(self.freedom, 1e-2)
            margin = stdtrit(freedom, 1 - alpha) * np.sqrt(self.variance)
            down, up = (1 + skew / np.sqrt(freedom) for skew in (_SKEW, _SKEW if self.skew is None else self.skew))
            return self.value - margin * down, self.value + margin * up
        hits = np.nan_to_num(self.value) * self.size
        misses = self.size - hits
        low = np.where(hits > 0, betaincinv(hits, misses + 1, alpha), 0.0)
        high = np.where(misses > 0, betaincinv(hits + 1, misses, 1 - alpha), 1.0)
        return (low, high) if self.lacking is None else (low * (1 - self.lacking), high + (1 - high) * self.lacking)

    def pair_gaps(self, alpha: float | None, side: int = 1) -> np.ndarray:
        """Rate a less rate b, for every pair: its upper (`side` 1) or lower (-1) bound, or its value."""
        rate, down, up = self._margins(alpha)
        first, second = (up, down) if side > 0 else (down, up)
        squares = first[..., :, None] ** 2 + second[..., None, :] ** 2 - 2 * self._together(first, second)
        gaps = rate[..., :, None] - rate[..., None, :] + side * np.sqrt(np.maximum(squares, 0))
        if alpha is not None:  # nothing is known of an empty cell
            gaps = np.nan_to_num(
                gaps, nan=side if self.freedom is None else side * np.inf, posinf=np.inf, neginf=-np.inf
            )
        return self._only_compared(gaps, both_ways=True)

    def pair_ratios(self, alpha: float | None, side: int = -1) -> np.ndarray:
        """Rate a over rate b, for every pair: the rho at which the bound on `a - rho b` is zero."""
        rate, down, up = self._margins(alpha)
        first, second = (up, down) if side > 0 else (down, up)
        a, b = rate[..., :, None], rate[..., None, :]
        spare_a, spare_b = a**2 - first[..., :, None] ** 2, b**2 - second[..., None, :] ** 2
        product = a * b - self._together(first, second)
        root = product + np.sqrt(np.maximum(product**2 - spare_a * spare_b, 0))
        with np.errstate(invalid="ignore", divide="ignore"):
            ratios = root / spare_b if side > 0 else spare_a / root
            if alpha is None:
                return self._only_compared(a / b)
        return self._only_compared(np.nan_to_num(ratios, nan=np.inf if side > 0 else 0.0))

    def _together(self, first: np.ndarray, second: np.ndarray) -> np.ndarray | float:
        """For every pair, the covariance that two margins imply."""
        return 0.0 if self.correlation is None else self.correlation * first[..., :, None] * second[..., None, :]

    def _margins(self, alpha: float | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        low, high = (self.value, self.value) if alpha is None else self.bounds(alpha)
        return self.value, self.value - low, high - self.value

    def gap(self) -> float:
        """The largest rate less the smallest, in the stratum where that is greatest."""
        return float(np.fmax.reduce(self.pair_gaps(None), axis=None))

    def ratio(self) -> float:
        return float(np.fmin.reduce(self.pair_ratios(None), axis=None))

    def pair_p_values(self) -> np.ndarray:
        """Of two-sided z-tests that two rates are equal: pooled, unless clusters or chances tie the two together."""
        (a, b), (m, n) = ((part[..., :, None], part[..., None, :]) for part in (self.value, self.size))
        with np.errstate(invalid="ignore", divide="ignore"):
            pooled, errors = (a * m + b * n) / (m + n), np.sqrt(self.variance)
            variance = pooled * (1 - pooled) * (1 / m + 1 / n)
            if self.correlation is not None:
                variance = (
                    self.variance[..., :, None] + self.variance[..., None, :] - 2 * self._together(errors, errors)
                )
            return self._only_compared(2 * ndtr(-np.abs(a - b) / np.sqrt(variance)))

    def gap_estimate(self, confidence: float, parts: int = 1, brackets: bool = False) -> Estimate:
        """The worst of `parts` such gaps may be shown. With `brackets`, lines come as two estimates of each."""
        far, near = self._error_rates(confidence, parts)
        lows, high = self.pair_gaps(near, -1), np.nanmax(self.pair_gaps(far))
        low = np.nanmax(np.fmin(lows[::2], lows[1::2]) if brackets else lows)
        return Estimate(self.gap(), max(float(low), 0.0), min(float(high), 1.0 if self.freedom is None else np.inf))

    def ratio_estimate(self, confidence: float, parts: int = 1, brackets: bool = False) -> Estimate:
        far, near = self._error_rates(confidence, parts)
        low, highs = np.nanmin(self.pair_ratios(far)), self.pair_ratios(near, 1)
        high = np.nanmin(np.fmax(highs[::2], highs[1::2]) if brackets else highs)
        both_ways = self.compared is None or (self.compared == self.compared.swapaxes(-1, -2)).all()
        return Estimate(self.ratio(), max(float(low), 0.0), min(float(high), 1.0 if both_ways else np.inf))

    def _error_rates(self, confidence: float, parts: int) -> tuple[float, float]:
        """For the interval's end far from parity, and its end near parity.

        The far end fails only if the truly worst pair's bound does. The near end is the most extreme
        of all pairs, so they must share its error rate, or a fair model with many groups looks unfair.
        """
        every = np.ones((*self.value.shape, self.value.shape[-1]))
        pairs = np.nansum(self._only_compared(every, both_ways=True)) / 2
        return (1 - confidence) / 2, (1 - confidence) / 2 / pairs / parts

    def _only_compared(self, pairs: np.ndarray, both_ways: bool = False) -> np.ndarray:
        compared = ~np.eye(pairs.shape[-1], dtype=bool) if self.compared is None else self.compared
        return np.where(compared | compared.swapaxes(-1, -2) if both_ways else compared, pairs, np.nan)


def correlation_of(covariance: np.ndarray) -> np.ndarray:
    errors = np.sqrt(np.einsum("...ii->...i", covariance).clip(min=0))
    return np.nan_to_num(covariance / (errors[..., :, None] * errors[..., None, :])).clip(-1, 1)
