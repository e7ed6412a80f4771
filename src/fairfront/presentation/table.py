"""The one model of a table. `frames`, `html` and `terminal` render it.

A column holds numbers, with their style and interval, and they become text only when the table is printed. A column
with a `key` is part of a frame, and one with a `heading` is printed. Most have both.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import repeat
from math import inf, isnan, nan
from typing import NamedTuple, TypeAlias

import numpy as np

from fairfront.auditing.limit import Verdict
from fairfront.core.types import Label
from fairfront.presentation import formats
from fairfront.presentation.formats import Style, decimal

WITHHELD = "withheld"
_INLINE = "inline"
_LONGEST_UNWRAPPED_NOTE = 24
"""Characters. A longer note may wrap, or it would push a page's table out of sight."""

Data: TypeAlias = Sequence[Label | None] | np.ndarray
"""One column of a frame."""


class Cell(NamedTuple):
    text: str
    note: str = ""
    """It stands below the text, in small type."""
    css_class: str = ""
    short_note: str | None = None
    """If there is one, it stands for the note in the terminal, where width is scarce."""

    @property
    def is_inline(self) -> bool:
        """Whether the note stands beside the text."""
        return self.css_class == _INLINE

    @property
    def terminal_note(self) -> str:
        return self.note if self.short_note is None else self.short_note

    @property
    def on_one_line(self) -> str:
        return f"{self.text} ({self.note})" if self.note else self.text


class PrintedColumn(NamedTuple):
    heading: str
    short_heading: str
    cells: list[Cell]


class Value(NamedTuple):
    """One number, and all that is shown with it."""

    value: float
    style: Style
    low: float = nan
    high: float = nan
    before: float | None = None
    """The same figure before a repair. An arrow leads from it."""
    is_approximate: bool = False
    note: str = ""
    if_undefined: str = formats.UNDEFINED
    in_place_of_interval: str = ""

    @property
    def text(self) -> str:
        if isnan(self.value):
            return self.if_undefined
        if self.before is None:
            return self.style(self.value)
        return f"{self.style(self.before)} → {self.style(self.value)}"

    @property
    def interval(self) -> str:
        if self.in_place_of_interval or isnan(self.value):
            return self.in_place_of_interval
        ends = formats.interval(self.style, self.low, self.high)
        return f"about {ends}" if ends and self.is_approximate else ends

    @property
    def short_interval(self) -> str:
        """The ends joined by a dash, where neither is negative or unbounded."""
        if self.in_place_of_interval or isnan(self.value) or not 0 <= self.low <= self.high < inf:
            return self.interval
        ends = f"{self.style(self.low)}-{self.style(self.high)}"
        return f"~{ends}" if self.is_approximate else ends


@dataclass(frozen=True)
class TableColumn(ABC):
    heading: str | None
    _: KW_ONLY
    key: str | None = None
    short_heading: str | None = None
    """For the terminal. By default, the heading in lower case."""
    withheld: Collection[int] = ()
    """The rows whose figures are one or two persons' own. They are in a frame, and are never printed."""

    @abstractmethod
    def data(self) -> dict[str, Data]:
        """Return its columns of a frame, by name."""

    @abstractmethod
    def cells(self) -> list[Cell]: ...

    def printed(self) -> list[PrintedColumn]:
        if self.heading is None:
            return []
        return [PrintedColumn(self.heading, self.short_heading or self.heading.lower(), self.cells())]


@dataclass(frozen=True)
class Words(TableColumn):
    """Names, sentences and other values that are not measured."""

    values: Sequence[Label | None]
    shown: Sequence[str] | None = None
    """What is printed, if that is not the values themselves."""
    notes: Sequence[str] | None = None
    """For a page alone."""

    def data(self) -> dict[str, Data]:
        return {} if self.key is None else {self.key: self.values}

    def cells(self) -> list[Cell]:
        texts = self.values if self.shown is None else self.shown
        return [Cell(str(text), note, "words", short_note="") for text, note in zip(texts, self.notes or repeat(""))]


@dataclass(frozen=True)
class Verdicts(TableColumn):
    values: Sequence[Verdict | None]
    as_measured: bool = False
    """They judge the estimates, and show nothing of new rows."""

    def data(self) -> dict[str, Data]:
        return {} if self.key is None else {self.key: self.values}

    def cells(self) -> list[Cell]:
        note = "as measured" if self.as_measured else ""
        return [Cell("") if verdict is None else Cell(verdict, note, verdict) for verdict in self.values]


