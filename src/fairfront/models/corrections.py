"""A model after a step along a few directions. The points of a repaired front share a base and its directions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from fairfront.data.rows import Features, Matrix
from fairfront.models.base import Boostable, Differentiable, Ensemble, Model, checked_scores


class Directions(ABC):
    """A few corrections of one model, which a step combines."""

    @abstractmethod
    def fold(self, base: Model, step: np.ndarray) -> Model:
        """The model with the step made part of it."""


@dataclass(frozen=True, eq=False)
class TreeDirections(Directions):
    """Trees whose every leaf holds a value for each direction. The intercept is one more direction, the last.

    A step therefore folds into one value a leaf, however many directions there are.
    """

    ensembles: list[Ensemble]
    values: np.ndarray
    """The leaves of one tree after another. Shape (leaves, directions)."""
    sizes: list[int]
    """How many leaves each tree has."""

    def fold(self, base: Model, step: np.ndarray) -> Model:
        assert isinstance(base, Boostable)
        step = step.reshape(len(step), -1)
        values = self.by_tree(self.values @ step[:-1])
        values[0] += step[-1]  # every row passes through the first tree, so it can hold the intercept
        return base.with_trees(self.ensembles, values)

    def by_tree(self, leaves: np.ndarray) -> list[np.ndarray]:
        """Split an array that has a row for each leaf."""
        return np.split(leaves, np.cumsum(self.sizes)[:-1])

    def effects(self, base: Boostable, features: Features) -> np.ndarray:
        """In exact arithmetic, the corrected scores are `scores + effects @ step`. Shape (rows, directions + 1)."""
        sums = self.sums(base, base.matrix(features))
        return np.column_stack([sums, np.ones(len(sums))])

    def sums(self, base: Boostable, matrix: Matrix) -> np.ndarray:
        """The sum of each row's leaves, without the intercept. Shape (rows, directions)."""
        leaves = np.hstack([base.leaves_in(ensemble, matrix) for ensemble in self.ensembles])
        leaves += np.cumsum([0, *self.sizes[:-1]], dtype=leaves.dtype)
        rows, trees = leaves.shape
        row_starts = np.arange(0, leaves.size + 1, trees)
        in_leaf = sparse.csr_array((np.ones(leaves.size), leaves.ravel(), row_starts), (rows, len(self.values)))
        return in_leaf @ self.values


@dataclass(frozen=True, eq=False)
class ParameterDirections(Directions):
    """Changes of the parameters, one for each number of a step."""

    vectors: np.ndarray
    """Shape (directions, parameters)."""

    def fold(self, base: Model, step: np.ndarray) -> Model:
        assert isinstance(base, Differentiable)
        return base.moved(step.ravel().astype(self.vectors.dtype) @ self.vectors)


@dataclass(frozen=True, eq=False)
class Corrected:
    """A model after a step. Many of these share one base and one set of directions."""

    base: Model
    directions: Directions
    step: np.ndarray

    def fold(self) -> Model:
        """A new model of the base's library, which holds the correction."""
        return self.directions.fold(self.base, self.step)

    @cached_property
    def _folded(self) -> Model:
        return self.fold()

    def scores(self, features: Features) -> np.ndarray:
        return self._folded.scores(features)


def scores_of(models: Sequence[Model | Corrected], features: Features) -> np.ndarray:
    """What each model's `scores` gives, with the work that they share done once. Shape (models, rows, outputs)."""
    scorer = _SharedScorer(features)
    return checked_scores(np.stack([scorer.scores(model) for model in models]))


class _SharedScorer:
    """Scores one set of rows, and keeps what the next model may need again."""

    def __init__(self, features: Features) -> None:
        self.features = features
        self.base_scores: dict[Model, np.ndarray] = {}
        self.heads: dict[Model, tuple[Differentiable, Features]] = {}
        self.effects: dict[Directions, np.ndarray] = {}

    def scores(self, model: Model | Corrected) -> np.ndarray:
        base = model.base if isinstance(model, Corrected) else model
        if isinstance(base, Differentiable):
            return self._through_head(base, model)
        if base not in self.base_scores:
            self.base_scores[base] = base.scores(self.features)
        if isinstance(model, Corrected):
            return self._with_trees(model)
        return self.base_scores[base]

    def _through_head(self, base: Differentiable, model: Model | Corrected) -> np.ndarray:
        """What lies before the moving parameters runs once."""
        if base not in self.heads:
            self.heads[base] = base.head(self.features)
        head, inputs = self.heads[base]
        if isinstance(model, Corrected):
            return model.directions.fold(head, model.step).scores(inputs)
        return head.scores(inputs)

    def _with_trees(self, model: Corrected) -> np.ndarray:
        """The shared trees are walked once, unless the library's own sum would differ from ours."""
        base, directions = model.base, model.directions
        assert isinstance(base, Boostable) and isinstance(directions, TreeDirections)
        if directions not in self.effects:
            self.effects[directions] = directions.effects(base, self.features)
        step = model.step.reshape(len(model.step), -1)
        scores = base.corrected(self.base_scores[base], self.effects[directions] @ step)
        if base.adds_exactly(scores):
            return scores
        return model.scores(self.features)
