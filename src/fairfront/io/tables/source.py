"""A file's bytes and text, whether or not it is gzipped."""

import builtins
import codecs
import io
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, NamedTuple

import pandas as pd
import pyarrow as pa
from charset_normalizer import from_bytes

from fairfront.core.types import ColumnName
from fairfront.errors import InputError

SAMPLE_BYTES = 2**20
"""Enough to hold the header and the first rows of the widest table allowed."""
CHUNK_CELLS = 2_000_000
"""About 50 MB of text: memory stays small, and the work for each chunk is not felt."""
OBJECT_CELLS = 8
"""A cell that is a Python object takes the memory of about this many in Arrow."""
_LEAST_CHUNK_ROWS = 64
"""The first chunk must show what stands below the header."""
_GZIP_START = b"\x1f\x8b"
_MOST_VALID_BY_CHANCE = 0.05
"""Of the lines of another encoding that are not ASCII, fewer than this share happen to be valid UTF-8."""
_UTF_8_SAMPLE = "é".encode()
"""Stands in for a file that is all ASCII, which is read as UTF-8."""


def chunk_rows(width: int) -> int:
    """How many rows of this many cells make a chunk."""
    return max(CHUNK_CELLS // width, _LEAST_CHUNK_ROWS)


class TypedColumns(NamedTuple):
    """The columns that a file can give as Arrow has them, by position. Words come as dictionaries."""

    types: dict[int, pa.DataType]
    batches: Callable[[list[int]], Iterator[pa.Table]]


class RawTable(NamedTuple):
    """What the reader of any format gives: the header as it is written, and a way to read the rows."""

    header: list[str]
    chunks: Callable[[list[int]], Iterator[pd.DataFrame]]
    """Takes the positions of some columns, and reads their rows."""
    separator: str = ""
    typed: TypedColumns | None = None


class _CodecRank(NamedTuple):
    """How well an encoding fits. Ranks are compared field by field, and the least is best.

    Bytes are seldom valid UTF-8 by chance. Short text fits many code pages, and Windows-1252 is the likeliest.
    """

    is_not_utf_8: bool
    chaos: float
    """The share of the decoded text that looks garbled, rounded so that near ties are ties."""
    is_not_windows_1252: bool
    detector_place: int
    name: str


@dataclass(frozen=True)
class Source:
    """A path, and what the user says about it."""

    path: Path
    expected: Collection[ColumnName] = ()
    """Some of its columns' names, which tell the header from a title."""
    columns: list[str] | None = None
    """The names of all its columns, if it has no header."""
    sheet: str | None = None
    encoding: str | None = None
    footer: int | None = None
    """How many rows at the end are not data."""
    missing: Collection[str] = ()
    """The stated markers of a missing value, which are no units."""
    notes: list[str] = field(default_factory=list)
    """Sentences on how the file was read, to which the readers add."""

    def bytes(self) -> pa.NativeFile:
        with self.path.open("rb") as file:
            is_gzipped = file.read(len(_GZIP_START)) == _GZIP_START
        return pa.input_stream(self.path, "gzip" if is_gzipped else None)

    def text(self) -> IO[str]:
        codec = "utf_8_sig" if self.codec == "utf_8" else self.codec  # which skips a byte-order mark
        return io.TextIOWrapper(self.bytes(), codec, newline="")

    @cached_property
    def codec(self) -> str:
        """The text's encoding: the one that the user names, or else the one that fits best."""
        if self.encoding:
            return codecs.lookup(self.encoding).name.replace("-", "_")
        sample = self._encoding_sample()
        matches = from_bytes(sample, threshold=1, preemptive_behaviour=False)
        ranks = [
            _CodecRank(name != "utf_8", round(match.chaos, 1), name != "cp1252", place, name)
            for place, match in enumerate(matches)
            for name in match.could_be_from_charset
        ]
        if not ranks:
            raise InputError(f"{self.path} is not text, Parquet or a spreadsheet. If it is text, pass --encoding.")
        codec = min(ranks).name
        if not codec.startswith("utf") and _is_partly_utf_8(sample):
            raise InputError(
                f"{self.path} seems to be partly UTF-8 and partly not, as when two files are joined, so one name could "
                "be read as two. Save all of it in one encoding. If it has only one, name that with --encoding."
            )
        if codec != "utf_8":
            self.notes.append(f"{self.path.name} is read as {codec}; --encoding overrides that.")
        return codec

    def _encoding_sample(self) -> builtins.bytes:
        """The first block of whole lines that is not plain ASCII, and so can show the encoding."""
        with io.BufferedReader(self.bytes()) as file:
            while block := file.read(SAMPLE_BYTES) + file.readline(SAMPLE_BYTES):
                if block.isascii() and b"\0" not in block:
                    continue
                ends_within_utf_16_newline = len(block) % 2 == 1 and b"\n\0" in block
                return block + b"\0" if ends_within_utf_16_newline else block
        return _UTF_8_SAMPLE


def _is_partly_utf_8(sample: bytes) -> bool:
    lines = [line for line in sample.splitlines() if not line.isascii()]
    valid = sum(line.decode(errors="ignore").encode() == line for line in lines)
    return valid > _MOST_VALID_BY_CHANCE * len(lines)
