"""The groups of all of a policy's partitions side by side, as a fit needs them.

The partitions overlap, so their columns add up and do not multiply.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fairfront.core.coding import Coding, examples_of
from fairfront.core.groups import Groups, Partition
from fairfront.core.types import Label

_CHANCE_LEVELS = 12
"""Rows steer together if their likeliest group is the same, and its probability is in the same twelfth."""


@dataclass(frozen=True)
class JointGroups:
    parts: tuple[Groups, ...]
    pattern: np.ndarray
    """A code that rows share if they are alike in every partition."""
    own_patterns: tuple[np.ndarray, ...]
    """For each partition, its own pattern of each of these codes."""

    @classmethod
    def of(cls, parts: Sequence[Groups]) -> "JointGroups":
        if len(parts) == 1 and parts[0].chances is None:
            return cls(tuple(parts), parts[0].pattern, (np.arange(len(parts[0].patterns)),))
        pattern = np.zeros(len(parts[0].pattern), dtype=np.intp)
        for groups in parts:
            own = groups.pattern
            if groups.chances is not None:
                level = np.minimum(groups.chances.max(axis=1) * _CHANCE_LEVELS, _CHANCE_LEVELS - 1).astype(np.intp)
                own = (own * groups.chances.shape[1] + groups.chances.argmax(axis=1)) * _CHANCE_LEVELS + level
            pattern = pd.factorize(pattern * (own.max() + 1) + own, sort=True)[0]
        examples = examples_of(pattern)
        return cls(tuple(parts), pattern, tuple(groups.pattern[examples] for groups in parts))

    @classmethod
    def none(cls, rows: int) -> "JointGroups":
        """For rows whose groups do not matter."""
        coding = Coding.of_codes(np.full(rows, -1), [])
        return cls.of([Groups(Partition((), None, ()), coding.patterns, coding.pattern)])

    @property
    def pattern_count(self) -> int:
        return len(self.own_patterns[0])

    @property
    def names(self) -> list[Label]:
        """Of every column."""
        partitions = [groups.partition for groups in self.parts]
        if len(partitions) == 1:
            return partitions[0].column_names
        return [f"{partition.attribute}: {name}" for partition in partitions for name in partition.column_names]

    def take(self, rows: np.ndarray | slice) -> "JointGroups":
        return replace(self, parts=tuple(groups.take(rows) for groups in self.parts), pattern=self.pattern[rows])

    def followed_by(self, other: "JointGroups") -> "JointGroups":
        """These rows, and then other rows that were cut from the same whole."""
        parts = []
        for ours, theirs in zip(self.parts, other.parts):
            chances = None if ours.chances is None else np.vstack([ours.chances, np.asarray(theirs.chances)])
            parts.append(replace(ours, pattern=np.r_[ours.pattern, theirs.pattern], chances=chances))
        return replace(self, parts=tuple(parts), pattern=np.r_[self.pattern, other.pattern])

    def sizes(self, rows: np.ndarray | None = None) -> np.ndarray:
        """Each column's expected total of `rows`, which says what each row counts for. By default, 1."""
        return np.concatenate([np.tile(groups.sizes(rows), groups.partition.estimators) for groups in self.parts])

    def ungrouped(self) -> int:
        """How many rows are in no group of any partition."""
        grouped = [groups.patterns.group_counts[groups.pattern] > 0 for groups in self.parts]
        return int(np.count_nonzero(~np.any(grouped, axis=0)))

    def shares(self, weights: np.ndarray) -> np.ndarray:
        """Shape (patterns, columns): what a row of each pattern counts for. It is boolean if no group is estimated."""
        each = []
        for groups, own in zip(self.parts, self.own_patterns):
            if groups.chances is None:
                each.append(groups.patterns.members.toarray()[own])
            else:
                each.append(self._estimated_shares(groups, own, weights))
        return np.hstack(each)

    def _estimated_shares(self, groups: Groups, own: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """A pattern's rows are given their mean probabilities, which are still calibrated."""
        assert groups.chances is not None
        weight = np.bincount(self.pattern, weights, self.pattern_count)
        sums = [np.bincount(self.pattern, weights * column, self.pattern_count) for column in groups.chances.T]
        means = replace(groups, pattern=own, chances=np.transpose(sums) / np.where(weight > 0, weight, 1)[:, None])
        return means.estimated_shares(weight)
