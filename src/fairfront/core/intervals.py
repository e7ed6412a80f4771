"""One confidence bound for every rate and mean.

The values are scaled to [0, 1], one made-up row is added at the far end of that range, as in Gaffke's bound, and a
beta distribution is matched to the result. It needs only sums, and it has width even where a few rows all agree. For
zeros and ones it is exactly the Clopper-Pearson bound. For values with no fixed range it is approximate, since the
range comes from the rows. Under weights and clusters, the number of rows is an effective one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

LEAST_CELL_ROWS = 10
"""A rate of fewer rows is mostly noise, so it neither steers a fit nor orders a front."""
UNSEEN_SHIFT = 0.5
"""How much larger the gap in a share may be in a kind of cluster that the rows lack. It is the standard deviation of a
fair coin, and a mean is given one standard deviation of its own rows. Twice this would cover every case for shares,
and then no 50 sites could show a gap of 0.05."""


class Estimate(NamedTuple):
    """A measured value and its confidence interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        if np.isnan(self.value):
            return "undefined"
        if np.isinf(self.high):
            return f"{self.value:.3f} ({self.low:.3f} or more)"
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


UNDEFINED = Estimate(np.nan, np.nan, np.nan)


class Span(NamedTuple):
    """The least and the greatest value that a row may have."""

    low: float = 0.0
    high: float = 1.0

    @property
    def width(self) -> float:
        return self.high - self.low

    def scaled(self, values: np.ndarray) -> np.ndarray:
        """The values' places in the span, from 0 to 1."""
        return ((values - self.low) / self.width).clip(0, 1)


class Margins(NamedTuple):
    """How far below and above each rate its bounds lie."""

    down: np.ndarray
    up: np.ndarray


def upper_bound(mean: np.ndarray, spread: np.ndarray, size: np.ndarray, alpha: float) -> np.ndarray:
    """The bound on a mean of values from 0 to 1, which is too low with probability `alpha`.

    Args:
        mean, spread: The mean and the variance of the rows' values.
        size: The effective number of rows.
    """
    rest = size * (1 - mean) / (size + 1)  # 1 less the mean, once a row of value 1 is added
    variance = size / (size + 1) * (spread + (1 - mean) ** 2 / (size + 1)) / (size + 2)
    with np.errstate(invalid="ignore", divide="ignore"):
        concentration = rest * (1 - rest) / variance - 1
        bound = betaincinv((1 - rest) * concentration, rest * concentration, 1 - alpha)
    return np.where(rest > 0, bound, 1.0)


