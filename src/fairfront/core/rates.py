"""A rate is a ratio of two weighted sums of per-row terms.

With `y` a row's label and `d` its outcome, the six terms are `(1-y)(1-d)`, `(1-y)d`, `y(1-d)` and `yd`,
and `1-d` and `d` for a row with no label. Decisions as `d` give the metric, and probabilities or
smoothed decisions give the loss. With a predicted number as `d`, the selection rate is its mean.
"""

from typing import NamedTuple

import numpy as np

TERMS = 6
TN, FP, FN, TP, UNLABELLED_NO, UNLABELLED_YES = np.eye(TERMS)
LABELLED, UNLABELLED = TN + FP + FN + TP, UNLABELLED_NO + UNLABELLED_YES


class RateTerms(NamedTuple):
    """A rate's name in a sentence, and the terms that its two sums count."""

    words: str
    numerator: np.ndarray
    denominator: np.ndarray

    def __reduce__(self) -> tuple[object, ...]:
        """The usual rates are known by their identity, which a pickle or a copy must keep."""
        name = next((name for name, usual in RATES.items() if usual is self), None)
        return (RateTerms, tuple(self)) if name is None else (_usual_rate, (name,))

    @property
    def needs_labels(self) -> bool:
        return not self.denominator @ UNLABELLED

    @property
    def is_among_positive_decisions(self) -> bool:
        return not self.denominator @ (TN + FN + UNLABELLED_NO)

    @property
    def parts(self) -> np.ndarray:
        """Shape (terms, 2): the numerator and the denominator."""
        return np.column_stack([self.numerator, self.denominator])


RATES = {
    "selection_rate": RateTerms("selection rate", FP + TP + UNLABELLED_YES, LABELLED + UNLABELLED),
    "tpr": RateTerms("true-positive rate", TP, TP + FN),
    "fpr": RateTerms("false-positive rate", FP, FP + TN),
    "precision": RateTerms("precision", TP, TP + FP),
    "accuracy": RateTerms("accuracy", TP + TN, LABELLED),
    "error_rate": RateTerms("error rate", FP + FN, LABELLED),
    "fnr": RateTerms("false-negative rate", FN, TP + FN),
    "tnr": RateTerms("true-negative rate", TN, FP + TN),
    "false_discovery_rate": RateTerms("false-discovery rate", FP, TP + FP),
    "false_omission_rate": RateTerms("false-omission rate", FN, TN + FN),
    "negative_predictive_value": RateTerms("negative predictive value", TN, TN + FN),
    "share_positive": RateTerms("share of positive labels", TP + FN, LABELLED),
}


def _usual_rate(name: str) -> RateTerms:
    return RATES[name]


def quotient(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From numerators and denominators on the last axis, the rates and their derivatives in both.

    The derivatives give a loss its gradient and a bound its variance. All are zero where there are no rows.
    """
    slopes = np.empty(sums.shape)
    slopes[..., 0] = 1 / np.where(sums[..., 1] > 0, sums[..., 1], np.inf)
    rates = sums[..., 0] / np.where(sums[..., 1] > 0, sums[..., 1], np.inf)
    slopes[..., 1] = -rates * slopes[..., 0]
    return rates, slopes
