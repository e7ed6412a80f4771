"""What an engine's `GROUP BY` gives: cells of rows that are alike in all but their numbers, and sums for each cell.

A factor is the name of a row's number: its value, loss or label, less that number's centre, or one of its
probabilities. Every figure of an audit is a sum of a weight, or of its square, times a product of a few factors.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

VALUE, LOSS, LABEL = "value", "loss", "label"
Factors: TypeAlias = tuple[str, ...]


class Term(NamedTuple):
    """A power of each row's weight, times some of its factors."""

    power: int
    factors: Factors

    @classmethod
    def of(cls, power: int, *factors: str) -> "Term":
        return cls(power, tuple(sorted(factors)))


class Extent(NamedTuple):
    """Of one number."""

    centre: float
    low: np.ndarray
    high: np.ndarray
    """For each cell."""


@dataclass(frozen=True, eq=False)
class ClusterProducts:
    """Sums over the clusters, for each pair of profiles. The cells of a profile differ only in their values' bins."""

    profile: np.ndarray
    """Each cell's."""
    products: dict[tuple[Factors, Factors], sparse.csr_array]
    """Of a cluster's weighted sum of some factors in one profile, and that of other factors in the other."""
    shared: sparse.csr_array
    """How many clusters have rows in both."""
    most_rows: np.ndarray
    """For each profile, the most that any one cluster has in it."""

    def between(self, first: Factors, second: Factors) -> sparse.csr_array:
        return self.products[first, second] if first <= second else self.products[second, first].T.tocsr()


@dataclass(frozen=True, eq=False)
class Pool:
    """Some of the cells."""

    sums: dict[Term, np.ndarray]
    extents: dict[str, Extent]
    cells: np.ndarray
    """Their positions in every array here."""
    clusters: ClusterProducts | None = None
    clusters_by_period: ClusterProducts | None = None
    """The same, with a cluster's rows in each period taken apart."""

    def take(self, rows: np.ndarray | slice) -> "Pool":
        return replace(self, cells=self.cells[rows])

    def within_periods(self) -> "Pool":
        return replace(self, clusters=self.clusters_by_period)

    def sum(self, power: int, *factors: str) -> np.ndarray:
        return self.sums[Term.of(power, *factors)][self.cells]

    def profiles(self) -> sparse.csr_array:
        """Shape (profiles, cells). It picks one of these cells for each profile that has any."""
        assert self.clusters is not None
        profile, cell = np.unique(self.clusters.profile[self.cells], return_index=True)
        shape = (len(self.clusters.most_rows), len(self.cells))
        return sparse.csr_array((np.ones(len(cell)), (profile, cell)), shape=shape)


class PooledChances(NamedTuple):
    """How the probabilities of a cell's rows follow from its factors."""

    factors: Factors
    basis: np.ndarray
    """Shape (factors, columns of chances)."""
    scatter: np.ndarray
    """Shape (factors, factors): the sums of the products of the rows' distances from their cells' means."""


def gram_of(chances: np.ndarray, rows: np.ndarray, pooled: PooledChances | None) -> np.ndarray:
    """The sums of the products of the rows' chances. Each line of `chances` is the mean of so many `rows`."""
    gram = (chances.T * rows) @ chances
    return gram if pooled is None else gram + pooled.basis.T @ pooled.scatter @ pooled.basis
