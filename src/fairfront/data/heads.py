"""The labels of a model that has a sigmoid head for each of several."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairfront.core.columns import as_numbers, as_table
from fairfront.core.types import TableLike
from fairfront.errors import InputError, check_between, check_choice, listing

ANY_HEAD = "any"
"""The name of the decision that some head fires."""


def head_labels(y: TableLike, label_threshold: float | None) -> pd.DataFrame:
    """A table of 0 and 1, with NaN for a missing label, under the heads' names as text."""
    table = as_table(y, "y").rename(columns=str)
    if any(pd.api.types.is_list_like(cell) for cell in table.head(1).to_numpy().ravel()):
        raise InputError("y holds a list in each cell. Pass a table, with a column named after each head.")
    if table.columns.has_duplicates or ANY_HEAD in table:
        raise InputError(f"Each column of y needs a name of its own, other than {ANY_HEAD!r}.")
    edges = [] if label_threshold is None else [label_threshold]
    numbers = pd.DataFrame({name: as_numbers(table[name], f"The label {name!r}", edges) for name in table}, table.index)
    if label_threshold is not None:
        check_between("label_threshold", label_threshold, -np.inf, np.inf)
        return (numbers >= label_threshold).astype(float).where(numbers.notna())
    if not (numbers.isin([0, 1]) | numbers.isna()).all(axis=None):
        raise InputError("A table of labels must hold 0 and 1. For shares of raters, pass label_threshold=0.5.")
    return numbers


@dataclass(frozen=True)
class HeadChoice:
    """A table of labels, and the one decision of its model that a front is about."""

    columns: tuple[str, ...]
    head: str
    """One of the columns, or `ANY_HEAD`."""

    @property
    def deciding(self) -> tuple[str, ...]:
        return self.columns if self.head == ANY_HEAD else (self.head,)


def label_of_heads(y: TableLike, names: Sequence[str]) -> pd.Series:
    """The highest of a row's labels for these heads.

    It is missing where any of them is. A row that counted only if its known labels held a 1 would bias every rate.
    """
    table = as_table(y, "y").rename(columns=str)
    if absent := [name for name in names if name not in table]:
        raise InputError(f"The table of labels has no column {listing(absent)}. It has {listing(table.columns)}.")
    if len(names) == 1:
        return table[names[0]]
    numbers = pd.DataFrame({name: as_numbers(table[name], f"The label {name!r}") for name in names}, table.index)
    highest = numbers.max(axis=1, skipna=False).rename(ANY_HEAD)
    if (highest.dropna() % 1 == 0).all():
        return highest.astype("Int64")
    in_single_precision = all(table[name].dtype == np.float32 for name in names)  # so that 0.7 ties with a cut of 0.7
    return highest.astype(np.float32) if in_single_precision else highest


def chosen_heads(heads: Sequence[str] | str | None, columns: list[str]) -> list[str]:
    """Read the user's `heads`, which may be one name. By default, every column of the labels is chosen."""
    if heads is None:
        return columns
    chosen = [heads] if isinstance(heads, str) else list(dict.fromkeys(map(str, heads)))
    if not chosen:
        raise InputError("heads= is empty. Leave it out to constrain every head.")
    for name in chosen:
        check_choice("head", name, [*columns, ANY_HEAD])
    return chosen
