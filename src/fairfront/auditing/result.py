"""The numbers of one constraint: its groups' rates, and the gaps and ratios between them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairfront.auditing.limit import Cause, Limit, Obstacle, Tolerance
from fairfront.auditing.sums import GroupSums
from fairfront.core.constraints import Constraint
from fairfront.core.criteria import PARITY, SHOWN_CRITERIA, Rate
from fairfront.core.groups import Partition
from fairfront.core.intervals import UNDEFINED, Estimate, Rates
from fairfront.core.levels import Levels, Singles
from fairfront.core.outcomes import CALIBRATION, DECISIONS, VALUES, OutcomeKind
from fairfront.core.pairs import Contrast, End, Measure
from fairfront.core.policy import Comparison
from fairfront.core.rates import RATES, RateTerms
from fairfront.core.target import Target
from fairfront.core.types import Label
from fairfront.errors import InputError

SELECTIVE_LABELS = (
    "Labels are known after one of the two decisions only, so error rates cannot be measured: among the labelled "
    "rows, true- and false-positive rates would be the same in every group, however the decisions fall."
)
_OTHER_COLUMNS = (
    "group",
    "class",
    "size",
    "attribute",
    "period",
    "verdict",
    "rate",
    "ratio",
    "auc",
    "calibration_error",
)
"""A table of groups has these beside its rates, so the user's own rate cannot take their names."""


