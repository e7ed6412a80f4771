"""What the rest of the package may ask of a model.

A `Model` is one library's adapter. It scores features, and takes corrections either as appended trees
(`Boostable`) or as new parameters (`Differentiable`).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self, TypeAlias

import numpy as np
from scipy import sparse

from fairfront.core.decision import FLOAT64_ROUNDING, Decision
from fairfront.core.links import GAMMA_POWER, POISSON_POWER, Link
from fairfront.core.target import Number, Target
from fairfront.core.types import ColumnName, Json, Label, UserModel
from fairfront.data.rows import Features, Matrix, take
from fairfront.errors import InputError
from fairfront.io.records import File
from fairfront.models.trees import Node

if TYPE_CHECKING:
    from fairfront.models.onnx.graph import Graph

Reader: TypeAlias = Callable[[Features], Features]
"""Turns the user's rows into the features that a model reads."""
Ensemble: TypeAlias = Any
"""A library's own booster. Only that library's adapter looks inside it."""

CHUNK_ROWS = 65_536
"""Rows that are scored at a time: enough to hide each call's cost, and few enough to keep memory flat."""
LARGE_MODEL = 1_000_000
"""From this many parameters, vectors are float32 and the defaults spend less."""
_PROBABILITY_TOLERANCE = 1e-4
"""Well above the error of a float32 sum of thousands of trees, and well below a difference between two models."""


ADAPTERS: dict[str, type["Model"]] = {}
"""By kind, the adapters whose modules have been imported."""


class Model(ABC):
    """One library's fitted model. An adapter is never changed: a correction makes a new one."""

    kind: ClassVar[str]
    """Its name in a saved front, and in `registry.HOMES`."""
    replaced_intercept: float = 0.0
    """What `under_offset` took out of the scores."""
    notes: tuple[str, ...] = ()
    """On how it differs from the object that the user gave."""

    def __init_subclass__(cls) -> None:
        if "kind" in cls.__dict__:
            ADAPTERS[cls.kind] = cls

    @classmethod
    def reads(cls, model: UserModel) -> bool:
        """Whether `of` takes this object of the user's."""
        return False

    of: ClassVar[Callable[..., "Model"]]
    """From the user's object to its adapter."""

    @property
    def task(self) -> str | None:
        """What the model says that it predicts."""
        return None

    def suits(self, target: Target) -> bool:
        """Whether it can take a correction for this target itself."""
        return True

    @property
    def own_decision(self) -> Decision | None:
        """The rule that its `predict` has, if that is not the usual one."""
        return None

    @abstractmethod
    def scores(self, features: Features) -> np.ndarray:
        """The scores on the link's scale, in float64. Shape (rows, outputs)."""

    @abstractmethod
    def native(self) -> UserModel:
        """The model as its own library's object."""

    @abstractmethod
    def record(self) -> Json:
        """The model as a plain record, which `from_record` reads."""

    @classmethod
    @abstractmethod
    def from_record(cls, record: Json, supplied: UserModel) -> "Model":
        """The saved model. `supplied` is the user's own object, for what a record cannot hold."""

    @property
    def users_object(self) -> UserModel:
        """What `from_record` may need to be supplied with."""
        return None

    def native_input(self, features: Features) -> Features:
        """The features as the library's own object takes them."""
        return features

    def ask(self, native: UserModel, features: Features, target: Target) -> np.ndarray:
        """What `target.expected` is, from an object of the library and by its public interface alone."""
        predict = native.predict_proba if target.has_decisions else native.predict
        return target.expected_from(predict(features))

    def contributions(self, features: Features) -> np.ndarray | None:
        """Parts that sum to the scores less a constant, if the model can say them. Shape (rows, outputs, features)."""
        return None

    def write(self, path: Path) -> UserModel:
        """Write the model in its library's own format, and return what the library reads back."""
        raise InputError("This model has no file format of its own. Save the front, and deploy that.")

    def to_onnx(self, graph: "Graph", features: str, reader: Reader) -> str:
        """Add the model to a graph, and return the name of its scores."""
        raise InputError(f"ONNX export is for networks, linear models and boosters, and this is {self.describe()}.")

    def describe(self) -> str:
        return type(self.native()).__name__

    @property
    def classes(self) -> list[Label] | None:
        """The labels that the model was fitted on, in its order, if it knows them."""
        return None

    @property
    def label_names(self) -> list[str]:
        """The names that the model gives its outputs, if any. They may be placeholders."""
        return []

    @property
    def link(self) -> Link:
        """What a regressor's score is of its prediction."""
        return Link.IDENTITY

    @property
    def variance_power(self) -> float | None:
        """The Tweedie power of the loss that a regressor was fitted to, if it is known to be one."""
        return None

    @property
    def was_fitted_with_offset(self) -> bool:
        """Whether the model shows that it was. Most do not record it."""
        return False

    @property
    def is_pretrained(self) -> bool:
        """Whether it is one of Hugging Face's."""
        return False

    @property
    def scored_heads(self) -> tuple[int, ...]:
        """Of a model with several heads, the positions of those whose highest output is the score."""
        return ()

    @property
    def head_names(self) -> tuple[str, ...]:
        """Those of all its heads, if it has several."""
        return ()

    @property
    def moves_several_heads(self) -> bool:
        """Whether a correction would move more heads than one."""
        return False

    def head_logits(self, features: Features) -> np.ndarray:
        """Where it has `head_names`: every head's log-odds. Shape (rows, heads)."""
        raise NotImplementedError

    def with_decision(self, decision: Decision) -> "Model":
        """The model with this threshold, if its library's object holds one."""
        return self

    def check_offsets(self, features: Features) -> None:
        """Refuse a model whose own `predict` does not add an offset to its scores."""
        return

    @property
    def hides_link(self) -> bool:
        """Whether it gives probabilities, and nothing says that its own scores are their log-odds."""
        return False

    @property
    def returns_scores(self) -> bool:
        """Whether its library's object returns the scores themselves, and not probabilities or predicted numbers."""
        return False

    @property
    def offset_rule(self) -> str:
        """How whoever serves its file applies an offset."""
        return "Add each row's offset to the model's raw score, before the link."

    def under_offset(self) -> "Model":
        """The model whose scores an offset is added to."""
        return self

    @property
    def missing(self) -> float:
        """The value that the model reads as a missing one."""
        return np.nan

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
        return _PROBABILITY_TOLERANCE

    def input_names(self, columns: list[ColumnName]) -> list[ColumnName]:
        """Which of a table's columns the model reads, in its order."""
        return columns

    def by_scores_alone(self) -> "Model":
        """The model without any rule that its own `predict` adds to its scores."""
        return self

    def with_columns_of(self, features: Features) -> Self:
        """The model, knowing how it reads the columns of its training features."""
        return self


