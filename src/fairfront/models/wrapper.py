"""Models known only by their scores. They are corrected by trees that stand beside them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logit
from sklearn.base import BaseEstimator, ClassifierMixin

from fairfront.core.columns import as_probabilities
from fairfront.data.encoding import TableEncoder
from fairfront.data.rows import as_features, is_table
from fairfront.errors import InputError
from fairfront.models import lightgbm
from fairfront.models.base import Boostable, TreeSettings, both_probabilities
from fairfront.models.estimators import EstimatorFacts

SCORE_CLIP = 1e-6


@dataclass(frozen=True, eq=False)
class BlackBox(EstimatorFacts, Boostable):
    estimator: Any
    """A classifier with `predict_proba`, a function from X to probabilities, or None."""
    score_column: Any
    """Without an estimator, the column of X that holds the probabilities."""
    encoder: TableEncoder | None
    """How the correction reads a table. Sparse features go to it as they are."""
    correction: Any = None

    @classmethod
    def of(cls, model: Any, features: Any) -> "BlackBox":
        column = model if isinstance(model, str) else None
        if not (is_table(features) or sparse.issparse(features)):
            raise InputError(
                "A model known only by its scores needs a table of features for its correction to read. "
                "For text, put the vectoriser and the classifier in a Pipeline."
            )
        encoder = TableEncoder.fit(features, "trees") if is_table(features) else None
        return cls(None if column else model, column, encoder)

    def logits(self, features: Any) -> np.ndarray:
        if self.estimator is None:
            scores = as_probabilities(features[self.score_column], f"The score column {self.score_column!r}")
        else:
            score = getattr(self.estimator, "predict_proba", self.estimator)
            scores = as_probabilities(score(features), "The model's output")
        logits = logit(scores.clip(SCORE_CLIP, 1 - SCORE_CLIP))
        if self.correction is None:
            return logits
        return logits + self.outputs([self.correction], self.matrix(features))[:, 0]

    @property
    def monotone(self) -> list[int]:
        """scikit-learn's `monotonic_cst`, which is by name or by position."""
        given = getattr(self.estimator, "monotonic_cst", None)
        if given is None or self.encoder is None:
            return []
        signs = given if isinstance(given, dict) else dict(zip((c.name for c in self.encoder.columns), given))
        return [int(signs.get(column.name, 0)) for column in self.encoder.used] if any(signs.values()) else []

    def matrix(self, features: Any) -> Any:
        return features.astype(np.float32) if self.encoder is None else self.encoder(features)

    def grow(self, matrix: Any, targets: np.ndarray, weights: np.ndarray, settings: TreeSettings) -> list[Any]:
        constraints = {"monotone_constraints": self.monotone} if self.monotone else {}
        categorical = self.encoder.categorical if self.encoder else []
        return lightgbm.grow(matrix, targets, weights, settings, categorical, constraints)

    def outputs(self, ensembles: list[Any], matrix: Any) -> np.ndarray:
        return lightgbm.outputs(ensembles, matrix)

    def with_trees(self, ensembles: list[Any], scales: np.ndarray, shift: float) -> "BlackBox":
        trees = lightgbm.scaled_trees(ensembles, scales, shift)
        text = lightgbm.with_tree_texts(ensembles[0].model_to_string(), trees)
        return replace(self, correction=lightgbm.from_text(text))

    def native(self) -> "CorrectedClassifier":
        return CorrectedClassifier(self)

    def describe(self) -> str:
        return f"the score column {self.score_column!r}" if self.estimator is None else type(self.estimator).__name__


class CorrectedClassifier(ClassifierMixin, BaseEstimator):
    """A fitted classifier, or a column of scores, plus a correction to its log-odds.

    `predict` cuts at 0.5, as scikit-learn's classifiers do. `correction(X)` is the amount added.
    """

    def __init__(self, model: BlackBox) -> None:
        self.model = model

    @property
    def classes_(self) -> np.ndarray:
        return np.array(self.model.classes or [0, 1])

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Any, y: Any) -> None:
        raise InputError("A corrected classifier is already fitted. Fit the original again, then repair it.")

    def decision_function(self, X: Any) -> np.ndarray:
        X = as_features(X)
        encoder = self.model.encoder
        if encoder and encoder.named and isinstance(X, pd.DataFrame):
            X = X[[column.name for column in encoder.columns if column.name in X.columns]]
        return self.model.logits(X)

    def correction(self, X: Any) -> np.ndarray:
        uncorrected = CorrectedClassifier(replace(self.model, correction=None))
        return self.decision_function(X) - uncorrected.decision_function(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        return both_probabilities(self.decision_function(X))

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[(self.decision_function(X) > 0).astype(int)]
