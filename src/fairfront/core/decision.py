"""The rules that turn scores into what the user gets. Nothing else knows a model's cut-off or its tie rule.

Scores have the shape (rows, outputs). Outcomes have the shape (rows, outcomes), and are what rates are measured on.
Either may have a leading axis of models.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit, logit, softmax

from fairfront.core.links import Link
from fairfront.core.types import Label

FLOAT64_ROUNDING = 1e-12
"""How far a float64 probability may be off, as a share of itself: some thousands of steps."""
FLOAT32_ROUNDING = 2.4e-7
"""How far a float32 probability may be off, as a share of itself: two steps."""
_DISTINCT_DIGITS = 5
"""Scores that agree to this many decimals are a tie, as float32 could not keep them apart."""
_BATCH_ROUNDING, _MOST_CROWDED_SHARE = 1e-6, 0.001
"""Another batch size moves a float32 score by about so much, so no more than this share may lie so near a cut."""


class Decision(ABC):
    """A rule from a row's scores to its class or its number."""

    @abstractmethod
    def decide(self, scores: np.ndarray) -> np.ndarray:
        """Each row's class code, or its number. Shape (rows,)."""

    @abstractmethod
    def outcomes(self, scores: np.ndarray) -> np.ndarray:
        """The real outcomes. Shape (rows, outcomes)."""

    @abstractmethod
    def smooth(self, scores: np.ndarray, temperature: float) -> np.ndarray:
        """Outcomes that have a gradient, and become the real ones as the temperature falls."""

    @abstractmethod
    def slopes(self, smooth: np.ndarray, temperature: float) -> np.ndarray:
        """The derivative of smooth outcomes in the scores. Shape (rows, outcomes, outputs)."""

    @abstractmethod
    def distance(self, scores: np.ndarray) -> np.ndarray:
        """How far each row's scores are from changing its outcome. Shape (rows,)."""

    @abstractmethod
    def probability_margin(self, expected: np.ndarray) -> np.ndarray:
        """The same distance in probability, from what `Target.expected` gives. Shape (rows,)."""

    @abstractmethod
    def describe(self, classes: Sequence[Label]) -> str:
        """What the rule decides, in words that can follow "It decides"."""

    def with_rounding(self, rounding: float) -> Self:
        """The rule for a model whose probabilities may be off by this share of themselves."""
        return self


@dataclass(frozen=True)
class Threshold(Decision):
    """The class with the code `label` is decided where its probability is above `probability`."""

    probability: float = 0.5
    label: int = 1
    inclusive: bool = False
    """A probability that equals the threshold counts as above it."""
    rounding: float = FLOAT64_ROUNDING

    @classmethod
    def at_score(cls, score: float, label: int = 1, inclusive: bool = False) -> "Threshold":
        """The threshold at these log-odds."""
        return cls(float(expit(score)), label, inclusive)

    def probability_of(self, code: int) -> float:
        """The threshold, as a probability of the class with this code."""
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
        margin = self.rounding * max(exact, self.probability)
        return exact - margin if self.ties == 1 else exact + margin

    @cached_property
    def cut(self) -> float:
        """The log-odds of `cut_probability`."""
        return float(logit(np.clip(self.cut_probability, 0, 1)))

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return self.outcomes(scores)[..., 0].astype(np.int8)

    def outcomes(self, scores: np.ndarray) -> np.ndarray:
        return scores > self.cut

    def smooth(self, scores: np.ndarray, temperature: float) -> np.ndarray:
        # This is a sigmoid, computed in place by way of NumPy's much quicker tanh.
        smooth = (scores - self.cut) * (0.5 / temperature)
        np.tanh(smooth, out=smooth)
        smooth += 1
        smooth *= 0.5
        return smooth

    def slopes(self, smooth: np.ndarray, temperature: float) -> np.ndarray:
        return (smooth * (1 - smooth) / temperature)[..., None]

    def distance(self, scores: np.ndarray) -> np.ndarray:
        return np.abs(scores[..., 0] - self.cut)

    def probability_margin(self, expected: np.ndarray) -> np.ndarray:
        return np.abs(expected[..., 0] - self.cut_probability)

    def describe(self, classes: Sequence[Label]) -> str:
        side = "at least" if self.inclusive else "above"
        return f"{classes[self.label]!r} where its probability is {side} {self.probability:.6g}"

    def with_rounding(self, rounding: float) -> Self:
        return replace(self, rounding=rounding)

    def at_volume(self, scores: np.ndarray, weights: np.ndarray, label: int, share: float) -> "Threshold":
        """The threshold that gives `label` to the nearest share of these rows that their ties allow."""
        levels, level_of_row = np.unique(scores[:, 0].round(_DISTINCT_DIGITS), return_inverse=True)
        if len(levels) < 2:
            return self
        share_below = np.cumsum(np.bincount(level_of_row, weights))[:-1] / weights.sum()
        wanted_below = 1 - share if label else share
        cuts = (levels[:-1] + levels[1:]) / 2
        in_order = np.sort(scores[:, 0].astype(float))
        crowds = np.searchsorted(in_order, cuts + _BATCH_ROUNDING) - np.searchsorted(in_order, cuts - _BATCH_ROUNDING)
        is_clear = crowds <= max(1, _MOST_CROWDED_SHARE * len(scores))
        if not is_clear.any():
            return self
        cut = cuts[np.where(is_clear, np.abs(share_below - wanted_below), np.inf).argmin()]
        towards_label = cut if label else -cut
        return Threshold(float(expit(towards_label)), label, rounding=self.rounding)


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
        identity = np.eye(smooth.shape[-1], dtype=smooth.dtype)
        return smooth[..., None] * (identity - smooth[..., None, :]) / temperature

    def distance(self, scores: np.ndarray) -> np.ndarray:
        two_highest = np.sort(scores, axis=-1)[..., -2:]
        return np.ptp(two_highest, axis=-1)

    def probability_margin(self, expected: np.ndarray) -> np.ndarray:
        return self.distance(expected)

    def describe(self, classes: Sequence[Label]) -> str:
        return "the likeliest class"


@dataclass(frozen=True)
class Identity(Decision):
    """The predicted number itself, so every change of a score counts."""

    link: Link = Link.IDENTITY

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return self.outcomes(scores)[..., 0]

    def outcomes(self, scores: np.ndarray) -> np.ndarray:
        return self.link.predictions(scores)

    def smooth(self, scores: np.ndarray, temperature: float) -> np.ndarray:
        return self.outcomes(scores)

    def slopes(self, smooth: np.ndarray, temperature: float) -> np.ndarray:
        return self.link.slopes(smooth)[..., None]

    def distance(self, scores: np.ndarray) -> np.ndarray:
        return np.zeros(scores.shape[:-1])

    def probability_margin(self, expected: np.ndarray) -> np.ndarray:
        return self.distance(expected)

    def describe(self, classes: Sequence[Label]) -> str:
        return "the predicted number"
