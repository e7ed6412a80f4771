"""Finding the rows that two roles share: as the same rows, as copies, or as one person's."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fairfront.core.columns import cluster_codes, distinct
from fairfront.core.types import ColumnName
from fairfront.data.checks.association import mixed
from fairfront.data.checks.identifiers import without_placeholders
from fairfront.data.rows import CodedRows, sample_rows

_STANDARD_ERRORS = 4
"""Chance all but never exceeds this many, though every label of every pair of roles is tried."""
_UNSEEN_PAIRS = 3
"""By the rule of three, so many pairs may be expected although none was met."""
_LEAST_DIFFERING = 0.05
"""Where more of the rows with a twin in the other role differ from it in label or group, twins arise by chance."""
_SAMPLE_ROWS = 2_000
"""So many rows are looked up by their index label, which is enough to see `_LEAST_MATCHING_SHARE`."""
_LEAST_MATCHING_ROWS = 20
_LEAST_MATCHING_SHARE = 0.02
"""Matches in both index label and content must exceed twice those of chance by this share, and by those rows."""
_LABEL_CODES = 128
"""Label codes are int8, so this factor keeps a group's code apart from a label's."""


class HashedRows(NamedTuple):
    """One role's rows, with a hash of each one's features."""

    rows: CodedRows
    features: np.ndarray
    is_copy: np.ndarray | None = None
    """Whether each row seems to be a copy of an earlier one."""

    def records(self, with_labels: bool) -> np.ndarray:
        """A hash of each row's features and group, and of its label if asked."""
        codes = self.rows.groups.pattern * _LABEL_CODES
        if with_labels:
            codes = codes + (self.rows.marks + 1)
        return self.features + codes.astype(np.uint64)


def shares_also_in(first: HashedRows, second: HashedRows) -> np.ndarray:
    """For each of the second's rows, the share of its label's rows that are also the first's, beyond chance.

    Coarse rows repeat by chance. By Good and Turing's estimate, a fresh row equals one that the first role has just
    once with the probability 2 N2 / N, where N2 of its N rows' records occur twice.
    """
    with_labels = first.rows.has_label.any() and second.rows.has_label.any()
    ours, theirs = first.records(bool(with_labels)), second.records(bool(with_labels))
    level = second.rows.levels.astype(np.intp) + 1
    if np.array_equal(ours, theirs):
        return np.ones(len(theirs))
    by_index = _share_matching_by_index(first, ours, second, theirs)

    originals = ours if first.is_copy is None else ours[~first.is_copy]
    record, records = pd.factorize(originals)
    counts = np.bincount(record)
    times_in_first = np.append(counts, 0)[pd.Index(records).get_indexer(theirs)]
    if counts.max() == 1 and _was_deduplicated(first, second, times_in_first > 0):
        return np.full(len(theirs), by_index)

    def beyond_chance(hits: np.ndarray, rows: np.ndarray, pairs: np.ndarray, first_rows: np.ndarray) -> np.ndarray:
        expected = rows * 2 * pairs / np.maximum(first_rows, 1)
        per_pair = rows * 2 / np.maximum(first_rows, 1)
        # Both counts vary. Where any record repeats, a few more pairs could as well have been met.
        variance = per_pair * (1 + per_pair) * (pairs + _UNSEEN_PAIRS * (counts.max() > 1))
        is_shown = hits > expected + _STANDARD_ERRORS * np.sqrt(variance)
        return np.where(is_shown, (hits - expected) / np.maximum(rows, 1), 0.0)

    is_hit, is_paired = times_in_first == 1, counts[record] == 2
    first_level = first.rows.levels.astype(np.intp) + 1
    if first.is_copy is not None:
        first_level = first_level[~first.is_copy]
    if not (with_labels and first.rows.target.has_decisions):
        level, first_level = np.zeros_like(level), np.zeros_like(first_level)
    levels = max(level.max(), first_level.max()) + 1
    shares = beyond_chance(
        hits=np.bincount(level, is_hit, levels),
        rows=np.bincount(level, minlength=levels),
        pairs=np.bincount(first_level, is_paired, levels) / 2,
        first_rows=np.bincount(first_level, minlength=levels),
    )
    return np.maximum(shares[level], by_index)


def _was_deduplicated(first: HashedRows, second: HashedRows, is_matched: np.ndarray) -> bool:
    """Whether the first role lacks repeats only because they were removed, so that it cannot show their chance."""
    has_twin = pd.Index(second.features).isin(first.features)
    return bool((has_twin & ~is_matched).sum() > _LEAST_DIFFERING * has_twin.sum())


def _share_matching_by_index(first: HashedRows, ours: np.ndarray, second: HashedRows, theirs: np.ndarray) -> float:
    """The share of the second's rows with both the index label and the record of a first, if chance cannot give it."""
    table, other = second.rows.X, first.rows.X
    if not (isinstance(table, pd.DataFrame) and isinstance(other, pd.DataFrame) and other.index.is_unique):
        return 0.0
    rows = sample_rows(len(table), _SAMPLE_ROWS)
    place_in_other = other.index.get_indexer(table.index[rows])
    in_both = place_in_other >= 0
    own, found = theirs[rows[in_both]], ours[place_in_other[in_both]]
    matches = (own == found).sum()
    by_chance = (own == np.roll(found, len(found) // 2)).sum()
    margin = max(_LEAST_MATCHING_ROWS, _LEAST_MATCHING_SHARE * len(rows))
    return float(matches / len(rows)) if matches > 2 * by_chance + margin else 0.0


def codes_across_roles(ids: pd.Series) -> np.ndarray:
    """As `cluster_codes`, but 007 is 7. A spreadsheet or pandas may have taken the zeros from one role's file."""
    if pd.api.types.is_numeric_dtype(ids):
        return cluster_codes(ids)
    codes, values = distinct(ids)
    unpadded = pd.Series(values, dtype=str).str.strip().str.replace(r"^0+(?=\d+(\.0)?$)", "", regex=True)
    return cluster_codes(pd.Series(np.array([*unpadded, None], dtype=object)[codes]))


def persons_across(first: CodedRows, second: CodedRows, name: ColumnName) -> np.ndarray:
    """Whether each of the second's rows has a person, by the column `name`, who is also in the first.

    Two sets that each count from 1 share numbers but no persons. That shows in the groups, which then differ
    about as often as those of any two rows.
    """
    ids = pd.concat([pd.DataFrame(rows.X, copy=False)[name] for rows in (first, second)])
    pattern = np.concatenate([first.groups.pattern, second.groups.pattern])
    persons = codes_across_roles(without_placeholders(ids, pattern))
    in_first = persons[: len(first)]
    in_second = persons[len(first) :]
    shared = np.isin(in_second, in_first)

    group_differs = mixed(persons, pattern)[in_second[shared]]
    chance = 1 - (np.bincount(second.groups.pattern) ** 2).sum() / len(second) ** 2
    are_the_same_persons = group_differs.sum() <= chance / 2 * len(group_differs)
    return shared & are_the_same_persons
