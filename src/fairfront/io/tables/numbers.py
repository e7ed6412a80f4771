"""Numbers as people write them: with either decimal mark, thousands, currencies and percentages."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fairfront.core.columns import plain

CELLS = pd.StringDtype("pyarrow")
"""Text that is still to be interpreted. What a file gives a type comes as `pd.ArrowDtype`."""
MISSING = {"", "?", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", ".", "\\n", "<na>", "nat", "#div/0!"}
"""What marks a gap among numbers or dates. A broken formula, such as #REF!, does not."""


def _pattern(decimal: str) -> str:
    thousands = "," if decimal == "." else "."
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands} ']\d{{3}})+)"
    digits = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?"
    return rf"([+-]?([$€£] ?)?-?({digits}|inf|infinity)( ?[%$€£])?|\([$€£]?{digits}\)|true|false)"


PATTERNS = {decimal: _pattern(decimal) for decimal in ".,"}
"""By decimal mark, for tidied cells."""


def typed(values: list[Any]) -> pd.Series:
    """Python objects as a column: numbers or booleans keep their type, and anything else is text cells."""
    values = [plain(value) if isinstance(value, float) else value for value in values]
    with suppress(pa.ArrowException, OverflowError):
        if pd.api.types.infer_dtype(values) in ("boolean", "integer", "floating", "mixed-integer-float"):
            return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values, from_pandas=True)))
    return pd.Series(values, dtype=object).map(str, na_action="ignore").astype(CELLS)


def tidied(cells: pd.Series) -> pd.Series:
    """Bare, in lower case, and missing where they mark a gap."""
    cells = cells.astype(CELLS)
    if cells.str.contains("[^ -~]").any():
        cells = cells.str.normalize("NFKC").str.replace("\u2212", "-").str.replace("\u2019", "'")
    cells = cells.str.strip().str.lower()
    return cells.mask(cells.isin(MISSING))


def readings(cells: pd.Series) -> np.ndarray:
    """One row of numbers for each decimal mark, with NaN where a cell is not a number with that mark."""
    cells = tidied(cells)
    scale = np.where(cells.str.endswith("%", na=False), 100, 1) * np.where(cells.str.startswith("(", na=False), -1, 1)

    def read(mark: str) -> np.ndarray:
        digits = cells.where(cells.str.fullmatch(PATTERNS[mark], na=False))
        for old, new in (("true", "1"), ("false", "0"), (rf"inity|[^-0-9einf{mark}]", ""), (",", "."), ("--", "-")):
            digits = digits.str.replace(old, new, regex=True)
        return np.asarray(pa.array(digits).cast(pa.float64())) / scale

    return np.array([read(mark) for mark in PATTERNS])


def bare_numbers(cells: pd.Series) -> np.ndarray | None:
    """The column by Arrow's own parser, if it holds only numbers as a program writes them."""
    with suppress(pa.ArrowInvalid):
        return np.asarray(pa.array(cells).cast(pa.float64()))
    with suppress(pa.ArrowInvalid):
        return np.asarray(pa.array(cells.mask(cells.isin(["NA", "?", "NULL"])).str.strip()).cast(pa.float64()))
    return None
