"""What all scikit-learn estimators share: their columns, labels and thresholds, and the wrappers around them."""

import copy
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairfront.core.columns import plain
from fairfront.core.decision import Decision, Threshold
from fairfront.core.links import GAMMA_POWER, POISSON_POWER, Link
from fairfront.core.target import Target
from fairfront.core.types import ColumnName, Label, UserModel
from fairfront.data.rows import Features, as_matrix
from fairfront.models.base import dense
from fairfront.optional import is_instance

PASSTHROUGH = "passthrough"
"""scikit-learn's name for a step that does nothing."""

LINEAR_REGRESSORS = [
    "LinearRegression",
    "Ridge",
    "RidgeCV",
    "Lasso",
    "LassoCV",
    "ElasticNet",
    "ElasticNetCV",
    "PoissonRegressor",
    "GammaRegressor",
    "TweedieRegressor",
]


class EstimatorFacts:
    """For adapters that hold a fitted estimator, or None for a library's bare booster."""

    estimator: UserModel

    @property
    def classes(self) -> list[Label] | None:
        return fitted_classes(self.estimator)

    def input_names(self, columns: list[ColumnName]) -> list[ColumnName]:
        return fitted_names(self.estimator, columns)


def is_regressor(model: UserModel) -> bool:
    """Whether scikit-learn's tags say so, or the attribute that came before them."""
    if isinstance(model, type) or not hasattr(model, "fit"):
        return False
    if is_instance(model, "sklearn.base", "RegressorMixin"):  # after BaseEstimator among the bases, it sets no tag
        return True
    if kind := getattr(model, "_estimator_type", None):
        return kind == "regressor"
    return hasattr(model, "__sklearn_tags__") and model.__sklearn_tags__().estimator_type == "regressor"


def is_fitted(estimator: UserModel) -> bool:
    if is_instance(estimator, "catboost", "CatBoost"):
        return bool(estimator.is_fitted())
    if not is_regressor(estimator):
        return getattr(estimator, "classes_", None) is not None
    for name in ("__sklearn_is_fitted__", "is_fitted"):
        if ask := getattr(estimator, name, None):
            return bool(ask())
    return any(name.endswith("_") for name in estimator.__dict__)


def fitted_classes(estimator: UserModel) -> list[Label] | None:
    classes = getattr(estimator, "classes_", None)
    if classes is None or not len(classes):
        return None
    return [plain(label) for label in classes]


def with_own_spaces(stored: list[ColumnName], columns: list[ColumnName]) -> list[ColumnName]:
    """The user's name for each stored one. LightGBM stores a name with underscores for its spaces."""
    by_stored: dict[ColumnName, ColumnName] = {str(column).replace(" ", "_"): column for column in columns}
    return [name if name in columns else by_stored.get(name, name) for name in stored]


def fitted_names(estimator: UserModel, columns: list[ColumnName]) -> list[ColumnName]:
    """The columns that it was fitted on, less those that a `ColumnTransformer` drops. By default, all `columns`."""
    if is_pipeline(estimator):
        _, first_step = estimator.steps[0]
        return fitted_names(first_step, columns)
    stored = getattr(estimator, "feature_names_in_", _catboost_names(estimator) or columns)
    names = with_own_spaces([plain(name) for name in stored], columns)
    if not (hasattr(estimator, "transformers_") and hasattr(estimator, "feature_names_in_")):
        return names
    kept = [chosen_columns(names, chosen) for _, step, chosen in estimator.transformers_ if step != "drop"]
    return [name for name in names if any(name in branch for branch in kept)]


def _catboost_names(estimator: UserModel) -> list[str]:
    names = getattr(estimator, "feature_names_", None) or []
    was_fitted_on_array = names == [str(place) for place in range(len(names))]
    return [] if was_fitted_on_array else names


def chosen_columns(names: list[ColumnName], chosen: object) -> list[ColumnName]:
    """The columns that a branch of a `ColumnTransformer` picks, by names, positions, a mask or a slice."""
    from sklearn.utils import _safe_indexing  # public, despite its name

    table = pd.DataFrame([names], columns=names, dtype=object)
    return np.ravel(_safe_indexing(table, chosen, axis=1)).tolist()


