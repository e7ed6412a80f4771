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
    strata = labels * len(holdout.groups.members)

    def keyed(rows: CodedRows) -> tuple[np.ndarray, np.ndarray]:
        key = rows.groups.pattern * labels + rows.target.label_codes(rows.y) * by_label
        return key, rows.weights / np.median(rows.weights)

    (key, weights), cap = keyed(holdout), np.zeros(strata)
    np.maximum.at(cap, key, CAP * weights)
    sums = np.zeros((2, strata))
    for other, heavy in map(keyed, others):
        excess = np.maximum(heavy - cap[other], 0)
        rare = np.bincount(other, excess > 0, strata) * len(key) / len(other) <= MOST_EXPECTED
        sums += np.stack([np.bincount(other, w, strata) for w in (excess, heavy - excess)]) * rare
    lacking = holdout.weights * (sums[0] / np.where(sums[1] > 0, sums[1], np.inf))[key]
    return lacking if lacking.any() else None
