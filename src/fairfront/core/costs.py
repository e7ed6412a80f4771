"""What each kind of error costs: the quality that a front keeps high."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import entr, expit

from fairfront.core.constraints import DECISIONS, LOSSES
from fairfront.core.outcomes import Measured
from fairfront.core.rates import RATES
from fairfront.core.target import Binary
from fairfront.errors import InputError, check_between, check_choice

LEAST_RECALL = 0.05
"""A model that finds less of the rarer label is as good as constant, so `train` holds it to balanced accuracy."""


@dataclass(frozen=True)
class Costs:
    name: str = "accuracy"
    false_positive: float = 1.0
    false_negative: float = 1.0
    volume: float | None = None
    """The share of rows that every model must give the positive label."""

    @classmethod
    def of(cls, objective: Any, target: Binary, y: np.ndarray, weights: np.ndarray) -> "Costs":
        """From the user's `objective`."""
        if isinstance(objective, dict):
            if set(objective) != {"false_positive", "false_negative"}:
                raise InputError('Costs are given as objective={"false_positive": 1, "false_negative": 5}.')
            target.require_positive("The cost of an error")
            for name, cost in objective.items():
                check_between(f"The cost of a {name}", cost, 0, np.inf)
            return cls("costs", float(objective["false_positive"]), float(objective["false_negative"]))
        check_choice("objective", objective, ["accuracy", "balanced_accuracy"])
        share = float(np.average(y == target.positive_code, weights=weights))
        return cls() if objective == "accuracy" else cls(objective, 0.5 / (1 - share), 0.5 / share)

    @classmethod
    def at(cls, probability: float) -> "Costs":
        """Those under which it is best to cut the positive label's true probability here."""
        return cls() if probability == 0.5 else cls("costs", 1.0, (1 - probability) / probability)

    def by_class(self, target: Binary) -> np.ndarray:
        """The cost of getting a row wrong, by its label's code."""
        costs = np.array([self.false_positive, self.false_negative])
        return costs if target.positive_code else costs[::-1]

    def mean(self, measured: dict[str, Measured]) -> float:
        """The mean cost of a row. For accuracy, that is the error rate."""
        if self.is_loss:
            return measured[LOSSES].mean if LOSSES in measured else np.nan
        moments = measured[DECISIONS].moments
        if len(moments.sums) > 1:
            return 1 - moments.accuracy
        shares = moments.confusion
        if self.name == "balanced_accuracy":
            return float(np.mean([shares[y, 1 - y] / shares[y].sum() for y in (0, 1) if shares[y].any()] or [np.nan]))
        return float(shares[0, 1] * self.false_positive + shares[1, 0] * self.false_negative)

    def standard_error(self, measured: dict[str, Measured]) -> float:
        """Of the mean cost. For decisions it is rough, as if every error cost the same."""
        if self.is_loss:
            variance = measured[LOSSES].moments.rate(RATES["selection_rate"]).variance[0, -1]
            return measured[LOSSES].unit * float(np.sqrt(variance))
        moments = measured[DECISIONS].moments
        errors = max((1 - moments.accuracy) * moments.rate(RATES["accuracy"]).size[0, -1], 1)
        return self.mean(measured) * float(np.sqrt(moments.accuracy / errors))

    def relative(self, measured: dict[str, Measured]) -> float:
        """The mean cost, on a scale that does not depend on the labels' unit."""
        return self.mean(measured) / (self.of_constant(measured) if self.name == "squared_error" else 1)

    def of_constant(self, measured: dict[str, Measured]) -> float:
        """The cost of giving everyone the same, best answer."""
        if self.name == "squared_error":
            return measured[LOSSES].unit
        shares = measured[DECISIONS].moments.label_shares
        if self.name == "log_loss":
            return float(entr(shares).sum())
        if len(shares) > 2:
            return 1 - shares.max()
        return float((shares * [self.false_positive, self.false_negative]).min())

    @property
    def is_loss(self) -> bool:
        return self.name in ("squared_error", "log_loss")

    def describe(self) -> str:
        if self.name != "costs":
            return "a low " * self.is_loss + self.name.replace("_", " ")
        ratio = self.false_negative / self.false_positive
        return f"a low cost of errors, where a false negative costs {ratio:.3g} false positives"


def balanced_note(target: Binary, rare: int) -> str:
    name = target.describe() if target.merged and rare else repr(target.classes[rare])
    return f"A plain model almost never predicts {name}, so the front keeps balanced accuracy high, not accuracy."


def calibration(logits: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The slope and offset that turn logits into true log-odds (Platt), shrunk towards no change."""
    logits, y, weights = (column[y >= 0] for column in (logits, y, weights))
    design = np.stack([logits.clip(-30, 30), np.ones(len(y))])
    weights = weights / weights.mean()
    prior, fit = np.array([1.0, 0.0]), np.zeros(2)
    strength = np.array([min(design[0].var(), 1.0) + 1e-12, 4.0])  # worth a handful of rows
    for _ in range(25):
        p = expit(fit @ design)
        curvature = (design * (weights * p * (1 - p))) @ design.T + np.diag(strength)
        step = np.linalg.solve(curvature, design @ (weights * (y - p)) - strength * (fit - prior))
        fit += step
        if np.abs(step).max() < 1e-3:
            break
    return float(fit[0]), float(fit[1])
