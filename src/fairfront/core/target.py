"""What a model predicts: one of two labels, one of several, or a number.

A target owns all that differs between tasks: how labels are coded, the link and the loss, the usual decision, the
default criterion and the measure of quality. Scores are always rows by outputs.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, log_softmax, logit, softmax

from fairfront.core.columns import as_numbers, distinct, plain, spelling
from fairfront.core.decision import Argmax, Decision, Identity, Threshold
from fairfront.core.links import POISSON_POWER, Link, binomial_deviances, tweedie_deviances
from fairfront.core.types import Label
from fairfront.errors import InputError, listing, suggestion

_LEAST_PROBABILITY = 1e-15
"""Keeps the log loss of a sure and wrong score finite."""


class Favored(NamedTuple):
    """Where the favourable outcome is found among a target's outcomes."""

    outcome: int
    is_positive: bool
    """False if people want the other label of a binary outcome, whose rate is the complement."""


class Target(ABC):
    task: ClassVar[str]
    task_words: ClassVar[str]
    """The task in a sentence."""
    default_criterion: ClassVar[str]
    criterion_without_labels: ClassVar[str]
    default_objective: ClassVar[str]
    has_decisions: ClassVar[bool]
    """Each row is given one of `classes`."""
    has_values: ClassVar[bool]
    """Each row is given one number that orders it: a score or a prediction."""

    classes: list[Label]
    """The user's own labels. A number has none."""
    assumed: bool = False
    """Nobody said which of two classes is positive, and no convention does."""

    @abstractmethod
    def encode(self, column: pd.Series, name: str) -> np.ndarray:
        """The user's labels as `y`. Errors call the column `name`."""

    @abstractmethod
    def decode(self, decisions: np.ndarray) -> np.ndarray:
        """Decisions in the user's own labels."""

    @property
    @abstractmethod
    def terms(self) -> np.ndarray:
        """Shape (label codes, outcomes, 2): the terms of `core.rates` that take a row's `1 - d` and its `d`."""

    @abstractmethod
    def label_codes(self, y: np.ndarray) -> np.ndarray:
        """Each row's position in `terms`. The last position is for rows with no label."""

    @abstractmethod
    def levels(self, y: np.ndarray) -> np.ndarray:
        """Small codes to stratify rows by, with -1 for a row that has no label."""

    @abstractmethod
    def usual_decision(self) -> Decision:
        """What a model's own `predict` does with its scores."""

    @abstractmethod
    def expected(self, scores: np.ndarray) -> np.ndarray:
        """The inverse link: each outcome's probability, or the predicted number."""

    @abstractmethod
    def observed(self, y: np.ndarray) -> np.ndarray:
        """The labels in the shape of `expected`."""

    @abstractmethod
    def loss(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Each row's training loss. Its derivative in the scores is `expected - observed`."""

    @abstractmethod
    def curvature(self, expected: np.ndarray) -> np.ndarray:
        """Shape (rows, outputs, outputs): the loss's second derivative, which is also the slope of `expected`."""

    @abstractmethod
    def constant(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The scores of the best model that reads no feature."""

    @abstractmethod
    def favored(self, favorable: Label) -> Favored:
        """Find the outcome that people want, or refuse a value that is no label."""

    @property
    @abstractmethod
    def note(self) -> str:
        """A sentence on how the labels were read."""

    @property
    @abstractmethod
    def outputs_needed(self) -> str:
        """A clause on how many numbers a model must give each row."""

    @property
    def outputs(self) -> int:
        """How many scores a model gives each row."""
        return int(self.terms.shape[1])

    @property
    def pos_label(self) -> Label | None:
        """Only a binary target has one."""
        return None

    @property
    def has_words(self) -> bool:
        """Whether the user's labels are text."""
        return any(isinstance(label, str) for label in self.classes)

    @property
    def has_codes(self) -> bool:
        """Whether the user's labels are the positions of a classifier's outputs."""
        return self.has_decisions and set(self.classes) == set(range(len(self.classes)))

    def with_link(self, link: Link, power: float | None) -> "Target":
        """The target of a model with this link and this variance power. Only a number has that choice."""
        return self

    @property
    def has_deviance(self) -> bool:
        """Whether its model was fitted to a deviance other than the squared error."""
        return False

    def scores_from(self, other: "Target", scores: np.ndarray) -> np.ndarray:
        """The scores of a model of the same labels, on this target's scale."""
        return scores

    def with_classes(self, classes: list[Label]) -> "Target":
        """The same task, with other names for its classes."""
        return self

    def in_order(self, order: Sequence[int]) -> "Target":
        """The same labels, for a model whose class `k` is `classes[order[k]]`."""
        return self

    def expected_from(self, predictions: np.ndarray) -> np.ndarray:
        """What `expected` is, from a classifier's probability of each class or a regressor's predictions."""
        return predictions

    def is_labelled(self, y: np.ndarray) -> np.ndarray:
        return self.label_codes(y) < len(self.terms) - 1

    def require_positive(self, what: str) -> None:  # noqa: B027
        """Refuse `what`, if it depends on a positive label that nobody named."""

    def values(self, scores: np.ndarray) -> np.ndarray:
        """Where `has_values`: each row's predicted number, or its probability of the positive label."""
        raise NotImplementedError

    def true_values(self, y: np.ndarray) -> np.ndarray:
        """Where `has_values`: what `values` predict, with NaN for a row that has no label."""
        raise NotImplementedError

    def value_losses(self, values: np.ndarray, true_values: np.ndarray) -> np.ndarray:
        """Where `has_values`: each row's loss as it is reported."""
        raise NotImplementedError


@dataclass(frozen=True)
class Categorical(Target):
    """A label that is one of `classes`. A row's `y` is its position there, or -1 without a label."""

    default_criterion = "equalized_odds"
    criterion_without_labels = "demographic_parity"
    default_objective = "accuracy"
    has_decisions = True

    classes: list[Label]

    @abstractmethod
    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """One column for each of `classes`."""

    def with_classes(self, classes: list[Label]) -> "Categorical":
        return type(self)(classes)

    def code(self, value: Label, name: str) -> int:
        return position(value, self.classes, name)

    def encode(self, column: pd.Series, name: str) -> np.ndarray:
        codes, values = distinct(column)
        code_of_value = [self.code(value, name) for value in values]
        return np.array([*code_of_value, -1], dtype=np.int8)[codes]

    def decode(self, decisions: np.ndarray) -> np.ndarray:
        mixed_types = len({type(label) for label in self.classes}) > 1
        labels = np.array(self.classes, dtype=object if mixed_types else None)
        return labels[decisions.astype(np.intp)]

    def label_codes(self, y: np.ndarray) -> np.ndarray:
        return y + (y < 0) * y.dtype.type(len(self.terms))  # quicker than np.where

    def levels(self, y: np.ndarray) -> np.ndarray:
        return y


@dataclass(frozen=True)
class Classes(Categorical):
    """More than two classes, with one score each. Each class is an outcome, against the rest."""

    task = "multiclass"
    task_words = "several classes"
    has_values = False

    @property
    def note(self) -> str:
        return f"The label has {len(self.classes)} classes, each of which is compared with the rest."

    @property
    def outputs_needed(self) -> str:
        return f"y holds {len(self.classes)} classes, which need one each"

    def in_order(self, order: Sequence[int]) -> "Classes":
        return Classes([self.classes[place] for place in order])

    @cached_property
    def terms(self) -> np.ndarray:
        count = len(self.classes)
        label_state = np.vstack([np.eye(count, dtype=np.intp), np.full(count, 2)])  # other, this class, unlabelled
        return 2 * label_state[..., None] + [0, 1]

    def favored(self, favorable: Label) -> Favored:
        return Favored(self.code(favorable, "favorable"), is_positive=True)

    def usual_decision(self) -> Argmax:
        return Argmax()

    def expected(self, scores: np.ndarray) -> np.ndarray:
        return softmax(scores, axis=-1)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return self.expected(scores)

    def observed(self, y: np.ndarray) -> np.ndarray:
        return y[:, None] == np.arange(len(self.classes))

    def loss(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        return -(log_softmax(scores, axis=-1) * self.observed(y)).sum(axis=-1)

    def curvature(self, expected: np.ndarray) -> np.ndarray:
        return expected[..., None] * (np.eye(expected.shape[-1]) - expected[..., None, :])

    def constant(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.log(weights @ self.observed(y) / weights.sum())


@dataclass(frozen=True)
class Binary(Categorical):
    """Two classes, with one score: the log-odds of `classes[1]`."""

    task = "binary"
    task_words = "a binary label"
    has_values = True

    positive_code: int = 1
    assumed: bool = False
    merged: list[Label] | None = None
    """The values that count as class 1, when the column holds more than two."""
    label_threshold: float | None = None
    """The column holds numbers, which count as class 1 from this one up."""
    unmerged: list[Label] | None = field(default=None, compare=False)
    """Beside `merged`, the values that were seen and count as class 0."""

    @property
    def pos_label(self) -> Label:
        return self.classes[self.positive_code]

    @property
    def note(self) -> str:
        return f"The positive label is {self.describe()}."

    @property
    def has_words(self) -> bool:
        return any(isinstance(label, str) for label in self.merged or self.classes)

    @property
    def has_codes(self) -> bool:
        return super().has_codes and self.merged is None and self.label_threshold is None

    @cached_property
    def terms(self) -> np.ndarray:
        is_positive = np.arange(2) == self.positive_code
        label_state = np.append(is_positive, 2)  # negative, positive, unlabelled
        return (2 * label_state[:, None] + is_positive)[:, None]

    def reversed(self) -> "Binary":
        """The same labels, for a model that scores the other one."""
        return replace(self, classes=self.classes[::-1], positive_code=1 - self.positive_code)

    def in_order(self, order: Sequence[int]) -> "Binary":
        return self.reversed() if order[0] else self

    @property
    def outputs_needed(self) -> str:
        return "two labels need one logit or two"

    def expected_from(self, predictions: np.ndarray) -> np.ndarray:
        return predictions[:, 1:]

    def describe(self) -> str:
        """The positive label in a sentence."""
        if self.label_threshold is not None:
            side = "of at least" if self.pos_label else "below"
            return f"a label {side} {self.label_threshold:g}"
        name = " or ".join(map(repr, self.merged or [self.pos_label]))
        return f"{name} (assumed)" if self.assumed else name

    def require_positive(self, what: str) -> None:
        if self.assumed:
            raise InputError(
                f"{what} depends on which of {listing(self.classes)} is the positive label. "
                "Name it with pos_label= (--positive on the command line)."
            )

    def favored(self, favorable: Label) -> Favored:
        return Favored(0, self.favors_positive(favorable))

    def favors_positive(self, favorable: Label) -> bool:
        """Whether the user's favourable outcome is the positive label."""
        if self.merged is not None and plain(favorable) in self.merged:
            return True
        if self.merged is not None and plain(favorable) in (self.unmerged or []):
            if favorable == 1 and 0 not in self.merged:
                raise InputError(
                    f"favorable=1 may be the label 1, which is negative, or the merged class of {self.describe()}. "
                    f"For the negative labels pass favorable=0, and for those pass favorable={self.merged[0]!r} "
                    "(--favorable)."
                )
            return False
        return position(favorable, self.classes, "favorable") == self.positive_code

    def code(self, value: Label, name: str) -> int:
        if self.merged:
            if value in self.merged or value in (self.unmerged or []):
                return int(value in self.merged)
            return int(spelling(value) in map(spelling, self.merged))  # as a later file may write it
        return super().code(value, name)

    def encode(self, column: pd.Series, name: str) -> np.ndarray:
        if self.label_threshold is None:
            return super().encode(column, name)
        numbers = as_numbers(column, f"{name}, to be cut at label_threshold,", [self.label_threshold])
        return np.where(np.isnan(numbers), -1, numbers >= self.label_threshold).astype(np.int8)

    def usual_decision(self) -> Threshold:
        return Threshold()

    def expected(self, scores: np.ndarray) -> np.ndarray:
        return expit(scores)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return expit(scores * [-1, 1])

    def observed(self, y: np.ndarray) -> np.ndarray:
        return y[:, None]

    def loss(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        logits = scores[..., 0]
        return np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits))) - logits * y

    def curvature(self, expected: np.ndarray) -> np.ndarray:
        return (expected * (1 - expected))[..., None]

    def constant(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return logit(weights @ self.observed(y) / weights.sum())

    def values(self, scores: np.ndarray) -> np.ndarray:
        towards_positive = scores[:, 0] if self.positive_code else -scores[:, 0]
        return expit(towards_positive.astype(float))

    def true_values(self, y: np.ndarray) -> np.ndarray:
        return np.where(y < 0, np.nan, y == self.positive_code)

    def value_losses(self, values: np.ndarray, true_values: np.ndarray) -> np.ndarray:
        """The log loss."""
        of_true_label = np.abs(1 - true_values - values)
        return -np.log(of_true_label.clip(min=_LEAST_PROBABILITY))


@dataclass(frozen=True)
class Number(Target):
    """A row's `y` is its number, or NaN. The training loss is the one that belongs to the link."""

    task = "regression"
    task_words = "a regression"
    default_criterion = "score_parity"
    criterion_without_labels = "score_parity"
    default_objective = "squared_error"
    has_decisions = False
    has_values = True

    link: Link = Link.IDENTITY
    power: float | None = None
    """The model was fitted to the mean, with a variance that grows as this power of it. None if that is not known."""
    classes: list[Label] = field(default_factory=list, init=False, repr=False, compare=False)

    @property
    def note(self) -> str:
        return "The label is a number."

    @property
    def outputs_needed(self) -> str:
        return "a regression needs one"

    def with_link(self, link: Link, power: float | None) -> "Number":
        return Number(link, power)

    @property
    def has_deviance(self) -> bool:
        return self.link is Link.LOGIT or (self.power or 0) >= POISSON_POWER

    def scores_from(self, other: Target, scores: np.ndarray) -> np.ndarray:
        predictions = other.expected(scores)
        if self.link is Link.LOG:
            predictions = predictions.clip(min=_LEAST_PROBABILITY)
        return self.link.scores(predictions)

    def deviances(self, values: np.ndarray, true_values: np.ndarray) -> np.ndarray:
        """Where `has_deviance`: each row's."""
        if self.link is Link.LOGIT:
            return binomial_deviances(values, true_values)
        assert self.power is not None
        return tweedie_deviances(values, true_values, self.power)

    @property
    def terms(self) -> np.ndarray:
        return np.array([[[0, 1]], [[4, 5]]])

    def favored(self, favorable: Label) -> Favored:
        raise InputError("favorable= names a label that people want, and a regression has no labels. Leave it out.")

    def encode(self, column: pd.Series, name: str) -> np.ndarray:
        return as_numbers(column, name)

    def decode(self, decisions: np.ndarray) -> np.ndarray:
        return decisions

    def label_codes(self, y: np.ndarray) -> np.ndarray:
        return np.isnan(y).astype(np.int8)

    def levels(self, y: np.ndarray) -> np.ndarray:
        """Whether each label is above the median."""
        labelled = ~np.isnan(y)
        median = np.median(y[labelled]) if labelled.any() else 0.0
        high = y > median
        if not high.any():  # most labels are the largest one
            high = y >= median
        return np.where(labelled, high, -1)

    def usual_decision(self) -> Identity:
        return Identity(self.link)

    def expected(self, scores: np.ndarray) -> np.ndarray:
        return self.link.predictions(scores)

    def observed(self, y: np.ndarray) -> np.ndarray:
        return y[:, None]

    def loss(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.link.loss(scores[..., 0], y)

    def curvature(self, expected: np.ndarray) -> np.ndarray:
        return self.link.slopes(expected)[..., None]

    def constant(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.link.scores(weights @ self.observed(y) / weights.sum())

    def values(self, scores: np.ndarray) -> np.ndarray:
        return self.expected(scores[:, 0]).astype(float)

    def true_values(self, y: np.ndarray) -> np.ndarray:
        return y

    def value_losses(self, values: np.ndarray, true_values: np.ndarray) -> np.ndarray:
        """The squared error."""
        return (values - true_values) ** 2


def position(value: Label, classes: Sequence[Label], name: str) -> int:
    """Labels are matched by value, and 1, 1.0, True and "1" are one value."""
    value = plain(value)
    for place, label in enumerate(classes):
        if value == label or str(value) == str(label):
            return place
    raise InputError(f"{name} holds {value!r}, which is not one of the labels. {suggestion(value, classes)}")
