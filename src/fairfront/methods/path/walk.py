"""The walk: for ever tighter tolerances, the step along a few directions that costs least.

Decisions are smoothed to a steep sigmoid, so that SLSQP can minimise their cost while every cell's rate
stays in a band as wide as the tolerance. A band needs two constraints a cell, where pairs need one a pair.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import expit
from threadpoolctl import ThreadpoolController

from fairfront.core.constraints import Cells
from fairfront.progress import track

TEMPERATURE = 0.1
RIDGE = 0.003
TRUSTED_ERROR = 0.02
"""A cell whose rate is noisier than this gets the excess as slack, so that its noise is not chased."""
KEPT_SHARE = 0.5
"""The least share of the rarer decision that a repair keeps."""
_BLOCK_ROWS = 4_096
"""Products over this many rows stay in the cache."""

Linearise = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Terrain:
    """The steering rows. Margins are calibrated logits less the cut, so a positive one decides class 1."""

    margins: np.ndarray
    effects: np.ndarray
    """Rows by directions: how a unit step moves each margin. The last direction is the intercept."""
    regrets: np.ndarray
    """What it costs, per unit of weight, to decide class 1 for each row instead of class 0."""
    cells: Cells
    best_margin: float
    """Where the cut would be if there were no tolerance."""
    positive_share: float
    nonnegative: bool = False
    """Steps may not be negative, apart from the intercept's."""


class _Smoothed:
    """Cost, overall rate and cell rates as smooth functions of a step, in standardised directions."""

    def __init__(self, terrain: Terrain) -> None:
        cells, weights = terrain.cells, terrain.cells.weights / terrain.cells.weights.sum()
        distance = np.abs(terrain.margins - terrain.best_margin)
        # With few rows near the cut (or scores of only 0 and 1), a steep sigmoid would have no gradient.
        self.temperature = max(TEMPERATURE, float(np.quantile(distance, min(150 / len(distance), 0.3))) / 2)
        near = weights * expit(distance) * expit(-distance) + 1e-300
        self.bend = float(weights @ (expit(2 * distance) * expit(-2 * distance))) + 1e-3
        near /= near.sum()
        effects, intercept = terrain.effects, terrain.effects[:, -1]
        basis = np.eye(effects.shape[1])
        basis[-1, :-1] = -(near * intercept) @ effects[:, :-1] / max(near @ intercept**2, 1e-300)
        spread, size = np.sqrt(near @ (effects @ basis) ** 2), np.sqrt(near @ effects**2)
        self.basis = basis / np.where(spread > 1e-6 * size, spread, np.inf)
        self.sign = np.sign(near @ intercept)
        self.sums = np.vstack([weights * terrain.regrets, weights, cells.by_row(cells.means).T]).astype(np.float32)
        self.linearise(np.zeros(len(basis)), terrain.margins, effects)

    def linearise(self, x: np.ndarray, margins: np.ndarray, effects: np.ndarray) -> None:
        self.slopes = (self.basis.T @ effects.T).astype(np.float32)
        self.origin = (margins - x @ self.slopes).astype(np.float32)
        self.anchor(x)

    def anchor(self, x: np.ndarray) -> None:
        """Shift the smooth rates so that here they are those of the decisions themselves."""
        self._at: bytes | None = None
        self._shift = np.zeros(len(self.sums))
        smooth = self.values(x)
        self._shift[1:] = (self.sums @ (self._steep > 0) - smooth)[1:]

    def _move_to(self, x: np.ndarray) -> None:
        if self._at != x.tobytes():
            margins = self.origin + x.astype(np.float32) @ self.slopes
            self._at, self._steep = x.tobytes(), np.tanh(margins * np.float32(0.5 / self.temperature))
            self._values = (self.sums @ (self._steep + 1) / 2).astype(float)
            self._gradients: np.ndarray | None = None

    def values(self, x: np.ndarray) -> np.ndarray:
        self._move_to(x)
        return self._values + self._shift

    def gradients(self, x: np.ndarray) -> np.ndarray:
        """They cost ten times what the values do, and a line search needs none."""
        self._move_to(x)
        if self._gradients is None:
            bell = 1 - self._steep**2
            blocks = (slice(start, start + _BLOCK_ROWS) for start in range(0, len(bell), _BLOCK_ROWS))
            total = sum(self.sums[:, rows] @ (self.slopes[:, rows] * bell[rows]).T for rows in blocks)
            self._gradients = np.asarray(total, dtype=float) * (0.25 / self.temperature)
        return self._gradients


