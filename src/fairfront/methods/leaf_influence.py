"""Influence for boosters: the derivative of boosting in each row's weight, with the splits held fixed.

With `G` and `H` a leaf's summed derivatives, its value is `-rate * clip(shrink(G, l1) / (H + l2), limit)`.
A row's weight moves it directly, and through the scores that earlier trees gave the leaf's rows. The
derivative is taken from the last round back to the first, and is given only if this formula reproduces the
model's own leaves.
"""

from typing import NamedTuple

import numpy as np

from fairfront.core.target import Binary, Target
from fairfront.data.rows import CodedRows
from fairfront.errors import InputError
from fairfront.methods.repair import Repair
from fairfront.models.base import Reader, chunks
from fairfront.models.boosters import Booster, LeafModel

MOST_MISFIT = 0.01
"""How far the formula may be off the leaf values, as a share of their size. Float32 sums leave 1e-5, and influence is
off by about as much as the leaves are."""


class _LeafSlopes(NamedTuple):
    """One tree's leaves under the formula. Each array has the shape (leaves,)."""

    values: np.ndarray
    by_gradient: np.ndarray
    """The values' derivatives in `G`."""
    by_hessian: np.ndarray
    """Their derivatives in `H`."""


def influence_through_leaves(repair: Repair, booster: Booster, gap_slopes: np.ndarray) -> np.ndarray:
    """Return each training row's influence, from the gap's derivatives in the validation rows' scores."""
    if not booster.READINGS[booster.objective].newton:
        raise InputError(
            f"Influence cannot follow the objective {booster.objective!r}. It follows squared error, log loss, and "
            "the Poisson, gamma and Tweedie losses."
        )
    y = repair.training.y
    target = repair.predictor.target
    fit = booster.leaf_model(target, y, repair.training.weights)
    outputs = len(fit.start)
    gap_slopes = gap_slopes.reshape(len(gap_slopes), -1)
    training_leaves = _leaves(booster, fit, repair.predictor.reader, repair.training)
    validation_leaves = _leaves(booster, fit, repair.predictor.reader, repair.validation)

    scores = np.tile(fit.start, (len(y), 1))
    for tree, (values, leaf_of_row) in enumerate(zip(fit.values, training_leaves)):
        scores[:, tree % outputs] += values[leaf_of_row]

    influence = np.zeros(len(y))
    # The gap's derivatives in the training rows' scores, through the rounds after the present one.
    through_later_rounds = np.zeros(scores.shape)
    # Its derivatives in the first and second derivatives of each row's loss, in the present round.
    by_first = np.empty(scores.shape)
    by_second = np.empty(scores.shape)
    squared_misfit = squared_size = np.float64(0)

    rounds = np.arange(len(fit.values)).reshape(-1, outputs)
    for trees in rounds[::-1]:
        leaves = training_leaves[trees].astype(np.intp)
        scores -= np.column_stack([fit.values[tree][leaf_of_row] for tree, leaf_of_row in zip(trees, leaves)])
        first, second = fit.objective.derivatives(target, scores, y)

        for output, (tree, leaf_of_row) in enumerate(zip(trees, leaves)):
            values = fit.values[tree]
            G = np.bincount(leaf_of_row, fit.weights * first[:, output], len(values))
            H = np.bincount(leaf_of_row, fit.weights * second[:, output], len(values))
            implied = _leaf_slopes(fit, tree, G, H)
            squared_misfit += H @ (values - implied.values) ** 2
            squared_size += H @ values**2

            by_leaf_value = np.bincount(validation_leaves[tree], gap_slopes[:, output], len(values))
            by_leaf_value += np.bincount(leaf_of_row, through_later_rounds[:, output], len(values))
            by_first[:, output] = fit.weights * (by_leaf_value * implied.by_gradient)[leaf_of_row]
            by_second[:, output] = fit.weights * (by_leaf_value * implied.by_hessian)[leaf_of_row]

        influence += (by_first * first + by_second * second).sum(axis=1)
        through_later_rounds += fit.objective.pull(target, scores, y, by_first, by_second)

    if not squared_misfit <= MOST_MISFIT**2 * squared_size:  # NaN is refused too
        raise _misfit_error(fit, np.sqrt(squared_misfit / squared_size))
    by_start = through_later_rounds.sum(axis=0) + gap_slopes.sum(axis=0)
    return influence + _start_slopes(fit, target, y) @ by_start


def _leaves(booster: Booster, fit: LeafModel, reader: Reader, rows: CodedRows) -> np.ndarray:
    """Return the leaf of each row in each tree, in the narrowest integers that hold it. Shape (trees, rows)."""
    dtype = np.min_scalar_type(max(len(values) for values in fit.values))
    return np.hstack([booster.leaves(reader(chunk)).T.astype(dtype, order="C") for chunk in chunks(rows.X)])


def _leaf_slopes(fit: LeafModel, tree: int, G: np.ndarray, H: np.ndarray) -> _LeafSlopes:
    damped = H + fit.l2[tree] + 1e-12
    newton_step = -np.sign(G) * np.maximum(np.abs(G) - fit.l1, 0) / damped
    step = newton_step.clip(-fit.limit, fit.limit)
    # Model files do not keep the learning rate, but a regression of the leaves on the steps gives it.
    rate = (H * step) @ fit.values[tree] / max(H @ step**2, 1e-300)
    is_free = (step == newton_step) & (np.abs(G) >= fit.l1)  # neither clipped, nor held at zero by the l1 penalty
    by_gradient = -rate * is_free / damped
    return _LeafSlopes(rate * step, by_gradient, by_gradient * step)


def _start_slopes(fit: LeafModel, target: Target, y: np.ndarray) -> np.ndarray:
    """Return how the starting scores move with each row's weight. Shape (rows, outputs)."""
    if fit.start_weights is None:
        return np.zeros((len(y), len(fit.start)))
    shares = fit.start_weights / fit.start_weights.sum()
    labels = target.observed(y)
    mean = shares @ labels
    return _start_by_mean(fit, target, mean) * shares[:, None] * (labels - mean)


def _start_by_mean(fit: LeafModel, target: Target, mean: np.ndarray) -> np.ndarray | float:
    """Return the derivative of the starting scores in the labels' mean, from the way in which they follow from it."""
    is_link_of_mean = np.allclose(target.expected(fit.start), mean, rtol=1e-4)
    if isinstance(target, Binary):
        if is_link_of_mean:
            return 1 / (mean * (1 - mean))
        is_newton_step = np.allclose(fit.start, 4 * mean - 2, atol=1e-5)  # XGBoost may take one from zero
        return 4.0 if is_newton_step else 0.0
    if not is_link_of_mean:  # the start was given
        return 0.0
    is_logarithm = target.has_decisions or fit.objective.power
    return 1 / mean if is_logarithm else 1.0


def _misfit_error(fit: LeafModel, misfit: float) -> InputError:
    cause = ""
    if fit.unfollowed:
        cause = f"Influence cannot follow {' or '.join(fit.unfollowed)}: pass a copy fitted without. "
    return InputError(
        f"The booster's leaf values are {misfit:.0%} off those that boosting on these rows gives, so its influence "
        f"would be wrong. {cause}X, y and sample_weight must be those of its fit, with "
        "no init_score or base_margin. An XGBoost file does not keep its penalties: restore them with set_params."
    )
