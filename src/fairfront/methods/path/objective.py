"""What the walk keeps low for each task: the cost of decisions, or the loss of scores."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from fairfront.core.cells import Cells
from fairfront.core.costs import Costs, calibration
from fairfront.core.decision import Decision, Threshold
from fairfront.core.outcomes import LOSSES
from fairfront.core.target import Binary, Classes, Number, Target
from fairfront.data.rows import CodedRows
from fairfront.methods.path.directions import TINY, OwnCuts
from fairfront.methods.path.smoothed import SteeringRows
from fairfront.models.predictor import Predictor

LEAST_SLOPE = 0.02
"""The least slope of a calibration, so that a model that is no better than chance still has a scale."""
_TRIED_SLOPES = np.geomspace(1 / 16, 4, 13)
"""The slopes that are tried for several classes. The walk needs the scores' scale only roughly."""
_CALIBRATION_ROWS = 10_000
"""About so many rows choose among those slopes."""
_LEAST_IMPORTANCE = 1e-6
"""A row far from any change of decision keeps this weight, so that no regression is left without rows."""
_SUREST_CUT = 0.003
"""No row's best cut is nearer to a probability of 0 or 1. One that is never worth deciding needs only a long shift."""


@dataclass(frozen=True, kw_only=True)
class WalkObjective(ABC):
    """A model's calibration, and the scale on which the walk sees its scores.

    The model's scores `F` are calibrated as `slope * F + offset`. The walk sees `scale * (F - origin)`.
    All scores have the shape (rows, outputs).
    """

    target: Target
    decision: Decision
    """The decision on the scores as the walk sees them."""
    costs: Costs
    slope: float = 1.0
    offset: float = 0.0
    scale: float = 1.0
    origin: float = 0.0
    best_shift: float = 0.0
    """The constant that would best be added to `F` if there were no tolerance."""

    @classmethod
    @abstractmethod
    def fit(
        cls, predictor: Predictor, costs: Costs, cells: Cells, validation: CodedRows, scores: np.ndarray
    ) -> "WalkObjective":
        """Calibrate the model on the validation rows and their scores."""

    @abstractmethod
    def importance(self, scores: np.ndarray) -> np.ndarray:
        """Return how much the correction matters in each row, as a weight of around 1. Shape (rows,)."""

    @abstractmethod
    def steering_rows(self, rows: CodedRows, cells: Cells, scores: np.ndarray, effects: np.ndarray) -> SteeringRows:
        """Return the rows as the walk takes them. `effects` has the shape (rows, directions)."""

    def rescaled(self, scores: np.ndarray) -> np.ndarray:
        """Return the scores as the walk sees them."""
        return self.scale * (scores - self.origin)

    def own_cuts(self, rows: CodedRows) -> OwnCuts | None:
        """Return what the rows' own costs ask of a correction, if they have any."""
        return None

    def at_best_shift(self, scores: np.ndarray) -> np.ndarray:
        """Return the scores from which the walk starts."""
        return self.rescaled(scores + self.best_shift)

    def expected(self, scores: np.ndarray) -> np.ndarray:
        """Return the calibrated probabilities, or the predicted numbers."""
        return self.target.expected(self.slope * scores + self.offset)

    def squared_error(self, rows: CodedRows, scores: np.ndarray) -> float:
        """Return the calibrated model's mean squared error on the labelled rows."""
        residuals = self.expected(scores) - self.target.observed(rows.y)
        errors = np.nan_to_num(residuals**2).sum(axis=1)
        return float(np.average(errors, weights=rows.weights * rows.has_label))


class _NumberObjective(WalkObjective):
    """The walk keeps a regressor's training loss low."""

    @classmethod
    def fit(
        cls, predictor: Predictor, costs: Costs, cells: Cells, validation: CodedRows, scores: np.ndarray
    ) -> WalkObjective:
        return cls(target=predictor.target, decision=predictor.decision, costs=costs)

    def importance(self, scores: np.ndarray) -> np.ndarray:
        curvature = self.target.curvature(self.expected(scores))[:, 0, 0]
        return curvature / curvature.mean()

    def steering_rows(self, rows: CodedRows, cells: Cells, scores: np.ndarray, effects: np.ndarray) -> SteeringRows:
        # Unless errors are compared, the loss is taken against the model's own predictions. A model that gives a
        # median or a quantile then still does.
        y = rows.y if LOSSES in cells.kinds else self.expected(scores)[:, 0]
        return SteeringRows(self.rescaled(scores), self.scale * effects, self.decision, cells, self.target, y)


