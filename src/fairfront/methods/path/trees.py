"""Directions as regression trees, for a model that is corrected by adding to its scores.

All directions share the trees. Each tree is grown on one mixture of the directions' residuals, and then every
direction's value is fitted in each of its leaves.
"""

from typing import Any

import numpy as np
from scipy import sparse

from fairfront.data.rows import CodedRows, take
from fairfront.methods.path.directions import Fitted, Targets, split_in_half
from fairfront.methods.repair import Repair
from fairfront.models.base import Boostable, Node, TreeSettings
from fairfront.models.corrections import TreeDirections
from fairfront.progress import track

SIZES = {"one": (11, 15, 0.6), "several": (18, 40, 0.35), "contrasts": (30, 31, 0.25), "ranks": (24, 63, 0.5)}
"""Trees for each half of the rows, their leaves and their rate: for one outcome, for several, and the two stages for
every cut-off. Larger trees gain a binary decision under 0.02 points, and slow a default LightGBM by more than half."""
MIXED = 0.7
"""The random part of each tree's mixture, against the part that follows the model's gaps."""


def tree_directions(
    repair: Repair, training: CodedRows, validation: CodedRows, targets: Targets, weights: np.ndarray
) -> Fitted:
    model, seed, table, gaps = repair.model, repair.solving.seed, targets.table, targets.gaps
    smoothed = targets.by_rank and not model.monotone
    trees, leaves, rate = SIZES["ranks" if smoothed else "one" if len(gaps) == 1 else "several"]
    # On small tables, leaves may be smaller and are shrunk less, or nothing would be learnt.
    least_rows, l2 = int(np.clip(len(training) // 200, 5, 60)), float(np.clip(weights.sum() / 120, 1, 150))
    settings = TreeSettings(leaves, rate, least_rows, l2, seed)
    # A closing step is about -gaps, so the trees are grown on mixtures around that.
    closing, random = -gaps / (np.sqrt(np.mean(gaps**2)) + 1e-300), np.random.default_rng(seed)
    mixtures = MIXED * random.normal(size=(2, trees, table.shape[1])) + random.choice(closing, (2, trees))
    if model.monotone:  # a negative step would turn a monotone tree round, so each sign is a direction
        table, mixtures = np.hstack([table, -table]), np.dstack([mixtures, -mixtures]).clip(min=0)
    matrix = model.matrix(repair.features(training))
    readable = matrix if repair.barred is None else _blanked(matrix, repair.barred)
    halves, parts = split_in_half(training, seed), []
    on_training = np.ones((len(training), table.shape[1] + 1))
    for own, other, mixed in track(list(zip(halves, halves[::-1], mixtures)), "Growing directions"):
        features, residuals, used = take(readable, own), table[own], settings
        if smoothed:
            expected = _expected(model, features, targets.contrasts[own], weights[own], settings)
            residuals = expected[:, targets.source] * targets.factors[own]
            used = settings._replace(least_leaf_rows=least_rows // 3 + 1, l2=l2 / 15)  # there is no noise left to fit
        parts.append(_grown(model, features, residuals, weights[own], mixed, used))
        on_training[other, :-1] = parts[-1].sums(model, take(matrix, other))
    a, b = parts
    directions = TreeDirections(a.ensembles + b.ensembles, np.vstack([a.values, b.values]) / 2, a.sizes + b.sizes)
    on_validation = directions.effects(model, repair.features(validation))
    return Fitted(directions, on_validation, on_training, {"trees": len(directions.sizes)})


def _expected(model: Boostable, matrix: Any, contrasts: np.ndarray, weights: np.ndarray, settings: TreeSettings) -> Any:
    """The contrasts as the features predict them, by trees that are then thrown away.

    A row's group is mostly noise, and a factor that depends on the score is none. Regressing the first once, and
    then multiplying, costs less than regressing each product.
    """
    (trees, leaves, rate), residuals, count = SIZES["contrasts"], contrasts.copy(), contrasts.shape[1]
    in_turn = np.eye(count)[np.arange(trees) % count]
    _grown(model, matrix, residuals, weights, in_turn, settings._replace(leaves=leaves, rate=rate))
    return contrasts - residuals


def _grown(
    model: Boostable,
    matrix: Any,
    residuals: np.ndarray,
    weights: np.ndarray,
    mixtures: np.ndarray,
    settings: TreeSettings,
) -> TreeDirections:
    """One tree for each mixture, whose fit is taken off `residuals`. A lone direction is boosted in one go."""
    growing, signs = model.growing(matrix, weights, settings), model.monotone
    turns, trees = (np.ones((1, 1)), len(mixtures)) if residuals.shape[1] == 1 else (mixtures, 1)
    starts, tables = np.arange(len(weights) + 1), []
    for mixture in turns:
        for leaf in growing.add(residuals @ mixture, trees).T:
            by_leaf = sparse.csc_array((weights, leaf, starts), (2 * settings.leaves, len(leaf)))
            mass = by_leaf.sum(axis=1) + settings.l2
            tables.append(settings.rate * (by_leaf @ residuals) / mass[:, None])
            if signs:
                numbered = model.nodes(growing.finish(), [np.arange(len(mass))] * len(tables))
                _make_monotone(numbered[-1], tables[-1], mass, signs)
            residuals -= tables[-1].take(leaf, axis=0)
    ensemble = growing.finish()
    sizes = list(map(len, model.leaf_values(ensemble)))
    return TreeDirections([ensemble], np.vstack([table[:size] for table, size in zip(tables, sizes)]), sizes)


def _make_monotone(tree: Node | float, values: np.ndarray, mass: np.ndarray, signs: list[int]) -> None:
    """Clip each direction's values, so that a split on a monotone feature has one side's all above the other's.

    The leaves of `tree` hold their own numbers.
    """

    def under(node: Node | float) -> list[int]:
        return under(node.left) + under(node.right) if isinstance(node, Node) else [int(node)]

    if not isinstance(tree, Node):
        return
    if sign := signs[tree.feature]:
        low, high = map(under, (tree.left, tree.right)[::sign])
        below, above, pooled = (mass[side] @ values[side] / mass[side].sum() for side in (low, high, low + high))
        middle = np.where(below < above, (below + above) / 2, pooled)
        values[low], values[high] = np.minimum(values[low], middle), np.maximum(values[high], middle)
    for child in (tree.left, tree.right):  # clipping to a mean keeps them within the bounds set so far
        _make_monotone(child, values, mass, signs)


def _blanked(matrix: Any, barred: np.ndarray) -> Any:
    """Constant columns cannot be split on, and keep the others in their places."""
    if sparse.issparse(matrix):
        kept = sparse.csr_matrix(matrix @ sparse.diags_array((~barred).astype(float)))
        kept.eliminate_zeros()
        return kept
    return np.where(barred, 0, matrix)
