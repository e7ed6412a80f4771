"""The formats whose cells have types: Parquet, JSON Lines and spreadsheets."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa

from fairfront.core.types import Json
from fairfront.errors import InputError, listing, suggestion
from fairfront.io.tables.layout import EDGE_ROWS, Row, count_expected, data_rows, find_header
from fairfront.io.tables.numbers import typed
from fairfront.io.tables.source import OBJECT_CELLS, SAMPLE_BYTES, RawTable, Source, chunk_rows

if TYPE_CHECKING:
    from pyarrow.dataset import FileFragment

NAMING_RECORDS = 10_000
"""The keys of this many records are the columns. A rarer key is too sparse to learn from."""
_PANDAS_INDEX = "__index_level_"
"""How pandas starts the name of an unnamed index that it saves."""
_EMPTY_SHEET = -1
"""The fit of a sheet with no rows, which is worse than that of any other."""


def read_parquet(source: Source) -> RawTable:
    """Open a file, or a folder of parts as Spark writes it."""
    from pyarrow import dataset

    if (source.path / "_delta_log").exists():
        raise InputError(f"{source.path} is a Delta table, whose parts hold deleted rows too. Export it as Parquet.")
    whole = dataset.dataset(source.path, partitioning="hive" if source.path.is_dir() else None)
    parts = list(whole.get_fragments())
    if not parts:
        raise InputError(f"{source.path} is a folder with no Parquet files in it.")
    schemas = [whole.schema, *(part.physical_schema for part in parts)]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    names = [name for name in schema.names if not name.startswith(_PANDAS_INDEX)]

    def chunks(places: list[int]) -> Iterator[pd.DataFrame]:
        wanted = pa.schema([schema.field(names[place]) for place in places])
        for part in parts:  # one by one, since a dataset's scanner reads ahead without limit
            yield from _parquet_chunks(part, wanted)

    return RawTable(names, chunks)


def _parquet_chunks(part: "FileFragment", wanted: pa.Schema) -> Iterator[pd.DataFrame]:
    """One part's rows. A column that it does not store takes its value from the part's path, or is missing."""
    from pyarrow import dataset, parquet

    partition_keys = dataset.get_partition_keys(part.partition_expression)
    file = parquet.ParquetFile(part.path, pre_buffer=False, buffer_size=SAMPLE_BYTES)
    for batch in file.iter_batches(chunk_rows(len(wanted)), columns=wanted.names):
        stored = dict(zip(batch.schema.names, batch.columns))
        columns = [
            stored[name] if name in stored else pa.repeat(partition_keys.get(name), len(batch)) for name in wanted.names
        ]
        yield pa.table(columns, wanted.names).cast(wanted).to_pandas(types_mapper=pd.ArrowDtype)


def read_json_lines(source: Source) -> RawTable:
    first_records = islice(_json_records(source), NAMING_RECORDS)
    names = list(dict.fromkeys(key for record in first_records for key in record))

    def chunks(places: list[int]) -> Iterator[pd.DataFrame]:
        records = _json_records(source)
        while batch := list(islice(records, chunk_rows(OBJECT_CELLS * len(names)))):
            yield pd.DataFrame({place: typed([record.get(names[place]) for record in batch]) for place in places})

    return RawTable(names, chunks)


def _json_records(source: Source) -> Iterator[Json]:
    with source.text() as file:
        for number, line in enumerate(file, start=1):
            if not line.strip():
                continue
            try:
                record = dict(json.loads(line))
            except (ValueError, TypeError) as error:
                raise InputError(f"Line {number:,} of {source.path} is not one JSON object: {error}") from error
            yield record


def read_spreadsheet(source: Source) -> RawTable:
    rows = _best_sheet(source, _read_sheets(source))
    header, first_data_row = find_header(source, rows[:EDGE_ROWS])
    if len(header) != len(rows[0]):
        raise InputError(f"--columns gives {len(header)} names, and {source.path} has {len(rows[0])} columns.")
    table = pd.DataFrame(rows[first_data_row:], columns=range(len(header)), dtype=object)
    table = table.where(table != "", None).dropna(how="all")  # an empty row is a sheet's blank line

    def chunks(places: list[int]) -> Iterator[pd.DataFrame]:
        body = pd.concat(data_rows(source, header, lambda: iter([table])))
        yield pd.DataFrame({place: typed(body[place].tolist()) for place in places})

    return RawTable(header, chunks)


def _read_sheets(source: Source) -> dict[str, list[Row]]:
    """The rows of the sheet that the user names, or else of every sheet."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with source.bytes() as file:
            book = CalamineWorkbook.from_filelike(file)
        wanted = source.sheet
        if wanted is not None and wanted not in book.sheet_names:
            raise InputError(f"{source.path} has no sheet {wanted!r}. {suggestion(wanted, book.sheet_names)}")
        names = [wanted] if wanted else book.sheet_names
        return {name: list(book.get_sheet_by_name(name).to_python()) for name in names}
    except CalamineError as error:
        raise InputError(f"Cannot read {source.path} as a spreadsheet: {error}") from error


def _best_sheet(source: Source, sheets: dict[str, list[Row]]) -> list[Row]:
    """The rows of the sheet that has the most expected names in one row. A tie is refused."""
    fits = {
        name: max((count_expected(source, row) for row in rows[:EDGE_ROWS]), default=_EMPTY_SHEET)
        for name, rows in sheets.items()
    }
    best = [name for name, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1 and fits[best[0]] != _EMPTY_SHEET:
        raise InputError(f"The sheets {listing(best)} of {source.path} fit equally well. Pick one with --sheet.")
    return sheets[best[0]]
