"""One reader for each format. Each finds the header, and then yields chunks of the columns asked for."""

import csv
import io
import json
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import pandas as pd

from fairfront.errors import InputError, listing, suggestion
from fairfront.io.tables.layout import HEAD_ROWS, data_rows, find_header, named
from fairfront.io.tables.numbers import whole_if_possible
from fairfront.io.tables.source import Source
from fairfront.io.tables.values import CELLS

CHUNK_CELLS = 2_000_000


class Found(NamedTuple):
    header: list[str]
    chunks: Callable[[list[int]], Iterator[pd.DataFrame]]
    """From the positions of some columns, to their rows."""
    separator: str = ""


def find_table(source: Source) -> Found:
    """The format is known by the first bytes, whatever the suffix says."""
    with source.bytes() as file:
        start = file.read(4096)
    if not start.strip():
        raise InputError(f"{source.path} is empty.")
    if start.startswith(b"PAR1"):
        return read_parquet(source)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_spreadsheet(source)
    return read_json_lines(source) if re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"', start) else read_delimited(source)


def read_delimited(source: Source) -> Found:
    with source.text() as file:
        head = file.read(2**20)
    csv.field_size_limit(max(csv.field_size_limit(), 2**21))

    def split(separator: str, lines: Any, rows: int = HEAD_ROWS) -> list[list[str]]:
        return list(islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), rows))

    def fit(separator: str) -> tuple[int, int, int]:
        """Best if it shows the expected names, and then if it gives most rows one width."""
        rows = split(separator, io.StringIO(head))
        widths = Counter(len(row) for row in rows if len(row) > 1)
        count, width = max(((count, width) for width, count in widths.items()), default=(0, 1))
        return max(named(source, row) for row in rows), count, width

    separator = max(",;\t|", key=fit)
    rows = split(separator, io.StringIO(head))
    header, first = find_header(source, rows)
    words = {place for row in rows[first:] for place, cell in enumerate(row) if re.search(r"[^-.\d]", cell)}
    spare = len(header)  # one column more, which catches rows that are too long

    def checked(table: pd.DataFrame) -> pd.DataFrame:
        if len(spilt := table.pop(spare).dropna()):
            raise InputError(
                f"Row {spilt.index[0] + 1:,} of the data in {source.path} has more cells than there are columns; "
                f"the first extra one is {spilt.iloc[0]!r}. Does a cell hold {separator!r} without quotes?"
            )
        return table

    def chunks(places: list[int]) -> Iterator[pd.DataFrame]:
        with source.text() as file, warnings.catch_warnings(action="ignore", category=pd.errors.ParserWarning):
            split(separator, iter(file.readline, ""), first)
            tables = pd.read_csv(
                file,
                sep=separator,
                header=None,
                names=range(spare + 1),
                index_col=False,
                # Numbers that nobody asked for are quicker to parse than to keep as text.
                dtype=dict.fromkeys([*places, *words, spare], CELLS),
                keep_default_na=False,
                na_values=[""],
                skipinitialspace=True,
                chunksize=CHUNK_CELLS // (spare + 1),
                low_memory=False,
            )
            yield from (table[places] for table in data_rows(source, map(checked, tables)))

    return Found(header, chunks, separator)


def read_parquet(source: Source) -> Found:
    from pyarrow import parquet

    names = [name for name in parquet.read_schema(source.path).names if not name.startswith("__index_level_")]

    def chunks(places: list[int]) -> Iterator[pd.DataFrame]:
        file = parquet.ParquetFile(source.path, pre_buffer=False, buffer_size=2**20)
        for batch in file.iter_batches(CHUNK_CELLS // len(places), columns=[names[place] for place in places]):
            table = batch.to_pandas(ignore_metadata=True, date_as_object=False)
            words = [name for name, column in table.items() if column.dtype.name in ("str", "string")]
            yield table.astype(dict.fromkeys(words, "category"))

    return Found(names, chunks)


def read_json_lines(source: Source) -> Found:
    def records() -> Iterator[dict[str, Any]]:
        with source.text() as file:
            for number, line in enumerate(file, start=1):
                try:
                    yield from [dict(json.loads(line))] if line.strip() else []
                except (ValueError, TypeError) as error:
                    raise InputError(f"Line {number:,} of {source.path} is not one JSON object: {error}") from error

    names = list({key: None for record in islice(records(), 10_000) for key in record})

    def chunks(places: list[int]) -> Iterator[pd.DataFrame]:
        lines = records()
        while batch := list(islice(lines, CHUNK_CELLS // 4 // len(names))):
            cells = [[record.get(names[place]) for place in places] for record in batch]
            yield _typed(pd.DataFrame(cells, dtype=object))

    return Found(names, chunks)


def read_spreadsheet(source: Source) -> Found:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with source.bytes() as file:
            book = CalamineWorkbook.from_filelike(file)
        wanted = source.options.sheet
        if wanted is not None and wanted not in book.sheet_names:
            raise InputError(f"{source.path} has no sheet {wanted!r}. {suggestion(wanted, book.sheet_names)}")
        sheets = {name: book.get_sheet_by_name(name).to_python() for name in ([wanted] if wanted else book.sheet_names)}
    except CalamineError as error:
        raise InputError(f"Cannot read {source.path} as a spreadsheet: {error}") from error
    fits = {name: max(map(partial(named, source), rows[:HEAD_ROWS]), default=-1) for name, rows in sheets.items()}
    best = [name for name in fits if fits[name] == max(fits.values())]
    if len(best) > 1 and fits[best[0]] > 0:
        raise InputError(f"The sheets {listing(best)} of {source.path} all have these columns. Pick one with --sheet.")
    rows = max((sheets[name] for name in best), key=len)
    header, first = find_header(source, rows[:HEAD_ROWS])
    table = pd.DataFrame(rows[first:], dtype=object).reindex(columns=range(len(header)))

    def chunks(places: list[int]) -> Iterator[pd.DataFrame]:
        return (_typed(part.iloc[:, places]) for part in data_rows(source, iter([table.where(table != "")])))

    return Found(header, chunks)


def _typed(table: pd.DataFrame) -> pd.DataFrame:
    """Columns of Python objects: numbers keep their type, and everything else is read as text cells."""

    def column(values: pd.Series) -> pd.Series:
        if pd.api.types.infer_dtype(values) not in ("floating", "integer", "mixed-integer-float"):
            return values.map(_as_text, na_action="ignore").astype(CELLS)
        return pd.Series(whole_if_possible(pd.to_numeric(values).to_numpy()), values.index)

    return pd.DataFrame({name: column(values) for name, values in table.items()})


def _as_text(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
