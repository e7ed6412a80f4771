"""Which groups each row is in. Rows with the same groups share a pattern, so overlap needs no special case."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront.core.types import Label

Values: TypeAlias = tuple[Label, ...]
"""A group, as one value for each attribute that forms it."""
_LARGEST_CODE = 2**62


@dataclass(frozen=True)
class Patterns:
    """The groups of each pattern of rows."""

    members: sparse.csr_array
    """Shape (patterns, groups): whether the pattern's rows are in the group."""
    known: np.ndarray
    """Whether each pattern has a group. That group may since have been left out for its size."""

    @classmethod
    def of_pairs(cls, pattern: np.ndarray, group: np.ndarray, known: np.ndarray, groups: int) -> "Patterns":
        members = sparse.csr_array((np.ones(len(group), dtype=bool), (pattern, group)), shape=(len(known), groups))
        return cls(members, known)

    def __len__(self) -> int:
        return len(self.known)

    @cached_property
    def group_counts(self) -> np.ndarray:
        """How many groups each pattern is in."""
        return np.diff(self.members.indptr)

    @cached_property
    def overlap(self) -> bool:
        return bool(self.group_counts.max(initial=0) > 1)

    @cached_property
    def only_group(self) -> np.ndarray:
        """Without overlap, each pattern's group. A pattern in no group gets the number of groups."""
        group = np.full(len(self), self.members.shape[1], dtype=np.intp)
        group[self.group_counts == 1] = self.members.indices
        return group

    @cached_property
    def _every_pair(self) -> tuple[np.ndarray, np.ndarray]:
        return self.pairs(np.arange(len(self)))

    def totals(self, pattern: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
        """Each group's total of `rows`, which says what a row of each of these patterns counts for. None is 1."""
        by_pattern = np.bincount(pattern, rows, len(self))
        own_pattern, group = self._every_pair
        return np.bincount(group, by_pattern[own_pattern], self.members.shape[1])

    def pairs(self, patterns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For every group of each of these patterns: the pattern's position in `patterns`, and the group."""
        counts = self.group_counts[patterns]
        position = np.repeat(np.arange(len(patterns)), counts)
        first = self.members.indptr[patterns] - (np.cumsum(counts) - counts)
        return position, self.members.indices[first[position] + np.arange(len(position))].astype(np.intp)

    def regrouped(self, new_group: np.ndarray, groups: int) -> "Patterns":
        """With each group renumbered. Those that get one number are merged, and those that get -1 are left out."""
        pattern, group = self._every_pair
        kept = new_group[group] >= 0
        return Patterns.of_pairs(pattern[kept], new_group[group[kept]], self.known, groups)


@dataclass(frozen=True)
class Coding:
    """Some rows, and the groups that they are surely in."""

    groups: list[Values]
    patterns: Patterns
    pattern: np.ndarray
    """Each row's pattern."""

    @classmethod
    def of_codes(cls, codes: np.ndarray, groups: list[Values]) -> "Coding":
        """From each row's one group, or -1. Pattern 0 is the rows with no group."""
        group = np.arange(len(groups))
        known = np.arange(len(groups) + 1) > 0
        return cls(groups, Patterns.of_pairs(group + 1, group, known, len(groups)), codes + 1)

    @classmethod
    def of_indicators(cls, inside: np.ndarray, groups: list[Values]) -> "Coding":
        """From booleans of shape (rows, groups)."""
        pattern = np.zeros(len(inside), dtype=np.intp)
        for start in range(0, inside.shape[1], 8):
            byte = sum(column.view(np.uint8) << bit for bit, column in zip(range(7, -1, -1), inside.T[start:]))
            pattern = pd.factorize(pattern * 256 + byte, sort=True)[0]
        members = inside[examples_of(pattern)]
        return cls(groups, Patterns(sparse.csr_array(members), members.any(axis=1)), pattern)

    def sizes(self, rows: np.ndarray | None) -> np.ndarray:
        """Each group's total of `rows`, which says what each row counts for. None is 1."""
        return self.patterns.totals(self.pattern, rows)

    def regrouped(self, new_group: np.ndarray, groups: list[Values]) -> "Coding":
        return replace(self, groups=groups, patterns=self.patterns.regrouped(new_group, len(groups)))

    def keeping(self, kept: np.ndarray) -> "Coding":
        """With only the groups of this mask."""
        groups = [group for group, keep in zip(self.groups, kept) if keep]
        return self.regrouped(np.where(kept, np.cumsum(kept) - 1, -1), groups)

    def crossed(self, other: "Coding") -> tuple["Coding", np.ndarray, np.ndarray]:
        """The intersections that some row is in, and for each its group here and in `other`."""
        known = self.patterns.known[self.pattern] & other.patterns.known[other.pattern]
        joint = np.where(known, self.pattern * len(other.patterns) + other.pattern, -1)
        pattern, found = pd.factorize(joint, sort=True)
        usable = np.flatnonzero(found >= 0)
        ours, theirs = np.divmod(found[usable], len(other.patterns))
        with_first, first = self.patterns.pairs(ours)
        with_both, second = other.patterns.pairs(theirs[with_first])
        pairs, group = np.unique(first[with_both] * len(other.groups) + second, return_inverse=True)
        first, second = np.divmod(pairs, max(len(other.groups), 1))
        groups = [self.groups[a] + other.groups[b] for a, b in zip(first, second)]
        patterns = Patterns.of_pairs(usable[with_first[with_both]], group, found >= 0, len(groups))
        return Coding(groups, patterns, pattern), first, second


def examples_of(codes: np.ndarray) -> np.ndarray:
    """For each code from 0 to the largest, the first row that has it."""
    first = np.zeros(codes.max() + 1, dtype=np.intp)
    first[codes[::-1]] = np.arange(len(codes))[::-1]
    return first


def joint_codes(keys: list[pd.Series]) -> np.ndarray:
    """A code for each combination of the keys, in the order in which they first come."""
    joint, combinations = np.zeros(len(keys[0]), dtype=np.int64), 1
    for key in keys:
        codes, values = pd.factorize(key)
        if combinations * (len(values) + 1) > _LARGEST_CODE:
            joint, found = pd.factorize(joint)
            combinations = len(found)
        joint = joint * (len(values) + 1) + (codes + 1)
        combinations *= len(values) + 1
    return pd.factorize(joint)[0]
