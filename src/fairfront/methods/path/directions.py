"""The directions of the repair path.

A direction is the Newton step that moves one difference at least cost in training loss: a solve in
parameter space, or a weighted regression in function space. Where corrections add up exactly, directions
are cross-fitted on two halves of the training rows, so that those rows can steer beside the validation rows.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from fairfront.core.cells import Cells
from fairfront.data.rows import Rows, take
from fairfront.methods.curvature import Derivatives
from fairfront.methods.repair import Repair
from fairfront.models.base import TreeSettings
from fairfront.models.corrections import Directions, ParameterDirections, TreeDirections
from fairfront.progress import track


class Fitted(NamedTuple):
    """Directions, and their effects on logits. The last direction is the intercept."""

    directions: Directions
    expand: np.ndarray
    """From a step of the walk to a step along `directions`."""
    on_validation: np.ndarray
    on_training: np.ndarray | None
    """Out of sample, where that is possible."""
    settings: dict[str, Any]


def _contrasts(cells: Cells, outcomes: np.ndarray) -> np.ndarray:
    """Keys by directions: the slope of each cell's difference, at these outcomes.

    Where groups do not overlap, a stratum's largest cell follows from the others.
    """
    kept = np.ones(len(cells), dtype=bool)
    for stratum in np.unique(cells.stratum):
        within = np.flatnonzero(cells.stratum == stratum)
        if cells.inside[:, within].sum(axis=1).max() == 1:
            kept[within[cells.sizes[within].argmax()]] = False
    return cells.key_slopes(cells.sums(outcomes), cells.contrasts[kept])[..., 0].T


def _halves(rows: Rows, seed: int) -> list[np.ndarray]:
    first = np.random.default_rng(seed).permutation(len(rows)) % 2 == 0
    return [np.flatnonzero(first), np.flatnonzero(~first)]


def tree_directions(repair: Repair, training: Rows, validation: Rows, cells: Cells, margins: np.ndarray) -> Fitted:
    model, seed = repair.model, repair.solving.seed
    targets = _contrasts(cells, expit(margins)[:, None])[cells.key]
    targets /= targets.std(axis=0) + 1e-300
    if model.monotone:  # a negative step would turn a monotone tree round, so each sign gets its own trees
        targets = np.hstack([targets, -targets])
    # Rows near the cut matter most. The bell is twice as wide as p(1-p), as a repair moves the cut.
    weights = 4 * expit(margins / 2) * expit(-margins / 2) * training.weights / training.weights.mean() + 1e-6
    matrix = model.matrix(repair.features(training))
    readable = matrix if repair.barred is None else _blanked(matrix, repair.barred)
    settings = TreeSettings(
        trees=12,
        leaves=15,
        rate=0.5,
        least_leaf_rows=int(np.clip(len(training) // 200, 5, 100)),
        l2=float(np.clip(weights.sum() / 60, 1, 300)),
        seed=seed,
    )
    halves, ensembles = _halves(training, seed), []
    on_training = np.ones((len(training), targets.shape[1] + 1))
    for own, other in track([halves, halves[::-1]], "Growing directions"):
        grown = model.grow(take(readable, own), targets[own], weights[own], settings)
        on_training[other, :-1] = model.outputs(grown, take(matrix, other))
        ensembles += grown
    directions = TreeDirections(ensembles)
    each = np.eye(targets.shape[1] + 1)
    expand = np.vstack([each[:-1] / 2, each[:-1] / 2, each[-1]])
    on_validation = directions.effects(model, repair.features(validation)) @ expand
    return Fitted(directions, expand, on_validation, on_training, {"trees": settings.trees * len(ensembles)})


def _blanked(matrix: Any, barred: np.ndarray) -> Any:
    """Constant columns cannot be split on, and keep the others in their places."""
    if sparse.issparse(matrix):
        kept = sparse.csr_matrix(matrix @ sparse.diags_array((~barred).astype(float)))
        kept.eliminate_zeros()
        return kept
    return np.where(barred, 0, matrix)


def parameter_directions(repair: Repair, training: Rows, validation: Rows, cells: Cells) -> Fitted:
    model, options = repair.model, repair.solving
    if options.damping is None and model.is_linear:  # a direction should generalise, which a bare solve may not
        options = replace(options, damping=1e-4)
    # The intercept's direction is the one that raises the mean probability.
    table = np.column_stack(
        [_contrasts(cells, np.full((len(training), 1), 0.5)), np.full(len(cells.slopes), 1 / cells.weights.sum())]
    )
    halves = _halves(training, options.seed) if model.is_linear else [np.arange(len(training))]
    inverses = [repair.inverse(training.take(half), options) for half in halves]
    solved = []
    for half, inverse in zip(halves, inverses):
        derivatives = inverse.curvature.training
        p = expit(derivatives.logits)
        solved.append(inverse(derivatives.vjp(table[cells.key[half]].T * cells.weights[half] * p * (1 - p))))
    on_training = None
    if model.is_linear:
        on_training = np.empty((len(training), table.shape[1]))
        for half, inverse, vectors in zip(halves, inverses, solved[::-1]):
            on_training[half] = inverse.curvature.training.jvp(vectors).T
    vectors = solved[0] if len(solved) == 1 else (solved[0] + solved[1]) / 2
    on_validation = Derivatives(model, repair.features(validation)).jvp(vectors).T
    return Fitted(ParameterDirections(vectors), np.eye(len(vectors)), on_validation, on_training, inverses[0].settings)
