"""Writing tables, whole or not at all, with text that no spreadsheet will run."""

import json
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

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
    with writing(path) as draft, ExitStack() as stack:
        sink = stack.enter_context(pa.output_stream(draft))
        for chunk in chunks:
            if suffix == ".jsonl":
                records = pa.Table.from_pandas(chunk, preserve_index=False).to_pylist()
                sink.write("".join(json.dumps(record, default=str) + "\n" for record in records).encode())
            elif suffix == ".parquet":
                table = pa.Table.from_pandas(chunk, preserve_index=False)
                if not rows:
                    writer = stack.enter_context(parquet.ParquetWriter(sink, table.schema))
                writer.write_table(table.cast(writer.schema))
            else:
                options = csv.WriteOptions(include_header=not rows, delimiter="\t" if suffix == ".tsv" else ",")
                csv.write_csv(_for_spreadsheets(chunk), sink, options)
            rows += len(chunk)
    return rows


def _for_spreadsheets(chunk: pd.DataFrame) -> pa.Table:
    columns = [column if column.dtype.kind in "biufM" else inert(column) for _, column in chunk.items()]
    return pa.table([pa.array(column) for column in columns], names=inert(pd.Series(chunk.columns)).tolist())
