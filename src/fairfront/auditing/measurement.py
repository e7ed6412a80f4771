"""The numbers of an audit: rates, the gaps and ratios between them, and whether tolerances hold."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from fairfront.auditing.limit import Limit, worst_excess
from fairfront.auditing.scores import ScoreSummary
from fairfront.core.constraints import CRITERIA, DECISIONS, LOSSES, VALUES, Comparison, Constraint
from fairfront.core.intervals import Estimate, Rates
from fairfront.core.moments import Moments
from fairfront.core.outcomes import Measured
from fairfront.core.target import Binary, Target
from fairfront.errors import InputError

UNDEFINED = Estimate(np.nan, np.nan, np.nan)


@dataclass(frozen=True, eq=False, repr=False)
class Measurement:
    """The sums for one constraint, and through `others` for all of a policy."""

    target: Target
    comparison: Comparison
    measured: dict[str, Measured]
    """By kind of outcome."""
    scores: ScoreSummary | None = None
    left_out: tuple[list[Any], Moments] | None = None
    """The groups that were too small to compare."""
    confidence: float = 0.95
    one_sided: bool = False
    """`passed` tests a one-sided bound, as `select` does, and not the end of the interval."""
    trusting: bool = False
    """`passed` tests the estimates, and no bound."""
    missing_group: int = 0
    missing_label: int = 0
    missing_decision: int = 0
    notes: list[str] = field(default_factory=list)
    others: tuple[Self, ...] = ()
    """The parts for the constraints after the first."""
    periods: Mapping[Any, Self] = field(default_factory=dict)
    label: str | None = None
    """The name of the labels' column."""
    rule: str = ""
    """Where scores were cut, if the audit cut them."""

    @cached_property
    def parts(self) -> list[Self]:
        if not self.others:
            return [self]
        return [
            replace(part, others=(), periods={name: period.parts[place] for name, period in self.periods.items()})
            for place, part in enumerate((self, *self.others))
        ]

    def __getitem__(self, position: int) -> Self:
        return self.parts[position]

    def __len__(self) -> int:
        return 1 + len(self.others)

    @property
    def one_per_attribute(self) -> list[Self]:
        """One part for each way of forming groups."""
        return list({part.comparison.offset: part for part in self.parts}.values())

    @property
    def groups(self) -> list[Any]:
        """The groups' names. With several constraints, those of the first."""
        return self.comparison.groups

    @property
    def constraint(self) -> Constraint:
        return self.comparison.constraint

    @property
    def policy(self) -> list[Constraint]:
        return [part.constraint for part in self.parts]

    @property
    def constraints(self) -> Any:
        """The criterion's name; or the constraints, if a name does not say all."""
        return self.constraint.criterion if self.policy == [Constraint(self.constraint.criterion)] else self.policy

    @property
    def favorable(self) -> Any:
        return self.comparison.favorable

    @property
    def favors_positive(self) -> bool:
        """False only where the favourable outcome is known to be a binary label's negative one."""
        return self.favorable is None or self.target.favored(self.favorable)[1]

    @property
    def pos_label(self) -> Any:
        return self.target.pos_label if isinstance(self.target, Binary) else None

    @property
    def moments(self) -> Moments:
        """Of the decisions, or else of the predicted numbers."""
        return self.measured[DECISIONS if DECISIONS in self.measured else VALUES].moments

    @property
    def rows(self) -> int:
        """How many rows were measured."""
        return int(self.moments.sizes[-1])

    @property
    def accuracy(self) -> float:
        """Over all labelled rows. NaN without labels or decisions."""
        return self.moments.accuracy if DECISIONS in self.measured else np.nan

    @property
    def has_labels(self) -> bool:
        return bool(self.moments.label_shares.sum() > 0)

    @property
    def passed(self) -> bool | None:
        """Whether every constraint's tolerance is shown to hold, in every period. None if there is no tolerance."""
        if not any(part.constraint.has_tolerance for part in self.parts):
            return None
        if not self.is_measurable or not all(period.passed for period in self.periods.values()):
            return False
        return worst_excess(self.limits(), self.risk) <= 0

    @property
    def risk(self) -> float | None:
        """The chance that `passed` is wrongly true, if it is bounded."""
        return None if self.trusting else (1 - self.confidence) / (1 if self.one_sided else 2)

    def trusting_estimates(self) -> Self:
        """The same audit, which passes if its estimates are within the tolerances."""
        others = tuple(part.trusting_estimates() for part in self.others)
        periods = {name: period.trusting_estimates() for name, period in self.periods.items()}
        return replace(self, trusting=True, others=others, periods=periods)

    @property
    def is_measurable(self) -> bool:
        """A recent period may have no labels yet."""
        return self.has_labels or not any(part.constraint.needs_labels for part in self.parts)

    @property
    def criteria(self) -> list[str]:
        """The criteria that can be measured with what is known."""
        return [
            name
            for name in CRITERIA
            if (constraint := Constraint(name)).kind(self.target) in self.measured
            and (self.has_labels or not constraint.needs_labels)
            and not (self.target.assumed and constraint.needs_positive)
        ]

    def cell_rates(self, criterion: str | None = None) -> Rates:
        """Those that a criterion compares among the first part's groups."""
        constraint = self.constraint if criterion is None else Constraint(criterion)
        constraint.check(self.target, self.favorable)
        if constraint.needs_labels and not self.has_labels:
            instead = "demographic_parity" if DECISIONS in self.measured else "score_parity"
            raise InputError(
                f"{constraint.criterion} needs true labels, of rows with either decision. Without them, use "
                f'constraints="{instead}" (--constraints {instead}).'
            )
        if (kind := constraint.kind(self.target)) not in self.measured:
            needed = "decisions: y_pred=, or y_score= and threshold=" if kind == DECISIONS else "scores (y_score=)"
            raise InputError(f"{constraint.criterion} was not measured. Name it in constraints=. It needs {needed}.")
        measured = self.measured[kind]
        rates = measured.moments.rates(constraint.rates, self.comparison)
        return rates.as_losses(measured.unit) if kind == LOSSES else rates

    def gap_unit(self, criterion: str) -> float:
        """What a gap of 1 in a share is like: for losses, the labels' variance."""
        return self.measured[LOSSES].unit if Constraint(criterion).kind(self.target) == LOSSES else 1.0

    def favorable_rates(self, favorable: Any) -> Rates:
        outcome, as_it_is = self.target.favored(favorable)
        strata = len(self.comparison.places)
        rates = self.cell_rates("demographic_parity").lines(slice(outcome * strata, (outcome + 1) * strata))
        return rates if as_it_is else rates.complement()

    def limits(
        self, max_gap: float | None = None, min_ratio: float | None = None, favorable: Any = None
    ) -> list[Limit]:
        """This tolerance for every constraint; or else their own; or with none at all, each one's gap."""
        limits, favorable = [], self.favorable if favorable is None else favorable
        stated, own = max_gap is not None or min_ratio is not None, any(p.constraint.has_tolerance for p in self.parts)
        for part in self.parts:
            gap, ratio = (max_gap, min_ratio) if stated else (part.constraint.max_gap, part.constraint.min_ratio)
            comparison = replace(part.comparison, favorable=favorable)
            if gap is not None or not (stated or own):
                limits.append(Limit(comparison, part.cell_rates(), gap, unit=part.gap_unit(part.constraint.criterion)))
            if ratio is not None:
                limits.append(Limit(comparison, part.favorable_rates(favorable), min_ratio=ratio))
        return limits

    def gap(self, constraints: str | None = None) -> Estimate:
        """The largest group rate less the smallest, or the largest distance from the reference.

        Where a criterion has several rates, classes, cut-offs or strata, it is the largest of their gaps.

        Args:
            constraints: The name of another criterion to measure. By default, the audit's own.

        Returns:
            Its `value`, and the `low` and `high` ends of its interval.
        """
        gaps = [
            p.cell_rates(constraints).gap_estimate(self.confidence, len(self), p.comparison.brackets)
            for p in self.parts
        ]
        return Estimate(*np.fmax.reduce(gaps).tolist())

    def ratio(self, constraints: str | None = None, *, favorable: Any = None) -> Estimate:
        """The least group rate over the greatest, or over the reference's; NaN for a model that predicts one class.

        Args:
            constraints: The name of another criterion to measure. By default, the audit's own.
            favorable: For demographic parity, the outcome whose rates are compared. By default, the audit's
                favourable outcome, or else the positive label.

        Returns:
            Its `value`, and the `low` and `high` ends of its interval.
        """
        ratios, favorable = [], self.favorable if favorable is None else favorable
        for part in self.parts:
            constraint = Constraint(constraints or part.constraint.criterion)
            if favorable is not None and constraint.criterion == "demographic_parity":
                rates = part.favorable_rates(favorable)
            else:
                self.target.require_positive("A ratio")
                rates = part.cell_rates(constraints)
            if constraint.kind(self.target) in (DECISIONS, LOSSES) and not part.decides_alike:
                ratios.append(rates.ratio_estimate(self.confidence, len(self), part.comparison.brackets))
        return Estimate(*np.fmin.reduce([UNDEFINED, *ratios]).tolist())

    def ratios(self) -> dict[str, Estimate]:
        """Every ratio of decisions that can be measured."""
        names = [name for name in self.criteria if Constraint(name).kind(self.target) == DECISIONS]
        if self.target.assumed:
            names = ["demographic_parity"] * bool(names and self.favorable is not None)
        return {name: self.ratio(name) for name in names}

    @property
    def decides_alike(self) -> bool:
        return DECISIONS in self.measured and self.moments.is_constant
