"""Telling a table's rows from what people put around them: titles, units, totals and remarks."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairfront.core.columns import spelling
from fairfront.errors import InputError
from fairfront.io.tables.numbers import MISSING, PATTERNS, readings
from fairfront.io.tables.source import Source

EDGE_ROWS = 200
"""Headers and footers are looked for among this many rows at each end: far more than a person types."""
_TOTAL = r"(grand |sub)?(totals?|sum|summe|gesamt)\b:?"
_MARKED = r"[#*`(]|\w+: "
_REMARK = rf"(?:{_MARKED}|.*\S \S).*"


def named(source: Source, row: Sequence[Any]) -> int:
    """How many of the expected names the row holds."""
    return len({spelling(name) for name in source.expected} & set(map(spelling, row)))


def find_header(source: Source, rows: Sequence[Sequence[Any]]) -> tuple[list[str], int]:
    """The names, and how many rows come before the data."""
    filled = [[text for cell in row if (text := str(cell).strip())] for row in rows]
    if not any(filled):
        raise InputError(f"{source.path} is empty.")
    if names := source.columns:
        titles = [len(cells) == 1 and len(names) > 2 and not _is_number(cells[0]) for cells in filled]
        top = next((place for place, cells in enumerate(filled) if cells and not titles[place]), 0)
        repeated = sum(spelling(name) == spelling(cell) for name, cell in zip(names, rows[top]))
        return names, top + (repeated >= len(names) / 2)
    widest = max(map(len, filled))
    fits = [(named(source, cells), len(cells) > widest / 2) for cells in filled]
    top = fits.index(max(fits))
    return [str(cell) for cell in rows[top]], top + 1


def data_rows(source: Source, header: list[str], read: Callable[[], Iterator[pd.DataFrame]]) -> Iterator[pd.DataFrame]:
    """The chunks without lines of layout. The last rows are held back until it is known whether they are the end."""
    held = None
    for chunk in read():
        if len(again := chunk[chunk[0].isin(header[:1])]) and len(header) > 1:  # files were joined end to end
            chunk = chunk.drop(again.index[(again.fillna("").astype(object) == header).all(axis=1)])
        if held is None and _is_units(chunk):
            source.notes.append(f"The row below the header of {source.path.name} holds units, and is left out.")
            chunk = chunk.iloc[1:]
        chunk = pd.concat([held, chunk], ignore_index=True)
        end = max(len(_trimmed(chunk)) - EDGE_ROWS, 0)
        yield chunk.iloc[:end]
        held = chunk.iloc[end:]
    if held is None:
        return
    body = _trimmed(held)
    for _ in range(source.footer or 0):
        body = _trimmed(body.iloc[:-1])
    while source.footer is None and len(body) > 1 and _ends_in_footer(source, body, read):
        body = _trimmed(body.iloc[:-1])
    if left := len(held) - len(body):
        source.notes.append(f"Left out at the end of {source.path.name}: {left:,} rows of totals, remarks or blanks.")
    yield body


def _trimmed(rows: pd.DataFrame) -> pd.DataFrame:
    """Without the rows of bare separators at the end. One among the data is a person with every value missing."""
    if not len(rows) or rows.iloc[-1].notna().any():
        return rows
    return rows.iloc[: np.flatnonzero(rows.notna().any(axis=1)).max(initial=-1) + 1]


def _is_number(cell: Any) -> bool:
    return any(re.fullmatch(pattern, spelling(cell)) for pattern in PATTERNS.values())


def _is_units(chunk: pd.DataFrame) -> bool:
    """Whether the first row holds only words that stand above numbers, and that do not just mark gaps."""
    cells = chunk.iloc[0].dropna().map(spelling) if len(chunk) > 5 else pd.Series()
    gaps = MISSING - {"-"} if len(cells) < chunk.shape[1] else MISSING  # a dash among blanks means "no unit"
    below = chunk.iloc[1:6][cells.index].to_numpy().flat
    return not set(cells) <= gaps and not any(map(_is_number, cells)) and all(map(_is_number, below))


def _ends_in_footer(source: Source, rows: pd.DataFrame, read: Callable[[], Iterator[pd.DataFrame]]) -> bool:
    """Whether the last row cannot be data: it holds its columns' sums, or a lone remark unlike the cells above."""
    cells = rows.iloc[-1].dropna()
    first, others = spelling(cells.iloc[0]), cells.iloc[1:]
    above = rows[cells.index[0]].iloc[:-1].dropna().map(spelling).astype(object)
    if others.empty and rows.shape[1] > 1 and re.fullmatch(f"{_REMARK}|{_TOTAL}", first) and not _is_number(first):
        body = above.iloc[: max(len(above) - 3, 1)]  # a remark may run to a few lines
        if not body.str.fullmatch(_REMARK).any() and (re.match(_MARKED, first) or body.str.contains(r"\d").all()):
            return True
    elif re.match(_TOTAL, first) and first not in set(above) and len(others) and all(map(_is_number, others)):
        # With the row itself counted in, a column's sum is twice its total.
        sums = sum(np.array([np.nansum(readings(chunk[c]), axis=1) for c in others.index]) for chunk in read())
        agree = (np.isclose(sums, 2 * readings(others).T, rtol=1e-4) & (sums != 0)).any(axis=1)
        if agree.all() or not (agree.any() or re.fullmatch(_TOTAL, first)):
            return bool(agree.all())
    else:
        return False
    raise InputError(
        f"The last row of {source.path} starts with {cells.iloc[0]!r}, and may or may not be data. "
        "Say how many rows at the end are not: --footer 0 or --footer 1."
    )
