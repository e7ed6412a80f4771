"""Choosing a point, so that its tolerances hold on new data.

Validation rows fix an order. Holdout rows then test the points in that order, from the fair end, up to
the first failure. A wrong pick needs the first truly unfair point to pass, which happens at most
`1 - confidence` of the time, however many points there are. A point passes only if every constraint, pair of
groups, class and cut-off does, which needs no correction for their number either.

`both_ends` has the form of this test for a small holdout.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np

from fairfront.auditing.audit import Audit
from fairfront.auditing.limit import Limit, worst_excess
from fairfront.core.constraints import Constraint
from fairfront.core.groups import SMALL_GROUP_REMEDY
from fairfront.errors import InputError, check_between, listing
from fairfront.front.both_ends import from_both_ends
from fairfront.front.point import Point

ONE_STANDARD_ERROR = 0.16
"""The chance of lying more than one standard error above the mean."""
CLEARLY_BETTER = 1.0
"""Standard errors of the original's cost. Two models' costs on the same rows differ by chance by far less."""
_LOOSENINGS = 1.03 ** np.arange(30)
"""Another tolerance orders the front anew, so the one to advise is sought in fine steps, up to over twice the bound."""
_HOLDOUT_SCALES = 1.1 ** np.arange(1, 100)
"""The multiples of the holdout's size that are tried. If ten thousand times the rows would fail, rows are no remedy."""
_SMALL_CELL = 200
"""With fewer rows, a rate's margin alone is more than a usual tolerance of 0.05."""


@dataclass(frozen=True)
class Tolerance:
    """A bound on every gap, or on every ratio. With neither, the constraints' own hold, if they have any."""

    max_gap: float | None = None
    min_ratio: float | None = None
    confidence: float | None = 0.95
    favorable: Any = None

    def check(self, constraints: Sequence[Constraint]) -> None:
        if self.max_gap is not None and self.min_ratio is not None:
            raise InputError("Give max_gap or min_ratio, not both. To certify both, put them in one Constraint.")
        if self.confidence is not None:
            check_between("confidence", self.confidence, 0.5, 1)
        for constraint in constraints:
            replace(constraint, max_gap=self.max_gap, min_ratio=self.min_ratio)
        if self.min_ratio is not None and self.favorable is None:
            raise InputError("min_ratio needs favorable= (--favorable): the outcome that people want.")

    @property
    def is_stated(self) -> bool:
        return self.max_gap is not None or self.min_ratio is not None

    def binds(self, constraints: Sequence[Constraint]) -> bool:
        """Whether there is anything to certify."""
        return self.is_stated or any(c.has_tolerance for c in constraints)

    @property
    def alpha(self) -> float | None:
        return None if self.confidence is None else 1 - self.confidence

    def limits(self, audit: Audit) -> list[Limit]:
        return audit.limits(self.max_gap, self.min_ratio, self.favorable)

    def figure(self, audit: Audit) -> float:
        """The tested bound on the gap or ratio; for unlike tolerances, the largest share of its own that one uses."""
        limits = self.limits(audit)
        if is_uniform(limits):
            return abs(max(limit.unfairness(self.alpha) for limit in limits))
        return 1 + worst_excess(limits, self.alpha)

    def describe(self, audit: Audit) -> str:
        limits = self.limits(audit)
        if is_common(limits, audit):
            return limits[0].describe()
        return ", and ".join(f"{limit.describe()} in {limit.comparison.describe()}" for limit in limits)


def is_uniform(limits: Sequence[Limit]) -> bool:
    return len({(limit.max_gap, limit.min_ratio) for limit in limits}) == 1


def is_common(limits: Sequence[Limit], audit: Audit) -> bool:
    """Whether every constraint has one tolerance, and all the same one."""
    return is_uniform(limits) and len(limits) == len(audit)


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
    """Each point's `Tolerance.figure` on holdout rows."""
    failure: Shortfall | None
    both_ends: bool = False
    """Whether the front was tested from both ends."""


@dataclass(frozen=True)
class Trial:
    """One use of the holdout to choose. Each spends the confidence, so a front keeps them all."""

    tolerance: Tolerance
    models: int
    met: bool


