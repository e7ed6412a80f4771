"""Fast replicas, for stacks of dense layers with ReLU between them.

All models go through the first layer in one matrix product. With one output, every loss's backward
signal is a multiple of the same one, so that is computed once. Activations are models by units by rows.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import fx, nn

from fairfront.data.datasets import LazyRows
from fairfront.data.rows import as_matrix
from fairfront.methods.steered.replicas import AutogradReplicas, Replicas
from fairfront.models.torch.devices import placed, sent
from fairfront.models.torch.network import Network

WIDE_LAYER = 50_000
"""From this many weights, a layer's products are worth a change of precision."""
LARGE_PRODUCT = 3_000_000
"""From this many multiplications, oneDNN repays its set-up: on AMD processors it is twice as fast as the default."""
SPARSE_SHARE = 0.05
"""Features with fewer entries than this are multiplied as they are, and others are made dense."""
_RELUS = (nn.ReLU, torch.relu, nn.functional.relu, "relu")
_RESHAPES = (nn.Flatten, nn.Identity, torch.squeeze, torch.flatten, "squeeze", "flatten", "view", "reshape")


def replicas_for(network: Network, features: Any, models: int, precision: str) -> Replicas:
    names = dense_stack(network) if len(features.shape) == 2 and not isinstance(features, LazyRows) else None
    if not names:
        return AutogradReplicas(network, features, models)
    if sparse.issparse(features) and features.nnz < SPARSE_SHARE * math.prod(features.shape):
        return SparseReplicas(network, features, models, names, "float32")
    return FusedReplicas(network, features, models, names, precision)


def dense_stack(network: Network) -> list[str] | None:
    """The names of the module's layers, if it is Linear, ReLU, ..., Linear and nothing else."""
    module = network.module
    if network.calling.output != "logits" or any(m._forward_hooks or m._forward_pre_hooks for m in module.modules()):
        return None
    try:
        previous, *nodes, last = fx.symbolic_trace(module).graph.nodes
    except Exception:  # tracing runs the user's code, and whatever stops it means "not a plain stack"
        return None
    steps, names = "", []
    for node in nodes:
        target = type(module.get_submodule(node.target)) if node.op == "call_module" else node.target
        if node.all_input_nodes != [previous] or target not in (nn.Linear, *_RELUS, *_RESHAPES):
            return None
        steps += "L" if target is nn.Linear else "R" if target in _RELUS else "."
        names += [node.target] * (target is nn.Linear)
        previous = node
    plain = steps.rstrip(".") == "R".join("L" * len(names)) and last.args == (previous,)
    all_move = sorted(network.moving) == sorted(f"{name}.{kind}" for name in names for kind in ("weight", "bias"))
    return names if plain and all_move and network.width != 2 and network.calling.output_index is None else None


@cache
def has_bfloat16() -> bool:
    """Whether the processor multiplies bfloat16 itself. Emulating it is slower than float32."""
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()) and torch.backends.mkldnn.is_available()


class _Layer(NamedTuple):
    weight: slice
    bias: slice
    shape: torch.Size


