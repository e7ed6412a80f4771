"""The directions of the repair path.

A direction is the Newton step that moves one difference at least cost in training loss: a solve in
parameter space, or a weighted regression in function space. Where corrections add up exactly, directions
are cross-fitted on two halves of the training rows, so that those rows can steer beside the validation rows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.stats import rankdata

from fairfront.core.cells import Cells
from fairfront.core.decision import Decision
from fairfront.core.outcomes import CALIBRATION, CUTOFFS, LOSSES
from fairfront.core.smooth_outcomes import Outcomes
from fairfront.core.target import Target
from fairfront.core.types import Json
from fairfront.data.rows import CodedRows
from fairfront.models.corrections import Directions

RANK_DEGREE = 4
"""The highest degree of the polynomials in a score's rank."""
MOST_RANK_DIRECTIONS = 60
"""The degree is lower where it would give more directions than this, which would slow the walk."""
LABEL_SHRINKAGE = 0.7
"""Precision's slope in a row is mostly the row's label, which trees would relearn in place of the group. This share
of the label's part is taken out."""
TINY = 1e-300
"""Added to a divisor that may be zero, where the quotient should then be zero too."""
_INDEPENDENT = 1e-6
"""A slope follows from others if they leave less than this share of its length, which is then rounding."""
_FARTHEST_SCORE = 3.0
"""In standard deviations. A score's powers stop growing there, so that a few rows do not set their scale."""
_LEAST_STIFFNESS = 0.2
"""A row with almost nothing at stake counts as having this share of the mean."""
_LABEL_CODES = 3
"""A binary label's codes: 0, 1 and no label."""


class Responses(NamedTuple):
    """What the directions are regressed on. Each direction's response is one contrast times its own factor."""

    contrasts: np.ndarray
    """Shape (rows, contrasts): the slope of one cell's difference in each row's outcome."""
    source: np.ndarray
    """Shape (directions,): each direction's contrast."""
    factors: np.ndarray
    """Shape (rows, directions), or (1, directions) if all are constant."""
    gaps: np.ndarray
    """Shape (outcomes, directions): the covariance of the model's outcomes with each response."""
    has_sure_factors: bool
    """Whether there are factors, and they depend on the features alone."""

    @property
    def table(self) -> np.ndarray:
        """Shape (rows, directions)."""
        return self.contrasts[:, self.source] * self.factors


class OwnCuts(NamedTuple):
    """What each row's own costs of errors ask of a correction."""

    shifts: np.ndarray
    """Shape (rows, 1): what would best be added to each score if there were no tolerance."""
    stiffness: np.ndarray
    """Shape (rows,), with a mean of 1: how dear it is to move each row's threshold."""


class Linearisation(NamedTuple):
    """A model's true scores after a step, and the directions' effects there."""

    scores: np.ndarray
    """Shape (rows, outputs)."""
    effects: np.ndarray
    """Shape (rows, directions)."""


class FittedDirections(NamedTuple):
    """Directions, and their effects on scores. The last direction is the intercept."""

    directions: Directions
    on_validation: np.ndarray
    """Shape (validation rows, directions)."""
    on_training: np.ndarray | None
    """Shape (training rows, directions): effects out of sample, or None if the directions were not cross-fitted."""
    settings: Json
    linearise: Callable[[np.ndarray, bool], Linearisation] | None = None
    """For a model whose effects do not add up: the linearisation at a step. It is of the validation rows, and if the
    second argument is true, of the training rows before them."""