class GroupFigure(NamedTuple):
    """One figure of every group, in the user's own unit."""

    rate: RateTerms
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
    policy: tuple[Constraint, ...] = ()
    """All the audit's constraints."""
    _contrasts: dict[tuple[object, ...], Contrast] = field(default_factory=dict, init=False, repr=False)

    @property
    def family(self) -> int:
        """How many constraints there are. Any of them may look the worst by chance."""
        return max(len(self.policy), 1)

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
        """A period may have no rows, no labels yet, or labels after one decision only."""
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
    def criteria(self) -> list[str | Rate]:
        """The usual criteria, and those of the policy that compare groups, that can be measured with what is known."""
        asked = [each.criterion for each in self.policy if each.compares_groups]
        return [each for each in dict.fromkeys([*SHOWN_CRITERIA, *asked]) if self.can_measure(Constraint(each))]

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
        self.require_positive_means(constraint)

    def require_positive_means(self, constraint: Constraint) -> None:
        is_ratio_of_means = constraint.min_ratio is not None and constraint.kind(self.target) is VALUES
        if is_ratio_of_means and self.sums.measured[VALUES].scale.centre <= 0:
            raise InputError("A ratio of means needs positive means, and that of all rows is not. Use max_gap.")

    def columns(self) -> dict[str, GroupFigure]:
        """Every rate and mean that a table of the groups has, by name. Those that need missing labels are NaN."""
        columns = {}
        for name, (kind, rate) in self.shown_rates.items():
            measured = self.sums.measured[kind]
            rates = kind.as_shown(self.sums.rates(kind, rate), measured)
            columns[name] = GroupFigure(rate, rates, kind.is_share, measured.moments.is_approximate)
        return columns

    @cached_property
    def shown_rates(self) -> dict[str, tuple[OutcomeKind, RateTerms]]:
        """The usual rates of each kind of outcome, and any other that the policy names."""
        shown = {name: (kind, rate) for kind in self.sums.measured for name, rate in kind.columns(self.target).items()}
        for constraint in self.policy:
            if constraint.definition.kinds != (DECISIONS,) or DECISIONS not in self.sums.measured:
                continue
            for rate in constraint.rates:
                name = next((name for name, usual in RATES.items() if usual is rate), rate.words)
                if name in _OTHER_COLUMNS or (name in shown and not np.array_equal(shown[name][1].parts, rate.parts)):
                    name = f"{name} (own)"
                shown.setdefault(name, (DECISIONS, rate))
        return shown

    def gap(self, criterion: str | Rate | None = None) -> Estimate:
        """By default, in the constraint's own criterion."""
        constraint = self._asked(criterion)
        return self.limit(constraint, Measure.GAP).estimate()

    def ratio(self, criterion: str | Rate | None = None, favorable: Label | None = None) -> Estimate:
        """For demographic parity, it is of the rates of the favourable outcome, if one is known."""
        constraint = self._asked(criterion)
        favorable = self.comparison.favorable if favorable is None else favorable
        if favorable is None or constraint.criterion != PARITY:
            self.target.require_positive("A ratio")
        kind = constraint.kind(self.target)
        if (kind is DECISIONS and self.decides_alike) or not kind.has_ratio:
            return UNDEFINED
        return self.limit(constraint, Measure.RATIO, favorable=favorable).estimate()

    def level(self, measure: Measure, criterion: str | Rate | None = None) -> Estimate:
        """The lowest or the highest of the groups' rates."""
        constraint = self._asked(criterion)
        if measure not in constraint.measures:  # it is refused where a tolerance on it would be
            self.require(Constraint(constraint.criterion, **{measure.option: 0.0}))
        return self.limit(constraint, measure).estimate()

    def _asked(self, criterion: str | Rate | None) -> Constraint:
        """The constraint's own figures are undefined where they cannot be measured. Another criterion is refused."""
        if criterion is None:
            return self.constraint
        own_rates = {str(each.criterion): each.criterion for each in self.policy}
        asked = Constraint(own_rates.get(criterion, criterion) if isinstance(criterion, str) else criterion)
        self.require(asked)
        return self.constraint if asked.criterion == self.constraint.criterion else asked

    def limits(self, tolerance: Tolerance | None = None) -> list[Limit]:
        """Under a stated tolerance, or else the constraint's own. With none, its own measure, which nothing tests."""
        asked = self.constraint if tolerance is None else tolerance.on(self.constraint)
        favorable = None if tolerance is None else tolerance.favorable
        return [self.limit(asked, measure, asked.tolerances.get(measure), favorable) for measure in asked.measures]

    def limit(
        self, constraint: Constraint, measure: Measure, tolerance: float | None = None, favorable: Label | None = None
    ) -> Limit:
        """On the rates of this constraint's criterion, among the result's own groups."""
        favorable = self.comparison.favorable if favorable is None else favorable
        shown = self._contrast(constraint, measure, favorable)
        is_complete = self.sums.undecided is None and shown.rates.if_reweighted is None
        tested = shown if is_complete else shown.allowing_for_missing
        kind = constraint.kind(self.target)
        comparison = self.comparison
        if favorable != comparison.favorable:
            comparison = replace(comparison, favorable=favorable)
        obstacles = () if tolerance is None else self._obstacles(constraint, shown)
        unit = kind.gap_unit(self.sums.measured[kind].scale) if measure is Measure.GAP else 1.0
        return Limit(
            comparison, constraint, kind, shown, tested, tolerance, obstacles, unit, self.confidence, self.family
        )

    def _contrast(self, constraint: Constraint, measure: Measure, favorable: Label | None) -> Contrast:
        kind = constraint.kind(self.target)
        if kind is CALIBRATION:  # its gap is that between scores and labels
            measure = Measure.CEILING
        if not constraint.is_of_favorable(measure, self.target):
            favorable = None
        # Only a shortfall in the favourable outcome is known to be the harm. A limit on any other ratio has two sides.
        is_one_sided = measure is Measure.RATIO and (constraint.criterion == PARITY or constraint.min_ratio is None)
        key = (constraint.criterion, measure, favorable, is_one_sided)
        if key in self._contrasts:
            return self._contrasts[key]

        converted = kind.as_shown if measure is Measure.RATIO else kind.as_compared
        rates, *others = (converted(self.sums.rates(kind, rate), self.sums.measured[kind]) for rate in constraint.rates)
        if others:
            rates = rates.followed_by(others)
        if favorable is not None:
            outcome, is_positive = self.target.favored(favorable)
            rates = rates.line(outcome) if is_positive else rates.line(outcome).complement()
        pairs = self.comparison.shortfalls if is_one_sided else self.comparison.pairs
        contrast = (
            Levels(rates, Singles(self.partition), measure) if measure.is_level else Contrast(rates, pairs, measure)
        )
        return self._contrasts.setdefault(key, contrast)

    def _obstacles(self, constraint: Constraint, contrast: Contrast) -> tuple[Obstacle, ...]:
        rates = contrast.rates
        groups = len(self.partition.groups)
        obstacles = []
        if self.comparison.uncompared_strata and not contrast.measure.is_level:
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
