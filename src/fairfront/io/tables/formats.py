"""The formats whose cells have types: Parquet, JSON Lines and spreadsheets."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa

from fairfront.core.types import Json
from fairfront.errors import InputError, listing, suggestion
from fairfront.io.tables.arrow_types import in_usual_types, usual_field, without_dictionary
from fairfront.io.tables.layout import EDGE_ROWS, Row, count_expected, data_rows, find_header
from fairfront.io.tables.numbers import CELLS, typed
from fairfront.io.tables.source import OBJECT_CELLS, SAMPLE_BYTES, RawTable, Source, TypedColumns, chunk_rows

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

NAMING_RECORDS = 10_000
"""The keys of this many records are the columns. A rarer key is too sparse to learn from."""
_PANDAS_INDEX = "__index_level_"
"""How pandas starts the name of an unnamed index that it saves."""
_INT96_UNIT = "us"
"""Spark's times are read in this unit. In Arrow's default of nanoseconds, the year 9999 would wrap round to 1816."""
_BATCH_ROWS = 2**20
"""Of a few columns that stay in Arrow. The work for each batch is then not felt."""
_EMPTY_SHEET = -1
"""The fit of a sheet with no rows, which is worse than that of any other."""


def read_parquet(source: Source) -> RawTable:
    """Open a file, or a folder of parts as Spark writes it."""
    from pyarrow import dataset

    if (source.path / "_delta_log").exists():
        raise InputError(f"{source.path} is a Delta table, whose parts hold deleted rows too. Export it as Parquet.")
    parquet_format = dataset.ParquetFileFormat(coerce_int96_timestamp_unit=_INT96_UNIT)
    parts = list(dataset.dataset(source.path, format=parquet_format).get_fragments())
    if not parts:
        raise InputError(f"{source.path} is a folder with no Parquet files in it.")
    schemas = [pa.schema(map(without_dictionary, part.physical_schema)) for part in parts]
    stored = pa.unify_schemas([pa.schema(map(usual_field, own)) for own in schemas], promote_options="permissive")
    keys = {part.path: _partition_keys(Path(part.path), source.path) for part in parts}
    in_paths = [name for own in keys.values() for name in own]
    names = [name for name in dict.fromkeys(stored.names + in_paths) if not name.startswith(_PANDAS_INDEX)]

    def chunks(places: list[int]) -> Iterator[pd.DataFrame]:
        for path, own_keys in keys.items():  # one by one, since a dataset's scanner reads ahead without limit
            yield from _parquet_chunks(path, [names[place] for place in places], stored, own_keys)

    def batches(places: list[int]) -> Iterator[pa.Table]:
        wanted = [names[place] for place in places]
        for path in keys:
            file = _open_parquet(path, read_dictionary=wanted)
            yield from (pa.table(batch).select(wanted) for batch in file.iter_batches(_BATCH_ROWS, columns=wanted))

    is_in_every_part = [
        all(name in own.names and own.field(name) == stored.field(name) for own in schemas) for name in names
    ]
    types = {place: stored.field(name).type for place, name in enumerate(names) if is_in_every_part[place]}
    return RawTable(names, chunks, typed=TypedColumns(types, batches))


def _open_parquet(path: str, read_dictionary: list[str] | None = None) -> "ParquetFile":
    from pyarrow.parquet import ParquetFile

    options = {"pre_buffer": False, "buffer_size": SAMPLE_BYTES, "coerce_int96_timestamp_unit": _INT96_UNIT}
    return ParquetFile(path, read_dictionary=read_dictionary, **options)


def _partition_keys(part: Path, folder: Path) -> dict[str, str | None]:
    """The values of the part's `column=value` folders, as text. Arrow's own inference would read 02134 as 2134."""
    from pyarrow import dataset

    relative = part.absolute().relative_to(folder.absolute())
    names = [segment.partition("=")[0] for segment in relative.parent.parts if "=" in segment]
    partitioning = dataset.HivePartitioning(pa.schema([(name, pa.string()) for name in names]))
    return dict.fromkeys(names) | dataset.get_partition_keys(partitioning.parse(relative.as_posix()))


def _parquet_chunks(
    path: str, names: list[str], stored: pa.Schema, keys: dict[str, str | None]
) -> Iterator[pd.DataFrame]:
    """One part's rows. A column that it does not store takes its value from the part's path, or is missing."""
    for batch in _open_parquet(path).iter_batches(chunk_rows(len(names)), columns=names):
        table = in_usual_types(pa.table(batch))
        own = dict(zip(table.schema.names, table.columns))
        columns = {}
        for name in names:
            array = own[name] if name in own else pa.repeat(keys.get(name), len(batch))
            if name in stored.names:
                columns[name] = pd.arrays.ArrowExtensionArray(_in_plain_type(array.cast(stored.field(name).type)))
            else:  # a path gives no type, so its text is read as that of a CSV is
                columns[name] = pd.array(array.cast(pa.large_string()), CELLS)
        yield pd.DataFrame(columns)


def _in_plain_type(array: pa.Array) -> pa.Array:
    """A database's decimals as numbers, and its bytes as text. Ids that are neither stay as they are."""
    with suppress(pa.ArrowInvalid):
        if pa.types.is_decimal(array.type) and array.type.scale == 0:
            return array.cast(pa.int64())
        if pa.types.is_decimal(array.type):
            return array.cast(pa.string()).cast(pa.float64())  # the direct cast does not give the nearest float
        if pa.types.is_binary(array.type) or pa.types.is_large_binary(array.type):
            return array.cast(pa.large_string())
    return array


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
    from python_calamine import CalamineError, CalamineWorkbook, CellError

    def rows_of(name: str) -> list[Row]:
        """A broken formula is its text, such as #REF!, as it is in a CSV."""
        rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(preserve_errors=True)
        return [[cell.value if isinstance(cell, CellError) else cell for cell in row] for row in rows]

    try:
        with source.bytes() as file:
            book = CalamineWorkbook.from_filelike(file)
        wanted = source.sheet
        if wanted is not None and wanted not in book.sheet_names:
            raise InputError(f"{source.path} has no sheet {wanted!r}. {suggestion(wanted, book.sheet_names)}")
        names = [wanted] if wanted else book.sheet_names
        return {name: rows_of(name) for name in names}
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
