"""The options that a policy file states."""

from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from fairfront.errors import InputError
from fairfront.io.policy_file import read_policy_file

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

OptionGroup = TypeVar("OptionGroup", bound="DataclassInstance")
_ADDITIVE = ("assume", "missing", "date_format")
"""Refusals advise these options, so they add to what a policy states."""


def settled(options: OptionGroup, policy: Path | None) -> OptionGroup:
    """A group of options, with those that the policy states. One that says something else is refused."""
    settings = read_policy_file(policy).settings
    stated = {}
    for field in fields(options):
        if field.name not in settings:
            continue
        typed, value = getattr(options, field.name), settings[field.name]
        if typed and field.name in _ADDITIVE:
            value = list(dict.fromkeys([*value, *typed]))
        elif typed is not field.default and typed != value:
            option = f"--{field.name.replace('_', '-')}"
            raise InputError(f"{option} is {typed!r}, and the policy {policy} says {value!r}. Leave {option} out.")
        stated[field.name] = value
    return replace(options, **stated)
