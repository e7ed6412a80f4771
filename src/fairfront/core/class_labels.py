"""Hugging Face's `ClassLabel` columns, which hold codes: each name's position, or -1 for a row that has none."""

from collections.abc import Collection, Mapping
from itertools import combinations

import pandas as pd

from fairfront.core.types import TableLike
from fairfront.errors import InputError
from fairfront.optional import is_instance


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
    names = _class_names(values)
    if not names:
        return values
    codes = pd.Series(list(values), name=values.column_name)
    return codes.map(dict(enumerate(names))) if are_groups else codes.where(codes >= 0)


def check_same_codes(by_role: Mapping[str, TableLike], column: str | None = None) -> None:
    """Refuse a column in which a name has other codes in another role. `column` picks it from whole datasets."""
    names = {role: _class_names(values, column) for role, values in by_role.items()}
    for (role, own), (other_role, other) in combinations(names.items(), 2):
        if any(own.index(name) != other.index(name) for name in set(own) & set(other)):
            raise InputError(
                f"The ClassLabel {column or 'y'!r} is read by its codes, and has the names {own} in the {role} rows "
                f"and {other} in the {other_role} rows. Give them one order, with Dataset.align_labels_with_mapping."
            )


def _class_names(values: TableLike, column: str | None = None) -> list[str]:
    """There are none for anything but a `ClassLabel`."""
    feature: TableLike = None
    if is_instance(values, "datasets", "Dataset"):
        feature = values.features.get(column)
    elif hasattr(values, "column_name"):
        feature = getattr(values, "features", None)
    return list(feature.names) if is_instance(feature, "datasets", "ClassLabel") else []
