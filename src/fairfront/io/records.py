"""Plain records as JSON and data files. docs/format.md lists the tags for what JSON lacks."""

import hashlib
import math
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import safetensors.numpy

from fairfront.core.columns import without_mask
from fairfront.core.types import Json

JsonValue: TypeAlias = Any
"""Anything that `json` reads or writes: a scalar, a list or a dict."""
RecordValue: TypeAlias = Any
"""Anything that a record holds: a JSON value, a tuple, a dict with any keys, an array, a table or a `File`."""

DIGEST_LENGTH = 32
"""The hexadecimal digits of SHA-256 that name a file. Their 128 bits do not collide by chance."""


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:DIGEST_LENGTH]


@dataclass(frozen=True)
class File:
    """Bytes in a library's own format. Files are named by their content, so equal ones are stored once."""

    data: bytes
    suffix: str

    @property
    def name(self) -> str:
        return digest(self.data) + self.suffix


def fields_of(owner: object, names: str) -> Json:
    """A record of some of an object's attributes, whose `names` are separated by spaces."""
    return {name: getattr(owner, name) for name in names.split()}


def is_plain(value: object) -> bool:
    """Whether a value is made of nothing but scalars, arrays, lists, tuples and dicts."""
    if isinstance(value, list | tuple):
        return all(is_plain(item) for item in value)
    if isinstance(value, dict):
        return all(is_plain(key) and is_plain(item) for key, item in value.items())
    if isinstance(value, np.ndarray):
        return value.dtype != object or is_plain(value.tolist())
    return value is None or isinstance(value, bool | int | float | str | np.generic)


def encode(record: RecordValue) -> tuple[Json, dict[str, bytes]]:
    """The record as JSON values, and its data files by name. All numeric arrays share one file."""
    encoder = _Encoder()
    encoded = encoder.encode(record)
    arrays_name = encoder.add_file(File(safetensors.numpy.save(encoder.arrays), ".safetensors"))
    return {"record": encoded, "arrays": arrays_name}, encoder.files


def decode(content: Json, files: dict[str, bytes]) -> RecordValue:
    """The inverse of `encode`."""
    arrays = safetensors.numpy.load(files[content["arrays"]])
    return _Decoder(arrays, files).decode(content["record"])


@dataclass
class _Encoder:
    """Turns values into JSON, and collects the arrays and files that the JSON refers to."""

    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)

    def encode(self, value: RecordValue) -> JsonValue:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"$float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, tuple):
            return {"$tuple": [self.encode(item) for item in value]}
        if isinstance(value, dict):
            return self._encode_dict(value)
        if isinstance(value, File):
            return {"$file": self.add_file(value)}
        if isinstance(value, pd.DataFrame):
            return self._encode_table(value)
        if isinstance(value, pd.Categorical):
            return {"$categories": [self.encode(value.codes), value.categories.tolist()]}
        return self._encode_array(without_mask(value))

    def add_file(self, file: File) -> str:
        name = file.name
        self.files[name] = file.data
        return name

    def _encode_dict(self, items: dict[RecordValue, RecordValue]) -> Json:
        has_json_keys = all(isinstance(key, str) and not key.startswith("$") for key in items)
        if has_json_keys:
            return {key: self.encode(item) for key, item in items.items()}
        return {"$pairs": [[self.encode(key), self.encode(item)] for key, item in items.items()]}

    def _encode_table(self, table: pd.DataFrame) -> Json:
        columns = {
            name: column.array if column.dtype == "category" else column.to_numpy() for name, column in table.items()
        }
        return {"$table": [table.index.name, self.encode(columns)]}

    def _encode_array(self, array: np.ndarray) -> Json:
        if array.dtype.kind == "O":
            return {"$objects": self.encode(array.tolist())}
        if array.dtype.kind == "U":
            return {"$strings": self.encode(array.tolist())}
        key = str(len(self.arrays))
        self.arrays[key] = np.asarray(array, order="C")
        return {"$array": key}


@dataclass(frozen=True)
class _Decoder:
    """Turns JSON back into values, given the arrays and files that it refers to."""

    arrays: dict[str, np.ndarray]
    files: dict[str, bytes]

    def decode(self, value: JsonValue) -> RecordValue:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        first_key = next(iter(value), "")
        if first_key.startswith("$"):
            return self._untagged(first_key, self.decode(value[first_key]))
        return {key: self.decode(item) for key, item in value.items()}

    def _untagged(self, tag: str, content: RecordValue) -> RecordValue:
        match tag:
            case "$array":
                return self.arrays[content]
            case "$float":
                return float(content)
            case "$tuple":
                return tuple(content)
            case "$pairs":
                return dict(content)
            case "$file":
                suffix = content[content.index(".") :]
                return File(self.files[content], suffix)
            case "$table":
                index_name, columns = content
                return pd.DataFrame(columns).rename_axis(index_name)
            case "$categories":
                codes, categories = content
                return pd.Categorical.from_codes(codes, categories)
            case "$objects":
                return np.array(content, dtype=object)
            case "$strings":
                return np.array(content, dtype=str)
        raise KeyError(tag)
