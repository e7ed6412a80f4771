"""Dates as people write them. The order of day and month, and the century, are never guessed."""

import re
from datetime import date

import pandas as pd

_NUMERIC = r"(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b"
_WITH_MONTH_NAME = r"(\d{1,2})[ -]([a-z]{3,9})\.?[ ,-]+(\d{4}|\d{2})\b"
DATE_PATTERN = (
    rf"(\d{{4}}[./-]\d{{1,2}}[./-]\d{{1,2}}|{_NUMERIC}|{_WITH_MONTH_NAME}|[a-z]{{3,9}}\.? \d{{1,2}},? \d{{4}})"
    r"([ t]\d{1,2}:\d\d.*)?"
)
LAST_SHORT_YEAR = 2068
"""POSIX reads two-digit years as 1969 to 2068."""


def read_dates(cells: pd.Series, day_first: bool, last_year: int | None) -> pd.Series:
    """Tidied cells as UTC times. Without `last_year`, a two-digit year that would be in the future is no date."""

    def in_full(match: re.Match[str]) -> str:
        day, month, year = match[1], match[2], int(match[3])
        if len(match[3]) == 2:
            last = last_year or LAST_SHORT_YEAR
            if (year := last - (last - year) % 100) > (last_year or date.today().year):
                return "unclear"
        if not month.isdigit():
            return f"{day} {month} {year}"
        return f"{year}-{month:0>2}-{day:0>2}" if day_first else f"{year}-{day:0>2}-{month:0>2}"

    texts = cells.where(cells.str.fullmatch(rf"{DATE_PATTERN}|\d{{8}}", na=False))
    for pattern in (_NUMERIC, _WITH_MONTH_NAME):
        if texts.str.match(pattern).any():
            texts = texts.str.replace(f"^{pattern}", in_full, regex=True)
    texts = texts.str.upper()
    iso = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce").dt.as_unit("us")
    rest = texts[iso.isna() & ~texts.str.match(r"\d{4}\D?(1[3-9]|[2-9]\d)", na=True)]  # pandas would swap these
    return iso.fillna(pd.to_datetime(rest, format="mixed", utc=True, errors="coerce")).dt.tz_localize(None)
