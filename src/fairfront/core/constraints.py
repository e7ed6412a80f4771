"""A criterion names rates, and a constraint asks that they be equal among some groups."""

from dataclasses import dataclass

import numpy as np

from fairfront.core.rates import FN, FP, RATES, TN, TP, UNLABELLED_NO, UNLABELLED_YES, Rate
from fairfront.core.target import Target
from fairfront.errors import check_choice

# To add a criterion, add a row. The audit, every method, selection and the report follow.
CRITERIA = {
    "equalized_odds": ["tpr", "fpr"],
    "demographic_parity": ["selection_rate"],
    "true_positive_rate_parity": ["tpr"],
    "false_positive_rate_parity": ["fpr"],
}

_SWAP_LABELS = np.array([TP, FN, FP, TN, UNLABELLED_YES, UNLABELLED_NO])


@dataclass(frozen=True)
class Constraint:
    criterion: str
    strata: tuple[tuple[int, ...], ...] | None = None
    """The sets of groups, by position, within which rates are compared. By default, one set of all groups."""

    def __post_init__(self) -> None:
        check_choice("constraints", self.criterion, CRITERIA)

    @property
    def rates(self) -> list[Rate]:
        return [RATES[name] for name in CRITERIA[self.criterion]]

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

    def check(self, target: Target) -> "Constraint":
        if self.needs_positive:
            target.require_positive(self.criterion)
        return self

    def compared(self, groups: int) -> np.ndarray:
        """Strata by the groups in each."""
        return np.arange(groups)[None] if self.strata is None else np.array(self.strata)
