"""A table on disk, whatever its format: its columns by name, and its rows a chunk at a time."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd
import pyarrow as pa

from fairfront import limits
from fairfront.core.columns import spelling
from fairfront.errors import InputError, listing, suggestion
from fairfront.io.tables.delimited import read_delimited
from fairfront.io.tables.formats import read_json_lines, read_parquet, read_spreadsheet
from fairfront.io.tables.layout import named
from fairfront.io.tables.source import Found, Source

_HINTS = {UnicodeDecodeError: ". Name its encoding with --encoding.", csv.Error: ". Is a quote left unclosed?"}


class TableFile:
    def __init__(self, source: Source) -> None:
        self.path, self.notes = source.path, source.notes
        with self._failures():
            header, self._chunks, self.separator = _open(source)
        limits.check_limit(len(header), limits.TABLE_COLUMNS, f"columns in {self.path}", "Leave some out of the file.")
        numbers = any(re.fullmatch(r"\s*-?[\d.]+", n) and n != str(place) for place, n in enumerate(header))
        if numbers and not source.columns and not named(source, header):
            raise InputError(f"{self.path} seems to have no header: name its columns with --columns.")
        self.names: list[str] = []
        self._counts: Counter[str] = Counter()
        for name in (name.strip() or f"column {place}" for place, name in enumerate(header, start=1)):
            self._counts[name] += 1
            self.names.append(name if self._counts[name] == 1 else f"{name} ({self._counts[name]})")
        if repeated := [name for name, count in self._counts.items() if count > 1]:
            self.notes.append(f"More than one column is named {listing(repeated)}; the later ones are numbered.")

    def find(self, wanted: Any, among_repeats: bool = False) -> str:
        """The file's own name for a column, whatever its case and spaces."""
        found = [wanted] if wanted in self.names else [n for n in self.names if spelling(n) == spelling(wanted)]
        if not found:
            raise InputError(f"{self.path} has no column {wanted!r}. {suggestion(wanted, self.names)}")
        if len(found) > 1 or (self._counts[found[0]] > 1 and not among_repeats):
            raise InputError(f"{self.path} has more than one column named {wanted!r}. Rename one.")
        return found[0]

    def chunks(self, columns: list[str]) -> Iterator[pd.DataFrame]:
        """The rows in order, numbered from 0, with their cells still to be interpreted."""
        rows = 0
        with self._failures():
            for chunk in self._chunks([self.names.index(name) for name in columns]):
                if len(chunk):
                    yield chunk.set_axis(columns, axis=1).set_axis(pd.RangeIndex(rows, rows + len(chunk)))
                    rows += len(chunk)
        if not rows:
            raise InputError(f"{self.path} has a header but no rows.")

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (OSError, ValueError, LookupError, csv.Error, pa.ArrowException) as error:
            reason = getattr(error, "strerror", None) or str(error).strip()
            raise InputError(f"Cannot read {self.path}: {reason}{_HINTS.get(type(error), '')}") from error


def _open(source: Source) -> Found:
    """The format is known by the first bytes, whatever the suffix says."""
    if source.path.is_dir():
        return read_parquet(source)
    with source.bytes() as file:
        start = file.read(4096)
    if start.startswith(b"PAR1"):
        return read_parquet(source)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_spreadsheet(source)
    return read_json_lines(source) if re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"', start) else read_delimited(source)
