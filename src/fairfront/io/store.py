"""A saved front is a folder: a manifest, and the data files that it lists.

Data files are named by their content, so a new save never touches the old one's. Replacing the manifest
is the one step that turns the old front into the new.
"""

import hashlib
import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from fairfront import distributed
from fairfront.atomic import DRAFT_PREFIX, drafting, writing
from fairfront.errors import InputError
from fairfront.front.front import Front
from fairfront.io.archive import Reading, Writing

FORMAT, VERSION = "fairfront", 1
MANIFEST, DATA, REPORT, PICTURE = "manifest.json", "data", "report.html", "front.png"
_DATA_FILE = re.compile(r"[0-9a-f]{32}\.(safetensors|txt|json|skops)")


def check_destination(path: Path, force: bool) -> None:
    """Refuse early, before a long search, what `save` would refuse."""
    if not path.exists() or (path.is_dir() and all(map(_is_leftover, path.iterdir()))):
        return
    if not _is_front(path):
        raise InputError(f"{path} exists and is not a saved front, so it is never replaced. Name a new folder.")
    if not force:
        raise InputError(f"{path} already holds a front. Pass force=True (--force) to replace it.")


def save(front: Front, path: str | os.PathLike[str], *, force: bool, report: bool) -> None:
    if distributed.rank():  # every process holds the same front, and the first writes it
        return
    folder = Path(path)
    check_destination(folder, force)
    archive = Writing()
    content = archive.finish({"points": list(front), "record": front.record, "selection": front.selection})
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "files": sorted(archive.files),
        "checksum": _checksum(content),
        "content": content,
    }
    views = {}
    if report:
        from fairfront.io.charts import front_png
        from fairfront.io.page import render

        views = {REPORT: render(front).encode(), PICTURE: front_png(front)}
    files = {f"{DATA}/{name}": data for name, data in archive.files.items()}
    files |= {MANIFEST: json.dumps(manifest, allow_nan=False).encode()} | views
    if folder.exists():
        _write(folder, files)
    else:
        with drafting(folder) as draft:
            _write(draft, files)
            draft.rename(folder)


def _write(folder: Path, files: dict[str, bytes]) -> None:
    for name, data in files.items():
        with writing(folder / name) as draft:
            draft.write_bytes(data)
    old = [path for path in (folder / DATA).iterdir() if _DATA_FILE.fullmatch(path.name)]
    for stale in (*old, folder / REPORT, folder / PICTURE):
        if stale.relative_to(folder).as_posix() not in files:
            stale.unlink(missing_ok=True)
    for abandoned in (*folder.glob(f"{DRAFT_PREFIX}*"), *(folder / DATA).glob(f"{DRAFT_PREFIX}*")):
        shutil.rmtree(abandoned)


def load(path: str | os.PathLike[str], model: Any = None) -> Front:
    """Open a saved front. Nothing in the folder is run as code.

    Args:
        path: The folder that `Front.save` or a command wrote.
        model: What the folder cannot hold: an instance of your own torch class (or the class, if it
            takes no arguments), or the fitted classifier or pipeline that was repaired.
    """
    folder = Path(path)
    if not (folder / MANIFEST).is_file():
        raise InputError(
            f"{folder} is not a saved front: " + (f"it has no {MANIFEST}." if folder.exists() else "it does not exist.")
        )
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] != FORMAT:
            raise InputError(f"{folder} is not a saved front.")
        if manifest["version"] > VERSION:
            raise InputError(
                f"{folder} has format version {manifest['version']}, from a newer fairfront. This one reads up to "
                f"version {VERSION}: upgrade it."
            )
        if manifest["checksum"] != _checksum(manifest["content"]):
            raise ValueError(f"{MANIFEST} has been changed")
        saved = Reading({name: _read(folder, name) for name in manifest["files"]}, model).start(manifest["content"])
        front = Front(saved["points"], saved["record"])
        front.selection = saved["selection"]
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"The saved front {folder} is damaged: {error}") from error
    return front


def _read(folder: Path, name: str) -> bytes:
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
    """Whether it can only be what a killed save left in an empty folder."""
    if entry.name == DATA and entry.is_dir():
        return all(_DATA_FILE.fullmatch(part.name) or _is_leftover(part) for part in entry.iterdir())
    return entry.name.startswith(DRAFT_PREFIX)
