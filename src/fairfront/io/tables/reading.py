"""A table on disk, whatever its format: its columns by name, and its rows a chunk at a time."""

import csv
import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from fairfront import limits
from fairfront.errors import InputError, listing, suggestion
from fairfront.io.tables.formats import find_table
from fairfront.io.tables.layout import unique_names
from fairfront.io.tables.source import FileOptions, Source
from fairfront.io.tables.spelling import spelling


class TableFile:
    """`expected` names some of its columns, which tells the header from a title."""

    def __init__(self, path: Path, options: FileOptions, expected: Collection[Any] = ()) -> None:
        self.path, self.expected = path, {spelling(name) for name in expected}
        source = Source(path, options, self.expected)
        self.notes = source.notes
        with self._failures():
            header, self._chunks, self.separator = find_table(source)
        limits.check_limit(len(header), limits.TABLE_COLUMNS, f"columns in {path}", "Leave some out of the file.")
        self.names, self._repeated = unique_names(header)
        if self._repeated:
            self.notes.append(f"More than one column is named {listing(self._repeated)}; the later ones are numbered.")

    def find(self, wanted: Any, among_repeats: bool = False) -> str:
        """The file's own name for a column, whatever its case and spaces."""
        found = [wanted] if wanted in self.names else [n for n in self.names if spelling(n) == spelling(wanted)]
        if len(found) > 1 or (found and found[0] in self._repeated and not among_repeats):
            raise InputError(
                f"{self.path} has more than one column named {wanted!r}. Rename one, or name all with --columns."
            )
        if found:
            return found[0]
        hint = suggestion(wanted, self.names)
        if any(re.fullmatch(r"[\d.]+", n) for n in self.names) and not self.expected & set(map(spelling, self.names)):
            hint = "It seems to have no header: name its columns with --columns."
        raise InputError(f"{self.path} has no column {wanted!r}. {hint}")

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
