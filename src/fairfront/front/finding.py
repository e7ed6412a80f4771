"""The result in plain sentences."""

from typing import TYPE_CHECKING

import numpy as np

from fairfront.auditing.audit import Audit
from fairfront.core.constraints import CRITERIA

if TYPE_CHECKING:
    from fairfront.front.front import Front
    from fairfront.front.point import Point

RATE_NAMES = {
    "selection_rate": "selection rate",
    "tpr": "true-positive rate",
    "fpr": "false-positive rate",
    "precision": "precision",
    "accuracy": "accuracy",
}


def criterion_name(constraints: str) -> str:
    return constraints.replace("_", " ").replace(" positive", "-positive")


def point_name(point: "Point") -> str:
    if point.ray:
        fairness, accuracy = point.ray.reference
        return f"{point.method} ({fairness:g}, {accuracy:g}){'' if point.ray.reachable else ' out of reach'}"
    return f"{point.method} (original)" if point.original else point.method


def accuracy(audit: Audit) -> float:
    return float(np.trace(audit.tally.shares))


def featured(front: "Front") -> int:
    """The point to show first: the chosen one, or else the fairest useful one."""
    if front.selection and front.selection.chosen is not None:
        return front.selection.chosen
    from fairfront.front.selection import Tolerance, choose  # an audit's report needs none of it

    return choose(front, Tolerance()).chosen or 0


def front_finding(front: "Front") -> str:
    selection, place = front.selection, featured(front)
    if selection and selection.failure:
        return selection.failure.message
    audit, before = front[place].audit, front[place].change.before
    names = [str(group) for group in audit.groups]
    among = f"between {names[0]} and {names[1]}" if len(names) == 2 else f"among {len(names)} groups"
    criterion = f"{criterion_name(front.constraints)} {among}"
    by_ratio = selection is not None and selection.tolerance.min_ratio is not None

    def measured(of: Audit) -> float:
        return of.favorable_rates(selection.tolerance.favorable).ratio() if selection and by_ratio else of.gap().value

    figures = (
        f"On {audit.rows:,} holdout rows it has an accuracy of {accuracy(audit):.1%} "
        f"and a {'ratio' if by_ratio else 'gap'} of {measured(audit):.3f}"
    )
    if audit is not before:
        figures += f", against {accuracy(before):.1%} and {measured(before):.3f} for {baseline_name(front[place])}"
    if not selection or not selection.tolerance.is_set:
        return (
            f"No tolerance was set, so nothing is certified. "
            f"The default choice for {criterion} is point {place}. {figures}."
        )
    tolerance = selection.tolerance
    if tolerance.confidence is None:
        return (
            f"Point {place} has {tolerance.describe()} in {criterion} as measured, "
            f"with no guarantee for new data. {figures}."
        )
    return (
        f"Point {place} meets {criterion} with {tolerance.describe()}, "
        f"at {100 * tolerance.confidence:g}% confidence. {figures}."
    )


def baseline_name(point: "Point") -> str:
    return "the most accurate model trained with it" if point.ray else "the original model"


def audit_finding(audit: Audit) -> str:
    criterion, gap = criterion_name(audit.constraints), audit.gap()
    if np.isnan(gap.value):
        return f"The gap in {criterion} cannot be measured: fewer than two groups have the rows that it compares."
    pairs = np.nan_to_num(audit.cell_rates().pair_gaps(None), nan=-1)
    stratum, high, low = np.unravel_index(pairs.argmax(), pairs.shape)
    rates, rate = audit.cell_rates().value[stratum], RATE_NAMES[CRITERIA[audit.constraints][stratum]]
    chance = "It is too large to be chance." if gap.low > 0 else "It could be chance."
    return (
        f"The gap in {criterion} is {gap.value:.3f}: the {rate} is {rates[high]:.1%} for {audit.groups[high]} and "
        f"{rates[low]:.1%} for {audit.groups[low]}. With {100 * audit.confidence:g}% confidence, the true gap is from "
        f"{gap.low:.3f} to {gap.high:.3f}. {chance}"
    )
