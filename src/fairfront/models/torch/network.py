"""Any torch module, with one logit or two."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from fairfront.data.datasets import by_length
from fairfront.data.rows import take
from fairfront.errors import InputError, check_choice
from fairfront.models.base import Differentiable, Jacobian, TrainingLoss
from fairfront.models.linear import cross_entropy
from fairfront.models.torch.calling import Calling
from fairfront.models.torch.devices import batches, inputs_of, on_host, pick_device, placed, switched_off

_CROSS_ENTROPY = ("bce", "cross_entropy", "binary_cross_entropy", "log_loss")


@torch.no_grad()
def copy_of(module: nn.Module, made: dict[int, Any] | None = None) -> nn.Module:
    """A deep copy, but for the parts that are already `made`, by id."""
    result = copy.deepcopy(module, made)
    for new, old in zip(result.parameters(), module.parameters()):
        new.requires_grad = old.requires_grad  # TorchScript's copies forget it
    return result


@dataclass(frozen=True, eq=False)
class Network(Differentiable):
    """A module of our own, in evaluation mode, that is never changed. `change` is added to a copy of it."""

    module: nn.Module
    calling: Calling
    moving: list[str] = field(default_factory=list)
    """The names of the parameters that may move, in the order of the flat vector."""
    change: np.ndarray | None = None
    linear: bool = False
    width: int = 1
    loss: Any = field(default=None, metadata={"saved": False})
    weight_decay: float = 0.0
    home: Any = field(default="cpu", metadata={"saved": False})
    """The device of the user's own module, where it is handed back."""

    @classmethod
    def of(cls, module: nn.Module, features: Any, output: str, output_index: Any, device: Any) -> "Network":
        """A copy of the user's module, after checking that it runs and returns what `output` says."""
        check_choice("output", output, ["logits", "probabilities"])
        if not any(True for _ in module.parameters()):
            raise InputError("The module has no parameters.")
        embeds = any(isinstance(part, nn.Embedding | nn.EmbeddingBag) for part in module.modules())
        try:
            ours = copy_of(module)
        except (RuntimeError, TypeError) as error:
            raise InputError(f"The module cannot be copied, and yours is never changed: {error}") from error
        ours = ours.to(pick_device(device)).eval()
        network = cls(ours, Calling(output, output_index, embeds), home=next(module.parameters()).device)
        sample = take(features, np.linspace(0, features.shape[0] - 1, min(features.shape[0], 256)).astype(int))
        try:
            with torch.no_grad():
                raw = torch.cat([network.calling.raw(network.module, network.inputs(b)) for b in batches(sample)])
        except (RuntimeError, TypeError, IndexError) as error:
            raise InputError(f"The module cannot read features of shape {tuple(features.shape)}: {error}") from error
        if len(raw) != sample.shape[0]:
            raise InputError(f"The module returns {len(raw)} outputs for {sample.shape[0]} rows.")
        network._check_output(raw, next(batches(sample)))
        return replace(network, width=raw.shape[1])

    def _check_output(self, raw: torch.Tensor, batch: Any) -> None:
        inside = bool(((raw >= 0) & (raw <= 1)).all())
        inside &= raw.shape[1] == 1 or bool((raw.sum(dim=1) - 1).abs().max() < 0.01)
        if self.calling.output == "probabilities":
            if not inside:
                raise InputError("The module's outputs look like logits, not probabilities. Leave output= out.")
        # A weak model's logits may lie in [0, 1] by chance, but they leave it when every parameter is shifted.
        elif inside and all(self._stays_inside(batch, shift) for shift in (-1.0, 1.0)):
            raise InputError('The module\'s outputs look like probabilities, not logits. Pass output="probabilities".')

    def _stays_inside(self, batch: Any, shift: float) -> bool:
        shifted = self.copy_with({name: value + shift for name, value in self._own.items()})
        raw = self.calling.raw(shifted, self.inputs(batch))
        return not ((raw < 0) | (raw > 1)).any()

    @cached_property
    def _own(self) -> dict[str, torch.Tensor]:
        return {name: value.detach() for name, value in self.module.named_parameters()}

    def copy_with(self, values: dict[str, torch.Tensor]) -> nn.Module:
        """A module whose named parameters are these very tensors. It shares the others, which take no gradient."""
        tensors = self._own | values
        made = {id(old): nn.Parameter(tensors[name]) for name, old in self.module.named_parameters()}
        module = copy_of(self.module, made)
        for name, parameter in module.named_parameters():
            parameter.data = tensors[name]  # TorchScript makes copies of its own
            parameter.requires_grad_(name in values)
        return module

    def in_precision(self, least: torch.dtype) -> "Network":
        """This network, or a copy with at least that precision."""
        dtypes = {value.dtype for value in self._own.values()}
        if all(dtype.itemsize >= least.itemsize for dtype in dtypes):
            return self
        return replace(self, module=copy_of(self.module).to(least))

    @cached_property
    def parameters(self) -> dict[str, torch.Tensor]:
        """The moving parameters' present values."""
        if self.change is None:
            return {name: self._own[name] for name in self.moving}
        return {name: self._own[name] + part for name, part in self.unflatten(self.change).items()}

    @cached_property
    def present(self) -> nn.Module:
        """The module with the change made. Each network has its own, so that threads may share a front."""
        return self.copy_with(self.parameters)

    @cached_property
    def slices(self) -> dict[str, slice]:
        sizes = [self._own[name].numel() for name in self.moving]
        return {name: slice(int(end - size), int(end)) for name, size, end in zip(self.moving, sizes, np.cumsum(sizes))}

    @property
    def size(self) -> int:
        return self.slices[self.moving[-1]].stop

    @property
    def is_linear(self) -> bool:
        return self.linear

    def unflatten(self, vector: np.ndarray | torch.Tensor) -> dict[str, torch.Tensor]:
        """By name, views of a flat vector, or of its copy on the module's device."""
        likes = {name: self._own[name] for name in self.moving}
        flat = placed(torch.as_tensor(vector), likes[self.moving[0]])
        return {name: flat[self.slices[name]].to(like).view(like.shape) for name, like in likes.items()}

    def inputs(self, features: Any) -> Any:
        like = next(self.module.parameters())
        inputs = inputs_of(features, like)
        return inputs.to(like.dtype) if isinstance(inputs, torch.Tensor) and not self.calling.whole_numbers else inputs

    @cached_property
    def _is_recurrent(self) -> bool:
        return any(isinstance(part, nn.RNNBase) for part in self.module.modules())

    def call(self, module: Any, inputs: Any) -> torch.Tensor:
        """One batch's logits, from this module or a copy of it."""
        if not self._is_recurrent:
            return self.calling.logits(module, inputs)
        # cuDNN's recurrent layers have no derivative in evaluation mode, and move the weights that they are given.
        with switched_off(torch.backends.cudnn):
            return self.calling.logits(module, inputs)

    def logits(self, features: Any) -> np.ndarray:
        _, back = by_length(features)
        with torch.no_grad():
            parts = [self.call(self.present, self.inputs(batch)) for batch in batches(features)]
        return on_host(torch.cat(parts))[back]

    def jacobian(self, features: Any) -> Jacobian:
        from fairfront.models.torch.autodiff import jacobian_of

        return jacobian_of(self.in_precision(torch.float32), features)  # a mean's gradient vanishes in less

    def moved(self, change: np.ndarray) -> "Network":
        return replace(self, change=change if self.change is None else self.change + change)

    def choose(self, names: Sequence[str], features: Any) -> "Network":
        """Let these parameters move. A name may also be a submodule's."""
        from fairfront.models.torch.autodiff import is_linear

        own = [name for name, _ in self.module.named_parameters()]
        for name in names:
            check_choice("parameter", name, own + [part for part, _ in self.module.named_modules() if part])
        moving = [p for p in own if any(p == name or p.startswith(f"{name}.") for name in names)]
        if not moving:
            raise InputError(f"parameters={list(names)!r} names no parameter of the module.")
        chosen = replace(self, moving=moving)
        return replace(chosen, linear=is_linear(chosen, take(features, slice(0, 16))))

    def parameters_reading(self, features: np.ndarray) -> np.ndarray | None:
        first, *others = (part for part in self.module.modules() if list(part.parameters(recurse=False)))
        if others or not (self.linear and isinstance(first, nn.Linear) and first.in_features == len(features)):
            return None
        masks = [
            np.tile(features, first.out_features) if p.ndim == 2 else np.zeros(len(p), bool)
            for p in self.parameters.values()
        ]
        return np.concatenate(masks)

    def training_loss(self, y: np.ndarray, weights: np.ndarray) -> TrainingLoss:
        if not callable(self.loss):
            check_choice("loss", self.loss or "bce", _CROSS_ENTROPY)
        return TrainingLoss(self._derivatives if callable(self.loss) else cross_entropy, weights, self.weight_decay)

    @torch.enable_grad()
    def _derivatives(self, logits: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Differentiate the user's loss, a function of the module's output and the labels."""
        loss = copy.deepcopy(self.loss).cpu().float() if isinstance(self.loss, nn.Module) else self.loss
        z = torch.tensor(logits, dtype=torch.float32, requires_grad=True)
        target = torch.tensor(y, dtype=torch.float32 if self.width == 1 else torch.long)
        output = self.calling.as_output(z, self.width)
        try:
            value = loss(output, target)
        except (IndexError, ValueError):  # it expects a column, as a module with one output unit returns
            value = loss(output[:, None], target)
        summed = value.ndim or getattr(loss, "reduction", "mean") == "sum"
        (first,) = torch.autograd.grad(value.sum() if summed else value * len(y), z, create_graph=True)
        second = torch.autograd.grad(first.sum(), z, materialize_grads=True)[0] if first.requires_grad else 0 * z
        return first.detach().double().numpy(), second.detach().double().numpy().clip(min=0)

    def native(self) -> nn.Module:
        module = copy_of(self.module)
        for name, parameter in module.named_parameters():
            if name in self.parameters:
                parameter.detach().copy_(self.parameters[name])
        return module.to(self.home)

    def describe(self) -> str:
        return f"{type(self.module).__name__} (torch)"

    def export(self, path: Path) -> None:
        from safetensors.torch import save_model

        if path.suffix in (".pt", ".pth"):
            torch.save(self.native().cpu().state_dict(), path)
        else:
            save_model(self.native().cpu(), str(path))
