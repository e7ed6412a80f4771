"""The order in time of periods that are named in words, such as "Q3 2024", "March" or "week 10"."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from fairfront.core.columns import YEAR_AND_MONTH
from fairfront.errors import InputError

MONTH_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
MONTHS = {spelt: number for number, name in enumerate(MONTH_NAMES, start=1) for spelt in (name, name[:3], name[:4])}
PART = re.compile(rf"(\d{{1,15}}|(?<![a-z])(?:{'|'.join(MONTHS)})(?![a-z]))")
"""A number or a month's name."""
_QUARTER, _DECEMBER = 3, 12
_LAST_OF_YEAR = (4, _DECEMBER, 52, 53)
"""The numbers of a year's last quarter, month and week."""


def are_segments(names: Iterable[object]) -> bool:
    """Whether all are plain words, such as jobs or regions, with no number or month in them."""
    return all(isinstance(name, str) and not PART.search(name.lower()) for name in names)


def places_in_time(names: Sequence[str], are_in_blocks: bool) -> np.ndarray | None:
    """The positions of the names from the earliest to the latest, or None if their words do not show an order.

    Args:
        names: In the order in which the rows have them.
        are_in_blocks: Each period's rows stand together. Then December may be followed by January.
    """
    texts = pd.Series([name.strip().lower() for name in names], dtype=object)
    as_numbers = pd.to_numeric(texts, errors="coerce")
    has_padded_months = texts.str.fullmatch(r"\d{4}\.0\d").any()  # 2024.1 is then October
    if as_numbers.notna().all() and (has_padded_months or not texts.str.fullmatch(YEAR_AND_MONTH).all()):
        numbers = as_numbers.to_numpy()
        return None if are_in_blocks and _runs_over_new_year(numbers, numbers.max()) else numbers.argsort(kind="stable")

    pieces = [PART.split(text) for text in texts]
    wordings = {tuple(word.strip(" .") for word in own[::2]) for own in pieces}
    if len(wordings) > 1:
        starts_with_year = texts.str.match(r"\d{4}\b").all()
        return np.argsort(texts.to_numpy(), kind="stable") if starts_with_year else None

    parts = pd.DataFrame([own[1::2] for own in pieces])
    table = parts.map(lambda part: MONTHS.get(part) or int(part))
    places = _most_significant_first(parts, table, wordings.pop())
    if not places:
        return None
    numbers = table[places[0]].to_numpy()
    are_months = parts.shape[1] == 1 and parts[0].isin(MONTHS).all()
    if len(places) == 1 and are_in_blocks and _runs_over_new_year(numbers, _DECEMBER if are_months else numbers.max()):
        return None
    if are_months and not (are_in_blocks and (np.diff(numbers) > 0).all()):
        _check_within_one_year(np.sort(numbers))
    return table.sort_values(places, kind="stable").index.to_numpy()


def _most_significant_first(parts: pd.DataFrame, numbers: pd.DataFrame, words: Sequence[str]) -> list[int]:
    """The places of the parts that vary, from the year down. There are none if that order is unclear."""
    varying = [place for place in numbers if numbers[place].nunique() > 1]
    years = [place for place in parts if parts[place].str.fullmatch(r"\d{4}").all()]
    if len(varying) <= 1 or years[:1] == [0]:
        return varying
    if not years:
        return _without_full_year(parts, numbers, varying, words) if len(varying) == 2 else []

    others = [place for place in varying if place not in years]
    if len(others) <= 1:
        return years + others
    named_months = [place for place in others if parts[place].isin(MONTHS).all()]
    months = named_months or [place for place in others if numbers[place].max() <= 12]
    if len(others) == 2 and len(months) == 1:
        return years + months + [place for place in others if place not in months]
    return []


def _without_full_year(
    parts: pd.DataFrame, numbers: pd.DataFrame, varying: list[int], words: Sequence[str]
) -> list[int]:
    """The same for two parts, as in "Q1 FY24", "4Q24" or "Nov-24"."""
    first, second = varying
    if words[second] == "q" or re.search(r"(?<![a-z])q$", words[first]):
        is_quarter_first = numbers[first].max() <= _LAST_OF_YEAR[0]
        return [second, first] if is_quarter_first else varying
    if re.search(r"(?<![a-z])q$", words[second]):
        return varying
    if not parts[first].isin(MONTHS).all():
        return []
    return [second, first] if are_years(numbers[second].to_numpy(), numbers[first].to_numpy()) else varying


def are_years(numbers: np.ndarray, months: np.ndarray) -> bool:
    """The numbers beside some months are years if that makes most months follow each other, and otherwise days."""
    steps = np.diff(np.sort(_DECEMBER * numbers + months))
    return bool(np.median(steps) <= 2)


def _runs_over_new_year(numbers: np.ndarray, last: int) -> bool:
    """Whether the numbers rise through at most a year, and are closer together if a new one starts among them."""
    steps = np.diff(numbers)
    if last not in _LAST_OF_YEAR or numbers.min() < 1 or (steps < 0).sum() != 1:
        return False
    return bool(steps.min() + last <= numbers[0] - numbers[-1])


def _check_within_one_year(months: np.ndarray) -> None:
    """Months that reach both ends of the year, and have a longer gap within it, may as well run over a new one."""
    over_new_year = months[0] + _DECEMBER - months[-1]
    if over_new_year <= _QUARTER and over_new_year < np.diff(months).max():
        raise InputError(
            "The months in by (--by) have no year, and may run over a new one, so their order is not known. Give each "
            'its year, as in "Dec 2026", or make the column an ordered pandas categorical.'
        )
