"""What people put around a table's data: repeated names, units and footers."""

import re
from collections import Counter

import pandas as pd

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum)\b.{0,20}", re.I)
_REMARK = re.compile(r"`+|.*\w:? \w+ \w.*|\w+: .*")


def unique_names(header: list[str]) -> tuple[list[str], list[str]]:
    """Names that are neither blank nor repeated, and the ones that were repeated."""
    names = [name.strip() or f"column {place}" for place, name in enumerate(header, start=1)]
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return unique, [name for name, count in seen.items() if count > 1]


def is_units(table: pd.DataFrame) -> bool:
    """Whether the first row holds nothing but words that stand above columns of numbers."""
    if len(table) < 6:
        return False
    cells = table.iloc[0].dropna()
    below = table.iloc[1:6][cells.index].astype(str)
    has_digit = re.compile(r"\d").search
    return not any(has_digit(str(cell)) for cell in cells) and all(
        has_digit(str(cell)) for cell in below.to_numpy().flat
    )


def is_footer(row: pd.Series) -> bool:
    """Whether the row holds totals, or a remark that stands alone in its first cell."""
    cells = row.dropna()
    text = str(cells.iloc[0]).strip()
    alone = len(cells) == 1 and len(row) > 2 and pd.notna(row.iloc[0])
    return bool((len(cells) < len(row) and _TOTAL.fullmatch(text)) or (alone and _REMARK.fullmatch(text)))
