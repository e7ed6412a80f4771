"""Reading a file's columns of dates: by a stated format, by what the file shows, or as an earlier file was read."""

from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

import pandas as pd

from fairfront.io.tables.conventions import Conventions
from fairfront.io.tables.dates import (
    LAST_SHORT_YEAR,
    USUAL_FORMATS,
    are_likely,
    day_and_month_mark,
    read_dates,
    read_formatted,
    year_first_format,
)
from fairfront.io.tables.numbers import distinct_cells
from fairfront.io.tables.refusals import Faults, missing_advice, option, refuse_cells


class _TwoWays(NamedTuple):
    """A column's distinct cells, and their dates in each order of day and month."""

    cells: pd.Series
    month_first: pd.Series
    day_first: pd.Series


def _if_year_first(name: object, date_format: str) -> str:
    return f"If the year comes first, pass {option('date-format', f'{name}={date_format}')}."


@dataclass
class DateReader:
    """Reads the dates of one file, chunk after chunk.

    Args:
        formats: The stated format of some columns.
        default_format: The stated format of the others.
        day_first: The stated order, for the columns that do not show theirs.
        last_year: The last year that two digits can mean.
        earlier: How an earlier file was read.
    """

    formats: dict[str, str]
    default_format: str | None
    day_first: bool | None
    last_year: int | None
    earlier: Conventions
    formats_used: dict[str, str | None] = field(default_factory=dict)
    orders_used: dict[str, str] = field(default_factory=dict)
    """As `Conventions.date_orders`. A column keeps its format and its order through the file."""
    _shown_day_first: dict[str, bool] = field(default_factory=dict)

    def __call__(self, columns: dict[str, pd.Series], faults: Faults) -> dict[str, pd.Series]:
        """All columns are looked at before any is settled, since one may show the order of another."""
        readings = {}
        for name, column in columns.items():
            with faults.of(name):
                readings[name] = self._readings(name, column)
        dates = {}
        for name, reading in readings.items():
            column = columns[name]
            with faults.of(name):
                dates[name] = self._settled(name, column, reading).reindex(column).set_axis(column.index)
        return dates

    def of_markers(self, name: str, cells: pd.Series) -> pd.Series:
        """The dates that these markers of a missing value spell in the column, with NaT for the others."""
        month_first, day_first = (read_dates(cells, order, self.last_year) for order in (False, True))
        order = self.earlier.date_orders.get(name) or self.orders_used.get(name)
        is_day_first = order.startswith("d") if order else self._shown_day_first.get(name, self.day_first)
        dates = day_first.fillna(month_first) if is_day_first else month_first.fillna(day_first)
        date_format = self.formats.get(name) or self.earlier.date_formats.get(name) or self.default_format
        return read_formatted(cells, date_format, self.last_year).fillna(dates) if date_format else dates

    def _readings(self, name: str, column: pd.Series) -> _TwoWays:
        cells = distinct_cells(column)
        if date_format := self._format(name, cells):
            dates = read_formatted(cells, date_format, self.last_year)
            if dates.isna().any():
                self._refuse_strays(column, cells, dates, date_format)
            return _TwoWays(cells, dates, dates)

        month_first = read_dates(cells, day_first=False, last_year=self.last_year)
        day_first = read_dates(cells, day_first=True, last_year=self.last_year)
        fits_month_first = bool(month_first.notna().all())
        fits_day_first = bool(day_first.notna().all())
        if not fits_month_first and not fits_day_first:
            self._refuse_strays(column, cells, max(month_first, day_first, key=pd.Series.count), None)
        self._check_year_is_last(name, column, cells, day_first if fits_day_first else month_first)
        if fits_month_first != fits_day_first:
            self._shown_day_first[name] = fits_day_first
        return _TwoWays(cells, month_first, day_first)

    def _check_year_is_last(self, name: str, column: pd.Series, cells: pd.Series, dates: pd.Series) -> None:
        """Three pairs of digits may start with the year, unless an order was stated or has been settled."""
        if self.day_first is not None or name in self.orders_used or name in self.earlier.date_orders:
            return
        date_format = year_first_format(cells)
        if date_format is None:
            return
        year_first = read_formatted(cells, date_format, self.last_year)
        if year_first.notna().all() and (year_first != dates).any():
            why = "may start or end with its year. If it ends with it, pass --day-first or --month-first."
            refuse_cells(column, cells[year_first != dates], f"{why} {_if_year_first(name, date_format)}")

    def _format(self, name: str, cells: pd.Series) -> str | None:
        """The stated format; or else the earlier file's, if the column's first dates are in it too."""
        stated = self.formats.get(name, self.default_format)
        if name not in self.formats_used and len(cells):
            earlier = self.earlier.date_formats.get(name)
            still_holds = earlier is not None and not stated and self._fits(cells, earlier)
            self.formats_used[name] = earlier if still_holds else stated
        return self.formats_used.get(name)

    def _fits(self, cells: pd.Series, date_format: str) -> bool:
        dates = read_formatted(cells, date_format, self.last_year)
        return bool(dates.notna().all() and are_likely(dates, date_format).any())

    def _settled(self, name: str, column: pd.Series, readings: _TwoWays) -> pd.Series:
        """The dates of the distinct cells, in the one order of day and month that holds for the column."""
        unclear = readings.cells[readings.month_first != readings.day_first]
        if unclear.empty:
            return readings.month_first
        mark = day_and_month_mark(unclear)
        day_first = self._is_day_first(name, mark)
        if day_first is None:
            refuse_cells(column, unclear, "may be read two ways. Pass --day-first or --month-first.")
        order = f"d{mark}m" if day_first else f"m{mark}d"
        if self.orders_used.setdefault(name, order)[0] != order[0]:
            parts = "day before the month" if day_first else "month before the day"
            stating = "--day-first" if day_first else "--month-first"
            why = f"has the {parts}, and the rows above were read the other way. If all have it so, pass {stating}."
            refuse_cells(column, unclear, why)
        return readings.day_first if day_first else readings.month_first

    def _is_day_first(self, name: str, mark: str) -> bool | None:
        shown = self._shown_day_first
        if name in shown:
            return shown[name]
        if self.day_first is not None:
            return self.day_first
        earlier = {own: order.startswith("d") for own, order in self.earlier.date_orders.items()}
        has_changed = any(earlier.get(own, day_first) != day_first for own, day_first in shown.items())
        if name in earlier and not has_changed and mark in self.earlier.date_orders[name]:
            return earlier[name]
        orders = set(shown.values())
        return orders.pop() if len(orders) == 1 else None

    def _refuse_strays(
        self, column: pd.Series, cells: pd.Series, dates: pd.Series, date_format: str | None
    ) -> NoReturn:
        """Name the statement that makes the cells dates."""
        strays = cells[dates.isna()]
        fault = f"is not a date in the format {date_format!r}" if date_format else "is no clear date"
        if not self.last_year and self._fit_a_century(strays, date_format):
            why = "has a two-digit year that would be in the future. Give the last year that two digits can mean"
            why += f", as in --last-year {pd.Timestamp.today().year}."
            if not date_format and (year_first := year_first_format(cells)) and self._fits(cells, year_first):
                why += f" {_if_year_first(column.name, year_first)}"
            refuse_cells(column, strays, why)
        ways_out = [
            f"If it is {read_formatted(strays[:1], usual, self.last_year).iloc[0].date()}, "
            f"pass {option('date-format', f'{column.name}={usual}')}."
            for usual in USUAL_FORMATS
            if self._fits(cells, usual)
        ]
        if not ways_out:
            ways_out = [missing_advice(column, strays)]
            if dates.isna().all():
                example = option("date-format", f"{column.name}=%d.%m.%Y")
                ways_out.append(f"If the column holds dates, state their format, as in {example}.")
        refuse_cells(column, strays, f"{fault}. {' '.join(ways_out)}")

    @staticmethod
    def _fit_a_century(strays: pd.Series, date_format: str | None) -> bool:
        if date_format:
            return bool(read_formatted(strays, date_format, LAST_SHORT_YEAR).notna().all())
        return any(read_dates(strays, day_first, LAST_SHORT_YEAR).notna().all() for day_first in (False, True))
