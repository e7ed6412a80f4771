"""What every repair starts from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fairfront import distributed
from fairfront.data.rows import Rows, take
from fairfront.errors import InputError
from fairfront.methods.curvature import Derivatives
from fairfront.methods.solvers import Inverse, SolverOptions
from fairfront.models.base import Differentiable, Predictor


@dataclass(frozen=True)
class Problem:
    """A fitted model and the rows that may shape its repair. Holdout rows are not among them."""

    predictor: Predictor
    training: Rows
    validation: Rows
    constraints: str
    solving: SolverOptions
    barred: np.ndarray | None = None
    """A mask of the features that a correction may not read."""

    @property
    def model(self) -> Any:
        return self.predictor.model

    def features(self, rows: Rows) -> Any:
        return self.predictor.reader(rows.X)

    @cached_property
    def validation_logits(self) -> np.ndarray:
        X = self.validation.X
        return distributed.by_rows(lambda rows: self.predictor.logits(take(X, rows))[None], 1, X.shape[0])[0]

    def inverse(self, rows: Rows, options: SolverOptions | None = None) -> Inverse:
        """The inverse curvature on some training rows, over the parameters that may move."""
        if not isinstance(self.model, Differentiable):
            raise InputError(
                f"Fair-IJ moves a model's parameters, and {self.model.describe()} has none that it can reach. "
                'Use method="path".'
            )
        # The regulariser and class weights are those of the whole fit, whichever rows are used here.
        loss = self.model.training_loss(self.training.y, self.training.weights)
        by_class = (loss.weights / self.training.weights)[np.searchsorted(self.training.position, rows.position)]
        loss = loss._replace(weights=rows.weights * by_class)
        barred = None if self.barred is None else self.model.parameters_reading(self.barred)
        if barred is not None:
            loss = loss._replace(frozen=barred if loss.frozen is None else barred | loss.frozen)
        return Inverse(Derivatives(self.model, self.features(rows)), rows.y, loss, options or self.solving)
