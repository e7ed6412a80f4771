"""The repair path: one direction for each signed cell difference, then a walk among them.

The corrected scores are `F + E W`, with `F` the model's own. Column `j` of `E` is the Newton step that moves
the difference `D_j`, a cell's rate less its stratum's, at least cost in training loss:

    parameters:  E_j = J H^-1 grad D_j             (J the scores' Jacobian, H the loss's curvature)
    trees:       E_j = argmin sum_n h_n (E_j(x_n) - a_nj)^2   (a_nj the slope of D_j in row n's outcome)

where `h_n` is largest near a change of decision. All outputs share the directions. The last column is the
intercept. `walk` then finds `W` for each tolerance.
Fair-IJ is the case of one direction, whose step is made of dropped rows.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fairfront.core.cells import Cells
from fairfront.core.costs import Costs
from fairfront.core.labels import separation
from fairfront.core.outcomes import DECISIONS, LOSSES
from fairfront.core.sampling import row_sampler
from fairfront.data.rows import CodedRows
from fairfront.errors import InputError
from fairfront.front.search import Candidate, Search
from fairfront.methods.head import through_head
from fairfront.methods.path.directions import FittedDirections, Linearisation, direction_responses, refitting_responses
from fairfront.methods.path.level import NO_INTERCEPT, at_own_level, intercept_is_free
from fairfront.methods.path.objective import OBJECTIVES, WalkObjective
from fairfront.methods.path.parameters import last_layer_of, parameter_directions
from fairfront.methods.path.refit import from_refitted, may_refit
from fairfront.methods.path.smoothed import SteeringRows
from fairfront.methods.path.trees import tree_directions
from fairfront.methods.path.walk import Linearise, walk
from fairfront.methods.repair import Repair
from fairfront.models.base import LARGE_MODEL, Boostable, Differentiable
from fairfront.models.corrections import Corrected, ParameterDirections

ENOUGH_CELL_ROWS = 7_000
"""A rate of so many rows is sure to 0.006. More rows do not lower the price of fairness, and 3,500 raise it by 4%."""
LARGE_CELL_SHARE = 1 / 9
"""In a larger table, a cell may keep this share of all the rows."""
MOST_TRAINING_ROWS = 200_000
MOST_VALIDATION_ROWS = 100_000
"""These two limits keep the walk's time flat on large tables."""
MEMORISED = 0.6
"""A model whose squared error on its training rows is under this share of that on new ones has memorised them."""
FLATTERED = 0.95
"""The same where errors are compared or held to a level, which slightly smaller ones on training rows already move."""
MOST_UNLABELLED = 0.01
"""With more validation rows unlabelled, the training rows, which all have labels, may be another population."""
FEW_ROWS = 5_000
"""With so few rows, where one gap closes is uncertain by much of a tolerance. The path then runs two standard errors
past it, so that some point is near parity on the holdout too."""
SAME_MODEL = 5e-4
"""A step that moves the scores by less than this share of their spread gives no new point."""
DEEP_PASSES = 4
"""How often a small deep model may be linearised afresh for one tolerance. A large one is too slow for more than 1."""
_COMPARED_ROWS = 2_000
"""So many rows tell whether two steps give the same model."""
_ROUNDING = 1e-12
_LEAST_CAP = 10
"""Thinning stops at about so many rows of each group and label, however many of those there are."""


class _ScoredRows(NamedTuple):
    rows: CodedRows
    scores: np.ndarray
    """Shape (rows, outputs): the model's own scores."""


def repair_path(repair: Repair, costs: Costs, points: int) -> Search:
    """Return the path from the model, or from a refit of a network's last layer if that is clearly better."""
    path = partial(_path, costs=costs, points=points)
    found = from_refitted(repair, costs, path)
    if found is None:
        found = path(repair)
    elif costs.volume is not None:  # a refit's scores may part into two heaps just at the cut, where no walk can start
        found = _joined(found, path(repair), repair.validation)
    if isinstance(repair.model, Differentiable) and not repair.model.is_linear:
        return _with_last_layer(found, repair, costs, points)
    return _without_reversed(found, repair) if repair.is_head and repair.predictor.binary else found


def _without_reversed(found: Search, repair: Repair) -> Search:
    """A narrow last layer may close a gap only by turning its scores against the labels, which is no repair."""
    scores = found.validation_scores(repair.validation)
    kept = [
        place
        for place, candidate in enumerate(found.candidates)
        if candidate.original or not separation(scores[place, :, 0], repair.validation.y) < 0
    ]
    return replace(found, candidates=[found.candidates[place] for place in kept], on_validation=scores[kept])


