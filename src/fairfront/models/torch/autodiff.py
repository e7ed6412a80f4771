"""The Jacobian of a torch module's scores in its moving parameters."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.func import functional_call
from torch.nn.attention import SDPBackend, sdpa_kernel

from fairfront.data.datasets import LazyRows, by_length
from fairfront.data.rows import Features
from fairfront.errors import InputError
from fairfront.models.base import Jacobian
from fairfront.models.layers import Layer, LayerJacobian
from fairfront.models.torch.calling import Inputs, Outputs
from fairfront.models.torch.devices import batches, on_host, placed, switched_off
from fairfront.models.torch.module import Module, first_rows, layer_of

_MOST_KEPT_NUMBERS = 2**23
"""The most numbers of a Dataset's inputs and activations that one Jacobian holds, which is 32 MB in float32."""
_DIFFERENCE_LENGTHS = (1e-6, 1e-3)
"""Lengths of a central difference's step, in float64. The longer is for kernels that round to float32 inside."""
_ADJOINT_ERROR = 2e-3
"""How far a stand-in for the forward derivative may be from the backward one, which rounds in float32."""
_FLOAT32_ERROR = 1e-3
"""Two float32 computations of one quantity agree within this share of it, even on a GPU."""
_LEAST_NORM = 1e-30
"""Keeps the step along a vector of zeros finite."""


def jacobian_of(network: Module, features: Features) -> Jacobian:
    """The Jacobian by layers, where that is right and fits in memory, or else by automatic differentiation."""
    by_layers = _by_layers(network, features) if _may_go_by_layers(network, features) else None
    return AutodiffJacobian(network, features) if by_layers is None else by_layers


def _may_go_by_layers(network: Module, features: Features) -> bool:
    """Try both ways on a few rows."""
    trial = first_rows(features)
    by_layers = _by_layers(network, trial)
    if by_layers is None:
        return False
    if isinstance(features, LazyRows) and len(features) * by_layers.width > _MOST_KEPT_NUMBERS:
        return False
    cotangent = np.random.default_rng(0).uniform(1, 2, (1, *by_layers.outputs.shape))
    found = by_layers.vjp(cotangent)
    wanted = AutodiffJacobian(network, trial).vjp(cotangent)
    return bool(np.linalg.norm(found - wanted) <= _FLOAT32_ERROR * np.linalg.norm(wanted))


def is_linear(network: Module, features: Features) -> bool:
    """Whether the scores follow a straight line when the parameters do."""
    if len(network.moving_layers) > 1:
        return False
    step = np.random.default_rng(0).normal(size=network.size) / np.sqrt(network.size)
    behind, here, ahead = (network.moved(sign * step).scores(features) for sign in (-1, 0, 1))
    bend = np.abs(behind + ahead - 2 * here).max()
    return bool(bend <= _FLOAT32_ERROR * np.abs(ahead - behind).max())


def last_layer(network: Module, features: Features) -> list[str]:
    """The parameters of the last layer to run that the scores depend on."""
    module = network.copy_with({name: value.detach() for name, value in network.module.named_parameters()})
    # The layers are listed again as they run. TorchScript takes no hooks, and keeps this first order.
    layers = [name for name, _ in module.named_modules()]
    for name, part in module.named_modules():
        if not isinstance(part, torch.jit.ScriptModule):
            part.register_forward_hook(lambda *_, name=name: layers.append(name))
    with torch.enable_grad():
        total = network.call(module, network.inputs(first_rows(features)))[:, 0].sum()
    parameters = dict(module.named_parameters())
    gradients = torch.autograd.grad(total, list(parameters.values()), materialize_grads=True)
    used = [name for name, gradient in zip(parameters, gradients) if gradient.to_dense().any()]
    for layer in reversed(layers):
        names = [name for name in used if layer_of(name) == layer]
        if names:
            return names
    return used


class _LayerCall(NamedTuple):
    inputs: torch.Tensor
    outputs: torch.Tensor


