"""What some of a table's rows have in common."""

from typing import Any

import numpy as np
import pandas as pd

_STANDS_OUT = 0.05
"""A value's share of a hundred rows varies by about this much by chance."""


def common_traits(table: pd.DataFrame, rows: pd.Index, most: int = 8) -> list[dict[str, Any]]:
    """The values that most stand out among `rows`, one a column."""
    places = table.index.get_indexer(rows)
    traits = [_trait(column, places) for _, column in table.items()] if len(rows) else []
    standing = [trait for trait in traits if trait["share"] > trait["overall"] + _STANDS_OUT]
    return sorted(standing, key=lambda trait: trait["overall"] - trait["share"])[:most]


def _trait(column: pd.Series, places: np.ndarray) -> dict[str, Any]:
    """A column of many numbers or dates is cut into quarters."""
    if is_range := column.dtype.kind in "iufM" and column.iloc[:10_000].nunique() > 12:
        edges = column.quantile([0.25, 0.5, 0.75], interpolation="lower")
        codes = sum((column > edge).to_numpy(int, na_value=0) for edge in edges) + 4 * column.isna().to_numpy()
    else:
        codes = pd.factorize(column, use_na_sentinel=False)[0]
    overall = np.bincount(codes) / len(codes)
    among = np.bincount(codes[places], minlength=len(overall)) / len(places)
    best = (among - overall).argmax()
    values = column[codes == best].dropna()
    value = "(missing)" if values.empty else f"{values.min()} to {values.max()}" if is_range else str(values.iloc[0])
    return {"column": column.name, "value": value, "share": float(among[best]), "overall": float(overall[best])}
