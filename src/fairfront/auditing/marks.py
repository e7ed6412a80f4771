"""Checksums by which the same rows are recognised in two audits. None is kept that other rows could well share."""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from fairfront.auditing.measurement import Measurement
from fairfront.auditing.sums import GroupSums
from fairfront.core.coding import joint_codes
from fairfront.core.outcomes import VALUES
from fairfront.core.rates import RATES
from fairfront.core.survey import Batch
from fairfront.core.types import Label

_SAMPLED_ROWS = 4_096
"""Two sets of rows all but never agree in so many, unless both are sorted."""
_RARE = 1e-7
"""A match that chance gives more often than this shows nothing. A year of nights has 66,000 pairs."""
_RARE_FOR_CELLS = 1e-5
"""An engine's rows have no order, so their sums are all there is to know them by."""
_RARE_FOR_TALLY = 1e-4
"""A tally is looked up only once for each addition."""
_TELLING_SCORES = 20
"""The mean of fewer scores may recur, as those of trees take few values."""
_DIGITS = 10
"""Of a sum, which the order of adding leaves as they are."""


def marks_of(periods: Sequence[Label], batch: Batch, sums: Sequence[GroupSums]) -> set[int]:
    """One of the rows in their order, which no later label changes, and one of their sums, which no order changes."""
    own = sums[0]
    if not own.coverage.rows:
        return set()
    rare = _RARE if batch.weights.pool is None else _RARE_FOR_CELLS
    level, weights, of_decisions = _level(own), own.moments.sums.ravel(), _decision_counts(own)
    marks = set()
    if level or _chance(own.moments.rows[0, :-1].ravel()) < rare:
        marks.add(_checksum(periods, _written([*weights[weights > 1e-6], level])))
    if batch.weights.pool is not None:
        return marks | {_checksum(periods, _written([*of_decisions, level]))} if _chance(of_decisions) < rare else marks

    sample = batch.take(slice(None, None, len(batch) // _SAMPLED_ROWS + 1))
    given = [sample.groups[0].pattern, sample.decisions, sample.values, sample.weights.weight]
    columns = [column for column in given if column is not None]
    if _chance_of_order(columns) < rare:
        marks.add(_checksum(periods, _written(of_decisions), [column.tobytes() for column in columns]))
    return marks


def tallies_of(audit: Measurement, times: int = 1) -> frozenset[int]:
    """For each period, a checksum of each group's decisions, which no label or weight changes.

    Args:
        times: They are those of the rows that would give this audit if each were there so many times.
    """
    tallies = set()
    periods: Mapping[Label, Measurement] = audit.periods or {"": audit}
    for name, period in periods.items():
        counts = _decision_counts(period.sums) / times
        level = 0.0 if period.has_decisions else _level(period.sums)
        if level or _chance(counts) < _RARE_FOR_TALLY:
            tallies.add(_checksum(name, _written([*counts.round(3), level])))
    return frozenset(tallies)


def _decision_counts(own: GroupSums) -> np.ndarray:
    selected, every = (own.moments.rows[0, :-1] @ RATES["selection_rate"].parts).T
    counts = np.append(selected, every - selected)
    return np.asarray(counts[counts > 1e-6])


def _level(own: GroupSums) -> float:
    return own.measured[VALUES].scale.centre if VALUES in own.measured and own.coverage.rows >= _TELLING_SCORES else 0.0


def _chance(counts: np.ndarray) -> float:
    """About how often other rows of the same source would give these very counts."""
    varying = np.sort(counts[counts >= 1])[:-1]
    return float(np.exp(-np.log(2 * np.pi * varying).sum() / 2))


def _chance_of_order(columns: Sequence[np.ndarray]) -> float:
    """About how often they would give these very rows, in this order."""
    counts = np.unique(joint_codes(list(map(pd.Series, columns))), return_counts=True)[1]
    return float(np.exp(counts @ np.log(counts / counts.sum())))


def _written(numbers: Sequence[float] | np.ndarray) -> list[str]:
    return [f"{number:.{_DIGITS}g}" for number in numbers]


def _checksum(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:7])
