"""Refusing every bad column at once, with advice that can be typed."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import pandas as pd

from fairfront.errors import InputError

_MOST_MARKERS = 3
"""A publisher has a few marks for a missing value. More different strays than this are something else."""


class Faults:
    """The refusals that are held back until every column has been looked at."""

    def __init__(self) -> None:
        self._by_column: dict[object, str] = {}

    def __bool__(self) -> bool:
        return bool(self._by_column)

    @contextmanager
    def of(self, column: object) -> Iterator[None]:
        """Hold back what the block refuses. Only a column's first fault is kept."""
        try:
            yield
        except InputError as error:
            self._by_column.setdefault(column, str(error))

    def refuse(self) -> None:
        if self:
            raise InputError("\n".join(dict.fromkeys(self._by_column.values())))


def option(name: str, value: object) -> str:
    """An option as it is typed in a shell."""
    joint = "=" if str(value).startswith("-") else " "
    return f"--{name}{joint}{shlex.quote(str(value))}"


def missing_advice(column: pd.Series, strays: pd.Series) -> str:
    """How to state that some distinct cells are gaps. A word may mean something in other columns, and ** does not."""
    if len(strays) > 1 and len(strays) == column.nunique():
        return "No other cell of the column is one either."
    if len(strays) > _MOST_MARKERS:
        return f"The column has {len(strays):,} different cells of this kind, which must be mended in the file."
    markers = [cell.strip() for cell in strays.index]
    values = [f"{column.name}={marker}" if re.search(r"[\w=]", marker) else marker for marker in markers]
    subject = "it marks" if len(markers) == 1 else f"it and {' and '.join(map(repr, markers[1:]))} mark"
    return f"If {subject} a missing value, pass {' '.join(option('missing', value) for value in values)}."


def refuse_cells(column: pd.Series, cells: pd.Series, why: str) -> NoReturn:
    """Raise an error that names the first of some distinct `cells`, and its row."""
    row = column.isin(cells.index[:1]).idxmax() + 1
    raise InputError(f"In the column {column.name!r}, row {row:,} of the data has {cells.index[0]!r}, which {why}")
