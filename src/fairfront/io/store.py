"""A saved front is a folder: a manifest, and the data files that it lists.

Data files are named by their content, so a new save never touches the old one's. Replacing the manifest
is the one step that turns the old front into the new.
"""

import hashlib
import json
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from fairfront.atomic import DRAFT_PREFIX, writing
from fairfront.errors import InputError
from fairfront.io import records
from fairfront.io.migration.version_1 import from_version_1
from fairfront.io.migration.version_2 import from_version_2

FORMAT, VERSION = "fairfront", 3
MANIFEST, DATA, REPORT, PICTURE, LOCK = "manifest.json", "data", "report.html", "front.png", ".lock"
_DATA_FILE = re.compile(r"[0-9a-f]{32}\.(safetensors|txt|json|skops)")


def check_destination(path: Path, force: bool) -> None:
    """Refuse early, before a long search, what `write` would refuse."""
    if not path.exists() or (path.is_dir() and all(map(_is_leftover, path.iterdir()))):
        return
    if not _is_front(path):
        raise InputError(f"{path} exists and is not a saved front, so it is never replaced. Name a new folder.")
    if not force:
        raise InputError(f"{path} already holds a front. Pass force=True (--force) to replace it.")


def write(folder: Path, record: Any, views: dict[str, bytes], force: bool, check: Callable[[Any], None]) -> None:
    """`check` is given the record as it reads back, and nothing is written if it raises."""
    check_destination(folder, force)
    content, data = records.encode(record)
    manifest = {"format": FORMAT, "version": VERSION, "files": sorted(data), "checksum": _checksum(content)}
    text = json.dumps(manifest | {"content": content}, allow_nan=False)
    check(records.decode(json.loads(text)["content"], data))
    files = {f"{DATA}/{name}": file for name, file in data.items()} | {MANIFEST: text.encode()} | views
    with FileLock(folder / LOCK):  # two saves at once would clear each other's files
        check_destination(folder, force)
        for name, file in files.items():
            with writing(folder / name) as draft:
                draft.write_bytes(file)
        old = [path for path in (folder / DATA).iterdir() if _DATA_FILE.fullmatch(path.name)]
        for stale in (*old, folder / REPORT, folder / PICTURE):
            if stale.relative_to(folder).as_posix() not in files:
                stale.unlink(missing_ok=True)
        for abandoned in (*folder.glob(f"{DRAFT_PREFIX}*"), *(folder / DATA).glob(f"{DRAFT_PREFIX}*")):
            shutil.rmtree(abandoned)


@contextmanager
def reading(folder: Path) -> Iterator[Any]:
    """The saved record, in today's form. What goes wrong with it inside the block is reported as damage."""
    if not (folder / MANIFEST).is_file():
        cause = f"it has no {MANIFEST}." if folder.exists() else "it does not exist."
        raise InputError(f"{folder} is not a saved front: {cause}")
    try:
        yield _read(folder)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"The saved front {folder} is damaged: {error}") from error


def _read(folder: Path) -> Any:
    manifest = json.loads(text := (folder / MANIFEST).read_bytes())
    if manifest["format"] != FORMAT:
        raise InputError(f"{folder} is not a saved front.")
    if manifest["version"] > VERSION:
        raise InputError(
            f"{folder} has format version {manifest['version']}, from a newer fairfront. This one reads up to "
            f"version {VERSION}: upgrade it."
        )
    if manifest["checksum"] != _checksum(manifest["content"]):
        raise ValueError(f"{MANIFEST} has been changed")
    try:
        files = {name: _data_file(folder, name) for name in manifest["files"]}
    except FileNotFoundError:
        if (folder / MANIFEST).read_bytes() == text:
            raise
        return _read(folder)  # it was replaced meanwhile
    if manifest["version"] == 1:
        return from_version_2(from_version_1(manifest["content"], files))
    record = records.decode(manifest["content"], files)
    return from_version_2(record) if manifest["version"] == 2 else record


def _data_file(folder: Path, name: str) -> bytes:
    if not _DATA_FILE.fullmatch(name):
        raise ValueError(f"{name!r} is not the name of a data file")
    data = (folder / DATA / name).read_bytes()
    if not name.startswith(hashlib.sha256(data).hexdigest()[:32]):
        raise ValueError(f"{DATA}/{name} does not match its checksum")
    return data


def _checksum(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _is_front(path: Path) -> bool:
    try:
        return bool(json.loads((path / MANIFEST).read_bytes())["format"] == FORMAT)
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _is_leftover(entry: Path) -> bool:
    """Whether it can only be what a killed or running save left in an empty folder."""
    if entry.name == DATA and entry.is_dir():
        return all(_DATA_FILE.fullmatch(part.name) or _is_leftover(part) for part in entry.iterdir())
    return entry.name == LOCK or entry.name.startswith(DRAFT_PREFIX)
