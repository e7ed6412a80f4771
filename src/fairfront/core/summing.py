"""From rows to `Moments`: the sums of decisions, of numbers, and of the sides of cut-offs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront.core.groups import Entries, Groups, Partition
from fairfront.core.intervals import Span
from fairfront.core.moments import Moments
from fairfront.core.pools import Pool
from fairfront.core.rates import TERMS

_DENSE_CELLS_PER_ENTRY = 6
"""Up to this many cells for each entry, a dense table is quicker than a sparse one and takes no more memory."""


@dataclass(frozen=True)
class RowWeights:
    """What each row counts for. One row may stand for many that are alike, as after a `GROUP BY`."""

    rows: np.ndarray
    weight: np.ndarray
    square: np.ndarray
    """The number of rows that it stands for, and the sums of their weights and of their squared weights."""
    clusters: np.ndarray | None = None
    """Codes that rows share if they are not independent."""
    lacking: np.ndarray | None = None
    """The weight of rare heavy rows like it, which the sample happens to lack."""
    pool: Pool | None = None
    """The rest of what is known, if each row is one of an engine's cells."""

    @classmethod
    def of(
        cls, weights: np.ndarray, clusters: np.ndarray | None = None, lacking: np.ndarray | None = None
    ) -> "RowWeights":
        if (weights == 1).all():
            return cls(weights, weights, weights, clusters, lacking)
        return cls((weights > 0).astype(float), weights, weights**2, clusters, lacking)

    def times(self, counts: np.ndarray) -> "RowWeights":
        """With each row standing for so many like it."""
        if self.are_counts:
            return replace(self, rows=counts, weight=counts, square=counts)
        return replace(self, rows=self.rows * counts, weight=self.weight * counts, square=self.square * counts)

    @property
    def has_clusters(self) -> bool:
        return self.clusters is not None or (self.pool is not None and self.pool.clusters is not None)

    @property
    def are_counts(self) -> bool:
        """Whether every row that is stood for has the weight 1, so that one sum serves for all three."""
        return self.rows is self.weight is self.square

    def take(self, rows: np.ndarray | slice) -> "RowWeights":
        clusters = None if self.clusters is None else self.clusters[rows]
        lacking = None if self.lacking is None else self.lacking[rows]
        pool = None if self.pool is None else self.pool.take(rows)
        weight = self.weight[rows]
        if self.are_counts:
            return RowWeights(weight, weight, weight, clusters, lacking, pool)
        return RowWeights(self.rows[rows], weight, self.square[rows], clusters, lacking, pool)


class Scaled(NamedTuple):
    """A number of each row, which is summed as `(number - centre) / unit`."""

    name: str
    """As a pool knows it."""
    numbers: np.ndarray
    centre: float
    unit: float


@dataclass(frozen=True)
class _Units:
    """The entries of one cluster in columns whose covariance is wanted form a unit. Without clusters, a row does."""

    partition: Partition
    entries: Entries
    cluster: np.ndarray
    weight: np.ndarray
    """For each entry, its cluster, and its row's weight times its count."""

    @cached_property
    def unit(self) -> np.ndarray:
        """Each entry's unit."""
        columns = np.arange(self.entries.columns)
        is_kept = np.append(self.partition.correlated.is_kept, False)
        return pd.factorize(self._keys(np.where(is_kept, self._stratum_start, columns)))[0]

    @cached_property
    def span_groups(self) -> bool:
        """Whether any cluster or estimated row counts in two groups that are compared."""
        if self.partition.estimated:
            return True
        stratum = self._keys(self._stratum_start)
        if stratum.max(initial=0) >= _DENSE_CELLS_PER_ENTRY * len(stratum):
            stratum = pd.factorize(stratum)[0]
        one_column = np.empty(stratum.max(initial=0) + 1, dtype=np.intp)
        one_column[stratum] = self.entries.column
        return bool((one_column[stratum] != self.entries.column).any())

    @property
    def _stratum_start(self) -> np.ndarray:
        return np.append(self.partition.correlated.start, self.partition.columns)

    def _keys(self, key_of_column: np.ndarray) -> np.ndarray:
        return self.cluster * self.entries.columns + key_of_column[self.entries.column]

    def products(self, place: np.ndarray, amount: np.ndarray, places: int) -> sparse.coo_array:
        """Total each unit's amounts by place, and sum the totals' products. The arguments may repeat the entries.

        The result may also hold products of columns that share no unit.
        """
        repeats = len(place) // max(len(self.cluster), 1)
        clusters = int(self.cluster.max(initial=0)) + 1
        if max(clusters, places) * places <= _DENSE_CELLS_PER_ENTRY * len(place):
            cell = np.tile(self.cluster, repeats) * places + place
            by_cluster = np.bincount(cell, amount, clusters * places).reshape(clusters, places)
            return sparse.coo_array(by_cluster.T @ by_cluster)
        shape = (self.unit.max(initial=0) + 1, places)
        by_unit = sparse.csr_array((amount, (np.tile(self.unit, repeats), place)), shape=shape)
        return (by_unit.T @ by_unit).tocoo()


