"""The sums behind every rate and bound, by group. They add, and hold no individual's row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle, product

import numpy as np
from scipy import sparse

from fairfront.core.constraints import Comparison
from fairfront.core.groups import Groups
from fairfront.core.intervals import Rates, correlation_of
from fairfront.core.rates import RATES, TERMS, Rate, quotient
from fairfront.core.target import Number, Target

MOST_CROSSED = 32
"""With more groups, the sums for every pair are too many to keep, and two groups share too little to matter."""


@dataclass(frozen=True)
class Mass:
    """What each row counts for. One row may stand for many identical ones."""

    rows: np.ndarray
    weight: np.ndarray
    square: np.ndarray
    clusters: np.ndarray | None = None
    """Codes that rows share if they are not independent."""
    lacking: np.ndarray | None = None
    """The weight of rare heavy rows like it, which the sample happens to lack."""

    @classmethod
    def of(cls, weights: np.ndarray, clusters: np.ndarray | None = None, lacking: np.ndarray | None = None) -> "Mass":
        return cls((weights > 0).astype(float), weights, weights**2, clusters, lacking)

    def take(self, rows: np.ndarray) -> "Mass":
        return Mass(**{name: column[rows] for name, column in vars(self).items() if column is not None})


def group_sums(groups: Groups, bucket: np.ndarray, buckets: int, *columns: np.ndarray) -> list[np.ndarray]:
    """Sum each column by group and bucket. The last group is everyone."""
    members = np.column_stack([groups.members, np.ones(len(groups.members))]).T
    key = groups.pattern * buckets + bucket
    return [members @ np.bincount(key, c, members.shape[1] * buckets).reshape(-1, buckets) for c in columns]


@dataclass(frozen=True)
class Moments:
    """Outcomes by groups (the last is everyone) by the six terms of `core.rates`."""

    rows: np.ndarray
    sums: np.ndarray
    squares: np.ndarray
    """With terms on two axes: the sums of the products of weighted terms."""
    clustered: np.ndarray | None = None
    """The same products, of each cluster's sums."""
    crossed: np.ndarray | None = None
    """With groups on two axes too, if clusters span groups: the products of one group's sums and another's."""
    lacking: np.ndarray | None = None
    """The sums of `Mass.lacking`."""
    unbounded: bool = False
    """Its rates need not lie from 0 to 1, so their bounds are approximate."""

    @classmethod
    def of(cls, groups: Groups, target: Target, y: np.ndarray, outcomes: np.ndarray, mass: Mass) -> "Moments":
        """`outcomes` are rows by columns: booleans for decisions, and otherwise numbers."""
        codes, parts = target.label_codes(y), []
        if groups.chances is not None:
            return _of_chances(groups, target.terms[codes], outcomes, mass)
        for terms, d in zip(cycle(target.terms.transpose(1, 0, 2)), outcomes.T):
            if d.dtype == bool:  # each row is in one term, so three counts are enough
                term = terms.ravel()[codes * 2 + d]
                rows, sums, own = group_sums(groups, term, TERMS, mass.rows, mass.weight, mass.square)
                parts.append((rows, sums, own[..., None] * np.eye(TERMS)))
                continue
            shares = list(zip(terms[codes].T, (1 - d, d)))
            firsts = [group_sums(groups, term, TERMS, mass.rows * share, mass.weight * share) for term, share in shares]
            products = [(a * TERMS + b, mass.square * u * v) for a, u in shares for b, v in shares]
            squares = np.sum([group_sums(groups, pair, TERMS**2, values)[0] for pair, values in products], axis=0)
            parts.append((*np.sum(firsts, axis=0), squares.reshape(-1, TERMS, TERMS)))
        rows, sums, squares = map(np.stack, zip(*parts))
        moments = cls(rows, sums, squares)
        if mass.lacking is not None:
            lacking = Mass(mass.rows, mass.lacking, mass.square)
            moments = replace(moments, lacking=cls.of(groups, target, y, outcomes, lacking).sums)
        if mass.clusters is not None:
            each = zip(cycle(target.terms.transpose(1, 0, 2)), outcomes.T)
            own, crossed = zip(*(_cluster_products(groups, terms[codes], d, mass) for terms, d in each))
            moments = replace(
                moments, clustered=np.stack(own), crossed=None if crossed[0] is None else np.stack(crossed)
            )
        return moments

    @classmethod
    def of_levels(cls, groups: Groups, level: np.ndarray, cutoffs: int, mass: Mass) -> "Moments":
        """For outcomes that say whether a row is above each cut-off, from the number that it is above."""
        if groups.chances is not None or mass.clusters is not None or mass.lacking is not None:
            return cls.of(groups, Number(), np.zeros(len(level)), level[:, None] > np.arange(cutoffs), mass)
        tables = np.zeros((3, cutoffs, len(groups.names) + 1, TERMS))
        for table, sums in zip(tables, group_sums(groups, level, cutoffs + 1, mass.rows, mass.weight, mass.square)):
            table[..., 0], table[..., 1] = sums.cumsum(axis=1).T[:-1], sums[:, ::-1].cumsum(axis=1).T[-2::-1]
        return cls(tables[0], tables[1], tables[2][..., None] * np.eye(TERMS))

    def __add__(self, other: "Moments") -> "Moments":
        """For two sets of rows that are measured alike, and share no cluster."""
        pairs = zip(vars(self).values(), vars(other).values())
        return Moments(*(None if a is None and b is None else a + b for a, b in pairs))  # type: ignore[arg-type]

    def rate(self, rate: Rate) -> Rates:
        """Outcomes by groups, and then everyone."""
        both = np.column_stack([rate.numerator, rate.denominator])
        sums, by_row = self.sums @ both, both.T @ self.squares @ both
        squares = by_row if self.clustered is None else both.T @ self.clustered @ both
        (value, slopes), total = quotient(sums), sums[..., 1]
        variance = np.einsum("...i,...ij,...j->...", slopes, squares, slopes).clip(min=0)
        covariance = None
        with np.errstate(invalid="ignore", divide="ignore"):
            rates = Rates.of(np.where(total > 0, value, np.nan), variance, total**2 / by_row[..., 1, 1])
            if self.clustered is not None:
                if self.crossed is not None:
                    covariance = np.einsum("oai,oabij,obj->oab", slopes, both.T @ self.crossed @ both, slopes)
                rates = rates.clustered(total**2 / squares[..., 1, 1], covariance)
            if self.unbounded:
                count = total**2 / squares[..., 1, 1]
                sizes = {"size": np.nan_to_num(total**2 / by_row[..., 1, 1]), "freedom": np.nan_to_num(count) - 1}
                rates = replace(rates, **sizes, correlation=None if covariance is None else correlation_of(covariance))
            elif self.lacking is not None:
                lacking = self.lacking @ rate.denominator
                rates = replace(rates, lacking=np.nan_to_num(lacking / (total + lacking)))
        return rates

    def rates(self, rates: Sequence[Rate], comparison: Comparison) -> Rates:
        """One line for each rate, outcome and stratum, of the cells that are compared."""
        gathered = Rates.gathered([self.rate(rate) for rate in rates], places := np.array(comparison.places))
        lines = len(gathered.value) // len(places)
        value = np.where(np.tile(places, (lines, 1)) < 0, np.nan, gathered.value)
        return replace(gathered, value=value, compared=np.tile(comparison.pairs, (lines, 1, 1)))

    @property
    def sizes(self) -> np.ndarray:
        return self.rows[0].sum(axis=-1).round().astype(int)

    @cached_property
    def confusion(self) -> np.ndarray:
        """For the first outcome, the labelled rows' shares by true label and decision (0 negative, 1 positive)."""
        labelled = self.sums[0, -1, :4].reshape(2, 2)
        return labelled / (labelled.sum() or np.nan)

    @cached_property
    def selection_rate(self) -> float:
        """Of the first outcome, over all rows."""
        return float(self.rate(RATES["selection_rate"]).value[0, -1])

    @property
    def accuracy(self) -> float:
        right = self.sums[:, -1, 3].sum() / (self.sums[0, -1, :4].sum() or np.nan)
        return float(np.trace(self.confusion) if len(self.sums) == 1 else right)

    @property
    def label_shares(self) -> np.ndarray:
        """Of the negative and the positive label, or of each class."""
        true = self.sums[:, -1, 2:4].sum(axis=1) / (self.sums[0, -1, :4].sum() or np.nan)
        return self.confusion.sum(axis=1) if len(self.sums) == 1 else true

    @cached_property
    def commonest_decision(self) -> float:
        """Its share of all rows."""
        shares = self.rate(RATES["selection_rate"]).value[:, -1]
        return float(max(shares.max(), 1 - shares.sum()))

    @property
    def is_constant(self) -> bool:
        return self.commonest_decision == 1


