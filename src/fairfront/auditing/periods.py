"""The periods of `by=`: cutting dates into them, their order, and those of the calendar that have no rows."""

import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from itertools import pairwise

import numpy as np
import pandas as pd

from fairfront import limits
from fairfront.auditing.period_order import places_in_time
from fairfront.core.columns import plain
from fairfront.core.types import Label
from fairfront.errors import InputError, check_choice

FREQUENCIES = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
_DAY = r"\d{4}-\d\d-\d\d"
_CUT_NAMES = {"day": _DAY, "week": f"{_DAY}/{_DAY}", "month": r"\d{4}-\d\d", "quarter": r"\d{4}Q\d"}
_MONTH_FORMS = ("%Y-%m", "%Y/%m", "%Y.%m", "%Y%m", "%m/%Y", "%m-%Y", "%b %Y", "%B %Y", "%b-%Y", "%b-%y", "%b", "%B")
_DAY_FORMS = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%d %H:%M:%S+00:00")
_QUARTERS = (
    r"(?P<start>\D*)(?P<year>\d{4})(?P<middle>\W*[Qq])(?P<quarter>[1-4])",
    r"(?P<start>[Qq])(?P<quarter>[1-4])(?P<middle>\D*)(?P<year>\d{4}|\d\d)",
    r"(?P<start>)(?P<quarter>[1-4])(?P<middle>[Qq]\W*)(?P<year>\d{4}|\d\d)",
)
_NUMBERED_WEEK = r"(\d{4}|)(\W*[Ww](?:k|eek|EEK)?\W*)(\d\d?)"
_YEARS = range(1900, 2101)
"""Other numbers in the place of a year are codes."""
_WEEK = timedelta(days=7)
_WEEKS = 52


def cut_dates(dates: pd.Series, period: str) -> pd.Series:
    """Each date's day, week, month, quarter or year. A time with a zone falls into them by UTC."""
    check_choice("period", period, FREQUENCIES)
    if dates.dtype.kind != "M" and pd.api.types.infer_dtype(dates) not in ("date", "datetime"):
        raise needing_dates(dates.name)
    times = pd.DatetimeIndex(pd.to_datetime(dates, utc=True)).tz_localize(None)
    return pd.Series(times.to_period(FREQUENCIES[period]), dates.index, name=dates.name)


def needing_dates(column: object) -> InputError:
    return InputError(
        f"period= (--period) needs dates, and the column {column!r} holds none. In Python, convert text to dates first."
    )


def length_of(names: Sequence[Label]) -> str:
    """Which of the periods of `cut_dates` these all are, or "other"."""
    return next(
        (own for own, form in _CUT_NAMES.items() if all(re.fullmatch(form, str(name)) for name in names)), "other"
    )


def periods_of(by: pd.Series, in_row_order: bool) -> tuple[np.ndarray, list[Label]]:
    """Each row's period, in order of time or of the user's categories. Other words stay in the order of the rows.

    Args:
        in_row_order: `by` is in the order of the user's rows, and not in that of an engine's cells or of a sum.
    """
    check_period_count(by.nunique())
    is_categorical = isinstance(by.dtype, pd.CategoricalDtype)
    is_time = isinstance(by.dtype, pd.PeriodDtype) or by.dtype.kind in "mM"
    codes, names = pd.factorize(by, sort=is_categorical or is_time)
    # pandas sorts categories by the alphabet, unless the user has given them an order.
    has_own_order = is_categorical and (by.cat.ordered or not by.cat.categories.is_monotonic_increasing)
    if not is_time and not has_own_order:
        are_in_blocks = in_row_order and int(np.count_nonzero(np.diff(codes))) < len(names) and not is_categorical
        order = places_in_time([str(name) for name in names], are_in_blocks)
        if order is not None:
            codes, names = np.append(np.argsort(order), -1)[codes], names[order]
    if isinstance(names, pd.DatetimeIndex):
        names = names.astype(str)
    return codes, [plain(name) for name in names]


def check_period_count(count: int) -> None:
    remedy = 'If the column holds dates, cut them with period="month" (--period month), or into quarters or years.'
    limits.check_limit(count, limits.PERIODS, "periods", remedy)


def whole_calendar(names: Sequence[Label]) -> list[Label]:
    """The periods, with any weeks, months or quarters between them. Days are often idle, so none is added."""
    texts = list(map(str, names))
    calendar = _months(texts) or _quarters(texts) or _weeks(texts) or _numbered_weeks(texts) or texts
    remedy = f"That counts those with no rows between {texts[0]!r} and {texts[-1]!r}. Is one of these mistyped?"
    limits.check_limit(len(calendar), limits.PERIODS, "periods", remedy)
    if calendar == texts:
        return list(names)
    given = dict(zip(texts, names))
    are_whole = all(isinstance(name, int) for name in names)
    return [given.get(text, int(text) if are_whole else text) for text in calendar]


