"""From one model's scores on validation and holdout rows to their measurement, by the audit's own accumulator."""

from dataclasses import dataclass, replace

import numpy as np

from fairfront.auditing.accumulator import accumulate
from fairfront.auditing.limit import worst_excess
from fairfront.auditing.measurement import Measurement
from fairfront.core.costs import Costs
from fairfront.core.outcomes import DECISIONS, LOSSES, VALUES, OutcomeKind
from fairfront.core.policy import Comparison
from fairfront.core.survey import Batch, Summaries, Summary, Survey
from fairfront.data.rows import CodedRows
from fairfront.models.predictor import Predictor


@dataclass(frozen=True)
class Validated:
    """A model as its validation rows leave it."""

    predictor: Predictor
    """With the threshold that gives the volume, if one was asked for."""
    costs: Costs
    measurement: Measurement
    summaries: Summaries | None
    """Of its values, whose extremes widen the holdout's bounds on means."""

    @classmethod
    def on(
        cls, rows: CodedRows, scores: np.ndarray, predictor: Predictor, comparisons: list[Comparison], costs: Costs
    ) -> "Validated":
        """A threshold for a volume is fixed here. Set among the holdout rows, it would tie their decisions together."""
        if costs.volume is not None:
            decision = predictor.require_binary("favorable_rate").at_volume(scores, rows.weights, costs.volume)
            predictor = replace(predictor, decision=decision)
        kinds = _kinds(predictor, comparisons, costs, rows)
        survey = _survey(predictor, costs, rows, scores, with_values=VALUES in kinds)
        measurement = Measurement.of_sums(comparisons, accumulate(survey, comparisons, kinds))
        return cls(predictor, costs, measurement, survey.loss_summaries if VALUES in kinds else None)

    @classmethod
    def as_saved(cls, predictor: Predictor, costs: Costs, measurement: Measurement) -> "Validated":
        """Without its rows. The spans of its sums hold their extremes."""

        def extremes(kind: OutcomeKind) -> Summary:
            own = measurement.sums.measured.get(kind)
            if own is None or own.scale.span is None:
                return Summary()
            low, high = (own.scale.centre + own.scale.unit * end for end in own.scale.span)
            return Summary(low=low, high=high)

        return cls(predictor, costs, measurement, Summaries(values=extremes(VALUES), losses=extremes(LOSSES)))

    def on_holdout(self, rows: CodedRows, scores: np.ndarray, comparisons: list[Comparison]) -> Measurement:
        kinds = _kinds(self.predictor, comparisons, self.costs, rows)
        has_values = self.predictor.target.has_values
        survey = _survey(self.predictor, self.costs, rows, scores, has_values, self.summaries)
        cutoffs_unasked = VALUES in kinds and rows.clusters is None
        return Measurement.of_sums(comparisons, accumulate(survey, comparisons, kinds, cutoffs_unasked, has_values))

    def gap_and_cost(self) -> tuple[float, float]:
        """One gap and one cost, by which a method compares its models. A constant model's gap is infinite.

        With several tolerances, the gap is the worst share of a tolerance, in units of the strictest.
        """
        cost = self.costs.relative(self.measurement.sums.measured)
        if self.measurement.decides_alike:
            return np.inf, cost
        limits = [limit.without_small() for limit in self.measurement.limits()]
        share_used = worst_excess(limits) + self.measurement.has_tolerance
        return share_used * min(limit.width / limit.unit for limit in limits), cost


def _kinds(predictor: Predictor, comparisons: list[Comparison], costs: Costs, rows: CodedRows) -> set[OutcomeKind]:
    """The outcomes that every partition is measured on."""
    target = predictor.target
    kinds: set[OutcomeKind] = {DECISIONS} if target.has_decisions else set()
    if costs.is_loss or any(each.constraint.kind(target) is not DECISIONS for each in comparisons):
        kinds.add(VALUES)
    if costs.is_loss and rows.has_label.any():
        kinds |= {LOSSES, costs.loss_kind}
    if costs.are_by_row:
        kinds.add(costs.loss_kind)
    return kinds


def _survey(
    predictor: Predictor,
    costs: Costs,
    rows: CodedRows,
    scores: np.ndarray,
    with_values: bool,
    elsewhere: Summaries | None = None,
) -> Survey:
    target = predictor.target
    decisions = predictor.decision.decide(scores) if target.has_decisions else None
    values = target.values(scores) if with_values else None
    error_costs = rows.cost_of_error(costs) if costs.are_by_row else None
    batch = Batch(rows.groups.parts, rows.y, decisions, values, rows.row_weights, error_costs, rows.offset)
    return Survey(target, [batch], elsewhere)
