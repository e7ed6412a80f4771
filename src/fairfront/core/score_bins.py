"""The sums behind calibration: labels and scores in each tenth of each group's own scores."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fairfront.core.cutoffs import levels_of, midway
from fairfront.core.groups import Partition
from fairfront.core.moments import Moments
from fairfront.core.rates import TERMS
from fairfront.core.summing import RowWeights

SCORE_BINS = 10
"""Deciles of risk are the usual ones, as in the test of Hosmer and Lemeshow."""
_ROUNDING = 1e-9
"""Of a bin's width, so that the order of adding the weights cannot move a row across an edge."""


class ScoredLines(NamedTuple):
    """One line for each row and each column that it is in, with everyone's."""

    column: np.ndarray
    score: np.ndarray
    label: np.ndarray
    """0 for a negative label, 1 for a positive one, and 2 for none."""
    weights: RowWeights
    weighted_score: np.ndarray


def bin_edges(column: np.ndarray, score: np.ndarray, weight: np.ndarray, columns: int) -> np.ndarray:
    """Shape (columns, bins - 1). Equal scores share a bin, so some bins may be empty. An edge is nobody's own score."""
    by_column = np.argsort(column.astype(np.min_scalar_type(columns)), kind="stable")
    ends = np.cumsum(np.bincount(column, minlength=columns))[:-1]
    are_equal = not len(weight) or weight.min() == weight.max()
    return np.array([_edges(score[own], None if are_equal else weight[own]) for own in np.split(by_column, ends)])


def _edges(score: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    if weight is None:  # it needs no order, only a sort, which is several times quicker
        values, totals = np.unique(score, return_counts=True)
    else:
        values, place = np.unique(score, return_inverse=True)
        totals = np.bincount(place, weight).astype(float)
    middle_rank = (np.cumsum(totals) - totals / 2) / (totals.sum() or 1)
    first = np.searchsorted(middle_rank * SCORE_BINS + _ROUNDING, np.arange(1, SCORE_BINS))
    padded = np.concatenate([[-1.0], values, [2.0]])
    return midway(padded[first], padded[first + 1])


def binned_moments(lines: ScoredLines, edges: np.ndarray, partition: Partition) -> Moments:
    """One outcome for each bin, whose `sums` have the score in a decision's place.

    Bounds are needed only for the share of positive labels, so all else is kept in the first term of each label.
    """
    columns, weights = len(edges), lines.weights
    cell = levels_of(lines.score, lines.column, edges) * columns + lines.column
    place = cell * TERMS + 2 * lines.label

    def summed(amount: np.ndarray) -> np.ndarray:
        totals = np.bincount(place, amount, SCORE_BINS * columns * TERMS).astype(float)
        return totals.reshape(SCORE_BINS, columns, TERMS)

    rows = summed(weights.rows)
    weight, squares = (rows, rows) if weights.are_counts else (summed(weights.weight), summed(weights.square))
    of_scores = summed(lines.weighted_score)
    sums = weight - of_scores + np.roll(of_scores, 1, axis=-1)
    lacking = None if weights.lacking is None else summed(weights.lacking)
    clustered = None if weights.clusters is None else _cluster_products(lines, cell, columns)
    return Moments(partition, rows, sums, squares, clustered, lacking=lacking)


def _cluster_products(lines: ScoredLines, cell: np.ndarray, columns: int) -> np.ndarray:
    assert lines.weights.clusters is not None
    cells = SCORE_BINS * columns
    unit, keys = pd.factorize(lines.weights.clusters.astype(np.int64) * cells + cell)
    by_label = [np.bincount(unit, lines.weights.weight * (lines.label == label), len(keys)) for label in range(3)]
    products = np.zeros((cells, TERMS, TERMS))
    for first, second in np.ndindex(3, 3):
        products[:, 2 * first, 2 * second] = np.bincount(keys % cells, by_label[first] * by_label[second], cells)
    return products.reshape(SCORE_BINS, columns, TERMS, TERMS)
