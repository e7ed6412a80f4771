"""How much one column tells about another."""

import numpy as np
from scipy import sparse


def contingency(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Counts of rows by two columns of codes. Rows with a -1, and codes with no rows, are left out."""
    known = (first >= 0) & (second >= 0)
    if not known.any():
        return np.zeros((0, 0))
    rows, columns = (np.unique(codes[known], return_inverse=True)[1] for codes in (first, second))
    return sparse.coo_array((np.ones(len(rows)), (rows, columns))).toarray()


def explained(counts: np.ndarray) -> float:
    """The share of the variance of a table's columns that its rows explain (Goodman and Kruskal's tau).

    It is adjusted for the number of rows of the table, as R-squared is, so that chance gives about 0.
    """
    total, sizes = counts.sum(), counts.sum(axis=1)
    if min(counts.shape) < 2 or not counts.sum(axis=0).all() or total < 2 * len(counts):
        return 0.0
    within = total - ((counts**2).sum(axis=1) / sizes).sum()
    overall = total - (counts.sum(axis=0) ** 2).sum() / total
    return float(1 - within / (total - len(counts)) / (overall / (total - 1)))


def mixed(cell: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """For each cell, whether its rows hold more than one code."""
    any_one = np.zeros(cell.max() + 1, dtype=codes.dtype)
    any_one[cell] = codes
    return np.bincount(cell, codes != any_one[cell]) > 0
