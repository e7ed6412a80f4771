"""Choosing a point, so that its tolerances hold on new data.

Validation rows fix an order. Holdout rows then test the points in that order, from the fair end, up to
the first failure. A wrong pick needs the first truly unfair point to pass, which happens at most
`1 - confidence` of the time, however many points there are. A point passes only if every constraint, pair of
groups, class and cut-off does, which needs no correction for their number either.

`both_ends` has the form of this test for a small holdout.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from fairfront.auditing.limit import Limit, Tolerance, all_met, worst_excess
from fairfront.auditing.measurement import Measurement
from fairfront.core.constraints import NEEDS_FAVORABLE, Constraint
from fairfront.core.criteria import PARITY
from fairfront.core.pairs import Measure
from fairfront.core.types import Label
from fairfront.errors import InputError, check_between
from fairfront.front.both_ends import OVERSHOOT_SHARE, Testing, from_both_ends
from fairfront.front.evidence import Evidence

ONE_STANDARD_ERROR = 0.16
"""The chance of lying more than one standard error above the mean."""
CLEARLY_BETTER = 1.0
"""Standard errors of the original's cost. Two models' costs on the same rows differ by chance by far less."""
_LOOSENINGS = 1.02 ** np.arange(150)
"""Another tolerance orders the front anew, so the least that passes is sought in fine steps from the best bound up."""
_HOLDOUT_SCALES = 1.1 ** np.arange(1, 100)
"""The multiples of the holdout's size that are tried. If ten thousand times the rows would fail, rows are no remedy."""


class Status(StrEnum):
    """Why a point was or was not chosen."""

    TRIVIAL = "trivial"
    BEATEN = "beaten on validation rows"
    NOT_TESTED = "not tested"
    ONE_WAY = "cleared from one end only"
    FAILED = "failed"
    PASSED = "passed"
    CHOSEN = "chosen"


@dataclass(frozen=True)
class Shortfall:
    """Why nothing passed."""

    point: int | None = None
    """The point that was most likely to pass. None if every point is trivial."""
    least_tolerance: float | None = None
    group: Label | None = None
    rows_needed: int | None = None
    """These three are as in `ToleranceNotMet`."""


@dataclass(frozen=True)
class Selection:
    """The outcome of a choice, by position on the front."""

    tolerance: Tolerance
    chosen: int | None
    verdicts: list[Status]
    bounds: list[float]
    """Each point's `tested_figure` on holdout rows."""
    failure: Shortfall | None
    both_ends: bool = False
    """Whether the front was tested from both ends."""
    earlier_first: bool = False
    """Whether the choice that was made on an earlier holdout was tested first."""


@dataclass(frozen=True)
class Trial:
    """One use of the holdout to choose. Each spends the confidence, so a front keeps them all."""

    tolerance: Tolerance
    models: int
    met: bool


class Bottleneck(NamedTuple):
    """The group that most keeps a tolerance from being shown."""

    limit: Limit
    column: int
    rows: float
    """Its effective rows for the rate in question."""


def check_tolerance(tolerance: Tolerance, constraints: Sequence[Constraint]) -> None:
    """Refuse a tolerance that these constraints cannot be tested for."""
    if tolerance.max_gap is not None and tolerance.min_ratio is not None:
        raise InputError("Give max_gap or min_ratio, not both. To certify both, put them in one Constraint.")
    if tolerance.confidence is not None:
        check_between("confidence", tolerance.confidence, 0.5, 1)
    for constraint in constraints:
        if tolerance.min_ratio is not None and constraint.criterion == "equalized_odds" and not constraint.min_ratio:
            # That criterion is the default, and whoever names only a ratio may mean the four-fifths rule.
            raise InputError(
                f'min_ratio needs constraints="{PARITY}" to compare rates of the favourable outcome. For a ratio of '
                'error rates, use Constraint("equalized_odds", min_ratio=...).'
            )
        if tolerance.min_ratio is not None and constraint.criterion == PARITY and tolerance.favorable is None:
            raise InputError(NEEDS_FAVORABLE)
    tolerance.check_applies(constraints)


def binds(tolerance: Tolerance, constraints: Sequence[Constraint]) -> bool:
    """Whether there is anything to certify."""
    return tolerance.is_stated or any(constraint.has_tolerance for constraint in constraints)


def is_uniform(limits: Sequence[Limit]) -> bool:
    """Whether they all have the same measure and tolerance."""
    return len({(limit.measure, limit.tolerance) for limit in limits}) == 1


def is_common(limits: Sequence[Limit], audit: Measurement) -> bool:
    """Whether every constraint has one tolerance, and all the same one."""
    return is_uniform(limits) and len(limits) == len(audit)


