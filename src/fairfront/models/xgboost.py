"""XGBoost models. Corrections are spliced into the model's own JSON format."""

import copy
import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from scipy.special import expit, logit, softmax

from fairfront.core.decision import FLOAT32_ROUNDING
from fairfront.core.target import Target
from fairfront.errors import InputError
from fairfront.io.records import File
from fairfront.models.base import Growing, Node, TreeSettings
from fairfront.models.boosters import Booster, LeafModel, evident_monotony, squared_error
from fairfront.models.objectives import BINARY, LOGGED, MULTICLASS, ROBUST, SQUARED, Objective
from fairfront.models.pipelines import gives_sparse
from fairfront.models.scikit import estimator_from, estimator_record

_KEPT_PARAMETERS = (
    "monotone_constraints",
    "interaction_constraints",
    "lambda",
    "alpha",
    "max_delta_step",
    "subsample",
    "max_depth",
)


@dataclass(frozen=True, eq=False)
class XGBoost(Booster):
    kind = "xgboost"
    READINGS = (
        {"binary:logistic": BINARY, "reg:logistic": BINARY, "reg:squarederror": SQUARED}
        | dict.fromkeys(["multi:softprob", "multi:softmax"], MULTICLASS)
        | dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie"], LOGGED)
        | {f"reg:{name}error": ROBUST for name in ("squaredlog", "pseudohuber", "absolute", "quantile")}
    )
    booster: xgboost.Booster
    estimator: Any
    params: dict[str, Any]
    """The training parameters that corrections and influence need. A model file does not hold them."""
    coded: dict[int, list[Any]] | None = None

    @classmethod
    def of(cls, model: Any) -> "XGBoost":
        shell = None
        if not isinstance(model, xgboost.Booster):
            shell, model = copy.copy(model), model.get_booster()
            del shell._Booster
        learner = json.loads(model.save_config())["learner"]
        growth = learner["gradient_booster"].get("gbtree", learner["gradient_booster"]).get("tree_train_param", {})
        params = {key: growth.get(key, "") for key in _KEPT_PARAMETERS}
        params["scale_pos_weight"] = learner["objective"].get("reg_loss_param", {}).get("scale_pos_weight", 1)
        # A booster that was read from a file lists no metrics, and has forgotten how it was trained.
        remembers = bool(learner.get("metrics"))
        params["given_start"] = remembers and learner["learner_model_param"]["boost_from_average"] == "0"
        best = model.attr("best_iteration") if learner["gradient_booster"]["name"] != "gblinear" else None
        document = _document(model if best is None else model[: int(best) + 1])
        document["learner"]["attributes"] = {}
        adapter = cls(_booster(document), copy.deepcopy(shell), params)
        if not remembers and adapter.takes_trees:
            trees = [tree for own in adapter.trees()[0] for tree in own]
            params["max_depth"] = max(1, *map(_depth, trees))
            if not adapter.monotone:
                params["monotone_constraints"] = (
                    f"({','.join(map(str, evident_monotony(trees, model.num_features())))})"
                )
        return adapter

    @cached_property
    def _learner(self) -> dict[str, Any]:
        return _document(self.booster)["learner"]

    @property
    def objective(self) -> str:
        return self._learner["objective"]["name"]

    @property
    def fitted_rows(self) -> int | None:
        """Before the first tree, every row has the curvature of the base score."""
        trees = self._learner["gradient_booster"].get("model", {}).get("trees")
        known = self.takes_trees and self.READINGS[self.objective] in (BINARY, MULTICLASS, SQUARED)
        if not trees or not known or float(self.params["scale_pos_weight"]) != 1:
            return None
        p = softmax(self._start)[0] if self.task == "multiclass" else expit(self._start[0])
        each = 1.0 if self.task == "regression" else self._loss.caution * p * (1 - p)
        return round(trees[0]["sum_hessian"][0] / each / (getattr(self.estimator, "subsample", None) or 1.0))

    @property
    def takes_trees(self) -> bool:
        """Its linear booster has none, and a leaf that holds a vector is another kind."""
        sizes = self._learner["learner_model_param"]
        if self._learner["gradient_booster"]["name"] == "gblinear" or sizes["num_target"] != "1":
            return False
        vectors = any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in _forest(self._learner)["trees"])
        return self.objective in self.READINGS and sizes["num_class"] != "2" and not vectors

    @property
    def monotone(self) -> list[int]:
        signs = [int(sign) for sign in self.params["monotone_constraints"].strip("()").split(",") if sign.strip()]
        return signs if any(signs) else []

    @property
    def classes(self) -> list[Any] | None:
        return None  # it is fitted on 0, 1 and so on, whatever the labels are called

    @property
    def missing(self) -> float:
        """The value that stands for a gap."""
        return getattr(self.estimator, "missing", np.nan)

    @property
    def rounding(self) -> float:
        return FLOAT32_ROUNDING

    def gap_marker(self, reader: Any) -> float:
        """To XGBoost, the cells that a sparse matrix leaves out are missing."""
        return 0.0 if gives_sparse(reader) else self.missing

    def input_names(self, columns: list[Any]) -> list[Any]:
        spelled = {str(column): column for column in columns}
        return [spelled.get(name, name) for name in self.booster.feature_names or spelled]

    def categories(self, features: pd.DataFrame) -> dict[int, list[Any]]:
        """XGBoost garbles the names that it stores if any is not ASCII. The table's own are then used."""
        stored, coded = self.booster.get_categories(export_to_arrow=True), {}
        known = [None] * features.shape[1] if stored.empty() else [values for _, values in stored.to_arrow()]
        for place, (values, (_, column)) in enumerate(zip(known, features.items())):
            if values is not None and (
                values.type != "string" or b"".join(values.view("binary").to_pylist()).isascii()
            ):
                coded[place] = values.to_pylist()
            elif values is not None or isinstance(column.dtype, pd.CategoricalDtype):
                coded[place] = column.astype("category").cat.categories.tolist()
        return coded

    def _data(self, matrix: Any, **columns: Any) -> xgboost.DMatrix:
        types = self.booster.feature_types
        return xgboost.DMatrix(matrix, missing=self.missing, feature_types=types, enable_categorical=True, **columns)

    def scores(self, features: Any) -> np.ndarray:
        options: Any = {"predict_type": "margin", "missing": self.missing, "validate_features": False}
        return (
            self.booster.inplace_predict(self.matrix(features), **options).reshape(features.shape[0], -1).astype(float)
        )

    def contributions(self, features: Any) -> np.ndarray:
        parts = self.booster.predict(self._data(self.matrix(features)), pred_contribs=True, validate_features=False)
        return parts.reshape(features.shape[0], -1, features.shape[1] + 1)[..., :-1].astype(float)

    def ask(self, native: Any, features: Any, target: Target) -> np.ndarray:
        if not isinstance(native, xgboost.Booster):
            return super().ask(native, features, target)
        best, labels_only = native.attr("best_iteration"), self.objective == "multi:softmax"
        data = xgboost.DMatrix(features, missing=self.missing, enable_categorical=True)
        rounds = 0, 0 if best is None else int(best) + 1
        answers = native.predict(data, output_margin=labels_only, iteration_range=rounds, validate_features=False)
        return target.expected(answers) if labels_only else answers

    def growing(self, matrix: Any, weights: np.ndarray, settings: TreeSettings) -> Growing:
        params = {
            "objective": "reg:squarederror",
            "base_score": 0.0,
            "grow_policy": "lossguide",
            "max_depth": self.params["max_depth"],
            "max_leaves": settings.leaves,
            "eta": settings.rate,
            "min_child_weight": settings.least_leaf_rows * weights.mean(),
            "lambda": settings.l2,
            "seed": settings.seed,
        }
        if self.monotone:
            params["monotone_constraints"] = self.params["monotone_constraints"]
        if self.params["interaction_constraints"]:
            params["interaction_constraints"] = self.params["interaction_constraints"]
        data = self._data(matrix)
        booster = xgboost.Booster(params, [data])

        def add(target: np.ndarray, trees: int) -> np.ndarray:
            first, objective = booster.num_boosted_rounds(), squared_error(target, weights)
            for number in range(first, first + trees):
                booster.update(data, number, objective)
            return _leaves(booster[first:], data)

        return Growing(add, booster.copy)

    def leaves_in(self, ensemble: Any, matrix: Any) -> np.ndarray:
        return _leaves(ensemble, self._data(matrix))

    def leaf_values(self, ensemble: Any) -> list[np.ndarray]:
        """A leaf's number is its place among all nodes."""
        values = (np.where(np.array(t["left_children"]) < 0, t["split_conditions"], 0) for t in _trees(ensemble))
        return [leaves.astype(np.float32).astype(float) for leaves in values]

    def with_trees(self, ensembles: list[Any], values: list[np.ndarray]) -> "XGBoost":
        document = _document(self.booster)
        model = _forest(document["learner"])
        for tree, leaves in zip((tree for ensemble in ensembles for tree in _trees(ensemble)), values):
            for output, own in enumerate(leaves.T):
                model["trees"].append(_with_values(tree, own) | {"id": len(model["trees"])})
                model["tree_info"].append(output)
                document["learner"]["gradient_booster"].get("weight_drop", []).append(1.0)
            model["iteration_indptr"].append(len(model["trees"]))
        model["gbtree_model_param"]["num_trees"] = str(len(model["trees"]))
        return replace(self, booster=_booster(document))

    @property
    def _start(self) -> np.ndarray:
        """The base score is kept as a prediction, except for several classes."""
        sizes = self._learner["learner_model_param"]
        base = np.array(sizes["base_score"].strip("[]").split(","), np.float32).astype(float)
        start = logit(base) if self.task == "binary" else np.log(base) if self.log_link else base
        return np.resize(start, max(int(sizes["num_class"]), 1))

    @property
    def _loss(self) -> Objective:
        own = self._learner["objective"]
        if self.objective == "count:poisson":
            return Objective(1.0, np.exp(float(own["poisson_regression_param"]["max_delta_step"])))
        if self.objective == "reg:tweedie":
            return Objective(float(own["tweedie_regression_param"]["tweedie_variance_power"]))
        return Objective(2.0) if self.objective == "reg:gamma" else Objective(caution=1 + (self.task == "multiclass"))

    def leaf_model(self, target: Target, y: np.ndarray, weights: np.ndarray) -> LeafModel:
        forest, params = _forest(self._learner), self.params
        is_dart = "weight_drop" in self._learner["gradient_booster"]
        if is_dart or forest["gbtree_model_param"]["num_parallel_tree"] != "1":
            raise InputError("Influence needs plain gradient boosting: no dart, and one tree a round.")
        values = self.leaf_values(self.booster)
        weights = weights * np.where(y == 1, float(params["scale_pos_weight"]), 1)
        averaged = None if params["given_start"] else weights
        used = {"subsample": float(params["subsample"]) < 1, "monotone_constraints": self.monotone}
        l2, limit = [float(params["lambda"])] * len(values), float(params["max_delta_step"]) or np.inf
        penalties = float(params["alpha"]), l2, limit, [name for name in used if used[name]]
        return LeafModel(values, self._loss, weights, self._start, averaged, *penalties)

    def nodes(self, ensemble: Any, values: list[np.ndarray]) -> list[Node | float]:
        def convert(tree: dict[str, Any], node: int, leaves: np.ndarray) -> Node | float:
            if tree["left_children"][node] < 0:
                return float(leaves[node])
            value = float(np.float32(tree["split_conditions"][node]))
            left, right = (convert(tree, tree[f"{side}_children"][node], leaves) for side in ("left", "right"))
            feature, missing_left = tree["split_indices"][node], bool(tree["default_left"][node])
            if not tree["split_type"][node]:
                # XGBoost compares in float32: everything that rounds to the threshold goes right.
                edge = (value + float(np.nextafter(np.float32(value), np.float32(-np.inf)))) / 2
                return Node(feature, edge, False, None, missing_left, left, right)
            place = tree["categories_nodes"].index(node)
            listed = tree["categories"][tree["categories_segments"][place] :][: tree["categories_sizes"][place]]
            return Node(feature, 0.0, False, listed, not missing_left, right, left)  # listed categories go right

        return [convert(tree, 0, leaves) for tree, leaves in zip(_trees(ensemble), values)]

    def trees(self) -> tuple[list[list[Node | float]], np.ndarray]:
        values = self.leaf_values(self.booster)
        scales = self._learner["gradient_booster"].get("weight_drop", [1.0] * len(values))
        trees = self.nodes(self.booster, [scale * leaves for scale, leaves in zip(scales, values)])
        owners = list(zip(trees, _forest(self._learner)["tree_info"]))
        return [[tree for tree, own in owners if own == output] for output in range(len(self._start))], self._start

    def native(self) -> Any:
        if self.estimator is None:
            return self.booster.copy()
        estimator = copy.deepcopy(self.estimator)
        estimator._Booster = self.booster.copy()
        return estimator

    def describe(self) -> str:
        return "XGBoost booster" if self.estimator is None else type(self.estimator).__name__

    def write(self, path: Path) -> Any:
        path.write_bytes(self.booster.save_raw("ubj" if path.suffix == ".ubj" else "json"))
        return xgboost.Booster(model_file=bytearray(path.read_bytes()))

    @staticmethod
    def ensemble_file(ensemble: Any) -> File:
        return File(bytes(ensemble.save_raw("json")), ".json")

    @staticmethod
    def ensemble_from(file: File) -> Any:
        return xgboost.Booster(model_file=bytearray(file.data))

    def record(self) -> dict[str, Any]:
        estimator = estimator_record(self.estimator)
        return {"file": self.ensemble_file(self.booster), "estimator": estimator, "parameters": self.params}

    @classmethod
    def from_record(cls, record: dict[str, Any], supplied: Any) -> "XGBoost":
        return cls(cls.ensemble_from(record["file"]), estimator_from(record["estimator"]), record["parameters"])