def _by_layers(network: Module, features: Features) -> LayerJacobian | None:
    """Record each `nn.Linear`'s inputs and signals, if only such layers move and each sees a row once."""
    moving_layers = network.moving_layers
    layers = {name: part for name, part in network.module.named_modules() if name in moving_layers}
    if any(type(layer) is not nn.Linear for layer in layers.values()):
        return None
    module = network.copy_with(network.parameters)
    calls: dict[str, list[_LayerCall]] = {name: [] for name in layers}

    def record(name: str, _: nn.Module, arguments: tuple[torch.Tensor, ...], output: torch.Tensor) -> torch.Tensor:
        calls[name].append(_LayerCall(arguments[0].detach(), output))
        return output.clone()  # the next step may work in place

    for name in layers:
        module.get_submodule(name).register_forward_hook(partial(record, name))

    scores = []
    inputs = defaultdict(list)
    signals = defaultdict(list)
    for batch in batches(features):
        with torch.enable_grad():
            batch_scores = network.call(module, network.inputs(batch))
        if any(len(own) != 1 or own[0].inputs.shape[:-1] != batch_scores.shape[:1] for own in calls.values()):
            return None
        batch_calls = [own.pop() for own in calls.values()]
        batch_signals = _signals(batch_scores, [call.outputs for call in batch_calls])
        scores.append(batch_scores.numpy(force=True))
        for name, call, signal in zip(layers, batch_calls, batch_signals):
            inputs[name].append(call.inputs.numpy(force=True))
            signals[name].append(signal.numpy(force=True))

    _, restore = by_length(features)
    recorded = []
    for name in layers:
        layer_signals = np.concatenate(signals[name])[restore]
        prefix = f"{name}." if name else ""
        layer = Layer(
            inputs=np.concatenate(inputs[name])[restore],
            signals=None if _is_identity(layer_signals) else layer_signals,
            weight=network.slices.get(f"{prefix}weight"),
            bias=network.slices.get(f"{prefix}bias"),
        )
        recorded.append(layer)
    all_scores = np.concatenate(scores)[restore]
    return LayerJacobian(recorded, network.size, all_scores.astype(float), all_scores.dtype)


def _signals(scores: torch.Tensor, layer_outputs: list[torch.Tensor]) -> list[torch.Tensor]:
    """For each layer, the scores' derivative in its units. Shape (rows, outputs, units)."""
    by_output = [
        torch.autograd.grad(scores, layer_outputs, one_hot.expand_as(scores), retain_graph=True, materialize_grads=True)
        for one_hot in torch.eye(scores.shape[1]).to(scores)
    ]
    return [torch.stack(of_layer, dim=1) for of_layer in zip(*by_output)]


def _is_identity(signals: np.ndarray) -> bool:
    _, outputs, units = signals.shape
    return outputs == units and bool((signals == np.eye(units)).all())


