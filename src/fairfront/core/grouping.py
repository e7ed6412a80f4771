"""Forming the groups that a constraint compares: intersections, small groups, and strata."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from fairfront.core.attributes import Attributes, CellRules, Chances, Labels, Memberships, check_group_count
from fairfront.core.calibration import check_calibrated_in_parts
from fairfront.core.coding import Coding, Values
from fairfront.core.columns import plain, spelling
from fairfront.core.findings import Statement, Statements
from fairfront.core.groups import MERGED, GroupKey, Groups, Partition, name_of
from fairfront.core.pools import gram_of
from fairfront.core.types import ColumnName, Json, Label
from fairfront.errors import InputError, check_choice, check_count, listing

Bins: TypeAlias = Sequence[float] | Mapping[ColumnName, Sequence[float]]
Unknown: TypeAlias = Label | Sequence[Label]

SMALL_GROUP_REMEDY = (
    "To merge small groups, set or raise min_group_size= (--min-group-size). With "
    'small_groups="drop" (--small-groups drop), they are left out instead.'
)
LEAST_NAMED = 11
"""The name of a group with fewer persons may be one person's own answer. Health statistics hide such cells too."""
LEAST_LISTED = 3
"""A hiring audit lists the categories that it leaves out. The answers of one or two persons are pooled."""
WEIGHTLESS_GROUPS = "At least one group had only rows of weight 0, and so no comparison."
TWO_ESTIMATES = (
    "Groups are known as chances, so each rate has two estimates: a weighted mean, and the one marked slope. The "
    "truth lies between them if the chances are calibrated, and outcomes lean towards a group both where the chance "
    "is the same and, with its chance, where the group is the same (Elzayn et al., 2023)."
)


@dataclass(frozen=True)
class Grouping:
    """The user's options for forming groups."""

    bins: Bins | None = None
    min_group_size: float | None = None
    small_groups: str = "merge"
    unknown: Unknown | None = None
    """The values that mean no group."""
    calibrated_within: bool = False
    named: frozenset[GroupKey] = frozenset()
    """A front's own groups, which new rows keep apart however few they have."""

    def __post_init__(self) -> None:
        each = self.bins.values() if isinstance(self.bins, Mapping) else [self.bins]
        if self.bins is not None and any(map(np.isscalar, each)):
            raise InputError("bins takes a list of edges, such as bins=[25, 60], and not one number.")

    def record(self) -> Json:
        """The user's options, as plain values."""
        bins: dict[ColumnName, list[float]] | list[float] | None = None
        if isinstance(self.bins, Mapping):
            bins = {plain(name): list(map(float, edges)) for name, edges in self.bins.items()}
        elif self.bins is not None:
            bins = list(map(float, self.bins))
        least = None if self.min_group_size is None else plain(self.min_group_size)
        sizes = {"min_group_size": least, "small_groups": self.small_groups}
        return {"bins": bins, "unknown": sorted(self.unknown_spellings) or None} | sizes

    def under(self, stated: Statements) -> "Grouping":
        return replace(self, calibrated_within=Statement.CALIBRATED_WITHIN in stated)

    def rules(self, attributes: Attributes) -> dict[ColumnName, CellRules]:
        """How each attribute's cells are read."""
        bins = self._bins_by_attribute(attributes)
        return {name: CellRules(self.unknown_spellings, bins.get(name)) for name in attributes}

    @property
    def unknown_spellings(self) -> frozenset[str]:
        if self.unknown is None:
            return frozenset()
        values = [self.unknown] if isinstance(self.unknown, Label | np.generic) else self.unknown
        return frozenset(spelling(plain(value)) for value in values)

    def least_rows(self, all_rows: float) -> float:
        """The size under which a group is small. A `min_group_size` under 1 is a share of all the rows."""
        check_choice("small_groups", self.small_groups, ["merge", "drop"])
        if self.min_group_size is None:
            if self.small_groups == "drop":
                raise InputError(
                    'small_groups="drop" needs min_group_size= (--min-group-size), to say which are small.'
                )
            return 0
        size = plain(self.min_group_size)
        if isinstance(size, float) and 0 < size < 1:
            return size * all_rows
        check_count("min_group_size", size)
        return float(size)

    def _bins_by_attribute(self, attributes: Attributes) -> Mapping[ColumnName, Sequence[float]]:
        if self.bins is None:
            return {}
        if isinstance(self.bins, Mapping):
            for name in self.bins:
                check_choice("column in bins", name, attributes)
            return self.bins
        numeric = [
            name
            for name, attribute in attributes.items()
            if isinstance(attribute, Labels) and pd.api.types.is_numeric_dtype(attribute.column)
        ]
        if len(attributes) > 1 and len(numeric) != 1:
            raise InputError('Say which group column the bins are for: bins={"age": [25, 60]}.')
        return {(numeric or list(attributes))[0]: self.bins}