def _of_chances(groups: Groups, terms: np.ndarray, outcomes: np.ndarray, mass: Mass) -> Moments:
    """Every row counts in every group, for much or little, so all groups' sums move together."""
    assert groups.chances is not None
    rows = np.arange(len(outcomes))
    counts = np.column_stack([groups.estimators(groups.chances, mass.weight), np.ones(len(rows))])
    by_cluster = None if mass.clusters is None else sparse.csr_array((np.ones(len(rows)), (mass.clusters, rows)))
    parts = []
    for own, d in zip(cycle(terms.transpose(1, 0, 2)), outcomes.T):
        values = np.zeros((len(rows), TERMS))
        values[rows[:, None], own] = np.column_stack([1.0 - d, d])
        crossed, used = np.zeros((counts.shape[1],) * 2 + (TERMS, TERMS)), np.flatnonzero(values.any(axis=0))
        if by_cluster is None:
            for i, j in product(used, used):
                if len(some := np.flatnonzero(both := values[:, i] * values[:, j])):
                    crossed[:, :, i, j] = (counts[some].T * (both * mass.square)[some]) @ counts[some]
        else:
            totals = {i: by_cluster @ (counts * (values[:, i] * mass.weight)[:, None]) for i in used}
            for i, j in product(used, used):
                crossed[:, :, i, j] = totals[i].T @ totals[j]
        squares = np.einsum("aaij->aij", crossed)
        parts.append(((counts.T * mass.rows) @ values, (counts.T * mass.weight) @ values, squares, crossed))
    sizes, sums, squares, crossed = map(np.stack, zip(*parts))
    return Moments(sizes, sums, squares, squares, crossed, unbounded=True)


