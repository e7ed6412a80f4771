"""A criterion names rates. A constraint asks that they be alike among the groups of one attribute."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from difflib import get_close_matches
from typing import NamedTuple, TypeAlias

import numpy as np

from fairfront.core.outcomes import CUTOFFS, DECISIONS, LOSSES, VALUES, OutcomeKind
from fairfront.core.rates import FN, FP, RATES, TN, TP, UNLABELLED_NO, UNLABELLED_YES, Rate
from fairfront.core.target import Target
from fairfront.core.types import ColumnName, Label
from fairfront.errors import InputError, check_between, listing


class Criterion(NamedTuple):
    rates: tuple[str, ...]
    kinds: tuple[OutcomeKind, ...] = (DECISIONS,)
    """Its rates are measured on the first of these that the target has."""


# To add a criterion, add a row. The audit, every method, selection and the report follow.
CRITERIA = {
    "equalized_odds": Criterion(("tpr", "fpr")),
    "demographic_parity": Criterion(("selection_rate",)),
    "true_positive_rate_parity": Criterion(("tpr",)),
    "false_positive_rate_parity": Criterion(("fpr",)),
    "predictive_parity": Criterion(("precision",)),
    "error_parity": Criterion(("error_rate",), (DECISIONS, LOSSES)),
    "score_parity": Criterion(("selection_rate",), (CUTOFFS,)),
    "mean_parity": Criterion(("selection_rate",), (VALUES,)),
}
_OTHER_NAMES = {
    "equalized_odds": ["equalised_odds"],
    "demographic_parity": ["statistical_parity", "selection_rate_parity", "predicted_positive_rate_parity"],
    "true_positive_rate_parity": [
        "equal_opportunity",
        "false_negative_rate_parity",
        "recall_parity",
        "tpr_parity",
        "fnr_parity",
    ],
    "false_positive_rate_parity": ["predictive_equality", "true_negative_rate_parity", "fpr_parity", "tnr_parity"],
    "predictive_parity": ["precision_parity", "false_discovery_rate_parity", "ppv_parity", "fdr_parity"],
    "error_parity": ["error_rate_parity", "accuracy_parity"],
}
"""The names that other tools give to a criterion. A rate and its complement have the same gap."""
_CRITERION_NAMED = {name: criterion for criterion, names in _OTHER_NAMES.items() for name in names}
_MISSPELT = 0.9
"""A name this alike, by difflib's ratio, is a slip. Less alike ones may name the opposite error, and get no guess."""
PARITY = "demographic_parity"
"""The criterion whose rates a ratio compares."""

_SWAP_LABELS = np.array([TP, FN, FP, TN, UNLABELLED_YES, UNLABELLED_NO])


