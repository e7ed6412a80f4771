"""The adapter for scikit-learn's linear models and multi-layer perceptrons: stacks of one dense layer or several."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import expit

from fairfront.core.decision import FLOAT32_ROUNDING
from fairfront.core.links import GAMMA_POWER, NORMAL_POWER, POISSON_POWER, Link
from fairfront.core.target import Target
from fairfront.core.types import Json, UserModel
from fairfront.data.rows import Features, Matrix, as_matrix
from fairfront.errors import InputError
from fairfront.models.base import Differentiable, Reader, TrainingLoss, loss_derivatives
from fairfront.models.layers import Layer, LayerJacobian
from fairfront.models.scikit import LINEAR_REGRESSORS, EstimatorFacts, class_weighted, linear_terms
from fairfront.models.scikit_saving import estimator_from, estimator_record
from fairfront.optional import is_instance

if TYPE_CHECKING:
    from fairfront.models.onnx.graph import Graph

_AUTO_BATCH_ROWS = 200
"""What a perceptron's `batch_size="auto"` stands for."""


class Activation(NamedTuple):
    apply: Callable[[np.ndarray], np.ndarray]
    slope: Callable[[np.ndarray], np.ndarray]
    """The derivative, as a function of the activation's output."""
    onnx_name: str


ACTIVATIONS = {
    "relu": Activation(lambda inputs: np.maximum(inputs, 0), lambda outputs: outputs > 0, "Relu"),
    "tanh": Activation(np.tanh, lambda outputs: 1 - outputs**2, "Tanh"),
    "logistic": Activation(expit, lambda outputs: outputs * (1 - outputs), "Sigmoid"),
    "identity": Activation(lambda inputs: inputs, np.ones_like, "Identity"),
}


class DenseLayer(NamedTuple):
    weight: np.ndarray
    """Shape (units, inputs)."""
    bias: np.ndarray
    """Shape (units,)."""


class _LayerSlices(NamedTuple):
    """Where a layer's weights and biases lie in the flat parameters."""

    weight: slice
    bias: slice


class _Penalty(NamedTuple):
    """A linear model's penalty, beside its mean loss."""

    strength: float
    l1_share: float


def _is_linear_model(model: UserModel, *names: str) -> bool:
    return any(is_instance(model, "sklearn.linear_model", name) for name in names)


def is_dense_estimator(model: UserModel) -> bool:
    """Whether this adapter reads it. Weights that must stay positive do not count, as a repair could turn them."""
    if any(is_instance(model, "sklearn.neural_network", name) for name in ("MLPClassifier", "MLPRegressor")):
        return True
    return _is_linear_model(model, "LogisticRegression", *LINEAR_REGRESSORS) and not getattr(model, "positive", False)


