"""How the answers of a model that cannot be seen into become scores, and what its own `predict` adds to them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from fairfront.core.columns import as_numbers, as_probabilities, as_table, plain, to_numpy
from fairfront.core.decision import Threshold
from fairfront.core.target import Binary, Classes, Number
from fairfront.core.types import Json, Label, TableLike, UserModel
from fairfront.data.rows import Features, take
from fairfront.errors import InputError
from fairfront.models.registry import adapter_of
from fairfront.models.scikit import fitted_classes

SCORE_CLIP = 1e-6
"""Probabilities of 0 and 1 have no log-odds, so they are kept this far inside."""
_TIE = 1e-5
"""Within this of the cut, in log-odds, a float32 probability may be a tie."""
_FLOAT64_DIGITS = 16
_LIBRARIES = ("sklearn.", "lightgbm.", "xgboost.", "catboost.")
"""Their `predict` holds no rule of its own that some rows could fail to show."""


def predicted_labels(model: UserModel, features: Features, classes: int = 2) -> np.ndarray | None:
    """What the model's `predict` gives, if that is one label a row. Keras's and a booster's give probabilities."""
    is_classifier = hasattr(model, "predict_proba") or hasattr(model, "decision_function")
    if not (is_classifier and hasattr(model, "predict")):
        return None
    labels = np.asarray(to_numpy(model.predict(features))).ravel()
    if len(labels) == features.shape[0] and len(pd.unique(labels)) <= classes:
        return labels
    return None


class OwnRule(ABC):
    """What a classifier's `predict` adds to its scores: its way with ties, and any rule that overrides them."""

    @abstractmethod
    def apply(self, estimator: UserModel, features: Features, scores: np.ndarray) -> None:
        """Move the scores, in place, to where they give the estimator's own labels."""

    @abstractmethod
    def record(self) -> Json: ...

    @staticmethod
    def from_record(record: Json) -> "OwnRule":
        return OwnSide(**record) if "cut" in record else OwnClass()


@dataclass(frozen=True)
class OwnSide(OwnRule):
    """For two classes: scores from `low` to `high` are put above `cut` if `predict` gives `label`, or else below."""

    low: float
    high: float
    cut: float
    label: Label

    def apply(self, estimator: UserModel, features: Features, scores: np.ndarray) -> None:
        rows = np.flatnonzero((scores >= self.low) & (scores <= self.high))
        if not len(rows):
            return
        is_above = np.ravel(estimator.predict(take(features, rows))) == self.label
        distance = np.maximum(np.abs(scores[rows, 0] - self.cut), _TIE)
        scores[rows, 0] = self.cut + np.where(is_above, distance, -distance)

    def record(self) -> Json:
        return asdict(self)


@dataclass(frozen=True)
class OwnClass(OwnRule):
    """For several classes: the class that `predict` gives is raised to the top."""

    def apply(self, estimator: UserModel, features: Features, scores: np.ndarray) -> None:
        chosen = _predicted_codes(estimator, features)
        rows = np.flatnonzero(chosen != scores.argmax(axis=1))
        scores[rows, chosen[rows]] = scores[rows].max(axis=1) + _TIE

    def record(self) -> Json:
        return {"label": None}


class ShownRule(NamedTuple):
    """What a model's `predict` shows on some rows. None stands for the usual thing."""

    own_rule: OwnRule | None = None
    threshold: Threshold | None = None


def _has_library_predict(estimator: UserModel) -> bool:
    return type(estimator).predict.__module__.startswith(_LIBRARIES)


def _predicted_codes(estimator: UserModel, features: Features) -> np.ndarray:
    labels = pd.Series(np.ravel(to_numpy(estimator.predict(features))))
    return Classes(fitted_classes(estimator) or []).encode(labels, "The model's predict")


