"""One tolerance on one constraint's rates, and its verdict. A gate and a certificate make the same test."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from fairfront.core.cells import NARROWEST
from fairfront.core.constraints import Constraint
from fairfront.core.intervals import Estimate
from fairfront.core.outcomes import OutcomeKind
from fairfront.core.pairs import Contrast, End, Measure
from fairfront.core.policy import Comparison
from fairfront.core.types import Label
from fairfront.errors import InputError

Verdict: TypeAlias = Literal["met", "inconclusive", "breached"]
VERDICTS: tuple[Verdict, ...] = ("met", "inconclusive", "breached")
"""From the best to the worst."""
_ROUNDING = 1e-12
"""A figure that equals its tolerance may be computed past it by this share."""


def worst_verdict(verdicts: Iterable[Verdict | None]) -> Verdict | None:
    """None if nothing was tested."""
    return max((verdict for verdict in verdicts if verdict is not None), key=VERDICTS.index, default=None)


class Cause(Enum):
    """Why a tolerance cannot be shown to hold, whatever the figures are."""

    UNCOMPARED_STRATA = auto()
    """They have one group only, or lack the reference."""
    EMPTY_GROUPS = auto()
    """They have no rows to measure a rate on."""
    NO_SLOPE = auto()
    """Their probabilities give a weighted mean of a rate, and no slope estimate."""
    SELECTIVE_LABELS = auto()
    """In these groups, labels are known after one decision only."""
    UNKNOWN_GROUPS = auto()
    """More rows are in no group than `max_unknown` allows."""


class Obstacle(NamedTuple):
    cause: Cause
    strata: tuple[Label | None, ...] = ()
    groups: tuple[int, ...] = ()
    """Positions among the partition's groups."""


@dataclass(frozen=True)
class Tolerance:
    """A bound on every gap or ratio, and on every level. Where it states none, the constraints' own hold."""

    max_gap: float | None = None
    min_ratio: float | None = None
    confidence: float | None = 0.95
    """None trusts the estimates."""
    favorable: Label | None = None
    at_least: float | None = None
    at_most: float | None = None

    @property
    def stated(self) -> dict[Measure, float]:
        each = {measure: getattr(self, measure.option) for measure in Measure}
        return {measure: bound for measure, bound in each.items() if bound is not None}

    @property
    def is_stated(self) -> bool:
        return bool(self.stated)

    def on(self, constraint: Constraint) -> Constraint:
        """The constraint under it. A gap or a ratio replaces no floor or ceiling, and a level replaces only its own."""
        changes: dict[str, float | None] = {}
        if constraint.compares_groups and (self.max_gap is not None or self.min_ratio is not None):
            changes = {"max_gap": self.max_gap, "min_ratio": self.min_ratio}
        for measure, bound in self.stated.items():
            if measure.is_level and measure in constraint.measures:
                changes[measure.option] = bound
        return replace(constraint, **changes) if changes else constraint  # type: ignore[arg-type]

    def check_applies(self, constraints: Sequence[Constraint]) -> None:
        """Refuse a bound that no constraint would be tested for."""
        asked = [self.on(constraint) for constraint in constraints]
        for measure in self.stated:
            if not any(measure in constraint.tolerances for constraint in asked):
                own = " or ".join(dict.fromkeys(each.option for one in constraints for each in one.measures))
                raise InputError(
                    f"None of the constraints is limited by {measure.option}. Give {own}, or name a constraint that it "
                    f"suits (--constraints). To limit a rate in an unusual way, state {measure.option} in "
                    "the Constraint itself (in a --policy)."
                )

    @property
    def alpha(self) -> float | None:
        """The chance that a tolerance is wrongly found to be met."""
        return None if self.confidence is None else 1 - self.confidence


@dataclass(frozen=True, eq=False)
class Limit:
    """Unfairness is the figure, or its negative if higher is fairer. `alpha` asks for a one-sided bound on it."""

    comparison: Comparison
    constraint: Constraint
    """The one whose rates these are. For an audit's other figures, it is not the comparison's."""
    kind: OutcomeKind
    contrast: Contrast
    """The figure as it is shown."""
    tested: Contrast
    """The same, allowing for decisions that are missing."""
    tolerance: float | None = None
    obstacles: tuple[Obstacle, ...] = ()
    unit: float = 1.0
    """The gap in these rates that is as large as one of 1 in a share."""
    confidence: float = 0.95
    family: int = 1
    """The number of constraints that share the error rate of the interval's near end."""

    @property
    def measure(self) -> Measure:
        return self.contrast.measure

    @property
    def allowed(self) -> float:
        """The most unfairness."""
        if self.tolerance is None:
            return self.contrast.parity
        return -self.tolerance if self.measure.higher_is_fairer else self.tolerance

    @property
    def width(self) -> float:
        """How much unfairness the tolerance allows beyond parity."""
        if self.tolerance is None:
            return self.unit
        return max(self.allowed - self.contrast.parity, NARROWEST * self.unit)

    def estimate(self) -> Estimate:
        """The gap or ratio, with its interval."""
        return self.contrast.estimate(self.confidence, self.family)

    def unfairness(self, alpha: float | None = None) -> float:
        """As it is tested. It is infinite if no pair can be measured."""
        worst = self.tested.worst(alpha).unfairness
        return np.inf if np.isnan(worst) else worst

    def bound(self, alpha: float | None) -> float:
        """The figure that is compared with the tolerance."""
        return abs(self.unfairness(alpha))

    def excess(self, alpha: float | None = None) -> float:
        """How far it is past the tolerance, as a share of what that allows."""
        return (self.unfairness(alpha) - self.allowed) / self.width

    def is_met(self, alpha: float | None) -> bool:
        return not self.obstacles and self.excess(alpha) <= _ROUNDING

    def verdict(self, alpha: float | None, error_share: float = 1.0) -> Verdict | None:
        """It is met if the far bound is within the tolerance, and breached if the near end of the interval is past it.

        Args:
            alpha: None trusts the estimate.
            error_share: This test's share of the chance of a false breach, where periods are tested too.
        """
        if self.tolerance is None:
            return None
        if self.is_met(alpha):
            return "met"
        near_alpha = None if alpha is None else error_share * self.tested.near_alpha(1 - alpha, self.family)
        near_excess = (self.tested.worst(near_alpha, End.NEAR).unfairness - self.allowed) / self.width
        return "breached" if near_excess > _ROUNDING else "inconclusive"

    def testing(self, contrast: Contrast) -> "Limit":
        return replace(self, tested=contrast)

    def without_small(self) -> "Limit":
        """With the groups whose rates are mostly noise left out of the test."""
        return self.testing(self.tested.without_small())

    def with_more_rows(self, factor: float) -> "Limit":
        """The test as it would go if `factor` times the rows gave the same figures."""
        return self.testing(replace(self.tested, rates=self.tested.rates.with_more_rows(factor)))


def worst_excess(limits: Iterable[Limit], alpha: float | None = None) -> float:
    return max(limit.excess(alpha) for limit in limits)


def all_met(limits: Iterable[Limit], alpha: float | None) -> bool:
    return all(limit.is_met(alpha) for limit in limits)