def walk(terrain: Terrain, steps: int, linearise: Linearise | None = None, passes: int = 1) -> Iterator[np.ndarray]:
    """Steps for tolerances from the model's gap down to zero, each found from the one before.

    `linearise` gives the true margins and effects at a step, for a model that is not linear in it.
    """
    smoothed, cells = _Smoothed(terrain), terrain.cells
    size = len(smoothed.basis)
    x = np.zeros(size)
    original = smoothed.values(x)[1]
    x[-1] = -terrain.best_margin * smoothed.sign
    smoothed.anchor(x)
    _, start, *rates = smoothed.values(x)
    # The rarer label's decisions must not vanish: "always no" has no gap, and little error on rare labels.
    flip = terrain.positive_share > 0.5
    start, original, labelled = (1 - share if flip else share for share in (start, original, terrain.positive_share))
    floor = KEPT_SHARE * max(start, min(original, labelled))
    band = _Band(smoothed, cells, np.array(rates), floor, flip, terrain.nonnegative)
    moves_cut = abs(terrain.best_margin) > 0.25
    for tolerance in track(np.linspace(band.gap, 0, steps + (not moves_cut))[not moves_cut :].tolist(), "Repairing"):
        for _ in range(passes):
            before, x = x, band.solve(x, tolerance, reach=1.0 if linearise else 4.0)
            if linearise:
                smoothed.linearise(x, *linearise(smoothed.basis @ x))
            else:
                smoothed.anchor(x)
            if np.abs(x - before).max() < 0.05:
                break
        yield smoothed.basis @ x


class _Band:
    """One tolerance's problem. Its variables: the step, each stratum's lower edge, and an overshoot.

    The overshoot is dear, and keeps the problem feasible where the directions cannot close the gap.
    """

    def __init__(
        self, smoothed: _Smoothed, cells: Cells, rates: np.ndarray, floor: float, flip: bool, nonnegative: bool
    ) -> None:
        self.smoothed, self.floor, self.flip, self.nonnegative = smoothed, floor, flip, nonnegative
        self.strata = (cells.stratum[:, None] == np.unique(cells.stratum)).astype(float)
        pooled = self.strata @ ((rates * cells.sizes) @ self.strata / (cells.sizes @ self.strata))
        errors = np.sqrt(np.abs(pooled * (1 - pooled)) / cells.sizes)
        self.slack = np.maximum(errors - max(TRUSTED_ERROR, np.median(errors)), 0)
        self.threads = ThreadpoolController()
        self.gap = max(self._edges(rates)[1], 1e-3)

    def _edges(self, rates: np.ndarray) -> tuple[np.ndarray, float]:
        low = np.where(self.strata.T, rates + self.slack, np.inf).min(axis=1)
        return low, float((rates - self.slack - self.strata @ low).max())

    def solve(self, x: np.ndarray, tolerance: float, reach: float) -> np.ndarray:
        smoothed, size, (cells, strata) = self.smoothed, len(x), self.strata.shape
        ridge = np.append(np.full(size - 1, 10 * RIDGE), 0.0)
        unit, price = self.gap / 10, 0.03 / smoothed.bend  # the whole gap is worth 0.3 in cost
        turn = (-1 if self.flip else 1) / max(self.floor, 1e-6)

        def cost(v: np.ndarray) -> float:
            return smoothed.values(v[:size])[0] / smoothed.bend + ridge @ v[:size] ** 2 + price * v[-1]

        def cost_gradient(v: np.ndarray) -> np.ndarray:
            slopes = smoothed.gradients(v[:size])[0] / smoothed.bend + 2 * ridge * v[:size]
            return np.r_[slopes, np.zeros(strata), price]

        def room(v: np.ndarray) -> np.ndarray:
            values = smoothed.values(v[:size])
            above = values[2:] - self.strata @ v[size:-1]
            kept = (1 - values[1] if self.flip else values[1]) / max(self.floor, 1e-6) - 1
            return np.r_[above + self.slack, tolerance + unit * v[-1] + self.slack - above, kept * 0.1]

        def room_gradient(v: np.ndarray) -> np.ndarray:
            gradients = smoothed.gradients(v[:size])
            above = np.hstack([gradients[2:], -self.strata, np.zeros((cells, 1))])
            below = np.hstack([-gradients[2:], self.strata, np.full((cells, 1), unit)])
            return np.vstack([above, below, np.r_[0.1 * turn * gradients[1], np.zeros(strata + 1)]])

        low, gap = self._edges(smoothed.values(x)[2:])
        least = x - reach
        if self.nonnegative:
            least[:-1] = np.maximum(least[:-1], 0)
        bounds = Bounds(np.r_[least, np.full(strata, -1), 0], np.r_[x + reach, np.ones(strata), np.inf])
        start = np.r_[x, low, max(gap - tolerance, 0) / unit]
        constraints = {"type": "ineq", "fun": room, "jac": room_gradient}
        options = {"maxiter": 30, "ftol": 1e-4}
        with self.threads.limit(limits=1, user_api="blas"):  # NumPy's and SciPy's would spin against each other
            found = minimize(
                cost, start, jac=cost_gradient, method="SLSQP", bounds=bounds, constraints=constraints, options=options
            ).x
        return found[:size].clip(least, x + reach) if np.isfinite(found).all() else x
