"""The groups that a constraint compares, and what each row counts for in them.

Sums have one column for each group, and a last one for everyone. A group that is known only as a probability is
estimated twice, so it has a column for each estimator: first every weighted mean, and then every slope.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairfront.core.attributes import UNNAMED
from fairfront.core.coding import Patterns, Values
from fairfront.core.pools import PooledChances
from fairfront.core.types import ColumnName, Label

MERGED = "(small groups)"
MOST_CORRELATED = 32
"""In a stratum of more groups, the sums for every pair are too many to keep, and the worst correlation is assumed."""
_RANK_TOLERANCE = 1e-10
"""A direction in which the probabilities vary by less than this share of the most is rounding."""


class GroupKey(NamedTuple):
    """One group, within one stratum if there are strata."""

    values: Values
    stratum: Label | None = None

    @property
    def name(self) -> Label:
        """The group's name in a table. That of a plain group is its own value."""
        if self.stratum is None:
            return name_of(self.values)
        return f"{name_of(self.values)} in {self.stratum}"


def name_of(values: Values) -> Label:
    shown = [value for place, value in enumerate(values) if value != MERGED or MERGED not in values[:place]]
    return shown[0] if len(shown) == 1 else " & ".join(map(str, shown))


@dataclass(frozen=True)
class Partition:
    """One way of forming groups. It holds no row, and constraints on the same attributes share it."""

    attributes: tuple[ColumnName, ...]
    within: ColumnName | None
    groups: tuple[GroupKey, ...]
    """In the order of their strata."""
    estimated: bool = False
    """Whether the groups are known only as probabilities."""
    left_out: tuple[GroupKey, ...] = ()
    """The groups that were too small to compare, where they can be listed."""

    @property
    def attribute(self) -> str:
        """The attributes' names in a sentence."""
        return " & ".join("group" if name == UNNAMED else str(name) for name in self.attributes)

    @property
    def of_left_out(self) -> "Partition":
        return replace(self, groups=self.left_out, left_out=())

    @property
    def estimators(self) -> int:
        return 2 if self.estimated else 1

    @property
    def columns(self) -> int:
        """How many columns the sums have, without everyone's."""
        return self.estimators * len(self.groups)

    @cached_property
    def column_names(self) -> list[Label]:
        names = [group.name for group in self.groups]
        if self.estimated:
            return [*names, *(f"{name} (slope)" for name in names)]
        return names

    @cached_property
    def stratum(self) -> np.ndarray:
        """The number of each group's stratum."""
        numbers: dict[Label | None, int] = {}
        return np.array([numbers.setdefault(group.stratum, len(numbers)) for group in self.groups], dtype=np.intp)

    @cached_property
    def stratum_sizes(self) -> np.ndarray:
        """How many groups each stratum has."""
        return np.bincount(self.stratum)

    @cached_property
    def stratum_starts(self) -> np.ndarray:
        """The first group of each stratum."""
        return np.cumsum(self.stratum_sizes) - self.stratum_sizes

    @cached_property
    def correlated(self) -> "CorrelatedPairs":
        sizes = np.tile(self.stratum_sizes, self.estimators)
        start = np.repeat(np.cumsum(sizes) - sizes, sizes)
        size = np.repeat(sizes, sizes)
        return CorrelatedPairs(start, size)


