"""The steering rows' cost and rates, as smooth functions of a step."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from fairfront.core.cells import Cells
from fairfront.core.decision import Decision
from fairfront.core.links import Link
from fairfront.core.outcomes import CUTOFFS, VALUES
from fairfront.core.rates import quotient
from fairfront.core.smooth_outcomes import Outcomes
from fairfront.core.target import Number, Target
from fairfront.methods.path.directions import TINY
from fairfront.methods.path.keyed_rows import KeyedRows

TEMPERATURE = 0.1
"""The least temperature, in log-odds. Smoothed rates are then within noise of the real ones, and have a gradient."""
NEAR_ROWS = 150
"""The temperature rises until so many rows lie within twice it from the cut, since only those give a gradient."""
MOST_NEAR_SHARE = 0.3
"""Of a small table, no more than this share of the rows need to lie there."""
_LEAST_CURVATURE = 1e-3
"""Added to the curvature of the cost of decisions, which vanishes if no row is near the cut."""
_LEAST_SPREAD = 1e-6
"""A direction whose effects vary by less than this share of their size is the intercept again, and is not used."""
_SOLVER_SLACK = 1e-3
"""The solver may miss a limit by a tenth of this."""
_LEAST_RANK = 0.03
"""A mixture of the directions that moves the scores less than this, beside the largest, is not used for a start."""
_TINY_FLOAT32 = 1e-30


@dataclass(frozen=True)
class SteeringRows:
    """The rows on which the walk measures each step."""

    scores: np.ndarray
    """Shape (rows, outputs)."""
    effects: np.ndarray
    """Shape (rows, directions): how a unit step moves each score. The last direction is the intercept."""
    decision: Decision
    cells: Cells
    target: Target
    y: np.ndarray
    """Shape (rows,): the labels in the target's loss. A binary label may be a probability."""
    decision_costs: np.ndarray | None = None
    """Shape (rows, outputs): what each decision costs in each row. If None, the cost is the target's loss."""
    best_shift: np.ndarray | float = 0.0
    """What would best be added to each output if there were no tolerance."""
    own_shifts: np.ndarray | None = None
    """Shape (rows, 1): the same for each row, where its costs are its own."""
    certifying_rows: float = 0.0
    """About how many effective rows will test a level."""
    label_shares: np.ndarray | None = None
    """Shape (outputs,): how common each decision's label is. If given, no decision is allowed to die out."""
    nonnegative: bool = False
    """Whether steps, apart from the intercept's, may not be negative."""
    floors: tuple[np.ndarray, np.ndarray] | None = None
    """`room` and `slopes`, where `room + slopes @ step` must not be negative."""
    hold_volume: bool = False
    """Whether the share of each decision must stay as it is."""
    hold_intercept: bool = False
    """Whether the intercept stays. The other directions are made orthogonal to it, so the level then stays too."""


