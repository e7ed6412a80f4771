"""A column cut into a few bins that can be named in a rule, without naming any one person's value."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import tzinfo

import numpy as np
import pandas as pd

from fairfront.core.columns import as_numbers, plain, spelling
from fairfront.core.types import Label
from fairfront.data.column_schema import CATEGORY, MISSING, NEW, Column
from fairfront.errors import InputError

LEAST_PERSONS = 20
"""No rarer value is named, and no rule covers fewer of the rows that made it. Health statistics hide cells under 11."""
_MORE_DECIMALS, _FLOAT32_ERROR = 3, 1e-7
"""A value that many share is an edge as it is, unless it needs so many more decimals than a rounded one."""
_TAIL = 0.02
"""The first and the last edge each cut off this share of the rows."""


@dataclass(frozen=True)
class BinnedColumn:
    """A column as bins: one for each of `values`, or for the span up to it, one for all the rest, and one for gaps."""

    name: str
    bins: np.ndarray
    """Each row's bin."""
    values: list[Label]
    size: int
    """How many bins there is room for. The last is that of gaps."""
    kind: str = "O"
    """As NumPy has it: "f" for any numbers, "M" for dates, "m" for durations, and "O" for categories."""
    zone: tzinfo | None = None
    """Dates are days since 1970, by the clock of this time zone."""
    exact: bool = False
    """Some categories differ only in spelling."""

    @property
    def are_categories(self) -> bool:
        return self.kind == "O"

    @classmethod
    def of(cls, name: str, column: pd.Series, size: int, most_categories: int | None = None) -> "BinnedColumn":
        """With `most_categories`, a column of categories gets as many bins as it needs for up to so many."""
        column = _typed(column)
        if column.dtype.kind not in "iufMm":
            return cls._of_categories(name, column, size, most_categories)
        are_dates = column.dtype.kind == "M"
        zone = column.dt.tz if are_dates else None
        name = f"{name} in days" if column.dtype.kind == "m" else name
        numbers = _numbers(column, name, zone)
        edges = _edges(np.sort(numbers[np.isfinite(numbers)]), size - 2)
        if are_dates:
            edges = np.unique(np.floor(edges))
        elif column.dtype.kind == "f" and column.dtype.itemsize < numbers.itemsize:  # 0.1, not 0.10000000149
            edges = np.unique(edges.astype(np.float32).astype(str).astype(float))
            numbers = as_numbers(column, name, edges)
        return cls(name, _spans(numbers, edges, size), [plain(edge) for edge in edges], size, _kind(column), zone)

    @classmethod
    def _of_categories(cls, name: str, column: pd.Series, size: int, most: int | None) -> "BinnedColumn":
        codes, values = pd.factorize(column)
        counts = np.bincount(codes + 1, minlength=len(values) + 1)[1:]
        named_count = min(most or size - 2, int((counts >= LEAST_PERSONS).sum()))
        size = named_count + 2 if most else size
        named = np.sort(np.argsort(-counts, kind="stable")[:named_count])
        bin_of_code = np.append(np.full(len(values), named_count), size - 1)
        bin_of_code[named] = np.arange(named_count)
        names = [plain(value) for value in np.asarray(values.take(named), object)]
        is_exact = named_count > 0 and len(set(map(spelling, values.tolist()))) < len(values)
        return cls(name, bin_of_code[codes], names, size, exact=is_exact)

    def with_rows(self, column: pd.Series) -> "BinnedColumn":
        return replace(self, bins=self.bins_of(column))

    def without_rows(self) -> "BinnedColumn":
        return replace(self, bins=np.unique(self.bins))

    def bins_of(self, column: pd.Series) -> np.ndarray:
        """Those of other rows. Categories are matched as a model's are, in any spelling or type."""
        column = _typed(column)
        if self.are_categories:
            codes = Column(self.name, CATEGORY, categories=self.values, exact=self.exact).codes(column)
            return np.select([codes == MISSING, codes == NEW], [self.size - 1, len(self.values)], codes)
        if column.isna().all():
            return np.full(len(column), self.size - 1)
        has_zone = column.dtype.kind == "M" and column.dt.tz is not None
        if {self.kind, _kind(column)} - {"f", "O"} and (self.kind, self.zone is not None) != (_kind(column), has_zone):
            held = {"f": "numbers", "m": "durations", "M": f"dates with{'' if self.zone else 'out'} a time zone"}
            raise InputError(f"The column {column.name!r} must hold {held[self.kind]}, as it did before.")
        edges = np.array(self.values, dtype=float)
        return _spans(_numbers(column, self.name, self.zone, edges), edges, self.size)

    def words(self, allowed: np.ndarray) -> str:
        """The condition that a row lies in one of the bins under the mask `allowed`."""
        has_rows = np.bincount(self.bins, minlength=self.size) > 0
        inside = np.flatnonzero((allowed & has_rows)[:-1])
        if not len(inside):
            return f"{self.name} is missing"
        span = self._category_words(allowed, inside) if self.are_categories else self._range_words(allowed)
        condition = f"{self.name} is {span or 'not missing'}"
        if allowed[-1] and has_rows[-1]:
            condition += " (or is missing)"
        return condition

    def as_worded(self, allowed: np.ndarray) -> np.ndarray:
        """The mask that `words` describes. "Not a" takes in the categories that these rows lack."""
        mask = allowed.copy()
        if self.are_categories and allowed[:-1].any():
            mask[len(self.values)] = self._is_by_exception(allowed)
        return mask

    def _is_by_exception(self, allowed: np.ndarray) -> bool:
        has_rows, rest_bin = np.bincount(self.bins, minlength=self.size) > 0, len(self.values)
        if has_rows[rest_bin]:
            return bool(allowed[rest_bin])
        return bool(np.count_nonzero(~allowed[:rest_bin]) < np.count_nonzero((allowed & has_rows)[:-1]) - 1)

    def _category_words(self, allowed: np.ndarray, inside: np.ndarray) -> str:
        """List the allowed categories, or the others if that is much shorter or the unnamed rest is allowed."""
        outside = np.flatnonzero(~allowed[: len(self.values)])
        by_exception = self._is_by_exception(allowed)
        names = sorted(repr(self.values[place]) for place in (outside if by_exception else inside))
        if not names:
            return ""
        listed = names[-1]
        if len(names) > 1:
            listed = f"{', '.join(names[:-1])} or {listed}"
        return f"not {listed}" if by_exception else listed

    def _range_words(self, allowed: np.ndarray) -> str:
        allowed_bins = np.flatnonzero(allowed[:-1])
        ends = {"above": allowed_bins[0] - 1, "at most": allowed_bins[-1]}
        limits = [f"{side} {self._edge(edge)}" for side, edge in ends.items() if 0 <= edge < len(self.values)]
        return " and ".join(limits)

    def _edge(self, place: int) -> Label:
        edge = self.values[place]
        return str(np.datetime64(int(edge), "D")) if self.kind == "M" else edge


