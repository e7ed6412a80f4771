"""The numbers of one constraint: its groups' rates, and the gaps and ratios between them."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fairfront.auditing.limit import Cause, Limit, Obstacle, Tolerance
from fairfront.auditing.sums import GroupSums
from fairfront.core.constraints import CRITERIA, PARITY, Constraint
from fairfront.core.groups import Partition
from fairfront.core.intervals import UNDEFINED, Estimate, Rates
from fairfront.core.outcomes import DECISIONS
from fairfront.core.pairs import Contrast, End, Measure
from fairfront.core.policy import Comparison
from fairfront.core.rates import RATES, Rate
from fairfront.core.target import Target
from fairfront.core.types import Label
from fairfront.errors import InputError

SELECTIVE_LABELS = (
    "Labels are known after one of the two decisions only, so error rates cannot be measured: among the labelled "
    "rows, true- and false-positive rates would be the same in every group, however the decisions fall."
)


class GroupFigure(NamedTuple):
    """One figure of every group, in the user's own unit."""

    rate: Rate
    rates: Rates
    is_share: bool
    is_approximate: bool


class ImpactRatios(NamedTuple):
    """One value for each of the partition's columns."""

    rate: np.ndarray
    ratio: np.ndarray
    low: np.ndarray
    high: np.ndarray
    p_value: np.ndarray
    is_base: np.ndarray
    """Whether the column is the one that its stratum's others are divided by."""


