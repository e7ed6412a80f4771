"""Unfitted copies of a user's estimator, whose settings can do without some of its columns."""

import copy
from typing import Any, TypeAlias

import numpy as np
import sklearn

from fairfront.core.links import Link
from fairfront.core.types import ColumnName, UserModel
from fairfront.data.rows import Features
from fairfront.errors import InputError
from fairfront.models.scikit import chosen_columns, final_step, is_pipeline, stated_link
from fairfront.optional import is_instance

Setting: TypeAlias = Any
"""The value of one of an estimator's parameters, in whichever form its library takes."""

OFFSET_ADVICE = (
    "With offset=, train fits its default regressor to a table, or a LightGBM, XGBoost or CatBoost estimator, or one "
    "with a Poisson, gamma or Tweedie loss and a log link. Pass one as model=, or fit your model yourself and call "
    "repair."
)
_OFFSET_ARGUMENTS = {"lightgbm": "init_score", "xgboost": "base_margin", "catboost": "baseline"}

_PER_COLUMN_SETTINGS = {
    "monotone_constraints",
    "monotone_constraint",
    "monotonic_cst",
    "mc",
    "feature_types",
    "feature_weights",
    "feature_contri",
    "categories",
    "drop",
    "n_bins",
    "max_bin_by_feature",
}
"""Settings that may hold one value for each column."""
_COLUMN_LIST_SETTINGS = {
    "cat_features",
    "categorical_feature",
    "categorical_features",
    "text_features",
    "ignored_features",
    "interaction_constraints",
    "interaction_cst",
}
"""Settings that list columns, or lists of columns, by name or by position."""


def unfitted(model: UserModel, seed: int) -> UserModel:
    """A copy that is seeded, and has as settings what a booster learnt or was told in `fit`."""
    estimator = _cloned(model)
    unseeded = [key for key, value in estimator.get_params().items() if key.endswith("random_state") and value is None]
    estimator.set_params(**dict.fromkeys(unseeded, seed))
    _copy_fitted_settings(final_step(model), parts_of(estimator)[-1])
    return estimator


def _cloned(model: UserModel) -> UserModel:
    try:
        return sklearn.clone(model)
    except RuntimeError:  # CatBoost copies the lists that it is given, which `clone` takes for a fault
        estimator = copy.deepcopy(model)
        if is_instance(model, "catboost", "CatBoost"):
            return type(model)(**estimator.get_params())
        return estimator


def _copy_fitted_settings(fitted: UserModel, fresh: UserModel) -> None:
    """Give the fresh booster the fitted one's number of rounds, in place of early stopping."""
    if is_instance(fitted, "catboost", "CatBoost") and fitted.is_fitted() and type(fresh) is type(fitted):
        rounds_key = next((key for key in ("n_estimators", "num_trees") if key in fresh.get_params()), "iterations")
        fresh.set_params(cat_features=fitted.get_cat_feature_indices(), **{rounds_key: fitted.tree_count_})
    elif is_instance(fitted, "lightgbm", "LGBMModel") and fitted.__sklearn_is_fitted__() and fitted.best_iteration_:
        stopping_keys = [key for key in fresh.get_params() if key.startswith("early_stopping")]
        fresh.set_params(n_estimators=fitted.best_iteration_, **dict.fromkeys(stopping_keys))
    elif is_instance(fitted, "xgboost", "XGBModel") and hasattr(fitted, "best_iteration"):
        fresh.set_params(n_estimators=fitted.best_iteration + 1, early_stopping_rounds=None, callbacks=None)


def parts_of(estimator: UserModel) -> list[UserModel]:
    """An unfitted estimator, and all that lies within its pipelines, searches and wrappers, down to the final one."""
    inside = estimator.steps[-1][1] if is_pipeline(estimator) else getattr(estimator, "estimator", None)
    return [estimator] if inside is None else [estimator, *parts_of(inside)]


def fit(estimator: UserModel, features: Features, y: np.ndarray, weights: np.ndarray, **arguments: Setting) -> None:
    """Fit the estimator. The weights, if there are any, and the `arguments` go to its last step."""
    if (weights != 1).any():
        arguments["sample_weight"] = weights
    prefix = ""
    if not sklearn.get_config()["enable_metadata_routing"]:
        last_step_names = [part.steps[-1][0] for part in parts_of(estimator) if is_pipeline(part)]
        prefix = "".join(f"{name}__" for name in last_step_names)
    estimator.fit(features, y, **{prefix + name: value for name, value in arguments.items()})


