"""What scores show beyond decisions: ranking quality and calibration, by group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from fairfront.auditing.histogram import NEGATIVE, POSITIVE, Histogram
from fairfront.core.groups import Groups
from fairfront.core.pooled_summing import grouped_rows
from fairfront.core.survey import Batch, Survey

CALIBRATION_BINS = 10
AUCS = ["auc", "bpsn_auc", "bnsp_auc"]
EXACTLY_RANKED = 2_000_000
"""Up to this many rows, every score is ranked. With more, rows that lie between the same two sampled scores tie."""
JIGSAW_POWER = -5
"""Of the mean over identities in Jigsaw's final score. It weighs the worst of them most."""
_MARKS_PER_GROUP = 2_048
"""Sampled scores that rank a larger table. Its AUCs are then right to about six digits."""
_MOST_BLURRED = 0.02
"""Of a group's pairs of rows. Counting more of them as ties could move its AUC by over 0.01, which matters unless its
standard error is larger still."""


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
    by_label: np.ndarray
    """Shape (groups, 2, 2): the weights and then the squared weights, of the negative and the positive rows."""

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

    def jigsaw_score(self, is_identity: np.ndarray) -> float:
        """The mean of the overall AUC and of each of the three AUCs' power means over the groups in the mask."""
        with np.errstate(divide="ignore"):
            power_means = np.mean(self.auc[:-1][is_identity] ** JIGSAW_POWER, axis=0) ** (1 / JIGSAW_POWER)
        return float(np.mean([self.auc[-1, 0], *power_means]))

    def auc_bounds(self, confidence: float) -> tuple[np.ndarray, np.ndarray]:
        margin = ndtri((1 + confidence) / 2) * self.auc_error
        return np.maximum(self.auc - margin, 0), np.minimum(self.auc + margin, 1)


class _RankedWeights(NamedTuple):
    """The weight of the negative and of the positive rows, for each pair of a group and a rank that has any."""

    key: np.ndarray
    """The group times the number of ranks, plus the rank. It rises."""
    negative: np.ndarray
    positive: np.ndarray

    @classmethod
    def summed(cls, sorted_keys: np.ndarray, negative: np.ndarray, positive: np.ndarray) -> "_RankedWeights":
        is_first = np.diff(sorted_keys, prepend=-1) > 0
        place = np.cumsum(is_first) - 1
        return cls(sorted_keys[is_first], np.bincount(place, negative), np.bincount(place, positive))

    def merged(self, other: "_RankedWeights") -> "_RankedWeights":
        key, negative, positive = map(np.concatenate, zip(self, other))
        order = np.argsort(key, kind="stable")  # a merge of two sorted runs
        return self.summed(key[order], negative[order], positive[order])


class ScoreSums:
    """Adds up labelled and scored rows, a batch at a time, for the partition at the position `part`."""

    def __init__(self, survey: Survey, part: int, groups: int) -> None:
        values = survey.summaries.values
        self._are_probabilities = values.are_probabilities
        self._marks = _marks(survey, part)
        # A score's rank is odd at a mark and even between two. Without marks, it counts the lower distinct scores.
        ranks = _scored_lines(survey) if self._marks is None else 2 * len(self._marks) + 1
        self._everyone = np.zeros((2, ranks))
        """The weight of the negative and of the positive rows at each rank."""
        self._ranked: _RankedWeights | None = None
        self._by_bin = np.zeros((4, groups + 1, CALIBRATION_BINS))
        self._by_label = np.zeros((groups + 1, 2, 2))

    def add(self, groups: Groups, is_positive: np.ndarray, batch: Batch) -> None:
        scores, weights = batch.known_values, batch.weights
        entries = groups.entries()
        weight, label = entries.of_rows(weights.weight), entries.of_rows(is_positive)

        if self._are_probabilities:
            score = entries.of_rows(scores)
            score_bin = np.minimum((score * CALIBRATION_BINS).astype(np.intp), CALIBRATION_BINS - 1)
            sums = entries.of_rows(weights.rows), weight, entries.of_rows(batch.weighted_values), weight * label
            self._by_bin += entries.sums(score_bin, CALIBRATION_BINS, *sums)

        self._by_label[:, 0] += entries.sums(label, 2, weight)[0]
        self._by_label[:, 1] += grouped_rows(groups, weights).squares_by_label(is_positive)

        self._add_ranked(groups, is_positive, scores, weights.weight)

    def _add_ranked(self, groups: Groups, is_positive: np.ndarray, scores: np.ndarray, weight: np.ndarray) -> None:
        order = np.argsort(scores)
        rank = self._ranks(scores[order])
        positive = (weight * is_positive)[order]
        negative = weight[order] - positive
        ranks = self._everyone.shape[1]
        self._everyone += [np.bincount(rank, side, ranks) for side in (negative, positive)]

        entries = groups.take(order).entries()
        by_group = np.argsort(entries.column.astype(np.min_scalar_type(entries.columns)), kind="stable")
        by_group = by_group[: np.count_nonzero(entries.column < entries.columns - 1)]
        row = by_group if entries.row is None else entries.row[by_group]
        added = _RankedWeights.summed(entries.column[by_group] * ranks + rank[row], negative[row], positive[row])
        self._ranked = added if self._ranked is None else self._ranked.merged(added)

    def _ranks(self, sorted_scores: np.ndarray) -> np.ndarray:
        if self._marks is None:
            return np.cumsum(np.diff(sorted_scores, prepend=sorted_scores[:1]) > 0)
        # Each mark starts the rank of its ties, and then that of the scores up to the next mark.
        starts = np.column_stack([np.searchsorted(sorted_scores, self._marks, side) for side in ("left", "right")])
        return np.repeat(np.arange(starts.size + 1), np.diff(starts.ravel(), prepend=0, append=len(sorted_scores)))

    def summary(self) -> ScoreSummary | None:
        """None if no row had both a label and a score."""
        if self._ranked is None or not self._by_label.any():
            return None
        return _summary(self._ranked, self._everyone, self._by_label, self._by_bin)


