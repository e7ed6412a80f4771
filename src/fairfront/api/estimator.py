"""The scikit-learn estimators."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from fairfront.api.repair import repair
from fairfront.api.train import train
from fairfront.auditing.limit import Tolerance
from fairfront.core.columns import as_column, to_numpy, to_pandas
from fairfront.core.constraints import ConstraintsLike, as_constraints
from fairfront.core.costs import Objective
from fairfront.core.findings import Check, Doubt, Finding, Interface, Statement, WayOut, read_statements
from fairfront.core.target import Categorical, Number
from fairfront.core.types import ColumnLike, FeaturesLike, GroupsLike, Label, UserModel
from fairfront.data.checks.preprocessing import sign_of_skipped_steps
from fairfront.data.given import RowsLike, checked
from fairfront.data.rows import Features, as_features
from fairfront.errors import InputError
from fairfront.front.selection import binds, check_tolerance
from fairfront.results.front import Front
from fairfront.results.point import Point

Keywords: TypeAlias = dict[str, Any]
"""Keyword arguments of `train` or `repair`."""


class _FairEstimator(BaseEstimator):
    """What the classifier and the regressor share."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sensitive_features": True}
    _default_criterion: ClassVar[str]
    _example_model: ClassVar[str]
    """An estimator for the task, as a message shows it."""

    estimator: UserModel | None
    constraints: ConstraintsLike
    method: str
    references: Sequence[Sequence[float]] | None
    options: Keywords | None
    random_state: int | None
    assume: Sequence[str]

    front_: Front
    point_: Point

    def _tolerance(self) -> Tolerance:
        raise NotImplementedError

    def _task_arguments(self, y: ColumnLike) -> Keywords:
        """Return the arguments of `train` that differ between a classifier and a regressor."""
        raise NotImplementedError

    def fit(
        self,
        X: FeaturesLike,
        y: ColumnLike,
        *,
        sensitive_features: GroupsLike,
        sample_weight: ColumnLike | None = None,
        clusters: ColumnLike | None = None,
        offset: ColumnLike | None = None,
        validation: RowsLike | None = None,
        holdout: RowsLike | None = None,
    ) -> Self:
        """Find a front and select a point on it. The arguments are those of `train`.

        Raises:
            ToleranceNotMet: No point can be shown to meet the tolerance.
        """
        for name in ("point_", "front_", "classes_"):  # a refit that fails must not leave the old model answering
            if hasattr(self, name):
                delattr(self, name)
        tolerance = self._tolerance()
        check_tolerance(tolerance, as_constraints(self.constraints, self._default_criterion))

        X = self._checked(X, reset=True)
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if isinstance(y, list | tuple) and any(isinstance(label, str) for label in y):
            index = X.index if isinstance(X, pd.DataFrame) and len(X) == len(y) else None
            y = pd.Series(y, index)  # NumPy would turn a NaN among words into a word
        if not isinstance(y, pd.Series | pd.DataFrame) and not hasattr(y, "to_pandas"):
            y = column_or_1d(to_numpy(y), warn=True)
        if Statement.SAME_PREPROCESSING not in read_statements(self.assume):
            self._check_preprocessing(X, "validation", validation)
            self._check_preprocessing(X, "holdout", holdout)

        arguments: Keywords = {
            "sensitive_features": sensitive_features,
            "sample_weight": sample_weight,
            "clusters": clusters,
            "offset": offset,
            "validation": validation,
            "holdout": holdout,
            "constraints": self.constraints,
            "random_state": self.random_state or 0,
            "assume": self.assume,
            **self._task_arguments(y),
            **(self.options or {}),
        }
        try:
            self.front_ = self._find_front(X, y, arguments)
        except Doubt as doubt:
            raise Doubt(doubt.questions, Interface.ESTIMATOR) from None
        self.point_ = self._select(tolerance)
        if self.point_.classes:
            codes = np.arange(len(self.point_.classes))
            self.classes_ = np.sort(self.point_.audit.target.decode(codes))
        return self

    def _check_preprocessing(self, X: Features, role: str, rows: RowsLike | None) -> None:
        """Refuse rows that seem to have passed by the steps of a pipeline that ends in this estimator."""
        if rows is None:
            return
        sign = sign_of_skipped_steps(as_features(X), checked(role, rows).X)
        if sign is None:
            return
        name = type(self).__name__
        if isinstance(self.estimator, FrozenEstimator):
            remedy = f"Freeze the steps with the model, as in {name}(FrozenEstimator(fitted_pipeline))."
        else:
            remedy = (
                f"Put the steps inside, as in {name}(make_pipeline(StandardScaler(), {self._example_model})), or "
                f"leave {role}= out to have the rows split off."
            )
        text = f"Earlier steps, such as a pipeline's, seem to transform X but not the {role} rows: {sign}. {remedy}"
        way_out = WayOut.stating(Statement.SAME_PREPROCESSING, "If the rows did go through the same steps")
        raise Doubt([Finding(Check.SKIPPED_PREPROCESSING, text, (way_out,))], Interface.ESTIMATOR)

    def _find_front(self, X: Features, y: ColumnLike, arguments: Keywords) -> Front:
        if not isinstance(self.estimator, FrozenEstimator):
            return train(X, y, model=self.estimator, method=self.method, references=self.references, **arguments)
        if self.references is not None:
            raise InputError("A FrozenEstimator is repaired, not trained, so references= has no use. Leave it out.")
        method = "path" if self.method in ("auto", "repair") else self.method
        return repair(self.estimator, X, y, method=method, **arguments)

    def _select(self, tolerance: Tolerance) -> Point:
        front = self.front_
        must_certify = binds(tolerance, front[0].audit.policy)
        if not must_certify and all(point.trivial for point in front):
            warnings.warn("Every model on the front gives nearly everyone the same decision.", stacklevel=3)
            return min(front, key=lambda point: point.validation_cost)
        return front.select(**asdict(tolerance))

    def predict(self, X: FeaturesLike, offset: ColumnLike | None = None) -> np.ndarray:
        """The selected point's decision, or number, for each row of `X`. No group is needed."""
        check_is_fitted(self, "point_")
        return self._asking_new_rows(self.point_.predict, X, offset)

    def _asking_new_rows(
        self, ask: Callable[..., np.ndarray], X: FeaturesLike, offset: ColumnLike | None
    ) -> np.ndarray:
        try:
            return ask(self._checked(X, reset=False), offset=offset, assume=self.assume)
        except Doubt as doubt:
            raise Doubt(doubt.questions, Interface.ESTIMATOR) from None

    def _checked(self, X: FeaturesLike, reset: bool) -> Features:
        """Give arrays scikit-learn's checks. Tables are matched by name, so their columns may come in any order."""
        X = to_numpy(to_pandas(X))
        is_records = isinstance(X, list | tuple) and len(X) > 0 and isinstance(X[0], dict)
        if is_records or type(X) is dict:  # a sparse matrix of keys is a dict too
            X = as_features(X)
        if isinstance(X, pd.DataFrame):
            return validate_data(self, X, skip_check_array=True) if reset else X
        first = X[0] if isinstance(X, list | tuple | np.ndarray) and len(X) else None
        if isinstance(X, pd.Series) or isinstance(first, str):
            return as_features(X)
        return validate_data(self, X, reset=reset, accept_sparse="csr", dtype=None, ensure_all_finite=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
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
        assume: Statements that settle a check's doubt, in `fit` and in `predict`. Each refusal names its own.

    The other arguments are those of `train`.

    Attributes:
        front_: The whole `Front`.
        point_: The selected `Point`.

    Example:
        >>> fair = ff.FairClassifier(constraints="demographic_parity", max_gap=0.2)
        >>> fair.fit(X, y, sensitive_features=sex).score(X, y) > 0.7
        True
    """

    _default_criterion = Categorical.default_criterion
    _example_model = "LogisticRegression()"

    def __init__(
        self,
        estimator: UserModel | None = None,
        *,
        constraints: ConstraintsLike = "equalized_odds",
        max_gap: float | None = None,
        min_ratio: float | None = None,
        confidence: float | None = 0.95,
        favorable: Label | None = None,
        favorable_rate: float | None = None,
        method: str = "auto",
        references: Sequence[Sequence[float]] | None = None,
        threshold: float | None = None,
        objective: Objective | None = None,
        pos_label: Label | list[Label] | None = None,
        options: Keywords | None = None,
        random_state: int | None = 0,
        assume: Sequence[str] = (),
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
        self.assume = assume

    def predict_proba(self, X: FeaturesLike, offset: ColumnLike | None = None) -> np.ndarray:
        """For each row of `X`, the probability of each of `classes_`."""
        check_is_fitted(self, "point_")
        probabilities = self._asking_new_rows(self.point_.predict_proba, X, offset)
        return probabilities[:, np.argsort(self.point_.classes)]

    def _tolerance(self) -> Tolerance:
        return Tolerance(
            max_gap=self.max_gap, min_ratio=self.min_ratio, confidence=self.confidence, favorable=self.favorable
        )

    def _task_arguments(self, y: ColumnLike) -> Keywords:
        return {
            "task": self._task(y),
            "pos_label": self.pos_label,
            "favorable": self.favorable,
            "favorable_rate": self.favorable_rate,
            "threshold": self.threshold,
            "objective": self.objective,
        }

    def _task(self, y: ColumnLike) -> str | None:
        """Say that several whole numbers are classes, which `train` would not guess. Two labels need no statement."""
        known = as_column(y, "y").dropna()
        is_made_binary = self.pos_label is not None or "label_threshold" in (self.options or {})
        if is_made_binary or known.nunique() <= 2:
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

    _default_criterion = Number.default_criterion
    _example_model = "Ridge()"

    def __init__(
        self,
        estimator: UserModel | None = None,
        *,
        constraints: ConstraintsLike = "score_parity",
        max_gap: float | None = None,
        min_ratio: float | None = None,
        confidence: float | None = 0.95,
        method: str = "auto",
        references: Sequence[Sequence[float]] | None = None,
        options: Keywords | None = None,
        random_state: int | None = 0,
        assume: Sequence[str] = (),
    ) -> None:
        self.estimator = estimator
        self.constraints = constraints
        self.max_gap = max_gap
        self.min_ratio = min_ratio
        self.confidence = confidence
        self.method = method
        self.references = references
        self.options = options
        self.random_state = random_state
        self.assume = assume

    def _tolerance(self) -> Tolerance:
        return Tolerance(max_gap=self.max_gap, min_ratio=self.min_ratio, confidence=self.confidence)

    def _task_arguments(self, y: ColumnLike) -> Keywords:
        return {"task": "regression"}