@dataclass(frozen=True)
class AutodiffJacobian:
    """A `Jacobian` that runs the module a batch at a time for each product, and keeps nothing between them."""

    network: Module
    features: Features

    def scores(self) -> np.ndarray:
        return self.network.scores(self.features)

    @property
    def _moving(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.network.present.parameters() if parameter.requires_grad]

    def jvp(self, vectors: np.ndarray) -> np.ndarray:
        with suppress(RuntimeError):  # EmbeddingBag, TorchScript and many custom functions have no forward derivative
            return self._jvp_forward(vectors)
        stand_ins: list[Callable[[np.ndarray], np.ndarray]] = [self._jvp_backward]
        stand_ins += [partial(self._jvp_by_differences, length=length) for length in _DIFFERENCE_LENGTHS]
        for stand_in in stand_ins:
            with suppress(RuntimeError):
                products = stand_in(vectors)
                if self._is_jvp(products, vectors):
                    return products
        raise InputError('torch cannot differentiate this module reliably. Pass parameters="last".')

    def _is_jvp(self, products: np.ndarray, vectors: np.ndarray) -> bool:
        """Whether `u . Jv = J'u . v` for a random `u`."""
        cotangent = np.random.default_rng(0).normal(size=products.shape[1:])
        gradient = self.vjp(cotangent[None])[0]
        flat_products = products.reshape(len(products), -1)
        errors = np.abs(flat_products @ cotangent.ravel() - vectors @ gradient)
        sizes = np.linalg.norm(flat_products, axis=1) + np.linalg.norm(vectors * gradient, axis=1)
        return bool((errors <= _ADJOINT_ERROR * sizes).all())

    def _jvp_forward(self, vectors: np.ndarray) -> np.ndarray:
        network = self.network
        module = network.copy_with(network.parameters)
        tangents = [network.unflatten(vector) for vector in vectors]

        def scores_at(inputs: Inputs, parameters: dict[str, torch.Tensor]) -> torch.Tensor:
            def forward(*args: Inputs, **kwargs: Inputs) -> Outputs:
                return functional_call(module, parameters, args, kwargs)

            return network.call(forward, inputs)

        parts = []
        with _plain_kernels(), torch.no_grad():
            for batch in batches(self.features):
                batch_scores = partial(scores_at, network.inputs(batch))
                products = [torch.func.jvp(batch_scores, (network.parameters,), (tangent,))[1] for tangent in tangents]
                parts.append(torch.stack(products))
        return self._joined(parts)

    def _jvp_backward(self, vectors: np.ndarray) -> np.ndarray:
        """A vector-Jacobian product is linear in its vector, and its own derivative there is the product wanted."""
        network = self.network
        moving = self._moving
        tangents = [network.unflatten(vector).values() for vector in vectors]
        parts = []
        with _plain_kernels(), torch.enable_grad():
            for batch in batches(self.features):
                scores = network.call(network.present, network.inputs(batch))
                cotangent = torch.zeros_like(scores, requires_grad=True)
                gradients = torch.autograd.grad(scores, moving, cotangent, create_graph=True, materialize_grads=True)
                products: list[torch.Tensor] = []
                for tangent in tangents:
                    terms = ((gradient.to_dense() * part).sum() for gradient, part in zip(gradients, tangent))
                    total = sum(terms, start=scores.new_zeros(()))
                    products += torch.autograd.grad(total, cotangent, retain_graph=True)
                parts.append(torch.stack(products))
        return self._joined(parts)

    def _joined(self, parts: list[torch.Tensor]) -> np.ndarray:
        """The batches' products, with the rows in their own order. Shape (vectors, rows, outputs)."""
        _, restore = by_length(self.features)
        return on_host(torch.cat(parts, dim=1))[:, restore]

    def _jvp_by_differences(self, vectors: np.ndarray, length: float) -> np.ndarray:
        network = self.network.in_precision(torch.float64)
        products = []
        for vector in vectors:
            step = length / max(float(np.linalg.norm(vector)), _LEAST_NORM)
            change = step * vector.astype(float)
            ahead = network.moved(change).scores(self.features)
            behind = network.moved(-change).scores(self.features)
            products.append((ahead - behind) / (2 * step))
        return np.array(products)

    def vjp(self, cotangents: np.ndarray) -> np.ndarray:
        network = self.network
        moving = self._moving
        products = moving[0].new_zeros(len(cotangents), network.size)
        order, _ = by_length(self.features)
        in_batch_order = placed(torch.tensor(cotangents[:, order]), products)
        start = 0
        for batch in batches(self.features):
            with torch.enable_grad():
                scores = network.call(network.present, network.inputs(batch))
            for product, cotangent in zip(products, in_batch_order[:, start : start + len(scores)]):
                gradients = torch.autograd.grad(scores, moving, cotangent, retain_graph=True, allow_unused=True)
                for where, gradient in zip(network.slices.values(), gradients):
                    if gradient is not None:
                        product[where] += gradient.to_dense().reshape(-1)
            start += len(scores)
        return products.numpy(force=True)


@contextmanager
def _plain_kernels() -> Iterator[None]:
    """Turn off the fused kernels for attention and recurrent layers, which have only a first, backward derivative."""
    backends = torch.backends
    had_fast_attention = backends.mha.get_fastpath_enabled()
    backends.mha.set_fastpath_enabled(False)
    try:
        with switched_off(backends.mkldnn, backends.cudnn), sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        backends.mha.set_fastpath_enabled(had_fast_attention)
