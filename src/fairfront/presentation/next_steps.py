"""What a page says when no point passed: which constraints miss and by how much, and the choices that remain."""

from math import isfinite

from fairfront.auditing.limit import Limit
from fairfront.core.grouping import SMALL_GROUP_REMEDY
from fairfront.front.selection import Shortfall, Status, is_common
from fairfront.presentation.formats import series
from fairfront.presentation.front_sentences import BOTH_ENDS_NOTE, limiting_group, merging_may_help
from fairfront.presentation.limit_figures import (
    ResultLimit,
    at_least_or_most,
    style_of,
    subject,
    tested_bound,
    tested_limits,
    written,
)
from fairfront.presentation.names import Names
from fairfront.presentation.shown_front import ShownFront
from fairfront.presentation.verdicts import lasting_doubts, obstacle_sentences


def _unmet(front: ShownFront) -> list[ResultLimit]:
    limits = tested_limits(front.points[front.featured].audit, front.tolerance)
    return [each for each in limits if not each.limit.is_met(front.tolerance.alpha)]


def failed_a_stricter_test(front: ShownFront) -> bool:
    """Whether the featured point failed the test from both ends, although its own bounds are within the tolerances."""
    return front.featured in front.with_status(Status.FAILED) and not _unmet(front)


def misses(front: ShownFront, names: Names) -> list[str]:
    """Return a sentence or two for each tolerance that the featured point does not meet."""
    if failed_a_stricter_test(front):
        return [f"Its own bounds are within the tolerances, and it failed a stricter one. {BOTH_ENDS_NOTE}"]
    said = []
    for result, limit in _unmet(front):
        asked = f"{subject(limit, names)} needs a {limit.measure} of {at_least_or_most(limit)}."
        causes = obstacle_sentences(result, limit, names) or [_distance(ResultLimit(result, limit), front)]
        said.append(" ".join([asked, *causes, *lasting_doubts(result, limit, front.tolerance.alpha)]))
    return said


def _distance(unmet: ResultLimit, front: ShownFront) -> str:
    (result, limit), alpha = unmet, front.tolerance.alpha
    assert limit.tolerance is not None
    style, bound = style_of(limit), tested_bound(limit, alpha)
    measured = f"It is measured at {written(result, limit, style)}"
    if not isfinite(bound) or written(result, limit, style) == "withheld":
        return f"{measured}, and cannot be shown to be within that."
    by = style(abs(bound - limit.tolerance))
    by = by if float(by.replace(",", "")) else f"{abs(bound - limit.tolerance):.1g}"
    if alpha is None and bound == limit.contrast.value():
        return f"{measured}, which misses by {by}."
    return f"{measured}, and its bound of {style(bound)} misses by {by}."


def choices(front: ShownFront, names: Names) -> dict[str, str]:
    """Return each way on, by its heading. There are none where every point is trivial."""
    assert front.selection is not None and front.selection.failure is not None
    failure = front.selection.failure
    if failure.point is None:
        return {}
    limits = front.limits(failure.point)
    if any(limit.obstacles for limit in limits):
        return {"Other rows": "No tolerance can be shown until the cause above is mended. Then test on new rows."}
    return {
        "More rows": _more_rows(front, failure, limits, names),
        "A looser tolerance": _looser(front, failure, limits),
        "Other constraints": _other_constraints(front, limits, names),
    }


def _more_rows(front: ShownFront, failure: Shortfall, limits: list[Limit], names: Names) -> str:
    if failure.rows_needed is None:
        if any(limit.verdict(front.tolerance.alpha) == "breached" for limit in limits):
            return f"They are unlikely to help point {failure.point}, which is shown to be past the tolerance."
        if max(limit.excess() for limit in limits) >= 0:
            return (
                f"They may help. Point {failure.point} is the likeliest to pass. It misses as it is measured, "
                "but its interval reaches the tolerance, so no number of rows can be given. "
                f"{limiting_group(limits, front.tolerance.alpha, names)}"
            )
        return "They are unlikely to help, since what widens the bound is not chance."
    rows = float(f"{front.points[0].audit.rows + failure.rows_needed:.2g}")
    return (
        f"A new holdout of about {rows:,.0f} rows would show it for some point, if the figures came out the "
        f"same. {limiting_group(limits, front.tolerance.alpha, names)}"
    )


def _looser(front: ShownFront, failure: Shortfall, limits: list[Limit]) -> str:
    confirm = "Decide what you can accept, and confirm it on new rows: a second test on these has no guarantee."
    if failure.least_tolerance is None or not isfinite(failure.least_tolerance):
        return confirm
    if not is_common(limits, front.points[0].audit):
        return (
            f"For point {failure.point} to pass, each tolerance that misses would have to reach past its bound. "
            f"Loosening one of them may be enough for another point. {confirm}"
        )
    return (
        f"On these rows, the test would have passed at a {limits[0].measure} of {failure.least_tolerance:g}. "
        f"A point's own bound may be tighter, as validation rows order the tests anew for each tolerance. "
        f"{confirm}"
    )


def _other_constraints(front: ShownFront, limits: list[Limit], names: Names) -> str:
    unmet = list(dict.fromkeys(names.describe(limit.comparison) for _, limit in _unmet(front)))
    said = "Another criterion may be within reach."
    if 0 < len(unmet) < len(front.points[0].audit):
        said = f"Point {front.featured} misses only {series(unmet)}. Constraints may conflict, so try fewer."
    if merging_may_help(limits, front.tolerance.alpha):
        said += f" {SMALL_GROUP_REMEDY}"
    return f"{said} That is a new search, and needs a new holdout."
