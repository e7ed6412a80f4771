"""The directions of the repair path.

A direction is the Newton step that moves one difference at least cost in training loss: a solve in
parameter space, or a weighted regression in function space. Where corrections add up exactly, directions
are cross-fitted on two halves of the training rows, so that those rows can steer beside the validation rows.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fairfront.core.cells import Cells
from fairfront.data.rows import Rows
from fairfront.models.corrections import Directions


class Fitted(NamedTuple):
    """Directions, and their effects on logits. The last direction is the intercept."""

    directions: Directions
    expand: np.ndarray
    """From a step of the walk to a step along `directions`."""
    on_validation: np.ndarray
    on_training: np.ndarray | None
    """Out of sample, where that is possible."""
    settings: dict[str, Any]
    at: Callable[[np.ndarray, bool], tuple[np.ndarray, np.ndarray]] | None = None
    """Where effects do not add up: the true scores and effects at a step, of the validation rows, and if asked of
    the training rows before them."""


def contrasts(cells: Cells, outcomes: np.ndarray) -> np.ndarray:
    """Keys by directions: the slope of each cell's difference, at these outcomes.

    Where groups do not overlap, a stratum's largest cell follows from the others.
    """
    kept = np.ones(len(cells), dtype=bool)
    for stratum in np.unique(cells.stratum):
        within = np.flatnonzero(cells.stratum == stratum)
        if cells.inside[:, within].sum(axis=1).max() == 1:
            kept[within[cells.sizes[within].argmax()]] = False
    return cells.key_slopes(cells.sums(outcomes), cells.contrasts[kept])[..., 0].T


def split_in_half(rows: Rows, seed: int) -> list[np.ndarray]:
    """Each cluster stays whole."""
    cluster = np.arange(len(rows)) if rows.clusters is None else np.unique(rows.clusters, return_inverse=True)[1]
    first = (np.random.default_rng(seed).permutation(cluster.max() + 1) % 2 == 0)[cluster]
    return [np.flatnonzero(first), np.flatnonzero(~first)]
