"""The two losses of several models at once, and their derivatives in the logits.

Accuracy is binary cross-entropy. Fairness is CPT's Eq. 3 on probabilities: the sum over cells of the
distance between the cell's mean probability and its stratum's.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from fairfront.core.constraints import Cells
from fairfront.methods.steered.rules.rule import LEAST_LOSS

TRACKING_MEMORY = 0.7


@dataclass(frozen=True)
class Objective:
    cells: Cells
    y: np.ndarray
    weights: np.ndarray
    """In the accuracy loss, with a mean of one."""
    scale: float = 1.0
    """What the fairness loss is multiplied by."""

    def row_losses(self, logits: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        return np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits))) - logits * self.y[rows]

    def totals(self, logits: np.ndarray) -> np.ndarray:
        """Models by signed cell differences, then the accuracy loss, over all rows."""
        return np.array(
            [
                [*self.cells.differences(expit(z)), self.row_losses(z, slice(None)) @ self.weights / len(z)]
                for z in logits
            ]
        )

    def losses(self, totals: np.ndarray) -> np.ndarray:
        """Models by (fairness, accuracy)."""
        losses = np.empty((len(totals), 2))
        losses[:, 0], losses[:, 1] = self.scale * np.abs(totals[:, :-1]).sum(axis=1), totals[:, -1]
        return np.maximum(losses, LEAST_LOSS)

    def slopes(
        self, p: np.ndarray, rows: np.ndarray, totals: np.ndarray, contrasts: np.ndarray, shares: np.ndarray
    ) -> np.ndarray:
        """Models by losses by rows."""
        slopes = np.empty((len(p), 2, len(rows)))
        slopes[:, 0] = self.scale * np.sign(totals[:, :-1]) @ contrasts.T * p * (1 - p)
        slopes[:, 1] = (p - self.y[rows]) * shares
        return slopes


class BatchLosses:
    """As published: a batch stands for the data. Its noisy means overstate the fairness loss."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self.state: dict[str, np.ndarray] = {}

    def __call__(self, logits: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        objective, p = self.objective, expit(logits)
        contrasts = objective.cells.batch_contrasts(rows)
        shares = objective.weights[rows] / objective.weights[rows].sum()
        totals = np.column_stack([p @ contrasts, objective.row_losses(logits, rows) @ shares])
        return objective.losses(totals), objective.slopes(p, rows, totals, contrasts, shares)


class TrackedLosses(BatchLosses):
    """Whole-data losses: a snapshot of all rows, plus how far recent batches have moved from it.

    The snapshot is a control variate. Signed differences are tracked, and absolute values taken last,
    so that noise does not add up as it does in a batch's loss.
    """

    def snapshot(self, logits: np.ndarray) -> None:
        totals = self.objective.totals(logits)
        self.state = {"logits": logits.astype(np.float32), "totals": totals, "drift": np.zeros_like(totals)}

    def __call__(self, logits: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        objective, state, p = self.objective, self.state, expit(logits)
        contrasts = objective.cells.by_row(objective.cells.contrasts, rows) * (len(objective.y) / len(rows))
        shares, then = objective.weights[rows] / len(rows), state["logits"][:, rows]
        change = objective.row_losses(logits, rows) - objective.row_losses(then, rows)
        drift = np.column_stack([(p - expit(then)) @ contrasts, change @ shares])
        state["drift"] += (1 - TRACKING_MEMORY) * (drift - state["drift"])
        totals = state["totals"] + state["drift"]
        return objective.losses(totals), objective.slopes(p, rows, totals, contrasts, shares)
