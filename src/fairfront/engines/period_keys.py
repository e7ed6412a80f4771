"""Dates as the numbers of their periods, by arithmetic that every engine has."""

import narwhals as nw
import pandas as pd

from fairfront.auditing.periods import FREQUENCIES, needing_dates
from fairfront.engines.frames import Frame
from fairfront.errors import check_choice

_EPOCH = 1970
_DAYS_BEFORE_EPOCH = 719_163
"""The day number of 1 January 1970, where that of 1 January of the year 1 is 1."""
_FIRST_WEEKS_DAYS = 10
"""pandas counts weeks so that week 1 runs from Monday 29 December 1969."""


def period_key(frame: Frame, name: str, period: str) -> nw.Expr:
    """The ordinal that pandas gives each date's period."""
    check_choice("period", period, FREQUENCIES)
    dtype, dates = frame.schema[name], nw.col(name)
    if dtype not in (nw.Date, nw.Datetime):
        raise needing_dates(name)
    if getattr(dtype, "time_zone", None) not in (None, "UTC"):
        dates = dates.dt.convert_time_zone("UTC")

    year = dates.dt.year().cast(nw.Float64)
    if period in ("year", "quarter", "month"):
        months = (year - _EPOCH) * 12 + dates.dt.month().cast(nw.Float64) - 1
        return (months / {"year": 12, "quarter": 3, "month": 1}[period]).floor()
    past = year - 1
    leap_days = (past / 4).floor() - (past / 100).floor() + (past / 400).floor()
    day = 365 * past + leap_days + dates.dt.ordinal_day().cast(nw.Float64) - _DAYS_BEFORE_EPOCH
    return day if period == "day" else ((day + _FIRST_WEEKS_DAYS) / 7).floor()


def periods_from(ordinals: pd.Series, period: str) -> pd.Series:
    known = ordinals.dropna()
    periods = pd.PeriodIndex.from_ordinals(known.to_numpy("int64"), freq=FREQUENCIES[period])
    return pd.Series(periods, known.index).reindex(ordinals.index)