@dataclass(frozen=True, eq=False)
class Rates:
    """Rates or means, and all that their bounds need. Arrays have the shape (lines, columns).

    A line is one rate of one outcome. The columns are those of a `Partition`, and then everyone.
    """

    value: np.ndarray
    """NaN where a group has no rows."""
    size: np.ndarray
    """The effective number of rows."""
    variance: np.ndarray
    """Of `value` itself."""
    span: Span | None = None
    """None for shares, whose rows are 0 or 1."""
    spread: np.ndarray | None = None
    """For means, the variance of one effective row, with the span scaled to 1."""
    least_error: np.ndarray | None = None
    """A standard error whose normal margin the bounds must allow too. A slope estimate may leave its span."""
    lacking: np.ndarray | None = None
    """The share of each group's weight that the rows may lack, and whose values may be any."""
    correlation: np.ndarray | None = None
    """Shape (lines, the partition's correlated pairs), if the groups share clusters or rows."""
    may_fall: np.ndarray | None = None
    may_rise: np.ndarray | None = None
    """How far each value could move if the rows without a decision were given one."""
    bias_down: np.ndarray | None = None
    bias_up: np.ndarray | None = None
    """How far each value could move if labels were as common after either decision. Every bound allows for it."""
    if_reweighted: np.ndarray | None = None
    """Where labels may be as common after either decision, the change in each value if they are not. A test allows for
    it."""
    unseen_shift: np.ndarray | None = None
    """Times the share of clusters that may be of an unseen kind, the least margin of a gap."""
    clusters: np.ndarray | None = None
    """The effective number of clusters."""
    counted_from: np.ndarray | None = None
    """For calibration, the mean scores. A level is then the value less this."""
    in_own_deviations: bool = False
    """The values are distances from everyone's mean, in standard deviations that these same rows gave."""

    def _arrays(self) -> dict[str, np.ndarray]:
        each = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: array for name, array in each.items() if isinstance(array, np.ndarray)}

    def followed_by(self, others: Sequence[Self]) -> Self:
        """With the lines of other rates of the same sums. An allowance that only some need is zero for the rest."""
        parts = [part._arrays() for part in (self, *others)]
        stacked = {
            name: np.concatenate([part.get(name, np.zeros_like(part["value"])) for part in parts])
            for name in set().union(*parts)
        }
        return replace(self, **stacked)  # type: ignore[arg-type]

    def line(self, line: int) -> Self:
        return replace(self, **{name: array[[line]] for name, array in self._arrays().items()})  # type: ignore[arg-type]

    def of_lines(self, lines: np.ndarray) -> Self:
        """`lines` has the shape of `value`, and says which line of its own column takes each place."""
        picked = {name: np.take_along_axis(array, lines, axis=0) for name, array in self._arrays().items()}
        return replace(self, **picked)  # type: ignore[arg-type]

    def complement(self) -> Self:
        """For shares, those of the other outcome."""
        return replace(
            self,
            value=1 - self.value,
            may_fall=self.may_rise,
            may_rise=self.may_fall,
            bias_down=self.bias_up,
            bias_up=self.bias_down,
            if_reweighted=None if self.if_reweighted is None else -self.if_reweighted,
            counted_from=None if self.counted_from is None else 1 - self.counted_from,
        )

    def without(self, mask: np.ndarray) -> Self:
        """With nothing known of the values in this mask."""
        return replace(self, value=np.where(mask, np.nan, self.value))

    def in_units(self, centre: float, unit: float) -> Self:
        """For means of `(number - centre) / unit`, the means of the numbers."""

        def times_unit(distance: np.ndarray | None) -> np.ndarray | None:
            return None if distance is None else unit * distance

        span = self.span or Span()
        return replace(
            self,
            value=centre + unit * self.value,
            variance=unit**2 * self.variance,
            span=Span(centre + unit * span.low, centre + unit * span.high),
            least_error=times_unit(self.least_error),
            unseen_shift=times_unit(self.unseen_shift),
            may_fall=times_unit(self.may_fall),
            may_rise=times_unit(self.may_rise),
        )

    def with_more_rows(self, factor: float) -> Self:
        """The same values, as if they came from `factor` times the rows."""
        least_error = None if self.least_error is None else self.least_error / np.sqrt(factor)
        clusters = None if self.clusters is None else self.clusters * factor
        return replace(
            self, size=self.size * factor, variance=self.variance / factor, least_error=least_error, clusters=clusters
        )

    def largest_deviation(self, alpha: float) -> float:
        """For `in_own_deviations`, a bound on the true standard deviation, which a heavy tail's sample understates."""
        assert self.span is not None
        farthest = max(-self.span.low, self.span.high)
        mean_square = np.array(1 / farthest**2)
        bound = upper_bound(mean_square, mean_square * (1 - mean_square), self.size[0, -1], alpha)
        return farthest * float(np.sqrt(bound))

    def bounds(self, alpha: float) -> tuple[np.ndarray, np.ndarray]:
        """Each value's lower and upper bound, each wrong with probability at most `alpha`."""
        down, up = self.margins(alpha)
        if self.bias_down is None or self.bias_up is None:
            return self.value - down, self.value + up
        low, high = self.value - down, self.value + up
        return np.fmin(low, (low - self.bias_down).clip(min=0)), np.fmax(high, (high + self.bias_up).clip(max=1))

    def least_gap_margin(self, alpha: float | None) -> np.ndarray | None:
        """How far a kind of cluster that the rows happen to lack could move a gap that involves each value."""
        if alpha is None or self.clusters is None or self.unseen_shift is None:
            return None
        unseen_share = 1 - alpha ** (1 / np.maximum(self.clusters, 1))
        return unseen_share * self.unseen_shift

    def margins(self, alpha: float | None) -> Margins:
        """Without `alpha`, they are zero."""
        if alpha is None:
            return Margins(np.zeros_like(self.value), np.zeros_like(self.value))
        if alpha not in self._known_margins:
            self._known_margins[alpha] = self._margins(alpha)
        return self._known_margins[alpha]

    @cached_property
    def _known_margins(self) -> dict[float, Margins]:
        return {}

    def _margins(self, alpha: float) -> Margins:
        span = self.span or Span()
        mean = span.scaled(self.value)
        spread = mean * (1 - mean) if self.spread is None else self.spread
        down = upper_bound(1 - mean, spread, self.size, alpha) - (1 - mean)
        up = upper_bound(mean, spread, self.size, alpha) - mean
        if self.lacking is not None:
            down += (mean - down) * self.lacking
            up += (1 - mean - up) * self.lacking
        least = 0.0 if self.least_error is None else ndtri(1 - alpha) * self.least_error
        return Margins(np.maximum(span.width * down, least), np.maximum(span.width * up, least))


@dataclass(frozen=True, eq=False)
class StudentRates(Rates):
    """Means in a front of format 2, which did not record their range. They keep the bounds that they were saved with.

    Those are Student's, widened for skew. A group whose rows all agree would get no width, so it gets no bound.
    """

    freedom: np.ndarray | None = None
    upper_skew: np.ndarray | None = None
    """For losses, the skewness that the upper bound allows for."""

    SKEW = 3.0
    """A little more than the skewness of a squared normal error."""

    def as_losses(self) -> Self:
        """The further that losses spread beside their mean, the heavier is the tail that the sample may lack."""
        assert self.freedom is not None
        relative_spread = self.variance * self.freedom / np.maximum(self.value, 1e-150) ** 2
        return replace(self, upper_skew=np.fmax(3 * relative_spread - 2, self.SKEW))

    def with_more_rows(self, factor: float) -> Self:
        assert self.freedom is not None
        return replace(super().with_more_rows(factor), freedom=self.freedom * factor)

    def _margins(self, alpha: float) -> Margins:
        assert self.freedom is not None
        freedom = np.maximum(self.freedom, 1e-2)
        margin = stdtrit(freedom, 1 - alpha) * np.sqrt(self.variance)
        margin = np.where((self.variance > 1e-24) & (self.freedom > 0.5), margin, np.inf)
        upper_skew = self.SKEW if self.upper_skew is None else self.upper_skew
        return Margins(margin * (1 + self.SKEW / np.sqrt(freedom)), margin * (1 + upper_skew / np.sqrt(freedom)))
