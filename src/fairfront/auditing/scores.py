"""What scores show beyond decisions: ranking quality and calibration, by group."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from fairfront.core.columns import weight_below
from fairfront.core.groups import Groups
from fairfront.core.moments import Mass, group_sums

CALIBRATION_BINS = 10
AUCS = ["auc", "bpsn_auc", "bnsp_auc"]


@dataclass(frozen=True)
class ScoreSummary:
    """By group; the last group is everyone."""

    auc: np.ndarray
    """Groups by the three AUCs of Borkan et al. (2019): subgroup, BPSN and BNSP."""
    auc_error: np.ndarray
    """Their standard errors, by Hanley and McNeil's formula."""
    rows: np.ndarray
    weight: np.ndarray
    predicted: np.ndarray
    observed: np.ndarray
    """These four are sums by group and score bin."""

    @classmethod
    def of(cls, groups: Groups, truth: np.ndarray, score: np.ndarray, mass: Mass) -> "ScoreSummary":
        bins = (score * CALIBRATION_BINS).clip(0, CALIBRATION_BINS - 1).astype(np.intp)
        probable = score.min() >= 0 and score.max() <= 1  # scores on another scale have no calibration
        weight = mass.weight * probable
        sums = group_sums(groups, bins, CALIBRATION_BINS, mass.rows * probable, weight, weight * score, weight * truth)
        return cls(*_aucs(groups, truth, score, mass), *sums)

    @property
    def calibration_error(self) -> np.ndarray:
        """The weighted mean, over score bins, of the distance between mean score and share positive."""
        return self._mean(np.abs(self.predicted - self.observed))

    @property
    def mean_score(self) -> np.ndarray:
        return self._mean(self.predicted)

    @property
    def share_positive(self) -> np.ndarray:
        return self._mean(self.observed)

    def _mean(self, sums: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return sums.sum(axis=1) / self.weight.sum(axis=1)

    def auc_bounds(self, confidence: float) -> tuple[np.ndarray, np.ndarray]:
        margin = ndtri((1 + confidence) / 2) * self.auc_error
        return np.maximum(self.auc - margin, 0), np.minimum(self.auc + margin, 1)


def _aucs(groups: Groups, truth: np.ndarray, score: np.ndarray, mass: Mass) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(score)
    score, ranked = score[order], groups.take(order)
    positive = (mass.weight * truth)[order]
    negative = mass.weight[order] - positive
    # The weight of rightly ordered pairs that each row is in, against everyone.
    as_positive = positive * weight_below(score, negative)
    as_negative = negative * (positive.sum() - weight_below(score, positive))
    pairs = np.zeros((len(groups.names) + 1, 3))
    pairs[-1, 0] = as_positive.sum()
    for group in range(len(groups.names)):
        rows = np.flatnonzero(ranked.contains(group))
        within = (positive[rows] * weight_below(score[rows], negative[rows])).sum()
        pairs[group] = within, as_negative[rows].sum() - within, as_positive[rows].sum() - within

    def sides(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The negative and the positive side of each AUC. The background is everyone else."""
        rest = sums[-1] - sums
        negatives = np.column_stack([sums[:, 0], sums[:, 0], rest[:, 0]])
        return negatives, np.column_stack([sums[:, 1], rest[:, 1], sums[:, 1]])

    squares = mass.square
    if mass.clusters is not None:  # at worst, a cluster's rows of one label are as good as one
        both = mass.clusters * 2 + truth
        squares = mass.weight * np.bincount(both, mass.weight)[both]
    weight, square = (sides(sums) for sums in group_sums(groups, truth, 2, mass.weight, squares))
    with np.errstate(invalid="ignore", divide="ignore"):
        auc = np.where(weight[0] * weight[1] > 0, pairs / (weight[0] * weight[1]), np.nan).clip(0, 1)
        negatives, positives = (w**2 / s for w, s in zip(weight, square))
        # Shrunk towards a half, so that a perfect ranking of a few rows still has an error.
        fewer = np.minimum(negatives, positives)
        a = (auc * fewer + 1) / (fewer + 2)
        spread = (positives - 1) * (a / (2 - a) - a**2) + (negatives - 1) * (2 * a**2 / (1 + a) - a**2)
        return auc, np.sqrt((a * (1 - a) + spread) / (negatives * positives))
