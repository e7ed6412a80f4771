"""How one column was read at fit, and how new values are read in the same way."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Final, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from fairfront.core.columns import distinct, plain, spelling
from fairfront.core.types import ColumnName, Label
from fairfront.data.cell_types import READERS, gap_type
from fairfront.errors import InputError, listing

ColumnKind: TypeAlias = Literal["number", "date", "duration", "category", "unused"]
NUMBER: Final = "number"
DATE: Final = "date"
DURATION: Final = "duration"
CATEGORY: Final = "category"
"""A kind of column, and also the saved name of pandas' unordered categorical dtype."""
UNUSED: Final = "unused"
ORDERED: Final = "ordered category"
"""The saved name of pandas' ordered categorical dtype."""

MISSING = -1
"""The code of a blank cell."""
NEW = -2
"""The code of a value that is not among the categories."""

_EPOCH = pd.Timestamp(0, tz="UTC").as_unit("s")
"""In nanoseconds, a difference from it would overflow for dates such as 9999-12-31."""
_DAY = pd.Timedelta(days=1).as_unit("s")
_PLAIN_NUMBER = r"(0|[1-9][0-9]{0,14})(\.0+)?"
_TRUTH_VALUES = {"true": 1.0, "false": 0.0}
_WHOLE_TYPES = {"boolean": bool, "integer": int}
"""By the names that `pandas.api.types.infer_dtype` gives."""
_STANDARD_SCORES = np.linspace(-1.5, 1.5, 13)
"""Without quantiles, synthetic values lie at these distances from the mean, which cover most of a normal column."""


class _CategoryIndex(NamedTuple):
    """The positions of a column's categories, by each way of matching a value to one."""

    by_text: dict[str, int]
    by_spelling: dict[str, int]
    by_number: dict[float, list[int]]
    """Several codes may be one number, as "7" and "007" are."""


