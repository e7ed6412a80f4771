"""Dates as people write them. The order of day and month, and the century, are never guessed."""

import re
from datetime import date
from functools import partial
from typing import NamedTuple

import pandas as pd

from fairfront.errors import InputError

_MONTH_NAME = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_YEAR_FIRST = r"\d{4}[./-]\d{1,2}[./-]\d{1,2}"  # 2024-01-31
_YEAR_LAST = r"(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b"  # 31/01/2024 or 01/31/24
_DAY_AND_MONTH_NAME = rf"(\d{{1,2}})[ -]?({_MONTH_NAME})\.?[ ,-]*(\d{{4}}|\d{{2}})\b"  # 31 jan 2024 or 31jan2024
_MONTH_NAME_AND_DAY = r"[a-z]{3,9}\.? \d{1,2},? \d{4}"  # jan 31, 2024
_THREE_PAIRS = r"\d\d[./-]\d\d[./-]\d\d"  # 24-01-31 or 31-01-24
_TIME = r"[ t]\d{1,2}:\d\d.*"
DATE_PATTERN = rf"({_YEAR_FIRST}|{_YEAR_LAST}|{_DAY_AND_MONTH_NAME}|{_MONTH_NAME_AND_DAY})({_TIME})?"
"""What a tidied cell must look like to be taken for a date."""
_COMPACT = r"\d{8}"
"""A date such as 20240131, which is read only in a column that is known to hold dates."""
_MONTH_ABOVE_12 = r"\d{4}\D?(1[3-9]|[2-9]\d)"
_NO_DATE = "unclear"
"""A text that no parser takes for a date."""
LAST_SHORT_YEAR = 2068
"""POSIX reads two-digit years as 1969 to 2068."""
_ISO_DATE = r"\d{4}-\d\d-\d\d"
_FIRST_TIME, _LAST_TIME = pd.Timestamp("0001-01-01").as_unit("s"), pd.Timestamp("9999-12-31 23:59:59").as_unit("s")
_LIKELY_YEARS = [_FIRST_TIME.year, *range(1900, 2100), _LAST_TIME.year]
"""The years of people's records, and those that databases write for "always" and "never"."""


class _Count(NamedTuple):
    """Dates that are written as the time since an origin."""

    origin: str
    microseconds: float
    """The length of one unit."""


_DAY = 86_400e6
_COUNTS = {
    "excel": _Count("1899-12-30", _DAY),
    "excel_1904": _Count("1904-01-01", _DAY),
    "unix": _Count("1970-01-01", 1e6),
    "unix_ms": _Count("1970-01-01", 1e3),
    "unix_us": _Count("1970-01-01", 1),
    "unix_ns": _Count("1970-01-01", 1e-3),
}
USUAL_FORMATS = (
    *("excel", "unix", "unix_ms", "unix_us", "unix_ns"),
    *("%Y", "%Y%m", "%y%m%d", "%m%d%Y", "%d%m%Y", "%Y-%m", "%m/%Y", "%b %Y", "%B %Y", "%b-%y"),
    *("%A, %B %d, %Y", "%A, %d %B %Y"),
)
"""Those that a refusal suggests, if they fit the column."""


def check_date_format(date_format: str) -> None:
    if date_format in _COUNTS:
        return
    if not re.search("%[YyG]", date_format):
        raise InputError(
            f"--date-format takes the codes of strptime with a year, such as %d.%m.%Y, or one of {', '.join(_COUNTS)}. "
            f"It got {date_format!r}."
        )
    try:
        pd.to_datetime(["?"], format=_with_weekday(date_format), errors="coerce")
    except (ValueError, re.error) as error:
        raise InputError(f"--date-format cannot use {date_format!r}: {error}") from error


def read_formatted(cells: pd.Series, date_format: str, last_year: int | None) -> pd.Series:
    """As `read_dates`, for cells in a stated format that are indexed by their own text. ISO dates are read too."""
    texts = pd.Series(cells.index, cells.index, cells.dtype).str.strip()
    if date_format in _COUNTS:
        dates = _counted_dates(texts, _COUNTS[date_format])
    else:
        dates = _patterned_dates(texts, date_format, last_year)
    if date_format.startswith("%Y-%d"):  # such dates only look like ISO ones
        return dates
    return dates.fillna(_parsed(texts.where(texts.str.match(_ISO_DATE)), "ISO8601"))


def are_likely(dates: pd.Series, date_format: str) -> pd.Series:
    """Whether each date could be meant. A count in too fine a unit gives dates within a year of its origin."""
    is_likely = dates.dt.year.isin(_LIKELY_YEARS)
    if date_format in _COUNTS:
        origin = pd.Timestamp(_COUNTS[date_format].origin)
        is_likely &= ~dates.between(origin - pd.DateOffset(years=1), origin + pd.DateOffset(years=1))
    return is_likely


def day_and_month_mark(cells: pd.Series) -> str:
    """What stands between the day and the month, in the first of some dates that end with their year."""
    return str(cells.iloc[0]).lstrip("0123456789")[0]


