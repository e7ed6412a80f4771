"""The user's own words for a page: its title and metadata, and names for outcomes and groups."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from fairfront.auditing.measurement import Measurement
from fairfront.core.constraints import Comparison
from fairfront.core.target import Binary, Classes, Target, position
from fairfront.errors import InputError, listing, suggestion

M = TypeVar("M", bound=Measurement)
Piece = tuple[str | None, str]
"""A part of a group's name, after the column that it is a value of. What joins two values has no column."""


@dataclass(frozen=True)
class Caption:
    """The options of `ff.report`."""

    title: Any = None
    label: Any = None
    outcome_names: Mapping[Any, Any] | None = None
    group_names: Mapping[Any, Any] | None = None
    metadata: Mapping[Any, Any] | None = None

    def __post_init__(self) -> None:
        for name in ("outcome_names", "group_names", "metadata"):
            if not isinstance(given := getattr(self, name), Mapping | None):
                raise InputError(f"{name} must be a dict, not a {type(given).__name__}.")

    def heading(self, title: str) -> dict[str, Any]:
        """With this title, unless the user has one."""
        facts = {str(key): str(value) for key, value in (self.metadata or {}).items()}
        return {"title": title if self.title is None else str(self.title), "metadata": facts}

    def names(self, *audits: Measurement) -> "Names":
        target, known = audits[0].target, values_of(*audits)
        return Names(target, self._classes(target), self._groups(known), known)

    def _classes(self, target: Target) -> list[Any]:
        classes = target.classes
        if self.outcome_names and not classes:
            raise InputError("A regression has no outcomes to name. Say what is predicted with label= (--name-label).")
        given = {
            position(key, classes, "outcome_names (--name-outcome)"): str(name)
            for key, name in (self.outcome_names or {}).items()
        }
        return _distinct([given.get(place, label) for place, label in enumerate(classes)], "outcome_names")

    def _groups(self, known: list[Piece]) -> dict[Piece, str]:
        names = {}
        for key, given in (self.group_names or {}).items():
            column, entries = (str(key), given) if isinstance(given, Mapping) else (None, {key: given})
            among = [piece for piece in known if column in (None, piece[0])]
            if not among:
                columns = list(dict.fromkeys(own for own, _ in known))
                raise InputError(
                    f"group_names has the column {key!r}, which forms no groups. {suggestion(key, columns)}"
                )
            for value, name in entries.items():
                found = [piece for piece in among if piece[1] == str(value)]
                if not found:
                    hint = suggestion(value, [text for _, text in among])
                    raise InputError(f"group_names (--name-group) holds {value!r}, which is not a group. {hint}")
                if len(found) > 1:
                    option = shlex.quote(f"{found[0][0]}:{value}={name}")
                    raise InputError(
                        f"{value!r} is a group of {listing([own for own, _ in found])}. Say which you mean: "
                        f"group_names={ {found[0][0]: {value: name}} } (--name-group {option})."
                    )
                names[found[0]] = str(name)
        return names


@dataclass(frozen=True)
class Names:
    """A page is written from renamed copies of its audits, so that every sentence and chart follows."""

    target: Target
    classes: list[Any]
    groups: dict[Piece, str]
    known: list[Piece]
    """All the values that form groups, named or not."""

    def outcome(self, label: Any) -> Any:
        if label is None or self.classes == self.target.classes:
            return label
        code, as_it_is = self.target.favored(label)
        if isinstance(self.target, Binary):
            code = self.target.positive_code if as_it_is else 1 - self.target.positive_code
        return self.classes[code]

    @property
    def named_target(self) -> Target:
        if self.classes == self.target.classes:
            return self.target
        if isinstance(self.target, Binary):
            return Binary(self.classes, self.target.positive_code, self.target.assumed)
        return Classes(self.classes)

    def unit(self, words: str) -> str:
        """Of a score, which may name a label."""
        for label, name in zip(self.target.classes, self.classes):
            if f"{words} ".startswith(start := f"log-odds of {label!r} "):
                return f"log-odds of {name!r} {words[len(start) :]}".strip()
        return words

    def group(self, comparison: Comparison, group: Any) -> Any:
        pieces = _pieces(comparison, group)
        return "".join(self.groups.get(p, p[1]) for p in pieces) if self.groups.keys() & pieces else group

    def any_group(self, group: Any) -> str:
        """Of a table that does not say which columns formed it. A value that two of them hold stays as it is."""

        def name(value: str) -> str:
            found = [piece for piece in self.known if piece[1] == value]
            return self.groups.get(found[0], value) if len(found) == 1 else value

        return " & ".join(map(name, str(group).split(" & ")))

    def audit(self, audit: M, favorable: Any = None) -> M:
        """`favorable` is one that was named after the audit was made."""
        favorable = audit.favorable if favorable is None else favorable
        comparison, left_out = audit.comparison, audit.left_out
        if (reference := comparison.constraint.reference) is not None:
            alone = replace(comparison, constraint=replace(comparison.constraint, within=None))
            reference = self.group(alone, comparison.reference_name)
        named = replace(
            comparison,
            constraint=replace(comparison.constraint, reference=reference),
            groups=_distinct([self.group(comparison, group) for group in comparison.groups], "group_names"),
            favorable=self.outcome(favorable),
        )
        return replace(
            audit,
            target=self.named_target,
            comparison=named,
            left_out=left_out and ([self.group(comparison, group) for group in left_out[0]], left_out[1]),
            others=tuple(self.audit(part, favorable) for part in audit.others),
            periods={name: self.audit(period, favorable) for name, period in audit.periods.items()},
        )

    def notes(self) -> list[str]:
        """What each name stands for, so that the page can be traced to the data."""
        outcomes = zip(self.target.classes, self.classes)
        pairs = [f"{name!r} for the label {label!r}" for label, name in outcomes if name != label]
        pairs += [f"{name!r} for {value!r} in {column}" for (column, value), name in self.groups.items()]
        return [f"This page writes {'; '.join(pairs)}."] if pairs else []


def values_of(*audits: Measurement) -> list[Piece]:
    """Each column and value that forms a group."""
    parts = (part for audit in audits for part in audit.parts)
    groups = ((p.comparison, group) for p in parts for group in [*p.groups, *(p.left_out[0] if p.left_out else [])])
    return list(dict.fromkeys(piece for group in groups for piece in _pieces(*group) if piece[0] is not None))


def _pieces(comparison: Comparison, group: Any) -> list[Piece]:
    text, end = str(group), []
    if (within := comparison.constraint.within) is not None:
        text, joint, stratum = text.rpartition(" in ")
        end = [(None, joint), (str(within), stratum)]
    elif comparison.brackets and text.endswith(" (slope)"):
        text, end = text.removesuffix(" (slope)"), [(None, " (slope)")]
    columns, values = comparison.attribute.split(" & "), text.split(" & ")
    if len(columns) != len(values):
        return [(comparison.attribute, text), *end]
    return [piece for pair in zip(columns, values) for piece in ((None, " & "), pair)][1:] + end


def _distinct(names: list[Any], option: str) -> list[Any]:
    if len(set(names)) < len(names):
        raise InputError(f"{option} gives two of them the name {next(n for n in names if names.count(n) > 1)!r}.")
    return names
