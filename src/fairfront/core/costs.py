"""What each kind of error costs: the quality that a front keeps high."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy.special import entr, expit

from fairfront.core.columns import as_numbers
from fairfront.core.outcomes import DECISIONS, DEVIANCES, ERROR_COSTS, LOSSES, Measured, OutcomeKind
from fairfront.core.rates import RATES
from fairfront.core.target import Binary
from fairfront.errors import InputError, check_between, check_choice, suggestion

LEAST_RECALL = 0.05
"""A model that finds less of the rarer label is as good as constant, so `train` holds it to balanced accuracy."""
_LARGEST_LOGIT = 30.0
"""Past this, a probability is 0 or 1 to thirteen digits, and a larger logit would only unsettle the calibration."""
_NEWTON_STEPS, _SETTLED = 25, 1e-3
"""A calibration has two parameters, and settles to three digits in under ten steps."""

ERRORS = ("false_positive", "false_negative")

Objective: TypeAlias = str | Mapping[str, float | str]
"""The name of one, or the cost of each of `ERRORS`: a number, or the name of a column."""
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
    columns: tuple[str | None, str | None] = (None, None)
    """Where each row has its own cost of a false positive or of a false negative, the column that holds it."""

    @classmethod
    def of(cls, objective: Objective, target: Binary, y: np.ndarray, weights: np.ndarray) -> "Costs":
        """From the user's `objective`."""
        if isinstance(objective, Mapping):
            if set(objective) != set(ERRORS):
                raise InputError('Costs are given as objective={"false_positive": 1, "false_negative": 5}.')
            target.require_positive("The cost of an error")
            numbers, columns = [1.0, 1.0], list[str | None]([None, None])
            for place, error in enumerate(ERRORS):
                cost = objective[error]
                if isinstance(cost, str):
                    columns[place] = cost
                else:
                    check_between(f"The cost of a {error}, unless it names a column of X,", cost, 0, np.inf)
                    numbers[place] = float(cost)
            return cls("costs", numbers[0], numbers[1], columns=(columns[0], columns[1]))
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
    def are_by_row(self) -> bool:
        return self.columns != (None, None)

    @property
    def is_mean_of_numbers(self) -> bool:
        """Otherwise the cost follows from the counts of the errors."""
        return self.is_loss or self.are_by_row

    @property
    def loss_kind(self) -> OutcomeKind:
        """Where `is_mean_of_numbers`: the outcome whose mean is the cost."""
        if self.are_by_row:
            return ERROR_COSTS
        return DEVIANCES if self.name == "deviance" else LOSSES

    @property
    def _is_in_label_units(self) -> bool:
        return self.name in ("squared_error", "deviance") or self.are_by_row

    def of_rows(self, X: object) -> np.ndarray | None:
        """Shape (rows, 2): each row's cost of each of `ERRORS`, if that is its own."""
        if not self.are_by_row:
            return None
        if not isinstance(X, pd.DataFrame):
            raise InputError("A cost that is a name must be a column of X, so X must be a table with names.")
        costs = np.tile([self.false_positive, self.false_negative], (len(X), 1))
        for place, name in enumerate(self.columns):
            if name is None:
                continue
            if name not in X:
                raise InputError(f"The cost {name!r} is not a column of X. {suggestion(name, X.columns)}")
            costs[:, place] = as_numbers(X[name], f"The cost {name!r}")
            if faulty := np.count_nonzero(~(np.isfinite(costs[:, place]) & (costs[:, place] >= 0))):
                raise InputError(
                    f"The cost {name!r} is missing, negative or infinite in {faulty:,} rows. Fill those in."
                )
        return costs

    def by_class(self, target: Binary, of_rows: np.ndarray | None) -> np.ndarray:
        """Shape (rows, 2), or (1, 2) if all are alike: the cost of getting a row wrong, by its label's code."""
        costs = np.array([[self.false_positive, self.false_negative]]) if of_rows is None else of_rows
        return costs if target.positive_code else costs[:, ::-1]

    def mean(self, measured: ByKind) -> float:
        """The mean cost of a row. For accuracy, that is the error rate."""
        if self.is_mean_of_numbers:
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
        if self.is_mean_of_numbers:
            losses = measured[self.loss_kind]
            variance = losses.moments.rate(RATES["selection_rate"]).variance[0, -1]
            return losses.scale.unit * float(np.sqrt(variance))
        moments = measured[DECISIONS].moments
        errors = max((1 - moments.accuracy) * moments.rate(RATES["accuracy"]).size[0, -1], 1)
        return self.mean(measured) * float(np.sqrt(moments.accuracy / errors))

    def relative(self, measured: ByKind) -> float:
        """The mean cost, on a scale that does not depend on the labels' unit."""
        if self._is_in_label_units:
            return self.mean(measured) / (self.of_constant(measured) or 1.0)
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
        if self.are_by_row:
            numbers = (self.false_positive, self.false_negative)
            first, second = (
                f"{own:g}" if name is None else f"its row's {name!r}" for name, own in zip(self.columns, numbers)
            )
            return f"a low cost of errors, where a false positive costs {first} and a false negative {second}"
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
