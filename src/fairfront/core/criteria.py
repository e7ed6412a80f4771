"""The criteria, and the names that they go by. A criterion names rates, which must be alike or keep to a level."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from fairfront.core.outcomes import CALIBRATION, CUTOFFS, DECISIONS, LOSSES, VALUES, OutcomeKind
from fairfront.core.pairs import Measure
from fairfront.core.rates import FN, FP, RATES, TN, TP, UNLABELLED_NO, UNLABELLED_YES, RateTerms
from fairfront.errors import InputError, check_choice, listing

_CELLS = {"tp": TP, "fp": FP, "fn": FN, "tn": TN}
_WITHOUT_LABEL = {frozenset({"tp", "fp"}): UNLABELLED_YES, frozenset({"fn", "tn"}): UNLABELLED_NO}
"""The cells of each decision, and the term of its rows that have no label."""


@dataclass(frozen=True)
class Rate:
    """Your own ratio of confusion cells, to pass as a constraint's criterion.

    Args:
        name: What tables and sentences call it.
        of: The cells that it counts: any of `"tp"`, `"fp"`, `"fn"` and `"tn"`.
        among: The cells that it is a share of, which include those.

    Example:
        >>> missed = ff.Rate("missed among the cleared", of=["fn"], among=["fn", "tn"])
        >>> ff.audit([1, 0, 0, 0], [0, 0, 0, 1], sensitive_features=list("aabb"), constraints=missed).gap().value
        0.5
    """

    name: str
    _: KW_ONLY
    of: Sequence[str]
    among: Sequence[str]

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError(f"A Rate needs a name, not {self.name!r}.")
        for side in ("of", "among"):
            object.__setattr__(self, side, _cells(getattr(self, side), side))
        if not set(self.of) < set(self.among):
            raise InputError(
                f"{self.name!r} must be a share, so among needs every cell of `of`, and at least one more. To compare "
                'fn / fp, for example, use of=["fn"] and among=["fn", "fp"], which is equal wherever that is.'
            )

    def __str__(self) -> str:
        return self.name

    @property
    def terms(self) -> RateTerms:
        """A rate of decisions alone counts the rows that have no label too."""
        needs_labels = any(len(cells & set(side)) == 1 for cells in _WITHOUT_LABEL for side in (self.of, self.among))

        def total(side: Sequence[str]) -> np.ndarray:
            unlabelled = [term for cells, term in _WITHOUT_LABEL.items() if cells <= set(side) and not needs_labels]
            return np.sum([*(_CELLS[cell] for cell in side), *unlabelled], axis=0)

        return RateTerms(self.name, total(self.of), total(self.among))


def _cells(given: str | Sequence[str], side: str) -> tuple[str, ...]:
    names = [str(name).strip().lower() for name in ([given] if isinstance(given, str) else given or [""])]
    for name in names:
        check_choice(f"cell in {side}", name, _CELLS)
    return tuple(name for name in _CELLS if name in names)


class Criterion(NamedTuple):
    rates: tuple[RateTerms, ...]
    kinds: tuple[OutcomeKind, ...] = (DECISIONS,)
    """Its rates are measured on the first of these that the target has."""
    measure: Measure = Measure.GAP
    """What is measured of them where no tolerance says."""
    is_binary_only: bool = False


def _of(*rates: str, measure: Measure = Measure.GAP, is_binary_only: bool = False) -> Criterion:
    return Criterion(tuple(RATES[name] for name in rates), (DECISIONS,), measure, is_binary_only)


PARITY = "demographic_parity"
"""The criterion whose ratio is of the favourable outcome."""

# To add a criterion, add a row. The audit, every method, selection and the report follow.
SHOWN_CRITERIA = {
    "equalized_odds": _of("tpr", "fpr"),
    PARITY: _of("selection_rate"),
    "true_positive_rate_parity": _of("tpr"),
    "false_positive_rate_parity": _of("fpr"),
    "predictive_parity": _of("precision"),
    "error_parity": Criterion((RATES["error_rate"],), (DECISIONS, LOSSES)),
    "score_parity": Criterion((RATES["selection_rate"],), (CUTOFFS,)),
    "mean_parity": Criterion((RATES["selection_rate"],), (VALUES,)),
}
"""Every audit gives the gaps of these, whichever it was asked for."""
CRITERIA = SHOWN_CRITERIA | {
    # A rate and its complement have the same gap, and different ratios.
    "false_negative_rate_parity": _of("fnr"),
    "true_negative_rate_parity": _of("tnr"),
    "false_discovery_rate_parity": _of("false_discovery_rate"),
    "false_omission_rate_parity": _of("false_omission_rate"),
    "negative_predictive_value_parity": _of("negative_predictive_value"),
    "accuracy_parity": _of("accuracy"),
    "selection_rate": _of("selection_rate", measure=Measure.FLOOR),
    "true_positive_rate": _of("tpr", measure=Measure.FLOOR),
    "false_positive_rate": _of("fpr", measure=Measure.CEILING),
    "false_negative_rate": _of("fnr", measure=Measure.CEILING),
    "true_negative_rate": _of("tnr", measure=Measure.FLOOR),
    "precision": _of("precision", measure=Measure.FLOOR),
    "false_discovery_rate": _of("false_discovery_rate", measure=Measure.CEILING),
    "false_omission_rate": _of("false_omission_rate", measure=Measure.CEILING),
    "negative_predictive_value": _of("negative_predictive_value", measure=Measure.FLOOR),
    # With several classes, these two would be of each class against the rest, which nobody means by a floor on them.
    "accuracy": _of("accuracy", measure=Measure.FLOOR, is_binary_only=True),
    "error_rate": _of("error_rate", measure=Measure.CEILING, is_binary_only=True),
    # With several classes, a true-negative rate is a mean of figures that are at least the others' true-positive rates.
    "worst_group_accuracy": _of("tpr", "tnr", measure=Measure.FLOOR),
    "calibration_error": Criterion((RATES["share_positive"],), (CALIBRATION,), Measure.CEILING, is_binary_only=True),
}

_OTHER_NAMES = {
    "equalized_odds": "equalised_odds",
    PARITY: "statistical_parity disparate_impact impact_parity mean_difference",
    "true_positive_rate_parity": "equal_opportunity",
    "false_positive_rate_parity": "predictive_equality",
    "selection_rate": "predicted_positive_rate pprev",
    "true_positive_rate": "tpr recall recall_score sensitivity",
    "false_positive_rate": "fpr",
    "false_negative_rate": "fnr",
    "true_negative_rate": "tnr specificity",
    "precision": "ppv precision_score positive_predictive_value",
    "false_discovery_rate": "fdr",
    "false_omission_rate": "for",
    "negative_predictive_value": "npv",
    "accuracy": "accuracy_score",
    "error_rate": "zero_one_loss",
}
"""Those of fairlearn, AIF360 and aequitas, without the endings below."""
_NAMED = {name: name for name in CRITERIA} | {
    name: criterion for criterion, names in _OTHER_NAMES.items() for name in names.split()
}
_COMPARING = ("_parity", "_difference", "_ratio", "_disparity")
_WORST = {"_group_min": Measure.FLOOR, "_group_max": Measure.CEILING}
_PARITY_OF = {"selection_rate": PARITY, "precision": "predictive_parity", "error_rate": "error_parity"}
_MISSPELT = 0.9
"""A name this alike, by difflib's ratio, is a slip. Less alike ones may name the opposite error, and get no guess."""


def criterion_named(name: object) -> str:
    """Our own name for a criterion, from any of the usual ones, such as `EqualizedOdds` or `FNR Parity`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\s-]+", "_", str(name).strip()).lower()
    if words in CRITERIA or words in _NAMED:
        return _NAMED.get(words, words)
    for ending in (*_COMPARING, *_WORST):
        stem = _NAMED.get(words.removesuffix(ending))
        if stem is None:
            continue
        if CRITERIA[stem].measure is _WORST.get(ending, Measure.GAP):
            return stem
        parity = _PARITY_OF.get(stem, f"{stem}_parity")
        if ending in _COMPARING and parity in CRITERIA:
            return parity
    close = get_close_matches(words, _NAMED, n=1, cutoff=_MISSPELT)
    hint = f"Did you mean {close[0]!r}?" if close else f"The choices are {listing(CRITERIA, len(CRITERIA))}."
    raise InputError(f"Unknown constraints {name!r}. {hint}")
