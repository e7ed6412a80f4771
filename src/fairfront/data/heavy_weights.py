"""The rare heavy rows that a holdout may happen to lack, as the other roles' weights show them.

A holdout without them looks surer than it is. Its bounds are sound for the population with weights capped
near its own heaviest. The weight above that cap may have any decision, so the bounds make room for it.
"""

from collections.abc import Sequence

import numpy as np

from fairfront.data.rows import CodedRows

CAP = 2.0
"""Times the holdout's heaviest row. The ordinary tail of smooth weights stays under it, and costs nothing."""
MOST_EXPECTED = 7.0
"""A holdout lacks so many rows by chance once in a thousand times, so they are weights of another scheme,
such as class weights for training."""


def lacking_weight(holdout: CodedRows, others: Sequence[CodedRows]) -> np.ndarray | None:
    """For each holdout row, its part of the weight that its label and group lack. None if they lack none."""
    if not any(np.ptp(rows.weights) for rows in others):
        return None
    by_label = all(rows.has_label.all() for rows in (holdout, *others))
    labels = len(holdout.target.terms) - 1
    strata = labels * holdout.groups.pattern_count

    def keyed(rows: CodedRows) -> tuple[np.ndarray, np.ndarray]:
        """Each row's label and group as one code, and its weight over the median."""
        key = rows.groups.pattern * labels
        if by_label:
            key = key + rows.target.label_codes(rows.y)
        return key, rows.weights / np.median(rows.weights)

    key, weights = keyed(holdout)
    cap = np.zeros(strata)
    np.maximum.at(cap, key, CAP * weights)
    above_cap, below_cap = np.zeros(strata), np.zeros(strata)
    for other_key, other_weights in map(keyed, others):
        excess = np.maximum(other_weights - cap[other_key], 0)
        expected_in_holdout = np.bincount(other_key, excess > 0, strata) * len(key) / len(other_key)
        is_rare = expected_in_holdout <= MOST_EXPECTED
        above_cap += np.bincount(other_key, excess, strata) * is_rare
        below_cap += np.bincount(other_key, other_weights - excess, strata) * is_rare
    lacking = holdout.weights * (above_cap / np.where(below_cap > 0, below_cap, np.inf))[key]
    return lacking if lacking.any() else None
