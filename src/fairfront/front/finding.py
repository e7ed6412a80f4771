"""A front's result in plain sentences, and what its page shows."""

from collections.abc import Sequence
from typing import Any

from fairfront.auditing.audit import Audit
from fairfront.front.point import Point
from fairfront.front.selection import Selection, Tolerance, choose


def featured(points: Sequence[Point], selection: Selection | None) -> int:
    """The point to show first: the chosen one, or else the fairest useful one."""
    if selection and selection.chosen is not None:
        return selection.chosen
    return choose(points, Tolerance()).chosen or 0


def front_finding(points: Sequence[Point], selection: Selection | None) -> str:
    if selection and selection.failure:
        return selection.failure.message
    place, tolerance = featured(points, selection), selection.tolerance if selection else Tolerance()
    audit, change = points[place].audit, points[place].change
    among = "between {} and {}".format(*audit.groups) if len(audit.groups) == 2 else f"among {len(audit.groups)} groups"
    criterion, by_ratio = f"{audit.constraint.words} {among}", tolerance.min_ratio is not None

    def measured(of: Audit) -> float:
        return of.favorable_rates(tolerance.favorable).ratio() if by_ratio else of.gap().value

    accuracy = f"an accuracy of {audit.accuracy:.1%} and " if audit.has_labels else ""
    figures = (
        f"On {audit.rows:,} holdout rows it has {accuracy}a {'ratio' if by_ratio else 'gap'} of {measured(audit):.3f}"
    )
    if audit is not change.before:
        accuracy = f"{change.before.accuracy:.1%} and " if audit.has_labels else ""
        figures += f", against {accuracy}{measured(change.before):.3f} for {change.baseline}"
    wanted = tolerance.describe()
    if not tolerance.is_set:
        verdict = f"No tolerance was set, so nothing is certified. The default choice for {criterion} is point {place}"
    elif tolerance.confidence is None:
        verdict = f"Point {place} has {wanted} in {criterion} as measured, with no guarantee for new data"
    else:
        verdict = f"Point {place} meets {criterion} with {wanted}, at {100 * tolerance.confidence:g}% confidence"
    return f"{verdict}. {figures}."


def front_view(points: Sequence[Point], selection: Selection | None) -> dict[str, Any]:
    """As a plain record."""
    audits = {id(audit): audit.view() for point in points for audit in {point.audit, point.change.before}}
    tested = selection is not None and selection.tolerance.is_set
    return {
        "finding": front_finding(points, selection),
        "failed": bool(selection and selection.failure),
        "shown": featured(points, selection),
        "chosen": selection and selection.chosen,
        "tolerance": selection.tolerance.describe() if selection and tested else None,
        "confidence": selection and selection.tolerance.confidence,
        "tests": list(zip(selection.bounds, selection.verdicts)) if selection and tested else None,
        "criterion": points[0].audit.constraint.words,
        "objective": {"name": points[0].costs.name, "words": points[0].costs.describe()},
        "points": [_point_view(point, audits[id(point.audit)], audits[id(point.change.before)]) for point in points],
    }


def _point_view(point: Point, after: dict[str, Any], before: dict[str, Any]) -> dict[str, Any]:
    audit, change = point.audit, point.change
    gained, lost = change.moves.rows[0, :, 1:3].T.astype(int).tolist()
    if audit.favorable is not None and not audit.target.favors_positive(audit.favorable):
        gained, lost = lost, gained
    groups = zip(before["groups"], after["groups"], lost, gained)
    return {
        "name": point.name,
        "trivial": point.trivial,
        "favorable": audit.favorable,
        "baseline": change.baseline,
        "is_baseline": audit is change.before,
        "before": before,
        "after": after,
        "groups": [
            {"name": new["name"], "before": old, "after": new, "lost": a, "gained": b} for old, new, a, b in groups
        ],
        "reliance": change.reliance,
        "proxy_auc": change.proxy_auc,
        "validation": {
            "cost": point.validation_cost,
            "accuracy": point.validation.accuracy,
            "gap": point.validation_gap,
        },
    }
