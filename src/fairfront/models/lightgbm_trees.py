"""Corrections that are LightGBM's trees, for its own models and for black boxes."""

import lightgbm
import numpy as np

from fairfront.core.types import Json
from fairfront.data.rows import Matrix
from fairfront.errors import InputError
from fairfront.io.records import File
from fairfront.models.base import Growing, TreeSettings
from fairfront.models.boosters import squared_error
from fairfront.models.lightgbm_text import (
    from_text,
    numbers,
    tree_texts,
    with_numbers,
    with_rounded_ranges,
    with_tree_texts,
)
from fairfront.models.trees import Node, Tree

_THRESHOLD_SHIFT = 2e-6
"""A share of a threshold that is some tens of float32's steps."""
_LARGEST_SHIFTED = 1e5
"""Larger thresholds stay where they are, lest they pass an integer."""


class LightGBMTrees:
    """The methods of `Boostable` that need only the correction's own trees."""

    def leaves_in(self, ensemble: lightgbm.Booster, matrix: Matrix) -> np.ndarray:
        return ensemble.predict(matrix, pred_leaf=True).reshape(matrix.shape[0], -1)

    def leaf_values(self, ensemble: lightgbm.Booster) -> list[np.ndarray]:
        return [numbers(tree, "leaf_value") for tree in tree_texts(ensemble.model_to_string())]

    def nodes(self, ensemble: lightgbm.Booster, values: list[np.ndarray]) -> list[Tree]:
        trees = ensemble.dump_model()["tree_info"]
        return [_as_tree(tree["tree_structure"], leaves) for tree, leaves in zip(trees, values)]

    @staticmethod
    def ensemble_file(ensemble: lightgbm.Booster) -> File:
        return File(with_rounded_ranges(ensemble.model_to_string()).encode(), ".txt")

    @staticmethod
    def ensemble_from(file: File) -> lightgbm.Booster:
        return from_text(file.data.decode())


def _as_tree(node: Json, leaves: np.ndarray) -> Tree:
    """A node of `dump_model`, with these values in its leaves."""
    if "leaf_coeff" in node or node.get("missing_type") == "Zero":
        raise InputError("Linear trees and zero_as_missing have no ONNX form. Export the .txt file.")
    if "leaf_value" in node:
        return float(leaves[node.get("leaf_index", 0)])
    left = _as_tree(node["left_child"], leaves)
    right = _as_tree(node["right_child"], leaves)
    feature = node["split_feature"]
    threshold = node["threshold"]
    if node["decision_type"] == "==":
        categories = [int(code) for code in str(threshold).split("||")]
        return Node(feature, 0.0, inclusive=False, categories=categories, missing_left=False, left=left, right=right)
    # A feature that had no missing values in training reads one as zero.
    missing_left = node["default_left"] if node["missing_type"] == "NaN" else threshold >= 0
    return Node(feature, threshold, inclusive=True, categories=None, missing_left=missing_left, left=left, right=right)


def growing(
    matrix: Matrix, weights: np.ndarray, settings: TreeSettings, categorical: list[int], constraints: Json
) -> Growing:
    """An empty ensemble on these rows. `constraints` are LightGBM's parameters, of which empty ones are left out."""
    rows = len(weights)
    params = {key: value for key, value in constraints.items() if value}
    params |= {
        "monotone_constraints": list(settings.monotone) or None,
        "objective": "l2",
        "num_leaves": settings.leaves,
        "learning_rate": settings.rate,
        "min_data_in_leaf": settings.least_leaf_rows,
        "min_data_per_group": 2 * settings.least_leaf_rows,
        "lambda_l2": settings.l2,
        "cat_l2": settings.l2,
        "cat_smooth": settings.least_leaf_rows / 2,
        "seed": settings.seed,
        "deterministic": True,
        "force_col_wise": True,
        "feature_pre_filter": False,
        "verbose": -1,
    }
    data = lightgbm.Dataset(matrix, np.zeros(rows), categorical_feature=categorical, params=params)
    booster = lightgbm.Booster(params, data)
    some_feature_varies = any(data.feature_num_bin(feature) for feature in range(matrix.shape[1]))

    def add(target: np.ndarray, trees: int) -> np.ndarray:
        first = booster.num_trees()
        # Where no feature varies, a custom objective raises an error.
        objective = squared_error(target, weights) if some_feature_varies else None
        for _ in range(trees):
            booster.update(fobj=objective)
        if booster.num_trees() == first:  # no split gains anything
            return np.zeros((rows, 0), dtype=int)
        return booster.predict(matrix, start_iteration=first, pred_leaf=True).reshape(rows, -1)

    def finish() -> lightgbm.Booster:
        text = booster.model_to_string()
        trees = [_with_shifted_thresholds(tree) for tree in tree_texts(text)]
        return from_text(with_tree_texts(text, trees))

    return Growing(add, finish)


def _with_shifted_thresholds(tree: str) -> str:
    """The tree with its thresholds moved slightly.

    A threshold lies midway between two values of the rows that grew it. With rounded data, other rows lie exactly
    there, and would change sides when ONNX reads them as float32.
    """
    thresholds = numbers(tree, "threshold")
    is_numeric = numbers(tree, "decision_type") % 2 == 0
    is_shifted = is_numeric & (np.abs(thresholds) < _LARGEST_SHIFTED)
    return with_numbers(tree, "threshold", np.where(is_shifted, thresholds * (1 + _THRESHOLD_SHIFT), thresholds))
