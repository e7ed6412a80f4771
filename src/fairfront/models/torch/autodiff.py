"""The Jacobian of a torch module's scores in its moving parameters."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.func import functional_call
from torch.nn.attention import SDPBackend, sdpa_kernel

from fairfront.data.datasets import LazyRows, by_length
from fairfront.data.rows import take
from fairfront.errors import InputError
from fairfront.models.base import Jacobian
from fairfront.models.layers import Layer, LayerJacobian
from fairfront.models.torch.devices import batches, on_host, placed, switched_off
from fairfront.models.torch.module import Module

_MOST_KEPT = 2**23
"""The most numbers of a Dataset's inputs and activations that one Jacobian holds."""
_DIFFERENCES = (1e-6, 1e-3)
"""Lengths of a central difference's step, in float64. The longer is for kernels that round to float32 inside."""
_ADJOINT_ERROR = 2e-3
"""How far a stand-in for the forward derivative may be from the backward one, which rounds in float32."""


def jacobian_of(network: Module, features: Any) -> Jacobian:
    """By layers, where a trial on a few rows shows that to be right; otherwise by automatic differentiation."""
    few = take(features, slice(0, 4))
    by_layers = _by_layers(network, few)
    if by_layers is not None and not (isinstance(features, LazyRows) and len(features) * by_layers.width > _MOST_KEPT):
        cotangent = np.random.default_rng(0).uniform(1, 2, (1, *by_layers.outputs.shape))
        ours, theirs = by_layers.vjp(cotangent), AutodiffJacobian(network, few).vjp(cotangent)
        if np.linalg.norm(ours - theirs) <= 1e-3 * np.linalg.norm(theirs):
            return _by_layers(network, features) or AutodiffJacobian(network, features)
    return AutodiffJacobian(network, features)


def is_linear(network: Module, features: Any) -> bool:
    """Whether the scores follow a straight line when the parameters do."""
    if len({name.rpartition(".")[0] for name in network.moving}) > 1:
        return False
    step = np.random.default_rng(0).normal(size=network.size) / np.sqrt(network.size)
    back, here, ahead = (network.moved(sign * step).scores(features) for sign in (-1, 0, 1))
    return bool(np.abs(back + ahead - 2 * here).max() <= 1e-3 * np.abs(ahead - back).max())


def last_layer(network: Module, features: Any) -> list[str]:
    """The parameters of the last layer to run that the scores depend on."""
    module = network.copy_with({name: value.detach() for name, value in network.module.named_parameters()})
    layers = [name for name, _ in module.named_modules()]  # TorchScript takes no hooks, and keeps this order
    for name, part in module.named_modules():
        if not isinstance(part, torch.jit.ScriptModule):
            part.register_forward_hook(lambda *_, name=name: layers.append(name))
    names, leaves = zip(*module.named_parameters())
    with torch.enable_grad():
        total = network.call(module, network.inputs(take(features, slice(0, 4))))[:, 0].sum()
    gradients = torch.autograd.grad(total, leaves, materialize_grads=True)
    used = [name for name, gradient in zip(names, gradients) if gradient.to_dense().any()]
    by_layer = ([name for name in used if name.rpartition(".")[0] == layer] for layer in reversed(layers))
    return next((names for names in by_layer if names), used)


def _by_layers(network: Module, features: Any) -> LayerJacobian | None:
    """Record each `nn.Linear`'s inputs and signals, if only such layers move and each sees a row once."""
    owners = {name.rpartition(".")[0] for name in network.moving}
    if any(type(part) is not nn.Linear for name, part in network.module.named_modules() if name in owners):
        return None
    module = network.copy_with(network.parameters)
    layers = {name: part for name, part in module.named_modules() if name in owners}
    seen: dict[str, list[tuple[torch.Tensor, torch.Tensor]]] = {name: [] for name in layers}

    def record(name: str, args: tuple[torch.Tensor, ...], output: torch.Tensor) -> torch.Tensor:
        seen[name].append((args[0].detach(), output))
        return output.clone()  # the next step may work in place

    for name, layer in layers.items():
        layer.register_forward_hook(lambda _, args, output, name=name: record(name, args, output))
    parts = []
    _, back = by_length(features)
    for batch in batches(features):
        with torch.enable_grad():
            scores = network.call(module, network.inputs(batch))
        if any(len(calls) != 1 or calls[0][0].shape[:-1] != scores.shape[:1] for calls in seen.values()):
            return None
        inputs, outputs = zip(*(calls.pop() for calls in seen.values()))
        by_output = [
            torch.autograd.grad(scores, outputs, unit.expand_as(scores), retain_graph=True, materialize_grads=True)
            for unit in torch.eye(scores.shape[1]).to(scores)
        ]
        signals = (torch.stack(each, dim=1) for each in zip(*by_output))
        parts.append([values.numpy(force=True) for values in (scores, *inputs, *signals)])
    whole, *arrays = (np.concatenate(column)[back] for column in zip(*parts))
    where = [[network.slices.get(f"{name}.{kind}".lstrip(".")) for kind in ("weight", "bias")] for name in layers]
    recorded = [
        Layer(x, None if _is_identity(signal) else signal, *slices)
        for x, signal, slices in zip(arrays, arrays[len(layers) :], where)
    ]
    return LayerJacobian(recorded, network.size, whole.astype(float), whole.dtype)