def tested_figure(limits: Sequence[Limit], alpha: float | None) -> float:
    """The bound on the worst gap or ratio; for unlike tolerances, the largest share of its own that one uses."""
    if is_uniform(limits):
        return abs(max(limit.unfairness(alpha) for limit in limits))
    return 1 + worst_excess(limits, alpha)


def bottleneck(limits: Sequence[Limit], alpha: float | None) -> Bottleneck:
    """The less sure group of the worst pair, in the limit that is furthest from being met."""
    limit = max(limits, key=lambda limit: limit.excess(alpha))
    worst = limit.tested.worst(alpha)
    rates = limit.tested.rates
    down, up = rates.margins(alpha)
    sizes, doubt = rates.size[worst.line], (down + up)[worst.line]
    if limit.measure is Measure.RATIO:  # a margin moves a ratio by its share of the rate
        with np.errstate(divide="ignore", invalid="ignore"):
            doubt = doubt / np.abs(rates.value[worst.line])
    doubt = np.nan_to_num(doubt, nan=np.inf)
    column = max(worst.first, worst.second, key=lambda own: (doubt[own], -sizes[own]))
    return Bottleneck(limit, column, float(sizes[column]))


def choose(points: Sequence[Evidence], tolerance: Tolerance) -> Selection:
    """Test the tolerance on holdout rows. If there is nothing to certify, make the default choice without them."""
    if not binds(tolerance, points[0].audit.policy):
        return default_choice(points, tolerance)
    contest = _Contest(points, tolerance)
    if tolerance.alpha is None:
        order = sorted(contest.useful, key=lambda place: worst_excess(contest.holdout[place]))
        testing = Testing({place for place in order if all_met(contest.holdout[place], None)}, set(order))
    else:
        order = contest.testing_order(binding=True)
        testing = contest.certify(order)
    return contest.selection(order, testing)


def default_choice(points: Sequence[Evidence], tolerance: Tolerance | None = None) -> Selection:
    """About as fair as validation rows can tell. It promises nothing."""
    contest = _Contest(points, tolerance or Tolerance())
    order = contest.testing_order(binding=False)
    chosen = {contest.default(order)} if order else set()
    return contest.selection(order, Testing(chosen, chosen))


