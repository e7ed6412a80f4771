"""The gaps and ratios between groups' rates, with their bounds.

Two rates' margins add in squares (Newcombe's method). Rows that two groups share can only raise the covariance of
their rates, so treating such groups as independent errs on the safe side. Clusters that two groups share, and rows
that are shared out by probabilities, may move their rates either way. There the margins combine with the measured
correlation (Zou and Donner's MOVER).

Pairs are visited a block at a time, so memory grows with the groups and not with their pairs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum, StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from fairfront.core.groups import Partition
from fairfront.core.intervals import LEAST_CELL_ROWS, UNSEEN_SHIFT, Estimate, Rates, StudentRates

_BLOCK = 20_000
"""Pairs times lines in one step. The step's arrays then fit the processor's cache."""
_UNBOUNDED_RATIO = 1e3
"""An upper bound past this comes from a lower bound that is nearly zero, and is shown as no bound."""


_LEVELS = (2.5, 3.5, 4.5, 5.5, 6.5)
"""In standard errors, the levels at which exact bounds are read for a standardised excess."""
_FARTHEST = 30.0
"""An excess with no error to divide by counts as so many standard errors."""
_DEVIATION_ALPHA = 0.05
"""In a run of periods, a low standard deviation in one is offset by the others, so a loose bound on it will do."""


class Measure(StrEnum):
    """What a tolerance limits. The value is its name in a sentence."""

    GAP = "gap"
    RATIO = "ratio"
    FLOOR = "lowest level"
    CEILING = "highest level"

    @property
    def key(self) -> str:
        """Its name in a frame."""
        return self.value.split()[0]

    @property
    def option(self) -> str:
        """The field of a constraint that limits it."""
        return {"gap": "max_gap", "ratio": "min_ratio", "lowest": "at_least", "highest": "at_most"}[self.key]

    @property
    def is_level(self) -> bool:
        """Whether it is of each group by itself."""
        return self in (Measure.FLOOR, Measure.CEILING)

    @property
    def higher_is_fairer(self) -> bool:
        return self in (Measure.RATIO, Measure.FLOOR)


class End(IntEnum):
    """An end of an interval, by its distance from parity. The value is the sign of its margin."""

    FAR = 1
    NEAR = -1


class PairBlock(NamedTuple):
    start: int
    """The position of its first pair among all pairs."""
    first: np.ndarray
    second: np.ndarray


@dataclass(frozen=True, eq=False)
class Pairs:
    """The ordered pairs of groups that are compared: all within each stratum, or each group with the reference."""

    partition: Partition
    reference: np.ndarray | None = None
    """For each group, the reference group of its stratum, or -1 if that has none."""
    both_ways: bool = True
    """With a reference, whether it is also compared with each group."""

    @cached_property
    def _with_reference(self) -> PairBlock:
        assert self.reference is not None
        group = np.flatnonzero((self.reference >= 0) & (self.reference != np.arange(len(self.reference))))
        if self.both_ways:
            first, second = np.r_[group, self.reference[group]], np.r_[self.reference[group], group]
            order = np.lexsort((second, first))
            return PairBlock(0, first[order], second[order])
        return PairBlock(0, group, self.reference[group])

    @cached_property
    def _ends(self) -> np.ndarray:
        """Without a reference, the number of pairs whose first group is this one or an earlier one."""
        return np.cumsum(self.partition.stratum_sizes[self.partition.stratum] - 1)

    def __len__(self) -> int:
        return int(self._ends[-1]) if self.reference is None else len(self._with_reference.first)

    @property
    def unordered(self) -> int:
        return len(self) // 2 if self.both_ways or self.reference is None else len(self)

    @property
    def has_both_orders(self) -> bool:
        return self.unordered < len(self)

    @cached_property
    def all(self) -> PairBlock:
        """Every pair at once, for callers that have few groups."""
        return self._block(0, len(self))

    def blocks(self) -> Iterator[PairBlock]:
        if len(self) <= _BLOCK:
            yield self.all
            return
        for start in range(0, len(self), _BLOCK):
            yield self._block(start, min(start + _BLOCK, len(self)))

    def _block(self, start: int, stop: int) -> PairBlock:
        if self.reference is not None:
            return PairBlock(start, self._with_reference.first[start:stop], self._with_reference.second[start:stop])
        position = np.arange(start, stop)
        first = np.searchsorted(self._ends, position, side="right")
        stratum = self.partition.stratum[first]
        turn = position - self._ends[first] + self.partition.stratum_sizes[stratum] - 1
        second = self.partition.stratum_starts[stratum] + turn
        return PairBlock(start, first, second + (second >= first))


class WorstPair(NamedTuple):
    """A pair's unfairness is its gap, or the negative of its ratio."""

    unfairness: float
    """NaN if no pair can be measured."""
    line: int = 0
    first: int = 0
    second: int = 0
    """The two groups' columns."""


