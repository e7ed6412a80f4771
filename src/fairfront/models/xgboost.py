"""The adapter for XGBoost. Corrections are spliced into the model's own JSON format."""

import copy
import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import pandas as pd
import xgboost
from scipy.special import expit, softmax

from fairfront.core.decision import FLOAT32_ROUNDING
from fairfront.core.links import GAMMA_POWER, POISSON_POWER, Link
from fairfront.core.target import Number, Target
from fairfront.core.types import ColumnName, Json, Label, UserModel
from fairfront.data.rows import Features, Matrix
from fairfront.errors import InputError
from fairfront.io.records import File
from fairfront.models import precision, xgboost_json
from fairfront.models.base import Growing, Reader, TreeSettings
from fairfront.models.boosters import Booster, CodedColumns, Forest, LeafModel, squared_error
from fairfront.models.objectives import (
    BINARY,
    LOGGED,
    MULTICLASS,
    ROBUST,
    SQUARED,
    Objective,
    ObjectiveTraits,
)
from fairfront.models.pipelines import gives_sparse
from fairfront.models.scikit_saving import estimator_from, estimator_record
from fairfront.models.trees import Tree, depth, evident_monotony
from fairfront.models.xgboost_json import document_of, forest_of, from_document, trees_of

_LEAST_FLOAT32_STEPS = 100
"""A correction's leaf is about a hundredth of the scores' range, and one under half a step is rounded away."""

_OFFSET_ROUNDING = 1e-3
"""Far more than the rounding of a float32 sum, and far less than a misread offset."""


