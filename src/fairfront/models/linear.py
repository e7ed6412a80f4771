"""scikit-learn's linear models and multi-layer perceptrons: stacks of one dense layer or several."""

import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from fairfront.core.decision import FLOAT32_ROUNDING
from fairfront.core.target import Number, Target
from fairfront.data.rows import as_matrix
from fairfront.errors import InputError
from fairfront.models.base import Differentiable, TrainingLoss, loss_derivatives
from fairfront.models.layers import Layer, LayerJacobian
from fairfront.models.scikit import (
    LINEAR_REGRESSORS,
    EstimatorFacts,
    class_weighted,
    estimator_from,
    estimator_record,
    linear_terms,
)
from fairfront.optional import is_instance

# Each activation, its derivative as a function of its output, and its name in ONNX.
ACTIVATIONS: dict[str, tuple[Any, Any, str]] = {
    "relu": (lambda z: np.maximum(z, 0), lambda a: a > 0, "Relu"),
    "tanh": (np.tanh, lambda a: 1 - a**2, "Tanh"),
    "logistic": (expit, lambda a: a * (1 - a), "Sigmoid"),
    "identity": (lambda z: z, np.ones_like, "Identity"),
}


def is_dense_estimator(model: Any) -> bool:
    """Weights that must stay positive do not count, as a repair could turn their sign."""
    linear = any(is_instance(model, "sklearn.linear_model", n) for n in ["LogisticRegression", *LINEAR_REGRESSORS])
    network = any(is_instance(model, "sklearn.neural_network", n) for n in ["MLPClassifier", "MLPRegressor"])
    return network or (linear and not getattr(model, "positive", False))


