"""The scikit-learn estimators."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_regressor
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from fairfront.api.pipelined import check_transformed
from fairfront.api.repair import repair
from fairfront.api.train import train
from fairfront.core.columns import as_column, to_pandas
from fairfront.core.constraints import as_constraints
from fairfront.data.rows import as_features
from fairfront.errors import InputError
from fairfront.front.point import Point
from fairfront.front.selection import Tolerance

_STATED = "constraints", "favorable", "favorable_rate", "threshold", "objective", "pos_label"


class _FairEstimator(BaseEstimator):
    point_: Point
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sensitive_features": True}

    estimator: Any
    constraints: Any
    method: str
    references: Any
    options: dict[str, Any] | None
    random_state: int | None

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any,
        sample_weight: Any = None,
        clusters: Any = None,
        validation: Any = None,
        holdout: Any = None,
    ) -> Self:
        """Find a front and select a point on it. The arguments are those of `train`.

        Raises:
            ToleranceNotMet: No point can be shown to meet the tolerance.
        """
        for name in ("point_", "front_", "classes_"):  # a refit that fails must not leave the old model answering
            self.__dict__.pop(name, None)
        settings = self.get_params(deep=False)
        tolerance = Tolerance(**{key: settings[key] for key in vars(Tolerance()) if key in settings})
        tolerance.check(as_constraints(self.constraints, "score_parity" if is_regressor(self) else "equalized_odds"))
        X = self._checked(X, reset=True)
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if not isinstance(y, pd.Series | pd.DataFrame) and not hasattr(y, "to_pandas"):
            y = column_or_1d(y, warn=True)
        check_transformed(self, X, validation=validation, holdout=holdout)
        shared: dict[str, Any] = {key: settings[key] for key in _STATED if key in settings} | {
            "sensitive_features": sensitive_features,
            "sample_weight": sample_weight,
            "clusters": clusters,
            "validation": validation,
            "holdout": holdout,
            "task": self._task(y),
            "random_state": self.random_state or 0,
            **(self.options or {}),
        }
        if type(self.estimator).__name__ == "FrozenEstimator":
            if self.references is not None:
                raise InputError("A FrozenEstimator is repaired, not trained, so references= has no use. Leave it out.")
            method = "path" if self.method in ("auto", "repair") else self.method
            self.front_ = repair(self.estimator, X, y, method=method, **shared)
        else:
            self.front_ = train(X, y, model=self.estimator, method=self.method, references=self.references, **shared)
        if tolerance.binds(self.front_[0].audit.policy) or not all(point.trivial for point in self.front_):
            self.point_ = self.front_.select(**vars(tolerance))
        else:
            warnings.warn("Every model on the front gives nearly everyone the same decision.", stacklevel=2)
            self.point_ = min(self.front_, key=lambda point: point.validation_cost)
        if classes := self.point_.classes:
            self.classes_ = np.sort(self.point_.audit.target.decode(np.arange(len(classes))))
        return self

    def _task(self, y: Any) -> str | None:
        return "regression"

    def predict(self, X: Any) -> np.ndarray:
        """The selected point's decision, or number, for each row of `X`. No group is needed."""
        check_is_fitted(self, "point_")
        return self.point_.predict(self._checked(X, reset=False))

    def _checked(self, X: Any, reset: bool) -> Any:
        """Arrays get scikit-learn's checks. Tables are matched by name, so their columns may come in any order."""
        X = to_pandas(X)
        if isinstance(X, pd.DataFrame):
            return validate_data(self, X, skip_check_array=True) if reset else X
        first = X[0] if isinstance(X, list | tuple | np.ndarray) and len(X) else None
        if isinstance(X, pd.Series) or isinstance(first, str):
            return as_features(X)
        return validate_data(self, X, reset=reset, accept_sparse="csr", dtype=None, ensure_all_finite=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class FairClassifier(ClassifierMixin, _FairEstimator):
    """Trains a front, selects a point on it, and predicts with that point.

    Args:
        estimator: An unfitted classifier or a torch module, as `train`'s `model`. By default, `train`'s own.
            A fitted one in a `FrozenEstimator` is repaired as it is, and `fit` then needs `validation`.
        max_gap, min_ratio, confidence, favorable: The tolerance, as in `Front.select`. If it cannot be
            shown, `fit` raises `ToleranceNotMet`. Without one, the constraints' own tolerances hold, or
            else the fairest useful point is taken.
        options: Any other arguments of `train`, such as `{"epochs": 20}` or `{"keep": ["rank"]}`.

    The other arguments are those of `train`.

    Attributes:
        front_: The whole `Front`.
        point_: The selected `Point`.

    Example:
        >>> fair = ff.FairClassifier(constraints="demographic_parity", max_gap=0.2)
        >>> fair.fit(X, y, sensitive_features=sex).score(X, y) > 0.7
        True
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        constraints: Any = "equalized_odds",
        max_gap: float | None = None,
        min_ratio: float | None = None,
        confidence: float | None = 0.95,
        favorable: Any = None,
        favorable_rate: float | None = None,
        method: str = "auto",
        references: Any = None,
        threshold: float | None = None,
        objective: str | dict[str, float] | None = None,
        pos_label: Any = None,
        options: dict[str, Any] | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.constraints = constraints
        self.max_gap = max_gap
        self.min_ratio = min_ratio
        self.confidence = confidence
        self.favorable = favorable
        self.favorable_rate = favorable_rate
        self.method = method
        self.references = references
        self.threshold = threshold
        self.objective = objective
        self.pos_label = pos_label
        self.options = options
        self.random_state = random_state

    def predict_proba(self, X: Any) -> np.ndarray:
        """For each row of `X`, the probability of each of `classes_`."""
        check_is_fitted(self, "point_")
        return self.point_.predict_proba(self._checked(X, reset=False))[:, np.argsort(self.point_.classes)]

    def _task(self, y: Any) -> str | None:
        """A classifier's whole numbers are classes."""
        known = as_column(y, "y").dropna()
        if "label_threshold" in (self.options or {}) or self.pos_label is not None or known.nunique() <= 2:
            return None
        if known.dtype.kind == "f":
            check_classification_targets(known.to_numpy(dtype=float))
        return "multiclass"


class FairRegressor(RegressorMixin, _FairEstimator):
    """As `FairClassifier`, for a label that is a number.

    Args:
        estimator: An unfitted regressor or a torch module. By default, `train`'s own. A fitted one in a
            `FrozenEstimator` is repaired as it is.
        constraints: `"score_parity"`, `"mean_parity"` or `"error_parity"`, a `Constraint`, or a list of them.

    Example:
        >>> fair = ff.FairRegressor(max_gap=0.2)
        >>> fair.fit(X, X.sum(axis=1) + y, sensitive_features=sex).predict(X).shape == y.shape
        True
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        constraints: Any = "score_parity",
        max_gap: float | None = None,
        confidence: float | None = 0.95,
        method: str = "auto",
        references: Any = None,
        options: dict[str, Any] | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.constraints = constraints
        self.max_gap = max_gap
        self.confidence = confidence
        self.method = method
        self.references = references
        self.options = options
        self.random_state = random_state