def fitted_rows(model: UserModel) -> int | None:
    """How many rows a tree, forest, booster or neighbour model was fitted on."""
    estimator = final_step(model)
    for name in ("_n_samples", "n_samples_fit_"):
        if hasattr(estimator, name):
            return int(getattr(estimator, name))
    if hasattr(estimator, "tree_"):
        return int(estimator.tree_.n_node_samples[0])
    if getattr(estimator, "_predictors", None):  # histogram boosting, which may hold rows back to stop early
        held_back = estimator.validation_fraction if estimator.do_early_stopping_ else None
        in_root = int(estimator._predictors[0][0].nodes["count"][0])
        if isinstance(held_back, int):
            return in_root + held_back
        return round(in_root / (1 - (held_back or 0)))
    if isinstance(getattr(estimator, "estimators_", None), np.ndarray):  # gradient boosting
        held_back = estimator.validation_fraction if estimator.n_iter_no_change else 0
        in_root = estimator.estimators_[0, 0].tree_.n_node_samples[0]
        return round(in_root / estimator.subsample / (1 - held_back))
    return None


def stated_link(regressor: UserModel) -> tuple[Link, float | None]:
    """The link and the variance power that a regressor's settings name, in any library's words."""
    settings = regressor.get_params() if hasattr(regressor, "get_params") else {}
    if settings.get("func") is np.log:  # a `TransformedTargetRegressor`
        return Link.LOG, None
    names = [
        type(regressor).__name__,
        *(settings.get(key) for key in ("loss", "objective", "loss_function", "criterion")),
    ]
    loss = " ".join(map(str, names)).lower()
    if "poisson" in loss:
        return Link.LOG, POISSON_POWER
    if "gamma" in loss:
        return Link.LOG, GAMMA_POWER
    if "tweedie" in loss:
        in_name = re.search(r"variance_power=([\d.]+)", loss)
        power = float(in_name[1] if in_name else settings.get("power", settings.get("tweedie_variance_power") or 1.5))
        link = settings.get("link", "auto")
        return Link.LOG if link == "log" or (link == "auto" and power > 0) else Link.IDENTITY, power
    if re.search("reg:logistic|cross_entropy", loss):
        return Link.LOGIT, None
    return Link.IDENTITY, None