class TreeSettings(NamedTuple):
    """How a correction's trees are grown."""

    leaves: int
    rate: float
    least_leaf_rows: int
    l2: float
    seed: int
    monotone: tuple[int, ...] = ()
    """The way that the trees must go in each feature, or nothing."""


class Growing(NamedTuple):
    """An ensemble that is being grown on some rows."""

    add: Callable[[np.ndarray, int], np.ndarray]
    """Boost on a target for at most so many trees, and give the rows' leaves in them. Shape (rows, trees)."""
    finish: Callable[[], Ensemble]
    """Give the ensemble, which keeps nothing of the rows."""


class Boostable(Model):
    """A model that is corrected by adding regression trees to its scores."""

    @abstractmethod
    def matrix(self, features: Features) -> Matrix:
        """The features as the trees read them."""

    @abstractmethod
    def growing(self, matrix: Matrix, weights: np.ndarray, settings: TreeSettings) -> Growing:
        """An empty ensemble, under the model's own depth limit and interaction constraints."""

    @abstractmethod
    def leaves_in(self, ensemble: Ensemble, matrix: Matrix) -> np.ndarray:
        """The leaf that each row falls in. Shape (rows, trees)."""

    @abstractmethod
    def leaf_values(self, ensemble: Ensemble) -> list[np.ndarray]:
        """Each tree's values, by the leaves' numbers."""

    @abstractmethod
    def nodes(self, ensemble: Ensemble, values: list[np.ndarray]) -> list[Node | float]:
        """The trees, with these values in their leaves."""

    @abstractmethod
    def with_trees(self, ensembles: list[Ensemble], values: list[np.ndarray]) -> "Model":
        """This model with the ensembles' trees added. Each tree's `values` have the shape (leaves, outputs)."""

    @abstractmethod
    def ensemble_file(self, ensemble: Ensemble) -> File:
        """The ensemble in its library's own format."""

    @abstractmethod
    def ensemble_from(self, file: File) -> Ensemble:
        """The ensemble that `ensemble_file` wrote."""

    @property
    def monotone(self) -> list[int]:
        """The model's monotone constraints by feature, or nothing."""
        return []

    @property
    @abstractmethod
    def categorical(self) -> list[int]:
        """The positions in `matrix` of the features that are categories."""

    def as_numbers(self, matrix: Matrix) -> np.ndarray:
        """What `matrix` gave, as a dense array of floats."""
        return dense(matrix).astype(float)

    def blanked(self, matrix: Matrix, barred: np.ndarray) -> Matrix:
        """With the barred columns at zero. They can then not be split on, and the others keep their places."""
        if isinstance(matrix, np.ndarray):
            return np.where(barred, 0, matrix)
        kept = sparse.csr_matrix(matrix @ sparse.diags_array((~barred).astype(float)))
        kept.eliminate_zeros()
        return kept

    def in_matrix(self, mask: np.ndarray) -> np.ndarray:
        """A mask of the model's features, as one of the columns of `matrix`."""
        return mask

    def corrected(self, scores: np.ndarray, correction: np.ndarray) -> np.ndarray:
        """The model's own scores, with what a correction's trees give."""
        return scores + correction

    def adds_exactly(self, scores: np.ndarray) -> bool:
        """Whether the library adds trees to scores like these as float64 would, for all that a gap could show.

        If not, only the model that holds the trees can say what its scores are.
        """
        return True


