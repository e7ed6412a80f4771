"""Writing a file so that it appears whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fairfront.errors import InputError

DRAFT_PREFIX = ".fairfront-draft-"


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A scratch path beside `path`, which is cleared however the block ends."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=path.parent)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    with scratch as folder:
        yield Path(folder) / path.name


def flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` if the block ends well."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{target} is a folder. Name a file to write.")
    with drafting(target) as draft:
        yield draft
        flush(draft)
        draft.replace(target)
