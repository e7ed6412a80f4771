"""The losses that boosters minimise, as the two derivatives from which they make a leaf's value."""

from typing import NamedTuple

import numpy as np

from fairfront.core.target import Categorical, Target


class Objective(NamedTuple):
    """The target's own loss, or with `power`, the Tweedie loss under a log link: 1 is Poisson and 2 gamma."""

    power: float | None = None
    caution: float = 1.0
    """The library multiplies the second derivative by this, to shorten its steps."""

    def derivatives(self, target: Target, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first and the second, as rows by outputs."""
        if self.power is not None:
            return self._tweedie(scores, y, 0), self.caution * self._tweedie(scores, y, 1)
        expected = target.expected(scores)
        second = expected * (1 - expected) if isinstance(target, Categorical) else np.ones_like(scores)
        return expected - target.observed(y), self.caution * second

    def pull(self, target: Target, scores: np.ndarray, y: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The gradient of `a * first + b * second` in the scores."""
        if self.power is not None:
            return a * self._tweedie(scores, y, 1) + b * self.caution * self._tweedie(scores, y, 2)
        if not isinstance(target, Categorical):
            return a
        p = target.expected(scores)
        through = p * (a + b * self.caution * (1 - 2 * p))
        return through - p * through.sum(axis=1, keepdims=True)

    def _tweedie(self, scores: np.ndarray, y: np.ndarray, order: int) -> np.ndarray:
        """A derivative of the loss's slope."""
        assert self.power is not None
        high, low = 2 - self.power, 1 - self.power
        return high**order * np.exp(high * scores) - low**order * y[:, None] * np.exp(low * scores)


class Reading(NamedTuple):
    """What one of a library's objectives says of the model's scores."""

    task: str
    log_link: bool = False
    newton: bool = True
    """Its leaves are Newton steps on an `Objective`, so influence can follow them."""


BINARY, MULTICLASS, SQUARED, LOGGED = (
    Reading("binary"),
    Reading("multiclass"),
    Reading("regression"),
    Reading("regression", log_link=True),
)
ROBUST = Reading("regression", newton=False)
