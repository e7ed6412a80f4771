"""Readers: from the user's table to a model's features, by way of the schema."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront.core.columns import plain
from fairfront.data.rows import has_columns
from fairfront.data.schema import CATEGORY, MOST_CATEGORIES, UNUSED, Column, Schema, by_name, check_width
from fairfront.errors import InputError

MOST_ONE_HOT = 100
CLIP = 10.0
"""Standardised numbers stay within this many standard deviations."""


@dataclass(frozen=True)
class TableEncoder:
    """A table's columns as a float32 matrix, in a way that can be saved as JSON and run in ONNX.

    Layouts: `"trees"` has one column each, with category codes and NaN. `"dense"` is for networks:
    standardised numbers, a flag for gaps, and one-hot categories. `"raw"` is for a user's own network:
    every number as it is, and zeros in place of an unused column.
    """

    schema: Schema
    layout: str

    @classmethod
    def fit(
        cls, X: Any, layout: str, unused: dict[Any, str] | None = None, others: Sequence[Any] = ()
    ) -> "TableEncoder":
        schema = Schema.fit([X, *others], unused, MOST_CATEGORIES if layout == "trees" else MOST_ONE_HOT)
        schema = replace(schema, columns=list(map(_as_encoded, schema.columns)))
        if not schema.used:
            reasons = "; ".join(f"{column.name!r}: {column.reason}" for column in schema.columns[:8])
            raise InputError(f"No column is left to learn from ({reasons}). For text, pass that column alone (--text).")
        return cls(schema, layout)

    @property
    def categorical(self) -> list[int]:
        return [place for place, column in enumerate(self.schema.used) if column.kind == CATEGORY]

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one encoded row."""
        return self.sources.shape

    @property
    def sources(self) -> np.ndarray:
        """For each feature, the position of the column that it is made from."""
        table, columns = pd.DataFrame(np.nan, [0], self.schema.names), self.schema.columns
        return np.arange(len(columns)).repeat([sum(b.shape[1] for b in self._blocks(c, table)) for c in columns])

    def __call__(self, X: Any) -> np.ndarray:
        table = self.schema.table(X)
        blocks = [block for column in self.schema.columns for block in self._blocks(column, table)]
        matrix = np.empty((len(table), sum(block.shape[1] for block in blocks)), dtype=np.float32)
        return np.concatenate(blocks, axis=1, out=matrix)

    def _blocks(self, column: Column, table: pd.DataFrame) -> list[np.ndarray]:
        if column.kind == UNUSED:
            return [np.zeros((len(table), 1), dtype=bool)] if self.layout == "raw" else []
        if column.kind == CATEGORY:
            codes = column.codes(table[column.name])[:, None]
            if self.layout == "trees":
                return [np.where(codes < 0, np.nan, codes)]
            return [codes == np.arange(len(column.categories))]
        with np.errstate(over="ignore"):
            values = column.numbers(table[column.name]).to_numpy(dtype=np.float32, na_value=np.nan)[:, None]
        missing = ~np.isfinite(values)
        values = np.where(missing, np.float32(np.nan if self.layout == "trees" else column.mean), values)
        if self.layout != "dense":
            return [values]
        scaled = ((values - column.mean) / column.scale).clip(-CLIP, CLIP)
        return [scaled, missing] if column.gaps else [scaled]


def _as_encoded(column: Column) -> Column:
    """Categories are known by their text alone."""
    if column.reason:
        return Column(column.name, UNUSED, column.reason)
    texts = list(map(str, column.categories))
    return replace(column, categories=texts, dtype="object", complete=False) if texts else column


@dataclass(frozen=True)
class AsGiven:
    """The input of a user's own model. A table's columns get the order, types and spellings of the fit."""

    schema: Schema | None = None
    shape: tuple[int, ...] = ()
    """Of one row. Text and datasets have none."""
    is_sparse: bool = False

    @classmethod
    def fit(cls, X: Any, names: list[Any] | None = None, others: Sequence[Any] = ()) -> "AsGiven":
        """`names` are the columns that the model reads, if not all."""
        if isinstance(X, pd.DataFrame):
            names = [plain(name) for name in X.columns] if names is None else names
            others = [by_name(other, names, named=True) for other in others]
            X = by_name(X, names, named=True)[names]
        elif not has_columns(X):
            return cls(None, tuple(X.shape[1:]), sparse.issparse(X))
        return cls(Schema.fit([X, *others], dates_in_text=False), (X.shape[1],))

    @property
    def names(self) -> list[Any] | None:
        return self.schema.names if self.schema and self.schema.named else None

    def made_up(self) -> Any:
        """A few rows for an array that has no schema, half of whose cells are zero."""
        cells = np.sin(np.arange(16 * int(np.prod(self.shape)))).reshape(16, *self.shape).clip(min=0)
        return sparse.csr_matrix(cells) if self.is_sparse else cells

    def __call__(self, X: Any) -> Any:
        if not (self.schema and self.schema.named):
            if len(self.shape) == 1:
                check_width(X, self.shape[0])
            return X
        table = self.schema.table(X)
        table = table.copy(deep=False) if list(table.columns) == self.names else table[self.names].copy(deep=False)
        for column, (name, values) in zip(self.schema.columns, table.items()):
            if (restored := column.restore(values)) is not values:
                table[name] = restored
        return table
