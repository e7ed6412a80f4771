"""Steering a model with several sigmoid heads. All of them learn their labels, and some have tolerances."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from fairfront.data.heads import ANY_HEAD
from fairfront.errors import InputError
from fairfront.methods.own_loop.aim import Aim, State, as_tensor


class HeadsAim:
    """`aims` are by the name of a head, and give their prices alone."""

    def __init__(self, labels: pd.DataFrame, weights: np.ndarray, aims: Mapping[str, Aim]) -> None:
        if labels.isna().any(axis=None):
            raise InputError("Steering needs every label of every row. Only the groups may be missing.")
        self._names, self._labels = list(labels), labels.to_numpy()
        self._weights, self._aims = weights / weights.mean(), aims

    def _of(self, name: str, logits: torch.Tensor) -> torch.Tensor:
        """Some head fires where the highest one does."""
        return logits.amax(dim=1, keepdim=True) if name == ANY_HEAD else logits[:, [self._names.index(name)]]

    def loss(self, logits: torch.Tensor, rows: np.ndarray) -> torch.Tensor:
        """It is a mean over the heads too, as Hugging Face's is."""
        labels, weights = (as_tensor(each, logits) for each in (self._labels[rows], self._weights[rows, None]))
        prices = sum(aim.loss(self._of(name, logits), rows) for name, aim in self._aims.items())
        return binary_cross_entropy_with_logits(logits, labels, weights) + prices / len(self._names)

    def validate(self, logits: np.ndarray) -> None:
        for name, aim in self._aims.items():
            aim.validate(self._of(name, torch.as_tensor(logits)).numpy())

    def figures(self) -> dict[str, float]:
        return {f"{name}/{key}": value for name, aim in self._aims.items() for key, value in aim.figures().items()}

    def saved(self) -> State:
        return {f"{name}/{key}": values for name, aim in self._aims.items() for key, values in aim.saved().items()}

    def restore(self, state: State) -> None:
        for name, aim in self._aims.items():
            aim.restore({key: state[f"{name}/{key}"] for key in aim.saved()})
