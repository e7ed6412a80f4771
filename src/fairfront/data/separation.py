"""Keeping each person, and each row with its copies, in one role."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fairfront.core.columns import cluster_codes
from fairfront.data.association import mixed
from fairfront.data.copies import find_copies, fingerprints, joint
from fairfront.data.identifiers import IdKind
from fairfront.data.rows import CodedRows, is_table, sample_rows
from fairfront.data.screening import Screening
from fairfront.errors import InputError

MOST_SHARED = 0.05
"""Up to this share of a label's rows, those that another role has too are strays, and are left out.
Leaving out more would change the population, as it would every row of an oversampled label."""
_OVERLAP = 0.25
"""Two roles overlap if this share of the rows that have no chance twin is in both. Fewer are treated as copies."""
_SAMPLE = 2_000


def separate(
    roles: dict[str, CodedRows], stated: dict[str, Any], columns: Screening
) -> tuple[dict[str, CodedRows], list[str]]:
    """The given roles with their clusters and copies marked, and notes. `stated` is each role's `clusters`."""
    _check_not_the_same(roles)
    searched = [role for role in roles if stated[role] is not False and stated["training"] is not False]
    ids, notes = _stated_clusters(roles, stated), []
    told = set(ids)
    found, name = _persons({role: roles[role] for role in searched if role not in told}, columns)
    if found:
        ids |= found
        notes.append(f"Rows with the same {name!r} are a cluster: they stay in one role, and widen the intervals.")
    marked, features = {}, {role: _without(rows.X, columns.not_content) for role, rows in roles.items()}
    for role, rows in roles.items():
        copies = find_copies(features[role], rows.marks, rows.groups.pattern) if role in searched else None
        marked[role] = replace(rows, clusters=_merged(ids.get(role), copies))
        if copies is not None and role not in told:
            marked[role] = replace(marked[role], is_copy=(later := pd.Series(copies).duplicated().to_numpy()))
            notes.append(
                f"{later.sum():,} {role} rows are copies of others. They stay in one role, and count once in "
                "every measured rate."
            )
    for first, second in combinations(searched, 2):
        earlier, rows = marked[first], marked[second]
        copied = _copies_across(earlier, rows, columns.not_content)
        shared, what, advice = copied, "are copies of", "Split the rows before you oversample or join them."
        by_person = first in found and second in found and columns.identities[name] is IdKind.PERSON
        if by_person and (same := _same_persons(earlier, rows, name)).any():
            shared, what = same | copied, f"have the {name!r} of"
            advice = "Split them by that column, as scikit-learn's GroupShuffleSplit does."
        if shared.any():
            share = max(shared[rows.levels == level].mean() for level in np.unique(rows.levels))
            if share > MOST_SHARED:
                raise InputError(
                    f"{shared.sum():,} {second} rows {what} {first} rows, so the figures would flatter the model. "
                    f"{advice} If the rows really are independent, pass clusters=False (--independent)."
                )
            marked[second] = rows.take(np.flatnonzero(~shared))
            notes.append(f"{shared.sum():,} {second} rows {what} {first} rows, and are left out.")
    return marked, notes


def split(rows: CodedRows, shares: list[float], seed: int) -> list[CodedRows]:
    """Split at random, stratified by label and group, and keep each cluster whole. Strata of one row are fine.

    Clusters are shuffled within the strata of their first rows and dealt out in turn.
    """
    stratum = (rows.levels.astype(np.intp) + 1) * rows.groups.pattern_count + rows.groups.pattern
    cluster: Any = slice(None)
    if rows.clusters is not None:
        _, first, cluster = np.unique(rows.clusters, return_index=True, return_inverse=True)
        stratum = stratum[first]
    turns = np.repeat(np.arange(len(shares)), np.round(np.array(shares) / min(shares)).astype(int))
    if len(stratum) < len(turns):
        raise InputError(f"The rows form {len(stratum)} clusters, and it takes {len(turns)} to split them by role.")
    shuffled = np.random.default_rng(seed).permutation(len(stratum))
    stratum = stratum.astype(np.min_scalar_type(stratum.max()))  # small integers sort in linear time
    part = np.empty(len(stratum), dtype=np.intp)
    part[shuffled[np.argsort(stratum[shuffled], kind="stable")]] = turns[np.arange(len(stratum)) % len(turns)]
    return [rows.take(np.flatnonzero(part[cluster] == place)) for place in range(len(shares))]


def _stated_clusters(roles: dict[str, CodedRows], stated: dict[str, Any]) -> dict[str, np.ndarray]:
    ids = {role: column.iloc[roles[role].position] for role, column in stated.items() if isinstance(column, pd.Series)}
    if not ids:
        return {}
    ends = np.cumsum([len(column) for column in ids.values()])
    codes = dict(zip(ids, np.split(cluster_codes(pd.concat(ids.values())), ends)))
    for first, second in combinations(codes, 2):
        if shared := len(np.intersect1d(codes[first], codes[second])):
            raise InputError(
                f"{shared:,} clusters have both {first} and {second} rows, so the figures would flatter the model. "
                "Split the rows by cluster, as scikit-learn's GroupShuffleSplit does, and give no two clusters one id."
            )
    return codes


