"""Several copies of one network, whose parameters are the rows of one matrix."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from fairfront import distributed
from fairfront.data.datasets import by_length
from fairfront.data.rows import take
from fairfront.models.base import chunks
from fairfront.models.torch.devices import batches, on_host, sent
from fairfront.models.torch.module import copy_of
from fairfront.models.torch.network import Network


class Replicas(ABC):
    """`forward` scores a batch and `backward` turns derivatives in its scores into gradients.

    With several processes, each runs its share of the batch, and all get the whole result.
    """

    def __init__(self, network: Network, features: Any, models: int) -> None:
        self.network, self.features = network, features
        start = torch.cat([value.reshape(-1) for value in network.parameters.values()])
        self.theta = distributed.from_first(start).repeat(models, 1)
        self._gradients = self.theta.new_empty(models * 2 * self.theta.shape[1])

    @abstractmethod
    def _forward(self, rows: np.ndarray, learning: bool) -> torch.Tensor: ...

    @abstractmethod
    def _backward(self, cotangents: torch.Tensor, out: torch.Tensor) -> None: ...

    @property
    @abstractmethod
    def scoring_batch(self) -> int: ...

    def buffers(self) -> dict[str, torch.Tensor]:
        """What changes in training apart from `theta`, such as batch-norm statistics."""
        return {}

    @torch.enable_grad()
    def forward(self, rows: np.ndarray, learning: bool = True) -> np.ndarray:
        """Models by rows by outputs. Dropout and batch statistics are on while `learning`."""
        return distributed.by_rows(
            lambda mine: on_host(self._forward(rows[mine], learning)), len(self.theta), len(rows)
        )

    def backward(self, cotangents: np.ndarray) -> torch.Tensor:
        """From models by losses by rows by outputs, to models by losses by parameters. The next call overwrites it."""
        models, losses, rows, _ = cotangents.shape
        out = self._gradients[: losses * self.theta.numel()].view(models, losses, -1)
        mine = cotangents[:, :, distributed.share(rows)]
        if mine.size:
            self._backward(self.tensor(mine), out)
        else:
            out.zero_()
        return distributed.total(out)

    def tensor(self, values: np.ndarray) -> torch.Tensor:
        return sent(torch.from_numpy(values), self.theta.device, self.theta.dtype)

    def scores(self) -> np.ndarray:
        """Every row's scores, in evaluation mode."""

        def score(mine: slice) -> np.ndarray:
            order, back = by_length(self.features, mine)
            parts = chunks(np.arange(mine.start, mine.stop)[order], self.scoring_batch)
            with torch.no_grad():
                return on_host(torch.cat([self._forward(rows, learning=False) for rows in parts], dim=1))[:, back]

        for buffer in self.buffers().values():
            if distributed.size() > 1 and buffer.is_floating_point():
                buffer.copy_(distributed.total(buffer.clone()) / distributed.size())
        return distributed.by_rows(score, len(self.theta), self.features.shape[0])

    def networks(self) -> list[Network]:
        """The trained models, each with a module of its own."""
        modules, buffers = [copy_of(self.network.module) for _ in self.theta], self.buffers()
        for model, (module, row) in enumerate(zip(modules, self.theta)):
            trained = self.network.unflatten(row)
            for name, parameter in module.named_parameters():
                if name in trained:
                    parameter.detach().copy_(trained[name])
            for name, buffer in module.named_buffers():
                buffer.copy_(buffers.get(f"{model}:{name}", buffer))
        return [replace(self.network, module=module) for module in modules]


class AutogradReplicas(Replicas):
    """Any module. Each copy's parameters are views of its row, and autograd runs the copies in turn."""

    def __init__(self, network: Network, features: Any, models: int) -> None:
        super().__init__(network, features, models)
        self.modules = [network.copy_with(network.unflatten(row)) for row in self.theta]
        self.moving = [[p for p in module.parameters() if p.requires_grad] for module in self.modules]

    @property
    def scoring_batch(self) -> int:
        return int(next(batches(self.features)).shape[0])

    def buffers(self) -> dict[str, torch.Tensor]:
        return {f"{k}:{name}": value for k, module in enumerate(self.modules) for name, value in module.named_buffers()}

    def _forward(self, rows: np.ndarray, learning: bool) -> torch.Tensor:
        inputs = self.network.inputs(take(self.features, rows))
        for module in self.modules:
            if module.training != learning:
                module.train(learning)
        self._scores = [self.network.call(module, inputs) for module in self.modules]
        return torch.stack(self._scores).detach()

    def _backward(self, cotangents: torch.Tensor, out: torch.Tensor) -> None:
        for scores, parameters, weights, gradients in zip(self._scores, self.moving, cotangents, out):
            for loss in range(len(weights)):
                parts = torch.autograd.grad(
                    scores, parameters, weights[loss], retain_graph=loss + 1 < len(weights), materialize_grads=True
                )
                torch.cat([part.detach().to_dense().reshape(-1) for part in parts], out=gradients[loss])
