"""Fast replicas, for stacks of dense layers with ReLU between them.

All models go through the first layer in one matrix product. With one output, every loss's backward
signal is a multiple of the same one, so that is computed once. Activations have the shape (models, units, rows).
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import fx, nn

from fairfront.data.datasets import LazyRows
from fairfront.data.rows import Features, as_matrix
from fairfront.methods.steered.replicas import AutogradReplicas, Replicas
from fairfront.models.torch.devices import placed, sent
from fairfront.models.torch.network import Network

WIDE_LAYER = 50_000
"""From this many weights, a layer's products are worth a change of precision."""
LARGE_PRODUCT = 3_000_000
"""From this many multiplications, oneDNN repays its set-up: on AMD processors it is twice as fast as the default."""
SPARSE_SHARE = 0.05
"""Features with a smaller share of entries than this are multiplied as they are, and others are made dense."""
_SCORING_NUMBERS = 2**20
"""A batch that is scored holds about so many features or activations, so that it stays in the cache."""
_LEAST_SCORING_BATCH = 128
_SPARSE_SCORING_BATCH = 4_096
_RELUS = (nn.ReLU, torch.relu, nn.functional.relu, "relu")
_RESHAPES = (nn.Flatten, nn.Identity, torch.squeeze, torch.flatten, "squeeze", "flatten", "view", "reshape")


def replicas_for(network: Network, features: Features, models: int, precision: str) -> Replicas:
    """Return the fastest replicas that suit the network and its features."""
    is_matrix = len(features.shape) == 2 and not isinstance(features, LazyRows)
    layers = dense_stack(network) if is_matrix else None
    if not layers:
        return AutogradReplicas(network, features, models)
    if _is_very_sparse(features):
        return SparseReplicas(network, features, models, layers, "float32")
    return FusedReplicas(network, features, models, layers, precision)


def _is_very_sparse(features: Features) -> bool:
    if not isinstance(features, sparse.sparray | sparse.spmatrix):
        return False
    return features.nnz < SPARSE_SHARE * math.prod(features.shape)


def dense_stack(network: Network) -> list[str] | None:
    """Return the names of the module's layers, if it is Linear, ReLU, ..., Linear and all of them are trained."""
    module = network.module
    calling = network.calling
    # The fused pass takes the last layer's output for the scores, as it is.
    if calling.output != "logits" or calling.output_index is not None or network.width == 2:
        return None
    if any(part._forward_hooks or part._forward_pre_hooks for part in module.modules()):
        return None

    chain = _traced_chain(module)
    if chain is None:
        return None
    while chain and _operation(module, chain[-1]) in _RESHAPES:
        chain.pop()
    linears = chain[0::2]
    activations = chain[1::2]
    if len(linears) != len(activations) + 1:
        return None
    if any(_operation(module, node) is not nn.Linear for node in linears):
        return None
    if any(_operation(module, node) not in _RELUS for node in activations):
        return None

    names = [str(node.target) for node in linears]
    parameters = [f"{name}.{kind}" for name in names for kind in ("weight", "bias")]
    return names if sorted(network.moving) == sorted(parameters) else None


def _traced_chain(module: nn.Module) -> list[fx.Node] | None:
    """Return the steps of the module's forward pass, if each reads only the one before and the last is returned."""
    try:
        previous, *steps, output = fx.symbolic_trace(module).graph.nodes
    except Exception:  # tracing runs the user's code, and whatever stops it means that this is no plain stack
        return None
    for step in steps:
        if step.all_input_nodes != [previous]:
            return None
        previous = step
    return steps if output.args == (previous,) else None


def _operation(module: nn.Module, node: fx.Node) -> object:
    """Return what a step calls: a module's class, a function, or the name of a tensor's method."""
    if node.op == "call_module":
        return type(module.get_submodule(str(node.target)))
    return node.target


@cache
def has_bfloat16() -> bool:
    """Whether the processor multiplies bfloat16 itself. Emulating it is slower than float32."""
    is_supported = getattr(torch.cpu, "_is_avx512_bf16_supported", None)
    return is_supported is not None and bool(is_supported()) and torch.backends.mkldnn.is_available()


def _has_one_dnn() -> bool:
    return torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")


class _Layer(NamedTuple):
    """One dense layer of all models. The tensors are views of `theta`."""

    weights: torch.Tensor
    """Shape (models, units, inputs)."""
    biases: torch.Tensor
    """Shape (models, units, 1)."""
    weight_places: slice
    bias_places: slice
    """Where the two lie among one model's parameters."""


