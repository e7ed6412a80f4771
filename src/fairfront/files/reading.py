"""Finding the table in a file: CSV and its kin, Parquet, JSON Lines, or a spreadsheet."""

import codecs
import csv
import gzip
import io
import json
import re
import warnings
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fairfront import limits
from fairfront.errors import InputError, listing, suggestion
from fairfront.files.layout import is_footer, is_units, unique_names
from fairfront.files.spelling import spelling
from fairfront.files.values import CELLS

CHUNK_CELLS = 2_000_000
_HEAD_ROWS = 200


@dataclass(frozen=True)
class FileOptions:
    columns: list[str] | None = None
    """Names, for a file that has no header."""
    sheet: str | None = None
    encoding: str | None = None


class TableFile:
    """A table on disk. `expected` names some of its columns, which tells the header from a title."""

    def __init__(self, path: Path, options: FileOptions, expected: Collection[Any] = ()) -> None:
        self.path, self.options, self.expected = path, options, {spelling(name) for name in expected}
        self.notes: list[str] = []
        self.separator = ""
        with self._failures():
            with path.open("rb") as file:
                self._zipped = file.read(2) == b"\x1f\x8b"
            with self._bytes() as file:
                start = file.read(4096)
            if not start.strip():
                raise InputError(f"{path} is empty.")
            if start.startswith(b"PAR1"):
                header, self._chunks = self._parquet()
            elif start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
                header, self._chunks = self._spreadsheet()
            else:
                self._encoding = options.encoding or self._find_encoding()
                header, self._chunks = (
                    self._json_lines() if re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"', start) else self._delimited()
                )
        limits.check_limit(len(header), limits.TABLE_COLUMNS, f"columns in {path}", "Leave some out of the file.")
        self.names, self._repeated = unique_names(header)
        if self._repeated:
            self.notes.append(f"More than one column is named {listing(self._repeated)}; the later ones are numbered.")

    def find(self, wanted: Any, among_repeats: bool = False) -> str:
        """The file's own name for a column, whatever its case and spaces."""
        found = [name for name in self.names if name == wanted] or [
            n for n in self.names if spelling(n) == spelling(wanted)
        ]
        if len(found) > 1 or (found and found[0] in self._repeated and not among_repeats):
            raise InputError(
                f"{self.path} has more than one column named {wanted!r}. Rename one, or name all with --columns."
            )
        if not found:
            headless = not self.expected & set(map(spelling, self.names)) and any(
                re.fullmatch(r"[\d.]+", n) for n in self.names
            )
            hint = (
                "It seems to have no header: name its columns with --columns."
                if headless
                else suggestion(wanted, self.names)
            )
            raise InputError(f"{self.path} has no column {wanted!r}. {hint}")
        return found[0]

    def chunks(self, columns: list[str] | None = None) -> Iterator[pd.DataFrame]:
        """The rows in order, without blank ones. Cells of a text file are `CELLS`, still to be interpreted."""
        rows, places = 0, [self.names.index(name) for name in columns or self.names]
        with self._failures():
            for chunk in self._chunks(places):
                if len(chunk):
                    yield chunk.set_axis(columns or self.names, axis=1).set_axis(pd.RangeIndex(rows, rows + len(chunk)))
                    rows += len(chunk)
        if not rows:
            raise InputError(f"{self.path} has a header but no rows.")

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (OSError, ValueError, EOFError, LookupError, csv.Error, zlib.error, pa.ArrowException) as error:
            raise InputError(
                f"Cannot read {self.path}: {getattr(error, 'strerror', None) or str(error).strip()}"
            ) from error

    def _bytes(self) -> IO[bytes]:
        return gzip.open(self.path) if self._zipped else self.path.open("rb")  # type: ignore[return-value]

    def _text(self) -> IO[str]:
        return io.TextIOWrapper(self._bytes(), self._encoding)

    def _find_encoding(self) -> str:
        decoder = codecs.getincrementaldecoder("utf-8")()
        with self._bytes() as file:
            for block in iter(lambda: file.read(2**20), b""):
                try:
                    if decoder.decode(block).count("\0") > len(block) / 4:
                        break
                except UnicodeDecodeError:
                    break
            else:
                return "utf-8-sig"
        from charset_normalizer import from_bytes

        # Short Western text fits many code pages equally well, and Windows-1252 is the likeliest.
        found = min(
            from_bytes(block), key=lambda m: (round(m.chaos, 1), "cp1252" not in m.could_be_from_charset), default=None
        )
        if found is None:
            raise InputError(f"{self.path} is not text, Parquet or a spreadsheet. If it is text, pass --encoding.")
        encoding = "cp1252" if "cp1252" in found.could_be_from_charset else found.encoding
        self.notes.append(f"{self.path.name} is read as {encoding}; --encoding overrides that.")
        return encoding

    def _parquet(self) -> tuple[list[str], Any]:
        from pyarrow import parquet

        names = [name for name in parquet.read_schema(self.path).names if not name.startswith("__index_level_")]

        def chunks(places: list[int]) -> Iterator[pd.DataFrame]:
            file = parquet.ParquetFile(self.path, pre_buffer=False, buffer_size=2**20)
            for batch in file.iter_batches(CHUNK_CELLS // len(places), columns=[names[place] for place in places]):
                table = batch.to_pandas(ignore_metadata=True, date_as_object=False)
                yield table.astype(
                    {name: "category" for name, column in table.items() if column.dtype.name in ("str", "string")}
                )

        return names, chunks

    def _json_lines(self) -> tuple[list[str], Any]:
        def records() -> Iterator[dict[str, Any]]:
            with self._text() as file:
                for number, line in enumerate(file, start=1):
                    try:
                        yield from [dict(json.loads(line))] if line.strip() else []
                    except (ValueError, TypeError) as error:
                        raise InputError(f"Line {number:,} of {self.path} is not one JSON object: {error}") from error

        names = list({key: None for record in islice(records(), 10_000) for key in record})

        def chunks(places: list[int]) -> Iterator[pd.DataFrame]:
            lines = records()
            while batch := list(islice(lines, CHUNK_CELLS // 4 // len(names))):
                yield _typed(
                    pd.DataFrame([[record.get(names[place]) for place in places] for record in batch], dtype=object)
                )

        return names, chunks

    def _spreadsheet(self) -> tuple[list[str], Any]:
        from python_calamine import CalamineError, CalamineWorkbook

        try:
            with self._bytes() as file:
                book = CalamineWorkbook.from_filelike(file)
            wanted = self.options.sheet
            if wanted is not None and wanted not in book.sheet_names:
                raise InputError(f"{self.path} has no sheet {wanted!r}. {suggestion(wanted, book.sheet_names)}")
            sheets = {
                name: book.get_sheet_by_name(name).to_python() for name in ([wanted] if wanted else book.sheet_names)
            }
        except CalamineError as error:
            raise InputError(f"Cannot read {self.path} as a spreadsheet: {error}") from error
        fits = {name: max(map(self._named, rows[:_HEAD_ROWS]), default=-1) for name, rows in sheets.items()}
        best = [name for name in fits if fits[name] == max(fits.values())]
        if len(best) > 1 and fits[best[0]] > 0:
            raise InputError(
                f"The sheets {listing(best)} of {self.path} all have these columns. Pick one with --sheet."
            )
        rows = max((sheets[name] for name in best), key=len)
        header, first = self._header(rows[:_HEAD_ROWS])
        table = pd.DataFrame(rows[first:], dtype=object).reindex(columns=range(len(header)))
        return header, lambda places: self._tidy(iter([table.where(table != "")]), places, _typed)

    def _delimited(self) -> tuple[list[str], Any]:
        with self._text() as file:
            head = file.read(2**20)
        csv.field_size_limit(max(csv.field_size_limit(), 2**21))

        def split(separator: str) -> list[list[str]]:
            return list(islice(csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True), _HEAD_ROWS))

        def fit(separator: str) -> tuple[int, int, int]:
            """Best if it shows the expected names, and then if it gives most rows one width."""
            rows = split(separator)
            width, count = max(
                Counter(len(row) for row in rows if len(row) > 1).items(), key=lambda p: p[::-1], default=(1, 0)
            )
            return max(map(self._named, rows)), count, width

        self.separator = max(",;\t|", key=fit)
        header, first = self._header(split(self.separator))

        def chunks(places: list[int]) -> Iterator[pd.DataFrame]:
            with self._text() as file, warnings.catch_warnings():
                warnings.simplefilter("ignore", pd.errors.ParserWarning)  # long rows are caught below
                list(
                    islice(csv.reader(iter(file.readline, ""), delimiter=self.separator, skipinitialspace=True), first)
                )
                options = {
                    "dtype": object,
                    "keep_default_na": False,
                    "na_values": [""],
                    "skipinitialspace": True,
                    "index_col": False,
                }
                rows = CHUNK_CELLS // (len(header) + 1)
                tables = pd.read_csv(
                    file, sep=self.separator, header=None, names=range(len(header) + 1), chunksize=rows, **options
                )
                yield from self._tidy(
                    (self._no_spill(table) for table in tables), places, lambda table: table.astype(CELLS)
                )

        return header, chunks

    def _no_spill(self, table: pd.DataFrame) -> pd.DataFrame:
        spilt = table.iloc[:, -1].dropna()
        if len(spilt):
            raise InputError(
                f"Row {spilt.index[0] + 1:,} of the data in {self.path} has more cells than there are columns; "
                f"the first extra one is {spilt.iloc[0]!r}. Does a cell hold {self.separator!r} without quotes?"
            )
        return table.iloc[:, :-1]

    def _named(self, row: list[Any]) -> int:
        return len(self.expected & set(map(spelling, row)))

    def _header(self, rows: list[list[Any]]) -> tuple[list[str], int]:
        """The names, and how many rows come before the data."""
        filled = [sum(bool(str(cell).strip()) for cell in row) for row in rows]
        if not any(filled):
            raise InputError(f"{self.path} is empty.")
        full = [place for place, count in enumerate(filled) if count > max(filled) / 2]
        if names := self.options.columns:
            first = rows[full[0]]
            if not max(filled) <= len(names) <= len(first):
                raise InputError(
                    f"--columns gives {len(names)} names, and {self.path} has {max(len(first), *filled)} columns."
                )
            return names, full[0] + (self._named(first) > 0)
        top = (
            max(range(len(rows)), key=lambda place: (self._named(rows[place]), filled[place]))
            if any(map(self._named, rows))
            else full[0]
        )
        return [str(cell) for cell in rows[top]], top + 1

    def _tidy(self, tables: Iterator[pd.DataFrame], places: list[int], convert: Any) -> Iterator[pd.DataFrame]:
        """Leave out blank rows, units below the header, and totals or a remark at the end."""
        last = None
        for table in tables:
            unsure = table[table.iloc[:, 0].isna()]
            table = table.drop(unsure.index[unsure.isna().all(axis=1)]) if len(unsure) else table
            if last is None and is_units(table):
                self.notes.append(f"The row below the header of {self.path.name} holds units, and is left out.")
                table = table.iloc[1:]
            if len(table):
                if last is not None:
                    yield convert(last.iloc[:, places])
                last = table
        if last is not None:
            while len(last) > 1 and is_footer(last.iloc[-1]):
                self.notes.append(f"A last row of {self.path.name}, {last.iloc[-1].dropna().iloc[0]!r}, is left out.")
                last = last.iloc[:-1]
            yield convert(last.iloc[:, places])


def _typed(table: pd.DataFrame) -> pd.DataFrame:
    """Columns of Python objects: numbers keep their type, and everything else is read as text cells."""

    def column(values: pd.Series) -> pd.Series:
        if pd.api.types.infer_dtype(values) not in ("floating", "integer", "mixed-integer-float"):
            return values.map(
                lambda v: str(int(v) if isinstance(v, float) and v.is_integer() else v), na_action="ignore"
            ).astype(CELLS)
        numbers = pd.to_numeric(values)
        return numbers.astype(np.int64) if ((numbers % 1 == 0) & (numbers.abs() < 2**53)).all() else numbers

    return pd.DataFrame({name: column(values) for name, values in table.items()})
