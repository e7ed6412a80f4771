"""Recognising, in a new holdout, the rows that a front was fitted, ordered or certified on."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from fairfront.core.findings import Check, Finding, Statement, Statements, WayOut
from fairfront.core.types import Json
from fairfront.data.checks.fingerprints import fingerprints
from fairfront.data.datasets import LazyRows
from fairfront.data.rows import CodedRows

_MARKS = 64
"""Rows of each role whose hashes are kept. They show an overlap of a fifth of that role."""
_LEAST_FOUND = 6
_MOST_ROWS = 20_000
"""Of a role, from which its marks are picked."""
_FALSE_ALARM = 1e-5
_KEPT_BITS = np.uint64(2**40 - 1)


def marks_of(roles: Mapping[str, CodedRows]) -> list[Json]:
    """For each role, the hashes of a few rows that have no twin, and how often chance would give one a twin."""
    marks = []
    for role, rows in roles.items():
        if isinstance(rows.X, LazyRows):
            continue
        counts = pd.Series(_hashes(rows.sample(_MOST_ROWS))).value_counts(sort=False)
        single = counts.index[counts == 1].to_numpy()
        # Good and Turing's estimate of the chance of a row that was met once, with one more pair for safety.
        chance = 2 * (np.count_nonzero(counts == 2) + 1) / max(len(single), 1) / counts.sum()
        marks.append({"role": role, "hashes": np.sort(single)[:_MARKS], "chance": float(min(chance, 1))})
    return marks


def seen_before(marks: Sequence[Json], rows: CodedRows, stated: Statements) -> list[Finding]:
    """The question, if the rows hold more of some role's marks than chance twins explain."""
    if Statement.UNSEEN_HOLDOUT in stated:
        return []
    hashes, roles = _hashes(rows), []
    for own in marks:
        found = np.count_nonzero(np.isin(own["hashes"], hashes))
        by_chance = 1 - (1 - own["chance"]) ** len(rows)
        if found >= _LEAST_FOUND and bdtrc(found - 1, len(own["hashes"]), by_chance) < _FALSE_ALARM:
            roles.append(own["role"])
    if not roles:
        return []
    text = (
        f"The new rows hold many of the front's {' and '.join(dict.fromkeys(roles))} rows, which can confirm nothing. "
        "Leave those out."
    )
    return [Finding(Check.SEEN_HOLDOUT, text, (WayOut.stating(Statement.UNSEEN_HOLDOUT, "If they are only alike"),))]


def _hashes(rows: CodedRows) -> np.ndarray:
    return (fingerprints(rows.X) & _KEPT_BITS).astype(np.int64)
