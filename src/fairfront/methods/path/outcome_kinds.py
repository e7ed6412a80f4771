"""What the path needs to know about the kinds of outcome that its cells compare."""

import numpy as np

from fairfront.core.cells import STEERING_CUTOFFS, Cells
from fairfront.core.constraints import CUTOFFS, DECISIONS, LOSSES, VALUES


def compares_decisions(cells: Cells) -> bool:
    return DECISIONS in cells.kinds


def compares_only_decisions(cells: Cells) -> bool:
    return cells.kinds == (DECISIONS,)


def compares_losses(cells: Cells) -> bool:
    return LOSSES in cells.kinds


def cutoff_columns(cells: Cells) -> slice | None:
    """Return the columns of the outcomes that say which side of a cut-off a score is on, if there are any."""
    if CUTOFFS not in cells.kinds:
        return None
    first = cells.kinds.index(CUTOFFS)  # scores have one output here, so each earlier kind has one column
    return slice(first, first + STEERING_CUTOFFS)


def cells_by_kind(cells: Cells) -> list[np.ndarray]:
    """Return a mask of the cells for each kind of outcome that is compared."""
    return [_is_of_kind(cells, kind) for kind in cells.kinds]


def is_cutoff_cell(cells: Cells) -> np.ndarray:
    return _is_of_kind(cells, CUTOFFS)


def is_loss_cell(cells: Cells) -> np.ndarray:
    return _is_of_kind(cells, LOSSES)


def outcome_variances(cells: Cells, means: np.ndarray) -> np.ndarray:
    """Estimate the variance of one row's outcome in each cell, from its mean. Shape (cells,).

    Values are standardised, a squared error is taken as that of a normal error, and any other outcome is 0 or 1.
    """
    variances = np.abs(means * (1 - means))
    variances = np.where(is_loss_cell(cells), 2 * means**2, variances)
    return np.where(_is_of_kind(cells, VALUES), 1, variances)


def _is_of_kind(cells: Cells, kind: str) -> np.ndarray:
    by_stratum = np.array([band.kind == kind for band in cells.bands])
    return by_stratum[cells.stratum]
