"""Refitting a network's last layer, where that is far from its best on these rows.

A pretrained classifier was fitted to other people's labels, and differences between groups do not show what it could
gain. So the layer is fitted again, under a penalty on its change that validation rows choose. If it is then clearly
better, the path starts from it. That fit and the path use the training and validation rows together, each row by
the scores of a fit that has not seen it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from fairfront.core.costs import Costs, calibration
from fairfront.data.rows import CodedRows
from fairfront.data.splitting import FOLDS, split
from fairfront.front.search import Candidate, Search
from fairfront.methods.repair import Repair
from fairfront.models.base import loss_derivatives
from fairfront.models.corrections import Corrected, ParameterDirections

PENALTIES = (1e-1, 1e-2, 1e-3, 1e-4)
"""On the squared change of standardised weights, beside the mean log loss. The best falls as rows get more, and as
features get more alike."""
CLEAR_GAIN = 2.0
"""In standard errors of the validation rows' loss. A refit that gains nothing seldom shows so much."""
LEAST_GAIN = 0.03
"""As a share of the loss. Less moves accuracy by under a point, which is not worth the decisions that it changes."""
_NOTE = (
    "The last layer does clearly better on validation rows once it is fitted to these labels. The points marked "
    '"(refitted)" start from that fit, and change more decisions than a small correction would. '
    "Where validation rows took part in it, those points' validation figures are from fits that left each row out."
)
_MOST_ROWS = 20_000
"""Of each role. They are about twenty for each weight of a usual layer."""
_FULL_CELL_ROWS = 30
"""A smaller cell, such as a rare mixture of memberships, gets a share in proportion to its rows."""
_LEAST_SPREAD = 1e-4
"""As a share of the largest. A feature with less is constant, up to rounding."""
_USUAL_CURVATURE = 0.15
"""About the mean of p(1-p). It only scales the solver's variables."""


def may_refit(repair: Repair) -> bool:
    """A refit is to one binary label. One to the label of any head would overwrite each head's own meaning.

    Its weights are large and nearly cancel, so half precision would round it into another model.
    """
    model = repair.differentiable
    return repair.predictor.binary is not None and not model.has_kinks and not model.in_half_precision


def from_refitted(repair: Repair, costs: Costs, path: Callable[[Repair], Search]) -> Search | None:
    """Return the path from the refitted layer, as corrections of the original. None unless that is clearly better."""
    if not (repair.is_head and may_refit(repair)):
        return None
    penalty = _clearly_better_penalty(repair)
    if penalty is None:
        return None
    original = repair.differentiable
    pool = repair.training.without_copies().sample(_MOST_ROWS, repair.seed)
    steering = repair.validation.labelled().sample(_MOST_ROWS, repair.seed)
    pools_validation = costs.volume is None  # a volume's threshold is set on the model's own scores of unseen rows
    pool = _pooled(steering, pool) if pools_validation else replace(pool, position=np.arange(len(pool)))
    change, out_of_fold = _cross_fitted(repair, pool, penalty)
    refitted = repair.predictor.with_model(original.moved(change))
    onward = path(replace(repair, predictor=refitted, training=pool, validation=pool, out_of_fold=out_of_fold))
    if onward.on_validation is None:
        return None

    steps = [each.model for each in onward.candidates if isinstance(each.model, Corrected)]
    vectors = [change[None]]
    if steps:
        assert isinstance(steps[0].directions, ParameterDirections)
        vectors.append(steps[0].directions.vectors)
    directions = ParameterDirections(np.vstack(vectors))
    whole_steps = [np.eye(len(directions.vectors), 1), *(np.vstack([[1.0], each.step]) for each in steps)]
    candidates = [Candidate(Corrected(original, directions, step), label="(refitted)") for step in whole_steps]
    found = Search(
        repair.predictor,
        [Candidate(original, original=True), *candidates],
        onward.costs,
        onward.settings | {"refitting_penalty": penalty},
        [*onward.notes, _NOTE],
    )

    on_validation = found.scores_on(repair.validation)
    if pools_validation:
        were_fitted = np.searchsorted(repair.validation.position, steering.position)
        on_validation[1:, were_fitted] = onward.on_validation[:, : len(steering)]
    return replace(found, on_validation=on_validation)


def _pooled(first: CodedRows, second: CodedRows) -> CodedRows:
    """Both sets of rows, with the body's features, their offsets and their clusters."""
    parts = (first, second)
    pool = replace(first.followed_by(second), X=np.vstack([np.asarray(part.X) for part in parts]))
    if first.offset is not None:
        pool = replace(pool, offset=np.concatenate([np.asarray(part.offset) for part in parts]))
    own, other = (np.arange(len(part)) if part.clusters is None else part.clusters for part in parts)
    return replace(pool, clusters=np.concatenate([own, other + own.max() + 1]))


