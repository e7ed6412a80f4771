"""scikit-learn's `LogisticRegression` and `MLPClassifier`: stacks of one dense layer or several."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from fairfront.core.decision import FLOAT32_ROUNDING
from fairfront.data.rows import as_matrix
from fairfront.errors import InputError
from fairfront.models.base import Differentiable, TrainingLoss
from fairfront.models.layers import Layer, LayerJacobian
from fairfront.models.scikit import EstimatorFacts, class_weighted, estimator_from, estimator_record

# Each activation, its derivative as a function of its output, and its name in ONNX.
ACTIVATIONS: dict[str, tuple[Any, Any, str]] = {
    "relu": (lambda z: np.maximum(z, 0), lambda a: a > 0, "Relu"),
    "tanh": (np.tanh, lambda a: 1 - a**2, "Tanh"),
    "logistic": (expit, lambda a: a * (1 - a), "Sigmoid"),
    "identity": (lambda z: z, np.ones_like, "Identity"),
}


def cross_entropy(logits: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    p = expit(logits)
    return p - y, p * (1 - p)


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
    def stack(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each layer's weights (outputs by inputs) and biases."""
        if self.is_network:
            return [(weight.T, bias) for weight, bias in zip(self.estimator.coefs_, self.estimator.intercepts_)]
        return [(self.estimator.coef_, np.atleast_1d(self.estimator.intercept_))]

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
        """The input of each layer, then the logits."""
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

    def jacobian(self, features: Any) -> LayerJacobian:
        *inputs, logits = self._forward(features)
        signals = np.ones(logits.shape, dtype=logits.dtype if self.is_network else float)
        layers = []
        for place, slices in reversed(self._slices.items()):
            layers.append(Layer(inputs[place], signals, *slices))
            if place - 1 in self._slices:
                signals = signals @ self.stack[place][0] * ACTIVATIONS[self.estimator.activation][1](inputs[place])
        return LayerJacobian(layers, self.size, logits[:, 0].astype(float))

    def moved(self, change: np.ndarray) -> "DenseEstimator":
        moved = replace(self, estimator=self.native())
        for place, slices in self._slices.items():
            for values, where in zip(moved.stack[place], slices):
                values += change[where].reshape(values.shape)
        return moved

    def training_loss(self, y: np.ndarray, weights: np.ndarray) -> TrainingLoss:
        model = self.estimator
        weights = class_weighted(model, y, weights)
        ridge, frozen = np.zeros(self.size), np.zeros(self.size, dtype=bool)
        if self.is_network:
            # Its penalty is divided by the weight of one batch.
            batch = 200 if model.batch_size == "auto" else model.batch_size
            batch = len(y) if model.solver == "lbfgs" else min(batch, len(y))
            for where, _ in self._slices.values():
                ridge[where] = model.alpha / (batch * weights.mean())
            return TrainingLoss(cross_entropy, weights, ridge)
        strength, l1_share = _penalty(model)
        ridge[:-1] = strength * (1 - l1_share) / weights.sum()
        if model.solver == "liblinear":  # it penalises the intercept too
            ridge[-1] = ridge[0] / model.intercept_scaling**2
        frozen[:-1] = (l1_share > 0) & (model.coef_[0] == 0)  # a small change leaves the lasso's zeros at zero
        frozen[-1] = not model.fit_intercept
        return TrainingLoss(cross_entropy, weights, ridge, frozen)

    def parameters_reading(self, features: np.ndarray) -> np.ndarray | None:
        return None if self.is_network else np.append(features, False)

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


def _penalty(model: Any) -> tuple[float, float]:
    """A logistic regression's 1/C and the L1 share of it, under the old parameters or the new."""
    penalty = getattr(model, "penalty", "deprecated")
    if penalty is None:
        return 0.0, 0.0
    if penalty not in ("deprecated", "l1", "l2", "elasticnet"):
        raise InputError(f"The penalty {penalty!r} is unknown, so the model's training loss is too.")
    tuned = hasattr(model, "C_")
    C, share = (np.ravel(model.C_)[0], np.ravel(model.l1_ratio_)[0]) if tuned else (model.C, model.l1_ratio)
    return 1 / C, {"l1": 1.0, "l2": 0.0}.get(penalty, share or 0.0)
