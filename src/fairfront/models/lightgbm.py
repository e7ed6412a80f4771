"""LightGBM models. Corrections are spliced into the model's own text format."""

import copy
import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd

from fairfront.core.target import Target
from fairfront.errors import InputError
from fairfront.io.records import File
from fairfront.models.base import TreeSettings
from fairfront.models.boosters import Booster, LeafModel, Node, non_numeric
from fairfront.models.objectives import Objective
from fairfront.models.scikit import class_weighted, estimator_from, estimator_record

_END = "end of trees"
_CONSTANT_TREE = "num_leaves=1\nnum_cat=0\nleaf_value=0\nleaf_count=1\nis_linear=0\nshrinkage=1\n\n\n"


class LightGBMTrees:
    """For adapters whose corrections are LightGBM's trees."""

    def outputs(self, ensembles: list[Any], matrix: Any) -> np.ndarray:
        return np.column_stack([ensemble.predict(matrix, raw_score=True) for ensemble in ensembles])

    @staticmethod
    def ensemble_file(ensemble: Any) -> File:
        return File(ensemble.model_to_string().encode(), ".txt")

    @staticmethod
    def ensemble_from(file: File) -> Any:
        return from_text(file.data.decode())


@dataclass(frozen=True, eq=False)
class LightGBM(LightGBMTrees, Booster):
    kind = "lightgbm"
    booster: lightgbm.Booster
    estimator: Any = None
    coded: dict[int, list[Any]] | None = None

    @classmethod
    def of(cls, model: Any) -> "LightGBM":
        """From an estimator or a booster. The text of a booster ends at its best iteration."""
        if isinstance(model, lightgbm.Booster):
            return cls(from_text(model.model_to_string()))
        shell = copy.copy(model)
        shell._Booster = None
        return cls(from_text(model.booster_.model_to_string()), copy.deepcopy(shell))

    def as_classifier(self, classes: np.ndarray) -> "LightGBM":
        """A bare booster in an `LGBMClassifier`, whose `predict` gives these labels."""
        shell = lightgbm.LGBMClassifier(n_estimators=1, verbose=-1)
        shell.fit(np.zeros((2, self.booster.num_feature())), [0, 1])
        shell._Booster, shell._classes, shell._le.classes_ = None, classes, classes
        return replace(self, estimator=shell.set_params(n_estimators=self.booster.num_trees()))

    @cached_property
    def _text(self) -> str:
        return self.booster.model_to_string()

    def _header(self, key: str) -> str:
        found = re.search(rf"^{key}=(.*)$", self._text.partition("\nTree=")[0], re.M)
        return found[1] if found else ""

    def _setting(self, key: str) -> str:
        """A training parameter. Before LightGBM 4.7, a booster that is read from text has them only there."""
        found = re.search(rf"^\[{key}: (.*)\]$", self._text, re.M)
        return found[1] if found else ""

    @cached_property
    def _sigmoid(self) -> float:
        """The logit is this times the trees' sum."""
        found = re.search(r"sigmoid:(\S+)", self._header("objective"))
        return float(found[1]) if found else 1.0

    @property
    def objective(self) -> str:
        return self._header("objective").partition(" ")[0] or "custom"

    @property
    def fitted_rows(self) -> int | None:
        root = re.search(r"^internal_count=(\d+)", self._text, re.M)
        share = float(self._setting("bagging_fraction") or 1) if int(self._setting("bagging_freq") or 0) else 1.0
        return round(int(root[1]) / share) if root else None

    @property
    def takes_trees(self) -> bool:
        """A random forest averages its trees, so it cannot take more."""
        return self.objective in ("binary", "cross_entropy") and "\naverage_output\n" not in self._text

    @property
    def monotone(self) -> list[int]:
        signs = [int(sign) for sign in self._header("monotone_constraints").split()]
        return signs if any(signs) else []

    @property
    def _categorical(self) -> list[int]:
        """Numeric features list a range, categorical ones their codes, and unused ones nothing."""
        infos = self._header("feature_infos").split()
        return [place for place, info in enumerate(infos) if info != "none" and not info.startswith("[")]

    def input_names(self, columns: list[Any]) -> list[Any]:
        names = self.booster.feature_name()
        if names[0] == "Column_0":
            return columns
        spelled = {str(column).replace(" ", "_"): column for column in columns}
        return [spelled.get(name, name) for name in names]

    def categories(self, features: pd.DataFrame) -> dict[int, list[Any]]:
        known = self.booster.pandas_categorical or []
        declared = [int(place) for place in self._setting("categorical_feature").split(",") if place.isdigit()]
        typed = [place for place, dtype in enumerate(features.dtypes) if isinstance(dtype, pd.CategoricalDtype)]
        for places in (typed, non_numeric(features), sorted({*declared, *self._categorical, *non_numeric(features)})):
            if len(places) == len(known):
                return dict(zip(places, known))
        if known and len(features):
            raise InputError(f"The model was fitted on {len(known)} category columns. Give those the category dtype.")
        return {}

    def scores(self, features: Any) -> np.ndarray:
        return self._sigmoid * self.outputs([self.booster], self.matrix(features))

    def ask(self, native: Any, features: Any) -> np.ndarray:
        return native.predict(features) if isinstance(native, lightgbm.Booster) else super().ask(native, features)

    def grow(self, matrix: Any, targets: np.ndarray, weights: np.ndarray, settings: TreeSettings) -> list[Any]:
        interactions = self._setting("interaction_constraints")
        inherited = {"monotone_constraints": self.monotone, "interaction_constraints": interactions}
        return grow(matrix, targets, weights, settings, self._categorical, {k: v for k, v in inherited.items() if v})

    def with_trees(self, ensembles: list[Any], scales: np.ndarray, shift: float) -> "LightGBM":
        added = scaled_trees(ensembles, scales / self._sigmoid, shift / self._sigmoid)
        return replace(self, booster=from_text(with_tree_texts(self._text, tree_texts(self._text) + added)))

    def leaves(self, features: Any) -> np.ndarray:
        return self.booster.predict(self.matrix(features), pred_leaf=True).reshape(features.shape[0], -1)

    def _number(self, key: str, default: float = 0) -> float:
        return float(self._setting(key) or default)

    def leaf_model(self, target: Target, y: np.ndarray, weights: np.ndarray) -> LeafModel:
        number, trees = self._number, tree_texts(self._text)
        if self._setting("boosting") == "dart" or number("linear_tree") or self._sigmoid != 1:
            raise InputError("Influence needs plain gradient boosting: no dart, linear trees or scaled sigmoid.")
        weights = class_weighted(self.estimator, y, weights)
        averaged = weights if number("boost_from_average", 1) else None
        start = target.constant(y, weights) * (averaged is not None)
        if self.objective == "binary":
            counts = np.bincount(y)
            by_class = counts.max() / counts if number("is_unbalance") else [1, number("scale_pos_weight", 1)]
            weights = weights * np.asarray(by_class)[y]
        values = [_numbers(tree, "leaf_value") for tree in trees]
        for first, score in zip(values, start):
            first -= score
        bagged = number("bagging_freq") and min(number(f"{n}bagging_fraction", 1) for n in ("", "pos_", "neg_")) < 1
        used = {
            "row sampling": bagged or "goss" in (self._setting("data_sample_strategy"), self._setting("boosting")),
            "path_smooth": number("path_smooth"),
            "monotone_constraints": self.monotone,
            "use_quantized_grad": number("use_quantized_grad"),
        }
        penalties = number("lambda_l1"), list(map(self._leaf_l2, trees)), max(number("max_delta_step"), 0) or np.inf
        return LeafModel(values, Objective(), weights, start, averaged, *penalties, [n for n in used if used[n]])

    def _leaf_l2(self, tree: str) -> np.ndarray:
        """A split of many categories against many adds `cat_l2` for its own leaves."""
        infos = self._header("feature_infos").split()
        bins = np.array([1 if info[0] == "[" else info.count(":") + 1 for info in infos])
        many = bins[_numbers(tree, "split_feature").astype(int)] > self._number("max_cat_to_onehot", 4)
        l2 = np.full(len(many) + 1, self._number("lambda_l2"))
        for side in ("left_child", "right_child"):
            children = _numbers(tree, side).astype(int)
            l2[~children[many & (children < 0)]] += self._number("cat_l2", 10)
        return l2

    def trees(self) -> tuple[list[Node | float], float]:
        def convert(node: dict[str, Any]) -> Node | float:
            if "leaf_coeff" in node or node.get("missing_type") == "Zero":
                raise InputError("Linear trees and zero_as_missing have no ONNX form. Export the .txt file.")
            if "leaf_value" in node:
                return self._sigmoid * node["leaf_value"]
            children = convert(node["left_child"]), convert(node["right_child"])
            feature, threshold = node["split_feature"], node["threshold"]
            if node["decision_type"] == "==":
                return Node(feature, 0.0, False, [int(c) for c in str(threshold).split("||")], False, *children)
            # A feature that had no gaps in training reads a gap as zero.
            missing_left = node["default_left"] if node["missing_type"] == "NaN" else threshold >= 0
            return Node(feature, threshold, True, None, missing_left, *children)

        return [convert(tree["tree_structure"]) for tree in self.booster.dump_model()["tree_info"]], 0.0

    def native(self) -> Any:
        booster = from_text(self._text)
        if self.estimator is None:
            return booster
        estimator = copy.deepcopy(self.estimator)
        estimator._Booster, estimator._best_iteration = booster, 0
        return estimator

    def describe(self) -> str:
        return "LightGBM booster" if self.estimator is None else type(self.estimator).__name__

    def write(self, path: Path) -> Any:
        self.booster.save_model(path)
        return lightgbm.Booster(model_file=path)

    def record(self) -> dict[str, Any]:
        return {"file": self.ensemble_file(self.booster), "estimator": estimator_record(self.estimator)}

    @classmethod
    def from_record(cls, record: dict[str, Any], supplied: Any) -> "LightGBM":
        return cls(cls.ensemble_from(record["file"]), estimator_from(record["estimator"]))