class FusedReplicas(Replicas):
    def __init__(self, network: Network, features: Any, models: int, names: list[str], precision: str) -> None:
        super().__init__(network, as_matrix(features), models)
        self.layers = [
            _Layer(network.slices[f"{n}.weight"], network.slices[f"{n}.bias"], network.parameters[f"{n}.weight"].shape)
            for n in names
        ]
        self.views = [(self.theta[:, w].view(models, *shape), self.theta[:, b, None]) for w, b, shape in self.layers]
        wide = self.layers[0].shape.numel() >= WIDE_LAYER and self.theta.is_cpu and self.theta.dtype == torch.float32
        self.dtype = torch.bfloat16 if wide and precision == "auto" and has_bfloat16() else self.theta.dtype
        self._memory = self.theta.new_empty(0, dtype=self.dtype)
        self._first = self.theta.new_empty(self.views[0][0].shape, dtype=self.dtype)
        on_cpu = self.theta.is_cpu and self.dtype == torch.float32
        self.one_dnn = (
            on_cpu and torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")
        )

    @property
    def scoring_batch(self) -> int:
        return max(2**20 // max(self.layers[0].shape[1], len(self.theta) * self.layers[0].shape[0]), 128)

    def _product(self, left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
        if self.one_dnn and left.numel() * right.shape[1] >= LARGE_PRODUCT:
            return torch.ops.mkldnn._linear_pointwise(left, right.T.contiguous(), None, "none", [], "")
        return torch.mm(left, right, out=self._scratch(len(left), right.shape[1]))

    def _scratch(self, *shape: int) -> torch.Tensor:
        """The memory that the last product used: it is still in the cache, and fresh pages cost as much as the sums."""
        if self._memory.numel() < math.prod(shape):
            self._memory = self._memory.new_empty(math.prod(shape))
        return self._memory[: math.prod(shape)].view(shape)

    def _first_sums(self, batch: Any) -> torch.Tensor:
        """The first layer of all models, without its biases: units by rows."""
        batch = torch.from_numpy(batch if isinstance(batch, np.ndarray) else batch.toarray())
        self.batch: Any = sent(batch, self.theta.device, self.dtype)
        return self._product(self._first.copy_(self.views[0][0]).flatten(0, 1), self.batch.T)

    def _first_gradients(self, deltas: torch.Tensor, out: torch.Tensor) -> None:
        """Fill in models by losses by units by features."""
        out.copy_(self._product(deltas, self.batch).view(out.shape))

    def _forward(self, rows: np.ndarray, learning: bool) -> torch.Tensor:
        (_, bias), *deeper = self.views
        z, self.hidden = self._first_sums(self.features[rows]).view(*bias.shape[:2], -1), []
        z += bias.to(self.dtype)
        for weight, bias in deeper:
            self.hidden.append(z.relu_())
            z = torch.baddbmm(bias.to(self.dtype), weight.to(self.dtype), z)
        return z.mT.clone()

    def _backward(self, cotangents: torch.Tensor, out: torch.Tensor) -> None:
        deltas = cotangents = cotangents.to(self.dtype).mT
        signal = None
        for depth in reversed(range(len(self.layers))):
            layer = self.layers[depth]
            out[:, :, layer.bias] = deltas.sum(dim=-1)
            if depth == 0:
                self._first_gradients(deltas.flatten(0, 2), out[:, :, layer.weight].unflatten(2, layer.shape))
                return
            inputs = self.hidden[depth - 1]
            out[:, :, layer.weight] = (deltas.flatten(1, 2) @ inputs.mT).view(*out.shape[:2], -1)
            weight = self.views[depth][0].to(self.dtype).mT
            if cotangents.shape[2] == 1:
                signal = inputs.gt_(0).mul_(weight if signal is None else weight @ signal)
                deltas = cotangents * signal[:, None]
            else:
                deltas = (weight[:, None] @ deltas).mul_(inputs.gt_(0)[:, None])


class SparseReplicas(FusedReplicas):
    """The first layer reads only the entries that a row has."""

    @property
    def scoring_batch(self) -> int:
        return 4_096

    def _first_sums(self, batch: Any) -> torch.Tensor:
        used = np.bincount(batch.indices, minlength=batch.shape[1]) > 0
        columns, places = np.flatnonzero(used), (np.cumsum(used) - 1)[batch.indices]
        self.batch = sparse.csr_array((batch.data, places, batch.indptr), (batch.shape[0], len(columns)))
        self.columns = placed(torch.from_numpy(columns), self.theta)
        return _times_sparse(self.views[0][0][..., self.columns].flatten(0, 1), self.batch)

    def _first_gradients(self, deltas: torch.Tensor, out: torch.Tensor) -> None:
        gradients = _times_sparse(deltas, self.batch.T.tocsr())
        out.zero_().index_copy_(3, self.columns, gradients.unflatten(0, out.shape[:3]))


def _times_sparse(dense: torch.Tensor, matrix: Any) -> torch.Tensor:
    """`dense @ matrix.T`, as weighted sums of embeddings: torch's quickest sparse product."""
    parts = matrix.indices.astype(np.int64), matrix.indptr[:-1].astype(np.int64), matrix.data.astype(float)
    indices, offsets, values = (placed(torch.from_numpy(part), dense) for part in parts)
    return nn.functional.embedding_bag(indices, dense.T.contiguous(), offsets, mode="sum", per_sample_weights=values).T
