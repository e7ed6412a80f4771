"""Finding the columns that are a group under another spelling.

An indicator or a coarsening is a function of the group. A finer code, or the number that was binned,
has the group as a function of it. A recoding is both. Each is measured by the share of variance explained.

Throughout, an attribute is one way to group the rows: a code for each row, with -1 for a blank.
"""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront.core.columns import without_mask
from fairfront.core.types import ColumnName
from fairfront.data.checks.association import contingency, explained
from fairfront.data.rows import sample_rows

COPY = 0.9
"""From this share up, a column is the group. A copy with 2.5% of two equal groups miscoded has it."""
DOUBTFUL = 0.75
"""From this share up, a column with a copy's few values may be a poor copy (7% miscoded) or a proxy.
The strongest proxies in census tables, such as a spouse's role for sex, explain about 0.4 to 0.6."""
CUT = 0.96
"""A measurement must split the groups more cleanly, with 1% on the wrong side, as no proxy does by degrees."""
EXACT = 0.995
"""From this share up, one cut of a measurement, or a set of indicators, is the group but for a few mistakes."""
MOST_FINER_VALUES = 30
"""A finer list of groups has at most so many values. A column with more may name schools or sites."""
LEAST_ROWS = 30
"""Under this many rows, some column of a wide table matches the groups by chance."""
LEAST_SHARE = 0.05
"""A column that only singles out a group smaller than this, as its outliers may, still has its own use."""
MOST_VALUES, MOST_CODES = 256, 90
"""A column with more words, or more whole numbers, than these is no list of groups."""
_SAMPLE_ROWS = 5_000
"""Enough to know a share of variance to about one point in a hundred."""
_SAMPLE_ROWS_OF_GROUP = 50
"""The rows that the sample takes of a rare group, which is well above `LEAST_ROWS`."""
_SEED = 7_351_902
"""An unusual seed. One that also drew the groups of simulated rows would make the sample lopsided."""
_LEAST_MATRIX_ROWS = 20
"""The rows that a matrix's column must be set in, and a group have on average, for a match to be no chance."""
_ROUNDING = 1e-9
"""A variance below this share of the squared mean is the rounding error of a constant column."""


class Likeness(IntEnum):
    """How much a column is like a group. The greater is the surer."""

    UNRELATED = 0
    DOUBTFUL = 1
    RECODING = 2


def likeness(table: pd.DataFrame, attributes: Sequence[np.ndarray]) -> dict[ColumnName, Likeness]:
    """The columns that are at least doubtful."""
    if len(table) < LEAST_ROWS or not attributes:
        return {}
    rows = _sample(attributes)
    table = table.iloc[rows]
    attributes = [groups[rows] for groups in attributes]

    found: dict[ColumnName, Likeness] = {}
    indicators: dict[ColumnName, np.ndarray] = {}
    for name, column in table.items():
        codes, values = pd.factorize(column)
        is_list = _may_list_groups(values)
        found[name] = max(_as_categories(codes, len(values), is_list, groups) for groups in attributes)
        if len(values) > 2:
            found[name] = max(found[name], _as_measurement(column, attributes))
        elif len(values) == 2:
            rarer_code = np.bincount(codes[codes >= 0]).argmin()
            indicators[name] = codes == rarer_code
    for groups in attributes:
        for name, own in _parts_of_a_group(indicators, groups).items():
            found[name] = max(found[name], own)
    return {name: own for name, own in found.items() if own}


def _sample(attributes: Sequence[np.ndarray]) -> np.ndarray:
    """Draw rows at random, with some of every group, however rare."""
    size = len(attributes[0])
    if size <= _SAMPLE_ROWS:
        return np.arange(size)
    draw = np.random.default_rng(_SEED).random(size)
    chosen = draw < _SAMPLE_ROWS / size
    for groups in attributes:
        own_group_size = np.bincount(groups + 1)[groups + 1]
        chosen |= draw < _SAMPLE_ROWS_OF_GROUP / own_group_size
    return np.flatnonzero(chosen)


