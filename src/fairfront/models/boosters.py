"""What the boosters' adapters share. LightGBM and XGBoost also read categories as codes, and expose their trees."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

from fairfront.core.columns import plain, spelling
from fairfront.core.links import NORMAL_POWER, Link
from fairfront.core.target import Target
from fairfront.core.types import Label
from fairfront.data.column_schema import CATEGORY, ORDERED, Column
from fairfront.data.datasets import LazyRows
from fairfront.data.encoding import AsGiven
from fairfront.data.rows import Features, Matrix
from fairfront.errors import InputError
from fairfront.models.base import Boostable, Ensemble, Reader
from fairfront.models.objectives import BINARY, SQUARED, Objective, ObjectiveTraits
from fairfront.models.scikit import EstimatorFacts
from fairfront.models.trees import Tree

if TYPE_CHECKING:
    from fairfront.models.onnx.graph import Graph

CodedColumns: TypeAlias = dict[int, list[Label]]
"""By position, the columns of a table that a booster reads as codes, and their categories in code order."""

_NUMERIC_KINDS = ("b", "i", "u", "f", "boolean", "integer", "floating", "mixed-integer-float", "decimal")
"""NumPy's kinds of number, and those that pandas infers for objects."""


class LeafModel(NamedTuple):
    """A booster as Newton steps on fixed leaves, which is what influence differentiates."""

    values: list[np.ndarray]
    """Each tree's leaf values, without the starting scores. A round has one tree for each output."""
    objective: Objective
    weights: np.ndarray
    start: np.ndarray
    """The scores before the first tree. Shape (outputs,)."""
    start_weights: np.ndarray | None
    """The weights of the labels' mean from which the start may have been fitted, or None if it was given."""
    l1: float
    l2: Sequence[float | np.ndarray]
    """For each tree, one number or one for each leaf."""
    limit: float
    """The largest step that a leaf may take."""
    unfollowed: list[str]
    """The settings in use that can make a leaf's value something else."""


class Forest(NamedTuple):
    """The trees of one output, and the constant that is added to their sum."""

    trees: list[Tree]
    start: float


class LibraryTrees(Boostable):
    """A boosting library's model, whose objective says what its scores are."""

    READINGS: ClassVar[dict[str, ObjectiveTraits]]
    """The library's objectives whose link is known."""

    @property
    @abstractmethod
    def objective(self) -> str:
        """The library's name for the loss."""

    @property
    @abstractmethod
    def takes_trees(self) -> bool:
        """Whether more trees would add to its scores, under a link that is known."""

    @property
    def traits(self) -> ObjectiveTraits | None:
        """What its objective says of its scores, if that is known."""
        return self.READINGS.get(self.objective)

    @property
    def task(self) -> str | None:
        return None if self.traits is None else self.traits.task

    @property
    def link(self) -> Link:
        return Link.IDENTITY if self.traits is None else self.traits.link

    def suits(self, target: Target) -> bool:
        return self.takes_trees and (self.task == target.task or (self.traits == BINARY and not target.has_decisions))


