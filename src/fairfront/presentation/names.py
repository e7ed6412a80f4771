"""The user's own words for a page: its title and metadata, and names for outcomes and groups.

Groups and outcomes stay keys until a sentence or a table is written. `Names` then turns each key into words.
"""

import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, TypeAlias, TypedDict, runtime_checkable

from fairfront.auditing.drivers import score_unit
from fairfront.auditing.measurement import Measurement
from fairfront.auditing.period_order import are_segments
from fairfront.core.attributes import UNNAMED
from fairfront.core.coding import Values
from fairfront.core.groups import GroupKey, Partition
from fairfront.core.policy import Comparison
from fairfront.core.target import Binary, Classes, Target, position
from fairfront.core.types import ColumnName, Label
from fairfront.errors import InputError, listing, suggestion
from fairfront.presentation.table import Table

GroupNames: TypeAlias = Mapping[Label, str | Mapping[Label, str]]
"""Words for each value; or for a column, the words for each of its values."""


class FoundSection(NamedTuple):
    """What a page shows of the groups that a search found."""

    finding: str
    table: Table | None
    remarks: list[str]


@runtime_checkable
class HasFoundSection(Protocol):
    @property
    def section(self) -> FoundSection: ...


class PageOptions(TypedDict, total=False):
    """The keyword arguments that word a page. `ff.report` describes them."""

    title: str | None
    label: str | None
    outcome_names: Mapping[Label, str] | None
    group_names: GroupNames | None
    metadata: Mapping[str, object] | None
    found_groups: HasFoundSection | None


class ColumnValue(NamedTuple):
    """One value of one attribute. Both are text, so that a name given on the command line finds a number too."""

    column: str
    value: str

    @classmethod
    def of(cls, column: ColumnName, value: Label) -> "ColumnValue":
        return cls("group" if column == UNNAMED else str(column), str(value))


@dataclass(frozen=True)
class Names:
    """Words for outcomes and groups. Whatever has none is called by its own value."""

    classes: Mapping[int, str] = field(default_factory=dict)
    """By position among the target's classes."""
    values: Mapping[ColumnValue, str] = field(default_factory=dict)
    _partitions: dict[Partition, Partition] = field(default_factory=dict, init=False, repr=False)

    def target(self, target: Target) -> Target:
        """Return the target with its classes in words."""
        if not self.classes:
            return target
        classes = [self.classes.get(code, label) for code, label in enumerate(target.classes)]
        if isinstance(target, Binary):
            return Binary(classes, target.positive_code, target.assumed)
        return Classes(classes)

    def outcome(self, target: Target, label: Label | None) -> Label | None:
        if label is None or not self.classes:
            return label
        code, is_positive = target.favored(label)
        if isinstance(target, Binary):
            code = target.positive_code if is_positive else 1 - target.positive_code
        return self.classes.get(code, target.classes[code])

    def favorable(self, audit: Measurement) -> Label | None:
        return self.outcome(audit.target, audit.favorable)

    def positive(self, target: Target) -> Label | None:
        return self.target(target).pos_label

    def unit(self, target: Target, unit: str) -> str:
        """Return the unit of a score, which may be that of one class."""
        for code in self.classes:
            if score_unit(target, code) == unit:
                return score_unit(self.target(target), code)
        return unit

    def partition(self, partition: Partition) -> Partition:
        """Return the partition with the values of its keys in words."""
        if not self.values:
            return partition
        if partition not in self._partitions:
            groups = tuple(self._key(partition, key) for key in partition.groups)
            left_out = tuple(self._key(partition, key) for key in partition.left_out)
            self._partitions[partition] = replace(partition, groups=groups, left_out=left_out)
        return self._partitions[partition]

    def columns(self, partition: Partition) -> list[Label]:
        """Return the name of each of the partition's columns."""
        return self.partition(partition).column_names

    def comparison(self, comparison: Comparison) -> Comparison:
        """Return the comparison with its groups and its reference in words."""
        if not self.values:
            return comparison
        reference = comparison.reference
        if reference is not None:
            reference = self._values(comparison.partition.attributes, reference)
        return replace(comparison, partition=self.partition(comparison.partition), reference=reference)

    def describe(self, comparison: Comparison) -> str:
        return self.comparison(comparison).describe()

    def notes(self, target: Target) -> list[str]:
        """Say what each name stands for, so that the page can be traced to the data."""
        meanings = [f"{name!r} for the label {target.classes[code]!r}" for code, name in sorted(self.classes.items())]
        meanings += [f"{name!r} for {value!r} in {column}" for (column, value), name in self.values.items()]
        return [f"This page writes {'; '.join(meanings)}."] if meanings else []

    def _key(self, partition: Partition, key: GroupKey) -> GroupKey:
        stratum = None if key.stratum is None else self._value(partition.within, key.stratum)
        return GroupKey(self._values(partition.attributes, key.values), stratum)

    def _values(self, attributes: Sequence[ColumnName], values: Values) -> Values:
        return tuple(self._value(column, value) for column, value in zip(attributes, values))

    def _value(self, column: ColumnName, value: Label) -> Label:
        return self.values.get(ColumnValue.of(column, value), value)


