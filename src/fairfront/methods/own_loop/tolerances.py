"""Aiming at a policy's tolerances, with one multiplier for each pair of groups and for each level.

The multipliers give each row a price for each decision. The loss is the cross-entropy of a label that holds those
prices too, so its minimum decides as the Lagrangian's does, as in Agarwal et al.'s (2018) reduction. Each multiplier
follows the excess of its pair's real gap over the tolerance: its present value, and its running sum.
"""

from collections.abc import Sequence

import numpy as np
import torch

from fairfront.core.cells import Cells
from fairfront.core.policy import Comparison
from fairfront.core.rates import quotient
from fairfront.data.rows import CodedRows
from fairfront.methods.own_loop.aim import Aim, SharedBatch, as_tensor, class_losses
from fairfront.methods.steered.new_rows import beyond_chance, cells_on, memorises, rate_shifts

INTEGRAL, PROPORTIONAL = 2.0, 1.0
"""An excess moves its price by so many times itself: in one horizon, and at once. Larger steps overshoot."""
LEAST_HORIZON_BATCHES = 20
"""A network takes about so many steps to follow a new price."""
HORIZON_SHARE = 0.15
"""The horizon grows to this share of the rows seen, so that prices move quickly at first and end steady."""
TRACKING_SHARE = 0.2
"""The rates are means over this share of the horizon."""
MOST_PRICE = 30.0
"""In errors. A tolerance that needs more is out of reach, and would only ruin the model."""


