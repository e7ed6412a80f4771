"""A column cut into a few bins that can be named in a rule, without naming any one person's value."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fairfront.core.columns import as_numbers, plain, spelling
from fairfront.core.types import Label
from fairfront.errors import InputError

LEAST_PERSONS = 20
"""No rarer value is named, and no rule covers fewer of the rows that made it. Health statistics hide cells under 11."""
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
    are_categories: bool = False
    are_dates: bool = False
    """The values are days since 1970."""

    @classmethod
    def of(cls, name: str, column: pd.Series, size: int, most_categories: int | None = None) -> "BinnedColumn":
        """With `most_categories`, a column of categories gets as many bins as it needs for up to so many."""
        if column.dtype == object:
            column = column.infer_objects()
        if column.dtype.kind not in "iufM":
            return cls._of_categories(name, column, size, most_categories)
        are_dates = column.dtype.kind == "M"
        numbers = _days(column) if are_dates else as_numbers(column, name)
        edges = _edges(np.sort(numbers[np.isfinite(numbers)]), size - 2)
        if are_dates:
            edges = np.unique(np.floor(edges))
        elif column.dtype.kind == "f" and column.dtype.itemsize < numbers.itemsize:  # 0.1, not 0.10000000149
            edges = np.unique(edges.astype(np.float32).astype(str).astype(float))
            numbers = as_numbers(column, name, edges)
        return cls(name, _spans(numbers, edges, size), [plain(edge) for edge in edges], size, are_dates=are_dates)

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
        return cls(name, bin_of_code[codes], names, size, are_categories=True)

    def with_rows(self, column: pd.Series) -> "BinnedColumn":
        return replace(self, bins=self.bins_of(column))

    def without_rows(self) -> "BinnedColumn":
        return replace(self, bins=np.unique(self.bins))

    def bins_of(self, column: pd.Series) -> np.ndarray:
        """Those of other rows. Categories are matched as text, and then in any spelling."""
        if self.are_categories:
            codes, found = pd.factorize(column)
            by_text = {str(value): place for place, value in enumerate(self.values)}
            by_spelling = {spelling(text): place for text, place in by_text.items()}
            texts = [str(plain(value)) for value in found]
            places = [by_text.get(text, by_spelling.get(spelling(text), len(self.values))) for text in texts]
            return np.array([*places, self.size - 1])[codes]
        edges = np.array(self.values, dtype=float)
        column = column.infer_objects()
        if self.are_dates != (column.dtype.kind == "M"):
            raise InputError(
                f"The column {self.name!r} must hold {'dates' if self.are_dates else 'numbers'}, as it did before."
            )
        return _spans(_days(column) if self.are_dates else as_numbers(column, self.name, edges), edges, self.size)

    def words(self, allowed: np.ndarray) -> str:
        """The condition that a row lies in one of the bins under the mask `allowed`."""
        has_rows = np.bincount(self.bins, minlength=self.size) > 0
        inside = np.flatnonzero((allowed & has_rows)[:-1])
        if not len(inside):
            return f"{self.name} is missing"
        span = self._category_words(allowed, has_rows, inside) if self.are_categories else self._range_words(allowed)
        condition = f"{self.name} is {span or 'not missing'}"
        if allowed[-1] and has_rows[-1]:
            condition += " (or is missing)"
        return condition

    def _category_words(self, allowed: np.ndarray, has_rows: np.ndarray, inside: np.ndarray) -> str:
        """List the allowed categories, or the others if that is much shorter or the unnamed rest is allowed."""
        rest_bin = len(self.values)
        outside = np.flatnonzero(~allowed[:rest_bin])
        by_exception = allowed[rest_bin] if has_rows[rest_bin] else len(outside) < len(inside) - 1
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
        return str(np.datetime64(int(edge), "D")) if self.are_dates else edge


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
    edges = np.unique(np.where(persons >= LEAST_PERSONS, quantiles, quantiles.round(decimals)))
    return edges + 0.0  # which turns -0.0 into 0.0


def _days(dates: pd.Series) -> np.ndarray:
    """Since 1970, by the dates' own clock."""
    if isinstance(dates.dtype, pd.ArrowDtype):  # whose plain dates have no zone to ask for
        dates = pd.to_datetime(dates.astype(object), utc=True)
    days = (dates.dt.tz_localize(None) - pd.Timestamp(0).as_unit("s")).dt.days
    return np.asarray(days.to_numpy(float, na_value=np.nan))


def _spans(numbers: np.ndarray, edges: np.ndarray, size: int) -> np.ndarray:
    return np.where(np.isnan(numbers), size - 1, np.searchsorted(edges, numbers))
