"""Reading cells as the kind of value that their column holds. What could be read two ways is refused."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa

from fairfront.core.columns import spelling
from fairfront.core.types import ColumnName
from fairfront.data.column_schema import CATEGORY, DATE, NUMBER
from fairfront.data.schema import MOST_CATEGORIES
from fairfront.errors import InputError, listing
from fairfront.io.tables.dates import DATE_PATTERN, read_dates
from fairfront.io.tables.numbers import CELLS, PATTERNS, bare_numbers, readings, tidied, typed
from fairfront.io.tables.spelling import LABEL_GAPS, Spellings

# A column may be stated to be one of these, as well as a NUMBER, a DATE or a CATEGORY.
TEXT = "text"
"""Its cells are left as they are."""
LABEL = "label"
"""It is read as numbers if every cell is one, and otherwise as words."""
GROUP = "group"
"""It is read as a label is, except that numbers which look like codes stay words."""

SAMPLE_ROWS = 5_000
"""Enough rows to tell codes, which repeat, from measurements, and to see how numbers are written."""
_VALUES_PER_STRAY = 20
"""One value in twenty that is no number or date is a mistake to report. More are a sign of codes."""
_MOST_STRAYS_AMONG_REPEATS = 2
"""Among values that repeat, three that are no number or date are a sign of codes, however many the others."""
_CODE = r"0\d+|\d{16,}"
"""Digits that a number would not keep: a leading zero, or more than the 15 that a float holds."""
_EXACT_INTEGERS = 2**53
"""A float holds every whole number below this one."""


@dataclass
class Interpreter:
    """Reads the columns of one file, or of several that belong together, chunk after chunk."""

    kinds: dict[ColumnName, str] = field(default_factory=dict)
    """What some columns must be. The first chunk decides the others."""
    separator: str = ""
    """What separates the file's cells."""
    decimal: str | None = None
    """The decimal mark. If it is not stated, the first chunk that shows it sets it."""
    day_first: bool | None = None
    """Whether the day comes before the month. If it is not stated, the first column that shows it sets it."""
    last_year: int | None = None
    """The last year that two digits can mean."""
    merge: str = "words"
    """As in `Spellings`, for the columns that have none of their own."""
    find_codes: bool = True
    """Whether numbers may turn out to be codes. A model that does not know them as words reads them as numbers."""
    spellings: dict[ColumnName, Spellings] = field(default_factory=dict)

    def __call__(self, table: pd.DataFrame) -> pd.DataFrame:
        """The chunk with its cells read as numbers, dates or categories."""
        columns = {name: _cells_or_values(column, self.kinds.get(name)) for name, column in table.items()}
        unread = {
            name: column for name, column in columns.items() if column.dtype == CELLS and self.kinds.get(name) != TEXT
        }
        if not self.decimal:
            self.decimal = _decimal_shown(column for name, column in unread.items() if self.kinds.get(name) != CATEGORY)
        readers = {NUMBER: self._numbers, DATE: self._dates, CATEGORY: self._words}
        for name, column in unread.items():
            file_calls_it_text = isinstance(table[name].dtype, pd.ArrowDtype)
            kind = self._kind(column, may_be_numbers=not file_calls_it_text)
            self.kinds.setdefault(name, kind)
            columns[name] = readers[kind](column)
        return pd.DataFrame(columns, table.index, copy=False)

    def notes(self) -> list[str]:
        """Sentences on the spellings that were merged. They give no values, since a saved front keeps them."""
        return [
            f"In {name!r}, {spellings.respelt[name]:,} cells differ from another only in case, spaces or a final "
            "full stop, and are read as one value with it."
            for name, spellings in self.spellings.items()
            if spellings.respelt[name]
        ]

    def _kind(self, column: pd.Series, may_be_numbers: bool) -> str:
        """Whether a column of text cells is read as a NUMBER, a DATE or a CATEGORY."""
        stated = self.kinds.get(column.name)
        if stated is None:
            return self._kind_of_feature(column, may_be_numbers)
        if stated in (NUMBER, DATE, CATEGORY):
            return stated

        cells = _distinct(column)
        numbers = _best_reading(cells)
        if np.isnan(numbers).any():
            return CATEGORY
        if stated == LABEL:
            return NUMBER
        are_codes = not may_be_numbers or _has_codes(cells) or len(_written_another_way(cells, numbers)) > 0
        return CATEGORY if are_codes else NUMBER

    def _kind_of_feature(self, column: pd.Series, may_be_numbers: bool) -> str:
        """As `_kind`, where nothing is stated. A few stray cells leave the kind as it is, so that they get reported."""
        sample = _sample(column)
        cells = _distinct(sample)
        is_measurement = len(cells) > len(sample) / 2
        if not is_measurement:  # values that repeat are quick to list in full
            cells = _distinct(column)
            is_measurement = len(cells) > MOST_CATEGORIES
        most_strays = len(cells) // _VALUES_PER_STRAY
        if not is_measurement:
            most_strays = min(most_strays, _MOST_STRAYS_AMONG_REPEATS)

        if len(cells) and (~cells.str.fullmatch(DATE_PATTERN)).sum() <= most_strays:
            return DATE
        if not may_be_numbers:
            return CATEGORY
        numbers = _best_reading(cells)
        strays = np.isnan(numbers).sum()
        if strays > most_strays:
            return CATEGORY
        if is_measurement or not self.find_codes:
            return NUMBER
        if _has_codes(cells):
            return CATEGORY
        ambiguous = _written_another_way(cells, numbers)
        if len(ambiguous) and not strays:
            name = _as_option(column)
            _refuse(column, ambiguous, f"is also written another way. Pass --numeric {name} or --categorical {name}")
        return NUMBER

    def _words(self, column: pd.Series) -> pd.Series:
        stated = self.kinds[column.name]
        default = Spellings("all", gaps=LABEL_GAPS) if stated == LABEL else Spellings(self.merge)
        spellings = self.spellings.setdefault(column.name, default)
        words = spellings(column)
        if stated == GROUP:
            _check_groups_differ(column, spellings)
        return words

    def _numbers(self, column: pd.Series) -> pd.Series:
        numbers = bare_numbers(column)
        # Unless the point is known to be the decimal mark, it may mark thousands.
        if numbers is None or (self.decimal != "." and column.str.contains(".", regex=False).any()):
            cells = _distinct(column)
            number_of_cell = pd.Series(self._distinct_numbers(column, cells), cells.index)
            numbers = number_of_cell.reindex(column).to_numpy()
            if len(cells) and cells.isin(["true", "false"]).all():
                has_gaps = np.isnan(numbers).any()
                return pd.Series(numbers, column.index).astype("boolean" if has_gaps else bool)
        are_whole = (numbers == numbers.round()).all() and (np.abs(numbers) < _EXACT_INTEGERS).all()
        if are_whole:
            numbers = numbers.astype(np.int64)
        return pd.Series(numbers, column.index, copy=False)

    def _distinct_numbers(self, column: pd.Series, cells: pd.Series) -> np.ndarray:
        """The column's distinct `cells` as numbers, with the decimal mark that fits them all, or else the file's."""
        with_point, with_comma = readings(cells)
        point_strays = np.isnan(with_point)
        comma_strays = np.isnan(with_comma)
        if point_strays.any() and comma_strays.any():
            strays = cells[min(point_strays, comma_strays, key=np.count_nonzero)]
            advice = f"Mend it; or, for codes, fit with --categorical {_as_option(column)}"
            _refuse(column, strays, f"is not a number. {advice}")
        if point_strays.any():
            return with_comma
        if comma_strays.any():
            return with_point

        differs = with_point != with_comma
        # Where commas separate the cells, they are not the decimal mark.
        if not self.decimal and self.separator != "," and differs.any():
            _refuse(column, cells[differs], "may be a decimal or in thousands. Pass --decimal '.' or --decimal ','")
        return with_comma if self.decimal == "," else with_point

    def _dates(self, column: pd.Series) -> pd.Series:
        cells = _distinct(column)
        month_first = read_dates(cells, day_first=False, last_year=self.last_year)
        day_first = read_dates(cells, day_first=True, last_year=self.last_year)
        fits_month_first = bool(month_first.notna().all())
        fits_day_first = bool(day_first.notna().all())

        if not fits_month_first and not fits_day_first:
            strays = cells[min(month_first.isna(), day_first.isna(), key=np.count_nonzero)]
            advice = "Write it as 2024-01-31; or, for a two-digit year, pass --last-year YEAR"
            _refuse(column, strays, f"is no clear date. {advice}")
        if fits_month_first and fits_day_first:
            differs = month_first != day_first
            if self.day_first is None and differs.any():
                _refuse(column, cells[differs], "may be read two ways. Pass --day-first or --month-first")
            dates = day_first if self.day_first else month_first
        else:  # the column shows its own order, and that of the columns that do not
            dates = day_first if fits_day_first else month_first
            if self.day_first is None:
                self.day_first = fits_day_first
        return dates.reindex(column).set_axis(column.index)


