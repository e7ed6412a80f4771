"""The labels of a model that has a sigmoid head for each of several."""

import numpy as np
import pandas as pd

from fairfront.core.columns import as_numbers, as_table
from fairfront.core.types import TableLike
from fairfront.errors import InputError, check_between

ANY_HEAD = "any"
"""The name of the decision that some head fires."""


def head_labels(y: TableLike, label_threshold: float | None) -> pd.DataFrame:
    """A table of 0 and 1, with NaN for a missing label, under the heads' names as text."""
    table = as_table(y, "y").rename(columns=str)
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
