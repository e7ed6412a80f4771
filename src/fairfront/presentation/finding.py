"""A front's result in plain sentences."""

from collections.abc import Sequence
from typing import Any

from fairfront.auditing import wording
from fairfront.auditing.audit import Audit
from fairfront.auditing.limit import worst_excess
from fairfront.front.point import Point
from fairfront.front.quality import headline
from fairfront.front.selection import Selection, Tolerance, choose, is_common
from fairfront.io.page import series
from fairfront.io.records import fields_of


def featured(points: Sequence[Point], selection: Selection | None) -> int:
    """The point to show: the chosen one, the nearest of those that failed, or else the default choice."""
    if selection and selection.chosen is not None:
        return selection.chosen
    if selection and (failed := [place for place, verdict in enumerate(selection.verdicts) if verdict == "failed"]):
        return min(failed, key=lambda place: worst_excess(selection.tolerance.limits(points[place].audit)))
    return choose(points, Tolerance(), binding=False).chosen or 0


def is_tested(points: Sequence[Point], selection: Selection | None) -> bool:
    return selection is not None and selection.tolerance.binds(points[0].audit.policy)


def stated(selection: Selection | None) -> dict[str, Any]:
    """Its tolerance, as arguments of `Audit.limits`."""
    return fields_of(selection.tolerance, "max_gap min_ratio favorable") if selection else {}


def criterion_words(audit: Audit) -> str:
    return series(list(dict.fromkeys(constraint.words for constraint in audit.policy)))


def verdict(points: Sequence[Point], selection: Selection | None, brief: bool = False) -> str:
    """A `brief` one stands above a table of the constraints, and counts them if there are several."""
    place, tolerance = featured(points, selection), selection.tolerance if selection else Tolerance()
    audit = points[place].audit
    limits, criteria = tolerance.limits(audit), series([part.comparison.describe() for part in audit.parts])
    wanted, alike = tolerance.describe(audit), is_common(limits, audit)
    counted = f"{'both' if len(limits) == 2 else f'all {len(limits)}'} tolerances together"
    brief = brief and len(limits) > 1
    if selection and selection.failure:
        message = selection.failure.message
        return message.replace(f"have {wanted}", f"meet {counted}", 1) if brief else message
    if not is_tested(points, selection):
        said = f"No tolerance was {'tested' if audit.passed is not None else 'set'}, so nothing is certified. "
        return said + f"The default choice{f' for {criteria}' * (not brief)} is point {place}."
    met = f"meets {counted}" if brief else f"meets {criteria} with {wanted}" if alike else f"has {wanted}"
    if tolerance.confidence is None:
        met = met if brief else f"has {wanted}{f' in {criteria}' * alike}"
        return f"Point {place} {met} as measured, with no guarantee for new data."
    kept = " It is the original model, which needs no repair." * points[place].original
    return f"Point {place} {met}, at {wording.level(tolerance.confidence, limits)} confidence.{kept}"


def front_finding(points: Sequence[Point], selection: Selection | None) -> str:
    if selection and selection.failure:
        return verdict(points, selection)
    point = points[featured(points, selection)]

    def figures(audit: Audit, named: bool) -> str:
        found, limits = [], wording.every_limit(audit, **stated(selection))
        if audit.has_labels:
            (words, style), value = headline(audit, point.costs)
            found.append(f"{'an' if words[0] in 'aA' else 'a'} {words} of " * named + style(value))
        for part, limit in limits:
            by = f" by {limit.comparison.attribute}" * (len(limits) > 1)
            found.append(f"a {limit.measure}{by} of " * named + wording.gap_style(part)(abs(limit.unfairness())))
        return series(found)

    measured = f"On {point.audit.rows:,} holdout rows it has {figures(point.audit, True)}"
    if point.audit is not point.change.before:
        measured += f", against {figures(point.change.before, False)} for {point.change.baseline}"
    return f"{verdict(points, selection)} {measured}."