@dataclass(frozen=True, eq=False)
class DenseEstimator(EstimatorFacts, Differentiable):
    kind = "dense layers"

    estimator: UserModel
    last_only: bool = False
    """Only the last layer's parameters move."""

    @classmethod
    def reads(cls, model: UserModel) -> bool:
        return is_dense_estimator(model)

    @classmethod
    def of(cls, model: UserModel) -> "DenseEstimator":
        estimator = copy.deepcopy(model)
        if hasattr(estimator, "densify"):
            estimator = estimator.densify()
        return cls(estimator)

    @property
    def is_network(self) -> bool:
        return hasattr(self.estimator, "coefs_")

    @property
    def link(self) -> Link:
        link = getattr(self.estimator, "link", "auto")
        is_log = link == "log" or (link == "auto" and self.variance_power > 0)
        return Link.LOG if is_log else Link.IDENTITY

    @property
    def variance_power(self) -> float:
        if _is_linear_model(self.estimator, "PoissonRegressor") or getattr(self.estimator, "loss", None) == "poisson":
            return POISSON_POWER
        if _is_linear_model(self.estimator, "GammaRegressor"):
            return GAMMA_POWER
        return float(getattr(self.estimator, "power", NORMAL_POWER))

    @property
    def stack(self) -> list[DenseLayer]:
        """The layers, whose arrays are views of the estimator's own, but for a linear model's bias."""
        estimator = self.estimator
        if self.is_network:
            return [DenseLayer(weight.T, bias) for weight, bias in zip(estimator.coefs_, estimator.intercepts_)]
        weight = np.atleast_2d(estimator.coef_)
        return [DenseLayer(weight, np.resize(estimator.intercept_, len(weight)))]

    @property
    def _activation(self) -> Activation:
        return ACTIVATIONS[self.estimator.activation]

    @property
    def _slices(self) -> dict[int, _LayerSlices]:
        """The moving layers, by their places in the stack."""
        stack = self.stack
        first_moving = len(stack) - 1 if self.last_only else 0
        slices = {}
        start = 0
        for place in range(first_moving, len(stack)):
            middle = start + stack[place].weight.size
            end = middle + stack[place].bias.size
            slices[place] = _LayerSlices(slice(start, middle), slice(middle, end))
            start = end
        return slices

    @property
    def size(self) -> int:
        return max(slices.bias.stop for slices in self._slices.values())

    @property
    def is_linear(self) -> bool:
        return len(self._slices) == 1

    @property
    def rounding(self) -> float:
        return FLOAT32_ROUNDING if self.stack[0].weight.dtype == np.float32 else super().rounding

    def _forward(self, features: Features) -> tuple[list[Matrix], np.ndarray]:
        """The input of each layer, and the scores in the estimator's own precision."""
        *hidden, last = self.stack
        inputs = [as_matrix(features)]
        for layer in hidden:
            inputs.append(self._activation.apply(inputs[-1] @ layer.weight.T + layer.bias))
        return inputs, inputs[-1] @ last.weight.T + last.bias

    def scores(self, features: Features) -> np.ndarray:
        _, scores = self._forward(features)
        return scores.astype(float)

    def contributions(self, features: Features) -> np.ndarray | None:
        return None if self.is_network else linear_terms(self.estimator, features)

    def jacobian(self, features: Features) -> LayerJacobian:
        inputs, scores = self._forward(features)
        moving = self._slices
        signals = None
        layers = []
        for place, slices in reversed(moving.items()):
            layers.append(Layer(inputs[place], signals, slices.weight, slices.bias))
            if place - 1 in moving:
                weight = self.stack[place].weight
                on_inputs = weight if signals is None else np.tensordot(signals, weight, 1)
                signals = on_inputs * self._activation.slope(inputs[place])[:, None]
        return LayerJacobian(layers, self.size, scores.astype(float), scores.dtype if self.is_network else float)

    def moved(self, change: np.ndarray) -> "DenseEstimator":
        moved = replace(self, estimator=self.native())
        stack = moved.stack
        for place, slices in self._slices.items():
            weight, bias = stack[place]
            weight += change[slices.weight].reshape(weight.shape)
            bias += change[slices.bias]
        if not self.is_network:
            bias = stack[0].bias
            is_bare_number = bias.size == 1 and not np.ndim(self.estimator.intercept_)
            moved.estimator.intercept_ = bias[0] if is_bare_number else bias
        return moved

    def head(self, features: Features) -> tuple["DenseEstimator", Features]:
        if not (self.last_only and len(self.stack) > 1):
            return self, features
        last = copy.copy(self.estimator)
        last.coefs_ = last.coefs_[-1:]
        last.intercepts_ = last.intercepts_[-1:]
        inputs, _ = self._forward(features)
        return replace(self, estimator=last), inputs[-1]

    def last_layer(self, features: Features) -> tuple["DenseEstimator", np.ndarray]:
        last = replace(self, last_only=True)
        return last, np.arange(self.size - last.size, self.size)

    def training_loss(self, target: Target, y: np.ndarray, weights: np.ndarray) -> TrainingLoss:
        estimator = self.estimator
        weights = class_weighted(estimator, y, weights)
        derivatives = partial(loss_derivatives, target)
        if self.is_network:
            return TrainingLoss(derivatives, weights, self._network_ridge(weights))

        slices = self._slices[0]
        penalty = _penalty(estimator, weights.sum())
        ridge = np.zeros(self.size)
        ridge[slices.weight] = penalty.strength * (1 - penalty.l1_share)
        if (
            getattr(estimator, "solver_", getattr(estimator, "solver", None)) == "liblinear"
        ):  # it penalises the intercept too
            ridge[slices.bias] = ridge[0] / (_setting(estimator, "intercept_scaling") or 1.0) ** 2

        lasso_zeros = (penalty.l1_share > 0) & (self.stack[0].weight == 0)
        zeros = np.zeros(self.size, dtype=bool)
        zeros[slices.weight] = lasso_zeros.ravel()
        # A feature that the lasso left out of every output stays out.
        frozen = np.zeros(self.size, dtype=bool)
        frozen[slices.weight] = np.tile(lasso_zeros.all(axis=0), len(lasso_zeros))
        frozen[slices.bias] = not estimator.fit_intercept
        return TrainingLoss(derivatives, weights, ridge, frozen, zeros)

    def _network_ridge(self, weights: np.ndarray) -> np.ndarray:
        """A perceptron's penalty is divided by the weight of one batch."""
        estimator = self.estimator
        if estimator.solver == "lbfgs":
            batch_rows = len(weights)
        else:
            asked_rows = _AUTO_BATCH_ROWS if estimator.batch_size == "auto" else estimator.batch_size
            batch_rows = min(asked_rows, len(weights))
        ridge = np.zeros(self.size)
        for slices in self._slices.values():
            ridge[slices.weight] = estimator.alpha / (batch_rows * weights.mean())
        return ridge

    def parameters_reading(self, features: np.ndarray) -> np.ndarray | None:
        if self.is_network:
            return None
        outputs = len(self.stack[0].bias)
        return np.concatenate([np.tile(features, outputs), np.zeros(outputs, bool)])

    def native(self) -> UserModel:
        return copy.deepcopy(self.estimator)

    def record(self) -> Json:
        return {"estimator": estimator_record(self.estimator), "last_only": self.last_only}

    @classmethod
    def from_record(cls, record: Json, supplied: UserModel) -> "DenseEstimator":
        return cls(estimator_from(record["estimator"]), record["last_only"])

    def to_onnx(self, graph: "Graph", features: str, reader: Reader) -> str:
        values = features
        for place, layer in enumerate(self.stack):
            if place:
                values = graph.op(self._activation.onnx_name, graph.single(values))
            product = graph.op("MatMul", graph.double(values), layer.weight.T.astype(float))
            values = graph.op("Add", product, layer.bias.astype(float))
        return values


