"""Recognising, in a new holdout, the rows that a front was fitted, ordered or certified on."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from fairfront.core.columns import spelling
from fairfront.core.findings import Check, Finding, Statement, Statements, WayOut
from fairfront.core.types import Json
from fairfront.data.checks.fingerprints import fingerprints, in_steps
from fairfront.data.column_schema import CATEGORY, DATE, Column
from fairfront.data.datasets import LazyRows
from fairfront.data.rows import CodedRows, is_table, sample_rows
from fairfront.data.schema import Schema

_MARKS = 64
"""Rows of each role whose hashes are kept. They show an overlap of a fifth of that role."""
_LEAST_FOUND = 6
_MOST_ROWS = 20_000
"""Of a role, from which its marks are picked."""
_FALSE_ALARM = 1e-5
_STEPS = 1_000
"""To a column's standard deviation. They still tell rows apart, and a rounding to some decimals seldom crosses one."""
_YEAR = r"(?<!\d)(19|20)\d\d"
_TIMES_AS_NUMBERS = ((1990, 2100), (1990_00, 2100_00), (1990_00_00, 2100_00_00))
"""Years, months such as 202401, and days such as 20240131."""
_KEPT_BITS = np.uint64(2**40 - 1)


def marks_of(roles: Mapping[str, CodedRows], schema: Schema | None) -> list[Json]:
    """For each role, the hashes of a few rows that have no twin, and how often chance would give one a twin.

    Where some columns are times, a second set is made without them, for rows that come again in a later extract.
    """
    readings = [False, True] if schema and any(map(_is_time, _telling(schema))) else [False]
    return [
        {"role": role, "undated": undated} | _marks(_hashes(rows.sample(_MOST_ROWS), schema, undated))
        for role, rows in roles.items()
        for undated in readings
        if not isinstance(rows.X, LazyRows)
    ]


def _marks(hashes: np.ndarray) -> Json:
    counts = pd.Series(hashes).value_counts(sort=False)
    single = counts.index[counts == 1].to_numpy()
    # Good and Turing's estimate of the chance of a row that was met once, with one more pair for safety.
    chance = float(min(2 * (np.count_nonzero(counts == 2) + 1) / max(len(single), 1) / counts.sum(), 1))
    return {"hashes": np.sort(single)[:_MARKS], "chance": chance, "total": int(hashes.sum())}


def seen_before(
    marks: Sequence[Json], rows: CodedRows, schemas: Iterable[Schema | None], stated: Statements
) -> list[Finding]:
    """The question, if the rows are some role's, or hold more of its marks than chance twins explain.

    Args:
        schemas: Those of the front's models, one of which made the marks.
    """
    if Statement.UNSEEN_HOLDOUT in stated or isinstance(rows.X, LazyRows):
        return []
    distinct_schemas = {
        own and tuple((each.name, each.scale, *each.categories) for each in own.used): own for own in schemas
    }
    roles = []
    # Persons who return at a later time may well be unchanged in all else.
    readings = {own["undated"] for own in marks} - ({True} if Statement.SPLIT_BY_TIME in stated else set())
    for schema, undated in product(distinct_schemas.values(), sorted(readings)):
        hashes = _hashes(rows, schema, undated)
        roles += [own["role"] for own in marks if own["undated"] == undated and _is_among(own, hashes)]
    if not roles:
        return []
    text = (
        f"The new rows hold many of the front's {' and '.join(dict.fromkeys(roles))} rows, which can confirm nothing. "
        "Leave those out."
    )
    return [Finding(Check.SEEN_HOLDOUT, text, (WayOut.stating(Statement.UNSEEN_HOLDOUT, "If they are only alike"),))]


def _is_among(marks: Json, hashes: np.ndarray) -> bool:
    found = np.count_nonzero(np.isin(marks["hashes"], hashes))
    by_chance = 1 - (1 - marks["chance"]) ** len(hashes)
    is_shown = found >= _LEAST_FOUND and bdtrc(found - 1, len(marks["hashes"]), by_chance) < _FALSE_ALARM
    return bool(is_shown or marks["total"] == hashes[sample_rows(len(hashes), _MOST_ROWS)].sum())


def _telling(schema: Schema) -> list[Column]:
    """A column that had one value at fit, such as the date of an extract, tells no rows apart."""
    return [own for own in schema.used if own.gaps or len({*own.typical, *own.categories}) > 1]


def _is_time(column: Column) -> bool:
    if column.kind == CATEGORY:
        return all(re.search(_YEAR, str(value)) for value in column.categories)
    in_range = any(all(low <= value <= high for value in column.typical) for low, high in _TIMES_AS_NUMBERS)
    return column.kind == DATE or in_range


def _hashes(rows: CodedRows, schema: Schema | None, undated: bool) -> np.ndarray:
    """Of what a model reads, so that neither another column nor another spelling or type disguises a row."""
    X = rows.X
    columns = [own for own in _telling(schema) if not (undated and _is_time(own))] if schema else []
    if schema and columns and is_table(X):
        table = schema.table(X)
        X = pd.DataFrame({column.name: _as_read(column, table[column.name]) for column in columns})
    return (fingerprints(X) & _KEPT_BITS).astype(np.int64)


def _as_read(column: Column, values: pd.Series) -> np.ndarray:
    if column.kind != CATEGORY:
        return in_steps(column.numbers(values).to_numpy(float, na_value=np.nan), column.scale / _STEPS)
    # A value that is too rare to be listed reads as a missing one.
    of_category = pd.util.hash_array(np.array([spelling(value) for value in column.categories], dtype=object))
    return np.append(of_category & _KEPT_BITS, 0)[column.codes(values).clip(min=-1)]
