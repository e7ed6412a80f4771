"""The directions of the repair path.

A direction is the Newton step that moves one difference at least cost in training loss: a solve in
parameter space, or a weighted regression in function space. Where corrections add up exactly, directions
are cross-fitted on two halves of the training rows, so that those rows can steer beside the validation rows.
"""

from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.stats import rankdata

from fairfront.core.cells import Cells
from fairfront.core.constraints import CUTOFFS, LOSSES
from fairfront.core.decision import Decision
from fairfront.core.outcomes import Outcomes
from fairfront.core.target import Target
from fairfront.data.rows import CodedRows
from fairfront.models.corrections import Directions

DEGREE, MOST_RANKED = 4, 60
"""Of the polynomials. It is lower where it would give more directions than this, which would slow the walk."""
LABEL_SHRINKAGE = 0.7
"""Precision's slope in a row is mostly its label, which trees would relearn in place of the group."""


class Targets(NamedTuple):
    """Each direction regresses one of the contrasts, times its own factor."""

    contrasts: np.ndarray
    """Rows by contrasts: the slope of one cell's difference in each row's outcome."""
    source: np.ndarray
    """Each direction's contrast."""
    factors: np.ndarray
    """Rows by directions, or one row for all."""
    gaps: np.ndarray
    """Outcomes by directions: how far the model leans along each."""
    by_rank: bool
    """Whether there are factors, and they depend on the score alone."""

    @property
    def table(self) -> np.ndarray:
        return self.contrasts[:, self.source] * self.factors


class Fitted(NamedTuple):
    """Directions, and their effects on scores. The last direction is the intercept."""

    directions: Directions
    on_validation: np.ndarray
    on_training: np.ndarray | None
    """Out of sample, where that is possible."""
    settings: dict[str, Any]
    at: Callable[[np.ndarray, bool], tuple[np.ndarray, np.ndarray]] | None = None
    """Where effects do not add up: the true scores and effects at a step, of the validation rows, and if asked of
    the training rows before them."""


def direction_targets(cells: Cells, target: Target, decision: Decision, scores: np.ndarray, y: np.ndarray) -> Targets:
    """A score that must be fair at every cut-off needs another shift at each rank, so its factors are Legendre
    polynomials in the rank. A squared error's factor is the error."""
    outcomes = Outcomes.at(cells, target, decision, scores)
    by_key, kinds = _contrasts(cells, outcomes.soft(scores, y)[0])
    contrasts = by_key[cells.key]
    contrasts /= contrasts.std(axis=0) + 1e-300
    pairs: list[tuple[int, Any]] = [(place, 1.0) for place in range(len(kinds))]
    if len(ranked := np.flatnonzero(kinds == CUTOFFS)):
        rank = 2 * rankdata(scores[:, 0]) / (len(scores) + 1) - 1
        pairs += product(ranked, legvander(rank, int(np.clip(MOST_RANKED // len(ranked) - 1, 1, DEGREE))).T[1:])
    if LOSSES in kinds:
        pairs += product(np.flatnonzero(kinds == LOSSES), [target.expected(scores)[:, 0] - y])
    source, columns = zip(*pairs)
    factors = np.column_stack(np.broadcast_arrays(*columns))
    factors /= np.sqrt(np.mean(factors**2, axis=0)) + 1e-300
    hard = outcomes.hard(scores, y)
    leaning = cells.weights * (hard - np.average(hard, axis=0, weights=cells.weights)).T
    gaps = leaning @ (contrasts[:, source] * factors)
    return Targets(contrasts, np.array(source), factors, gaps, CUTOFFS in kinds and LOSSES not in kinds)


def _contrasts(cells: Cells, outcomes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keys by directions, and each direction's kind of outcome.

    A cell is left out if its slope follows from those of smaller cells: a stratum's largest group, or one group's
    other classes and cut-offs.
    """
    slopes = cells.key_slopes(cells.sums(outcomes), cells.contrasts).sum(axis=2)
    if outcomes.shape[1] == 1 and (of_decided := cells.slopes[:, 0, : len(cells), 1].any(axis=0)).any():
        slopes[of_decided] = _at_the_cut(slopes[of_decided], cells, outcomes[:, 0])
    slopes *= np.bincount(cells.key, minlength=slopes.shape[1]) > 0
    kinds, kept = np.array([band.kind for band in cells.bands])[cells.stratum], []
    for kind in cells.kinds:
        basis = np.zeros((0, slopes.shape[1]))
        for cell in np.lexsort([cells.sizes, cells.stratum]):
            rest = slopes[cell] - basis @ slopes[cell] @ basis
            if kinds[cell] == kind and np.linalg.norm(rest) > 1e-6 * np.linalg.norm(slopes[cell]):
                basis = np.vstack([basis, rest / np.linalg.norm(rest)])
                kept.append(cell)
    return slopes[kept].T, kinds[kept]


def _at_the_cut(slopes: np.ndarray, cells: Cells, probability: np.ndarray) -> np.ndarray:
    """Precision's slopes, drawn towards their mean over the labels of a group's rows that are near the cut."""
    near = (
        np.bincount(cells.key, cells.weights * probability * (1 - probability), slopes.shape[1]).reshape(-1, 3) + 1e-300
    )
    by_label = slopes.reshape(len(slopes), -1, 3)
    mean = (by_label * near).sum(axis=2, keepdims=True) / near.sum(axis=1, keepdims=True)
    return (by_label + LABEL_SHRINKAGE * (mean - by_label)).reshape(slopes.shape)


def split_in_half(rows: CodedRows, seed: int) -> list[np.ndarray]:
    """Each cluster stays whole."""
    cluster = np.arange(len(rows)) if rows.clusters is None else np.unique(rows.clusters, return_inverse=True)[1]
    first = (np.random.default_rng(seed).permutation(cluster.max() + 1) % 2 == 0)[cluster]
    return [np.flatnonzero(first), np.flatnonzero(~first)]
