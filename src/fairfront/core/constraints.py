"""A constraint asks that a criterion's rates be alike among the groups of one attribute, or keep to a level in each."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property
from typing import TypeAlias

import numpy as np

from fairfront.core.criteria import CRITERIA, PARITY, SHOWN_CRITERIA, Criterion, Rate, criterion_named
from fairfront.core.outcomes import CALIBRATION, DECISIONS, OutcomeKind
from fairfront.core.pairs import Measure
from fairfront.core.rates import FN, FP, TN, TP, UNLABELLED_NO, UNLABELLED_YES, RateTerms
from fairfront.core.target import Target
from fairfront.core.types import ColumnName, Label
from fairfront.errors import InputError, check_between

_SWAP_LABELS = np.array([TP, FN, FP, TN, UNLABELLED_YES, UNLABELLED_NO])
NEEDS_FAVORABLE = "min_ratio needs favorable= (--favorable): the outcome that people want."


@dataclass(frozen=True)
class Constraint:
    """One criterion for one attribute. Pass it, or a list of them, as `constraints`.

    Args:
        criterion: The name of what must be alike, such as `"demographic_parity"`; that of a rate that must keep to a
            level, such as `"true_positive_rate"`; or a `Rate` of your own.
        on: An attribute of `sensitive_features`, or a list of them for their intersections. By default, all.
        reference: A group that each other is compared with. A ratio of demographic parity then counts only shortfalls.
        within: A column of `sensitive_features` whose values are compared apart.
        max_gap: The largest gap allowed.
        min_ratio: The least ratio allowed between groups' rates or means. For demographic parity, they are the rates
            of the favourable outcome.
        at_least, at_most: A floor or a ceiling on the rate, in every group.
        max_unknown: The largest share of the rows, and of their weight, that may be in no group. Past it, the
            tolerance is not met.

    Example:
        >>> people = pd.DataFrame({"sex": list("FFFFMMMM"), "age": ["young", "old"] * 4})
        >>> policy = [ff.Constraint("demographic_parity", on=column) for column in people]
        >>> result = ff.audit(y_pred=[1, 0, 0, 0, 1, 1, 1, 0], sensitive_features=people, constraints=policy)
        >>> result[0].gap().value, result[1].gap().value
        (0.5, 0.5)
    """

    criterion: str | Rate
    _: KW_ONLY
    on: ColumnName | Sequence[ColumnName] | None = None
    reference: Label | Sequence[Label] | None = None
    within: ColumnName | None = None
    max_gap: float | None = None
    min_ratio: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    max_unknown: float | None = None

    def __post_init__(self) -> None:
        for name in [each.name for each in fields(self)]:
            object.__setattr__(self, name, _frozen(getattr(self, name)))
        if not isinstance(self.criterion, Rate):
            object.__setattr__(self, "criterion", criterion_named(self.criterion))
        are_shares = all(kind.is_share for kind in self.definition.kinds)
        for measure, tolerance in self.tolerances.items():
            most = 1 if are_shares or measure is not Measure.GAP else np.inf
            check_between(measure.option, tolerance, 0, most, closed=True)
            self._check_measure(measure)
        if self.at_least is not None and self.at_most is not None and self.at_least > self.at_most:
            raise InputError(f"No rate can be at least {self.at_least:g} and at most {self.at_most:g}.")
        if self.max_unknown is not None:
            check_between("max_unknown", self.max_unknown, 0, 1, closed=True)
        if isinstance(self.within, tuple):
            raise InputError("within= names one column. For several, join them into one.")
        if self.reference is not None and not self.compares_groups:
            raise InputError(f"{self.criterion} is held to a level in each group, so it takes no reference.")

    def _check_measure(self, measure: Measure) -> None:
        rates, kinds, usual, _ = self.definition
        if usual.is_level and (len(rates) > 1 or kinds == (CALIBRATION,)):
            if measure is not usual:
                raise InputError(f"{self.criterion} takes {usual.option}, and no {measure.option}.")
        elif measure.is_level and (len(rates) > 1 or kinds != (DECISIONS,)):
            raise InputError(
                f"{measure.option} limits one rate of decisions, such as true_positive_rate or error_rate, and "
                f"{self.criterion} is none. Give each rate a Constraint of its own."
            )
        elif measure is Measure.RATIO and not all(kind.has_ratio for kind in kinds):
            raise InputError(f"{self.criterion} has no ratio. Use max_gap, or min_ratio with mean_parity.")

    @cached_property
    def definition(self) -> Criterion:
        return Criterion((self.criterion.terms,)) if isinstance(self.criterion, Rate) else CRITERIA[self.criterion]

    @property
    def rates(self) -> list[RateTerms]:
        return list(self.definition.rates)

    @cached_property
    def tolerances(self) -> dict[Measure, float]:
        stated = {measure: getattr(self, measure.option) for measure in Measure}
        return {measure: tolerance for measure, tolerance in stated.items() if tolerance is not None}

    @property
    def measures(self) -> list[Measure]:
        """Those that have a tolerance, or else the criterion's own."""
        return list(self.tolerances) or [self.definition.measure]

    @property
    def has_level(self) -> bool:
        return self.definition.measure.is_level or any(measure.is_level for measure in self.tolerances)

    @property
    def compares_groups(self) -> bool:
        is_parity = not isinstance(self.criterion, Rate) and not self.definition.measure.is_level
        return is_parity or not all(measure.is_level for measure in self.measures)

    @property
    def columns(self) -> tuple[ColumnName, ...]:
        """The attributes that `on` names, if any."""
        if self.on is None:
            return ()
        return self.on if isinstance(self.on, tuple) else (self.on,)

    @property
    def has_tolerance(self) -> bool:
        return bool(self.tolerances)

    @property
    def words(self) -> str:
        if isinstance(self.criterion, Rate):
            return self.criterion.name
        words = self.criterion.replace("_", " ").replace("worst ", "worst-")
        return words.replace("true ", "true-").replace("false ", "false-")

    @property
    def needs_labels(self) -> bool:
        return any(rate.needs_labels for rate in self.rates)

    @property
    def needs_positive(self) -> bool:
        """Whether swapping the labels would change a figure. A gap changes only if its rates are over other rows."""
        # The ratio of demographic parity is of the favourable outcome, whichever label that is.
        is_gap_only = not self.has_level and (self.min_ratio is None or self.criterion == PARITY)
        sums = [rate.denominator if is_gap_only else rate.parts for rate in self.rates]
        return {own.tobytes() for own in sums} != {(_SWAP_LABELS @ own).tobytes() for own in sums}

    def is_of_favorable(self, measure: Measure, target: Target) -> bool:
        """Whether this measure is of the favourable outcome's rate alone, if that outcome is named."""
        if measure is Measure.RATIO:
            return self.criterion == PARITY
        return measure.is_level and target.outputs > 1 and self.criterion in (PARITY, "selection_rate")

    def applies_to(self, target: Target) -> bool:
        if self.definition.is_binary_only and target.pos_label is None:
            return False
        return any(kind.applies_to(target) for kind in self.definition.kinds)

    def kind(self, target: Target) -> OutcomeKind:
        """The outcomes that the rates are measured on. A criterion that means nothing for the target is refused."""
        if self.applies_to(target):
            return next(kind for kind in self.definition.kinds if kind.applies_to(target))
        names = [*SHOWN_CRITERIA, "worst_group_accuracy"]
        suited = ", ".join(name for name in names if Constraint(name).applies_to(target))
        raise InputError(
            f"{self.criterion} does not apply to {target.task_words}. The criteria for it are {suited}. If the labels "
            "or the model's own settings misstate the task, pass task= (--task)."
        )

    def check(self, target: Target, favorable: Label | None = None) -> None:
        """Refuse the constraint if it cannot be read with this target."""
        self.kind(target)
        if self.needs_positive:
            target.require_positive(str(self.criterion))
        if self.min_ratio is not None and self.criterion == PARITY and favorable is None:
            raise InputError(NEEDS_FAVORABLE)