class Booster(EstimatorFacts, LibraryTrees):
    """A booster that has been cut at its best iteration. `estimator` is its scikit-learn shell, if any."""

    booster: Ensemble
    coded: CodedColumns | None
    """None where a saved front does not say, so that each table is asked."""

    @abstractmethod
    def categories(self, features: pd.DataFrame) -> CodedColumns:
        """What `coded` is, for this table."""

    @abstractmethod
    def with_coded(self, coded: CodedColumns | None) -> Self: ...

    @abstractmethod
    def leaf_model(self, target: Target, y: np.ndarray, weights: np.ndarray) -> LeafModel:
        """How the booster made its leaves, if these were its training rows."""

    @abstractmethod
    def forests(self) -> list[Forest]:
        """The trees of each output."""

    @property
    def variance_power(self) -> float | None:
        return NORMAL_POWER if self.traits == SQUARED else self._loss.power

    @property
    @abstractmethod
    def _loss(self) -> Objective: ...

    def leaves(self, features: Features) -> np.ndarray:
        """The leaf of the model's own trees that each row falls in. Shape (rows, trees)."""
        return self.leaves_in(self.booster, self.matrix(features))

    def with_columns_of(self, features: Features) -> Self:
        return self.with_coded(self.categories(features) if isinstance(features, pd.DataFrame) else {})

    def with_own_categories(self, given: AsGiven, features: pd.DataFrame) -> AsGiven:
        """The reader with the booster's own categories in its schema, whichever type the user's columns have."""
        if not (self.coded and given.schema):
            return given
        columns = list(given.schema.columns)
        for place, categories in self.coded.items():
            column = columns[place]
            values = {*texts(categories), *texts(features.iloc[:, place].dropna().unique())}
            some_differ_in_spelling_only = len({spelling(value) for value in values}) < len(values)
            columns[place] = replace(
                column,
                kind=CATEGORY,
                dtype=ORDERED if column.dtype == ORDERED else CATEGORY,
                categories=[plain(category) for category in categories],
                cell_type="",
                levels=[],
                shares=_shares_in_order(column, categories),
                complete=True,
                exact=column.exact or some_differ_in_spelling_only,
            )
        return replace(given, schema=replace(given.schema, columns=columns))

    def missing_after(self, reader: Reader) -> float:
        """The value that stands for a missing one among the features that this reader gives."""
        return self.missing

    def to_onnx(self, graph: "Graph", features: str, reader: Reader) -> str:
        missing = self.missing_after(reader)
        if not np.isnan(missing):
            features = graph.double(features)
            is_missing = graph.op("Equal", features, np.float64(missing))
            features = graph.op("Where", is_missing, np.float64(np.nan), features)
        sums = [graph.trees(features, forest.trees, forest.start) for forest in self.forests()]
        return graph.op("Concat", *sums, axis=1)

    def matrix(self, features: Features) -> Matrix:
        """Tables become codes once, so that the model and all its corrections read the same ones."""
        assert not isinstance(features, LazyRows)
        if isinstance(features, pd.DataFrame):
            return self._table_matrix(features)
        if features.dtype == object:
            return pd.DataFrame(features).to_numpy(dtype=float, na_value=np.nan)
        return features

    def _table_matrix(self, table: pd.DataFrame) -> np.ndarray:
        coded = self.categories(table) if self.coded is None else self.coded
        matrix = np.empty(table.shape, order="F")
        for place, (name, column) in enumerate(table.items()):
            if place in coded:
                matrix[:, place] = _category_codes(column, coded[place])
                continue
            try:
                matrix[:, place] = column.to_numpy(dtype=float, na_value=np.nan)
            except (ValueError, TypeError) as error:
                raise InputError(f"The model reads the column {name!r} as numbers. {error}.") from error
        return np.ascontiguousarray(matrix)


def _shares_in_order(column: Column, categories: list[Label]) -> list[float]:
    """The column's shares for these categories, and then for gaps. There are none if it was not read as categories."""
    if column.kind != CATEGORY or not column.shares:
        return []
    share_of = dict(zip(texts(column.categories), column.shares))
    return [*(share_of.get(text, 0.0) for text in texts(categories)), column.shares[-1]]


def _category_codes(column: pd.Series, categories: list[Label]) -> np.ndarray:
    """Each value's position among the categories, or NaN if it is missing or new."""
    value_of_row, values = pd.factorize(column)
    positions = pd.Index(texts(categories)).get_indexer(texts(values))
    positions = np.append(positions, -1)  # for the missing rows, whose code is -1
    return np.where(positions < 0, np.nan, positions)[value_of_row]


def squared_error(
    target: np.ndarray, weights: np.ndarray
) -> Callable[[np.ndarray, object], tuple[np.ndarray, np.ndarray]]:
    """A custom objective that boosts on `target`, whatever the earlier trees give."""
    goal: np.ndarray | None = None

    def derivatives(scores: np.ndarray, data: object) -> tuple[np.ndarray, np.ndarray]:
        nonlocal goal
        if goal is None:
            goal = scores + target
        return weights * (scores - goal), weights

    return derivatives


def texts(values: Iterable[object]) -> list[str]:
    """The values as text, in which 1 and 1.0 are the same."""
    return [str(plain(value)) for value in values]


def non_numeric(features: pd.DataFrame) -> list[int]:
    """The positions of the columns that hold no numbers. Objects that are all booleans or numbers count as numeric."""
    places = []
    for place, (_, column) in enumerate(features.items()):
        kind = pd.api.types.infer_dtype(column) if column.dtype == object else column.dtype.kind
        if kind not in _NUMERIC_KINDS:
            places.append(place)
    return places
