"""The objects in a column's cells, such as the intervals of `pandas.cut`, which a schema can only hold as text."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from typing import Literal
from uuid import UUID

import pandas as pd

_CLOSED = {"(]": "right", "[)": "left", "[]": "both", "()": "neither"}


def _interval(text: str) -> pd.Interval:
    ends = text[1:-1].split(", ")
    closed = _CLOSED[text[0] + text[-1]]
    for read in (int, float, pd.Timestamp):
        with suppress(ValueError):
            return pd.Interval(*map(read, ends), closed=closed)
    return pd.Interval(*map(pd.Timedelta, ends), closed=closed)


READERS: dict[str, Callable[[str], object]] = {
    "Interval": _interval,
    "Timestamp": pd.Timestamp,
    "Timedelta": pd.Timedelta,
    "Period": pd.Period,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "Decimal": Decimal,
    "UUID": UUID,
}
"""By the name of a type, what makes one of its objects from that object's text."""


def cell_type(values: Sequence[object]) -> str:
    """The name of the values' common type, if their texts give them back. Otherwise it is empty."""
    names = {type(value).__name__ for value in values}
    if len(names) != 1 or (name := names.pop()) not in READERS:
        return ""
    with suppress(ValueError, TypeError, LookupError):
        if all(READERS[name](str(value)) == value for value in values):
            return name
    return ""


def gap_type(values: pd.Series) -> Literal["", "None", "NaN"]:
    """What stands in all the gaps of a column of objects. It is empty if there are none, or several kinds."""
    kinds = set(map(type, values[values.isna().to_numpy()])) if values.dtype == object else set()
    if kinds == {type(None)}:
        return "None"
    return "NaN" if kinds and all(issubclass(kind, float) for kind in kinds) else ""
