"""NumPy's masked arrays, whose masked cells are missing values."""

from typing import TypeVar

import numpy as np

T = TypeVar("T")


def without_mask(values: T) -> T | np.ndarray:
    """Turn a masked array into a plain one with NaN, NaT or None in its masked cells. Leave anything else alone.

    Most NumPy functions ignore a mask, and would read whatever value lies under it.
    """
    if not isinstance(values, np.ma.MaskedArray):
        return values
    cells = np.ma.getdata(values)
    if not np.ma.is_masked(values):
        return cells
    mask = np.ma.getmaskarray(values)
    if cells.dtype.kind in "biufc":
        return np.where(mask, np.nan, cells)
    if cells.dtype.kind in "mM":
        return np.where(mask, np.array("NaT", dtype=cells.dtype), cells)
    objects = cells.astype(object)
    objects[mask] = None
    return objects