def summary_from_histogram(
    histogram: Histogram, parts: Sequence[ScoreSummary], may_share_clusters: bool
) -> ScoreSummary:
    """The summary of the rows of all the `parts`. An AUC that the bins would blur is undefined."""
    by_label = np.sum([part.by_label for part in parts], axis=0)
    if may_share_clusters:
        by_label[:, 1] = np.sum([np.sqrt(part.by_label[:, 1]) for part in parts], axis=0) ** 2
    by_bin = np.sum([[part.rows, part.weight, part.predicted, part.observed] for part in parts], axis=0)
    by_bin *= all(part.has_calibration for part in parts)

    values, rank = np.unique(histogram.value, return_inverse=True)
    negative, positive = (histogram.weight * (histogram.label == label) for label in (NEGATIVE, POSITIVE))
    in_group = histogram.column < len(by_label) - 1
    everyone = np.array([np.bincount(rank, side * ~in_group) for side in (negative, positive)])
    key = histogram.column.astype(np.int64) * len(values) + rank
    ranked = _RankedWeights.summed(key[in_group], negative[in_group], positive[in_group])
    summary = _summary(ranked, everyone, by_label, by_bin)
    is_blurred = histogram.blurred_pairs(len(by_label)) > np.fmax(_MOST_BLURRED, summary.auc_error[:, 0])
    return replace(summary, auc=np.where(is_blurred[:, None], np.nan, summary.auc))


def _summary(ranked: _RankedWeights, everyone: np.ndarray, by_label: np.ndarray, by_bin: np.ndarray) -> ScoreSummary:
    weight, square = (_two_sides(by_label[:, power]) for power in range(2))
    with np.errstate(invalid="ignore", divide="ignore"):
        all_pairs = weight[0] * weight[1]
        auc = np.where(all_pairs > 0, _ordered_pairs(ranked, everyone, len(by_label)) / all_pairs, np.nan).clip(0, 1)
        negatives, positives = weight**2 / square
        rows, bin_weight, predicted, observed = by_bin
        return ScoreSummary(auc, _auc_error(auc, negatives, positives), rows, bin_weight, predicted, observed, by_label)


def _ordered_pairs(ranked: _RankedWeights, everyone: np.ndarray, columns: int) -> np.ndarray:
    """For each group and AUC, the weight of the pairs whose positive row scores higher. A tie counts half."""
    key, negative, positive = ranked
    all_negative, all_positive = everyone
    ranks = len(all_negative)
    starts = np.searchsorted(key, np.arange(columns) * ranks)
    group = np.repeat(np.arange(columns - 1), np.diff(starts))
    rank = key - group * ranks

    running = np.append(0.0, np.cumsum(negative))
    below_in_group = running[1:] - negative / 2 - running[starts][group]
    below = np.cumsum(all_negative) - all_negative / 2
    above = all_positive.sum() - np.cumsum(all_positive) + all_positive / 2
    each_pair = (positive * below_in_group, negative * above[rank], positive * below[rank])
    within, as_negative, as_positive = (np.bincount(group, pairs, columns).astype(float) for pairs in each_pair)
    within[-1] = as_negative[-1] = as_positive[-1] = all_positive @ below
    return np.column_stack([within, as_negative - within, as_positive - within])


def _scored_lines(survey: Survey) -> int:
    return sum(int(np.count_nonzero(~np.isnan(batch.known_values))) for batch in survey.batches)


def _marks(survey: Survey, part: int) -> np.ndarray | None:
    """The scores that rows are ranked among, in rising order. A single batch needs none, as it ranks its own."""
    if _scored_lines(survey) <= EXACTLY_RANKED:
        if survey.is_one_piece:
            return None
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
