"""The adapter for CatBoost. Corrections are CatBoost's own oblivious trees, which `sum_models` joins to the model.

They split on one category at a time, since CatBoost cannot save a sum of models that each have their own statistics of
a column's categories.
"""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, ClassVar

import catboost
import numpy as np
import pandas as pd

from fairfront.core.decision import Decision, Threshold
from fairfront.core.links import NORMAL_POWER, POISSON_POWER
from fairfront.core.target import Target
from fairfront.core.types import Json, UserModel
from fairfront.data.rows import Features, Matrix
from fairfront.errors import InputError
from fairfront.io.records import File
from fairfront.models.base import Growing, Reader, TreeSettings, dense
from fairfront.models.boosters import LibraryTrees
from fairfront.models.objectives import BINARY, LOGGED, MULTICLASS, ROBUST, SQUARED, ObjectiveTraits
from fairfront.models.scikit import EstimatorFacts
from fairfront.models.trees import Node, Tree

if TYPE_CHECKING:
    from fairfront.models.onnx.graph import Graph

_CLASSES = ("CatBoostClassifier", "CatBoostRegressor", "CatBoost")
_EXTRA_LEVELS = 1
"""An oblivious tree makes one split across a whole level, so it needs twice the leaves to fit as much."""
_LEAST_LEAF_WEIGHT = 1e-3
"""If a leaf has a value and no weight, CatBoost weighs its Shapley values by the batch that it is asked about."""
_BORDERS = 64
"""Of each number. More take longer to find, and gain a small tree nothing."""
_RARE = "(any rare category)"
"""Stands for the categories that are too rare to learn from, which a saved front then holds nothing of."""
_LEAST_CATEGORY_ROWS = 5
_MOST_CATEGORIES = 254
"""With the rare ones, that is as many as CatBoost splits on one at a time."""
_TREES_FOR_ONE = 3
"""For each tree that is asked for. Oblivious trees split on one category at a time, and cost little to run."""
_KEPT_METADATA = ("params", "output_options", "class_params", "binclass_probability_threshold", "catboost_version_info")
"""What a model needs in order to predict its own labels, by its own link and threshold, and to list its settings."""


