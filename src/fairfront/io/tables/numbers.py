"""Numbers as people write them: with either decimal mark, thousands, currencies and percentages."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from fairfront.core.columns import plain

CELLS = pd.StringDtype("pyarrow")
"""The dtype of text that is still to be interpreted. What a file gives a type comes as `pd.ArrowDtype`."""
NUMBER_GAPS = {"", "?", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", ".", "\\n", "<na>", "nat", "#div/0!"}
"""What marks a gap among numbers or dates. A broken formula, such as #REF!, does not."""
_COMMON_GAPS = ["NA", "?", "NULL"]
"""The marks of a gap that programs write, which are worth a second try of the quick parser."""
_NUMERIC_CONTENTS = ("boolean", "integer", "floating", "mixed-integer-float")
"""What `pandas.api.types.infer_dtype` calls the values that keep their type."""
_CURRENCY_SIGNS = "[$¢-¥֏৳฿₠-⃀]"
_CURRENCY_WORDS = "aud|brl|cad|chf|cny|czk|dkk|eur|gbp|huf|inr|jpy|kč|kr|mxn|nok|nzd|pln|sek|usd|zar|zł"
_CURRENCY_BEFORE = rf"((r|a|c|us|hk|nz)\$ ?|{_CURRENCY_SIGNS} ?|({_CURRENCY_WORDS}) )"
_CURRENCY_AFTER = rf"( ?{_CURRENCY_SIGNS}| ({_CURRENCY_WORDS}))"
"""A currency in letters needs its space, which tells an amount from a code."""


def _number_pattern(decimal: str) -> str:
    thousands = "," if decimal == "." else "."
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands} ']\d{{3}})+)"
    digits = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?"
    signed = rf"[+-]?{_CURRENCY_BEFORE}?-?({digits}|inf|infinity)( ?%|{_CURRENCY_AFTER})?"
    bracketed = rf"\({_CURRENCY_BEFORE}?{digits}\)"  # an accountant's negative number
    return f"({signed}|{bracketed}|true|false)"


PATTERNS = {decimal: _number_pattern(decimal) for decimal in ".,"}
"""For each decimal mark, what a tidied cell must look like to be a number."""


def typed(values: Sequence[object]) -> pd.Series:
    """Python objects as a column: numbers or booleans keep their type, and anything else becomes text cells."""
    values = [plain(value) if isinstance(value, float) else value for value in values]
    with suppress(pa.ArrowException, OverflowError):
        if pd.api.types.infer_dtype(values) in _NUMERIC_CONTENTS:
            return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values, from_pandas=True)))
    return pd.Series(values, dtype=object).map(str, na_action="ignore").astype(CELLS)


def tidied(cells: pd.Series) -> pd.Series:
    """The cells stripped of spaces, in lower case, and missing where they mark a gap."""
    cells = cells.astype(CELLS)
    if cells.str.contains("[^ -~]").any():  # normalising is slow, and printable ASCII does not need it
        cells = cells.str.normalize("NFKC")
        cells = cells.str.replace("\N{MINUS SIGN}", "-")
        cells = cells.str.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    cells = cells.str.strip().str.lower()
    return cells.mask(cells.isin(NUMBER_GAPS))


def distinct_cells(column: pd.Series) -> pd.Series:
    """The tidied form of each distinct cell that is not a gap, indexed by the cell as it is written."""
    cells = column.dropna().unique()
    return tidied(pd.Series(cells, index=cells)).dropna()


def readings(cells: pd.Series) -> np.ndarray:
    """The cells as numbers, first with a decimal point and then with a decimal comma.

    Returns:
        The numbers, with NaN where a cell is no number with that mark. Shape (2, cells).
    """
    cells = tidied(cells)
    sign = np.where(cells.str.startswith("(", na=False), -1, 1)
    return np.array([sign * _digits_as_numbers(cells, decimal) for decimal in PATTERNS])


def _digits_as_numbers(cells: pd.Series, decimal: str) -> np.ndarray:
    """Parse the cells that are numbers with this decimal mark, ignoring brackets."""
    digits = cells.where(cells.str.fullmatch(PATTERNS[decimal], na=False))
    replacements = {
        "true": "1",
        "false": "0",
        rf"{_CURRENCY_WORDS}|nz\$": "",
        rf"inity|[^-0-9einf%{decimal}]": "",  # all but the sign, digits, exponent, "inf", percent and decimal mark
        ",": ".",
        "--": "-",  # a minus on both sides of a currency sign
        "^([-0-9.]+)%": r"\1e-2",  # a division by 100 would not give the float that 0.333 does
    }
    for pattern, replacement in replacements.items():
        digits = digits.str.replace(pattern, replacement, regex=True)
    return _parse_with_arrow(digits.str.rstrip("%")) / np.where(digits.str.endswith("%", na=False), 100, 1)


def bare_numbers(cells: pd.Series) -> np.ndarray | None:
    """The column by Arrow's quick parser, or None unless it holds only numbers as a program writes them."""
    with suppress(pa.ArrowInvalid):
        return _parse_with_arrow(cells)
    with suppress(pa.ArrowInvalid):
        return _parse_with_arrow(cells.mask(cells.isin(_COMMON_GAPS)).str.strip())
    return None


def _parse_with_arrow(cells: pd.Series) -> np.ndarray:
    return np.asarray(pa.array(cells).cast(pa.float64()))
