"""How far the smooth gap would fall if each training row were left out.

The smooth gap is Fair-IJ's surrogate, extended to many groups: the mean over pairs of the absolute
difference in mean probability, summed over label strata.
"""

import numpy as np
from scipy.special import expit

from fairfront.core.rates import quotient
from fairfront.errors import InputError
from fairfront.methods.curvature import Derivatives
from fairfront.methods.repair import Repair
from fairfront.methods.solvers import Inverse
from fairfront.models.base import Differentiable, chunks
from fairfront.models.boosters import Booster


def smooth_gap(repair: Repair) -> tuple[float, np.ndarray]:
    """The smooth gap on the validation rows, and its derivative in each row's logit."""
    cells, target = repair.validation.cells(repair.constraints), repair.predictor.target
    sums = cells.sums(expected := target.expected(repair.validation_scores))
    rates = quotient(sums)[0][: len(cells)]
    paired = cells.stratum[:, None] == cells.stratum
    count = paired.sum(axis=1)
    signs = (np.sign(rates[:, None] - rates) * paired).sum(axis=1) / (count * (count - 1) / 2)
    slopes = cells.by_row(cells.key_slopes(sums, np.pad(signs, (0, len(sums) - len(cells)))))
    return float(signs @ rates), slopes[:, 0] * target.curvature(expected)[:, 0, 0]


def influence_scores(repair: Repair) -> np.ndarray:
    _, slopes = smooth_gap(repair)
    if isinstance(repair.model, Booster):
        return _through_leaves(repair, slopes)
    if isinstance(repair.model, Differentiable):
        return through_parameters(repair, repair.inverse(repair.training), slopes)
    raise InputError(
        f"Influence needs the training loss, and that of {repair.model.describe()} is unknown. It works for torch "
        "modules, LogisticRegression, MLPClassifier, LightGBM and XGBoost."
    )


def through_parameters(repair: Repair, inverse: Inverse, slopes: np.ndarray) -> np.ndarray:
    """`-g_n . H^-1 grad M / N` for all rows n at once, as one Jacobian-vector product."""
    gradient = Derivatives(repair.model, repair.features(repair.validation)).vjp(slopes[None])
    curvature = inverse.curvature
    return -curvature.shares * curvature.slopes * curvature.training.jvp(inverse(gradient))[0]


def _through_leaves(repair: Repair, slopes: np.ndarray) -> np.ndarray:
    """Differentiate boosting with its splits held fixed, from the last tree back to the first.

    A leaf's value is `-rate * G / (H + l2)`. A row's weight moves it directly, and through the scores
    that earlier trees gave the leaf's rows.
    """
    booster, y = repair.model, repair.training.y
    values, start, l2, weights = booster.leaf_model(y, repair.training.weights)
    compact = np.min_scalar_type(max(map(len, values)))
    training, validation = (
        np.hstack(
            [booster.leaves(repair.predictor.reader(part)).T.astype(compact, order="C") for part in chunks(rows.X)]
        )
        for rows in (repair.training, repair.validation)
    )
    logits = np.full(len(y), start)
    for tree, leaf in zip(values, training):
        logits += tree[leaf]
    scores, downstream = np.zeros(len(y)), np.zeros(len(y))
    for tree, leaf, validation_leaf in zip(values[::-1], training[::-1], validation[::-1]):
        leaf = leaf.astype(np.intp)
        value = tree[leaf]
        logits -= value
        p = expit(logits)
        first, second = weights * (p - y), weights * p * (1 - p)
        G, H = np.bincount(leaf, first, len(tree)), np.bincount(leaf, second, len(tree)) + l2 + 1e-12
        # Model files do not keep the learning rate, but the leaves give it away.
        rate = -(tree @ G) / max(G @ (G / H), 1e-300)
        effect = (np.bincount(validation_leaf, slopes, len(tree)) + np.bincount(leaf, downstream, len(tree))) / H
        scores -= effect[leaf] * (rate * first + value * second)
        downstream -= effect[leaf] * second * (rate + value * (1 - 2 * p))
    if start:  # it started from the log-odds of the label
        p = expit(start)
        scores += (downstream.sum() + slopes.sum()) * weights * (y - p) / (weights.sum() * p * (1 - p))
    return scores
