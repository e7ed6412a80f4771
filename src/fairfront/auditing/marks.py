"""Checksums by which the same rows are recognised in two audits."""

import hashlib
from collections.abc import Sequence

import numpy as np

from fairfront.auditing.sums import GroupSums
from fairfront.core.outcomes import VALUES
from fairfront.core.rates import RATES
from fairfront.core.survey import Batch
from fairfront.core.types import Label

_SAMPLED_ROWS = 4_096
"""Two sets of rows all but never agree in so many, unless both are sorted."""
_RARE = 1e-7
"""Equal sums that chance gives more often than this show nothing. A year of nights has 66,000 pairs."""
_DIGITS = 10
"""Of a sum, which the order of adding leaves as they are."""


def marks_of(period: Label | None, batch: Batch, sums: Sequence[GroupSums]) -> set[int]:
    """One of the rows in their order, which no later label changes, and one of their sums, which no order changes."""
    own = sums[0]
    if not own.coverage.rows:
        return set()
    weights = own.moments.sums.ravel()
    level = own.measured[VALUES].scale.centre if VALUES in own.measured else 0.0
    of_sums = _checksum(period, [f"{number:.{_DIGITS}g}" for number in (*weights[weights > 1e-6], level)])
    of_decisions = (own.moments.rows @ RATES["selection_rate"].parts).round().tolist()
    if batch.weights.pool is not None:
        marks = {of_sums}
        return marks | {_checksum(period, of_decisions, level)} if _chance(np.ravel(of_decisions)) < _RARE else marks

    sample = batch.take(slice(None, None, len(batch) // _SAMPLED_ROWS + 1))
    columns = [sample.groups[0].pattern, sample.decisions, sample.values, sample.weights.weight]
    marks = {_checksum(period, of_decisions, [column.tobytes() for column in columns if column is not None])}
    if level or _chance(own.moments.rows[0, :-1].ravel()) < _RARE:
        marks.add(of_sums)
    return marks


def _chance(counts: np.ndarray) -> float:
    """About how often other rows of the same source would give these very counts."""
    varying = np.sort(counts[counts >= 1])[:-1]
    return float(np.exp(-np.log(2 * np.pi * varying).sum() / 2))


def _checksum(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:7])
