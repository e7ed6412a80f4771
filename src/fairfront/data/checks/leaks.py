"""Finding the columns that give the label away, and those that the groups' probabilities were made from."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from fairfront.core.columns import weight_below
from fairfront.core.types import ColumnName
from fairfront.data.rows import CodedRows, has_columns, sample_rows

_LEAK_AUC = 0.99
"""Few honest features rank the label so well alone."""
_LEAST_LEAK_ROWS = 25
"""Among so many rows of each label, no feature reaches `_LEAK_AUC` by chance."""
_MOST_LEAK_ROWS = 500
"""So many rows of each label give an AUC near 1 to a few thousandths."""
_LEAST_ROWS_PER_VALUE = 10
"""With fewer rows to a value, the label's mean in each value would fit the label by chance."""
_SOURCE_ROWS = 20_000
_SOURCE_BINS = 20
_LEAST_BIN_ROWS = 50
"""A bin's mean probability is judged on at least so many of those rows."""
_STANDARD_ERRORS = 5.0
"""Chance all but never exceeds this many, though every bin of every column is tried."""


def leaks(rows: CodedRows, skip: Collection[ColumnName]) -> list[ColumnName]:
    """The columns, other than those in `skip`, that alone predict the label almost perfectly."""
    if not has_columns(rows.X):
        return []
    levels = rows.levels
    table = pd.DataFrame(rows.X, copy=False)
    suspects = [name for name in table if name not in skip]
    for level in range(1, max(levels.max(), 1) + 1):  # a leak separates every label from the one before
        sides = [np.flatnonzero(levels == level - 1), np.flatnonzero(levels == level)]
        if min(len(side) for side in sides) < _LEAST_LEAK_ROWS:
            return []
        chosen = np.concatenate([side[sample_rows(len(side), _MOST_LEAK_ROWS)] for side in sides])
        sample = table.iloc[chosen]
        y = (levels[chosen] == level).astype(float)
        suspects = [name for name in suspects if _separates(sample[name], y)]
    return suspects


def _separates(column: pd.Series, y: np.ndarray) -> bool:
    """Whether the column ranks a label of 0 and 1 almost perfectly: by its categories, its numbers or its blanks."""
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    if codes.max() < len(y) / _LEAST_ROWS_PER_VALUE:
        label_means = np.bincount(codes, y) / np.bincount(codes)
        score = label_means[codes]
    elif pd.api.types.is_numeric_dtype(column):
        score = column.to_numpy(dtype=float, na_value=-np.inf)
    else:
        score = column.isna().to_numpy()
    order = np.argsort(score)
    negatives_below = weight_below(score[order], 1 - y[order])
    pairs = y.sum() * (1 - y).sum()
    auc = y[order] @ negatives_below / pairs
    return bool(max(auc, 1 - auc) > _LEAK_AUC)


def sources_of_probabilities(rows: CodedRows, skip: Collection[ColumnName]) -> list[ColumnName]:
    """The columns that tell more about the groups' probabilities than the true groups could.

    If a column is related to a probability only through the group, the mean probability of any of its values lies
    between that of the group's members and that of the others.
    """
    if not has_columns(rows.X) or all(groups.chances is None for groups in rows.groups.parts):
        return []
    sample = rows.sample(_SOURCE_ROWS)
    tables = [groups.chances for groups in sample.groups.parts if groups.chances is not None]
    return [
        name
        for name, column in pd.DataFrame(sample.X, copy=False).items()
        if name not in skip and any(_is_source(_bins(column), chances) for chances in tables)
    ]


def _bins(column: pd.Series) -> np.ndarray:
    """Each value is a bin, unless the column holds numbers too varied for that."""
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    if column.dtype.kind not in "iuf" or codes.max() < len(codes) / _LEAST_BIN_ROWS:
        return codes
    return np.nan_to_num(column.rank(pct=True).to_numpy(float, na_value=np.nan) * _SOURCE_BINS, nan=-1).astype(int) + 1


def _is_source(bins: np.ndarray, chances: np.ndarray) -> bool:
    is_known = chances.any(axis=1)
    bins, chances = bins[is_known], chances[is_known]
    sizes = np.bincount(bins)
    is_large = sizes >= _LEAST_BIN_ROWS
    for chance in chances.T[np.ptp(chances, axis=0) > 0] if len(chances) else []:
        of_members = chance @ chance / chance.sum()
        of_others = chance @ (1 - chance) / (1 - chance).sum()
        means = np.bincount(bins, chance)[is_large] / sizes[is_large]
        # The variance within the true groups is no more than that among the rows of either, weighted by their chances.
        spreads = [
            np.average((chance - mean) ** 2, weights=own)
            for mean, own in [(of_members, chance), (of_others, 1 - chance)]
        ]
        margin = _STANDARD_ERRORS * np.sqrt(max(spreads) / sizes[is_large]) + 1e-9
        if ((means > of_members + margin) | (means < of_others - margin)).any():
            return True
    return False