class Jacobian(Protocol):
    """The derivative of some rows' scores in the parameters, as products only."""

    def scores(self) -> np.ndarray:
        """The rows' scores. Shape (rows, outputs)."""

    def jvp(self, vectors: np.ndarray) -> np.ndarray:
        """Jacobian-vector products, from the shape (vectors, parameters) to (vectors, rows, outputs)."""

    def vjp(self, cotangents: np.ndarray) -> np.ndarray:
        """Vector-Jacobian products, from the shape (vectors, rows, outputs) to (vectors, parameters)."""


def loss_derivatives(target: Target, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's gradient and Hessian of the target's own loss, in its scores."""
    expected = target.expected(scores)
    if not isinstance(target, Number) or target.power is None or target.link is Link.LOGIT:
        return expected - target.observed(y), target.curvature(expected)

    # Those of half a Tweedie deviance. Where the second can be negative, its mean stands in for it.
    slopes = target.link.slopes(expected)
    variance = expected**target.power
    first = (expected - y[:, None]) * slopes / variance
    second = slopes**2 / variance
    if target.link is Link.LOG and POISSON_POWER <= target.power <= GAMMA_POWER:
        second = second + (1 - target.power) * first
    return first, second[..., None]


class TrainingLoss(NamedTuple):
    """What a differentiable model minimised: a weighted mean over rows, plus `ridge * theta**2 / 2`."""

    derivatives: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
    """From scores and labels to each row's gradient and Hessian in its scores. A 1 by 1 Hessian fits any outputs."""
    weights: np.ndarray
    ridge: np.ndarray | float
    frozen: np.ndarray | bool = False
    """A mask of the parameters that must not move."""
    zeros: np.ndarray | bool = False
    """A mask of the parameters that a lasso would keep at zero after a small change of the rows."""


class Differentiable(Model):
    """A model that is corrected by moving a flat vector of its parameters."""

    @property
    @abstractmethod
    def size(self) -> int:
        """How many parameters may move."""

    @property
    @abstractmethod
    def is_linear(self) -> bool:
        """Whether the scores are linear in those parameters, but for any kinks."""

    @property
    def in_single_precision(self) -> bool:
        """Whether its Jacobian's products are float32, whose rounding no solver gets below."""
        return False

    @property
    def in_half_precision(self) -> bool:
        return False

    @property
    def has_kinks(self) -> bool:
        """Whether a score is the highest of several, so that a step can change which one it follows."""
        return False

    @abstractmethod
    def jacobian(self, features: Features) -> Jacobian:
        """The derivative of these rows' scores in the parameters."""

    @abstractmethod
    def moved(self, change: np.ndarray) -> "Differentiable":
        """The model with `change` added to its parameters."""

    @abstractmethod
    def training_loss(self, target: Target, y: np.ndarray, weights: np.ndarray) -> TrainingLoss:
        """The loss that the model minimised, if these were its training rows."""

    def head(self, features: Features) -> tuple["Differentiable", Features]:
        """A smaller model with the same moving parameters, and the features on which it gives the same scores."""
        return self, features

    def last_layer(self, features: Features) -> tuple["Differentiable", np.ndarray] | None:
        """The model with only a linear last layer moving, and the places of that layer's parameters among ours."""
        return None

    def parameters_reading(self, features: np.ndarray) -> np.ndarray | None:
        """A mask of the parameters through which a mask of features acts, if they act through no others."""
        return None


def chunks(X: Features, size: int = CHUNK_ROWS) -> Iterator[Features]:
    """The rows, `size` at a time."""
    rows = X.shape[0]
    for start in range(0, rows, size):
        yield X if rows <= size else take(X, slice(start, start + size))


def dense(matrix: Matrix) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def checked_scores(scores: np.ndarray) -> np.ndarray:
    if np.isnan(scores).any():
        raise InputError("The model's output is NaN on some rows. Check its weights, and X for missing values.")
    return scores


def require_supplied(supplied: UserModel, what: str) -> UserModel:
    """The object that the user passed to `load`, which a saved front cannot do without."""
    if supplied is None:
        raise InputError(f"This front needs {what}, which it cannot hold. Pass it as load(path, model=...) (--model).")
    return supplied
