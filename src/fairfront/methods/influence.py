"""How far the smooth gap would fall if each training row were left out.

The smooth gap is Fair-IJ's surrogate, extended to many groups: the mean over pairs of the absolute
difference in mean probability, summed over label strata.
"""

import numpy as np

from fairfront.core.smooth_outcomes import Outcomes
from fairfront.data.rows import CodedRows
from fairfront.errors import InputError
from fairfront.methods.head import on_head
from fairfront.methods.leaf_influence import influence_through_leaves
from fairfront.methods.repair import Repair
from fairfront.methods.solvers import InverseCurvature
from fairfront.models.base import Differentiable
from fairfront.models.boosters import Booster


def smooth_gap(repair: Repair, rows: CodedRows, scores: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the smooth gap of these rows' scores, and its derivative in them, of shape (rows, outputs)."""
    cells = rows.cells(repair.constraints)
    predictor = repair.predictor
    outcomes = Outcomes.at(cells, predictor.target, predictor.decision, scores)
    soft, outcomes_by_scores = outcomes.soft(scores, rows.y)

    sums = cells.sums(soft)
    gap, coefficients = cells.pair_gap(sums)
    gap_by_outcomes = cells.by_row(cells.key_slopes(sums, coefficients))
    return gap, np.einsum("nm,nmk->nk", gap_by_outcomes, outcomes_by_scores)


def influence_scores(repair: Repair) -> np.ndarray:
    """Return each training row's influence on the validation rows' smooth gap. Shape (training rows,)."""
    repair = on_head(repair)
    model = repair.model
    _, gap_slopes = smooth_gap(repair, repair.validation, repair.validation_scores)
    if isinstance(model, Booster):
        return influence_through_leaves(repair, model, gap_slopes)
    if isinstance(model, Differentiable):
        return influence_through_parameters(repair, repair.inverse_curvature(), gap_slopes)
    raise InputError(
        f"Influence needs the training loss, and that of {model.describe()} is unknown. It works for torch "
        "modules, scikit-learn's linear models and perceptrons, LightGBM and XGBoost."
    )


def influence_through_parameters(repair: Repair, inverse: InverseCurvature, gap_slopes: np.ndarray) -> np.ndarray:
    """Return each training row's influence, from the gap's derivatives in the validation rows' scores."""
    gap_gradient = repair.derivatives(repair.validation).vjp(gap_slopes[None])
    return influence_on(gap_gradient, inverse)


def influence_on(gradient: np.ndarray, inverse: InverseCurvature) -> np.ndarray:
    """Return how far a measure `M` would fall without each training row, given its gradient of shape (1, parameters).

    That is `-g_n . H^-1 grad M / N`, which one Jacobian-vector product gives for all rows n at once.
    """
    curvature = inverse.curvature
    score_changes = curvature.training.jvp(inverse(gradient))[0]
    return -curvature.shares * (curvature.slopes * score_changes).sum(axis=1)
