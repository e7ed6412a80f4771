"""Reading cells as the kind of value that their column holds. What could be read two ways is refused."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa

from fairfront.core.columns import YEAR_AND_MONTH, spelling
from fairfront.core.types import ColumnName, Json
from fairfront.data.column_schema import CATEGORY, DATE, NUMBER
from fairfront.data.schema import MOST_CATEGORIES
from fairfront.errors import InputError, listing
from fairfront.io.tables.conventions import Conventions, without_markers
from fairfront.io.tables.date_columns import DateReader
from fairfront.io.tables.dates import DATE_PATTERN
from fairfront.io.tables.numbers import CELLS, PATTERNS, bare_numbers, distinct_cells, readings, typed
from fairfront.io.tables.refusals import Faults, missing_advice, option, refuse_cells
from fairfront.io.tables.spelling import LABEL_GAPS, Spellings

# A column may be stated to be one of these, as well as a NUMBER, a DATE or a CATEGORY.
TEXT = "text"
"""Its cells are left as they are."""
LABEL = "label"
"""It is read as numbers if every cell is one, and otherwise as words."""
GROUP = "group"
"""It is read as a label is, except that numbers which look like codes stay words."""
PERIOD = "period"
"""It is read as a group is, except that a year and its month stay words."""

SAMPLE_ROWS = 5_000
"""Enough rows to tell codes, which repeat, from measurements, and to see how numbers are written."""
_VALUES_PER_STRAY = 20
"""One value in twenty that is no number or date is a mistake to report. More are a sign of codes."""
_MOST_STRAYS_AMONG_REPEATS = 2
"""Among values that repeat, three that are no number or date are a sign of codes, however many the others."""
_CODE = r"0\d+|\d{16,}"
"""Digits that a number would not keep: a leading zero, or more than the 15 that a float holds."""
_SPREADSHEET_ERROR = r"#(ref!|div/0!|value!|name\?|num!|null!|spill!|calc!)"
_EXACT_INTEGERS = 2**53
"""A float holds every whole number below this one."""


@dataclass
class Interpreter:
    """Reads the columns of one file, or of several that belong together, chunk after chunk."""

    kinds: dict[str, str] = field(default_factory=dict)
    """What some columns must be. The first chunk decides the others."""
    separator: str = ""
    """What separates the file's cells."""
    decimal: str | None = None
    """The stated decimal mark, for the columns that do not show theirs."""
    day_first: bool | None = None
    """The stated order of day and month, for the columns that do not show theirs."""
    last_year: int | None = None
    """The last year that two digits can mean."""
    merge: str = "words"
    """As in `Spellings`, for the columns that have none of their own."""
    find_codes: bool = True
    """Whether numbers may turn out to be codes. A model that does not know them as words reads them as numbers."""
    read_by_model: set[str] = field(default_factory=set)
    """Groups among these are no codes either, since a user's model takes their numbers."""
    spellings: dict[str, Spellings] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    """The markers of a missing value in any column."""
    missing_by_column: dict[str, list[str]] = field(default_factory=dict)
    date_formats: dict[str, str] = field(default_factory=dict)
    date_format: str | None = None
    """The format of the columns of dates that have none of their own."""
    earlier: Conventions = field(default_factory=Conventions)
    """How an earlier file was read. It settles only what this one leaves unclear."""

    def __post_init__(self) -> None:
        self._unstated: set[str] = set()
        """The columns whose kind the first chunk decided."""
        self._marked: set[str] = set()
        """The columns in which a marker of a missing value was met."""
        self._start_file()

    def _start_file(self) -> None:
        self._dates = DateReader(self.date_formats, self.date_format, self.day_first, self.last_year, self.earlier)
        self._decimal_shown: str | None = None
        self._decimals_used: dict[str, str] = {}
        self._percentages: set[str] = set()

    def next_file(self, separator: str, earlier: Conventions) -> None:
        """Go on to a file that has the same columns, and may write their values in its own way."""
        self.separator, self.earlier = separator, earlier
        self._start_file()

    def conventions(self) -> Conventions:
        """What was stated and found of the file so far."""
        formats_used = {name: used for name, used in self._dates.formats_used.items() if used}
        return Conventions(
            separator=self.separator,
            decimal=self.decimal or self._decimal_shown,
            missing=self.missing,
            missing_by_column=self.missing_by_column,
            date_formats=self.date_formats | formats_used,
            date_orders=self._dates.orders_used,
            last_year=self.last_year,
            percentages=sorted(self._percentages),
            merge_spellings=self.merge == "all",
        )

    def __call__(self, table: pd.DataFrame) -> pd.DataFrame:
        """The chunk with its cells read as numbers, dates or categories."""
        faults = Faults()
        values = self._read(table, faults)
        faults.refuse()
        return values

    def each(self, chunks: Iterable[pd.DataFrame], names: list[str]) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """Each chunk, and the values of its named columns. After a fault, the rest is searched for others."""
        faults = Faults()
        for chunk in chunks:
            values = self._read(chunk[names], faults)
            if faults:
                self._read(chunk[[name for name in chunk if name not in names and name in self.kinds]], faults)
            else:
                yield chunk, values
        faults.refuse()

    def _read(self, table: pd.DataFrame, faults: Faults) -> pd.DataFrame:
        columns = {}
        for name, column in table.items():
            columns[name] = self._without_markers(_cells_or_values(column, self.kinds.get(name)))
        unread = {
            name: column for name, column in columns.items() if column.dtype == CELLS and self.kinds.get(name) != TEXT
        }
        if not self.decimal and not self._decimal_shown:
            may_be_numbers = (column for name, column in unread.items() if self.kinds.get(name) not in (CATEGORY, DATE))
            self._decimal_shown = _decimal_shown(may_be_numbers)

        dated = {}
        for name, column in unread.items():
            file_calls_it_text = isinstance(table[name].dtype, pd.ArrowDtype)
            with faults.of(name):
                kind = self._kind(column, may_be_numbers=not file_calls_it_text)
                if name not in self.kinds:
                    self.kinds[name] = kind
                    self._unstated.add(name)
                if kind == DATE:
                    dated[name] = column
                else:
                    columns[name] = self._numbers(column) if kind == NUMBER else self._words(column)
        columns |= self._dates(dated, faults)
        for name in unread:  # a marker such as -999 may be written as -999.00
            if columns[name].dtype.kind in "ifM":
                columns[name] = self._without_markers(columns[name].rename(name))
        return pd.DataFrame(columns, table.index, copy=False)

    def markers(self, name: str, kind: str) -> list[str]:
        """The stated markers of a column whose dtype is of this kind, with numbers and dates as Python writes them.

        A marker may be typed as the file writes its numbers or dates, or as an earlier file did.
        """
        markers = self.missing + self.missing_by_column.get(name, [])
        if not markers or kind not in "iufM":
            return markers
        cells = distinct_cells(pd.Series(markers, dtype=CELLS))
        if kind == "M":
            return [date.isoformat() for date in self._dates.of_markers(name, cells).dropna()]
        with_point, with_comma = readings(cells)
        decimal = self.earlier.decimal or self._decimals_used.get(name) or self._decimal_of_file()
        preferred, other = (with_comma, with_point) if decimal == "," else (with_point, with_comma)
        return list(map(str, np.where(np.isnan(preferred), other, preferred)))

    def _without_markers(self, column: pd.Series) -> pd.Series:
        markers = self.markers(column.name, column.dtype.kind)
        if not markers:
            return column
        cleared = without_markers(column, markers)
        if cleared is not column:
            self._marked.add(column.name)
        return cleared

    def lost_values(self, name: str) -> bool:
        """Whether a marker made gaps in the column of what a model could have read: a number, or a category."""
        has_number = any(marker != "nan" for marker in self.markers(name, "f"))
        return name in self._marked and (has_number or self.kinds.get(name) != NUMBER)

    def notes(self) -> list[str]:
        """Sentences on markers and merged spellings. They give no person's value, since a saved front keeps them."""
        idle = [name for name in self.missing_by_column if name in self.kinds and name not in self._marked]
        on_markers = [f"No cell of {name!r} is what --missing names. For several, repeat it." for name in idle]
        on_spellings = [
            f"In {name!r}, {spellings.respelt[name]:,} cells differ from another only in case, spaces or a final "
            "full stop, and are read as one value with it."
            for name, spellings in self.spellings.items()
            if spellings.respelt[name]
        ]
        return on_markers + self._notes_on_groups() + on_spellings

    def _notes_on_groups(self) -> list[str]:
        """Among words, NA may be a region, so it is a group. The user may have meant a gap."""
        groups = {name: own.names.values() for name, own in self.spellings.items() if self.kinds.get(name) == GROUP}
        return [
            f"In {name!r}, {value!r} is a group. If it marks a gap, pass {option('missing', f'{name}={value}')}."
            for name, values in groups.items()
            for value in values
            if spelling(value) in LABEL_GAPS
        ]

    def _kind(self, column: pd.Series, may_be_numbers: bool) -> str:
        """Whether a column of text cells is read as a NUMBER, a DATE or a CATEGORY."""
        stated = self.kinds.get(column.name)
        if stated is None:
            return self._kind_of_feature(column, may_be_numbers)
        if stated in (NUMBER, DATE, CATEGORY):
            return stated

        cells = distinct_cells(column)
        numbers = _best_reading(cells)
        if np.isnan(numbers).any():
            return CATEGORY
        if stated == LABEL or column.name in self.read_by_model:
            return NUMBER
        if stated == PERIOD and cells.str.fullmatch(YEAR_AND_MONTH).all():  # as a number, 2024.10 would be 2024.1
            return CATEGORY
        are_codes = not may_be_numbers or _has_codes(cells) or len(_written_another_way(cells, numbers)) > 0
        return CATEGORY if are_codes else NUMBER

    def _kind_of_feature(self, column: pd.Series, may_be_numbers: bool) -> str:
        """As `_kind`, where nothing is stated. A few stray cells leave the kind as it is, so that they get reported."""
        sample = _sample(column)
        cells = distinct_cells(sample)
        is_measurement = len(cells) > len(sample) / 2
        if not is_measurement:  # values that repeat are quick to list in full
            cells = distinct_cells(column)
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
            options = f"{option('numeric', column.name)} or {option('categorical', column.name)}"
            refuse_cells(column, ambiguous, f"is also written another way. Pass {options}.")
        return NUMBER

    def _words(self, column: pd.Series) -> pd.Series:
        stated = self.kinds[column.name]
        if stated in (LABEL, GROUP, PERIOD):
            cells = distinct_cells(column)
            if len(errors := cells[cells.str.fullmatch(_SPREADSHEET_ERROR)]):
                refuse_cells(column, errors, f"is a spreadsheet's error. {missing_advice(column, errors)}")
        default = Spellings("all", gaps=LABEL_GAPS) if stated == LABEL else Spellings(self.merge)
        spellings = self.spellings.setdefault(column.name, default)
        words = spellings(column)
        if stated in (GROUP, PERIOD):
            _check_groups_differ(column, spellings)
        return words

    def _numbers(self, column: pd.Series) -> pd.Series:
        numbers = bare_numbers(column)
        # Unless the point is known to be the decimal mark, it may mark thousands.
        is_point_known = self._decimals_used.get(column.name, self.decimal or self._decimal_shown) == "."
        if numbers is None or (not is_point_known and column.str.contains(".", regex=False).any()):
            cells = distinct_cells(column)
            if cells.str.endswith("%").any():
                self._percentages.add(column.name)
            number_of_cell = pd.Series(self._distinct_numbers(column, cells), cells.index)
            numbers = number_of_cell.reindex(column).to_numpy()
            if len(cells) and cells.isin(["true", "false"]).all():
                has_gaps = np.isnan(numbers).any()
                return pd.Series(numbers, column.index).astype("boolean" if has_gaps else bool)
        elif (numbers > np.floor(numbers)).any():
            self._decimals_used[column.name] = "."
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
            advice = missing_advice(column, strays)
            if column.name in self._unstated:
                advice = f"If the column holds codes, pass {option('categorical', column.name)}. {advice}"
            refuse_cells(column, strays, f"is not a number. {advice}")

        unclear = cells[with_point != with_comma]
        if unclear.empty:
            return with_point
        if point_strays.any() or comma_strays.any():
            decimal: str | None = "," if point_strays.any() else "."
        else:
            decimal = self._decimals_used.get(column.name) or self._decimal_of_file()
        if decimal is None:
            refuse_cells(column, unclear, "may be a decimal or in thousands. Pass --decimal '.' or --decimal ','.")
        if self._decimals_used.setdefault(column.name, decimal) != decimal:
            why = f"has the decimal mark {decimal!r}, and the rows above were read with the other"
            refuse_cells(column, unclear, f"{why}. If all have this one, pass --decimal {decimal!r}.")
        return with_comma if decimal == "," else with_point

    def _decimal_of_file(self) -> str | None:
        """The mark of a column that shows none. Where commas separate the cells, they are not taken for it."""
        earlier = self.earlier.decimal if self.separator == self.earlier.separator else None
        by_separator = "." if self.separator == "," else None
        return self.decimal or self._decimal_shown or earlier or by_separator


