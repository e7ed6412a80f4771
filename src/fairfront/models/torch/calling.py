"""How a torch module is called, and how its output becomes one logit a row."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from fairfront.errors import InputError, check_choice

PROBABILITY_CLIP = 1e-7


@dataclass(frozen=True)
class Calling:
    output: str = "logits"
    output_index: Any = None
    whole_numbers: bool = False
    """Integer inputs are indices, and stay integers."""

    def raw(self, module: Any, inputs: Any) -> torch.Tensor:
        """Rows by one or two outputs."""
        if isinstance(inputs, dict):
            result = module(**inputs)
        else:
            result = module(*inputs) if isinstance(inputs, tuple) else module(inputs)
        result, index = getattr(result, "logits", result), self.output_index
        if not isinstance(result, torch.Tensor):
            if index is None:
                raise InputError("The module returns several outputs. Pick one with output_index=.")
            check_choice("output_index", index, result if isinstance(result, Mapping) else range(len(result)))
            result, index = result[index], None
        result = result.reshape(len(result) if result.ndim else 1, -1)
        if index is not None:
            check_choice("output_index", index, range(result.shape[1]))
            return result[:, index, None]
        if result.shape[1] > 2:
            raise InputError(
                f"The module returns {result.shape[1]} numbers a row. Only binary classification is supported, "
                "with one logit or two; output_index= picks one head of several."
            )
        return result

    def logits(self, module: Any, inputs: Any) -> torch.Tensor:
        raw = self.raw(module, inputs)
        if self.output == "probabilities":
            return torch.logit(raw[:, -1], eps=PROBABILITY_CLIP)
        return raw[:, 0] if raw.shape[1] == 1 else raw[:, 1] - raw[:, 0]

    def as_output(self, logits: torch.Tensor, width: int) -> torch.Tensor:
        """An output of the module that has these logits."""
        if self.output == "probabilities":
            return torch.sigmoid(logits if width == 1 else torch.stack([-logits, logits], dim=1))
        return logits if width == 1 else torch.stack([torch.zeros_like(logits), logits], dim=1)
