"""What the walk keeps low for each task: the cost of decisions, or the loss of scores."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from fairfront.core.cells import Cells
from fairfront.core.constraints import DECISIONS, LOSSES
from fairfront.core.costs import Costs, calibration
from fairfront.core.decision import Decision, Threshold
from fairfront.core.target import Binary, Categorical, Number
from fairfront.data.rows import CodedRows
from fairfront.methods.path.smoothed import SteeringRows
from fairfront.models.predictor import Predictor

LEAST_SLOPE = 0.02
"""Of the calibration, so that a model that is no better than chance still has a scale."""
_SLOPES = np.geomspace(1 / 16, 4, 13)
"""Those tried for several classes. The walk needs the scores' scale only roughly."""


@dataclass(frozen=True)
class Aim:
    """The model's scores `F` are calibrated as `slope * F + offset`. The walk sees `scale * (F - origin)`."""

    target: Any
    decision: Decision
    """On the walk's scores."""
    costs: Costs
    slope: float = 1.0
    offset: float = 0.0
    scale: float = 1.0
    origin: float = 0.0
    best_shift: float = 0.0
    """What is best added to `F` if there is no tolerance."""

    @classmethod
    def of(
        cls, predictor: Predictor, costs: Costs, kinds: tuple[str, ...], rows: CodedRows, scores: np.ndarray
    ) -> "Aim":
        """From the validation rows and their scores."""
        target, decision = predictor.target, predictor.decision
        if isinstance(target, Number):
            return cls(target, decision, costs)
        if not isinstance(target, Binary):
            few = np.flatnonzero(rows.has_label)[:: len(rows) // 10_000 + 1]
            slope = min(_SLOPES, key=lambda slope: rows.weights[few] @ target.loss(slope * scores[few], rows.y[few]))
            return cls(target, decision, costs, slope, scale=slope)
        slope, offset = calibration(scores[:, 0], rows.y, rows.weights)
        aim, by_class = cls(target, decision, costs, max(slope, LEAST_SLOPE), offset), costs.by_class(target)
        if costs.volume is not None:
            decision = decision.at_volume(scores, rows.weights, target.positive_code, costs.volume)
        elif not costs.is_loss:
            aim = replace(aim, best_shift=decision.cut - (np.log(by_class[0] / by_class[1]) - offset) / aim.slope)
        if kinds != (DECISIONS,):  # the scores themselves are compared
            return replace(aim, decision=decision)
        return replace(aim, decision=Threshold(), scale=aim.slope, origin=decision.cut)

    def seen(self, scores: np.ndarray) -> np.ndarray:
        return self.scale * (scores - self.origin)

    def at_best(self, scores: np.ndarray) -> np.ndarray:
        return self.seen(scores + self.best_shift)

    def expected(self, scores: np.ndarray) -> np.ndarray:
        return self.target.expected(self.slope * scores + self.offset)

    def importance(self, scores: np.ndarray) -> np.ndarray:
        """How much each row's correction matters, around 1. Bells are twice as wide as p(1-p), as rows will move."""
        if isinstance(self.target, Number):
            curvature = self.target.curvature(self.expected(scores))[:, 0, 0]
            return curvature / curvature.mean()
        distance = scores[:, 0] if self.costs.is_loss else self.decision.distance(self.at_best(scores))
        return 4 * expit(distance / 2) * expit(-distance / 2) + 1e-6

    def error(self, rows: CodedRows, scores: np.ndarray) -> float:
        """The mean squared error of the calibrated model."""
        errors = np.nan_to_num((self.expected(scores) - self.target.observed(rows.y)) ** 2).sum(axis=1)
        return float(np.average(errors, weights=rows.weights * rows.has_label))

    def steering(self, rows: CodedRows, cells: Cells, scores: np.ndarray, effects: np.ndarray) -> SteeringRows:
        target, expected = self.target, self.expected(scores)
        seen = self.seen(scores), self.scale * effects, self.decision, cells, target
        if not isinstance(target, Categorical):
            # Predictions stay near the model's own, so one that gives a median or a quantile still does.
            return SteeringRows(*seen, rows.y if LOSSES in cells.kinds else expected[:, 0])
        labels = np.where(rows.has_label[:, None], target.observed(rows.y), expected)
        # Halfway between the label and its probability: less noise than the one, less bias than the other.
        soft = (labels + expected) / 2
        linear_cost = -soft
        if isinstance(target, Binary):
            by_class = self.costs.by_class(target)
            linear_cost = (by_class[0] * (1 - soft) - by_class[1] * soft) / by_class.mean()
        return SteeringRows(
            *seen,
            y=soft[:, 0],
            linear_cost=None if self.costs.is_loss else linear_cost,
            best_shift=self.scale * self.best_shift,
            label_shares=np.average(labels, axis=0, weights=rows.weights),
            hold_volume=self.costs.volume is not None,
        )