class ToleranceAim(Aim):
    """`adds_accuracy` is false where the loss of the labels comes from elsewhere."""

    def __init__(
        self,
        training: CodedRows,
        validation: CodedRows | None,
        policy: Sequence[Comparison],
        adds_accuracy: bool = True,
    ) -> None:
        super().__init__(training, validation)
        self._cells = cells = training.cells(policy)
        self._decision = training.target.usual_decision()
        self._adds_accuracy = adds_accuracy
        self._limits, self._own_cell = _limits(cells)
        self._mean_weight = training.weights.mean()
        self.state |= {
            "multipliers": np.zeros(len(self._limits)),
            "shifts": np.zeros(len(cells)),
            "interval": np.zeros(2),
        }
        self._snapshot()

    def _snapshot(self) -> None:
        outcomes = self._decision.outcomes(self.state["table"]).astype(float)
        sums = self._cells.sums(outcomes)
        drift = self._sums() - sums if "sums" in self.state else np.zeros_like(sums)
        self.state |= {"outcomes": outcomes, "sums": sums, "drift": drift}

    def _sums(self) -> np.ndarray:
        return self.state["sums"] + self.state["drift"]

    def _excesses(self) -> np.ndarray:
        """How far each limit is estimated to be past its tolerance on new rows."""
        return self._excesses_at(self.state["shifts"])

    def validation_excesses(self, scores: np.ndarray) -> np.ndarray:
        """How far each limit is past its tolerance on the validation rows. A cell that they lack keeps its rate."""
        return self._excesses_at(rate_shifts(self._sums()[: len(self._cells)], self._validation_sums(scores)))

    def validation_accuracy(self, scores: np.ndarray) -> float:
        assert self.validation is not None
        is_right = self._decision.decide(scores) == self.validation.y
        return float(np.average(is_right, weights=self.validation.weights))

    def _validation_sums(self, scores: np.ndarray) -> np.ndarray:
        assert self.validation is not None
        cells = cells_on(self._cells, self.validation)
        return cells.sums(self._decision.outcomes(scores).astype(float))[: len(cells)]

    def _excesses_at(self, shifts: np.ndarray) -> np.ndarray:
        cells = self._cells
        rates = quotient(self._sums())[0][: len(cells)] + shifts
        widths = np.array([band.width(rates[cells.stratum == place]) for place, band in enumerate(cells.bands)])
        allowed = np.where(cells.level_signs == 0, widths[cells.stratum], -cells.level_signs * cells.levels)
        return np.asarray(self._limits @ rates - allowed[self._own_cell])

    def _step(self, scores: torch.Tensor, batch: SharedBatch) -> torch.Tensor:
        state, size = self.state, len(batch.rows)
        horizon = max(LEAST_HORIZON_BATCHES * size, HORIZON_SHARE * float(state["seen"]))
        change = self._decision.outcomes(batch.scores) - state["outcomes"][batch.rows]
        moved = self._cells.shift(change, batch.rows) * len(self.training) / size
        state["drift"] += min(size / (TRACKING_SHARE * horizon), 1) * (moved - state["drift"])

        # Between two validations, the rates of a model that memorises show nothing of what its prices do.
        horizon = max(horizon, float(state["interval"][1]))
        excesses = self._excesses()
        # Where the features tell little about the group, it takes a high price to move a rate, and larger steps.
        pushes = excesses * (1 + state["multipliers"].max())
        state["multipliers"] = (state["multipliers"] + INTEGRAL * pushes * size / horizon).clip(0, MOST_PRICE)
        multipliers = (state["multipliers"] + PROPORTIONAL * pushes).clip(0, MOST_PRICE)
        shares = self._label_shares(batch.rows[batch.own], multipliers)
        return (class_losses(scores) * as_tensor(shares, scores)).sum(dim=1).mean()

    def gap_slopes(self, rows: np.ndarray, of_limits: np.ndarray) -> np.ndarray:
        """Shape (rows, outputs): the derivative of this combination of the limits in each row's decision."""
        cells = self._cells
        of_rates = np.pad(of_limits @ self._limits, (0, len(cells.bands)))
        return cells.by_row(cells.key_slopes(self._sums(), of_rates), rows)

    def _label_shares(self, rows: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
        """Shape (rows, classes): how much each class counts as the row's label."""
        cells, sums, training = self._cells, self._sums(), self.training
        # A multiplier counts in the harmonic size of its cells, which makes it the difference between their prices.
        weights = np.maximum(sums[: len(cells), 1], self._mean_weight)
        prices = self.gap_slopes(rows, multipliers / (np.abs(self._limits) @ (1 / weights)))
        if prices.shape[1] == 1:
            prices = np.pad(prices, [(0, 0), (1, 0)])
        shares = prices.max(axis=1, keepdims=True) - prices
        if self._adds_accuracy:
            shares[np.arange(len(rows)), training.y[rows]] += training.weights[rows]
        return shares / self._mean_weight

    def validate(self, scores: np.ndarray) -> None:
        assert self.validation is not None
        cells, state = cells_on(self._cells, self.validation), self.state
        if state["seen"] < len(self.training):  # the table's unseen rows would flatter the loss as memorising does
            state["interval"] = np.array([state["seen"], 0])
            return
        sums = self._validation_sums(scores)
        shifts = rate_shifts(self._sums()[: len(cells)], sums)
        own_loss = np.average(_row_losses(self.training, state["table"]), weights=self.training.weights)
        new_losses = _row_losses(self.validation, scores) * self.validation.weights / self.validation.weights.mean()
        state["shifts"] = beyond_chance(shifts, cells, quotient(sums)[0]) * memorises(own_loss, new_losses)
        since = state["seen"] - state["interval"][0]
        state["interval"] = np.array([state["seen"], since * state["shifts"].any()])

    def figures(self) -> dict[str, float]:
        return {"excess": float(self._excesses().max()), "price": float(self.state["multipliers"].max())}


def _row_losses(rows: CodedRows, scores: np.ndarray) -> np.ndarray:
    return np.asarray(rows.target.loss(scores[None], rows.y)[0])


def _limits(cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """Shape (limits, cells): the combinations of rates that must stay low. And one of each limit's cells."""
    own = np.arange(len(cells))
    higher, lower = np.nonzero((cells.stratum[:, None] == cells.stratum) & (own[:, None] != own))
    reference, side = cells.references[higher], cells.allowed_sides[higher]
    is_limited = (reference < 0) | ((reference == lower) & (side <= 0)) | ((reference == higher) & (side >= 0))
    higher, lower = (each[is_limited & (cells.level_signs[higher] == 0)] for each in (higher, lower))
    with_level = np.flatnonzero(cells.level_signs)
    unit = np.eye(len(cells))
    limits = np.vstack([unit[higher] - unit[lower], -cells.level_signs[with_level, None] * unit[with_level]])
    return limits, np.concatenate([higher, with_level])
