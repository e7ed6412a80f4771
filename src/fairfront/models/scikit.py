"""What all scikit-learn estimators share: their columns, labels and thresholds, and the wrappers around them."""

import copy
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront.core.columns import plain
from fairfront.core.decision import Decision, Threshold
from fairfront.core.target import Classes
from fairfront.data.rows import as_matrix
from fairfront.errors import InputError
from fairfront.io.records import is_plain
from fairfront.optional import is_instance


class EstimatorFacts:
    """For adapters that hold a fitted estimator, or None for a library's bare booster."""

    estimator: Any

    @property
    def classes(self) -> list[Any] | None:
        classes = getattr(self.estimator, "classes_", None)
        return None if classes is None or not len(classes) else [plain(label) for label in classes]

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
    spelt = {str(column).replace(" ", "_"): column for column in columns}  # as LightGBM stores them
    names = [name if name in columns else spelt.get(name, name) for name in names]
    if not (hasattr(estimator, "transformers_") and hasattr(estimator, "feature_names_in_")):
        return names
    from sklearn.utils import _safe_indexing  # public, despite its name

    table = pd.DataFrame([names], columns=names)
    kept = [_safe_indexing(table, chosen, axis=1) for _, step, chosen in estimator.transformers_ if step != "drop"]
    return [name for name in names if any(name in np.ravel(part) for part in kept)]


def fitted_rows(model: Any) -> int | None:
    """How many rows a tree, forest, booster or neighbour model was fitted on."""
    estimator = final_step(model)
    for name in ("_n_samples", "n_samples_fit_"):
        if hasattr(estimator, name):
            return int(getattr(estimator, name))
    if hasattr(estimator, "tree_"):
        return int(estimator.tree_.n_node_samples[0])
    if hasattr(estimator, "get_leaf_weights") and len(estimator.classes_) <= 2:  # CatBoost, which fails for more
        return round(estimator.get_leaf_weights()[: estimator.get_tree_leaf_counts()[0]].sum())
    if getattr(estimator, "_predictors", None):  # histogram boosting, which may hold rows back to stop early
        held = estimator.validation_fraction if estimator.do_early_stopping_ else None
        count = int(estimator._predictors[0][0].nodes["count"][0])
        return count + held if isinstance(held, int) else round(count / (1 - (held or 0)))
    if isinstance(getattr(estimator, "estimators_", None), np.ndarray):  # gradient boosting
        held = estimator.validation_fraction if estimator.n_iter_no_change else 0
        return round(estimator.estimators_[0, 0].tree_.n_node_samples[0] / estimator.subsample / (1 - held))
    return None


