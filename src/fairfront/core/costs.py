"""What each kind of error costs: the quality that a front keeps high."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.special import entr, expit

from fairfront.core.outcomes import DECISIONS, DEVIANCES, LOSSES, Measured, OutcomeKind
from fairfront.core.rates import RATES
from fairfront.core.target import Binary
from fairfront.errors import InputError, check_between, check_choice

LEAST_RECALL = 0.05
"""A model that finds less of the rarer label is as good as constant, so `train` holds it to balanced accuracy."""
_LARGEST_LOGIT = 30.0
"""Past this, a probability is 0 or 1 to thirteen digits, and a larger logit would only unsettle the calibration."""
_NEWTON_STEPS, _SETTLED = 25, 1e-3
"""A calibration has two parameters, and settles to three digits in under ten steps."""

ByKind: TypeAlias = Mapping[OutcomeKind, Measured]


@dataclass(frozen=True)
class Costs:
    """The objective of a search, as a mean cost for each row."""

    name: str = "accuracy"
    """One of accuracy, balanced_accuracy, costs, log_loss, squared_error and deviance."""
    false_positive: float = 1.0
    false_negative: float = 1.0
    volume: float | None = None
    """The share of rows that every model must give the positive label."""

    @classmethod
    def of(cls, objective: str | Mapping[str, float], target: Binary, y: np.ndarray, weights: np.ndarray) -> "Costs":
        """From the user's `objective`."""
        if isinstance(objective, Mapping):
            if set(objective) != {"false_positive", "false_negative"}:
                raise InputError('Costs are given as objective={"false_positive": 1, "false_negative": 5}.')
            target.require_positive("The cost of an error")
            for name, cost in objective.items():
                check_between(f"The cost of a {name}", cost, 0, np.inf)
            return cls("costs", float(objective["false_positive"]), float(objective["false_negative"]))
        check_choice("objective", objective, ["accuracy", "balanced_accuracy"])
        if objective == "accuracy":
            return cls()
        positive_share = float(np.average(y == target.positive_code, weights=weights))
        return cls(objective, 0.5 / (1 - positive_share), 0.5 / positive_share)

    @classmethod
    def at(cls, probability: float) -> "Costs":
        """The costs under which it is best to cut the positive label's true probability here."""
        return cls() if probability == 0.5 else cls("costs", 1.0, (1 - probability) / probability)

    @property
    def is_loss(self) -> bool:
        """Whether the scores are judged, and not the decisions."""
        return self.name in ("squared_error", "log_loss", "deviance")

    @property
    def loss_kind(self) -> OutcomeKind:
        """Where `is_loss`: the outcome whose mean is the cost."""
        return DEVIANCES if self.name == "deviance" else LOSSES

    @property
    def _is_in_label_units(self) -> bool:
        return self.name in ("squared_error", "deviance")

    def by_class(self, target: Binary) -> np.ndarray:
        """The cost of getting a row wrong, by its label's code."""
        costs = np.array([self.false_positive, self.false_negative])
        return costs if target.positive_code else costs[::-1]

    def mean(self, measured: ByKind) -> float:
        """The mean cost of a row. For accuracy, that is the error rate."""
        if self.is_loss:
            return measured[self.loss_kind].mean if self.loss_kind in measured else np.nan
        moments = measured[DECISIONS].moments
        if moments.outcomes > 1:
            return 1 - moments.accuracy
        shares = moments.confusion
        if self.name == "balanced_accuracy":
            errors = [shares[label, 1 - label] / shares[label].sum() for label in (0, 1) if shares[label].any()]
            return float(np.mean(errors)) if errors else np.nan
        return float(shares[0, 1] * self.false_positive + shares[1, 0] * self.false_negative)

    def standard_error(self, measured: ByKind) -> float:
        """Of the mean cost. For decisions it is rough, as if every error cost the same."""
        if self.is_loss:
            losses = measured[self.loss_kind]
            variance = losses.moments.rate(RATES["selection_rate"]).variance[0, -1]
            return losses.scale.unit * float(np.sqrt(variance))
        moments = measured[DECISIONS].moments
        errors = max((1 - moments.accuracy) * moments.rate(RATES["accuracy"]).size[0, -1], 1)
        return self.mean(measured) * float(np.sqrt(moments.accuracy / errors))

    def relative(self, measured: ByKind) -> float:
        """The mean cost, on a scale that does not depend on the labels' unit."""
        if self._is_in_label_units:
            return self.mean(measured) / self.of_constant(measured)
        return self.mean(measured)

    def of_constant(self, measured: ByKind) -> float:
        """The cost of giving everyone the same, best answer."""
        if self._is_in_label_units:
            return measured[self.loss_kind].scale.label_variance
        shares = measured[DECISIONS].moments.label_shares
        if self.name == "log_loss":
            return float(entr(shares).sum())
        if len(shares) > 2:
            return 1 - shares.max()
        return float((shares * [self.false_positive, self.false_negative]).min())

    def describe(self) -> str:
        """What is kept high, in a sentence."""
        if self.name == "costs":
            ratio = self.false_negative / self.false_positive
            return f"a low cost of errors, where a false negative costs {ratio:.3g} false positives"
        words = self.name.replace("_", " ")
        return f"a low {words}" if self.is_loss else words


def balanced_note(target: Binary, rare: int) -> str:
    """`rare` is the code of the label that a plain model misses."""
    name = target.describe() if target.merged and rare else repr(target.classes[rare])
    return f"A plain model almost never predicts {name}, so the front keeps balanced accuracy high, not accuracy."


def calibration(logits: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The slope and offset that turn logits into true log-odds (Platt), shrunk towards no change."""
    labelled = y >= 0
    y = y[labelled]
    weights = weights[labelled] / weights[labelled].mean()
    design = np.stack([logits[labelled].clip(-_LARGEST_LOGIT, _LARGEST_LOGIT), np.ones(len(y))])
    prior = np.array([1.0, 0.0])
    prior_strength = np.array([min(design[0].var(), 1.0) + 1e-12, 4.0])  # worth a handful of rows
    fit = np.zeros(2)
    for _ in range(_NEWTON_STEPS):
        probability = expit(fit @ design)
        gradient = design @ (weights * (y - probability)) - prior_strength * (fit - prior)
        curvature = (design * (weights * probability * (1 - probability))) @ design.T + np.diag(prior_strength)
        step = np.linalg.solve(curvature, gradient)
        fit += step
        if np.abs(step).max() < _SETTLED:
            break
    return float(fit[0]), float(fit[1])
