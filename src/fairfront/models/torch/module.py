"""A copy of a torch module, some of whose parameters may move, and how it is run."""

import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from fairfront.core.target import Binary, Categorical, Number, Target
from fairfront.data.datasets import LazyRows, by_length
from fairfront.data.rows import take
from fairfront.errors import InputError, check_choice
from fairfront.models.torch.calling import Calling
from fairfront.models.torch.devices import batches, inputs_of, on_host, pick_device, placed, switched_off

_TRIAL_ROWS, _SLOW_TRIAL_ROWS = 256, 32
"""Models of texts and images are slow, and a wrong reading of their output shows on few rows."""


@torch.no_grad()
def copy_of(module: nn.Module, made: dict[int, Any] | None = None) -> nn.Module:
    """A deep copy, but for the parts that are already `made`, by id."""
    result = copy.deepcopy(module, made)
    for new, old in zip(result.parameters(), module.parameters()):
        new.requires_grad = old.requires_grad  # TorchScript's copies forget it
    return result


def tolerance_of(dtype: torch.dtype) -> float:
    """How far a probability may move between devices and batch sizes. GPUs multiply float32 with 10 bits."""
    return 0.005 if dtype.itemsize >= 4 else 0.05


def _check_width(width: int, target: Target) -> None:
    if isinstance(target, Binary):
        fits, needs = width <= 2, "two labels need one logit or two"
    elif isinstance(target, Categorical):
        fits, needs = width == len(target.classes), f"y holds {len(target.classes)} classes, which need one each"
    else:
        fits, needs = width == 1, "a regression needs one"
    if not fits:
        raise InputError(
            f"The module returns {width} numbers a row, and {needs}. output_index= picks one head of several."
        )


@dataclass(frozen=True, eq=False)
class Module:
    """A module of our own, in evaluation mode, that is never changed. `change` is added to a copy of it."""

    module: nn.Module
    calling: Calling
    moving: list[str] = field(default_factory=list)
    """The names of the parameters that may move, in the order of the flat vector."""
    change: np.ndarray | None = None
    linear: bool = False
    width: int = 1
    home: Any = "cpu"
    """The device of the user's own module, where it is handed back."""

    @classmethod
    def of(cls, module: nn.Module, features: Any, target: Target, output: str, output_index: Any, device: Any) -> Self:
        """A copy of the user's module, after checking that it runs and returns what `output` says."""
        check_choice("output", output, ["logits", "probabilities"])
        if not any(True for _ in module.parameters()):
            raise InputError("The module has no parameters.")
        embeds = any(isinstance(part, nn.Embedding | nn.EmbeddingBag) for part in module.modules())
        first = inputs_of(take(features, slice(0, 1)), torch.empty(0))
        embeds &= not (isinstance(first, torch.Tensor) and first.is_floating_point())
        try:
            ours = copy_of(module)
        except (RuntimeError, TypeError) as error:
            raise InputError(f"The module cannot be copied, and yours is never changed: {error}") from error
        try:
            ours = ours.to(pick_device(device)).eval()
        except TypeError as error:  # Apple's GPUs have no float64
            raise InputError(f'The module cannot run on {device!r}. Pass device="cpu". ({error})') from error
        network = cls(ours, Calling(output, output_index, embeds), home=next(module.parameters()).device)
        rows = _SLOW_TRIAL_ROWS if isinstance(features, LazyRows) or len(features.shape) > 2 else _TRIAL_ROWS
        sample = take(features, np.linspace(0, features.shape[0] - 1, min(features.shape[0], rows)).astype(int))
        try:
            with torch.no_grad():
                raw = torch.cat([network.calling.raw(network.module, network.inputs(b)) for b in batches(sample)])
        except (RuntimeError, TypeError, IndexError) as error:
            raise InputError(f"The module cannot read features of shape {tuple(features.shape)}: {error}") from error
        if len(raw) != sample.shape[0]:
            raise InputError(f"The module returns {len(raw)} outputs for {sample.shape[0]} rows.")
        _check_width(raw.shape[1], target)
        if not isinstance(target, Number):
            network._check_output(raw, next(batches(sample)))
        elif output == "probabilities":
            raise InputError("A module that predicts a number returns no probabilities. Leave output= out.")
        network._check_copy(module, take(sample, slice(0, 8)), target)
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

    def _check_copy(self, module: nn.Module, rows: Any, target: Target) -> None:
        """The copy must score as the user's module does, and a row's score must not depend on its batch."""
        modes, like = {part: part.training for part in module.modules()}, next(module.parameters())
        try:
            theirs = replace(self, module=module.eval())
            with torch.no_grad():
                expected = target.expected(on_host(theirs.call(module, theirs.inputs(rows))))
        finally:
            for part, mode in modes.items():
                part.training = mode
        half = rows.shape[0] // 2 + 1
        off = np.abs(target.expected(self.scores(take(rows, slice(0, half)))) - expected[:half]).max()
        if off > tolerance_of(like.dtype) * max(np.abs(expected).max(), 1):
            raise InputError(
                "The module gives a row another score when it is copied, or run again beside other rows, in "
                "evaluation mode. Only a module that gives each row one score can be certified."
            )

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

    def in_precision(self, least: torch.dtype) -> Self:
        """This network, or a copy with at least that precision."""
        dtypes = {value.dtype for value in self._own.values()}
        if all(dtype.itemsize >= least.itemsize for dtype in dtypes):
            return self
        module = copy_of(self.module)
        lacks_it = least == torch.float64 and next(module.parameters()).is_mps
        return replace(self, module=(module.cpu() if lacks_it else module).to(least))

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
        """One batch's scores, from this module or a copy of it."""
        if not self._is_recurrent:
            return self.calling.scores(module, inputs)
        # cuDNN's recurrent layers have no derivative in evaluation mode, and move the weights that they are given.
        with switched_off(torch.backends.cudnn):
            return self.calling.scores(module, inputs)

    def scores(self, features: Any) -> np.ndarray:
        _, back = by_length(features)
        with torch.no_grad():
            parts = [self.call(self.present, self.inputs(batch)) for batch in batches(features)]
        return on_host(torch.cat(parts))[back]

    def moved(self, change: np.ndarray) -> Self:
        return replace(self, change=change if self.change is None else self.change + change)
