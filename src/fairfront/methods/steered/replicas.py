"""Several copies of one network, whose parameters are the rows of one matrix."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
import torch

from fairfront import distributed
from fairfront.data.datasets import by_length
from fairfront.data.rows import Features, take
from fairfront.models.torch.devices import batches, on_host, sent
from fairfront.models.torch.module import copy_of
from fairfront.models.torch.network import Network

_MOST_LOSSES = 2


class Replicas(ABC):
    """Models that train together. `forward` scores a batch, and `backward` turns slopes in its scores into gradients.

    With several processes, each runs its share of the batch, and all get the whole result.

    Attributes:
        theta: Shape (models, parameters): the parameters that are trained.
    """

    def __init__(self, network: Network, features: Features, models: int) -> None:
        self.network = network
        self.features = features
        start = torch.cat([value.reshape(-1) for value in network.parameters.values()])
        self.theta = distributed.from_first(start).repeat(models, 1)
        self._gradient_memory = self.theta.new_empty(_MOST_LOSSES * self.theta.numel())

    @abstractmethod
    def _forward(self, rows: np.ndarray, learning: bool) -> torch.Tensor:
        """Score the rows at these places in this process alone, and keep what `_backward` needs."""

    @abstractmethod
    def _backward(self, cotangents: torch.Tensor, out: torch.Tensor) -> None:
        """Fill in `out` with the gradients on the rows of the latest `_forward`."""

    @property
    @abstractmethod
    def scoring_batch(self) -> int:
        """How many rows are run at once outside of training."""

    @property
    def tensor_sizes(self) -> list[int]:
        return [places.stop - places.start for places in self.network.slices.values()]

    def buffers(self) -> dict[str, torch.Tensor]:
        """Return what changes in training apart from `theta`, such as batch-norm statistics."""
        return {}

    @torch.enable_grad()
    def forward(self, rows: np.ndarray, learning: bool = True) -> np.ndarray:
        """Return scores of shape (models, rows, outputs). Dropout and batch statistics are on while `learning`."""

        def score(share: slice) -> np.ndarray:
            return on_host(self._forward(rows[share], learning))

        return distributed.by_rows(score, len(self.theta), len(rows))

    def backward(self, cotangents: np.ndarray) -> torch.Tensor:
        """Turn slopes of shape (models, losses, rows, outputs) into gradients of shape (models, losses, parameters).

        The next call overwrites the result.
        """
        models, losses, rows, _ = cotangents.shape
        gradients = self._gradient_memory[: losses * self.theta.numel()].view(models, losses, -1)
        own = cotangents[:, :, distributed.share(rows)]
        if own.size:
            self._backward(self.tensor(own), gradients)
        else:
            gradients.zero_()
        return distributed.total(gradients)

    def tensor(self, values: np.ndarray) -> torch.Tensor:
        """Return the array on the parameters' device, and in their precision."""
        return sent(torch.from_numpy(values), self.theta.device, self.theta.dtype)

    def scores(self) -> np.ndarray:
        """Return every row's scores in evaluation mode. Shape (models, rows, outputs)."""

        def score(share: slice) -> np.ndarray:
            order, back = by_length(self.features, share)  # texts of similar length need the least padding
            rows = np.arange(share.start, share.stop)[order]
            size = self.scoring_batch
            with torch.no_grad():
                starts = range(0, len(rows), size)
                parts = [self._forward(rows[start : start + size], learning=False) for start in starts]
                return on_host(torch.cat(parts, dim=1))[:, back]

        self._average_buffers()
        return distributed.by_rows(score, len(self.theta), self.features.shape[0])

    def _average_buffers(self) -> None:
        """Give all processes the same batch statistics, as each has seen only its own share of the rows."""
        processes = distributed.size()
        if processes == 1:
            return
        for buffer in self.buffers().values():
            if buffer.is_floating_point():
                buffer.copy_(distributed.total(buffer.clone()) / processes)

    def networks(self) -> list[Network]:
        """Return the trained models, each with a module of its own."""
        buffers = self.buffers()
        networks = []
        for model, parameters in enumerate(self.theta):
            module = copy_of(self.network.module)
            trained = self.network.unflatten(parameters)
            for name, parameter in module.named_parameters():
                if name in trained:
                    parameter.detach().copy_(trained[name])
            for name, buffer in module.named_buffers():
                buffer.copy_(buffers.get(_buffer_key(model, name), buffer))
            networks.append(replace(self.network, module=module))
        return networks


def _buffer_key(model: int, name: str) -> str:
    return f"{model}:{name}"


class AutogradReplicas(Replicas):
    """Replicas of any module. Each copy's parameters are views of its row, and autograd runs the copies in turn."""

    def __init__(self, network: Network, features: Features, models: int) -> None:
        super().__init__(network, features, models)
        self._modules = [network.copy_with(network.unflatten(parameters)) for parameters in self.theta]
        self._trained = [
            [parameter for parameter in module.parameters() if parameter.requires_grad] for module in self._modules
        ]
        self._scores: list[torch.Tensor] = []

    @property
    def scoring_batch(self) -> int:
        return int(next(batches(self.features)).shape[0])

    def buffers(self) -> dict[str, torch.Tensor]:
        return {
            _buffer_key(model, name): buffer
            for model, module in enumerate(self._modules)
            for name, buffer in module.named_buffers()
        }

    def _forward(self, rows: np.ndarray, learning: bool) -> torch.Tensor:
        inputs = self.network.inputs(take(self.features, rows))
        for module in self._modules:
            if module.training != learning:
                module.train(learning)
        self._scores = [self.network.call(module, inputs) for module in self._modules]
        return torch.stack(self._scores).detach()

    def _backward(self, cotangents: torch.Tensor, out: torch.Tensor) -> None:
        models, losses, _, _ = cotangents.shape
        for model in range(models):
            for loss in range(losses):
                by_parameter = torch.autograd.grad(
                    self._scores[model],
                    self._trained[model],
                    cotangents[model, loss],
                    retain_graph=loss < losses - 1,
                    materialize_grads=True,
                )
                flat = [gradient.detach().to_dense().reshape(-1) for gradient in by_parameter]
                torch.cat(flat, out=out[model, loss])
