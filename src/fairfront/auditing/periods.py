"""The periods of `by=`: cutting dates into them, and their order."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairfront import limits
from fairfront.auditing.period_order import places_in_time
from fairfront.core.columns import plain
from fairfront.core.types import Label
from fairfront.errors import InputError, check_choice

FREQUENCIES = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
_DAY = r"\d{4}-\d\d-\d\d"
_CUT_NAMES = {"day": _DAY, "week": f"{_DAY}/{_DAY}", "month": r"\d{4}-\d\d", "quarter": r"\d{4}Q\d"}


def cut_dates(dates: pd.Series, period: str) -> pd.Series:
    """Each date's day, week, month, quarter or year. A time with a zone falls into them by UTC."""
    check_choice("period", period, FREQUENCIES)
    if dates.dtype.kind != "M" and pd.api.types.infer_dtype(dates) not in ("date", "datetime"):
        raise needing_dates(dates.name)
    times = pd.DatetimeIndex(pd.to_datetime(dates, utc=True)).tz_localize(None)
    return pd.Series(times.to_period(FREQUENCIES[period]), dates.index, name=dates.name)


def needing_dates(column: object) -> InputError:
    return InputError(
        f"period= (--period) needs dates, and the column {column!r} holds none. In Python, convert text to dates first."
    )


def length_of(names: Sequence[Label]) -> str:
    """Which of the periods of `cut_dates` these all are, or "other"."""
    return next(
        (own for own, form in _CUT_NAMES.items() if all(re.fullmatch(form, str(name)) for name in names)), "other"
    )


def periods_of(by: pd.Series, in_row_order: bool) -> tuple[np.ndarray, list[Label]]:
    """Each row's period, in order of time or of the user's categories. Other words stay in the order of the rows.

    Args:
        in_row_order: `by` is in the order of the user's rows, and not in that of an engine's cells or of a sum.
    """
    check_period_count(by.nunique())
    is_categorical = isinstance(by.dtype, pd.CategoricalDtype)
    is_time = isinstance(by.dtype, pd.PeriodDtype) or by.dtype.kind in "mM"
    codes, names = pd.factorize(by, sort=is_categorical or is_time)
    # pandas sorts categories by the alphabet, unless the user has given them an order.
    has_own_order = is_categorical and (by.cat.ordered or not by.cat.categories.is_monotonic_increasing)
    if not is_time and not has_own_order:
        are_in_blocks = in_row_order and int(np.count_nonzero(np.diff(codes))) < len(names) and not is_categorical
        order = places_in_time([str(name) for name in names], are_in_blocks)
        if order is not None:
            codes, names = np.append(np.argsort(order), -1)[codes], names[order]
    if isinstance(names, pd.DatetimeIndex):
        names = names.astype(str)
    plain_names = [plain(name) for name in names]
    code_of_text, _ = pd.factorize(np.array(list(map(str, plain_names)), dtype=object))  # "2026-01", and that Period
    _, firsts = np.unique(code_of_text, return_index=True)
    return np.append(code_of_text, -1)[codes], [plain_names[place] for place in firsts]


def check_period_count(count: int) -> None:
    remedy = 'If the column holds dates, cut them with period="month" (--period month), or into quarters or years.'
    limits.check_limit(count, limits.PERIODS, "periods", remedy)
