"""One tolerance on one constraint's rates: what a gate and a certificate test."""

from dataclasses import dataclass, replace

import numpy as np

from fairfront.core.cells import NARROWEST
from fairfront.core.constraints import Comparison
from fairfront.core.intervals import Estimate, Rates


@dataclass(frozen=True)
class Limit:
    """A pair's unfairness is its gap, or its ratio's negative. `alpha` asks for an upper bound on it."""

    comparison: Comparison
    rates: Rates
    max_gap: float | None = None
    min_ratio: float | None = None
    """One of the two, or neither where there is no tolerance."""
    unit: float = 1.0
    """What a gap of 1 in a share is like, for these rates."""
    only: np.ndarray | None = None
    """A mask of the pairs to test."""

    @property
    def measure(self) -> str:
        return "gap" if self.min_ratio is None else "ratio"

    @property
    def allowed(self) -> float:
        """The most unfairness."""
        return (self.max_gap or 0.0) if self.min_ratio is None else -self.min_ratio

    def pairs(self, alpha: float | None) -> np.ndarray:
        pairs = self.rates.pair_gaps(alpha) if self.min_ratio is None else -self.rates.pair_ratios(alpha)
        return pairs if self.only is None else np.where(self.only, pairs, np.nan)

    @property
    def compared(self) -> np.ndarray:
        """A mask of the pairs that have a bound."""
        return ~np.isnan(self.pairs(0.5))

    @property
    def parity(self) -> float:
        """The unfairness of equal rates."""
        return 0.0 if self.min_ratio is None else -1.0

    def unfairness(self, alpha: float | None = None) -> float:
        worst = np.fmax.reduce(self.pairs(alpha), axis=None)
        return np.inf if np.isnan(worst) else float(worst)

    @property
    def tolerance(self) -> float | None:
        return self.max_gap if self.min_ratio is None else self.min_ratio

    @property
    def is_approximate(self) -> bool:
        """Means, and rates of groups that are known as chances, have no exact bounds."""
        return self.rates.freedom is not None

    def estimate(self, confidence: float, parts: int = 1) -> Estimate:
        """The gap or ratio with its interval, as one of `parts` of which the worst may be shown."""
        measure = self.rates.gap_estimate if self.min_ratio is None else self.rates.ratio_estimate
        return measure(confidence, parts, self.comparison.brackets)

    @property
    def width(self) -> float:
        width = self.max_gap if self.min_ratio is None else 1 - self.min_ratio
        return self.unit if width is None else max(width, NARROWEST * self.unit)

    def excess(self, alpha: float | None = None) -> float:
        """How far it is past the tolerance, as a share of that. It passes at 0 and below."""
        return (self.unfairness(alpha) - self.allowed) / self.width

    def worst_pair(self, alpha: float | None = None) -> tuple[int, int, int]:
        """Its line of rates, and its two groups' positions in that."""
        pairs = np.nan_to_num(self.pairs(alpha), nan=-np.inf)
        line, first, second = map(int, np.unravel_index(pairs.argmax(), pairs.shape))
        return line, first, second

    def without_small(self) -> "Limit":
        return replace(self, rates=self.rates.without_small())

    def describe(self) -> str:
        if self.min_ratio is None:
            return "the least gap" if self.max_gap is None else f"a gap of at most {self.max_gap:g}"
        return f"a ratio of at least {self.min_ratio:g} in the rate of the outcome {self.comparison.favorable!r}"


def worst_excess(limits: list[Limit], alpha: float | None = None) -> float:
    return max(limit.excess(alpha) for limit in limits)
