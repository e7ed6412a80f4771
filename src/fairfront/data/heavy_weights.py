"""The rare heavy rows that a holdout may happen to lack, as the other roles' weights and clusters show them.

A holdout without them looks surer than it is. Its bounds are sound for the population with weights capped
near its own heaviest. The weight above that cap may have any decision, so the bounds make room for it.
A front keeps the other roles' `Tail`s, so that a later holdout gets the same room.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairfront.core.groups import Groups
from fairfront.core.types import Json
from fairfront.data.rows import CodedRows

CAP = 2.0
"""Times the holdout's heaviest row or cluster. An ordinary, smooth tail stays under it, and costs nothing."""
MOST_EXPECTED = 7.0
"""A holdout lacks so many rows by chance once in a thousand times, so they are weights of another scheme,
such as class weights for training."""
_KEPT_EACH, _KEPT_IN_ALL = 200, 5_000
"""A front keeps so many of a stratum's heaviest rows, and of the largest clusters. A holdout of a thirtieth of
their role's size would be expected to hold more than `MOST_EXPECTED` of them."""
_HASH_BITS = np.uint64(2**40 - 1)
"""Thousands of such hashes still add exactly as floats."""
_UNLABELLED = -1
_STRATUM = ["group", "label"]


@dataclass(frozen=True, eq=False)
class Tail:
    """One role's weights. Each table has hashes of the `group` and the `label`, which mean the same for any rows."""

    rows: int
    totals: pd.DataFrame
    """The `weight` of each stratum."""
    heavy: pd.DataFrame
    """The `weight` of each row that may lie above a cap."""
    clusters: pd.DataFrame
    """For each stratum of each cluster that may: its `weight` and `rows`, and the whole `cluster`'s `size`."""

    @classmethod
    def of(cls, rows: CodedRows) -> "Tail":
        table = _keyed(rows)
        sizes = _cluster_sizes(rows)
        in_large = table.assign(cluster=0 if rows.clusters is None else rows.clusters, size=sizes, rows=1)[sizes > CAP]
        return cls(
            len(rows),
            table.groupby(_STRATUM, as_index=False).sum(),
            table[table.weight > CAP * table.weight.min()],
            in_large.groupby([*_STRATUM, "cluster", "size"], as_index=False).sum(),
        )

    def record(self) -> Json:
        """With only the heaviest rows and the largest clusters."""
        heavy = self.heavy.sort_values("weight", ascending=False).groupby(_STRATUM).head(_KEPT_EACH)
        largest = self.clusters.groupby("cluster")["size"].first().nlargest(_KEPT_EACH).index
        clusters = self.clusters[self.clusters.cluster.isin(largest)].sort_values("size", ascending=False)
        tables = {
            "totals": self.totals.nlargest(_KEPT_IN_ALL, "weight"),
            "heavy": heavy.head(_KEPT_IN_ALL),
            "clusters": clusters.head(_KEPT_IN_ALL).drop(columns="cluster"),
        }
        columns = {name: {key: own.to_numpy() for key, own in table.items()} for name, table in tables.items()}
        return {"rows": self.rows} | columns

    @classmethod
    def from_record(cls, record: Json) -> "Tail":
        return cls(record["rows"], *(pd.DataFrame(record[name]) for name in ("totals", "heavy", "clusters")))


def tails_of(roles: Sequence[CodedRows]) -> list[Tail]:
    """There are none if every row weighs the same, and is a cluster of its own."""
    may_be_heavy = any(np.ptp(rows.weights) or rows.clusters is not None for rows in roles)
    return [Tail.of(rows) for rows in roles] if may_be_heavy else []


def _keyed(rows: CodedRows) -> pd.DataFrame:
    """Weights are over their geometric mean. A median would jump between two groups of unlike weights."""
    group = sum(_group_hashes(part, groups) for part, groups in enumerate(rows.groups.parts))
    label = _hashes(rows.target.classes)[rows.y] if rows.target.has_decisions else np.zeros(len(rows), np.int64)
    weight = rows.weights / np.exp(np.log(rows.weights).mean())
    return pd.DataFrame({"group": group, "label": np.where(rows.has_label, label, _UNLABELLED), "weight": weight})