def choose(points: Sequence[Point], tolerance: Tolerance, binding: bool) -> Selection:
    """Unless the tolerance is `binding`, the default choice is wanted, and the holdout plays no part."""
    verdicts = ["trivial" if point.trivial else "beaten on validation rows" for point in points]
    useful = [place for place, point in enumerate(points) if not point.trivial]
    excess = [worst_excess(tolerance.limits(point.audit), tolerance.alpha) for point in points]
    order, both_ends = _testing_order(points, useful, tolerance, binding), False
    if not binding:
        tested = passed = {_default_choice(points, order)} if order else set()
    elif tolerance.confidence is None:
        order = sorted(useful, key=excess.__getitem__)
        tested, passed = set(order), {place for place in order if excess[place] <= 0}
    else:
        passed, tested, both_ends = _certified(points, useful, order, tolerance)
    for place in useful if both_ends else order:
        verdicts[place] = "passed" if place in passed else "failed" if place in tested else "not tested"
    chosen, failure = _preferred(points, sorted(passed), tolerance) if passed else None, None
    if chosen is not None:
        verdicts[chosen] = "chosen"
    elif order:
        said = _tested(sorted(tested), [k for k in useful if excess[k] <= 0], tolerance, both_ends)
        least = _least_tolerance(points, useful, tolerance, order[0])
        failure = _explain(points[order[0]].audit, tolerance, said, least)
    else:
        tunable = len(points[0].classes) == 2 and not points[0].costs.is_loss and not points[0].costs.volume
        advice = ' With rare labels, try objective="balanced_accuracy" or your own threshold.' * tunable
        failure = Shortfall(f"Every model on the front gives nearly everyone the same decision.{advice}")
    bounds = [tolerance.figure(point.audit) for point in points]
    return Selection(tolerance, chosen, verdicts, bounds, failure, both_ends)


def _certified(
    points: Sequence[Point], useful: list[int], order: list[int], tolerance: Tolerance
) -> tuple[set[int], set[int], bool]:
    """The points that pass, those that were tested, and whether that was from both ends."""
    alpha = tolerance.alpha
    holdout = {place: tolerance.limits(points[place].audit) for place in useful}
    if order and alpha and not (first := points[order[0]]).original:
        validation = {place: tolerance.limits(points[place].validation) for place in useful}
        widest = max(useful, key=lambda place: worst_excess(_large(validation[place])))
        if found := from_both_ends(
            validation, holdout, order[0], widest, first.audit.rows / first.validation.rows, alpha
        ):
            return *found, True
    passed = list(takewhile(lambda place: worst_excess(holdout[place], alpha) <= 0, order))
    return set(passed), set(order[: len(passed) + 1]), False


def _least_tolerance(points: Sequence[Point], useful: list[int], tolerance: Tolerance, first: int) -> float:
    """That of the worst constraint, rounded outwards and loosened until asking for it would succeed."""
    limits = tolerance.limits(points[first].audit)
    limit = max(limits, key=lambda limit: limit.excess(tolerance.alpha))
    distance = limit.unfairness(tolerance.alpha) - limit.parity
    can_be_asked = tolerance.alpha and is_common(limits, points[first].audit)
    for looser in _LOOSENINGS:
        least = abs(float(np.ceil((limit.parity + distance * looser) * 1e4) / 1e4))
        asked = replace(tolerance, **{"max_gap" if limit.min_ratio is None else "min_ratio": least})
        if not (can_be_asked and 0 < least < 1):
            break
        if _certified(points, useful, _testing_order(points, useful, asked, binding=True), asked)[0]:
            break
    return least


def _large(limits: list[Limit]) -> list[Limit]:
    return [limit.without_small() for limit in limits]


def _testing_order(points: Sequence[Point], useful: list[int], tolerance: Tolerance, binding: bool) -> list[int]:
    """From validation rows alone: the points that no other beats, from the one most likely to pass."""
    limits = {place: tolerance.limits(points[place].validation) for place in useful}
    excess = {place: worst_excess(_large(limits[place])) for place in useful}
    order: list[int] = []
    for place in sorted(useful, key=lambda place: (excess[place], points[place].validation_cost)):
        if not order or points[place].validation_cost < points[order[-1]].validation_cost:
            order.append(place)
    if order and binding:
        order = order[int(np.argmin([worst_excess(limits[place], tolerance.alpha) for place in order])) :]
    for original in (place for place in useful if points[place].original):
        if original not in order:  # it is tested even if it is beaten, as keeping a model has a worth of its own
            order.insert(sum(excess[place] < excess[original] for place in order), original)
        if binding and excess[original] <= min(_one_error_more(limits[order[0]]), 0):
            order.insert(0, order.pop(order.index(original)))
    return order


def _one_error_more(limits: list[Limit]) -> float:
    """The worst excess, if each pair of large cells were one standard error further apart."""
    worst = (
        np.nanmax(np.where(np.isnan(each.pairs(None)), -np.inf, each.pairs(ONE_STANDARD_ERROR)))
        for each in _large(limits)
    )
    return max((unfairness - limit.allowed) / limit.width for unfairness, limit in zip(worst, limits))


