"""Tables as pandas frames and as JSON records."""

from collections.abc import Iterable
from math import isfinite
from typing import Any

import pandas as pd

from fairfront.core.types import Json
from fairfront.presentation.table import Table, TableColumn

_EVERY_ROW = slice(None)


def as_frame(table: Table, rows: slice = _EVERY_ROW) -> pd.DataFrame:
    """Return the numbers of these rows. Nothing is withheld, since a frame stays with whoever holds the data."""
    data = {key: values[rows] for column in table.columns for key, values in column.data().items()}
    frame = pd.DataFrame(data)
    return frame.set_index(list(table.index)) if table.index else frame


def as_text(table: Table) -> str:
    """Return the printed cells in aligned columns, each with its note beside it, for a `repr`."""
    _, headings, rows = table.printed()
    cells = [[cell.on_one_line for cell in row] for row in rows]
    return pd.DataFrame(cells, columns=headings).set_index(headings[0]).to_string()


def frame_text(frame: pd.DataFrame) -> str:
    """Return a frame's numbers to three decimals, for a `repr`."""
    return frame.to_string(float_format=lambda value: f"{value:.3f}" if isfinite(value) else "unbounded")


def withholding(frame: pd.DataFrame, columns: Iterable[TableColumn], filler: str | None) -> pd.DataFrame:
    """Return the frame with `filler` in the cells that these columns withhold. It starts at their first row."""
    frame = frame.copy()
    for column in columns:
        if column.withheld:
            for key in frame.columns.intersection(list(column.data())):
                frame[key] = frame[key].astype(object)
                frame.iloc[list(column.withheld), frame.columns.get_loc(key)] = filler
    return frame


def as_records(frame: pd.DataFrame) -> list[Json]:
    """Return one dict for each row, with the index among its keys."""
    return frame.reset_index().to_dict("records")


def finite(value: Any) -> Any:
    """Return nested lists and dicts with None for NaN and infinity, which JSON lacks."""
    if isinstance(value, float):
        return value if isfinite(value) else None
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [finite(item) for item in value]
    return None if pd.isna(value) else value