class _Contest:
    """The points of a front under one tolerance. They are known by their positions."""

    def __init__(self, points: Sequence[Evidence], tolerance: Tolerance) -> None:
        self.holdout_scale = 1.0
        self.points = points
        self.tolerance = tolerance
        self.useful = [place for place, point in enumerate(points) if not point.trivial]
        self.holdout = [point.audit.limits(tolerance) for point in points]
        self.validation = {place: points[place].validation.limits(tolerance) for place in self.useful}
        self.large = {place: [each.without_small() for each in limits] for place, limits in self.validation.items()}
        self.excess = {place: worst_excess(limits) for place, limits in self.large.items()}
        """On validation rows, and among groups whose rates are more than noise."""

    def with_more_rows(self, scale: float) -> "_Contest":
        """The contest as it would go if `scale` times the holdout's rows gave the same figures."""
        larger = copy(self)
        larger.holdout_scale = scale
        larger.holdout = [[limit.with_more_rows(scale) for limit in limits] for limits in self.holdout]
        return larger

    def cost(self, place: int) -> float:
        return self.points[place].validation_cost

    def originals(self, among: Sequence[int]) -> list[int]:
        return [place for place in among if self.points[place].original]

    def testing_order(self, binding: bool) -> list[int]:
        """From validation rows alone: the points that no other beats, from the one most likely to pass."""
        order: list[int] = []
        contenders = sorted(self.useful, key=lambda place: (self.excess[place], self.cost(place)))
        if binding and contenders:
            bounds = {place: worst_excess(self.validation[place], self.tolerance.alpha) for place in contenders}
            # One whose estimate misses may have the best bound, by a narrower interval. More rows would not pass it.
            within = [place for place in contenders if self.excess[place] <= 0]
            order = [min(within or contenders, key=bounds.__getitem__)]
        for place in contenders:
            if not order or (self.cost(place) < self.cost(order[-1]) and self.excess[place] >= self.excess[order[0]]):
                order.append(place)
        for original in self.originals(self.useful):
            if original not in order:  # it is tested even if it is beaten, as keeping a model has a worth of its own
                order.insert(max(sum(self.excess[place] < self.excess[original] for place in order), binding), original)
            is_about_as_fair = self.excess[original] <= min(self.one_error_more(order[0]), 0)
            if binding and is_about_as_fair and bounds[original] <= max(bounds[order[0]], 0):
                order.remove(original)
                order.insert(0, original)
        if binding and (earlier := self.earlier_choice) is not None:
            better = [place for place in order if self.cost(place) < self.cost(earlier)]
            order = list(dict.fromkeys([earlier, *better, *order]))
        return order

    @property
    def earlier_choice(self) -> int | None:
        """That of the holdout before, unless the tolerance is new and validation rows already show it past that."""
        if self.tolerance.alpha is None:
            return None
        for place in self.useful:
            chosen_under = self.points[place].chosen_under
            if chosen_under is not None and (chosen_under == self.tolerance or self.excess[place] <= 0):
                return place
        return None

    def one_error_more(self, place: int) -> float:
        """The point's worst excess on validation rows, if each pair were one standard error further apart."""
        excesses = []
        for limit in self.large[place]:
            unfairness = limit.tested.worst(ONE_STANDARD_ERROR, measured_only=True).unfairness
            excesses.append((np.nan_to_num(unfairness, nan=-np.inf, posinf=np.inf) - limit.allowed) / limit.width)
        return float(max(excesses))

    def certify(self, order: list[int]) -> Testing:
        alpha = self.tolerance.alpha
        earlier = self.earlier_choice
        if earlier is not None and self.points[earlier].chosen_under == self.tolerance:
            order = [earlier]  # it is confirmed or not, and no other point takes its place
        if order and alpha is not None and earlier is None and self._may_test_both_ends(self.points[order[0]]):
            fairest = self.points[order[0]]
            widest = max(self.useful, key=self.excess.__getitem__)
            holdout = {place: self.holdout[place] for place in self.useful}
            size = self.holdout_scale * fairest.audit.rows / fairest.validation.rows
            if testing := from_both_ends(self.validation, holdout, order[0], widest, size, alpha):
                return testing
        passed = list(takewhile(lambda place: all_met(self.holdout[place], alpha), order))
        return Testing(set(passed), set(order[: len(passed) + 1]))

    @staticmethod
    def _may_test_both_ends(first: Evidence) -> bool:
        """Claims are sorted on validation rows, so the holdout must have the same groups."""
        groups = [[result.partition.groups for result in own.results] for own in (first.validation, first.audit)]
        return not first.original and groups[0] == groups[1]

    def preferred(self, passed: Sequence[int]) -> int:
        """The best on validation rows. An original gives way only to one that is no less fair and clearly better."""
        for original in self.originals(passed)[:1]:
            point = self.points[original]
            bar = point.validation_cost - CLEARLY_BETTER * point.costs.standard_error(point.validation.sums.measured)
            excess = {place: worst_excess(self.validation[place]) for place in passed}
            rivals = [place for place in passed if self.cost(place) < bar and excess[place] <= excess[original]]
            passed = [original, *rivals]
        return min(passed, key=self.cost)

    def default(self, order: list[int]) -> int:
        """As fair as validation rows can tell, without paying for noise or giving up most of the model's worth."""
        if any(limit.measure.is_level for limit in self.validation[order[0]]):
            return self._best_level(order)
        for original in self.originals(order)[:1]:
            if self._gap_may_be_chance(original):
                return self.preferred(order)
            order = self._no_less_fair(order, original)
        best = min(order, key=self.cost)
        if self._gap_may_be_chance(best):
            return best
        worthwhile = self._worthwhile(order)
        near_fairest = max(self.one_error_more(worthwhile[0]), self.excess[worthwhile[0]])
        return min((place for place in worthwhile if self.excess[place] <= near_fairest), key=self.cost)

    def _worthwhile(self, order: list[int]) -> list[int]:
        """The points that keep at least half of what the best one gains over a constant model."""
        best = min(order, key=self.cost)
        constant_cost = self.points[best].costs.of_constant(self.points[best].validation.sums.measured)
        dearest = max(self.cost(best), (self.cost(best) + constant_cost) / 2)
        return [place for place in order if self.cost(place) <= dearest]

    def _best_level(self, order: list[int]) -> int:
        """A constant model has the best level in most rates, but never the best worst-group accuracy."""
        is_safe = any(limit.constraint.criterion == "worst_group_accuracy" for limit in self.validation[order[0]])
        return min(order if is_safe else self._worthwhile(order), key=self.excess.__getitem__)

    def _gap_may_be_chance(self, place: int) -> bool:
        return self.points[place].validation.gap().low == 0

    def _no_less_fair(self, order: list[int], original: int) -> list[int]:
        original_gap = self.points[original].validation_gap
        fairer = [
            place
            for place in order
            if self.excess[place] <= self.excess[original] and not self.points[place].validation_gap > original_gap
        ]
        if fairer == [original]:  # others may match a nearly constant model's gap only within noise
            return [place for place in order if place == original or self._gap_may_be_chance(place)]
        return fairer

    def selection(self, order: list[int], testing: Testing) -> Selection:
        statuses = [self._status_outside_the_order(place) for place in range(len(self.points))]
        for place in self.useful if testing.both_ends else order:
            statuses[place] = Status.FAILED if place in testing.tested else Status.NOT_TESTED
        for place in testing.one_way:
            statuses[place] = Status.ONE_WAY
        for place in testing.passed:
            statuses[place] = Status.PASSED
        chosen = failure = None
        if testing.passed:
            chosen = self.preferred(sorted(testing.passed))
            statuses[chosen] = Status.CHOSEN
        else:
            failure = self._shortfall(order, testing.both_ends) if order else Shortfall()
        bounds = [tested_figure(limits, self.tolerance.alpha) for limits in self.holdout]
        earlier_first = self.earlier_choice is not None and binds(self.tolerance, self.points[0].audit.policy)
        return Selection(self.tolerance, chosen, statuses, bounds, failure, testing.both_ends, earlier_first)

    def _status_outside_the_order(self, place: int) -> Status:
        """A point that no other beats may still be left out, for lying beyond the one most likely to pass."""
        if self.points[place].trivial:
            return Status.TRIVIAL
        others = (other for other in self.useful if other != place)
        is_beaten = any(self.cost(k) <= self.cost(place) and self.excess[k] <= self.excess[place] for k in others)
        return Status.BEATEN if is_beaten else Status.NOT_TESTED

    def _shortfall(self, order: list[int], both_ends: bool) -> Shortfall:
        """What would help the point that was most likely to pass. From both ends, that one's bounds decide nothing."""
        first = order[0]
        limits, alpha = self.holdout[first], self.tolerance.alpha
        limit, column, _ = bottleneck(limits, alpha)
        groups = limit.comparison.partition.groups
        group = groups[column % len(groups)].name  # a slope's column is a second estimate of the same group

        def passes(scale: float) -> bool:
            """A holdout of another size may be tested in the other form."""
            if not both_ends and not all_met([each.with_more_rows(scale) for each in limits], alpha):
                return False
            return alpha is None or bool(self.with_more_rows(scale).certify(order).passed)

        rows_needed = None
        if passes(_HOLDOUT_SCALES[-1]):
            more_rows = (next(filter(passes, _HOLDOUT_SCALES)) - 1) * self.points[first].audit.rows + 1
            rows_needed = int(float(f"{more_rows:.2g}"))
        least_tolerance = (
            None if any(each.obstacles for each in limits) else self._least_tolerance(first, limit, both_ends)
        )
        return Shortfall(first, least_tolerance, group, rows_needed)

    def _may_ask_for(self, limit: Limit, place: int) -> bool:
        """Whether an option of `select` sets this limit's tolerance, and would leave unlike ones as they are."""
        asked = replace(self.tolerance, **{limit.measure.option: limit.tolerance})
        pairs = [self.holdout[place], self.points[place].audit.limits(asked)]
        now, then = ([(each.measure, each.tolerance) for each in limits] for limits in pairs)
        return now == then

    def _least_tolerance(self, first: int, worst: Limit, both_ends: bool) -> float:
        """That of the worst constraint, rounded outwards. Where it can be asked for, it is the next that passes."""
        alpha, parity = self.tolerance.alpha, worst.contrast.parity

        def rounded(distance: float) -> float:
            return abs(float(np.ceil((parity + distance) * 1e4) / 1e4))

        own_distance = distance = worst.unfairness(alpha) - parity
        if both_ends and alpha is not None:  # its stricter end
            own_distance = max(worst.unfairness(alpha * OVERSHOOT_SHARE), worst.allowed) - parity
        if alpha is None or not self._may_ask_for(worst, first):
            return rounded(own_distance)

        if self.earlier_choice is None:  # under another tolerance, any point may pass
            alike = ([each for each in self.holdout[k] if each.measure is worst.measure] for k in self.useful)
            bounds = [max(each.unfairness(alpha) for each in limits) for limits in alike]
            distance = min([distance, *(bound - parity for bound in bounds if bound > parity)])
            # The form of the test depends on the tolerance, so one that is tighter than a failed one may pass by luck.
            distance = max(distance, worst.allowed - parity)
        for least in map(rounded, distance * _LOOSENINGS):
            if not 0 < least < (1 if worst.kind.is_share else np.inf):
                break
            contest = _Contest(self.points, replace(self.tolerance, **{worst.measure.option: least}))
            if contest.certify(contest.testing_order(binding=True)).passed:
                return least
        return rounded(own_distance)  # another constraint fails too