class Smoothed:
    """The cost, each outcome's mean and the cells' rates, as one smooth vector function of a standardised step `x`.

    `x` is a flat array of `shape`, which is (directions, outputs), and `step(x)` gives it in the original directions.
    The cost is scaled to be about half of the square of `x`. Rows are held in float32 and sorted by key.
    """

    # What `_evaluate` keeps of the latest point.
    _scores: np.ndarray
    _outcome_slopes: np.ndarray
    _decisions: np.ndarray
    _sums: np.ndarray
    _values: np.ndarray
    _gradients: np.ndarray | None

    def __init__(self, rows: SteeringRows) -> None:
        self.rows = rows
        cells = rows.cells
        self.shape = (rows.effects.shape[1], rows.scores.shape[1])
        self._only_decisions = cells.only_decisions
        self._is_softmax = cells.only_decisions and self.shape[1] > 1
        """Several classes' slopes follow from their smooth decisions, so no table of all their pairs is formed."""
        self._cutoff_columns = cells.columns_of(CUTOFFS)
        self._total_weight = cells.weights.sum()
        shares = cells.weights / self._total_weight

        distance = rows.decision.distance(
            rows.scores + (rows.best_shift if rows.own_shifts is None else rows.own_shifts)
        )
        near_share = min(NEAR_ROWS / len(distance), MOST_NEAR_SHARE)
        self._temperature = max(TEMPERATURE, float(np.quantile(distance, near_share)) / 2)

        # Directions are standardised over the rows in which the cost is curved.
        if rows.decision_costs is None:
            row_curvatures = np.einsum("nkk->n", rows.target.curvature(rows.target.expected(rows.scores)))
            importance = shares * row_curvatures
            unit = float(rows.scores.std()) or 1.0
            self.curvature = float(importance.sum()) * unit**2
        else:
            importance = shares * expit(distance) * expit(-distance)
            unit = 1.0
            self.curvature = float(shares @ (expit(2 * distance) * expit(-2 * distance))) + _LEAST_CURVATURE
        importance = importance + TINY
        importance = importance / importance.sum()
        self._basis = _standardising_basis(rows.effects, importance, unit)
        self.intercept_per_shift = np.sign(importance @ rows.effects[:, -1]) / unit
        """The intercept's entry of `x` that adds 1 to the scores."""

        self._importance = importance
        self._keyed = KeyedRows(cells)
        self._order = self._keyed.order
        # Around a large mean, float32 would lose the digits of a small spread. Only a plain number can be shifted.
        self._centre = (
            rows.scores.mean() if isinstance(rows.target, Number) and rows.target.link is Link.IDENTITY else 0
        )
        self.shares = self._keyed.shares
        self._y = rows.y[self._order] - self._centre
        self._decision_costs = None
        if rows.decision_costs is not None:
            self._decision_costs = (shares[:, None] * rows.decision_costs)[self._order].astype(np.float32)

        self.linearise(np.zeros(self.shape).ravel(), rows.scores, rows.effects)

    def step(self, x: np.ndarray) -> np.ndarray:
        """Return the step along the original directions. Shape (directions, outputs)."""
        return self._basis @ x.reshape(self.shape)

    def nearest_to(self, shifts: np.ndarray) -> np.ndarray:
        """Return the `x` whose effects are nearest to these shifts, where the cost is curved."""
        root = np.sqrt(self._importance)[self._order, None]
        return np.linalg.lstsq(self.effects.T * root, shifts[self._order] * root, rcond=_LEAST_RANK)[0].ravel()

    @cached_property
    def keys(self) -> np.ndarray:
        """Each row's key. Like `shares`, `effects` and the two below, it is in this object's own order of the rows."""
        return self.rows.cells.key[self._order]

    @cached_property
    def labels(self) -> np.ndarray:
        """For a binary label, each row's code."""
        return self.keys % len(self.rows.target.terms)

    def probabilities(self, x: np.ndarray) -> np.ndarray:
        """For a binary label whose scores keep their scale."""
        return expit(self._scores_at(x)[:, 0].astype(float))

    def cell_shares(self, x: np.ndarray) -> np.ndarray:
        """Return the share of the weight that each cell's rate is of."""
        self._evaluate(x)
        return self._sums[: len(self.rows.cells), 1] / self._total_weight

    def uncentred(self, rates: np.ndarray) -> np.ndarray:
        """Return the cells' rates with the centre that was taken off the scores, which a ratio needs."""
        return rates + self._centre / self._outcomes.scale.value_spread * self.rows.cells.of_kind(VALUES)

    def floors(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows' floors in terms of `x`, each with a slope of length 1 and a little room kept back."""
        if self.rows.floors is None:
            return np.zeros(0), np.zeros((0, self.shape[0] * self.shape[1]))
        room, by_step = self.rows.floors
        slopes = by_step @ self._basis
        lengths = np.linalg.norm(slopes, axis=1) + TINY
        return np.maximum(room / lengths - _SOLVER_SLACK, 0), slopes / lengths[:, None]

    def linearise(self, x: np.ndarray, scores: np.ndarray, effects: np.ndarray) -> None:
        """Take these as the scores and effects at `x`, and anchor there."""
        self.effects = (self._basis.T @ effects.T).astype(np.float32).take(self._order, axis=1)
        moved_by = self.effects.T @ x.reshape(self.shape)
        self._scores_at_zero = (scores[self._order] - self._centre - moved_by).astype(np.float32)
        self.anchor(x)

    def anchor(self, x: np.ndarray) -> None:
        """At `x`, put the cut-offs at the scores' quantiles, and shift the smooth rates onto the real ones."""
        rows = self.rows
        self._anchor = x
        self._outcomes = Outcomes.at(rows.cells, rows.target, rows.decision, self._scores_at(x))
        self._cutoff_slopes: np.ndarray | None = None
        self._evaluated_at: bytes | None = None
        self._evaluate(x)

        real, _ = self._measure(self._outcomes.hard(self._scores, self._y))
        self._correction = np.concatenate([[0], real - self._values[1:]])
        if self._cutoff_columns is not None:
            # A quantile moves as the rows around it do. Fixed cut-offs would reward moving all scores away from them.
            around = self._outcome_slopes[:, self._cutoff_columns, 0] * self.shares[:, None]
            self._cutoff_slopes = self.effects @ around / (around.sum(axis=0) + _TINY_FLOAT32)

    def values(self, x: np.ndarray) -> np.ndarray:
        """Return the cost, then each outcome's mean, then each cell's rate. Shape (1 + outcomes + cells,)."""
        self._evaluate(x)
        return self._values + self._correction

    def gradients(self, x: np.ndarray) -> np.ndarray:
        """Return the Jacobian of `values`, of shape (values, x.size).

        It is computed only on request, as it costs more than the values do and a line search needs none.
        """
        self._evaluate(x)
        if self._gradients is None:
            of_cost = np.dot(self.effects, self._cost_slopes()) / self.curvature
            of_totals = self._gradients_of_totals()
            of_rates = self._keyed.rate_gradients(self._sums, of_totals)
            self._gradients = np.vstack([of_cost.ravel(), of_totals.sum(axis=0), of_rates])
        return self._gradients

    def _scores_at(self, x: np.ndarray) -> np.ndarray:
        step = x.astype(np.float32).reshape(self.shape)
        return np.dot(step.T, self.effects).T + self._scores_at_zero

    def _evaluate(self, x: np.ndarray) -> None:
        """Compute the values at `x` and keep what the gradients need, unless `x` is the latest point."""
        point = x.tobytes()
        if point == self._evaluated_at:
            return
        self._evaluated_at = point
        self._gradients = None
        self._scores = self._scores_at(x)

        outcomes = self._outcomes
        if self._cutoff_slopes is not None:
            outcomes = outcomes.with_cutoffs_moved((x - self._anchor) @ self._cutoff_slopes)
        if self._is_softmax:
            smooth = self._decisions = self.rows.decision.smooth(self._scores, self._temperature)
        else:
            smooth, self._outcome_slopes = outcomes.smooth(self._scores, self._y, self._temperature)

        if self._decision_costs is None:
            losses = self.rows.target.loss(self._scores.astype(float), self._y)
            cost = self.shares @ np.nan_to_num(losses)
        else:
            if self._only_decisions:
                self._decisions = smooth
            else:
                self._decisions = self.rows.decision.smooth(self._scores, self._temperature)
            cost = np.vdot(self._decision_costs, self._decisions)

        means_and_rates, self._sums = self._measure(smooth)
        self._values = np.concatenate([[cost / self.curvature], means_and_rates])

    def _measure(self, outcomes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the outcomes' means followed by the cells' rates, and the sums behind those rates."""
        totals = self._keyed.totals(outcomes)
        sums = self._keyed.sums(totals)
        rates = quotient(sums)[0][: len(self.rows.cells)]
        return np.concatenate([totals.sum(axis=0), rates]), sums

    def _cost_slopes(self) -> np.ndarray:
        """Return the cost's derivative in the scores. Shape (rows, outputs)."""
        rows = self.rows
        if self._decision_costs is None:
            residuals = np.nan_to_num(rows.target.expected(self._scores) - rows.target.observed(self._y))
            return (self.shares[:, None] * residuals).astype(np.float32)
        if self._is_softmax:
            mean_costs = np.einsum("nk,nk->n", self._decision_costs, self._decisions)
            return self._decisions * (self._decision_costs - mean_costs[:, None]) / np.float32(self._temperature)
        if self._only_decisions:
            decision_slopes = self._outcome_slopes
        else:
            decision_slopes = rows.decision.slopes(self._decisions, self._temperature)
        return np.einsum("nm,nmk->nk", self._decision_costs, decision_slopes)

    def _gradients_of_totals(self) -> np.ndarray:
        """Return the gradient of each key's total of each outcome. Shape (keys, outcomes, x.size)."""
        directions, outputs = self.shape
        by_key = self._softmax_products() if self._is_softmax else self._slope_products()
        by_outcome = by_key.reshape(len(by_key), directions, -1, outputs).swapaxes(1, 2)
        return by_outcome.reshape(len(by_key), -1, directions * outputs)

    def _slope_products(self) -> np.ndarray:
        """Shape (keys, directions, outcomes * outputs)."""
        slopes = self._outcome_slopes.reshape(len(self.shares), -1)
        products = self._keyed.products(self.effects, slopes)
        if self._cutoff_slopes is not None:
            columns = self._cutoff_columns
            products[..., columns] -= self._cutoff_slopes * self._keyed.totals(slopes[:, columns])[:, None]
        return products

    def _softmax_products(self) -> np.ndarray:
        """Shape (keys, directions, classes, classes). The slopes of `p` are `(diag(p) - p p') / temperature`."""
        directions, classes = self.shape
        times_decisions = (self.effects[:, None] * self._decisions.T).reshape(directions * classes, -1)
        pairs = self._keyed.products(times_decisions, self._decisions).reshape(-1, directions, classes, classes)
        own = pairs.sum(axis=-1)  # as the decisions of a row sum to 1
        return (own[..., None] * np.eye(classes) - pairs) / self._temperature


def _standardising_basis(effects: np.ndarray, importance: np.ndarray, unit: float) -> np.ndarray:
    """Return mixtures of the directions that are orthogonal to the intercept and have a spread of `unit`.

    Shape (directions, directions). Both properties hold under the weights `importance`, which sum to one.
    """
    intercept = effects[:, -1]
    basis = np.eye(effects.shape[1])
    basis[-1, :-1] = -(importance * intercept) @ effects[:, :-1] / max(importance @ intercept**2, TINY)
    spread = np.sqrt(importance @ (effects @ basis) ** 2)
    size = np.sqrt(importance @ effects**2)
    return unit * basis / np.where(spread > _LEAST_SPREAD * size, spread, np.inf)