def _document(booster: xgboost.Booster) -> dict[str, Any]:
    return json.loads(booster.save_raw("json"))


def _booster(document: dict[str, Any]) -> xgboost.Booster:
    return xgboost.Booster(model_file=bytearray(json.dumps(document, ensure_ascii=False).encode()))


def _forest(learner: dict[str, Any]) -> dict[str, Any]:
    booster = learner["gradient_booster"]
    return booster.get("gbtree", booster)["model"]


def _trees(booster: xgboost.Booster) -> list[dict[str, Any]]:
    return _forest(_document(booster)["learner"])["trees"]


def _leaves(booster: xgboost.Booster, data: xgboost.DMatrix) -> np.ndarray:
    return booster.predict(data, pred_leaf=True, validate_features=False).reshape(data.num_row(), -1).astype(np.int32)


def _with_values(tree: dict[str, Any], values: np.ndarray) -> dict[str, Any]:
    """A leaf keeps its value where a split keeps its threshold."""
    is_leaf = np.array(tree["left_children"]) < 0
    conditions = np.where(is_leaf, values, tree["split_conditions"])
    return tree | {"split_conditions": conditions.tolist(), "base_weights": (values * is_leaf).tolist()}


def _depth(node: Node | float) -> int:
    return 1 + max(_depth(node.left), _depth(node.right)) if isinstance(node, Node) else 0