def direction_responses(
    cells: Cells, target: Target, decision: Decision, scores: np.ndarray, y: np.ndarray, own_cuts: OwnCuts | None
) -> Responses:
    """Return a response for each cell difference, and more for those that one shift cannot close.

    A score that must be fair at every cut-off needs another shift at each rank, so its further factors are Legendre
    polynomials in the rank. A squared error's further factor is the error, and calibration's is the score. Some
    responses are for everyone alike: the score's powers for calibration, and the shifts that rows' own costs ask for.
    """
    outcomes = Outcomes.at(cells, target, decision, scores)
    soft, _ = outcomes.soft(scores, y)
    slopes = _difference_slopes(cells, soft)
    kept = _independent_cells(cells, slopes)
    contrasts = slopes[kept].T[cells.key]
    contrasts /= contrasts.std(axis=0) + TINY

    source = list(range(len(kept)))
    columns = [np.ones(1)] * len(kept)
    of_cutoffs = np.flatnonzero(cells.of_kind(CUTOFFS)[kept]).tolist()
    if of_cutoffs:
        degree = int(np.clip(MOST_RANK_DIRECTIONS // len(of_cutoffs) - 1, 1, RANK_DEGREE))
        polynomials = _rank_polynomials(scores[:, 0], degree)
        for contrast in of_cutoffs:
            source += [contrast] * degree
            columns += polynomials
    of_losses = np.flatnonzero(cells.of_kind(LOSSES)[kept]).tolist()
    if of_losses:
        errors = target.expected(scores)[:, 0] - y
        source += of_losses
        columns += [errors] * len(of_losses)
    for_everyone = []
    if CALIBRATION in cells.kinds:
        of_calibration = np.flatnonzero(cells.of_kind(CALIBRATION)[kept]).tolist()
        spread = ((scores[:, 0] - scores.mean()) / (scores.std() + TINY)).clip(-_FARTHEST_SCORE, _FARTHEST_SCORE)
        source += of_calibration
        columns += [spread] * len(of_calibration)
        for_everyone += [spread, spread**2 - 1]
    if own_cuts is not None:
        source += range(len(kept))
        columns += [1 / np.maximum(own_cuts.stiffness, _LEAST_STIFFNESS)] * len(kept)
        for_everyone.append(own_cuts.shifts[:, 0] - own_cuts.shifts.mean())
    if for_everyone:
        contrasts = np.column_stack([contrasts, np.ones(len(contrasts))])
        source += [len(kept)] * len(for_everyone)
        columns += for_everyone
    factors = np.column_stack(np.broadcast_arrays(*columns))
    factors /= np.sqrt(np.mean(factors**2, axis=0)) + TINY

    hard = outcomes.hard(scores, y)
    centred = hard - np.average(hard, axis=0, weights=cells.weights)
    gaps = (cells.weights * centred.T) @ (contrasts[:, source] * factors)
    if for_everyone:  # these close no gap, so trees are to follow them about as much as the others
        gaps[:, -len(for_everyone) :] = -np.abs(gaps[:, : len(kept)]).max()
    has_sure_factors = bool(of_cutoffs or for_everyone) and not of_losses
    return Responses(contrasts, np.array(source), factors, gaps, has_sure_factors)


def refitting_responses(cells: Cells, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the score and the label with balanced cells, which together span a refit of a linear model as DFR's is.

    A last layer may be far from its best before any repair, and differences between groups do not show that.
    Shape (rows, 2).
    """
    of_key = np.bincount(cells.key, cells.weights)
    balanced = (2 * y - 1) / of_key[cells.key]
    table = np.column_stack([scores[:, 0], balanced])
    return (table - table.mean(axis=0)) / (table.std(axis=0) + TINY)


def _rank_polynomials(scores: np.ndarray, degree: int) -> list[np.ndarray]:
    """Return the Legendre polynomials of degrees 1 to `degree`, at each score's rank between -1 and 1."""
    ranks = 2 * rankdata(scores) / (len(scores) + 1) - 1
    return list(legvander(ranks, degree).T[1:])


def _difference_slopes(cells: Cells, outcomes: np.ndarray) -> np.ndarray:
    """Return the slope of each cell's difference in the outcomes of a row with each key. Shape (cells, keys)."""
    slopes = cells.key_slopes(cells.sums(outcomes), cells.contrasts).sum(axis=2)
    if outcomes.shape[1] == 1:
        # Precision is a rate among the rows that are decided, so its denominator moves with the outcomes too.
        denominator_moves = cells.slopes[:, 0, : len(cells), 1].any(axis=0)
        if denominator_moves.any():
            slopes[denominator_moves] = _shrunk_over_labels(slopes[denominator_moves], cells, outcomes[:, 0])
    has_rows = np.bincount(cells.key, minlength=slopes.shape[1]) > 0
    slopes *= has_rows
    return slopes


def _shrunk_over_labels(slopes: np.ndarray, cells: Cells, probability: np.ndarray) -> np.ndarray:
    """Draw precision's slopes towards their mean over the labels of a group's rows that are near the cut."""
    nearness = cells.weights * probability * (1 - probability)
    near_cut = np.bincount(cells.key, nearness, slopes.shape[1]).reshape(-1, _LABEL_CODES) + TINY
    by_label = slopes.reshape(len(slopes), -1, _LABEL_CODES)
    mean = (by_label * near_cut).sum(axis=2, keepdims=True) / near_cut.sum(axis=1, keepdims=True)
    return (by_label + LABEL_SHRINKAGE * (mean - by_label)).reshape(slopes.shape)


def _independent_cells(cells: Cells, slopes: np.ndarray) -> list[int]:
    """Return the cells that need a direction, by Gram-Schmidt within each kind of outcome.

    A cell is left out if its slope follows from those of smaller cells: a stratum's largest group, or one group's
    other classes and cut-offs.
    """
    smallest_first = np.lexsort([cells.sizes, cells.stratum])
    kept = []
    for is_of_kind in map(cells.of_kind, cells.kinds):
        basis = np.zeros((0, slopes.shape[1]))
        for cell in smallest_first[is_of_kind[smallest_first]]:
            remainder = slopes[cell] - basis @ slopes[cell] @ basis
            length = np.linalg.norm(remainder)
            if length > _INDEPENDENT * np.linalg.norm(slopes[cell]):
                basis = np.vstack([basis, remainder / length])
                kept.append(int(cell))
    return kept


def split_in_half(rows: CodedRows, seed: int) -> list[np.ndarray]:
    """Return the places of the rows in each of two random halves. Each cluster stays whole."""
    if rows.clusters is None:
        cluster = np.arange(len(rows))
    else:
        _, cluster = np.unique(rows.clusters, return_inverse=True)
    shuffled = np.random.default_rng(seed).permutation(cluster.max() + 1)
    in_first = (shuffled % 2 == 0)[cluster]
    return [np.flatnonzero(in_first), np.flatnonzero(~in_first)]