class _ClassesObjective(WalkObjective):
    """The walk keeps a classifier's errors few."""

    @classmethod
    def fit(
        cls, predictor: Predictor, costs: Costs, cells: Cells, validation: CodedRows, scores: np.ndarray
    ) -> WalkObjective:
        stride = len(validation) // _CALIBRATION_ROWS + 1
        sample = np.flatnonzero(validation.has_label)[::stride]

        def loss(slope: float) -> float:
            losses = predictor.target.loss(slope * scores[sample], validation.y[sample])
            return float(validation.weights[sample] @ losses)

        slope = min(_TRIED_SLOPES, key=loss)
        return cls(target=predictor.target, decision=predictor.decision, costs=costs, slope=slope, scale=slope)

    def importance(self, scores: np.ndarray) -> np.ndarray:
        """Rows near a change of decision matter most.

        The weight has the shape of the log loss's curvature, `p(1-p)`. It is twice as wide, because the repair will
        move rows that are now further off up to the cut.
        """
        distance = scores[:, 0] if self.costs.is_loss else self.decision.distance(self.at_best_shift(scores))
        return 4 * expit(distance / 2) * expit(-distance / 2) + _LEAST_IMPORTANCE

    def steering_rows(self, rows: CodedRows, cells: Cells, scores: np.ndarray, effects: np.ndarray) -> SteeringRows:
        probabilities = self.expected(scores)
        labels = np.where(rows.has_label[:, None], self.target.observed(rows.y), probabilities)
        # Halfway between a label and its probability there is less noise than in the one, and less bias than in the
        # other.
        soft_labels = (labels + probabilities) / 2
        own_cuts = self.own_cuts(rows)
        return SteeringRows(
            scores=self.rescaled(scores),
            effects=self.scale * effects,
            decision=self.decision,
            cells=cells,
            target=self.target,
            y=soft_labels[:, 0],
            decision_costs=None if self.costs.is_loss else self._decision_costs(soft_labels, rows),
            best_shift=self.scale * self.best_shift,
            own_shifts=None if own_cuts is None else self.scale * own_cuts.shifts,
            label_shares=np.average(labels, axis=0, weights=rows.weights),
            hold_volume=self.costs.volume is not None,
        )

    def _decision_costs(self, soft_labels: np.ndarray, rows: CodedRows) -> np.ndarray:
        """Return what each decision costs in each row, up to a constant. Shape (rows, outputs)."""
        return -soft_labels


@dataclass(frozen=True, kw_only=True)
class _BinaryObjective(_ClassesObjective):
    """The two kinds of error may cost differently, and the threshold may be anywhere."""

    target: Binary
    cut: float
    """Where the model's own scores are cut."""
    least_gain: float = 0.0
    """At a fixed volume, the expected gain from deciding the second class in the last row that gets it."""

    @classmethod
    def fit(
        cls, predictor: Predictor, costs: Costs, cells: Cells, validation: CodedRows, scores: np.ndarray
    ) -> WalkObjective:
        target, decision = predictor.require_binary("A threshold")
        slope, offset = calibration(scores[:, 0], validation.y, validation.weights)
        slope = max(slope, LEAST_SLOPE)
        if_first, if_second = costs.by_class(target, validation.error_costs).T

        best_shift = least_gain = 0.0
        if costs.volume is not None:
            decision = decision.at_volume(scores, validation.weights, target.positive_code, costs.volume)
            probability = expit(slope * scores[:, 0] + offset)
            gains = probability * if_second - (1 - probability) * if_first
            below = 1 - costs.volume if target.positive_code else costs.volume
            least_gain = float(np.quantile(gains, below, weights=validation.weights, method="inverted_cdf"))
        elif not costs.is_mean_of_numbers:
            best_cut = (np.log(if_first.item() / if_second.item()) - offset) / slope
            best_shift = decision.cut - best_cut

        objective = cls(
            target=target,
            decision=decision,
            costs=costs,
            slope=slope,
            offset=offset,
            best_shift=best_shift,
            cut=decision.cut,
            least_gain=least_gain,
        )
        if not cells.only_decisions:  # the scores themselves are compared, so they keep their scale
            return objective
        # The walk sees calibrated log-odds, with the cut at zero.
        return replace(objective, decision=Threshold(), scale=slope, origin=decision.cut)

    def _decision_costs(self, soft_labels: np.ndarray, rows: CodedRows) -> np.ndarray:
        by_class = self.costs.by_class(self.target, rows.error_costs)
        if_decided = by_class[:, :1] * (1 - soft_labels)
        if_not_decided = by_class[:, 1:] * soft_labels
        return (if_decided - if_not_decided) / (by_class.mean() or 1.0)

    def own_cuts(self, rows: CodedRows) -> OwnCuts | None:
        """The best rule ranks by expected gain, which is to give each row a threshold of its own."""
        if rows.error_costs is None:
            return None
        if_first, if_second = self.costs.by_class(self.target, rows.error_costs).T
        stakes = np.maximum(if_first + if_second, TINY)
        thresholds = ((if_first + self.least_gain) / stakes).clip(_SUREST_CUT, 1 - _SUREST_CUT)
        shifts = self.cut - (logit(thresholds) - self.offset) / self.slope
        # A gain that is the same in every row moves a threshold further where less is at stake.
        stiffness = stakes * thresholds * (1 - thresholds)
        return OwnCuts(shifts[:, None], stiffness / (stiffness.mean() + TINY))


OBJECTIVES: dict[str, type[WalkObjective]] = {
    Binary.task: _BinaryObjective,
    Classes.task: _ClassesObjective,
    Number.task: _NumberObjective,
}
"""The walk's objective for each task."""
