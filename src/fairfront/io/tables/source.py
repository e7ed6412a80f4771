"""A file's bytes and text, whether or not it is gzipped."""

import codecs
import gzip
import io
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO

from fairfront.errors import InputError


@dataclass(frozen=True)
class FileOptions:
    columns: list[str] | None = None
    """Names, for a file that has no header."""
    sheet: str | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class Source:
    path: Path
    options: FileOptions
    expected: set[str]
    """The spellings of some of its columns, which tell the header from a title."""
    notes: list[str] = field(default_factory=list)

    def bytes(self) -> IO[bytes]:
        with self.path.open("rb") as file:
            zipped = file.read(2) == b"\x1f\x8b"
        return gzip.open(self.path) if zipped else self.path.open("rb")  # type: ignore[return-value]

    def text(self) -> IO[str]:
        return io.TextIOWrapper(self.bytes(), self.options.encoding or self._encoding)

    @cached_property
    def _encoding(self) -> str:
        decoder = codecs.getincrementaldecoder("utf-8")()
        with self.bytes() as file:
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
