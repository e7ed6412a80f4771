"""A criterion is a set of cells: each group within each label stratum.

A cell's rate is a weighted mean of predictions. Decisions give the metric (`Tally`); probabilities
give the loss (`Cells`).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from fairfront.core.groups import SMALL_GROUP_REMEDY, Groups
from fairfront.core.target import Labels
from fairfront.errors import InputError, check_choice

# The true labels (0 negative, 1 positive) whose rows each rate is a mean over.
STRATA = {"selection_rate": [0, 1], "tpr": [1], "fpr": [0]}

CRITERIA = {
    "equalized_odds": ["tpr", "fpr"],
    "demographic_parity": ["selection_rate"],
    "true_positive_rate_parity": ["tpr"],
    "false_positive_rate_parity": ["fpr"],
}

# Smaller groups and cells are measured, but their noise does not steer a fit.
LEAST_GROUP_ROWS = 30
LEAST_CELL_ROWS = 10


def needs_positive(constraints: str) -> bool:
    """Whether swapping the labels would change the criterion's gap."""
    return CRITERIA[constraints] in (["tpr"], ["fpr"])


def rates_of(constraints: str, labels: Labels) -> list[str]:
    check_choice("constraints", constraints, CRITERIA)
    if needs_positive(constraints):
        labels.require_positive(constraints)
    return CRITERIA[constraints]


@dataclass(frozen=True)
class Cells:
    """The cells that steer a fit, on one set of rows.

    Rows with the same group pattern and label share a key, so the tables here are small.
    """

    key: np.ndarray
    weights: np.ndarray
    inside: np.ndarray
    """Keys by cells: 1 where the key's rows are in the cell."""
    around: np.ndarray
    """Keys by cells: 1 where the key's rows are in any cell of that cell's stratum."""
    stratum: np.ndarray
    group: np.ndarray

    @classmethod
    def of(cls, constraints: str, groups: Groups, positive: np.ndarray, weights: np.ndarray) -> "Cells":
        """The cells that are large enough on these rows."""
        key = groups.pattern * 2 + positive
        label = np.tile([0, 1], len(groups.members))
        members = np.repeat(groups.members, 2, axis=0)
        strata = [members & np.isin(label, STRATA[rate])[:, None] for rate in CRITERIA[constraints]]
        rows = np.bincount(key, weights > 0, len(members))
        sizes = np.array([rows @ cells for cells in strata])
        large = (sizes >= LEAST_CELL_ROWS) & (rows @ members >= LEAST_GROUP_ROWS)
        for chosen in (large, sizes > 0):  # with very few rows, small cells are all there is
            chosen = chosen & (chosen.sum(axis=1, keepdims=True) > 1)
            if chosen.any():
                break
        else:
            raise InputError(
                f"{constraints} cannot be fitted: no two groups have rows with the label that it compares. "
                + SMALL_GROUP_REMEDY
            )
        stratum, group = np.nonzero(chosen)
        inside = np.column_stack([strata[s][:, g] for s, g in zip(stratum, group)])
        around = np.column_stack([inside[:, stratum == s].any(axis=1) for s in stratum])
        return cls(key, weights, inside.astype(float), around.astype(float), stratum, group)

    def __len__(self) -> int:
        return len(self.group)

    @cached_property
    def _by_key(self) -> sparse.csc_array:
        rows = len(self.key)
        return sparse.csc_array((self.weights, self.key, np.arange(rows + 1)), shape=(len(self.inside), rows))

    @cached_property
    def _mass(self) -> np.ndarray:
        return np.bincount(self.key, self.weights, len(self.inside))

    @cached_property
    def means(self) -> np.ndarray:
        """Keys by cells: what a unit of weight adds to each cell's rate."""
        return self.inside * _reciprocal(self._mass @ self.inside)

    @cached_property
    def contrasts(self) -> np.ndarray:
        """Keys by cells: what a unit of weight adds to each cell's rate less its stratum's."""
        return self._contrasts(self._mass)

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each cell's effective number of rows."""
        squares = np.bincount(self.key, self.weights**2, len(self.inside)) @ self.inside
        return (self._mass @ self.inside) ** 2 * _reciprocal(squares)

    def _contrasts(self, mass: np.ndarray) -> np.ndarray:
        cell = _reciprocal(mass @ self.inside)
        return self.inside * cell - self.around * (_reciprocal(mass @ self.around) * (cell > 0))

    def rates(self, predictions: np.ndarray) -> np.ndarray:
        return self.means.T @ (self._by_key @ predictions)

    def differences(self, predictions: np.ndarray) -> np.ndarray:
        """Each cell's rate less its stratum's, for one column of predictions or several."""
        return self.contrasts.T @ (self._by_key @ predictions)

    def by_row(self, table: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Spread a table over keys (such as `means` or `contrasts`) onto weighted rows."""
        return (table[self.key[rows]].T * self.weights[rows]).T

    def batch_contrasts(self, rows: np.ndarray) -> np.ndarray:
        """Rows by cells, as if these rows were all the data. A cell that they lack has no term."""
        mass = np.bincount(self.key[rows], self.weights[rows], len(self.inside))
        return self.by_row(self._contrasts(mass), rows)


def _reciprocal(values: np.ndarray) -> np.ndarray:
    return 1 / np.where(values > 0, values, np.inf)
