"""Reading a user's model from a file."""

import zipfile
from typing import Any

from fairfront.cli.options import ModelFile
from fairfront.errors import InputError, listing
from fairfront.optional import require

# What skops does not trust by default, and ordinary tree models hold.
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


def read_model(source: ModelFile) -> Any:
    """The model in a file, whose kind is known by its first bytes. None if no file is named."""
    path = source.model
    if path is None:
        return None
    try:
        with path.open("rb") as file:
            start = file.read(4)
        if start == b"tree":
            import lightgbm

            return lightgbm.Booster(model_str=path.read_text(encoding="utf-8"))
        if start.startswith(b"{"):
            return require("xgboost", "xgboost").Booster(model_file=bytearray(path.read_bytes()))
        if start == b"CBM1":
            import catboost

            classifies = len(catboost.CatBoost().load_model(str(path)).classes_) > 0
            return (catboost.CatBoostClassifier if classifies else catboost.CatBoostRegressor)().load_model(str(path))
        zipped = start == b"PK\x03\x04"
        if zipped and zipfile.Path(path, "schema.json").exists():
            import skops.io

            unknown = skops.io.get_untrusted_types(file=path)
            if not source.allow_pickle and set(unknown) - _TREE_TYPES:
                raise InputError(
                    f"{path} calls on {listing(set(unknown) - _TREE_TYPES)}. If you trust it, pass --allow-pickle."
                )
            return skops.io.load(path, trusted=unknown)
        if not source.allow_pickle:
            raise InputError(
                f"{path} is not a LightGBM, XGBoost, CatBoost or skops file. If it is a pickle, reading it runs "
                "whatever code it holds: pass --allow-pickle if you trust it."
            )
        if zipped:
            import torch

            return torch.load(path, weights_only=False, map_location="cpu")
        import joblib

        return joblib.load(path)
    except InputError:
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        raise InputError(f"Cannot read the model {path}: {str(error).partition('Stack trace')[0].strip()}") from error
