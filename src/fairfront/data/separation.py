"""Keeping each person, and each row with its copies, in one role."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fairfront.core.columns import cluster_codes
from fairfront.core.types import ColumnName
from fairfront.data.copies import find_copies
from fairfront.data.identifiers import IdKind
from fairfront.data.overlap import check_not_the_same, copies_across, persons_across, without_columns
from fairfront.data.rows import CodedRows, is_table
from fairfront.data.screening import Screening
from fairfront.errors import InputError

StatedClusters: TypeAlias = pd.Series | Literal[False] | None
"""What the user says of one role's clusters: each row's id, False for independent rows, or nothing."""

MOST_SHARED = 0.05
"""Up to this share of a label's rows, those that another role has too are strays, and are left out.
Leaving out more would change the population, as it would every row of an oversampled label."""


class _PersonColumn(NamedTuple):
    """The column that points to persons."""

    name: ColumnName
    kind: IdKind
    clusters: dict[str, np.ndarray]
    """For each role that has the column, its rows' cluster codes."""

    def is_id_in(self, *roles: str) -> bool:
        """Whether it is a person's own id, and all of these roles have it."""
        return self.kind is IdKind.PERSON and all(role in self.clusters for role in roles)


class _SharedRows(NamedTuple):
    """The rows of one role that an earlier role has too."""

    mask: np.ndarray
    relation: str
    """The verb of the sentence that reports them."""
    advice: str


def separate(
    roles: Mapping[str, CodedRows], stated: Mapping[str, StatedClusters], columns: Screening
) -> tuple[dict[str, CodedRows], list[str]]:
    """Mark each role's clusters and copies, and leave out or refuse the rows that an earlier role has too.

    Args:
        roles: The rows of each role that the user gave, starting with the training rows.
        stated: Each role's `clusters` argument.
        columns: The verdicts on the training rows' columns.

    Returns:
        The rows of each role, and notes on what was found.
    """
    check_not_the_same(roles)
    notes = []
    searched = [role for role in roles if stated[role] is not False and stated["training"] is not False]
    stated_clusters = _stated_clusters(roles, stated)

    clusters = dict(stated_clusters)
    persons = _person_column({role: roles[role] for role in searched if role not in stated_clusters}, columns)
    if persons is not None and persons.clusters:
        clusters |= persons.clusters
        notes.append(
            f"Rows with the same {persons.name!r} are a cluster: they stay in one role, and widen the intervals."
        )

    marked = {}
    for role, rows in roles.items():
        copies = None
        if role in searched:
            copies = find_copies(without_columns(rows.X, columns.not_content), rows.marks, rows.groups.pattern)
        marked[role] = replace(rows, clusters=_merged(clusters.get(role), copies))
        if copies is not None and role not in stated_clusters:
            is_copy = pd.Series(copies).duplicated().to_numpy()
            marked[role] = replace(marked[role], is_copy=is_copy)
            notes.append(
                f"{is_copy.sum():,} {role} rows are copies of others. They stay in one role, and count once in "
                "every measured rate."
            )

    for first, second in combinations(searched, 2):
        rows = marked[second]
        shared = _shared_rows(marked, first, second, columns, persons)
        if not shared.mask.any():
            continue
        finding = f"{shared.mask.sum():,} {second} rows {shared.relation} {first} rows"
        levels = rows.levels
        largest_share = max(shared.mask[levels == level].mean() for level in np.unique(levels))
        if largest_share > MOST_SHARED:
            raise InputError(
                f"{finding}, so the figures would flatter the model. "
                f"{shared.advice} If the rows really are independent, pass clusters=False (--independent)."
            )
        marked[second] = rows.take(np.flatnonzero(~shared.mask))
        notes.append(f"{finding}, and are left out.")
    return marked, notes


