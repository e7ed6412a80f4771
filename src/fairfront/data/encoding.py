"""Readers: from the user's table to a model's features, by way of the schema."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront.core.columns import plain, without_mask
from fairfront.core.types import ColumnName
from fairfront.data.column_schema import CATEGORY, UNUSED, Column
from fairfront.data.rows import Features, has_columns
from fairfront.data.schema import MOST_CATEGORIES, Schema, by_name, check_width
from fairfront.errors import InputError

Layout: TypeAlias = Literal["trees", "dense", "raw"]

MOST_ONE_HOT = 100
"""The most categories of one column that are one-hot encoded, since each takes a feature of its own."""
CLIP = 10.0
"""Standardised numbers stay within this many standard deviations."""
_REASONS_SHOWN = 8
"""An error lists as many columns as `listing` does."""
_MADE_UP_ROWS = 16
"""Enough for each cell of a row to be zero in some rows and not in others."""


@dataclass(frozen=True)
class TableEncoder:
    """Encodes a table's columns as a float32 matrix, in a way that can be saved as JSON and run in ONNX.

    There are three layouts:

    - `"trees"` has one feature for each column, with category codes and NaN.
    - `"dense"` is for networks: standardised numbers, a flag for gaps, and one-hot categories.
    - `"raw"` is for a user's own network: every number as it is, and zeros in place of an unused column.
    """

    schema: Schema
    layout: Layout

    @classmethod
    def fit(
        cls,
        X: Features,
        layout: Layout,
        unused: Mapping[ColumnName, str] | None = None,
        others: Sequence[Features] = (),
        clusters: np.ndarray | None = None,
    ) -> "TableEncoder":
        """Learn the encoding from the training rows `X`. The other arguments are as in `Schema.fit`."""
        most_categories = MOST_CATEGORIES if layout == "trees" else MOST_ONE_HOT
        schema = Schema.fit([X, *others], unused, most_categories, clusters=clusters)
        schema = replace(schema, columns=[_as_encoded(column) for column in schema.columns])
        if not schema.used:
            reasons = "; ".join(f"{column.name!r}: {column.reason}" for column in schema.columns[:_REASONS_SHOWN])
            raise InputError(f"No column is left to learn from ({reasons}). For text, pass that column alone (--text).")
        return cls(schema, layout)

    @property
    def categorical(self) -> list[int]:
        """The positions of the categorical columns among those that are used."""
        return [place for place, column in enumerate(self.schema.used) if column.kind == CATEGORY]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one encoded row."""
        return self.sources.shape

    @property
    def sources(self) -> np.ndarray:
        """For each feature, the position of the column that it is made from. Shape (features,)."""
        blank_row = pd.DataFrame(np.nan, index=[0], columns=self.schema.names)
        widths = [_width(self._blocks(column, blank_row)) for column in self.schema.columns]
        return np.arange(len(widths)).repeat(widths)

    def __call__(self, X: Features) -> np.ndarray:
        """Encode the rows. Shape (rows, features)."""
        table = self.schema.table(X)
        blocks = [block for column in self.schema.columns for block in self._blocks(column, table)]
        matrix = np.empty((len(table), _width(blocks)), dtype=np.float32)
        return np.concatenate(blocks, axis=1, out=matrix)

    def _blocks(self, column: Column, table: pd.DataFrame) -> list[np.ndarray]:
        """The features that are made from one column, as matrices of shape (rows, some features)."""
        if column.kind == UNUSED:
            return [np.zeros((len(table), 1), dtype=bool)] if self.layout == "raw" else []
        if column.kind == CATEGORY:
            return self._category_blocks(column, table[column.name])
        return self._number_blocks(column, table[column.name])

    def _category_blocks(self, column: Column, values: pd.Series) -> list[np.ndarray]:
        codes = column.codes(values)[:, None]
        if self.layout == "trees":
            return [np.where(codes < 0, np.nan, codes)]
        one_hot = codes == np.arange(len(column.categories))
        return [one_hot]

    def _number_blocks(self, column: Column, values: pd.Series) -> list[np.ndarray]:
        with np.errstate(over="ignore"):  # what float32 cannot hold becomes infinite, and so missing
            numbers = column.numbers(values).to_numpy(dtype=np.float32, na_value=np.nan)[:, None]
        missing = ~np.isfinite(numbers)
        filler = np.float32(np.nan if self.layout == "trees" else column.mean)
        numbers = np.where(missing, filler, numbers)
        if self.layout != "dense":
            return [numbers]
        standardised = ((numbers - column.mean) / column.scale).clip(-CLIP, CLIP)
        return [standardised, missing] if column.gaps else [standardised]


def _width(blocks: list[np.ndarray]) -> int:
    return sum(block.shape[1] for block in blocks)


def _as_encoded(column: Column) -> Column:
    """An encoder leaves out a column that teaches nothing, and knows categories by their text alone."""
    if column.reason:
        return Column(column.name, UNUSED, column.reason)
    if not column.categories:
        return column
    return replace(column, categories=[str(value) for value in column.categories], dtype="object", complete=False)


@dataclass(frozen=True)
class AsGiven:
    """Reads the input of a user's own model. A table's columns get the order, types and spellings of the fit."""

    schema: Schema | None = None
    shape: tuple[int, ...] = ()
    """The shape of one row. Text and datasets have none."""
    is_sparse: bool | None = False
    """Whether the fit had a sparse matrix, whose zeros XGBoost reads as gaps. Older fronts may not know."""

    @classmethod
    def fit(
        cls,
        X: Features,
        names: Sequence[ColumnName] | None = None,
        others: Sequence[Features] = (),
        clusters: np.ndarray | None = None,
    ) -> "AsGiven":
        """Learn the columns from the training rows `X`.

        Args:
            X: The training rows.
            names: The columns that the model reads, if not all.
            others: Other rows, which only show which spellings and new values are ordinary.
            clusters: The person of each training row.
        """
        if isinstance(X, pd.DataFrame):
            names = [plain(name) for name in X.columns] if names is None else list(names)
            others = [by_name(other, names, named=True) for other in others]
            X = by_name(X, names, named=True)[names]
        elif not has_columns(X):
            return cls(None, tuple(X.shape[1:]), sparse.issparse(X))
        schema = Schema.fit([X, *others], as_given=True, clusters=clusters)
        return cls(schema, (len(schema.columns),))

    @property
    def names(self) -> list[ColumnName] | None:
        """The columns that the model reads, or None if it reads by position."""
        return self.schema.names if self.schema and self.schema.named else None

    def made_up(self) -> np.ndarray | sparse.csr_matrix:
        """A few synthetic rows for an array that has no schema. Half of their cells are zero."""
        cell_count = _MADE_UP_ROWS * int(np.prod(self.shape))
        wave = np.sin(np.arange(cell_count))
        cells = wave.reshape(_MADE_UP_ROWS, *self.shape).clip(min=0)
        return sparse.csr_matrix(cells) if self.is_sparse else cells

    def __call__(self, X: Features) -> Features:
        if self.schema is None or not self.schema.named:
            if len(self.shape) != 1:
                return without_mask(X)
            check_width(X, self.shape[0])
            if self.is_sparse is None or self.is_sparse == sparse.issparse(X):
                return without_mask(X)
            return sparse.csr_matrix(without_mask(X)) if self.is_sparse else sparse.csr_array(X).toarray()
        table = self.schema.table(X)
        if list(table.columns) != self.names:
            table = table[self.names]
        table = table.copy(deep=False)
        for column, (name, values) in zip(self.schema.columns, table.items()):
            restored = column.restore(values)
            if restored is not values:
                table[name] = restored
        return table
