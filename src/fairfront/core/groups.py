"""Who belongs to which group: one column, intersections of several, or overlapping memberships."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from fairfront import limits
from fairfront.core.columns import as_numbers, as_table, distinct, plain, to_pandas
from fairfront.errors import InputError, check_between, check_choice, check_count, listing

Bins = Sequence[float] | Mapping[Any, Sequence[float]]
BACKGROUND = "(background)"
MERGED = "(small groups)"
SMALL_GROUP_REMEDY = (
    "To merge small groups or leave them out, use min_group_size= and small_groups= "
    "(--min-group-size and --small-groups on the command line)."
)
LEAST_NAMED = 11
"""The name of a group with fewer persons may be one person's own answer. Health statistics hide such cells too."""
_AGE = re.compile(r"(^|[\W_])agep?($|[\W_])", re.I)


class Memberships:
    """Groups that may overlap, passed as `sensitive_features`.

    Args:
        table: One column a group, holding booleans or shares. An empty cell is not a member.
        threshold: A row is a member from this value up.
        background: Make the rows that are in no group a group of their own.

    Example:
        >>> mentions = ff.Memberships(pd.DataFrame({"cats": [1, 1, 0], "dogs": [0, 1, 1]}))
        >>> ff.audit(y_pred=[1, 1, 0], sensitive_features=mentions).by_group.selection_rate.to_dict()
        {'cats': 1.0, 'dogs': 0.5}
    """

    def __init__(self, table: Any, threshold: float = 0.5, *, background: bool = False) -> None:
        check_between("The membership threshold", threshold, 0, np.inf)
        table = to_pandas(table)
        self.table = table if isinstance(table, np.ndarray) else as_table(table, "Memberships")
        self.threshold = threshold
        self.background = background

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.table.shape)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: Any) -> "Memberships":
        """Rows by position, which lets scikit-learn's splitters cut it."""
        rows = rows[0] if isinstance(rows, tuple) else rows
        return Memberships(getattr(self.table, "iloc", self.table)[rows], self.threshold, background=self.background)


@dataclass(frozen=True)
class Groups:
    """Rows that belong to exactly the same groups share a pattern, so overlap needs no special case."""

    names: list[Any]
    members: np.ndarray
    """Patterns by groups: whether that pattern's rows are in that group."""
    pattern: np.ndarray
    """Each row's pattern."""

    def take(self, rows: np.ndarray | slice) -> "Groups":
        return replace(self, pattern=self.pattern[rows])

    def sizes(self, counts: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self.pattern, counts, len(self.members)) @ self.members

    def ungrouped(self, counts: np.ndarray | None = None) -> int:
        return int(np.bincount(self.pattern, counts, len(self.members)) @ ~self.members.any(axis=1))

    def contains(self, group: int) -> np.ndarray:
        return self.members[:, group][self.pattern]


@dataclass(frozen=True)
class Grouping:
    """The user's options for forming groups."""

    bins: Bins | None = None
    min_group_size: int | None = None
    small_groups: str = "merge"

    def read(
        self, sensitive_features: Any, present: np.ndarray, clusters: np.ndarray | None = None
    ) -> tuple[Groups, list[str]]:
        """The groups and notes on them. `present` is how many usable rows each row stands for."""
        check_choice("small_groups", self.small_groups, ["merge", "drop"])
        table = group_table(sensitive_features)
        if isinstance(sensitive_features, Memberships):
            groups = _overlapping(table, sensitive_features.threshold, sensitive_features.background)
        else:
            groups = _intersections(table, self.bins)
        sizes = groups.sizes(present)
        notes = []
        if isinstance(sensitive_features, Memberships) and not sizes.all():
            notes.append(f"No row belongs to {listing(_where(groups.names, sizes == 0))}.")
        if self.min_group_size is not None:
            check_count("min_group_size", self.min_group_size)
        small = (sizes > 0) & (sizes < (self.min_group_size or 0))
        kept = (sizes > 0) & ~small
        names, members = _where(groups.names, kept), groups.members[:, kept]
        if small.any():
            merge = self.small_groups == "merge"
            fate = f"merged into {MERGED!r}" if merge else "left out of every gap"
            persons = sizes if clusters is None else groups.sizes(present / np.bincount(clusters)[clusters])
            named = small & (persons.round() >= LEAST_NAMED)
            shown = [listing(_where(groups.names, named))] if named.any() else []
            if tiny := np.count_nonzero(small & ~named):
                shown.append(f"{tiny:,} too small to name")
            notes.append(f"Groups under {self.min_group_size:,} rows are {fate}: {' and '.join(shown)}.")
            if merge:
                names.append(MERGED)
                members = np.column_stack([members, groups.members[:, small].any(axis=1)])
        if len(names) < 2:
            found = f"one group only, {names[0]!r}" if names else "no groups"
            raise InputError(" ".join([f"The rows have {found}, and a gap needs at least two.", *notes]))
        return Groups(names, members, groups.pattern), notes

    def attributes(self, sensitive_features: Any) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Each column's groups as codes, with -1 for a blank; and the codes of the numbers that were binned."""
        table = group_table(sensitive_features)
        if isinstance(sensitive_features, Memberships):
            groups = _overlapping(table, sensitive_features.threshold, background=False)
            return [groups.contains(group).astype(np.intp) for group in range(len(groups.names))], []
        bins = _bins_by_column(table, self.bins)
        codes = [(_binned(c, bins[name]) if name in bins else distinct(c))[0] for name, c in table.items()]
        sources = (pd.factorize(table[name]) for name in bins)
        return codes, [numbers for numbers, values in sources if len(values) <= limits.AUDIT_GROUPS]


