"""How far the smooth gap would fall if each training row were left out.

The smooth gap is Fair-IJ's surrogate, extended to many groups: the mean over pairs of the absolute
difference in mean probability, summed over label strata.
"""

import numpy as np

from fairfront.core.outcomes import Outcomes
from fairfront.data.rows import CodedRows
from fairfront.errors import InputError
from fairfront.methods.curvature import Derivatives
from fairfront.methods.head import on_head
from fairfront.methods.leaf_influence import through_leaves
from fairfront.methods.repair import Repair
from fairfront.methods.solvers import Inverse
from fairfront.models.base import Differentiable
from fairfront.models.boosters import Booster


def smooth_gap(repair: Repair, rows: CodedRows, scores: np.ndarray) -> tuple[float, np.ndarray]:
    """The smooth gap of these rows' scores, and its derivative in them."""
    cells, predictor = rows.cells(repair.constraints), repair.predictor
    outcomes, slopes = Outcomes.at(cells, predictor.target, predictor.decision, scores).soft(scores, rows.y)
    gap, coefficients = cells.pair_gap(sums := cells.sums(outcomes))
    return gap, np.einsum("nm,nmk->nk", cells.by_row(cells.key_slopes(sums, coefficients)), slopes)


def influence_scores(repair: Repair) -> np.ndarray:
    repair = on_head(repair)
    _, slopes = smooth_gap(repair, repair.validation, repair.validation_scores)
    if isinstance(repair.model, Booster):
        return through_leaves(repair, slopes)
    if isinstance(repair.model, Differentiable):
        return through_parameters(repair, repair.inverse(), slopes)
    raise InputError(
        f"Influence needs the training loss, and that of {repair.model.describe()} is unknown. It works for torch "
        "modules, scikit-learn's linear models and perceptrons, LightGBM and XGBoost."
    )


def through_parameters(repair: Repair, inverse: Inverse, slopes: np.ndarray) -> np.ndarray:
    """From the gap's slopes in the validation rows' scores."""
    return falls(inverse, Derivatives(repair.model, repair.features(repair.validation)).vjp(slopes[None]))


def falls(inverse: Inverse, gradient: np.ndarray) -> np.ndarray:
    """`-g_n . H^-1 grad M / N` for all rows n at once, as one Jacobian-vector product."""
    curvature = inverse.curvature
    return -curvature.shares * (curvature.slopes * curvature.training.jvp(inverse(gradient))[0]).sum(axis=1)