@dataclass(frozen=True, kw_only=True)
class _Measured(TableColumn):
    interval_heading: str | None = None
    """With one, the intervals are printed as a column of their own. Otherwise each stands below its value."""
    interval_keys: tuple[str, str] | None = None
    """The names of the intervals' ends in a frame."""
    is_inline: bool = False
    """Each interval stands beside its value."""

    @abstractmethod
    def each(self) -> Sequence[Value]: ...

    def cells(self) -> list[Cell]:
        return [self._cell(value) for value in self.each()]

    def _cell(self, value: Value) -> Cell:
        if value.note or self.interval_heading is not None:
            return Cell(value.text, value.note, "pair" if len(value.note) > _LONGEST_UNWRAPPED_NOTE else "")
        return Cell(value.text, value.interval, _INLINE if self.is_inline else "", value.short_interval)

    def printed(self) -> list[PrintedColumn]:
        columns = super().printed()
        if self.interval_heading is not None:
            intervals = [Cell(value.interval, css_class="interval") for value in self.each()]
            columns.append(PrintedColumn(self.interval_heading, self.interval_heading, intervals))
        return columns


@dataclass(frozen=True)
class MixedNumbers(_Measured):
    """Numbers that each have their own style or note."""

    values: Sequence[Value]

    def each(self) -> Sequence[Value]:
        return self.values

    def data(self) -> dict[str, Data]:
        if self.key is None:
            return {}
        data: dict[str, Data] = {self.key: [each.value for each in self.values]}
        if self.interval_keys is not None:
            low_key, high_key = self.interval_keys
            data[low_key] = [each.low for each in self.values]
            data[high_key] = [each.high for each in self.values]
        return data


@dataclass(frozen=True)
class Numbers(_Measured):
    """Numbers of one style. They stay in arrays, so a frame of many groups needs no loop over its rows."""

    values: np.ndarray
    style: Style
    low: np.ndarray | None = None
    high: np.ndarray | None = None
    before: np.ndarray | None = None
    is_approximate: bool = False
    if_undefined: str = formats.UNDEFINED

    def each(self) -> list[Value]:
        return [self.at(row) for row in range(len(self.values))]

    def at(self, row: int) -> Value:
        return Value(
            value=self.values[row],
            style=self.style,
            low=nan if self.low is None else self.low[row],
            high=nan if self.high is None else self.high[row],
            before=None if self.before is None else self.before[row],
            is_approximate=self.is_approximate,
            if_undefined=self.if_undefined,
        )

    def data(self) -> dict[str, Data]:
        if self.key is None:
            return {}
        data: dict[str, Data] = {self.key: self.values}
        if self.interval_keys is not None and self.low is not None and self.high is not None:
            data.update(zip(self.interval_keys, (self.low, self.high)))
        return data


def ends_of(key: str) -> tuple[str, str]:
    """Return the usual names of an interval's ends in a frame."""
    return f"{key}_low", f"{key}_high"


class Printed(NamedTuple):
    """A table as text."""

    headings: list[str]
    short_headings: list[str]
    rows: list[Sequence[Cell]]


@dataclass(frozen=True)
class Table:
    name: str
    columns: Sequence[TableColumn]
    _: KW_ONLY
    note: str = ""
    index: tuple[str, ...] = ()
    """The keys of the columns that name a frame's rows."""
    footer: Sequence[str] = ()
    """The first cells of a last row, which is printed and is in no frame."""
    marked: Collection[int] = ()
    """The rows that stand out."""
    text_columns: int = 1
    """How many printed columns, from the left, hold words and not figures."""
    is_stacked: bool = False
    """On a phone each cell has a line to itself, as long notes need. Other wide tables have three cells to a line."""

    def printed(self) -> Printed:
        columns = []
        for column in self.columns:
            own = column.printed()
            if own:
                for row in column.withheld:
                    for each in own:
                        each.cells[row] = Cell("")
                    own[0].cells[row] = Cell(WITHHELD)
            columns += own
        rows: list[Sequence[Cell]] = list(zip(*(column.cells for column in columns)))
        if self.footer:
            blanks = [""] * (len(columns) - len(self.footer))
            rows.append([Cell(text) for text in (*self.footer, *blanks)])
        return Printed([column.heading for column in columns], [column.short_heading for column in columns], rows)


BLANK = Value(np.nan, decimal, if_undefined="")
