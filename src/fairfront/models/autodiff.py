"""The Jacobian of a torch module's logits in its moving parameters."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from fairfront.data.datasets import LazyRows, by_length
from fairfront.data.rows import take
from fairfront.models.base import Jacobian
from fairfront.models.devices import batches, placed, switched_off
from fairfront.models.layers import Layer, LayerJacobian
from fairfront.models.network import Network

_MOST_KEPT = 2**23
"""The most numbers of a Dataset's inputs and activations that one Jacobian holds."""


def jacobian_of(network: Network, features: Any) -> Jacobian:
    """By layers, where a trial on a few rows shows that to be right; otherwise by automatic differentiation."""
    few = take(features, slice(0, 4))
    by_layers = _by_layers(network, few)
    if by_layers is not None and not (isinstance(features, LazyRows) and len(features) * by_layers.width > _MOST_KEPT):
        cotangent = np.linspace(1, 2, few.shape[0])[None]
        ours, theirs = by_layers.pull(cotangent), AutodiffJacobian(network, few).pull(cotangent)
        if np.linalg.norm(ours - theirs) <= 1e-3 * np.linalg.norm(theirs):
            return _by_layers(network, features) or AutodiffJacobian(network, features)
    return AutodiffJacobian(network, features)


def is_linear(network: Network, features: Any) -> bool:
    """Whether the logits follow a straight line when the parameters do."""
    if len({name.rpartition(".")[0] for name in network.moving}) > 1:
        return False
    step = np.random.default_rng(0).normal(size=network.size) / np.sqrt(network.size)
    back, here, ahead = (network.moved(sign * step).logits(features) for sign in (-1, 0, 1))
    return bool(np.abs(back + ahead - 2 * here).max() <= 1e-3 * np.abs(ahead - back).max())


def last_layer(network: Network, features: Any) -> list[str]:
    """The parameters of the last layer to run that the logits depend on."""
    ran: list[str] = []
    hooks = [
        part.register_forward_hook(lambda *_, name=name: ran.append(name))
        for name, part in network.module.named_modules()
        if list(part.parameters(recurse=False))
    ]
    leaves = {name: value.detach().requires_grad_() for name, value in network.module.named_parameters()}
    with torch.enable_grad():
        total = network.run(network.inputs(take(features, slice(0, 4))), leaves).sum()
    for hook in hooks:
        hook.remove()
    gradients = torch.autograd.grad(total, list(leaves.values()), allow_unused=True)
    used = [name for name, gradient in zip(leaves, gradients) if gradient is not None and gradient.any()]
    layers = ([name for name in used if name.rpartition(".")[0] == layer] for layer in reversed(ran))
    return next((names for names in layers if names), used)


def _by_layers(network: Network, features: Any) -> LayerJacobian | None:
    """Record each `nn.Linear`'s inputs and signals, if only such layers move and each sees a row once."""
    owners = {name.rpartition(".")[0] for name in network.moving}
    layers = {name: network.module.get_submodule(name) for name in sorted(owners)}
    if not all(type(layer) is nn.Linear for layer in layers.values()):
        return None
    seen: dict[str, list[tuple[torch.Tensor, torch.Tensor]]] = {name: [] for name in layers}

    def record(name: str, args: tuple[torch.Tensor, ...], output: torch.Tensor) -> torch.Tensor:
        seen[name].append((args[0].detach(), output if output.requires_grad else output.requires_grad_()))
        return output.clone()  # the next step may work in place

    hooks = [
        layer.register_forward_hook(lambda _, args, output, name=name: record(name, args, output))
        for name, layer in layers.items()
    ]
    fixed = {name: value.detach() for name, value in network.module.named_parameters()} | network.parameters
    parts = []
    _, back = by_length(features)
    try:
        for batch in batches(features):
            with torch.enable_grad():
                logits = network.run(network.inputs(batch), fixed)
            if any(len(calls) != 1 or calls[0][0].shape[:-1] != logits.shape for calls in seen.values()):
                return None
            inputs, outputs = zip(*(calls.pop() for calls in seen.values()))
            signals = torch.autograd.grad(logits, outputs, torch.ones_like(logits), materialize_grads=True)
            parts.append([_to_numpy(values) for values in (logits, *inputs, *signals)])
    finally:
        for hook in hooks:
            hook.remove()
    whole, *arrays = (np.concatenate(column)[back] for column in zip(*parts))
    where = [[network.slices.get(f"{name}.{kind}".lstrip(".")) for kind in ("weight", "bias")] for name in layers]
    recorded = [Layer(x, signal, *slices) for x, signal, slices in zip(arrays, arrays[len(layers) :], where)]
    return LayerJacobian(recorded, network.size, whole.astype(float))


@dataclass(frozen=True)
class AutodiffJacobian:
    """Runs the module a batch at a time for each product, and keeps nothing between them."""

    network: Network
    features: Any

    def logits(self) -> np.ndarray:
        return self.network.logits(self.features)

    def push(self, vectors: np.ndarray) -> np.ndarray:
        network, parts, (_, back) = self.network, [], by_length(self.features)
        tangents = [network.unflatten(vector) for vector in vectors]
        with _forward_mode(), torch.no_grad():
            for batch in batches(self.features):
                run = partial(network.run, network.inputs(batch))
                parts.append(torch.stack([torch.func.jvp(run, (network.parameters,), (t,))[1] for t in tangents]))
        return _to_numpy(torch.cat(parts, dim=1)).astype(float)[:, back]

    def pull(self, cotangents: np.ndarray) -> np.ndarray:
        network = self.network
        moving = {name: value.detach().requires_grad_() for name, value in network.parameters.items()}
        parameters = {name: value.detach() for name, value in network.module.named_parameters()} | moving
        like = next(iter(moving.values()))
        sums = like.new_zeros(len(cotangents), network.size, dtype=torch.promote_types(like.dtype, torch.float32))
        order, _ = by_length(self.features)
        weights, start = placed(torch.tensor(cotangents[:, order]), like), 0
        for batch in batches(self.features):
            with torch.enable_grad():
                logits = network.run(network.inputs(batch), parameters)
            for total, cotangent in zip(sums, weights[:, start : start + len(logits)]):
                gradients = torch.autograd.grad(
                    logits, list(moving.values()), cotangent, retain_graph=True, allow_unused=True
                )
                for where, gradient in zip(network.slices.values(), gradients):
                    if gradient is not None:
                        total[where] += gradient.reshape(-1)
            start += len(logits)
        return _to_numpy(sums)


@contextmanager
def _forward_mode() -> Iterator[None]:
    """Turn off the fused kernels for attention and recurrent layers, which have no forward derivative."""
    backends = torch.backends
    fast_attention = backends.mha.get_fastpath_enabled()
    backends.mha.set_fastpath_enabled(False)
    try:
        with switched_off(backends.mkldnn, backends.cudnn), sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        backends.mha.set_fastpath_enabled(fast_attention)


def _to_numpy(values: torch.Tensor) -> np.ndarray:
    return values.detach().cpu().to(torch.promote_types(values.dtype, torch.float32)).numpy()
