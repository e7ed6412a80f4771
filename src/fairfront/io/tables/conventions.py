"""How a file writes its values: what a front keeps of it, and the markers of a missing value."""

from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import TypeVar

import pandas as pd

from fairfront.core.columns import equals_any, spelling
from fairfront.core.types import Json
from fairfront.io.tables.numbers import CELLS

Setting = TypeVar("Setting")


@dataclass(frozen=True)
class Conventions:
    """What was stated or found of one file. It settles what a later file leaves unclear."""

    separator: str = ""
    decimal: str | None = None
    """It holds only for a file with the same separator."""
    missing: list[str] = field(default_factory=list)
    """The markers of a missing value in any column."""
    missing_by_column: dict[str, list[str]] = field(default_factory=dict)
    date_formats: dict[str, str] = field(default_factory=dict)
    date_orders: dict[str, str] = field(default_factory=dict)
    """For each column whose dates end with the year, how they start, such as "d.m" or "m/d"."""
    last_year: int | None = None
    percentages: list[str] = field(default_factory=list)
    """The columns whose numbers have a percent sign."""
    categorical: list[str] = field(default_factory=list)
    merge_spellings: bool = False
    offset: str | None = None
    exposure: str | None = None
    """The column of each row's offset, or the one whose logarithm that is."""

    def record(self) -> Json:
        return {name: value for name, value in asdict(self).items() if value}

    def under(self, names: Iterable[str]) -> "Conventions":
        """The same, under another file's names for the columns. Those that it lacks are left out."""
        names = list(names)
        by_spelling = {stored_name(name): name for name in names}

        def renamed(by_column: dict[str, Setting]) -> dict[str, Setting]:
            own_names = {name: name if name in names else by_spelling.get(stored_name(name)) for name in by_column}
            return {own: by_column[name] for name, own in own_names.items() if own}

        return replace(
            self,
            missing_by_column=renamed(self.missing_by_column),
            date_formats=renamed(self.date_formats),
            date_orders=renamed(self.date_orders),
            percentages=list(renamed(dict.fromkeys(self.percentages))),
            categorical=list(renamed(dict.fromkeys(self.categorical))),
        )


def stored_name(name: object) -> str:
    """What a column's name shares with a model's name for it. LightGBM stores a space as an underscore."""
    return spelling(name).replace(" ", "_")


def without_markers(column: pd.Series, markers: Collection[str]) -> pd.Series:
    """The column with gaps for these markers. Numbers and dates match by value, and text in any letter case."""
    if not markers:
        return column
    texts = pd.Series(list(markers), dtype=CELLS).str.strip()
    if column.dtype.kind in "iuf":
        is_marker = equals_any(column, texts)
    elif column.dtype.kind == "M":
        dates = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce").dropna()
        times = pd.to_datetime(column, utc=True)
        is_marker = times.isin(dates) | times.dt.normalize().isin(dates)  # a marker with no time is its whole day
    else:
        is_marker = column.astype(CELLS).str.strip().str.lower().isin(texts.str.lower())
    return column.mask(is_marker) if is_marker.any() else column
