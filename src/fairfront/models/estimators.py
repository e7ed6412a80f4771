"""What all scikit-learn estimators share, and the steps that a `Pipeline` puts before one."""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront.core.columns import plain
from fairfront.data.encoding import by_name
from fairfront.data.rows import is_table, sample_rows, take
from fairfront.errors import InputError
from fairfront.models.base import Reader


class EstimatorFacts:
    """For adapters that hold a fitted estimator, or None for a library's bare booster."""

    estimator: Any

    @property
    def classes(self) -> list[Any] | None:
        classes = getattr(self.estimator, "classes_", None)
        return None if classes is None else [plain(label) for label in classes]

    def input_names(self, columns: list[Any]) -> list[Any]:
        return fitted_names(self.estimator, columns)


def fitted_names(estimator: Any, columns: list[Any]) -> list[Any]:
    """The columns that it was fitted on, less those that a `ColumnTransformer` drops."""
    if is_pipeline(estimator):
        return fitted_names(estimator.steps[0][1], columns)
    catboost_names = getattr(estimator, "feature_names_", None) or []
    if catboost_names == [str(place) for place in range(len(catboost_names))]:  # it numbers an array's columns
        catboost_names = []
    names = [plain(name) for name in getattr(estimator, "feature_names_in_", catboost_names or columns)]
    if not (hasattr(estimator, "transformers_") and hasattr(estimator, "feature_names_in_")):
        return names
    from sklearn.utils import _safe_indexing  # public, despite its name

    table = pd.DataFrame([names], columns=names)
    kept = [_safe_indexing(table, chosen, axis=1) for _, step, chosen in estimator.transformers_ if step != "drop"]
    return [name for name in names if any(name in np.ravel(part) for part in kept)]


def class_weighted(estimator: Any, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The rows' weights in the estimator's loss, with its `class_weight` applied."""
    given = getattr(estimator, "class_weight", None)
    if given is None:
        return weights
    if given == "balanced":
        return weights * (weights.sum() / (2 * np.bincount(y, weights)))[y]
    return weights * np.array([given.get(label, 1.0) for label in estimator.classes_])[y]


def export_skops(estimator: Any, path: Path) -> None:
    import skops.io

    if path.suffix != ".skops":
        raise InputError(f"A {type(estimator).__name__} is exported as .skops or .onnx, not as {path.suffix!r}.")
    skops.io.dump(estimator, path)


def is_pipeline(model: Any) -> bool:
    """Subclasses do not count: imbalanced-learn's, for one, transform differently."""
    return type(model).__name__ == "Pipeline" and type(model).__module__ == "sklearn.pipeline"


def unwrapped(model: Any) -> Any:
    """The model inside a `FrozenEstimator`, or the best one of a fitted search such as `GridSearchCV`."""
    if type(model).__name__ == "FrozenEstimator":
        return unwrapped(model.estimator)
    is_search = type(model).__module__.startswith("sklearn.model_selection") and hasattr(model, "best_estimator_")
    return unwrapped(model.best_estimator_) if is_search else model


def final_step(model: Any) -> Any:
    """The classifier inside any pipelines and wrappers."""
    model = unwrapped(model)
    return final_step(model.steps[-1][1]) if is_pipeline(model) else model


def with_final_step(model: Any, step: Any) -> Any:
    """A shallow copy of the pipeline that ends in `step`."""
    model = unwrapped(model)
    if not is_pipeline(model):
        return step
    pipeline = copy.copy(model)
    name, last = model.steps[-1]
    pipeline.steps = [*model.steps[:-1], (name, with_final_step(last, step))]
    return pipeline


@dataclass(frozen=True, eq=False)
class PipelineReader:
    """A user's fitted pipeline, up to its classifier."""

    pipeline: Any
    """It ends in "passthrough"."""
    given: Reader

    @property
    def steps(self) -> list[Any]:
        steps, last = [], self.pipeline
        while is_pipeline(last):
            *before, last = (step for _, step in last.steps)
            steps += [step for step in before if step is not None and step != "passthrough"]
        return steps

    def __call__(self, X: Any) -> Any:
        features = self.given(X)
        for step in self.steps:
            features = step.transform(features)
        return features.tocsr() if sparse.issparse(features) else features

    def around(self, classifier: Any) -> Any:
        return with_final_step(copy.deepcopy(self.pipeline), classifier)


def first_reader(reader: Reader) -> Any:
    """The reader of the user's own columns, before any steps of a pipeline."""
    return reader.given if isinstance(reader, PipelineReader) else reader


def fitted_categories(model: Any) -> dict[Any, list[Any]]:
    """By column name, the categories that the encoders inside a fitted model know."""
    known = dict(zip(getattr(model, "feature_names_in_", []), map(list, getattr(model, "categories_", []))))
    for part in [*getattr(model, "steps", []), *getattr(model, "transformers_", [])]:
        known = fitted_categories(part[1]) | known
    return known


def features_reading(reader: Any, X: Any, columns: list[Any]) -> np.ndarray:
    """A mask of the model's features that depend on any of these columns of `X`.

    A pipeline's steps can be anything, so it is probed: a feature depends on the columns if it changes
    when they are shuffled, on rows that show each of their values.
    """
    if not is_table(X):
        raise InputError("correction_features needs X to be a table or a dense array.")
    if not isinstance(reader, PipelineReader):
        names = [c.name for c in reader.used] if hasattr(reader, "used") else reader.names or range(X.shape[1])
        return np.array([name in columns for name in names])
    table = pd.DataFrame(X, copy=False)
    firsts = [np.flatnonzero(~table[name].duplicated())[:2_000] for name in columns]
    probe = take(X, np.unique(np.concatenate([sample_rows(len(X), 2_000), *firsts])))
    before = _comparable(reader(probe))
    changed = np.zeros(before.shape[1], dtype=bool)
    random = np.random.default_rng(0)
    for name in columns * 2:
        shuffled = by_name(probe, list(table.columns), named=True).copy()
        shuffled[name] = shuffled[name].array.take(random.permutation(len(probe)))
        after = _comparable(reader(shuffled if isinstance(X, pd.DataFrame) else shuffled.to_numpy()))
        changed |= np.asarray((before != after).sum(axis=0)).ravel() > 0
    return changed


def _comparable(features: Any) -> Any:
    """Features in a form where missing values equal each other."""
    if sparse.issparse(features):
        features = features.copy()
        features.data = np.nan_to_num(features.data, nan=np.inf)
        return features
    return np.column_stack([pd.util.hash_pandas_object(c, index=False) for _, c in pd.DataFrame(features).items()])