@dataclass(frozen=True)
class GroupedRows:
    """Some rows, ready to be summed by the groups of one partition."""

    groups: Groups
    weights: RowWeights
    slopes: np.ndarray | None = None
    """For estimated groups, the `slope_counts` of all the rows that are measured."""

    @property
    def partition(self) -> Partition:
        return self.groups.partition

    @cached_property
    def entries(self) -> Entries:
        return self.groups.entries(self.slopes)

    def decisions(self, terms: np.ndarray) -> Moments:
        """`terms` has the shape (outcomes, rows): the one term that each row is in."""
        each = [self._one_term_each(self.entries.of_rows(own), TERMS) for own in terms]
        rows, sums, squares, lacking = (np.stack(part) for part in zip(*each))
        moments = Moments(self.partition, rows, sums, squares, lacking=self._if_lacking(lacking))
        return self._with_products(moments, [[(own, None)] for own in terms])

    def numbers(self, first_term: np.ndarray, scaled: Scaled, span: Span) -> Moments:
        """Each row's `first_term` takes 1 less its number, and the next term takes its number."""
        entries, weights = self.entries, self.weights
        numbers = (scaled.numbers - scaled.centre) / scaled.unit
        term, number = entries.of_rows(first_term), entries.of_rows(numbers)
        weight, square = entries.weighted(weights.weight), entries.weighted(weights.square, power=2)
        sums = entries.sums(term, TERMS, weight, weight * number, square, square * number, square * number**2)
        (rows,) = entries.sums(term, TERMS, entries.weighted(weights.rows))
        total, first, squared, squared_first, squared_second = (each[:, ::2] for each in sums)

        own = np.arange(0, TERMS, 2)
        terms = np.zeros((entries.columns, TERMS))
        terms[:, own], terms[:, own + 1] = total - first, first
        squares = np.zeros((entries.columns, TERMS, TERMS))
        squares[:, own, own] = squared - 2 * squared_first + squared_second
        squares[:, own, own + 1] = squares[:, own + 1, own] = squared_first - squared_second
        squares[:, own + 1, own + 1] = squared_second
        lacking = self._if_lacking(self._lacking(term, TERMS)[None])
        moments = Moments(self.partition, rows[None], terms[None], squares[None], lacking=lacking, span=span)
        return self._with_products(moments, [[(first_term, 1 - numbers), (first_term + 1, numbers)]])

    def sides(self, level: np.ndarray, cutoffs: int) -> Moments:
        """One outcome for each cut-off: whether a row is above it. Its `level` is the number that it is above."""
        by_level = self._one_term_each(self.entries.of_rows(level), cutoffs + 1)
        rows, sums, squares = (below_and_above(each) for each in by_level[:3])
        lacking = None if self.weights.lacking is None else below_and_above(by_level[3])
        moments = Moments(self.partition, rows, sums, squares, lacking=lacking)
        if self._units is None:
            return moments
        return self._completed(moments, *_side_products(self._units, self.partition, level, cutoffs))

    def absolute_sums(self, term: np.ndarray, terms: int) -> tuple[np.ndarray, np.ndarray]:
        """The absolute weights by (column, term), and for each column the sum of its rows' or clusters' squares."""
        entries, weights = self.entries, self.weights
        (sums,) = entries.sums(entries.of_rows(term), terms, np.abs(entries.weighted(weights.weight)))
        if weights.clusters is None:
            return sums, entries.sums(0, 1, entries.weighted(weights.square, power=2))[0][:, 0]
        entries = entries.spelt_out()
        key = entries.of_rows(weights.clusters).astype(np.int64) * entries.columns + entries.column
        cells, cell = np.unique(key, return_inverse=True)
        by_cell = np.bincount(cell, np.abs(entries.weighted(weights.weight)))
        return sums, np.bincount(cells % entries.columns, by_cell**2, entries.columns)

    def squares_by_label(self, is_positive: np.ndarray) -> np.ndarray:
        """Shape (columns, 2): the squared weights. At worst, a cluster's rows of one label are as good as one."""
        squares, weight = self.weights.square, self.weights.weight
        if self.weights.clusters is not None:
            cluster_and_label = self.weights.clusters * 2 + is_positive
            squares = weight * np.bincount(cluster_and_label, weight)[cluster_and_label]
        return self.entries.sums(self.entries.of_rows(is_positive), 2, self.entries.of_rows(squares))[0]

    def chance_products(self) -> np.ndarray:
        return self.groups.chance_products(self.weights.weight)

    def _one_term_each(self, term: np.ndarray, terms: int) -> list[np.ndarray]:
        """The rows, weights, squares and lacking weights by (column, term), from each entry's term."""
        entries, weights = self.entries, self.weights
        if weights.are_counts and entries.count is None:
            sums = entries.sums(term, terms, entries.of_rows(weights.rows)) * 3
        elif weights.are_counts:
            weight = entries.weighted(weights.weight)
            total, squares = entries.sums(term, terms, weight, weight * entries.count)
            sums = [total, total, squares]
        else:
            squares = entries.weighted(weights.square, power=2)
            sums = entries.sums(term, terms, entries.weighted(weights.rows), entries.weighted(weights.weight), squares)
        return [*sums, self._lacking(term, terms)]

    def _lacking(self, term: np.ndarray, terms: int) -> np.ndarray:
        if self.weights.lacking is None:
            return np.zeros(0)
        return self.entries.sums(term, terms, np.abs(self.entries.weighted(self.weights.lacking)))[0]

    def _if_lacking(self, sums: np.ndarray) -> np.ndarray | None:
        return None if self.weights.lacking is None else sums

    @cached_property
    def _units(self) -> _Units | None:
        clusters, partition = self.weights.clusters, self.partition
        if clusters is None and not partition.estimated:
            return None
        entries = self.entries.spelt_out()
        cluster = np.arange(len(self.weights.rows)) if clusters is None else clusters
        # Without clusters, the rows that one row stands for are independent, so their squares add.
        weight = entries.weighted(np.sqrt(self.weights.square) if clusters is None else self.weights.weight)
        return _Units(partition, entries, entries.of_rows(cluster.astype(np.int64, copy=False)), weight)

    def _with_products(self, moments: Moments, shares: list[list[tuple[np.ndarray, np.ndarray | None]]]) -> Moments:
        """For each outcome, `shares` list each row's terms and what they take, where None is 1."""
        if self._units is None:
            return moments
        own, crossed = zip(*(_term_products(self._units, self.partition, each) for each in shares))
        return self._completed(moments, np.stack(own), np.stack(crossed))

    def _completed(self, moments: Moments, own: np.ndarray, crossed: np.ndarray) -> Moments:
        assert self._units is not None
        clustered = None if self.weights.clusters is None else own
        return replace(moments, clustered=clustered, crossed=crossed if self._units.span_groups else None)


