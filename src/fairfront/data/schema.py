"""How each column was read at fit. It is saved with the front, and is the one authority at prediction."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront.core.columns import distinct, plain, spelling
from fairfront.data.rows import take
from fairfront.errors import InputError, listing, suggestion

NUMBER, DATE, DURATION, CATEGORY, UNUSED = "number", "date", "duration", "category", "unused"
ORDERED = "ordered category"
MISSING, NEW = -1, -2
MOST_CATEGORIES = 1_000
MOST_NEW_SHARE = 0.15
"""New categories come a few rows at a time. On this share more rows than at fit, the column was recoded."""
OTHER_UNIT = 5.0
"""Most rows this many times past the range of the fit are no drift, but percentages or thousands misread."""
_TELLING_ROWS = 20
"""Fewer rows may all be unusual by chance, so their columns are not judged."""
_FEW_ROWS = 50
"""In a smaller table, a category of one row is ordinary."""
_EPOCH, _DAY = pd.Timestamp(0, tz="UTC"), pd.Timedelta(days=1)
_TRUTHS = {"true": 1.0, "false": 0.0}
SAMPLE_ROWS = 2_000
"""Enough to know a share or a quantile to about one point in a hundred."""
_SAVED = "name kind reason dtype gaps mean scale typical categories complete exact new_share".split()  # noqa: SIM905
_MADE_UP_ROWS, _GENERATOR = 1_009, 11
"""A prime above the number of categories, and a root that gives each column its own order of the rows."""


@dataclass(frozen=True)
class Column:
    name: Any
    kind: str
    reason: str = ""
    """Why nothing can be learnt from it."""
    dtype: str | None = None
    gaps: bool = False
    mean: float = 0.0
    scale: float = 1.0
    typical: list[float] = field(default_factory=list)
    """Quantiles, rounded unless several rows share them."""
    categories: list[Any] = field(default_factory=list)
    complete: bool = False
    """The categories are those of a pandas dtype: all of them, in its order."""
    exact: bool = False
    """Some values differ only in spelling, so spellings are not matched loosely."""
    new_share: float = 0.0
    """The share of rows whose value is too rare to be among the categories."""

    def describe(self) -> str:
        if self.kind == UNUSED:
            return f"not used: {self.reason}"
        kinds = {
            CATEGORY: f"category, {len(self.categories):,} values",
            DATE: "date, as days since 1970",
            DURATION: "duration, as days",
        }
        return kinds.get(self.kind, self.kind) + (", with missing values" if self.gaps else "")

    @property
    def is_text(self) -> bool:
        return self.kind == CATEGORY and all(isinstance(value, str) for value in self.categories)

    def numbers(self, values: pd.Series) -> pd.Series:
        """Numbers, or days, whatever their type and unit."""
        if isinstance(values.dtype, pd.CategoricalDtype):
            values = values.astype(object).infer_objects()
        try:
            if self.kind == NUMBER:
                if values.dtype.kind == "M" or (values.dtype.kind == "m" and self.dtype):
                    raise TypeError("It holds dates or durations.")
                if self.dtype in ("bool", "boolean") and pd.api.types.infer_dtype(values) == "string":
                    values = values.astype(object).map(lambda text: _TRUTHS.get(spelling(text), text))
                return pd.to_numeric(values)
            if pd.api.types.is_numeric_dtype(values) and values.notna().any():
                raise TypeError("It holds numbers, whose unit is unknown; a spreadsheet must format them as such.")
            if self.kind == DURATION:
                return pd.to_timedelta(values) / _DAY
            return (pd.to_datetime(values, format="ISO8601", utc=True) - _EPOCH) / _DAY
        except (ValueError, TypeError) as error:
            raise InputError(f"The column {self.name!r} must hold a {self.kind} in each cell. {error}") from error

    def codes(self, values: pd.Series) -> np.ndarray:
        """Each row's position among the categories, or `MISSING` or `NEW`."""
        codes, found = distinct(values)
        return np.array([*map(self._code, found), MISSING])[codes]

    def _code(self, value: Any) -> int:
        by_text, by_spelling, by_number = self._places
        if not isinstance(value, str) and value in by_number:  # such as the code "02134", read as a number
            if len(places := by_number[value]) > 1:
                raise InputError(
                    f"The column {self.name!r} holds the number {value!r}, which may be any of the codes "
                    f"{listing(self.categories[place] for place in places)}. Read the column as text."
                )
            return places[0]
        return by_text.get(str(value), NEW if self.exact else by_spelling.get(spelling(value), NEW))

    @cached_property
    def _places(self) -> tuple[dict[str, int], dict[str, int], dict[float, list[int]]]:
        texts = list(map(str, self.categories))
        by_number: dict[float, list[int]] = {}
        numbers = pd.to_numeric(pd.Series([_TRUTHS.get(text.lower(), text) for text in texts]), errors="coerce")
        for place, number in numbers.dropna().items():
            by_number.setdefault(number, []).append(place)
        places = range(len(texts))
        return dict(zip(texts, places)), dict(zip(map(spelling, texts), places)), by_number

    def restore(self, values: pd.Series) -> pd.Series:
        """The values in the type and spelling that they had at fit."""
        if self.kind == CATEGORY:
            return self._restore_categories(values)
        if self.dtype is None or self.kind == UNUSED or str(values.dtype) == self.dtype:
            return values
        return self.from_numbers(pd.Series(self.numbers(values).to_numpy(dtype=float, na_value=np.nan), values.index))

    def _restore_categories(self, values: pd.Series) -> pd.Series:
        codes, uniques = pd.factorize(values)
        found = uniques.tolist()
        spelt = [self.categories[code] if (code := self._code(plain(value))) >= 0 else value for value in found]
        as_fitted = self.dtype in (None, _dtype_name(values.dtype)) and spelt == list(map(plain, found))
        if as_fitted and not (self.complete and values.cat.categories.tolist() != self.categories):
            return values
        if self.dtype not in (CATEGORY, ORDERED):
            return pd.Series(np.array([*spelt, np.nan], dtype=object)[codes], values.index, self.dtype or object)
        categories = pd.Index(list(dict.fromkeys([*self.categories, *spelt])))
        codes = np.append(categories.get_indexer(pd.Index(spelt, dtype=object)), -1)[codes]
        return pd.Series(pd.Categorical.from_codes(codes, categories, self.dtype == ORDERED), values.index)

    def from_numbers(self, numbers: pd.Series) -> pd.Series:
        """The inverse of `numbers`, in the dtype of the fit where that loses nothing."""
        if self.kind == NUMBER:
            try:
                typed = numbers.astype(self.dtype or float)
            except (ValueError, TypeError):
                return numbers
            return typed if typed.dtype.kind == "f" or typed.astype(float).equals(numbers) else numbers
        spans = pd.to_timedelta(numbers.astype(float), unit="D").dt.round("ms" if self.kind == DATE else "us")
        if self.kind == DURATION:
            return spans.astype(self.dtype or spans.dtype)
        dates = spans + _EPOCH
        if self.dtype in (None, "object"):
            return dates.dt.date
        return (dates if "," in str(self.dtype) else dates.dt.tz_localize(None)).astype(self.dtype)

    def made_up(self, order: np.ndarray, far: bool) -> pd.Series:
        gap = [None] * self.gaps
        if self.kind == CATEGORY:
            return self.restore(pd.Series(np.array([*self.categories, *gap] or [""], object).take(order, mode="wrap")))
        values = self.typical or [self.mean + self.scale * step for step in np.linspace(-1.5, 1.5, 13)]
        if far and self.kind == NUMBER and len(values) > 2:
            values = [*values, 3 * values[0] - 2 * values[-1], 3 * values[-1] - 2 * values[0]]
        numbers = pd.Series(np.array([*values, *gap], float).take(order, mode="wrap"))
        return numbers if self.kind == UNUSED else self.from_numbers(numbers)


