"""A saved front or audit is a folder: a manifest, and the data files that it lists.

Data files are named by their content, so a new save never touches the old one's. Replacing the manifest
is the one step that turns the old front into the new.
"""

import hashlib
import json
import re
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from filelock import FileLock

from fairfront.atomic import DRAFT_PREFIX, writing
from fairfront.core.types import Json
from fairfront.errors import InputError
from fairfront.io import records
from fairfront.io.migration.version_1 import from_version_1
from fairfront.io.migration.version_2 import from_version_2

FORMAT = "fairfront"
VERSION = 3
AUDITS = "audits_by_model"
"""The key by which a saved audit's record is told from a front's."""

HEADS = "fronts_by_head"
"""The same for the fronts of a network's heads."""

# The entries of the folder.
MANIFEST = "manifest.json"
DATA = "data"
REPORT = "report.html"
PICTURE = "front.png"
LOCK = ".lock"
_DATA_FILE = re.compile(rf"[0-9a-f]{{{records.DIGEST_LENGTH}}}\.(safetensors|txt|json|skops|cbm)")


def check_destination(path: Path, force: bool, kind: Literal["front", "audit"] = "front") -> None:
    """Refuse early, before a long search, what `write` would refuse."""
    if not path.exists():
        return
    if path.is_dir() and all(_is_leftover(entry) for entry in path.iterdir()):
        return
    if not _is_saved(path):
        raise InputError(f"{path} exists and is not a saved {kind}, so it is never replaced. Name a new folder.")
    if _is_audit(path) != (kind == "audit"):
        raise InputError(f"{path} holds something other than a saved {kind}, so it is not replaced. Name a new folder.")
    if not force:
        raise InputError(f"{path} already holds a saved {kind}. Pass force=True (--force) to replace it.")


def write(folder: Path, record: Json, views: dict[str, bytes], force: bool, check: Callable[[Json], None]) -> None:
    """Save a front's or an audit's record.

    Args:
        folder: Where to save it.
        record: The front, in the values that `records.encode` takes.
        views: The files for people to look at, such as the report, by name.
        force: Replace a front that is already there.
        check: Is given the record as it reads back. Nothing is written if it raises.
    """
    kind: Literal["front", "audit"] = "audit" if AUDITS in record else "front"
    check_destination(folder, force, kind)
    content, data_files = records.encode(record)
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "files": sorted(data_files),
        "checksum": _checksum(content),
        "content": content,
    }
    text = json.dumps(manifest, allow_nan=False)
    read_back = records.decode(json.loads(text)["content"], data_files)
    check(read_back)

    # Files are written in this order, so the manifest never lists one that is not yet there.
    files = {f"{DATA}/{name}": data for name, data in data_files.items()}
    files[MANIFEST] = text.encode()
    files |= views
    with FileLock(folder / LOCK):  # two saves at once would clear each other's files
        check_destination(folder, force, kind)
        for name, data in files.items():
            with writing(folder / name) as draft:
                draft.write_bytes(data)
        _clear_earlier_saves(folder, keep=files)


def _clear_earlier_saves(folder: Path, keep: Collection[str]) -> None:
    """Remove our own files other than those in `keep`, and the drafts of saves that were killed."""
    data_files = [path for path in (folder / DATA).iterdir() if _DATA_FILE.fullmatch(path.name)]
    for path in (*data_files, folder / REPORT, folder / PICTURE):
        if path.relative_to(folder).as_posix() not in keep:
            path.unlink(missing_ok=True)
    for parent in (folder, folder / DATA):
        for draft in list(parent.glob(f"{DRAFT_PREFIX}*")):
            shutil.rmtree(draft)


@contextmanager
def reading(folder: Path) -> Iterator[Json]:
    """Give the saved record, in today's form. What goes wrong with it inside the block is reported as damage."""
    if not (folder / MANIFEST).is_file():
        cause = f"it has no {MANIFEST}." if folder.exists() else "it does not exist."
        raise InputError(f"{folder} is not a saved front or audit: {cause}")
    try:
        yield _read(folder)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"The saved folder {folder} is damaged: {error}") from error


def _read(folder: Path) -> Json:
    text = (folder / MANIFEST).read_bytes()
    manifest = json.loads(text)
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
        files = {name: _read_data_file(folder, name) for name in manifest["files"]}
    except FileNotFoundError:
        was_replaced_meanwhile = (folder / MANIFEST).read_bytes() != text
        if was_replaced_meanwhile:
            return _read(folder)
        raise
    if manifest["version"] == 1:
        return from_version_2(from_version_1(manifest["content"], files))
    record = records.decode(manifest["content"], files)
    return from_version_2(record) if manifest["version"] == 2 else record


def _read_data_file(folder: Path, name: str) -> bytes:
    if not _DATA_FILE.fullmatch(name):
        raise ValueError(f"{name!r} is not the name of a data file")
    data = (folder / DATA / name).read_bytes()
    if not name.startswith(records.digest(data)):
        raise ValueError(f"{DATA}/{name} does not match its checksum")
    return data


def _checksum(content: Json) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _is_saved(path: Path) -> bool:
    try:
        manifest = json.loads((path / MANIFEST).read_bytes())
        return bool(manifest["format"] == FORMAT)
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _is_audit(path: Path) -> bool:
    return f'"{AUDITS}": '.encode() in (path / MANIFEST).read_bytes()


def _is_leftover(entry: Path) -> bool:
    """Whether the entry can only be what a killed or running save left in an empty folder."""
    if entry.name == DATA and entry.is_dir():
        return all(_DATA_FILE.fullmatch(part.name) or _is_leftover(part) for part in entry.iterdir())
    return entry.name == LOCK or entry.name.startswith(DRAFT_PREFIX)
