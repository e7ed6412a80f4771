"""A model after a step along a few directions. The points of a repaired front share a base and its directions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fairfront.models.base import Boostable, Differentiable, Model, checked_scores


class Directions(ABC):
    """A few corrections of one model, which a step combines."""

    @abstractmethod
    def fold(self, base: Any, step: np.ndarray) -> Model: ...

    @abstractmethod
    def effects(self, base: Any, features: Any) -> np.ndarray | None:
        """Rows by directions, if the corrected scores are exactly `scores + effects @ step`."""


@dataclass(frozen=True, eq=False)
class TreeDirections(Directions):
    """Trees whose every leaf holds a value for each direction. The intercept is one more direction, the last.

    A step therefore folds into one value a leaf, however many directions there are.
    """

    ensembles: list[Any]
    values: np.ndarray
    """The leaves of one tree after another, by directions."""
    sizes: list[int]
    """How many leaves each tree has."""

    def fold(self, base: Boostable, step: np.ndarray) -> Model:
        step = step.reshape(len(step), -1)
        values = np.split(self.values @ step[:-1], np.cumsum(self.sizes)[:-1])
        values[0] += step[-1]
        return base.with_trees(self.ensembles, values)

    def effects(self, base: Boostable, features: Any) -> np.ndarray:
        sums = self.sums(base, base.matrix(features))
        return np.column_stack([sums, np.ones(len(sums))])

    def sums(self, base: Boostable, matrix: Any) -> np.ndarray:
        """Rows by directions, without the intercept."""
        leaves = np.hstack([base.leaves_in(ensemble, matrix) for ensemble in self.ensembles])
        leaves += np.cumsum([0, *self.sizes[:-1]], dtype=leaves.dtype)
        starts = np.arange(0, leaves.size + 1, leaves.shape[1])
        return (
            sparse.csr_array((np.ones(leaves.size), leaves.ravel(), starts), (len(leaves), len(self.values)))
            @ self.values
        )


@dataclass(frozen=True, eq=False)
class ParameterDirections(Directions):
    """Changes of the parameters, one for each number of a step."""

    vectors: np.ndarray

    def fold(self, base: Differentiable, step: np.ndarray) -> Model:
        return base.moved(step.ravel().astype(self.vectors.dtype) @ self.vectors)

    def effects(self, base: Differentiable, features: Any) -> None:
        return None  # scoring each moved model is as quick, and keeps its own rounding


@dataclass(frozen=True, eq=False)
class Corrected:
    """A model after a step. Many of these share one base and one set of directions."""

    base: Model
    directions: Directions
    step: np.ndarray

    def fold(self) -> Model:
        return self.directions.fold(self.base, self.step)

    @cached_property
    def _kept(self) -> Model:
        return self.fold()

    def scores(self, features: Any) -> np.ndarray:
        return self._kept.scores(features)


def scores_of(models: Sequence[Model | Corrected], features: Any) -> np.ndarray:
    """Models by rows by outputs. Models that share a base and its trees are scored together."""
    shared: dict[int, Any] = {}

    def once(owner: object, compute: Callable[[], Any]) -> Any:
        if id(owner) not in shared:
            shared[id(owner)] = compute()
        return shared[id(owner)]

    def score(model: Model | Corrected) -> np.ndarray:
        base = model.base if isinstance(model, Corrected) else model
        if isinstance(base, Differentiable):  # what lies before the moving parameters runs once
            head, inner = once(base, lambda: base.head(features))
            return (model.directions.fold(head, model.step) if isinstance(model, Corrected) else head).scores(inner)
        if not isinstance(model, Corrected):
            return once(model, lambda: model.scores(features))
        effects = once(model.directions, lambda: model.directions.effects(model.base, features))
        return (
            model.fold().scores(features)
            if effects is None
            else score(model.base) + effects @ model.step.reshape(len(model.step), -1)
        )

    return checked_scores(np.stack([score(model) for model in models]))
