"""The losses that boosters minimise, as the two derivatives from which they make a leaf's value."""

from typing import NamedTuple

import numpy as np

from fairfront.core.links import Link
from fairfront.core.target import Binary, Classes, Number, Target


class Objective(NamedTuple):
    """The target's own loss, or with `power`, the Tweedie loss under a log link."""

    power: float | None = None
    hessian_factor: float = 1.0
    """The library multiplies the second derivative by this, to shorten its steps."""

    def derivatives(self, target: Target, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first and the second derivative in the scores. Each has the shape (rows, outputs)."""
        if self.power is not None:
            first = _tweedie_derivative(self.power, scores, y, order=1)
            second = _tweedie_derivative(self.power, scores, y, order=2)
        else:
            expected = target.expected(scores)
            first = expected - target.observed(y)
            second = expected * (1 - expected) if _is_of_shares(target) else np.ones_like(scores)
        return first, self.hessian_factor * second

    def pull(
        self, target: Target, scores: np.ndarray, y: np.ndarray, on_first: np.ndarray, on_second: np.ndarray
    ) -> np.ndarray:
        """The vector-Jacobian product of `derivatives`: the gradient of `on_first * first + on_second * second`."""
        if self.power is not None:
            second = _tweedie_derivative(self.power, scores, y, order=2)
            third = _tweedie_derivative(self.power, scores, y, order=3)
            return on_first * second + on_second * self.hessian_factor * third
        if not _is_of_shares(target):
            return on_first
        probabilities = target.expected(scores)
        on_probabilities = on_first + on_second * self.hessian_factor * (1 - 2 * probabilities)
        weighted = probabilities * on_probabilities
        return weighted - probabilities * weighted.sum(axis=1, keepdims=True)


def _is_of_shares(target: Target) -> bool:
    return not isinstance(target, Number) or target.link is Link.LOGIT


def _tweedie_derivative(power: float, scores: np.ndarray, y: np.ndarray, order: int) -> np.ndarray:
    """A derivative of the Tweedie loss in the scores. The first is `exp((2 - p) z) - y exp((1 - p) z)`."""
    mean_rate = 2 - power
    label_rate = 1 - power
    mean_term = mean_rate ** (order - 1) * np.exp(mean_rate * scores)
    label_term = label_rate ** (order - 1) * y[:, None] * np.exp(label_rate * scores)
    return mean_term - label_term


class ObjectiveTraits(NamedTuple):
    """What one of a library's objectives says of the model's scores."""

    task: str
    link: Link = Link.IDENTITY
    newton: bool = True
    """Its leaves are Newton steps on an `Objective`, so influence can follow them."""


BINARY = ObjectiveTraits(Binary.task, Link.LOGIT)
"""Fitted to shares, such a model is a regressor."""
MULTICLASS = ObjectiveTraits(Classes.task)
SQUARED = ObjectiveTraits(Number.task)
LOGGED = ObjectiveTraits(Number.task, Link.LOG)
ROBUST = ObjectiveTraits(Number.task, newton=False)
