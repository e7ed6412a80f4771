"""Objects as JSON, arrays as safetensors, and models in their libraries' own formats.

Only the kinds listed here can be made from a file. An object that several points share is written once.
"""

import hashlib
import math
from dataclasses import fields
from importlib import import_module
from typing import Any

import numpy as np
import safetensors.numpy

from fairfront.io import foreign

# Each name is part of the file format, and so are its class's fields. A class may move, but a renamed
# or removed field needs a new format version and a migration.
KINDS = {
    "AsGiven": "data.encoding",
    "Audit": "auditing.audit",
    "BlackBox": "models.wrapper",
    "Calling": "models.torch.calling",
    "Change": "front.point",
    "Column": "data.encoding",
    "Corrected": "models.corrections",
    "DenseEstimator": "models.linear",
    "Dropped": "front.point",
    "Embedder": "data.text",
    "Goal": "front.goal",
    "History": "front.point",
    "Labels": "core.target",
    "LightGBM": "models.lightgbm",
    "Network": "models.torch.network",
    "ParameterDirections": "models.corrections",
    "PipelineReader": "models.estimators",
    "Point": "front.point",
    "Predictor": "models.base",
    "Ray": "front.point",
    "Record": "front.front",
    "ScoreSummary": "auditing.scores",
    "Selection": "front.selection",
    "Shortfall": "front.selection",
    "TableEncoder": "data.encoding",
    "Tally": "core.moments",
    "Tokens": "data.text",
    "Tolerance": "front.selection",
    "TreeDirections": "models.corrections",
    "XGBoost": "models.xgboost",
}


class Writing:
    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}
        self._arrays: dict[str, np.ndarray] = {}
        self._objects: list[dict[str, Any]] = []
        self._places: dict[int, tuple[int, Any]] = {}

    def finish(self, root: Any) -> dict[str, Any]:
        written = self.write(root)
        arrays = self.file(safetensors.numpy.save(self._arrays), ".safetensors")
        return {"root": written, "objects": self._objects, "arrays": arrays}

    def file(self, data: bytes, suffix: str) -> str:
        name = hashlib.sha256(data).hexdigest()[:32] + suffix
        self.files[name] = data
        return name

    def write(self, value: Any) -> Any:
        """JSON values stand for themselves; every JSON object is a tag with one key."""
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list | tuple):
            items = [self.write(item) for item in value]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, dict):
            return {"dict": [[self.write(key), self.write(item)] for key, item in value.items()]}
        if id(value) not in self._places:
            self._objects.append(self._describe(value))
            self._places[id(value)] = (len(self._objects) - 1, value)  # kept alive, so that its id stays its own
        return {"object": self._places[id(value)][0]}

    def _describe(self, value: Any) -> dict[str, Any]:
        if isinstance(value, np.ndarray) and value.dtype.kind in "OU":
            return {"kind": "strings", "values": self.write(value.tolist()), "objects": value.dtype.kind == "O"}
        if isinstance(value, np.ndarray):
            self._arrays[key := str(len(self._arrays))] = np.asarray(value, order="C")
            return {"kind": "array", "key": key}
        kind = type(value).__name__
        if type(value).__module__ != f"fairfront.{KINDS.get(kind)}":
            kind, parts = foreign.describe(value, self.file)
        else:
            parts = {f.name: getattr(value, f.name) for f in fields(value) if f.metadata.get("saved", True)}
            parts |= foreign.stand_ins(kind, value)
        return {"kind": kind, "fields": {name: self.write(part) for name, part in parts.items()}}


class Reading:
    def __init__(self, files: dict[str, bytes], supplied: Any) -> None:
        self.source = foreign.Source(files, supplied)
        self._objects: list[Any] = []

    def start(self, content: dict[str, Any]) -> Any:
        self._arrays = safetensors.numpy.load(self.source.files[content["arrays"]])
        for description in content["objects"]:  # each refers only to earlier ones
            self._objects.append(self._build(description))
        return self.read(content["root"])

    def read(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.read(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((tag, inner),) = value.items()
        if tag == "object":
            return self._objects[inner]
        return float(inner) if tag == "float" else {"tuple": tuple, "dict": dict}[tag](self.read(inner))

    def _build(self, description: dict[str, Any]) -> Any:
        kind = description["kind"]
        if kind == "array":
            return self._arrays[description["key"]]
        if kind == "strings":
            return np.array(self.read(description["values"]), dtype=object if description["objects"] else str)
        parts = {name: self.read(part) for name, part in description["fields"].items()}
        if kind not in KINDS:
            return foreign.build(kind, parts, self.source)
        return getattr(import_module(f"fairfront.{KINDS[kind]}"), kind)(**parts)
