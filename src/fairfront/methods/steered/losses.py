"""The two losses of several models at once, and their derivatives in the scores.

Accuracy is the target's own loss. Fairness is CPT's Eq. 3 on probabilities: the sum over cells of the
distance between the cell's rate and its stratum's.

Scores have the shape (models, rows, outputs). Both losses follow from a model's totals, which add up over rows: the
cells' sums laid flat, and then the accuracy loss. Values have the shape (models, 2), with fairness first, and their
slopes in the scores have the shape (models, 2, rows, outputs).
"""

from dataclasses import dataclass

import numpy as np

from fairfront.core.cells import Cells
from fairfront.core.smooth_outcomes import Outcomes
from fairfront.core.target import Target
from fairfront.methods.steered.rules.rule import LEAST_LOSS

TRACKING_MEMORY = 0.7
"""The drift is a mean over about three batches: more would lag behind the model, and fewer would be noisy."""


@dataclass(frozen=True)
class Losses:
    """The fairness and accuracy losses on the training rows."""

    cells: Cells
    outcomes: Outcomes
    y: np.ndarray
    weights: np.ndarray
    """The rows' weights in the accuracy loss, with a mean of one."""
    scale: float = 1.0
    """What the fairness loss is multiplied by."""

    @property
    def target(self) -> Target:
        return self.outcomes.target

    def totals(self, scores: np.ndarray) -> np.ndarray:
        """Return each model's totals, from the scores of all rows."""
        sums = []
        accuracy = []
        for own_scores in scores:
            soft, _ = self.outcomes.soft(own_scores, self.y)
            sums.append(self.cells.sums(soft))
            accuracy.append(self.target.loss(own_scores, self.y) @ self.weights / len(self.y))
        return _as_totals(np.array(sums), np.array(accuracy))

    def values(self, totals: np.ndarray) -> np.ndarray:
        return self._values(totals, self.cells.differences(cell_sums(totals)))

    def _values(self, totals: np.ndarray, differences: np.ndarray) -> np.ndarray:
        values = np.empty((len(totals), 2))
        values[:, 0] = self.scale * np.abs(differences).sum(axis=1)
        values[:, 1] = totals[:, -1]
        return np.maximum(values, LEAST_LOSS)

    def with_slopes(
        self,
        totals: np.ndarray,
        scores: np.ndarray,
        outcome_slopes: np.ndarray,
        rows: np.ndarray,
        stands_for: float,
        shares: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the values at these totals, and their slopes in the scores of a batch.

        Args:
            totals: Each model's totals.
            scores: The batch's scores.
            outcome_slopes: Shape (models, rows, outcomes, outputs): the soft outcomes' derivatives in those scores.
            rows: The places of the batch's rows.
            stands_for: How many times each of them counts in the cells' sums.
            shares: Shape (rows,): each one's share of the accuracy loss.
        """
        cells = self.cells
        sums = cell_sums(totals)
        differences = cells.differences(sums)
        models, row_count, outputs = scores.shape
        slopes = np.empty((models, 2, row_count, outputs))

        fairness_by_rates = np.sign(differences) @ cells.penalties * (self.scale * stands_for)
        fairness_by_outcomes = cells.by_row(cells.key_slopes(sums, fairness_by_rates), rows)
        np.einsum("...m,...mk->...k", fairness_by_outcomes, outcome_slopes, out=slopes[:, 0])

        residuals = self.target.expected(scores) - self.target.observed(self.y[rows])
        slopes[:, 1] = residuals * shares[:, None]
        return self._values(totals, differences), slopes


def _as_totals(sums: np.ndarray, accuracy: np.ndarray) -> np.ndarray:
    return np.concatenate([sums.reshape(len(sums), -1), accuracy[:, None]], axis=1)


def cell_sums(totals: np.ndarray) -> np.ndarray:
    """Shape (models, sums, 2): the numerator and denominator of each rate."""
    return totals[:, :-1].reshape(len(totals), -1, 2)


class BatchLosses:
    """The losses as published, where a batch stands for the data. Its noisy means overstate the fairness loss."""

    def __init__(self, losses: Losses) -> None:
        self.losses = losses
        self.state: dict[str, np.ndarray] = {}
        """The arrays that a checkpoint keeps, by their names in its file."""

    def __call__(self, scores: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the values and their slopes, from the scores of the rows at these places."""
        losses = self.losses
        y = losses.y[rows]
        soft, outcome_slopes = losses.outcomes.soft(scores, y)
        weights = losses.weights[rows]
        shares = weights / weights.sum()
        totals = _as_totals(losses.cells.batch_sums(soft, rows), losses.target.loss(scores, y) @ shares)
        return losses.with_slopes(totals, scores, outcome_slopes, rows, 1.0, shares)


class TrackedLosses(BatchLosses):
    """Whole-data losses: a snapshot of all rows, plus how far recent batches have moved from it.

    The snapshot is a control variate. Sums are tracked, and absolute values taken last, so that noise
    does not add up as it does in a batch's loss.
    """

    memory = TRACKING_MEMORY

    def snapshot(self, scores: np.ndarray) -> None:
        """Start afresh from the scores of all rows."""
        totals = self.losses.totals(scores)
        self.state.setdefault("offsets", np.zeros_like(totals))
        self.state |= {"scores": scores.astype(np.float32), "totals": totals, "drift": np.zeros_like(totals)}

    @property
    def totals(self) -> np.ndarray:
        """Those of the training rows, as they are estimated now. `state["offsets"]` makes them those of new rows."""
        return self.state["totals"] + self.state["drift"]

    def __call__(self, scores: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        losses = self.losses
        y = losses.y[rows]
        stands_for = len(losses.y) / len(rows)
        shares = losses.weights[rows] / len(rows)

        earlier_scores = self.state["scores"][:, rows]
        earlier_soft, _ = losses.outcomes.soft(earlier_scores, y)
        soft, outcome_slopes = losses.outcomes.soft(scores, y)
        sums_change = losses.cells.shift(soft - earlier_soft, rows) * stands_for
        accuracy_change = (losses.target.loss(scores, y) - losses.target.loss(earlier_scores, y)) @ shares

        drift = self.state["drift"]
        drift += (1 - self.memory) * (_as_totals(sums_change, accuracy_change) - drift)
        return losses.with_slopes(self.totals + self.state["offsets"], scores, outcome_slopes, rows, stands_for, shares)