@dataclass(frozen=True, eq=False)
class CatBoost(EstimatorFacts, LibraryTrees):
    kind = "catboost"
    READINGS: ClassVar[dict[str, ObjectiveTraits]] = {
        "Logloss": BINARY,
        "CrossEntropy": BINARY,
        "MultiClass": MULTICLASS,
        "RMSE": SQUARED,
        "Poisson": LOGGED,
        "Tweedie": LOGGED,
        "MAE": ROBUST,
        "MAPE": ROBUST,
        "Quantile": ROBUST,
        "Huber": ROBUST,
        "Expectile": ROBUST,
    }

    estimator: catboost.CatBoost

    @classmethod
    def reads(cls, model: UserModel) -> bool:
        return isinstance(model, catboost.CatBoost) and model.is_fitted()

    @classmethod
    def of(cls, model: UserModel) -> "CatBoost":
        return cls(_from_bytes(_bytes_of(model), _class_name(model)))

    @cached_property
    def _settings(self) -> Json:
        return self.estimator.get_all_params() if "params" in self.estimator.get_metadata() else {}

    @property
    def objective(self) -> str:
        return str(self._settings.get("loss_function", "custom")).partition(":")[0]

    @property
    def takes_trees(self) -> bool:
        """Only oblivious trees can be given other leaves, and `sum_models` joins no model that reads texts."""
        reads_more = self.estimator.get_text_feature_indices() or self.estimator.get_embedding_feature_indices()
        is_oblivious = self._settings.get("grow_policy") == "SymmetricTree"
        scores_both_of_two = self.traits == MULTICLASS and len(self.estimator.classes_) == 2
        return self.traits is not None and is_oblivious and not (reads_more or scores_both_of_two)

    @property
    def variance_power(self) -> float | None:
        if stated := re.search(r"variance_power=([\d.]+)", str(self._settings.get("loss_function"))):
            return float(stated[1])
        return {"RMSE": NORMAL_POWER, "Poisson": POISSON_POWER}.get(self.objective)

    @property
    def own_decision(self) -> Threshold | None:
        if not isinstance(self.estimator, catboost.CatBoostClassifier) or self.traits != BINARY:
            return None
        return Threshold(self.estimator.get_probability_threshold())

    @property
    def fitted_rows(self) -> int | None:
        if self.traits == MULTICLASS:  # whose leaves' weights CatBoost cannot give
            return None
        return round(self.estimator.get_leaf_weights()[: self.estimator.get_tree_leaf_counts()[0]].sum())

    @property
    def monotone(self) -> list[int]:
        given = self._settings.get("monotone_constraints") or {}
        signs = [int(given.get(str(place), 0)) for place in range(len(self.estimator.feature_names_))]
        return signs if any(signs) else []

    @property
    def categorical(self) -> list[int]:
        return self.estimator.get_cat_feature_indices()

    def matrix(self, features: Features) -> Matrix:
        """CatBoost reads words as they are. A table is known by its positions, as the correction's trees know it."""
        if not isinstance(features, pd.DataFrame):
            return features
        return features.set_axis(self.estimator.feature_names_, axis=1)

    def as_numbers(self, matrix: Matrix) -> np.ndarray:
        table = matrix if isinstance(matrix, pd.DataFrame) else pd.DataFrame(dense(matrix))
        columns = [column for _, column in table.items()]
        for place in self.categorical:
            columns[place] = pd.Series(pd.factorize(columns[place])[0])
        return np.column_stack([column.to_numpy(float, na_value=np.nan) for column in columns])

    def blanked(self, matrix: Matrix, barred: np.ndarray) -> Matrix:
        if not isinstance(matrix, pd.DataFrame):
            return super().blanked(matrix, barred)
        return matrix.assign(**dict.fromkeys(matrix.columns[barred], 0))

    def _pool(self, matrix: Matrix, **arguments: np.ndarray) -> catboost.Pool:
        texts = self.estimator.get_text_feature_indices()
        try:
            return catboost.Pool(matrix, cat_features=self.categorical, text_features=texts, **arguments)
        except catboost.CatBoostError as error:
            raise InputError(f"CatBoost cannot read these rows: {error}") from error

    def scores(self, features: Features) -> np.ndarray:
        sums = self.estimator.predict(self._pool(self.matrix(features)), prediction_type="RawFormulaVal")
        return sums.reshape(features.shape[0], -1)

    def contributions(self, features: Features) -> np.ndarray:
        parts = self.estimator.get_feature_importance(self._pool(self.matrix(features)), type="ShapValues")
        with_constant = parts.reshape(features.shape[0], -1, features.shape[1] + 1)
        return with_constant[..., :-1]

    def ask(self, native: UserModel, features: Features, target: Target) -> np.ndarray:
        if type(native) is catboost.CatBoost:  # whose `predict` gives the sum of the trees
            return target.expected(native.predict(features).reshape(features.shape[0], -1))
        return super().ask(native, features, target)

    def growing(self, matrix: Matrix, weights: np.ndarray, settings: TreeSettings) -> Growing:
        depth = int(np.ceil(np.log2(settings.leaves))) + _EXTRA_LEVELS
        params = {
            "loss_function": "RMSE",
            "depth": min(depth, self._settings["depth"]),
            "learning_rate": settings.rate,
            "l2_leaf_reg": settings.l2 / weights.mean(),
            "border_count": _BORDERS,
            "nan_mode": "Max" if self._settings["nan_mode"] == "Max" else "Min",
            "one_hot_max_size": _MOST_CATEGORIES + 1,
            "bootstrap_type": "No",
            "random_strength": 0,
            "boost_from_average": False,
            "boosting_type": "Plain",
            "random_seed": settings.seed,
            "allow_writing_files": False,
            "verbose": False,
        }
        if settings.monotone:
            params["monotone_constraints"] = list(settings.monotone)
        common = self._without_rare(matrix)
        real_rows = self._pool(matrix)
        grown: list[catboost.CatBoost] = []

        def add(target: np.ndarray, trees: int) -> np.ndarray:
            rows = self._pool(common, label=target, weight=weights)
            try:
                grown.append(catboost.CatBoost(params | {"iterations": trees * _TREES_FOR_ONE}).fit(rows))
            except catboost.CatBoostError as error:  # no feature varies, or the target does not
                raise InputError(f"CatBoost can grow no correction on these rows: {error}") from error
            return grown[-1].calc_leaf_indexes(real_rows).astype(np.int32)

        return Growing(add, lambda: _summed(grown))

    def _without_rare(self, matrix: Matrix) -> Matrix:
        if not self.categorical:
            return matrix
        table = pd.DataFrame(matrix).copy()
        for name in table.columns[self.categorical]:
            codes, values = pd.factorize(table[name])
            counts = pd.Series(np.bincount(codes))
            is_common = (counts >= _LEAST_CATEGORY_ROWS) & (
                counts.rank(method="first", ascending=False) <= _MOST_CATEGORIES
            )
            texts = np.where(is_common, np.array(list(map(str, values)), dtype=object), _RARE)
            table[name] = pd.Categorical(texts).take(codes)
        return table

    def leaves_in(self, ensemble: catboost.CatBoost, matrix: Matrix) -> np.ndarray:
        return ensemble.calc_leaf_indexes(self._pool(matrix)).astype(np.int32)

    def leaf_values(self, ensemble: catboost.CatBoost) -> list[np.ndarray]:
        return np.split(ensemble.get_leaf_values(), np.cumsum(ensemble.get_tree_leaf_counts())[:-1])

    def nodes(self, ensemble: catboost.CatBoost, values: list[np.ndarray]) -> list[Tree]:
        """A split on a category is given as one on the first category, since it has no order either way."""
        document = _document_of(ensemble)
        numbers = document["features_info"].get("float_features", [])
        by_index = {feature["feature_index"]: feature for feature in numbers}

        def under(splits: list[Json], leaves: np.ndarray) -> Tree:
            """A leaf's number has a bit for each split, and the last split's is the highest."""
            if not splits:
                return float(leaves[0])
            *others, split = splits
            left, right = (under(others, half) for half in np.split(leaves, 2))
            if split["split_type"] != "FloatFeature":
                return Node(self.categorical[0], 0.0, True, None, True, left, right)
            feature = by_index[split["float_feature_index"]]
            missing_left = feature["nan_value_treatment"] != "AsTrue"
            return Node(feature["flat_feature_index"], split["border"], True, None, missing_left, left, right)

        trees = document["oblivious_trees"]
        return [under(tree["splits"] or [], own[: len(tree["leaf_values"])]) for tree, own in zip(trees, values)]

    def with_trees(self, ensembles: list[catboost.CatBoost], values: list[np.ndarray]) -> "CatBoost":
        metadata = self.estimator.get_metadata()
        kept = {key: metadata[key] for key in _KEPT_METADATA if key in metadata}
        correction = _with_leaf_values(_summed(ensembles), values, kept)
        whole = _summed([self.estimator, correction])
        for key in list(whole.get_metadata()):
            if key.startswith(("model0:", "model1:")):  # the settings and the training curves of every part
                del whole.get_metadata()[key]
        for key, value in kept.items():
            whole.get_metadata()[key] = value
        return CatBoost(_from_bytes(_bytes_of(whole), _class_name(self.estimator)))

    def with_decision(self, decision: Decision) -> "CatBoost":
        if self.own_decision is None or not isinstance(decision, Threshold):
            return self
        estimator = self.native()
        estimator.set_probability_threshold(decision.cut_probability)
        return CatBoost(estimator)

    def native(self) -> UserModel:
        return self.of(self.estimator).estimator

    def describe(self) -> str:
        return _class_name(self.estimator)

    def to_onnx(self, graph: "Graph", features: str, reader: Reader) -> str:
        if self.categorical:
            raise InputError("CatBoost's statistics of categories have no ONNX form. Export it as .cbm.")
        document = _document_of(self.estimator)
        scale, biases = document["scale_and_bias"]
        values = [np.reshape(tree["leaf_values"], (-1, len(biases))) for tree in document["oblivious_trees"]]
        sums = [
            graph.trees(features, self.nodes(self.estimator, [scale * leaves[:, output] for leaves in values]), bias)
            for output, bias in enumerate(biases)
        ]
        return graph.op("Concat", *sums, axis=1)

    def write(self, path: Path) -> catboost.CatBoost:
        file_format = "json" if path.suffix.lower() == ".json" else "cbm"
        self.estimator.save_model(str(path), format=file_format)
        return type(self.estimator)().load_model(str(path), format=file_format)

    @staticmethod
    def ensemble_file(ensemble: catboost.CatBoost) -> File:
        return File(_bytes_of(ensemble), ".cbm")

    @staticmethod
    def ensemble_from(file: File) -> catboost.CatBoost:
        return _from_bytes(file.data, "CatBoost")

    def record(self) -> Json:
        return {"file": self.ensemble_file(self.estimator), "class": _class_name(self.estimator)}

    @classmethod
    def from_record(cls, record: Json, supplied: UserModel) -> "CatBoost":
        return cls(_from_bytes(record["file"].data, record["class"]))


