"""Arrow's rarer types, as types that its own kernels can group and join by."""

import json

import pandas as pd
import pyarrow as pa

_PANDAS_PERIOD = b"pandas.period"


def without_dictionary(field: pa.Field) -> pa.Field:
    return field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field


def usual_field(field: pa.Field) -> pa.Field:
    """A period or a view of text as text, and any other extension as the type that stores it."""
    if _frequency(field) is not None or pa.types.is_string_view(field.type):
        return pa.field(field.name, pa.large_string())
    return pa.field(field.name, field.type.storage_type) if isinstance(field.type, pa.BaseExtensionType) else field


def in_usual_types(table: pa.Table) -> pa.Table:
    for place, field in enumerate(table.schema):
        usual = usual_field(field)
        if usual.type == field.type:
            continue
        column = table.column(place)
        if (frequency := _frequency(field)) is not None:
            ordinals = column.cast(pa.int64()).combine_chunks().dictionary_encode()
            names = pd.PeriodIndex.from_ordinals(ordinals.dictionary.to_numpy(), freq=frequency).astype(str)
            column = pa.array(names, usual.type).take(ordinals.indices)
        table = table.set_column(place, usual, column.cast(usual.type))
    return table


def _frequency(field: pa.Field) -> str | None:
    """Of a column of pandas' periods. Until pandas has registered their type, Arrow shows them as integers."""
    if getattr(field.type, "extension_name", "").encode() == _PANDAS_PERIOD:
        return str(field.type.freq)
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") != _PANDAS_PERIOD:
        return None
    return str(json.loads(metadata[b"ARROW:extension:metadata"])["freq"])
