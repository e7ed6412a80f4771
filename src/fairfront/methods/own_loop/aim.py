"""What every aim of a user's loop has: a table of each row's latest scores, which the batches refresh."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch

from fairfront import distributed
from fairfront.data.rows import CodedRows
from fairfront.models.torch.devices import on_host

_SURE_SCORE = 3.0
"""A row that has not been seen yet is taken to be decided rightly, by these log-odds."""

State = dict[str, np.ndarray]


class SharedBatch(NamedTuple):
    """One step's rows in all the processes."""

    rows: np.ndarray
    scores: np.ndarray
    """Shape (rows, outputs)."""
    own: slice
    """This process's part."""

    @classmethod
    def of(cls, rows: np.ndarray, scores: torch.Tensor) -> "SharedBatch":
        each_rows, each_scores = zip(*distributed.gathered((rows, on_host(scores))))
        start = sum(map(len, each_rows[: distributed.rank()]))
        return cls(np.concatenate(each_rows), np.concatenate(each_scores), slice(start, start + len(rows)))


class Aim(ABC):
    """A loss for each batch. All that changes in training is in `state`."""

    def __init__(self, training: CodedRows, validation: CodedRows | None) -> None:
        self.training, self.validation = training, validation
        observed = training.target.observed(training.y)
        self.state: State = {"table": _SURE_SCORE * (2 * observed - 1), "seen": np.zeros(())}

    def loss(self, scores: torch.Tensor, rows: np.ndarray) -> torch.Tensor:
        batch = SharedBatch.of(rows, scores)
        if not np.isfinite(batch.scores).all():  # a step of mixed precision that overflows is skipped by its scaler
            return scores.sum()
        loss = self._step(scores, batch)

        epochs_before = self.state["seen"] // len(self.training)
        self.state["table"][batch.rows] = batch.scores
        self.state["seen"] = self.state["seen"] + len(batch.rows)
        if self.state["seen"] // len(self.training) > epochs_before:
            self._snapshot()
        return loss

    @abstractmethod
    def _step(self, scores: torch.Tensor, batch: SharedBatch) -> torch.Tensor:
        """Learn from the batch, and return the loss of this process's scores."""

    @abstractmethod
    def _snapshot(self) -> None:
        """Take the table as the rows' scores, from which later batches show how far the model has moved."""

    @abstractmethod
    def validate(self, scores: np.ndarray) -> None:
        """Correct the aim by the scores of all the validation rows."""

    @abstractmethod
    def figures(self) -> dict[str, float]:
        """Where the model is estimated to stand."""

    def saved(self) -> State:
        return self.state

    def restore(self, state: State) -> None:
        self.state = state


def class_losses(scores: torch.Tensor) -> torch.Tensor:
    """Shape (rows, classes): the cross-entropy if each class were the label."""
    logits = torch.cat([torch.zeros_like(scores), scores], dim=1) if scores.shape[1] == 1 else scores
    return -logits.log_softmax(dim=1)


def as_tensor(values: np.ndarray, like: torch.Tensor) -> torch.Tensor:
    return torch.as_tensor(values, dtype=like.dtype).to(like.device)
