"""What the rest of the package may ask of a model.

A `Model` is one library's adapter. It scores features, and takes corrections either as appended trees
(`Boostable`) or as new parameters (`Differentiable`).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from fairfront.core.decision import FLOAT64_ROUNDING
from fairfront.core.target import Binary, Categorical, Target
from fairfront.data.rows import take
from fairfront.errors import InputError
from fairfront.io.records import File

Reader = Callable[[Any], Any]
CHUNK_ROWS = 65_536
LARGE_MODEL = 1_000_000
"""From this many parameters, vectors are float32 and the defaults spend less."""


class Model(ABC):
    kind: ClassVar[str]
    """Its name in a saved front."""

    @abstractmethod
    def scores(self, features: Any) -> np.ndarray:
        """Rows by outputs, in float64."""

    @abstractmethod
    def native(self) -> Any:
        """The model as its own library's object."""

    @abstractmethod
    def record(self) -> dict[str, Any]:
        """The model as a plain record, which `from_record` reads."""

    @classmethod
    @abstractmethod
    def from_record(cls, record: dict[str, Any], supplied: Any) -> "Model":
        """`supplied` is the user's own object, for what a record cannot hold."""

    @property
    def users_object(self) -> Any:
        """What `from_record` may need to be supplied with."""
        return None

    def ask(self, native: Any, features: Any, target: Target) -> np.ndarray:
        """What `target.expected` is, from an object of the library and by its public interface alone."""
        if not isinstance(target, Categorical):
            return native.predict(features)
        return native.predict_proba(features)[:, int(isinstance(target, Binary)) :]

    def contributions(self, features: Any) -> np.ndarray | None:
        """Rows by outputs by features, which sum to the scores less a constant, if the model can say them."""
        return None

    def write(self, path: Path) -> Any:
        """Write the model in its library's own format, and return what the library reads back."""
        raise InputError("This model has no file format of its own. Save the front, and deploy that.")

    def to_onnx(self, graph: Any, features: str, reader: Any) -> str:
        """Add the model to a graph, and return the name of its scores."""
        raise InputError(f"ONNX export is for networks, linear models and boosters, and this is {self.describe()}.")

    def describe(self) -> str:
        return type(self.native()).__name__

    @property
    def classes(self) -> list[Any] | None:
        """The labels that the model was fitted on, in its order, if it knows them."""
        return None

    @property
    def log_link(self) -> bool:
        """Whether a regressor's score is the logarithm of its prediction."""
        return False

    @property
    def fitted_rows(self) -> int | None:
        """About how many rows the model was fitted on, if it records that."""
        return None

    @property
    def rounding(self) -> float:
        """How far rounding may move a probability, as a share of itself."""
        return FLOAT64_ROUNDING

    @property
    def tolerance(self) -> float:
        """How far two computations of a probability may differ and be the same model's."""
        return 1e-4

    def input_names(self, columns: list[Any]) -> list[Any]:
        """Which of a table's columns the model reads, in its order."""
        return columns

    def by_scores_alone(self) -> "Model":
        """The model without any rule that its own `predict` adds to its scores."""
        return self

    def reading(self, features: Any) -> "Model":
        """The model, knowing how it reads the columns of its training features."""
        return self


class Node(NamedTuple):
    """A tree's split. Rows go left if they are below the threshold, or among the categories."""

    feature: int
    threshold: float
    inclusive: bool
    categories: list[int] | None
    missing_left: bool
    left: "Node | float"
    right: "Node | float"


class TreeSettings(NamedTuple):
    """How a correction's trees are grown."""

    leaves: int
    rate: float
    least_leaf_rows: int
    l2: float
    seed: int


class Growing(NamedTuple):
    """An ensemble that is being grown on some rows."""

    add: Callable[[np.ndarray, int], np.ndarray]
    """Boost on a target for at most so many trees, and give the rows' leaves in them."""
    finish: Callable[[], Any]
    """The ensemble, which keeps nothing of the rows."""


