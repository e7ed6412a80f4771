"""Writing a file so that it appears whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fairfront.errors import InputError

DRAFT_PREFIX = ".fairfront-draft-"
_SAME_OWNER = -1
"""Tells `os.chown` to change the group alone."""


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
    """Wait until the file's content is on the disk."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A draft whose content goes to `path` if the block ends well. Permissions, links and pipes are kept."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{target} is a folder. Name a file to write.")
    # A pipe or a device cannot be renamed over, and a file's other hard links would keep the old content.
    in_place = target.exists() and (not target.is_file() or target.stat().st_nlink != 1)
    real = Path(os.path.realpath(target))
    folder = Path(tempfile.gettempdir()) if in_place else real.parent
    with drafting(folder / target.name) as draft:  # under the name given, whose suffix says the format
        yield draft
        if in_place:
            with draft.open("rb") as content, target.open("wb") as sink:
                shutil.copyfileobj(content, sink)
            return
        flush(draft)
        if real.exists():
            _copy_access(real, draft)
        draft.replace(real)


@contextmanager
def writing_folder(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A draft folder that becomes `path` if the block ends well. Nothing that is there is replaced."""
    target = Path(path)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} exists. Name a new folder, or an empty one.")
    with drafting(target.resolve()) as draft:
        draft.mkdir()
        yield draft
        if target.exists():
            target.resolve().rmdir()
        draft.replace(target.resolve())


def _copy_access(old: Path, new: Path) -> None:
    """Give the new file the old one's group, owner and permissions, as far as this user may."""
    status = old.stat()
    for owner in (_SAME_OWNER, status.st_uid):  # only root may give a file away, but any member may set its group
        with suppress(OSError, AttributeError):
            os.chown(new, owner, status.st_gid)
    shutil.copystat(old, new)  # the mode, and access control lists
    os.utime(new)
