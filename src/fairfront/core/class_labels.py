"""Hugging Face's `ClassLabel` columns, which hold codes: each name's position, or -1 for a row that has none."""

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from typing import TypeAlias, TypeVar

import pandas as pd

from fairfront.core.types import TableLike
from fairfront.errors import InputError
from fairfront.optional import is_instance

ONE_LABEL = "y"
NamesByColumn: TypeAlias = dict[str, list[str]]
"""The names of each `ClassLabel` among some labels. A column that stands alone is under `ONE_LABEL` too."""
T = TypeVar("T")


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
    codes = pd.Series([None if code is None else float(code) for code in values], name=values.column_name)
    if are_groups:
        return codes.map(dict(enumerate(names)))
    return codes.astype(int) if (codes >= 0).all() else codes.where(codes >= 0)


def class_names(values: TableLike, column: TableLike = None) -> list[str]:
    """Those of a `ClassLabel` column, or of the one that `column` names in a dataset. Anything else has none."""
    feature: TableLike = None
    if is_instance(values, "datasets", "Dataset"):
        feature = values.features.get(column) if isinstance(column, str) else None
    elif hasattr(values, "column_name"):
        feature = getattr(values, "features", None)
    return list(feature.names) if is_instance(feature, "datasets", "ClassLabel") else []


def are_placeholders(names: Sequence[str]) -> bool:
    """Whether the names only repeat their codes, as a model's do until someone sets them."""
    return all(name in (f"LABEL_{code}", str(code)) for code, name in enumerate(names))


def agreed_names(by_holder: Mapping[str, Sequence[str]], column: str = ONE_LABEL) -> list[str]:
    """The names of the codes in sets of rows, such as "the holdout rows". One set may lack another's last classes."""
    named = {holder: list(names) for holder, names in by_holder.items() if not are_placeholders(names)}
    for (holder, own), (other_holder, other) in combinations(named.items(), 2):
        if any(first.casefold() != second.casefold() for first, second in zip(own, other)):
            raise InputError(
                f"The ClassLabel {column!r} is read by its codes, and its names are {own} in {holder} and {other} in "
                f"{other_holder}. For the same names in another order, use Dataset.align_labels_with_mapping. For "
                "other names, recode the column so that each code means the same, and cast it to the same ClassLabel."
            )
    return max(named.values(), key=len, default=[])


def check_model_order(of_rows: Sequence[str], of_model: Sequence[str]) -> None:
    """A model may have words of its own for the classes, such as NEGATIVE for neg. One word has one code."""
    if any(code_of(name, of_rows) not in (name, code) for code, name in enumerate(of_model)):
        raise InputError(
            f"The labels are read by their codes, which stand for {list(of_rows)}, and for {list(of_model)} in the "
            "model's id2label. Give them one order, with Dataset.align_labels_with_mapping."
        )


def code_of(label: T, names: Sequence[str]) -> T | int:
    """The code of a class that is given by its name, in any letter case. Anything else is left alone."""
    if not isinstance(label, str):
        return label
    if label in names:
        return names.index(label)
    return next((code for code, name in enumerate(names) if name.casefold() == label.casefold()), label)


def as_codes(labels: pd.Series, names: Sequence[str]) -> pd.Series:
    """Labels that are written as `names`, as their codes."""
    if not names or pd.api.types.is_numeric_dtype(labels):
        return labels
    codes = {label: code_of(label, names) for label in labels.dropna().unique()}
    if any(isinstance(code, str) for code in codes.values()):
        return labels
    return labels.astype(object).map(codes).astype("Int64")


def notes_on_codes(names: Sequence[str]) -> list[str]:
    meanings = ", ".join(f"{code} is {name!r}" for code, name in enumerate(names))
    return [f"The labels are codes: {meanings}."] if names else []


def names_by_column(y: TableLike) -> NamesByColumn:
    """For one column of labels, or for a table of them: a dataset, or a dict or list of its columns."""
    if is_instance(y, "datasets", "Dataset"):
        return filed({name: class_names(y, name) for name in y.column_names})
    if isinstance(y, Mapping):
        return filed({str(name): class_names(own) for name, own in y.items()})
    columns = y if isinstance(y, list | tuple) and y and hasattr(y[0], "column_name") else [y]
    return filed({getattr(own, "column_name", ONE_LABEL): class_names(own) for own in columns})


def filed(of_labels: Mapping[str, list[str]]) -> NamesByColumn:
    """From the names of every column of labels, which may be none."""
    alone = {ONE_LABEL: next(iter(of_labels.values()))} if len(of_labels) == 1 else {}
    return {column: names for column, names in {**of_labels, **alone}.items() if names}


def agreed_columns(by_holder: Mapping[str, NamesByColumn]) -> NamesByColumn:
    """The `agreed_names` of each column."""
    columns = dict.fromkeys(column for own in by_holder.values() for column in own)
    agreed = {
        column: agreed_names({holder: own.get(column, []) for holder, own in by_holder.items()}, column)
        for column in columns
    }
    return {column: names for column, names in agreed.items() if names}


def agreed_in_roles(labels: Mapping[str, TableLike]) -> NamesByColumn:
    """The names that every role's labels agree on."""
    return agreed_columns({f"the {role} rows": names_by_column(y) for role, y in labels.items()})