class FusedReplicas(Replicas):
    """Runs the layers of all models together, and takes their gradients by hand."""

    def __init__(self, network: Network, features: Features, models: int, names: list[str], precision: str) -> None:
        self._matrix = as_matrix(features)
        super().__init__(network, self._matrix, models)
        self._layers = [self._layer(name) for name in names]

        first_weights = self._layers[0].weights
        is_cpu_float32 = self.theta.is_cpu and self.theta.dtype == torch.float32
        is_wide = first_weights[0].numel() >= WIDE_LAYER
        use_bfloat16 = precision == "auto" and is_cpu_float32 and is_wide and has_bfloat16()
        self._dtype = torch.bfloat16 if use_bfloat16 else self.theta.dtype
        self._use_one_dnn = is_cpu_float32 and not use_bfloat16 and _has_one_dnn()

        self._scratch = self.theta.new_empty(0, dtype=self._dtype)
        self._packed_weights = self.theta.new_empty(first_weights.shape, dtype=self._dtype)
        """Room for the first layer's weights of all models side by side, as one product needs them."""
        self._hidden: list[torch.Tensor] = []
        """Each hidden layer's activations in the latest forward pass."""

    def _layer(self, name: str) -> _Layer:
        weight_places = self.network.slices[f"{name}.weight"]
        bias_places = self.network.slices[f"{name}.bias"]
        units, inputs = self.network.parameters[f"{name}.weight"].shape
        weights = self.theta[:, weight_places].view(len(self.theta), units, inputs)
        return _Layer(weights, self.theta[:, bias_places, None], weight_places, bias_places)

    @property
    def scoring_batch(self) -> int:
        models, units, inputs = self._layers[0].weights.shape
        return max(_SCORING_NUMBERS // max(inputs, models * units), _LEAST_SCORING_BATCH)

    def _product(self, left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
        """Return `left @ right`, which the next product may overwrite."""
        rows = left.shape[0]
        columns = right.shape[1]
        if self._use_one_dnn and left.numel() * columns >= LARGE_PRODUCT:
            return torch.ops.mkldnn._linear_pointwise(left, right.T.contiguous(), None, "none", [], "")
        # The last product's memory is still in the cache, and fresh pages cost as much as the sums.
        if self._scratch.numel() < rows * columns:
            self._scratch = self._scratch.new_empty(rows * columns)
        return torch.mm(left, right, out=self._scratch[: rows * columns].view(rows, columns))

    def _first_sums(self, rows: np.ndarray) -> torch.Tensor:
        """Return the first layer of all models, without its biases. Shape (models * units, rows)."""
        batch = self._matrix[rows]
        if not isinstance(batch, np.ndarray):
            batch = batch.toarray()
        self._batch = sent(torch.from_numpy(batch), self.theta.device, self._dtype)
        weights = self._packed_weights.copy_(self._layers[0].weights)
        return self._product(weights.flatten(0, 1), self._batch.T)

    def _first_gradients(self, deltas: torch.Tensor, out: torch.Tensor) -> None:
        """Fill in `out`, of shape (models, losses, units, features), from (models * losses * units, rows)."""
        out.copy_(self._product(deltas, self._batch).view(out.shape))

    def _forward(self, rows: np.ndarray, learning: bool) -> torch.Tensor:
        first, *deeper = self._layers
        models, units, _ = first.biases.shape
        sums = self._first_sums(rows).view(models, units, -1)
        sums += first.biases.to(self._dtype)
        self._hidden = []
        for layer in deeper:
            activations = sums.relu_()
            self._hidden.append(activations)
            sums = torch.baddbmm(layer.biases.to(self._dtype), layer.weights.to(self._dtype), activations)
        return sums.mT.clone()

    def _backward(self, cotangents: torch.Tensor, out: torch.Tensor) -> None:
        models, losses, _, outputs = cotangents.shape
        cotangents = cotangents.to(self._dtype).mT
        first, *deeper = self._layers

        deltas = cotangents  # the losses' derivatives in a layer's sums: (models, losses, units, rows)
        score_slopes = None  # with one output, the score's own derivatives in those: (models, units, rows)
        for layer, inputs in zip(reversed(deeper), reversed(self._hidden)):
            out[:, :, layer.bias_places] = deltas.sum(dim=-1)
            out[:, :, layer.weight_places] = (deltas.flatten(1, 2) @ inputs.mT).view(models, losses, -1)

            transposed = layer.weights.to(self._dtype).mT
            is_active = inputs.gt_(0)  # the activations are not needed again
            if outputs == 1:
                score_slopes = is_active.mul_(transposed if score_slopes is None else transposed @ score_slopes)
                deltas = cotangents * score_slopes[:, None]
            else:
                deltas = (transposed[:, None] @ deltas).mul_(is_active[:, None])

        out[:, :, first.bias_places] = deltas.sum(dim=-1)
        self._first_gradients(
            deltas.flatten(0, 2), out[:, :, first.weight_places].unflatten(2, first.weights.shape[1:])
        )


class SparseReplicas(FusedReplicas):
    """The first layer reads only the entries that a row has."""

    @property
    def scoring_batch(self) -> int:
        return _SPARSE_SCORING_BATCH

    def _first_sums(self, rows: np.ndarray) -> torch.Tensor:
        batch = self._matrix[rows]
        # The batch and the weights are both narrowed to the columns that the batch uses.
        is_used = np.bincount(batch.indices, minlength=batch.shape[1]) > 0
        columns = np.flatnonzero(is_used)
        narrowed_indices = (np.cumsum(is_used) - 1)[batch.indices]
        self._entries = sparse.csr_array((batch.data, narrowed_indices, batch.indptr), (len(rows), len(columns)))
        self._columns = placed(torch.from_numpy(columns), self.theta)
        weights = self._layers[0].weights[..., self._columns]
        return _times_sparse(weights.flatten(0, 1), self._entries)

    def _first_gradients(self, deltas: torch.Tensor, out: torch.Tensor) -> None:
        gradients = _times_sparse(deltas, self._entries.T.tocsr())
        out.zero_().index_copy_(3, self._columns, gradients.unflatten(0, out.shape[:3]))


def _times_sparse(dense: torch.Tensor, matrix: sparse.csr_array) -> torch.Tensor:
    """Return `dense @ matrix.T`, as weighted sums of embeddings, which is torch's quickest sparse product."""
    indices = placed(torch.from_numpy(matrix.indices.astype(np.int64)), dense)
    offsets = placed(torch.from_numpy(matrix.indptr[:-1].astype(np.int64)), dense)
    values = placed(torch.from_numpy(matrix.data.astype(float)), dense)
    return nn.functional.embedding_bag(indices, dense.T.contiguous(), offsets, mode="sum", per_sample_weights=values).T
