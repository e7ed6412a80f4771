"""The adapter for LightGBM. Corrections are spliced into the model's own text format."""

import copy
import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

import lightgbm
import numpy as np
import pandas as pd

from fairfront.core.links import GAMMA_POWER, POISSON_POWER, Link
from fairfront.core.target import Target
from fairfront.core.types import ColumnName, Json, UserModel
from fairfront.data.rows import Features, Matrix
from fairfront.errors import InputError
from fairfront.models.base import Growing, TreeSettings, dense
from fairfront.models.boosters import Booster, CodedColumns, Forest, LeafModel, non_numeric
from fairfront.models.lightgbm_text import (
    from_text,
    header_field,
    numbers,
    parameter,
    text_of,
    tree_texts,
    with_leaf_values,
    with_tree_texts,
)
from fairfront.models.lightgbm_trees import LightGBMTrees, growing
from fairfront.models.objectives import (
    BINARY,
    LOGGED,
    MULTICLASS,
    ROBUST,
    SQUARED,
    Objective,
    ObjectiveTraits,
)
from fairfront.models.row_order import LEAST_ORDERED_WORK, alike_together
from fairfront.models.scikit import class_weighted, with_own_spaces
from fairfront.models.scikit_saving import estimator_from, estimator_record

_NO_STEP = 1e-6


