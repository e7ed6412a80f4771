"""The Jacobian of any model whose moving parameters are those of dense layers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

_BLOCK = 2**21
"""The most numbers in a temporary of rows by vectors by units."""


class Layer(NamedTuple):
    """A row's gradient in the layer's weights is the outer product of its signal and its input."""

    inputs: Any
    signals: np.ndarray | None
    """Rows by outputs by units: the derivative of the scores in the layer's units. None if those are the scores."""
    weight: slice | None
    """Where the units-by-inputs matrix lies in the flat parameters."""
    bias: slice | None


@dataclass(frozen=True)
class LayerJacobian:
    """Each product costs one matrix product a layer, with no pass through the network."""

    layers: list[Layer]
    size: int
    outputs: np.ndarray
    dtype: Any = float
    """The precision of the products."""

    @property
    def width(self) -> int:
        """How many numbers it holds for each row."""
        return sum(x.shape[1] + (0 if signals is None else signals[0].size) for x, signals, *_ in self.layers)

    def scores(self) -> np.ndarray:
        return self.outputs

    def jvp(self, vectors: np.ndarray) -> np.ndarray:
        result = np.zeros((len(vectors), *self.outputs.shape))
        for layer, units, some in self._blocks(len(vectors)):
            part = vectors[some].astype(self.dtype, copy=False)
            if layer.weight:
                moved = layer.inputs @ part[:, layer.weight].reshape(len(part) * units, -1).T
                moved = moved.reshape(len(moved), len(part), units)
                result[some] += (
                    moved.swapaxes(0, 1) if layer.signals is None else np.einsum("nvu,nku->vnk", moved, layer.signals)
                )
            if layer.bias:
                moved = part[:, layer.bias]
                result[some] += moved[:, None] if layer.signals is None else np.tensordot(moved, layer.signals, (1, 2))
        return result

    def vjp(self, cotangents: np.ndarray) -> np.ndarray:
        result = np.zeros((len(cotangents), self.size))
        for layer, _, some in self._blocks(len(cotangents)):
            part, signals = cotangents[some].astype(self.dtype, copy=False), layer.signals
            if layer.weight:
                spread = part.swapaxes(0, 1) if signals is None else np.einsum("vnk,nku->nvu", part, signals, order="C")
                spread = spread.reshape(len(spread), -1)
                product = (layer.inputs.T @ spread).T if sparse.issparse(layer.inputs) else spread.T @ layer.inputs
                result[some, layer.weight] = product.reshape(len(part), -1)
            if layer.bias:
                result[some, layer.bias] = part.sum(axis=1) if signals is None else np.tensordot(part, signals)
        return result

    def _blocks(self, vectors: int) -> Iterator[tuple[Layer, int, slice]]:
        """Each layer, with its number of units, for as many vectors at a time as fit in a block."""
        for layer in self.layers:
            units = (self.outputs if layer.signals is None else layer.signals).shape[-1]
            step = max(_BLOCK // (len(self.outputs) * units), 1)
            yield from ((layer, units, slice(start, start + step)) for start in range(0, vectors, step))
