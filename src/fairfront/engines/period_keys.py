"""Dates as the numbers of their periods, by arithmetic that every engine has."""

from collections.abc import Callable

import narwhals as nw
import pandas as pd

from fairfront.auditing.periods import FREQUENCIES, needing_dates
from fairfront.engines.frames import Frame, Native
from fairfront.errors import check_choice

_EPOCH = 1970
_DAYS_BEFORE_EPOCH = 719_163
"""The day number of 1 January 1970, where that of 1 January of the year 1 is 1."""
_FIRST_WEEKS_DAYS = 10
"""pandas counts weeks so that week 1 runs from Monday 29 December 1969."""
_DAYS_SECONDS = 86_400
_DATE = "fairfront_date"


def with_dates(frame: Frame, name: str) -> Frame:
    """The frame, with the column that `period_key` reads. A time with a zone has the date of UTC."""
    dtype, dates = frame.schema[name], nw.col(name)
    if dtype not in (nw.Date, nw.Datetime):
        raise needing_dates(name)
    if getattr(dtype, "time_zone", None) is None:
        return frame.with_columns({_DATE: dates})
    if frame.engine in _IN_UTC:
        return Frame.of(_IN_UTC[frame.engine](frame.with_columns({_DATE: dates}).query.to_native()))
    return frame.with_columns({_DATE: dates.dt.convert_time_zone("UTC")})


def _duckdb(frame: Native) -> Native:
    return frame.project(f"* REPLACE (make_timestamp(epoch_us({_DATE})) AS {_DATE})")


def _spark(frame: Native) -> Native:
    from pyspark.sql import functions

    day = functions.floor(functions.unix_seconds(_DATE) / _DAYS_SECONDS)
    return frame.withColumn(_DATE, functions.date_from_unix_date(day.cast("int")))


def _ibis(frame: Native) -> Native:
    import ibis

    start = ibis.timestamp(f"{_EPOCH}-01-01", timezone="UTC")
    day = frame[_DATE].delta(start, unit="microsecond") // (_DAYS_SECONDS * 10**6)
    return frame.mutate(**{_DATE: ibis.date(_EPOCH, 1, 1) + day.cast("int32").as_interval("D")})


_IN_UTC: dict[str, Callable[[Native], Native]] = {"duckdb": _duckdb, "pyspark": _spark, "ibis": _ibis}
"""These read a time in the zone of their connection, and narwhals cannot convert it."""


def period_key(period: str) -> nw.Expr:
    """The ordinal that pandas gives each date's period."""
    check_choice("period", period, FREQUENCIES)
    dates = nw.col(_DATE)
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
