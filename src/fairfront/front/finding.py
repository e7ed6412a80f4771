"""A front's result in plain sentences, and what its page shows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairfront.auditing import wording
from fairfront.auditing.audit import Audit
from fairfront.core.target import Binary
from fairfront.front.point import Point
from fairfront.front.quality import quality, shown
from fairfront.front.selection import Selection, Tolerance, choose, is_uniform


def featured(points: Sequence[Point], selection: Selection | None) -> int:
    """The point to show first: the chosen one, or else the fairest useful one."""
    if selection and selection.chosen is not None:
        return selection.chosen
    return choose(points, Tolerance(), binding=False).chosen or 0


def is_tested(points: Sequence[Point], selection: Selection | None) -> bool:
    return selection is not None and selection.tolerance.binds(points[0].audit.policy)


def front_finding(points: Sequence[Point], selection: Selection | None) -> str:
    if selection and selection.failure:
        return selection.failure.message
    place, tolerance = featured(points, selection), selection.tolerance if selection else Tolerance()
    point = points[place]
    audit, change, limits = point.audit, point.change, tolerance.limits(point.audit)
    criteria = " and ".join(part.comparison.describe() for part in audit.parts)

    def figures(of: Audit, named: bool) -> str:
        found = []
        if of.has_labels:
            name, value = next(iter(quality(of, point.costs).items()))
            words = f"{'an' if name[0] == 'a' else 'a'} {shown(name)[0]} of "
            found.append(words * named + format(value, shown(name)[1]))
        for limit in tolerance.limits(of):
            by = f" by {limit.comparison.attribute}" * (len(limits) > 1)
            found.append(f"a {limit.measure}{by} of " * named + f"{abs(limit.unfairness()):.3f}")
        return " and ".join(filter(None, [", ".join(found[:-1]), found[-1]]))

    measured = f"On {audit.rows:,} holdout rows it has {figures(audit, True)}"
    if audit is not change.before:
        measured += f", against {figures(change.before, False)} for {change.baseline}"
    wanted, alike = tolerance.describe(audit), is_uniform(limits) and len(limits) == len(audit)
    if not is_tested(points, selection):
        verdict = f"No tolerance was {'tested' if audit.passed is not None else 'set'}, so nothing is certified. "
        verdict += f"The default choice for {criteria} is point {place}"
    elif tolerance.confidence is None:
        verdict = f"Point {place} has {wanted}{f' in {criteria}' * alike} as measured, with no guarantee for new data"
    else:
        about = "approximately " * any(limit.rates.freedom is not None for limit in limits)
        verdict = f"Point {place} {f'meets {criteria} with' if alike else 'has'} {wanted}, "
        verdict += f"at {about}{100 * tolerance.confidence:g}% confidence"
    return f"{verdict}. {measured}."


def front_view(points: Sequence[Point], selection: Selection | None) -> dict[str, Any]:
    """As a plain record."""
    audits = {id(audit): wording.view(audit) for point in points for audit in {point.audit, point.change.before}}
    tested, first = is_tested(points, selection), points[0]
    name = next(iter(quality(first.audit, first.costs)))
    return {
        "finding": front_finding(points, selection),
        "failed": bool(selection and selection.failure),
        "shown": featured(points, selection),
        "chosen": selection and selection.chosen,
        "tolerance": selection.tolerance.describe(first.audit) if selection and tested else None,
        "confidence": selection and selection.tolerance.confidence,
        "tests": list(zip(selection.bounds, selection.verdicts)) if selection and tested else None,
        "criterion": criterion_words(first.audit),
        "objective": {"name": first.costs.name, "words": first.costs.describe()},
        "quality": {"words": shown(name)[0], "style": shown(name)[1]},
        "points": [_point_view(p, name, audits[id(p.audit)], audits[id(p.change.before)]) for p in points],
    }


def criterion_words(audit: Audit) -> str:
    return " and ".join(dict.fromkeys(constraint.words for constraint in audit.policy))


def _point_view(point: Point, measure: str, after: dict[str, Any], before: dict[str, Any]) -> dict[str, Any]:
    audit, change = point.audit, point.change
    moves = None if change.moves is None else change.moves.rows[..., 1:3].swapaxes(0, 1).round().astype(int)
    if moves is not None and isinstance(audit.target, Binary) and audit.favorable is not None:
        moves = moves if audit.target.favors_positive(audit.favorable) else moves[..., ::-1]
    attributes = []
    for old, new in zip(before["attributes"], after["attributes"]):
        own = np.r_[new["offset"] : new["offset"] + len(new["groups"]) // len(audit.moments.sums) - 1, -1]
        moved = [(None, None)] * len(own) if moves is None else moves[own].reshape(-1, 2).tolist()
        proxies = np.array([*change.proxy_auc, None])[own].repeat(len(audit.moments.sums))
        groups = [
            {"name": b["name"], "before": a, "after": b, "gained": gained, "lost": lost, "proxy_auc": proxy}
            for a, b, (gained, lost), proxy in zip(old["groups"], new["groups"], moved, proxies)
        ]
        attributes.append({"before": old, "after": new, "groups": groups})
    return {
        "name": point.name,
        "trivial": point.trivial,
        "favorable": audit.favorable,
        "baseline": change.baseline,
        "is_baseline": audit is change.before,
        "rows": audit.rows,
        "changed": None if moves is None else int(moves[-1].sum()) // min(moves.shape[1], 2),
        "gap": after["gap"],
        "quality": quality(audit, point.costs)[measure],
        "attributes": attributes,
        "reliance": change.reliance,
        "validation": {"cost": point.validation_cost, "gap": point.validation_gap},
    }
