"""Reading a user's model from a file."""

import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

from fairfront.cli.options import ModelFile
from fairfront.errors import InputError, listing
from fairfront.optional import require

if TYPE_CHECKING:
    from fairfront.core.types import UserModel

# The first bytes of each kind of file.
_LIGHTGBM_START = b"tree"
_XGBOOST_START = b"{"  # JSON, or its binary form
_CATBOOST_START = b"CBM1"
_ZIP_START = b"PK\x03\x04"  # skops or torch
_START_BYTES = 4

_TREE_TYPES = {
    "builtins.bytearray",
    "collections.OrderedDict",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "lightgbm.sklearn.LGBMRegressor",
    "numpy.dtype",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.tree._tree.Tree",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
    "xgboost.sklearn.XGBRegressor",
}
"""The types that ordinary tree models hold, and that skops does not trust by default."""


def read_model(source: ModelFile) -> "UserModel":
    """The model in a file, whose kind is known by its first bytes. None if no file is named."""
    path = source.model
    if path is None:
        return None
    try:
        return _read(path, source.allow_pickle)
    except InputError:
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        reason, _, _ = str(error).partition("Stack trace")  # which XGBoost appends
        raise InputError(f"Cannot read the model {path}: {reason.strip()}") from error


def _read(path: Path, allow_pickle: bool) -> "UserModel":
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    if start == _LIGHTGBM_START:
        return _read_lightgbm(path)
    if start.startswith(_XGBOOST_START):
        return _read_xgboost(path)
    if start == _CATBOOST_START:
        return _read_catboost(path)
    is_zipped = start == _ZIP_START
    if is_zipped and zipfile.Path(path, "schema.json").exists():
        return _read_skops(path, allow_pickle)
    if not allow_pickle:
        raise InputError(
            f"{path} is not a LightGBM, XGBoost, CatBoost or skops file. If it is a pickle, reading it runs "
            "whatever code it holds: pass --allow-pickle if you trust it."
        )
    return _read_torch_pickle(path) if is_zipped else _read_pickle(path)


def _read_lightgbm(path: Path) -> "UserModel":
    import lightgbm

    return lightgbm.Booster(model_str=path.read_text(encoding="utf-8"))


def _read_xgboost(path: Path) -> "UserModel":
    xgboost = require("xgboost", "xgboost")
    return xgboost.Booster(model_file=bytearray(path.read_bytes()))


def _read_catboost(path: Path) -> "UserModel":
    catboost = require("catboost", "catboost")
    has_classes = len(catboost.CatBoost().load_model(str(path)).classes_) > 0
    model = catboost.CatBoostClassifier() if has_classes else catboost.CatBoostRegressor()
    return model.load_model(str(path))


def _read_skops(path: Path, allow_pickle: bool) -> "UserModel":
    import skops.io

    untrusted = skops.io.get_untrusted_types(file=path)
    unexpected = set(untrusted) - _TREE_TYPES
    if unexpected and not allow_pickle:
        raise InputError(f"{path} calls on {listing(unexpected)}. If you trust it, pass --allow-pickle.")
    return skops.io.load(path, trusted=untrusted)


def _read_torch_pickle(path: Path) -> "UserModel":
    return require("torch", "torch").load(path, weights_only=False, map_location="cpu")


def _read_pickle(path: Path) -> "UserModel":
    import joblib

    return joblib.load(path)
