"""What the rest of the package may ask of a model.

A `Model` scores features. It takes corrections either as appended trees (`Boostable`) or as new
parameters (`Differentiable`). A `Predictor` puts it behind the reader that makes its features.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import expit

from fairfront.data.rows import take
from fairfront.errors import InputError

Reader = Callable[[Any], Any]
CHUNK_ROWS = 65_536


class Model(ABC):
    @abstractmethod
    def logits(self, features: Any) -> np.ndarray:
        """The log-odds of class 1, in float64."""

    @abstractmethod
    def native(self) -> Any:
        """The model as its own library's object."""

    def export(self, path: Path) -> None:
        """Write the model in its library's own format."""
        raise InputError("This model has no file format of its own. Export it as .onnx, or save the front.")

    def describe(self) -> str:
        return type(self.native()).__name__

    @property
    def classes(self) -> list[Any] | None:
        """The labels that the model was fitted on, if it knows them."""
        return None

    def input_names(self, columns: list[Any]) -> list[Any]:
        """Which of a table's columns the model reads, in its order."""
        return columns


class TreeSettings(NamedTuple):
    """How the trees of one direction are grown."""

    trees: int
    leaves: int
    rate: float
    least_leaf_rows: int
    l2: float
    seed: int


class Boostable(Model):
    """A model that is corrected by adding regression trees to its logits."""

    @abstractmethod
    def matrix(self, features: Any) -> Any:
        """The features as the trees read them."""

    @abstractmethod
    def grow(self, matrix: Any, targets: np.ndarray, weights: np.ndarray, settings: TreeSettings) -> list[Any]:
        """One ensemble for each column of `targets`."""

    @abstractmethod
    def outputs(self, ensembles: list[Any], matrix: Any) -> np.ndarray:
        """Rows by ensembles."""

    @abstractmethod
    def with_trees(self, ensembles: list[Any], scales: np.ndarray, shift: float) -> "Model":
        """This model with the scaled ensembles and a constant added."""

    @property
    def monotone(self) -> list[int]:
        """The model's monotone constraints by feature, or nothing."""
        return []


class Jacobian(Protocol):
    """The derivative of some rows' logits in the parameters, as products only."""

    def logits(self) -> np.ndarray: ...

    def push(self, vectors: np.ndarray) -> np.ndarray:
        """k by parameters, to k by rows."""

    def pull(self, cotangents: np.ndarray) -> np.ndarray:
        """k by rows, to k by parameters."""


class TrainingLoss(NamedTuple):
    """What a differentiable model minimised: a weighted mean over rows, plus `ridge * theta**2 / 2`."""

    derivatives: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
    """From logits and labels to each row's first and second derivative in its logit."""
    weights: np.ndarray
    ridge: np.ndarray | float
    frozen: np.ndarray | None = None
    """The parameters that must not move."""


class Differentiable(Model):
    """A model that is corrected by moving a flat vector of its parameters."""

    @property
    @abstractmethod
    def size(self) -> int:
        """How many parameters may move."""

    @property
    @abstractmethod
    def is_linear(self) -> bool:
        """Whether the logits are linear in those parameters."""

    @abstractmethod
    def jacobian(self, features: Any) -> Jacobian: ...

    @abstractmethod
    def moved(self, change: np.ndarray) -> "Differentiable": ...

    @abstractmethod
    def training_loss(self, y: np.ndarray, weights: np.ndarray) -> TrainingLoss: ...

    def parameters_reading(self, features: np.ndarray) -> np.ndarray | None:
        """A mask of the parameters through which these features act, if they act through no others."""
        return None


@dataclass(frozen=True, eq=False)
class Predictor:
    reader: Reader
    model: Model

    def logits(self, X: Any) -> np.ndarray:
        parts = [self.model.logits(self.reader(chunk)) for chunk in chunks(X)]
        return checked_logits(np.concatenate(parts))

    def native(self) -> Any:
        wrap = getattr(self.reader, "around", None)
        return wrap(self.model.native()) if wrap else self.model.native()


def chunks(X: Any, size: int = CHUNK_ROWS) -> Iterator[Any]:
    rows = X.shape[0]
    for start in range(0, rows, size):
        yield X if rows <= size else take(X, slice(start, start + size))


def both_probabilities(logits: np.ndarray) -> np.ndarray:
    return expit(np.outer(logits, [-1, 1]))


def checked_logits(logits: np.ndarray) -> np.ndarray:
    if np.isnan(logits).any():
        raise InputError("The model's output is NaN on some rows. Check its weights, and X for missing values.")
    return logits
