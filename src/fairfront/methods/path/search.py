"""The repair path: one direction for each signed cell difference, then a walk among them."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from fairfront.data.rows import Rows
from fairfront.errors import InputError
from fairfront.front.evidence import Candidate, Search
from fairfront.front.goal import Goal, calibration
from fairfront.methods.curvature import LARGE_MODEL, Derivatives
from fairfront.methods.path.directions import Fitted, parameter_directions, tree_directions
from fairfront.methods.path.walk import Linearise, Terrain, walk
from fairfront.methods.problem import Problem
from fairfront.models.base import Boostable
from fairfront.models.corrections import Corrected, ParameterDirections

ENOUGH_CELL_ROWS = 10_000
MOST_TRAINING_ROWS = 200_000
MOST_VALIDATION_ROWS = 100_000


def repair_path(problem: Problem, goal: Goal, points: int) -> Search:
    seed, model = problem.solving.seed, problem.model
    validation = problem.validation.sample(MOST_VALIDATION_ROWS, seed)
    # If the gap is judged without weights, it is steered without them.
    training = _thinned(problem.training, weighted=(validation.weights != 1).any(), seed=seed)
    logits = problem.validation_logits[np.searchsorted(problem.validation.position, validation.position)]
    slope, offset = calibration(logits, validation.y, validation.weights)
    slope = max(slope, 0.02)
    costs, cut = goal.class_costs(training.labels), goal.cut(training.labels)
    best_cut = (np.log(costs[0] / costs[1]) - offset) / slope
    cells = training.cells(problem.constraints)

    adds_up = isinstance(model, Boostable) or model.is_linear
    training_logits = problem.predictor.logits(training.X) if adds_up else None
    if isinstance(model, Boostable):
        assert training_logits is not None
        fitted = tree_directions(problem, training, validation, cells, slope * (training_logits - best_cut))
    else:
        fitted = parameter_directions(problem, training, validation, cells)

    steering, effects = validation, fitted.on_validation
    if (
        training_logits is not None
        and fitted.on_training is not None
        and not _memorised(training, training_logits, validation, logits, slope, offset)
    ):
        steering = _joined(training, validation)
        logits, effects = np.r_[training_logits, logits], np.vstack([fitted.on_training, effects])
    original = Candidate(model, {"original": True})
    try:
        steering_cells = steering.cells(problem.constraints)
    except InputError:
        note = "There are too few validation rows to steer a repair."
        return Search(problem.predictor.reader, [original], {"method": "path"}, [note])
    # Halfway between the label and its probability: less noise than the one, less bias than the other.
    target = (steering.y + expit(slope * logits + offset)) / 2
    terrain = Terrain(
        margins=slope * (logits - cut),
        effects=slope * effects,
        regrets=(costs[0] * (1 - target) - costs[1] * target) / costs.mean(),
        cells=steering_cells,
        best_margin=slope * (best_cut - cut),
        positive_share=float(np.average(steering.y, weights=steering.weights)),
        nonnegative=isinstance(model, Boostable) and bool(model.monotone),
    )
    linearise = None if adds_up else _linearise(problem, validation, fitted, slope, cut)
    steps = [np.zeros(effects.shape[1])]
    for step in walk(terrain, points - 1, linearise, passes=1 if adds_up or model.size >= LARGE_MODEL else 3):
        if np.abs(terrain.effects[:2_000] @ (step - steps[-1])).mean() > 1e-3:
            steps.append(step)
    candidates = [Candidate(Corrected(model, fitted.directions, fitted.expand @ step)) for step in steps[1:]]
    settings = {"method": "path", "directions": effects.shape[1], "steering_rows": len(steering)} | fitted.settings
    known = isinstance(model, Boostable) and validation is problem.validation
    scored = problem.validation_logits + np.array(steps) @ fitted.on_validation.T if known else None
    return Search(problem.predictor.reader, [original, *candidates], settings, on_validation=scored)


def _thinned(rows: Rows, weighted: bool, seed: int) -> Rows:
    """Every row of the small cells, and a reweighted sample of the large ones, whose rates are already sure."""
    key = rows.groups.pattern * 2 + rows.y
    sizes = np.bincount(key)
    most = max(len(rows) // 6, ENOUGH_CELL_ROWS)
    while np.minimum(sizes, most).sum() > MOST_TRAINING_ROWS and most > 10:
        most = most * 4 // 5
    chance = np.minimum(most / np.maximum(sizes, 1), 1)[key]
    kept = np.flatnonzero(np.random.default_rng(seed).random(len(rows)) < chance)
    return replace(rows, weights=(rows.weights if weighted else 1) / chance).take(kept)


def _linearise(problem: Problem, rows: Rows, fitted: Fitted, slope: float, cut: float) -> Linearise:
    """For a large model, effects are taken afresh at every third step only; margins always are."""
    features, directions = problem.features(rows), fitted.directions
    assert isinstance(directions, ParameterDirections)
    effects, calls = fitted.on_validation, 0

    def linearise(step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nonlocal effects, calls
        derivatives = Derivatives(directions.fold(problem.model, step), features)  # type: ignore[arg-type]
        calls += 1
        if problem.model.size < LARGE_MODEL or calls % 3 == 0:
            effects = derivatives.push(directions.vectors).T
        return slope * (derivatives.logits - cut), slope * effects

    return linearise


def _memorised(
    training: Rows, seen: np.ndarray, validation: Rows, unseen: np.ndarray, slope: float, offset: float
) -> bool:
    """Whether the model does so much better on its training rows that they would mislead the walk."""
    errors = [
        np.average((expit(slope * logits + offset) - rows.y) ** 2, weights=rows.weights)
        for rows, logits in ((training, seen), (validation, unseen))
    ]
    return bool(errors[0] < 0.6 * errors[1])


def _joined(first: Rows, second: Rows) -> Rows:
    """Both sets of rows, without their features."""
    groups = replace(first.groups, pattern=np.r_[first.groups.pattern, second.groups.pattern])
    y = np.r_[first.y, second.y]
    weights = np.concatenate([rows.weights / rows.weights.mean() for rows in (first, second)])
    return Rows(None, y, groups, weights, np.arange(len(y)), first.labels)
