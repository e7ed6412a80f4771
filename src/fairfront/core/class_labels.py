"""Hugging Face's `ClassLabel` columns, which hold codes: each name's position, or -1 for a row that has none."""

from collections.abc import Collection, Mapping

import pandas as pd

from fairfront.core.types import TableLike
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
    feature = getattr(values, "features", None) if hasattr(values, "column_name") else None
    if not is_instance(feature, "datasets", "ClassLabel"):
        return values
    codes = pd.Series(list(values), name=values.column_name)
    return codes.map(dict(enumerate(values.features.names))) if are_groups else codes.where(codes >= 0)
