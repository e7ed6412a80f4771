"""Directions as changes of parameters, for a model that has derivatives."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from fairfront.core.cells import Cells
from fairfront.data.rows import Rows
from fairfront.methods.curvature import LARGE_MODEL, Derivatives
from fairfront.methods.path.directions import Fitted, contrasts, split_in_half
from fairfront.methods.path.walk import Linearise
from fairfront.methods.repair import Repair
from fairfront.models.corrections import ParameterDirections


def parameter_directions(repair: Repair, training: Rows, validation: Rows, cells: Cells) -> Fitted:
    model, options = repair.model, repair.solving
    if options.damping is None and model.is_linear:  # a direction should generalise, which a bare solve may not
        options = replace(options, damping=1e-4)
    # The intercept's direction is the one that raises the mean probability.
    table = np.column_stack(
        [contrasts(cells, np.full((len(training), 1), 0.5)), np.full(len(cells.slopes), 1 / cells.weights.sum())]
    )
    halves = split_in_half(training, options.seed) if model.is_linear else [np.arange(len(training))]
    inverses = [repair.inverse(training.take(half), options) for half in halves]
    solved = []
    for half, inverse in zip(halves, inverses):
        derivatives = inverse.curvature.training
        p = expit(derivatives.scores[:, 0])
        solved.append(
            inverse(derivatives.vjp((table[cells.key[half]].T * cells.weights[half] * p * (1 - p))[..., None]))
        )
    on_training = None
    if model.is_linear:
        on_training = np.empty((len(training), table.shape[1]))
        for half, inverse, vectors in zip(halves, inverses, solved[::-1]):
            on_training[half] = inverse.curvature.training.jvp(vectors)[..., 0].T
    vectors = solved[0] if len(solved) == 1 else (solved[0] + solved[1]) / 2
    on_validation = Derivatives(model, repair.features(validation)).jvp(vectors)[..., 0].T
    return Fitted(ParameterDirections(vectors), np.eye(len(vectors)), on_validation, on_training, inverses[0].settings)


def linearised(repair: Repair, rows: Rows, fitted: Fitted, slope: float, cut: float) -> Linearise:
    """For a large model, effects are taken afresh at every third step only; margins always are."""
    features, directions = repair.features(rows), fitted.directions
    assert isinstance(directions, ParameterDirections)
    effects, calls = fitted.on_validation, 0

    def linearise(step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nonlocal effects, calls
        derivatives = Derivatives(directions.fold(repair.model, step[:, 0]), features)  # type: ignore[arg-type]
        calls += 1
        if repair.model.size < LARGE_MODEL or calls % 3 == 0:
            effects = derivatives.jvp(directions.vectors)[..., 0].T
        return slope * (derivatives.scores - cut), slope * effects

    return linearise