class Boostable(Model):
    """A model that is corrected by adding regression trees to its scores. An ensemble is a library's booster."""

    @abstractmethod
    def matrix(self, features: Any) -> Any:
        """The features as the trees read them."""

    @abstractmethod
    def growing(self, matrix: Any, weights: np.ndarray, settings: TreeSettings) -> Growing:
        """An empty ensemble, under the model's own constraints and depth limit."""

    @abstractmethod
    def leaves_in(self, ensemble: Any, matrix: Any) -> np.ndarray:
        """Rows by trees: the leaf that each row falls in."""

    @abstractmethod
    def leaf_values(self, ensemble: Any) -> list[np.ndarray]:
        """For each tree, by the leaves' numbers."""

    @abstractmethod
    def nodes(self, ensemble: Any, values: list[np.ndarray]) -> list[Node | float]:
        """The trees, with these values in their leaves."""

    @abstractmethod
    def with_trees(self, ensembles: list[Any], values: list[np.ndarray]) -> "Model":
        """This model with the ensembles' trees added. `values` are each tree's leaves by outputs."""

    @abstractmethod
    def ensemble_file(self, ensemble: Any) -> File: ...

    @abstractmethod
    def ensemble_from(self, file: File) -> Any: ...

    @property
    def monotone(self) -> list[int]:
        """The model's monotone constraints by feature, or nothing."""
        return []


class Jacobian(Protocol):
    """The derivative of some rows' scores in the parameters, as products only."""

    def scores(self) -> np.ndarray: ...

    def jvp(self, vectors: np.ndarray) -> np.ndarray:
        """Jacobian-vector products: vectors by parameters, to vectors by rows by outputs."""

    def vjp(self, cotangents: np.ndarray) -> np.ndarray:
        """Vector-Jacobian products: vectors by rows by outputs, to vectors by parameters."""


def loss_derivatives(target: Target, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the target's own loss."""
    expected = target.expected(scores)
    return expected - target.observed(y), target.curvature(expected)


class TrainingLoss(NamedTuple):
    """What a differentiable model minimised: a weighted mean over rows, plus `ridge * theta**2 / 2`."""

    derivatives: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
    """From scores and labels to each row's gradient and Hessian in its scores. A 1 by 1 Hessian fits any outputs."""
    weights: np.ndarray
    ridge: np.ndarray | float
    frozen: np.ndarray | bool = False
    """The parameters that must not move."""
    zeros: np.ndarray | bool = False
    """More of them, which a lasso would keep at zero after a small change of the rows."""


class Differentiable(Model):
    """A model that is corrected by moving a flat vector of its parameters."""

    @property
    @abstractmethod
    def size(self) -> int:
        """How many parameters may move."""

    @property
    @abstractmethod
    def is_linear(self) -> bool:
        """Whether the scores are linear in those parameters."""

    @abstractmethod
    def jacobian(self, features: Any) -> Jacobian: ...

    @abstractmethod
    def moved(self, change: np.ndarray) -> "Differentiable": ...

    @abstractmethod
    def training_loss(self, target: Target, y: np.ndarray, weights: np.ndarray) -> TrainingLoss: ...

    def head(self, features: Any) -> tuple["Differentiable", Any]:
        """A smaller model with the same moving parameters, and the features on which it gives the same scores."""
        return self, features

    def last_layer(self, features: Any) -> tuple["Differentiable", np.ndarray] | None:
        """The model with only a linear last layer moving, and the places of that layer's parameters among ours."""
        return None

    def parameters_reading(self, features: np.ndarray) -> np.ndarray | None:
        """A mask of the parameters through which these features act, if they act through no others."""
        return None


def chunks(X: Any, size: int = CHUNK_ROWS) -> Iterator[Any]:
    rows = X.shape[0]
    for start in range(0, rows, size):
        yield X if rows <= size else take(X, slice(start, start + size))


def checked_scores(scores: np.ndarray) -> np.ndarray:
    if np.isnan(scores).any():
        raise InputError("The model's output is NaN on some rows. Check its weights, and X for missing values.")
    return scores


def need(supplied: Any, what: str) -> Any:
    if supplied is None:
        raise InputError(f"This front needs {what}, which it cannot hold. Pass it as load(path, model=...) (--model).")
    return supplied