def _cross_fitted(repair: Repair, pool: CodedRows, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of the folds' changes, and each row's score under the change that was fitted without it."""
    changes, out_of_fold = [], np.empty((len(pool), 1))
    for fold in split(pool, [1] * FOLDS, repair.seed):
        others = pool.take(np.setdiff1d(pool.position, fold.position))
        (change,) = _refits(repair, others, _fitting_weights(repair, others), [penalty])
        out_of_fold[fold.position] = _scores(repair, fold, change)
        changes.append(change)
    return np.mean(changes, axis=0), out_of_fold


def _scores(repair: Repair, rows: CodedRows, change: np.ndarray) -> np.ndarray:
    return rows.with_offset(repair.differentiable.moved(change).scores(repair.features(rows)))


def _clearly_better_penalty(repair: Repair) -> float | None:
    """Each model's loss is taken after its best rescaling and shift, which the path has no need to refit for."""
    validation = repair.validation.labelled().sample(_MOST_ROWS, repair.seed)
    if np.bincount(validation.y, minlength=2).min() < _FULL_CELL_ROWS:
        return None
    shares = validation.weights / validation.weights.sum()

    def losses(change: np.ndarray) -> np.ndarray:
        scores = _scores(repair, validation, change)
        slope, offset = calibration(scores[:, 0], validation.y, shares * len(shares))
        return validation.target.loss(slope * scores + offset, validation.y)

    before = losses(np.zeros(repair.differentiable.size))
    best, gains = None, np.zeros(len(before))
    training = repair.training.sample(_MOST_ROWS, repair.seed)
    for penalty, change in zip(PENALTIES, _refits(repair, training, training.weights, PENALTIES)):
        own_gains = before - losses(change)
        if best is not None and shares @ own_gains <= shares @ gains:
            break
        best, gains = penalty, own_gains
    error = np.sqrt(shares**2 @ (gains - shares @ gains) ** 2)
    return best if shares @ gains > max(CLEAR_GAIN * error, LEAST_GAIN * (shares @ before)) else None


def _refits(
    repair: Repair, rows: CodedRows, row_weights: np.ndarray, penalties: Sequence[float]
) -> Iterator[np.ndarray]:
    """Yield the change of the parameters under each of the penalties.

    A body's features are much alike, so the solver works along their principal axes, each on a scale of its own.
    """
    X, shares = np.asarray(rows.X, dtype=float), row_weights / row_weights.sum()
    scores = _scores(repair, rows, np.zeros(repair.differentiable.size))
    of_bias = _gradient_at(repair, np.zeros(X.shape[1]))
    has_bias = bool(of_bias.any())
    centre = shares @ X * has_bias
    spreads = np.sqrt(shares @ (X - centre) ** 2)
    spreads[spreads <= _LEAST_SPREAD * spreads.max()] = np.inf
    standardised = (X - centre) / spreads
    variances, axes = np.linalg.eigh(standardised.T * shares @ standardised)
    along_axes = np.column_stack([standardised @ axes, np.full(len(X), float(has_bias))])

    def penalised_loss(variables: np.ndarray, scales: np.ndarray, ridge: np.ndarray) -> tuple[float, np.ndarray]:
        weights = variables * scales
        moved = scores + (along_axes @ weights)[:, None]
        slopes, _ = loss_derivatives(rows.target, moved, rows.y)
        loss = shares @ rows.target.loss(moved, rows.y) + ridge @ weights**2 / 2
        return float(loss), scales * (shares * slopes[:, 0] @ along_axes + ridge * weights)

    for penalty in penalties:
        ridge = np.append(np.full(len(variances), penalty), 0.0)
        scales = 1 / np.sqrt(_USUAL_CURVATURE * np.append(variances, 1.0) + ridge)
        solution = scales * minimize(penalised_loss, np.zeros(len(scales)), (scales, ridge), "L-BFGS-B", jac=True).x
        weights = axes @ solution[:-1] / spreads
        # The gradient at a row of features has those features in the places of the weights that this head reads.
        of_weights = _gradient_at(repair, weights) - of_bias
        change = of_weights * (weights @ weights) / (of_weights @ of_weights or 1.0)
        yield change + of_bias * (solution[-1] - centre @ weights) / (of_bias @ of_bias or 1.0)


def _gradient_at(repair: Repair, features: np.ndarray) -> np.ndarray:
    """Of the score of one row, in the parameters."""
    (gradient,) = repair.differentiable.jacobian(features[None]).vjp(np.ones((1, 1, 1)))
    return np.asarray(gradient, dtype=float)


def _fitting_weights(repair: Repair, rows: CodedRows) -> np.ndarray:
    """For the worst group's accuracy, every cell has the same weight, as in DFR."""
    weights = rows.weights
    if any(each.constraint.criterion == "worst_group_accuracy" for each in repair.constraints):
        _, cell = np.unique(rows.groups.pattern * 2 + rows.y, return_inverse=True)
        sizes = np.bincount(cell)
        weights = weights / np.bincount(cell, weights)[cell] * np.minimum(sizes / _FULL_CELL_ROWS, 1)[cell]
    return weights
