"""Where decisions are cut, and which errors cost what."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from fairfront.core.moments import Tally
from fairfront.core.target import Labels
from fairfront.data.rows import Rows
from fairfront.errors import InputError, check_between, check_choice

LEAST_RECALL = 0.05
"""A model that `train` fitted is held to balanced accuracy if it finds less of the rarer label than this."""


@dataclass(frozen=True)
class Goal:
    """The quality that a front keeps high."""

    name: str
    threshold: float
    """A probability of the positive label above this is a positive decision."""
    false_positive: float = 1.0
    false_negative: float = 1.0

    @classmethod
    def of(cls, objective: Any, threshold: float | None, rows: Rows) -> "Goal":
        threshold = 0.5 if threshold is None else threshold
        check_between("threshold", threshold, 0, 1)
        if threshold != 0.5:
            rows.labels.require_positive("A threshold")
        if isinstance(objective, dict):
            if set(objective) != {"false_positive", "false_negative"}:
                raise InputError('Costs are given as objective={"false_positive": 1, "false_negative": 5}.')
            rows.labels.require_positive("The cost of an error")
            for name, cost in objective.items():
                check_between(f"The cost of a {name}", cost, 0, np.inf)
            return cls("costs", threshold, float(objective["false_positive"]), float(objective["false_negative"]))
        check_choice("objective", objective or "accuracy", ["accuracy", "balanced_accuracy"])
        if objective == "balanced_accuracy":
            share = float(np.average(rows.labels.is_positive(rows.y), weights=rows.weights))
            return cls(objective, threshold, 0.5 / (1 - share), 0.5 / share)
        return cls("accuracy", threshold) if objective or threshold == 0.5 else cls("accuracy", threshold).at(threshold)

    def at(self, probability: float) -> "Goal":
        """With the costs under which it is best to cut true probabilities at `probability`."""
        return replace(self, name="costs", false_positive=1.0, false_negative=(1 - probability) / probability)

    def cut(self, labels: Labels) -> float:
        """The logit above which a decision is class 1."""
        return float(logit(self.threshold if labels.positive_code else 1 - self.threshold))

    def decide(self, logits: np.ndarray, labels: Labels) -> np.ndarray:
        # Rounding must not lift a score that equals the threshold over it.
        return (logits > self.cut(labels) + 1e-12).astype(np.int8)

    def class_costs(self, labels: Labels) -> np.ndarray:
        """The cost of getting a row wrong, by its label's code."""
        costs = np.array([self.false_positive, self.false_negative])
        return costs if labels.positive_code else costs[::-1]

    def cost(self, tally: Tally) -> float:
        """The mean cost of a row. For accuracy, that is the error rate."""
        shares = tally.shares
        if self.name == "balanced_accuracy":
            return float(np.mean([shares[y, 1 - y] / shares[y].sum() for y in (0, 1) if shares[y].any()]))
        return float(shares[0, 1] * self.false_positive + shares[1, 0] * self.false_negative)

    def constant_cost(self, tally: Tally) -> float:
        """The cost of giving everyone the cheaper decision."""
        return float((tally.shares.sum(axis=1) * [self.false_positive, self.false_negative]).min())

    def describe(self) -> str:
        if self.name == "costs":
            return (
                f"a low cost of errors, where a false negative costs "
                f"{self.false_negative / self.false_positive:.3g} false positives"
            )
        return self.name.replace("_", " ")


def balanced_note(labels: Labels, rare: int) -> str:
    name = labels.describe() if labels.merged and rare else repr(labels.classes[rare])
    return f"A plain model almost never predicts {name}, so the front keeps balanced accuracy high, not accuracy."


def calibration(logits: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The slope and offset that turn logits into true log-odds (Platt), shrunk towards no change."""
    design = np.stack([logits.clip(-30, 30), np.ones(len(y))])
    weights = weights / weights.mean()
    prior, fit = np.array([1.0, 0.0]), np.zeros(2)
    strength = np.array([min(design[0].var(), 1.0) + 1e-12, 4.0])
    for _ in range(25):
        p = expit(fit @ design)
        curvature = (design * (weights * p * (1 - p))) @ design.T + np.diag(strength)
        step = np.linalg.solve(curvature, design @ (weights * (y - p)) - strength * (fit - prior))
        fit += step
        if np.abs(step).max() < 1e-3:
            break
    return float(fit[0]), float(fit[1])