def _may_list_groups(values: pd.Index) -> bool:
    """Many numbers measure something. They may each lie in one group, as persons' incomes do, and yet not name it."""
    if values.dtype.kind not in "iuf":
        return len(values) <= MOST_VALUES
    are_whole = bool((values == np.round(values)).all())
    return len(values) <= (MOST_CODES if are_whole else MOST_FINER_VALUES)


def _as_categories(codes: np.ndarray, value_count: int, is_list: bool, groups: np.ndarray) -> Likeness:
    """Judge a column by the variance that it shares with the groups, all together or one against the rest."""
    has_blanks = bool((codes < 0).any())
    found = Likeness.UNRELATED
    if is_list:
        found = _of_table(contingency(codes, groups), value_count)
    if has_blanks:  # a blank may be a value that was not recorded, or may itself stand for a group
        with_blank = codes + 1 if is_list else (codes >= 0).astype(np.intp)
        of_blanks = _of_table(contingency(with_blank, groups), int(with_blank.max()))
        # A column that is blank for one group may still hold a real measurement of the others.
        is_plain = value_count <= groups.max() + 1
        found = max(found, of_blanks if is_plain else min(of_blanks, Likeness.DOUBTFUL))
    return found


def _of_table(counts: np.ndarray, value_count: int) -> Likeness:
    """`counts` has the shape (values, groups)."""
    if counts.sum() < LEAST_ROWS:
        return Likeness.UNRELATED
    group_sizes = counts.sum(axis=0)
    value_sizes = counts.sum(axis=1)
    follows_from_group = explained(counts.T)
    against_rest = (np.column_stack([own, value_sizes - own]) for own in counts.T[_is_large(group_sizes)])
    share = max(follows_from_group, *map(explained, against_rest))
    has_few_values = value_count <= len(group_sizes) + 1  # as a copy has, with one more for "unknown"
    if share >= COPY:
        is_finer_list = share >= EXACT and value_count <= max(MOST_FINER_VALUES, len(group_sizes) ** 2)
        return Likeness.RECODING if has_few_values or is_finer_list else Likeness.DOUBTFUL
    return Likeness.DOUBTFUL if has_few_values and share >= DOUBTFUL else Likeness.UNRELATED


def _as_measurement(column: pd.Series, attributes: Sequence[np.ndarray]) -> Likeness:
    """Judge a column of numbers or dates by how well one cut splits off a group."""
    if pd.api.types.is_datetime64_any_dtype(column):
        column = column.rank()
    if not pd.api.types.is_numeric_dtype(column):
        return Likeness.UNRELATED
    numbers = column.to_numpy(dtype=float, na_value=np.nan)
    order = np.argsort(numbers)[: np.count_nonzero(~np.isnan(numbers))]  # blanks sort last
    return _by_share(max(_best_cut(numbers[order], groups[order]) for groups in attributes))


def _by_share(share: float) -> Likeness:
    if share >= EXACT:
        return Likeness.RECODING
    return Likeness.DOUBTFUL if share >= CUT else Likeness.UNRELATED


def _is_large(group_sizes: np.ndarray) -> np.ndarray:
    """Whether each group holds `LEAST_SHARE` of the rows. The largest always counts."""
    return group_sizes >= min(LEAST_SHARE * group_sizes.sum(), group_sizes.max())


def _best_cut(sorted_numbers: np.ndarray, groups: np.ndarray) -> float:
    """The greatest squared correlation between being in a group and lying below some cut."""
    has_group = groups >= 0
    sorted_numbers = sorted_numbers[has_group]
    groups = groups[has_group]
    size = len(groups)
    last_below = np.flatnonzero(sorted_numbers[1:] != sorted_numbers[:-1])  # one row for each cut
    if size < LEAST_ROWS or not len(last_below):
        return 0.0

    rows_below = last_below + 1.0
    group_sizes = np.bincount(groups).astype(float)
    best = 0.0
    for group in np.flatnonzero(_is_large(group_sizes) & (group_sizes < size)):
        members = group_sizes[group]
        members_below = np.cumsum(groups == group)[last_below]
        covariance = members_below * size - rows_below * members
        variances = rows_below * (size - rows_below) * members * (size - members)
        best = max(best, (covariance**2 / variances).max())
    return float(best)


