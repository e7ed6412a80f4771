"""A file's bytes and text, whether or not it is gzipped."""

import codecs
import io
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, Any, NamedTuple

import pandas as pd
import pyarrow as pa
from charset_normalizer import from_bytes

from fairfront.errors import InputError

SAMPLE_BYTES = 2**20
"""Enough to hold the header and the first rows of the widest table allowed."""
CHUNK_CELLS = 2_000_000
"""About 50 MB of text: memory stays small, and the work for each chunk is not felt."""
OBJECT_CELLS = 8
"""A cell that is a Python object takes the memory of about this many in Arrow."""


def chunk_rows(width: int) -> int:
    return max(CHUNK_CELLS // width, 64)  # the first chunk must show what stands below the header


class Found(NamedTuple):
    header: list[str]
    chunks: Callable[[list[int]], Iterator[pd.DataFrame]]
    """From the positions of some columns, to their rows."""
    separator: str = ""


@dataclass(frozen=True)
class Source:
    """A path, and what the user says about it."""

    path: Path
    expected: Collection[Any] = ()
    """Some of its columns' names, which tell the header from a title."""
    columns: list[str] | None = None
    sheet: str | None = None
    encoding: str | None = None
    footer: int | None = None
    notes: list[str] = field(default_factory=list)

    def bytes(self) -> pa.NativeFile:
        with self.path.open("rb") as file:
            return pa.input_stream(self.path, "gzip" if file.read(2) == b"\x1f\x8b" else None)

    def text(self) -> IO[str]:
        return io.TextIOWrapper(self.bytes(), "utf_8_sig" if self.codec == "utf_8" else self.codec, newline="")

    @cached_property
    def codec(self) -> str:
        if self.encoding:
            return codecs.lookup(self.encoding).name.replace("-", "_")
        with io.BufferedReader(self.bytes()) as file:
            blocks = iter(lambda: file.read(SAMPLE_BYTES) + file.readline(SAMPLE_BYTES), b"")
            sample = next((block for block in blocks if not block.isascii() or b"\0" in block), "é".encode())
        sample += b"\0" * (len(sample) % 2 and b"\n\0" in sample)  # the other half of a UTF-16 line end
        # Bytes are seldom valid UTF-8 by chance. Short text fits many code pages, and Windows-1252 is the likeliest.
        ranked = [
            (name != "utf_8", round(match.chaos, 1), name != "cp1252", place, name)
            for place, match in enumerate(from_bytes(sample, threshold=1, preemptive_behaviour=False))
            for name in match.could_be_from_charset
        ]
        if not ranked:
            raise InputError(f"{self.path} is not text, Parquet or a spreadsheet. If it is text, pass --encoding.")
        if (codec := min(ranked)[-1]) != "utf_8":
            self.notes.append(f"{self.path.name} is read as {codec}; --encoding overrides that.")
        return codec