def with_offset(
    estimator: UserModel, y: np.ndarray, weights: np.ndarray, offset: np.ndarray
) -> tuple[np.ndarray, np.ndarray, dict[str, Setting]]:
    """The labels, the weights and the arguments of `fit` by which an estimator is fitted with an offset."""
    library = type(estimator).__module__.partition(".")[0]
    if library in _OFFSET_ARGUMENTS:
        return y, weights, {_OFFSET_ARGUMENTS[library]: offset}
    link, power = stated_link(estimator)
    if link is not Link.LOG or power is None:
        raise InputError(OFFSET_ADVICE)
    return y / np.exp(offset), weights * np.exp((2 - power) * offset), {}  # the same deviance, of rates


def narrow(estimator: UserModel, names: list[ColumnName], kept: list[ColumnName], direct: bool = True) -> None:
    """Make the settings of an unfitted estimator that read the columns `names` fit those that are `kept`.

    Behind a step of a pipeline that may reorder them, which is not `direct`, positions mean something else.
    """
    if is_pipeline(estimator):
        for _, step in estimator.steps:
            narrow(step, names, kept, direct)
            keeps_columns = not hasattr(step, "fit") or is_instance(step, "sklearn.base", "OneToOneFeatureMixin")
            direct = direct and keeps_columns
    elif direct and hasattr(estimator, "transformers"):
        estimator.transformers = [_narrowed_branch(branch, names, kept) for branch in estimator.transformers]
    elif hasattr(estimator, "get_params"):
        for key, value in estimator.get_params(deep=False).items():
            if hasattr(value, "fit"):
                narrow(value, names, kept, direct)
            elif not _refers_to_columns(key, value):
                continue
            elif direct:
                estimator.set_params(**{key: _narrowed(value, names, kept, key in _PER_COLUMN_SETTINGS)})
            elif not hasattr(estimator, "transform"):
                raise InputError(f"its {key} are for the pipeline's output, whose columns would change places")


def _refers_to_columns(key: str, value: Setting) -> bool:
    is_known = key in _PER_COLUMN_SETTINGS or key in _COLUMN_LIST_SETTINGS
    return is_known and isinstance(value, list | tuple | dict | np.ndarray) and len(value) > 0


def _narrowed_branch(branch: Setting, names: list[ColumnName], kept: list[ColumnName]) -> Setting:
    """A branch of a `ColumnTransformer`, on those of its columns that are kept."""
    label, step, chosen = branch
    if callable(chosen):  # a rule picks from whichever columns there are
        return label, step, chosen
    own_columns = chosen_columns(names, chosen)
    own_kept = [name for name in own_columns if name in kept]
    if not own_kept:
        return label, "drop", []
    step = copy.deepcopy(step)  # branches may share one
    narrow(step, own_columns, own_kept)
    picks_by_name = isinstance(np.ravel(np.array(chosen, object))[0], str)
    keys = own_kept if picks_by_name else [kept.index(name) for name in own_kept]
    return label, step, keys[0] if np.isscalar(chosen) else keys


def _narrowed(value: Setting, names: list[ColumnName], kept: list[ColumnName], per_column: bool) -> Setting:
    """A setting that refers to the columns `names`, as it would refer to those that are `kept`."""

    def is_kept(key: str | int) -> bool:
        return (key if isinstance(key, str) else names[key]) in kept

    def new_key(key: str | int) -> str | int:
        return key if isinstance(key, str) else kept.index(names[key])

    if isinstance(value, dict):
        return {new_key(key): item for key, item in value.items() if is_kept(key)}
    first = next(iter(value))
    if per_column or isinstance(first, bool | np.bool_):
        items = [item for name, item in zip(names, value) if name in kept]
    elif np.isscalar(first):
        items = [new_key(key) for key in value if is_kept(key)]
    else:
        lists = [_narrowed(list(keys), names, kept, per_column=False) for keys in value]
        items = [keys for keys in lists if keys]
    return tuple(items) if isinstance(value, tuple) else items