def holds_dates(column: pd.Series) -> bool:
    """Whether a column that is still to be interpreted would be read as dates."""
    values = _cells_or_values(column, None)
    if values.dtype == CELLS:
        return Interpreter()._kind(values, may_be_numbers=False) == DATE
    return bool(values.dtype.kind == "M")


def _cells_or_values(column: pd.Series, kind: str | None) -> pd.Series:
    """A typed column as pandas would read it; or as text cells if it holds words, or is wanted as another kind."""
    if column.dtype == object:
        objects = column.where(column.notna(), None).tolist()
        column = typed(objects).set_axis(column.index).rename(column.name)
    if column.dtype == CELLS or kind == TEXT:
        return column
    keeps_integers = kind in (CATEGORY, GROUP)  # which gaps would otherwise turn into floats
    values = pa.array(column).to_pandas(date_as_object=False, integer_object_nulls=keeps_integers)
    values = values.set_axis(column.index).rename(column.name)
    are_compact_dates = kind == DATE and values.dtype.kind == "i"  # such as 20240131
    if pd.api.types.infer_dtype(values) == "string" or are_compact_dates:
        return values.astype(CELLS)
    return values.astype("category") if kind == CATEGORY else values


def _decimal_shown(columns: Iterable[pd.Series]) -> str | None:
    """The decimal mark of the columns that can be read only one way, if they agree. It holds for the others too."""
    shown = set()
    for column in columns:
        cells = _distinct(_sample(column))
        fitting = [mark for mark, pattern in PATTERNS.items() if cells.str.fullmatch(pattern).all()]
        if len(fitting) == 1:
            shown.add(fitting[0])
    return shown.pop() if len(shown) == 1 else None


