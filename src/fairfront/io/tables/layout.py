"""Telling a table's rows from what people put around them: titles, units, totals and remarks."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NoReturn, TypeAlias

import numpy as np
import pandas as pd

from fairfront.core.columns import spelling
from fairfront.errors import InputError
from fairfront.io.tables.numbers import NUMBER_GAPS, PATTERNS, readings
from fairfront.io.tables.source import Source

Row: TypeAlias = Sequence[object]
"""A row's cells: text, or a spreadsheet's typed values."""
ChunkReader: TypeAlias = Callable[[], Iterator[pd.DataFrame]]
"""Each call reads the rows below the header afresh, with their columns numbered from 0."""

EDGE_ROWS = 200
"""Headers and footers are looked for among this many rows at each end: far more than a person types."""
_ROWS_BELOW_UNITS = 5
"""A row of words is one of units if this many rows of numbers follow it."""
_REMARK_LINES = 3
"""A remark may run to this many further lines, so the rows just above one are no evidence of what data look like."""
_TOTAL_TOLERANCE = 1e-4
"""A total may differ from its column's sum by this share, as both are rounded."""

_BYTE_ORDER_MARK = "\ufeff"
_RULE = r"[-=+: ]*"
_SHORTEST_RULE = 3
"""Two dashes may still mark a missing value."""

# These match a cell's `spelling`.
_TOTAL = r"(grand |sub)?(totals?|sum|summe|gesamt|average|avg|mean|median|mittelwert|overall)\b:?"
_REMARK_MARK = r"[#*`(]|\w+: "
_REMARK = rf"(?:{_REMARK_MARK}|.*\S \S).*"
"""A remark starts with a mark or with a word and a colon, or else has several words."""


def count_expected(source: Source, row: Row) -> int:
    """How many of the expected column names the row holds."""
    expected = {spelling(name) for name in source.expected}
    return len(expected & {spelling(cell) for cell in row})


def find_header(source: Source, rows: Sequence[Row]) -> tuple[list[str], int]:
    """The columns' names, and how many rows come before the data.

    The header is the first row that holds the most expected names. Of such rows, one that is more than half full
    is preferred, as a title is not.
    """
    filled = [_filled_cells(row) for row in rows]
    if not any(filled):
        raise InputError(f"{source.path} is empty.")
    if source.columns:
        return _named_header(source.columns, rows, filled)
    widest = max(len(cells) for cells in filled)
    fits = [(count_expected(source, cells), len(cells) > widest / 2) for cells in filled]
    top = fits.index(max(fits))
    return [str(cell) for cell in rows[top]], top + 1


def _filled_cells(row: Row) -> list[str]:
    texts = (str(cell).strip() for cell in row)
    return [text for text in texts if text]


def _named_header(names: list[str], rows: Sequence[Row], filled: list[list[str]]) -> tuple[list[str], int]:
    """The names that the user gave, and the count of blank rows, titles and any header that repeats the names."""

    def is_title(cells: list[str]) -> bool:
        return len(cells) == 1 and len(names) > 2 and not _is_number(cells[0])

    top = next((place for place, cells in enumerate(filled) if cells and not is_title(cells)), 0)
    by_spelling = {spelling(name): name for name in names}
    if sorted(map(spelling, rows[top])) == sorted(by_spelling):  # the file has them in an order of its own
        return [by_spelling[spelling(cell)] for cell in rows[top]], top + 1
    repeated_names = sum(spelling(name) == spelling(cell) for name, cell in zip(names, rows[top]))
    is_header = repeated_names >= len(names) / 2
    return names, top + 1 if is_header else top


def data_rows(source: Source, header: list[str], read: ChunkReader) -> Iterator[pd.DataFrame]:
    """The chunks without lines of layout. The last rows are held back until it is known whether they are the end."""
    held = None
    for chunk in read():
        chunk = _without_repeated_headers(chunk, header)
        if held is None and _starts_with_rule(chunk):
            chunk = chunk.iloc[1:]
        if held is None and _starts_with_units(chunk, source.missing):
            source.notes.append(f"The row below the header of {source.path.name} holds units, and is left out.")
            chunk = chunk.iloc[1:]
        chunk = pd.concat([held, chunk], ignore_index=True)
        end = max(len(_without_blank_end(chunk)) - EDGE_ROWS, 0)
        yield chunk.iloc[:end]
        held = chunk.iloc[end:]
    if held is None:
        return
    body = _without_footer(source, held, read)
    left_out = len(held) - len(body)
    if left_out:
        why = "as --footer says of each file" if source.footer else "of totals, remarks or blanks"
        source.notes.append(f"Left out at the end of {source.path.name}: {left_out:,} rows {why}.")
    yield body


def _without_repeated_headers(chunk: pd.DataFrame, header: list[str]) -> pd.DataFrame:
    """Drop the headers that files which were joined end to end leave among the rows, with any title and rule."""
    first = header[0]
    places = np.flatnonzero(chunk[0].isin([first, f"{_BYTE_ORDER_MARK}{first}", f'{_BYTE_ORDER_MARK}"{first}"']))
    if not len(places) or len(header) <= 1:
        return chunk
    places = places[(chunk.iloc[places, 1:].fillna("").astype(object) == header[1:]).all(axis=1)]
    is_layout = np.zeros(len(chunk), dtype=bool)
    for place in places:
        top = place
        while top and len(header) > 2 and _is_title(chunk.iloc[top - 1]):
            top -= 1
        is_layout[top : place + 1 + _starts_with_rule(chunk.iloc[place + 1 :])] = True
    return chunk[~is_layout]


