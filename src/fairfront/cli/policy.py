"""What is asked for: the constraints and settings of a policy file, or of the options that stand for one."""

import tomllib
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

from fairfront.cli.arguments import separated
from fairfront.cli.options import Columns, Searching, Wanted
from fairfront.core.constraints import Constraint
from fairfront.errors import InputError, check_choice, listing

Options = TypeVar("Options", Columns, Searching, Wanted)


def _word(value: Any) -> str:
    if not isinstance(value, str | int | float):
        raise TypeError("one word or number")
    return str(value)


def _words(value: Any) -> list[str]:
    return [_word(item) for item in value] if isinstance(value, list) else [_word(value)]


def _number(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError("a number, without quotes")
    return value


def _bins(value: Any) -> list[str]:
    if not isinstance(value, dict) or not all(isinstance(edges, list) for edges in value.values()):
        raise TypeError("edges by column, such as bins = { age = [40] }")
    return [f"{column}={','.join(str(_number(edge)) for edge in edges)}" for column, edges in value.items()]


def _word_or_words(value: Any) -> str | list[str]:
    return _words(value) if isinstance(value, list) else _word(value)


# How each key is read. A setting becomes what its option would hold.
SETTINGS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(["label", "task", "favorable", "confidence", "weight", "cluster", "small_groups"], _word),
    **dict.fromkeys(["label_threshold", "favorable_rate", "min_group_size"], _number),
    **dict.fromkeys(["positive", "unknown", "drop_label"], _words),
    "bins": _bins,
}
_FIELDS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(["criterion", "within"], _word),
    **dict.fromkeys(["on", "reference"], _word_or_words),
    **dict.fromkeys(["max_gap", "min_ratio"], _number),
}


def read_policy_file(path: Path) -> tuple[list[Constraint], dict[str, Any]]:
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        tables = settings.pop("constraint", None)
        if strays := [key for key in settings if key in _FIELDS]:
            raise InputError(f"{listing(strays)} must stand in a [[constraint]] table.")
        settings = _read(settings, SETTINGS, also=["constraint"])
        if not tables or not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise InputError("Each constraint needs a table that starts with [[constraint]], in double brackets.")
        return [_constraint(table) for table in tables], settings
    except ValueError as error:  # ours, or that of the text's encoding or syntax
        raise InputError(f"In the policy {path}: {error}") from error


def _constraint(table: dict[str, Any]) -> Constraint:
    if strays := [key for key in table if key in SETTINGS]:
        raise InputError(f"{listing(strays)} must stand at the top, above the first [[constraint]].")
    stated = _read(table, _FIELDS)
    if "criterion" not in stated:
        raise InputError('Each constraint needs a criterion, such as criterion = "demographic_parity".')
    return Constraint(**stated)


def _read(table: dict[str, Any], readers: dict[str, Callable[[Any], Any]], also: Sequence[str] = ()) -> dict[str, Any]:
    values = {}
    for key, value in table.items():
        check_choice("key", key, [*readers, *also])
        try:
            values[key] = readers[key](value)
        except TypeError as wanted:
            raise InputError(f"{key} takes {wanted}, not {value!r}.") from None
    return values


def settled(options: Options, policy: Path | None) -> Options:
    """A group of options, with those that the policy states."""
    settings = read_policy_file(policy)[1] if policy else {}
    own = {field.name: settings[field.name] for field in fields(options) if field.name in settings}
    for name, value in own.items():
        if (typed := getattr(options, name)) not in (None, value):
            option = f"--{name.replace('_', '-')}"
            raise InputError(f"{option} is {typed!r}, and the policy {policy} says {value!r}. Leave {option} out.")
    return replace(options, **own)


