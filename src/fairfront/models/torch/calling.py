"""How a torch module is called, and how its output becomes scores."""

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
        """Rows by outputs, as the module gives them."""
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
        return result

    def scores(self, module: Any, inputs: Any) -> torch.Tensor:
        """Two outputs are one score: the log-odds of the second."""
        raw = self.raw(module, inputs)
        if self.output == "probabilities":
            return (
                torch.logit(raw[:, -1:], eps=PROBABILITY_CLIP)
                if raw.shape[1] < 3
                else raw.clamp(min=PROBABILITY_CLIP).log()
            )
        return raw[:, 1:] - raw[:, :1] if raw.shape[1] == 2 else raw

    def as_output(self, scores: torch.Tensor, width: int) -> torch.Tensor:
        """An output of the module that has these scores."""
        if width == 1:
            return scores[:, 0].sigmoid() if self.output == "probabilities" else scores[:, 0]
        logits = torch.cat([torch.zeros_like(scores), scores], dim=1) if width == 2 else scores
        return logits.softmax(dim=1) if self.output == "probabilities" else logits
