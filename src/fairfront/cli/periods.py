"""`--by`: the period or segment of each row."""

import shlex
from typing import NamedTuple

import pandas as pd

from fairfront.cli.inputs import LabelledFile, find_all
from fairfront.core.columns import spelling
from fairfront.errors import InputError, listing
from fairfront.io.tables.values import holds_dates

FREQUENCIES = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}


class Periods(NamedTuple):
    column: str
    period: str | None
    """What the column's dates are cut into. Without it, its values are the periods."""

    @classmethod
    def named(cls, source: LabelledFile, by: str, period: str | None) -> "Periods":
        """`by` is a column; or, if the file has none of that name, a period of its only column of dates."""
        file = source.file
        if period or by not in FREQUENCIES or by in map(spelling, file.names):
            return cls(file.find(by), period)
        first = next(file.chunks(file.names))
        stated = find_all(file, source.reading.date)
        dated = [name for name, column in first.items() if name in stated or holds_dates(column)]
        if len(dated) != 1:
            found = f"and {listing(dated)} all hold dates" if dated else "nor one that clearly holds dates"
            example = shlex.quote(dated[0]) if dated else "COLUMN"
            raise InputError(f"{file.path} has no column {by!r}, {found}. Name one: --by {example} --period {by}")
        return cls(dated[0], by)

    def of(self, values: pd.Series) -> pd.Series:
        if self.period is None:
            return values.astype(object)  # as words, which stay in the order of the file
        if values.dtype.kind != "M":
            raise InputError(f"--period needs dates, and the column {self.column!r} holds none.")
        return values.dt.tz_localize(None).dt.to_period(FREQUENCIES[self.period])
