"""From an engine's cells to `Moments`.

A row's share of each column and term is linear in its factors. So a sparse design for each factor turns the cells' sums
into those of the groups, and the cells' products into their squares.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import product
from operator import add
from typing import TypeAlias

import numpy as np
from scipy import sparse

from fairfront.core.groups import Entries, Groups
from fairfront.core.intervals import Span
from fairfront.core.moments import Moments
from fairfront.core.pools import Factors, Pool
from fairfront.core.rates import TERMS
from fairfront.core.summing import GroupedRows, RowWeights, Scaled, below_and_above, split_products

Designs: TypeAlias = list[dict[Factors, sparse.csr_array]]
"""For each set of columns that are correlated, what each factor's sum in each cell adds to each column and term."""


def grouped_rows(groups: Groups, weights: RowWeights, slopes: np.ndarray | None = None) -> GroupedRows:
    return (GroupedRows if weights.pool is None else PooledRows)(groups, weights, slopes)


def _total(matrices: Iterable[sparse.sparray]) -> sparse.csr_array:
    return reduce(add, matrices).tocsr()


@dataclass(frozen=True)
class PooledRows(GroupedRows):
    @property
    def pool(self) -> Pool:
        assert self.weights.pool is not None
        return self.weights.pool

    @property
    def _columns(self) -> int:
        return self.partition.columns + 1

    def decisions(self, terms: np.ndarray) -> Moments:
        each = [self._moments(designs, designs) for designs in (self._designs(own, TERMS) for own in terms)]
        moments = Moments.of_outcomes(each)
        return replace(moments, squares=np.einsum("...ii->...i", moments.squares))

    def numbers(self, first_term: np.ndarray, scaled: Scaled, span: Span) -> Moments:
        slope = 1 / scaled.unit
        at_centre = (self.pool.extents[scaled.name].centre - scaled.centre) * slope
        first, second = self._designs(first_term, TERMS), self._designs(first_term + 1, TERMS)
        designs = []
        for to_first, to_second in zip(first, second):
            constant = {own: (1 - at_centre) * to_first[own] + at_centre * to_second[own] for own in to_first}
            varying = {(*own, scaled.name): slope * (to_second[own] - to_first[own]) for own in to_first}
            designs.append(constant | varying)
        return replace(self._moments(designs, of_rows=first), span=span)

    def sides(self, level: np.ndarray, cutoffs: int) -> Moments:
        assert self.pool.clusters is None, "A cluster's rows cannot be ordered by sums."
        levels = cutoffs + 1
        designs = self._designs(level, levels)
        rows, sums = (below_and_above(self._sums(designs, power)) for power in (0, 1))
        products = self._row_products(designs)
        squares = below_and_above(products.diagonal().reshape(-1, levels))
        if not self.partition.estimated:
            return Moments(self.partition, rows, sums, squares)

        pairs = self.partition.correlated
        places = [side[:, None] * levels + np.arange(levels) for side in (pairs.first, pairs.second)]
        by_level = products[places[0].ravel(), places[1].ravel()].reshape(-1, levels)
        return Moments(self.partition, rows, sums, squares, crossed=below_and_above(by_level)[..., None] * np.eye(2))

    def absolute_sums(self, term: np.ndarray, terms: int) -> tuple[np.ndarray, np.ndarray]:
        """A slope's count is bounded here, by taking each probability's part in it as positive."""

        def absolute(designs: Designs) -> Designs:
            return [{own: abs(design) for own, design in each.items()} for each in designs]

        whole = self._designs(np.zeros_like(term), 1)
        squares = self._row_products(whole) if self.pool.clusters is None else self._cluster_products(absolute(whole))
        return self._sums(absolute(self._designs(term, terms)), 1), squares.diagonal()

    def squares_by_label(self, is_positive: np.ndarray) -> np.ndarray:
        if self.pool.clusters is None:
            return super().squares_by_label(is_positive)
        (designs,) = self._designs(is_positive.astype(np.intp), 2)
        with_everyone = self._cluster_products([designs])[:, -2:].toarray().reshape(-1, 2, 2)
        return np.einsum("cii->ci", with_everyone)

    def chance_products(self) -> np.ndarray:
        pooled, patterns = self.groups.pooled, self.groups.patterns
        assert pooled is not None
        factors: list[Factors] = [*((name,) for name in pooled.factors), ()]
        by_group = [
            patterns.totals(self.groups.pattern, self.pool.sum(1, *first, *second))
            for first, second in product(factors, factors)
        ]
        products = np.transpose(by_group).reshape(-1, len(factors), len(factors))
        with_constant = np.pad(pooled.basis, (0, 1))
        with_constant[-1, -1] = 1
        return with_constant.T @ products @ with_constant

    @cached_property
    def _entries(self) -> list[dict[Factors, Entries]]:
        """What a row counts for in each column, for each unit of a factor. Everyone's column needs no factor."""
        cells, pooled = len(self.groups.pattern), self.groups.pooled
        if pooled is None:
            return [{(): self.entries.spelt_out()}]
        of_chances: dict[Factors, Entries] = {}
        for name, chances in zip(pooled.factors, pooled.basis):
            entries = replace(self.groups, chances=np.tile(chances, (cells, 1))).entries(self.slopes)
            assert entries.row is not None and entries.count is not None
            own = entries.column < self._columns - 1
            of_chances[name,] = Entries(entries.row[own], entries.column[own], entries.count[own], self._columns)
        return [of_chances, {(): Entries(np.arange(cells), np.full(cells, self._columns - 1), None, self._columns)}]

    def _designs(self, term: np.ndarray, terms: int) -> Designs:
        def design(entries: Entries) -> sparse.csr_array:
            count = entries.weighted(np.ones(len(term)))
            place = entries.column * terms + entries.of_rows(term)
            return sparse.csr_array((count, (entries.row, place)), shape=(len(term), self._columns * terms))

        return [{own: design(entries) for own, entries in each.items()} for each in self._entries]

    def _sums(self, designs: Designs, power: int) -> np.ndarray:
        """Shape (columns, terms)."""
        parts = [design.T @ self.pool.sum(power, *own) for each in designs for own, design in each.items()]
        return np.sum(parts, axis=0).reshape(self._columns, -1)

    def _row_products(self, designs: Designs) -> sparse.csr_array:
        return _total(
            each[first].T @ each[second].multiply(self.pool.sum(2, *first, *second)[:, None]).tocsr()
            for each in designs
            for first, second in product(each, each)
        )

    def _cluster_products(self, designs: Designs) -> sparse.csr_array:
        clusters, profiles = self.pool.clusters, self.pool.profiles()
        assert clusters is not None
        by_profile = [{own: profiles @ design for own, design in each.items()} for each in designs]
        return _total(
            each[first].T @ clusters.between(first, second) @ each[second]
            for each in by_profile
            for first, second in product(each, each)
        )

    def _moments(self, designs: Designs, of_rows: Designs) -> Moments:
        """For one outcome."""
        products = self._row_products(designs).tocoo()
        squares, crossed = split_products(products, self.partition)
        clustered, share_rows = None, self.partition.estimated
        if self.pool.clusters is not None:
            products = self._cluster_products(designs).tocoo()
            clustered, crossed = split_products(products, self.partition)
            share_rows = share_rows or self._join_compared_groups(products)
        return Moments(
            self.partition,
            self._sums(of_rows, 0)[None],
            self._sums(designs, 1)[None],
            squares[None],
            clustered=None if clustered is None else clustered[None],
            crossed=crossed[None] if share_rows else None,
        )

    def _join_compared_groups(self, products: sparse.coo_array) -> bool:
        stratum = np.append(self.partition.correlated.start, -1)
        first, second = (places // TERMS for places in products.coords)
        return bool(((first != second) & (stratum[first] == stratum[second])).any())
