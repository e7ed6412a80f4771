"""Reading text cells as numbers, dates and categories. What could be read two ways is refused."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fairfront.data.encoding import CATEGORY, DATE, NUMBER
from fairfront.errors import InputError
from fairfront.io.tables.numbers import PATTERNS, Plain, parse, parse_plain, whole_if_possible
from fairfront.io.tables.spelling import GAPS, Spellings

TEXT, LABEL = "text", "label"
CELLS = pd.StringDtype("pyarrow")
LABEL_GAPS = GAPS | {"na", "n/a", "#n/a", "nan", "null"}
NUMBER_GAPS = LABEL_GAPS | {"none", "-", "--", ".", "\\n", "<na>", "nat", "#div/0!", "#value!", "#ref!", "#num!"}

_DAY_AND_MONTH = r"(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b"
_DATE = (
    rf"(\d{{4}}[./-]\d{{1,2}}[./-]\d{{1,2}}|{_DAY_AND_MONTH}|\d{{1,2}}[ -][a-z]{{3,9}}\.?[ ,-]+\d{{2,4}}"
    r"|[a-z]{3,9}\.? \d{1,2},? \d{4})([ t]\d{1,2}:\d\d.*)?"
)


@dataclass
class Interpreter:
    """Reads the columns of one file, or of several that belong together, chunk after chunk."""

    decimal: str | None = None
    dayfirst: bool | None = None
    separator: str = ""
    kinds: dict[Any, str] = field(default_factory=dict)
    """What some columns must be. The first chunk decides the others."""
    spellings: dict[Any, Spellings] = field(default_factory=dict)

    def __call__(self, table: pd.DataFrame) -> pd.DataFrame:
        unread = {name: column for name, column in table.items() if self._needs_reading(column)}
        plain = {name: numbers for name, column in unread.items() if (numbers := self._plain(column))}
        cells = {name: _Cells(column) for name, column in unread.items() if name not in plain}
        for name in unread.keys() - self.kinds.keys():
            self.kinds[name] = NUMBER if name in plain else cells[name].kind()
        # A column that can be read only one way shows how the file writes the others.
        marks = {name: column.marks() for name, column in cells.items() if self.kinds[name] in (NUMBER, LABEL)}
        shown = {fits[0] for fits in (*marks.values(), *(column.marks for column in plain.values())) if len(fits) == 1}
        self.decimal = self.decimal or (shown.pop() if len(shown) == 1 else None)
        read = {name: whole_if_possible(column.values) for name, column in plain.items()}
        read |= {name: self._read(name, column, marks.get(name, [])) for name, column in cells.items()}
        return pd.DataFrame({name: read.get(name, column) for name, column in table.items()}, table.index, copy=False)

    def notes(self, columns: Collection[Any] | None = None) -> list[str]:
        chosen = {name: s for name, s in self.spellings.items() if columns is None or name in columns}
        return [note for name, spellings in chosen.items() for note in spellings.notes(name)]

    def _needs_reading(self, column: pd.Series) -> bool:
        """A typed column is taken as it is, and a typed file's words are categories unless they are dates."""
        if self.kinds.get(column.name) == TEXT:
            return False
        return column.dtype == CELLS or pd.api.types.infer_dtype(column) in ("string", "categorical")

    def _plain(self, column: pd.Series) -> Plain | None:
        may_be_numbers = column.dtype == CELLS and self.kinds.get(column.name, NUMBER) in (NUMBER, LABEL)
        return parse_plain(column) if may_be_numbers else None

    def _read(self, name: Any, cells: "_Cells", marks: list[str]) -> Any:
        kind = self.kinds[name]
        if kind == NUMBER or (kind == LABEL and marks):
            return cells.spread(self._numbers(name, cells, marks))
        if kind == DATE:
            return cells.spread(self._dates(name, cells))
        if kind == LABEL and set(cells.values) <= {"true", "false"}:
            return cells.spread((cells.values == "true").to_numpy(dtype=float)).astype("boolean")
        return self.spellings.setdefault(name, Spellings(gaps=LABEL_GAPS if kind == LABEL else GAPS))(cells.column)

    def _numbers(self, name: Any, cells: "_Cells", marks: list[str]) -> np.ndarray:
        if not marks:
            stray = min((cells.failing(pattern) for pattern in PATTERNS.values()), key=len)
            raise InputError(
                f"The column {name!r} holds numbers, but {cells.where(stray)}. Mend or empty that cell; or, if the "
                f"column holds codes, pass --categorical {name}."
            )
        readings = [parse(cells.values, mark) for mark in ([self.decimal] if self.decimal in marks else marks)]
        differ = readings[0] != readings[-1]
        # A point is a decimal point unless the file has the semicolons of the decimal comma's countries.
        if differ.any() and (self.separator == ";" or (self.separator != "," and "," in cells.values[differ].iloc[0])):
            raise InputError(
                f"In the column {name!r}, {cells.where(cells.values[differ])}, which may be a decimal or a number in "
                "thousands. Name the decimal mark with --decimal."
            )
        return readings[0]

    def _dates(self, name: Any, cells: "_Cells") -> np.ndarray:
        if len(stray := cells.failing(_DATE)):
            raise InputError(f"The column {name!r} holds dates, but {cells.where(stray)}. Mend or empty that cell.")
        texts = cells.values.astype(object)
        parts = texts.str.extract(f"^{_DAY_AND_MONTH}").dropna().astype(int)
        if len(parts):
            if (parts[0] > 12).any() != (parts[1] > 12).any():
                self.dayfirst = bool((parts[0] > 12).any())
            elif self.dayfirst is None and (parts[0] != parts[1]).any():
                unclear = cells.values[parts.index[parts[0] != parts[1]]]
                raise InputError(
                    f"In the column {name!r}, {cells.where(unclear)}. "
                    "Is the day first? Pass --day-first or --month-first."
                )

        def iso(match: re.Match[str]) -> str:
            day, month = (match[1], match[2]) if self.dayfirst else (match[2], match[1])
            return f"{'' if len(match[3]) == 4 else '19' if match[3] >= '69' else '20'}{match[3]}-{month:0>2}-{day:0>2}"

        texts = texts.str.replace(f"^{_DAY_AND_MONTH}", iso, regex=True).str.upper()
        dates = pd.to_datetime(texts, format="mixed", utc=True, errors="coerce")
        if dates.isna().any():
            raise InputError(
                f"The column {name!r} holds dates, but {cells.where(cells.values[dates.isna()])}, which is not one."
            )
        return dates.dt.tz_localize(None).to_numpy()


