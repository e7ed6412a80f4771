"""From constraints and attributes, to the groups that each constraint compares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairfront.core.attributes import Attributes
from fairfront.core.coding import Values
from fairfront.core.columns import plain, spelling
from fairfront.core.constraints import Constraint, check_unknown_limits
from fairfront.core.grouping import GroupFormer, Grouping
from fairfront.core.groups import MERGED, Groups, Partition, name_of
from fairfront.core.pairs import Pairs
from fairfront.core.types import ColumnName, Label
from fairfront.errors import InputError, suggestion


@dataclass(frozen=True)
class Comparison:
    """A constraint, with the groups that the rows turned out to have."""

    constraint: Constraint
    partition: Partition
    part: int = 0
    """The partition's position among those of the policy."""
    offset: int = 0
    """Where its columns start among those of all the policy's partitions."""
    reference: Values | None = None
    favorable: Label | None = None

    @cached_property
    def reference_groups(self) -> np.ndarray | None:
        """For each group, the reference group of its stratum, or -1 where that has none."""
        if self.reference is None:
            return None
        found = np.flatnonzero([group.values == self.reference for group in self.partition.groups])
        of_stratum = np.full(len(self.partition.stratum_sizes), -1)
        of_stratum[self.partition.stratum[found]] = found
        return of_stratum[self.partition.stratum]

    @cached_property
    def pairs(self) -> Pairs:
        return Pairs(self.partition, self.reference_groups)

    @cached_property
    def shortfalls(self) -> Pairs:
        """As `pairs`, but a reference is not compared with the others in turn."""
        return Pairs(self.partition, self.reference_groups, both_ways=False)

    @cached_property
    def uncompared_strata(self) -> list[Label | None]:
        """The strata whose groups have nothing to be compared with: no other group, or no reference."""
        starts = self.partition.stratum_starts
        uncompared = self.partition.stratum_sizes < 2
        if self.reference_groups is not None:
            uncompared |= self.reference_groups[starts] < 0
        return [self.partition.groups[start].stratum for start in starts[uncompared]]

    @property
    def strata_without_reference(self) -> list[Label | None]:
        if self.reference_groups is None:
            return []
        starts = self.partition.stratum_starts
        return [self.partition.groups[start].stratum for start in starts[self.reference_groups[starts] < 0]]

    def strata(self) -> list[np.ndarray]:
        """For each estimator and stratum, the columns that are compared, among those of all the partitions."""
        starts = np.unique(self.partition.correlated.start)
        return np.split(self.offset + np.arange(self.partition.columns), starts[1:])

    def is_reference(self, column: np.ndarray) -> np.ndarray:
        """For columns as `strata` gives them."""
        group = (column - self.offset) % len(self.partition.groups)
        return (
            np.zeros(len(group), dtype=bool) if self.reference_groups is None else self.reference_groups[group] == group
        )

    @property
    def is_plain(self) -> bool:
        return self.constraint.on is None and self.constraint.within is None and self.reference is None

    @property
    def against(self) -> str:
        """The reference, as the end of a sentence."""
        return "" if self.reference is None else f" against {name_of(self.reference)}"

    @property
    def within(self) -> str:
        """The column of strata, as the end of a sentence."""
        return "" if self.partition.within is None else f" within {self.partition.within}"

    def describe(self) -> str:
        words, groups = self.constraint.words, self.partition.groups
        if not (self.is_plain and self.constraint.compares_groups):
            return f"{words} by {self.partition.attribute}{self.against}{self.within}"
        if len(groups) == 2:
            return f"{words} between {groups[0].name} and {groups[1].name}"
        return f"{words} among {len(groups)} groups"


class Policy(NamedTuple):
    """Constraints, read against some rows."""

    comparisons: list[Comparison]
    groups: tuple[Groups, ...]
    """One for each partition."""
    notes: list[str]
    has_small_groups: bool


def read_policy(
    constraints: Sequence[Constraint],
    attributes: Attributes,
    grouping: Grouping,
    rows: np.ndarray,
    persons: np.ndarray | None = None,
    favorable: Label | None = None,
) -> Policy:
    """`rows` says how many rows each row stands for, and is 0 for one with no weight."""
    if any(constraint.has_tolerance for constraint in constraints):  # otherwise, `select` may yet give all of them one
        check_unknown_limits(constraints)
    former = GroupFormer(attributes, grouping, rows, persons)
    not_protected = strata_only(constraints)
    parts: dict[tuple[tuple[ColumnName, ...], ColumnName | None], Groups] = {}
    comparisons = []
    for constraint in constraints:
        protected = (name for name in attributes if name != constraint.within and name not in not_protected)
        key = (constraint.columns or tuple(protected), constraint.within)
        if key not in parts:
            parts[key] = former.form(*key)
        part = list(parts).index(key)
        offset = sum(groups.partition.columns for groups in list(parts.values())[:part])
        comparison = Comparison(constraint, parts[key].partition, part, offset, favorable=favorable)
        comparisons.append(comparison if constraint.reference is None else _with_reference(comparison))
    return Policy(comparisons, tuple(parts.values()), list(dict.fromkeys(former.notes)), former.has_small_groups)


def strata_only(constraints: Sequence[Constraint]) -> list[ColumnName]:
    """The attributes that only form strata. They are not protected, so a model may read them."""
    protected = {name for constraint in constraints for name in constraint.columns}
    return [each.within for each in constraints if each.within is not None and each.within not in protected]


def _with_reference(comparison: Comparison) -> Comparison:
    given = comparison.constraint.reference
    wanted = tuple(map(plain, given if isinstance(given, tuple) else (given,)))
    groups = list(dict.fromkeys(group.values for group in comparison.partition.groups))
    name = name_of(wanted)
    # Each way of matching is looser than the last. An intersection may be given by its name in a table.
    found = (
        [group for group in groups if list(map(str, group)) == list(map(str, wanted))]
        or [group for group in groups if str(name_of(group)) == str(name)]
        or [group for group in groups if spelling(name_of(group)) == spelling(name)]
    )
    if len(found) != 1:
        hint = suggestion(name, list(map(name_of, groups)))
        if any(MERGED in group for group in groups) or comparison.partition.left_out:
            hint += " If it is under min_group_size, it was merged or left out."
        raise InputError(f"The reference {name!r} is not a group of {comparison.partition.attribute}. {hint}")
    comparison = replace(comparison, reference=found[0])
    if not len(comparison.pairs):
        raise InputError(
            f"The reference {name!r} shares no value of {comparison.constraint.within!r} with another group."
        )
    return comparison
