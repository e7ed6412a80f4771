"""Turning a table of mixed columns into numbers, in a way that can be saved as JSON and run in ONNX."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront.core.columns import distinct, plain
from fairfront.errors import InputError, listing, suggestion

NUMBER, DATE, CATEGORY, UNUSED = "number", "date", "category", "unused"
MOST_CATEGORIES = 1_000
MOST_ONE_HOT = 100
CLIP = 10.0
"""Standardised numbers stay within this many standard deviations."""
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|ids|uuid|key|nbr|no|number|index|unnamed)($|[\W_]))|[a-z]I[dD]$")


@dataclass(frozen=True)
class Column:
    """How one column is read."""

    name: Any
    kind: str
    reason: str = ""
    categories: list[str] = field(default_factory=list)
    mean: float = 0.0
    scale: float = 1.0
    gaps: bool = False

    def describe(self) -> str:
        if self.kind == UNUSED:
            return f"not used: {self.reason}"
        kind = {CATEGORY: f"category, {len(self.categories):,} values", DATE: "date, as days since 1970"}
        return kind.get(self.kind, self.kind) + (", with missing values" if self.gaps else "")

    def read(self, values: pd.Series) -> np.ndarray:
        """Numbers, days or category codes; NaN where a value is missing or a category is new."""
        if self.kind == CATEGORY:
            codes, found = distinct(values)
            known = pd.Index(self.categories).get_indexer([str(value) for value in found])
            return np.append(np.where(known < 0, np.nan, known), np.nan).astype(np.float32)[codes]
        try:
            numbers = _days(values) if self.kind == DATE else pd.to_numeric(values)
        except (ValueError, TypeError) as error:
            raise InputError(f"The column {self.name!r} must hold a {self.kind} in each cell. {error}") from error
        with np.errstate(over="ignore"):
            result = numbers.to_numpy(dtype=np.float32, na_value=np.nan)
        return np.where(np.isinf(result), np.nan, result)


@dataclass(frozen=True)
class TableEncoder:
    """A table's columns as a float32 matrix.

    Layouts: `"trees"` has one column each, with category codes and NaN. `"dense"` is for networks:
    standardised numbers, a flag for gaps, and one-hot categories. `"raw"` is for a user's own network:
    every number as it is, and zeros in place of an unused column.
    """

    columns: list[Column]
    layout: str
    named: bool
    """The table had column names. Otherwise its columns are matched by position."""

    @classmethod
    def fit(cls, X: Any, layout: str, unused: dict[Any, str] | None = None) -> "TableEncoder":
        table = pd.DataFrame(X, copy=False)
        unused = unused or {}
        columns = [
            Column(plain(name), UNUSED, unused[name]) if name in unused else _fit_column(plain(name), values, layout)
            for name, values in table.items()
        ]
        encoder = cls(columns, layout, isinstance(X, pd.DataFrame))
        if not encoder.used:
            reasons = "; ".join(f"{column.name!r}: {column.reason}" for column in columns[:8])
            raise InputError(f"No column is left to learn from ({reasons}). For text, pass that column alone (--text).")
        return encoder

    @property
    def used(self) -> list[Column]:
        return [column for column in self.columns if column.kind != UNUSED]

    @property
    def categorical(self) -> list[int]:
        return [place for place, column in enumerate(self.used) if column.kind == CATEGORY]

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one encoded row."""
        return self(pd.DataFrame(np.nan, [0], [column.name for column in self.columns])).shape[1:]

    def __call__(self, X: Any) -> np.ndarray:
        names = [column.name for column in self.columns]
        table = by_name(X, names, self.named, needed=[column.name for column in self.used])
        blocks = [block for column in self.columns for block in self._blocks(column, table)]
        matrix = np.empty((len(table), sum(block.shape[1] for block in blocks)), dtype=np.float32)
        return np.concatenate(blocks, axis=1, out=matrix)

    def _blocks(self, column: Column, table: pd.DataFrame) -> list[np.ndarray]:
        if column.kind == UNUSED:
            return [np.zeros((len(table), 1), dtype=bool)] if self.layout == "raw" else []
        values = column.read(table[column.name])[:, None]
        if self.layout == "trees":
            return [values]
        if column.kind == CATEGORY:
            return [values == np.arange(len(column.categories), dtype=np.float32)]
        missing = np.isnan(values)
        if self.layout == "raw":
            return [np.where(missing, np.float32(column.mean), values)]
        scaled = np.nan_to_num((values - column.mean) / column.scale).clip(-CLIP, CLIP)
        return [scaled, missing] if column.gaps else [scaled]


