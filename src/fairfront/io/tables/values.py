"""Reading cells as the kind of value that their column holds. What could be read two ways is refused."""

import shlex
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa

from fairfront.core.columns import spelling
from fairfront.data.schema import CATEGORY, DATE, MOST_CATEGORIES, NUMBER
from fairfront.errors import InputError, listing
from fairfront.io.tables.dates import DATE_PATTERN, read_dates
from fairfront.io.tables.numbers import CELLS, PATTERNS, bare_numbers, readings, tidied, typed
from fairfront.io.tables.spelling import LABEL_GAPS, Spellings

TEXT, LABEL, GROUP = "text", "label", "group"
"""Text is left as it is. Labels and groups are numbers if every cell is one, and otherwise words."""
SAMPLE_ROWS = 5_000
"""Enough rows to tell codes, which repeat, from measurements, and to see how numbers are written."""


@dataclass
class Interpreter:
    """Reads the columns of one file, or of several that belong together, chunk after chunk."""

    kinds: dict[Any, str] = field(default_factory=dict)
    """What some columns must be. The first chunk decides the others."""
    separator: str = ""
    decimal: str | None = None
    day_first: bool | None = None
    last_year: int | None = None
    merge: str = "words"
    find_codes: bool = True
    """Whether numbers may turn out to be codes. A model that does not know them as words reads them as numbers."""
    spellings: dict[Any, Spellings] = field(default_factory=dict)

    def __call__(self, table: pd.DataFrame) -> pd.DataFrame:
        columns = {name: _cells_or_values(column, self.kinds.get(name)) for name, column in table.items()}
        cells = {name: c for name, c in columns.items() if c.dtype == CELLS and self.kinds.get(name) != TEXT}
        self.decimal = self.decimal or _decimal_shown([c for n, c in cells.items() if self.kinds.get(n) != CATEGORY])
        for name, column in cells.items():
            kind = self._kind(column, may_be_numbers=not isinstance(table[name].dtype, pd.ArrowDtype))
            self.kinds.setdefault(name, kind)
            columns[name] = {NUMBER: self._numbers, DATE: self._dates, CATEGORY: self._words}[kind](column)
        return pd.DataFrame(columns, table.index, copy=False)

    def notes(self) -> list[str]:
        """They give no values, since a saved front keeps them."""
        how = "differ from another only in case, spaces or a final full stop, and are read as one value with it"
        return [f"In {name!r}, {n:,} cells {how}." for name, s in self.spellings.items() if (n := s.respelt[name])]

    def _kind(self, column: pd.Series, may_be_numbers: bool) -> str:
        if (role := self.kinds.get(column.name)) in (NUMBER, DATE, CATEGORY):
            return role
        cells = _distinct(sample := _sample(column))
        if role or not (measured := len(cells) > len(sample) / 2):  # values that repeat are quick to list in full
            cells = _distinct(column)
            measured = role is None and len(cells) > MOST_CATEGORIES
        # One stray in twenty is a mistake to report. More are a sign of codes, as are three among values that repeat.
        strays = 0 if role else min(len(cells) // 20, len(cells) if measured else 2)
        if role is None and len(cells) and (~cells.str.fullmatch(DATE_PATTERN)).sum() <= strays:
            return DATE
        numbers = min(readings(cells), key=lambda reading: np.isnan(reading).sum())
        if not (may_be_numbers or role == LABEL) or np.isnan(numbers).sum() > strays:
            return CATEGORY
        if role == LABEL or measured or not (role or self.find_codes):
            return NUMBER
        merged = cells[pd.Index(numbers).duplicated() & ~cells.duplicated()]
        if cells.str.fullmatch(r"0\d+|\d{16,}").any() or (role and len(merged)):  # a float holds 15 digits
            return CATEGORY
        if len(merged) and not np.isnan(numbers).any():
            name = shlex.quote(str(column.name))
            _refuse(column, merged, f"is also written another way. Pass --numeric {name} or --categorical {name}")
        return NUMBER

    def _words(self, column: pd.Series) -> pd.Series:
        role = self.kinds[column.name]
        default = Spellings("all", gaps=LABEL_GAPS) if role == LABEL else Spellings(self.merge)
        words = (spellings := self.spellings.setdefault(column.name, default))(column)
        names = pd.Series(list(spellings.names.values()) if role == GROUP else [], dtype=object)
        if len(alike := names[names.map(spelling).duplicated(keep=False)]):
            raise InputError(
                f"The column {column.name!r} holds {listing(alike)}. Pass --merge-spellings if spelling does not "
                f"tell groups apart, or --categorical {shlex.quote(str(column.name))} if it does."
            )
        return words

    def _numbers(self, column: pd.Series) -> pd.Series:
        numbers = bare_numbers(column)
        if numbers is None or (self.decimal != "." and column.str.contains(".", regex=False).any()):
            both = readings(cells := _distinct(column))
            strays = np.isnan(both)
            if strays.any(axis=1).all():
                stray, name = cells[min(strays, key=sum)], shlex.quote(str(column.name))
                _refuse(column, stray, f"is not a number. Mend it; or, for codes, fit with --categorical {name}")
            # Where commas separate the cells, they are not the decimal mark.
            if not (strays.any() or self.decimal or self.separator == ",") and (differ := both[0] != both[1]).any():
                _refuse(column, cells[differ], "may be a decimal or in thousands. Pass --decimal '.' or --decimal ','")
            reading = both[strays.any(axis=1).argmin() if strays.any() else int(self.decimal == ",")]
            numbers = pd.Series(reading, cells.index).reindex(column).to_numpy()
            if len(cells) and cells.isin(["true", "false"]).all():
                return pd.Series(numbers, column.index).astype("boolean" if np.isnan(numbers).any() else bool)
        whole = (numbers == numbers.round()).all() and (np.abs(numbers) < 2**53).all()
        return pd.Series(numbers.astype(np.int64) if whole else numbers, column.index, copy=False)

    def _dates(self, column: pd.Series) -> pd.Series:
        cells = _distinct(column)
        both = [read_dates(cells, day_first, self.last_year) for day_first in (False, True)]
        if all(unread := [dates.isna().any() for dates in both]):
            advice = "Write it as 2024-01-31; or, for a two-digit year, pass --last-year YEAR"
            _refuse(column, cells[min((dates.isna() for dates in both), key=sum)], f"is no clear date. {advice}")
        if any(unread):  # the column shows its order, and that of the columns that do not
            self.day_first = bool(unread[0]) if self.day_first is None else self.day_first
        elif self.day_first is None and (differ := both[0] != both[1]).any():
            _refuse(column, cells[differ], "may be read two ways. Pass --day-first or --month-first")
        return both[bool(unread[0] if any(unread) else self.day_first)].reindex(column).set_axis(column.index)


def holds_dates(column: pd.Series) -> bool:
    values = _cells_or_values(column, None)
    return Interpreter()._kind(values, False) == DATE if values.dtype == CELLS else values.dtype.kind == "M"


def _cells_or_values(column: pd.Series, kind: str | None) -> pd.Series:
    """A typed column as pandas would read it; or as text cells if it holds words, or is wanted as another kind."""
    if column.dtype == object:
        column = typed(column.where(column.notna(), None).tolist()).set_axis(column.index).rename(column.name)
    if column.dtype == CELLS or kind == TEXT:
        return column
    values = pa.array(column).to_pandas(date_as_object=False, integer_object_nulls=kind in (CATEGORY, GROUP))
    values = values.set_axis(column.index).rename(column.name)
    if pd.api.types.infer_dtype(values) == "string" or (kind == DATE and values.dtype.kind == "i"):
        return values.astype(CELLS)
    return values.astype("category") if kind == CATEGORY else values


def _decimal_shown(columns: list[pd.Series]) -> str | None:
    """A column of numbers that can be read only one way shows how the file writes the others."""
    heads = [_distinct(_sample(column)) for column in columns]
    fits = [[mark for mark, pattern in PATTERNS.items() if head.str.fullmatch(pattern).all()] for head in heads]
    shown = {marks[0] for marks in fits if len(marks) == 1}
    return shown.pop() if len(shown) == 1 else None


def _sample(column: pd.Series) -> pd.Series:
    return column.iloc[:: len(column) // SAMPLE_ROWS + 1]


def _distinct(column: pd.Series) -> pd.Series:
    """From each cell that is not a gap, to its tidied form."""
    cells = column.dropna().unique()
    return tidied(pd.Series(cells, cells)).dropna()


def _refuse(column: pd.Series, cells: pd.Series, why: str) -> NoReturn:
    row = column.isin(cells.index[:1]).idxmax() + 1
    raise InputError(f"In the column {column.name!r}, row {row:,} of the data has {cells.index[0]!r}, which {why}.")