@dataclass(frozen=True)
class Column:
    """What the fit saw of one column."""

    name: ColumnName
    kind: ColumnKind
    reason: str = ""
    """Why nothing can be learnt from the column, if so. It is shown to the user, and never compared."""
    dtype: str | None = None
    """The column's pandas dtype, as `dtype_name` writes it."""
    gaps: bool = False
    """Some values were missing."""
    mean: float = 0.0
    scale: float = 1.0
    """The standard deviation, or 1 for a constant."""
    typical: list[float] = field(default_factory=list)
    """Quantiles in rising order, rounded unless they have few digits or lie on a large share of the rows."""
    sizes: list[float] = field(default_factory=list)
    """Bounds on the least and the greatest absolute value other than zero. Formats 1 and 2 have none."""
    usual: list[float] = field(default_factory=list)
    """Numbers that stand for all of the column's. They are rounded as `typical` is."""
    shares: list[float] = field(default_factory=list)
    """The share of the rows for each of those, or of the categories, and then for gaps. Formats 1 and 2 have none."""
    categories: list[Label] = field(default_factory=list)
    cell_type: str = ""
    """What the categories are the texts of, among `READERS`; or what a column of objects has, among `_WHOLE_TYPES`."""
    gap_type: Literal["", "None", "NaN"] = ""
    """What a column of objects had in all its gaps. Imputers and encoders tell the two apart."""
    levels: list[Label | None] = field(default_factory=list)
    """Those of a pandas dtype that has more than the categories, in its order. None holds an unlisted one's place."""
    complete: bool = False
    """The categories are those of a pandas dtype: all of them, in its order."""
    exact: bool = False
    """Some values differ only in spelling, so spellings are not matched loosely."""
    new_share: float = 0.0
    """The share of rows whose value is too rare to be among the categories."""
    has_common_unlisted: bool = False
    """Some value that is not among the categories was on several rows."""

    def describe(self) -> str:
        if self.kind == UNUSED:
            return f"not used: {self.reason}"
        details = {
            CATEGORY: f"category, {len(self.categories):,} values",
            DATE: "date, as days since 1970",
            DURATION: "duration, as days",
        }
        words = details.get(self.kind, self.kind)
        return f"{words}, with missing values" if self.gaps else words

    @property
    def is_text(self) -> bool:
        return self.kind == CATEGORY and all(isinstance(value, str) for value in self.categories)

    def numbers(self, values: pd.Series) -> pd.Series:
        """The values as numbers, or for dates and durations as days, whatever their type and unit."""
        if isinstance(values.dtype, pd.CategoricalDtype):
            values = values.astype(object).infer_objects()
        try:
            return self._as_numbers(values) if self.kind == NUMBER else self._as_days(values)
        except (ValueError, TypeError) as error:
            raise InputError(f"The column {self.name!r} must hold a {self.kind} in each cell. {error}") from error

    def _as_numbers(self, values: pd.Series) -> pd.Series:
        # A column with no dtype comes from format 1, which may have read durations as numbers.
        if values.dtype.kind == "M" or (values.dtype.kind == "m" and self.dtype):
            raise TypeError("It holds dates or durations.")
        if self.dtype in ("bool", "boolean") and pd.api.types.infer_dtype(values) == "string":
            values = values.astype(object).map(lambda text: _TRUTH_VALUES.get(spelling(text), text))
        return pd.to_numeric(values)

    def _as_days(self, values: pd.Series) -> pd.Series:
        if pd.api.types.is_numeric_dtype(values) and values.notna().any():
            raise TypeError("It holds numbers, whose unit is unknown; a spreadsheet must format them as such.")
        contents = pd.api.types.infer_dtype(values)
        if contents == "period":
            values = pd.Series(pd.PeriodIndex(values).to_timestamp(), values.index)
        elif contents == "time":  # of day
            values = values.map(lambda time: time.replace(tzinfo=None).isoformat(), na_action="ignore")
        if self.kind == DURATION:
            return pd.to_timedelta(values) / _DAY
        dates = pd.to_datetime(values, format="ISO8601", utc=True, errors="coerce")
        unread = values[dates.isna().to_numpy()].dropna().astype(str)
        unread = unread[~unread.str.strip().str.lower().isin(["", "nat", "nan"])]
        if len(unread):
            raise ValueError(
                f"{unread.iloc[0]!r} is not written as 2024-12-31 is. Convert the column first, with "
                "pandas.to_datetime and its format."
            )
        return (dates - _EPOCH) / _DAY

    def from_numbers(self, numbers: pd.Series) -> pd.Series:
        """The inverse of `numbers`, in the dtype of the fit where that loses nothing."""
        if self.kind == NUMBER:
            return self._in_own_dtype(numbers)
        if self.kind == DURATION:
            spans = pd.to_timedelta(numbers.astype(float), unit="D").dt.round("us")
            return spans.astype(self.dtype or spans.dtype)
        # A float of days since 1970 does not hold microseconds surely.
        milliseconds = (numbers.astype(float) * (_DAY / pd.Timedelta(milliseconds=1))).round()
        dates = pd.Series(milliseconds.to_numpy().astype("timedelta64[ms]"), numbers.index) + _EPOCH
        if self.dtype is None or self.dtype == "object":
            return dates.dt.date
        if self.dtype.startswith("period"):
            return dates.dt.tz_localize(None).dt.to_period(pd.PeriodDtype(self.dtype).freq)
        has_time_zone = "," in self.dtype  # as in "datetime64[ns, UTC]"
        if not has_time_zone:
            dates = dates.dt.tz_localize(None)
        return dates.astype(self.dtype)

    def _in_own_dtype(self, numbers: pd.Series) -> pd.Series:
        if whole := _WHOLE_TYPES.get(self.cell_type):
            codes, found = pd.factorize(numbers, use_na_sentinel=False)
            cells = [whole(own) if np.isfinite(own) and whole(own) == own else own for own in found.tolist()]
            return pd.Series(np.array(cells, dtype=object)[codes], numbers.index, dtype=object)
        try:
            typed = numbers.astype(self.dtype or float)
        except (ValueError, TypeError, NotImplementedError):
            return numbers
        loses_nothing = typed.dtype.kind == "f" or typed.astype(float).equals(numbers)
        return typed if loses_nothing else numbers

    def codes(self, values: pd.Series) -> np.ndarray:
        """Each row's position among the categories, or `MISSING` or `NEW`."""
        codes, found = distinct(values)
        code_of_value = [self._code(value) for value in found]
        return np.array([*code_of_value, MISSING])[codes]

    def _code(self, value: Label) -> int:
        index = self._category_index
        if not isinstance(value, str) and value in index.by_number:  # such as the code "02134", read as a number
            places = index.by_number[value]
            if len(places) > 1:
                raise InputError(
                    f"The column {self.name!r} holds the number {value!r}, which may be any of the codes "
                    f"{listing(self.categories[place] for place in places)}. Read the column as text."
                )
            return places[0]
        if str(value) in index.by_text:
            return index.by_text[str(value)]
        if re.fullmatch(_PLAIN_NUMBER, str(value)) and len(places := index.by_number.get(float(value), [])) == 1:
            return places[0]  # the same, once a spreadsheet has saved it as text
        if self.exact:
            return NEW
        return index.by_spelling.get(spelling(value), NEW)

    @cached_property
    def _category_index(self) -> _CategoryIndex:
        texts = [str(value) for value in self.categories]
        with_truths_as_numbers = pd.Series([_TRUTH_VALUES.get(text.lower(), text) for text in texts])
        by_number: dict[float, list[int]] = {}
        for place, number in pd.to_numeric(with_truths_as_numbers, errors="coerce").dropna().items():
            by_number.setdefault(number, []).append(place)
        return _CategoryIndex(
            by_text={text: place for place, text in enumerate(texts)},
            by_spelling={spelling(text): place for place, text in enumerate(texts)},
            by_number=by_number,
        )

    def restore(self, values: pd.Series) -> pd.Series:
        """The values in the type and spelling that they had at fit. If they have those, `values` itself."""
        restored = values
        if self.kind == CATEGORY:
            restored = self._restore_categories(values)
        elif self.dtype is not None and self.kind != UNUSED and str(values.dtype) != self.dtype:
            numbers = self.numbers(values).to_numpy(dtype=float, na_value=np.nan)
            restored = self.from_numbers(pd.Series(numbers, values.index))
        if not self.gap_type or restored.dtype != object or gap_type(restored) == self.gap_type:
            return restored
        is_gap = restored.isna().to_numpy()
        cells = np.where(is_gap, None if self.gap_type == "None" else np.nan, restored.to_numpy())
        return pd.Series(cells, values.index, dtype=object) if is_gap.any() else restored

    @cached_property
    def _objects(self) -> dict[Label, object]:
        """Each category and level, as the model met it."""
        listed = [*self.categories, *(level for level in self.levels if level is not None)]
        read = READERS.get(self.cell_type)
        return {label: read(str(label)) if read else label for label in listed}

    def _restore_categories(self, values: pd.Series) -> pd.Series:
        codes, uniques = pd.factorize(values)
        found = uniques.tolist()
        objects = self._objects.copy()
        respelt = []
        for value in found:
            code = self._code(plain(value))
            label = self.categories[code] if code >= 0 else plain(value)
            if isinstance(label, str) and not isinstance(value, str) and plain(value) == label:
                objects[label] = value  # an object of any type is known by its text
            respelt.append(objects.get(label, value))

        in_order = self._in_order(objects)
        if self.dtype in (None, dtype_name(values)) and respelt == found and self._has_own_levels(values, in_order):
            return values

        if self.dtype not in (CATEGORY, ORDERED):
            cells = pd.Series([*respelt, np.nan], dtype=object).to_numpy()[codes]
            with suppress(TypeError, NotImplementedError):  # pandas cannot read the names of some of Arrow's types
                return pd.Series(cells, values.index, dtype=self.dtype or object)
            return pd.Series(cells, values.index, dtype=object)
        code_of = {value: code for code, value in enumerate(dict.fromkeys([*in_order, *respelt]))}  # new ones last
        codes = np.array([*map(code_of.get, respelt), MISSING])[codes]
        listed = pd.Index(list(code_of), tupleize_cols=False)
        return pd.Series(pd.Categorical.from_codes(codes, listed, ordered=self.dtype == ORDERED), values.index)

    def _in_order(self, objects: dict[Label, object]) -> list[object]:
        """The dtype's levels. An unlisted one's place is held by a made-up one, which among numbers is a number."""
        numbers = [own for own in objects.values() if isinstance(own, int | float)]

        def made_up(place: int) -> object:
            return highest + 1 + place if numbers and len(numbers) == len(objects) else f"(unlisted {place})"

        highest = max(numbers, default=0)
        levels: Sequence[Label | None] = self.levels or self.categories
        return [made_up(place) if own is None else objects[own] for place, own in enumerate(levels)]

    def _has_own_levels(self, values: pd.Series, in_order: list[object]) -> bool:
        """Whether each level that is known has the code that it had at fit."""
        if not (self.complete or self.levels):
            return True
        given = values.cat.categories.tolist()
        each = zip(given, in_order, self.levels or self.categories)
        return len(given) == len(in_order) and all(level is None or own == fitted for own, fitted, level in each)

    def made_up(self, order: np.ndarray, far: bool) -> pd.Series:
        """Synthetic values: the categories or the quantiles, and a gap if the fit had any.

        Args:
            order: For each row, which of those values it takes, counting round and round. Shape (rows,).
            far: Add an outlier on each side of a number's range.
        """
        gap = [None] if self.gaps else []
        if self.kind == CATEGORY:
            choices = [*self.categories, *gap] or [""]
            return self.restore(pd.Series(np.array(choices, dtype=object).take(order, mode="wrap")))
        values = self.typical or [self.mean + self.scale * score for score in _STANDARD_SCORES]
        if far and self.kind == NUMBER and len(values) > 2:
            low, high = values[0], values[-1]
            values = [*values, 3 * low - 2 * high, 3 * high - 2 * low]  # twice the range beyond each end
        numbers = pd.Series(np.array([*values, *gap], dtype=float).take(order, mode="wrap"))
        return numbers if self.kind == UNUSED else self.from_numbers(numbers)

    def at_ranks(self, ranks: np.ndarray) -> pd.Series:
        """Synthetic values that are spread as the training rows' were, if `ranks` are spread evenly from 0 to 1."""
        if not any(self.shares):
            return self.made_up(np.arange(len(ranks)), far=False)
        places = np.searchsorted(np.cumsum(self.shares), ranks * sum(self.shares))
        if self.kind == CATEGORY:
            return self.restore(pd.Series(np.array([*self.categories, None], dtype=object)[places]))
        return self.from_numbers(pd.Series(np.array([*self.usual, np.nan])[places]))


def dtype_name(values: pd.Series) -> str:
    """The name under which a column's dtype is saved."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return ORDERED if values.dtype.ordered else CATEGORY
    return str(values.dtype)