def _persons(roles: dict[str, CodedRows], columns: Screening) -> tuple[dict[str, np.ndarray], Any]:
    """Each role's clusters by the column that points to persons, and its name. Of several, the coarsest."""
    for kind in (IdKind.PERSON, IdKind.TRAIT, IdKind.RARE):
        names = [name for name, found in columns.identities.items() if found is kind and name not in columns.kept]
        tables = {role: pd.DataFrame(rows.X, copy=False) for role, rows in roles.items() if names and is_table(rows.X)}
        if tables:
            first = next(iter(tables.values()))
            name = min(names, key=lambda name: first[name].nunique() if name in first else np.inf)
            return {role: cluster_codes(table[name]) for role, table in tables.items() if name in table}, name
    return {}, None


def _same_persons(first: CodedRows, second: CodedRows, name: Any) -> np.ndarray:
    """The second's rows whose person is in the first. Two sets that each count from 1 only share numbers."""
    codes = cluster_codes(pd.concat([pd.DataFrame(rows.X, copy=False)[name] for rows in (first, second)]))
    shared = np.isin(codes[len(first) :], codes[: len(first)])
    differ = mixed(codes, np.r_[first.groups.pattern, second.groups.pattern])[codes[len(first) :][shared]]
    chance = 1 - (np.bincount(second.groups.pattern) ** 2).sum() / len(second) ** 2
    return shared & (differ.sum() <= chance / 2 * len(differ))


def _merged(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    """Rows that share either code share a cluster."""
    if first is None or second is None:
        return second if first is None else first
    size = first.max() + second.max() + 2
    links = sparse.coo_array((np.ones(len(first)), (first, second + first.max() + 1)), shape=(size, size))
    return connected_components(links, directed=False)[1][first]


def _without(X: Any, names: list[Any]) -> Any:
    return pd.DataFrame(X, copy=False).drop(columns=names, errors="ignore") if names and is_table(X) else X


def _copies_across(first: CodedRows, second: CodedRows, ignored: list[Any]) -> np.ndarray:
    """The second's rows that are copies of the first's."""
    first, once = first.without_copies(), second.without_copies()
    parts = [_without(rows.X, ignored) for rows in (first, once)]
    marks = fingerprints(_without(second.X, ignored))
    if not pd.Series(marks).isin(fingerprints(parts[0])).any() or (both := _stacked(*parts)) is None:
        return np.zeros(len(second), dtype=bool)
    copies = find_copies(both, np.r_[first.marks, once.marks], np.r_[first.groups.pattern, once.groups.pattern])
    if copies is None:
        return np.zeros(len(second), dtype=bool)
    shared = np.isin(copies[len(first) :], copies[: len(first)])
    kind = joint(pd.factorize(marks)[0], joint(second.marks, second.groups.pattern))
    return np.isin(kind, kind[np.searchsorted(second.position, once.position[shared])])


def _stacked(first: Any, second: Any) -> Any:
    if sparse.issparse(first) and sparse.issparse(second):
        return sparse.vstack([first, second], format="csr")
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.concatenate([first, second])
    if all(isinstance(part, pd.DataFrame | pd.Series) for part in (first, second)):
        return pd.concat([first, second], ignore_index=True)
    return None


def _check_not_the_same(roles: dict[str, CodedRows]) -> None:
    """Refuse roles that share their rows, and allow the repeats that ordinary data has."""
    if len(roles) == 1:
        return
    labelled = all(rows.has_label.any() for rows in roles.values())
    prints = {role: _fingerprints(rows, labelled) for role, rows in roles.items()}
    twins = {role: marks.duplicated(keep=False).mean() for role, marks in prints.items()}
    for first, second in combinations(roles, 2):
        small, large = sorted((first, second), key=lambda role: len(prints[role]))
        seen, rows = prints[small].isin(prints[large]).mean(), len(prints[small])
        # A fresh row is in the larger set about as often as one of that set's own rows has a twin there.
        chance = twins[large]
        noise = 3 * np.sqrt(chance * (1 - chance) / rows) + 1 / rows
        if (
            seen - chance > _OVERLAP * (1 - chance) + noise
            or np.array_equal(prints[first], prints[second])
            or _share_labelled_rows(roles[small].X, prints[small], roles[large].X, prints[large])
        ):
            raise InputError(
                f"The {second} rows are the {first} rows, or overlap them: {seen:.0%} of the {small} rows are "
                f"also {large} rows. Each role needs rows of its own, or the figures would flatter the model."
            )


def _share_labelled_rows(X: Any, prints: pd.Index, other: Any, other_prints: pd.Index) -> bool:
    """Whether many rows have both the same index label and the same content, which chance cannot explain."""
    if not (isinstance(X, pd.DataFrame) and isinstance(other, pd.DataFrame) and other.index.is_unique):
        return False
    rows = sample_rows(len(X), _SAMPLE)
    match = other.index.get_indexer(X.index[rows])
    ours, theirs = prints.to_numpy()[rows[match >= 0]], other_prints.to_numpy()[match[match >= 0]]
    chance = (ours == np.roll(theirs, len(theirs) // 2)).sum()
    return bool((ours == theirs).sum() > 2 * chance + max(20, 0.02 * len(rows)))


def _fingerprints(rows: CodedRows, labelled: bool) -> pd.Index:
    return pd.Index(fingerprints(rows.X) + (rows.groups.pattern * 128 + (rows.marks + 1) * labelled).astype(np.uint64))
