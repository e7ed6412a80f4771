"""The walk: for ever tighter tolerances, the step along a few directions that costs least.

With scores `F` and effects `E` (rows by directions), a step `W` (directions by outputs) gives the smoothed
outcomes `d = smooth(F + E W)`. For each factor `t`, SLSQP solves

    minimise cost(W) + ridge |W|^2   subject to   low[s] <= rate[c](d) <= low[s] + t width[s]

for every cell `c` of every stratum `s`, whose width is in proportion to its constraint's tolerance. A band needs
two constraints a cell, where pairs need one a pair. With a reference group, the band is centred on its rate.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import Bounds, minimize
from threadpoolctl import ThreadpoolController

from fairfront.core.constraints import DECISIONS, LOSSES, VALUES
from fairfront.methods.path.smoothed import Smoothed, SteeringRows
from fairfront.progress import track

RIDGE = 0.03
"""On standardised steps: it stops a step from fitting the steering rows' noise."""
TRUSTED_ERROR = 0.02
"""A cell whose rate is noisier than this gets the excess as slack, so that its noise is not chased."""
KEPT_SHARE = 0.5
"""The least share of a rare decision that a repair keeps: "always no" has no gap, and little error."""
OVERSHOOT_PRICE = 0.03
"""For each tenth of the original gap left open. The whole gap then costs more than any real repair does."""
LOSS_PRICE = 0.5
"""The same where the cost is a loss, which may have to give up a whole standard deviation of the scores."""
VOLUME_BAND = 0.001
"""A held share may move so far, which is less than the noise in any threshold for it."""
PAST_STEPS = 4
"""Half a standard error apart, which is closer than the room that a small holdout leaves between its margins."""

Linearise = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def walk(
    rows: SteeringRows, steps: int, linearise: Linearise | None = None, passes: int = 1, past: float = 0.0
) -> Iterator[np.ndarray]:
    """Steps, as directions by outputs, for tolerances from the model's gap down to zero.

    `linearise` gives the true scores and effects at a step, for a model that is not linear in it. The last few steps
    go on to a gap of `past` the other way round, as mirror images of those before.
    """
    smoothed = Smoothed(rows)
    start = np.zeros(smoothed.shape)
    original = smoothed.values(start.ravel())
    start[-1] = rows.best_shift * smoothed.per_shift
    smoothed.anchor(x := start.ravel())
    band = _Band(smoothed, original, smoothed.values(x))
    lags = passes > 1 or rows.cells.kinds != (DECISIONS,)
    moves_cut = bool(np.abs(rows.best_shift).max() > 0.25)  # then the first step only moves it
    mirrored, trail = PAST_STEPS * (past > 0 and steps > 3 * PAST_STEPS), [(band.gap, x)]
    for tolerance in track(band.factors(steps - mirrored + (not moves_cut))[not moves_cut :].tolist(), "Repairing"):
        for done in range(3 * passes if lags and not tolerance else passes):  # the last step makes up for any lag
            # Where the model bends, each pass may go half as far as the one before, or they would swing to and fro.
            before, x = x, band.solve(x, tolerance, reach=max(0.5**done, 0.1) if linearise else 4.0)
            if linearise:
                smoothed.linearise(x, *linearise(smoothed.basis @ x.reshape(smoothed.shape)))
            else:
                smoothed.anchor(x)
            if np.abs(x - before).max() < 0.05:
                break
        trail.insert(0, (tolerance, x))
        yield smoothed.basis @ x.reshape(smoothed.shape)
    factors, xs = map(np.array, zip(*trail))
    for factor in np.linspace(0, past, mirrored + 1)[1:]:
        step = (2 * x - [np.interp(factor, factors, along) for along in xs.T]).reshape(smoothed.shape)
        step[:-1] = step[:-1].clip(min=0 if rows.nonnegative else -np.inf)
        yield smoothed.basis @ step