def _penalty(model: UserModel, total_weight: float) -> _Penalty:
    if hasattr(model, "classes_"):
        return _logistic_penalty(model, total_weight)
    # A cross-validated model keeps what it chose under the setting's name with an underscore.
    alpha = float(np.ravel(getattr(model, "alpha_", getattr(model, "alpha", 0.0)))[0])
    is_lasso = hasattr(model, "selection")
    l1_share = getattr(model, "l1_ratio_", getattr(model, "l1_ratio", float(is_lasso)))
    if _is_linear_model(model, "Ridge", "RidgeCV"):  # their loss is a sum over the rows
        alpha /= total_weight
    return _Penalty(alpha, l1_share)


def _logistic_penalty(model: UserModel, total_weight: float) -> _Penalty:
    penalty = getattr(model, "penalty", "deprecated")
    if penalty is None:
        return _Penalty(0.0, 0.0)
    if penalty not in ("deprecated", "l1", "l2", "elasticnet"):
        raise InputError(f"The penalty {penalty!r} is unknown, so the model's training loss is too.")
    l1_ratio = np.ravel(model.l1_ratio_)[0] if hasattr(model, "l1_ratio_") else model.l1_ratio
    l1_share = {"l1": 1.0, "l2": 0.0}.get(penalty, l1_ratio or 0.0)
    return _Penalty(_logistic_strength(model) / total_weight, l1_share)


def _logistic_strength(model: UserModel) -> float:
    """From scikit-learn 1.10, `alpha` takes the place of `1 / C`, which still holds where it is given."""
    if hasattr(model, "alpha_"):
        return float(np.ravel(model.alpha_)[0])
    inverse = model.C_ if hasattr(model, "C_") else _setting(model, "C")
    return model.alpha if inverse is None else 1 / np.ravel(inverse)[0]


def _setting(model: UserModel, name: str) -> float | None:
    """None if this version of scikit-learn has no such setting, or has deprecated it and the user left it out."""
    value = getattr(model, name, None)
    return None if isinstance(value, str) else value
