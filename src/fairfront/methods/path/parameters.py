"""Directions as changes of parameters, for a model that has derivatives.

Each is a weighted ridge regression of one response on the scores' Jacobian. With several outputs, a response has a
vector for each of them, which moves that output alone: exactly in a linear model, and roughly in a deep one.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairfront.data.rows import CodedRows
from fairfront.methods.curvature import Derivatives
from fairfront.methods.head import on_head
from fairfront.methods.path.directions import FittedDirections, Linearisation, split_in_half
from fairfront.methods.repair import Repair
from fairfront.methods.solvers import InverseCurvature
from fairfront.models.base import LARGE_MODEL, Differentiable
from fairfront.models.corrections import ParameterDirections

MOST_RESCORED_ROWS = 10_000
"""Up to this many training rows steer a small deep model too. More would slow each step, and add little."""
_LARGE_MODEL_STRIDE = 3
"""A large model's effects cost a pass for each direction, so they are taken afresh only at every third step."""
_TRACED_ROWS = 4
"""A network's last layer is found by running so many rows through it."""
_INDEPENDENT = 1e-4
"""Limits whose slopes differ by less need no direction each."""
_LEAST_CURVATURE = 1e-6
"""A model that is sure of every row keeps this curvature, so that the regressions can be solved."""


class LastLayer(NamedTuple):
    model: Differentiable
    """The network, with only its linear last layer moving."""
    places: np.ndarray
    """The places of that layer's parameters among the network's moving ones."""


def last_layer_of(repair: Repair, rows: CodedRows) -> LastLayer | None:
    found = repair.differentiable.last_layer(repair.features(rows.sample(_TRACED_ROWS)))
    return None if found is None else LastLayer(*found)


def parameter_directions(
    repair: Repair, training: CodedRows, validation: CodedRows, responses: np.ndarray, weights: np.ndarray
) -> FittedDirections:
    """Regress `responses`, of shape (training rows, directions). A deep model gets its last layer's directions too."""
    model = repair.differentiable
    is_small = len(training) <= MOST_RESCORED_ROWS and model.size < LARGE_MODEL
    cross_fitted = model.is_linear or is_small
    folds = split_in_half(training, repair.seed) if cross_fitted else [np.arange(len(training))]
    with_intercept = np.column_stack([responses, np.ones(len(responses))])

    last_layer = None if model.is_linear else last_layer_of(repair, training)
    if last_layer is None:
        by_fold, inverses = _regress_by_fold(repair, training, folds, with_intercept, weights)
    else:  # the last layer's directions come last, and supply the intercept
        by_fold, inverses = _regress_by_fold(repair, training, folds, responses, weights)
        shallow = replace(
            repair,
            predictor=repair.predictor.with_model(last_layer.model),
            training=training,
            validation=validation.sample(1),  # only the training rows need to pass through the body
        )
        head = on_head(shallow)
        of_head, _ = _regress_by_fold(head, head.training, folds, with_intercept, weights)
        added = of_head.shape[1]
        by_fold = np.pad(by_fold, [(0, 0), (0, added), (0, 0)])
        by_fold[:, -added:, last_layer.places] = of_head

    vectors = by_fold.mean(axis=0) if cross_fitted else by_fold[0]
    halves = []
    if cross_fitted:  # each half is moved by the other half's vectors
        halves = [_MovedRows(inverse.curvature.training, other) for inverse, other in zip(inverses, by_fold[::-1])]
    moved_validation = _MovedRows(repair.derivatives(validation), vectors)

    training_order = np.argsort(np.concatenate(folds))
    on_training = np.vstack([half.effects for half in halves])[training_order] if cross_fitted else None

    def linearise(step: np.ndarray, with_training: bool) -> Linearisation:
        if not with_training:
            return moved_validation.after(step)
        parts = [rows.after(step) for rows in [*halves, moved_validation]]
        order = np.concatenate([training_order, len(training) + np.arange(len(validation))])
        scores = np.vstack([part.scores for part in parts])
        effects = np.vstack([part.effects for part in parts])
        return Linearisation(scores[order], effects[order])

    return FittedDirections(
        directions=ParameterDirections(vectors),
        on_validation=moved_validation.effects,
        on_training=on_training,
        settings=inverses[0].settings,
        linearise=None if model.is_linear and not model.has_kinks else linearise,
    )