def _parts_of_a_group(indicators: dict[ColumnName, np.ndarray], groups: np.ndarray) -> dict[ColumnName, Likeness]:
    """Indicators that each lie within one group and together make it up, as one-hot columns of a finer code do."""
    has_group = groups >= 0
    within: dict[int, list[ColumnName]] = {}
    for name, is_set in indicators.items():
        by_group = np.bincount(groups[is_set & has_group], minlength=1)
        if by_group.max() > CUT * by_group.sum():
            within.setdefault(int(by_group.argmax()), []).append(name)

    found: dict[ColumnName, Likeness] = {}
    for group, names in within.items():
        names = _disjoint(names, indicators)
        one_is_set = np.sum([indicators[name] for name in names], axis=0) == 1
        is_member = np.where(has_group, groups == group, -1)
        own = _by_share(explained(contingency(one_is_set.astype(int), is_member)))
        found |= dict.fromkeys(names, own if len(names) <= MOST_FINER_VALUES else min(own, Likeness.DOUBTFUL))
    return found


def _disjoint(names: list[ColumnName], indicators: dict[ColumnName, np.ndarray]) -> list[ColumnName]:
    """The indicators that are not inside larger ones, as a rare illness of women is inside the flag for women."""
    parts = []
    covered = np.zeros_like(indicators[names[0]])
    for name in sorted(names, key=lambda name: -indicators[name].sum()):
        is_set = indicators[name]
        if (is_set & covered).sum() <= is_set.sum() / 2:
            parts.append(name)
            covered = covered | is_set
    return parts


def copies_in_matrix(X: np.ndarray | sparse.csr_matrix, attributes: Sequence[np.ndarray]) -> list[int]:
    """The columns of a sparse or wide matrix whose variance is nearly all between groups, as an indicator's is."""
    if X.dtype.kind not in "biuf":
        return []
    rows = sample_rows(X.shape[0], _SAMPLE_ROWS, _SEED)
    if sparse.issparse(X):
        sample = sparse.csr_array(X[rows], dtype=float)
    else:
        sample = np.nan_to_num(without_mask(X[rows]).astype(float))
    found = np.zeros(X.shape[1], dtype=bool)
    for attribute in attributes:
        with_group = np.flatnonzero(attribute[rows] >= 0)
        groups = pd.factorize(attribute[rows][with_group])[0]
        group_count = groups.max(initial=0) + 1
        if len(groups) >= _LEAST_MATRIX_ROWS * group_count:
            found |= _varies_between_groups(sample[with_group], groups)
    return np.flatnonzero(found).tolist()


def _varies_between_groups(matrix: np.ndarray | sparse.csr_array, groups: np.ndarray) -> np.ndarray:
    """For each column, whether a one-way analysis of variance puts at least `CUT` of it between the groups."""
    size = len(groups)
    row_weights = np.bincount(groups)[groups] ** -0.5
    membership = sparse.csr_array((row_weights, (groups, np.arange(size))))  # shape (groups, rows)
    squares_of_mean = matrix.sum(axis=0) ** 2 / size
    between = ((membership @ matrix) ** 2).sum(axis=0) - squares_of_mean
    total = (matrix**2).sum(axis=0) - squares_of_mean
    varies = total > _ROUNDING * squares_of_mean
    is_often_set = (matrix != 0).sum(axis=0) >= _LEAST_MATRIX_ROWS
    return (between >= CUT * total) & varies & is_often_set