def period_word(audit: Measurement) -> str:
    """Return what one value of `by=` is called. Both kinds are tested alike."""
    return "segment" if audit.periods and are_segments(audit.periods) else "period"


NO_NAMES = Names()


@dataclass(frozen=True)
class PageWording:
    """`PageOptions`, once they are checked."""

    title: str | None = None
    label: str | None = None
    outcome_names: Mapping[Label, str] | None = None
    group_names: GroupNames | None = None
    metadata: Mapping[str, object] | None = None
    found_groups: HasFoundSection | None = None

    def __post_init__(self) -> None:
        if self.found_groups is not None and not isinstance(self.found_groups, HasFoundSection):
            raise InputError("found_groups must be what find_groups returned.")
        for option in ("outcome_names", "group_names", "metadata"):
            given = getattr(self, option)
            if given is not None and not isinstance(given, Mapping):
                raise InputError(f"{option} must be a dict, not a {type(given).__name__}.")

    def names(self, *audits: Measurement) -> Names:
        """Match the names to these audits, and refuse one that fits nothing or would make two things alike."""
        target = audits[0].target
        known = column_values(*audits) if self.group_names else []
        names = Names(self._class_names(target), self._value_names(known))
        _check_distinct(names.target(target).classes, "outcome_names")
        if names.values:
            for partition in _partitions_of(audits):
                _check_distinct(names.columns(partition), "group_names")
        return names

    def _class_names(self, target: Target) -> dict[int, str]:
        if self.outcome_names and not target.classes:
            raise InputError("A regression has no outcomes to name. Say what is predicted with label= (--name-label).")
        names = {}
        for label, name in (self.outcome_names or {}).items():
            code = position(label, target.classes, "outcome_names (--name-outcome)")
            if str(name) != target.classes[code]:
                names[code] = str(name)
        return names

    def _value_names(self, known: list[ColumnValue]) -> dict[ColumnValue, str]:
        names = {}
        for key, given in (self.group_names or {}).items():
            if not isinstance(given, Mapping):
                names[_find(key, given, known)] = str(given)
                continue
            of_column = [each for each in known if each.column == str(key)]
            if not of_column:
                hint = suggestion(key, list(dict.fromkeys(each.column for each in known)))
                raise InputError(f"group_names has the column {key!r}, which forms no groups. {hint}")
            for value, name in given.items():
                names[_find(value, name, of_column)] = str(name)
        return names


def column_values(*audits: Measurement) -> list[ColumnValue]:
    """Return every value that forms a group or a stratum."""
    found: list[ColumnValue] = []
    for partition in _partitions_of(audits):
        for key in (*partition.groups, *partition.left_out):
            found += map(ColumnValue.of, partition.attributes, key.values)
            if key.stratum is not None:
                found.append(ColumnValue.of(partition.within, key.stratum))
    return list(dict.fromkeys(found))


def _partitions_of(audits: Iterable[Measurement]) -> list[Partition]:
    return [result.partition for audit in audits for result in audit.one_per_partition]


def _find(value: Label, name: str, among: list[ColumnValue]) -> ColumnValue:
    found = [each for each in among if each.value == str(value)]
    if not found:
        hint = suggestion(value, [each.value for each in among])
        raise InputError(f"group_names (--name-group) holds {value!r}, which is not a group. {hint}")
    if len(found) > 1:
        by_column = {found[0].column: {value: name}}
        option = shlex.quote(f"{found[0].column}:{value}={name}")
        raise InputError(
            f"{value!r} is a group of {listing([each.column for each in found])}. Say which you mean: "
            f"group_names={by_column} (--name-group {option})."
        )
    return found[0]


def _check_distinct(names: Iterable[Label], option: str) -> None:
    for name, uses in Counter(names).most_common(1):
        if uses > 1:
            raise InputError(f"{option} gives two of them the name {name!r}.")
