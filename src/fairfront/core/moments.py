"""The sums behind every rate and bound, by group. They add, and hold no individual's row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from fairfront.core.groups import Groups
from fairfront.core.intervals import Rates
from fairfront.core.rates import RATES, TERMS, Rate, quotient
from fairfront.core.target import Target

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
        return Mass(*(None if column is None else column[rows] for column in vars(self).values()))  # type: ignore[arg-type]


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

    @classmethod
    def of(cls, groups: Groups, target: Target, y: np.ndarray, outcomes: np.ndarray, mass: Mass) -> "Moments":
        """`outcomes` are rows by columns: booleans for decisions, and otherwise numbers."""
        codes, parts = target.label_codes(y), []
        for terms, d in zip(target.terms.transpose(1, 0, 2), outcomes.T):
            if d.dtype == bool:  # each row is in one term, so three counts are enough
                term = terms.ravel()[codes * 2 + d]
                rows, sums, own = group_sums(groups, term, TERMS, mass.rows, mass.weight, mass.square)
                parts.append((rows, sums, own[..., None] * np.eye(TERMS)))
                continue
            shares = list(zip(terms[codes].T, (1 - d, d)))
            firsts = [group_sums(groups, term, TERMS, mass.rows * share, mass.weight * share) for term, share in shares]
            products = [(a * TERMS + b, mass.square * u * v) for a, u in shares for b, v in shares]
            squares = np.sum([group_sums(groups, pair, TERMS**2, product)[0] for pair, product in products], axis=0)
            parts.append((*np.sum(firsts, axis=0), squares.reshape(-1, TERMS, TERMS)))
        moments = cls(*map(np.stack, zip(*parts)))
        if mass.lacking is not None:
            lacking = Mass(mass.rows, mass.lacking, mass.square)
            moments = replace(moments, lacking=cls.of(groups, target, y, outcomes, lacking).sums)
        if mass.clusters is not None:
            each = zip(target.terms.transpose(1, 0, 2), outcomes.T)
            own, crossed = zip(*(_cluster_products(groups, terms[codes], d, mass) for terms, d in each))
            moments = replace(
                moments, clustered=np.stack(own), crossed=None if crossed[0] is None else np.stack(crossed)
            )
        return moments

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
        with np.errstate(invalid="ignore", divide="ignore"):
            rates = Rates.of(np.where(total > 0, value, np.nan), variance, total**2 / by_row[..., 1, 1])
            if self.clustered is not None:
                covariance = None
                if self.crossed is not None:
                    covariance = np.einsum("oai,oabij,obj->oab", slopes, both.T @ self.crossed @ both, slopes)
                rates = rates.clustered(total**2 / squares[..., 1, 1], covariance)
            if self.lacking is not None:
                lacking = self.lacking @ rate.denominator
                rates = replace(rates, lacking=np.nan_to_num(lacking / (total + lacking)))
        return rates

    def rates(self, rates: Sequence[Rate], compared: np.ndarray) -> Rates:
        """For each rate, outcome and set of groups, the cells that are compared."""
        return Rates.gathered([self.rate(rate) for rate in rates], compared)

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
    def is_constant(self) -> bool:
        return self.selection_rate in (0, 1)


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
