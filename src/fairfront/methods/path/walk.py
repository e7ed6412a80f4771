"""The walk: for ever tighter tolerances, the step along a few directions that costs least.

With scores `F` and effects `E` of shape (rows, directions), a step `W` of shape (directions, outputs) gives the
smoothed outcomes `d = smooth(F + E W)`. For each tolerance `t`, SLSQP solves

    minimise cost(W) + ridge |W|^2   subject to   low[s] <= rate[c](d) <= low[s] + t width[s]

for every cell `c` of every stratum `s`, whose width is in proportion to its constraint's tolerance. A band needs
two constraints a cell, where pairs need one a pair. With a reference group, the band is centred on its rate.
`group_limits` has the limits on each group by itself, which tighten along with `t`.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import Bounds, minimize

from fairfront.core.cells import Cells
from fairfront.core.outcomes import CALIBRATION, DECISIONS
from fairfront.methods.path.directions import Linearisation
from fairfront.methods.path.group_limits import END, HALFWAY, CalibratedBins, GroupLimits, RateLevels
from fairfront.methods.path.smoothed import Smoothed, SteeringRows
from fairfront.progress import track
from fairfront.threads import one_blas_thread

RIDGE = 0.03
"""The penalty on standardised steps, which stops a step from fitting the steering rows' noise."""
TRUSTED_ERROR = 0.02
"""A cell whose rate has a larger standard error gets the excess as slack, so that its noise is not chased."""
KEPT_SHARE = 0.5
"""The least share of a rare decision that a repair keeps: "always no" has no gap, and little error."""
KEPT_UNDER_LEVEL = 0.05
"""The same where the user states a level, such as a high precision, that may need far fewer of them."""
OVERSHOOT_PRICE = 0.03
"""The price of each tenth of the original gap that is left open. The whole gap then costs more than most repairs."""
STALLED, INSISTING = 1.5, 10.0
"""Where the features tell little about the group, a repair costs more. If a step leaves the first many tenths open, the
price is multiplied by the second from there on."""
UNMOVED = 0.8
"""If this share of the gap is still open at that price, it is raised once more, and the solver starts afresh. Scores
that lie in two heaps need that: no short step moves a row, and a long one does."""
LOSS_PRICE = 0.5
"""The same where the cost is a loss, which may have to give up a whole standard deviation of the scores."""
VOLUME_BAND = 0.001
"""A held share may move so far, which is less than the noise in any threshold for it."""
PAST_STEPS = 4
"""The steps past parity lie half a standard error apart, which is closer than the room that a small holdout leaves
between its margins."""
NOTABLE_SHIFT = 0.25
"""If the best cut is further than this from the model's own, in log-odds, moving it alone is the first step."""
LINEAR_REACH = 4.0
"""How far one solve may move each standardised variable of a linear model. That is more than any repair needs."""
LEAST_REACH = 0.1
"""A deep model's reach starts at 1, and is halved with each pass down to this."""
SETTLED = 0.05
"""A pass that moves no standardised variable further than this is the last for its tolerance."""
LAST_STEP_EFFORT = 3
"""The last step may take so many times the passes, to make up for what earlier linearisations missed."""
_LEAST_GAP = 1e-3
"""A model's gap counts as at least this, so that the tolerances differ even if it is fair already."""
_NO_TOLERANCE = 1e3
"""No gap is as wide."""
_LEVEL_OVERSHOOT_UNIT = 0.02
"""Brings the amount by which levels are missed to about the size of a standardised step."""
_SEARCHES_FOR_BEST = 3
"""Solves that find the best level. Each corrects the smoothed rates of the one before."""
_LEAST_SHARE = 1e-6
"""Keeps the floor on a decision's share positive, as it is divided by."""
_SHARE_SLACK_SCALE = 0.1
"""Brings a share's slack, which is relative to its floor, to about the size of a rate's."""
_SOLVER_SETTINGS = {"maxiter": 30, "ftol": 1e-4}
"""Each solve starts from the step before, and need be no more exact than the rates are."""

Linearise = Callable[[np.ndarray], Linearisation]


