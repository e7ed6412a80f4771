"""Refitting a network's last layer, where that is far from its best on these rows.

A pretrained classifier was fitted to other people's labels, and differences between groups do not show what it could
gain. So the layer is fitted again, under a penalty on its change that validation rows choose. If it is then clearly
better, a second path starts from it.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from fairfront.core.costs import calibration
from fairfront.data.rows import CodedRows
from fairfront.front.search import Candidate
from fairfront.methods.curvature import Curvature
from fairfront.methods.repair import Repair
from fairfront.models.base import TrainingLoss, loss_derivatives
from fairfront.models.corrections import Corrected, ParameterDirections

PENALTIES = (1e-1, 1e-2, 1e-3, 1e-4)
"""On the squared change of standardised weights, beside the mean log loss. The best falls as rows get more, and as
features get more alike."""
CLEAR_GAIN = 2.0
"""In standard errors of the validation rows' loss. A refit that gains nothing seldom shows so much."""
REFITTED_NOTE = (
    "The last layer does clearly better on validation rows once it is fitted to these labels. The points marked "
    '"(refitted)" start from that fit, and change more decisions than the others.'
)
_MOST_ROWS = 20_000
"""About twenty for each weight of a usual layer."""
_ITERATIONS = 150
"""Of L-BFGS for each penalty, from the solution for the one before."""
_FULL_CELL_ROWS = 30
"""A smaller cell, such as a rare mixture of memberships, gets a share in proportion to its rows."""
_LEAST_VARIANCE = 1e-8
"""As a share of the largest. A weight with less is a bias, or belongs to another head."""


def refitted_candidates(repair: Repair, path: Callable[[Repair], list[Candidate]]) -> list[Candidate]:
    """Return the refitted layer and the path from it, as corrections of the original; or nothing."""
    change = _clearly_better_change(repair)
    if change is None:
        return []
    original = repair.differentiable
    refitted = replace(repair, predictor=repair.predictor.with_model(original.moved(change)))
    onward = [each.model for each in path(refitted) if isinstance(each.model, Corrected)]

    vectors = change[None]
    if onward:
        assert isinstance(onward[0].directions, ParameterDirections)
        vectors = np.vstack([vectors, onward[0].directions.vectors])
    directions = ParameterDirections(vectors)
    steps = [np.eye(len(vectors), 1), *(np.vstack([[1.0], each.step]) for each in onward)]
    return [Candidate(Corrected(original, directions, step), label="(refitted)") for step in steps]


def _clearly_better_change(repair: Repair) -> np.ndarray | None:
    """Each model's loss is taken after its best rescaling and shift, which the first path has no need to refit for."""
    validation = repair.validation.labelled().sample(_MOST_ROWS, repair.seed)
    features, weights = repair.features(validation), _shares(repair, validation)

    def losses(change: np.ndarray) -> np.ndarray:
        scores = validation.with_offset(repair.differentiable.moved(change).scores(features))
        slope, offset = calibration(scores[:, 0], validation.y, weights * len(weights))
        return validation.target.loss(slope * scores + offset, validation.y)

    before = losses(np.zeros(repair.differentiable.size))
    best, gains = None, np.zeros(len(before))
    for change in _refits(repair):
        own_gains = before - losses(change)
        if best is not None and weights @ own_gains <= weights @ gains:
            break
        best, gains = change, own_gains
    error = np.sqrt(weights**2 @ (gains - weights @ gains) ** 2)
    return best if weights @ gains > CLEAR_GAIN * error else None


def _refits(repair: Repair) -> Iterator[np.ndarray]:
    """Yield the change of the parameters under each of the penalties."""
    rows = repair.training.sample(_MOST_ROWS, repair.seed)
    derivatives, shares = repair.derivatives(rows), _shares(repair, rows)
    variances, mean_squares = _feature_moments(repair, rows)
    # A bias has no variance, and so no penalty. A weight that this head does not read has no gradient, and stays.
    is_weight = variances > _LEAST_VARIANCE * variances.max()
    units = np.sqrt(np.where(is_weight, variances, np.where(mean_squares > 0, mean_squares, 1)))

    def penalised_loss(standardised: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
        scores = derivatives.scores + derivatives.jvp((standardised / units)[None])[0]
        slopes, _ = loss_derivatives(rows.target, scores, rows.y)
        (gradient,) = derivatives.vjp((shares[:, None] * slopes)[None])
        penalised = standardised * is_weight
        loss = shares @ rows.target.loss(scores, rows.y) + penalty / 2 * penalised @ penalised
        return float(loss), gradient / units + penalty * penalised

    solution = np.zeros(len(units))
    for penalty in PENALTIES:
        options = {"maxiter": _ITERATIONS}
        solution = minimize(penalised_loss, solution, (penalty,), "L-BFGS-B", jac=True, options=options).x
        yield solution / units


def _feature_moments(repair: Repair, rows: CodedRows) -> tuple[np.ndarray, np.ndarray]:
    """For each parameter, the variance and the mean square of the feature that it multiplies."""
    derivatives = repair.derivatives(rows)
    ones = np.ones((len(rows), 1))
    flat = TrainingLoss(lambda scores, y: (ones, ones[..., None]), ones[:, 0], 0.0)
    curvature = Curvature(derivatives, rows.y, flat, 0.0, len(rows), repair.seed)
    return curvature.probed_diagonal(centred=True), curvature.probed_diagonal(centred=False)


def _shares(repair: Repair, rows: CodedRows) -> np.ndarray:
    """Each row's share of the loss. For the worst group's accuracy, every cell has the same share, as in DFR."""
    weights = rows.weights
    if any(each.constraint.criterion == "worst_group_accuracy" for each in repair.constraints):
        _, cell = np.unique(rows.groups.pattern * 2 + rows.y, return_inverse=True)
        sizes = np.bincount(cell)
        weights = weights / np.bincount(cell, weights)[cell] * np.minimum(sizes / _FULL_CELL_ROWS, 1)[cell]
    return weights / weights.sum()
