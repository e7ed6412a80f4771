"""Regression trees in a form that belongs to no library."""

from typing import NamedTuple, TypeAlias

import numpy as np

_MONOTONE_SLACK = 1e-6
"""Leaves that a monotone constraint made equal may differ by float32's rounding."""
_TELLING_SPLITS = 10
"""This many splits all run one way by chance about twice in a thousand times."""


class Node(NamedTuple):
    """A tree's split. Rows go left if they are below the threshold, or among the categories."""

    feature: int
    threshold: float
    inclusive: bool
    """Rows on the threshold go left too."""
    categories: list[int] | None
    missing_left: bool
    left: "Node | float"
    right: "Node | float"


Tree: TypeAlias = Node | float
"""A split, or a leaf's value."""


def depth(tree: Tree) -> int:
    if not isinstance(tree, Node):
        return 0
    return 1 + max(depth(tree.left), depth(tree.right))


def evident_monotony(trees: list[Tree], features: int) -> list[int]:
    """For each feature, +1 or -1 if every split on it keeps all of one side's leaves above the other's, or else 0.

    A monotone constraint leaves exactly that trace. A few splits may show it by chance, so it counts
    only if some feature shows it in many.
    """
    splits, rising, falling = np.zeros((3, features), dtype=int)

    def count_splits(tree: Tree) -> tuple[float, float]:
        """Count the tree's splits, and return its lowest and highest leaves."""
        if not isinstance(tree, Node):
            return tree, tree
        left_low, left_high = count_splits(tree.left)
        right_low, right_high = count_splits(tree.right)
        splits[tree.feature] += 1
        if tree.categories is None:
            rising[tree.feature] += left_high <= right_low + _MONOTONE_SLACK
            falling[tree.feature] += right_high <= left_low + _MONOTONE_SLACK
        return min(left_low, right_low), max(left_high, right_high)

    for tree in trees:
        count_splits(tree)
    signs = (rising == splits).astype(int) - (falling == splits)
    if (splits[signs != 0] >= _TELLING_SPLITS).any():
        return signs.tolist()
    return [0] * features