def walk(
    rows: SteeringRows, steps: int, linearise: Linearise | None = None, passes: int = 1, past: float = 0.0
) -> Iterator[np.ndarray]:
    """Yield steps of shape (directions, outputs), for tolerances from the model's gap down to zero.

    Args:
        rows: The rows that steer.
        steps: How many steps to yield.
        linearise: For a model that is not linear in the step, its true scores and effects at a step.
        passes: How often one tolerance may be solved, each time from a new linearisation.
        past: If positive, the last few steps go on to a gap of this size the other way round.
    """
    smoothed = Smoothed(rows)
    start = np.zeros(smoothed.shape)
    original_values = smoothed.values(start.ravel())
    start[-1] = rows.best_shift * smoothed.intercept_per_shift
    x = start.ravel()
    smoothed.anchor(x)
    if rows.own_shifts is not None:
        x = _cheapest_step(smoothed, original_values, passes, linearise)
    problem = _BandProblem(smoothed, original_values, x)
    problem.find_open_levels(x, LINEAR_REACH if linearise is None else 1.0)

    goes_past = past > 0 and steps > 3 * PAST_STEPS  # a short path cannot spare the steps
    solved_steps = steps - PAST_STEPS if goes_past else steps
    if np.abs(rows.best_shift).max() > NOTABLE_SHIFT or rows.own_shifts is not None:
        tolerances = problem.tolerances(solved_steps)
    else:  # the first tolerance is the model's own gap, which needs no step
        tolerances = problem.tolerances(solved_steps + 1)[1:]

    # A deep model's effects, and the cut-offs and spreads of scores, are those of the step before.
    lags_behind = passes > 1 or not rows.cells.only_decisions
    trail = [x]
    for tolerance in track(tolerances, "Repairing"):
        most_passes = LAST_STEP_EFFORT * passes if lags_behind and tolerance == 0 else passes
        x = _settle(problem, x, tolerance, most_passes, linearise)
        trail.append(x)
        yield smoothed.step(x)

    if goes_past:
        yield from _mirrored_steps(smoothed, [problem.gap, *tolerances], trail, past)


def _cheapest_step(
    smoothed: Smoothed, original_values: np.ndarray, passes: int, linearise: Linearise | None
) -> np.ndarray:
    """Return the best step under the rows' own costs, with no tolerance."""
    rows = smoothed.rows
    x = np.zeros(smoothed.shape).ravel()
    problem = _BandProblem(smoothed, original_values, x, limits_groups=False)
    if linearise is None and not rows.nonnegative:
        assert rows.own_shifts is not None
        x = smoothed.nearest_to(rows.own_shifts)
        smoothed.anchor(x)
    return _settle(problem, x, _NO_TOLERANCE, passes, linearise)


def _settle(
    problem: "_BandProblem", x: np.ndarray, tolerance: float, passes: int, linearise: Linearise | None
) -> np.ndarray:
    """Solve for one tolerance from `x`, and again from each solution until that stands still."""
    smoothed = problem.smoothed
    for done in range(passes):
        before = x
        if linearise is None:
            x = problem.solve(x, tolerance, LINEAR_REACH)
            if problem.insists_on(x, tolerance):
                x = problem.solve(problem.start if problem.is_trapped else x, tolerance, LINEAR_REACH)
            smoothed.anchor(x)
        else:
            # Where the model bends, each pass may go half as far as the one before, or they would swing to and fro.
            x = problem.solve(x, tolerance, reach=max(0.5**done, LEAST_REACH))
            scores, effects = linearise(smoothed.step(x))
            smoothed.linearise(x, scores, effects)
            if np.abs(x - before).max() < SETTLED and problem.insists_on(x, tolerance):
                continue
        if np.abs(x - before).max() < SETTLED:
            break
    return x


def _mirrored_steps(
    smoothed: Smoothed, tolerances: list[float], trail: list[np.ndarray], past: float
) -> Iterator[np.ndarray]:
    """Yield the steps past parity, as the mirror images in the last solution of the solutions before it."""
    at_parity = trail[-1]
    rising_tolerances = tolerances[::-1]
    by_variable = np.array(trail[::-1]).T
    for gap in np.linspace(0, past, PAST_STEPS + 1)[1:]:
        before_parity = np.array([np.interp(gap, rising_tolerances, values) for values in by_variable])
        x = (2 * at_parity - before_parity).reshape(smoothed.shape)
        if smoothed.rows.nonnegative:
            x[:-1] = x[:-1].clip(min=0)
        yield smoothed.step(x)


