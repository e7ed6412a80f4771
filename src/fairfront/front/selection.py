"""Choosing a point, so that its tolerance holds on new data.

Validation rows fix an order. Holdout rows then test the points in that order, from the fair end, up to
the first failure. A wrong pick needs the first truly unfair point to pass, which happens at most
`1 - confidence` of the time, however many points there are. A point passes only if every pair of
groups does, which needs no correction for the number of pairs either.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np

from fairfront.auditing.audit import Audit
from fairfront.core.groups import SMALL_GROUP_REMEDY
from fairfront.core.intervals import Rates
from fairfront.errors import InputError, check_between
from fairfront.front.point import Point

ONE_STANDARD_ERROR = 0.16
"""The chance of lying more than one standard error above the mean."""


@dataclass(frozen=True)
class Tolerance:
    """A bound on the gap or on the ratio. With neither, the default choice is wanted."""

    max_gap: float | None = None
    min_ratio: float | None = None
    confidence: float | None = 0.95
    favorable: Any = None

    def check(self, constraints: str) -> None:
        if self.max_gap is not None and self.min_ratio is not None:
            raise InputError("Give max_gap or min_ratio, not both: the guarantee is for one tolerance.")
        if self.confidence is not None:
            check_between("confidence", self.confidence, 0.5, 1)
        if self.max_gap is not None:
            check_between("max_gap", self.max_gap, 0, 1, closed=True)
        if self.min_ratio is not None:
            check_between("min_ratio", self.min_ratio, 0, 1, closed=True)
            if constraints != "demographic_parity":
                raise InputError(f'min_ratio needs a front with constraints="demographic_parity", not {constraints!r}.')
            if self.favorable is None:
                raise InputError("min_ratio needs favorable= (--favorable): the outcome that people want.")

    @property
    def is_set(self) -> bool:
        return self.max_gap is not None or self.min_ratio is not None

    @property
    def limit(self) -> float:
        """The most unfairness allowed. A ratio's unfairness is its negative."""
        return -self.min_ratio if self.min_ratio is not None else np.inf if self.max_gap is None else self.max_gap

    def rates(self, audit: Audit) -> Rates:
        return audit.cell_rates() if self.min_ratio is None else audit.favorable_rates(self.favorable)

    def pairs(self, rates: Rates, bound: bool) -> np.ndarray:
        """Each pair's unfairness, or its upper bound."""
        alpha = 1 - self.confidence if bound and self.confidence is not None else None
        return rates.pair_gaps(alpha) if self.min_ratio is None else -rates.pair_ratios(alpha)

    def unfairness(self, rates: Rates, bound: bool = True) -> float:
        worst = np.fmax.reduce(self.pairs(rates, bound), axis=None)
        return np.inf if np.isnan(worst) else float(worst)

    def describe(self) -> str:
        if self.min_ratio is not None:
            return f"a ratio of at least {self.min_ratio:g} in the rate of the outcome {self.favorable!r}"
        return "the least gap" if self.max_gap is None else f"a gap of at most {self.max_gap:g}"


@dataclass(frozen=True)
class Shortfall:
    """Why nothing passed: the arguments of `ToleranceNotMet`."""

    message: str
    least_tolerance: float | None = None
    group: Any = None
    rows_needed: int | None = None


@dataclass(frozen=True)
class Selection:
    """The outcome of a choice, by position on the front."""

    tolerance: Tolerance
    chosen: int | None
    verdicts: list[str]
    """Why each point was or was not chosen."""
    bounds: list[float]
    """Each point's holdout bound on the gap or ratio (its plain estimate, without a confidence)."""
    failure: Shortfall | None


