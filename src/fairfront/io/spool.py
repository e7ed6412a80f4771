"""Chunks of rows that must be read several times, kept in a temporary file once they outgrow memory."""

import pickle
import tempfile
import weakref
from collections.abc import Iterator
from typing import Generic, TypeVar

Chunk = TypeVar("Chunk")

_IN_MEMORY = 2**26
"""Bytes. The scores of a few million rows fit, so that most files never reach the disk."""


class Spool(Generic[Chunk]):
    """The file is this process's own and has no name, so nothing else can read it, or write what is unpickled."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._starts: list[int] = []
        weakref.finalize(self, self._file.close)

    def append(self, chunk: Chunk) -> None:
        self._starts.append(self._file.seek(0, 2))
        pickle.dump(chunk, self._file, pickle.HIGHEST_PROTOCOL)

    def __iter__(self) -> Iterator[Chunk]:
        for start in self._starts:
            self._file.seek(start)
            yield pickle.load(self._file)