class _BandProblem:
    """The problem that is solved for each tolerance.

    Its variables are the standardised step `x`, each stratum's lower edge, and an overshoot of the tolerance and of
    each kind of group limit. An overshoot is dear, and keeps the problem feasible where the directions cannot close the
    gap. Each constraint is a slack that must not be negative: first those on the decisions' shares, and then the cells'
    limits.
    """

    def __init__(
        self, smoothed: Smoothed, original_values: np.ndarray, start: np.ndarray, limits_groups: bool = True
    ) -> None:
        """`original_values` are `smoothed.values` of the model itself, and `start` is the step that the walk is at."""
        start_values = smoothed.values(start)
        self.smoothed, self.start = smoothed, start
        self._cells = cells = smoothed.rows.cells
        self._rates = slice(-len(cells), None)
        rates = start_values[self._rates]

        in_stratum = (cells.stratum[:, None] == np.unique(cells.stratum)).astype(float)
        self._noise = _noise_allowances(cells, in_stratum, rates)

        # A cell has an upper and a lower limit on its rate, less its reference's rate or else its stratum's lower edge.
        # A reference has no limits of its own, and a ratio sets none on the side that does no harm.
        has_reference = cells.references >= 0
        is_limited = (cells.references != np.arange(len(cells))) & (cells.level_signs == 0)
        with_lower = np.flatnonzero(is_limited & (cells.allowed_sides != -1))
        with_upper = np.flatnonzero(is_limited & (cells.allowed_sides != 1))
        limited = np.concatenate([with_lower, with_upper])
        is_upper = np.arange(len(limited)) >= len(with_lower)
        signs = np.where(is_upper, -1, 1)[:, None]
        own_rate = np.eye(len(cells))
        less_reference = own_rate - own_rate[cells.references] * has_reference[:, None]

        self._limited = limited
        """Shape (limits,): each limit's cell."""
        self._has_edge = in_stratum * ~has_reference[:, None]
        """Shape (cells, strata): 1 where a cell's limits are counted from the stratum's edge."""
        self._by_rates = signs * less_reference[limited]
        self._by_edges = -signs * self._has_edge[limited]
        """Shapes (limits, cells) and (limits, strata): the slopes of each limit's slack."""
        self._widens = is_upper | has_reference[limited]
        """Shape (limits,): whether a limit moves out with the tolerance. One at a lower edge does not."""

        self.gap = max(self._least_tolerance(rates), _LEAST_GAP)
        """The tolerance that the start already meets."""
        self._overshoot_unit = max(float(self._shortfalls(rates).max(initial=0)), _LEAST_GAP) / 10

        self._price_factor = 1.0
        _, stated = cells.widths(smoothed.uncentred(original_values[self._rates]))
        self._halfway = min(stated, self.gap / 2) if stated else self.gap / 2

        self._levels = None
        if limits_groups and cells.level_signs[cells.of_kind(DECISIONS)].any():
            self._levels = RateLevels(smoothed, start, self._noise)
        self._group_limits: list[GroupLimits] = [] if self._levels is None else [self._levels]
        if limits_groups and CALIBRATION in cells.kinds:
            self._group_limits.append(CalibratedBins(smoothed, start))

        means = slice(1, -len(cells))
        self._share_offsets, self._by_means = _share_limits(smoothed.rows, original_values[means], start_values[means])

    def find_open_levels(self, start: np.ndarray, reach: float) -> None:
        """Where a level is not stated, find the best that can be reached, so that the steps are spread up to it."""
        if self._levels is None or not self._levels.is_open.any():
            return
        best = start
        for _ in range(_SEARCHES_FOR_BEST):
            best = self.solve(best, 0.0, reach / _SEARCHES_FOR_BEST)
            self.smoothed.anchor(best)
        at_best = self._levels.slacks(best)
        self.smoothed.anchor(start)
        self._levels.end_at(self._levels.slacks(start), at_best)

    def _widths(self, rates: np.ndarray) -> np.ndarray:
        """Return what a tolerance of 1 adds to each limit's slack. Shape (limits,)."""
        by_stratum, _ = self._cells.widths(self.smoothed.uncentred(rates))
        return by_stratum[self._cells.stratum[self._limited]] * self._widens

    def _lower_edges(self, rates: np.ndarray) -> np.ndarray:
        """Return the highest lower edges that these rates allow, and 0 for a stratum with a reference."""
        edges = np.where(self._has_edge.T, rates + self._noise, np.inf).min(axis=1)
        edges[np.isinf(edges)] = 0
        return edges

    def _shortfalls(self, rates: np.ndarray) -> np.ndarray:
        """Return how far these rates are beyond each limit that widens, at a tolerance of zero."""
        slacks = self._by_rates @ rates + self._by_edges @ self._lower_edges(rates) + self._noise[self._limited]
        return -slacks[self._widens]

    def _least_tolerance(self, rates: np.ndarray) -> float:
        return float((self._shortfalls(rates) / self._widths(rates)[self._widens]).max(initial=0))

    def tolerances(self, count: int) -> list[float]:
        """Return tolerances that fall evenly from the model's gap to zero.

        If the constraints state tolerances, at least half are within those, since that is where a point is chosen.
        """
        places = np.linspace(0, END, count) if count > 1 else [END]
        return np.interp(places, [0, HALFWAY, END], [self.gap, self._halfway, 0]).tolist()

    def insists_on(self, x: np.ndarray, tolerance: float) -> bool:
        """Raise the price of an open gap, if a step is far from its tolerance. Say if it was raised."""
        reached = self._least_tolerance(self.smoothed.values(x)[self._rates])
        is_stalled = reached - tolerance > STALLED * self._overshoot_unit
        most_factor = INSISTING**2 if reached > UNMOVED * self.gap else INSISTING
        if not is_stalled or self._price_factor >= most_factor:
            return False
        self._price_factor *= INSISTING
        return True

    @property
    def is_trapped(self) -> bool:
        """Whether a raised price did not move the walk, which may then be in a local minimum."""
        return self._price_factor > INSISTING

    def solve(self, x: np.ndarray, tolerance: float, reach: float) -> np.ndarray:
        """Return the cheapest step within `reach` of `x` that meets the tolerance, or `x` if the solver fails."""
        smoothed = self.smoothed
        size = len(x)
        outputs = smoothed.shape[1]
        is_direction = np.arange(size) < size - outputs  # the intercept is neither penalised nor bounded by zero
        ridge = RIDGE * is_direction
        price = LOSS_PRICE if smoothed.rows.decision_costs is None else OVERSHOOT_PRICE / smoothed.curvature
        price *= self._price_factor

        rates = smoothed.values(x)[self._rates]
        widths = self._widths(rates)
        edges = self._lower_edges(rates)
        overshoot = max(self._least_tolerance(rates) - tolerance, 0) / self._overshoot_unit

        # The slacks are linear in the smoothed means and rates, and in the others: the edges and the overshoot.
        offsets = np.concatenate([self._share_offsets, self._noise[self._limited] + tolerance * widths])
        by_values = block_diag(self._by_means, self._by_rates)
        by_others = np.column_stack([self._by_edges, self._overshoot_unit * widths])
        by_others = np.pad(by_others, [(len(self._share_offsets), 0), (0, 0)])
        by_others = np.pad(by_others, [(0, 0), (0, len(self._group_limits))])
        level_prices = [each.price * _LEVEL_OVERSHOOT_UNIT / smoothed.curvature for each in self._group_limits]
        cost_by_others = np.concatenate([np.zeros(len(edges)), [price], level_prices])

        def cost(variables: np.ndarray) -> float:
            step = variables[:size]
            return smoothed.values(step)[0] + ridge @ step**2 + cost_by_others @ variables[size:]

        def cost_gradient(variables: np.ndarray) -> np.ndarray:
            step = variables[:size]
            return np.concatenate([smoothed.gradients(step)[0] + 2 * ridge * step, cost_by_others])

        def slacks(variables: np.ndarray) -> np.ndarray:
            return offsets + by_values @ smoothed.values(variables[:size])[1:] + by_others @ variables[size:]

        def slack_gradients(variables: np.ndarray) -> np.ndarray:
            return np.hstack([by_values @ smoothed.gradients(variables[:size])[1:], by_others])

        limits = [{"type": "ineq", "fun": slacks, "jac": slack_gradients}]
        overshoots = [overshoot]
        for place, own in enumerate(self._group_limits, start=len(edges) + 1):
            own.aim(x, float(np.interp(tolerance, [0, self._halfway, self.gap], [END, HALFWAY, 0])))
            overshoots.append(max(-own.slacks(x).min(), 0) / _LEVEL_OVERSHOOT_UNIT)
            limits.append(_with_overshoot(own, size, _LEVEL_OVERSHOOT_UNIT * np.eye(len(cost_by_others))[place]))
        room, floor_slopes = smoothed.floors()
        if len(room):
            by_all = np.pad(floor_slopes, [(0, 0), (0, len(cost_by_others))])
            limits.append({"type": "ineq", "fun": lambda variables: room + by_all @ variables, "jac": lambda _: by_all})

        lowest = x - reach
        if smoothed.rows.nonnegative:
            lowest = np.where(is_direction, np.maximum(lowest, 0), lowest)
        highest = x + reach
        if smoothed.rows.hold_intercept:
            lowest, highest = (np.where(is_direction, bound, x) for bound in (lowest, highest))
        none = np.zeros(len(overshoots))
        bounds = Bounds(np.r_[lowest, edges - reach, none], np.r_[highest, edges + reach, none + np.inf])

        with one_blas_thread():  # NumPy's and SciPy's would spin against each other
            result = minimize(
                cost,
                np.r_[x, edges, overshoots],
                jac=cost_gradient,
                method="SLSQP",
                bounds=bounds,
                constraints=limits,
                options=_SOLVER_SETTINGS,
            )
        if not np.isfinite(result.x).all():
            return x
        return result.x[:size].clip(lowest, highest)


