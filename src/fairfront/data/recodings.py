"""Finding the columns that are a group under another spelling.

An indicator or a coarsening is a function of the group. A finer code, or the number that was binned,
has the group as a function of it. A recoding is both. Each is measured by the share of variance explained.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront.data.association import contingency, explained
from fairfront.data.rows import sample_rows

COPY = 0.9
"""From this share up, a column is the group. A copy with 2.5% of two equal groups miscoded has it."""
DOUBTFUL = 0.75
"""From this share up, a column with a copy's few values may be a poor copy (7% miscoded) or a proxy.
The strongest proxies in census tables, such as a spouse's role for sex, explain about 0.4 to 0.6."""
CUT = 0.96
"""A measurement must split the groups more cleanly, with 1% on the wrong side, as no proxy does by degrees."""
LEAST_ROWS = 30
"""Under this many rows, some column of a wide table matches the groups by chance."""
LEAST_SHARE = 0.05
"""A column that only singles out a group smaller than this, as its outliers may, still has its own use."""
MOST_VALUES = 256
"""A column with more values than this is no list of groups, nor of ages."""
_SAMPLE, _SAMPLE_OF_GROUP = 5_000, 50
_SEED = 7_351_902
"""Not one that drew the groups of simulated rows, which would make the sample lopsided."""
_MATRIX_SET = 20
"""The rows that a matrix's column must be set in, and a group have on average, for a match to be no chance."""


def likeness(table: pd.DataFrame, attributes: Sequence[np.ndarray]) -> dict[Any, float]:
    """The columns that are at least doubtful, each with the share of variance that it has in common with a group.

    `attributes` are ways to group the rows, as codes with -1 for a blank.
    """
    if len(table) < LEAST_ROWS or not attributes:
        return {}
    rows = _sample(attributes)
    table, attributes = table.iloc[rows], [codes[rows] for codes in attributes]
    shares, indicators = {}, {}
    for name, column in table.items():
        codes, values = pd.factorize(column)
        shares[name] = max(_share(codes, len(values), groups) for groups in attributes)
        if len(values) > 2 and (numbers := _as_numbers(column)) is not None:
            order = np.argsort(numbers)[: column.count()]
            cut = max(_best_cut(numbers[order], groups[order]) for groups in attributes)
            shares[name] = max(shares[name], cut if cut >= CUT else 0.0)
        elif len(values) == 2:
            indicators[name] = codes == np.bincount(codes[codes >= 0]).argmin()
    for groups in attributes:
        shares |= dict.fromkeys(_parts_of_a_group(indicators, groups), 1.0)
    return {name: share for name, share in shares.items() if share >= DOUBTFUL}


def _sample(attributes: Sequence[np.ndarray]) -> np.ndarray:
    """Rows at random, with some of every group, however rare."""
    size = len(attributes[0])
    if size <= _SAMPLE:
        return np.arange(size)
    draw = np.random.default_rng(_SEED).random(size)
    chosen = draw < _SAMPLE / size
    for codes in attributes:
        chosen |= draw < _SAMPLE_OF_GROUP / np.bincount(codes + 1)[codes + 1]
    return np.flatnonzero(chosen)


def _share(codes: np.ndarray, values: int, groups: np.ndarray) -> float:
    if values > MOST_VALUES:  # only its blanks are a category
        codes, values = np.minimum(codes, 0), 1
    best = 0.0
    # A blank may be a value that was not recorded, or may itself stand for a group.
    for reading in (codes, codes + 1) if (codes < 0).any() else (codes,):
        counts = contingency(reading, groups)
        if counts.sum() >= LEAST_ROWS:
            sizes, totals = counts.sum(axis=0), counts.sum(axis=1)
            against_rest = (np.column_stack([inside, totals - inside]) for inside in counts.T[_large(sizes)])
            share = max(explained(counts.T), *map(explained, against_rest))
            like_a_copy = values <= len(sizes) + 1  # one more, for "unknown"
            best = max(best, share if like_a_copy or share >= COPY else 0.0)
    return best


def _large(sizes: np.ndarray) -> np.ndarray:
    return sizes >= min(LEAST_SHARE * sizes.sum(), sizes.max())


def _as_numbers(column: pd.Series) -> np.ndarray | None:
    if pd.api.types.is_datetime64_any_dtype(column):
        column = column.rank()
    return column.to_numpy(dtype=float, na_value=np.nan) if pd.api.types.is_numeric_dtype(column) else None


def _best_cut(ordered: np.ndarray, groups: np.ndarray) -> float:
    """The greatest squared correlation between being in a group and lying below some cut."""
    ordered, groups = ordered[groups >= 0], groups[groups >= 0]
    size, below = len(groups), np.flatnonzero(ordered[1:] != ordered[:-1]) + 1.0
    if size < LEAST_ROWS or not len(below):
        return 0.0
    sizes, best = np.bincount(groups).astype(float), 0.0
    for group in np.flatnonzero(_large(sizes) & (sizes < size)):
        excess = np.cumsum(groups == group)[below.astype(int) - 1] * size - below * sizes[group]
        best = max(best, (excess**2 / (below * (size - below) * sizes[group] * (size - sizes[group]))).max())
    return float(best)


def _parts_of_a_group(indicators: dict[Any, np.ndarray], groups: np.ndarray) -> list[Any]:
    """Indicators that each lie within one group and together make it up, as one-hot columns of a finer code do."""
    known, parts = groups >= 0, {}
    for name, marked in indicators.items():
        inside = np.bincount(groups[marked & known], minlength=1)
        if inside.max() > CUT * inside.sum():
            parts[name] = int(inside.argmax())
    found = []
    for group in set(parts.values()):
        names = [name for name in parts if parts[name] == group]
        marks = np.sum([indicators[name] for name in names], axis=0)
        if explained(contingency((marks == 1).astype(int), np.where(known, groups == group, -1))) >= CUT:
            found += names
    return found


def copies_in_matrix(X: Any, attributes: Sequence[np.ndarray]) -> list[int]:
    """The columns of a sparse or wide matrix whose variance is nearly all between groups, as an indicator's is."""
    if X.dtype.kind not in "biuf":
        return []
    rows = sample_rows(X.shape[0], _SAMPLE, _SEED)
    sample = sparse.csr_array(X[rows], dtype=float) if sparse.issparse(X) else np.nan_to_num(X[rows].astype(float))
    found = np.zeros(X.shape[1], dtype=bool)
    for codes in attributes:
        part, own = sample[np.flatnonzero(codes[rows] >= 0)], pd.factorize(codes[rows][codes[rows] >= 0])[0]
        if len(own) < _MATRIX_SET * (own.max(initial=0) + 1):
            continue
        scaled = sparse.csr_array((np.bincount(own)[own] ** -0.5, (own, np.arange(len(own)))))
        level = part.sum(axis=0) ** 2 / len(own)
        between, total = (((values**2).sum(axis=0) - level) for values in (scaled @ part, part))
        found |= (between >= CUT * total) & (total > 1e-9 * level) & ((part != 0).sum(axis=0) >= _MATRIX_SET)
    return np.flatnonzero(found).tolist()