@dataclass(frozen=True, eq=False)
class Result:
    comparison: Comparison
    sums: GroupSums
    confidence: float = 0.95
    family: int = 1
    """How many constraints the policy has. Any of them may look the worst by chance."""
    _contrasts: dict[tuple[str, Measure, Label | None], Contrast] = field(default_factory=dict, init=False, repr=False)

    @property
    def target(self) -> Target:
        return self.sums.target

    @property
    def constraint(self) -> Constraint:
        return self.comparison.constraint

    @property
    def partition(self) -> Partition:
        return self.comparison.partition

    @property
    def decides_alike(self) -> bool:
        return DECISIONS in self.sums.measured and self.sums.moments.is_constant

    @property
    def is_measurable(self) -> bool:
        """A period may have no rows, or no labels yet."""
        return bool(self.sums.coverage.with_decision) and self.can_measure(self.constraint)

    @property
    def is_approximate(self) -> bool:
        """Means, clusters and groups that are known as probabilities have no exact bounds."""
        return self.sums.measured[self.constraint.kind(self.target)].moments.is_approximate

    def can_measure(self, constraint: Constraint) -> bool:
        if not constraint.applies_to(self.target) or constraint.kind(self.target) not in self.sums.measured:
            return False
        if not all(map(self.sums.can_measure, constraint.rates)):
            return False
        return not (constraint.needs_positive and self.target.assumed)

    @property
    def criteria(self) -> list[str]:
        """The criteria that can be measured with what is known."""
        return [name for name in CRITERIA if self.can_measure(Constraint(name))]

    def require(self, constraint: Constraint) -> None:
        """Refuse a criterion that cannot be measured, and say why."""
        constraint.check(self.target, self.comparison.favorable)
        if not all(map(self.sums.can_measure, constraint.rates)):
            instead = self.target.criterion_without_labels
            cause = f" {SELECTIVE_LABELS}" if self.sums.has_labels else ""
            if cause and all(rate.is_among_positive_decisions for rate in constraint.rates):
                raise InputError(
                    f"Labels are known after one of the two decisions only, so {constraint.criterion} needs one for "
                    f"nine in ten positive decisions, and fewer have one. If theirs are missing at random, leave the "
                    f'unlabelled rows out. Or use constraints="{instead}" (--constraints {instead}).'
                )
            raise InputError(
                f"{constraint.criterion} needs true labels, of rows with either decision.{cause} Without them, use "
                f'constraints="{instead}" (--constraints {instead}).'
            )
        kind = constraint.kind(self.target)
        if kind not in self.sums.measured:
            raise InputError(
                f"{constraint.criterion} was not measured. Name it in constraints=. It needs {kind.needs}."
            )

    def columns(self) -> dict[str, GroupFigure]:
        """Every rate and mean that a table of the groups has, by name. Those that need missing labels are NaN."""
        columns = {}
        for kind, measured in self.sums.measured.items():
            for name, rate in kind.columns(self.target).items():
                rates = kind.as_shown(self.sums.rates(kind, rate), measured.scale)
                columns[name] = GroupFigure(rate, rates, kind.is_share, measured.moments.is_approximate)
        return columns

    def gap(self, criterion: str | None = None) -> Estimate:
        """By default, in the constraint's own criterion."""
        constraint = self._asked(criterion)
        return self.limit(constraint, Measure.GAP).estimate()

    def ratio(self, criterion: str | None = None, favorable: Label | None = None) -> Estimate:
        """For demographic parity, it is of the rates of the favourable outcome, if one is known."""
        constraint = self._asked(criterion)
        favorable = self.comparison.favorable if favorable is None else favorable
        if favorable is None or constraint.criterion != PARITY:
            self.target.require_positive("A ratio")
        if self.decides_alike or not constraint.kind(self.target).has_ratio:
            return UNDEFINED
        return self.limit(constraint, Measure.RATIO, favorable=favorable).estimate()

    def _asked(self, criterion: str | None) -> Constraint:
        """The constraint's own figures are undefined where they cannot be measured. Another criterion is refused."""
        if criterion is None:
            return self.constraint
        self.require(Constraint(criterion))
        return Constraint(criterion)

    def limits(self, tolerance: Tolerance | None = None) -> list[Limit]:
        """Under a stated tolerance, or else the constraint's own. With none at all, its gap, which nothing tests."""
        own = self.constraint
        max_gap, min_ratio, favorable = own.max_gap, own.min_ratio, self.comparison.favorable
        if tolerance is not None and tolerance.is_stated:
            max_gap, min_ratio = tolerance.max_gap, tolerance.min_ratio
        if tolerance is not None and tolerance.favorable is not None:
            favorable = tolerance.favorable
        limits = []
        if max_gap is not None or min_ratio is None:
            limits.append(self.limit(own, Measure.GAP, max_gap, favorable))
        if min_ratio is not None:
            limits.append(self.limit(Constraint(PARITY), Measure.RATIO, min_ratio, favorable))
        return limits

    def limit(
        self, constraint: Constraint, measure: Measure, tolerance: float | None = None, favorable: Label | None = None
    ) -> Limit:
        """On the rates of this constraint's criterion, among the result's own groups."""
        favorable = self.comparison.favorable if favorable is None else favorable
        of_outcome = favorable if measure is Measure.RATIO and constraint.criterion == PARITY else None
        key = (constraint.criterion, measure, of_outcome)
        if key not in self._contrasts:
            self._contrasts[key] = self._contrast(constraint, measure, of_outcome)
        shown = self._contrasts[key]
        is_complete = self.sums.undecided is None and shown.rates.if_reweighted is None
        tested = shown if is_complete else shown.allowing_for_missing
        kind = constraint.kind(self.target)
        comparison = self.comparison
        if favorable != comparison.favorable:
            comparison = replace(comparison, favorable=favorable)
        obstacles = () if tolerance is None else self._obstacles(constraint, shown.rates)
        unit = kind.gap_unit(self.sums.measured[kind].scale)
        return Limit(comparison, kind, shown, tested, tolerance, obstacles, unit, self.confidence, self.family)

    def _contrast(self, constraint: Constraint, measure: Measure, favorable: Label | None) -> Contrast:
        kind = constraint.kind(self.target)
        scale = self.sums.measured[kind].scale
        rates, *others = (kind.as_compared(self.sums.rates(kind, rate), scale) for rate in constraint.rates)
        if others:
            rates = rates.followed_by(others)
        if favorable is not None:
            outcome, is_positive = self.target.favored(favorable)
            rates = rates.line(outcome) if is_positive else rates.line(outcome).complement()
        return Contrast(rates, self.comparison.pairs[measure], measure)

    def _obstacles(self, constraint: Constraint, rates: Rates) -> tuple[Obstacle, ...]:
        groups = len(self.partition.groups)
        obstacles = []
        if self.comparison.uncompared_strata:
            obstacles.append(Obstacle(Cause.UNCOMPARED_STRATA, strata=tuple(self.comparison.uncompared_strata)))
        selective = np.any([self.sums.distorted(rate)[:groups] for rate in constraint.rates], axis=0)
        is_undefined = np.isnan(rates.value[:, :-1]).any(axis=0).reshape(-1, groups) & ~selective
        empty = is_undefined[0]
        if (without_slope := is_undefined[-1] & ~empty).any():
            obstacles.append(Obstacle(Cause.NO_SLOPE, groups=tuple(np.flatnonzero(without_slope).tolist())))
        if empty.any():
            obstacles.append(Obstacle(Cause.EMPTY_GROUPS, groups=tuple(np.flatnonzero(empty).tolist())))
        if selective.any():
            obstacles.append(Obstacle(Cause.SELECTIVE_LABELS, groups=tuple(np.flatnonzero(selective).tolist())))
        most_unknown = self.constraint.max_unknown
        coverage = self.sums.coverage
        if most_unknown is not None and max(coverage.unknown_share, coverage.unknown_weight_share) > most_unknown:
            obstacles.append(Obstacle(Cause.UNKNOWN_GROUPS))
        return tuple(obstacles)

    def impact_ratios(self, favorable: Label) -> ImpactRatios:
        """Each group's rate of the favourable outcome over its stratum's reference, or else over the highest."""
        self.require(Constraint(PARITY))
        contrast = self.limit(Constraint(PARITY), Measure.RATIO, favorable=favorable).contrast
        rate = contrast.rates.value[0, :-1]
        column = np.arange(len(rate))
        base = self._bases(rate)
        has_base = base >= 0
        is_base = column == base
        base = np.where(has_base, base, column)

        ratio = np.where(has_base, contrast.between(column, base, None), np.nan)
        low = contrast.between(column, base, (1 - self.confidence) / 2)
        high = contrast.between(column, base, (1 - self.confidence) / 2, End.NEAR)
        # The lowest ratio is the constraint's own figure. Its interval allows for being picked among all pairs.
        lowest = np.flatnonzero((ratio == contrast.value()) & ~is_base)
        near_alpha = contrast.near_alpha(self.confidence, self.family)
        high[lowest] = contrast.between(lowest, base[lowest], near_alpha, End.NEAR)
        if self.comparison.reference is None:
            high = np.minimum(high, 1.0)
        low, high = np.minimum(low, ratio), np.maximum(high, ratio)
        low[is_base] = high[is_base] = ratio[is_base]
        p_value = np.where(has_base & ~is_base, contrast.p_values(column, base), np.nan)
        return ImpactRatios(rate, ratio, low, high, p_value, is_base)

    def _bases(self, rate: np.ndarray) -> np.ndarray:
        """For each column, the column that it is divided by, or -1 where its stratum has nothing to compare."""
        groups, strata = len(self.partition.groups), self.partition.correlated
        reference = self.comparison.reference_groups
        if reference is None:
            base = np.lexsort((-np.nan_to_num(rate, nan=-np.inf), strata.start))[strata.start]
        else:
            shifted = reference + groups * np.arange(self.partition.estimators)[:, None]
            base = np.where(reference < 0, -1, shifted).ravel()
        return np.where(strata.size > 1, base, -1)

    def left_out_rates(self, favorable: Label) -> np.ndarray:
        """The rates of the favourable outcome in the groups that were left out for their size."""
        if self.sums.left_out is None:
            return np.zeros(0)
        outcome, is_positive = self.target.favored(favorable)
        rates = self.sums.left_out.rate(RATES["selection_rate"]).value[outcome, :-1]
        return rates if is_positive else 1 - rates
