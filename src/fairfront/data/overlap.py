"""Finding the rows that two roles share: as the same rows, as copies, or as one person's."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront.core.columns import cluster_codes, without_mask
from fairfront.core.types import ColumnName
from fairfront.data.association import mixed
from fairfront.data.copies import find_copies, fingerprints, joint
from fairfront.data.rows import CodedRows, Features, is_table, sample_rows
from fairfront.errors import InputError

_OVERLAP = 0.25
"""Two roles overlap if this share of the rows that have no chance twin is in both. Fewer are treated as copies."""
_STANDARD_ERRORS = 3
"""Chance exceeds this many about once in a thousand times."""
_SAMPLE_ROWS = 2_000
"""So many rows are looked up by their index label, which is enough to see `_LEAST_MATCHING_SHARE`."""
_LEAST_MATCHING_ROWS = 20
_LEAST_MATCHING_SHARE = 0.02
"""Matches in both index label and content must exceed twice those of chance by this share, and by those rows."""
_LABEL_CODES = 128
"""Label codes are int8, so this factor keeps a group's code apart from a label's."""


def check_not_the_same(roles: Mapping[str, CodedRows]) -> None:
    """Refuse roles that share their rows, and allow the repeats that ordinary data has."""
    if len(roles) == 1:
        return
    with_labels = all(rows.has_label.any() for rows in roles.values())
    hashes = {role: _row_hashes(rows, with_labels) for role, rows in roles.items()}
    share_with_twin = {role: hashes[role].duplicated(keep=False).mean() for role in roles}
    for first, second in combinations(roles, 2):
        small, large = sorted((first, second), key=lambda role: len(hashes[role]))
        size = len(hashes[small])
        shared = hashes[small].isin(hashes[large]).mean()
        # A fresh row is in the larger set about as often as one of that set's own rows has a twin there.
        chance = share_with_twin[large]
        noise = _STANDARD_ERRORS * np.sqrt(chance * (1 - chance) / size) + 1 / size
        if (
            shared - chance > _OVERLAP * (1 - chance) + noise
            or np.array_equal(hashes[first], hashes[second])
            or _match_by_index(roles[small].X, hashes[small], roles[large].X, hashes[large])
        ):
            raise InputError(
                f"The {second} rows are the {first} rows, or overlap them: {shared:.0%} of the {small} rows are "
                f"also {large} rows. Each role needs rows of its own, or the figures would flatter the model."
            )


def _row_hashes(rows: CodedRows, with_labels: bool) -> pd.Index:
    """A hash of each row's features and group, and of its label if asked."""
    codes = rows.groups.pattern * _LABEL_CODES
    if with_labels:
        codes = codes + (rows.marks + 1)
    return pd.Index(fingerprints(rows.X) + codes.astype(np.uint64))


def _match_by_index(X: Features, hashes: pd.Index, other: Features, other_hashes: pd.Index) -> bool:
    """Whether many rows have both the same index label and the same content, which chance cannot explain."""
    if not (isinstance(X, pd.DataFrame) and isinstance(other, pd.DataFrame) and other.index.is_unique):
        return False
    rows = sample_rows(len(X), _SAMPLE_ROWS)
    place_in_other = other.index.get_indexer(X.index[rows])
    in_both = place_in_other >= 0
    ours = hashes.to_numpy()[rows[in_both]]
    theirs = other_hashes.to_numpy()[place_in_other[in_both]]
    matches = (ours == theirs).sum()
    by_chance = (ours == np.roll(theirs, len(theirs) // 2)).sum()
    margin = max(_LEAST_MATCHING_ROWS, _LEAST_MATCHING_SHARE * len(rows))
    return bool(matches > 2 * by_chance + margin)


def persons_across(first: CodedRows, second: CodedRows, name: ColumnName) -> np.ndarray:
    """Whether each of the second's rows has a person, by the column `name`, who is also in the first.

    Two sets that each count from 1 share numbers but no persons. That shows in the groups, which then differ
    about as often as those of any two rows.
    """
    ids = pd.concat([pd.DataFrame(rows.X, copy=False)[name] for rows in (first, second)])
    persons = cluster_codes(ids)
    in_first = persons[: len(first)]
    in_second = persons[len(first) :]
    shared = np.isin(in_second, in_first)

    pattern = np.concatenate([first.groups.pattern, second.groups.pattern])
    group_differs = mixed(persons, pattern)[in_second[shared]]
    chance = 1 - (np.bincount(second.groups.pattern) ** 2).sum() / len(second) ** 2
    are_the_same_persons = group_differs.sum() <= chance / 2 * len(group_differs)
    return shared & are_the_same_persons


def copies_across(first: CodedRows, second: CodedRows, ignored: list[ColumnName]) -> np.ndarray:
    """Whether each of the second's rows is a copy of one of the first's, in all but the `ignored` columns."""
    no_copies = np.zeros(len(second), dtype=bool)
    first_originals = first.without_copies()
    second_originals = second.without_copies()
    first_features = without_columns(first_originals.X, ignored)
    hashes = fingerprints(without_columns(second.X, ignored))
    if not pd.Series(hashes).isin(fingerprints(first_features)).any():
        return no_copies

    features = _stacked(first_features, without_columns(second_originals.X, ignored))
    if features is None:
        return no_copies
    labels = np.concatenate([first_originals.marks, second_originals.marks])
    pattern = np.concatenate([first_originals.groups.pattern, second_originals.groups.pattern])
    copies = find_copies(features, labels, pattern)
    if copies is None:
        return no_copies

    # What is found of an original holds for all the second's rows that equal it.
    is_shared = np.isin(copies[len(first_originals) :], copies[: len(first_originals)])
    shared_rows = np.searchsorted(second.position, second_originals.position[is_shared])
    record = joint(pd.factorize(hashes)[0], joint(second.marks, second.groups.pattern))
    return np.isin(record, record[shared_rows])


def without_columns(X: Features, names: list[ColumnName]) -> Features:
    if not names or not is_table(X):
        return X
    return pd.DataFrame(X, copy=False).drop(columns=names, errors="ignore")


def _stacked(first: Features, second: Features) -> Features | None:
    """The rows of both, or None if their containers cannot be joined."""
    if sparse.issparse(first) and sparse.issparse(second):
        return sparse.vstack([first, second], format="csr")
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.concatenate([without_mask(first), without_mask(second)])
    if isinstance(first, pd.DataFrame | pd.Series) and isinstance(second, pd.DataFrame | pd.Series):
        return pd.concat([first, second], ignore_index=True)
    return None
