"""The walk: for ever tighter tolerances, the step along a few directions that costs least.

With scores `F` and effects `E` (rows by directions), a step `W` (directions by outputs) gives the smoothed
outcomes `d = smooth(F + E W)`. For each tolerance `t`, SLSQP solves

    minimise cost(d) + ridge |W|^2   subject to   low[s] <= rate[c](d) <= low[s] + t

for every cell `c` of every stratum `s`. A band needs two constraints a cell, where pairs need one a pair.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import expit
from threadpoolctl import ThreadpoolController

from fairfront.core.cells import Cells
from fairfront.core.decision import Decision
from fairfront.core.rates import quotient
from fairfront.progress import track

TEMPERATURE = 0.1
"""In log-odds: smoothed rates are then within noise of the real ones, and still have a gradient."""
NEAR_ROWS = 150
"""The temperature rises until this many rows lie within two of it from the cut, or there is no gradient."""
RIDGE = 0.03
"""On standardised steps: it stops a step from fitting the steering rows' noise."""
TRUSTED_ERROR = 0.02
"""A cell whose rate is noisier than this gets the excess as slack, so that its noise is not chased."""
KEPT_SHARE = 0.5
"""The least share of a rare decision that a repair keeps: "always no" has no gap, and little error."""
OVERSHOOT_PRICE = 0.03
"""For each tenth of the original gap left open. The whole gap then costs more than any real repair does."""

Linearise = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class SteeringRows:
    """A row costs `linear_cost * d + quadratic_cost * d**2` for each outcome and unit of weight."""

    scores: np.ndarray
    effects: np.ndarray
    """Rows by directions: how a unit step moves each score. The last direction is the intercept."""
    decision: Decision
    cells: Cells
    linear_cost: np.ndarray
    best_shift: np.ndarray
    """What is best added to each output if there is no tolerance."""
    label_shares: np.ndarray | None
    """How common each outcome's label is, or None for a number."""
    quadratic_cost: float = 0.0
    nonnegative: bool = False
    """Steps may not be negative, apart from the intercept's."""