@dataclass(frozen=True)
class Schema:
    columns: list[Column]
    named: bool
    """The table had column names. Otherwise its columns are matched by position."""

    @classmethod
    def fit(
        cls,
        parts: Sequence[Any],
        unused: dict[Any, str] | None = None,
        most_categories: int = MOST_CATEGORIES,
        dates_in_text: bool = True,
    ) -> "Schema":
        """From the training rows. The other `parts` only show which spellings and new values are ordinary."""
        table, unused, named = pd.DataFrame(parts[0], copy=False), unused or {}, isinstance(parts[0], pd.DataFrame)
        others = [by_name(part, list(table.columns), named, needed=[]) for part in parts[1:]]
        columns = []
        for name, values in table.items():
            kind = UNUSED if name in unused else _kind(values, dates_in_text)
            column = Column(plain(name), kind, unused.get(name, ""), _dtype_name(values.dtype))
            if kind == CATEGORY:
                column = _with_categories(column, values, [o[name] for o in others if name in o], most_categories)
            columns.append(column if kind in (CATEGORY, UNUSED) else _with_range(column, values))
        return cls(columns, named)

    @property
    def names(self) -> list[Any]:
        return [column.name for column in self.columns]

    @property
    def used(self) -> list[Column]:
        return [column for column in self.columns if column.kind != UNUSED]

    def without_values(self, names: Collection[Any]) -> "Schema":
        """With none of these columns' own values, which point to persons."""
        blank: dict[str, Any] = {"categories": [], "typical": [], "complete": False}
        return replace(self, columns=[replace(c, **blank) if c.name in names else c for c in self.columns])

    def record(self) -> dict[str, Any]:
        return {"named": self.named, "columns": [{key: getattr(c, key) for key in _SAVED} for c in self.columns]}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Schema":
        return cls([Column(**column) for column in record["columns"]], record["named"])

    def table(self, X: Any) -> pd.DataFrame:
        return by_name(X, self.names, self.named, needed=[column.name for column in self.used])

    def check(self, X: Any) -> None:
        """Refuse a column that means something else than it did at fit. A few rows cannot show that."""
        if X.shape[0] >= _TELLING_ROWS:
            table = self.table(take(X, slice(None, None, X.shape[0] // SAMPLE_ROWS + 1)))
            for column in self.used:
                (_check_categories if column.kind == CATEGORY else _check_numbers)(column, table[column.name])

    def made_up(self, far: bool = False) -> Any:
        """Rows of no one, with every category, gaps where there were any, and with `far`, outliers."""
        rows = np.arange(_MADE_UP_ROWS)
        orders = (
            rows * pow(_GENERATOR, place + 1, _MADE_UP_ROWS) % _MADE_UP_ROWS for place in range(len(self.columns))
        )
        table = pd.DataFrame({c.name: c.made_up(order, far) for c, order in zip(self.columns, orders)})
        return table if self.named else table.to_numpy()


def _check_categories(column: Column, values: pd.Series) -> None:
    if not column.categories:
        return
    codes, usual = column.codes(values), min(column.new_share + MOST_NEW_SHARE, 1)
    _check_not_empty(column, (codes != MISSING).any())
    new, by_chance = codes == NEW, 3 * np.sqrt(usual * (1 - usual) / len(codes))
    # One value in every row is a batch from one new place: a recoded column would still vary.
    if new.mean() > usual + by_chance and values.nunique() > 1:
        other = "make them missing" if column.gaps or (codes >= 0).any() else "give them all one name"
        raise InputError(
            f"In the column {column.name!r}, {new.mean():.0%} of the rows hold values that the model has never "
            f"seen, such as {listing(distinct(values[new])[1][:3])}. It knows {listing(column.categories)}. Give "
            f"them those names; or, if they really are new, {other}: the model reads them as missing."
        )


def _check_not_empty(column: Column, has_values: bool) -> None:
    if not has_values and not column.gaps:
        raise InputError(f"The column {column.name!r} is missing in every row, and it had no gaps at fit.")


def _check_numbers(column: Column, values: pd.Series) -> None:
    if len(column.typical) < 3:
        return
    known = np.sort(np.abs(column.numbers(values).dropna().to_numpy(dtype=float)))
    _check_not_empty(column, len(known) > 0)
    low, high = column.typical[0], column.typical[-1]
    if column.kind == NUMBER and len(np.unique(known)) >= _TELLING_ROWS / 2:
        smaller, larger = known[len(known) // 4], known[3 * len(known) // 4]
        middle = column.typical[len(column.typical) // 2]
        if smaller > OTHER_UNIT * max(-low, high) or larger < low / OTHER_UNIT**2 or known[-1] < middle / OTHER_UNIT**2:
            raise InputError(
                f"The column {column.name!r} seems to be in another unit: half of it lies from {smaller:g} to "
                f"{larger:g} in size, and at fit it ran from about {low:g} to {high:g}. Give it the unit of the fit."
            )


def by_name(X: Any, names: list[Any], named: bool, needed: Collection[Any] | None = None) -> pd.DataFrame:
    """`X` as a table that has the needed columns. An array's columns are taken to be `names`."""
    if not (named and isinstance(X, pd.DataFrame)):
        check_width(X, len(names))
        return pd.DataFrame(X.toarray() if sparse.issparse(X) else X, copy=False).set_axis(names, axis=1)
    missing = [name for name in (names if needed is None else needed) if name not in X.columns]
    if missing:
        spare = [name for name in X.columns if name not in names]
        hint = suggestion(missing[0], spare) if spare else ""
        raise InputError(f"The model needs the column {listing(missing)}, which is missing. {hint}".strip())
    return X


def check_width(X: Any, width: int) -> None:
    if tuple(X.shape[1:]) != (width,):
        raise InputError(f"The model reads {width:,} columns, and X has the shape {tuple(X.shape)}.")


def _dtype_name(dtype: Any) -> str:
    if isinstance(dtype, pd.CategoricalDtype):
        return ORDERED if dtype.ordered else CATEGORY
    return str(dtype)


def _kind(values: pd.Series, dates_in_text: bool) -> str:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return CATEGORY
    inferred = pd.api.types.infer_dtype(values, skipna=True)
    if inferred in ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"):
        return NUMBER
    if inferred.startswith(("date", "timedelta")):
        return DATE if inferred.startswith("date") else DURATION
    if inferred == "complex":
        raise InputError(f"Complex data not supported: see the column {values.name!r}.")
    if dates_in_text and inferred == "string" and values.iloc[:100].dropna().str.match(r"\d{4}-\d\d-\d\d").all():
        dates = pd.to_datetime(values, format="ISO8601", utc=True, errors="coerce")
        return DATE if dates.count() == values.count() else CATEGORY
    return CATEGORY


def _with_categories(column: Column, values: pd.Series, others: list[pd.Series], most: int) -> Column:
    codes, found = distinct(values)
    counts = np.bincount(codes + 1, minlength=len(found) + 1)[1:]
    if counts.sum() >= _FEW_ROWS and len(found) > counts.sum() / 2:
        return replace(column, reason="nearly every row has its own value, like an id or free text")
    kept = np.sort(np.argsort(-counts, kind="stable")[:most])
    if len(values) >= _FEW_ROWS:  # one row's own value teaches nothing, and is not ours to keep
        kept = kept[counts[kept] > 1]
    categories = [found[k] for k in kept]
    listed = values.cat.categories.tolist() if column.dtype in (CATEGORY, ORDERED) else []
    seen = {str(value) for part in (found, *(distinct(other)[1] for other in others)) for value in part}
    complete = bool(listed) and set(listed) == set(categories)
    column = replace(
        column,
        reason="" if categories else "it is empty",
        gaps=bool((codes < 0).any()),
        categories=list(map(plain, listed)) if complete else categories,
        complete=complete,
        exact=len(set(map(spelling, seen))) < len(seen),
    )
    if len(seen) == len(categories):
        return column
    return replace(column, new_share=max(float(np.mean(column.codes(part) == NEW)) for part in (values, *others)))


def _with_range(column: Column, values: pd.Series) -> Column:
    numbers = column.numbers(values).to_numpy(dtype=float, na_value=np.nan)
    known = numbers[np.abs(numbers) < np.finfo(np.float32).max]
    if not len(known):
        return replace(column, reason="it is empty", gaps=True)
    mean, scale = float(known.mean()), float(known.std()) or 1.0
    sample = np.sort(known[:: len(known) // SAMPLE_ROWS + 1])
    picks = sample[(np.linspace(0.01, 0.99, 25) * len(sample)).astype(int)]
    shared = np.searchsorted(sample, picks, "right") - np.searchsorted(sample, picks) >= 5
    typical = np.unique(np.where(shared, picks, picks.round(1 - int(np.floor(np.log10(scale))))))
    return replace(column, gaps=len(known) < len(numbers), mean=mean, scale=scale, typical=typical.tolist())
