"""The adapters. Each registers itself by its `kind` when its module is imported, which is only once it is needed."""

import sys
from collections.abc import Iterator
from importlib import import_module
from typing import NamedTuple

from fairfront.core.types import UserModel
from fairfront.models.base import ADAPTERS, Model
from fairfront.optional import require


class _Home(NamedTuple):
    module: str
    library: str
    extra: str = ""
    """That of fairfront which installs the library."""


HOMES = {
    "lightgbm": _Home("lightgbm", "lightgbm"),
    "xgboost": _Home("xgboost", "xgboost", "xgboost"),
    "catboost": _Home("catboost", "catboost", "catboost"),
    "statsmodels": _Home("statsmodels", "statsmodels", "statsmodels"),
    "dense layers": _Home("linear", "sklearn"),
    "torch": _Home("torch.network", "torch", "torch"),
    "black box": _Home("black_box", "lightgbm"),
}
"""By kind. These are the only modules that a saved front can make fairfront import."""


def adapter_class(kind: str) -> type[Model]:
    if kind not in HOMES:
        raise ValueError(f"it holds a model of the unknown kind {kind!r}")
    home = HOMES[kind]
    if home.extra:
        require(home.library, home.extra)
    import_module(f"fairfront.models.{home.module}")
    return ADAPTERS[kind]


def _classes_for(model: UserModel) -> Iterator[type[Model]]:
    """The adapters of the libraries that the model's class comes from or inherits from."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    for kind, home in HOMES.items():
        if home.library in libraries and home.library in sys.modules:
            yield adapter_class(kind)


def adapter_of(model: UserModel) -> Model | None:
    """The adapter that reads a fitted model's own parameters or trees, or None."""
    return next((adapter.of(model) for adapter in _classes_for(model) if adapter.reads(model)), None)
