"""A test for a breach that may be repeated after every period.

Three tests share the chance of ever raising a false alarm. Two are the usual test, of each period alone and of all the
rows together, with an error rate that is spent a little in each period. The third gathers evidence over runs of them.

For that one, `z` is a pair's excess over the tolerance in one period, in standard errors. While the tolerance holds,
`exp(drift * z - drift ** 2 / 2)` has a mean of at most 1 for any positive drift. Its product since some start is then a
supermartingale, and so is any mixture of such products over starts and drifts. By Ville's inequality, the mixture ever
reaches `1 / alpha` with a chance of at most `alpha`.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import logsumexp, ndtri

from fairfront.auditing.limit import Limit
from fairfront.core.moments import Moments
from fairfront.core.pairs import Measure, PairBlock

_RUN_SHARE = 0.8
"""Of the error rate. A slight, lasting breach shows only in a run, whereas a gross one needs little of it."""
_ALONE_SHARE = _TOGETHER_SHARE = (1 - _RUN_SHARE) / 2
_HALF_LIFE = 12
"""The tests of single periods spend half of their share in so many periods: a year of months."""
_START_HALF_LIFE = 2
"""Half of the runs' weight is on so many first starts, since most unfair models are so from their release."""
_FOR_LEADER = 0.95
"""Two groups can be unfair either way. A new run gives this much of its weight to the way that they have leant."""
_DRIFT_SPREAD = 1.3
"""Of the half-normal prior on the drift, which suits excesses of about half a standard error to three."""
_DRIFTS = _DRIFT_SPREAD * ndtri(0.5 + (np.arange(12) + 0.5) / 24)
_FOLLOWED_SHARES = np.arange(0.05, 1, 0.1)
"""Each period has its own cut-offs, so a run follows those that have these shares of all its rows above them."""


def _spent(place: int, half_life: int) -> float:
    """Weights for the places from 0, which sum to 1."""
    return half_life / ((place + half_life) * (place + half_life + 1))


def share_of_period(place: int) -> float:
    """The share of the error rate for the test of the period at this place alone."""
    return _ALONE_SHARE * _spent(place, _HALF_LIFE)


def share_of_whole(periods: int) -> float:
    """The share of the error rate for the test of all the rows, when there are so many periods."""
    return _TOGETHER_SHARE * _spent(periods - 1, _HALF_LIFE)


def persistence(whole: Moments, periods: Sequence[Moments]) -> np.ndarray:
    """For each group, in how many periods a typical row's cluster is. Without clusters, it is 1.

    If a cluster's outcomes were alike in all its periods, the variance of a run would be larger by this factor.
    """
    groups = len(whole.partition.groups)
    if whole.clustered is None:
        return np.ones(groups)

    def squared_sizes(moments: Moments) -> np.ndarray:
        return np.zeros(groups) if moments.clustered is None else moments.clustered[0, :groups].sum(axis=(1, 2))

    apart = np.sum([squared_sizes(period) for period in periods], axis=0)
    return np.maximum(squared_sizes(whole) / np.where(apart > 0, apart, np.inf), 1)


def first_run(limits: Sequence[Limit], persisting: np.ndarray, alpha: float) -> int | None:
    """The place of the first period at which a run of periods shows a breach. `limits` has one for each period."""
    pairs, family = limits[0].tested.pairs, limits[0].family
    lines = [_followed_lines(limit) for limit in limits]
    needed = np.log(family * len(lines[0]) * pairs.unordered / (alpha * _RUN_SHARE))
    shown = np.zeros(len(limits), dtype=bool)
    for block in pairs.blocks():
        shown |= np.fromiter(_evidence(limits, lines, block, persisting), float) >= needed
    return int(shown.argmax()) if shown.any() else None


def _followed_lines(limit: Limit) -> np.ndarray:
    rates = limit.tested.rates.value
    if limit.kind.fixed_lines:
        return np.arange(len(rates))
    return np.abs(np.nan_to_num(rates[:, -1:]) - _FOLLOWED_SHARES).argmin(axis=0)


def _evidence(
    limits: Sequence[Limit], lines: Sequence[np.ndarray], block: PairBlock, persisting: np.ndarray
) -> Iterator[float]:
    """After each period, the logarithm of the mixture for the pair that has the largest."""
    discount = np.sqrt(np.maximum(persisting[block.first], persisting[block.second]))
    by_drift = np.full((len(lines[0]), len(block.first), len(_DRIFTS)), -np.inf)
    has_both_orders = limits[0].tested.pairs.has_both_orders
    lead = np.zeros(by_drift.shape[:2])
    for place, (limit, own_lines) in enumerate(zip(limits, lines)):
        assert limit.tolerance is not None
        z = limit.tested.standardised_excess(limit.tolerance, own_lines, block) / discount
        start = np.full(lead.shape, _spent(place, _START_HALF_LIFE))
        if has_both_orders:
            start *= 0.5 + (_FOR_LEADER - 0.5) * np.sign(lead)
            rates = limit.tested.rates.value[own_lines]
            difference = np.nan_to_num(rates[:, block.first] - rates[:, block.second])
            lead += difference if limit.measure is Measure.GAP else -difference
        gains = np.nan_to_num(_DRIFTS * z[..., None] - _DRIFTS**2 / 2)  # a pair with no rows gains and loses nothing
        by_drift = np.logaddexp(by_drift, np.log(start)[..., None]) + gains
        yield float(logsumexp(by_drift, axis=-1).max(initial=-np.inf) - np.log(len(_DRIFTS)))
