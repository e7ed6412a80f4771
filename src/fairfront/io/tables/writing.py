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

_FORMULA = r"\s*[=+\-@]|[\t\r]"
_NUMBER = r"[+-]?\d+([.,]\d+)?"


def inert(texts: pd.Series) -> pd.Series:
    """An apostrophe before any text that a spreadsheet would take for a formula."""
    texts = texts.astype("string")
    risky = texts.str.match(f"(?:{_FORMULA})", na=False) & ~texts.str.fullmatch(_NUMBER, na=False)
    return texts.mask(risky, "'" + texts) if risky.any() else texts


def check_table_path(path: Path) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xls", ".json"):
        raise InputError(f"Results are written as .csv, .tsv, .jsonl or .parquet, not as {suffix}.")
    return suffix


def write_table(chunks: Iterable[pd.DataFrame], path: Path) -> int:
    """Stream chunks to the format that the suffix names, and return the number of rows."""
    suffix, rows = check_table_path(path), 0
    with writing(path) as draft:
        if suffix == ".parquet":
            return _write_parquet((pa.Table.from_pandas(chunk, preserve_index=False) for chunk in chunks), draft)
        with pa.output_stream(draft) as sink:
            for chunk in chunks:
                if suffix == ".jsonl":
                    records = pa.Table.from_pandas(chunk, preserve_index=False).to_pylist()
                    sink.write("".join(json.dumps(record, default=str) + "\n" for record in records).encode())
                else:
                    options = csv.WriteOptions(include_header=not rows, delimiter="\t" if suffix == ".tsv" else ",")
                    csv.write_csv(_for_spreadsheets(chunk), sink, options)
                rows += len(chunk)
    return rows


def _write_parquet(tables: Iterator[pa.Table], path: Path) -> int:
    """A column whose type changes on the way, as one of JSON Lines can, is written again as text."""
    table, rows = next(tables), 0
    schema = table.schema
    with pa.output_stream(path) as sink, parquet.ParquetWriter(sink, schema) as writer:
        for table in chain([table], tables):  # noqa: B020
            changed = [
                field.name
                for field, column in zip(schema, table.columns)
                if field.type not in (column.type, pa.large_string()) and column.null_count < len(column)
            ]
            if changed:
                break
            writer.write_table(table.cast(schema))
            rows += len(table)
        else:
            return rows
    wider = pa.schema(field.with_type(pa.large_string()) if field.name in changed else field for field in schema)
    with TemporaryFile(dir=path.parent) as copy:
        with pa.input_stream(path) as written:
            copyfileobj(written, copy)
        before = (pa.table(batch).cast(wider) for batch in parquet.ParquetFile(copy).iter_batches())
        return _write_parquet(chain(before, [table], tables), path)


def _for_spreadsheets(chunk: pd.DataFrame) -> pa.Table:
    columns = [column if column.dtype.kind in "biufM" else inert(column) for _, column in chunk.items()]
    return pa.table([pa.array(column) for column in columns], names=inert(pd.Series(chunk.columns)).tolist())
