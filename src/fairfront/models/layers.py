"""The Jacobian of any model whose moving parameters are those of dense layers."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

_BLOCK = 2**21
"""The most numbers in a temporary of rows by vectors by outputs."""


class Layer(NamedTuple):
    """A row's gradient in the layer's weights is the outer product of its signal and its input."""

    inputs: Any
    signals: np.ndarray
    """Rows by outputs: the derivative of the logit in the layer's outputs."""
    weight: slice | None
    """Where the outputs-by-inputs matrix lies in the flat parameters."""
    bias: slice | None


@dataclass(frozen=True)
class LayerJacobian:
    """Each product costs one matrix product a layer, with no pass through the network."""

    layers: list[Layer]
    size: int
    outputs: np.ndarray

    @property
    def width(self) -> int:
        """How many numbers it holds for each row."""
        return sum(layer.inputs.shape[1] + layer.signals.shape[1] for layer in self.layers)

    def logits(self) -> np.ndarray:
        return self.outputs

    def jvp(self, vectors: np.ndarray) -> np.ndarray:
        result = np.zeros((len(vectors), len(self.outputs)))
        for layer, some in self._blocks(len(vectors)):
            part = vectors[some].astype(layer.signals.dtype, copy=False)
            rows, width = layer.signals.shape
            if layer.weight:
                moved = layer.inputs @ part[:, layer.weight].reshape(len(part) * width, -1).T
                result[some] += np.einsum("nko,no->kn", moved.reshape(rows, len(part), width), layer.signals)
            if layer.bias:
                result[some] += part[:, layer.bias] @ layer.signals.T
        return result

    def vjp(self, cotangents: np.ndarray) -> np.ndarray:
        result = np.zeros((len(cotangents), self.size))
        for layer, some in self._blocks(len(cotangents)):
            part = cotangents[some].astype(layer.signals.dtype, copy=False)
            if layer.weight:
                spread = np.einsum("kn,no->nko", part, layer.signals, order="C").reshape(len(layer.signals), -1)
                product = (layer.inputs.T @ spread).T if sparse.issparse(layer.inputs) else spread.T @ layer.inputs
                result[some, layer.weight] = product.reshape(len(part), -1)
            if layer.bias:
                result[some, layer.bias] = part @ layer.signals
        return result

    def _blocks(self, vectors: int) -> list[tuple[Layer, slice]]:
        steps = [max(_BLOCK // layer.signals.size, 1) for layer in self.layers]
        return [
            (layer, slice(start, start + step))
            for layer, step in zip(self.layers, steps)
            for start in range(0, vectors, step)
        ]
