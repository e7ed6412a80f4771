"""The repair path: one direction for each signed cell difference, then a walk among them.

The corrected scores are `F + E W`, with `F` the model's own. Column `j` of `E` is the Newton step that moves
the difference `D_j`, a cell's rate less its stratum's, at least cost in training loss:

    parameters:  E_j = J H^-1 grad D_j             (J the scores' Jacobian, H the loss's curvature)
    trees:       E_j = argmin sum_n h_n (E_j(x_n) - a_nj)^2   (a_nj the slope of D_j in row n's outcome)

where `h_n` is largest near a change of decision. All outputs share the directions. The last column is the
intercept. `walk` then finds `W` for each tolerance.
Fair-IJ is the case of one direction, whose step is made of dropped rows.
"""

from dataclasses import replace

import numpy as np

from fairfront.core.cells import Cells
from fairfront.core.constraints import DECISIONS, LOSSES
from fairfront.core.costs import Costs
from fairfront.data.rows import CodedRows
from fairfront.errors import InputError
from fairfront.front.evidence import Candidate, Search
from fairfront.methods.head import through_head
from fairfront.methods.path.aim import Aim
from fairfront.methods.path.directions import direction_targets
from fairfront.methods.path.parameters import parameter_directions
from fairfront.methods.path.trees import tree_directions
from fairfront.methods.path.walk import walk
from fairfront.methods.repair import Repair, RepairOptions
from fairfront.models.base import LARGE_MODEL, Boostable
from fairfront.models.corrections import Corrected

ENOUGH_CELL_ROWS = 10_000
MOST_TRAINING_ROWS = 200_000
MOST_VALIDATION_ROWS = 100_000
"""A rate of 10,000 rows is sure to 0.005 and these limits keep the walk's time flat on large tables."""
MEMORISED = 0.6
"""A model whose squared error on its training rows is under this share of that on new ones has memorised them."""
FLATTERED = 0.95
"""The same where errors are what is compared, and a little flattery is already a gap."""
MOST_UNLABELLED = 0.01
"""With more validation rows unlabelled, the training rows, which all have labels, may be another population."""
FEW_ROWS = 5_000
"""With so few rows, where one gap closes is uncertain by much of a tolerance. The path then runs two standard errors
past it, so that some point is near parity on the holdout too."""
SAME_MODEL = 5e-4
"""A step that moves the scores by less than this share of their spread gives no new point."""


