"""A criterion names rates. A constraint asks that they be alike among the groups of one attribute."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np

from fairfront.core.rates import FN, FP, RATES, TN, TP, UNLABELLED_NO, UNLABELLED_YES, Rate
from fairfront.core.target import Binary, Number, Target
from fairfront.errors import InputError, check_between, check_choice

# What a rate can be a mean of: decisions, a score's side of each cut-off, standardised scores, or losses.
DECISIONS, CUTOFFS, VALUES, LOSSES = KINDS = "decisions", "cutoffs", "values", "losses"


class Criterion(NamedTuple):
    rates: list[str]
    of_labels: str = DECISIONS
    of_numbers: str | None = None
    """The outcomes that its rates are measured on, for a classifier and for a regressor."""


# To add a criterion, add a row. The audit, every method, selection and the report follow.
CRITERIA = {
    "equalized_odds": Criterion(["tpr", "fpr"]),
    "demographic_parity": Criterion(["selection_rate"]),
    "true_positive_rate_parity": Criterion(["tpr"]),
    "false_positive_rate_parity": Criterion(["fpr"]),
    "predictive_parity": Criterion(["precision"]),
    "error_parity": Criterion(["error_rate"], DECISIONS, LOSSES),
    "score_parity": Criterion(["selection_rate"], CUTOFFS, CUTOFFS),
    "mean_parity": Criterion(["selection_rate"], VALUES, VALUES),
}

_SWAP_LABELS = np.array([TP, FN, FP, TN, UNLABELLED_YES, UNLABELLED_NO])


@dataclass(frozen=True)
class Constraint:
    """One criterion for one attribute. Pass it, or a list of them, as `constraints`.

    Args:
        criterion: The name of what must be alike, such as `"demographic_parity"`.
        on: A column of `sensitive_features`, or a list of columns for their intersections. By default, all.
        reference: A group that each other is compared with. A ratio then counts only shortfalls.
        within: A column of `sensitive_features` whose values are compared apart.
        max_gap: The largest gap allowed.
        min_ratio: The least ratio allowed between groups' rates of the favourable outcome.

    Example:
        >>> people = pd.DataFrame({"sex": list("FFFFMMMM"), "age": ["young", "old"] * 4})
        >>> policy = [ff.Constraint("demographic_parity", on=column) for column in people]
        >>> result = ff.audit(y_pred=[1, 0, 0, 0, 1, 1, 1, 0], sensitive_features=people, constraints=policy)
        >>> result[0].gap().value, result[1].gap().value
        (0.5, 0.5)
    """

    criterion: str
    _: KW_ONLY
    on: Any = None
    reference: Any = None
    within: Any = None
    max_gap: float | None = None
    min_ratio: float | None = None

    def __post_init__(self) -> None:
        check_choice("constraints", self.criterion, CRITERIA)
        for name in ("on", "reference"):
            if isinstance(value := getattr(self, name), list):
                object.__setattr__(self, name, tuple(value))
        if self.max_gap is not None:
            unbounded = CRITERIA[self.criterion].of_numbers in (VALUES, LOSSES)
            check_between("max_gap", self.max_gap, 0, np.inf if unbounded else 1, closed=True)
        if self.min_ratio is not None:
            check_between("min_ratio", self.min_ratio, 0, 1, closed=True)
            if self.criterion != "demographic_parity":
                raise InputError(f'min_ratio needs constraints="demographic_parity", not {self.criterion!r}.')

    @property
    def rates(self) -> list[Rate]:
        return [RATES[name] for name in CRITERIA[self.criterion].rates]

    @property
    def columns(self) -> list[Any] | None:
        return None if self.on is None else list(self.on) if isinstance(self.on, tuple) else [self.on]

    @property
    def has_tolerance(self) -> bool:
        return self.max_gap is not None or self.min_ratio is not None

    @property
    def words(self) -> str:
        return self.criterion.replace("_", " ").replace(" positive", "-positive")

    @property
    def needs_labels(self) -> bool:
        return any(rate.needs_labels for rate in self.rates)

    @property
    def needs_positive(self) -> bool:
        """Whether swapping the labels would change the gap, as it does if the rates are then over other rows."""
        over = {tuple(rate.denominator) for rate in self.rates}
        return over != {tuple(_SWAP_LABELS @ rate.denominator) for rate in self.rates}

    def kind(self, target: Target) -> str | None:
        """The outcomes that it is measured on, or None if it means nothing for this target."""
        criterion = CRITERIA[self.criterion]
        if isinstance(target, Number):
            return criterion.of_numbers
        return criterion.of_labels if isinstance(target, Binary) or criterion.of_labels == DECISIONS else None

    def check(self, target: Target, favorable: Any = None) -> None:
        if self.kind(target) is None:
            suited = [name for name in CRITERIA if Constraint(name).kind(target)]
            task = "a regression" if isinstance(target, Number) else "several classes"
            raise InputError(f"{self.criterion} does not apply to {task}. The criteria for it are {', '.join(suited)}.")
        if self.needs_positive:
            target.require_positive(self.criterion)
        if self.min_ratio is not None and favorable is None:
            raise InputError("min_ratio needs favorable= (--favorable): the outcome that people want.")


def as_constraints(given: Any, default: str) -> list[Constraint]:
    """From the user's `constraints`: a name, a `Constraint`, a list of either, or None.

    The command line does not know which criterion suits the labels, and passes a function of that.
    """
    given = given(default) if callable(given) else given
    listed = list(given) if isinstance(given, list | tuple) else [default if given is None else given]
    if not listed:
        raise InputError("constraints is an empty list. Name at least one criterion.")
    return [item if isinstance(item, Constraint) else Constraint(item) for item in listed]


@dataclass(frozen=True)
class Comparison:
    """A constraint, with the groups that the rows turned out to have."""

    constraint: Constraint
    attribute: str
    groups: list[Any]
    """Its cells: the attribute's groups, or each of them within each stratum."""
    places: list[list[int]]
    """For each stratum, the position in `groups` of each of the attribute's groups; -1 where it has no rows."""
    reference: int | None = None
    """The reference group's position within a stratum."""
    offset: int = 0
    """Where `groups` start among those of all the constraints."""
    brackets: bool = False
    """The strata are two estimates of the same rates, between which the truth should lie."""
    favorable: Any = None

    @property
    def pairs(self) -> np.ndarray:
        """Strata by groups by groups: whether the first is compared with the second."""
        present = np.array(self.places) >= 0
        pairs = present[:, :, None] & present[:, None] & ~np.eye(present.shape[1], dtype=bool)
        return pairs if self.reference is None else pairs & (np.arange(present.shape[1]) == self.reference)

    @property
    def is_plain(self) -> bool:
        return self.constraint.on is None and self.constraint.within is None and self.reference is None

    @property
    def own_groups(self) -> list[Any]:
        """`groups`, without any second estimates of them."""
        return self.groups[: len(self.groups) // 2] if self.brackets else self.groups

    @property
    def reference_name(self) -> str:
        if (reference := self.constraint.reference) is None:
            return ""
        return " & ".join(map(str, reference)) if isinstance(reference, tuple) else str(reference)

    @property
    def against(self) -> str:
        return "" if self.constraint.reference is None else f" against {self.reference_name}"

    @property
    def within(self) -> str:
        return "" if self.constraint.within is None else f" within {self.constraint.within}"

    def group_at(self, line: int, place: int) -> Any:
        """The name of a cell in `Moments.rates`."""
        return self.groups[self.places[line % len(self.places)][place]]

    def describe(self) -> str:
        words, count = self.constraint.words, len(self.places[0])
        if self.is_plain:
            return f"{words} " + ("between {} and {}".format(*self.groups) if count == 2 else f"among {count} groups")
        return f"{words} by {self.attribute}{self.against}{self.within}"