def _edges(sorted_numbers: np.ndarray, count: int) -> np.ndarray:
    """Quantiles, rounded to two digits of their spread unless many persons share them."""
    if not len(sorted_numbers):
        return sorted_numbers
    levels = np.linspace(_TAIL, 1 - _TAIL, count)
    quantiles = sorted_numbers[(levels * len(sorted_numbers)).astype(int)]
    persons = np.searchsorted(sorted_numbers, quantiles, "right") - np.searchsorted(sorted_numbers, quantiles, "left")
    spread = (quantiles[-2] - quantiles[1]) / 2
    if not spread:
        spread = np.ptp(quantiles) or 1
    decimals = 1 - int(np.floor(np.log10(spread)))
    is_short = np.abs(quantiles - quantiles.round(decimals + _MORE_DECIMALS)) <= _FLOAT32_ERROR * np.abs(quantiles)
    edges = np.unique(np.where((persons >= LEAST_PERSONS) & is_short, quantiles, quantiles.round(decimals)))
    return edges + 0.0  # which turns -0.0 into 0.0


def _typed(column: pd.Series) -> pd.Series:
    """With NumPy's own types for the dates, durations and decimals that pandas holds as objects or in Arrow."""
    if column.dtype != object and not isinstance(column.dtype, pd.ArrowDtype):
        return column
    contents = pd.api.types.infer_dtype(column)
    if contents.startswith("date"):
        cells = column.astype(object)
        zones = {getattr(cell, "tzinfo", None) for cell in cells.dropna().unique()}
        return pd.to_datetime(cells, utc=len(zones) > 1)
    if contents.startswith("timedelta"):
        return pd.to_timedelta(column.astype(object))
    return column.astype(float) if contents == "decimal" else column.infer_objects()


def _kind(column: pd.Series) -> str:
    kind = column.dtype.kind
    return "f" if kind in "iuf" else kind if kind in "Mm" else "O"


def _numbers(column: pd.Series, name: str, zone: tzinfo | None, edges: Iterable[float] = ()) -> np.ndarray:
    """Dates are whole days since 1970, and durations are days."""
    if column.dtype.kind == "M":
        local = column if zone is None else column.dt.tz_convert(zone).dt.tz_localize(None)
        column = (local - pd.Timestamp(0).as_unit("s")).dt.days
    elif column.dtype.kind == "m":
        column = column / pd.Timedelta(days=1)
    return as_numbers(column, name, edges)


def _spans(numbers: np.ndarray, edges: np.ndarray, size: int) -> np.ndarray:
    return np.where(np.isnan(numbers), size - 1, np.searchsorted(edges, numbers))
