"""The steering rows' cost and rates, as smooth functions of a step."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.special import expit

from fairfront.core.cells import STEERING_CUTOFFS, Cells
from fairfront.core.constraints import CUTOFFS, DECISIONS
from fairfront.core.decision import Decision
from fairfront.core.outcomes import Outcomes
from fairfront.core.rates import quotient
from fairfront.core.target import Number, Target

TEMPERATURE = 0.1
"""In log-odds: smoothed rates are then within noise of the real ones, and still have a gradient."""
NEAR_ROWS = 150
"""The temperature rises until this many rows lie within two of it from the cut, or there is no gradient."""


@dataclass(frozen=True)
class SteeringRows:
    scores: np.ndarray
    effects: np.ndarray
    """Rows by directions: how a unit step moves each score. The last direction is the intercept."""
    decision: Decision
    cells: Cells
    target: Target
    y: np.ndarray
    """For the target's loss, in which a binary label may be a probability."""
    linear_cost: np.ndarray | None = None
    """What a unit of each decision costs, for each row. Without it, the cost is the target's loss."""
    best_shift: np.ndarray | float = 0.0
    """What is best added to each output if there is no tolerance."""
    label_shares: np.ndarray | None = None
    """How common each decision's label is. Given them, no decision is allowed to die out."""
    nonnegative: bool = False
    """Steps may not be negative, apart from the intercept's."""
    hold_volume: bool = False
    """The share of each decision stays as it is."""


