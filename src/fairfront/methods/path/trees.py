"""Directions as regression trees, for a model that is corrected by adding to its scores.

All directions share the trees. Each tree is grown on one mixture of the directions' residuals, and then every
direction's value is fitted in each of its leaves.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from fairfront.data.rows import CodedRows, Features, take
from fairfront.methods.path.directions import TINY, FittedDirections, Responses, split_in_half
from fairfront.methods.repair import Repair
from fairfront.models.base import Boostable, Node, TreeSettings
from fairfront.models.corrections import TreeDirections
from fairfront.progress import track


class _EnsembleSize(NamedTuple):
    """The trees that are grown on each half of the rows."""

    trees: int
    leaves: int
    rate: float


ONE_OUTCOME = _EnsembleSize(trees=11, leaves=15, rate=0.6)
"""Larger trees gain a binary decision under 0.02 points, and slow a default LightGBM by more than half."""
SEVERAL_OUTCOMES = _EnsembleSize(trees=18, leaves=40, rate=0.35)
FIRST_STAGE = _EnsembleSize(trees=30, leaves=31, rate=0.25)
SECOND_STAGE = _EnsembleSize(trees=24, leaves=63, rate=0.5)
"""Fairness at every cut-off takes two stages: `_predicted_contrasts`, and then their products with the factors."""
TOWARDS_LABELS = _EnsembleSize(trees=30, leaves=8, rate=0.12)
"""These trees only rank the rows that share a verdict, so they are small, and slow to memorise."""
_MOST_LABEL_ROWS = 50_000
"""Such small trees gain nothing from more."""
_LEAF_NUMBERS = 4
"""For each leaf that is asked for. A library may number its splits too, or fill whole levels of a deeper tree."""
RANDOM_PART = 0.7
"""The size of the random part of each tree's mixture, against 1 for the part that follows the model's gaps."""


def tree_directions(
    repair: Repair,
    model: Boostable,
    training: CodedRows,
    validation: CodedRows,
    responses: Responses,
    weights: np.ndarray,
) -> FittedDirections:
    """Regress the responses on each half of the training rows, and average the two halves' trees."""
    signs, barred = repair.tree_limits
    two_stages = responses.has_sure_factors and not signs
    if two_stages:
        size = SECOND_STAGE
    elif len(responses.gaps) == 1:
        size = ONE_OUTCOME
    else:
        size = SEVERAL_OUTCOMES
    settings = _tree_settings(size, weights, repair.seed)._replace(monotone=signs)

    table = responses.table
    mixtures = _mixtures(responses.gaps, size.trees, repair.seed)
    if signs:  # a negative step would turn a monotone tree round, so each sign is a direction
        table = np.hstack([table, -table])
        mixtures = np.dstack([mixtures, -mixtures]).clip(min=0)

    matrix = model.matrix(repair.features(training))
    readable = matrix if barred is None else model.blanked(matrix, barred)
    halves = split_in_half(training, repair.seed)
    on_training = np.ones((len(training), table.shape[1] + 1))  # the last column stays, as the intercept
    grown = []
    for half in track([0, 1], "Growing directions"):
        own = halves[half]
        features = take(readable, own)
        if two_stages:
            contrasts = _predicted_contrasts(model, features, responses.contrasts[own], weights[own], settings)
            residuals = contrasts[:, responses.source] * responses.factors[own]
            trees = _grow(model, features, residuals, weights[own], mixtures[half], _for_noiseless_rows(settings))
        else:
            trees = _grow(model, features, table[own], weights[own], mixtures[half], settings)
        other = halves[1 - half]
        on_training[other, :-1] = trees.sums(model, take(matrix, other))
        grown.append(trees)

    first, second = grown
    mean_values = np.vstack([first.values, second.values]) / 2
    directions = TreeDirections(first.ensembles + second.ensembles, mean_values, first.sizes + second.sizes)
    on_validation = directions.effects(model, repair.features(validation))
    return FittedDirections(directions, on_validation, on_training, {"trees": len(directions.sizes)})


def label_trees(repair: Repair, model: Boostable) -> TreeDirections:
    """One Newton step of a binary model's log-odds towards the training labels."""
    rows = repair.training.sample(_MOST_LABEL_ROWS, repair.seed)
    _, barred = repair.tree_limits
    features = repair.features(rows)
    matrix = model.matrix(features)
    chances = expit(model.scores(features))
    residuals = (rows.y[:, None] - chances) / (chances * (1 - chances))
    weights = rows.weights / rows.weights.mean()
    settings = _tree_settings(TOWARDS_LABELS, weights, repair.seed)
    readable = matrix if barred is None else model.blanked(matrix, barred)
    return _grow(model, readable, residuals, weights, np.ones((TOWARDS_LABELS.trees, 1)), settings)


