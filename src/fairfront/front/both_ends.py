"""Testing a front from both ends, for a holdout so small that the fairest model often seems to overshoot.

"A is too far above B" and "B is too far above A" are two claims. Along a front the first gets less likely and the
second more, so validation rows sort the claims into those two kinds. Each kind is tested in its own fixed order, from
the end where it is least likely up to the first failure, with its own share of the error rate. A point must clear
both. A wrong pick needs one of the two sequences to pass its first truly unfair point, and their shares sum to the
whole.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairfront.auditing.limit import Limit, all_met, worst_excess

OVERSHOOT_SHARE = 0.2
"""Of the error rate. The best point lies at the other kind's limit, so that kind gets most."""
CLEAR_REVERSE = 0.5
"""A claim is of overshooting if its pair lies the other way round by this share of the tolerance at the start."""
REVERSED_BY_CHANCE = 0.1
"""And if a bound at this error rate shows it. A claim that noise has sorted wrongly stops its sequence at the start."""
PAST_PARITY = 0.3
"""Some point must overshoot by this share of the tolerance, or there is no other end to start from."""
NARROW, WIDE = 1.9, 0.8
"""The two margins together, in tolerances. Past the first no point fits between them, and under the second the
fairest point seldom overshoots: one sequence is then the stronger test."""


class Testing(NamedTuple):
    """Points, by their positions."""

    passed: set[int]
    tested: set[int]
    both_ends: bool = False
    one_way: Collection[int] = ()
    """Those that cleared one sequence, and that the other did not reach."""


class _Claims(NamedTuple):
    """One kind of claim: a mask of pairs for each limit, and the kind's error rate."""

    masks: list[np.ndarray]
    alpha: float

    def of(self, limits: list[Limit]) -> list[Limit]:
        """The limits, each testing only these claims."""
        masked = zip(limits, self.masks)
        return [limit.testing(replace(limit.tested, only=mask)) for limit, mask in masked if mask.any()]


def from_both_ends(
    validation: Mapping[int, list[Limit]],
    holdout: Mapping[int, list[Limit]],
    fairest: int,
    widest: int,
    size: float,
    alpha: float,
) -> Testing | None:
    """The outcome of the test, or None where one sequence is better.

    That choice reads only the validation rows, and the holdout's `size` as a multiple of theirs.
    """
    masks = [_overshooting(limit) for limit in validation[widest]]
    overshoot = _Claims(masks, alpha * OVERSHOOT_SHARE)
    kinds = [_Claims([~mask for mask in masks], alpha * (1 - OVERSHOOT_SHARE)), overshoot]
    expected = [limit.with_more_rows(size) for limit in validation[fairest]]
    if not all(claims.of(expected) for claims in kinds):
        return None
    if max(worst_excess(overshoot.of(limits)) for limits in validation.values()) < PAST_PARITY - 1:
        return None
    margins = sum(worst_excess(each.of(expected), each.alpha) - worst_excess(each.of(expected)) for each in kinds)
    if not WIDE < margins < NARROW:
        return None

    passed, failed, reached = set(validation), set(), set()
    for claims in kinds:
        excess = {place: worst_excess(claims.of(limits)) for place, limits in validation.items()}
        cleared = set()
        for place in sorted(excess, key=excess.__getitem__):
            if not all_met(claims.of(holdout[place]), claims.alpha):
                failed.add(place)
                break
            cleared.add(place)
        passed &= cleared
        reached |= cleared
    return Testing(passed, passed | failed, both_ends=True, one_way=reached - passed - failed)


def _overshooting(limit: Limit) -> np.ndarray:
    """The pairs that lie clearly the other way round in the least fair model."""
    # A level has no other way round. And each model has its own cut-offs, so none can be followed along the front.
    if limit.measure.is_level or not limit.kind.fixed_lines:
        return np.zeros((1, 1, 1), dtype=bool)
    parity = limit.contrast.parity
    is_reversed = limit.tested.each_pair() < parity - CLEAR_REVERSE * limit.width
    return is_reversed & (limit.tested.each_pair(REVERSED_BY_CHANCE) < parity)