def without_stated_markers(table: pd.DataFrame, file_reading: Json, kinds: Mapping[ColumnName, str]) -> pd.DataFrame:
    """A table in memory, with gaps for the markers that were stated of the file that a front was made from.

    Where the front reads a column as dates or numbers, by `kinds`, its markers match by value in any type.
    """
    reader = marker_reader(table.columns, file_reading)
    cleared = {}
    for name, column in table.items():
        column = reader._without_markers(column)
        if column.dtype.kind not in "biufM" and kinds.get(name) in (DATE, NUMBER):
            texts = column.astype(str)
            if kinds[name] == DATE:
                values = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
            else:
                values = pd.to_numeric(texts, errors="coerce")
            column = column.mask(values.notna() & reader._without_markers(values).isna())
        cleared[name] = column
    return pd.DataFrame(cleared, copy=False)


def marker_reader(names: Iterable[ColumnName], file_reading: Json) -> Interpreter:
    """An interpreter that knows the markers that were stated of the file that a front was made from."""
    earlier = Conventions(**file_reading).under(name for name in names if isinstance(name, str))
    return Interpreter(missing=earlier.missing, missing_by_column=earlier.missing_by_column, earlier=earlier)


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
    keeps_integers = kind in (CATEGORY, GROUP, PERIOD)  # which gaps would otherwise turn into floats
    array = pa.array(column)
    if kind == DATE and column.dtype.kind in "iuf":  # such as 20240131, or a count of days
        array = array.cast(pa.string())
    values = array.to_pandas(date_as_object=False, integer_object_nulls=keeps_integers)
    values = values.set_axis(column.index).rename(column.name)
    if pd.api.types.infer_dtype(values) == "string":
        return values.astype(CELLS)
    return values.astype("category") if kind == CATEGORY else values


