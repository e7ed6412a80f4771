"""What the LightGBM and XGBoost adapters share."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from fairfront.core.columns import plain, spelling
from fairfront.core.target import Target
from fairfront.data.encoding import AsGiven
from fairfront.data.schema import CATEGORY, ORDERED
from fairfront.errors import InputError
from fairfront.models.base import Boostable, Node
from fairfront.models.objectives import Objective, Reading
from fairfront.models.scikit import EstimatorFacts


class LeafModel(NamedTuple):
    """A booster as Newton steps on fixed leaves, which is what influence differentiates."""

    values: list[np.ndarray]
    """Each tree's leaf values, without the starting scores. A round has one tree for each output."""
    objective: Objective
    weights: np.ndarray
    start: np.ndarray
    start_weights: np.ndarray | None
    """Those of the labels' mean from which the start may have been fitted, or None if it was given."""
    l1: float
    l2: list[Any]
    """By tree: one number, or one for each leaf."""
    limit: float
    unfollowed: list[str]
    """The settings in use that can make a leaf's value something else."""


class Booster(EstimatorFacts, Boostable):
    """A booster that has been cut at its best iteration. `estimator` is its scikit-learn shell, if any."""

    READINGS: ClassVar[dict[str, Reading]]
    """The library's objectives whose link is known."""
    booster: Any
    coded: dict[int, list[Any]] | None
    """By position, the columns of a table that it reads as codes, and their categories in code order.
    None where a saved front does not say, so that each table is asked."""

    @abstractmethod
    def categories(self, features: pd.DataFrame) -> dict[int, list[Any]]:
        """What `coded` is, for this table."""

    @abstractmethod
    def leaf_model(self, target: Target, y: np.ndarray, weights: np.ndarray) -> LeafModel: ...

    @abstractmethod
    def trees(self) -> tuple[list[list[Node | float]], np.ndarray]:
        """For each output, its trees and the constant that is added to their sum."""

    @property
    @abstractmethod
    def objective(self) -> str: ...

    @property
    @abstractmethod
    def takes_trees(self) -> bool:
        """Whether more trees would add to its scores, as `READINGS` reads them."""

    @property
    def task(self) -> str | None:
        return self.READINGS[self.objective].task if self.objective in self.READINGS else None

    @property
    def log_link(self) -> bool:
        return self.objective in self.READINGS and self.READINGS[self.objective].log_link

    def leaves(self, features: Any) -> np.ndarray:
        return self.leaves_in(self.booster, self.matrix(features))

    def reading(self, features: Any) -> "Booster":
        return replace(self, coded=self.categories(features) if isinstance(features, pd.DataFrame) else {})  # type: ignore[type-var]

    def given(self, given: AsGiven, features: Any) -> AsGiven:
        """The reader with the booster's own categories in its schema, whichever type the user's columns have."""
        if not (self.coded and given.schema):
            return given
        columns = list(given.schema.columns)
        for place, categories in self.coded.items():
            column, values = columns[place], {*texts(categories), *texts(features.iloc[:, place].dropna().unique())}
            exact, dtype = (
                len(set(map(spelling, values))) < len(values),
                ORDERED if column.dtype == ORDERED else CATEGORY,
            )
            column = replace(column, kind=CATEGORY, dtype=dtype, categories=list(map(plain, categories)), complete=True)
            columns[place] = replace(column, exact=column.exact or exact)
        return replace(given, schema=replace(given.schema, columns=columns))

    def gap_marker(self, reader: Any) -> float:
        """The value that stands for a missing one."""
        return np.nan

    def to_onnx(self, graph: Any, features: str, reader: Any) -> str:
        if not np.isnan(marker := self.gap_marker(reader)):
            features = graph.double(features)
            features = graph.op("Where", graph.op("Equal", features, np.float64(marker)), np.float64(np.nan), features)
        sums = [graph.trees(features, trees, float(start)) for trees, start in zip(*self.trees())]
        return graph.op("Concat", *sums, axis=1)

    def matrix(self, features: Any) -> Any:
        """Tables become codes once, so that the model and all its corrections read the same ones."""
        if not isinstance(features, pd.DataFrame):
            return (
                pd.DataFrame(features).to_numpy(dtype=float, na_value=np.nan) if features.dtype == object else features
            )
        coded = self.categories(features) if self.coded is None else self.coded
        matrix = np.empty(features.shape, order="F")
        for place, (name, column) in enumerate(features.items()):
            if place in coded:
                codes, found = pd.factorize(column)
                known = np.append(pd.Index(texts(coded[place])).get_indexer(texts(found)), -1)
                matrix[:, place] = np.where(known < 0, np.nan, known)[codes]
                continue
            try:
                matrix[:, place] = column.to_numpy(dtype=float, na_value=np.nan)
            except (ValueError, TypeError) as error:
                raise InputError(f"The model reads the column {name!r} as numbers. {error}.") from error
        return np.ascontiguousarray(matrix)


def squared_error(target: np.ndarray, weights: np.ndarray) -> Callable[[np.ndarray, Any], tuple[Any, Any]]:
    """A custom objective that boosts on `target`, whatever the earlier trees give."""
    goal: list[np.ndarray] = []

    def derivatives(scores: np.ndarray, data: Any) -> tuple[np.ndarray, np.ndarray]:
        if not goal:
            goal.append(scores + target)
        return weights * (scores - goal[0]), weights

    return derivatives


def texts(values: Any) -> list[str]:
    return [str(plain(value)) for value in values]


def non_numeric(features: pd.DataFrame) -> list[int]:
    """Objects that are all booleans or numbers count as numeric."""
    kinds = (
        pd.api.types.infer_dtype(column) if column.dtype == object else column.dtype.kind
        for _, column in features.items()
    )
    numeric = ("b", "i", "u", "f", "boolean", "integer", "floating", "mixed-integer-float", "decimal")
    return [place for place, kind in enumerate(kinds) if kind not in numeric]


def evident_monotony(trees: list[Node | float], features: int) -> list[int]:
    """For each feature, +1 or -1 if every split on it keeps all of one side's leaves above the other's.

    A monotone constraint leaves exactly that trace. A few splits may show it by chance, so it counts
    only if some feature shows it in many.
    """
    splits, rising, falling = np.zeros((3, features), dtype=int)

    def span(node: Node | float) -> tuple[float, float]:
        if not isinstance(node, Node):
            return node, node
        left, right = span(node.left), span(node.right)
        splits[node.feature] += 1
        if node.categories is None:
            rising[node.feature] += left[1] <= right[0] + 1e-6
            falling[node.feature] += right[1] <= left[0] + 1e-6
        return min(left[0], right[0]), max(left[1], right[1])

    for tree in trees:
        span(tree)
    signs = (rising == splits).astype(int) - (falling == splits)
    return (signs * (splits[signs != 0] >= 10).any()).tolist()
