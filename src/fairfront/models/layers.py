"""The Jacobian of any model whose moving parameters are those of dense layers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from fairfront.data.rows import Matrix

_BLOCK_NUMBERS = 2**21
"""The most numbers in a temporary of shape (rows, vectors, units), which is then 16 MB."""


class Layer(NamedTuple):
    """A dense layer on some rows. A row's gradient in its weights is the outer product of its signal and its input."""

    inputs: Matrix
    signals: np.ndarray | None
    """The scores' derivative in the layer's units, or None if those are the scores. Shape (rows, outputs, units)."""
    weight: slice | None
    """Where the weights, of shape (units, inputs), lie in the flat parameters. None if they do not move."""
    bias: slice | None

    def weight_jvp(self, vectors: np.ndarray, units: int) -> np.ndarray:
        """From changes of the weights, of shape (vectors, weights), to the shape (vectors, rows, outputs)."""
        on_units = self.inputs @ vectors.reshape(len(vectors) * units, -1).T
        on_units = on_units.reshape(len(on_units), len(vectors), units)
        if self.signals is None:
            return on_units.swapaxes(0, 1)
        return np.einsum("nvu,nku->vnk", on_units, self.signals)

    def bias_jvp(self, vectors: np.ndarray) -> np.ndarray:
        """From changes of the biases, of shape (vectors, units), to a shape that fits (vectors, rows, outputs)."""
        if self.signals is None:
            return vectors[:, None]
        return np.tensordot(vectors, self.signals, (1, 2))

    def weight_vjp(self, cotangents: np.ndarray) -> np.ndarray:
        """From the shape (vectors, rows, outputs) to (vectors, weights)."""
        if self.signals is None:
            on_units = cotangents.swapaxes(0, 1)
        else:
            on_units = np.einsum("vnk,nku->nvu", cotangents, self.signals, order="C")
        on_units = on_units.reshape(len(on_units), -1)
        product = (self.inputs.T @ on_units).T if sparse.issparse(self.inputs) else on_units.T @ self.inputs
        return product.reshape(len(cotangents), -1)

    def bias_vjp(self, cotangents: np.ndarray) -> np.ndarray:
        """From the shape (vectors, rows, outputs) to (vectors, units)."""
        if self.signals is None:
            return cotangents.sum(axis=1)
        return np.tensordot(cotangents, self.signals)


@dataclass(frozen=True)
class LayerJacobian:
    """A `Jacobian` whose products each cost one matrix product a layer, with no pass through the network."""

    layers: list[Layer]
    size: int
    outputs: np.ndarray
    """The scores. Shape (rows, outputs)."""
    dtype: DTypeLike = float
    """The precision of the products."""

    @property
    def width(self) -> int:
        """How many numbers it holds for each row."""
        inputs = sum(layer.inputs.shape[1] for layer in self.layers)
        signals = sum(layer.signals[0].size for layer in self.layers if layer.signals is not None)
        return inputs + signals

    def scores(self) -> np.ndarray:
        return self.outputs

    def jvp(self, vectors: np.ndarray) -> np.ndarray:
        result = np.zeros((len(vectors), *self.outputs.shape))
        for layer in self.layers:
            for block in self._blocks(layer, len(vectors)):
                part = vectors[block].astype(self.dtype, copy=False)
                if layer.weight:
                    result[block] += layer.weight_jvp(part[:, layer.weight], self._units(layer))
                if layer.bias:
                    result[block] += layer.bias_jvp(part[:, layer.bias])
        return result

    def vjp(self, cotangents: np.ndarray) -> np.ndarray:
        result = np.zeros((len(cotangents), self.size))
        for layer in self.layers:
            for block in self._blocks(layer, len(cotangents)):
                part = cotangents[block].astype(self.dtype, copy=False)
                if layer.weight:
                    result[block, layer.weight] = layer.weight_vjp(part)
                if layer.bias:
                    result[block, layer.bias] = layer.bias_vjp(part)
        return result

    def _units(self, layer: Layer) -> int:
        return self.outputs.shape[-1] if layer.signals is None else layer.signals.shape[-1]

    def _blocks(self, layer: Layer, vectors: int) -> Iterator[slice]:
        """As many vectors at a time as fit in a temporary."""
        step = max(_BLOCK_NUMBERS // (len(self.outputs) * self._units(layer)), 1)
        for start in range(0, vectors, step):
            yield slice(start, start + step)
