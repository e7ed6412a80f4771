"""Finding a column of new rows that means something else than it did at fit: recoded, emptied, or in another unit.

Values that the fit could have met raise no doubt, however the rows were sorted or filtered.
"""

import numpy as np
import pandas as pd

from fairfront.core.columns import distinct
from fairfront.core.findings import Check, Finding, Statement, WayOut
from fairfront.data.column_schema import CATEGORY, MISSING, NEW, NUMBER, Column
from fairfront.errors import listing

LEAST_CHECKED_ROWS = 20
"""Fewer rows may all be unusual by chance, so their columns are not judged."""
MOST_NEW_SHARE = 0.15
"""New categories come a few rows at a time. On a larger share of the rows, the column may have been recoded."""
OTHER_UNIT = 5.0
"""Most rows this many times past the range of the fit are no drift, but percentages or thousands misread."""
FAR_FROM_USUAL = 20.0
"""Nor are most rows just past that range, if they are this many times the fit's median or under that part of it."""
_LEAST_ROWS_OF_RECODED = 10
"""Where the fit met values too rare to list, a new value must be on so many rows to be no such value."""
_STANDARD_ERRORS = 3
"""Chance exceeds this many about once in a thousand times."""
_LEAST_QUANTILES = 3
"""A column with fewer is a flag or a constant, which has no unit."""
_IF_UNCHANGED = WayOut.stating(Statement.SAME_COLUMNS, "If the values are right as they are")


def changed_columns(columns: list[Column], table: pd.DataFrame) -> list[Finding]:
    """One question about all the columns that seem to have changed, if any do."""
    judge = {CATEGORY: _change_of_categories}
    changes = [judge.get(column.kind, _change_of_numbers)(column, table[column.name]) for column in columns]
    if not any(changes):
        return []
    return [Finding(Check.CHANGED_COLUMN, " ".join(filter(None, changes)), (_IF_UNCHANGED,))]


def changed_percent_sign(column: Column, numbers: pd.Series, has_sign: bool) -> Finding | None:
    """A question about a file's column whose percent sign has come or gone since the fit, if the unit is unclear.

    Args:
        column: The fitted column.
        numbers: Its new cells, as they were read: "15%" is 0.15.
        has_sign: Whether they have the sign, which the fitted ones then lacked.
    """
    sizes = numbers[numbers != 0].dropna().abs()
    if sizes.empty or not column.sizes:
        return None
    usual, greatest = float(sizes.median()), column.sizes[1]
    if has_sign and 100 * usual <= greatest:
        change = f"has a percent sign that it lacked at fit, and {100 * usual:g}% is read as {usual:g}"
        remedy = f"If the fitted file wrote that as {100 * usual:g}, remove the signs."
    elif not has_sign and greatest < usual:
        change = f"has lost the percent sign that it had at fit, and {usual:g} is read as {100 * usual:g}%"
        remedy = f"If it means {usual:g}%, add the signs."
    else:
        return None
    text = f"The column {column.name!r} may be in another unit: it {change}. {remedy}"
    return Finding(Check.CHANGED_COLUMN, text, (_IF_UNCHANGED,))


def _change_of_categories(column: Column, values: pd.Series) -> str | None:
    if not column.categories:
        return None
    codes = column.codes(values)
    if (codes == MISSING).all():
        return _emptied(column)
    is_new = codes == NEW
    if not is_new.any() or column.has_common_unlisted:
        return None

    value_of_row, new_values = distinct(values[is_new])
    counts = np.bincount(value_of_row)
    suspect_rows = counts[counts >= _LEAST_ROWS_OF_RECODED].sum() if column.new_share else counts.sum()
    noise = _STANDARD_ERRORS * np.sqrt(MOST_NEW_SHARE * (1 - MOST_NEW_SHARE) / len(codes))
    # One value in every row is a batch from one new place: a recoded column would still vary.
    if suspect_rows / len(codes) <= MOST_NEW_SHARE + noise or values.nunique() == 1:
        return None
    commonest = [new_values[place] for place in np.argsort(-counts, kind="stable")[:3]]
    return (
        f"In the column {column.name!r}, {is_new.mean():.0%} of the rows hold values that the model has never seen, "
        f"such as {listing(commonest)}, and would read as missing. It knows {listing(column.categories)}."
    )


def _change_of_numbers(column: Column, values: pd.Series) -> str | None:
    if len(column.typical) < _LEAST_QUANTILES:
        return None
    sizes = np.sort(np.abs(column.numbers(values).dropna().to_numpy(dtype=float)))
    if not len(sizes):
        return _emptied(column)
    sizes = sizes[sizes > 0]  # zero is the same in any unit
    if column.kind != NUMBER or not column.sizes or len(np.unique(sizes)) < LEAST_CHECKED_ROWS / 2:
        return None

    least, greatest = column.sizes
    lower_quartile, upper_quartile = sizes[len(sizes) // 4], sizes[3 * len(sizes) // 4]
    past_range = max(lower_quartile / greatest, least / upper_quartile)
    usual = np.median([abs(value) for value in column.typical if value])
    from_usual = max(lower_quartile / usual, usual / upper_quartile)
    if past_range <= (1 if from_usual > FAR_FROM_USUAL else OTHER_UNIT):
        return None
    return (
        f"The column {column.name!r} seems to be in another unit: half of it lies from {lower_quartile:g} to "
        f"{upper_quartile:g} in size, and at fit all but its zeros lay from {least:g} to {greatest:g}."
    )


def _emptied(column: Column) -> str | None:
    return None if column.gaps else f"The column {column.name!r} is missing in every row, and it had no gaps at fit."