def _hashes(names: Sequence[object]) -> np.ndarray:
    return (pd.util.hash_array(np.array(list(map(str, names)), dtype=object)) & _HASH_BITS).astype(np.int64)


def _group_hashes(part: int, groups: Groups) -> np.ndarray:
    """For each row, of the groups that it is in, or more likely than not to be in."""
    of_column = np.append(_hashes([(part, name) for name in groups.partition.column_names]), 0)
    entries = groups.entries()
    if entries.row is None:
        return of_column[entries.column]
    is_member = 1 if entries.count is None else entries.count > 0.5
    return np.bincount(entries.row, of_column[entries.column] * is_member, len(groups.pattern)).astype(np.int64)


def _cluster_sizes(rows: CodedRows) -> np.ndarray:
    """For each row, the rows in its cluster."""
    return np.ones(len(rows), np.intp) if rows.clusters is None else np.bincount(rows.clusters)[rows.clusters]


class _Strata:
    """The holdout's labels and groups. The labels count only if every row of every role has one."""

    def __init__(self, holdout: CodedRows, tails: Sequence[Tail]) -> None:
        table = _keyed(holdout)
        self._by_label = all((own.label != _UNLABELLED).all() for own in (table, *(tail.totals for tail in tails)))
        self.of_row, keys = pd.factorize(self._keys(table))
        self._index = pd.Index(keys)
        self.caps = np.zeros(len(keys))
        np.maximum.at(self.caps, self.of_row, CAP * table.weight.to_numpy())

    def _keys(self, table: pd.DataFrame) -> np.ndarray:
        return table.group.to_numpy() + table.label.to_numpy() * self._by_label

    def places(self, table: pd.DataFrame) -> np.ndarray:
        """It is -1 for a stratum that the holdout lacks."""
        return self._index.get_indexer(self._keys(table))

    def sums(self, table: pd.DataFrame, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.places(table) + 1, values, len(self._index) + 1)[1:]


def lacking_weight(holdout: CodedRows, tails: Sequence[Tail]) -> np.ndarray | None:
    """For each holdout row, its part of the weight that its label and group lack. None if they lack none."""
    if not tails:
        return None
    strata, lacking = _Strata(holdout, tails), np.zeros(len(holdout))
    for find in (_excess_weights, _excess_of_clusters):
        above_cap = below_cap = np.zeros(len(strata.caps))
        for tail in tails:
            excess, is_rare = find(holdout, strata, tail)
            above_cap = above_cap + excess * is_rare
            below_cap = below_cap + (strata.sums(tail.totals, tail.totals.weight.to_numpy()) - excess) * is_rare
        lacking += holdout.weights * (above_cap / np.where(below_cap > 0, below_cap, np.inf))[strata.of_row]
    return lacking if lacking.any() else None


def _excess_weights(holdout: CodedRows, strata: _Strata, tail: Tail) -> tuple[np.ndarray, np.ndarray]:
    """For each stratum, the role's weight above the cap, and whether the rows that have it are rare."""
    excess = np.maximum(tail.heavy.weight.to_numpy() - strata.caps[strata.places(tail.heavy)], 0)
    expected_in_holdout = strata.sums(tail.heavy, excess > 0) * len(holdout) / tail.rows
    return strata.sums(tail.heavy, excess), expected_in_holdout <= MOST_EXPECTED


def _excess_of_clusters(holdout: CodedRows, strata: _Strata, tail: Tail) -> tuple[np.ndarray, np.ndarray]:
    """The same for the rows of huge clusters. A longer period gives every cluster more rows, which does not count."""
    relative_size = len(holdout) / tail.rows
    sizes, rows, weights = (tail.clusters[name].to_numpy() for name in ("size", "rows", "weight"))
    shares = np.maximum(1 - CAP * _cluster_sizes(holdout).max() / (sizes * min(relative_size, 1)), 0)
    expected_in_holdout = (rows / sizes)[shares > 0].sum() * relative_size
    excess = strata.sums(tail.clusters, weights * shares * (expected_in_holdout <= MOST_EXPECTED))
    return excess, np.ones(len(excess), dtype=bool)