class _Smoothed:
    """The cost, each outcome's mean and the cells' rates, as smooth functions of a step in standardised directions.

    Rows are sorted by key, so that each sum is one product over a run of them.
    """

    def __init__(self, rows: SteeringRows) -> None:
        self.rows, cells = rows, rows.cells
        weights, distance = cells.weights / cells.weights.sum(), rows.decision.distance(rows.scores + rows.best_shift)
        self.temperature = max(TEMPERATURE, float(np.quantile(distance, min(NEAR_ROWS / len(distance), 0.3))) / 2)
        self.curvature = float(weights @ (expit(2 * distance) * expit(-2 * distance))) + 1e-3
        near = weights * expit(distance) * expit(-distance) + 1e-300
        near /= near.sum()
        effects, intercept = rows.effects, rows.effects[:, -1]
        basis = np.eye(effects.shape[1])
        basis[-1, :-1] = -(near * intercept) @ effects[:, :-1] / max(near @ intercept**2, 1e-300)
        spread, size = np.sqrt(near @ (effects @ basis) ** 2), np.sqrt(near @ effects**2)
        self.basis = basis / np.where(spread > 1e-6 * size, spread, np.inf)
        self.sign = np.sign(near @ intercept)
        self.order = np.argsort(cells.key.astype(np.min_scalar_type(len(cells.slopes))), kind="stable")
        edges = np.r_[0, np.cumsum(np.bincount(cells.key, minlength=len(cells.slopes)))].tolist()
        self.runs = [(key, slice(*run)) for key, run in enumerate(pairwise(edges)) if run[0] < run[1]]
        self.weights = weights[self.order].astype(np.float32)
        self.linear_cost = (weights[:, None] * rows.linear_cost)[self.order].astype(np.float32)
        self.total_weight, self.shape = cells.weights.sum(), (len(basis), rows.scores.shape[1])
        self.linearise(np.zeros(self.shape).ravel(), rows.scores, effects)

    def linearise(self, x: np.ndarray, scores: np.ndarray, effects: np.ndarray) -> None:
        self.effects = (self.basis.T @ effects.T).astype(np.float32).take(self.order, axis=1)
        self.origin = (scores[self.order] - self.effects.T @ x.reshape(self.shape)).astype(np.float32)
        self.anchor(x)

    def anchor(self, x: np.ndarray) -> None:
        """Shift the smooth rates so that here they are those of the decisions themselves."""
        self._at: bytes | None = None
        self._move_to(x)
        self._shift = self._measure(self.rows.decision.outcomes(self._scores).astype(np.float32))[0] - self._values
        self._shift[0] = 0

    def _measure(self, outcomes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cells, totals = self.rows.cells, np.zeros(self.rows.cells.slopes.shape[:2])
        for key, run in self.runs:
            totals[key] = np.dot(self.weights[run], outcomes[run])
        sums, cost = cells.sums_of_keys(totals * self.total_weight), np.vdot(self.linear_cost, outcomes)
        if self.rows.quadratic_cost:
            cost += self.rows.quadratic_cost * (self.weights @ outcomes**2).sum()
        return np.concatenate([[cost], totals.sum(axis=0), quotient(sums)[0][: len(cells)]]), sums

    def _move_to(self, x: np.ndarray) -> None:
        if self._at != x.tobytes():
            self._at, self._scores = x.tobytes(), np.dot(x.astype(np.float32).reshape(self.shape).T, self.effects).T
            self._scores += self.origin
            self._outcomes = self.rows.decision.smooth(self._scores, self.temperature)
            self._values, self._sums = self._measure(self._outcomes)
            self._gradients: np.ndarray | None = None

    def values(self, x: np.ndarray) -> np.ndarray:
        self._move_to(x)
        return self._values + self._shift

    def gradients(self, x: np.ndarray) -> np.ndarray:
        """They cost more than the values do, and a line search needs none."""
        self._move_to(x)
        if self._gradients is None:
            cells, slopes = self.rows.cells, self.rows.decision.slopes(self._outcomes, self.temperature)
            costs = self.linear_cost
            if self.rows.quadratic_cost:
                costs = costs + 2 * self.rows.quadratic_cost * self.weights[:, None] * self._outcomes
            cost = np.dot(self.effects, np.einsum("nm,nmk->nk", costs, slopes))
            weighted = slopes.reshape(len(slopes), -1) * self.weights[:, None]
            by_key = np.zeros((len(cells.slopes), self.shape[0], weighted.shape[1]))
            for key, run in self.runs:
                by_key[key] = self.effects[:, run] @ weighted[run]
            by_key = (
                by_key.reshape(*by_key.shape[:2], *slopes.shape[1:]).swapaxes(1, 2).reshape(len(by_key), -1, x.size)
            )
            key_slopes = cells.key_slopes(self._sums, np.eye(len(cells), len(self._sums))) * self.total_weight
            rates = key_slopes.reshape(len(cells), -1) @ by_key.reshape(-1, x.size)
            self._gradients = np.vstack([cost.ravel(), by_key.sum(axis=0), rates])
        return self._gradients


def walk(rows: SteeringRows, steps: int, linearise: Linearise | None = None, passes: int = 1) -> Iterator[np.ndarray]:
    """Steps, as directions by outputs, for tolerances from the model's gap down to zero.

    `linearise` gives the true scores and effects at a step, for a model that is not linear in it.
    """
    smoothed = _Smoothed(rows)
    start = np.zeros(smoothed.shape)
    original = smoothed.values(start.ravel())
    start[-1] = rows.best_shift * smoothed.sign
    smoothed.anchor(x := start.ravel())
    band = _Band(smoothed, original, smoothed.values(x))
    moves_cut = bool(np.abs(rows.best_shift).max() > 0.25)  # then the first step only moves it
    for tolerance in track(np.linspace(band.gap, 0, steps + (not moves_cut))[not moves_cut :].tolist(), "Repairing"):
        for _ in range(passes if tolerance or passes == 1 else 3 * passes):  # the last step makes up for any lag
            before, x = x, band.solve(x, tolerance, reach=1.0 if linearise else 4.0)
            if linearise:
                smoothed.linearise(x, *linearise(smoothed.basis @ x.reshape(smoothed.shape)))
            else:
                smoothed.anchor(x)
            if np.abs(x - before).max() < 0.05:
                break
        yield smoothed.basis @ x.reshape(smoothed.shape)


class _Band:
    """One tolerance's problem. Its variables: the step, each stratum's lower edge, and an overshoot.

    The overshoot is dear, and keeps the problem feasible where the directions cannot close the gap.
    """

    def __init__(self, smoothed: _Smoothed, original: np.ndarray, start: np.ndarray) -> None:
        self.smoothed, rows, cells = smoothed, smoothed.rows, smoothed.rows.cells
        self.means, self.rates = slice(1, -len(cells)), slice(-len(cells), None)
        self.strata = (cells.stratum[:, None] == np.unique(cells.stratum)).astype(float)
        rates, shares = start[self.rates], rows.label_shares
        pooled = self.strata @ ((rates * cells.sizes) @ self.strata / (cells.sizes @ self.strata))
        errors = np.sqrt((rows.scores.var() if shares is None else np.abs(pooled * (1 - pooled))) / cells.sizes)
        self.noise = np.maximum(errors - max(TRUSTED_ERROR, np.median(errors)), 0)
        self.threads = ThreadpoolController()
        self.gap = max(self._edges(rates)[1], 1e-3)
        # The slack of each outcome's rarer side above its floor is `kept_offset + kept_slope * mean`.
        self.kept_offset, self.kept_slope = np.ones_like(start[self.means]), np.zeros_like(start[self.means])
        if shares is not None:
            flip = shares > 0.5
            now, before, labelled = (np.abs(flip - part) for part in (start[self.means], original[self.means], shares))
            floor = np.maximum(KEPT_SHARE * np.maximum(now, np.minimum(before, labelled)), 1e-6)
            self.kept_offset, self.kept_slope = 0.1 * (flip / floor - 1), 0.1 * (1 - 2 * flip) / floor

    def _edges(self, rates: np.ndarray) -> tuple[np.ndarray, float]:
        low = np.where(self.strata.T, rates + self.noise, np.inf).min(axis=1)
        return low, float((rates - self.noise - self.strata @ low).max())

    def solve(self, x: np.ndarray, tolerance: float, reach: float) -> np.ndarray:
        smoothed, size, (cells, strata) = self.smoothed, len(x), self.strata.shape
        moving = np.arange(size) < size - smoothed.shape[1]  # all but the intercept
        ridge, unit, price = (
            RIDGE * moving,
            self.gap / 10,
            OVERSHOOT_PRICE * (1 + 9 * smoothed.rows.quadratic_cost) / smoothed.curvature,
        )
        template = np.zeros((2 * cells + len(self.kept_slope), size + strata + 1))
        template[: 2 * cells, size:-1], template[cells : 2 * cells, -1] = np.vstack([-self.strata, self.strata]), unit

        def cost(v: np.ndarray) -> float:
            return smoothed.values(v[:size])[0] / smoothed.curvature + ridge @ v[:size] ** 2 + price * v[-1]

        def cost_gradient(v: np.ndarray) -> np.ndarray:
            slopes = smoothed.gradients(v[:size])[0] / smoothed.curvature + 2 * ridge * v[:size]
            return np.concatenate([slopes, np.zeros(strata), [price]])

        def slack(v: np.ndarray) -> np.ndarray:
            values = smoothed.values(v[:size])
            above, kept = (
                values[self.rates] - self.strata @ v[size:-1],
                self.kept_offset + self.kept_slope * values[self.means],
            )
            return np.concatenate([above + self.noise, tolerance + unit * v[-1] + self.noise - above, kept])

        def slack_gradient(v: np.ndarray) -> np.ndarray:
            gradients, result = smoothed.gradients(v[:size]), template.copy()
            rates = gradients[self.rates]
            result[:, :size] = np.vstack([rates, -rates, self.kept_slope[:, None] * gradients[self.means]])
            return result

        low, gap = self._edges(smoothed.values(x)[self.rates])
        least = np.where(moving & smoothed.rows.nonnegative, np.maximum(x - reach, 0), x - reach)
        bounds = Bounds(np.r_[least, low - reach, 0], np.r_[x + reach, low + reach, np.inf])
        start = np.r_[x, low, max(gap - tolerance, 0) / unit]
        constraints = {"type": "ineq", "fun": slack, "jac": slack_gradient}
        options = {"maxiter": 30, "ftol": 1e-4}
        with self.threads.limit(limits=1, user_api="blas"):  # NumPy's and SciPy's would spin against each other
            found = minimize(
                cost, start, jac=cost_gradient, method="SLSQP", bounds=bounds, constraints=constraints, options=options
            ).x
        return found[:size].clip(least, x + reach) if np.isfinite(found).all() else x