def split(rows: CodedRows, shares: Sequence[float], seed: int) -> list[CodedRows]:
    """Split at random, stratified by label and group, and keep each cluster whole. Strata of one row are fine.

    Clusters are shuffled within the strata of their first rows and dealt out in turn.

    Args:
        rows: The rows to split.
        shares: The relative size of each part. Each is rounded to a multiple of the smallest.
        seed: The seed of the shuffle.
    """
    stratum = (rows.levels.astype(np.intp) + 1) * rows.groups.pattern_count + rows.groups.pattern
    cluster_of_row = None
    if rows.clusters is not None:
        _, first_rows, cluster_of_row = np.unique(rows.clusters, return_index=True, return_inverse=True)
        stratum = stratum[first_rows]
    cluster_count = len(stratum)

    turns_of_part = np.round(np.array(shares) / min(shares)).astype(int)
    turns = np.repeat(np.arange(len(shares)), turns_of_part)  # one round of the deal, such as [0, 0, 0, 1]
    if cluster_count < len(turns):
        raise InputError(f"The rows form {cluster_count} clusters, and it takes {len(turns)} to split them by role.")

    shuffled = np.random.default_rng(seed).permutation(cluster_count)
    stratum = stratum.astype(np.min_scalar_type(stratum.max()))  # small integers sort in linear time
    dealing_order = shuffled[np.argsort(stratum[shuffled], kind="stable")]
    part = np.empty(cluster_count, dtype=np.intp)
    part[dealing_order] = turns[np.arange(cluster_count) % len(turns)]
    part_of_row = part if cluster_of_row is None else part[cluster_of_row]
    return [rows.take(np.flatnonzero(part_of_row == place)) for place in range(len(shares))]


def _stated_clusters(roles: Mapping[str, CodedRows], stated: Mapping[str, StatedClusters]) -> dict[str, np.ndarray]:
    """The cluster codes of each role that has ids. A cluster with rows in two roles is refused."""
    ids = {role: column.iloc[roles[role].position] for role, column in stated.items() if isinstance(column, pd.Series)}
    if not ids:
        return {}
    all_codes = cluster_codes(pd.concat(ids.values()))
    ends = np.cumsum([len(column) for column in ids.values()])
    codes = dict(zip(ids, np.split(all_codes, ends)))
    for first, second in combinations(codes, 2):
        shared = len(np.intersect1d(codes[first], codes[second]))
        if shared:
            raise InputError(
                f"{shared:,} clusters have both {first} and {second} rows, so the figures would flatter the model. "
                "Split the rows by cluster, as scikit-learn's GroupShuffleSplit does, and give no two clusters one id."
            )
    return codes


def _person_column(roles: Mapping[str, CodedRows], columns: Screening) -> _PersonColumn | None:
    """Find the column that points to persons most surely. Of several such, take the one with the fewest values."""
    for kind in (IdKind.PERSON, IdKind.TRAIT, IdKind.RARE):
        names = [name for name, found in columns.identities.items() if found is kind and name not in columns.kept]
        if names:
            break
    else:
        return None
    tables = {role: pd.DataFrame(rows.X, copy=False) for role, rows in roles.items() if is_table(rows.X)}
    if not tables:
        return None
    first_table = next(iter(tables.values()))

    def value_count(name: ColumnName) -> float:
        return first_table[name].nunique() if name in first_table else np.inf

    coarsest = min(names, key=value_count)
    clusters = {role: cluster_codes(table[coarsest]) for role, table in tables.items() if coarsest in table}
    return _PersonColumn(coarsest, kind, clusters)


def _shared_rows(
    roles: Mapping[str, CodedRows], first: str, second: str, columns: Screening, persons: _PersonColumn | None
) -> _SharedRows:
    """The rows of the `second` role that copy a row of the `first`, or belong to one of its persons."""
    is_copy = copies_across(roles[first], roles[second], columns.not_content)
    if persons is not None and persons.is_id_in(first, second):
        is_same_person = persons_across(roles[first], roles[second], persons.name)
        if is_same_person.any():
            advice = "Split them by that column, as scikit-learn's GroupShuffleSplit does."
            return _SharedRows(is_same_person | is_copy, f"have the {persons.name!r} of", advice)
    return _SharedRows(is_copy, "are copies of", "Split the rows before you oversample or join them.")


def _merged(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    """Join two columns of cluster codes, so that rows which share either code share a cluster."""
    if first is None:
        return second
    if second is None:
        return first
    # Each code is a node of a graph, and each row an edge between its two codes.
    offset = first.max() + 1
    nodes = offset + second.max() + 1
    edges = sparse.coo_array((np.ones(len(first)), (first, second + offset)), shape=(nodes, nodes))
    _, component = connected_components(edges, directed=False)
    return component[first]