def from_text(text: str) -> lightgbm.Booster:
    return lightgbm.Booster(model_str=text)


def grow(
    matrix: Any,
    targets: np.ndarray,
    weights: np.ndarray,
    settings: TreeSettings,
    categorical: list[int],
    constraints: dict[str, Any],
) -> list[lightgbm.Booster]:
    params = constraints | {
        "objective": "l2",
        "boost_from_average": False,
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
    data = lightgbm.Dataset(matrix, targets[:, 0], weight=weights, categorical_feature=categorical, params=params)
    data.construct()
    return [lightgbm.train(params, data.set_label(target), settings.trees) for target in targets.T]


def tree_texts(text: str) -> list[str]:
    return re.split(r"^Tree=\d+\n", text.partition(f"\n{_END}")[0] + "\n", flags=re.M)[1:]


def with_tree_texts(text: str, trees: list[str]) -> str:
    """The model text with these trees in place of its own. Without `tree_sizes`, LightGBM reads them in turn."""
    header = re.sub(r"^tree_sizes=.*\n", "", text.partition("\nTree=")[0] + "\n", flags=re.M)
    body = "".join(f"Tree={number}\n{tree}" for number, tree in enumerate(trees))
    return header + body + _END + text.partition(f"\n{_END}")[2]


def scaled_trees(ensembles: list[lightgbm.Booster], scales: np.ndarray, shift: float) -> list[str]:
    """The ensembles' trees times their scales, and a one-leaf tree that adds `shift`."""

    def rewritten(tree: str, scale: float, offset: float = 0.0) -> str:
        for key in ("leaf_value", "internal_value"):
            values = " ".join(map(repr, (_numbers(tree, key) * scale + offset).tolist()))
            tree = re.sub(rf"^{key}=.*$", f"{key}={values}", tree, flags=re.M)
        return tree

    trees = [rewritten(tree, scale) for e, scale in zip(ensembles, scales) for tree in tree_texts(e.model_to_string())]
    return [*trees, rewritten(_CONSTANT_TREE, 0.0, shift)]


def _numbers(tree: str, key: str) -> np.ndarray:
    found = re.search(rf"^{key}=(.*)$", tree, re.M)
    return np.array(found[1].split() if found else [], dtype=float)