@dataclass(frozen=True)
class Constraint:
    """One criterion for one attribute. Pass it, or a list of them, as `constraints`.

    Args:
        criterion: The name of what must be alike, such as `"demographic_parity"`.
        on: An attribute of `sensitive_features`, or a list of them for their intersections. By default, all.
        reference: A group that each other is compared with. A ratio then counts only shortfalls.
        within: A column of `sensitive_features` whose values are compared apart.
        max_gap: The largest gap allowed.
        min_ratio: The least ratio allowed between groups' rates of the favourable outcome.
        max_unknown: The largest share of the rows, and of their weight, that may be in no group. Past it, the
            tolerance is not met.

    Example:
        >>> people = pd.DataFrame({"sex": list("FFFFMMMM"), "age": ["young", "old"] * 4})
        >>> policy = [ff.Constraint("demographic_parity", on=column) for column in people]
        >>> result = ff.audit(y_pred=[1, 0, 0, 0, 1, 1, 1, 0], sensitive_features=people, constraints=policy)
        >>> result[0].gap().value, result[1].gap().value
        (0.5, 0.5)
    """

    criterion: str
    _: KW_ONLY
    on: ColumnName | Sequence[ColumnName] | None = None
    reference: Label | Sequence[Label] | None = None
    within: ColumnName | None = None
    max_gap: float | None = None
    min_ratio: float | None = None
    max_unknown: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "criterion", _criterion(self.criterion))
        if self.max_gap is not None:
            are_shares = all(kind.is_share for kind in CRITERIA[self.criterion].kinds)
            check_between("max_gap", self.max_gap, 0, 1 if are_shares else np.inf, closed=True)
        if self.min_ratio is not None:
            check_between("min_ratio", self.min_ratio, 0, 1, closed=True)
            if self.criterion != PARITY:
                raise InputError(f'min_ratio needs constraints="{PARITY}", not {self.criterion!r}.')
        if self.max_unknown is not None:
            check_between("max_unknown", self.max_unknown, 0, 1, closed=True)
        if isinstance(self.within, list | tuple):
            raise InputError("within= names one column. For several, join them into one.")
        for name in ("on", "reference", "within", "max_gap", "min_ratio", "max_unknown"):
            object.__setattr__(self, name, _frozen(getattr(self, name)))

    @property
    def rates(self) -> list[Rate]:
        return [RATES[name] for name in CRITERIA[self.criterion].rates]

    @property
    def columns(self) -> tuple[ColumnName, ...]:
        """The attributes that `on` names, if any."""
        if self.on is None:
            return ()
        return self.on if isinstance(self.on, tuple) else (self.on,)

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
        denominators = {tuple(rate.denominator) for rate in self.rates}
        return denominators != {tuple(_SWAP_LABELS @ rate.denominator) for rate in self.rates}

    def applies_to(self, target: Target) -> bool:
        return any(kind.applies_to(target) for kind in CRITERIA[self.criterion].kinds)

    def kind(self, target: Target) -> OutcomeKind:
        """The outcomes that the rates are measured on. A criterion that means nothing for the target is refused."""
        for kind in CRITERIA[self.criterion].kinds:
            if kind.applies_to(target):
                return kind
        suited = ", ".join(name for name in CRITERIA if Constraint(name).applies_to(target))
        raise InputError(f"{self.criterion} does not apply to {target.task_words}. The criteria for it are {suited}.")

    def check(self, target: Target, favorable: Label | None = None) -> None:
        """Refuse the constraint if it cannot be read with this target."""
        self.kind(target)
        if self.needs_positive:
            target.require_positive(self.criterion)
        if self.min_ratio is not None and favorable is None:
            raise InputError("min_ratio needs favorable= (--favorable): the outcome that people want.")


def _criterion(name: object) -> str:
    """Our own name for a criterion."""
    words = str(name).strip().lower().replace("-", "_").replace(" ", "_")
    if words in CRITERIA or words in _CRITERION_NAMED:
        return _CRITERION_NAMED.get(words, words)
    close = get_close_matches(words, [*CRITERIA, *_CRITERION_NAMED], n=1, cutoff=_MISSPELT)
    hint = f"Did you mean {close[0]!r}?" if close else f"The choices are {listing(CRITERIA, len(CRITERIA))}."
    raise InputError(f"Unknown constraints {name!r}. {hint}")


def _frozen(value: object) -> object:
    """Lists become tuples and NumPy scalars become Python's, so that a constraint can be hashed and saved."""
    if isinstance(value, list | tuple | np.ndarray):
        return tuple(map(_frozen, value))
    return value.item() if isinstance(value, np.generic) else value


ConstraintsLike: TypeAlias = str | Constraint | Sequence[str | Constraint] | Callable[[str], Sequence[Constraint]]
"""A criterion's name, a `Constraint`, or a list of either. The command line does not know which criterion suits the
labels, and passes a function of that."""


def as_constraints(given: ConstraintsLike | None, default: str) -> list[Constraint]:
    if given is None:
        return [Constraint(default)]
    if callable(given):
        return list(given(default))
    listed = [given] if isinstance(given, str) or not isinstance(given, Sequence) else given
    if not listed:
        raise InputError("constraints is an empty list. Name at least one criterion.")
    return [item if isinstance(item, Constraint) else Constraint(item) for item in listed]


def check_unknown_limits(constraints: Sequence[Constraint]) -> None:
    """Refuse a `max_unknown` that would test nothing, since it only keeps its own tolerance from being met."""
    for constraint in constraints:
        if constraint.max_unknown is not None and not constraint.has_tolerance:
            raise InputError(
                f"max_unknown keeps a tolerance from being met, and a constraint for {constraint.criterion} has none. "
                "Give it max_gap or min_ratio. To limit unknown groups alone, give it max_gap=1."
            )
