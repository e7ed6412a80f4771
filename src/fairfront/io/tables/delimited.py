"""CSV and its kin. Every cell is read as text, so that codes stay as they are written."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from fairfront.errors import InputError
from fairfront.io.tables.layout import EDGE_ROWS, count_expected, data_rows, find_header
from fairfront.io.tables.numbers import CELLS
from fairfront.io.tables.source import OBJECT_CELLS, SAMPLE_BYTES, RawTable, Source, chunk_rows

if TYPE_CHECKING:
    from _csv import Reader

SEPARATORS = ",;\t| "
"""Of separators that fit equally well, the earlier one is taken."""
BLOCK_BYTES = 2**20
"""Arrow reads dozens of blocks ahead, so larger ones cost memory."""
LONGEST_CELL = 2**24
"""A cell may hold a whole document."""
_LAYOUT_LINE = re.compile(r"\s*$|#\s|```")
"""A blank line, a comment or a Markdown fence."""


def read_delimited(source: Source) -> RawTable:
    with source.text() as file:
        head = file.readlines(SAMPLE_BYTES)
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))

    separator = max(SEPARATORS, key=lambda candidate: _separator_fit(source, head, candidate))
    rows = _first_rows(head, separator)
    header, first_data_row = find_header(source, rows)
    data = rows[first_data_row:]
    if source.columns and data and separator != " ":
        width = max(len(row) for row in data)
        if len(header) > width:
            raise InputError(f"--columns gives {len(header)} names, and {source.path} has {width} columns.")

    body = _Body(
        source,
        separator,
        width=len(header),
        skipped_lines=_count_lines(head, separator, first_data_row),
        # Arrow takes a quote after a space for text.
        suits_arrow=separator == " " or not any(f'{separator} "' in line for line in head),
    )

    def chunks(places: list[int]) -> Iterator[pd.DataFrame]:
        for chunk in data_rows(source, header, body.chunks):
            yield chunk[places]

    return RawTable(header, chunks, separator)


class _SeparatorFit(NamedTuple):
    """How well a separator splits the first rows. Fits are compared field by field, and the greatest is best."""

    expected_names: int
    splits_header: bool
    regular_rows: int
    """The rows that have the header's width, or one cell more, as a final separator gives."""


def _separator_fit(source: Source, head: list[str], separator: str) -> _SeparatorFit:
    rows = _first_rows(head, separator)
    header: list[str] = []
    if any(any(row) for row in rows):
        header, first_data_row = find_header(source, rows)
        rows = rows[first_data_row:]
    regular_rows = sum(0 <= len(row) - len(header) <= 1 for row in rows)
    return _SeparatorFit(count_expected(source, header), len(header) > 1, regular_rows)


def _split(lines: Iterable[str], separator: str, strict: bool = False) -> "Reader":
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _first_rows(head: list[str], separator: str) -> list[list[str]]:
    return list(islice(_split(head, separator), EDGE_ROWS))


def _count_lines(head: list[str], separator: str, rows: int) -> int:
    """How many lines the first rows take. A quoted cell may run over several."""
    reader = _split(head, separator)
    for _ in range(rows):
        next(reader, None)
    return reader.line_num


def _as_cells(table: pa.Table) -> pd.DataFrame:
    cells = table.to_pandas(types_mapper=lambda _: CELLS, use_threads=False)
    return cells.set_axis(range(table.num_columns), axis=1)


@dataclass(frozen=True)
class _Body:
    """The lines of a file below its header."""

    source: Source
    separator: str
    width: int
    skipped_lines: int
    suits_arrow: bool

    def chunks(self) -> Iterator[pd.DataFrame]:
        """Arrow reads for as long as the rows are regular, and the slower `csv` module reads on from there."""
        rows_read = 0
        if self.suits_arrow:
            with suppress(pa.ArrowInvalid):
                for chunk in self._arrow_chunks():
                    # Arrow takes an unclosed quote for a cell that runs to the end.
                    if "\n" in str(chunk.iloc[-1, -1]):
                        break
                    rows_read += len(chunk)
                    yield chunk
                else:
                    return
        yield from self._python_chunks(rows_read)

    def _arrow_chunks(self) -> Iterator[pd.DataFrame]:
        names = [str(place) for place in range(self.width)]
        read_options = arrow_csv.ReadOptions(
            use_threads=False,
            block_size=BLOCK_BYTES,
            skip_rows=self.skipped_lines,
            column_names=names,
            encoding=self.source.codec,
        )
        parse_options = arrow_csv.ParseOptions(
            delimiter=self.separator, newlines_in_values=True, ignore_empty_lines=self.width > 1
        )
        convert_options = arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()), null_values=["", " "], strings_can_be_null=True
        )
        with arrow_csv.open_csv(self.source.bytes(), read_options, parse_options, convert_options) as reader:
            for batch in reader:
                further_batches = islice(reader, chunk_rows(self.width) // len(batch))
                table = pa.Table.from_batches([batch, *further_batches])
                yield _as_cells(table)

    def _python_chunks(self, rows_read: int) -> Iterator[pd.DataFrame]:
        """The rows after the first `rows_read`, counted as Arrow counts them."""
        with self.source.text() as file:
            lines = islice(file, self.skipped_lines, None)
            # In a file of one column, an empty line is a missing value.
            rows = (row for row in _split(lines, self.separator, strict=True) if row or self.width == 1)
            numbered_rows = islice(enumerate(rows, start=1), rows_read, None)
            while batch := list(islice(numbered_rows, chunk_rows(OBJECT_CELLS * self.width))):
                cells = [self._padded(row, number) for number, row in batch if not self._is_layout(row)]
                yield pd.DataFrame(cells, columns=range(self.width), dtype=CELLS).replace("", None)

    def _is_layout(self, row: list[str]) -> bool:
        is_lone_cell = self.width > 1 and len(row) < self.width and not any(row[1:])
        return is_lone_cell and _LAYOUT_LINE.match(row[0]) is not None

    def _padded(self, row: list[str], number: int) -> list[str]:
        """The row at the header's width. A short row lacks its last cells, unless spaces separate them."""
        has_extra_cells = any(row[self.width :])
        may_lack_any_cell = self.separator == " " and len(row) < self.width
        if has_extra_cells or may_lack_any_cell:
            raise InputError(
                f"Row {number:,} of the data in {self.source.path} has {len(row)} cells, and there are {self.width} "
                f"columns. Does a cell hold {self.separator!r} without quotes?"
            )
        return row[: self.width] + [""] * (self.width - len(row))
