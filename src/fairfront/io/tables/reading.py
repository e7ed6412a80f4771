"""A table on disk, whatever its format: its columns by name, and its rows a chunk at a time."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import pandas as pd
import pyarrow as pa

from fairfront import limits
from fairfront.core.columns import spelling
from fairfront.core.types import ColumnName
from fairfront.errors import InputError, listing, suggestion
from fairfront.io.tables.delimited import read_delimited
from fairfront.io.tables.formats import read_json_lines, read_parquet, read_spreadsheet
from fairfront.io.tables.layout import count_expected
from fairfront.io.tables.refusals import Faults
from fairfront.io.tables.source import RawTable, Source

_HINTS: dict[type[Exception], str] = {
    UnicodeDecodeError: ". Name its encoding with --encoding.",
    csv.Error: ". Is a quote left unclosed?",
}
_START_BYTES = 4096
"""Enough to see a file's format, even after some blank lines."""
_PARQUET_START = b"PAR1"
_SPREADSHEET_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # a zip archive (.xlsx, .ods), or an OLE file (.xls)
_JSON_LINES_START = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"')


class TableFile:
    """A table that is open for reading.

    Attributes:
        path: Where it is.
        names: Its columns' names, each made unique and none blank.
        twins: The later columns that have the name and the cells of one that was asked for.
        separator: What separates its cells, or "" if it is not delimited text.
        notes: Sentences on how it was read. Reading its rows may add more.
    """

    def __init__(self, source: Source) -> None:
        self.path = source.path
        self.notes = source.notes
        with self._explaining_failures():
            self._table = _open(source)
        self.separator = self._table.separator
        header = self._table.header
        limits.check_limit(len(header), limits.TABLE_COLUMNS, f"columns in {self.path}", "Leave some out of the file.")
        if _holds_numbers(header) and not source.columns and not count_expected(source, header):
            raise InputError(f"{self.path} seems to have no header: name its columns with --columns.")

        self.names: list[str] = []
        self.twins: set[str] = set()
        self._counts: Counter[str] = Counter()
        for number, cell in enumerate(header, start=1):
            name = cell.strip() or f"column {number}"
            self._counts[name] += 1
            occurrence = self._counts[name]
            self.names.append(name if occurrence == 1 else f"{name} ({occurrence})")
        repeated = [name for name, count in self._counts.items() if count > 1]
        if repeated:
            self.notes.append(f"More than one column is named {listing(repeated)}; the later ones are numbered.")

    def find(self, wanted: ColumnName, among_repeats: bool = False) -> str:
        """The file's own name for a column, whatever its case and spaces.

        Columns of one name must have the same cells, unless `among_repeats` asks for the first. They are told apart
        as "name (1)" and "name (2)".
        """
        for name, count in self._counts.items():
            if count > 1 and spelling(wanted) == spelling(f"{name} (1)"):
                return name
        if wanted in self.names:
            found = [str(wanted)]
        else:
            found = [name for name in self.names if spelling(name) == spelling(wanted)]
        if not found:
            raise InputError(f"{self.path} has no column {wanted!r}. {suggestion(wanted, self.names)}")
        first, *others = found
        repeats = [] if among_repeats else [f"{first} ({number})" for number in range(2, self._counts[first] + 1)]
        if not self._are_twins(first, others + repeats):
            choices = [f"{first} (1)" if repeats else first, *others, *repeats]
            raise InputError(
                f"{self.path} has more than one column named {wanted!r}, and they differ. "
                f"Name one of {listing(choices)}."
            )
        return first

    def find_each(self, wanted: Iterable[ColumnName], among_repeats: bool = False) -> list[str]:
        """As `find`, with one refusal for all the columns that are not found."""
        faults = Faults()
        found = []
        for name in wanted:
            with faults.of(name):
                found.append(self.find(name, among_repeats))
        faults.refuse()
        return found

    def _are_twins(self, first: str, others: list[str]) -> bool:
        if set(others) <= self.twins:
            return True
        notes = list(self.notes)
        are_alike = all(chunk[first].equals(chunk[name]) for chunk in self.chunks([first, *others]) for name in others)
        self.notes[:] = notes  # the rows are read again, and noted then
        if are_alike:
            self.twins.update(others)
        return are_alike

    def chunks(self, columns: list[str]) -> Iterator[pd.DataFrame]:
        """The rows in order, numbered from 0, with their cells still to be interpreted."""
        rows_read = 0
        with self._explaining_failures():
            places = [self.names.index(name) for name in columns]
            for chunk in self._table.chunks(places):
                if not len(chunk):
                    continue
                row_numbers = pd.RangeIndex(rows_read, rows_read + len(chunk))
                yield chunk.set_axis(columns, axis=1).set_axis(row_numbers)
                rows_read += len(chunk)
        if not rows_read:
            raise InputError(f"{self.path} has a header but no rows.")

    @property
    def has_schema(self) -> bool:
        return self._table.typed is not None

    def stored_type(self, name: str) -> pa.DataType | None:
        """The type of a column that `batches` can give."""
        typed = self._table.typed
        return None if typed is None else typed.types.get(self.names.index(name))

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        """The cells just as the file stores them."""
        assert self._table.typed is not None
        with self._explaining_failures():
            for batch in self._table.typed.batches([self.names.index(name) for name in columns]):
                yield batch.rename_columns(list(columns))

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        """Turn what the readers raise for a bad file into an `InputError` that names it."""
        try:
            yield
        except InputError:
            raise
        except (OSError, ValueError, LookupError, csv.Error, pa.ArrowException) as error:
            reason = getattr(error, "strerror", None) or str(error).strip()
            hint = _HINTS.get(type(error), "")
            raise InputError(f"Cannot read {self.path}: {reason}{hint}") from error


def _open(source: Source) -> RawTable:
    """Open the table in the format that its first bytes show, whatever the suffix says."""
    if source.path.is_dir():
        return read_parquet(source)
    with source.bytes() as file:
        start = file.read(_START_BYTES)
    if start.startswith(_PARQUET_START):
        return read_parquet(source)
    if start.startswith(_SPREADSHEET_STARTS):
        return read_spreadsheet(source)
    if _JSON_LINES_START.match(start):
        return read_json_lines(source)
    return read_delimited(source)


def _holds_numbers(header: list[str]) -> bool:
    """Whether some name is a number, other than the column's own position, which pandas writes for no name."""
    return any(re.fullmatch(r"\s*-?[\d.]+", name) and name != str(place) for place, name in enumerate(header))
