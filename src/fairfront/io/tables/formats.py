"""The formats whose cells have types: Parquet, JSON Lines and spreadsheets."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pandas as pd
import pyarrow as pa

from fairfront.errors import InputError, listing, suggestion
from fairfront.io.tables.layout import EDGE_ROWS, data_rows, find_header, named
from fairfront.io.tables.numbers import typed
from fairfront.io.tables.source import OBJECT_CELLS, SAMPLE_BYTES, Found, Source, chunk_rows

NAMING_RECORDS = 10_000
"""The keys of this many records are the columns. A rarer key is too sparse to learn from."""


def read_parquet(source: Source) -> Found:
    """A file, or a folder of parts as Spark writes it."""
    from pyarrow import dataset, parquet

    if (source.path / "_delta_log").exists():
        raise InputError(f"{source.path} is a Delta table, whose parts hold deleted rows too. Export it as Parquet.")
    found = dataset.dataset(source.path, partitioning="hive" if source.path.is_dir() else None)
    parts = list(found.get_fragments())
    if not parts:
        raise InputError(f"{source.path} is a folder with no Parquet files in it.")
    schema = pa.unify_schemas([found.schema, *(part.physical_schema for part in parts)], promote_options="permissive")
    names = [name for name in schema.names if not name.startswith("__index_level_")]

    def chunks(places: list[int]) -> Iterator[pd.DataFrame]:
        wanted = pa.schema([schema.field(names[place]) for place in places])
        for part in parts:  # one by one, since a dataset's scanner reads ahead without limit
            keys = dataset.get_partition_keys(part.partition_expression)
            file = parquet.ParquetFile(part.path, pre_buffer=False, buffer_size=SAMPLE_BYTES)
            for batch in file.iter_batches(chunk_rows(len(places)), columns=wanted.names):
                stored = dict(zip(batch.schema.names, batch.columns))
                columns = [stored[n] if n in stored else pa.repeat(keys.get(n), len(batch)) for n in wanted.names]
                yield pa.table(columns, wanted.names).cast(wanted).to_pandas(types_mapper=pd.ArrowDtype)

    return Found(names, chunks)


def read_json_lines(source: Source) -> Found:
    def records() -> Iterator[dict[str, Any]]:
        with source.text() as file:
            for number, line in enumerate(file, start=1):
                try:
                    yield from [dict(json.loads(line))] if line.strip() else []
                except (ValueError, TypeError) as error:
                    raise InputError(f"Line {number:,} of {source.path} is not one JSON object: {error}") from error

    names = list({key: None for record in islice(records(), NAMING_RECORDS) for key in record})

    def chunks(places: list[int]) -> Iterator[pd.DataFrame]:
        lines = records()
        while batch := list(islice(lines, chunk_rows(OBJECT_CELLS * len(names)))):
            yield pd.DataFrame({place: typed([record.get(names[place]) for record in batch]) for place in places})

    return Found(names, chunks)


def read_spreadsheet(source: Source) -> Found:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with source.bytes() as file:
            book = CalamineWorkbook.from_filelike(file)
        wanted = source.sheet
        if wanted is not None and wanted not in book.sheet_names:
            raise InputError(f"{source.path} has no sheet {wanted!r}. {suggestion(wanted, book.sheet_names)}")
        sheets = {name: book.get_sheet_by_name(name).to_python() for name in ([wanted] if wanted else book.sheet_names)}
    except CalamineError as error:
        raise InputError(f"Cannot read {source.path} as a spreadsheet: {error}") from error
    fits = {name: max((named(source, row) for row in rows[:EDGE_ROWS]), default=-1) for name, rows in sheets.items()}
    best = [name for name in fits if fits[name] == max(fits.values())]
    if len(best) > 1 and fits[best[0]] >= 0:
        raise InputError(f"The sheets {listing(best)} of {source.path} fit equally well. Pick one with --sheet.")
    rows = sheets[best[0]]
    header, first = find_header(source, rows[:EDGE_ROWS])
    if len(header) != len(rows[0]):
        raise InputError(f"--columns gives {len(header)} names, and {source.path} has {len(rows[0])} columns.")
    table = pd.DataFrame(rows[first:], columns=range(len(header)), dtype=object)
    table = table.where(table != "", None).dropna(how="all")  # an empty row is a sheet's blank line

    def chunks(places: list[int]) -> Iterator[pd.DataFrame]:
        body = pd.concat(data_rows(source, header, lambda: iter([table])))
        yield pd.DataFrame({place: typed(body[place].tolist()) for place in places})

    return Found(header, chunks)
