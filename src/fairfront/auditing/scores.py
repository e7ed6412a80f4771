"""What scores show beyond decisions: ranking quality and calibration, by group."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from fairfront.core.groups import Groups
from fairfront.core.summing import RowWeights
from fairfront.core.survey import Survey

CALIBRATION_BINS = 10
AUCS = ["auc", "bpsn_auc", "bnsp_auc"]
EXACTLY_RANKED = 2_000_000
"""Up to this many rows, every score is ranked. With more, rows that lie between the same two sampled scores tie."""
_MARKS_PER_GROUP = 2_048
"""Sampled scores that rank a larger table. Its AUCs are then right to about six digits."""


@dataclass(frozen=True, eq=False)
class ScoreSummary:
    """Arrays have one row for each group, and a last one for everyone."""

    auc: np.ndarray
    """The three AUCs of Borkan et al. (2019): subgroup, BPSN and BNSP."""
    auc_error: np.ndarray
    """Their standard errors, by Hanley and McNeil's formula."""
    rows: np.ndarray
    weight: np.ndarray
    predicted: np.ndarray
    observed: np.ndarray
    """These four are sums by score bin. They are zero for scores that are no probabilities."""

    @property
    def has_calibration(self) -> bool:
        return bool(self.rows.any())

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


class ScoreSums:
    """Adds up labelled and scored rows, a batch at a time, for the partition at the position `part`."""

    def __init__(self, survey: Survey, part: int, groups: int) -> None:
        values = survey.summaries.values
        self._are_probabilities = values.low >= 0 and values.high <= 1
        self._marks = _marks(survey, part)
        # A score's rank is odd at a mark and even between two. Each rank has a negative and a positive column.
        self._ranked = sparse.csr_array((groups + 1, 2 * (2 * len(self._marks) + 1)))
        self._by_bin = np.zeros((4, groups + 1, CALIBRATION_BINS))
        self._by_label = np.zeros((2, groups + 1, 2))

    def add(self, groups: Groups, is_positive: np.ndarray, scores: np.ndarray, weights: RowWeights) -> None:
        entries = groups.entries()
        weight, label = entries.of_rows(weights.weight), entries.of_rows(is_positive)

        if self._are_probabilities:
            score = entries.of_rows(scores)
            score_bin = np.minimum((score * CALIBRATION_BINS).astype(np.intp), CALIBRATION_BINS - 1)
            sums = entries.of_rows(weights.rows), weight, weight * score, weight * label
            self._by_bin += entries.sums(score_bin, CALIBRATION_BINS, *sums)

        squares = weights.square
        if weights.clusters is not None:  # at worst, a cluster's rows of one label are as good as one
            cluster_and_label = weights.clusters * 2 + is_positive
            squares = weights.weight * np.bincount(cluster_and_label, weights.weight)[cluster_and_label]
        self._by_label += entries.sums(label, 2, weight, entries.of_rows(squares))

        self._ranked += self._by_rank(groups, is_positive, scores, weights.weight)

    def _by_rank(
        self, groups: Groups, is_positive: np.ndarray, scores: np.ndarray, weight: np.ndarray
    ) -> sparse.csr_array:
        """These rows' weights, in the shape of `_ranked`."""
        order = np.argsort(scores)
        in_order = scores[order]
        # Each mark starts the rank of its ties, and then that of the scores up to the next mark.
        starts = np.column_stack([np.searchsorted(in_order, self._marks, side) for side in ("left", "right")]).ravel()
        rank = np.repeat(np.arange(len(starts) + 1), np.diff(starts, prepend=0, append=len(scores)))
        place, weight = 2 * rank + is_positive[order], weight[order]

        entries = groups.take(order).entries()
        columns, places = self._ranked.shape
        if columns * places <= len(scores):  # a dense table is then the smaller, and needs no sorting
            return sparse.csr_array(entries.sums(entries.of_rows(place), places, entries.of_rows(weight))[0])
        entries = entries.spelt_out()
        cells = entries.column, entries.of_rows(place)
        return sparse.csr_array((entries.of_rows(weight), cells), shape=self._ranked.shape)

    def summary(self) -> ScoreSummary | None:
        """None if no row had both a label and a score."""
        weight, square = (_two_sides(sums) for sums in self._by_label)
        if not self._by_label.any():
            return None
        with np.errstate(invalid="ignore", divide="ignore"):
            all_pairs = weight[0] * weight[1]
            auc = np.where(all_pairs > 0, self._ordered_pairs() / all_pairs, np.nan).clip(0, 1)
            negatives, positives = weight**2 / square
            return ScoreSummary(auc, _auc_error(auc, negatives, positives), *self._by_bin)

    def _ordered_pairs(self) -> np.ndarray:
        """For each group and AUC, the weight of the pairs whose positive row scores higher. A tie counts half."""
        ranked = self._ranked
        ranked.sum_duplicates()
        group = np.repeat(np.arange(ranked.shape[0]), np.diff(ranked.indptr))
        positive = ranked.data * (ranked.indices & 1)
        negative = ranked.data - positive
        rank = ranked.indices >> 1

        tied = np.zeros(len(rank))
        tied[1:] = negative[:-1] * ((rank[1:] == rank[:-1]) & (group[1:] == group[:-1]))
        running = np.append(0.0, np.cumsum(negative))
        below_in_group = running[1:] - running[ranked.indptr[:-1]][group] - tied / 2
        within = np.bincount(group, positive * below_in_group, ranked.shape[0])

        everyone = slice(ranked.indptr[-2], None)
        all_negative, all_positive = (np.bincount(rank[everyone], side[everyone]) for side in (negative, positive))
        below = np.cumsum(all_negative) - all_negative / 2
        above = all_positive.sum() - np.cumsum(all_positive) + all_positive / 2
        as_negative = np.bincount(group, negative * above[rank], len(within))
        as_positive = np.bincount(group, positive * below[rank], len(within))
        return np.column_stack([within, as_negative - within, as_positive - within])


def _marks(survey: Survey, part: int) -> np.ndarray:
    """The scores that rows are ranked among, in rising order."""
    if survey.summaries.values.rows <= EXACTLY_RANKED:
        return np.unique(np.concatenate([batch.known_values for batch in survey.scored()]))
    sample = survey.sample(part)
    place = np.arange(len(sample.group)) - np.searchsorted(sample.group, sample.group)
    step = np.bincount(sample.group)[sample.group] // _MARKS_PER_GROUP + 1
    return np.unique(sample.value[place % step == 0])


def _two_sides(by_label: np.ndarray) -> np.ndarray:
    """Shape (2, groups, 3): the negative and the positive side of each AUC. The background is everyone else."""
    negative, positive = by_label.T
    other_negative, other_positive = (by_label[-1] - by_label).T
    return np.array([[negative, negative, other_negative], [positive, other_positive, positive]]).transpose(0, 2, 1)


def _auc_error(auc: np.ndarray, negatives: np.ndarray, positives: np.ndarray) -> np.ndarray:
    """The AUC is first shrunk towards a half, so that a perfect ranking of a few rows still has an error."""
    fewer = np.minimum(negatives, positives)
    shrunk = (auc * fewer + 1) / (fewer + 2)
    from_positives = (positives - 1) * (shrunk / (2 - shrunk) - shrunk**2)
    from_negatives = (negatives - 1) * (2 * shrunk**2 / (1 + shrunk) - shrunk**2)
    return np.sqrt((shrunk * (1 - shrunk) + from_positives + from_negatives) / (negatives * positives))
