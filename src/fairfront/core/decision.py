"""From scores to what the user gets. Nothing else knows a cut-off, its tie rule or its label."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, logit, softmax

FLOAT64_ROUNDING, FLOAT32_ROUNDING = 1e-12, 2.4e-7
"""How far a probability may be off, as a share of itself: thousands of float64's steps, or two of float32's."""
_DISTINCT_DIGITS = 5
"""Scores that agree so far are a tie, as float32 could not keep them apart."""


class Decision(ABC):
    """Scores are rows by outputs. Outcomes are rows by the columns that rates are measured on."""

    @abstractmethod
    def decide(self, scores: np.ndarray) -> np.ndarray:
        """Each row's class code, or its number."""

    @abstractmethod
    def outcomes(self, scores: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def smooth(self, scores: np.ndarray, temperature: float) -> np.ndarray:
        """Outcomes that have a gradient, and become the real ones as the temperature falls."""

    @abstractmethod
    def slopes(self, smooth: np.ndarray, temperature: float) -> np.ndarray:
        """Rows by outcomes by outputs: the derivative of smooth outcomes in the scores."""

    @abstractmethod
    def distance(self, scores: np.ndarray) -> np.ndarray:
        """How far each row's scores are from changing its outcome."""


@dataclass(frozen=True)
class Threshold(Decision):
    """The class with the code `label` is decided where its probability is above `probability`."""

    probability: float = 0.5
    label: int = 1
    inclusive: bool = False
    """A probability that equals the threshold counts as above it."""
    rounding: float = FLOAT64_ROUNDING

    def probability_of(self, code: int) -> float:
        return self.probability if code == self.label else 1 - self.probability

    @property
    def ties(self) -> int:
        """The class of a row that lies on the threshold."""
        return self.label if self.inclusive else 1 - self.label

    @property
    def is_usual(self) -> bool:
        """Whether it is what a classifier's own `predict` does."""
        return self.probability == 0.5 and self.ties == 0

    @cached_property
    def cut_probability(self) -> float:
        """Class 1 is decided above this. It lies just beside the threshold, so that rounding never breaks a tie."""
        exact = self.probability_of(1)
        return exact + (-1 if self.ties else 1) * self.rounding * max(exact, self.probability)

    @cached_property
    def cut(self) -> float:
        """The same, in log-odds."""
        return float(logit(np.clip(self.cut_probability, 0, 1)))

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return self.outcomes(scores)[..., 0].astype(np.int8)

    def outcomes(self, scores: np.ndarray) -> np.ndarray:
        return scores > self.cut

    def smooth(self, scores: np.ndarray, temperature: float) -> np.ndarray:
        smooth = (scores - self.cut) * (0.5 / temperature)  # a sigmoid, by way of NumPy's much quicker tanh
        np.tanh(smooth, out=smooth)
        smooth += 1
        smooth *= 0.5
        return smooth

    def slopes(self, smooth: np.ndarray, temperature: float) -> np.ndarray:
        return (smooth * (1 - smooth) / temperature)[..., None]

    def distance(self, scores: np.ndarray) -> np.ndarray:
        return np.abs(scores[..., 0] - self.cut)

    @classmethod
    def at_score(cls, score: float, label: int = 1, inclusive: bool = False) -> "Threshold":
        return cls(float(expit(score)), label, inclusive)

    def at_volume(self, scores: np.ndarray, weights: np.ndarray, label: int, share: float) -> "Threshold":
        """The threshold that gives `label` to the nearest share of these rows that their ties allow."""
        levels, level = np.unique(scores[:, 0].round(_DISTINCT_DIGITS), return_inverse=True)
        below = np.cumsum(np.bincount(level, weights))[:-1] / weights.sum()
        if not len(below):
            return self
        step = int(np.abs(below - (1 - share if label else share)).argmin())
        cut = (levels[step] + levels[step + 1]) / 2
        return Threshold(float(expit(cut if label else -cut)), label, rounding=self.rounding)


@dataclass(frozen=True)
class Argmax(Decision):
    """The class with the highest score; the first, if they tie. Each class is an outcome, against the rest."""

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return scores.argmax(axis=-1)

    def outcomes(self, scores: np.ndarray) -> np.ndarray:
        return self.decide(scores)[..., None] == np.arange(scores.shape[-1])

    def smooth(self, scores: np.ndarray, temperature: float) -> np.ndarray:
        return softmax(scores / temperature, axis=-1)

    def slopes(self, smooth: np.ndarray, temperature: float) -> np.ndarray:
        return smooth[..., None] * (np.eye(smooth.shape[-1], dtype=smooth.dtype) - smooth[..., None, :]) / temperature

    def distance(self, scores: np.ndarray) -> np.ndarray:
        return np.ptp(np.sort(scores, axis=-1)[..., -2:], axis=-1)


@dataclass(frozen=True)
class Identity(Decision):
    """The predicted number itself, so every change of a score counts."""

    log_link: bool = False

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return self.outcomes(scores)[..., 0]

    def outcomes(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(scores) if self.log_link else scores

    def smooth(self, scores: np.ndarray, temperature: float) -> np.ndarray:
        return self.outcomes(scores)

    def slopes(self, smooth: np.ndarray, temperature: float) -> np.ndarray:
        return (smooth if self.log_link else np.ones_like(smooth))[..., None]

    def distance(self, scores: np.ndarray) -> np.ndarray:
        return np.zeros(scores.shape[:-1])
