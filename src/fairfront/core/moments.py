"""Counts of outcomes by group. Every rate, gap and certificate comes from these, never from rows."""

from dataclasses import dataclass

import numpy as np

from fairfront.core.constraints import STRATA
from fairfront.core.groups import Groups
from fairfront.core.intervals import Rates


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
class Tally:
    """Sums by group (the last is everyone), true label and decision (0 negative, 1 positive)."""

    rows: np.ndarray
    weight: np.ndarray
    square: np.ndarray

    @classmethod
    def of(cls, groups: Groups, truth: np.ndarray, decision: np.ndarray, mass: Mass) -> "Tally":
        outcome = truth.astype(np.int8) * 2 + decision
        sums = group_sums(groups, outcome, 4, mass.rows, mass.weight, mass.square)
        return cls(*(table.reshape(-1, 2, 2) for table in sums))

    def rate(self, name: str) -> Rates:
        """One rate for each group, and for everyone."""
        return Rates.of(_misses_and_hits(self.weight, name), _misses_and_hits(self.square, name))

    def rates(self, names: list[str]) -> Rates:
        """Strata by groups: the cells of a criterion."""
        weight, square = (
            np.stack([_misses_and_hits(sums[:-1], name) for name in names]) for sums in (self.weight, self.square)
        )
        return Rates.of(weight, square)

    @property
    def shares(self) -> np.ndarray:
        """Everyone's share of the weight, by true label and decision."""
        return self.weight[-1] / self.weight[-1].sum()

    @property
    def is_constant(self) -> bool:
        return not self.shares.sum(axis=0).all()


def _misses_and_hits(sums: np.ndarray, rate: str) -> np.ndarray:
    if rate == "precision":
        return sums[:, :, 1]
    if rate == "accuracy":
        return np.column_stack([sums[:, 0, 1] + sums[:, 1, 0], sums[:, 0, 0] + sums[:, 1, 1]])
    return sums[:, STRATA[rate]].sum(axis=1)
