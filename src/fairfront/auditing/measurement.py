"""The numbers of an audit: one result for each constraint, those of each period, and the verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fairfront.auditing import monitor
from fairfront.auditing.calendar import whole_calendar
from fairfront.auditing.limit import Limit, Tolerance, Verdict, worst_verdict
from fairfront.auditing.result import Result
from fairfront.auditing.sums import GroupSums, of_labelled_periods, sharing_selective_labels
from fairfront.core.constraints import Constraint
from fairfront.core.criteria import PARITY, Rate
from fairfront.core.findings import Statement, Statements
from fairfront.core.intervals import UNDEFINED, Estimate
from fairfront.core.outcomes import DECISIONS
from fairfront.core.pairs import Measure
from fairfront.core.policy import Comparison
from fairfront.core.target import Target
from fairfront.core.types import Json, Label


class Cut(NamedTuple):
    """Where an audit cut the scores into decisions."""

    threshold: float
    inclusive: bool
    rank: str = ""
    """What the user asked for, if that was no number: "median", or a volume such as "top 10%"."""


class Origin(NamedTuple):
    """What must be known of an audit to add it to another."""

    grouping: Json
    positive_decisions: list[str] | None
    """Their spellings, if the user named them."""
    stated: Statements
    marks: frozenset[int]
    """Checksums of the rows of each audit that it is the sum of, and of each of their periods."""
    tallies: frozenset[int]
    """Checksums of the decisions of the same, or of their periods alone if they have any."""
    labels_alone: bool = False
    """The labels stood in for decisions."""
    has_small_groups: bool = False
    """Some were merged or left out for their size."""
    class_names: tuple[str, ...] = ()
    """What the labels stand for, where they are a `ClassLabel`'s codes."""