def choose(points: Sequence[Point], tolerance: Tolerance) -> Selection:
    verdicts = ["trivial" if point.trivial else "beaten on validation rows" for point in points]
    useful = [place for place, point in enumerate(points) if not point.trivial]
    bounds = [tolerance.unfairness(tolerance.rates(point.audit)) for point in points]
    order = _testing_order(points, useful, tolerance)
    if not tolerance.is_set:
        passed = [_default_choice(points, order)] if order else []
    elif tolerance.confidence is None:
        order = sorted(useful, key=bounds.__getitem__)
        passed = [place for place in order if bounds[place] <= tolerance.limit]
    else:
        passed = list(takewhile(lambda place: bounds[place] <= tolerance.limit, order))
    for turn, place in enumerate(order):
        tested = tolerance.is_set and (turn == len(passed) or tolerance.confidence is None)
        verdicts[place] = "passed" if place in passed else "failed" if tested else "not tested"
    chosen = min(passed, key=lambda place: points[place].validation_cost, default=None)
    failure = None
    if chosen is not None:
        verdicts[chosen] = "chosen"
    elif order:
        failure = _explain(points[order[0]].audit, tolerance)
    else:
        failure = Shortfall(
            "Every model on the front gives nearly everyone the same decision. With rare labels, try "
            'objective="balanced_accuracy" or your own threshold.'
        )
    return Selection(tolerance, chosen, verdicts, [abs(bound) for bound in bounds], failure)


def _testing_order(points: Sequence[Point], useful: list[int], tolerance: Tolerance) -> list[int]:
    """From validation rows alone: the points that no other beats, from the one most likely to pass."""
    rates = {place: tolerance.rates(points[place].validation) for place in useful}
    unfairness = {place: tolerance.unfairness(rates[place].without_small(), bound=False) for place in useful}
    order: list[int] = []
    for place in sorted(useful, key=lambda place: (unfairness[place], points[place].validation_cost)):
        if not order or points[place].validation_cost < points[order[-1]].validation_cost:
            order.append(place)
    if order and tolerance.is_set:
        order = order[int(np.argmin([tolerance.unfairness(rates[place]) for place in order])) :]
    return order


def _default_choice(points: Sequence[Point], order: list[int]) -> int:
    """As fair as validation rows can tell, without paying for noise or giving up most of the model's worth."""
    best = points[order[-1]]
    if best.validation.gap().low == 0:
        return order[-1]
    halfway = max(best.validation_cost, (best.validation_cost + best.costs.of_constant(best.validation.moments)) / 2)
    worthwhile = [place for place in order if points[place].validation_cost <= halfway]
    rates = {place: points[place].validation.cell_rates().without_small() for place in worthwhile}
    fairest = rates[worthwhile[0]]
    one_error_more = np.nanmax(np.where(np.isnan(fairest.pair_gaps(None)), 0, fairest.pair_gaps(ONE_STANDARD_ERROR)))
    return [place for place in worthwhile if not rates[place].gap() > one_error_more][-1]


def _explain(audit: Audit, tolerance: Tolerance) -> Shortfall:
    """Say why the first point failed, and what would help."""
    rates = tolerance.rates(audit)
    bound, estimate = tolerance.unfairness(rates), tolerance.unfairness(rates, bound=False)
    pairs = np.nan_to_num(tolerance.pairs(rates, bound=True), nan=-np.inf)
    stratum, *pair = np.unravel_index(pairs.argmax(), pairs.shape)
    sizes = rates.size[stratum]
    group = min(pair, key=sizes.__getitem__)
    # Rounded outwards, so that asking for it succeeds.
    least = abs(float(np.ceil(bound * 1e4) / 1e4))
    measure = "gap" if tolerance.min_ratio is None else "ratio"
    level = "" if tolerance.confidence is None else f" at {100 * tolerance.confidence:g}% confidence"
    message = (
        f"No model can be shown to have {tolerance.describe()}{level}. The best {measure} that can be shown is "
        f"{least:g}. The group {audit.groups[group]!r} limits it, with {sizes[group]:,.0f} holdout rows for the "
        "rate in question. "
    )
    scales = (
        scale for scale in 1.1 ** np.arange(1, 100) if tolerance.unfairness(rates.scaled(scale)) <= tolerance.limit
    )
    scale = next(scales, None)
    rows = None if scale is None else int(float(f"{(scale - 1) * audit.rows + 1:.2g}"))
    if rows is not None:
        message += f"About {rows:,} more holdout rows would be needed. "
    elif estimate >= tolerance.limit:
        message += f"The measured {measure} is itself {abs(estimate):.4f}, so more rows alone may not help. "
    else:
        message += "Some group has no holdout rows to measure its rate on. "
    if sizes[group] < 200:
        message += SMALL_GROUP_REMEDY
    return Shortfall(message.strip(), least, audit.groups[group], rows)
