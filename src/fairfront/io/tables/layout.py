"""What people put around a table's data: titles, repeated names, units and footers."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pandas as pd

from fairfront.errors import InputError
from fairfront.io.tables.source import Source
from fairfront.io.tables.spelling import spelling

HEAD_ROWS = 200
"""The header is looked for among this many rows."""
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum)\b.{0,20}", re.I)
_REMARK = re.compile(r"`+|.*\w:? \w+ \w.*|\w+: .*")


def named(source: Source, row: list[Any]) -> int:
    """How many of the expected names the row holds."""
    return len(source.expected & set(map(spelling, row)))


def find_header(source: Source, rows: list[list[Any]]) -> tuple[list[str], int]:
    """The names, and how many rows come before the data."""
    filled = [sum(bool(str(cell).strip()) for cell in row) for row in rows]
    if not any(filled):
        raise InputError(f"{source.path} is empty.")
    full = [place for place, count in enumerate(filled) if count > max(filled) / 2]
    if names := source.options.columns:
        first = rows[full[0]]
        if not max(filled) <= len(names) <= len(first):
            raise InputError(
                f"--columns gives {len(names)} names, and {source.path} has {max(len(first), *filled)} columns."
            )
        return names, full[0] + (named(source, first) > 0)
    fits = [(named(source, row), count) for row, count in zip(rows, filled)]
    top = fits.index(max(fits)) if max(fits)[0] else full[0]
    return [str(cell) for cell in rows[top]], top + 1


def data_rows(source: Source, tables: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Leave out blank rows, units below the header, and totals or a remark at the end."""
    last = None
    for table in tables:
        unsure = table[table.iloc[:, 0].isna()]
        table = table.drop(unsure.index[unsure.isna().all(axis=1)]) if len(unsure) else table
        if last is None and _is_units(table):
            source.notes.append(f"The row below the header of {source.path.name} holds units, and is left out.")
            table = table.iloc[1:]
        if len(table):
            if last is not None:
                yield last
            last = table
    if last is not None:
        while len(last) > 1 and _is_footer(last.iloc[-1]):
            source.notes.append(f"A last row of {source.path.name}, {last.iloc[-1].dropna().iloc[0]!r}, is left out.")
            last = last.iloc[:-1]
        yield last


def unique_names(header: list[str]) -> tuple[list[str], list[str]]:
    """Names that are neither blank nor repeated, and the ones that were repeated."""
    names = [name.strip() or f"column {place}" for place, name in enumerate(header, start=1)]
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return unique, [name for name, count in seen.items() if count > 1]


def _is_units(table: pd.DataFrame) -> bool:
    """Whether the first row holds nothing but words that stand above columns of numbers."""
    if len(table) < 6:
        return False
    cells = table.iloc[0].dropna()
    below = table.iloc[1:6][cells.index].astype(str)
    has_digit = re.compile(r"\d").search
    return not any(has_digit(str(cell)) for cell in cells) and all(
        has_digit(str(cell)) for cell in below.to_numpy().flat
    )


def _is_footer(row: pd.Series) -> bool:
    """Whether the row holds totals, or a remark that stands alone in its first cell."""
    cells = row.dropna()
    text = str(cells.iloc[0]).strip()
    alone = len(cells) == 1 and len(row) > 2 and pd.notna(row.iloc[0])
    return bool((len(cells) < len(row) and _TOTAL.fullmatch(text)) or (alone and _REMARK.fullmatch(text)))