def raw_groups(sensitive_features: Any) -> Any:
    return sensitive_features.table if isinstance(sensitive_features, Memberships) else sensitive_features


def group_table(sensitive_features: Any) -> pd.DataFrame:
    return as_table(raw_groups(sensitive_features), "sensitive_features")


def _where(names: list[Any], mask: np.ndarray) -> list[Any]:
    return [name for name, chosen in zip(names, mask) if chosen]


def _check_group_count(count: int) -> None:
    limits.check_limit(count, limits.AUDIT_GROUPS, "groups", "Is a group column an id, or free text?")


def _overlapping(table: pd.DataFrame, threshold: float, background: bool) -> Groups:
    _check_group_count(table.shape[1])
    names = [plain(name) for name in table.columns]
    inside = np.column_stack(
        [as_numbers(column, f"The membership column {name!r}") >= threshold for name, column in table.items()]
    )
    pattern = np.zeros(len(table), dtype=np.intp)
    for byte in np.packbits(inside, axis=1).T:
        pattern = pd.factorize(pattern * 256 + byte, sort=True)[0]
    members = np.zeros((pattern.max() + 1, len(names)), dtype=bool)
    members[pattern] = inside
    if background:
        names, members = [*names, BACKGROUND], np.column_stack([members, ~members.any(axis=1)])
    return Groups(names, members, pattern)


def _bins_by_column(table: pd.DataFrame, bins: Bins | None) -> Mapping[Any, Sequence[float]]:
    if isinstance(bins, Mapping):
        for name in bins:
            check_choice("column in bins", name, table.columns)
    elif bins is not None:
        numeric = [name for name, column in table.items() if pd.api.types.is_numeric_dtype(column)]
        if table.shape[1] > 1 and len(numeric) != 1:
            raise InputError('Say which group column the bins are for: bins={"age": [25, 60]}.')
        bins = {(numeric or table.columns)[0]: bins}
    return bins or {}


def _intersections(table: pd.DataFrame, bins: Bins | None) -> Groups:
    bins = _bins_by_column(table, bins)
    parts = [_binned(column, bins[name]) if name in bins else _categories(column) for name, column in table.items()]
    codes, names = parts[0]
    for more, values in parts[1:]:
        joint = pd.Series(codes * len(values) + more).where((codes >= 0) & (more >= 0))
        codes, pairs = distinct(joint)
        _check_group_count(len(pairs))
        names = [f"{names[pair // len(values)]} & {values[pair % len(values)]}" for pair in pairs]
    # Pattern 0 is the rows with no group.
    return Groups(names, np.eye(len(names) + 1, len(names), -1, dtype=bool), codes + 1)


def _categories(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    codes, values = distinct(column)
    if not isinstance(column.dtype, pd.CategoricalDtype) and all(isinstance(v, int | float) for v in values):
        measured = any(isinstance(v, float) for v in values) or _AGE.search(str(column.name))
        if len(values) > (12 if measured else 32):
            thirds = np.quantile(np.take(values, codes[codes >= 0]), [1 / 3, 2 / 3], method="lower")
            edges = sorted({plain(round(edge, 2)) for edge in thirds})
            raise InputError(
                f"The group column {column.name!r} looks continuous: it holds {len(values):,} different numbers. "
                f"Give bins, such as bins={{{column.name!r}: {edges}}} "
                f"(--bins {column.name}={','.join(map(str, edges))} on the command line). "
                "If the numbers are codes, pass them as text or categories (--categorical)."
            )
    _check_group_count(len(values))
    return codes, values


def _binned(column: pd.Series, edges: Sequence[float]) -> tuple[np.ndarray, list[Any]]:
    cuts = np.unique(as_numbers(edges, "bins"))
    numbers = as_numbers(column, f"The binned group column {column.name!r}")
    between = [f"{low:g} to under {high:g}" for low, high in pairwise(cuts)]
    names = [f"under {cuts[0]:g}", *between, f"{cuts[-1]:g} and over"]
    return np.where(np.isnan(numbers), -1, np.searchsorted(cuts, numbers, side="right")), names
