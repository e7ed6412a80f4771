"""How many persons each group's figures rest on. A person is a cluster, or without clusters a row."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairfront.auditing.scores import CALIBRATION_BINS
from fairfront.core.grouping import LEAST_NAMED
from fairfront.core.groups import Entries, Groups, Partition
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
    by_score: np.ndarray | None = None
    """Shape (columns, calibration bins): those who have a labelled row in each range of scores."""

    @classmethod
    def of(cls, groups: Groups, weights: RowWeights, has_label: np.ndarray) -> "Persons":
        """Count the clusters of rows that have them."""
        assert weights.clusters is not None
        entries = groups.entries().spelt_out()
        members = _Members.of(entries.of_rows(weights.clusters), entries.column, entries.columns)
        in_all = members.count(entries.count)
        labelled = in_all if has_label.all() else members.count(entries.weighted(has_label))
        too_few_rows = members.rows_of_largest(entries.weighted(weights.rows), LEAST_NAMED - 1)

        column = counted_columns(groups.partition)
        return cls(in_all[column], labelled[column], too_few_rows[column])

    def __add__(self, other: "Persons") -> "Persons":
        """For two sets of rows that share no cluster."""
        by_score = None
        if self.by_score is not None and other.by_score is not None:
            by_score = self.by_score + other.by_score
        too_few_rows = self.too_few_rows + other.too_few_rows  # a bound, as the largest of both sets may be in one
        return Persons(self.in_all + other.in_all, self.labelled + other.labelled, too_few_rows, by_score)


def counted_columns(partition: Partition) -> np.ndarray:
    """For each column and everyone, the column that counts its persons. A slope's is its group's weighted mean."""
    return np.append(np.tile(np.arange(len(partition.groups)), partition.estimators), -1)


def persons_by_score(entries: Entries, clusters: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """`Persons.by_score`, of labelled rows whose scores are probabilities."""
    entries = entries.spelt_out()
    score_bin = (scores * CALIBRATION_BINS).clip(0, CALIBRATION_BINS - 1).astype(np.intp)
    cell = entries.column * CALIBRATION_BINS + entries.of_rows(score_bin)
    members = _Members.of(entries.of_rows(clusters), cell, entries.columns * CALIBRATION_BINS)
    return members.count().reshape(-1, CALIBRATION_BINS)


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