def _cluster_products(
    groups: Groups, terms: np.ndarray, d: np.ndarray, mass: Mass
) -> tuple[np.ndarray, np.ndarray | None]:
    """For one outcome, `Moments.clustered` and `Moments.crossed`. `terms` take each row's `1 - d` and its `d`."""
    assert mass.clusters is not None
    members = np.column_stack([groups.members, np.ones(len(groups.members))])
    size, shares = members.shape[1], mass.weight[:, None] * np.column_stack([1.0 - d, d])
    places = np.repeat(mass.clusters, 2), (groups.pattern[:, None] * TERMS + terms).ravel()
    by_pattern = sparse.csr_array((shares.ravel(), places), shape=(mass.clusters.max() + 1, len(members) * TERMS))
    sums = by_pattern @ sparse.kron(sparse.csr_array(members), sparse.eye_array(TERMS), format="csr")
    products = (sums.T @ sums).tocoo()
    (a, i), (b, j) = (np.divmod(axis, TERMS) for axis in products.coords)
    own, same = np.zeros((size, TERMS, TERMS)), a == b
    own[a[same], i[same], j[same]] = products.data[same]
    if size > MOST_CROSSED + 1 or not (~same & (np.maximum(a, b) < size - 1)).any():
        return own, None
    return own, products.toarray().reshape(size, TERMS, size, TERMS).swapaxes(1, 2).copy()
