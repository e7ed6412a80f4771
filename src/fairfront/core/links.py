"""How a regressor's score becomes its prediction, and the deviance by which that is judged."""

from enum import StrEnum

import numpy as np
from scipy.special import expit, logit, rel_entr

# The Tweedie powers that have names of their own.
NORMAL_POWER = 0.0
POISSON_POWER = 1.0
GAMMA_POWER = 2.0

_NEAR_END = 1e-12
"""A prediction at an end of its range has no score and no deviance, so it is taken to lie this far inside."""


class Link(StrEnum):
    IDENTITY = "identity"
    LOG = "log"
    """Predictions stay above 0."""
    LOGIT = "logit"
    """Predictions stay between 0 and 1."""

    def scores(self, predictions: np.ndarray) -> np.ndarray:
        if self is Link.LOG:
            return np.log(np.where(predictions == 0, _NEAR_END, predictions))
        if self is Link.LOGIT:
            return logit(np.clip(predictions, _NEAR_END, 1 - _NEAR_END))
        return predictions

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        if self is Link.LOG:
            return np.exp(scores)
        if self is Link.LOGIT:
            return expit(scores)
        return scores

    def slopes(self, predictions: np.ndarray) -> np.ndarray:
        """The derivative of the predictions in the scores."""
        if self is Link.LOG:
            return predictions
        if self is Link.LOGIT:
            return predictions * (1 - predictions)
        return np.ones_like(predictions)

    def loss(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The loss whose derivative in the scores is the prediction less the label."""
        if self is Link.LOG:
            return np.exp(scores) - y * scores
        if self is Link.LOGIT:
            return np.logaddexp(0, scores) - y * scores
        return (scores - y) ** 2 / 2


def binomial_deviances(predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
    predictions = np.clip(predictions, _NEAR_END, 1 - _NEAR_END)
    y = np.clip(y, 0, 1)
    return 2 * (rel_entr(y, predictions) + rel_entr(1 - y, 1 - predictions))


def tweedie_deviances(predictions: np.ndarray, y: np.ndarray, power: float) -> np.ndarray:
    """For a power of at least 1. A label below the distribution's range counts as one at its end."""
    predictions = np.maximum(predictions, _NEAR_END)
    y = np.maximum(y, _NEAR_END if power >= GAMMA_POWER else 0)
    if power == POISSON_POWER:
        return 2 * (rel_entr(y, predictions) - y + predictions)
    if power == GAMMA_POWER:
        return 2 * (np.log(predictions / y) + y / predictions - 1)
    of_label = y ** (2 - power) / ((1 - power) * (2 - power))
    of_both = y * predictions ** (1 - power) / (1 - power)
    of_prediction = predictions ** (2 - power) / (2 - power)
    return 2 * (of_label - of_both + of_prediction)
