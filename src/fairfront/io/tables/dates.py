"""Dates as people write them. The order of day and month, and the century, are never guessed."""

import re
from datetime import date
from functools import partial

import pandas as pd

_YEAR_FIRST = r"\d{4}[./-]\d{1,2}[./-]\d{1,2}"  # 2024-01-31
_YEAR_LAST = r"(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b"  # 31/01/2024 or 01/31/24
_DAY_AND_MONTH_NAME = r"(\d{1,2})[ -]([a-z]{3,9})\.?[ ,-]+(\d{4}|\d{2})\b"  # 31 jan 2024
_MONTH_NAME_AND_DAY = r"[a-z]{3,9}\.? \d{1,2},? \d{4}"  # jan 31, 2024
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


def read_dates(cells: pd.Series, day_first: bool, last_year: int | None) -> pd.Series:
    """Read tidied cells as times in UTC, with NaT where a cell is no date.

    Args:
        cells: Text, as `tidied` gives it.
        day_first: In a date that ends with its year, the day comes before the month.
        last_year: The last year that two digits can mean. Without it, one that would be in the future is no date.
    """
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
    year = int(year_digits)
    if len(year_digits) == 2:
        window_end = last_year or LAST_SHORT_YEAR
        year = window_end - (window_end - year) % 100
        if year > (last_year or date.today().year):
            return _NO_DATE
    if not second.isdigit():  # the month's name
        return f"{first} {second} {year}"
    if day_first:
        return f"{year}-{second:0>2}-{first:0>2}"
    return f"{year}-{first:0>2}-{second:0>2}"
