"""Influence for boosters: the derivative of boosting in each row's weight, with the splits held fixed.

With `G` and `H` a leaf's summed derivatives, its value is `-rate * clip(shrink(G, l1) / (H + l2), limit)`.
A row's weight moves it directly, and through the scores that earlier trees gave the leaf's rows. The
derivative is taken from the last round back to the first, and is given only if this formula reproduces the
model's own leaves.
"""

import numpy as np

from fairfront.core.target import Binary, Categorical, Target
from fairfront.errors import InputError
from fairfront.methods.repair import Repair
from fairfront.models.base import chunks
from fairfront.models.boosters import LeafModel

MOST_MISFIT = 0.01
"""Of the leaf values, as a share of their size. Float32 sums leave 1e-5, and influence is off by about as much."""


def through_leaves(repair: Repair, slopes: np.ndarray) -> np.ndarray:
    """`slopes` are the gap's derivatives in the validation rows' scores."""
    booster, y, target = repair.model, repair.training.y, repair.predictor.target
    if not booster.READINGS[booster.objective].newton:
        raise InputError(
            f"Influence cannot follow the objective {booster.objective!r}. It follows squared error, log loss, and "
            "the Poisson, gamma and Tweedie losses."
        )
    fit: LeafModel = booster.leaf_model(target, y, repair.training.weights)
    slopes, outputs = slopes.reshape(len(slopes), -1), len(fit.start)
    compact = np.min_scalar_type(max(map(len, fit.values)))
    training, validation = (
        np.hstack(
            [booster.leaves(repair.predictor.reader(part)).T.astype(compact, order="C") for part in chunks(rows.X)]
        )
        for rows in (repair.training, repair.validation)
    )
    scores = np.tile(fit.start, (len(y), 1))
    for tree, (values, leaf) in enumerate(zip(fit.values, training)):
        scores[:, tree % outputs] += values[leaf]
    influence, downstream, misfit = np.zeros(len(y)), np.zeros(scores.shape), np.zeros(2)
    on_first, on_second = np.empty(scores.shape), np.empty(scores.shape)
    for trees in np.arange(len(fit.values)).reshape(-1, outputs)[::-1]:
        leaves = training[trees].astype(np.intp)
        scores -= np.column_stack([fit.values[tree][leaf] for tree, leaf in zip(trees, leaves)])
        first, second = fit.objective.derivatives(target, scores, y)
        for output, (tree, leaf) in enumerate(zip(trees, leaves)):
            values = fit.values[tree]
            G, H = (np.bincount(leaf, fit.weights * part[:, output], len(values)) for part in (first, second))
            by_G, by_H, implied = _leaf_slopes(fit, tree, G, H)
            misfit += H @ (values - implied) ** 2, H @ values**2
            effect = np.bincount(validation[tree], slopes[:, output], len(values))
            effect += np.bincount(leaf, downstream[:, output], len(values))
            on_first[:, output] = fit.weights * (effect * by_G)[leaf]
            on_second[:, output] = fit.weights * (effect * by_H)[leaf]
        influence += (on_first * first + on_second * second).sum(axis=1)
        downstream += fit.objective.pull(target, scores, y, on_first, on_second)
    if not misfit[0] <= MOST_MISFIT**2 * misfit[1]:
        raise _refusal(fit, np.sqrt(misfit[0] / misfit[1]))
    return influence + _start_slopes(fit, target, y) @ (downstream.sum(axis=0) + slopes.sum(axis=0))


def _leaf_slopes(fit: LeafModel, tree: int, G: np.ndarray, H: np.ndarray) -> tuple[np.ndarray, ...]:
    """The derivatives of a tree's leaf values in `G` and in `H`, and the values that the formula implies."""
    damped = H + fit.l2[tree] + 1e-12
    newton = -np.sign(G) * np.maximum(np.abs(G) - fit.l1, 0) / damped
    step = newton.clip(-fit.limit, fit.limit)
    # Model files do not keep the learning rate, but the leaves give it away.
    rate = (H * step) @ fit.values[tree] / max(H @ step**2, 1e-300)
    by_G = -rate * ((step == newton) & (np.abs(G) >= fit.l1)) / damped
    return by_G, by_G * step, rate * step


def _start_slopes(fit: LeafModel, target: Target, y: np.ndarray) -> np.ndarray:
    """Rows by outputs: how the starting scores move with each row's weight."""
    if fit.start_weights is None:
        return np.zeros((len(y), len(fit.start)))
    shares = fit.start_weights / fit.start_weights.sum()
    mean = shares @ target.observed(y)
    if np.allclose(target.expected(fit.start), mean, rtol=1e-4):
        link = mean * (1 - mean) if isinstance(target, Binary) else mean
        slope = 1 / link if isinstance(target, Categorical) or fit.objective.power else 1.0
    else:  # XGBoost may take one Newton step from zero; any other start was given
        slope = 4.0 * (isinstance(target, Binary) and np.allclose(fit.start, 4 * mean - 2, atol=1e-5))
    return slope * shares[:, None] * (target.observed(y) - mean)


def _refusal(fit: LeafModel, misfit: float) -> InputError:
    settings = f"Influence cannot follow {' or '.join(fit.unfollowed)}: pass a copy fitted without. "
    return InputError(
        f"The booster's leaf values are {misfit:.0%} off those that boosting on these rows gives, so its influence "
        f"would be wrong. {settings if fit.unfollowed else ''}X, y and sample_weight must be those of its fit, with "
        "no init_score or base_margin. An XGBoost file does not keep its penalties: restore them with set_params."
    )
