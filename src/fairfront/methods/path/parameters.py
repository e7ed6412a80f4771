"""Directions as changes of parameters, for a model that has derivatives.

Each is a weighted ridge regression of one target on the scores' Jacobian. With several outputs, a target has a
vector for each of them, which moves that output alone: exactly in a linear model, and roughly in a deep one.
"""

from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from fairfront.data.rows import CodedRows
from fairfront.methods.curvature import Derivatives
from fairfront.methods.head import on_head
from fairfront.methods.path.directions import Fitted, split_in_half
from fairfront.methods.repair import Repair
from fairfront.methods.solvers import Inverse
from fairfront.models.base import LARGE_MODEL
from fairfront.models.corrections import ParameterDirections

MOST_RESCORED_ROWS = 10_000
"""Up to this many training rows steer a small deep model too. More would slow each step, and add little."""


def parameter_directions(
    repair: Repair, training: CodedRows, validation: CodedRows, targets: np.ndarray, weights: np.ndarray
) -> Fitted:
    """`targets` are training rows by directions. A deep model gets its last layer's directions too."""
    model, large = repair.model, repair.model.size >= LARGE_MODEL
    crossed = model.is_linear or (len(training) <= MOST_RESCORED_ROWS and not large)
    folds = split_in_half(training, repair.solving.seed) if crossed else [np.arange(len(training))]
    last = None if model.is_linear else model.last_layer(repair.features(training.sample(4)))
    with_intercept = np.column_stack([targets, np.ones(len(targets))])
    solved, inverses = _by_fold(repair, training, folds, targets if last else with_intercept, weights)
    if last:
        shallow = replace(repair, predictor=repair.predictor.with_model(last[0]), training=training)
        head = on_head(replace(shallow, validation=validation.sample(1)))  # only its training rows are needed
        own = _by_fold(head, head.training, folds, with_intercept, weights)[0]
        solved = np.pad(solved, [(0, 0), (0, own.shape[1]), (0, 0)])
        solved[:, -own.shape[1] :, last[1]] = own
    vectors = solved.mean(axis=0) if crossed else solved[0]
    parts = [_Scored(inverse.curvature.training, others) for inverse, others in zip(inverses, solved[::-1]) if crossed]
    parts.append(_Scored(Derivatives(model, repair.features(validation)), vectors))
    back = np.r_[np.argsort(np.concatenate(folds)), len(training) + np.arange(len(validation))]

    def at(step: np.ndarray, with_training: bool) -> tuple[np.ndarray, np.ndarray]:
        if not with_training:
            return parts[-1].at(step)
        scores, effects = zip(*(part.at(step) for part in parts))
        return np.vstack(scores)[back], np.vstack(effects)[back]

    on_training = np.vstack([part.effects for part in parts])[back[: len(training)]] if crossed else None
    found = ParameterDirections(vectors), parts[-1].effects, on_training, inverses[0].settings
    return Fitted(*found, at=None if model.is_linear else at)


class _Scored:
    """Some rows, and the effects on them of vectors that were fitted without them."""

    def __init__(self, derivatives: Derivatives, vectors: np.ndarray) -> None:
        self.model, self.features, self.vectors = derivatives.model, derivatives.features, vectors
        self.effects, self.steps = _effects(derivatives, vectors), count(1)

    def at(self, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The true scores and the effects after a step. A large model's effects are taken at every third only."""
        moved: Any = ParameterDirections(self.vectors).fold(self.model, step)
        derivatives = Derivatives(moved, self.features)
        if self.model.size < LARGE_MODEL or next(self.steps) % 3 == 0:
            self.effects = _effects(derivatives, self.vectors)
        return derivatives.scores, self.effects


def _by_fold(
    repair: Repair, rows: CodedRows, folds: list[np.ndarray], targets: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, tuple[Inverse, ...]]:
    """Folds by vectors by parameters."""
    repair = replace(repair, solving=replace(repair.solving, shrunk=repair.model.is_linear))
    solved, inverses = zip(*(_regressions(repair, rows.take(fold), targets[fold], weights[fold]) for fold in folds))
    return np.array(solved), inverses


def _regressions(
    repair: Repair, rows: CodedRows, targets: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, Inverse]:
    """One vector for each target and output."""
    derivatives, loss = Derivatives(repair.model, repair.features(rows)), repair.loss(rows)
    # Every row and output gets the loss's mean curvature, beside which the model's penalty keeps its strength.
    first, second = loss.derivatives(derivatives.scores, rows.y)
    outputs, shares = first.shape[1], weights / weights.sum()
    even = np.full((len(rows), 1, 1), max(np.einsum("n,nkk->", shares, second) / outputs, 1e-6))
    loss = loss._replace(derivatives=lambda *_: (first, even), weights=weights)
    inverse = Inverse(derivatives, rows.y, loss, repair.solving)
    cotangents = np.einsum("nd,ok->donk", targets * shares[:, None] * even[0], np.eye(outputs))
    return inverse(derivatives.vjp(cotangents.reshape(-1, *first.shape))), inverse


def _effects(derivatives: Derivatives, vectors: np.ndarray) -> np.ndarray:
    """Rows by targets: how far a target's vectors move their own outputs, beyond the others."""
    moved = derivatives.jvp(vectors)
    if (outputs := moved.shape[2]) == 1:
        return moved[..., 0].T
    centring = (np.eye(outputs) - 1 / outputs) / (outputs - 1)
    return np.einsum("donk,ok->nd", moved.reshape(-1, outputs, *moved.shape[1:]), centring)
