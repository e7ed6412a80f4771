"""From one model's scores on some rows to their audit."""

from dataclasses import dataclass

import numpy as np

from fairfront.auditing.audit import Audit
from fairfront.auditing.predictions import Predictions, measure, outcome_kinds, with_cheap_kinds
from fairfront.core.constraints import CUTOFFS, LOSSES, VALUES, Comparison
from fairfront.core.costs import Costs
from fairfront.core.decision import Decision, Threshold
from fairfront.core.policy import groups_of
from fairfront.core.target import Binary
from fairfront.data.rows import CodedRows
from fairfront.models.predictor import Predictor


@dataclass(frozen=True)
class Examiner:
    """A threshold for a volume, and cut-offs, are fixed on validation rows. Set among the holdout rows, they would
    tie those rows' outcomes together, and void the bounds."""

    comparisons: list[Comparison]
    costs: Costs
    predictor: Predictor

    def on_validation(self, rows: CodedRows, scores: np.ndarray) -> tuple[Decision, Audit]:
        decision, target, volume = self.predictor.decision, self.predictor.target, self.costs.volume
        if volume is not None:
            assert isinstance(decision, Threshold) and isinstance(target, Binary)
            decision = decision.at_volume(scores, rows.weights, target.positive_code, volume)
        return decision, self._audit(rows, scores, decision, None)

    def on_holdout(self, rows: CodedRows, scores: np.ndarray, decision: Decision, validation: Audit) -> Audit:
        return self._audit(rows, scores, decision, validation)

    def _audit(self, rows: CodedRows, scores: np.ndarray, decision: Decision, validation: Audit | None) -> Audit:
        target, in_full = self.predictor.target, validation is not None
        kinds = outcome_kinds([comparison.constraint for comparison in self.comparisons], target)
        kinds |= {LOSSES, VALUES} if self.costs.is_loss else set()
        if kinds and in_full:
            kinds = with_cheap_kinds(kinds, rows.groups, rows.mass)
        predictions = Predictions.of(target, decision, rows.y, scores, valued=in_full or bool(kinds))
        cutoffs = validation.measured[CUTOFFS].cutoffs if validation and CUTOFFS in validation.measured else None
        groups = [groups_of(comparison, rows.groups) for comparison in self.comparisons]
        return measure(groups, self.comparisons, predictions, rows.mass, kinds, in_full, cutoffs, one_sided=True)
