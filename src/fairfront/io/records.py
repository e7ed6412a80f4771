"""Plain records as JSON and data files. docs/format.md lists the tags for what JSON lacks."""

import hashlib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy


@dataclass(frozen=True)
class File:
    """Bytes in a library's own format. Files are named by their content, so equal ones are stored once."""

    data: bytes
    suffix: str

    @property
    def name(self) -> str:
        return hashlib.sha256(self.data).hexdigest()[:32] + self.suffix


def fields_of(owner: Any, names: str) -> dict[str, Any]:
    return {name: getattr(owner, name) for name in names.split()}


def is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    if isinstance(value, dict):
        return all(map(is_plain, [*value, *value.values()]))
    if isinstance(value, np.ndarray):
        return value.dtype != object or is_plain(value.tolist())
    return value is None or isinstance(value, bool | int | float | str | np.generic)


def encode(record: Any) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The record as JSON values, and its data files by name."""
    arrays: dict[str, np.ndarray] = {}
    files: dict[str, bytes] = {}

    def write(value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, float) and not math.isfinite(value):
            return {"$float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list | tuple):
            return list(map(write, value)) if isinstance(value, list) else {"$tuple": list(map(write, value))}
        if isinstance(value, dict):
            if all(isinstance(key, str) and not key.startswith("$") for key in value):
                return {key: write(item) for key, item in value.items()}
            return {"$pairs": [[write(key), write(item)] for key, item in value.items()]}
        if isinstance(value, File):
            files[name := value.name] = value.data
            return {"$file": name}
        if isinstance(value, pd.DataFrame):
            columns = {
                name: column.array if column.dtype == "category" else column.to_numpy()
                for name, column in value.items()
            }
            return {"$table": [value.index.name, write(columns)]}
        if isinstance(value, pd.Categorical):
            return {"$categories": [write(value.codes), value.categories.tolist()]}
        if value.dtype.kind in "OU":
            return {"$objects" if value.dtype.kind == "O" else "$strings": write(value.tolist())}
        arrays[key := str(len(arrays))] = np.asarray(value, order="C")
        return {"$array": key}

    written = write(record)
    return {"record": written, "arrays": write(File(safetensors.numpy.save(arrays), ".safetensors"))["$file"]}, files


def decode(content: dict[str, Any], files: dict[str, bytes]) -> Any:
    arrays = safetensors.numpy.load(files[content["arrays"]])
    tags: dict[str, Any] = {
        "$float": float,
        "$tuple": tuple,
        "$pairs": dict,
        "$file": lambda name: File(files[name], name[name.index(".") :]),
        "$table": lambda parts: pd.DataFrame(parts[1]).rename_axis(parts[0]),
        "$categories": lambda parts: pd.Categorical.from_codes(*parts),
        "$objects": lambda values: np.array(values, dtype=object),
        "$strings": lambda values: np.array(values, dtype=str),
        "$array": arrays.__getitem__,
    }

    def read(value: Any) -> Any:
        if isinstance(value, dict):
            tag = next(iter(value), "")
            return tags[tag](read(value[tag])) if tag.startswith("$") else {key: read(v) for key, v in value.items()}
        return list(map(read, value)) if isinstance(value, list) else value

    return read(content["record"])
