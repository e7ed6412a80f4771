"""CSV and its kin. Every cell is read as text, so that codes stay as they are written."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from fairfront.errors import InputError
from fairfront.io.tables.layout import EDGE_ROWS, data_rows, find_header, named
from fairfront.io.tables.numbers import CELLS
from fairfront.io.tables.source import OBJECT_CELLS, SAMPLE_BYTES, Found, Source, chunk_rows

SEPARATORS = ",;\t| "
BLOCK_BYTES = 2**20
"""Arrow reads dozens of blocks ahead, so larger ones cost memory."""
LONGEST_CELL = 2**24
"""A cell may hold a whole document."""
_NO_ROW = re.compile(r"\s*$|#\s|```")


def read_delimited(source: Source) -> Found:
    with source.text() as file:
        head = file.readlines(SAMPLE_BYTES)
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))

    def fit(separator: str) -> tuple[int, bool, int]:
        """Best if it shows the expected names, and then if it gives most rows the header's width."""
        rows = list(islice(_split(head, separator), EDGE_ROWS))
        header, first = find_header(source, rows) if any(map(any, rows)) else ([], 0)
        return named(source, header), len(header) > 1, sum(0 <= len(row) - len(header) <= 1 for row in rows[first:])

    separator = max(SEPARATORS, key=fit)
    rows = list(islice(_split(head, separator), EDGE_ROWS))
    header, first = find_header(source, rows)
    if source.columns and rows[first:] and len(header) > (width := max(map(len, rows[first:]))) and separator != " ":
        raise InputError(f"--columns gives {len(header)} names, and {source.path} has {width} columns.")
    preamble = _split(head, separator)
    list(islice(preamble, first))
    skipped = preamble.line_num  # type: ignore[attr-defined]

    def chunks() -> Iterator[pd.DataFrame]:
        """Arrow reads for as long as the rows are regular, and the slower `csv` module reads on from there."""
        done = 0
        # Arrow takes a quote after a space for text, and an unclosed quote for a cell that runs to the end.
        if separator == " " or not any(f'{separator} "' in line for line in head):
            with suppress(pa.ArrowInvalid):
                for chunk in _regular(source, separator, skipped, len(header)):
                    if "\n" in str(chunk.iloc[-1, -1]):
                        break
                    done += len(chunk)
                    yield chunk
                else:
                    return
        with source.text() as file:
            rows = _split(islice(file, skipped, None), separator, strict=True)
            rest = islice(enumerate((row for row in rows if row or len(header) == 1), start=1), done, None)
            while batch := list(islice(rest, chunk_rows(OBJECT_CELLS * len(header)))):
                cells = [fitted(number, row) for number, row in batch if not is_layout(row)]
                yield pd.DataFrame(cells, columns=range(len(header)), dtype=CELLS).replace("", None)

    def is_layout(row: list[str]) -> bool:
        return len(header) > 1 and not any(row[1:]) and len(row) < len(header) and bool(_NO_ROW.match(row[0]))

    def fitted(number: int, row: list[str]) -> list[str]:
        """A short row's last cells are missing, unless spaces separate them: then any cell might be."""
        if any(row[len(header) :]) or (separator == " " and len(row) < len(header)):
            raise InputError(
                f"Row {number:,} of the data in {source.path} has {len(row)} cells, and there are {len(header)} "
                f"columns. Does a cell hold {separator!r} without quotes?"
            )
        return row[: len(header)] + [""] * (len(header) - len(row))

    return Found(header, lambda places: (rows[places] for rows in data_rows(source, header, chunks)), separator)


def _split(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _regular(source: Source, separator: str, skipped: int, width: int) -> Iterator[pd.DataFrame]:
    names = [str(place) for place in range(width)]
    options = (
        arrow_csv.ReadOptions(
            use_threads=False, block_size=BLOCK_BYTES, skip_rows=skipped, column_names=names, encoding=source.codec
        ),
        arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=width > 1),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()), null_values=["", " "], strings_can_be_null=True
        ),
    )
    with arrow_csv.open_csv(source.bytes(), *options) as reader:
        for first in reader:
            table = pa.Table.from_batches([first, *islice(reader, chunk_rows(width) // len(first))])
            yield table.to_pandas(types_mapper=lambda _: CELLS, use_threads=False).set_axis(range(width), axis=1)