def _path(repair: Repair, costs: Costs, points: int) -> Search:
    """Return the original model, and about `points - 1` corrections of it with ever smaller gaps."""
    model = repair.model
    training, validation = _sampled_rows(repair)
    cells = training.rows.cells(repair.constraints)
    objective = OBJECTIVES[repair.predictor.target.task].fit(
        repair.predictor, costs, cells, validation.rows, validation.scores
    )
    fitted = _fit_directions(repair, objective, cells, training, validation.rows)

    steering = validation
    effects = fitted.on_validation
    if fitted.on_training is not None and _training_may_steer(repair, objective, cells, training, validation):
        steering = _ScoredRows(
            training.rows.followed_by(validation.rows), np.vstack([training.scores, validation.scores])
        )
        effects = np.vstack([fitted.on_training, effects])

    original = Candidate(model, original=True)
    try:
        steering_cells = steering.rows.cells(repair.constraints)
    except InputError:
        return Search(repair.predictor, [original], costs, {}, ["There are too few validation rows to steer a repair."])
    rows = objective.steering_rows(steering.rows, steering_cells, steering.scores, effects)
    signs, _ = repair.tree_limits
    rows = replace(rows, nonnegative=bool(signs), floors=_floors(repair, fitted))
    rows = replace(rows, certifying_rows=_effective_rows(repair.validation))
    keeps_level = intercept_is_free(costs, cells)
    rows = replace(rows, hold_intercept=keeps_level and costs.volume is None)

    is_deep = fitted.linearise is not None
    is_large = is_deep and repair.differentiable.size >= LARGE_MODEL
    walked = walk(
        rows,
        steps=points - 1,
        linearise=_on_walks_scale(fitted, objective, with_training=steering is not validation),
        passes=DEEP_PASSES if is_deep and not is_large else 1,
        past=_past_parity(cells, len(validation.rows)),
    )
    steps = _distinct_steps(walked, rows)
    levelled = at_own_level(repair, fitted.directions, steps) if keeps_level and not is_deep else steps
    notes = [NO_INTERCEPT] if levelled is None else []
    steps = levelled or steps
    if rows.floors is not None:  # steps past parity are not solved for, and may pass a floor
        room, slopes = rows.floors
        steps = [step for step in steps if (room + slopes @ step[:, 0] >= -_ROUNDING).all()]
    corrected = [Corrected(model, fitted.directions, step) for step in steps[1:]]
    candidates = [original, *map(Candidate, corrected)]

    on_validation = None
    scored_every_row = isinstance(model, Boostable) and validation.rows is repair.validation
    if scored_every_row or repair.out_of_fold is not None:
        on_validation = _corrected_scores(repair, fitted.on_validation, steps)
    if isinstance(model, Boostable) and on_validation is not None and repair.out_of_fold is None:
        is_exact = all(model.adds_exactly(scores) for scores in on_validation)
        on_validation = on_validation if is_exact else None  # where float32 rounding shows, the real models score
    settings = {"directions": effects.shape[1], "steering_rows": len(steering.rows)} | fitted.settings
    return Search(repair.predictor, candidates, costs, settings, notes, on_validation=on_validation)


def _effective_rows(rows: CodedRows) -> float:
    """Return Kish's number. The holdout is not known here, and is taken to be as large as the validation rows."""
    return float(rows.weights.sum() ** 2 / (rows.weights**2).sum())


def _floors(repair: Repair, fitted: FittedDirections) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the limits that keep a linear model monotone, in terms of the step."""
    limits = repair.parameter_limits
    if limits is None:
        return None
    assert isinstance(fitted.directions, ParameterDirections)
    return limits.room, limits.slopes @ fitted.directions.vectors.T


def _corrected_scores(repair: Repair, effects: np.ndarray, steps: list[np.ndarray]) -> np.ndarray:
    """Return the validation rows' scores after each step."""
    corrections = effects @ np.array(steps)
    if isinstance(repair.model, Boostable):
        return repair.model.corrected(repair.validation_scores, corrections)
    return repair.validation_scores + corrections


def _sampled_rows(repair: Repair) -> tuple[_ScoredRows, _ScoredRows]:
    """Return the training and validation rows that the path uses: all of a small table, and samples of a large one."""
    validation = repair.validation.sample(MOST_VALIDATION_ROWS, repair.seed)
    places = np.searchsorted(repair.validation.position, validation.position)
    validation_scores = repair.validation_scores[places]
    if repair.out_of_fold is not None:  # the two are the same rows
        return _ScoredRows(validation, validation_scores), _ScoredRows(validation, validation_scores)

    # If the gap is judged without weights, it is steered without them.
    weighted = bool((validation.weights != 1).any())
    training = _thinned(repair.training.without_copies(), weighted, repair.seed)
    training_scores = training.with_offset(repair.predictor.scores(training.X))
    return _ScoredRows(training, training_scores), _ScoredRows(validation, validation_scores)


def _thinned(rows: CodedRows, weighted: bool, seed: int) -> CodedRows:
    """Keep every row of the small cells, and a reweighted sample of the large ones, whose rates are already sure."""
    key = rows.groups.pattern * len(rows.target.terms) + rows.levels
    sizes = np.bincount(key)
    cap = max(int(LARGE_CELL_SHARE * len(rows)), ENOUGH_CELL_ROWS)
    while np.minimum(sizes, cap).sum() > MOST_TRAINING_ROWS and cap > _LEAST_CAP:
        cap = cap * 4 // 5

    chance = np.minimum(cap / np.maximum(sizes, 1), 1)[key]
    kept = np.flatnonzero(row_sampler(seed).random(len(rows)) < chance)
    weights = rows.weights / chance if weighted else 1 / chance
    return replace(rows, weights=weights).take(kept)


