"""What every repair works on: a predictor, its rows, and the features that a correction may read."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fairfront import distributed
from fairfront.core.costs import Costs
from fairfront.core.policy import Comparison
from fairfront.core.types import Json
from fairfront.data.rows import CodedRows, Features, take
from fairfront.errors import InputError
from fairfront.front.scoring import Validated
from fairfront.methods.curvature import Derivatives
from fairfront.methods.monotone import Monotony, ParameterLimits
from fairfront.methods.problem import Problem
from fairfront.methods.solvers import InverseCurvature, SolverOptions
from fairfront.models.base import Boostable, Differentiable, Model, TrainingLoss
from fairfront.models.predictor import Predictor


@dataclass(frozen=True)
class StartingModel:
    """The model that a repair starts from: the user's own, or a plain one that `train` has fitted."""

    predictor: Predictor
    settings: Json = field(default_factory=dict)
    """How it was fitted, for the front's record."""
    untrained: Predictor | None = None
    """The network that its training began with."""


@dataclass(frozen=True)
class Repair:
    """A model to be repaired. The rows have the label codes of the predictor's target."""

    predictor: Predictor
    training: CodedRows
    validation: CodedRows
    constraints: list[Comparison]
    solver: SolverOptions
    seed: int
    barred: np.ndarray | None = None
    """Shape (features,): a mask of the features that a correction may not read."""
    out_of_fold: np.ndarray | None = None
    """As in `Problem`."""
    monotony: Monotony | None = None
    """What the user's `monotone` asks for."""
    is_head: bool = False
    """Whether the model is a network's last layer, and the rows' features are what the body makes of them."""

    @classmethod
    def of(
        cls, problem: Problem, predictor: Predictor, solver: SolverOptions, barred: np.ndarray | None = None
    ) -> "Repair":
        return cls(
            predictor=problem.with_stated_rule(predictor),
            training=problem.training.coded_as(predictor.target),
            validation=problem.validation.coded_as(predictor.target),
            constraints=problem.constraints,
            solver=solver,
            seed=problem.seed,
            barred=barred,
            out_of_fold=problem.out_of_fold,
        )

    @property
    def model(self) -> Model:
        return self.predictor.base

    @property
    def differentiable(self) -> Differentiable:
        """The model, for a step that moves its parameters. A model without any is refused."""
        model = self.model
        if not isinstance(model, Differentiable):
            raise InputError(
                f"Fair-IJ moves a model's parameters, and {model.describe()} has none that it can reach. "
                'Use method="path".'
            )
        return model

    @cached_property
    def tree_limits(self) -> tuple[tuple[int, ...], np.ndarray | None]:
        """The way that trees must go in each feature, if any has one; and a mask of those that they may not read."""
        model = self.model
        if not isinstance(model, Boostable):
            return (), None
        barred = None if self.barred is None else model.in_matrix(self.barred)
        if self.monotony is None:
            return tuple(model.monotone), barred
        signs, unordered = self.monotony.of_features(self.predictor.reader, model)
        own = np.array(model.monotone or 0)
        unordered |= signs * own < 0
        signs = np.where(signs, signs, own)
        return tuple(signs.tolist()) if signs.any() else (), unordered if barred is None else barred | unordered

    @cached_property
    def parameter_limits(self) -> ParameterLimits | None:
        if self.monotony is None or not isinstance(self.model, Differentiable):
            return None
        return self.monotony.of_parameters(self.predictor.reader, self.model)

    def features(self, rows: CodedRows) -> Features:
        """Return what the model reads of these rows."""
        return self.predictor.reader(rows.X)

    def derivatives(self, rows: CodedRows) -> Derivatives:
        """Return the Jacobian of these rows' scores in the model's parameters."""
        return Derivatives(self.differentiable, self.features(rows), rows.offset)

    @cached_property
    def validation_scores(self) -> np.ndarray:
        """Shape (validation rows, outputs)."""
        if self.out_of_fold is not None:
            return self.out_of_fold
        X = self.validation.X

        def score(rows: slice) -> np.ndarray:
            return self.predictor.scores(take(X, rows))[None]

        return self.validation.with_offset(distributed.by_rows(score, 1, X.shape[0])[0])

    def gap_and_cost(self, scores: np.ndarray, costs: Costs) -> tuple[float, float]:
        """Measure a model from its scores on the validation rows. A constant model's gap counts as infinite."""
        validated = Validated.on(self.validation, scores, self.predictor, self.constraints, costs)
        return validated.gap_and_cost()

    def training_loss(self, rows: CodedRows) -> TrainingLoss:
        """Return the model's training loss on some of the training rows, over the parameters that may move."""
        model = self.differentiable
        everyone = self.training
        # The regulariser and the class weights are those of the whole fit, whichever rows are used here.
        loss = model.training_loss(everyone.target, everyone.y, everyone.weights)
        class_weights = loss.weights / everyone.weights
        places = np.searchsorted(everyone.position, rows.position)

        frozen = loss.frozen
        if self.barred is not None:
            reading_barred = model.parameters_reading(self.barred)
            if reading_barred is not None:
                frozen = frozen | reading_barred
        if self.parameter_limits is not None:
            frozen = frozen | self.parameter_limits.frozen
        return loss._replace(weights=rows.weights * class_weights[places], frozen=frozen)

    def inverse_curvature(self, score_factor: float = 1.0) -> InverseCurvature:
        """Return the inverse curvature of the training loss, taken at the scores times `score_factor`."""
        own = self.training_loss(self.training)

        def scaled_derivatives(scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            first, second = own.derivatives(score_factor * scores, y)
            return first, score_factor * second

        loss = own._replace(derivatives=scaled_derivatives, frozen=own.frozen | own.zeros)
        derivatives = self.derivatives(self.training)
        # A head is not the optimum of any loss on its features, and has many weights for its rows, so it is shrunk.
        return InverseCurvature(derivatives, self.training.y, loss, self.solver, self.seed, shrink=self.is_head)
