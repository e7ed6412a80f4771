"""Sums over the rows of each key, which the walk takes hundreds of times."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from fairfront.core.cells import Cells
from fairfront.core.rates import quotient

_LEAST_RUN_ROWS = 100
"""One dense product for each key is fastest if keys have so many rows on average. Otherwise a sparse one for all is."""


class KeyedRows:
    """The rows sorted by key. Results have one entry for each key that has rows, and count shares of the weight."""

    def __init__(self, cells: Cells) -> None:
        keys = len(cells.slopes)
        narrow_keys = cells.key.astype(np.min_scalar_type(keys))  # NumPy sorts narrow integers by radix
        self.order = np.argsort(narrow_keys, kind="stable")
        self.total_weight = cells.weights.sum()
        self.shares = (cells.weights / self.total_weight)[self.order].astype(np.float32)

        counts = np.bincount(cells.key, minlength=keys)
        present = np.flatnonzero(counts)
        self._edges = np.append(0, np.cumsum(counts[present]))
        self._runs = None
        if len(self.order) >= _LEAST_RUN_ROWS * len(present):
            self._runs = [slice(start, stop) for start, stop in pairwise(self._edges.tolist())]

        self._cells = len(cells)
        self._sums_at_zero = cells.sums_of_keys(np.zeros(cells.slopes.shape[:2]))
        self._sum_slopes = cells.slopes[present].reshape(-1, self._sums_at_zero.size) * self.total_weight

    def _by_key(self, factors: np.ndarray) -> sparse.csr_array:
        return sparse.csr_array((factors, np.arange(len(factors)), self._edges))

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Shape (keys, columns), of values of shape (rows, columns)."""
        if self._runs is None:
            return np.asarray(self._by_key(self.shares.astype(float)) @ values)
        return np.array([np.dot(self.shares[run], values[run]) for run in self._runs], dtype=float)

    def products(self, effects: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Shape (keys, directions, columns): the totals of the values times effects of shape (directions, rows)."""
        weighted = values * self.shares[:, None]
        if self._runs is None:
            by_row = np.ascontiguousarray(effects.T)
            return np.stack([self._by_key(column) @ by_row for column in weighted.T], axis=-1, dtype=float)
        return np.array([effects[:, run] @ weighted[run] for run in self._runs], dtype=float)

    def sums(self, totals: np.ndarray) -> np.ndarray:
        """Return the cells' sums, as `Cells.sums` has them, from the totals of the outcomes."""
        return self._sums_at_zero + (totals.ravel() @ self._sum_slopes).reshape(-1, 2)

    def rate_gradients(self, sums: np.ndarray, of_totals: np.ndarray) -> np.ndarray:
        """Shape (cells, variables), from the totals' gradients of shape (keys, outcomes, variables)."""
        variables = of_totals.shape[-1]
        of_sums = self._sum_slopes[:, : 2 * self._cells].T @ of_totals.reshape(-1, variables)
        by_sums = quotient(sums[: self._cells])[1]
        return np.einsum("cs,csv->cv", by_sums, of_sums.reshape(-1, 2, variables))
