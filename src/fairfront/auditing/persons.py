"""How many persons each group's figures rest on. A person is a cluster, or without clusters a row."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront.core.grouping import LEAST_NAMED
from fairfront.core.groups import Entries, Groups, Partition
from fairfront.core.pools import Pool
from fairfront.core.summing import RowWeights


@dataclass(frozen=True, eq=False)
class Persons:
    """Counts of clusters. Each array has a row for each of a partition's columns, and a last one for everyone.

    A group that is known only as probabilities has expected counts, which its slope's column repeats.
    """

    in_all: np.ndarray
    labelled: np.ndarray
    """Those who have a row with a label."""
    too_few_rows: np.ndarray
    """The most rows that fewer than `LEAST_NAMED` persons hold. Any more of the group's rows are of enough persons."""

    @classmethod
    def of(cls, groups: Groups, weights: RowWeights, has_label: np.ndarray) -> "Persons":
        """Count the clusters of rows that have them."""
        entries, column = groups.entries().spelt_out(), counted_columns(groups.partition)
        if weights.pool is not None:
            counts = _of_cells(entries, weights.pool, has_label, groups.partition.estimated)
            return cls(*(count[column] for count in counts))
        assert weights.clusters is not None
        members = _Members.of(entries.of_rows(weights.clusters), entries.column, entries.columns)
        in_all = members.count(entries.count)
        labelled = in_all if has_label.all() else members.count(entries.weighted(has_label))
        too_few_rows = members.rows_of_largest(entries.weighted(weights.rows), LEAST_NAMED - 1)
        return cls(in_all[column], labelled[column], too_few_rows[column])

    def plus(self, other: "Persons", may_share_clusters: bool = False) -> "Persons":
        """Where two sets of rows may share clusters, all that is sure is the larger count."""
        together = np.maximum if may_share_clusters else np.add
        too_few_rows = self.too_few_rows + other.too_few_rows  # a bound, as the largest of both sets may be in one
        in_all, labelled = together(self.in_all, other.in_all), together(self.labelled, other.labelled)
        return Persons(in_all, labelled, too_few_rows)


def counted_columns(partition: Partition) -> np.ndarray:
    """For each column and everyone, the column that counts its persons. A slope's is its group's weighted mean."""
    return np.append(np.tile(np.arange(len(partition.groups)), partition.estimators), -1)


# An engine gives how many clusters each pair of profiles shares, from which the counts have only lower bounds.


def persons_of_cells(pool: Pool) -> np.ndarray:
    """At least how much of a person each cell is."""
    assert pool.clusters is not None
    shared, profile, rows = pool.clusters.shared, pool.clusters.profile[pool.cells], pool.sum(0)
    of_profile = shared.diagonal() ** 2 / shared.sum(axis=1).clip(min=1)
    return of_profile[profile] * rows / np.bincount(profile, rows).clip(min=1)[profile]


def _by_profile(entries: Entries, pool: Pool, counted: np.ndarray) -> sparse.csr_array:
    """Shape (profiles, columns): what each of the profiles whose cells are `counted` counts for."""
    shape = (len(counted), entries.columns)
    return pool.profiles() @ sparse.csr_array((entries.weighted(counted * 1.0), (entries.row, entries.column)), shape)


def _most_rows(entries: Entries, pool: Pool) -> np.ndarray:
    """A bound on the rows that one cluster has in each column."""
    assert pool.clusters is not None
    return pool.clusters.most_rows @ (_by_profile(entries, pool, np.ones(len(pool.cells))) > 0)


def _of_cells(entries: Entries, pool: Pool, has_label: np.ndarray, estimated: bool) -> list[np.ndarray]:
    """The fields of `Persons`. The counts are de Caen's bound on the size of a union."""
    assert pool.clusters is not None
    shared, most_rows = pool.clusters.shared, _most_rows(entries, pool)

    def at_least(counted: np.ndarray) -> np.ndarray:
        if estimated:  # a cell's mean probability may all be that of its largest clusters
            rows = np.bincount(entries.column, entries.weighted(pool.sum(0) * counted), entries.columns)
            return rows / most_rows.clip(min=1)
        counts = _by_profile(entries, pool, counted)
        counts.eliminate_zeros()
        counts = counts.tocoo()
        profile, column = counts.coords
        if not len(profile):
            return np.zeros(entries.columns)
        with_others = (shared @ (counts > 0).astype(float)).tocsr()[profile, column]
        return np.bincount(column, counts.data * shared.diagonal()[profile] ** 2 / with_others, entries.columns)

    return [at_least(np.ones(len(has_label))), at_least(has_label), (LEAST_NAMED - 1) * most_rows]


@dataclass(frozen=True)
class _Members:
    """A member is one cluster in one cell."""

    of_entry: np.ndarray
    cell: np.ndarray
    """Each member's."""
    cells: int

    @classmethod
    def of(cls, cluster: np.ndarray, cell: np.ndarray, cells: int) -> "_Members":
        of_entry, keys = pd.factorize(cluster.astype(np.int64) * cells + cell)
        return cls(of_entry, keys % cells, cells)

    def count(self, chance: np.ndarray | None = None) -> np.ndarray:
        """Each cell's members. One counts for the greatest `chance` of its entries, and by default for 1."""
        greatest = None
        if chance is not None:
            greatest = np.zeros(len(self.cell))
            np.maximum.at(greatest, self.of_entry, chance.astype(float))
        return np.bincount(self.cell, greatest, self.cells).astype(float)

    def rows_of_largest(self, rows: np.ndarray, members: int) -> np.ndarray:
        """For each cell, the total of the entries' `rows` in so many of its largest members."""
        sizes = np.bincount(self.of_entry, rows)
        order = np.argsort(self.cell.astype(np.min_scalar_type(self.cells)), kind="stable")
        by_cell = np.split(sizes[order], np.bincount(self.cell, minlength=self.cells).cumsum()[:-1])
        return np.array([np.sort(own)[-members:].sum() for own in by_cell], dtype=float)