@dataclass(frozen=True)
class AsGiven:
    """The input of a user's own model: unchanged, except that named columns are put in its order."""

    names: list[Any] | None = None
    kinds: list[str] | None = None
    shape: tuple[int, ...] = ()
    """Of one row of an array. Text and datasets have none."""

    @classmethod
    def like(cls, X: Any, names: list[Any] | None = None) -> "AsGiven":
        if not isinstance(X, pd.DataFrame):
            return cls(shape=tuple(X.shape[1:]))
        names = [plain(name) for name in X.columns] if names is None else names
        dtypes = by_name(X, names, named=True).dtypes
        return cls(names, [_stored_kind(dtypes[name]) for name in names], (len(names),))

    def __call__(self, X: Any) -> Any:
        if self.names is not None:
            table = by_name(X, self.names, named=True)
            return table if list(table.columns) == self.names else table[self.names]
        if len(self.shape) == 1:
            _check_width(X, self.shape[0])
        return X


def by_name(X: Any, names: list[Any], named: bool, needed: Collection[Any] | None = None) -> pd.DataFrame:
    """`X` as a table that has the needed columns. An array's columns are taken to be `names`."""
    if not (named and isinstance(X, pd.DataFrame)):
        _check_width(X, len(names))
        return pd.DataFrame(X.toarray() if sparse.issparse(X) else X, copy=False).set_axis(names, axis=1)
    missing = [name for name in (names if needed is None else needed) if name not in X.columns]
    if missing:
        spare = [name for name in X.columns if name not in names]
        hint = suggestion(missing[0], spare) if spare else ""
        raise InputError(f"The model needs the column {listing(missing)}, which is missing. {hint}".strip())
    return X


def _check_width(X: Any, width: int) -> None:
    if tuple(X.shape[1:]) != (width,):
        raise InputError(f"The model reads {width:,} columns, and X has the shape {tuple(X.shape)}.")


def is_row_id(values: pd.Series) -> bool:
    """Whether a column of whole numbers counts the rows, or is named as an id and seldom repeats."""
    if not pd.api.types.is_integer_dtype(values) or values.count() < 20:
        return False
    sample = values.iloc[:: max(len(values) // 5_000, 1)].dropna()
    share = sample.nunique() / max(len(sample), 1)
    if _ID_NAME.search(str(values.name)):
        return bool(share > 0.5)
    return bool(share == 1 and int(values.max()) - int(values.min()) < 4 * len(values) and values.is_unique)


def _days(values: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(values) and values.notna().any():
        raise TypeError("It holds numbers; a spreadsheet must have them formatted as dates.")
    return (pd.to_datetime(values, format="ISO8601", utc=True) - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)


def _stored_kind(dtype: Any) -> str:
    stored = getattr(dtype, "categories", dtype)
    if pd.api.types.is_numeric_dtype(stored):
        return NUMBER
    return DATE if pd.api.types.is_datetime64_any_dtype(stored) else CATEGORY


def _kind(values: pd.Series) -> str:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return CATEGORY
    inferred = pd.api.types.infer_dtype(values, skipna=True)
    if inferred in ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "timedelta64", "empty"):
        return NUMBER
    if inferred in ("datetime64", "datetime", "date"):
        return DATE
    if inferred == "complex":
        raise InputError(f"Complex data not supported: see the column {values.name!r}.")
    if inferred == "string" and values.iloc[:100].dropna().str.match(r"\d{4}-\d\d-\d\d").all():
        dates = pd.to_datetime(values, format="ISO8601", utc=True, errors="coerce")
        return DATE if dates.count() == values.count() else CATEGORY
    return CATEGORY


def _fit_column(name: Any, values: pd.Series, layout: str) -> Column:
    kind = _kind(values)
    if kind == CATEGORY:
        codes, found = distinct(values)
        counts = np.bincount(codes + 1, minlength=len(found) + 1)[1:]
        if counts.sum() >= 50 and len(found) > counts.sum() / 2:
            return Column(name, UNUSED, "nearly every row has its own value, like an id or free text")
        kept = np.sort(np.argsort(-counts, kind="stable")[: MOST_CATEGORIES if layout == "trees" else MOST_ONE_HOT])
        kept = kept[counts[kept] > (len(values) >= 50)]  # one row's own value teaches nothing, and is not ours to keep
        if not len(kept):
            return Column(name, UNUSED, "it is empty")
        return Column(name, kind, categories=[str(found[k]) for k in kept], gaps=bool((codes < 0).any()))
    numbers = Column(name, kind).read(values)
    known = numbers[~np.isnan(numbers)]
    if not len(known):
        return Column(name, UNUSED, "it is empty")
    mean, scale = float(known.mean(dtype=float)), float(known.std(dtype=float))
    return Column(name, kind, mean=mean, scale=scale or 1.0, gaps=len(known) < len(numbers))
