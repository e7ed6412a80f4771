"""How well each feature, by itself, tells each protected attribute.

Half of the rows give each bin of the feature its share of a group. The others are ranked by that, which gives an AUC.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront.core.attributes import UNNAMED
from fairfront.core.groups import MERGED, Groups
from fairfront.core.types import Json, Label
from fairfront.data.binning import BinnedColumn
from fairfront.data.rows import CodedRows, is_table
from fairfront.front.change import MOST_PROBED_COLUMNS

_ROWS = 10_000
"""They give the AUC of a group with a tenth of the rows to about 0.015."""
_BINS, _MOST_CATEGORIES = 18, 250
_LEAST_ROWS = 50
"""A group needs so many in each half, and so do the others. Its AUC is then sure to 0.04."""
_MOST_GROUPS = 50
"""The largest groups of an attribute are tried."""


class _Told(NamedTuple):
    """The groups of one attribute."""

    names: list[Label]
    sides: np.ndarray
    """Shape (rows, 2 * groups): what each row counts for in each group, and then outside each."""


def feature_proxies(rows: CodedRows, unused: list[str]) -> Json:
    """By attribute and then by feature: the highest `auc` for one group against the rest, and that `group`."""
    if not is_table(rows.X) or rows.X.shape[1] > MOST_PROBED_COLUMNS:
        return {}
    rows = rows.sample(_ROWS)
    columns = [
        BinnedColumn.of(str(name), column, _BINS, _MOST_CATEGORIES)
        for name, column in pd.DataFrame(rows.X, copy=False).items()
        if str(name) not in unused
    ]
    # A person's rows stay together, or any trait that is rare enough would seem to tell.
    person = np.arange(len(rows)) if rows.clusters is None else pd.factorize(rows.clusters)[0]
    half = np.random.default_rng(0).permutation(person.max() + 1)[person] % 2
    weights = rows.weights / rows.weights.mean()
    attributes = dict(each for groups in reversed(rows.groups.parts) for each in _attributes(groups, half))
    found: Json = {}
    for attribute, (names, sides) in sorted(attributes.items()):
        weighted = sides * weights[:, None]
        aucs = {column.name: _aucs(column, half, weighted) for column in columns}
        found[attribute] = {name: {"auc": float(own.max()), "group": names[own.argmax()]} for name, own in aucs.items()}
    return found


def _attributes(groups: Groups, half: np.ndarray) -> Iterator[tuple[str, _Told]]:
    """Each attribute of a partition that has a group of some size, whatever the strata and the other attributes."""
    partition = groups.partition
    if groups.chances is None:
        counts = groups.patterns.members[groups.pattern].astype(float)
    else:
        entries = groups.entries()
        counts = sparse.csr_array((entries.count, (entries.row, entries.column)))[:, : len(partition.groups)]
    is_known = counts.sum(axis=1) > 0
    for place, attribute in enumerate(partition.attributes):
        codes, values = pd.factorize(pd.Series([key.values[place] for key in partition.groups], dtype=object))
        by_value = counts @ sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))
        largest = [own for own in np.argsort(-by_value.sum(axis=0), kind="stable") if values[own] != MERGED]
        kept = np.array(largest[:_MOST_GROUPS], dtype=np.intp)
        members = by_value[:, kept].toarray().clip(0, 1)
        others = is_known[:, None] - members
        sizes = [side[half == own].sum(axis=0) for side in (members, others) for own in (0, 1)]
        is_large = np.min(sizes, axis=0) >= _LEAST_ROWS
        if is_large.any():
            told = _Told(list(values[kept[is_large]]), np.hstack([members[:, is_large], others[:, is_large]]))
            yield "group" if attribute == UNNAMED else str(attribute), told


def _aucs(column: BinnedColumn, half: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Shape (groups,)."""
    rows = len(half)
    places = column.bins + column.size * half
    by_bin = sparse.csc_array((np.ones(rows), places, np.arange(rows + 1)), (2 * column.size, rows))
    (inside, outside), tested = (by_bin @ sides).reshape(2, column.size, 2, -1).swapaxes(1, 2)
    usual = inside.sum(axis=0) / (inside + outside).sum(axis=0)
    order = np.argsort((inside + usual) / (inside + outside + 1), axis=0)  # a made-up row places an empty bin
    members, others = (np.take_along_axis(each, order, axis=0) for each in tested)
    below = others.cumsum(axis=0) - others / 2
    return np.maximum((members * below).sum(axis=0) / (members.sum(axis=0) * others.sum(axis=0)), 0.5)
