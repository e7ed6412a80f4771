"""The networks that `train` builds when the user brings none."""

from typing import Any

import torch
from torch import nn

TABLE_UNITS = 64


def head(inputs: int, units: int, outputs: int = 1) -> nn.Module:
    """Two dense layers. With 384 inputs and units, it is the CPT paper's."""
    return nn.Sequential(nn.Linear(inputs, units), nn.ReLU(), nn.Linear(units, outputs))


class TextClassifier(nn.Module):
    """A transformer whose token vectors are averaged, as a sentence encoder's are, and then the paper's head."""

    def __init__(self, encoder: Any, outputs: int = 1) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head(encoder.config.hidden_size, encoder.config.hidden_size, outputs)

    def forward(self, attention_mask: torch.Tensor, **tokens: torch.Tensor) -> torch.Tensor:
        vectors, mask = self.encoder(attention_mask=attention_mask, **tokens)[0], attention_mask[..., None]
        return self.head((vectors * mask).sum(dim=1) / mask.sum(dim=1))