@dataclass(frozen=True, eq=False)
class XGBoost(Booster):
    kind = "xgboost"
    READINGS: ClassVar[dict[str, ObjectiveTraits]] = {
        "binary:logistic": BINARY,
        "reg:logistic": BINARY,
        "multi:softprob": MULTICLASS,
        "multi:softmax": MULTICLASS,
        "reg:squarederror": SQUARED,
        "count:poisson": LOGGED,
        "reg:gamma": LOGGED,
        "reg:tweedie": LOGGED,
        "reg:squaredlogerror": ROBUST,
        "reg:pseudohubererror": ROBUST,
        "reg:absoluteerror": ROBUST,
        "reg:quantileerror": ROBUST,
    }

    booster: xgboost.Booster
    estimator: UserModel
    params: Json
    """The training parameters that corrections and influence need. A model file does not hold them."""
    coded: CodedColumns | None = None
    replaced_intercept: float = 0.0
    notes: tuple[str, ...] = ()

    @classmethod
    def reads(cls, model: UserModel) -> bool:
        return isinstance(model, xgboost.Booster | xgboost.XGBModel)

    @classmethod
    def of(cls, model: UserModel) -> "XGBoost":
        """The adapter for an estimator or a booster."""
        if isinstance(model, xgboost.Booster):
            booster = model
            shell = None
        else:
            booster = model.get_booster()
            shell = copy.copy(model)
            del shell._Booster

        config = json.loads(booster.save_config())["learner"]
        params = xgboost_json.training_params(config)
        best = booster.attr("best_iteration")
        notes: tuple[str, ...] = ()
        if best is not None and config["gradient_booster"]["name"] != "gblinear":
            if shell is None and (rounds := booster.num_boosted_rounds()) > int(best) + 1:
                notes = (
                    f"The booster is cut at its best iteration, to {int(best) + 1} of the {rounds} rounds that its own "
                    "predict uses. Serve point.model, and not the booster that you gave.",
                )
            booster = booster[: int(best) + 1]
        document = document_of(booster)
        document["learner"]["attributes"] = {}
        adapter = cls(from_document(document), copy.deepcopy(shell), params, notes=notes)
        if xgboost_json.knows_training(config) or not adapter.takes_trees:
            return adapter
        return replace(adapter, params=params | adapter._evident_params())

    def _evident_params(self) -> Json:
        """The depth limit and the monotone constraints that the trees themselves show."""
        trees = [tree for forest in self.forests() for tree in forest.trees]
        params: Json = {"max_depth": max(1, *map(depth, trees))}
        if not self.monotone:
            signs = evident_monotony(trees, self.booster.num_features())
            params["monotone_constraints"] = f"({','.join(map(str, signs))})"
        return params

    def with_coded(self, coded: CodedColumns | None) -> Self:
        return replace(self, coded=coded)

    @cached_property
    def _learner(self) -> Json:
        return document_of(self.booster)["learner"]

    @property
    def objective(self) -> str:
        return self._learner["objective"]["name"]

    @property
    def fitted_rows(self) -> int | None:
        """The first root's sum of second derivatives, over that of one row at the base score."""
        trees = self._learner["gradient_booster"].get("model", {}).get("trees")
        if not trees or not self.takes_trees or float(self.params["scale_pos_weight"]) != 1:
            return None
        if self.traits == SQUARED:
            row_hessian = 1.0
        elif self.traits in (BINARY, MULTICLASS):
            probability = expit(self._start[0]) if self.traits == BINARY else softmax(self._start)[0]
            row_hessian = self._loss.hessian_factor * probability * (1 - probability)
        else:
            return None
        sampled_share = getattr(self.estimator, "subsample", None) or 1.0
        return round(trees[0]["sum_hessian"][0] / row_hessian / sampled_share)

    @property
    def takes_trees(self) -> bool:
        sizes = self._learner["learner_model_param"]
        if self._learner["gradient_booster"]["name"] == "gblinear" or sizes["num_target"] != "1":
            return False
        trees = forest_of(self._learner)["trees"]
        has_vector_leaves = any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in trees)
        return self.traits is not None and sizes["num_class"] != "2" and not has_vector_leaves

    @property
    def monotone(self) -> list[int]:
        signs = [int(sign) for sign in self.params["monotone_constraints"].strip("()").split(",") if sign.strip()]
        unlisted = [0] * (self.booster.num_features() - len(signs))
        return signs + unlisted if any(signs) else []

    @property
    def categorical(self) -> list[int]:
        return [place for place, kind in enumerate(self.booster.feature_types or []) if kind == "c"]

    @property
    def classes(self) -> list[Label] | None:
        return None  # it is fitted on 0, 1 and so on, whatever the labels are called

    @property
    def missing(self) -> float:
        return getattr(self.estimator, "missing", np.nan)

    def missing_after(self, reader: Reader) -> float:
        """To XGBoost, the cells that a sparse matrix leaves out are missing."""
        return 0.0 if gives_sparse(reader) else self.missing

    @property
    def rounding(self) -> float:
        return FLOAT32_ROUNDING

    def adds_exactly(self, scores: np.ndarray) -> bool:
        """XGBoost rounds to float32 after every tree. Log-odds are too small for that to show."""
        return self.task != Number.task or precision.float32_is_negligible(scores[:, 0], self._start[0])

    def _check_room_for_trees(self, matrix: Matrix) -> None:
        """Refuse a regressor whose float32 sums would round a correction's leaves away."""
        trees = forest_of(self._learner)["trees"]
        first_split_tree = next((tree for tree in trees if len(tree["left_children"]) > 1), None)
        if first_split_tree is None:  # a constant model says nothing of the labels' spread
            return
        levels = precision.quantiles(self.scores(precision.sampled(matrix))[:, 0])
        # The scores understate the spread where rounding has hidden it, or where these rows lack some columns.
        span = max(np.ptp(levels), np.ptp(xgboost_json.leaf_values(first_split_tree)))
        middle = np.median(levels)
        step = float(precision.float32_step(middle))
        if span < _LEAST_FLOAT32_STEPS * step:
            what = "the logarithms of its predictions" if self.link is Link.LOG else "its predictions"
            raise InputError(
                f"XGBoost adds its trees in float32, which moves in steps of {step:.3g} near {middle:.3g}, and {what} "
                f"differ by only about {span:.3g}. A repair would be rounded away. {precision.CENTRING_ADVICE} "
                "Or pass its predict method as the model, with task='regression', to add the correction in float64."
            )

    def input_names(self, columns: list[ColumnName]) -> list[ColumnName]:
        by_stored_name = {str(column): column for column in columns}
        return [by_stored_name.get(name, name) for name in self.booster.feature_names or by_stored_name]

    def categories(self, features: pd.DataFrame) -> CodedColumns:
        """XGBoost garbles the names that it stores if any is not ASCII. The table's own are then used."""
        stored = self.booster.get_categories(export_to_arrow=True)
        known = [None] * features.shape[1] if stored.empty() else [values for _, values in stored.to_arrow()]
        types = self.booster.feature_types
        coded = {}
        for place, (values, (_, column)) in enumerate(zip(known, features.items())):
            if values is None:
                if isinstance(column.dtype, pd.CategoricalDtype):
                    if len(column) and (types is None or types[place] != "c"):
                        raise InputError(
                            f"The model reads {column.name!r} as a number, and it holds categories. Convert it to "
                            "numbers. In a file, pass --numeric for it, and --missing for any word that marks a gap."
                        )
                    coded[place] = column.cat.categories.tolist()
            elif values.type == "string" and not b"".join(values.view("binary").to_pylist()).isascii():
                coded[place] = column.astype("category").cat.categories.tolist()
            else:
                coded[place] = values.to_pylist()
        return coded

    def _data(self, matrix: Matrix) -> xgboost.DMatrix:
        types = self.booster.feature_types
        return xgboost.DMatrix(matrix, missing=self.missing, feature_types=types, enable_categorical=True)

    def scores(self, features: Features) -> np.ndarray:
        margins = self.booster.inplace_predict(
            self.matrix(features), predict_type="margin", missing=self.missing, validate_features=False
        )
        return margins.reshape(features.shape[0], -1).astype(float)

    def contributions(self, features: Features) -> np.ndarray:
        matrix = self.matrix(features)
        parts = self.booster.predict(self._data(matrix), pred_contribs=True, validate_features=False)
        with_constant = parts.reshape(matrix.shape[0], -1, matrix.shape[1] + 1)
        return with_constant[..., :-1].astype(float)

    def ask(self, native: UserModel, features: Features, target: Target) -> np.ndarray:
        if not isinstance(native, xgboost.Booster):
            return super().ask(native, features, target)
        best = native.attr("best_iteration")
        rounds = 0 if best is None else int(best) + 1  # zero stands for all
        gives_labels = self.objective == "multi:softmax"
        data = xgboost.DMatrix(features, missing=self.missing, enable_categorical=True)
        answers = native.predict(data, output_margin=gives_labels, iteration_range=(0, rounds), validate_features=False)
        return target.expected(answers) if gives_labels else answers

    def growing(self, matrix: Matrix, weights: np.ndarray, settings: TreeSettings) -> Growing:
        if self.task == Number.task:
            self._check_room_for_trees(matrix)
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
        if settings.monotone:
            params["monotone_constraints"] = f"({','.join(map(str, settings.monotone))})"
        if self.params["interaction_constraints"]:
            params["interaction_constraints"] = self.params["interaction_constraints"]
        data = self._data(matrix)
        booster = xgboost.Booster(params, [data])

        def add(target: np.ndarray, trees: int) -> np.ndarray:
            first = booster.num_boosted_rounds()
            objective = squared_error(target, weights)
            for number in range(first, first + trees):
                booster.update(data, number, objective)
            return _leaves(booster[first:], data)

        return Growing(add, booster.copy)

    def leaves_in(self, ensemble: xgboost.Booster, matrix: Matrix) -> np.ndarray:
        return _leaves(ensemble, self._data(matrix))

    def leaf_values(self, ensemble: xgboost.Booster) -> list[np.ndarray]:
        """A leaf's number is its place among all nodes."""
        return [xgboost_json.leaf_values(tree) for tree in trees_of(ensemble)]

    def with_trees(self, ensembles: list[xgboost.Booster], values: list[np.ndarray]) -> "XGBoost":
        document = document_of(self.booster)
        structures = [tree for ensemble in ensembles for tree in trees_of(ensemble)]
        for structure, leaves in zip(structures, values):
            trees = [xgboost_json.with_leaf_values(structure, of_output) for of_output in leaves.T]
            xgboost_json.append_round(document["learner"], trees)
        return replace(self, booster=from_document(document))

    def check_offsets(self, features: Features) -> None:
        """XGBoost 3.2 misreads the offsets of a dart model's estimator."""
        if self.estimator is None:
            return
        offset = np.linspace(-1, 1, features.shape[0])
        scores = self.scores(features) - self._start
        margins = np.broadcast_to(offset[:, None], scores.shape).copy()
        served = self.native().predict(features, base_margin=margins, output_margin=True).reshape(scores.shape)
        if not np.allclose(
            served, scores + margins, rtol=_OFFSET_ROUNDING, atol=_OFFSET_ROUNDING * np.abs(scores).max()
        ):
            raise InputError(
                f"In XGBoost {xgboost.__version__}, this estimator's predict does not add base_margin to its scores. "
                "Upgrade XGBoost, or repair model.get_booster() and serve it through a DMatrix."
            )

    def under_offset(self) -> "XGBoost":
        """An offset, which XGBoost calls the base margin, takes the place of the base score."""
        document = document_of(self.booster)
        document["learner"]["learner_model_param"]["base_score"] = f"[{float(self.link.predictions(np.zeros(()))):E}]"
        return replace(self, booster=from_document(document), replaced_intercept=float(self._start[0]))

    @property
    def offset_rule(self) -> str:
        if not self._start.any():
            return super().offset_rule
        return f"{super().offset_rule} Do not pass it as base_margin, which would replace the base score."

    @property
    def _start(self) -> np.ndarray:
        """The scores before the first tree. The base score is kept as a prediction, except for several classes."""
        sizes = self._learner["learner_model_param"]
        start = np.array(sizes["base_score"].strip("[]").split(","), np.float32).astype(float)
        return np.resize(self.link.scores(start), max(int(sizes["num_class"]), 1))

    @property
    def _loss(self) -> Objective:
        settings = self._learner["objective"]
        if self.objective == "count:poisson":
            return Objective(POISSON_POWER, np.exp(float(settings["poisson_regression_param"]["max_delta_step"])))
        if self.objective == "reg:tweedie":
            return Objective(float(settings["tweedie_regression_param"]["tweedie_variance_power"]))
        if self.objective == "reg:gamma":
            return Objective(GAMMA_POWER)
        return Objective(hessian_factor=2 if self.traits == MULTICLASS else 1)

    def leaf_model(self, target: Target, y: np.ndarray, weights: np.ndarray) -> LeafModel:
        params = self.params
        is_dart = xgboost_json.dart_weights(self._learner) is not None
        if is_dart or forest_of(self._learner)["gbtree_model_param"]["num_parallel_tree"] != "1":
            raise InputError("Influence needs plain gradient boosting: no dart, and one tree a round.")
        values = self.leaf_values(self.booster)
        weights = weights * np.where(y == 1, float(params["scale_pos_weight"]), 1)
        in_use = {"subsample": float(params["subsample"]) < 1, "monotone_constraints": self.monotone}
        return LeafModel(
            values=values,
            objective=self._loss,
            weights=weights,
            start=self._start,
            start_weights=None if params["given_start"] else weights,
            l1=float(params["alpha"]),
            l2=[float(params["lambda"])] * len(values),
            limit=float(params["max_delta_step"]) or np.inf,
            unfollowed=[name for name, value in in_use.items() if value],
        )

    def nodes(self, ensemble: xgboost.Booster, values: list[np.ndarray]) -> list[Tree]:
        return [xgboost_json.as_tree(tree, leaves) for tree, leaves in zip(trees_of(ensemble), values)]

    def forests(self) -> list[Forest]:
        values = self.leaf_values(self.booster)
        dart_weights = xgboost_json.dart_weights(self._learner) or [1.0] * len(values)
        trees = self.nodes(self.booster, [weight * leaves for weight, leaves in zip(dart_weights, values)])
        forests = [Forest([], float(start)) for start in self._start]
        for tree, output in zip(trees, forest_of(self._learner)["tree_info"]):
            forests[output].trees.append(tree)
        return forests

    def native(self) -> UserModel:
        if self.estimator is None:
            return self.booster.copy()
        estimator = copy.deepcopy(self.estimator)
        estimator._Booster = self.booster.copy()
        return estimator

    def describe(self) -> str:
        return "XGBoost booster" if self.estimator is None else type(self.estimator).__name__

    def write(self, path: Path) -> xgboost.Booster:
        path.write_bytes(self.booster.save_raw("ubj" if path.suffix.lower() == ".ubj" else "json"))
        return xgboost.Booster(model_file=path)

    @staticmethod
    def ensemble_file(ensemble: xgboost.Booster) -> File:
        return File(bytes(ensemble.save_raw("json")), ".json")

    @staticmethod
    def ensemble_from(file: File) -> xgboost.Booster:
        return xgboost.Booster(model_file=bytearray(file.data))

    def record(self) -> Json:
        return {
            "file": self.ensemble_file(self.booster),
            "estimator": estimator_record(self.estimator),
            "parameters": self.params,
        }

    @classmethod
    def from_record(cls, record: Json, supplied: UserModel) -> "XGBoost":
        return cls(cls.ensemble_from(record["file"]), estimator_from(record["estimator"]), record["parameters"])


def _leaves(booster: xgboost.Booster, data: xgboost.DMatrix) -> np.ndarray:
    leaves = booster.predict(data, pred_leaf=True, validate_features=False)
    return leaves.reshape(data.num_row(), -1).astype(np.int32)
