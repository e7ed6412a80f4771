"""The exact weighted median, in memory that does not grow with the rows."""

from collections.abc import Callable, Iterator

import numpy as np

_DIGIT_BITS = 16
"""A median is found this many bits at a time, in four passes."""


def weighted_median(scored: Callable[[], Iterator[tuple[np.ndarray, np.ndarray]]]) -> float:
    """It is midway between two middle scores. Each call of `scored` gives every chunk's scores and weights afresh."""
    prefix, wanted, half = 0, 0.0, 0.0
    for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):
        by_digit = np.zeros(2**_DIGIT_BITS)
        for scores, weights in scored():
            digits = _sortable_bits(scores) >> np.uint64(shift)
            near = digits >> np.uint64(_DIGIT_BITS) == prefix
            by_digit += np.bincount(digits[near].astype(np.uint16), weights[near], len(by_digit))
        through = np.cumsum(by_digit)
        if not through[-1]:
            return np.nan
        if not half:
            half = through[-1] / 2
            wanted = half * (1 - 1e-12)  # so that the order of adding the weights does not matter
        digit = int(np.searchsorted(through, wanted))
        wanted -= through[digit] - by_digit[digit]
        prefix = prefix << _DIGIT_BITS | digit
    lower = max(scores[_sortable_bits(scores) <= prefix].max(initial=-np.inf) for scores, _ in scored())
    if by_digit[digit] - wanted > 2e-12 * half:  # more than half of the weight lies at or below it
        return float(lower)
    return float(lower + min(scores[scores > lower].min(initial=np.inf) for scores, _ in scored())) / 2


def _sortable_bits(numbers: np.ndarray) -> np.ndarray:
    """Unsigned integers that are in the same order as these floats."""
    bits = numbers.view(np.int64)
    return (bits ^ (bits >> 63 | np.int64(-(2**63)))).view(np.uint64)
