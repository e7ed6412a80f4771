"""The rare heavy rows that a holdout may happen to lack, as the other roles' weights and clusters show them.

A holdout without them looks surer than it is. Its bounds are sound for the population with weights capped
near its own heaviest. The weight above that cap may have any decision, so the bounds make room for it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairfront.data.rows import CodedRows

CAP = 2.0
"""Times the holdout's heaviest row or cluster. An ordinary, smooth tail stays under it, and costs nothing."""
MOST_EXPECTED = 7.0
"""A holdout lacks so many rows by chance once in a thousand times, so they are weights of another scheme,
such as class weights for training."""


class _Keyed(NamedTuple):
    key: np.ndarray
    """Each row's label and group, as one code."""
    strata: int
    weights: np.ndarray
    """Over their median."""
    clusters: np.ndarray | None

    def sums(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.key, values, self.strata)

    def cluster_sizes(self) -> np.ndarray:
        """For each row, the rows in its cluster."""
        return np.ones(len(self.key)) if self.clusters is None else np.bincount(self.clusters)[self.clusters]


def lacking_weight(holdout: CodedRows, others: Sequence[CodedRows]) -> np.ndarray | None:
    """For each holdout row, its part of the weight that its label and group lack. None if they lack none."""
    finders = [_excess_weights] if any(np.ptp(rows.weights) for rows in others) else []
    finders += [_excess_of_clusters] if any(rows.clusters is not None for rows in others) else []
    if not finders:
        return None
    by_label = all(rows.has_label.all() for rows in (holdout, *others))
    labels = len(holdout.target.terms) - 1
    strata = labels * holdout.groups.pattern_count

    def keyed(rows: CodedRows) -> _Keyed:
        key = rows.groups.pattern * labels
        if by_label:
            key = key + rows.target.label_codes(rows.y)
        return _Keyed(key, strata, rows.weights / np.median(rows.weights), rows.clusters)

    own, lacking = keyed(holdout), np.zeros(len(holdout))
    for find in finders:
        above_cap, below_cap = np.sum([find(own, keyed(rows)) for rows in others], axis=0)
        lacking += holdout.weights * (above_cap / np.where(below_cap > 0, below_cap, np.inf))[own.key]
    return lacking if lacking.any() else None


def _excess_weights(holdout: _Keyed, other: _Keyed) -> np.ndarray:
    """Shape (2, strata): the other rows' weight above the cap, and below it, where the heavy rows are rare."""
    cap = np.zeros(holdout.strata)
    np.maximum.at(cap, holdout.key, CAP * holdout.weights)
    excess = np.maximum(other.weights - cap[other.key], 0)
    expected_in_holdout = other.sums(excess > 0) * len(holdout.key) / len(other.key)
    return np.array([other.sums(excess), other.sums(other.weights - excess)]) * (expected_in_holdout <= MOST_EXPECTED)


def _excess_of_clusters(holdout: _Keyed, other: _Keyed) -> np.ndarray:
    """The same for the rows of huge clusters. A longer period gives every cluster more rows, which does not count."""
    relative_size = len(holdout.key) / len(other.key)
    sizes = other.cluster_sizes()
    shares = np.maximum(1 - CAP * holdout.cluster_sizes().max() / (sizes * min(relative_size, 1)), 0)
    expected_in_holdout = (1 / sizes[shares > 0]).sum() * relative_size
    excess = other.weights * shares * (expected_in_holdout <= MOST_EXPECTED)
    return np.array([other.sums(excess), other.sums(other.weights - excess)])