def _above(by_level: np.ndarray) -> np.ndarray:
    """From sums by level on the last axis, the sums above each cut-off."""
    return by_level[..., ::-1].cumsum(axis=-1)[..., -2::-1]


def below_and_above(by_level: np.ndarray) -> np.ndarray:
    """From the shape (columns, levels) to (cut-offs, columns, 2)."""
    return np.stack([by_level.cumsum(axis=1)[:, :-1].T, _above(by_level).T], axis=-1)


def _term_products(
    units: _Units, partition: Partition, shares: list[tuple[np.ndarray, np.ndarray | None]]
) -> tuple[np.ndarray, np.ndarray]:
    """For one outcome, `Moments.clustered` and `Moments.crossed`."""
    entries = units.entries
    place = np.concatenate([entries.column * TERMS + entries.of_rows(term) for term, _ in shares])
    amount = np.concatenate([units.weight * (1 if share is None else entries.of_rows(share)) for _, share in shares])
    return split_products(units.products(place, amount, entries.columns * TERMS), partition)


def split_products(products: sparse.coo_array, partition: Partition) -> tuple[np.ndarray, np.ndarray]:
    """From the products of all columns and terms, those within each column, and those of the correlated pairs."""
    first, first_term = np.divmod(products.coords[0], TERMS)
    second, second_term = np.divmod(products.coords[1], TERMS)

    own = np.zeros((partition.columns + 1, TERMS, TERMS))
    same = first == second
    own[first[same], first_term[same], second_term[same]] = products.data[same]
    crossed = np.zeros((len(partition.correlated.first), TERMS, TERMS))
    pairs = partition.correlated
    paired_until = np.append((pairs.start + pairs.size) * pairs.is_kept, 0)
    paired = (first < second) & (second < paired_until[first])
    position = pairs.position(first[paired], second[paired])
    crossed[position, first_term[paired], second_term[paired]] = products.data[paired]
    return own, crossed