def _sample(column: pd.Series) -> pd.Series:
    step = len(column) // SAMPLE_ROWS + 1
    return column.iloc[::step]


def _distinct(column: pd.Series) -> pd.Series:
    """The tidied form of each distinct cell that is not a gap, indexed by the cell as it is written."""
    cells = column.dropna().unique()
    return tidied(pd.Series(cells, index=cells)).dropna()


def _best_reading(cells: pd.Series) -> np.ndarray:
    """The cells as numbers, with the decimal mark that leaves the fewest of them NaN."""
    return min(readings(cells), key=lambda numbers: np.isnan(numbers).sum())


def _has_codes(cells: pd.Series) -> bool:
    return bool(cells.str.fullmatch(_CODE).any())


def _written_another_way(cells: pd.Series, numbers: np.ndarray) -> pd.Series:
    """The cells whose number an earlier cell has in another text, as 1.10 has after 1.1."""
    return cells[pd.Index(numbers).duplicated() & ~cells.duplicated()]


def _check_groups_differ(column: pd.Series, spellings: Spellings) -> None:
    """Refuse groups whose names differ only in spelling, such as m and M."""
    names = pd.Series(list(spellings.names.values()), dtype=object)
    alike = names[names.map(spelling).duplicated(keep=False)]
    if len(alike):
        raise InputError(
            f"The column {column.name!r} holds {listing(alike)}. Pass --merge-spellings if spelling does not "
            f"tell groups apart, or --categorical {_as_option(column)} if it does."
        )


def _as_option(column: pd.Series) -> str:
    """The column's name as it is typed in a shell."""
    return shlex.quote(str(column.name))


def _refuse(column: pd.Series, cells: pd.Series, why: str) -> NoReturn:
    """Raise an error that names the first of some distinct `cells`, and its row."""
    row = column.isin(cells.index[:1]).idxmax() + 1
    raise InputError(f"In the column {column.name!r}, row {row:,} of the data has {cells.index[0]!r}, which {why}.")