def repair_path(repair: Repair, costs: Costs, options: RepairOptions) -> Search:
    seed, model, predictor = repair.solving.seed, repair.model, repair.predictor
    crossed = repair.out_of_fold is not None  # the validation rows are then the training rows
    validation = repair.validation.sample(MOST_VALIDATION_ROWS, seed)
    # If the gap is judged without weights, it is steered without them.
    training = _thinned(repair.training.without_copies(), weighted=(validation.weights != 1).any(), seed=seed)
    scores = repair.validation_scores[np.searchsorted(repair.validation.position, validation.position)]
    cells, on_training = training.cells(repair.constraints), scores if crossed else predictor.scores(training.X)
    aim = Aim.of(predictor, costs, cells.kinds, validation, scores)
    targets = direction_targets(cells, aim.target, aim.decision, aim.at_best(on_training), training.y)
    weights = aim.importance(on_training) * training.weights / training.weights.mean()
    if boosted := isinstance(model, Boostable):
        fitted = tree_directions(repair, training, validation, targets, weights)
    else:
        fitted = parameter_directions(repair, training, validation, targets.table, weights)

    if crossed:
        fitted = fitted._replace(on_validation=fitted.on_training, on_training=None)  # type: ignore[arg-type]
    steering, effects = validation, fitted.on_validation
    if fitted.on_training is not None and _may_steer(repair, aim, cells, training, on_training, validation, scores):
        steering = _joined(training, validation)
        scores, effects = np.vstack([on_training, scores]), np.vstack([fitted.on_training, effects])
    original = Candidate(model, original=True)
    try:
        steering_cells = steering.cells(repair.constraints)
    except InputError:
        note = "There are too few validation rows to steer a repair."
        return Search(predictor, [original], costs, {}, [note])
    rows = replace(
        aim.steering(steering, steering_cells, scores, effects), nonnegative=boosted and bool(model.monotone)
    )

    def linearise(step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moved, slopes = fitted.at(step, steering is not validation)  # type: ignore[misc]
        return aim.seen(moved), aim.scale * slopes

    steps, same = [np.zeros((effects.shape[1], scores.shape[1]))], SAME_MODEL * rows.scores.std()
    past = (
        2 / np.sqrt(len(validation)) * (len(validation) <= FEW_ROWS and cells.kinds == (DECISIONS,) and len(cells) == 2)
    )
    passes = 1 if fitted.at is None or model.size >= LARGE_MODEL else 4
    for step in walk(rows, (options.points or 0) - 1, None if fitted.at is None else linearise, passes, past):
        if np.abs(rows.effects[:2_000] @ (step - steps[-1])).mean() > same:
            steps.append(step)
    candidates = [Candidate(Corrected(model, fitted.directions, step)) for step in steps[1:]]
    if fitted.at is not None and model.size >= LARGE_MODEL:
        candidates += _of_last_layer(repair, costs, options)
    settings = {"directions": effects.shape[1], "steering_rows": len(steering)} | fitted.settings
    known = crossed or (boosted and validation is repair.validation)
    scored = repair.validation_scores + fitted.on_validation @ np.array(steps) if known else None
    return Search(predictor, [original, *candidates], costs, settings, on_validation=scored)


def _of_last_layer(repair: Repair, costs: Costs, options: RepairOptions) -> list[Candidate]:
    """Training rows are too slow to steer a large deep walk, so the last layer's, which they do steer, may beat it."""
    last = repair.model.last_layer(repair.features(repair.training.sample(4)))
    if last is None:
        return []
    shallow = replace(repair, predictor=repair.predictor.with_model(last[0]))
    found = through_head(lambda head: repair_path(head, costs, options), shallow)
    return [replace(each, label="(last layer)") for each in found.candidates if not each.original]


def _thinned(rows: CodedRows, weighted: bool, seed: int) -> CodedRows:
    """Every row of the small cells, and a reweighted sample of the large ones, whose rates are already sure."""
    key = rows.groups.pattern * len(rows.target.terms) + rows.levels
    sizes = np.bincount(key)
    most = max(len(rows) // 6, ENOUGH_CELL_ROWS)
    while np.minimum(sizes, most).sum() > MOST_TRAINING_ROWS and most > 10:
        most = most * 4 // 5
    chance = np.minimum(most / np.maximum(sizes, 1), 1)[key]
    kept = np.flatnonzero(np.random.default_rng(seed).random(len(rows)) < chance)
    return replace(rows, weights=(rows.weights if weighted else 1) / chance).take(kept)


def _may_steer(
    repair: Repair,
    aim: Aim,
    cells: Cells,
    training: CodedRows,
    seen: np.ndarray,
    validation: CodedRows,
    unseen: np.ndarray,
) -> bool:
    """Whether the training rows are like the validation rows, in who they are and in how the model does on them."""
    labelled = all(comparison.constraint.needs_labels for comparison in repair.constraints)
    if np.mean(~validation.has_label) > MOST_UNLABELLED and not labelled:
        return False
    return aim.error(training, seen) >= (FLATTERED if LOSSES in cells.kinds else MEMORISED) * aim.error(
        validation, unseen
    )


def _joined(first: CodedRows, second: CodedRows) -> CodedRows:
    """Both sets of rows, without their features."""
    known = [rows.groups.chances for rows in (first, second) if rows.groups.chances is not None]
    chances = np.vstack(known) if known else None
    groups = replace(first.groups, pattern=np.r_[first.groups.pattern, second.groups.pattern], chances=chances)
    y = np.r_[first.y, second.y]
    weights = np.concatenate([rows.weights / rows.weights.mean() for rows in (first, second)])
    return CodedRows(None, y, groups, weights, np.arange(len(y)), first.target)
