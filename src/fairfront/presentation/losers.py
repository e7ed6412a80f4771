"""Who is worse off under a point than under the model that it is compared with."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairfront.auditing import page_tables, tables, wording
from fairfront.auditing.audit import Audit
from fairfront.auditing.measurement import Measurement
from fairfront.core.cells import LEAST_GROUP_ROWS
from fairfront.core.constraints import Constraint
from fairfront.core.groups import LEAST_LISTED
from fairfront.core.rates import RATES
from fairfront.core.target import Binary
from fairfront.front.point import Point
from fairfront.io.page import decimal, number, percent, series

MOST_NAMED = 2
"""Of each kind of loss, so that the decision fits one sheet. The tables after it have every group."""
NOTICEABLE = 0.005
"""A smaller change in a gap is lost in its rounding and its noise."""
_SHOWN_SHARE = 0.001
"""The last digit of a printed percentage."""


def own_groups(audit: Measurement) -> list[tuple[int, str]]:
    """Each group's place among those of all attributes, and its name. A second estimate is no group of people."""
    parts = [part.comparison for part in audit.one_per_attribute]
    return [
        (c.offset + place, f"{group} ({c.attribute})" if len(parts) > 1 else str(group))
        for c in parts
        for place, group in enumerate(c.own_groups)
    ]


def listed_groups(audit: Audit) -> list[tuple[int, str]]:
    """Those whose figures are not one person's own."""
    sizes = np.concatenate([part.moments.sizes[:-1] for part in audit.one_per_attribute])
    return [(place, name) for place, name in own_groups(audit) if sizes[place] >= LEAST_LISTED]


def moves(point: Point) -> np.ndarray | None:
    """Groups and then everyone, by those who gain and lose the favourable outcome, or else the positive decision."""
    audit, moved = point.audit, point.change.moves
    if moved is None or (audit.favorable is None and not isinstance(audit.target, Binary)):
        return None
    outcome, as_it_is = (0, True) if audit.favorable is None else audit.target.favored(audit.favorable)
    return moved.rows[outcome, :, 1:3].round().astype(int)[:, :: 1 if as_it_is else -1]


def outcome_words(audit: Measurement) -> str:
    return "a positive decision" if audit.favorable is None else f"the favourable outcome ({audit.favorable})"


def changes(point: Point) -> str:
    """How many decisions differ."""
    if point.audit is point.change.before:
        return f"This is {point.change.baseline.removesuffix(' with it')}, so nothing changes."
    if (moved := point.change.moves) is None:
        return ""
    count, rows = round(moved.rows[:, -1, 1:3].sum() / min(len(moved.rows), 2)), point.audit.rows
    said = f"Against {point.change.baseline}, {count:,} of {rows:,} holdout decisions change ({count / rows:.1%})."
    return said + " It gives nearly everyone the same decision, so its small gap means nothing." * point.trivial


def losses(point: Point, asked: dict[str, Any]) -> list[str]:
    """`asked` is the tolerance of the selection."""
    audit, before = point.audit, point.change.before
    if audit is before:
        return []
    old, new, groups = _by_group(before), _by_group(audit), dict(listed_groups(audit))
    large = [place for place in groups if new["size"][place] >= LEAST_GROUP_ROWS]

    def worse(column: str, sign: int, least: float, words: str, style: page_tables.Style) -> list[str]:
        if column not in new:
            return []
        harm = (sign * (new[column] - old[column]))[large]
        # A small group's figure moves further by chance, so it needs more to come first.
        worst = (harm * np.sqrt(new["size"]))[harm.index[harm > least]].sort_values(ascending=False).index
        each = [f"{groups[g]} from {style(old[column][g])} to {style(new[column][g])}" for g in worst]
        return [f"{words} for {_first(each, 'groups')}."] if each else []

    said = _worse_constraints(audit, before, asked) + _lost_outcomes(point, groups, new["size"])
    for sign, way in {-1: "falls", 1: "rises"}.items() if audit.favorable is None else []:
        said += worse("mean", sign, 0, f"The mean prediction {way}", number)
        said += worse(
            "selection_rate", sign, _SHOWN_SHARE, f"The share with the decision {audit.pos_label!r} {way}", percent
        )
    said += worse("accuracy", -1, _SHOWN_SHARE, "Accuracy falls", percent)
    said += worse("squared_error", 1, 0, "The mean squared error rises", number)
    said += worse("calibration_error", 1, NOTICEABLE, "The calibration error rises", decimal)
    return said + _wider_criteria(audit, before)