class _Cells:
    """A column's distinct cells, in lower case and without those that mark a gap."""

    def __init__(self, column: pd.Series) -> None:
        self.column = column
        self.codes, found = pd.factorize(column)
        values = pd.Series(found).astype(CELLS)
        if values.str.contains("[^ -~]").any():
            values = values.str.normalize("NFKC").str.replace("\u2212", "-").str.replace("\u2019", "'")
        values = values.str.strip().str.lower()
        self.distinct, self.values = len(values), values[~values.isin(NUMBER_GAPS)]
        self._failing: dict[str, pd.Series] = {}

    def failing(self, pattern: str) -> pd.Series:
        if pattern not in self._failing:
            self._failing[pattern] = self.values[~self.values.str.fullmatch(pattern).to_numpy(dtype=bool)]
        return self._failing[pattern]

    def marks(self) -> list[str]:
        """The decimal marks with which every cell is a number."""
        return [mark for mark, pattern in PATTERNS.items() if not len(self.failing(pattern))]

    def kind(self) -> str:
        """Many different numbers with a stray word or two are numbers, so that the word is reported."""
        few = min(2, len(self.values) // 20)
        if len(self.values) and len(self.failing(_DATE)) <= few:
            return DATE
        strays = min(len(self.failing(pattern)) for pattern in PATTERNS.values())
        return NUMBER if strays <= few and len(self.values) and self.column.dtype == CELLS else CATEGORY

    def where(self, values: pd.Series) -> str:
        row = int(np.argmax(self.codes == values.index[0]))
        return f"row {self.column.index[row] + 1:,} of its data has {self.column.iloc[row]!r}"

    def spread(self, values: np.ndarray) -> pd.Series:
        """From one value for each distinct cell, to the column. Whole numbers stay whole."""
        spread = pd.Series(values, index=self.values.index).reindex(range(self.distinct + 1)).to_numpy()[self.codes]
        return pd.Series(whole_if_possible(spread), index=self.column.index)
