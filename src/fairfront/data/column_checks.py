"""Refusing a column that means something else than it did at fit: recoded, emptied, or in another unit."""

import numpy as np
import pandas as pd

from fairfront.core.columns import distinct
from fairfront.data.column_schema import CATEGORY, MISSING, NEW, NUMBER, Column
from fairfront.errors import InputError, listing

LEAST_CHECKED_ROWS = 20
"""Fewer rows may all be unusual by chance, so their columns are not judged."""
MOST_NEW_SHARE = 0.15
"""New categories come a few rows at a time. On this share more rows than at fit, the column was recoded."""
OTHER_UNIT = 5.0
"""Most rows this many times past the range of the fit are no drift, but percentages or thousands misread."""
_STANDARD_ERRORS = 3
"""Chance exceeds this many about once in a thousand times."""
_LEAST_QUANTILES = 3
"""A column with fewer is a flag or a constant, which has no unit."""


def check_column(column: Column, values: pd.Series) -> None:
    if column.kind == CATEGORY:
        _check_categories(column, values)
    else:
        _check_numbers(column, values)


def _check_categories(column: Column, values: pd.Series) -> None:
    if not column.categories:
        return
    codes = column.codes(values)
    _check_not_empty(column, has_values=bool((codes != MISSING).any()))

    is_new = codes == NEW
    usual_share = min(column.new_share + MOST_NEW_SHARE, 1)
    noise = _STANDARD_ERRORS * np.sqrt(usual_share * (1 - usual_share) / len(codes))
    # One value in every row is a batch from one new place: a recoded column would still vary.
    if is_new.mean() > usual_share + noise and values.nunique() > 1:
        _, new_values = distinct(values[is_new])
        may_be_missing = column.gaps or (codes >= 0).any()
        remedy = "make them missing" if may_be_missing else "give them all one name"
        raise InputError(
            f"In the column {column.name!r}, {is_new.mean():.0%} of the rows hold values that the model has never "
            f"seen, such as {listing(new_values[:3])}. It knows {listing(column.categories)}. Give "
            f"them those names; or, if they really are new, {remedy}: the model reads them as missing."
        )


def _check_numbers(column: Column, values: pd.Series) -> None:
    if len(column.typical) < _LEAST_QUANTILES:
        return
    sizes = np.sort(np.abs(column.numbers(values).dropna().to_numpy(dtype=float)))
    _check_not_empty(column, has_values=len(sizes) > 0)
    if column.kind != NUMBER or len(np.unique(sizes)) < LEAST_CHECKED_ROWS / 2:
        return

    low, high = column.typical[0], column.typical[-1]
    middle = column.typical[len(column.typical) // 2]
    lower_quartile = sizes[len(sizes) // 4]
    upper_quartile = sizes[3 * len(sizes) // 4]
    too_large = lower_quartile > OTHER_UNIT * max(-low, high)
    too_small = upper_quartile < low / OTHER_UNIT**2 or sizes[-1] < middle / OTHER_UNIT**2
    if too_large or too_small:
        raise InputError(
            f"The column {column.name!r} seems to be in another unit: half of it lies from {lower_quartile:g} to "
            f"{upper_quartile:g} in size, and at fit it ran from about {low:g} to {high:g}. "
            "Give it the unit of the fit."
        )


def _check_not_empty(column: Column, has_values: bool) -> None:
    if not has_values and not column.gaps:
        raise InputError(f"The column {column.name!r} is missing in every row, and it had no gaps at fit.")
