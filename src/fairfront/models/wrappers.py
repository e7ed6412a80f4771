"""What is handed back for a model that cannot take a correction itself."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from fairfront.core.columns import with_offset
from fairfront.core.decision import Decision
from fairfront.core.target import Categorical, Target
from fairfront.core.types import ColumnLike, FeaturesLike
from fairfront.data.rows import as_features
from fairfront.data.schema import Schema
from fairfront.errors import InputError
from fairfront.models.black_box import BlackBox


class _Corrected(BaseEstimator):
    """A corrected black box, as a fitted scikit-learn estimator."""

    def __init__(self, model: BlackBox, target: Target, decision: Decision) -> None:
        self.model = model
        self.target = target
        self.decision = decision

    def __sklearn_is_fitted__(self) -> bool:
        return True

    @property
    def _named_schema(self) -> Schema | None:
        encoder = self.model.encoder
        return encoder.schema if encoder and encoder.schema.named else None

    @property
    def feature_names_in_(self) -> np.ndarray:
        if self._named_schema is None:
            raise AttributeError("Its columns have no names.")
        return np.array(self._named_schema.names, dtype=object)

    def fit(self, X: FeaturesLike, y: ColumnLike) -> None:
        raise InputError("A corrected model is already fitted. Fit the original again, then repair it.")

    def _scores(self, X: FeaturesLike, corrected: bool = True) -> np.ndarray:
        features = as_features(X)
        schema = self._named_schema
        if schema is not None and isinstance(features, pd.DataFrame):
            features = features[[name for name in schema.names if name in features.columns]]
        model = self.model if corrected else replace(self.model, correction=None)
        return model.scores(features)

    def correction(self, X: FeaturesLike) -> np.ndarray:
        """The amount that is added to each row's scores."""
        return _flat(self._scores(X) - self._scores(X, corrected=False))

    def _served(self, X: FeaturesLike, offset: ColumnLike) -> np.ndarray:
        return with_offset(self._scores(X), offset)

    def predict(self, X: FeaturesLike, offset: ColumnLike = None) -> np.ndarray:
        return self.target.decode(self.decision.decide(self._served(X, offset)))


class CorrectedClassifier(ClassifierMixin, _Corrected):
    """A fitted classifier, or a column of scores, plus a correction to its log-odds.

    It is `point.model` for a model that cannot take the correction itself, and its `predict` is the point's.
    `correction(X)` is the amount added. With several classes, that is one amount for each log-probability.

    Example:
        >>> score = lambda X: 1 / (1 + np.exp(-X[:, 0]))
        >>> point = ff.repair(score, X, y, sensitive_features=sex, validation=validation).select()
        >>> point.model.correction(X).shape == y.shape
        True
    """

    target: Categorical

    @property
    def classes_(self) -> np.ndarray:
        return self.target.decode(np.arange(len(self.target.classes)))

    def decision_function(self, X: FeaturesLike, offset: ColumnLike = None) -> np.ndarray:
        return _flat(self._served(X, offset))

    def predict_proba(self, X: FeaturesLike, offset: ColumnLike = None) -> np.ndarray:
        return self.target.probabilities(self._served(X, offset))


class CorrectedRegressor(RegressorMixin, _Corrected):
    """A fitted regressor, or a column of predictions, plus a correction.

    It is `point.model` for a regressor that cannot take the correction itself. `correction(X)` is the amount added
    to the prediction, or to its logarithm or its log-odds if the model states such a link.

    Example:
        >>> rows = {"sensitive_features": sex, "validation": validation, "task": "regression"}
        >>> model = ff.repair(lambda X: X[:, 0], X, y, **rows)[-1].model
        >>> bool(np.allclose(model.predict(X), X[:, 0] + model.correction(X)))
        True
    """


def _flat(scores: np.ndarray) -> np.ndarray:
    """One score a row has the shape (rows,), as in scikit-learn."""
    return scores[:, 0] if scores.shape[1] == 1 else scores