@dataclass(frozen=True, eq=False)
class LightGBM(LightGBMTrees, Booster):
    kind = "lightgbm"
    READINGS: ClassVar[dict[str, ObjectiveTraits]] = {
        "binary": BINARY,
        "cross_entropy": BINARY,
        "multiclass": MULTICLASS,
        "regression": SQUARED,
        "poisson": LOGGED,
        "gamma": LOGGED,
        "tweedie": LOGGED,
        "regression_l1": ROBUST,
        "huber": ROBUST,
        "fair": ROBUST,
        "quantile": ROBUST,
        "mape": ROBUST,
    }

    booster: lightgbm.Booster
    estimator: UserModel = None
    coded: CodedColumns | None = None

    @classmethod
    def reads(cls, model: UserModel) -> bool:
        return isinstance(model, lightgbm.Booster | lightgbm.LGBMModel)

    @classmethod
    def of(cls, model: UserModel) -> "LightGBM":
        """The adapter for an estimator or a booster. The text of a booster ends at its best iteration."""
        if isinstance(model, lightgbm.Booster):
            return cls(from_text(model.model_to_string()))
        shell = copy.copy(model)
        shell._Booster = None
        return cls(from_text(model.booster_.model_to_string()), copy.deepcopy(shell))

    def in_estimator(self, target: Target) -> "LightGBM":
        """A bare booster in a scikit-learn shell, whose `predict` gives the target's labels."""
        kind = lightgbm.LGBMClassifier if target.has_decisions else lightgbm.LGBMRegressor
        shell = kind(n_estimators=1, n_jobs=1, verbose=-1)
        # A fit on one row of each class, or on two numbers, sets the attributes of a fitted estimator.
        codes = np.arange(max(len(target.classes), 2))
        shell.fit(np.zeros((len(codes), self.booster.num_feature())), codes)
        shell._Booster = None
        if target.has_decisions:
            shell._classes = shell._le.classes_ = target.decode(codes)
        shell.set_params(n_estimators=self.booster.current_iteration(), n_jobs=None)
        return replace(self, estimator=shell)

    def with_coded(self, coded: CodedColumns | None) -> Self:
        return replace(self, coded=coded)

    def scaled(self, factor: float) -> "LightGBM":
        """The model with its scores multiplied. Zero leaves one round."""
        trees = tree_texts(self._text)
        if not factor:
            trees = trees[: self.booster.num_model_per_iteration()]
        return self._with_tree_texts([with_leaf_values(tree, factor * numbers(tree, "leaf_value")) for tree in trees])

    def _with_tree_texts(self, trees: list[str]) -> "LightGBM":
        return replace(self, booster=from_text(with_tree_texts(self._text, trees)))

    @cached_property
    def _text(self) -> str:
        return text_of(self.booster)

    def _header(self, key: str) -> str:
        return header_field(self._text, key)

    def _setting(self, key: str) -> str:
        return parameter(self._text, key)

    def _number(self, key: str, default: float = 0) -> float:
        """A numeric training parameter. The defaults that callers give are LightGBM's."""
        return float(self._setting(key) or default)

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
        first_root = re.search(r"^internal_count=(\d+)", self._text, re.MULTILINE)
        if first_root is None:
            return None
        sampled_share = self._number("bagging_fraction", 1) if self._number("bagging_freq") else 1.0
        return round(int(first_root[1]) / sampled_share)

    def check_offsets(self, features: Features) -> None:
        if self._sigmoid != 1:
            raise InputError(
                f"LightGBM multiplies an offset by this model's sigmoid, {self._sigmoid:g}, so it is not on the link's "
                "scale. Refit the model with sigmoid=1."
            )

    @property
    def was_fitted_with_offset(self) -> bool:
        """LightGBM puts the labels' mean into its first tree, which it then marks as not shrunk, unless it has one."""
        starts_at_mean = self._setting("boost_from_average") == "1" and self._setting("boosting") == "gbdt"
        first = tree_texts(self._text)[0]
        if not starts_at_mean or self.traits not in (BINARY, SQUARED, LOGGED) or numbers(first, "shrinkage")[0] == 1:
            return False
        # The mean's score may itself be zero, as that of balanced labels is. The first root then has nothing to add.
        return self.link is Link.LOG or bool(np.abs(numbers(first, "internal_value")[:1]).sum() > _NO_STEP)

    @property
    def takes_trees(self) -> bool:
        averages_trees = "\naverage_output\n" in self._text  # a random forest
        squares_sum = "sqrt" in self._header("objective")  # `reg_sqrt`
        scores_both_of_two = self._header("num_class") == "2"
        return self.traits is not None and not (averages_trees or squares_sum or scores_both_of_two)

    @property
    def monotone(self) -> list[int]:
        signs = [int(sign) for sign in self._header("monotone_constraints").split()]
        return signs if any(signs) else []

    @property
    def categorical(self) -> list[int]:
        """The positions of the features that it splits as categories."""
        # Numeric features list a range in brackets, categorical ones their codes, and unused ones "none".
        infos = self._header("feature_infos").split()
        return [place for place, info in enumerate(infos) if info != "none" and not info.startswith("[")]

    def input_names(self, columns: list[ColumnName]) -> list[ColumnName]:
        names = self.booster.feature_name()
        if names[0] == "Column_0":  # it was fitted on an array
            return columns
        return with_own_spaces(names, columns)

    def categories(self, features: pd.DataFrame) -> CodedColumns:
        """LightGBM stores lists of categories without their columns, so the columns are found by their count."""
        known = self.booster.pandas_categorical or []
        typed = [place for place, dtype in enumerate(features.dtypes) if isinstance(dtype, pd.CategoricalDtype)]
        worded = non_numeric(features)
        declared = [int(place) for place in self._setting("categorical_feature").split(",") if place.isdigit()]
        possible = sorted({*declared, *self.categorical, *worded})
        for places in (typed, worded, possible):
            if len(places) == len(known):
                return dict(zip(places, known))
        if known and len(features):
            raise InputError(f"The model was fitted on {len(known)} category columns. Give those the category dtype.")
        return {}

    def scores(self, features: Features) -> np.ndarray:
        matrix = self.matrix(features)
        rows, width = matrix.shape
        is_worth_ordering = (
            rows * self.booster.num_trees() >= LEAST_ORDERED_WORK and width == self.booster.num_feature()
        )
        if not (isinstance(matrix, np.ndarray) and is_worth_ordering):
            return self._scores(matrix)
        order = alike_together(matrix, self.booster.feature_importance("gain"))
        in_order = self._scores(matrix.take(order, axis=0))
        scores = np.empty_like(in_order)
        scores[order] = in_order
        return scores

    def _scores(self, matrix: Matrix) -> np.ndarray:
        return self._sigmoid * self.booster.predict(matrix, raw_score=True).reshape(matrix.shape[0], -1)

    def contributions(self, features: Features) -> np.ndarray | None:
        if self._number("linear_tree"):
            return None
        return self.shapley_values(self.matrix(features))

    def shapley_values(self, matrix: Matrix) -> np.ndarray:
        """The contributions of trees whose leaves are constants. Shape (rows, outputs, features)."""
        parts = self.booster.predict(matrix, pred_contrib=True)
        if not isinstance(parts, list):  # sparse rows of several classes give one matrix for each
            parts = [parts]
        rows, width = matrix.shape
        with_constant = np.hstack([dense(part) for part in parts]).reshape(rows, -1, width + 1)
        return self._sigmoid * with_constant[..., :-1]

    def ask(self, native: UserModel, features: Features, target: Target) -> np.ndarray:
        if isinstance(native, lightgbm.Booster):
            return native.predict(features)
        return super().ask(native, features, target)

    def growing(self, matrix: Matrix, weights: np.ndarray, settings: TreeSettings) -> Growing:
        constraints = {
            "interaction_constraints": self._setting("interaction_constraints"),
            "max_depth": self._setting("max_depth"),
        }
        return growing(matrix, weights, settings, self.categorical, constraints)

    def with_trees(self, ensembles: list[lightgbm.Booster], values: list[np.ndarray]) -> "LightGBM":
        structures = [tree for ensemble in ensembles for tree in tree_texts(ensemble.model_to_string())]
        trees = tree_texts(self._text)
        for structure, leaves in zip(structures, values):
            trees += [with_leaf_values(structure, of_output / self._sigmoid) for of_output in leaves.T]
        return self._with_tree_texts(trees)

    def leaf_model(self, target: Target, y: np.ndarray, weights: np.ndarray) -> LeafModel:
        if self._setting("boosting") == "dart" or self._number("linear_tree") or self._sigmoid != 1:
            raise InputError("Influence needs plain gradient boosting: no dart, linear trees or scaled sigmoid.")
        weights = class_weighted(self.estimator, y, weights)
        starts_at_mean = bool(self._number("boost_from_average", 1))
        start = target.constant(y, weights) if starts_at_mean else np.zeros(target.outputs)
        trees = tree_texts(self._text)
        values = [numbers(tree, "leaf_value") for tree in trees]
        for first_round_leaves, score in zip(values, start):
            first_round_leaves -= score
        largest_step = self._number("max_delta_step")
        return LeafModel(
            values=values,
            objective=self._loss,
            weights=self._rebalanced(y, weights),
            start=start,
            start_weights=weights if starts_at_mean else None,
            l1=self._number("lambda_l1"),
            l2=[self._leaf_l2(tree) for tree in trees],
            limit=largest_step if largest_step > 0 else np.inf,
            unfollowed=self._unfollowed_settings(),
        )

    def _rebalanced(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weights after the binary objective's own weighting of the classes."""
        if self.objective != "binary":
            return weights
        if self._number("is_unbalance"):
            counts = np.bincount(y)
            by_class = counts.max() / counts
        else:
            by_class = np.array([1, self._number("scale_pos_weight", 1)])
        return weights * by_class[y]

    def _unfollowed_settings(self) -> list[str]:
        least_share = min(self._number(f"{prefix}bagging_fraction", 1) for prefix in ("", "pos_", "neg_"))
        is_bagged = bool(self._number("bagging_freq")) and least_share < 1
        is_goss = "goss" in (self._setting("data_sample_strategy"), self._setting("boosting"))
        in_use = {
            "row sampling": is_bagged or is_goss,
            "path_smooth": self._number("path_smooth"),
            "monotone_constraints": self.monotone,
            "use_quantized_grad": self._number("use_quantized_grad"),
        }
        return [name for name, value in in_use.items() if value]

    @property
    def _loss(self) -> Objective:
        outputs = self.booster.num_model_per_iteration()
        losses = {
            "multiclass": Objective(hessian_factor=outputs / max(outputs - 1, 1)),
            "poisson": Objective(POISSON_POWER, np.exp(self._number("poisson_max_delta_step", 0.7))),
            "gamma": Objective(GAMMA_POWER),
            "tweedie": Objective(self._number("tweedie_variance_power", 1.5)),
        }
        return losses.get(self.objective, Objective())

    def _leaf_l2(self, tree: str) -> np.ndarray:
        """Each leaf's penalty. A split of many categories against many adds `cat_l2` for its own leaves."""
        infos = self._header("feature_infos").split()
        category_counts = np.array([1 if info.startswith("[") else info.count(":") + 1 for info in infos])
        split_features = numbers(tree, "split_feature").astype(int)
        splits_many = category_counts[split_features] > self._number("max_cat_to_onehot", 4)
        l2 = np.full(len(split_features) + 1, self._number("lambda_l2"))
        for side in ("left_child", "right_child"):
            children = numbers(tree, side).astype(int)
            leaves = ~children[splits_many & (children < 0)]  # a leaf is stored as the complement of its number
            l2[leaves] += self._number("cat_l2", 10)
        return l2

    def forests(self) -> list[Forest]:
        values = [self._sigmoid * leaves for leaves in self.leaf_values(self.booster)]
        trees = self.nodes(self.booster, values)
        outputs = self.booster.num_model_per_iteration()
        return [Forest(trees[output::outputs], start=0.0) for output in range(outputs)]

    def native(self) -> UserModel:
        booster = from_text(self._text)
        if self.estimator is None:
            return booster
        estimator = copy.deepcopy(self.estimator)
        estimator._Booster = booster
        estimator._best_iteration = 0
        return estimator

    def describe(self) -> str:
        return "LightGBM booster" if self.estimator is None else type(self.estimator).__name__

    def write(self, path: Path) -> lightgbm.Booster:
        self.booster.save_model(path)
        return lightgbm.Booster(model_file=path)

    def record(self) -> Json:
        return {"file": self.ensemble_file(self.booster), "estimator": estimator_record(self.estimator)}

    @classmethod
    def from_record(cls, record: Json, supplied: UserModel) -> "LightGBM":
        return cls(cls.ensemble_from(record["file"]), estimator_from(record["estimator"]))