def _shown_class_rule(estimator: UserModel, features: Features, scores: np.ndarray) -> ShownRule:
    """Follow the model's `predict`, if that may be more than the top score."""
    if fitted_classes(estimator) is None or not hasattr(estimator, "predict"):
        return ShownRule()
    is_top_score = (scores.argmax(axis=1) == _predicted_codes(estimator, features)).all()
    if is_top_score and _has_library_predict(estimator):
        return ShownRule()
    return ShownRule(OwnClass())


def _shown_threshold(estimator: UserModel, features: Features, scores: np.ndarray) -> ShownRule:
    """Find the threshold of the model's `predict`, and the scores for which it must still be asked."""
    threshold = Threshold()
    inside = adapter_of(estimator)
    if inside is not None and isinstance(inside.own_decision, Threshold):
        threshold = inside.own_decision
    labels = predicted_labels(estimator, features)
    if labels is None:
        return ShownRule(None, threshold)

    logits = scores[:, 0]
    label = _scored_label(estimator, labels, logits)
    highest_without = logits[labels != label].max(initial=-np.inf)
    lowest_with = logits[labels == label].min(initial=np.inf)
    is_explained = highest_without - _TIE <= threshold.cut <= lowest_with + _TIE
    if not is_explained and -np.inf < highest_without <= lowest_with < np.inf:
        threshold = _roundest_threshold(highest_without, lowest_with)
    reach = _TIE if is_explained and _has_library_predict(estimator) else np.inf
    return ShownRule(OwnSide(threshold.cut - reach, threshold.cut + reach, threshold.cut, plain(label)), threshold)


def _scored_label(estimator: UserModel, labels: np.ndarray, logits: np.ndarray) -> Label:
    """The label that high scores stand for."""
    if classes := fitted_classes(estimator):
        return classes[1]
    if len(set(labels)) > 1:
        return labels[logits.argmax()]
    return 1


def _roundest_threshold(low: float, high: float) -> Threshold:
    """The probability with the fewest decimals between these log-odds."""
    middle = float(expit((low + high) / 2))
    for digits in range(1, _FLOAT64_DIGITS + 1):
        probability = round(middle, digits)
        if low <= logit(probability) <= high:
            return Threshold(probability)
    return Threshold(float(expit(low)))


def _numeric_table(answers: TableLike, name: str) -> np.ndarray:
    return np.column_stack([as_numbers(column, name) for _, column in as_table(answers, name).items()])


def _log_odds(answers: TableLike, name: str, margins: bool) -> np.ndarray:
    if margins:
        return _numeric_table(answers, name)[:, -1:]
    probabilities = as_probabilities(answers, name).clip(SCORE_CLIP, 1 - SCORE_CLIP)
    return logit(probabilities)[:, None]


def _log_probabilities(answers: TableLike, name: str, margins: bool) -> np.ndarray:
    table = _numeric_table(answers, name)
    if margins:
        return table
    if table.min() < 0 or table.max() > 1 or table.shape[1] == 1:
        raise InputError(f"{name} must hold one probability, from 0 to 1, for each class.")
    return np.log(table.clip(min=SCORE_CLIP))


def _numbers(answers: TableLike, name: str, margins: bool) -> np.ndarray:
    return as_numbers(answers, name)[:, None].copy()


class AnswerForm(NamedTuple):
    """How a black box answers, for one task."""

    methods: list[str]
    """The estimator's methods that may give the answers, the best first."""
    scores: Callable[[TableLike, str, bool], np.ndarray]
    """From the answers, their name in errors and whether they are margins, to a new array of shape (rows, outputs)."""
    shown_rule: Callable[[UserModel, Features, np.ndarray], ShownRule] | None
    """From the estimator, some rows and their scores, to the rule of its `predict`. A regressor has none."""
    fits_one_column: bool = True


_CLASSIFIER_METHODS = ["predict_proba", "decision_function"]
ANSWER_FORMS = {
    Binary.task: AnswerForm(_CLASSIFIER_METHODS, _log_odds, _shown_threshold),
    Classes.task: AnswerForm(_CLASSIFIER_METHODS, _log_probabilities, _shown_class_rule, fits_one_column=False),
    Number.task: AnswerForm(["predict"], _numbers, None),
}
