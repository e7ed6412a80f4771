"""How much one column of codes tells about another."""

import numpy as np
import pandas as pd


def contingency(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Count the rows by two columns of codes. Rows with a -1, and codes with no rows, are left out.

    Returns:
        The counts. Shape (codes of `first`, codes of `second`).
    """
    known = (first >= 0) & (second >= 0)
    if not known.any():
        return np.zeros((0, 0))
    rows, columns = (_renumbered(codes[known]) for codes in (first, second))
    height, width = rows.max() + 1, columns.max() + 1
    return np.bincount(rows * width + columns, minlength=height * width).reshape(height, width).astype(float)


def _renumbered(codes: np.ndarray) -> np.ndarray:
    """The codes in the same order, without the numbers that no row has."""
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]


def joint(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Codes from 0 for the pairs of two columns of codes, in order of appearance."""
    pairs = (first.astype(np.int64) + 1) * (int(second.max()) + 2) + second
    return pd.factorize(pairs)[0]


def explained(counts: np.ndarray) -> float:
    """The share of the variance of a contingency table's columns that its rows explain (Goodman and Kruskal's tau).

    It is adjusted for the number of rows of the table, as R-squared is, so that chance gives about 0.
    """
    total = counts.sum()
    row_totals = counts.sum(axis=1)
    column_totals = counts.sum(axis=0)
    if min(counts.shape) < 2 or not column_totals.all() or total < 2 * len(counts):
        return 0.0
    within_rows = total - ((counts**2).sum(axis=1) / row_totals).sum()
    overall = total - (column_totals**2).sum() / total
    residual_variance = within_rows / (total - len(counts))
    total_variance = overall / (total - 1)
    return float(1 - residual_variance / total_variance)


def mixed(cell: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """For each cell, whether its rows hold more than one code. Both arguments have shape (rows,)."""
    any_one_code = np.zeros(cell.max() + 1, dtype=codes.dtype)
    any_one_code[cell] = codes
    differs = codes != any_one_code[cell]
    return np.bincount(cell, differs) > 0
