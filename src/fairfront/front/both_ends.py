"""Testing a front from both ends, for a holdout so small that the fairest model often seems to overshoot.

"A is too far above B" and "B is too far above A" are two claims. Along a front the first gets less likely and the
second more, so validation rows sort the claims into those two kinds. Each kind is tested in its own fixed order, from
the end where it is least likely up to the first failure, with its own share of the error rate. A point must clear
both. A wrong pick needs one of the two sequences to pass its first truly unfair point, and their shares sum to the
whole.
"""

from dataclasses import replace
from itertools import takewhile

import numpy as np

from fairfront.auditing.limit import Limit, worst_excess

OVERSHOOT_SHARE = 0.2
"""Of the error rate. The best point lies at the other kind's limit, so that kind gets most."""
CLEAR_REVERSE = 0.5
"""A claim is of overshooting if its pair lies the other way round by this share of the tolerance at the start."""
PAST_PARITY = 0.3
"""Some point must overshoot by this share of the tolerance, or there is no other end to start from."""
NARROW, WIDE = 1.9, 0.8
"""The two margins together, in tolerances. Past the first no point fits between them, and under the second the
fairest point seldom overshoots: one sequence is then the stronger test."""

Limits = dict[int, list[Limit]]


def from_both_ends(
    validation: Limits, holdout: Limits, fairest: int, widest: int, size: float, alpha: float
) -> tuple[set[int], set[int]] | None:
    """The points that pass, and those that were tested; or None where one sequence is better.

    That choice reads only the validation rows, and the holdout's `size` as a multiple of theirs.
    """
    reverse = [limit.pairs(None) < limit.parity - CLEAR_REVERSE * limit.width for limit in validation[widest]]
    forward = [limit.compared & ~mask for limit, mask in zip(validation[widest], reverse)]
    kinds = [(forward, alpha * (1 - OVERSHOOT_SHARE)), (reverse, alpha * OVERSHOOT_SHARE)]
    expected = [replace(limit, rates=limit.rates.scaled(size)) for limit in validation[fairest]]
    if not all(_only(expected, masks) for masks, _ in kinds):
        return None
    if max(worst_excess(_only(limits, reverse)) for limits in validation.values()) < PAST_PARITY - 1:
        return None
    margins = sum(worst_excess(_only(expected, m), share) - worst_excess(_only(expected, m)) for m, share in kinds)
    if not WIDE < margins < NARROW:
        return None
    passed, tested = set(validation), set[int]()
    for masks, share in kinds:
        order = sorted(validation, key=lambda place: worst_excess(_only(validation[place], masks)))
        cleared = list(takewhile(lambda place: worst_excess(_only(holdout[place], masks), share) <= 0, order))  # noqa: B023
        passed, tested = passed & set(cleared), tested | set(order[len(cleared) :][:1])
    return passed, tested | passed


def _only(limits: list[Limit], masks: list[np.ndarray]) -> list[Limit]:
    return [replace(limit, only=mask) for limit, mask in zip(limits, masks) if mask.any()]