def _tree_settings(size: _EnsembleSize, weights: np.ndarray, seed: int) -> TreeSettings:
    """On a small table, leaves may be smaller and are shrunk less, or nothing would be learnt."""
    least_leaf_rows = int(np.clip(len(weights) // 200, 5, 60))
    l2 = float(np.clip(weights.sum() / 120, 1, 150))
    return TreeSettings(size.leaves, size.rate, least_leaf_rows, l2, seed)


def _for_noiseless_rows(settings: TreeSettings) -> TreeSettings:
    """The second stage's responses are predictions, so there is no noise for smaller, freer leaves to fit."""
    return settings._replace(least_leaf_rows=settings.least_leaf_rows // 3 + 1, l2=settings.l2 / 15)


def _mixtures(gaps: np.ndarray, trees: int, seed: int) -> np.ndarray:
    """Return the mixture of directions that each tree is grown on. Shape (2 halves, trees, directions).

    The step that closes an outcome's gaps is about `-gaps`, so the mixtures are scattered around that.
    """
    closing_steps = -gaps / (np.sqrt(np.mean(gaps**2)) + TINY)
    random = np.random.default_rng(seed)
    scatter = RANDOM_PART * random.normal(size=(2, trees, gaps.shape[1]))
    return scatter + random.choice(closing_steps, (2, trees))


def _predicted_contrasts(
    model: Boostable, matrix: Features, contrasts: np.ndarray, weights: np.ndarray, settings: TreeSettings
) -> np.ndarray:
    """Return the contrasts as the features predict them, by trees that are then thrown away.

    A row's group is mostly noise, and a factor that depends on the score has none. Regressing the contrast once, and
    then multiplying, costs less than regressing each product.
    """
    count = contrasts.shape[1]
    each_in_turn = np.eye(count)[np.arange(FIRST_STAGE.trees) % count]
    residuals = contrasts.copy()
    settings = settings._replace(leaves=FIRST_STAGE.leaves, rate=FIRST_STAGE.rate)
    _grow(model, matrix, residuals, weights, each_in_turn, settings)
    return contrasts - residuals


def _grow(
    model: Boostable,
    matrix: Features,
    residuals: np.ndarray,
    weights: np.ndarray,
    mixtures: np.ndarray,
    settings: TreeSettings,
) -> TreeDirections:
    """Grow one tree for each mixture, and take its fit off `residuals`, of shape (rows, directions), in place."""
    growing = model.growing(matrix, weights, settings)
    signs = settings.monotone
    trees_a_turn = 1
    if residuals.shape[1] == 1:  # a lone direction needs no mixing, so the library boosts it in one go
        trees_a_turn = len(mixtures)
        mixtures = np.ones((1, 1))

    rows = len(weights)
    row_starts = np.arange(rows + 1)
    leaf_numbers = np.arange(_LEAF_NUMBERS * settings.leaves)
    tables: list[np.ndarray] = []
    for mixture in mixtures:
        for leaf_of_row in growing.add(residuals @ mixture, trees_a_turn).T:
            by_leaf = sparse.csc_array((weights, leaf_of_row, row_starts), (len(leaf_numbers), rows))
            leaf_weights = by_leaf.sum(axis=1) + settings.l2
            values = settings.rate * (by_leaf @ residuals) / leaf_weights[:, None]
            tables.append(values)
            if signs:
                numbered_trees = model.nodes(growing.finish(), [leaf_numbers] * len(tables))
                _make_monotone(numbered_trees[-1], values, leaf_weights, signs)
            residuals -= values.take(leaf_of_row, axis=0)

    ensemble = growing.finish()
    sizes = [len(leaves) for leaves in model.leaf_values(ensemble)]
    all_values = np.vstack([table[:size] for table, size in zip(tables, sizes)])
    return TreeDirections([ensemble], all_values, sizes)


def _make_monotone(tree: Node | float, values: np.ndarray, leaf_weights: np.ndarray, signs: tuple[int, ...]) -> None:
    """Clip `values` in place, so that a split on a monotone feature has one side's values all above the other's.

    `values` has the shape (leaves, directions), and the leaves of `tree` hold their own numbers.
    """
    if not isinstance(tree, Node):
        return

    def mean(leaves: list[int]) -> np.ndarray:
        return leaf_weights[leaves] @ values[leaves] / leaf_weights[leaves].sum()

    sign = signs[tree.feature]
    if sign:
        low = _leaves_under(tree.left if sign > 0 else tree.right)
        high = _leaves_under(tree.right if sign > 0 else tree.left)
        low_mean = mean(low)
        high_mean = mean(high)
        border = np.where(low_mean < high_mean, (low_mean + high_mean) / 2, mean(low + high))
        values[low] = np.minimum(values[low], border)
        values[high] = np.maximum(values[high], border)
    for child in (tree.left, tree.right):  # clipping to a mean keeps the values within the bounds set so far
        _make_monotone(child, values, leaf_weights, signs)


def _leaves_under(node: Node | float) -> list[int]:
    if isinstance(node, Node):
        return _leaves_under(node.left) + _leaves_under(node.right)
    return [int(node)]
