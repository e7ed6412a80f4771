"""A copy of a torch module, some of whose parameters may move, and how it is run."""

import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import nn

from fairfront.core.target import Target
from fairfront.core.types import DeviceLike
from fairfront.data.datasets import LazyRows, by_length
from fairfront.data.heads import HeadChoice
from fairfront.data.rows import Features, is_slow, take
from fairfront.errors import InputError, check_choice
from fairfront.models.head_names import check_head_count, named_heads
from fairfront.models.one_body import shared_copy
from fairfront.models.torch.calling import Calling, Forward, Inputs, OutputIndex
from fairfront.models.torch.devices import batches, inputs_of, is_half, on_host, pick_device, placed, switched_off
from fairfront.models.torch.hugging_face import checked_head, sigmoid_heads

_TRIAL_ROWS = 256
"""Rows on which a module's output is read. Logits seldom stay between 0 and 1 on so many."""
_SLOW_TRIAL_ROWS = 32
"""The same for texts and images, whose models are slow. A wrong reading of their output shows on few rows."""
_COPY_TRIAL_ROWS = 8
"""Rows on which a copy is compared with the user's module. A score that depends on its batch shows on any."""
_PADDED_TEXTS = 8
"""Of the shortest texts. An effect of padding shows on most."""
_STRUCTURE_ROWS = 4
"""Rows that show how a module is wired, which is the same for all rows."""

_FULL_TOLERANCE = 0.005
"""GPUs multiply float32 with 10 bits."""
_HALF_TOLERANCE = 0.05
"""bfloat16 has 7 bits."""
_SIZE_IN_RANGES = 10
"""Rounding grows with the scores' size, but a size beyond this many times their range excuses no more of it."""
_PROBABILITY_SUM_ERROR = 0.01
"""A softmax in half precision sums to 1 within this."""
_UNWRAPPED_FORWARD = "_original_forward"


@torch.no_grad()
def copy_of(module: nn.Module, made: dict[int, nn.Parameter] | None = None) -> nn.Module:
    """A deep copy, but for the parameters whose replacements are already `made`, by id."""
    result = copy.deepcopy(module, made)
    for new, old in zip(result.parameters(), module.parameters()):
        new.requires_grad = old.requires_grad  # TorchScript's copies forget it
    if is_left_in_mixed_precision(result):
        del result.__dict__["forward"], result.__dict__[_UNWRAPPED_FORWARD]
    return result


def is_left_in_mixed_precision(module: nn.Module) -> bool:
    """Accelerate leaves autocast around a model that it has trained. No saved model has that, so no copy keeps it."""
    return _UNWRAPPED_FORWARD in module.__dict__ and "forward" in module.__dict__


def tolerance_of(dtype: torch.dtype) -> float:
    """How far a probability may move between devices and batch sizes."""
    return _HALF_TOLERANCE if is_half(dtype) else _FULL_TOLERANCE


def layer_of(parameter_name: str) -> str:
    """The name of the submodule that holds a parameter."""
    return parameter_name.rpartition(".")[0]


def first_rows(features: Features) -> Features:
    """Enough rows to show how a module is wired."""
    return take(features, slice(0, _STRUCTURE_ROWS))


