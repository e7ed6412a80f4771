"""Hugging Face's `ClassLabel` columns, which hold codes: each name's position, or -1 for a row that has none."""

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from typing import TypeAlias

import pandas as pd

from fairfront.core.types import TableLike
from fairfront.errors import InputError
from fairfront.optional import is_instance

ONE_LABEL = "y"
NamesByColumn: TypeAlias = dict[str, list[str]]
"""The names of each `ClassLabel` among some labels. A column that stands alone is under `ONE_LABEL` too."""


def dataset_table(dataset: TableLike, groups: Collection[str]) -> TableLike:
    """The rows of a `datasets.Dataset`. Groups get their names. Labels stay codes, as a model's outputs are."""
    import pyarrow as pa
    import pyarrow.compute as pc

    table = dataset.with_format("arrow")[:]
    for name, feature in dataset.features.items():
        if is_instance(feature, "datasets", "ClassLabel"):
            codes = pc.if_else(pc.less(table[name], 0), None, table[name])
            values = pa.array(feature.names).take(codes) if name in groups else codes
            table = table.set_column(table.column_names.index(name), name, values)
    return table.replace_schema_metadata()


def without_codes(values: TableLike, are_groups: bool) -> TableLike:
    """As `dataset_table`, for a dataset, one of its columns, or a dict of such. Anything else is left alone."""
    if are_groups and isinstance(values, Mapping):
        return {key: without_codes(own, are_groups) for key, own in values.items()}
    if are_groups and is_instance(values, "datasets", "Dataset"):
        return dataset_table(values, values.column_names).to_pandas()
    names = class_names(values)
    if not names:
        return values
    codes = pd.Series(list(values), name=values.column_name)
    return codes.map(dict(enumerate(names))) if are_groups else codes.where(codes >= 0)


def class_names(values: TableLike, column: TableLike = None) -> list[str]:
    """Those of a `ClassLabel` column, or of the one that `column` names in a dataset. Anything else has none."""
    feature: TableLike = None
    if is_instance(values, "datasets", "Dataset"):
        feature = values.features.get(column) if isinstance(column, str) else None
    elif hasattr(values, "column_name"):
        feature = getattr(values, "features", None)
    return list(feature.names) if is_instance(feature, "datasets", "ClassLabel") else []


def agreed_names(by_holder: Mapping[str, Sequence[str]], column: str = ONE_LABEL) -> list[str]:
    """The first names that any holder has, such as "the holdout rows". One name with two codes is refused."""
    for (holder, own), (other_holder, other) in combinations(by_holder.items(), 2):
        codes = {name.casefold(): code for code, name in enumerate(own)}
        is_same = list(own) == list(other)
        if not is_same and any(codes.get(name.casefold(), code) != code for code, name in enumerate(other)):
            raise InputError(
                f"The ClassLabel {column!r} is read by its codes, and its names are {list(own)} in {holder} and "
                f"{list(other)} in {other_holder}. Give them one order, with Dataset.align_labels_with_mapping."
            )
    return list(next(filter(None, by_holder.values()), []))


def names_by_column(y: TableLike) -> NamesByColumn:
    """For one column of labels, or for a table of them: a dataset, or a dict or list of its columns."""
    if is_instance(y, "datasets", "Dataset"):
        found = {name: class_names(y, name) for name in y.column_names}
        if len(found) == 1:
            found[ONE_LABEL] = found[y.column_names[0]]
    elif isinstance(y, Mapping):
        found = {str(name): class_names(own) for name, own in y.items()}
    else:
        columns = y if isinstance(y, list | tuple) and y and class_names(y[0]) else [y]
        found = {own.column_name: class_names(own) for own in columns if class_names(own)}
        found[ONE_LABEL] = class_names(y)
    return {name: names for name, names in found.items() if names}


def agreed_columns(by_holder: Mapping[str, NamesByColumn]) -> NamesByColumn:
    """The `agreed_names` of each column."""
    columns = dict.fromkeys(column for own in by_holder.values() for column in own)
    return {
        column: agreed_names({holder: own.get(column, []) for holder, own in by_holder.items()}, column)
        for column in columns
    }


def agreed_in_roles(labels: Mapping[str, TableLike]) -> NamesByColumn:
    """The names that every role's labels agree on."""
    return agreed_columns({f"the {role} rows": names_by_column(y) for role, y in labels.items()})