def _decimal_shown(columns: Iterable[pd.Series]) -> str | None:
    """The decimal mark of the columns that can be read only one way, if they agree. It holds for the others too."""
    shown = set()
    for column in columns:
        cells = distinct_cells(_sample(column))
        fitting = [mark for mark, pattern in PATTERNS.items() if cells.str.fullmatch(pattern).all()]
        if len(fitting) == 1:
            shown.add(fitting[0])
    return shown.pop() if len(shown) == 1 else None


def _sample(column: pd.Series) -> pd.Series:
    step = len(column) // SAMPLE_ROWS + 1
    return column.iloc[::step]


def _best_reading(cells: pd.Series) -> np.ndarray:
    """The cells as numbers, with the decimal mark that leaves the fewest of them NaN."""
    return min(readings(cells), key=lambda numbers: np.isnan(numbers).sum())


def _has_codes(cells: pd.Series) -> bool:
    return bool(cells.str.fullmatch(_CODE).any())


def _written_another_way(cells: pd.Series, numbers: np.ndarray) -> pd.Series:
    """The cells whose number an earlier cell has in another text, as 1.10 has after 1.1."""
    unsigned_zeros = cells.mask(numbers == 0, cells.str.lstrip("-"))  # rounding leaves both 0.0 and -0.0
    return cells[pd.Index(numbers).duplicated() & ~unsigned_zeros.duplicated()]


def _check_groups_differ(column: pd.Series, spellings: Spellings) -> None:
    """Refuse groups whose names differ only in spelling, such as m and M."""
    names = pd.Series(list(spellings.names.values()), dtype=object)
    alike = names[names.map(spelling).duplicated(keep=False)]
    if len(alike):
        raise InputError(
            f"The column {column.name!r} holds {listing(alike)}. Pass --merge-spellings if spelling does not "
            f"tell groups apart, or {option('categorical', column.name)} if it does."
        )