class _Band:
    """One tolerance's problem. Its variables: the step, each stratum's lower edge, and an overshoot.

    The overshoot is dear, and keeps the problem feasible where the directions cannot close the gap.
    """

    def __init__(self, smoothed: Smoothed, original: np.ndarray, start: np.ndarray) -> None:
        self.smoothed, cells = smoothed, smoothed.rows.cells
        self.rates, self.threads = slice(-len(cells), None), ThreadpoolController()
        rates, strata = start[self.rates], (cells.stratum[:, None] == np.unique(cells.stratum)).astype(float)
        pooled = strata @ ((rates * cells.sizes) @ strata / (cells.sizes @ strata))
        kinds = np.array([band.kind for band in cells.bands])[cells.stratum]
        variance = np.select([kinds == VALUES, kinds == LOSSES], [1, 2 * pooled**2], np.abs(pooled * (1 - pooled)))
        errors = np.sqrt(variance / cells.sizes)
        self.noise = np.maximum(errors - max(TRUSTED_ERROR, np.median(errors)), 0)
        # Each cell has an upper and a lower limit, on its rate less its reference's or less its stratum's edge.
        referred, each = cells.references >= 0, np.eye(len(cells))
        self.strata = strata * ~referred[:, None]
        sides, cell = np.nonzero(
            [(cells.references != np.arange(len(cells))) & (cells.harmless != side) for side in (-1, 1)]
        )
        sign = (1 - 2 * sides)[:, None]
        self.on_rates = sign * (each - each[cells.references] * referred[:, None])[cell]
        self.on_edges, self.cell, self.widens = -sign * self.strata[cell], cell, (sides == 1) | referred[cell]
        self.gap = max(self._edges(rates)[1], 1e-3)
        self.unit = max(self._edges(rates, scaled=False)[1], 1e-3) / 10
        self.kept_offset, self.kept_slopes = self._kept(original[1 : -len(cells)], start[1 : -len(cells)])

    def _kept(self, original: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Limits on the decisions' shares, as slacks `offset + slopes @ means`."""
        rows = self.smoothed.rows
        if rows.label_shares is None or DECISIONS not in rows.cells.kinds:
            return np.zeros(0), np.zeros((0, len(means)))
        shares, own = rows.label_shares, np.eye(len(rows.label_shares), len(means))
        if rows.hold_volume:
            return VOLUME_BAND + np.r_[-own @ means, own @ means], np.vstack([own, -own])
        flip = shares > 0.5
        now, before, labelled = (np.abs(flip - part) for part in (own @ means, own @ original, shares))
        floor = np.maximum(KEPT_SHARE * np.maximum(now, np.minimum(before, labelled)), 1e-6)
        return 0.1 * (flip / floor - 1), (0.1 * (1 - 2 * flip) / floor)[:, None] * own

    def _widths(self, rates: np.ndarray) -> np.ndarray:
        """What a factor of 1 adds to each slack."""
        cells = self.smoothed.rows.cells
        return cells.widths(rates)[0][cells.stratum[self.cell]] * self.widens

    def _edges(self, rates: np.ndarray, scaled: bool = True) -> tuple[np.ndarray, float]:
        """The highest lower edges, and the least factor that these rates meet."""
        low = np.where(self.strata.T, rates + self.noise, np.inf).min(axis=1)
        low[np.isinf(low)] = 0
        short = -(self.on_rates @ rates + self.on_edges @ low + self.noise[self.cell])[self.widens]
        return low, float((short / (self._widths(rates)[self.widens] if scaled else 1)).max())

    def factors(self, count: int) -> np.ndarray:
        """Evenly down to zero; but at least half are within the constraints' own tolerances, where one is chosen."""
        stated = self.smoothed.rows.cells.widths(
            self.smoothed.values(np.zeros(self.smoothed.shape).ravel())[self.rates]
        )[1]
        return np.interp(np.linspace(0, 2, count), [0, 1, 2], [self.gap, min(stated or np.inf, self.gap / 2), 0])

    def solve(self, x: np.ndarray, tolerance: float, reach: float) -> np.ndarray:
        smoothed, size, strata, unit = self.smoothed, len(x), self.strata.shape[1], self.unit
        moving = np.arange(size) < size - smoothed.shape[1]  # all but the intercept
        ridge = RIDGE * moving
        price = LOSS_PRICE if smoothed.linear_cost is None else OVERSHOOT_PRICE / smoothed.curvature
        rates = smoothed.values(x)[self.rates]
        widths, (low, gap), kept = self._widths(rates), self._edges(rates), len(self.kept_offset)
        # The slacks are linear in the smoothed values, and in the edges and the overshoot.
        on_values = block_diag(self.kept_slopes, self.on_rates)
        on_own = np.pad(np.column_stack([self.on_edges, unit * widths]), [(kept, 0), (0, 0)])
        offset = np.r_[self.kept_offset, self.noise[self.cell] + tolerance * widths]

        def cost(v: np.ndarray) -> float:
            return smoothed.values(v[:size])[0] + ridge @ v[:size] ** 2 + price * v[-1]

        def cost_gradient(v: np.ndarray) -> np.ndarray:
            return np.concatenate([smoothed.gradients(v[:size])[0] + 2 * ridge * v[:size], np.zeros(strata), [price]])

        def slack(v: np.ndarray) -> np.ndarray:
            return offset + on_values @ smoothed.values(v[:size])[1:] + on_own @ v[size:]

        def slack_gradient(v: np.ndarray) -> np.ndarray:
            return np.hstack([on_values @ smoothed.gradients(v[:size])[1:], on_own])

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
