"""Unfitted copies of a user's estimator, whose settings can do without some of its columns."""

import copy
from typing import Any

import numpy as np
import pandas as pd
import sklearn

from fairfront.errors import InputError
from fairfront.models.scikit import final_step, is_pipeline
from fairfront.optional import is_instance

_ONE_EACH = {"monotone_constraints", "monotonic_cst", "feature_types", "feature_weights", "feature_contri"}
_ONE_EACH |= {"categories", "drop", "n_bins", "max_bin_by_feature", "mc", "monotone_constraint"}
"""Settings that may hold one value for each column."""
_NAMING = {"cat_features", "categorical_feature", "categorical_features", "text_features", "ignored_features"}
_NAMING |= {"interaction_constraints", "interaction_cst"}
"""Settings that list columns, or lists of columns, by name or by position."""


def unfitted(model: Any, seed: int) -> Any:
    """A copy that is seeded, and has as settings what a booster learnt or was told in `fit`."""
    try:
        estimator = sklearn.clone(model)
    except RuntimeError:  # CatBoost copies the lists that it is given, which `clone` takes for a fault
        estimator = copy.deepcopy(model)
        if is_instance(model, "catboost", "CatBoost"):
            estimator = type(model)(**estimator.get_params())
    unseeded = [key for key, value in estimator.get_params().items() if key.endswith("random_state") and value is None]
    estimator.set_params(**dict.fromkeys(unseeded, seed))
    last, ours = final_step(model), parts_of(estimator)[-1]
    if is_instance(last, "catboost", "CatBoost") and last.is_fitted() and type(ours) is type(last):
        rounds = next((key for key in ("n_estimators", "num_trees") if key in ours.get_params()), "iterations")
        ours.set_params(cat_features=last.get_cat_feature_indices(), **{rounds: last.tree_count_})
    elif is_instance(last, "lightgbm", "LGBMModel") and last.__sklearn_is_fitted__() and last.best_iteration_:
        stopping = [key for key in ours.get_params() if key.startswith("early_stopping")]
        ours.set_params(n_estimators=last.best_iteration_, **dict.fromkeys(stopping))
    elif is_instance(last, "xgboost", "XGBModel") and hasattr(last, "best_iteration"):
        ours.set_params(n_estimators=last.best_iteration + 1, early_stopping_rounds=None, callbacks=None)
    return estimator


def parts_of(estimator: Any) -> list[Any]:
    """From an unfitted estimator, through its pipelines, searches and wrappers, to the classifier."""
    inside = estimator.steps[-1][1] if is_pipeline(estimator) else getattr(estimator, "estimator", None)
    return [estimator] if inside is None else [estimator, *parts_of(inside)]


def fit(estimator: Any, features: Any, y: np.ndarray, weights: np.ndarray, **arguments: Any) -> None:
    """The weights, if there are any, and the `arguments` go to its last step."""
    routed = sklearn.get_config()["enable_metadata_routing"]
    path = "" if routed else "".join(f"{part.steps[-1][0]}__" for part in parts_of(estimator) if is_pipeline(part))
    arguments |= {"sample_weight": weights} if (weights != 1).any() else {}
    estimator.fit(features, y, **{path + name: value for name, value in arguments.items()})


def narrow(estimator: Any, names: list[Any], kept: list[Any], direct: bool = True) -> None:
    """Make the settings of an unfitted estimator that read the columns `names` fit those that are `kept`.

    Behind a step of a pipeline that may reorder them, which is not `direct`, positions mean something else.
    """
    if is_pipeline(estimator):
        for _, step in estimator.steps:
            narrow(step, names, kept, direct)
            direct &= not hasattr(step, "fit") or is_instance(step, "sklearn.base", "OneToOneFeatureMixin")
    elif direct and hasattr(estimator, "transformers"):
        estimator.transformers = [
            (label, *_branch(step, on, names, kept)) for label, step, on in estimator.transformers
        ]
    elif hasattr(estimator, "get_params"):
        for key, value in estimator.get_params(deep=False).items():
            if hasattr(value, "fit"):
                narrow(value, names, kept, direct)
            elif key in _ONE_EACH | _NAMING and isinstance(value, list | tuple | dict | np.ndarray) and len(value):
                if direct:
                    estimator.set_params(**{key: _narrowed(value, names, kept, key in _ONE_EACH)})
                elif not hasattr(estimator, "transform"):
                    raise InputError(f"its {key} are for the pipeline's output, whose columns would change places")


def _branch(step: Any, chosen: Any, names: list[Any], kept: list[Any]) -> tuple[Any, Any]:
    """Of a `ColumnTransformer`. One that chooses its columns by a rule needs no change."""
    from sklearn.utils import _safe_indexing  # public, despite its name

    if callable(chosen):
        return step, chosen
    own = np.ravel(_safe_indexing(pd.DataFrame([names], columns=names, dtype=object), chosen, axis=1)).tolist()
    if not (left := [name for name in own if name in kept]):
        return "drop", []
    step = copy.deepcopy(step)  # branches may share one
    narrow(step, own, left)
    by_name = isinstance(np.ravel(np.array(chosen, object))[0], str)
    places = left if by_name else list(map(kept.index, left))
    return step, places[0] if np.isscalar(chosen) else places


def _narrowed(value: Any, names: list[Any], kept: list[Any], one_each: bool) -> Any:
    def column(key: Any) -> Any:
        """Its new name or position, or None."""
        name = key if isinstance(key, str) else names[key]
        return None if name not in kept else key if isinstance(key, str) else kept.index(name)

    if isinstance(value, dict):
        return {column(key): item for key, item in value.items() if column(key) is not None}
    if one_each or isinstance(next(iter(value)), bool | np.bool_):
        items = [item for name, item in zip(names, value) if name in kept]
    elif np.isscalar(next(iter(value))):
        items = [column(key) for key in value if column(key) is not None]
    else:
        items = [inner for keys in value if (inner := _narrowed(list(keys), names, kept, False))]
    return tuple(items) if isinstance(value, tuple) else items
