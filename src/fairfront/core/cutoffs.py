"""Cut-offs between which no gap can hide.

Each stratum has its own, from the rows that are measured. What lies between two of them is either one tied value, or
at most 1% of any group. So a gap at any other cut-off exceeds the largest one that is measured by at most 0.01. For a
large group the steps are finer, and stay near the standard error of its rates. A gap of that size could
still turn a verdict, so the values at which two large groups are furthest apart are cut-offs too.
"""

from decimal import ROUND_CEILING, Context
from itertools import combinations, pairwise

import numpy as np

from fairfront import limits
from fairfront.core.groups import Partition
from fairfront.core.survey import Sample

WIDEST_STEP = 0.01
_STEP_IN_ERRORS = 0.5
"""Times `1 / sqrt(rows)`, which makes a step one standard error of a share near a half."""
_LEAST_PEAKED = 200
"""A smaller group's steps hold a row or two, which is far less than its margin."""
_MOST_PEAKED = 12
"""Peaks are sought among this many of a stratum's largest groups, whose margins are the narrowest."""
_KEPT_DIGITS = 3
"""So many digits hide a number's exact value, and move it by under 1%."""


def rounded_up(number: float, digits: int = _KEPT_DIGITS) -> float:
    """The least number of a few digits that is not below this one, which may be one person's own."""
    return float(Context(digits, ROUND_CEILING).create_decimal(repr(float(number))))


def choose_cutoffs(sample: Sample, partition: Partition) -> np.ndarray:
    """Shape (strata, cut-offs), in rising order. A stratum that needs fewer repeats its last."""
    reach = _reach(sample, len(partition.groups))
    ends = np.searchsorted(sample.group, [*partition.stratum_starts, len(partition.groups)])
    each = []
    for start, stop in pairwise(ends):
        own = Sample(*(column[start:stop] for column in sample))
        each.append(_of_stratum(own.value, reach[start:stop], _peaks(own)))
    most = max(map(len, each))
    limits.check_limit(
        most * partition.columns,
        limits.GROUP_CUTOFFS,
        "pairs of a group and a cut-off",
        'Merge groups with min_group_size= (--min-group-size), or use constraints="mean_parity".',
    )
    return np.array([np.pad(own, (0, most - len(own)), mode="edge") for own in each])


def _reach(sample: Sample, groups: int) -> np.ndarray:
    """For a step that starts at each sampled value, the first value of its group that the step cannot hold."""
    total = np.bincount(sample.group, sample.weight, groups)[sample.group]
    share = sample.weight / total
    effective_rows = 1 / np.bincount(sample.group, share**2 / sample.rows, groups)[sample.group]
    step = np.minimum(WIDEST_STEP, _STEP_IN_ERRORS / np.sqrt(effective_rows))
    through = np.cumsum(share)
    beyond = np.searchsorted(through, through - share + step * (1 + 1e-6), side="right")
    in_group = np.append(sample.group, -1)[beyond] == sample.group
    return np.where(in_group, np.append(sample.value, np.inf)[beyond], np.inf)


def _peaks(sample: Sample) -> np.ndarray:
    """For each pair of a stratum's large groups, the values up to which their shares differ most, each way."""
    edges = np.flatnonzero(np.diff(sample.group, prepend=-1, append=-1))
    sizes = np.diff(np.append(0, np.cumsum(sample.rows))[edges])
    large = [group for group in np.argsort(-sizes, kind="stable")[:_MOST_PEAKED] if sizes[group] >= _LEAST_PEAKED]
    curves = []
    for group in large:
        rows = slice(edges[group], edges[group + 1])
        shares = np.append(0.0, np.cumsum(sample.weight[rows]))
        curves.append((sample.value[rows], shares / shares[-1]))

    peaks = []
    for pair in combinations(curves, 2):
        for (values, shares), (other_values, other_shares) in (pair, pair[::-1]):
            lead = shares[1:] - other_shares[other_values.searchsorted(values, side="right")]
            peaks.append(values[lead.argmax()])
    return np.array(peaks)


def _of_stratum(values: np.ndarray, reach: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Each step is as long as every group allows. A cut-off lies midway between two values, and so is nobody's own."""
    order = np.argsort(values, kind="stable")  # a merge of the groups' sorted runs
    values = values[order]
    common_reach = np.minimum.accumulate(reach[order][::-1])[::-1]
    starts, start = [], 0
    while start < len(values):
        starts.append(start)
        start = max(values.searchsorted(common_reach[start]), values.searchsorted(values[start], side="right"))
    if len(starts) < 2:
        return np.array([rounded_up(values[0]) if len(values) else 0.0])
    after = np.union1d(starts[1:], values.searchsorted(peaks, side="right"))
    after = after[after < len(values)]
    return midway(values[after - 1], values[after])


def midway(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """Cuts between pairs of scores. Rounding never puts one on the higher score."""
    middle = below + (above - below) / 2
    return np.where(middle < above, middle, below)


def levels_of(values: np.ndarray, stratum: np.ndarray | None, cutoffs: np.ndarray) -> np.ndarray:
    """How many of its stratum's cut-offs each value is above. `stratum` is None if there is only one."""
    if stratum is None:
        return np.searchsorted(cutoffs[0], values)
    every_cutoff = np.unique(cutoffs)
    first_key = np.arange(len(cutoffs)) * (len(every_cutoff) + 1)
    keys = first_key[:, None] + np.searchsorted(every_cutoff, cutoffs)
    own_key = first_key[stratum] + np.searchsorted(every_cutoff, values)
    return np.searchsorted(keys.ravel(), own_key) - stratum * cutoffs.shape[1]
