"""How a model's rates on new rows differ from those on its training rows, as validation rows show.

A network that memorises is fair on its training rows long before it is on others. Steering therefore adds these
differences to what it measures in training. Those that chance explains are left out, so a model that does not memorise
is steered by its training rows alone, which are more.
"""

from dataclasses import dataclass, replace

import numpy as np

from fairfront.core.cells import Cells, cell_keys
from fairfront.core.rates import quotient
from fairfront.data.rows import CodedRows
from fairfront.methods.steered.losses import Losses, cell_sums

MOST_ROWS = 5_000
"""They are scored once an epoch, and show a difference of two points."""
FLATTERED, SURE = 1.05, 3.0
"""A model memorises if its loss on new rows is this many times that in training, by so many standard errors."""
_NOISE_KEPT_OUT = 2.0
"""In variances. A shift of the rates that is no larger than this is taken for chance."""


def cells_on(cells: Cells, rows: CodedRows) -> Cells:
    """The training rows' cells, filled with other rows."""
    key = cell_keys(rows.groups, rows.target, rows.y)
    return replace(cells, key=key, weights=rows.weights)


def rate_shifts(own_sums: np.ndarray, new_sums: np.ndarray) -> np.ndarray:
    """Each rate on new rows less that in training, or zero if the new rows have none for it."""
    return np.where(new_sums[..., 1] > 0, quotient(new_sums)[0] - quotient(own_sums)[0], 0)


def memorises(own_loss: np.ndarray, new_losses: np.ndarray) -> np.ndarray:
    """From each model's mean loss in training, and its weighted loss on each new row."""
    errors = new_losses.std(axis=-1) / np.sqrt(new_losses.shape[-1])
    return np.asarray(new_losses.mean(axis=-1) - own_loss > np.maximum((FLATTERED - 1) * own_loss, SURE * errors))


def beyond_chance(shifts: np.ndarray, new_cells: Cells, new_rates: np.ndarray) -> np.ndarray:
    """The cells' shifts, drawn towards zero as far as chance explains them (James and Stein)."""
    precision = new_cells.sizes / np.maximum(new_rates * (1 - new_rates), 1 / (new_cells.sizes + 4))
    return shifts * max(1 - _NOISE_KEPT_OUT * len(shifts) / max(shifts**2 @ precision, 1e-12), 0)


@dataclass(frozen=True)
class NewRowsLosses:
    """The two losses of the validation rows, over the cells of the training rows."""

    losses: Losses

    @classmethod
    def of(cls, training: Losses, rows: CodedRows, y: np.ndarray, weights: np.ndarray) -> "NewRowsLosses":
        """`y` and `weights` are the rows' own, as the accuracy loss takes them."""
        return cls(replace(training, cells=cells_on(training.cells, rows), y=y, weights=weights / weights.mean()))

    def offsets(self, own_totals: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """What each model's training totals lack of being those of new rows, from its scores of the validation rows."""
        losses = self.losses
        new_totals = losses.totals(scores)
        own_sums, new_sums = cell_sums(own_totals), cell_sums(new_totals)
        offsets = np.zeros_like(own_totals)
        offsets[:, :-1:2] = rate_shifts(own_sums, new_sums) * own_sums[..., 1]
        offsets[:, -1] = new_totals[:, -1] - own_totals[:, -1]

        return offsets * memorises(own_totals[:, -1], losses.target.loss(scores, losses.y) * losses.weights)[:, None]
