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
from scipy import sparse

from fairfront.core.target import Categorical, Target
from fairfront.errors import InputError
from fairfront.io.records import File
from fairfront.models.base import Growing, Node, TreeSettings
from fairfront.models.boosters import Booster, LeafModel, non_numeric, squared_error
from fairfront.models.objectives import BINARY, LOGGED, MULTICLASS, ROBUST, SQUARED, Objective
from fairfront.models.scikit import class_weighted, estimator_from, estimator_record

_END = "end of trees"


class LightGBMTrees:
    """For adapters whose corrections are LightGBM's trees."""

    def leaves_in(self, ensemble: Any, matrix: Any) -> np.ndarray:
        return ensemble.predict(matrix, pred_leaf=True).reshape(matrix.shape[0], -1)

    def leaf_values(self, ensemble: Any) -> list[np.ndarray]:
        return [_numbers(tree, "leaf_value") for tree in tree_texts(ensemble.model_to_string())]

    def nodes(self, ensemble: Any, values: list[np.ndarray]) -> list[Node | float]:
        def convert(node: dict[str, Any], leaves: np.ndarray) -> Node | float:
            if "leaf_coeff" in node or node.get("missing_type") == "Zero":
                raise InputError("Linear trees and zero_as_missing have no ONNX form. Export the .txt file.")
            if "leaf_value" in node:
                return float(leaves[node.get("leaf_index", 0)])
            children = convert(node["left_child"], leaves), convert(node["right_child"], leaves)
            feature, threshold = node["split_feature"], node["threshold"]
            if node["decision_type"] == "==":
                return Node(feature, 0.0, False, [int(c) for c in str(threshold).split("||")], False, *children)
            # A feature that had no gaps in training reads a gap as zero.
            missing_left = node["default_left"] if node["missing_type"] == "NaN" else threshold >= 0
            return Node(feature, threshold, True, None, missing_left, *children)

        trees = ensemble.dump_model()["tree_info"]
        return [convert(tree["tree_structure"], leaves) for tree, leaves in zip(trees, values)]

    @staticmethod
    def ensemble_file(ensemble: Any) -> File:
        return File(ensemble.model_to_string().encode(), ".txt")

    @staticmethod
    def ensemble_from(file: File) -> Any:
        return from_text(file.data.decode())


@dataclass(frozen=True, eq=False)
class LightGBM(LightGBMTrees, Booster):
    kind = "lightgbm"
    READINGS = (
        {"binary": BINARY, "cross_entropy": BINARY, "multiclass": MULTICLASS, "regression": SQUARED}
        | dict.fromkeys(["poisson", "gamma", "tweedie"], LOGGED)
        | dict.fromkeys(["regression_l1", "huber", "fair", "quantile", "mape"], ROBUST)
    )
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

    def in_estimator(self, target: Target) -> "LightGBM":
        """A bare booster in a scikit-learn shell, whose `predict` gives the target's labels."""
        codes = np.arange(len(target.classes) if isinstance(target, Categorical) else 2)
        kind = lightgbm.LGBMClassifier if isinstance(target, Categorical) else lightgbm.LGBMRegressor
        shell: Any = kind(n_estimators=1, n_jobs=1, verbose=-1)
        shell.fit(np.zeros((len(codes), self.booster.num_feature())), codes)
        shell._Booster = None
        if isinstance(target, Categorical):
            shell._classes = shell._le.classes_ = target.decode(codes)
        return replace(self, estimator=shell.set_params(n_estimators=self.booster.current_iteration(), n_jobs=None))

    def scaled(self, factor: float) -> "LightGBM":
        """With its scores multiplied. Zero leaves one round."""
        trees = tree_texts(self._text)[: None if factor else self.booster.num_model_per_iteration()]
        trees = [_with_values(tree, factor * _numbers(tree, "leaf_value")) for tree in trees]
        return replace(self, booster=from_text(with_tree_texts(self._text, trees)))

    @cached_property
    def _text(self) -> str:
        return self.booster.model_to_string()

    def _header(self, key: str) -> str:
        found = re.search(rf"^{key}=(.*)$", self._text[: self._text.find("\nTree=")], re.M)
        return found[1] if found else ""

    def _setting(self, key: str) -> str:
        """A training parameter. Before LightGBM 4.7, a booster that is read from text has them only there."""
        found = re.search(rf"^\[{key}: (.*)\]$", self._text[self._text.rfind(_END) :], re.M)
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
        """A random forest averages its trees, and `reg_sqrt` squares their sum."""
        summed = "\naverage_output\n" not in self._text and "sqrt" not in self._header("objective")
        return summed and self.objective in self.READINGS and self._header("num_class") != "2"

    @property
    def monotone(self) -> list[int]:
        signs = [int(sign) for sign in self._header("monotone_constraints").split()]
        return signs if any(signs) else []

    @property
    def categorical(self) -> list[int]:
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
        for places in (typed, non_numeric(features), sorted({*declared, *self.categorical, *non_numeric(features)})):
            if len(places) == len(known):
                return dict(zip(places, known))
        if known and len(features):
            raise InputError(f"The model was fitted on {len(known)} category columns. Give those the category dtype.")
        return {}

    def scores(self, features: Any) -> np.ndarray:
        return self._sigmoid * self.booster.predict(self.matrix(features), raw_score=True).reshape(
            features.shape[0], -1
        )

    def contributions(self, features: Any) -> np.ndarray | None:
        if self._number("linear_tree"):
            return None
        parts = self.booster.predict(self.matrix(features), pred_contrib=True)
        parts = [
            part.toarray() if sparse.issparse(part) else part
            for part in (parts if isinstance(parts, list) else [parts])
        ]
        return self._sigmoid * np.hstack(parts).reshape(features.shape[0], -1, features.shape[1] + 1)[..., :-1]

    def ask(self, native: Any, features: Any, target: Target) -> np.ndarray:
        bare = isinstance(native, lightgbm.Booster)
        return native.predict(features) if bare else super().ask(native, features, target)

    def growing(self, matrix: Any, weights: np.ndarray, settings: TreeSettings) -> Growing:
        inherited = {key: self._setting(key) for key in ("interaction_constraints", "max_depth")}
        return growing(matrix, weights, settings, self.categorical, inherited | {"monotone_constraints": self.monotone})

    def with_trees(self, ensembles: list[Any], values: list[np.ndarray]) -> "LightGBM":
        trees = [tree for ensemble in ensembles for tree in tree_texts(ensemble.model_to_string())]
        added = [_with_values(tree, own / self._sigmoid) for tree, leaves in zip(trees, values) for own in leaves.T]
        return replace(self, booster=from_text(with_tree_texts(self._text, tree_texts(self._text) + added)))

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
        return LeafModel(
            values, self._loss(len(start)), weights, start, averaged, *penalties, [n for n in used if used[n]]
        )

    def _loss(self, outputs: int) -> Objective:
        losses = {
            "multiclass": Objective(caution=outputs / max(outputs - 1, 1)),
            "poisson": Objective(1.0, np.exp(self._number("poisson_max_delta_step", 0.7))),
            "gamma": Objective(2.0),
            "tweedie": Objective(self._number("tweedie_variance_power", 1.5)),
        }
        return losses.get(self.objective, Objective())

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

    def trees(self) -> tuple[list[list[Node | float]], np.ndarray]:
        trees = self.nodes(self.booster, [self._sigmoid * values for values in self.leaf_values(self.booster)])
        outputs = self.booster.num_model_per_iteration()
        return [trees[output::outputs] for output in range(outputs)], np.zeros(outputs)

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