class Asked:
    """The constraints and their columns, under a file's own names. `find` gives those of an option."""

    def __init__(self, names: Columns, find: Callable[[Sequence[str] | None], list[str]]) -> None:
        self.criteria, self.each = separated(names.constraints), list(dict.fromkeys(find(names.each)))
        self.joint = list(dict.fromkeys(find(names.group or names.membership or names.probability)))
        self.within = find([names.within])[0] if names.within else None
        self.policy = [_under(c, find) for c in read_policy_file(names.policy)[0]] if names.policy else []
        named = [name for c in self.policy for name in c.columns or []]
        self.protected = list(dict.fromkeys([*self.each, *self.joint, *named]))
        strata = [name for name in (self.within, *(c.within for c in self.policy)) if name]
        self.columns = list(dict.fromkeys([*self.protected, *strata]))
        if sum(map(bool, (names.group or names.each or named, names.membership, names.probability))) != 1:
            raise InputError(
                "Name the groups in one way: with --group, --each or the `on` of a --policy; with --membership for "
                "overlapping ones; or with --probability for uncertain ones."
            )
        idle = set(self.joint) - {*named, *(c.within for c in self.policy)}
        if idle and self.policy and all(c.on for c in self.policy):
            raise InputError(
                f"No constraint of the policy is on {listing(sorted(idle))}. Add one, or leave --group out."
            )
        for option in ("constraints", "each", "reference", "within"):
            if self.policy and getattr(names, option):
                raise InputError(f"--{option} clashes with --policy. State it in the file's [[constraint]] tables.")
        self.references = self._references(names, find)

    def _references(self, names: Columns, find: Callable[[Sequence[str]], list[str]]) -> dict[str | None, str]:
        """By column, or under None for the only attribute."""
        references: dict[str | None, str] = {}
        for text in names.reference or []:
            column, named, group = text.partition("=")
            if not named or not column.strip("<> ") or not (names.group or names.each):  # a group may be ">=40"
                if len(self.each) + bool(self.joint) > 1:
                    raise InputError(f"Say which column the reference is of, as in --reference {self.each[0]}={text}.")
                key, group = self.each[0] if self.each else self.joint[0] if len(self.joint) == 1 else None, text
            else:
                check_choice("group column in --reference", key := find([column])[0], self.protected)
            if references.setdefault(key, group) != group:
                raise InputError("Each attribute can have one --reference.")
        if set(references) - {None, *self.each} and not set(self.joint) <= set(references):
            raise InputError(f"Intersections need a --reference COLUMN=GROUP for each of {listing(self.joint)}.")
        return references

    def constraints(self, default: str) -> list[Constraint]:
        """`default` is the criterion that suits the labels."""
        attributes: list[tuple[Any, Any]] = [(name, self.references.get(name)) for name in self.each]
        if self.joint and not (len(self.joint) == 1 and self.joint[0] in self.each):
            groups = [self.references.get(name) for name in self.joint]
            reference = self.references.get(None) if None in groups else groups if len(groups) > 1 else groups[0]
            attributes.append((self.joint if self.each else None, reference))
        return self.policy or [
            Constraint(criterion, on=on, reference=reference, within=self.within)
            for on, reference in attributes
            for criterion in self.criteria or [default]
        ]


def named_columns(names: Columns) -> list[str]:
    """As they were typed, to find a file's header by."""
    policy = read_policy_file(names.policy)[0] if names.policy else []
    options = (names.group, names.each, names.membership, names.probability, *(c.columns for c in policy))
    return [name for option in options for name in option or []]


def _under(constraint: Constraint, find: Callable[[Sequence[str]], list[str]]) -> Constraint:
    on, within = find(constraint.columns or []), find([constraint.within] if constraint.within else [])
    return replace(constraint, on=on[0] if len(on) == 1 else on or None, within=within[0] if within else None)


def with_tolerance(constraints: list[Constraint], max_gap: float | None, min_ratio: float | None) -> list[Constraint]:
    """This tolerance in place of each one's own. A ratio is of selection rates, whatever the criterion."""
    if max_gap is None and min_ratio is None:
        return constraints
    gated = []
    for constraint in constraints:
        is_parity = constraint.criterion == "demographic_parity"
        gated.append(replace(constraint, max_gap=max_gap, min_ratio=min_ratio if is_parity else None))
        if min_ratio is not None and not is_parity:
            gated.append(replace(constraint, criterion="demographic_parity", max_gap=None, min_ratio=min_ratio))
    return list(dict.fromkeys(gated))