@dataclass(frozen=True, eq=False, repr=False)
class Measurement:
    results: tuple[Result, ...]
    """One for each constraint."""
    periods: Mapping[Label, Self] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    label: str | None = None
    """The name of the labels' column."""
    cut: Cut | None = None
    trusting: bool = False
    """The verdict is that of the estimates, and of no bound."""
    error_share: float = 1.0
    """With periods, the share of the chance of a false breach that the test of these rows has."""
    is_period: bool = False
    origin: Origin | None = None
    """None for an audit that cannot be added to another: a point's, or one constraint's part."""

    @classmethod
    def of_sums(
        cls,
        comparisons: Sequence[Comparison],
        sums: Sequence[GroupSums],
        confidence: float = 0.95,
        related: Sequence[Sequence[GroupSums]] = (),
    ) -> Self:
        """`sums` are those of each partition. `related` holds the same of each period, or for a period of the whole."""
        sums = sharing_selective_labels(sums, related)
        policy = tuple(each.constraint for each in comparisons)
        return cls(tuple(Result(each, sums[each.part], confidence, policy) for each in comparisons))

    @classmethod
    def of_periods(
        cls,
        comparisons: Sequence[Comparison],
        sums: Sequence[GroupSums],
        by_period: Mapping[Label, Sequence[GroupSums]],
        confidence: float,
        stated: Statements,
    ) -> Self:
        """`by_period` is in order of time. A period of the calendar that it lacks is added, with no rows."""
        whole = cls.of_sums(comparisons, sums, confidence, list(by_period.values()))
        if not by_period:
            return whole
        names = list(by_period) if Statement.IDLE_PERIODS in stated else whole_calendar(list(by_period))
        labelled = [of_labelled_periods(own, parts) for own, parts in zip(sums, zip(*by_period.values()))]
        periods = {}
        for place, name in enumerate(names):
            own = by_period.get(name) or [each.emptied() for each in sums]
            period = cls.of_sums(comparisons, own, confidence, [labelled] if own[0].coverage.missing_label else [])
            periods[name] = replace(period, error_share=monitor.share_of_period(place), is_period=True)
        return replace(whole, periods=periods, error_share=monitor.share_of_whole(len(periods)))

    @classmethod
    def of(cls, other: "Measurement") -> Self:
        """The same numbers, as an object of this class."""
        periods = {name: cls.of(period) for name, period in other.periods.items()}
        own = {each.name: getattr(other, each.name) for each in fields(Measurement)}
        return replace(cls(**own), periods=periods, notes=list(other.notes))

    def beside(self, others: Sequence["Measurement"]) -> Self:
        """Without the error rates that other models' measurements of the same rows show to rest on selective labels."""
        related = [[result.sums for result in other.one_per_partition] for other in others]
        sums = sharing_selective_labels([result.sums for result in self.one_per_partition], related)
        if not sums[0].selective.any():
            return self
        return replace(self, results=tuple(replace(each, sums=sums[each.comparison.part]) for each in self.results))

    def __len__(self) -> int:
        return len(self.results)

    def __getitem__(self, position: int) -> Self:
        """The audit of one constraint alone."""
        result = self.results[position]
        if len(self) == 1:
            return self
        periods = {name: period[position] for name, period in self.periods.items()}
        return replace(self, results=(result,), periods=periods, origin=None)

    @property
    def one_per_partition(self) -> list[Result]:
        """The first result for each way of forming groups."""
        first: dict[int, Result] = {}
        for result in self.results:
            first.setdefault(result.comparison.part, result)
        return list(first.values())

    @property
    def sums(self) -> GroupSums:
        """Those of the first partition. The figures of everyone are the same in each."""
        return self.results[0].sums

    @property
    def target(self) -> Target:
        return self.sums.target

    @property
    def confidence(self) -> float:
        return self.results[0].confidence

    @property
    def groups(self) -> list[Label]:
        """The groups' names. With several constraints, those of the first."""
        return list(self.results[0].partition.column_names)

    @property
    def policy(self) -> list[Constraint]:
        return [result.constraint for result in self.results]

    @property
    def constraints(self) -> str | list[Constraint]:
        """The criterion's name; or the constraints, if a name does not say all."""
        criterion = self.results[0].constraint.criterion
        return criterion if isinstance(criterion, str) and self.policy == [Constraint(criterion)] else self.policy

    @property
    def favorable(self) -> Label | None:
        return self.results[0].comparison.favorable

    @property
    def pos_label(self) -> Label | None:
        return self.target.pos_label

    @property
    def rows(self) -> int:
        """How many rows were measured."""
        return self.sums.coverage.with_decision

    @property
    def labelled_rows(self) -> int:
        """How many of them have a label. Accuracy and every other quality are measured on these."""
        return self.rows - self.missing_label

    @property
    def missing_group(self) -> int:
        return self.sums.coverage.missing_group

    @property
    def missing_label(self) -> int:
        return self.sums.coverage.missing_label

    @property
    def missing_decision(self) -> int:
        return self.sums.coverage.missing_decision

    @property
    def accuracy(self) -> float:
        """Over all labelled rows. NaN without labels or decisions, or if labels are known after one decision only."""
        return self.sums.moments.accuracy if self.has_decisions and self.sums.has_overall_error_rates else np.nan

    @property
    def has_decisions(self) -> bool:
        return DECISIONS in self.sums.measured

    @property
    def has_labels(self) -> bool:
        return self.sums.has_labels

    @property
    def decides_alike(self) -> bool:
        return self.results[0].decides_alike

    @property
    def has_tolerance(self) -> bool:
        return any(constraint.has_tolerance for constraint in self.policy)

    @property
    def alpha(self) -> float | None:
        """The chance that the verdict is wrongly "met". None if it trusts the estimates."""
        return None if self.trusting else 1 - self.confidence

    @cached_property
    def verdict(self) -> Verdict | None:
        """`"met"`, `"inconclusive"` or `"breached"`: the worst of every tolerance, in the whole and in every period.

        It is None if no constraint has a tolerance.
        """
        if self.breach is not None:
            return "breached"
        own = [self.verdict_of(limit) for limit in self.limits()]
        return worst_verdict([*own, *(period.verdict for period in self.periods.values())])

    @property
    def breach(self) -> Label | None:
        """With `by=`, the first period at which a breach is shown, or None. It allows for looking every period."""
        shown = [period for period in self.breaches if period is not None]
        return min(shown, key=list(self.periods).index, default=None)

    @cached_property
    def breaches(self) -> list[Label | None]:
        """For each limit of each result, the first period at which it is shown to be breached."""
        names = list(self.periods)
        breaches: list[Label | None] = []
        for position, result in enumerate(self.results):
            in_periods = [period.results[position] for period in self.periods.values()]
            for limit, *own in zip(result.limits(), *(each.limits() for each in in_periods)):
                place = None
                if names and limit.tolerance is not None:
                    moments = [each.sums.measured[limit.kind].moments for each in (result, *in_periods)]
                    place = self._first_breach(limit, own, monitor.persistence(moments[0], moments[1:]))
                breaches.append(None if place is None else names[place])
        return breaches

    def _first_breach(self, whole: Limit, in_periods: Sequence[Limit], persisting: np.ndarray) -> int | None:
        alone = (period.verdict_of(limit) for period, limit in zip(self.periods.values(), in_periods))
        places = [next((place for place, verdict in enumerate(alone) if verdict == "breached"), None)]
        if self.alpha is not None:
            places.append(monitor.first_run(in_periods, persisting, self.alpha))
        if self.verdict_of(whole) == "breached":
            places.append(len(in_periods) - 1)
        return min((place for place in places if place is not None), default=None)

    def verdict_of(self, limit: Limit) -> Verdict | None:
        """For one of this audit's own limits, apart from its periods."""
        return limit.verdict(self.alpha, self.error_share)

    @property
    def passed(self) -> bool | None:
        """Whether the verdict is `"met"`. None if there is no tolerance."""
        return None if self.verdict is None else self.verdict == "met"

    def trusting_estimates(self) -> Self:
        """The same audit, whose tolerances are met if its estimates are within them."""
        periods = {name: period.trusting_estimates() for name, period in self.periods.items()}
        return replace(self, trusting=True, periods=periods)

    def limits(self, tolerance: Tolerance | None = None) -> list[Limit]:
        """Those that have a tolerance, the stated one or their own. If none has, each constraint's own measure."""
        every = [limit for result in self.results for limit in result.limits(tolerance)]
        return [limit for limit in every if limit.tolerance is not None] or every

    @property
    def criteria(self) -> list[str | Rate]:
        """The criteria that can be measured for every attribute."""
        first, *others = (result.criteria for result in self.one_per_partition)
        return [name for name in first if all(name in own for own in others)]

    def gap(self, constraints: str | Rate | None = None) -> Estimate:
        """The largest group rate less the smallest, or the largest distance from the reference.

        Where a criterion has several rates, classes, cut-offs or strata, it is the largest of their gaps.

        Args:
            constraints: The name of another criterion to measure. By default, the audit's own.

        Returns:
            Its `value`, and the `low` and `high` ends of its interval.
        """
        return Estimate(*np.fmax.reduce([result.gap(constraints) for result in self.results]).tolist())

    def ratio(self, constraints: str | Rate | None = None, *, favorable: Label | None = None) -> Estimate:
        """The least group rate over the greatest, or over the reference's; NaN for a model that predicts one class.

        Args:
            constraints: The name of another criterion to measure. By default, the audit's own.
            favorable: For demographic parity, the outcome whose rates are compared. By default, the audit's
                favourable outcome, or else the positive label.

        Returns:
            Its `value`, and the `low` and `high` ends of its interval.
        """
        ratios = [result.ratio(constraints, favorable) for result in self.results]
        return Estimate(*np.fmin.reduce([UNDEFINED, *ratios]).tolist())

    def lowest(self, constraints: str | Rate | None = None) -> Estimate:
        """The lowest rate of any group, which `at_least` limits.

        Args:
            constraints: Another rate to measure, such as `"precision"`. By default, the audit's own.

        Returns:
            Its `value`, and the `low` and `high` ends of its interval.

        Example:
            >>> ff.audit(y_pred=[1, 1, 1, 0], sensitive_features=list("aabb")).lowest("selection_rate").value
            0.5
        """
        return Estimate(*np.fmin.reduce(self._levels(Measure.FLOOR, constraints)).tolist())

    def highest(self, constraints: str | Rate | None = None) -> Estimate:
        """The highest rate or calibration error of any group, which `at_most` limits. It is used as `lowest` is."""
        return Estimate(*np.fmax.reduce(self._levels(Measure.CEILING, constraints)).tolist())

    def _levels(self, measure: Measure, criterion: str | Rate | None) -> list[Estimate]:
        """Unless a criterion is named, they are those of the constraints that have this measure, if any does."""
        own = [result for result in self.results if criterion is None and measure in result.constraint.measures]
        return [result.level(measure, criterion) for result in own or self.results]

    def ratios(self) -> dict[str, Estimate]:
        """Every ratio of decisions that can be measured."""
        names = [name for name in self.criteria if Constraint(name).kind(self.target) is DECISIONS]
        if self.target.assumed:  # only the favourable outcome then says which rates are meant
            names = [name for name in names if name == PARITY and self.favorable is not None]
        return {str(name): self.ratio(name) for name in names}