@dataclass(frozen=True)
class CorrelatedPairs:
    """The pairs of columns whose covariance is summed: those of one stratum and estimator, if it has few groups."""

    start: np.ndarray
    size: np.ndarray
    """For each column, the first column and the number of columns of its stratum and estimator."""

    @cached_property
    def is_kept(self) -> np.ndarray:
        return self.size <= MOST_CORRELATED

    @cached_property
    def _later(self) -> np.ndarray:
        """How many later columns each is paired with."""
        return (self.start + self.size - np.arange(len(self.start)) - 1) * self.is_kept

    @cached_property
    def _first_pair(self) -> np.ndarray:
        return np.cumsum(self._later) - self._later

    @cached_property
    def first(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.start)), self._later)

    @cached_property
    def second(self) -> np.ndarray:
        return self.first + 1 + np.arange(len(self.first)) - self._first_pair[self.first]

    def position(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Where each pair of different columns is listed, or -1 if it is not."""
        low, high = np.minimum(a, b), np.maximum(a, b)
        return np.where(self.is_kept[low], self._first_pair[low] + high - low - 1, -1)


@dataclass(frozen=True)
class Entries:
    """One entry for each row and each column that it counts in."""

    row: np.ndarray | None
    """None if each row has one entry, in order. A row in no group then has the last column."""
    column: np.ndarray
    count: np.ndarray | None
    """What the row counts for in that column. None is 1."""
    columns: int
    """How many there are, with everyone's."""

    def of_rows(self, values: np.ndarray) -> np.ndarray:
        """Each entry's own, from one value for each row."""
        return values if self.row is None else values[self.row]

    def weighted(self, values: np.ndarray, power: int = 1) -> np.ndarray:
        """As `of_rows`, times a power of the count."""
        if self.count is None:
            return self.of_rows(values)
        return self.of_rows(values) * self.count**power

    def sums(self, bucket: np.ndarray | int, buckets: int, *values: np.ndarray | None) -> list[np.ndarray]:
        """Each of `values` by (column, bucket). The bucket and the values are the entries' own, and None is 1."""
        key = self.column * buckets + bucket
        totals = [np.bincount(key, own, self.columns * buckets).astype(float).reshape(-1, buckets) for own in values]
        if self.row is None:
            for total in totals:
                total[-1] = total.sum(axis=0)
        return totals

    def spelt_out(self) -> "Entries":
        """The same, with an entry for each row in everyone's column."""
        if self.row is not None:
            return self
        grouped = np.flatnonzero(self.column < self.columns - 1)
        return Entries.with_everyone(grouped, self.column[grouped], None, self.columns, len(self.column))

    @classmethod
    def with_everyone(
        cls, row: np.ndarray, column: np.ndarray, count: np.ndarray | None, columns: int, rows: int
    ) -> "Entries":
        row = np.concatenate([row, np.arange(rows)])
        column = np.concatenate([column, np.full(rows, columns - 1)])
        if count is not None:
            count = np.concatenate([count, np.ones(rows)])
        return cls(row, column, count, columns)


@dataclass(frozen=True)
class Groups:
    """The groups of some rows.

    `patterns` place each row in its sure groups. Without probabilities, those are the partition's groups. With them,
    each sure group (such as women, or all rows that have probabilities) is shared out by `chances`.
    """

    partition: Partition
    patterns: Patterns
    pattern: np.ndarray
    """Each row's pattern."""
    chances: np.ndarray | None = None
    """Shape (rows, probabilities)."""
    group_of: np.ndarray | None = None
    """With chances, shape (sure groups, probabilities): the partition's group, or -1."""
    left_out: Patterns | None = None
    """For the partition's `left_out`."""
    known_chances: int = 0
    """How many of the first columns of `chances` are of a group, whether it is compared or left out."""
    pooled: PooledChances | None = None
    """If each row is one of an engine's cells, and `chances` has its mean."""

    def take(self, rows: np.ndarray | slice) -> "Groups":
        chances = None if self.chances is None else self.chances[rows]
        return replace(self, pattern=self.pattern[rows], chances=chances)

    @property
    def of_left_out(self) -> "Groups | None":
        if self.left_out is None:
            return None
        return Groups(self.partition.of_left_out, self.left_out, self.pattern)

    def without_left_out(self) -> "Groups":
        return replace(self, partition=replace(self.partition, left_out=()), left_out=None)

    def strata(self) -> np.ndarray | None:
        """Each row's stratum, or None if there is only one. A row in no group is given the first."""
        if len(self.partition.stratum_sizes) == 1:
            return None
        pattern, group = self.patterns.pairs(np.arange(len(self.patterns)))
        if self.group_of is not None:
            group = self.group_of.max(axis=1)[group]
        of_pattern = np.zeros(len(self.patterns), dtype=np.intp)
        of_pattern[pattern] = self.partition.stratum[group]
        return of_pattern[self.pattern]

    def sizes(self, rows: np.ndarray | None = None) -> np.ndarray:
        """Each group's expected total of `rows`, which says what each row counts for. By default, 1."""
        if self.chances is None:
            return self.patterns.totals(self.pattern, rows)
        assert self.group_of is not None
        counted = self.chances if rows is None else self.chances * rows[:, None]
        by_pattern = np.column_stack([np.bincount(self.pattern, column, len(self.patterns)) for column in counted.T])
        by_sure_group = self.patterns.members.T @ by_pattern
        sizes = np.zeros(len(self.partition.groups))
        sizes[self.group_of[self.group_of >= 0]] = by_sure_group[self.group_of >= 0]
        return sizes

    def covered(self, rows: np.ndarray) -> tuple[float, float, float]:
        """The totals of `rows` that are in no group at all, that are expected to have one, and that are compared."""
        by_pattern = np.bincount(self.pattern, rows, len(self.patterns))
        is_known, is_compared = self.patterns.known, self.patterns.group_counts > 0
        missing, with_group, compared = (float(by_pattern @ mask) for mask in (~is_known, is_known, is_compared))
        if self.chances is not None:
            assert self.group_of is not None
            elsewhere = self.chances[:, self.known_chances :].sum(axis=1)
            uncompared = self.chances[:, self.group_of.max(axis=0) < 0].sum(axis=1)
            with_group -= float((rows * elsewhere) @ is_known[self.pattern])
            compared -= float((rows * uncompared) @ is_compared[self.pattern])
        return missing, with_group, compared

    def chance_products(self, weights: np.ndarray) -> np.ndarray:
        """For each sure group, the weighted sums of the products of (its chances, 1). They add over chunks."""
        assert self.chances is not None
        row, sure_group = self.patterns.pairs(self.pattern)
        design = np.vstack([self.chances.T.take(row, axis=1), np.ones(len(row))])
        weighted = design * weights[row]
        if self.patterns.members.shape[1] == 1:
            return (weighted @ design.T)[None]
        products = np.zeros((self.patterns.members.shape[1], len(design), len(design)))
        for first, second in zip(*np.triu_indices(len(design))):
            sums = np.bincount(sure_group, weighted[first] * design[second], len(products))
            products[:, first, second] = products[:, second, first] = sums
        return products

    def entries(self, slopes: np.ndarray | None = None) -> Entries:
        """With chances, `slopes` come from `slope_counts`. Without those, only the weighted means get entries."""
        columns, rows = self.partition.columns + 1, len(self.pattern)
        if self.chances is None and not self.patterns.overlap:
            return Entries(None, self.patterns.only_group[self.pattern], None, columns)
        row, sure_group = self.patterns.pairs(self.pattern)
        if self.chances is None:
            return Entries.with_everyone(row, sure_group, None, columns, rows)
        assert self.group_of is not None
        count, column = self.chances.take(row, axis=0), self.group_of.take(sure_group, axis=0)
        if slopes is not None:
            of_slopes = count @ slopes[0] if len(slopes) == 1 else np.einsum("nk,nkl->nl", count, slopes[sure_group])
            count = np.hstack([count, of_slopes])
            column = np.hstack([column, np.where(column < 0, -1, column + len(self.partition.groups))])
        used = (column >= 0) & (count != 0)
        row = np.repeat(row, used.sum(axis=1))
        return Entries.with_everyone(row, column[used], count[used], columns, rows)

    def estimated_shares(self, weights: np.ndarray) -> np.ndarray:
        """Shape (rows, columns): what each row counts for in each group's two estimates."""
        entries = self.entries(slope_counts(self.chance_products(weights)))
        shares = np.zeros((len(weights), entries.columns))
        shares[entries.row, entries.column] = entries.count
        return shares[:, :-1]


def slope_counts(chance_products: np.ndarray) -> np.ndarray:
    """For each sure group, the matrix that turns a row's chances into what it counts for in each slope estimate.

    The estimate is the least-squares fit of the outcome on the chances. It is scaled so that a group's counts sum to
    its expected size. Where the chances cannot tell a group from the others, its counts are zero.
    """
    gram, totals = chance_products[:, :-1, :-1], chance_products[:, -1, :-1]
    inverse = np.linalg.pinv(gram, rcond=_RANK_TOLERANCE, hermitian=True)
    identified = np.isclose(np.einsum("gij,gji->gi", inverse, gram), 1, atol=1e-4)
    return inverse * (totals * identified)[:, None, :]