@dataclass(frozen=True, eq=False)
class Module:
    """A module of our own, in evaluation mode, that is never changed. `change` is added to a copy of it."""

    module: nn.Module
    calling: Calling
    moving: list[str] = field(default_factory=list)
    """The names of the parameters that may move, in the order of the flat vector."""
    change: np.ndarray | None = None
    linear: bool = False
    """The scores are linear in the moving parameters."""
    width: int = 1
    """How many numbers the module returns for each row."""
    heads: tuple[str, ...] = ()
    """The names of the columns, where `output_index` picks from several."""
    home: str | torch.device = "cpu"
    """The device of the user's own module, where it is handed back."""

    @classmethod
    def of(
        cls,
        module: nn.Module,
        features: Features,
        target: Target,
        output: str,
        output_index: int | str | HeadChoice | None,
        device: DeviceLike,
    ) -> Self:
        """A copy of the user's module, after checking that it runs and returns what `output` says."""
        check_choice("output", output, ["logits", "probabilities"])
        first_parameter = next(module.parameters(), None)
        if first_parameter is None:
            raise InputError("The module has no parameters.")
        names = sigmoid_heads(module)
        index: OutputIndex
        if isinstance(output_index, HeadChoice):
            names, index = named_heads(names, output_index)
        else:
            index = output_index
        calling = Calling(output, checked_head(module, index, target), _reads_indices(module, features))
        network = cls(shared_copy(lambda: _copy_on(module, device)), calling, home=first_parameter.device)

        sample = _trial_rows(features)
        try:
            heads = network._head_count(next(batches(sample)))
            if isinstance(output_index, HeadChoice):
                check_head_count(heads, names)
            with torch.no_grad():
                raw = torch.cat([calling.raw(network.module, network.inputs(batch)) for batch in batches(sample)])
        except (RuntimeError, TypeError, IndexError) as error:
            raise InputError(f"The module cannot read features of shape {tuple(features.shape)}: {error}") from error
        rows, width = raw.shape
        if rows != sample.shape[0]:
            raise InputError(f"The module returns {rows} outputs for {sample.shape[0]} rows.")
        if width not in (target.outputs, len(target.classes)):
            raise InputError(
                f"The module returns {width} numbers a row, and {target.outputs_needed}. "
                "output_index= picks one head of several."
            )
        if target.has_decisions:
            network._check_output(raw, next(batches(sample)))
        elif calling.gives_probabilities:
            raise InputError("A module that predicts a number returns no probabilities. Leave output= out.")
        network._check_copy(module, take(sample, slice(0, _COPY_TRIAL_ROWS)), target)
        network._check_padding(features)
        return replace(network, width=width, heads=(names or tuple(map(str, range(heads)))) if heads > 1 else ())

    @torch.no_grad()
    def _head_count(self, batch: Features) -> int:
        if self.calling.output_index is None:
            return 1
        try:
            return self.calling.of_every_head.raw(self.module, self.inputs(batch)).shape[1]
        except InputError:  # it returns several results, and the index picks one of those
            return 1

    def _check_padding(self, features: Features) -> None:
        """A short text must have the same score alone as it has beside a long one."""
        if not isinstance(features, LazyRows) or features.lengths is None:
            return
        by_size = np.argsort(features.lengths[features.rows])
        rows = np.unique([*by_size[:_PADDED_TEXTS], by_size[-1]])
        together = self.scores(take(features, rows))
        alone = np.vstack([self.scores(take(features, rows[place : place + 1])) for place in range(len(rows))])
        if np.abs(together - alone).max() > tolerance_of(self.dtype) * max(np.abs(alone).max(), 1):
            raise InputError(
                "The module gives a text another score when it is padded to the length of a longer one, so its "
                'decision would depend on its batch. If the tokenizer pads on the left, set its padding_side="right".'
            )

    def _check_output(self, raw: torch.Tensor, batch: Features) -> None:
        """Refuse probabilities that are said to be logits, and logits that are said to be probabilities."""
        in_unit_range = bool(((raw >= 0) & (raw <= 1)).all())
        sums_to_one = raw.shape[1] == 1 or bool((raw.sum(dim=1) - 1).abs().max() < _PROBABILITY_SUM_ERROR)
        like_probabilities = in_unit_range and sums_to_one
        if self.calling.gives_probabilities:
            if not like_probabilities:
                raise InputError("The module's outputs look like logits, not probabilities. Leave output= out.")
        # A weak model's logits may lie in [0, 1] by chance, but they leave it when every parameter is shifted.
        elif like_probabilities and all(self._stays_in_unit_range(batch, shift) for shift in (-1.0, 1.0)):
            raise InputError('The module\'s outputs look like probabilities, not logits. Pass output="probabilities".')

    def _stays_in_unit_range(self, batch: Features, shift: float) -> bool:
        shifted = self.copy_with({name: value + shift for name, value in self._originals.items()})
        raw = self.calling.raw(shifted, self.inputs(batch))
        return not ((raw < 0) | (raw > 1)).any()

    def _check_copy(self, module: nn.Module, rows: Features, target: Target) -> None:
        """The copy must score as the user's module does, and a row's score must not depend on its batch."""
        was_training = {part: part.training for part in module.modules()}
        try:
            users = replace(self, module=module.eval())
            with torch.no_grad():
                expected = target.expected(on_host(users.call(module, users.inputs(rows))))
        finally:
            for part, mode in was_training.items():
                part.training = mode
        smaller_batch = slice(0, rows.shape[0] // 2 + 1)
        found = target.expected(self.scores(take(rows, smaller_batch)))
        size = min(np.abs(expected).max(), _SIZE_IN_RANGES * np.ptp(expected))
        tolerance = _HALF_TOLERANCE if is_left_in_mixed_precision(module) else tolerance_of(users.dtype)
        if np.abs(found - expected[smaller_batch]).max() > tolerance * max(size, 1):
            raise InputError(
                "The module gives a row another score when it is copied, or run again beside other rows, in "
                "evaluation mode. Only a module that gives each row one score can be certified."
            )

    @property
    def dtype(self) -> torch.dtype:
        """The precision of its first parameter, which its inputs are given."""
        return next(self.module.parameters()).dtype

    @cached_property
    def _originals(self) -> dict[str, torch.Tensor]:
        """Every parameter, without the change."""
        return {name: value.detach() for name, value in self.module.named_parameters()}

    def copy_with(self, values: dict[str, torch.Tensor]) -> nn.Module:
        """A module whose named parameters are these very tensors. It shares the others, which take no gradient."""
        tensors = self._originals | values
        made = {id(old): nn.Parameter(tensors[name]) for name, old in self.module.named_parameters()}
        module = copy_of(self.module, made)
        for name, parameter in module.named_parameters():
            parameter.data = tensors[name]  # TorchScript makes copies of its own
            parameter.requires_grad_(name in values)
        return module

    def in_precision(self, least: torch.dtype) -> Self:
        """This network, or a copy with at least that precision."""
        if all(value.dtype.itemsize >= least.itemsize for value in self._originals.values()):
            return self
        module = copy_of(self.module)
        if least == torch.float64 and next(module.parameters()).is_mps:  # Apple's GPUs have no float64
            module = module.cpu()
        return replace(self, module=module.to(least))

    @cached_property
    def parameters(self) -> dict[str, torch.Tensor]:
        """The moving parameters' present values."""
        if self.change is None:
            return {name: self._originals[name] for name in self.moving}
        return {name: self._originals[name] + part for name, part in self.unflatten(self.change).items()}

    @cached_property
    def present(self) -> nn.Module:
        """The module with the change made. Each network has its own, so that threads may share a front."""
        return self.copy_with(self.parameters)

    @property
    def moving_layers(self) -> set[str]:
        """The names of the submodules that hold the moving parameters."""
        return {layer_of(name) for name in self.moving}

    @cached_property
    def slices(self) -> dict[str, slice]:
        """Where each moving parameter lies in the flat vector."""
        slices = {}
        start = 0
        for name in self.moving:
            end = start + self._originals[name].numel()
            slices[name] = slice(start, end)
            start = end
        return slices

    @property
    def size(self) -> int:
        return self.slices[self.moving[-1]].stop

    def unflatten(self, vector: np.ndarray | torch.Tensor) -> dict[str, torch.Tensor]:
        """By name, views of a flat vector, or of its copy on the module's device."""
        flat = placed(torch.as_tensor(vector), self._originals[self.moving[0]])
        views = {}
        for name, where in self.slices.items():
            parameter = self._originals[name]
            views[name] = flat[where].to(parameter).view(parameter.shape)
        return views

    def inputs(self, features: Features) -> Inputs:
        """One batch of features, as the module takes it."""
        like = next(self.module.parameters())
        inputs = inputs_of(features, like)
        if isinstance(inputs, torch.Tensor) and not self.calling.whole_numbers:
            return inputs.to(like.dtype)
        return inputs

    @cached_property
    def _is_recurrent(self) -> bool:
        return any(isinstance(part, nn.RNNBase) for part in self.module.modules())

    def call(self, module: Forward, inputs: Inputs) -> torch.Tensor:
        """One batch's scores, from this module or a copy of it. Shape (rows, outputs)."""
        if not self._is_recurrent:
            return self.calling.scores(module, inputs)
        # cuDNN's recurrent layers have no derivative in evaluation mode, and move the weights that they are given.
        with switched_off(torch.backends.cudnn):
            return self.calling.scores(module, inputs)

    def scores(self, features: Features) -> np.ndarray:
        _, restore = by_length(features)
        with torch.no_grad():
            parts = [self.call(self.present, self.inputs(batch)) for batch in batches(features)]
        return on_host(torch.cat(parts))[restore]

    def moved(self, change: np.ndarray) -> Self:
        return replace(self, change=change if self.change is None else self.change + change)


def _reads_indices(module: nn.Module, features: Features) -> bool:
    """Whether the module has an embedding, and features that may be indices into it."""
    first_row = inputs_of(take(features, slice(0, 1)), torch.empty(0))
    are_floats = isinstance(first_row, torch.Tensor) and first_row.is_floating_point()
    return not are_floats and any(isinstance(part, nn.Embedding | nn.EmbeddingBag) for part in module.modules())


def _copy_on(module: nn.Module, device: DeviceLike) -> nn.Module:
    """A copy of the module on the device, in evaluation mode."""
    try:
        copied = copy_of(module)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"The module cannot be copied, and yours is never changed: {error}") from error
    try:
        return copied.to(pick_device(device)).eval()
    except TypeError as error:  # Apple's GPUs have no float64
        raise InputError(f'The module cannot run on {device!r}. Pass device="cpu". ({error})') from error


def _trial_rows(features: Features) -> Features:
    """Some rows, spread evenly."""
    rows = features.shape[0]
    most = _SLOW_TRIAL_ROWS if is_slow(features) else _TRIAL_ROWS
    return take(features, np.linspace(0, rows - 1, min(rows, most)).astype(int))
