"""The sums behind every rate and bound, by group. They add, and hold no individual's row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairfront.core.groups import Groups
from fairfront.core.intervals import Rates
from fairfront.core.rates import RATES, TERMS, Rate, quotient
from fairfront.core.target import Target


@dataclass(frozen=True)
class Mass:
    """What each row counts for. One row may stand for many identical ones."""

    rows: np.ndarray
    weight: np.ndarray
    square: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray) -> "Mass":
        return cls((weights > 0).astype(float), weights, weights**2)

    def take(self, rows: np.ndarray) -> "Mass":
        return Mass(self.rows[rows], self.weight[rows], self.square[rows])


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

    @classmethod
    def of(cls, groups: Groups, target: Target, y: np.ndarray, outcomes: np.ndarray, mass: Mass) -> "Moments":
        """`outcomes` are rows by columns: booleans for decisions, and otherwise numbers."""
        codes, parts = target.label_codes(y), []
        for terms, d in zip(target.terms.transpose(1, 0, 2), outcomes.T):
            if d.dtype == bool:  # each row is in one term, so three counts are enough
                rows, sums, own = group_sums(groups, terms.ravel()[codes * 2 + d], TERMS, *vars(mass).values())
                parts.append((rows, sums, own[..., None] * np.eye(TERMS)))
                continue
            shares = list(zip(terms[codes].T, (1 - d, d)))
            firsts = [group_sums(groups, term, TERMS, mass.rows * share, mass.weight * share) for term, share in shares]
            products = [(a * TERMS + b, mass.square * u * v) for a, u in shares for b, v in shares]
            squares = np.sum([group_sums(groups, pair, TERMS**2, product)[0] for pair, product in products], axis=0)
            parts.append((*np.sum(firsts, axis=0), squares.reshape(-1, TERMS, TERMS)))
        return cls(*map(np.stack, zip(*parts)))

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.rows + other.rows, self.sums + other.sums, self.squares + other.squares)

    def rate(self, rate: Rate) -> Rates:
        """Outcomes by groups, and then everyone."""
        both = np.column_stack([rate.numerator, rate.denominator])
        sums, squares = self.sums @ both, both.T @ self.squares @ both
        value, slopes = quotient(sums)
        variance = np.einsum("...i,...ij,...j->...", slopes, squares, slopes).clip(min=0)
        with np.errstate(invalid="ignore", divide="ignore"):
            return Rates.of(np.where(sums[..., 1] > 0, value, np.nan), variance, sums[..., 1] ** 2 / squares[..., 1, 1])

    def rates(self, rates: Sequence[Rate], compared: np.ndarray) -> Rates:
        """For each rate, outcome and set of groups, the cells that are compared."""
        parts = zip(*(vars(self.rate(rate)).values() for rate in rates))
        return Rates(*(np.stack(part)[..., compared].reshape(-1, compared.shape[1]) for part in parts))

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
