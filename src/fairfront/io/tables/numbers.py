"""Numbers as people write them: with either decimal mark, thousands, currencies and percentages."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

_USUAL_GAPS = pa.array(["NA", "N/A", "?", "NULL", "null"])


def _pattern(decimal: str) -> str:
    thousands = "," if decimal == "." else "."
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands} ']\d{{3}})+)"
    digits = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?"
    return rf"([+-]?([$€£] ?)?-?({digits}|inf|infinity)( ?[%$€£])?|\([$€£]?{digits}\))"


PATTERNS = {decimal: _pattern(decimal) for decimal in ".,"}
"""By decimal mark, for cells in lower case."""


def parse(texts: pd.Series, decimal: str) -> np.ndarray:
    """Cells that match the decimal mark's pattern, as floats."""
    if not texts.str.contains(r"[^-0-9e.]" if decimal == "." else r"[^-0-9e]").any():
        return texts.astype("float64[pyarrow]").to_numpy(dtype=float)
    digits = texts.str.replace("infinity", "inf").str.replace(rf"[^-0-9einf{decimal}]", "", regex=True)
    numbers = digits.str.replace(",", ".").str.replace("--", "-").astype("float64[pyarrow]").to_numpy(dtype=float)
    return numbers / np.where(texts.str.endswith("%"), 100, 1) * np.where(texts.str.startswith("("), -1, 1)


class Plain(NamedTuple):
    """A column that a program wrote, which needs no closer look."""

    values: np.ndarray
    marks: list[str]
    """The decimal marks with which every cell is a number."""


def parse_plain(column: pd.Series) -> Plain | None:
    """The column, if it holds only bare numbers and no point in it can be a mark of thousands."""
    head = [cell for cell in column.iloc[:100].dropna().tolist() if re.fullmatch(PATTERNS["."], cell)]
    if not head:
        return None
    cells = pa.array(column)
    gaps = compute.is_in(cells, _USUAL_GAPS)
    try:
        values = (compute.if_else(gaps, None, cells) if compute.any(gaps).as_py() else cells).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    if not all(re.fullmatch(PATTERNS[","], cell) for cell in head):
        return Plain(np.asarray(values), ["."])
    return None if column.str.contains(".", regex=False).any() else Plain(np.asarray(values), list(PATTERNS))


def whole_if_possible(values: np.ndarray) -> np.ndarray:
    whole = values.dtype == float and (values == np.round(values)).all() and (np.abs(values) < 2**53).all()
    return values.astype(np.int64) if whole else values
