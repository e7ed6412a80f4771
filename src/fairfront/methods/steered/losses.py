"""The two losses of several models at once, and their derivatives in the scores.

Accuracy is the target's own loss. Fairness is CPT's Eq. 3 on probabilities: the sum over cells of the
distance between the cell's rate and its stratum's. Scores are models by rows by outputs.
"""

from dataclasses import dataclass

import numpy as np

from fairfront.core.cells import Cells
from fairfront.core.outcomes import Outcomes
from fairfront.core.target import Target
from fairfront.methods.steered.rules.rule import LEAST_LOSS

TRACKING_MEMORY = 0.7
"""The drift is a mean over about three batches: more would lag behind the model, and fewer would be noisy."""


@dataclass(frozen=True)
class Losses:
    """Totals are, for each model, the cells' sums laid flat and then the accuracy loss."""

    cells: Cells
    outcomes: Outcomes
    y: np.ndarray
    weights: np.ndarray
    """In the accuracy loss, with a mean of one."""
    scale: float = 1.0
    """What the fairness loss is multiplied by."""

    @property
    def target(self) -> Target:
        return self.outcomes.target

    def totals(self, scores: np.ndarray) -> np.ndarray:
        """Over all rows."""
        sums = np.array([self.cells.sums(self.outcomes.soft(z, self.y)[0]) for z in scores])
        return _flat(sums, np.array([self.target.loss(z, self.y) @ self.weights / len(z) for z in scores]))

    def values(self, totals: np.ndarray) -> np.ndarray:
        """Models by (fairness, accuracy)."""
        return self._values(totals, self.cells.differences(_sums(totals)))

    def _values(self, totals: np.ndarray, differences: np.ndarray) -> np.ndarray:
        losses = np.empty((len(totals), 2))
        losses[:, 0], losses[:, 1] = self.scale * np.abs(differences).sum(axis=1), totals[:, -1]
        return np.maximum(losses, LEAST_LOSS)

    def with_slopes(
        self,
        totals: np.ndarray,
        scores: np.ndarray,
        outcome_slopes: np.ndarray,
        rows: np.ndarray,
        stands_for: float,
        shares: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The values, and their derivatives as models by losses by rows by outputs.

        Each row counts `stands_for` times in the cells' sums, and for its share of the accuracy loss.
        """
        cells, sums, expected = self.cells, _sums(totals), self.target.expected(scores)
        differences = cells.differences(sums)
        signs = np.sign(differences) @ cells.penalties * (self.scale * stands_for)
        fairness = cells.by_row(cells.key_slopes(sums, signs), rows)
        slopes = np.empty((len(expected), 2, *expected.shape[1:]))
        np.einsum("...m,...mk->...k", fairness, outcome_slopes, out=slopes[:, 0])
        slopes[:, 1] = (expected - self.target.observed(self.y[rows])) * shares[:, None]
        return self._values(totals, differences), slopes


def _flat(sums: np.ndarray, accuracy: np.ndarray) -> np.ndarray:
    return np.concatenate([sums.reshape(len(sums), -1), accuracy[:, None]], axis=1)


def _sums(totals: np.ndarray) -> np.ndarray:
    return totals[:, :-1].reshape(len(totals), -1, 2)


class BatchLosses:
    """As published: a batch stands for the data. Its noisy means overstate the fairness loss."""

    def __init__(self, losses: Losses) -> None:
        self.losses = losses
        self.state: dict[str, np.ndarray] = {}

    def __call__(self, scores: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        losses = self.losses
        outcomes, slopes = losses.outcomes.soft(scores, losses.y[rows])
        shares = losses.weights[rows] / losses.weights[rows].sum()
        totals = _flat(losses.cells.batch_sums(outcomes, rows), losses.target.loss(scores, losses.y[rows]) @ shares)
        return losses.with_slopes(totals, scores, slopes, rows, 1.0, shares)


class TrackedLosses(BatchLosses):
    """Whole-data losses: a snapshot of all rows, plus how far recent batches have moved from it.

    The snapshot is a control variate. Sums are tracked, and absolute values taken last, so that noise
    does not add up as it does in a batch's loss.
    """

    def snapshot(self, scores: np.ndarray) -> None:
        totals = self.losses.totals(scores)
        self.state = {"scores": scores.astype(np.float32), "totals": totals, "drift": np.zeros_like(totals)}

    def __call__(self, scores: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        losses, state, target, y = self.losses, self.state, self.losses.target, self.losses.y[rows]
        (outcomes, slopes), then = losses.outcomes.soft(scores, y), state["scores"][:, rows]
        stands_for, shares = len(losses.y) / len(rows), losses.weights[rows] / len(rows)
        moved = losses.cells.shift(outcomes - losses.outcomes.soft(then, y)[0], rows) * stands_for
        drift = _flat(moved, (target.loss(scores, y) - target.loss(then, y)) @ shares)
        state["drift"] += (1 - TRACKING_MEMORY) * (drift - state["drift"])
        return losses.with_slopes(state["totals"] + state["drift"], scores, slopes, rows, stands_for, shares)