def year_first_format(cells: pd.Series) -> str | None:
    """For cells that all start with three pairs of digits, the format in which the first pair is the year."""
    if cells.empty or not cells.str.fullmatch(rf"{_THREE_PAIRS}(?:{_TIME})?").all():
        return None
    mark, time = cells.iloc[0][2], cells.iloc[0][len("yy-mm-dd") :]
    of_time = " " + ":".join(["%H", "%M", "%S"][: time.count(":") + 1]) if time else ""
    return f"%y{mark}%m{mark}%d{of_time}"


def _parsed(texts: pd.Series, pattern: str) -> pd.Series:
    return pd.to_datetime(texts, format=pattern, utc=True, errors="coerce").dt.as_unit("us").dt.tz_localize(None)


def _counted_dates(texts: pd.Series, count: _Count) -> pd.Series:
    units = pd.to_numeric(texts.str.replace(",", ".").astype(object), errors="coerce").astype(float)
    origin = pd.Timestamp(count.origin).as_unit("s")
    seconds = units * count.microseconds / 1e6
    in_range = seconds.between((_FIRST_TIME - origin).total_seconds(), (_LAST_TIME - origin).total_seconds() + 1)
    milliseconds = (seconds.where(in_range) * 1e3).round()  # a float of days is no more exact than this
    times = origin.to_datetime64() + milliseconds.to_numpy().astype("timedelta64[ms]")
    return pd.Series(times, texts.index).dt.as_unit("us")


def _patterned_dates(texts: pd.Series, pattern: str, last_year: int | None) -> pd.Series:
    if re.fullmatch("(%[YymdHMS])+", pattern):  # a date that was stored as a number has lost its leading zero
        texts = texts.str.removesuffix(".0")
        width = len(date(2000, 1, 1).strftime(pattern))
        if not pattern.startswith("%Y"):
            texts = texts.str.pad(width, fillchar="0")
        texts = texts.where(texts.str.len() == width)
    if pattern == "%Y.%m":
        texts = _with_october(texts)
    if _with_weekday(pattern) != pattern:
        texts = texts + " 1"
    dates = _parsed(texts, _with_weekday(pattern))
    if "%y" not in pattern:
        return dates
    for year in dates.dt.year.dropna().unique():
        is_of_year = dates.dt.year == year
        meant = _full_year(int(year), last_year)
        dates[is_of_year] = pd.NaT if meant is None else dates[is_of_year] + pd.DateOffset(years=meant - int(year))
    return dates


def _with_october(texts: pd.Series) -> pd.Series:
    """Stored as a number, 2024.10 has become 2024.1. The other months show which is meant, or it is no date."""
    months = set(texts.str.partition(".")[2])
    if any(month.startswith("0") for month in months):
        return texts.str.replace(r"\.1$", ".10", regex=True)
    if months == {"1"} or ("10" not in months and months & {"9", "11", "12"}):
        return texts.mask(texts.str.endswith(".1"))
    return texts


def _with_weekday(pattern: str) -> str:
    """A week is a date only with its day. It then stands for its Monday."""
    lacks_day = re.search("%[VWU]", pattern) and not re.search("%[uwaA]", pattern)
    return f"{pattern} %u" if lacks_day else pattern


def _full_year(year: int, last_year: int | None) -> int | None:
    """The year that the last two digits mean, or None if it would be in the future."""
    window_end = last_year or LAST_SHORT_YEAR
    year = window_end - (window_end - year) % 100
    return year if year <= (last_year or date.today().year) else None


def read_dates(cells: pd.Series, day_first: bool, last_year: int | None) -> pd.Series:
    """Read tidied cells as times in UTC, with NaT where a cell is no date.

    Args:
        cells: Text, as `tidied` gives it.
        day_first: In a date that ends with its year, the day comes before the month.
        last_year: The last year that two digits can mean. Without it, one that would be in the future is no date.
    """
    cells = cells.str.replace(rf"^({_COMPACT})\.0$", r"\1", regex=True)  # a column of numbers with gaps
    texts = cells.where(cells.str.fullmatch(f"{DATE_PATTERN}|{_COMPACT}", na=False))
    in_full = partial(_written_in_full, day_first=day_first, last_year=last_year)
    for pattern in (_YEAR_LAST, _DAY_AND_MONTH_NAME):
        if texts.str.match(pattern).any():
            texts = texts.str.replace(f"^{pattern}", in_full, regex=True)
    texts = texts.str.upper()

    iso_dates = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce").dt.as_unit("us")
    # The lenient parser would swap the day with a month that cannot be one.
    is_hopeless = texts.str.match(_MONTH_ABOVE_12, na=True)
    other_dates = pd.to_datetime(texts[iso_dates.isna() & ~is_hopeless], format="mixed", utc=True, errors="coerce")
    return iso_dates.fillna(other_dates).dt.tz_localize(None)


def _written_in_full(match: re.Match[str], day_first: bool, last_year: int | None) -> str:
    """Rewrite a date that ends with its year, so that it can be read one way only."""
    first, second, year_digits = match.groups()
    year = _full_year(int(year_digits), last_year) if len(year_digits) == 2 else year_digits
    if year is None:
        return _NO_DATE
    if not second.isdigit():  # the month's name
        return f"{first} {second} {year}"
    if day_first:
        return f"{year}-{second:0>2}-{first:0>2}"
    return f"{year}-{first:0>2}-{second:0>2}"
