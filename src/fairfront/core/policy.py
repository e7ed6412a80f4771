"""From constraints and the group columns, to the groups that each constraint compares."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairfront.core.columns import plain, spelling
from fairfront.core.constraints import Comparison, Constraint
from fairfront.core.group_columns import GroupColumns
from fairfront.core.groups import Grouping, Groups, group_table
from fairfront.errors import InputError, check_choice, suggestion


def read_policy(
    constraints: Sequence[Constraint],
    grouping: Grouping,
    sensitive_features: Any,
    present: np.ndarray,
    clusters: np.ndarray | None = None,
    favorable: Any = None,
) -> tuple[list[Groups], list[Comparison], list[str]]:
    """Each constraint's groups and comparison, and notes. Constraints on one attribute share its groups."""
    table = group_table(sensitive_features)
    strata_only = legitimate_columns(constraints)
    attributes: dict[Any, tuple[Groups, Comparison]] = {}
    notes: list[str] = []
    comparisons, offset = [], 0
    for constraint in constraints:
        columns = constraint.columns or [
            name for name in table.columns if name not in {constraint.within, *strata_only}
        ]
        if (key := (tuple(columns), constraint.within)) not in attributes:
            groups, comparison, more = _attribute(constraint, columns, grouping, sensitive_features, present, clusters)
            attributes[key], notes = (groups, replace(comparison, offset=offset)), notes + more
            offset += len(groups.names)
        comparisons.append((key, replace(attributes[key][1], constraint=constraint, favorable=favorable)))
    return (
        [attributes[key][0] for key, _ in comparisons],
        [_with_reference(comparison, attributes[key][0]) for key, comparison in comparisons],
        list(dict.fromkeys(notes)),
    )


def legitimate_columns(constraints: Sequence[Constraint]) -> list[Any]:
    """The group columns that only form strata. They are no protected attribute, so a model may read them."""
    named = {name for constraint in constraints for name in constraint.columns or []}
    return [c.within for c in constraints if c.within is not None and c.within not in named]


def joined(groups: Sequence[Groups], comparisons: Sequence[Comparison]) -> Groups:
    """All the attributes' groups side by side. They overlap, so their number is a sum and not a product."""
    parts = {comparison.offset: (own, comparison) for own, comparison in zip(groups, comparisons)}.values()
    if len(parts) == 1:
        return groups[0]
    pattern = np.zeros(len(groups[0].pattern), dtype=np.intp)
    for own, _ in parts:
        pattern = pd.factorize(pattern * len(own.members) + own.pattern, sort=True)[0]
    example = np.zeros(pattern.max() + 1, dtype=np.intp)
    example[pattern] = np.arange(len(pattern))
    names = [f"{comparison.attribute}: {name}" for own, comparison in parts for name in own.names]
    return Groups(names, np.hstack([own.members[own.pattern[example]] for own, _ in parts]), pattern)


def groups_of(comparison: Comparison, everyone: Groups) -> Groups:
    """The inverse of `joined`. Groups that were left out are forgotten, as a saved front must not name them."""
    own = slice(comparison.offset, comparison.offset + len(comparison.groups))
    return replace(everyone, names=comparison.groups, members=everyone.members[:, own], left_out=None)


def _attribute(
    constraint: Constraint,
    columns: list[Any],
    grouping: Grouping,
    sensitive_features: Any,
    present: np.ndarray,
    clusters: np.ndarray | None,
) -> tuple[Groups, Comparison, list[str]]:
    table, within = group_table(sensitive_features), constraint.within
    if isinstance(sensitive_features, GroupColumns):
        if constraint.on is not None or within is not None:
            raise InputError(
                f"The columns of {type(sensitive_features).__name__} are groups, so on= and within= have none to name."
            )
        groups, notes = grouping.read(sensitive_features, present, clusters)
        places = np.arange(len(groups.names)).reshape(1 if groups.chances is None else 2, -1).tolist()
        return groups, Comparison(constraint, "group", groups.names, places, brackets=len(places) > 1), notes
    for name in [*columns, *[within] * (within is not None)]:
        check_choice("column of sensitive_features", name, table.columns)
    if not columns or within in columns:
        raise InputError(f"{within!r} cannot be both the attribute and the column within which it is compared.")
    groups, notes = grouping.of_columns(table, columns).read(table[columns], present, clusters)
    attribute = " & ".join(map(str, columns)).replace("sensitive_features", "group")
    if within is None:
        return groups, Comparison(constraint, attribute, groups.names, [list(range(len(groups.names)))]), notes
    strata = grouping.of_columns(table, [within]).intersections(table[[within]])
    pattern, pairs = pd.factorize(strata.pattern * len(groups.members) + groups.pattern, sort=True)
    inside = strata.members[pairs // len(groups.members), :, None] & groups.members[pairs % len(groups.members), None]
    sizes = np.tensordot(np.bincount(pattern, present, len(pairs)), inside, 1)
    kept = (sizes > 0) & (sizes >= grouping.least_rows(present))
    kept &= kept.sum(axis=1, keepdims=True) > 1
    if not kept.any():
        raise InputError(f"No value of {within!r} has two groups of {attribute} to compare.")
    if left := int(sizes[~kept].sum()):
        notes = [*notes, f"Within {within}, {left:,} rows have too small a group, or no other to be compared with."]
    names = [f"{groups.names[group]} in {strata.names[stratum]}" for stratum, group in zip(*np.nonzero(kept))]
    places = np.where(kept, np.cumsum(kept).reshape(kept.shape) - 1, -1)[kept.any(axis=1)].tolist()
    return (
        Groups(names, inside[:, kept], pattern, plain_names=groups.names),
        Comparison(constraint, attribute, names, places),
        notes,
    )


def _with_reference(comparison: Comparison, groups: Groups) -> Comparison:
    wanted = comparison.constraint.reference
    if wanted is None:
        return comparison
    names = (groups.plain_names or groups.names)[: len(comparison.places[0])]
    wanted = " & ".join(str(plain(part)) for part in wanted) if isinstance(wanted, tuple) else plain(wanted)
    found = [k for k, name in enumerate(names) if str(name) == str(wanted)]
    found = found or [k for k, name in enumerate(names) if spelling(name) == spelling(wanted)]
    if len(found) != 1:
        raise InputError(
            f"The reference {wanted!r} is not a group of {comparison.attribute}. {suggestion(wanted, names)}"
        )
    comparison = replace(comparison, reference=found[0])
    if not comparison.pairs.any():
        raise InputError(
            f"The reference {wanted!r} shares no value of {comparison.constraint.within!r} with another group."
        )
    return comparison