def _with_overshoot(limits: GroupLimits, size: int, by_others: np.ndarray) -> dict[str, object]:
    """Return the solver's constraint. Its variables are a step of this size, and others with these slopes."""

    def slacks(variables: np.ndarray) -> np.ndarray:
        return limits.slacks(variables[:size]) + by_others @ variables[size:]

    def slopes(variables: np.ndarray) -> np.ndarray:
        by_step = limits.slopes(variables[:size])
        return np.hstack([by_step, np.tile(by_others, (len(by_step), 1))])

    return {"type": "ineq", "fun": slacks, "jac": slopes}


def _noise_allowances(cells: Cells, in_stratum: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Return by how much each cell's standard error exceeds the trusted one, or the median one. Shape (cells,)."""
    stratum_rates = (rates * cells.sizes) @ in_stratum / (cells.sizes @ in_stratum)
    errors = np.sqrt(cells.row_variances(in_stratum @ stratum_rates) / cells.sizes)
    return np.maximum(errors - max(TRUSTED_ERROR, np.median(errors)), 0)


def _share_limits(
    rows: SteeringRows, original_means: np.ndarray, start_means: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the limits on the decisions' shares, as the slacks `offsets + slopes @ means` of the outcomes' means."""
    if rows.label_shares is None or DECISIONS not in rows.cells.kinds:
        return np.zeros(0), np.zeros((0, len(start_means)))
    pick_decisions = np.eye(len(rows.label_shares), len(start_means))
    at_start = pick_decisions @ start_means
    if rows.hold_volume:
        held = pick_decisions @ original_means
        offsets = VOLUME_BAND + np.concatenate([-held, held])
        return offsets, np.vstack([pick_decisions, -pick_decisions])

    # For a label that most rows have, it is the opposite decision that could die out.
    is_common = rows.label_shares > 0.5
    rare_at_start = np.abs(is_common - at_start)
    rare_originally = np.abs(is_common - pick_decisions @ original_means)
    rare_in_labels = np.abs(is_common - rows.label_shares)
    due = np.maximum(rare_at_start, np.minimum(rare_originally, rare_in_labels))
    has_level = any(band.level is not None and band.kind is DECISIONS for band in rows.cells.bands)
    floor = np.maximum((KEPT_UNDER_LEVEL if has_level else KEPT_SHARE) * due, _LEAST_SHARE)

    # Each slack is the rare side's share over its floor, less 1.
    offsets = _SHARE_SLACK_SCALE * (is_common / floor - 1)
    slopes = _SHARE_SLACK_SCALE * np.where(is_common, -1, 1) / floor
    return offsets, slopes[:, None] * pick_decisions
