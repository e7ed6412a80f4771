"""The oracle's figures for one cell: shares, means, AUCs, calibration, and distances between distributions."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

# Above this, any solver gives the same slopes to well within the tolerance of the comparison.
LEAST_EIGENVALUE_RATIO = 1e-4

RATES_OF = {
    "demographic_parity": ["selection_rate"],
    "equalized_odds": ["tpr", "fpr"],
    "true_positive_rate_parity": ["tpr"],
    "false_positive_rate_parity": ["fpr"],
    "predictive_parity": ["precision"],
    "error_parity": ["error_rate"],
}


@dataclass(frozen=True)
class Share:
    """A weighted share and its effective size. The value is NaN if there are no rows."""

    value: float
    size: float

    def low(self, error_rate):
        """Return the one-sided Clopper-Pearson bound."""
        if self.value <= 0:
            return 0.0
        return betaincinv(self.size * self.value, self.size * (1 - self.value) + 1, error_rate)

    def high(self, error_rate):
        return 1 - self.complement().low(error_rate)

    def complement(self):
        return Share(1 - self.value, self.size)


def event_of(rate, label, decision):
    """Return the event that a rate counts, as ones and zeros, with NaN for the rows that it is not measured on."""
    if rate == "selection_rate":
        return decision
    if rate == "tpr":
        return np.where(label == 1, decision, np.nan)
    if rate == "fpr":
        return np.where(label == 0, decision, np.nan)
    if rate == "precision":
        return np.where(decision == 1, label, np.nan)
    if rate == "error_rate":
        return np.abs(label - decision)
    return 1 - np.abs(label - decision)


def row_weights(cell, weight):
    """Return the weight of each row in a cell's estimates.

    A least-squares slope is a weighted sum of the outcomes too, with some weights below zero. They are NaN where the
    chances barely vary, as the slope then depends on the solver.
    """
    if not cell.is_slope:
        return weight * cell.member
    chances = np.column_stack([cell.member, *cell.rivals])
    weighted = chances * weight[:, None]
    gram = chances.T @ weighted
    eigenvalues = np.linalg.eigvalsh(gram)
    if eigenvalues[0] <= LEAST_EIGENVALUE_RATIO * eigenvalues[-1]:
        return np.full(len(weight), np.nan)
    return weighted @ np.linalg.inv(gram)[:, 0]


def mean(values, weights):
    """Return the weighted mean of the values that are not NaN."""
    known = ~np.isnan(values)
    total = weights[known].sum()
    if total <= 0:
        return np.nan
    return float((weights[known] * values[known]).sum() / total)


def share(event, weights):
    """Measure a share at the lesser of Kish's size and the size that its own variance implies."""
    counts = ~np.isnan(event) & (weights != 0)
    event, weights = event[counts], weights[counts]
    value = mean(event, weights)
    if np.isnan(value):
        return Share(np.nan, 0)
    size = weights.sum() ** 2 / (weights**2).sum()
    if 0 < value < 1:
        variance = ((weights * (event - value)) ** 2).sum() / weights.sum() ** 2
        size = min(size, value * (1 - value) / variance)
    return Share(value, size)


def standard_deviation(values, weights):
    return np.sqrt(mean((values - mean(values, weights)) ** 2, weights))


def distribution(score, weights):
    """Return the share of the weight at or under each distinct score, or None if there is no weight."""
    known = ~np.isnan(score)
    if weights[known].sum() <= 0:
        return None
    places = np.unique(score[known], return_inverse=True)[1]
    return np.cumsum(np.bincount(places, weights[known])) / weights[known].sum()


def auc(score, positive_weights, negative_weights):
    """Return the chance that a positive row outscores a negative one, with a tie as a half."""
    positives = distribution(score, positive_weights)
    negatives = distribution(score, negative_weights)
    if positives is None or negatives is None:
        return np.nan
    beaten = negatives - np.diff(negatives, prepend=0) / 2
    return float(np.diff(positives, prepend=0) @ beaten)


def calibration_error(score, label, weights):
    """Return the mean distance between the mean score and the share of positives, over tenths of the range."""
    counts = ~np.isnan(label) & (weights > 0)
    if not counts.any():
        return np.nan
    tenths = np.minimum(np.floor(10 * score[counts]), 9).astype(int)
    excess = np.bincount(tenths, (weights * (score - label))[counts])
    return float(np.abs(excess).sum() / weights[counts].sum())