def _is_identity(signals: np.ndarray) -> bool:
    return signals.shape[1] == signals.shape[2] and bool((signals == np.eye(signals.shape[1])).all())


@dataclass(frozen=True)
class AutodiffJacobian:
    """Runs the module a batch at a time for each product, and keeps nothing between them."""

    network: Module
    features: Any

    def scores(self) -> np.ndarray:
        return self.network.scores(self.features)

    def jvp(self, vectors: np.ndarray) -> np.ndarray:
        with suppress(RuntimeError):  # EmbeddingBag, TorchScript and many custom functions have no forward derivative
            return self._jvp_forward(vectors)
        ways: list[Any] = [self._jvp_backward, *(partial(self._jvp_by_differences, length=h) for h in _DIFFERENCES)]
        for way in ways:
            with suppress(RuntimeError):
                if self._is_jvp(slopes := way(vectors), vectors):
                    return slopes
        raise InputError('torch cannot differentiate this module reliably. Pass parameters="last".')

    def _is_jvp(self, slopes: np.ndarray, vectors: np.ndarray) -> bool:
        """Whether `u . Jv = J'u . v` for a random `u`."""
        cotangent = np.random.default_rng(0).normal(size=slopes.shape[1:])
        gradient, flat = self.vjp(cotangent[None])[0], slopes.reshape(len(slopes), -1)
        sizes = np.linalg.norm(flat, axis=1) + np.linalg.norm(vectors * gradient, axis=1)
        return bool((np.abs(flat @ cotangent.ravel() - vectors @ gradient) <= _ADJOINT_ERROR * sizes).all())

    def _jvp_backward(self, vectors: np.ndarray) -> np.ndarray:
        """A vector-Jacobian product is linear in its vector, and its own derivative there is the product wanted."""
        network, parts, (_, back) = self.network, [], by_length(self.features)
        moving = [parameter for parameter in network.present.parameters() if parameter.requires_grad]
        tangents = [network.unflatten(vector).values() for vector in vectors]
        with _plain_kernels(), torch.enable_grad():
            for batch in batches(self.features):
                scores = network.call(network.present, network.inputs(batch))
                dummy = torch.zeros_like(scores, requires_grad=True)
                gradients = torch.autograd.grad(scores, moving, dummy, create_graph=True, materialize_grads=True)
                totals: Any = (sum((g.to_dense() * t).sum() for g, t in zip(gradients, each)) for each in tangents)
                parts.append(torch.stack([torch.autograd.grad(total, dummy, retain_graph=True)[0] for total in totals]))
        return on_host(torch.cat(parts, dim=1))[:, back]

    def _jvp_forward(self, vectors: np.ndarray) -> np.ndarray:
        network, parts, (_, back) = self.network, [], by_length(self.features)
        module, tangents = network.copy_with(network.parameters), [network.unflatten(vector) for vector in vectors]

        def run(inputs: Any, parameters: dict[str, torch.Tensor]) -> torch.Tensor:
            return network.call(lambda *args, **kwargs: functional_call(module, parameters, args, kwargs), inputs)

        with _plain_kernels(), torch.no_grad():
            for batch in batches(self.features):
                at = partial(run, network.inputs(batch))
                parts.append(
                    torch.stack([torch.func.jvp(at, (network.parameters,), (tangent,))[1] for tangent in tangents])
                )
        return on_host(torch.cat(parts, dim=1))[:, back]

    def _jvp_by_differences(self, vectors: np.ndarray, length: float) -> np.ndarray:
        network, slopes = self.network.in_precision(torch.float64), []
        for vector in vectors:
            step = length / max(float(np.linalg.norm(vector)), 1e-30)
            ahead, behind = (network.moved(sign * step * vector.astype(float)) for sign in (1, -1))
            slopes.append((ahead.scores(self.features) - behind.scores(self.features)) / (2 * step))
        return np.array(slopes)

    def vjp(self, cotangents: np.ndarray) -> np.ndarray:
        network, (order, _) = self.network, by_length(self.features)
        moving = [parameter for parameter in network.present.parameters() if parameter.requires_grad]
        sums = moving[0].new_zeros(len(cotangents), network.size)
        weights, start = placed(torch.tensor(cotangents[:, order]), sums), 0
        for batch in batches(self.features):
            with torch.enable_grad():
                scores = network.call(network.present, network.inputs(batch))
            for total, cotangent in zip(sums, weights[:, start : start + len(scores)]):
                gradients = torch.autograd.grad(scores, moving, cotangent, retain_graph=True, allow_unused=True)
                for where, gradient in zip(network.slices.values(), gradients):
                    if gradient is not None:
                        total[where] += gradient.to_dense().reshape(-1)
            start += len(scores)
        return sums.numpy(force=True)


@contextmanager
def _plain_kernels() -> Iterator[None]:
    """Turn off the fused kernels for attention and recurrent layers, which have only a first, backward derivative."""
    backends = torch.backends
    fast_attention = backends.mha.get_fastpath_enabled()
    backends.mha.set_fastpath_enabled(False)
    try:
        with switched_off(backends.mkldnn, backends.cudnn), sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        backends.mha.set_fastpath_enabled(fast_attention)
