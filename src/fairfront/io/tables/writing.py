"""Writing tables, whole or not at all, with text that no spreadsheet will run."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryFile

import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

from fairfront.atomic import writing
from fairfront.errors import InputError

_FORMULA_START = r"(?:\s*[=+\-@]|[\t\r])"
_NUMBER = r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?"


def inert(texts: pd.Series) -> pd.Series:
    """Put an apostrophe before any text that a spreadsheet would take for a formula."""
    texts = texts.astype("string")
    is_formula = texts.str.match(_FORMULA_START, na=False) & ~texts.str.fullmatch(_NUMBER, na=False)
    if not is_formula.any():
        return texts
    return texts.mask(is_formula, "'" + texts)


def check_table_path(path: Path) -> str:
    """Refuse a path whose format cannot be written, and return its suffix, without any .gz."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xls", ".json"):
        raise InputError(f"Results are written as .csv, .tsv, .jsonl or .parquet, not as {suffix}.")
    if suffix == ".parquet" and path.suffix.lower() == ".gz":
        raise InputError("A Parquet file is compressed already, and cannot be read inside a .gz. Leave that out.")
    return suffix


def write_table(chunks: Iterable[pd.DataFrame], path: Path) -> int:
    """Stream chunks to the format that the suffix names, and return the number of rows."""
    suffix = check_table_path(path)
    with writing(path) as draft:
        if suffix == ".parquet":
            return _write_parquet(map(_as_arrow, chunks), draft)
        if suffix == ".jsonl":
            return _write_json_lines(chunks, draft)
        return _write_delimited(chunks, draft, separator="\t" if suffix == ".tsv" else ",")


def _as_arrow(chunk: pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(chunk, preserve_index=False)


def _write_json_lines(chunks: Iterable[pd.DataFrame], path: Path) -> int:
    rows = 0
    with pa.output_stream(path) as sink:
        for chunk in chunks:
            lines = (json.dumps(record, default=str) + "\n" for record in _as_arrow(chunk).to_pylist())
            sink.write("".join(lines).encode())
            rows += len(chunk)
    return rows


def _write_delimited(chunks: Iterable[pd.DataFrame], path: Path, separator: str) -> int:
    rows = 0
    with pa.output_stream(path) as sink:
        for chunk in chunks:
            options = csv.WriteOptions(include_header=rows == 0, delimiter=separator)
            csv.write_csv(_for_spreadsheets(chunk), sink, options)
            rows += len(chunk)
    return rows


def _for_spreadsheets(chunk: pd.DataFrame) -> pa.Table:
    """The chunk with its names, and all cells but numbers and dates, made inert."""
    columns = [column if column.dtype.kind in "biufM" else inert(column) for _, column in chunk.items()]
    names = inert(pd.Series(chunk.columns)).tolist()
    return pa.table([pa.array(column) for column in columns], names=names)


def _write_parquet(tables: Iterator[pa.Table], path: Path) -> int:
    """Write in the first table's types. A column whose type changes, as one of JSON Lines can, starts again as text."""
    first = next(tables)
    schema = first.schema
    rows = 0
    with pa.output_stream(path) as sink, parquet.ParquetWriter(sink, schema) as writer:
        for table in chain([first], tables):
            changed = _changed_columns(table, schema)
            if changed:
                break
            writer.write_table(table.cast(schema))
            rows += len(table)
        else:
            return rows

    with_text = pa.schema(field.with_type(pa.large_string()) if field.name in changed else field for field in schema)
    with TemporaryFile(dir=path.parent) as copy:
        with pa.input_stream(path) as written:
            copyfileobj(written, copy)
        earlier = (pa.table(batch).cast(with_text) for batch in parquet.ParquetFile(copy).iter_batches())
        return _write_parquet(chain(earlier, [table], tables), path)


def _changed_columns(table: pa.Table, schema: pa.Schema) -> list[str]:
    """The columns whose values do not have the schema's type. Text can hold any value, and any type holds gaps."""
    return [
        field.name
        for field, column in zip(schema, table.columns)
        if field.type not in (column.type, pa.large_string()) and column.null_count < len(column)
    ]