def _class_name(model: catboost.CatBoost) -> str:
    return next(name for name in _CLASSES if isinstance(model, getattr(catboost, name)))


def _summed(models: list[catboost.CatBoost]) -> catboost.CatBoost:
    return catboost.sum_models(models)


def _bytes_of(model: catboost.CatBoost, file_format: str = "cbm") -> bytes:
    with TemporaryDirectory() as folder:
        path = Path(folder, "model")
        model.save_model(str(path), format=file_format)
        return path.read_bytes()


def _from_bytes(data: bytes, class_name: str, file_format: str = "cbm") -> catboost.CatBoost:
    kind = {name: getattr(catboost, name) for name in _CLASSES}[class_name]
    with TemporaryDirectory() as folder:
        path = Path(folder, "model")
        path.write_bytes(data)
        return kind().load_model(str(path), format=file_format)


def _document_of(model: catboost.CatBoost) -> Json:
    return json.loads(_bytes_of(model, "json"))


def _with_leaf_values(trees: catboost.CatBoost, values: list[np.ndarray], metadata: Json) -> catboost.CatBoost:
    """Trees of one output, with these values of shape (leaves, outputs). Only their JSON form can gain outputs."""
    outputs = values[0].shape[1]
    document = _document_of(trees)
    for tree, leaves in zip(document["oblivious_trees"], values):
        tree["leaf_values"] = leaves.ravel().tolist()
        tree["leaf_weights"] = [max(weight, _LEAST_LEAF_WEIGHT) for weight in tree["leaf_weights"]]
    document["scale_and_bias"] = [1, [0] * outputs]
    document["model_info"] = {"class_params": json.loads(metadata["class_params"])} if outputs > 1 else {}
    return _from_bytes(json.dumps(document).encode(), "CatBoost", "json")