def _frozen(value: object) -> object:
    """Lists become tuples and NumPy scalars become Python's, so that a constraint can be hashed and saved."""
    if isinstance(value, list | tuple | np.ndarray):
        return tuple(map(_frozen, value))
    return value.item() if isinstance(value, np.generic) else value


ConstraintLike: TypeAlias = str | Rate | Constraint
ConstraintsLike: TypeAlias = ConstraintLike | Sequence[ConstraintLike] | Callable[[str], Sequence[Constraint]]
"""A criterion, a `Constraint`, or a list of either. The command line does not know which criterion suits the labels,
and passes a function of that."""


def as_constraints(given: ConstraintsLike | None, default: str) -> list[Constraint]:
    if given is None:
        return [Constraint(default)]
    if callable(given):
        return list(given(default))
    listed = [given] if isinstance(given, str) or not isinstance(given, Sequence) else given
    if not listed:
        raise InputError("constraints is an empty list. Name at least one criterion.")
    constraints = [item if isinstance(item, Constraint) else Constraint(item) for item in listed]
    if len({each.criterion for each in constraints}) > len({str(each.criterion) for each in constraints}):
        raise InputError("Two different rates have one name. Give each Rate a name of its own.")
    return constraints


def check_unknown_limits(constraints: Sequence[Constraint]) -> None:
    """Refuse a `max_unknown` that would test nothing, since it only keeps its own tolerance from being met."""
    for constraint in constraints:
        if constraint.max_unknown is not None and not constraint.has_tolerance:
            raise InputError(
                f"max_unknown keeps a tolerance from being met, and a constraint for {constraint.criterion} has none. "
                "Give it one, such as max_gap. To limit unknown groups alone, give it max_gap=1."
            )
