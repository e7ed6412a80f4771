"""How a torch module is called, and how its output becomes scores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import torch

from fairfront.errors import InputError, check_choice
from fairfront.optional import without_autocast

Inputs: TypeAlias = Any
"""One batch as a user's module takes it: a tensor, a tuple of arguments, or a dict of keyword arguments."""
Outputs: TypeAlias = Any
"""What a user's module returns: a tensor, several of them, or an object with `logits`."""
Forward: TypeAlias = Callable[..., Outputs]
"""A module, or a function that stands in for one."""

OutputIndex: TypeAlias = int | str | tuple[int, ...] | None
"""One of several results, or else a column of the only one. A tuple is the highest of those columns."""

PROBABILITY_CLIP = 1e-7
"""About the least distance from 1 that float32 can hold."""


@dataclass(frozen=True)
class Calling:
    """What a module's output means, and which part of it counts."""

    output: str = "logits"
    output_index: OutputIndex = None
    whole_numbers: bool = False
    """Integer inputs are indices, and stay integers."""

    @property
    def gives_probabilities(self) -> bool:
        return self.output == "probabilities"

    @property
    def takes_highest(self) -> bool:
        return isinstance(self.output_index, tuple)

    @property
    def of_every_head(self) -> "Calling":
        return replace(self, output_index=None)

    def raw(self, module: Forward, inputs: Inputs) -> torch.Tensor:
        """The chosen output, as the module gives it. Shape (rows, width)."""
        with without_autocast():
            result = _called(module, inputs)
        if hasattr(result, "logits"):
            result = result.logits
        index = self.output_index
        if isinstance(result, torch.Tensor):
            return self.chosen(_as_table(result))
        if index is None:
            raise InputError("The module returns several outputs. Pick one with output_index=.")
        check_choice("output_index", index, result if isinstance(result, Mapping) else range(len(result)))
        return _as_table(result[index])

    def chosen(self, table: torch.Tensor) -> torch.Tensor:
        """The part of a module's only result that counts."""
        index = self.output_index
        if index is None:
            return table
        if isinstance(index, tuple):
            return table[:, list(index)].amax(dim=1, keepdim=True)
        check_choice("output_index", index, range(table.shape[1]))
        return table[:, int(index), None]

    def scores(self, module: Forward, inputs: Inputs) -> torch.Tensor:
        return self.scores_from(self.raw(module, inputs))

    def scores_from(self, raw: torch.Tensor) -> torch.Tensor:
        """Shape (rows, outputs). Two columns are one score: the log-odds of the second."""
        width = raw.shape[1]
        if not self.gives_probabilities:
            return raw[:, 1:] - raw[:, :1] if width == 2 else raw
        if width <= 2:
            return torch.logit(raw[:, -1:], eps=PROBABILITY_CLIP)
        return raw.clamp(min=PROBABILITY_CLIP).log()

    def as_output(self, scores: torch.Tensor, width: int) -> torch.Tensor:
        """An output of the module that has these scores. Shape (rows, width), or (rows,) for a width of one."""
        if width == 1:
            return scores[:, 0].sigmoid() if self.gives_probabilities else scores[:, 0]
        logits = torch.cat([torch.zeros_like(scores), scores], dim=1) if width == 2 else scores
        return logits.softmax(dim=1) if self.gives_probabilities else logits


def _called(module: Forward, inputs: Inputs) -> Outputs:
    if isinstance(inputs, dict):
        return module(**inputs)
    if isinstance(inputs, tuple):
        return module(*inputs)
    return module(inputs)


def _as_table(output: torch.Tensor) -> torch.Tensor:
    rows = len(output) if output.ndim else 1  # a module that squeezes its output gives a scalar for one row
    return output.reshape(rows, -1)
