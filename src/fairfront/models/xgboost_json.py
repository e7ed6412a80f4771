"""Reading and editing XGBoost's JSON format, in which a tree is a set of arrays with an entry for each node."""

import json

import numpy as np
import xgboost

from fairfront.core.types import Json
from fairfront.models.trees import Node, Tree

_KEPT_PARAMETERS = (
    "monotone_constraints",
    "interaction_constraints",
    "lambda",
    "alpha",
    "max_delta_step",
    "subsample",
    "max_depth",
)


def document_of(booster: xgboost.Booster) -> Json:
    return json.loads(booster.save_raw("json"))


def from_document(document: Json) -> xgboost.Booster:
    text = json.dumps(document, ensure_ascii=False)
    return xgboost.Booster(model_file=bytearray(text.encode()))


def tree_booster_of(learner: Json) -> Json:
    """The part of a document or a configuration that describes trees. Dart wraps it."""
    booster = learner["gradient_booster"]
    return booster.get("gbtree", booster)


def knows_training(config: Json) -> bool:
    """A booster that was read from a file lists no metrics, and has forgotten how it was trained."""
    return bool(config.get("metrics"))


def training_params(config: Json) -> Json:
    """From a learner's configuration, the parameters that corrections and influence need."""
    tree_params = tree_booster_of(config).get("tree_train_param", {})
    params = {key: tree_params.get(key, "") for key in _KEPT_PARAMETERS}
    params["scale_pos_weight"] = config["objective"].get("reg_loss_param", {}).get("scale_pos_weight", 1)
    params["given_start"] = knows_training(config) and config["learner_model_param"]["boost_from_average"] == "0"
    return params


def forest_of(learner: Json) -> Json:
    return tree_booster_of(learner)["model"]


def trees_of(booster: xgboost.Booster) -> list[Json]:
    return forest_of(document_of(booster)["learner"])["trees"]


def dart_weights(learner: Json) -> list[float] | None:
    """Each tree's weight, if the booster dropped trees. XGBoost 3.3 moved them into the forest."""
    return learner["gradient_booster"].get("weight_drop", forest_of(learner).get("weight_drop"))


def append_round(learner: Json, trees: list[Json]) -> None:
    """Add one tree for each output, in place."""
    forest = forest_of(learner)
    weights = dart_weights(learner)
    for output, tree in enumerate(trees):
        forest["trees"].append(tree | {"id": len(forest["trees"])})
        forest["tree_info"].append(output)
        if weights is not None:
            weights.append(1.0)
    forest["iteration_indptr"].append(len(forest["trees"]))
    forest["gbtree_model_param"]["num_trees"] = str(len(forest["trees"]))


def leaf_values(tree: Json) -> np.ndarray:
    """A value for each node, which is zero for a split. A leaf keeps its value where a split keeps its threshold."""
    values = np.where(_is_leaf(tree), tree["split_conditions"], 0)
    return values.astype(np.float32).astype(float)


def with_leaf_values(tree: Json, values: np.ndarray) -> Json:
    is_leaf = _is_leaf(tree)
    conditions = np.where(is_leaf, values, tree["split_conditions"])
    return tree | {"split_conditions": conditions.tolist(), "base_weights": (values * is_leaf).tolist()}


def _is_leaf(tree: Json) -> np.ndarray:
    return np.array(tree["left_children"]) < 0


def as_tree(tree: Json, leaves: np.ndarray, node: int = 0) -> Tree:
    """The part of the tree under a node, with these values in its leaves."""
    if tree["left_children"][node] < 0:
        return float(leaves[node])
    left = as_tree(tree, leaves, tree["left_children"][node])
    right = as_tree(tree, leaves, tree["right_children"][node])
    feature = tree["split_indices"][node]
    missing_left = bool(tree["default_left"][node])

    if tree["split_type"][node]:
        place = tree["categories_nodes"].index(node)
        start = tree["categories_segments"][place]
        listed = tree["categories"][start : start + tree["categories_sizes"][place]]
        # XGBoost sends the listed categories right, and a `Node` sends them left.
        return Node(feature, 0.0, False, listed, missing_left=not missing_left, left=right, right=left)

    # XGBoost compares in float32: everything that rounds to the threshold goes right.
    threshold = np.float32(tree["split_conditions"][node])
    next_below = np.nextafter(threshold, np.float32(-np.inf))
    edge = (float(threshold) + float(next_below)) / 2
    return Node(feature, edge, inclusive=False, categories=None, missing_left=missing_left, left=left, right=right)
