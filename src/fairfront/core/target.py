"""What a model predicts: one of two labels, one of several, or a number. Scores are rows by outputs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import expit, log_softmax, logit, softmax

from fairfront.core.columns import as_numbers, distinct, plain
from fairfront.errors import InputError, listing, suggestion


class Target(ABC):
    task: ClassVar[str]
    classes: list[Any]
    """The user's own labels. A number has none."""
    assumed: bool = False
    """Nobody said which of two classes is positive, and no convention does."""

    @abstractmethod
    def encode(self, column: pd.Series, name: str) -> np.ndarray:
        """The labels as `y`."""

    @abstractmethod
    def decode(self, decisions: np.ndarray) -> np.ndarray:
        """Decisions in the user's own labels."""

    @property
    @abstractmethod
    def terms(self) -> np.ndarray:
        """Label codes by outcomes: which of the terms of `core.rates` take a row's `1 - d` and its `d`."""

    def label_codes(self, y: np.ndarray) -> np.ndarray:
        """Each row's place in `terms`. The last is for rows with no label."""
        return y + (y < 0) * y.dtype.type(len(self.terms))

    @abstractmethod
    def expected(self, scores: np.ndarray) -> np.ndarray:
        """The inverse link: each outcome's probability, or the predicted number."""

    @abstractmethod
    def observed(self, y: np.ndarray) -> np.ndarray:
        """The labels in the form of `expected`."""

    @abstractmethod
    def loss(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Each row's training loss. Its derivative in the scores is `expected - observed`."""

    @abstractmethod
    def curvature(self, expected: np.ndarray) -> np.ndarray:
        """Rows by outputs by outputs: the loss's second derivative, which is also the slope of `expected`."""

    @abstractmethod
    def constant(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The scores of the best model that reads no feature."""

    @property
    @abstractmethod
    def note(self) -> str:
        """How the labels were read."""

    def is_labelled(self, y: np.ndarray) -> np.ndarray:
        return self.label_codes(y) < len(self.terms) - 1

    def favored(self, favorable: Any) -> tuple[int, bool]:
        """The outcome that is the user's favourable one, and whether that is its rate or its complement."""
        raise InputError("favorable= names a label that people want, and a regression has no labels. Leave it out.")

    def require_positive(self, what: str) -> None:  # noqa: B027
        """Refuse what depends on a positive label that nobody named."""


@dataclass(frozen=True)
class Classes(Target):
    """A row's `y` is its position in `classes`, or -1 without a label."""

    task = "multiclass"
    classes: list[Any]

    def encode(self, column: pd.Series, name: str) -> np.ndarray:
        codes, values = distinct(column)
        return np.array([*(self.code(value, name) for value in values), -1], dtype=np.int8)[codes]

    def code(self, value: Any, name: str) -> int:
        return position(value, self.classes, name)

    @property
    def note(self) -> str:
        return f"The label has {len(self.classes)} classes, each of which is compared with the rest."

    def favored(self, favorable: Any) -> tuple[int, bool]:
        return self.code(favorable, "favorable"), True

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """One column for each of `classes`."""
        return self.expected(scores)

    def decode(self, decisions: np.ndarray) -> np.ndarray:
        mixed = len({type(label) for label in self.classes}) > 1
        return np.array(self.classes, dtype=object if mixed else None)[decisions.astype(np.intp)]

    @cached_property
    def terms(self) -> np.ndarray:
        label = np.vstack([np.eye(len(self.classes), dtype=np.intp), np.full(len(self.classes), 2)])
        return 2 * label[..., None] + [0, 1]

    def expected(self, scores: np.ndarray) -> np.ndarray:
        return softmax(scores, axis=-1)

    def observed(self, y: np.ndarray) -> np.ndarray:
        return y[:, None] == np.arange(len(self.classes))

    def loss(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        return -(log_softmax(scores, axis=-1) * self.observed(y)).sum(axis=-1)

    def curvature(self, expected: np.ndarray) -> np.ndarray:
        return expected[..., None] * (np.eye(expected.shape[-1]) - expected[..., None, :])

    def constant(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.log(weights @ self.observed(y) / weights.sum())


@dataclass(frozen=True)
class Binary(Classes):
    """Two classes, with one output: the log-odds of `classes[1]`."""

    task = "binary"
    positive_code: int = 1
    assumed: bool = False
    merged: list[Any] | None = None
    """The values that count as class 1, when the column holds more than two."""
    label_threshold: float | None = None
    """The column holds numbers, which count as class 1 from this one up."""

    @property
    def positive(self) -> Any:
        return self.classes[self.positive_code]

    def reversed(self) -> "Binary":
        """The same labels, for a model that scores the other one."""
        return replace(self, classes=self.classes[::-1], positive_code=1 - self.positive_code)

    def describe(self) -> str:
        if self.label_threshold is not None:
            return f"a label {'of at least' if self.positive else 'below'} {self.label_threshold:g}"
        name = " or ".join(map(repr, self.merged or [self.positive]))
        return f"{name} (assumed)" if self.assumed else name

    def require_positive(self, what: str) -> None:
        if self.assumed:
            raise InputError(
                f"{what} depends on which of {listing(self.classes)} is the positive label. "
                "Name it with pos_label= (--positive on the command line)."
            )

    @property
    def note(self) -> str:
        return f"The positive label is {self.describe()}."

    def favored(self, favorable: Any) -> tuple[int, bool]:
        return 0, self.favors_positive(favorable)

    def favors_positive(self, favorable: Any) -> bool:
        """Whether the user's favourable outcome is the positive label."""
        merged = self.merged is not None and plain(favorable) in self.merged
        return merged or position(favorable, self.classes, "favorable") == self.positive_code

    def encode(self, column: pd.Series, name: str) -> np.ndarray:
        if self.label_threshold is None:
            return super().encode(column, name)
        numbers = as_numbers(column, f"{name}, to be cut at label_threshold,")
        return np.where(np.isnan(numbers), -1, numbers >= self.label_threshold).astype(np.int8)

    def code(self, value: Any, name: str) -> int:
        return int(value in self.merged) if self.merged else super().code(value, name)

    @cached_property
    def terms(self) -> np.ndarray:
        is_positive = np.arange(2) == self.positive_code
        return (2 * np.append(is_positive, 2)[:, None] + is_positive)[:, None]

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


@dataclass(frozen=True)
class Number(Target):
    """A row's `y` is its number, or NaN. The loss is half the squared error, or under a log link Poisson's."""

    task = "regression"
    log_link: bool = False
    classes: list[Any] = field(default_factory=list, init=False, repr=False, compare=False)

    @property
    def terms(self) -> np.ndarray:
        return np.array([[[0, 1]], [[4, 5]]])

    @property
    def note(self) -> str:
        return "The label is a number."

    def encode(self, column: pd.Series, name: str) -> np.ndarray:
        return as_numbers(column, name)

    def decode(self, decisions: np.ndarray) -> np.ndarray:
        return decisions

    def label_codes(self, y: np.ndarray) -> np.ndarray:
        return np.isnan(y).astype(np.int8)

    def expected(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(scores) if self.log_link else scores

    def observed(self, y: np.ndarray) -> np.ndarray:
        return y[:, None]

    def loss(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.exp(scores[..., 0]) - y * scores[..., 0] if self.log_link else (scores[..., 0] - y) ** 2 / 2

    def curvature(self, expected: np.ndarray) -> np.ndarray:
        return (expected if self.log_link else np.ones_like(expected))[..., None]

    def constant(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        mean = weights @ self.observed(y) / weights.sum()
        return np.log(mean) if self.log_link else mean


def position(value: Any, classes: list[Any], name: str) -> int:
    """Labels are matched by value, and 1, 1.0, True and "1" are one value."""
    value = plain(value)
    for place, label in enumerate(classes):
        if value == label or str(value) == str(label):
            return place
    raise InputError(f"{name} holds {value!r}, which is not one of the labels. {suggestion(value, classes)}")
