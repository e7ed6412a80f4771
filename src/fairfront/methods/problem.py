"""The problem that every method is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairfront.core.costs import Costs
from fairfront.core.decision import Threshold
from fairfront.core.findings import Statements
from fairfront.core.policy import Comparison
from fairfront.core.types import ColumnName, UserModel
from fairfront.data.rows import CodedRows, Features
from fairfront.models.predictor import Predictor


@dataclass(frozen=True)
class Problem:
    """The rows, constraints and objective of a search.

    Nothing of the holdout is in it, so no method can see that.
    """

    model: UserModel
    """The model as the user passed it, or None for the default one."""
    fitted: bool
    training: CodedRows
    validation: CodedRows
    other_features: list[Features]
    """The features of the validation rows, from which a reader learns their spellings."""
    off_limits: dict[ColumnName, str]
    """The columns of `X` that nothing we fit may read, and why."""
    constraints: list[Comparison]
    seed: int
    sources: Sequence[ColumnName] = ()
    """The columns that the groups' probabilities were made from, which a correction does without if it can."""
    stated: Statements = frozenset()
    costs: Costs | None = None
    """What the front keeps low. None, for a binary label only, leaves that to the model's own balance of errors."""
    threshold: float | None = None
    """The user's threshold on the probability of the positive label. None keeps the model's own rule."""
    pool: CodedRows | None = None
    """The training and validation rows together, if it was not the user who told them apart."""
    monotone: Mapping[ColumnName, int] | None = None
    """The way that every model must go in some columns, as the user passed it."""
    out_of_fold: np.ndarray | None = None
    """Where the validation rows are the training rows: their scores from models that did not see them."""

    @property
    def volume(self) -> float | None:
        """If set, each model's threshold is moved to give the positive label to this share of the validation rows."""
        return None if self.costs is None else self.costs.volume

    def with_stated_rule(self, predictor: Predictor) -> Predictor:
        """Return the predictor with the user's threshold, if there is one, in place of its own rule."""
        if self.threshold is None and self.volume is None:
            return predictor
        target, _ = predictor.require_binary("A threshold")
        probability = 0.5 if self.threshold is None else float(self.threshold)
        rule = Threshold(probability, target.positive_code, rounding=predictor.base.rounding)
        return replace(predictor, model=predictor.base.by_scores_alone(), decision=rule)


def costs_at_threshold(predictor: Predictor) -> Costs:
    """Return the costs under which a binary predictor's threshold would be best, if the model were calibrated."""
    target, decision = predictor.require_binary("A threshold")
    return Costs.at(decision.probability_of(target.positive_code))