class GroupFormer:
    """Forms the groups of one set of rows, and collects notes on them.

    Args:
        rows: How many rows each row stands for. It is 0 for a row with no weight.
        persons: How much of a person each row is, if not a whole one.
    """

    def __init__(self, attributes: Attributes, grouping: Grouping, rows: np.ndarray, persons: np.ndarray | None):
        self.attributes = attributes
        self.rules = grouping.rules(attributes)
        self.rows = rows
        self.persons = persons
        self.least = grouping.least_rows(float(rows.sum()))
        self.merges = grouping.small_groups == "merge"
        self.calibrated_within = grouping.calibrated_within
        self.named = grouping.named
        self.named_values = {group.values for group in grouping.named}
        self.notes: list[str] = []
        self.has_small_groups = False
        """Whether any was merged or left out for its size."""

    def form(self, on: tuple[ColumnName, ...], within: ColumnName | None) -> Groups:
        """The intersections of the attributes in `on`, inside each value of `within`."""
        self._check_names(on, within)
        chances, chance_place = self._chances(on)
        sure, left_out = self._without_small(self._intersections(on))
        if chances is None:
            self._check_two(sure.groups)
        partition = Partition(on, within, tuple(map(GroupKey, sure.groups)))
        if within is not None:
            sure, keys = self._in_strata(sure, within, alone_is_enough=chances is not None)
            partition, left_out = replace(partition, groups=keys), None
        groups = Groups(partition, sure.patterns, sure.pattern)
        if chances is not None:
            others = [name for name in (*on, within) if name is not None and name != on[chance_place]]
            if others and not self.calibrated_within:
                row, part = sure.patterns.pairs(sure.pattern)
                check_calibrated_in_parts(chances.table, self.rows, row, part, listing(others), chances.pooled)
            groups = self._shared_out(groups, chances, chance_place)
        elif left_out is not None:
            partition = replace(partition, left_out=tuple(map(GroupKey, left_out.groups)))
            groups = replace(groups, partition=partition, left_out=left_out.patterns)
        if groups.partition.stratum_sizes.max(initial=0) < 2:
            raise InputError(f"No value of {within!r} has two groups of {partition.attribute} to compare.")
        return groups

    def _check_names(self, on: tuple[ColumnName, ...], within: ColumnName | None) -> None:
        for name in on if within is None else (*on, within):
            if name not in self.attributes and not all(isinstance(a, Labels) for a in self.attributes.values()):
                raise InputError(
                    f"sensitive_features has no attribute {name!r}. The columns of Memberships and Probabilities are "
                    'groups, so to use on= or within=, name each attribute: {"race": ff.Probabilities(t), "sex": sex}.'
                )
            check_choice("column of sensitive_features", name, self.attributes)
        if not on or within in on:
            raise InputError(f"{within!r} cannot be both the attribute and the column within which it is compared.")
        if within is not None and not isinstance(self.attributes[within], Labels):
            raise InputError(
                f"A row is in one stratum, so within= needs a column of labels, and {within!r} is "
                f"{type(self.attributes[within]).__name__}. To compare its intersections, add it to on=."
            )

    def _check_two(self, groups: Sequence[Values]) -> None:
        if len(groups) < 2:
            found = f"one group only, {name_of(groups[0])!r}" if groups else "no groups"
            raise InputError(" ".join([f"The rows have {found}, and a gap needs at least two.", *self.notes]))

    def _intersections(self, on: tuple[ColumnName, ...]) -> Coding:
        """Those that some row is in."""
        whole = None
        for name in on:
            coding = self.attributes[name].coding(self.rules[name])
            if isinstance(self.attributes[name], Memberships):
                empty = [name_of(group) for group, size in zip(coding.groups, coding.sizes(self.rows)) if not size]
                if empty:
                    self.notes.append(f"No row belongs to {listing(empty)}.")
            elif ((coding.sizes(self.rows) == 0) & (coding.sizes(None) > 0)).any():
                self.notes.append(WEIGHTLESS_GROUPS)
            whole = coding if whole is None else whole.crossed(coding)[0]
            check_group_count(len(whole.groups))
        assert whole is not None
        return whole.keeping(whole.sizes(self.rows) > 0)

    def _without_small(self, coding: Coding) -> tuple[Coding, Coding | None]:
        """The groups after merging or leaving out the small ones, and those that were left out."""
        sizes = coding.sizes(self.rows)
        small = (sizes < self.least) & np.array([group not in self.named_values for group in coding.groups], dtype=bool)
        if not small.any() or coding.groups == [()]:
            return coding, None
        persons = sizes if self.persons is None else coding.sizes(self.persons)
        self._note_small(coding.groups, small, persons)
        if self.merges:
            return _pooled(coding, kept=~small, pooled=small), None
        listed = small & (persons.round() >= LEAST_LISTED)
        return coding.keeping(~small), _pooled(coding, kept=listed, pooled=small & ~listed)

    def _note_small(self, groups: Sequence[Values], small: np.ndarray, persons: np.ndarray) -> None:
        self.has_small_groups = True
        named = small & (persons.round() >= LEAST_NAMED)
        shown = []
        if named.any():
            shown.append(listing(name_of(groups[group]) for group in np.flatnonzero(named).tolist()))
        if unnamed := np.count_nonzero(small & ~named):
            shown.append(f"{unnamed:,} of under {LEAST_NAMED} persons")
        fate = f"merged into {MERGED!r}" if self.merges else "left out of every gap"
        self.notes.append(f"Groups under {np.ceil(self.least):,.0f} rows are {fate}: {' and '.join(shown)}.")

    def _in_strata(
        self, coding: Coding, within: ColumnName, alone_is_enough: bool
    ) -> tuple[Coding, tuple[GroupKey, ...]]:
        """Each group inside each stratum, where the small ones are merged or left out again.

        `alone_is_enough` says that a sure group will be shared out by probabilities, so one can be compared.
        """
        strata = self.attributes[within].coding(replace(self.rules[within], unknown=frozenset()))
        cells, stratum, group = strata.crossed(coding)
        sizes = cells.sizes(self.rows)
        is_ungrouped = (strata.sizes(self.rows) > 0) & (np.bincount(stratum, sizes, len(strata.groups)) == 0)
        if is_ungrouped.any():
            empty = listing(strata.groups[place][0] for place in np.flatnonzero(is_ungrouped).tolist())
            self.notes.append(f"Where {within} is {empty}, no row is in a group, so nothing is compared there.")
        small = (sizes > 0) & (sizes < self.least)
        if self.named:
            cell_keys = (GroupKey(coding.groups[own], strata.groups[place][0]) for own, place in zip(group, stratum))
            small &= [key not in self.named for key in cell_keys]
        self.has_small_groups |= bool(small.any())
        kept = sizes > 0
        names = list(coding.groups)
        least = f"{np.ceil(self.least):,.0f}"
        if self.merges and small.any() and names != [()]:
            merged = (MERGED,) * len(names[0])
            if merged not in names:
                names.append(merged)
            group = np.where(small, names.index(merged), group)
            self.notes.append(f"Within each {within}, groups under {least} rows are merged into {MERGED!r}.")
        elif not self.merges and self.least:
            kept &= ~small
            if not alone_is_enough:
                kept &= np.bincount(stratum, kept)[stratum] > 1
            in_dropped = cells.patterns.members @ ~kept > 0  # a row may be in several groups
            if left := int(self.rows @ in_dropped[cells.pattern]):
                self.notes.append(
                    f"Within {within}, {left:,} rows are left out: their group has under {least} rows there, or no "
                    "other has as many."
                )
        codes, new_cell = np.unique((stratum * len(names) + group)[kept], return_inverse=True)
        renumbered = np.full(len(kept), -1)
        renumbered[kept] = new_cell
        keys = tuple(GroupKey(names[code % len(names)], strata.groups[code // len(names)][0]) for code in codes)
        return cells.regrouped(renumbered, [key.values for key in keys]), keys

    def _chances(self, on: tuple[ColumnName, ...]) -> tuple[Chances | None, int]:
        """Those of the attribute that is known only as probabilities, if there is one, and its position in `on`."""
        each = {place: self.attributes[name].chances(self.rules[name]) for place, name in enumerate(on)}
        found = {place: chances for place, chances in each.items() if chances is not None}
        if not found:
            return None, 0
        if len(found) > 1:
            raise InputError(
                f"{listing(on[place] for place in found)} are each known only as probabilities, which do not give "
                "those of their intersections. Give each a constraint of its own, with on=."
            )
        ((place, chances),) = found.items()
        chances = self._without_small_chances(chances)
        self._check_two([(group,) for group in chances.groups])
        gram = gram_of(chances.table, self.rows, chances.pooled)
        if np.linalg.matrix_rank(gram, hermitian=True, rtol=1e-9) < len(gram):
            raise InputError(
                "The probabilities cannot tell the groups apart: a column is constant, or follows from others. Leave "
                "such a column out. If every row sums to the same share, divide the table by that share."
            )
        self.notes.append(TWO_ESTIMATES)
        return chances, place

    def _without_small_chances(self, chances: Chances) -> Chances:
        """A group's size is its expected one. The groups that are merged or left out share one column."""
        sizes = self.rows @ chances.table[:, : len(chances.groups)]
        named = {value for values in self.named_values for value in values}
        small = (sizes < self.least) & [group not in named for group in chances.groups]
        if not small.any():
            return chances
        self._note_small([(group,) for group in chances.groups], small, np.full(len(small), LEAST_NAMED))
        groups = [group for group, is_small in zip(chances.groups, small) if not is_small]
        has_rows = bool(sizes[small].any())
        if self.merges and has_rows:
            groups.append(MERGED)

        def regrouped(table: np.ndarray) -> np.ndarray:
            own, other = np.hsplit(table, [len(chances.groups)])
            together = [own[:, small].sum(axis=1)] if has_rows else []
            return np.column_stack([own[:, ~small], *together, other])

        pooled = chances.pooled and chances.pooled._replace(basis=regrouped(chances.pooled.basis))
        return Chances(groups, regrouped(chances.table), int(has_rows and not self.merges), pooled)

    def _shared_out(self, sure: Groups, chances: Chances, place: int) -> Groups:
        """Each sure group becomes one group for each probability that its rows have."""
        expected = np.column_stack([sure.sizes(self.rows * column) for column in chances.table.T])
        sure_group, chance = np.nonzero(expected[:, : len(chances.groups)])
        if place == 0:
            order = np.lexsort((sure_group, chance, sure.partition.stratum[sure_group]))
            sure_group, chance = sure_group[order], chance[order]
        keys = []
        for key, own in zip((sure.partition.groups[group] for group in sure_group), chance):
            keys.append(key._replace(values=(*key.values[:place], chances.groups[own], *key.values[place:])))
        group_of = np.full(expected.shape, -1)
        group_of[sure_group, chance] = np.arange(len(keys))
        partition = replace(sure.partition, groups=tuple(keys), estimated=True)
        return replace(
            sure,
            partition=partition,
            chances=chances.table,
            group_of=group_of,
            known_chances=len(chances.groups) + chances.left_out,
            pooled=chances.pooled,
        )


def shares_of_persons(rows: np.ndarray, clusters: np.ndarray | None) -> np.ndarray | None:
    """How much of its cluster each row is."""
    return None if clusters is None else rows / np.bincount(clusters, rows).clip(min=1)[clusters]


def _pooled(coding: Coding, kept: np.ndarray, pooled: np.ndarray) -> Coding:
    """The groups that are `kept`, and then the `pooled` ones as one."""
    groups = [group for group, keep in zip(coding.groups, kept) if keep]
    new_group = np.select([kept, pooled], [np.cumsum(kept) - 1, len(groups)], -1)
    if pooled.any():
        groups.append((MERGED,) * len(coding.groups[0]))
    return coding.regrouped(new_group, groups)
