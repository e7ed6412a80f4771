"""The directions of the repair path.

A direction is the Newton step that moves one difference at least cost in training loss: a solve in
parameter space, or a weighted regression in function space. Where corrections add up exactly, directions
are cross-fitted on two halves of the training rows, so that those rows can steer beside the validation rows.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.stats import rankdata

from fairfront.core.cells import Cells
from fairfront.core.constraints import CUTOFFS, LOSSES
from fairfront.core.decision import Decision
from fairfront.core.outcomes import Outcomes
from fairfront.core.target import Target
from fairfront.data.rows import Rows
from fairfront.models.corrections import Directions

DEGREE = 2
"""Of the polynomials: a shift, a stretch and a skew of each group's scores."""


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


def direction_targets(
    cells: Cells, target: Target, decision: Decision, scores: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Rows by directions: what each direction regresses. And outcomes by directions: how far the model leans along it.

    A target is the slope of one cell's difference in the rows' outcomes. A score that must be fair at every cut-off
    needs another shift at each rank, so there it is also multiplied by Legendre polynomials in the rank.
    """
    outcomes = Outcomes.at(cells, target, decision, scores)
    contrasts, kinds = _contrasts(cells, outcomes.soft(scores, y)[0])
    targets = [contrasts[cells.key]]
    if CUTOFFS in kinds:
        rank = 2 * rankdata(scores[:, 0]) / (len(scores) + 1) - 1
        targets += [targets[0][:, kinds == CUTOFFS] * power[:, None] for power in legvander(rank, DEGREE).T[1:]]
    if LOSSES in kinds:
        targets.append(targets[0][:, kinds == LOSSES] * (target.expected(scores) - y[:, None]))
    table, hard = np.hstack(targets), outcomes.hard(scores, y)
    table /= table.std(axis=0) + 1e-300
    return table, (cells.weights * (hard - np.average(hard, axis=0, weights=cells.weights)).T) @ table


def _contrasts(cells: Cells, outcomes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keys by directions, and each direction's kind of outcome.

    A cell is left out if its slope follows from those of smaller cells: a stratum's largest group, or one group's
    other classes and cut-offs.
    """
    slopes = cells.key_slopes(cells.sums(outcomes), cells.contrasts).sum(axis=2)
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


def split_in_half(rows: Rows, seed: int) -> list[np.ndarray]:
    """Each cluster stays whole."""
    cluster = np.arange(len(rows)) if rows.clusters is None else np.unique(rows.clusters, return_inverse=True)[1]
    first = (np.random.default_rng(seed).permutation(cluster.max() + 1) % 2 == 0)[cluster]
    return [np.flatnonzero(first), np.flatnonzero(~first)]