class Side(NamedTuple):
    """The rates of one side of the pairs, and their margins towards the end that is sought."""

    value: np.ndarray
    margin: np.ndarray
    least_margin: np.ndarray | None = None
    """Of a pair that it is in, however closely the two rates move together."""

    def at(self, lines: np.ndarray, columns: np.ndarray) -> "Side":
        least = None if self.least_margin is None else self.least_margin[lines][:, columns]
        return Side(self.value[lines][:, columns], self.margin[lines][:, columns], least)


@dataclass(frozen=True, eq=False)
class Contrast:
    """The largest gap, or the least ratio, over some pairs of groups and all lines of their rates."""

    rates: Rates
    pairs: Pairs
    measure: Measure = Measure.GAP
    allows_for_missing: bool = False
    """Each bound takes the missing decisions to be those that move it furthest, and allows for `if_reweighted`."""
    only: np.ndarray | None = None
    """A mask that broadcasts to the shape of `each_pair`, of the pairs that count."""

    @cached_property
    def allowing_for_missing(self) -> "Contrast":
        return replace(self, allows_for_missing=True)

    @property
    def parity(self) -> float:
        """The unfairness of equal rates."""
        return -1.0 if self.measure.higher_is_fairer else 0.0

    def value(self) -> float:
        """The gap or the ratio as it was measured."""
        return abs(self.worst().unfairness)

    def near_alpha(self, confidence: float, family: int) -> float:
        """The error rate of each pair's bound at the near end, as one of a `family` of contrasts.

        The far end fails only if the truly worst pair's bound does. The near end is the most extreme of all pairs, so
        they must share its error rate, or a fair model with many groups would look unfair.
        """
        comparisons = len(self.rates.value) * self.pairs.partition.estimators * max(self.pairs.unordered, 1)
        return (1 - confidence) / 2 / comparisons / family

    def estimate(self, confidence: float, family: int = 1) -> Estimate:
        """The value with its two-sided interval, which always holds it."""
        far = self.worst((1 - confidence) / 2).unfairness
        near = self.worst(self.near_alpha(confidence, family), End.NEAR).unfairness
        value = self.value()
        if self.measure is Measure.GAP:
            low, high = max(near, 0.0), min(far, self._largest_gap)
        else:
            low, high = -far, min(-near, 1.0) if self.pairs.has_both_orders else -near
        return Estimate(value, float(np.fmin(low, value)) + 0.0, float(np.fmax(high, value)))

    def worst(self, alpha: float | None = None, end: End = End.FAR, measured_only: bool = False) -> WorstPair:
        """The pair whose unfairness, or with `alpha` whose bound on it, is greatest.

        Nothing is known of a group with no rows, so its bound is the widest, unless `measured_only` leaves it out.
        """
        key = (alpha, end, measured_only)
        if key not in self._known_worst:
            worst = self._worst(alpha, end, measured_only)
            if end is End.NEAR and alpha is not None and self.rates.in_own_deviations:
                worst = worst._replace(unfairness=worst.unfairness / self.rates.largest_deviation(alpha))
            self._known_worst[key] = worst
        return self._known_worst[key]

    @cached_property
    def _known_worst(self) -> dict[tuple[float | None, End, bool], WorstPair]:
        return {}

    def _worst(self, alpha: float | None, end: End, measured_only: bool) -> WorstPair:
        first, second = self._sides(alpha, end)
        worst = WorstPair(np.nan)
        step = max(_BLOCK // max(len(self.pairs), 1), 1)
        ceilings = np.full(len(first.value), np.inf)
        if len(ceilings) > step:
            ceilings = self._ceilings(first, second, end)
        order = np.argsort(-ceilings, kind="stable")
        for start in range(0, len(order), step):
            lines = order[start : start + step]
            if ceilings[lines[0]] <= worst.unfairness:
                break
            for block in self.pairs.blocks():
                columns = self._columns(block.first), self._columns(block.second)
                found = self._unfairness(first, second, lines, *columns, end)
                if alpha is not None and not measured_only:
                    found = np.where(np.isnan(found), self._unknown(end), found)
                if end is End.NEAR:  # the truth lies between the two estimates, so the fairer one must show it
                    found = found.min(axis=1, keepdims=True)
                if self.only is not None:
                    only = np.broadcast_to(self.only, self._shape)[lines, :, block.start : block.start + _BLOCK]
                    found = np.where(only, found, np.nan)
                most = np.fmax.reduce(found, axis=None, initial=np.nan)
                if not np.isnan(most) and not most <= worst.unfairness:
                    line, estimator, pair = np.unravel_index((found == most).argmax(), found.shape)
                    pair_columns = (int(side[estimator, pair]) for side in columns)
                    worst = WorstPair(float(most), int(lines[line]), *pair_columns)
        return worst

    @property
    def _shape(self) -> tuple[int, int, int]:
        return len(self.rates.value), self.pairs.partition.estimators, len(self.pairs)

    def each_pair(self, alpha: float | None = None) -> np.ndarray:
        """Shape (lines, estimators, pairs): the unfairness, or with `alpha` its bound. For few groups."""
        _, first, second = self.pairs.all
        lines = np.arange(len(self.rates.value))
        return self._unfairness(
            *self._sides(alpha, End.FAR), lines, self._columns(first), self._columns(second), End.FAR
        )

    def between(self, first: np.ndarray, second: np.ndarray, alpha: float | None, end: End = End.FAR) -> np.ndarray:
        """For the first line, the gap or ratio of each of these pairs of columns, or with `alpha` its bound."""
        found = self._unfairness(*self._sides(alpha, end), np.zeros(1, dtype=int), first, second, end)[0]
        if alpha is not None:
            found = np.where(np.isnan(found), self._unknown(end), found)
        return found if self.measure is Measure.GAP else 0.0 - found

    def standardised_excess(self, tolerance: float, lines: np.ndarray, block: PairBlock) -> np.ndarray:
        """Shape (lines, pairs): how many standard errors each pair is past the tolerance, or NaN if it has no rows.

        A normal error would fail in a small group. So the error is that which the exact bounds imply, at about the
        level that the excess reaches.
        """
        first, second = self._columns(block.first), self._columns(block.second)
        excess = self._excess(tolerance, lines, first, second)

        def error(level: float, end: End) -> np.ndarray:
            return self._error(tolerance, level, end, lines, first, second)

        with np.errstate(invalid="ignore", divide="ignore"):
            z = excess / np.where(excess > 0, error(_LEVELS[0], End.NEAR), error(_LEVELS[0], End.FAR))
            for level in _LEVELS[1:]:
                if not (reaches := z > level).any():
                    break
                z = np.where(reaches, np.maximum(excess / error(level, End.NEAR), level - 1), z)
        return z.clip(-_FARTHEST, _FARTHEST).min(axis=1)  # of two estimates, the fairer one must show it

    def _excess(self, tolerance: float, lines: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        firsts, seconds = self._sides(float(ndtr(-_LEVELS[0])), End.NEAR)
        a, b = firsts.at(lines, first).value, seconds.at(lines, second).value
        if self.measure is Measure.RATIO:
            return tolerance * b - a
        deviation = self.rates.largest_deviation(_DEVIATION_ALPHA) if self.rates.in_own_deviations else 1.0
        return a - b - tolerance * deviation

    def _error(
        self, tolerance: float, level: float, end: End, lines: np.ndarray, first: np.ndarray, second: np.ndarray
    ) -> np.ndarray:
        """The standard error of `_excess` that the bounds at this level imply."""
        firsts, seconds = self._sides(float(ndtr(-level)), end)
        (_, a, a_least), (_, b, b_least) = firsts.at(lines, first), seconds.at(lines, second)
        if self.measure is Measure.RATIO:
            b = tolerance * b
        margin = np.sqrt((a**2 + b**2 - 2 * self._correlation(lines, first, second) * a * b).clip(min=0))
        if a_least is not None and b_least is not None:
            margin = np.maximum(margin, np.maximum(a_least, b_least))
        return margin / level

    def p_values(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """For the first line, those of two-sided z-tests that these pairs of columns have equal rates."""
        value, size = self.rates.value[0], self.rates.size[0]
        least_error = np.zeros(len(value)) if self.rates.least_error is None else self.rates.least_error[0]
        with np.errstate(invalid="ignore", divide="ignore"):
            # Variances are those of the pooled rate, as a group's own is zero where none of its few rows is selected.
            pooled = (value[first] * size[first] + value[second] * size[second]) / (size[first] + size[second])
            spread = (pooled * (1 - pooled)).clip(min=0)
            a, b = (np.maximum(np.sqrt(spread / size[side]), least_error[side]) for side in (first, second))
            correlation = np.ravel(self._correlation(np.zeros(1, dtype=int), first, second))
            of_difference = a**2 + b**2 - 2 * correlation * a * b
            return 2 * ndtr(-np.abs(value[first] - value[second]) / np.sqrt(of_difference))

    def without_small(self) -> "Contrast":
        """With the groups whose rates are mostly noise left out, as long as some pair is left to compare."""
        large = self.rates.size[:, :-1] >= LEAST_CELL_ROWS
        in_stratum = np.add.reduceat(large, np.unique(self.pairs.partition.correlated.start), axis=1, dtype=int)
        if large.all() or in_stratum.max() < 2:
            return self
        return replace(self, rates=self.rates.without(self.rates.size < LEAST_CELL_ROWS))

    @property
    def _largest_gap(self) -> float:
        are_shares = self.rates.span is None and not isinstance(self.rates, StudentRates)
        return 1.0 if are_shares else np.inf

    def _unknown(self, end: End) -> float:
        """The bound on the unfairness of a pair of which nothing is known."""
        if self.measure is Measure.GAP:
            return end * self._largest_gap
        return 0.0 if end is End.FAR else -np.inf

    def _columns(self, groups: np.ndarray) -> np.ndarray:
        """Shape (estimators, groups)."""
        partition = self.pairs.partition
        return groups + len(partition.groups) * np.arange(partition.estimators)[:, None]

    def _raised_and_lowered(self, alpha: float | None) -> tuple[Side, Side]:
        rates = self.rates
        down, up = rates.margins(alpha)
        highest = lowest = rates.value
        if self.allows_for_missing and rates.may_rise is not None and rates.may_fall is not None:
            highest, lowest = highest + rates.may_rise, lowest - rates.may_fall
        if alpha is not None and rates.bias_up is not None and rates.bias_down is not None:
            highest, lowest = highest + rates.bias_up, lowest - rates.bias_down
        if alpha is not None and self.allows_for_missing and rates.if_reweighted is not None:
            highest, lowest = highest + rates.if_reweighted.clip(min=0), lowest + rates.if_reweighted.clip(max=0)
        least_margin = rates.least_gap_margin(alpha)
        return Side(highest, up, least_margin), Side(lowest, down, least_margin)

    def _sides(self, alpha: float | None, end: End) -> tuple[Side, Side]:
        raised, lowered = self._raised_and_lowered(alpha)
        if self.measure is Measure.GAP:
            return (raised, lowered) if end is End.FAR else (lowered, raised)
        # A slope estimate may be negative, and the rate that it estimates is not.
        raised = raised._replace(value=raised.value.clip(min=0))
        lowest = lowered.value.clip(min=0)
        lowered = lowered._replace(value=lowest, margin=np.fmin(lowered.margin, lowest))
        return (lowered, raised) if end is End.FAR else (raised, lowered)

    def _unfairness(
        self, firsts: Side, seconds: Side, lines: np.ndarray, first: np.ndarray, second: np.ndarray, end: End
    ) -> np.ndarray:
        """Of these lines and pairs of columns, with NaN where a group has no rows."""
        (a, a_margin, a_least), (b, b_margin, b_least) = firsts.at(lines, first), seconds.at(lines, second)
        least = None if a_least is None or b_least is None else np.maximum(a_least, b_least)
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            together = self._correlation(lines, first, second) * a_margin * b_margin
            if self.measure is Measure.GAP:
                margin = np.sqrt((a_margin**2 + b_margin**2 - 2 * together).clip(min=0))
                return a - b + end * (margin if least is None else np.maximum(margin, least))
            # The bound is the ratio r at which the bound on `a - r * b` is zero.
            spare_a, spare_b, product = a**2 - a_margin**2, b**2 - b_margin**2, a * b - together
            root = product + np.sqrt((product**2 - spare_a * spare_b).clip(min=0))
            if not (a_margin.any() or b_margin.any()):
                return -a / b
            if end is End.FAR:
                ratio = spare_a / root
                if least is not None and self.rates.span is None:
                    # The first rate falls by as much in the unseen clusters, but not below zero.
                    ratio = np.minimum(ratio, (a - least * np.minimum(a / UNSEEN_SHIFT, 1)) / b)
                elif least is not None:
                    ratio = np.minimum(ratio, (a - least) / b)
                return -ratio.clip(min=0)
            ratio = root / spare_b
            return -np.where(ratio > _UNBOUNDED_RATIO, np.inf, ratio)

    def _correlation(self, lines: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray | float:
        """The worst one is assumed for a pair whose covariance was not summed."""
        if self.rates.correlation is None:
            return 0.0
        position = self.pairs.partition.correlated.position(first, second)
        measured = np.pad(self.rates.correlation[lines], [(0, 0), (0, 1)], constant_values=-1.0)
        return measured[:, position]

    def _ceilings(self, first: Side, second: Side, end: End) -> np.ndarray:
        """For each line, a gap that none of its pairs exceeds: that to a group with the worst of every group."""
        if self.measure is Measure.RATIO:
            return np.full(len(first.value), np.inf)
        lowest = second.value[:, :-1].min(axis=1, keepdims=True)
        own, others = first.margin[:, :-1], second.margin[:, :-1]
        if end is End.FAR:
            widest = others.max(axis=1, keepdims=True)
            margin = np.hypot(own, widest) if self.rates.correlation is None else own + widest
            if first.least_margin is not None:
                margin = np.maximum(margin, first.least_margin[:, :-1].max(axis=1, keepdims=True))
        elif self.rates.correlation is None:
            margin = -np.hypot(own, others.min(axis=1, keepdims=True))
        else:
            margin = np.zeros_like(own)
        return np.nan_to_num((first.value[:, :-1] + margin - lowest).max(axis=1), nan=np.inf, posinf=np.inf)
