"""Chunks of rows that must be read several times, kept in a temporary file once they outgrow memory."""

import pickle
import tempfile
import weakref
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

Chunk = TypeVar("Chunk")

_IN_MEMORY = 2**26
"""Bytes. The scores of a few million rows fit, so that most files never reach the disk."""


class Spool(Generic[Chunk]):
    """The file is this process's own and has no name, so nothing else can read it, or write what is unpickled."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._starts: dict[Hashable, list[int]] = {}
        weakref.finalize(self, self._file.close)

    def append(self, chunk: Chunk, key: Hashable = None) -> None:
        start = self._file.seek(0, 2)
        pickle.dump(chunk, self._file, pickle.HIGHEST_PROTOCOL)
        self._starts.setdefault(key, []).append(start)

    def under(self, key: Hashable = None) -> Iterable[Chunk]:
        """The chunks that were appended with this key, which can be read any number of times."""
        return _Chunks(self, self._starts.get(key, []))

    def read(self, start: int) -> Chunk:
        self._file.seek(start)
        return pickle.load(self._file)


@dataclass(frozen=True)
class _Chunks(Generic[Chunk]):
    spool: Spool[Chunk]
    starts: list[int]

    def __iter__(self) -> Iterator[Chunk]:
        return map(self.spool.read, self.starts)