def _first(each: Sequence[str], kind: str) -> str:
    rest = len(each) - MOST_NAMED
    return series([*each[:MOST_NAMED], *[f"{rest} more {kind if rest > 1 else kind[:-1]}"] * (rest > 0)])


def _by_group(audit: Audit) -> pd.DataFrame:
    """One row for each group of every attribute. With several classes, accuracy is over all of them."""
    found = []
    for part in audit.one_per_attribute:
        table, sums = tables.figures(part), part.moments.sums
        if len(sums) > 1:
            labelled = sums[0] @ RATES["accuracy"].denominator
            right = sums.sum(axis=0) @ RATES["tpr"].numerator / np.where(labelled > 0, labelled, np.nan)
            table = pd.DataFrame({"size": part.moments.sizes, "accuracy": right})
        found.append(table.iloc[:-1])
    return pd.concat(found, ignore_index=True)


def _lost_outcomes(point: Point, groups: dict[int, str], sizes: pd.Series) -> list[str]:
    if point.audit.favorable is None or (moved := moves(point)) is None:
        return []
    outcome, net = outcome_words(point.audit), moved[:, 1] - moved[:, 0]
    losing = sorted((g for g in groups if net[g] > 0), key=lambda g: -net[g] / np.sqrt(max(sizes[g], 1)))
    about = "about " * point.audit.comparison.brackets
    said = [
        f"{groups[g]}: {about}{moved[g, 1]:,} lose {outcome} and {moved[g, 0]:,} gain it, out of {sizes[g]:,}."
        for g in losing[:MOST_NAMED]
    ]
    if rest := len(losing[MOST_NAMED:]):
        said[-1] += f" More lose it than gain it in {rest} other group{'s' * (rest > 1)} too."
    return said or [f"In no group do more people lose {outcome} than gain it."]


def _worse_constraints(audit: Audit, before: Audit, asked: dict[str, Any]) -> list[str]:
    each = []
    for (part, new), (_, old) in zip(wording.every_limit(audit, **asked), wording.every_limit(before, **asked)):
        if new.unfairness() > max(old.unfairness(), -1) + NOTICEABLE * new.unit:  # a ratio over 1 is no shortfall
            values = " to ".join(wording.gap_style(part)(abs(limit.unfairness())) for limit in (old, new))
            each.append(f"the {new.measure} in {new.comparison.describe()} goes from {values}")
    return [f"Less fair than before: {_first(each, 'constraints')}."] if each else []


def _wider_criteria(audit: Audit, before: Audit) -> list[str]:
    """Those that were not asked for, and whose gap after is too large to be chance."""
    # A ratio to a reference counts only shortfalls, so it does not hold the gap.
    held = [p for p in audit.parts if p.comparison.reference is None or p.constraint.min_ratio is None]
    asked, found = {(p.comparison.offset, p.constraint.criterion) for p in held}, []
    for (name, new), old in zip(tables.attributes(audit).items(), tables.attributes(before).values()):
        for criterion in (c for c in new.criteria if c in old.criteria and (new.comparison.offset, c) not in asked):
            unit = new.gap_unit(criterion)
            then, now, style = old.gap(criterion).value, new.gap(criterion), wording.gap_style(new, criterion)
            if now.low > 0 and now.value - then > NOTICEABLE * unit:
                words = f"{Constraint(criterion).words} by {name} from {style(then)} to {style(now.value)}"
                found.append(((then - now.value) / unit, words))
    each = [words for _, words in sorted(found)]
    return [f"Gaps that were not asked about widen: {_first(each, 'gaps')}."] if each else []
