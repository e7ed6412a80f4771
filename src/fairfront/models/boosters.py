"""What the LightGBM and XGBoost adapters share."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairfront.errors import InputError
from fairfront.models.base import Boostable
from fairfront.models.estimators import EstimatorFacts


class Node(NamedTuple):
    """A split, for export. Rows go left if they are below the threshold, or among the categories."""

    feature: int
    threshold: float
    inclusive: bool
    categories: list[int] | None
    missing_left: bool
    left: "Node | float"
    right: "Node | float"


class LeafModel(NamedTuple):
    """A booster as Newton steps on fixed leaves, which is what influence differentiates."""

    values: list[np.ndarray]
    """Each tree's leaf values, without the starting score."""
    start: float
    l2: float
    weights: np.ndarray


class Booster(EstimatorFacts, Boostable):
    """A booster that has been cut at its best iteration. `estimator` is its scikit-learn shell, if any."""

    booster: Any

    @abstractmethod
    def categories(self, features: pd.DataFrame) -> dict[int, list[Any]]:
        """By position, the columns that the booster reads as codes, and their categories in code order."""

    @abstractmethod
    def leaves(self, features: Any) -> np.ndarray:
        """Rows by trees: the leaf that each row falls in."""

    @abstractmethod
    def leaf_model(self, y: np.ndarray, weights: np.ndarray) -> LeafModel: ...

    @abstractmethod
    def trees(self) -> tuple[list[Node | float], float]:
        """The trees, and the constant that is added to their sum."""

    def matrix(self, features: Any) -> Any:
        """Tables become codes once, so that the model and all its corrections read the same ones."""
        if not isinstance(features, pd.DataFrame):
            return features
        categories = self.categories(features)
        matrix = np.empty(features.shape, order="F")
        for place, (name, column) in enumerate(features.items()):
            if place in categories:
                codes, found = pd.factorize(column)
                known = np.append(pd.Index(categories[place]).get_indexer(found), -1)
                matrix[:, place] = np.where(known < 0, np.nan, known)[codes]
                continue
            try:
                matrix[:, place] = column.to_numpy(dtype=float, na_value=np.nan)
            except (ValueError, TypeError) as error:
                raise InputError(f"The model reads the column {name!r} as numbers. {error}.") from error
        return np.ascontiguousarray(matrix)


def non_numeric(features: pd.DataFrame) -> list[int]:
    """A column of nothing but None, as a single record may give, shows no kind."""
    return [
        place
        for place, (_, column) in enumerate(features.items())
        if not pd.api.types.is_numeric_dtype(column) and not _is_untyped(column)
    ]


def _is_untyped(column: pd.Series) -> bool:
    return column.dtype == object and len(column) > 0 and column.iloc[0] is None and bool(column.isna().all())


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