def _preferred(points: Sequence[Point], passed: list[int], tolerance: Tolerance) -> int:
    """The best on validation rows. An original gives way only to one that is no less fair and clearly better."""
    if originals := [place for place in passed if points[place].original]:
        original = points[place := originals[0]]
        bar = original.validation_cost - CLEARLY_BETTER * original.costs.standard_error(original.validation.measured)
        excess = {other: worst_excess(tolerance.limits(points[other].validation)) for other in passed}
        passed = [place, *(k for k in passed if points[k].validation_cost < bar and excess[k] <= excess[place])]
    return min(passed, key=lambda place: points[place].validation_cost)


def _default_choice(points: Sequence[Point], order: list[int]) -> int:
    """As fair as validation rows can tell, without paying for noise or giving up most of the model's worth."""
    excess = {place: worst_excess(_large(points[place].validation.limits())) for place in order}
    if originals := [place for place in order if points[place].original]:
        if points[originals[0]].validation.gap().low == 0:
            return _preferred(points, order, Tolerance())
        gap = points[originals[0]].validation_gap
        fairer = {k for k in order if excess[k] <= excess[originals[0]] and not points[k].validation_gap > gap}
        if fairer == {originals[0]}:  # others may match a nearly constant model's gap only within noise
            fairer |= {k for k in order if points[k].validation.gap().low == 0}
        order = [k for k in order if k in fairer]
    best = min(order, key=lambda place: points[place].validation_cost)
    cost, constant = points[best].validation_cost, points[best].costs.of_constant(points[best].validation.measured)
    if points[best].validation.gap().low == 0:
        return best
    worthwhile = [place for place in order if points[place].validation_cost <= max(cost, (cost + constant) / 2)]
    near = max(_one_error_more(points[worthwhile[0]].validation.limits()), excess[worthwhile[0]])
    return min((place for place in worthwhile if excess[place] <= near), key=lambda k: points[k].validation_cost)


def _tested(tested: list[int], within: list[int], tolerance: Tolerance, both_ends: bool) -> str:
    """What was tested when nothing passed. `within` are the points whose bounds would have."""
    if tolerance.confidence is None:
        return "Every useful model was measured."
    said = f"Only point {tested[0]} was tested: validation rows put it first, and the test stops at a failure."
    if both_ends:
        said = f"The front was tested from both ends, up to a failure at {listing(tested)}, and no point cleared both."
    if within:
        said += (
            f" The bounds of the point{'s' * (len(within) > 1)} {listing(within)} are within the tolerance, "
            "but a choice made after seeing them has no guarantee: audit it on new rows."
        )
    return said


def _explain(audit: Audit, tolerance: Tolerance, tested: str, least: float) -> Shortfall:
    """Say why the first point failed, and what would help."""
    limits, alpha = tolerance.limits(audit), tolerance.alpha
    limit = max(limits, key=lambda limit: limit.excess(alpha))
    line, *pair = limit.worst_pair(alpha)
    sizes = limit.rates.size[line]
    place = min(pair, key=sizes.__getitem__)
    group = limit.comparison.group_at(line, place)
    level = "" if tolerance.confidence is None else f" at {100 * tolerance.confidence:g}% confidence"
    where = f" in {limit.comparison.describe()}" * (len(limits) > 1)
    message = (
        f"No model was shown to have {tolerance.describe(audit)}{level}. {tested} The best {limit.measure} that can "
        f"be shown{where} is {least:g}. The group {group!r} limits it, with {sizes[place]:,.0f} holdout rows for the "
        "rate in question. "
    )

    def passes(scale: float) -> bool:
        return worst_excess([replace(each, rates=each.rates.scaled(scale)) for each in limits], alpha) <= 0

    scale = next(filter(passes, _HOLDOUT_SCALES)) if passes(_HOLDOUT_SCALES[-1]) else None
    rows = None if scale is None else int(float(f"{(scale - 1) * audit.rows + 1:.2g}"))
    measured = max(limits, key=Limit.excess)
    if rows is not None:
        message += f"About {rows:,} more holdout rows would be needed. "
    elif measured.excess() >= 0:
        message += f"The measured {measured.measure} is itself {abs(measured.unfairness()):.4f}, "
        message += "so more rows alone may not help. "
    else:
        message += "Some group has no holdout rows to measure its rate on. "
    if sizes[place] < _SMALL_CELL:
        message += SMALL_GROUP_REMEDY
    return Shortfall(message.strip(), least, group, rows)
