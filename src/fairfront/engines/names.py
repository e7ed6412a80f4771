"""Arguments that name the columns of `data=`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import pandas as pd

from fairfront.core.attributes import UNNAMED, Attribute, Attributes, Labels, Memberships, Probabilities
from fairfront.core.constraints import ConstraintsLike, as_constraints
from fairfront.core.criteria import PARITY
from fairfront.core.types import ColumnName, GroupsLike, TableLike
from fairfront.errors import InputError, listing, suggestion


class NamedColumns(NamedTuple):
    """An attribute that has one column for each group."""

    form: Memberships | Probabilities
    columns: list[str]


NamedAttributes: TypeAlias = dict[ColumnName, str | NamedColumns]


def name_of(given: object, argument: str) -> str | None:
    if given is not None and not isinstance(given, str):
        raise InputError(f"With data=, {argument} is the name of a column, and not a {type(given).__name__}.")
    return given


def names_in(given: object, argument: str) -> list[str]:
    """Every name in a name, a list or a dict."""
    if isinstance(given, Mapping | list | tuple | pd.Index):
        each = given.values() if isinstance(given, Mapping) else given
        return [name for own in each for name in names_in(own, argument)]
    name = name_of(given, argument)
    return [] if name is None else [name]


def looked_up(given: TableLike, table: pd.DataFrame) -> TableLike:
    """The column of a name, the table of a list, or the same for each value of a dict. The rest is left as it is."""
    if isinstance(given, Mapping):
        return {key: looked_up(own, table) for key, own in given.items()}
    if isinstance(given, str):
        return _columns(table, [given]).iloc[:, 0]
    is_list = isinstance(given, list | tuple | pd.Index) and all(isinstance(name, str) for name in given)
    return _columns(table, list(given)) if is_list else given


def _columns(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    if absent := [name for name in names if name not in table.columns]:
        raise InputError(f"The frame has no column {listing(absent)}. {suggestion(absent[0], table.columns)}")
    if repeated := [name for name in names if (table.columns == name).sum() > 1]:
        raise InputError(f"The frame has more than one column named {listing(repeated)}.")
    return table[list(names)]


def named_attributes(given: GroupsLike, constraints: ConstraintsLike | None) -> NamedAttributes:
    """By default, they are the columns that the constraints name."""
    if given is None:
        policy = as_constraints(constraints, PARITY)
        given = list(dict.fromkeys(name for each in policy for name in (*each.columns, each.within) if name))
        if not any(each.columns for each in policy):
            raise InputError("Name the columns of the groups in sensitive_features, or in each constraint's on=.")
    if isinstance(given, Memberships | Probabilities):
        given = {UNNAMED: given}
    if not isinstance(given, Mapping):
        return {name: name for name in names_in(given, "sensitive_features")}
    return {key: _named(own) for key, own in given.items()}


def _named(given: GroupsLike) -> str | NamedColumns:
    if not isinstance(given, Memberships | Probabilities):
        return str(name_of(given, "each attribute of sensitive_features"))
    names = given.table.iloc[:, 0].tolist()
    if given.table.shape[1] > 1 or not all(isinstance(name, str) for name in names):
        form = type(given).__name__
        raise InputError(f'With data=, {form} takes the names of its columns, as in ff.{form}(["black", "white"]).')
    return NamedColumns(given, names)


def columns_of(attributes: NamedAttributes) -> list[str]:
    each = ([own] if isinstance(own, str) else own.columns for own in attributes.values())
    return list(dict.fromkeys(name for names in each for name in names))


def attribute_in(table: pd.DataFrame, name: ColumnName, named: str | NamedColumns) -> Attribute:
    if isinstance(named, str):
        return Labels(_columns(table, [named]).iloc[:, 0].rename(name))
    return named.form.with_table(_columns(table, named.columns))


def attributes_in(table: pd.DataFrame, attributes: NamedAttributes) -> Attributes:
    return Attributes({name: attribute_in(table, name, own) for name, own in attributes.items()}, table.index)