def _parsed(texts: Sequence[str], forms: Sequence[str]) -> tuple[list[datetime], str] | None:
    """The rising times that the texts spell in one of the forms, and that form."""
    for form in forms:
        try:
            times = [datetime.strptime(text, form) for text in texts]
        except ValueError:
            continue
        if "y" not in form.lower():  # months alone, of which an earlier one starts the next year
            times = [time.replace(year=time.year + (time < times[0])) for time in times]
        is_spelt_so = all(time.strftime(form) == text and time.year in _YEARS for time, text in zip(times, texts))
        if is_spelt_so and all(earlier < later for earlier, later in pairwise(times)):
            return times, form
    return None


def _months(texts: Sequence[str]) -> list[str] | None:
    """Months may be named by their first or their last day, and then quarters and years may be too."""
    parsed = _parsed(texts, _MONTH_FORMS + _DAY_FORMS)
    if parsed is None or any(time.time() != datetime.min.time() for time in parsed[0]):
        return None
    times, form = parsed
    shift = timedelta(days=int(times[0].day != 1))  # from a month's last day to the next one's first
    starts = [time + shift for time in times]
    if any(start.day != 1 for start in starts):
        return None
    numbers = np.array([12 * start.year + start.month - 1 for start in starts])
    steps = (12, 3, 1) if form in _DAY_FORMS else (1,)
    step = next(step for step in steps if not (np.diff(numbers) % step).any())
    every = range(numbers[0], numbers[-1] + 1, step)
    return [(datetime(number // 12, number % 12 + 1, 1) - shift).strftime(form) for number in every]


def _quarters(texts: Sequence[str]) -> list[str] | None:
    """Such as "2026Q3", "Q3 2026", "Q3 FY26" or "3Q26"."""
    for form in _QUARTERS:
        parts = pd.Series(texts, dtype=object).str.extract(f"^{form}$")
        if parts.isna().any(axis=None) or len(set(zip(parts.start, parts.middle, parts.year.str.len()))) > 1:
            continue
        numbers = 4 * parts.year.astype(int) + parts.quarter.astype(int) - 1
        if not numbers.is_monotonic_increasing:
            return None
        years, quarters = np.divmod(np.arange(numbers.min(), numbers.max() + 1), 4)
        calendar = pd.DataFrame({"start": parts.start[0], "middle": parts.middle[0], "quarter": quarters + 1})
        calendar["year"] = [f"{year:0{len(parts.year[0])}}" for year in years]
        return ["".join(row) for row in calendar[parts.columns].astype(str).to_numpy()]
    return None


def _weeks(texts: Sequence[str]) -> list[str] | None:
    """A week is named by one of its days, or as pandas names it, by its first and its last."""
    parsed = _parsed([text.partition("/")[0] for text in texts], _DAY_FORMS)
    if parsed is None:
        return None
    times, form = parsed
    steps = [later - earlier for earlier, later in pairwise(times)]
    has_both_ends = "/" in texts[0]
    if any(step % _WEEK for step in steps) or not (has_both_ends or _WEEK in steps):
        return None

    def name(start: date) -> str:
        return f"{start:{form}}/{start + timedelta(days=6):{form}}" if has_both_ends else f"{start:{form}}"

    calendar = [name(times[0] + week * _WEEK) for week in range((times[-1] - times[0]) // _WEEK + 1)]
    return calendar if set(texts) <= set(calendar) else None


def _numbered_weeks(texts: Sequence[str]) -> list[str] | None:
    """Such as "2026-W07" or "week 7". A year is taken to have 52, unless a later one is named."""
    parts = pd.Series(texts, dtype=object).str.extract(f"^{_NUMBERED_WEEK}$")
    if parts.isna().any(axis=None) or parts[1].nunique() > 1 or parts[0].str.len().nunique() > 1:
        return None
    width = 2 if parts[2].str.startswith("0").any() or parts[2].str.len().min() == 2 else 1
    calendar = [texts[0]]
    for ((year, word, week), (next_year, _, next_week)), text in zip(pairwise(parts.to_numpy()), texts[1:]):
        is_new_year = next_year != year or int(next_week) < int(week)
        between = [(year, own) for own in range(int(week) + 1, _WEEKS + 1 if is_new_year else int(next_week))]
        if year:
            between += [(own, week) for own in range(int(year) + 1, int(next_year)) for week in range(1, _WEEKS + 1)]
        between += [(next_year, own) for own in range(1, int(next_week)) if is_new_year]
        calendar += [f"{own_year}{word}{own:0{width}}" for own_year, own in between] + [text]
    return calendar if len(set(calendar)) == len(calendar) else None