def class_weighted(estimator: UserModel, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The rows' weights in the estimator's loss, with its `class_weight` applied."""
    given = getattr(estimator, "class_weight", None)
    if given is None:
        return weights
    if given == "balanced":
        counted = np.ones(len(y)) if is_instance(estimator, "lightgbm", "LGBMModel") else weights
        by_class = counted.sum() / (len(estimator.classes_) * np.bincount(y, counted))
    else:
        by_class = np.array([given.get(label, 1.0) for label in estimator.classes_])
    return weights * by_class[y]


def linear_terms(estimator: UserModel, features: Features) -> np.ndarray:
    """Each feature times its coefficient. Shape (rows, outputs, features)."""
    matrix = dense(as_matrix(features))
    coefficients = np.atleast_2d(dense(estimator.coef_))
    return matrix[:, None].astype(float) * coefficients


def is_pipeline(model: UserModel) -> bool:
    """Whether it is scikit-learn's own. Subclasses do not count: imbalanced-learn's, for one, transform differently."""
    return type(model).__name__ == "Pipeline" and type(model).__module__ == "sklearn.pipeline"


def _is_threshold_classifier(model: UserModel) -> bool:
    return type(model).__module__.startswith("sklearn.") and "ThresholdClassifier" in type(model).__name__


def _wrapped(model: UserModel) -> UserModel:
    """The model inside a `FrozenEstimator`, a fitted search or a threshold classifier, or else None."""
    if type(model).__name__ == "FrozenEstimator":
        return model.estimator
    if not type(model).__module__.startswith("sklearn.model_selection"):
        return None
    if _is_threshold_classifier(model):
        return getattr(model, "estimator_", model.estimator)
    return getattr(model, "best_estimator_", None)


def unwrapped(model: UserModel) -> UserModel:
    """The pipeline or the estimator inside all of a model's wrappers."""
    inside = _wrapped(model)
    return model if inside is None else unwrapped(inside)


def under_calibration(model: UserModel) -> UserModel:
    """A fitted estimator that reads the same columns, and whose output the model only rescales and averages."""
    if is_instance(model, "sklearn.calibration", "CalibratedClassifierCV"):
        return under_calibration(unwrapped(model.calibrated_classifiers_[0].estimator))
    if is_instance(model, "sklearn.compose", "TransformedTargetRegressor"):
        low, high = model.transformer_.inverse_transform(np.array([[0.25], [0.75]])).ravel()
        return under_calibration(unwrapped(model.regressor_)) if low < high else model
    return model


def layers(model: UserModel) -> list[UserModel]:
    """The model, and all that lies within its wrappers and pipelines, down to the final estimator."""
    inside = model.steps[-1][1] if is_pipeline(model) else _wrapped(model)
    return [model] if inside is None else [model, *layers(inside)]


def own_copy(model: UserModel) -> UserModel:
    """A copy of an estimator or of its method, which no later fit can change. Anything else stays as it is."""
    if not hasattr(getattr(model, "__self__", model), "fit"):
        return model
    try:
        return copy.deepcopy(model)
    except Exception:  # it may hold a connection or a lock, and `check_unchanged` then watches it
        return model


def final_step(model: UserModel) -> UserModel:
    return layers(model)[-1]


def with_final_step(model: UserModel, step: UserModel) -> UserModel:
    """A shallow copy of the pipeline that ends in `step`, or `step` itself if there is no pipeline."""
    model = unwrapped(model)
    if not is_pipeline(model):
        return step
    name, last = model.steps[-1]
    pipeline = copy.copy(model)
    pipeline.steps = [*model.steps[:-1], (name, with_final_step(last, step))]
    return pipeline


class StatedThreshold(NamedTuple):
    """The rule of a threshold classifier."""

    threshold: Threshold
    method: str
    """The method whose output it cuts."""


def stated_threshold(model: UserModel) -> StatedThreshold | None:
    """The rule of the outermost threshold classifier among the model's layers, if there is one."""
    wrapper = next(filter(_is_threshold_classifier, layers(model)), None)
    if wrapper is None:
        return None
    method = wrapper.response_method
    if method == "auto":
        method = "predict_proba" if hasattr(wrapper, "predict_proba") else "decision_function"
    if hasattr(wrapper, "best_threshold_"):
        value = wrapper.best_threshold_
        positive = wrapper._curve_scorer._get_pos_label()
    else:
        value = getattr(wrapper, "threshold", "auto")
        positive = getattr(wrapper, "pos_label", None)
    label = 1 if positive is None else list(wrapper.classes_).index(positive)
    if isinstance(value, str):
        threshold = Threshold(0.5, label, inclusive=True)
    elif method == "predict_proba":
        threshold = Threshold(float(value), label, inclusive=True)
    else:
        threshold = Threshold.at_score(float(value), label, inclusive=True)
    return StatedThreshold(threshold, method)


def deciding(classifier: UserModel, target: Target, decision: Decision) -> UserModel:
    """The classifier, inside whichever of scikit-learn's wrappers it needs to predict these labels by this rule."""
    if list(classifier.classes_) != target.classes:
        classifier = _with_labels(classifier, target.decode(np.arange(len(target.classes))))
    if isinstance(decision, Threshold) and not decision.is_usual:
        classifier = _with_threshold(classifier, decision, target.classes[decision.label])
    return classifier


def _with_labels(classifier: UserModel, labels: np.ndarray) -> UserModel:
    """A vote of one is the wrapper that renames classes."""
    from sklearn.ensemble import VotingClassifier
    from sklearn.preprocessing import LabelEncoder

    vote = VotingClassifier([("model", classifier)], voting="soft")
    vote.estimators_ = [classifier]
    vote.named_estimators_ = {"model": classifier}
    vote.le_ = LabelEncoder()
    vote.classes_ = vote.le_.classes_ = labels
    return vote


def _with_threshold(classifier: UserModel, decision: Threshold, label: Label) -> UserModel:
    from sklearn.model_selection import FixedThresholdClassifier

    # The wrapper decides from its threshold up, so a strict rule needs one just above its own.
    just_above = decision.cut_probability if decision.label else 1 - decision.cut_probability
    threshold = decision.probability if decision.inclusive else just_above
    wrapper = FixedThresholdClassifier(
        classifier, threshold=threshold, pos_label=label, response_method="predict_proba"
    )
    wrapper.estimator_ = classifier
    return wrapper
