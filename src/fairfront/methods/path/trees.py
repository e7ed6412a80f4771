"""Directions as regression trees, for a model that is corrected by adding to its scores."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from fairfront.core.cells import Cells
from fairfront.data.rows import Rows, take
from fairfront.methods.path.directions import Fitted, contrasts, split_in_half
from fairfront.methods.repair import Repair
from fairfront.models.base import TreeSettings
from fairfront.models.corrections import TreeDirections
from fairfront.progress import track


def tree_directions(repair: Repair, training: Rows, validation: Rows, cells: Cells, margins: np.ndarray) -> Fitted:
    model, seed = repair.model, repair.solving.seed
    targets = contrasts(cells, expit(margins)[:, None])[cells.key]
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
    halves, ensembles = split_in_half(training, seed), []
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