def _is_title(row: pd.Series) -> bool:
    """Whether it holds nothing but a remark in its first cell, or is the blank line beside one."""
    return bool(row.iloc[1:].isna().all() and (pd.isna(row.iloc[0]) or re.fullmatch(_REMARK, spelling(row.iloc[0]))))


def _starts_with_rule(chunk: pd.DataFrame) -> bool:
    """Whether the first row is the line that a database's client draws under a header. One dash alone marks a gap."""
    cells = [str(cell).strip() for cell in chunk.iloc[0].dropna()] if len(chunk) else []
    return all(re.fullmatch(_RULE, cell) for cell in cells) and any(len(cell) >= _SHORTEST_RULE for cell in cells)


def _without_blank_end(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows of bare separators at the end. One among the data is a person with every value missing."""
    if not len(rows) or rows.iloc[-1].notna().any():
        return rows
    last_filled = np.flatnonzero(rows.notna().any(axis=1)).max(initial=-1)
    return rows.iloc[: last_filled + 1]


def _is_number(cell: object) -> bool:
    text = spelling(cell)
    return any(re.fullmatch(pattern, text) for pattern in PATTERNS.values())


def _starts_with_units(chunk: pd.DataFrame, markers: Collection[str]) -> bool:
    """Whether the first row holds only words that stand above numbers, and that do not just mark gaps."""
    if len(chunk) <= _ROWS_BELOW_UNITS:
        return False
    cells = chunk.iloc[0].dropna().map(spelling)
    has_blanks = len(cells) < chunk.shape[1]
    gaps = NUMBER_GAPS - {"-"} if has_blanks else NUMBER_GAPS  # a dash among blanks means "no unit"
    if set(cells) <= gaps | set(map(spelling, markers)) or any(_is_number(cell) for cell in cells):
        return False
    below = chunk.iloc[1 : 1 + _ROWS_BELOW_UNITS][cells.index]
    return all(_is_number(cell) for cell in below.to_numpy().flat)


def _without_footer(source: Source, last_rows: pd.DataFrame, read: ChunkReader) -> pd.DataFrame:
    """Drop as many rows as the user says, or else those that cannot be data. Blank rows are not counted."""
    body = _without_blank_end(last_rows)
    if source.footer is not None:
        for _ in range(source.footer):
            body = _without_blank_end(body.iloc[:-1])
        return body
    while len(body) > 1 and _ends_in_footer(source, body, read):
        body = _without_blank_end(body.iloc[:-1])
    return body


def _ends_in_footer(source: Source, rows: pd.DataFrame, read: ChunkReader) -> bool:
    """Whether the last row cannot be data: it holds its columns' sums, or a lone remark unlike the cells above.

    A row that may or may not be data is refused.
    """
    cells = rows.iloc[-1].dropna()
    first = spelling(cells.iloc[0])
    others = cells.iloc[1:]
    above = rows[cells.index[0]].iloc[:-1].dropna().map(spelling).astype(object)

    if others.empty:
        may_be_remark = rows.shape[1] > 1 and re.fullmatch(f"{_REMARK}|{_TOTAL}", first) and not _is_number(first)
        if not may_be_remark:
            return False
        if _is_unlike_data(first, above):
            return True
        _ask_for_footer(source, cells)

    may_be_total = re.match(_TOTAL, first) and first not in set(above) and all(_is_number(cell) for cell in others)
    if not may_be_total:
        return False
    is_sum = _are_column_sums(others, read)
    if is_sum.all():
        return True
    if is_sum.any() or re.fullmatch(_TOTAL, first):
        _ask_for_footer(source, cells)
    return False  # a name that merely starts like a total


def _is_unlike_data(remark: str, above: pd.Series) -> bool:
    """Whether no cell above reads like a remark, and either this one is marked or they all hold digits."""
    data = above.iloc[: max(len(above) - _REMARK_LINES, 1)]
    if data.str.fullmatch(_REMARK).any():
        return False
    return bool(re.match(_REMARK_MARK, remark) or data.str.contains(r"\d").all())


def _are_column_sums(totals: pd.Series, read: ChunkReader) -> np.ndarray:
    """Whether each cell of the last row is the sum of its column, with either decimal mark. Shape (cells,)."""
    sums = np.zeros((len(totals), len(PATTERNS)))
    for chunk in read():
        sums += [np.nansum(readings(chunk[place]), axis=1) for place in totals.index]
    # With the last row itself counted in, a column's sum is twice its total.
    agrees = np.isclose(sums, 2 * readings(totals).T, rtol=_TOTAL_TOLERANCE) & (sums != 0)
    return agrees.any(axis=1)


def _ask_for_footer(source: Source, cells: pd.Series) -> NoReturn:
    raise InputError(
        f"The last row of {source.path} starts with {cells.iloc[0]!r}, and may or may not be data. "
        "Say how many rows at the end are not: --footer 0 or --footer 1."
    )
