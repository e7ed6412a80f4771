"""One model of a search, with all that was measured of it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fairfront.auditing.limit import Tolerance
from fairfront.auditing.measurement import Measurement
from fairfront.core.costs import Costs
from fairfront.core.outcomes import DECISIONS, LOSSES, VALUES
from fairfront.core.pairs import Measure
from fairfront.core.types import Json
from fairfront.front.change import Change
from fairfront.front.record import SearchRecord
from fairfront.models.predictor import Predictor

OWN_MODELS = "model"
"""The method of the points that `front_of` was given."""
TRIVIAL_SHARE = 0.01
"""A model is trivial if its rarer decision is under this share of the rarer label, or its scores' spread is
under this share of the labels'."""


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    """All that selection and the pages read of a `Point`."""

    predictor: Predictor
    search: SearchRecord
    costs: Costs
    validation: Measurement
    audit: Measurement
    change: Change
    original: bool = False
    label: str = ""
    """What tells it from the other points of its method."""
    figures: Json = field(default_factory=dict)
    """Its method's own columns in the front's table."""
    details: Json = field(default_factory=dict)
    chosen_under: Tolerance | None = None
    """The tolerance under which it was chosen on the holdout before this one."""

    @property
    def method(self) -> str:
        """The name of the method that found it."""
        return self.search.method

    @property
    def name(self) -> str:
        return f"{self.method} {'(original)' if self.original else self.label}".strip()

    @property
    def is_baseline(self) -> bool:
        """Whether it is the model that the others of its search are compared with."""
        return self.audit is self.change.before

    @cached_property
    def trivial(self) -> bool:
        """Whether it gives all validation rows, or all but a handful, the same decision or score."""
        measured, moments = self.validation.sums.measured, self.validation.sums.moments
        label_spread = np.sqrt(measured[LOSSES].scale.label_variance) if LOSSES in measured else None
        if label_spread is not None and measured[VALUES].scale.unit <= TRIVIAL_SHARE * label_spread:
            return True
        if not any(constraint.kind(self.validation.target) is DECISIONS for constraint in self.validation.policy):
            return False
        rarer_label = 1 - moments.label_shares.max()
        return bool(1 - moments.commonest_decision <= TRIVIAL_SHARE * rarer_label)

    @cached_property
    def validation_gap(self) -> float:
        """The worst constraint's gap on the validation rows."""
        gaps = [result.limit(result.constraint, Measure.GAP).contrast.value() for result in self.validation.results]
        return float(np.fmax.reduce(gaps))

    @cached_property
    def validation_cost(self) -> float:
        return self.costs.mean(self.validation.sums.measured)
