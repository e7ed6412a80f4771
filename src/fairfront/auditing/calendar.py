"""The weeks, months and quarters that lie between an audit's periods, and have no rows."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fairfront import limits
from fairfront.auditing.period_order import MONTH_NAMES, MONTHS, PART, are_years, places_in_time
from fairfront.core.types import Label
from fairfront.errors import InputError

_MONTH_FORMS = ("%Y-%m", "%Y/%m", "%Y.%m", "%Y%m", "%m/%Y", "%m-%Y", "%b %Y", "%B %Y", "%b-%Y", "%b-%y", "%b", "%B")
_DAY_FORMS = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S")
_ZONE = r"(?<=:\d\d:\d\d)[+-]\d\d:\d\d$"
_YEARS = range(1900, 2101)
"""Other numbers in the place of a year are codes."""
_WEEK = timedelta(days=7)
_QUARTERS, _MONTHS, _WEEKS = 4, 12, 52
_UNITS = {"h": 2, "q|qtr|quarter": _QUARTERS, "m|month": _MONTHS, "w|wk|week|kw": _WEEKS}
"""The words that stand before a number, and how many of each a year has. It has a 53rd week only if that is named."""


def whole_calendar(names: Sequence[Label]) -> list[Label]:
    """The periods, with any weeks, months or quarters between them. Days are often idle, so none is added."""
    texts = [re.sub(_ZONE, "", str(name)) for name in names]
    calendar = _calendar(texts)
    if calendar is None:  # the user's categories may be in any order
        with suppress(InputError):
            if (order := places_in_time(texts, are_in_blocks=False)) is not None:
                in_time = _calendar([texts[place] for place in order]) or []
                calendar = texts + [text for text in in_time if text not in texts]
    if calendar is None or len(calendar) == len(names):
        return list(names)
    remedy = f"That counts those with no rows between {texts[0]!r} and {texts[-1]!r}. Is one of these mistyped?"
    limits.check_limit(len(calendar), limits.PERIODS, "periods", remedy)
    given = dict(zip(texts, names))
    are_whole = all(isinstance(name, int) for name in names)
    return [given.get(text, int(text) if are_whole else text) for text in calendar]


def _calendar(texts: Sequence[str]) -> list[str] | None:
    """None unless the texts name weeks, months or quarters, from the earliest on."""
    return _months(texts) or _weeks(texts) or _numbered(texts)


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


class _CutNames(NamedTuple):
    """Names that share their words. Each is cut into words and parts, and a part is a number or a month's name."""

    words: list[str]
    parts: list[list[str]]
    """For each name, the one or two that stand between the words."""

    def column(self, place: int) -> list[str]:
        return [own[place] for own in self.parts]

    def numbers(self, place: int) -> list[int]:
        return [MONTHS.get(part.lower()) or int(part) for part in self.column(place)]

    def written(self, place: int, number: int) -> str:
        """A part that is spelt as the others in this place are."""
        others = self.column(place)
        if others[0].isdigit():
            is_padded = any(own.startswith("0") for own in others) or min(map(len, others)) > 1
            return f"{number:0{min(map(len, others)) if is_padded else 1}}"
        name = MONTH_NAMES[number - 1][: None if max(map(len, others)) > len("sept") else 3]
        return name.upper() if others[0].isupper() else name if others[0].islower() else name.capitalize()


def _cut_up(texts: Sequence[str]) -> _CutNames | None:
    pieces = [re.split(PART.pattern, text, flags=re.IGNORECASE) for text in texts]
    if len({tuple(own[::2]) for own in pieces}) > 1 or len(pieces[0]) not in (3, 5):
        return None
    names = _CutNames(pieces[0][::2], [own[1::2] for own in pieces])
    are_alike = all(len(set(map(str.isdigit, column))) == 1 for column in zip(*names.parts))
    return names if are_alike else None


def _count_in_a_year(names: _CutNames, place: int) -> int | None:
    """How many a year has of what the part in this place counts, if the names show that."""
    numbers, before, after = names.numbers(place), names.words[place].lower(), names.words[place + 1].lower()
    has_full_year = len(names.words) == 3 and all(year in _YEARS for year in names.numbers(1 - place))
    if not names.column(place)[0].isdigit():
        if len(names.words) == 2 or has_full_year:
            return _MONTHS
        others = names.numbers(1 - place)
        return _MONTHS if len(set(others)) == 1 or are_years(np.array(others), np.array(numbers)) else None
    for word, count in _UNITS.items():
        if re.search(rf"(?<![a-z])({word})\W*$", before):
            return count
    if re.fullmatch(r"q\W*", after) and not before:
        return _QUARTERS
    if has_full_year and not re.search("[a-z]", "".join(names.words).lower()):
        years = names.numbers(1 - place)
        if max(numbers) <= 2 or all(own == (year + 1) % 100 for year, own in zip(years, numbers)):
            return None  # terms, or years such as 2023/24
        return next((count for count in (_QUARTERS, _MONTHS, _WEEKS + 1) if max(numbers) <= count), None)
    return None


def _numbered(texts: Sequence[str]) -> list[str] | None:
    """Such as "Q3 2026", "2026-W07", "week 7", "JAN 26" or "1/2026". Without years, a fall starts the next one."""
    names = _cut_up(texts)
    if names is None:
        return None

    def fits(place: int, count: int) -> bool:
        return all(1 <= number <= count + (count == _WEEKS) for number in names.numbers(place))

    counts = {place: _count_in_a_year(names, place) for place in range(len(names.words) - 1)}
    found = [(place, min(count, _WEEKS)) for place, count in counts.items() if count and fits(place, count)]
    if len(found) != 1:
        return None
    ((place, count),) = found
    numbers = names.numbers(place)
    has_years = len(counts) == 2
    years = names.numbers(1 - place) if has_years else np.cumsum(np.append(0, np.diff(numbers) < 0)).tolist()
    times = list(zip(years, numbers))
    if any(earlier >= later for earlier, later in pairwise(times)):
        return None
    if years[-1] - years[0] > len(_YEARS):  # the other number is a code
        return None

    def text(year: int, number: int) -> str:
        parts = {place: names.written(place, number)}
        if has_years:
            parts[1 - place] = names.written(1 - place, year)
        return "".join(word + parts.get(own, "") for own, word in enumerate(names.words))

    given = dict(zip(times, texts))
    every = ((year, number) for year in range(years[0], years[-1] + 1) for number in range(1, count + 1))
    between = {time for time in every if times[0] < time < times[-1]}
    calendar = [given.get(time) or text(*time) for time in sorted(between | given.keys())]
    return calendar if len(set(calendar)) == len(calendar) else None
