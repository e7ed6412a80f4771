"""Directions as regression trees, for a model that is corrected by adding to its scores.

All directions share the trees. Each tree is grown on one mixture of the directions' residuals, and then every
direction's value is fitted in each of its leaves.
"""

from typing import Any

import numpy as np
from scipy import sparse

from fairfront.data.rows import Rows, take
from fairfront.methods.path.directions import Fitted, split_in_half
from fairfront.methods.repair import Repair
from fairfront.models.base import Boostable, Node, TreeSettings
from fairfront.models.corrections import TreeDirections
from fairfront.progress import track

FEW_DIRECTIONS = 2
SIZES = {"few": (12, 15, 0.5), "many": (18, 40, 0.35)}
"""Trees for each half of the rows, their leaves and their rate. Two groups gain nothing from larger trees, and
with more trees a default LightGBM would predict half as slowly again."""
MIXED = 0.7
"""The random part of each tree's mixture, against the part that follows the model's gaps."""


def tree_directions(
    repair: Repair, training: Rows, validation: Rows, targets: np.ndarray, weights: np.ndarray, gaps: np.ndarray
) -> Fitted:
    """`targets` and `gaps` are those of `direction_targets`."""
    model, seed = repair.model, repair.solving.seed
    trees, leaves, rate = SIZES["few" if targets.shape[1] <= FEW_DIRECTIONS and len(gaps) == 1 else "many"]
    # On small tables, leaves may be smaller and are shrunk less, or nothing would be learnt.
    least_rows, l2 = int(np.clip(len(training) // 200, 5, 60)), float(np.clip(weights.sum() / 120, 1, 150))
    settings = TreeSettings(leaves, rate, least_rows, l2, seed)
    # A closing step is about -gaps, so the trees are grown on mixtures around that.
    closing, random = -gaps / (np.sqrt(np.mean(gaps**2)) + 1e-300), np.random.default_rng(seed)
    mixtures = MIXED * random.normal(size=(2, trees, targets.shape[1])) + random.choice(closing, (2, trees))
    if model.monotone:  # a negative step would turn a monotone tree round, so each sign is a direction
        targets, mixtures = np.hstack([targets, -targets]), np.dstack([mixtures, -mixtures]).clip(min=0)
    matrix = model.matrix(repair.features(training))
    readable = matrix if repair.barred is None else _blanked(matrix, repair.barred)
    halves, parts = split_in_half(training, seed), []
    on_training = np.ones((len(training), targets.shape[1] + 1))
    for own, other, mixed in track(list(zip(halves, halves[::-1], mixtures)), "Growing directions"):
        parts.append(_grown(model, take(readable, own), targets[own], weights[own], mixed, settings))
        on_training[other, :-1] = parts[-1].sums(model, take(matrix, other))
    a, b = parts
    directions = TreeDirections(a.ensembles + b.ensembles, np.vstack([a.values, b.values]) / 2, a.sizes + b.sizes)
    on_validation = directions.effects(model, repair.features(validation))
    return Fitted(directions, on_validation, on_training, {"trees": len(directions.sizes)})


def _grown(
    model: Boostable,
    matrix: Any,
    residuals: np.ndarray,
    weights: np.ndarray,
    mixtures: np.ndarray,
    settings: TreeSettings,
) -> TreeDirections:
    """One tree for each mixture. A lone direction has nothing to mix, and the library boosts it in one go."""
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
