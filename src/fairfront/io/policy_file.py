"""A policy file: constraints, and settings that stand for options."""

import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from fairfront.core.constraints import Constraint
from fairfront.core.criteria import Rate
from fairfront.core.types import Json
from fairfront.errors import InputError, check_choice, listing


class PolicyFile(NamedTuple):
    constraints: list[Constraint]
    settings: Json
    """By the name of an option, what that option would hold."""
    as_written: Json
    """The same settings, with the types that the file gives them."""


# Each reader takes a TOML value, and raises a TypeError that says what it takes instead.


def _word(value: object) -> str:
    if not isinstance(value, str | int | float):
        raise TypeError("one word or number")
    return str(value)


def _words(value: object) -> list[str]:
    return [_word(item) for item in value] if isinstance(value, list) else [_word(value)]


def _word_or_words(value: object) -> str | list[str]:
    return _words(value) if isinstance(value, list) else _word(value)


def _number(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError("a number, without quotes")
    return value


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise TypeError("true or false, without quotes")
    return value


def _bins(value: object) -> list[str]:
    if not isinstance(value, dict) or not all(isinstance(edges, list) for edges in value.values()):
        raise TypeError("edges by column, such as bins = { age = [40] }")
    return [f"{column}={','.join(str(_number(edge)) for edge in edges)}" for column, edges in value.items()]


def _columns_by_attribute(value: object) -> list[str]:
    if not isinstance(value, dict):
        raise TypeError('columns by attribute, such as { race = ["p_white", "p_black"] }')
    return [f"{name}={column}" for name, columns in value.items() for column in _words(columns)]


def _words_or_by_column(value: object) -> list[str]:
    if not isinstance(value, dict):
        return _words(value)
    return [f"{column}={word}" for column, words in value.items() for word in _words(words)]


def _year(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int):
        raise TypeError("a year, without quotes")
    return value


def _decimal_mark(value: object) -> str:
    if value not in (".", ","):
        raise TypeError('"." or ","')
    return str(value)


SETTINGS: dict[str, Callable[[object], object]] = {
    **dict.fromkeys(["label", "task", "favorable", "confidence", "weight", "cluster", "small_groups"], _word),
    **dict.fromkeys(["label_threshold", "favorable_rate", "min_group_size", "max_unknown"], _number),
    **dict.fromkeys(["positive", "positive_decision", "unknown", "drop_label", "assume"], _words),
    **dict.fromkeys(["probability", "membership"], _columns_by_attribute),
    **dict.fromkeys(["missing", "date_format"], _words_or_by_column),
    **dict.fromkeys(["background", "day_first"], _flag),
    "last_year": _year,
    "decimal": _decimal_mark,
    "bins": _bins,
}
_CONSTRAINT_KEYS: dict[str, Callable[[object], object]] = {
    **dict.fromkeys(["criterion", "within"], _word),
    **dict.fromkeys(["on", "reference"], _word_or_words),
    **dict.fromkeys(["max_gap", "min_ratio", "at_least", "at_most", "max_unknown"], _number),
    **dict.fromkeys(["of", "among"], _words),
}


def read_policy_file(path: Path | None) -> PolicyFile:
    """Without a path, it is empty."""
    if path is None:
        return PolicyFile([], {}, {})
    try:
        top = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        tables = top.pop("constraint", None)
        if strays := [key for key in top if key in _CONSTRAINT_KEYS and key not in SETTINGS]:
            raise InputError(f"{listing(strays)} must stand in a [[constraint]] table.")
        for key in top:
            check_choice("key", key, [*SETTINGS, "constraint"])
        settings = _read(top, SETTINGS)
        if not tables or not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise InputError("Each constraint needs a table that starts with [[constraint]], in double brackets.")
        return PolicyFile([_constraint(table) for table in tables], settings, top)
    except OSError as error:
        raise InputError(f"The policy {path} cannot be read: {error.strerror}.") from error
    except ValueError as error:  # ours, or that of the text's encoding or syntax
        raise InputError(f"In the policy {path}: {error}") from error


def _constraint(table: Json) -> Constraint:
    if strays := [key for key in table if key in SETTINGS and key not in _CONSTRAINT_KEYS]:
        raise InputError(f"{listing(strays)} must stand at the top, above the first [[constraint]].")
    for key in table:
        check_choice("key", key, _CONSTRAINT_KEYS)
    if "criterion" not in table:
        raise InputError('Each constraint needs a criterion, such as criterion = "demographic_parity".')
    given = _read(table, _CONSTRAINT_KEYS)
    if "of" in given or "among" in given:
        given["criterion"] = Rate(given["criterion"], of=given.pop("of", []), among=given.pop("among", []))
    return Constraint(**given)


def _read(table: Json, readers: Mapping[str, Callable[[object], object]]) -> Json:
    values = {}
    for key, value in table.items():
        try:
            values[key] = readers[key](value)
        except TypeError as wanted:
            raise InputError(f"{key} takes {wanted}, not {value!r}.") from None
    return values


def with_max_unknown(constraints: Sequence[Constraint], most: float | None) -> list[Constraint]:
    """Give a policy's own limit to each constraint that has a tolerance, and no limit of its own."""
    none_is_gated = not any(each.has_tolerance for each in constraints)  # an option may yet give them a tolerance
    return [
        replace(each, max_unknown=most) if each.max_unknown is None and (each.has_tolerance or none_is_gated) else each
        for each in constraints
    ]