@dataclass(frozen=True, eq=False)
class DenseEstimator(EstimatorFacts, Differentiable):
    kind = "dense layers"
    estimator: Any
    last_only: bool = False
    """Only the last layer's parameters move."""

    @classmethod
    def of(cls, model: Any, last_only: bool) -> "DenseEstimator":
        estimator = copy.deepcopy(model)
        return cls(estimator.densify() if hasattr(estimator, "densify") else estimator, last_only)

    @property
    def is_network(self) -> bool:
        return hasattr(self.estimator, "coefs_")

    @property
    def task(self) -> str:
        return "regression" if self.classes is None else "binary" if len(self.classes) == 2 else "multiclass"

    @property
    def log_link(self) -> bool:
        link = getattr(self.estimator, "link", "auto")
        return link == "log" or (link == "auto" and _variance_power(self.estimator) > 0)

    @property
    def stack(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each layer's weights (outputs by inputs) and biases."""
        if self.is_network:
            return [(weight.T, bias) for weight, bias in zip(self.estimator.coefs_, self.estimator.intercepts_)]
        return [(weight := np.atleast_2d(self.estimator.coef_), np.resize(self.estimator.intercept_, len(weight)))]

    @property
    def _slices(self) -> dict[int, tuple[slice, slice]]:
        """Where each moving layer's weights and biases lie in the flat parameters."""
        slices, start = {}, 0
        for place, (weight, bias) in list(enumerate(self.stack))[-1 if self.last_only else 0 :]:
            middle = start + weight.size
            slices[place] = slice(start, middle), slice(middle, middle + bias.size)
            start = middle + bias.size
        return slices

    @property
    def size(self) -> int:
        return max(bias.stop for _, bias in self._slices.values())

    @property
    def is_linear(self) -> bool:
        return len(self._slices) == 1

    def _forward(self, features: Any) -> list[Any]:
        """The input of each layer, then the scores."""
        values = [as_matrix(features)]
        for place, (weight, bias) in enumerate(self.stack, start=1):
            z = values[-1] @ weight.T + bias
            values.append(z if place == len(self.stack) else ACTIVATIONS[self.estimator.activation][0](z))
        return values

    @property
    def rounding(self) -> float:
        return FLOAT32_ROUNDING if self.stack[0][0].dtype == np.float32 else super().rounding

    def scores(self, features: Any) -> np.ndarray:
        return self._forward(features)[-1].astype(float)

    def contributions(self, features: Any) -> np.ndarray | None:
        return None if self.is_network else linear_terms(self.estimator, features)

    def jacobian(self, features: Any) -> LayerJacobian:
        *inputs, scores = self._forward(features)
        signals, layers = None, []
        for place, slices in reversed(self._slices.items()):
            layers.append(Layer(inputs[place], signals, *slices))
            if place - 1 in self._slices:
                weight, slopes = self.stack[place][0], ACTIVATIONS[self.estimator.activation][1](inputs[place])
                signals = (weight if signals is None else np.tensordot(signals, weight, 1)) * slopes[:, None]
        return LayerJacobian(layers, self.size, scores.astype(float), scores.dtype if self.is_network else float)

    def moved(self, change: np.ndarray) -> "DenseEstimator":
        moved = replace(self, estimator=self.native())
        stack = moved.stack
        for place, slices in self._slices.items():
            for values, where in zip(stack[place], slices):
                values += change[where].reshape(values.shape)
        if not self.is_network:  # an intercept may be a bare number, of which the stack holds a copy
            moved.estimator.intercept_ = (
                stack[0][1] if stack[0][1].size > 1 or np.ndim(self.estimator.intercept_) else stack[0][1][0]
            )
        return moved

    def head(self, features: Any) -> tuple["DenseEstimator", Any]:
        if not (self.last_only and len(self.stack) > 1):
            return self, features
        last = copy.copy(self.estimator)
        last.coefs_, last.intercepts_ = last.coefs_[-1:], last.intercepts_[-1:]
        return replace(self, estimator=last), self._forward(features)[-2]

    def last_layer(self, features: Any) -> tuple["DenseEstimator", np.ndarray]:
        last = replace(self, last_only=True)
        return last, np.arange(self.size - last.size, self.size)

    def training_loss(self, target: Target, y: np.ndarray, weights: np.ndarray) -> TrainingLoss:
        model, weights = self.estimator, class_weighted(self.estimator, y, weights)
        derivatives = self._deviance if isinstance(target, Number) else partial(loss_derivatives, target)
        ridge, frozen = np.zeros(self.size), np.zeros(self.size, dtype=bool)
        if self.is_network:
            # Its penalty is divided by the weight of one batch.
            batch = 200 if model.batch_size == "auto" else model.batch_size
            batch = len(y) if model.solver == "lbfgs" else min(batch, len(y))
            for where, _ in self._slices.values():
                ridge[where] = model.alpha / (batch * weights.mean())
            return TrainingLoss(derivatives, weights, ridge)
        (weight, bias), (strength, l1_share) = self._slices[0], _penalty(model, weights.sum())
        ridge[weight] = strength * (1 - l1_share)
        if getattr(model, "solver", None) == "liblinear":  # it penalises the intercept too
            ridge[bias] = ridge[0] / model.intercept_scaling**2
        zeros = np.zeros_like(frozen)
        zeros[weight] = (l1_share > 0) & (model.coef_.ravel() == 0)
        unread = zeros[weight].reshape(self.stack[0][0].shape).all(axis=0)  # a feature that it left out stays out
        frozen[weight], frozen[bias] = np.resize(unread, weight.stop), not model.fit_intercept
        return TrainingLoss(derivatives, weights, ridge, frozen, zeros)

    def _deviance(self, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The derivatives of half a Tweedie deviance. Where the second can be negative, its mean stands in for it."""
        power, mean = _variance_power(self.estimator), np.exp(scores) if self.log_link else scores
        slope = mean if self.log_link else 1.0
        first, second = (mean - y[:, None]) * slope / mean**power, slope**2 / mean**power
        return first, (second + (1 - power) * first if self.log_link and 1 <= power <= 2 else second)[..., None]

    def parameters_reading(self, features: np.ndarray) -> np.ndarray | None:
        outputs = len(self.stack[0][1])
        return None if self.is_network else np.r_[np.tile(features, outputs), np.zeros(outputs, bool)]

    def native(self) -> Any:
        return copy.deepcopy(self.estimator)

    def record(self) -> dict[str, Any]:
        return {"estimator": estimator_record(self.estimator), "last_only": self.last_only}

    @classmethod
    def from_record(cls, record: dict[str, Any], supplied: Any) -> "DenseEstimator":
        return cls(estimator_from(record["estimator"]), record["last_only"])

    def to_onnx(self, graph: Any, features: str, reader: Any) -> str:
        for place, (weight, bias) in enumerate(self.stack):
            if place:
                features = graph.op(ACTIVATIONS[self.estimator.activation][2], graph.single(features))
            product = graph.op("MatMul", graph.double(features), weight.T.astype(float))
            features = graph.op("Add", product, bias.astype(float))
        return features


def _variance_power(model: Any) -> float:
    """A label's variance is taken to grow as its mean to this power."""
    if is_instance(model, "sklearn.linear_model", "PoissonRegressor") or getattr(model, "loss", None) == "poisson":
        return 1
    return 2 if is_instance(model, "sklearn.linear_model", "GammaRegressor") else getattr(model, "power", 0)


def _penalty(model: Any, total_weight: float) -> tuple[float, float]:
    """A linear model's penalty beside its mean loss, and the L1 share of it."""
    if not hasattr(model, "classes_"):
        alpha = float(np.ravel(getattr(model, "alpha_", getattr(model, "alpha", 0.0)))[0])
        summed = any(is_instance(model, "sklearn.linear_model", name) for name in ("Ridge", "RidgeCV"))
        l1_share = getattr(model, "l1_ratio_", getattr(model, "l1_ratio", float(hasattr(model, "selection"))))
        return alpha / total_weight if summed else alpha, l1_share
    penalty = getattr(model, "penalty", "deprecated")
    if penalty is None:
        return 0.0, 0.0
    if penalty not in ("deprecated", "l1", "l2", "elasticnet"):
        raise InputError(f"The penalty {penalty!r} is unknown, so the model's training loss is too.")
    tuned = hasattr(model, "C_")
    C, share = (np.ravel(model.C_)[0], np.ravel(model.l1_ratio_)[0]) if tuned else (model.C, model.l1_ratio)
    return 1 / (C * total_weight), {"l1": 1.0, "l2": 0.0}.get(penalty, share or 0.0)