def _fit_directions(
    repair: Repair, objective: WalkObjective, cells: Cells, training: _ScoredRows, validation: CodedRows
) -> FittedDirections:
    rows, scores = training
    own_cuts = objective.own_cuts(rows)
    if own_cuts is not None:
        scores = scores + own_cuts.shifts
    start = objective.at_best_shift(scores)
    responses = direction_responses(cells, objective.target, objective.decision, start, rows.y, own_cuts)
    weights = objective.importance(scores) * rows.weights / rows.weights.mean()

    model = repair.model
    if isinstance(model, Boostable):
        fitted = tree_directions(repair, model, rows, validation, responses, weights)
    else:
        table = responses.table
        if repair.predictor.binary and cells.level_signs[cells.of_kind(DECISIONS)].any():
            table = np.hstack([table, refitting_responses(cells, start, rows.y)])
        fitted = parameter_directions(repair, rows, validation, table, weights)

    if repair.out_of_fold is None:
        return fitted
    # The validation rows are the training rows, so they steer once, by their effects out of sample.
    assert fitted.on_training is not None
    return fitted._replace(on_validation=fitted.on_training, on_training=None)


def _training_may_steer(
    repair: Repair, objective: WalkObjective, cells: Cells, training: _ScoredRows, validation: _ScoredRows
) -> bool:
    """Whether the training rows are like the validation rows, in who they are and in how the model does on them."""
    counts_unlabelled = not all(comparison.constraint.needs_labels for comparison in repair.constraints)
    if counts_unlabelled and np.mean(~validation.rows.has_label) > MOST_UNLABELLED:
        return False
    least_share = FLATTERED if LOSSES in cells.kinds or cells.level_signs.any() else MEMORISED
    training_error = objective.squared_error(training.rows, training.scores)
    validation_error = objective.squared_error(validation.rows, validation.scores)
    return training_error >= least_share * validation_error


def _on_walks_scale(fitted: FittedDirections, objective: WalkObjective, with_training: bool) -> Linearise | None:
    """Return the function that linearises a deep model on the steering rows, or None if effects add up."""
    linearise = fitted.linearise
    if linearise is None:
        return None

    def rescaled(step: np.ndarray) -> Linearisation:
        scores, effects = linearise(step, with_training)
        return Linearisation(objective.rescaled(scores), objective.scale * effects)

    return rescaled


def _past_parity(cells: Cells, validation_rows: int) -> float:
    """Return how far the walk goes on once the gap is closed. Only a single gap has one other side to go to."""
    is_single_gap = cells.only_decisions and len(cells) == 2 and not cells.level_signs.any()
    if is_single_gap and validation_rows <= FEW_ROWS:
        return 2 / np.sqrt(validation_rows)
    return 0.0


def _distinct_steps(walked: Iterable[np.ndarray], rows: SteeringRows) -> list[np.ndarray]:
    """Return the zero step, and each step that gives another model than the one kept before it."""
    least_change = SAME_MODEL * rows.scores.std()
    effects = rows.effects[:_COMPARED_ROWS]
    steps = [np.zeros((effects.shape[1], rows.scores.shape[1]))]
    for step in walked:
        if np.abs(effects @ (step - steps[-1])).mean() > least_change:
            steps.append(step)
    return steps


def _with_last_layer(found: Search, repair: Repair, costs: Costs, points: int) -> Search:
    """Add the repairs of a deep network's last layer alone, where they may beat the others.

    Training rows are too slow to steer a large deep walk, and do steer the last layer's. A small network gains only
    from a refit.
    """
    is_large = repair.differentiable.size >= LARGE_MODEL
    last_layer = last_layer_of(repair, repair.training) if is_large or may_refit(repair) else None
    if last_layer is None:
        return found

    def search(head: Repair) -> Search:
        if is_large:
            return repair_path(head, costs, points)
        refitted = from_refitted(head, costs, partial(_path, costs=costs, points=points))
        unchanged = Search(head.predictor, [Candidate(head.model, original=True)], costs, {})
        return unchanged if refitted is None else _without_reversed(refitted, head)

    shallow = through_head(search, replace(repair, predictor=repair.predictor.with_model(last_layer.model)))
    labelled = [replace(each, label=each.label or "(last layer)") for each in shallow.candidates]
    return _joined(found, replace(shallow, candidates=labelled), repair.validation)


def _joined(first: Search, second: Search, validation: CodedRows) -> Search:
    """Both searches start with the original, which is kept once."""
    if len(second.candidates) == 1:
        return first
    own, other = first.validation_scores(validation), second.validation_scores(validation)
    return replace(
        first,
        candidates=first.candidates + second.candidates[1:],
        notes=list(dict.fromkeys(first.notes + second.notes)),
        on_validation=np.concatenate([own, other[1:]]),
    )