class _MovedRows:
    """Some rows, and the effects on them of vectors that were fitted without them."""

    def __init__(self, derivatives: Derivatives, vectors: np.ndarray) -> None:
        self.model = derivatives.model
        self.features = derivatives.features
        self.offset = derivatives.offset
        self.vectors = vectors
        self.effects = _effects(derivatives, vectors)
        self.steps_taken = 0

    def after(self, step: np.ndarray) -> Linearisation:
        moved = ParameterDirections(self.vectors).fold(self.model, step)
        assert isinstance(moved, Differentiable)
        derivatives = Derivatives(moved, self.features, self.offset)
        self.steps_taken += 1
        if self.model.size < LARGE_MODEL or self.steps_taken % _LARGE_MODEL_STRIDE == 0:
            self.effects = _effects(derivatives, self.vectors)
        return Linearisation(derivatives.scores, self.effects)


def _regress_by_fold(
    repair: Repair, rows: CodedRows, folds: list[np.ndarray], responses: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, list[InverseCurvature]]:
    """Return each fold's vectors, of shape (folds, vectors, parameters), and each fold's solver."""
    vectors = []
    inverses = []
    for fold in folds:
        solved, inverse = _regress(repair, rows.take(fold), responses[fold], weights[fold])
        vectors.append(solved)
        inverses.append(inverse)
    return np.array(vectors), inverses


def _regress(
    repair: Repair, rows: CodedRows, responses: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, InverseCurvature]:
    """Return one vector for each response and output, and the solver that gave them."""
    derivatives = repair.derivatives(rows)
    loss = repair.training_loss(rows)
    first, second = loss.derivatives(derivatives.scores, rows.y)
    outputs = first.shape[1]
    shares = weights / weights.sum()

    # Every row and output gets the loss's mean curvature, beside which the model's penalty keeps its strength.
    mean_curvature = max(np.einsum("n,nkk->", shares, second) / outputs, _LEAST_CURVATURE)
    curvatures = np.full((len(rows), 1, 1), mean_curvature)
    least_squares = loss._replace(derivatives=lambda scores, y: (first, curvatures), weights=weights)
    inverse = InverseCurvature(
        derivatives, rows.y, least_squares, repair.solver, repair.seed, shrink=derivatives.model.is_linear
    )

    weighted = responses * shares[:, None] * mean_curvature
    cotangents = np.einsum("nd,ok->donk", weighted, np.eye(outputs)).reshape(-1, len(rows), outputs)
    gradients = derivatives.vjp(cotangents)
    if (limits := repair.parameter_limits) is not None:
        # At a limit, the best step also holds the Newton step along that limit's slope. The intercept stays last.
        _, sizes, axes = np.linalg.svd(limits.slopes, full_matrices=False)
        independent = axes[sizes > _INDEPENDENT * sizes.max(initial=0)]
        gradients = np.vstack([gradients[:-1], independent, gradients[-1:]])
    return inverse(gradients), inverse


def _effects(derivatives: Derivatives, vectors: np.ndarray) -> np.ndarray:
    """Return how far each direction's vectors move their own outputs, beyond the others. Shape (rows, directions)."""
    changes = derivatives.jvp(vectors)
    _, rows, outputs = changes.shape
    if outputs == 1:
        return changes[..., 0].T
    centring = (np.eye(outputs) - 1 / outputs) / (outputs - 1)
    return np.einsum("donk,ok->nd", changes.reshape(-1, outputs, rows, outputs), centring)