def _side_products(
    units: _Units, partition: Partition, level: np.ndarray, cutoffs: int
) -> tuple[np.ndarray, np.ndarray]:
    """`Moments.clustered` and `Moments.crossed` at every cut-off, in one pass.

    Two entries of a unit are both above a cut-off if the lower one is. So with a unit's entries in falling order, each
    adds its product with all those before it at its own level.
    """
    entries, pairs = units.entries, partition.correlated
    level = entries.of_rows(level)
    order = np.argsort(units.unit * (cutoffs + 1) + cutoffs - level)
    unit, level, weight = units.unit[order], level[order], units.weight[order]
    ordered = replace(entries, column=entries.column[order])
    slot_of = np.append((np.arange(partition.columns) - pairs.start) * pairs.is_kept, 0)
    slot = slot_of[ordered.column]
    unit_start = np.searchsorted(unit, unit)

    with_earlier, with_total = [], []
    for own_slot in range(slot_of.max() + 1):
        in_slot = np.where(slot == own_slot, weight, 0.0)
        earlier = np.cumsum(in_slot) - in_slot
        earlier += in_slot / 2 - earlier[unit_start]  # half of an entry's square, as each product is counted both ways
        total = np.bincount(unit, in_slot)[unit]
        sums = ordered.sums(level, cutoffs + 1, weight * earlier, weight * total)
        with_earlier.append(sums[0])
        with_total.append(sums[1])
    above_with_earlier, above_with_total = _above(np.array(with_earlier)), _above(np.array(with_total))
    total_with_total = np.sum(with_total, axis=-1, keepdims=True)

    def products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        both = above_with_earlier[slot_of[b], a] + above_with_earlier[slot_of[a], b]
        only_a, only_b = above_with_total[slot_of[b], a] - both, above_with_total[slot_of[a], b] - both
        neither = total_with_total[slot_of[b], a] - only_a - only_b - both
        return np.array([[neither, only_b], [only_a, both]]).transpose(3, 2, 0, 1)

    columns = np.arange(entries.columns)
    return products(columns, columns), products(pairs.first, pairs.second)
