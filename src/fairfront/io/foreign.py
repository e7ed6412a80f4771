"""Other libraries' objects: boosters, estimators and pipelines, and what the caller must supply."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from fairfront.data.encoding import CATEGORY, NUMBER, TableEncoder
from fairfront.errors import InputError
from fairfront.models.estimators import final_step, is_pipeline, with_final_step
from fairfront.optional import is_instance, require

Store = Callable[[bytes, str], str]

# Estimators whose state is plain numbers and text, which is saved attribute by attribute.
_ESTIMATORS = {
    "LogisticRegressionCV": "sklearn.linear_model",
    "LogisticRegression": "sklearn.linear_model",
    "MLPClassifier": "sklearn.neural_network",
    "LabelEncoder": "sklearn.preprocessing",
    "LabelBinarizer": "sklearn.preprocessing",
    "LGBMClassifier": "lightgbm",
    "XGBClassifier": "xgboost",
}
# Pipeline steps that keep training rows, which a saved front never holds.
_KEEP_ROWS = (
    "neighbors",
    "svm",
    "gaussian_process",
    "manifold",
    "kernel_approximation",
    "cluster",
    "_knn",
    "_kernel_pca",
    "_iterative",
)
_HARMLESS = ["numpy.dtype"]


@dataclass(frozen=True)
class Source:
    files: dict[str, bytes]
    supplied: Any

    def need(self, what: str) -> Any:
        if self.supplied is None:
            raise InputError(
                f"This front needs {what}, which it cannot hold. Pass it as load(path, model=...) (--model)."
            )
        return self.supplied


@dataclass(frozen=True)
class _BlackBoxMark:
    """Stands for a model that may hold code or rows. Its scores on made-up rows identify it."""

    name: str
    encoder: TableEncoder | None
    scores: np.ndarray | None


def stand_ins(kind: str, owner: Any) -> dict[str, Any]:
    if kind != "BlackBox" or owner.estimator is None:
        return {}
    model, encoder = owner.estimator, owner.encoder
    return {"estimator": _BlackBoxMark(type(model).__name__, encoder, _trial(model, encoder))}


def describe(value: Any, store: Store) -> tuple[str, dict[str, Any]]:
    if isinstance(value, _BlackBoxMark):
        return "supplied model", vars(value)
    if is_instance(value, "lightgbm", "Booster"):
        return "lightgbm", {"file": store(value.model_to_string().encode(), ".txt")}
    if is_instance(value, "xgboost", "Booster"):
        return "xgboost", {"file": store(bytes(value.save_raw("json")), ".json")}
    if is_pipeline(value):
        return _describe_pipeline(value, store)
    for name, module in _ESTIMATORS.items():
        if is_instance(value, module, name):
            state = {key: part for key, part in vars(value).items() if _is_plain(part)}
            return "estimator", {"name": name, "state": state}
    from fairfront.models.torch import saving as modules

    return modules.describe(value, store)


def build(kind: str, parts: dict[str, Any], source: Source) -> Any:
    if kind == "lightgbm":
        return import_module("lightgbm").Booster(model_str=source.files[parts["file"]].decode())
    if kind == "xgboost":
        return require("xgboost", "xgboost").Booster(model_file=bytearray(source.files[parts["file"]]))
    if kind == "estimator":
        estimator = getattr(import_module(_ESTIMATORS[parts["name"]]), parts["name"])()
        vars(estimator).update(parts["state"])
        return estimator
    if kind == "pipeline":
        return import_module("skops.io").loads(source.files[parts["file"]], trusted=_HARMLESS)
    if kind == "supplied pipeline":
        pipeline = with_final_step(source.need("the fitted Pipeline that was repaired"), "passthrough")
        if not is_pipeline(pipeline) or _step_names(pipeline) != parts["steps"]:
            raise InputError(
                f"The model supplied is not the Pipeline that was repaired, whose steps are {parts['steps']}."
            )
        return copy.deepcopy(pipeline)
    if kind == "supplied model":
        return _supplied_model(_BlackBoxMark(**parts), source)
    from fairfront.models.torch import saving as modules

    return modules.build(kind, parts, source)


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    if isinstance(value, dict):
        return all(map(_is_plain, [*value, *value.values()]))
    if isinstance(value, np.ndarray):
        return value.dtype != object or _is_plain(value.tolist())
    return (
        value is None or isinstance(value, bool | int | float | str | np.generic) or type(value).__name__ in _ESTIMATORS
    )


def _step_names(pipeline: Any) -> list[str]:
    return [name for name, _ in pipeline.steps]


def _describe_pipeline(pipeline: Any, store: Store) -> tuple[str, dict[str, Any]]:
    import skops.io

    steps = [part for part in pipeline.get_params().values() if hasattr(part, "fit")]
    modules = [type(step).__module__.split(".") for step in steps]
    if all(path[0] == "sklearn" and not set(path) & set(_KEEP_ROWS) for path in modules):
        data = skops.io.dumps(pipeline)
        if set(skops.io.get_untrusted_types(data=data)) <= set(_HARMLESS):
            return "pipeline", {"file": store(data, ".skops")}
    return "supplied pipeline", {"steps": _step_names(pipeline)}


def _supplied_model(mark: _BlackBoxMark, source: Source) -> Any:
    model = final_step(source.need(f"the fitted {mark.name} that was repaired"))
    same = type(model).__name__ == mark.name
    if same and mark.scores is not None:
        scores = _trial(model, mark.encoder)
        same = scores is not None and np.allclose(scores, mark.scores, atol=1e-5)
    if not same:
        raise InputError(
            f"The model supplied is not the {mark.name} that was repaired, so the front's figures are not its own."
        )
    return model


def _trial(model: Any, encoder: TableEncoder | None) -> np.ndarray | None:
    """The model's scores on rows made from the columns' summaries, if it accepts such rows."""
    if encoder is None:
        return None
    rows = np.arange(16)
    columns = {
        column.name: pd.Categorical(np.take(column.categories, rows * place, mode="wrap"))
        if column.kind == CATEGORY
        else column.mean + column.scale * np.sin(rows * place) * (column.kind == NUMBER)
        for place, column in enumerate(encoder.columns, start=1)
    }
    table = pd.DataFrame(columns)
    score = getattr(model, "predict_proba", model)
    try:
        return np.asarray(score(table if encoder.named else table.to_numpy()), dtype=float)
    except Exception:  # a user's model may refuse made-up rows in any way; it is then known by its class alone
        return None