class Smoothed:
    """Its values are the cost, each outcome's mean and the cells' rates, for a step in standardised directions.

    The cost is scaled to be about half a step's square. Rows are sorted by key, so that each sum is one product
    over a run of them.
    """

    def __init__(self, rows: SteeringRows) -> None:
        self.rows, cells, target = rows, rows.cells, rows.target
        weights, distance = cells.weights / cells.weights.sum(), rows.decision.distance(rows.scores + rows.best_shift)
        self.temperature = max(TEMPERATURE, float(np.quantile(distance, min(NEAR_ROWS / len(distance), 0.3))) / 2)
        if rows.linear_cost is None:
            near = weights * np.einsum("nkk->n", target.curvature(target.expected(rows.scores)))
            unit = float(rows.scores.std()) or 1.0
            self.curvature = float(near.sum()) * unit**2
        else:
            near, unit = weights * expit(distance) * expit(-distance), 1.0
            self.curvature = float(weights @ (expit(2 * distance) * expit(-2 * distance))) + 1e-3
        near = (near + 1e-300) / (near + 1e-300).sum()
        effects, intercept = rows.effects, rows.effects[:, -1]
        basis = np.eye(effects.shape[1])
        basis[-1, :-1] = -(near * intercept) @ effects[:, :-1] / max(near @ intercept**2, 1e-300)
        spread, size = np.sqrt(near @ (effects @ basis) ** 2), np.sqrt(near @ effects**2)
        self.basis = unit * basis / np.where(spread > 1e-6 * size, spread, np.inf)
        self.per_shift = np.sign(near @ intercept) / unit
        """The intercept's step that adds 1 to the scores."""
        self.order = np.argsort(cells.key.astype(np.min_scalar_type(len(cells.slopes))), kind="stable")
        edges = np.r_[0, np.cumsum(np.bincount(cells.key, minlength=len(cells.slopes)))].tolist()
        self.runs = [(key, slice(*run)) for key, run in enumerate(pairwise(edges)) if run[0] < run[1]]
        self.centre = rows.scores.mean() if target == Number() else 0  # float32 would lose a small spread's digits
        self.weights, self.y = weights[self.order].astype(np.float32), rows.y[self.order] - self.centre
        self.linear_cost = None
        if rows.linear_cost is not None:
            self.linear_cost = (weights[:, None] * rows.linear_cost)[self.order].astype(np.float32)
        self.total_weight, self.shape = cells.weights.sum(), (len(basis), rows.scores.shape[1])
        self.linearise(np.zeros(self.shape).ravel(), rows.scores, effects)

    def linearise(self, x: np.ndarray, scores: np.ndarray, effects: np.ndarray) -> None:
        self.effects = (self.basis.T @ effects.T).astype(np.float32).take(self.order, axis=1)
        self.origin = (scores[self.order] - self.centre - self.effects.T @ x.reshape(self.shape)).astype(np.float32)
        self.anchor(x)

    def anchor(self, x: np.ndarray) -> None:
        """Put the cut-offs at these scores' quantiles, and shift the smooth rates onto those of the real outcomes."""
        self._at: bytes | None = None
        self.outcomes = Outcomes.at(self.rows.cells, self.rows.target, self.rows.decision, self._scores_at(x))
        self._drift: np.ndarray | None = None
        self._anchor = x
        self._move_to(x)
        self._shift = np.r_[0, self._measure(self.outcomes.hard(self._scores, self.y))[0] - self._values[1:]]
        if CUTOFFS in self.rows.cells.kinds:
            # A quantile moves as the rows around it do. Fixed cut-offs would reward moving all scores away from them.
            kinds = self.rows.cells.kinds
            self._cut = slice(first := kinds.index(CUTOFFS), first + STEERING_CUTOFFS)
            around = self._slopes[:, self._cut, 0] * self.weights[:, None]
            self._drift = self.effects @ around / (around.sum(axis=0) + 1e-30)

    def _scores_at(self, x: np.ndarray) -> np.ndarray:
        return np.dot(x.astype(np.float32).reshape(self.shape).T, self.effects).T + self.origin

    def _measure(self, outcomes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cells, totals = self.rows.cells, np.zeros(self.rows.cells.slopes.shape[:2])
        for key, run in self.runs:
            totals[key] = np.dot(self.weights[run], outcomes[run])
        sums = cells.sums_of_keys(totals * self.total_weight)
        return np.concatenate([totals.sum(axis=0), quotient(sums)[0][: len(cells)]]), sums

    def _move_to(self, x: np.ndarray) -> None:
        if self._at == x.tobytes():
            return
        self._at, self._scores, rows = x.tobytes(), self._scores_at(x), self.rows
        moved = self.outcomes
        if self._drift is not None:
            moved = replace(moved, cutoffs=moved.cutoffs + (x - self._anchor) @ self._drift)
        outcomes, self._slopes = moved.smooth(self._scores, self.y, self.temperature)
        if self.linear_cost is None:
            cost = self.weights @ np.nan_to_num(rows.target.loss(self._scores.astype(float), self.y))
        else:
            decided = (
                outcomes if rows.cells.kinds == (DECISIONS,) else rows.decision.smooth(self._scores, self.temperature)
            )
            cost, self._decided = np.vdot(self.linear_cost, decided), decided
        values, self._sums = self._measure(outcomes)
        self._values = np.concatenate([[cost / self.curvature], values])
        self._gradients: np.ndarray | None = None

    def values(self, x: np.ndarray) -> np.ndarray:
        self._move_to(x)
        return self._values + self._shift

    def _cost_slopes(self) -> np.ndarray:
        rows = self.rows
        if self.linear_cost is None:
            residuals = np.nan_to_num(rows.target.expected(self._scores) - rows.target.observed(self.y))
            return (self.weights[:, None] * residuals).astype(np.float32)
        slopes = (
            self._slopes if rows.cells.kinds == (DECISIONS,) else rows.decision.slopes(self._decided, self.temperature)
        )
        return np.einsum("nm,nmk->nk", self.linear_cost, slopes)

    def gradients(self, x: np.ndarray) -> np.ndarray:
        """They cost more than the values do, and a line search needs none."""
        self._move_to(x)
        if self._gradients is None:
            cells, slopes = self.rows.cells, self._slopes
            cost = np.dot(self.effects, self._cost_slopes()) / self.curvature
            weighted = slopes.reshape(len(slopes), -1) * self.weights[:, None]
            by_key = np.zeros((len(cells.slopes), self.shape[0], weighted.shape[1]))
            for key, run in self.runs:
                by_key[key] = self.effects[:, run] @ weighted[run]
                if self._drift is not None:
                    by_key[key, :, self._cut] -= self._drift * weighted[run, self._cut].sum(axis=0)
            by_key = (
                by_key.reshape(*by_key.shape[:2], *slopes.shape[1:]).swapaxes(1, 2).reshape(len(by_key), -1, x.size)
            )
            key_slopes = cells.key_slopes(self._sums, np.eye(len(cells), len(self._sums))) * self.total_weight
            rates = key_slopes.reshape(len(cells), -1) @ by_key.reshape(-1, x.size)
            self._gradients = np.vstack([cost.ravel(), by_key.sum(axis=0), rates])
        return self._gradients
