"""The networks that `train` builds when the user brings none."""

import torch
from torch import nn

from fairfront.core.types import UserModel

TABLE_UNITS = 64
"""The hidden units of the network for a table."""


def head(inputs: int, units: int, outputs: int = 1) -> nn.Module:
    """Two dense layers. With 384 inputs and units, it is the CPT paper's."""
    return nn.Sequential(nn.Linear(inputs, units), nn.ReLU(), nn.Linear(units, outputs))


class TextClassifier(nn.Module):
    """A transformer whose token vectors are averaged, as a sentence encoder's are, and then the paper's head."""

    def __init__(self, encoder: UserModel, outputs: int = 1) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head(encoder.config.hidden_size, encoder.config.hidden_size, outputs)

    def forward(self, attention_mask: torch.Tensor, **tokens: torch.Tensor) -> torch.Tensor:
        token_vectors = self.encoder(attention_mask=attention_mask, **tokens)[0]
        is_token = attention_mask[..., None]
        mean_vectors = (token_vectors * is_token).sum(dim=1) / is_token.sum(dim=1)
        return self.head(mean_vectors)
