"""Directions as changes of parameters, for a model that has derivatives.

Each is a weighted ridge regression of one target on the scores' Jacobian. With several outputs, a target has a
vector for each of them, which moves that output alone: exactly in a linear model, and roughly in a deep one.
"""

from dataclasses import replace
from itertools import count

import numpy as np

from fairfront.data.rows import Rows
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
    repair: Repair, training: Rows, validation: Rows, targets: np.ndarray, weights: np.ndarray
) -> Fitted:
    """`targets` are training rows by directions. A deep model gets its last layer's directions too."""
    model, large = repair.model, repair.model.size >= LARGE_MODEL
    crossed = model.is_linear or (len(training) <= MOST_RESCORED_ROWS and not large)
    folds = split_in_half(training, repair.solving.seed) if crossed else [np.arange(len(training))]
    last = None if model.is_linear else model.last_layer(repair.features(training.sample(4)))
    with_intercept = np.column_stack([targets, np.ones(len(targets))])
    solved, inverses = _by_fold(repair, training, folds, targets if last else with_intercept, weights)
    if last:
        few = validation.sample(1)  # the head needs only the training rows
        head = on_head(
            replace(repair, predictor=repair.predictor.with_model(last[0]), training=training, validation=few)
        )
        own = _by_fold(head, head.training, folds, with_intercept, weights)[0]
        solved = np.pad(solved, [(0, 0), (0, own.shape[1]), (0, 0)])
        solved[:, -own.shape[1] :, last[1]] = own
    # Each set of rows, and the vectors that were fitted without it.
    parts = [(inverse.curvature.training, others) for inverse, others in zip(inverses, solved[::-1]) if crossed]
    parts.append(
        (Derivatives(model, repair.features(validation)), vectors := solved.mean(axis=0) if crossed else solved[0])
    )
    effects, back = [_effects(*part) for part in parts], np.argsort(np.concatenate(folds))
    sets, calls = [(derivatives.features, own) for derivatives, own in parts], count(1)

    def at(step: np.ndarray, with_training: bool) -> tuple[np.ndarray, np.ndarray]:
        """For a large model, effects are taken afresh at every third step only; scores always are."""
        scores = []
        for place in range(0 if with_training else len(sets) - 1, len(sets)):
            features, own = sets[place]
            derivatives = Derivatives(ParameterDirections(own).fold(model, step), features)  # type: ignore[arg-type]
            scores.append(derivatives.scores)
            if not large or next(calls) % 3 == 0:
                effects[place] = _effects(derivatives, own)
        if not with_training:
            return scores[-1], effects[-1]
        return np.vstack([np.vstack(scores[:2])[back], scores[2]]), np.vstack(
            [np.vstack(effects[:2])[back], effects[2]]
        )

    on_training = np.vstack(effects[:-1])[back] if crossed else None
    found = ParameterDirections(vectors), effects[-1], on_training, inverses[0].settings
    return Fitted(*found, at=None if model.is_linear else at)


def _by_fold(
    repair: Repair, rows: Rows, folds: list[np.ndarray], targets: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, tuple[Inverse, ...]]:
    """Folds by vectors by parameters."""
    repair = replace(repair, solving=replace(repair.solving, shrunk=repair.model.is_linear))
    solved, inverses = zip(*(_regressions(repair, rows.take(fold), targets[fold], weights[fold]) for fold in folds))
    return np.array(solved), inverses


def _regressions(repair: Repair, rows: Rows, targets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, Inverse]:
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