def growing(
    matrix: Any, weights: np.ndarray, settings: TreeSettings, categorical: list[int], constraints: dict[str, Any]
) -> Growing:
    params = {key: value for key, value in constraints.items() if value} | {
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
    data = lightgbm.Dataset(matrix, np.zeros(len(weights)), categorical_feature=categorical, params=params)
    booster = lightgbm.Booster(params, data)
    varies = any(map(data.feature_num_bin, range(matrix.shape[1])))  # if not, a custom objective raises an error

    def add(target: np.ndarray, trees: int) -> np.ndarray:
        first, objective = booster.num_trees(), squared_error(target, weights)
        for _ in range(trees):
            booster.update(fobj=objective if varies else None)
        if booster.num_trees() == first:  # no split gains anything
            return np.zeros((len(weights), 0), dtype=int)
        return booster.predict(matrix, start_iteration=first, pred_leaf=True).reshape(len(weights), -1)

    return Growing(add, lambda: _off_ties(booster.model_to_string()))


def _off_ties(text: str) -> lightgbm.Booster:
    """The booster with its thresholds moved by a few steps of float32.

    A threshold lies midway between two values of the rows that grew it. With rounded data, other rows lie exactly
    there, and would change sides when ONNX reads them as float32. Large thresholds stay, lest they pass an integer.
    """

    def moved(tree: str) -> str:
        thresholds, numeric = _numbers(tree, "threshold"), _numbers(tree, "decision_type") % 2 == 0
        return _with_numbers(tree, "threshold", thresholds * (1 + 2e-6 * (numeric & (np.abs(thresholds) < 1e5))))

    return from_text(with_tree_texts(text, list(map(moved, tree_texts(text)))))


def tree_texts(text: str) -> list[str]:
    return re.split(r"^Tree=\d+\n", text.partition(f"\n{_END}")[0] + "\n", flags=re.M)[1:]


def with_tree_texts(text: str, trees: list[str]) -> str:
    """The model text with these trees in place of its own. Without `tree_sizes`, LightGBM reads them in turn."""
    header = re.sub(r"^tree_sizes=.*\n", "", text.partition("\nTree=")[0] + "\n", flags=re.M)
    body = "".join(f"Tree={number}\n{tree}" for number, tree in enumerate(trees))
    return header + body + _END + text.partition(f"\n{_END}")[2]


def _with_values(tree: str, values: np.ndarray) -> str:
    """Nothing reads the values of inner nodes."""
    return _with_numbers(_with_numbers(tree, "leaf_value", values), "internal_value", np.zeros(len(values) - 1))


def _with_numbers(tree: str, key: str, numbers: np.ndarray) -> str:
    return re.sub(rf"^{key}=.*$", f"{key}={' '.join(map(repr, numbers.tolist()))}", tree, count=1, flags=re.M)


def _numbers(tree: str, key: str) -> np.ndarray:
    found = re.search(rf"^{key}=(.*)$", tree, re.M)
    return np.array(found[1].split() if found else [], dtype=float)