def class_weighted(estimator: Any, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The rows' weights in the estimator's loss, with its `class_weight` applied."""
    given = getattr(estimator, "class_weight", None)
    if given is None:
        return weights
    if given == "balanced":
        return weights * (weights.sum() / (len(estimator.classes_) * np.bincount(y, weights)))[y]
    return weights * np.array([given.get(label, 1.0) for label in estimator.classes_])[y]


def linear_terms(estimator: Any, features: Any) -> np.ndarray:
    """Rows by outputs by features."""
    matrix, weights = (m.toarray() if sparse.issparse(m) else m for m in (as_matrix(features), estimator.coef_))
    return matrix[:, None].astype(float) * np.atleast_2d(weights)


def write_skops(estimator: Any, path: Path) -> Any:
    import skops.io

    if path.suffix != ".skops":
        raise InputError(f"A {type(estimator).__name__} is exported as .skops or .onnx, not as {path.suffix!r}.")
    try:
        skops.io.dump(estimator, path)
        return skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))  # the file is our own
    except Exception as error:  # a step may hold anything
        raise InputError(f"skops cannot write this model and read it back: {error}") from error


def is_pipeline(model: Any) -> bool:
    """Subclasses do not count: imbalanced-learn's, for one, transform differently."""
    return type(model).__name__ == "Pipeline" and type(model).__module__ == "sklearn.pipeline"


def inner(model: Any) -> Any:
    """The model inside a `FrozenEstimator`, a fitted search or a threshold classifier, or else None."""
    if type(model).__name__ == "FrozenEstimator":
        return model.estimator
    if not type(model).__module__.startswith("sklearn.model_selection"):
        return None
    if _has_threshold(model):
        return getattr(model, "estimator_", model.estimator)
    return getattr(model, "best_estimator_", None)


def _has_threshold(model: Any) -> bool:
    return type(model).__module__.startswith("sklearn.") and "ThresholdClassifier" in type(model).__name__


def unwrapped(model: Any) -> Any:
    return model if inner(model) is None else unwrapped(inner(model))


def layers(model: Any) -> list[Any]:
    """From the model, through its wrappers and pipelines, to the classifier."""
    inside = model.steps[-1][1] if is_pipeline(model) else inner(model)
    return [model] if inside is None else [model, *layers(inside)]


def final_step(model: Any) -> Any:
    return layers(model)[-1]


def is_regressor(model: Any) -> bool:
    """By scikit-learn's tags, or by the attribute that came before them."""
    if isinstance(model, type) or not hasattr(model, "fit"):
        return False
    if kind := getattr(model, "_estimator_type", None):
        return kind == "regressor"
    return hasattr(model, "__sklearn_tags__") and model.__sklearn_tags__().estimator_type == "regressor"


def stated_threshold(model: Any) -> tuple[Threshold, str] | None:
    """The rule of a threshold classifier among the model's layers, and the method whose output it cuts."""
    wrapper = next(filter(_has_threshold, layers(model)), None)
    if wrapper is None:
        return None
    method = wrapper.response_method
    if method == "auto":
        method = "predict_proba" if hasattr(wrapper, "predict_proba") else "decision_function"
    tuned = hasattr(wrapper, "best_threshold_")
    value = wrapper.best_threshold_ if tuned else getattr(wrapper, "threshold", "auto")
    positive = wrapper._curve_scorer._get_pos_label() if tuned else getattr(wrapper, "pos_label", None)
    label = 1 if positive is None else list(wrapper.classes_).index(positive)
    if isinstance(value, str):
        return Threshold(0.5, label, inclusive=True), method
    return (Threshold if method == "predict_proba" else Threshold.at_score)(float(value), label, True), method


def deciding(classifier: Any, target: Classes, decision: Decision) -> Any:
    """The classifier, inside whichever of scikit-learn's wrappers it needs to predict these labels by this rule."""
    from sklearn.ensemble import VotingClassifier
    from sklearn.model_selection import FixedThresholdClassifier
    from sklearn.preprocessing import LabelEncoder

    labels = target.decode(np.arange(len(target.classes)))
    if list(classifier.classes_) != target.classes:  # a vote of one is the wrapper that renames classes
        voter, classifier = classifier, VotingClassifier([("model", classifier)], voting="soft")
        classifier.estimators_, classifier.named_estimators_, classifier.le_ = [voter], {"model": voter}, LabelEncoder()
        classifier.classes_ = classifier.le_.classes_ = labels
    if not isinstance(decision, Threshold) or decision.is_usual:
        return classifier
    above = decision.cut_probability if decision.label else 1 - decision.cut_probability
    wrapper = FixedThresholdClassifier(  # it decides from its threshold up
        classifier,
        threshold=decision.probability if decision.inclusive else above,
        pos_label=target.classes[decision.label],
        response_method="predict_proba",
    )
    wrapper.estimator_ = classifier
    return wrapper


def with_final_step(model: Any, step: Any) -> Any:
    """A shallow copy of the pipeline that ends in `step`."""
    model = unwrapped(model)
    if not is_pipeline(model):
        return step
    pipeline = copy.copy(model)
    name, last = model.steps[-1]
    pipeline.steps = [*model.steps[:-1], (name, with_final_step(last, step))]
    return pipeline


LINEAR_REGRESSORS = ["LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV"]
LINEAR_REGRESSORS += ["PoissonRegressor", "GammaRegressor", "TweedieRegressor"]

# Estimators whose state is plain numbers and text, which is saved attribute by attribute.
_PLAIN_ESTIMATORS = {
    "LogisticRegressionCV": "sklearn.linear_model",
    "LogisticRegression": "sklearn.linear_model",
    **dict.fromkeys(LINEAR_REGRESSORS, "sklearn.linear_model"),
    "MLPClassifier": "sklearn.neural_network",
    "MLPRegressor": "sklearn.neural_network",
    "LabelEncoder": "sklearn.preprocessing",
    "LabelBinarizer": "sklearn.preprocessing",
    "LGBMClassifier": "lightgbm",
    "LGBMRegressor": "lightgbm",
    "XGBClassifier": "xgboost",
    "XGBRegressor": "xgboost",
}


def estimator_record(estimator: Any) -> dict[str, Any] | None:
    name = next((name for name, module in _PLAIN_ESTIMATORS.items() if is_instance(estimator, module, name)), None)
    if name is None:
        return None
    parts = {key: record for key, value in vars(estimator).items() if (record := estimator_record(value))}
    return {"class": name, "state": {k: v for k, v in vars(estimator).items() if is_plain(v)}, "parts": parts}


def estimator_from(record: dict[str, Any] | None) -> Any:
    if record is None:
        return None
    estimator = getattr(import_module(_PLAIN_ESTIMATORS[record["class"]]), record["class"])()
    vars(estimator).update(record["state"] | {key: estimator_from(part) for key, part in record["parts"].items()})
    if hasattr(estimator, "_get_loss"):  # a generalised linear model keeps its link in an object that `fit` makes
        estimator._base_loss = estimator._get_loss()
    return estimator
