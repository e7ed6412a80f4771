"""The repair path: one direction for each signed cell difference, then a walk among them.

The corrected scores are `F + E W`, with `F` the model's own. Column `j` of `E` is the Newton step that moves
the difference `D_j`, a cell's rate less its stratum's, at least cost in training loss:

    parameters:  E_j = J H^-1 grad D_j             (J the scores' Jacobian, H the loss's curvature)
    trees:       E_j = argmin sum_n h_n (E_j(x_n) - a_nj)^2   (a_nj the slope of D_j in row n's outcome)

where `h_n` is largest near the threshold. The last column is the intercept. `walk` then finds `W` for each
tolerance. Fair-IJ is the case of one direction, whose step is made of dropped rows.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from fairfront.core.costs import Costs, calibration
from fairfront.core.decision import Threshold
from fairfront.data.rows import Rows
from fairfront.errors import InputError
from fairfront.front.evidence import Candidate, Search
from fairfront.methods.path.directions import contrasts
from fairfront.methods.path.parameters import parameter_directions
from fairfront.methods.path.smoothed import SteeringRows
from fairfront.methods.path.trees import tree_directions
from fairfront.methods.path.walk import walk
from fairfront.methods.repair import Repair, RepairOptions
from fairfront.models.base import LARGE_MODEL, Boostable
from fairfront.models.corrections import Corrected

ENOUGH_CELL_ROWS = 10_000
MOST_TRAINING_ROWS = 200_000
MOST_VALIDATION_ROWS = 100_000
"""A rate of 10,000 rows is sure to 0.005 and these limits keep the walk's time flat on large tables."""
LEAST_SLOPE = 0.02
"""Of the calibration, so that a model that is no better than chance still has a scale."""
MEMORISED = 0.6
"""A model whose squared error on its training rows is under this share of that on new ones has memorised them."""
MOST_UNLABELLED = 0.01
"""With more validation rows unlabelled, the training rows, which all have labels, may be another population."""


def repair_path(repair: Repair, costs: Costs, options: RepairOptions) -> Search:
    seed, model, predictor = repair.solving.seed, repair.model, repair.predictor
    validation = repair.validation.sample(MOST_VALIDATION_ROWS, seed)
    # If the gap is judged without weights, it is steered without them.
    training = _thinned(repair.training.without_copies(), weighted=(validation.weights != 1).any(), seed=seed)
    logits = repair.validation_scores[np.searchsorted(repair.validation.position, validation.position), 0]
    slope, offset = calibration(logits, validation.y, validation.weights)
    slope = max(slope, LEAST_SLOPE)
    by_class, cut = costs.by_class(training.target), predictor.decision.cut
    best_cut = (np.log(by_class[0] / by_class[1]) - offset) / slope
    if costs.volume is not None:
        fixed = predictor.decision.at_volume(
            logits[:, None], validation.weights, training.target.positive_code, costs.volume
        )
        cut = best_cut = fixed.cut
    cells = training.cells(repair.constraints)

    adds_up = isinstance(model, Boostable) or model.is_linear
    training_logits = predictor.scores(training.X)[:, 0]
    margins = slope * (training_logits - best_cut)
    if isinstance(model, Boostable):
        fitted = tree_directions(repair, training, validation, cells, margins)
    else:
        targets = contrasts(cells, expit(margins)[:, None])[cells.key]
        weights = (expit(margins / 2) * expit(-margins / 2) + 1e-6) * training.weights
        fitted = parameter_directions(repair, training, validation, targets / (targets.std(axis=0) + 1e-300), weights)

    steering, effects = validation, fitted.on_validation
    if (
        fitted.on_training is not None
        and (np.mean(validation.y < 0) <= MOST_UNLABELLED or all(c.constraint.needs_labels for c in repair.constraints))
        and not _memorised(training, training_logits, validation, logits, slope, offset)
    ):
        steering = _joined(training, validation)
        logits, effects = np.r_[training_logits, logits], np.vstack([fitted.on_training, effects])
    original = Candidate(model, original=True)
    try:
        steering_cells = steering.cells(repair.constraints)
    except InputError:
        note = "There are too few validation rows to steer a repair."
        return Search(predictor, [original], costs, {}, [note])
    # Halfway between the label and its probability: less noise than the one, less bias than the other.
    probability = expit(slope * logits + offset)
    labels = np.where(steering.y < 0, probability, steering.y)
    target = (labels + probability) / 2
    rows = SteeringRows(
        scores=slope * (logits - cut)[:, None],
        effects=slope * effects,
        decision=Threshold(),
        cells=steering_cells,
        target=steering.target,
        y=target,
        linear_cost=(by_class[0] * (1 - target) - by_class[1] * target)[:, None] / by_class.mean(),
        best_shift=np.array([slope * (cut - best_cut)]),
        label_shares=np.array([np.average(labels, weights=steering.weights)]),
        nonnegative=isinstance(model, Boostable) and bool(model.monotone),
        hold_volume=costs.volume is not None,
    )

    def linearise(step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moved, slopes = fitted.at(step, steering is not validation)  # type: ignore[misc]
        return slope * (moved - cut), slope * slopes

    steps = [np.zeros(effects.shape[1])]
    for step in walk(
        rows,
        (options.points or 0) - 1,
        None if adds_up else linearise,
        1 if adds_up or model.size >= LARGE_MODEL else 3,
    ):
        if np.abs(rows.effects[:2_000] @ (step[:, 0] - steps[-1])).mean() > 1e-3:  # else it is the same model
            steps.append(step[:, 0])
    candidates = [Candidate(Corrected(model, fitted.directions, fitted.expand @ step)) for step in steps[1:]]
    settings = {"directions": effects.shape[1], "steering_rows": len(steering)} | fitted.settings
    known = isinstance(model, Boostable) and validation is repair.validation
    scored = repair.validation_scores + (np.array(steps) @ fitted.on_validation.T)[..., None] if known else None
    return Search(predictor, [original, *candidates], costs, settings, on_validation=scored)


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


def _memorised(
    training: Rows, seen: np.ndarray, validation: Rows, unseen: np.ndarray, slope: float, offset: float
) -> bool:
    """Whether the model does so much better on its training rows that they would mislead the walk."""
    errors = [
        np.average((expit(slope * logits + offset) - rows.y) ** 2, weights=rows.weights * (rows.y >= 0))
        for rows, logits in ((training, seen), (validation, unseen))
    ]
    return bool(errors[0] < MEMORISED * errors[1])


def _joined(first: Rows, second: Rows) -> Rows:
    """Both sets of rows, without their features."""
    known = [rows.groups.chances for rows in (first, second) if rows.groups.chances is not None]
    chances = np.vstack(known) if known else None
    groups = replace(first.groups, pattern=np.r_[first.groups.pattern, second.groups.pattern], chances=chances)
    y = np.r_[first.y, second.y]
    weights = np.concatenate([rows.weights / rows.weights.mean() for rows in (first, second)])
    return Rows(None, y, groups, weights, np.arange(len(y)), first.target)
