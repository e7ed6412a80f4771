"""Who belongs to which group: one column, intersections of several, or overlapping memberships."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from fairfront import limits
from fairfront.core.columns import as_numbers, as_table, distinct, plain, spelling
from fairfront.core.group_columns import GroupColumns, Memberships, Probabilities
from fairfront.errors import InputError, check_choice, check_count, listing

Bins = Sequence[float] | Mapping[Any, Sequence[float]]
BACKGROUND = "(background)"
MERGED = "(small groups)"
SMALL_GROUP_REMEDY = (
    "To merge small groups or leave them out, use min_group_size= and small_groups= "
    "(--min-group-size and --small-groups on the command line)."
)
LEAST_NAMED = 11
"""The name of a group with fewer persons may be one person's own answer. Health statistics hide such cells too."""
LEAST_LISTED = 3
"""A hiring audit lists the categories that it leaves out. The answers of one or two persons are pooled."""
_CHANCE_LEVELS = 12
"""Rows steer together if their likeliest group is the same, and its chance is in the same twelfth."""
SUM_SLACK = 0.02
"""How far from 1 the sum of a row's rounded chances may be."""
_MOST_CODES, _MOST_MEASURES = 32, 12
"""With more different numbers than these, a group column is taken to be continuous. Fractions and ages need fewer."""
TWO_ESTIMATES = (
    "Groups are known as chances, so each rate has two estimates: a weighted mean, and the one marked slope. The "
    "truth lies between them if the chances are calibrated, and outcomes lean towards a group both where the chance "
    "is the same and, with its chance, where the group is the same (Elzayn et al., 2023)."
)
_AGE = re.compile(r"(^|[\W_])agep?($|[\W_])", re.I)


@dataclass(frozen=True)
class Groups:
    """Rows that belong to exactly the same groups share a pattern, so overlap needs no special case."""

    names: list[Any]
    members: np.ndarray
    """Patterns by groups: whether that pattern's rows are in that group."""
    pattern: np.ndarray
    """Each row's pattern."""
    chances: np.ndarray | None = None
    """For `Probabilities`, rows by groups and then any other. Patterns are then sets of like rows, and `names`
    has each group twice, once for each estimate."""
    plain_names: list[Any] | None = None
    """The attribute's own groups, where `names` has each of them within strata."""
    left_out: tuple[list[Any], np.ndarray] | None = None
    """The names and members of groups that were too small to compare."""

    def take(self, rows: np.ndarray | slice) -> "Groups":
        return replace(self, pattern=self.pattern[rows], chances=None if self.chances is None else self.chances[rows])

    def sizes(self, counts: np.ndarray | None = None) -> np.ndarray:
        if self.chances is not None:
            counts = np.ones(len(self.pattern)) if counts is None else counts
            return np.tile(counts @ self.chances[:, : len(self.names) // 2], 2)
        return np.bincount(self.pattern, counts, len(self.members)) @ self.members

    def estimators(self, chances: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """What each row counts for in each group's weighted mean, and in its least-squares fit on the chances."""
        inverse = np.linalg.pinv((chances.T * weights) @ chances, rcond=1e-10, hermitian=True)
        fitted = chances @ inverse * (weights @ chances)
        return np.hstack([part[:, : len(self.names) // 2] for part in (chances, fitted)])

    def shares(self, weights: np.ndarray) -> np.ndarray:
        """`members`; or for chances, what each pattern counts for. A mean of chances is still a chance."""
        if self.chances is None:
            return self.members
        mass = np.bincount(self.pattern, weights, len(self.members))
        sums = np.column_stack([np.bincount(self.pattern, weights * column, len(mass)) for column in self.chances.T])
        return self.estimators(sums / np.where(mass > 0, mass, 1)[:, None], mass)

    def ungrouped(self, counts: np.ndarray | None = None) -> int:
        return int(np.bincount(self.pattern, counts, len(self.members)) @ ~self.members.any(axis=1))

    def unknown(self, counts: np.ndarray) -> int:
        """The rows that have no group, not counting those of groups that were left out."""
        members = np.hstack([self.members, self.left_out[1]]) if self.left_out else self.members
        return replace(self, members=members).ungrouped(counts)

    def contains(self, group: int) -> np.ndarray:
        return self.members[:, group][self.pattern]


@dataclass(frozen=True)
class Grouping:
    """The user's options for forming groups."""

    bins: Bins | None = None
    min_group_size: float | None = None
    small_groups: str = "merge"
    unknown: Any = None
    """The values that mean no group."""

    def of_columns(self, table: pd.DataFrame, columns: list[Any]) -> "Grouping":
        bins = _bins_by_column(table, self.bins)
        return replace(self, bins={name: bins[name] for name in columns if name in bins})

    def intersections(self, table: pd.DataFrame) -> Groups:
        unknown = {
            spelling(value) for value in np.ravel(np.array([] if self.unknown is None else self.unknown, object))
        }
        if unknown:
            table = table.apply(
                lambda c: c.mask(c.isin([v for v in c.dropna().unique() if spelling(plain(v)) in unknown]))
            )
        return _intersections(table, self.bins)

    def least_rows(self, present: np.ndarray) -> float:
        """A size under 1 is a share of all the rows."""
        if isinstance(size := self.min_group_size, float) and 0 < size < 1:
            return float(size * present.sum())
        check_count("min_group_size", 1 if size is None else size)
        return size or 0

    def read(
        self, sensitive_features: Any, present: np.ndarray, clusters: np.ndarray | None = None
    ) -> tuple[Groups, list[str]]:
        """The groups and notes on them. `present` is how many usable rows each row stands for."""
        check_choice("small_groups", self.small_groups, ["merge", "drop"])
        table = group_table(sensitive_features)
        if isinstance(sensitive_features, Probabilities):
            if self.bins or self.min_group_size or self.unknown:
                raise InputError(
                    "Probabilities take no bins=, min_group_size= or unknown=. Leave a column out instead."
                )
            return _uncertain(table), [TWO_ESTIMATES]
        if isinstance(sensitive_features, Memberships):
            groups = _overlapping(table, sensitive_features.threshold, sensitive_features.background)
        else:
            groups = self.intersections(table)
        sizes = groups.sizes(present)
        notes = []
        if isinstance(sensitive_features, Memberships) and not sizes.all():
            notes.append(f"No row belongs to {listing(_where(groups.names, sizes == 0))}.")
        least, left_out = self.least_rows(present), None
        small = (sizes > 0) & (sizes < least)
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
            notes.append(f"Groups under {np.ceil(least):,.0f} rows are {fate}: {' and '.join(shown)}.")
            if merge:
                names.append(MERGED)
                members = np.column_stack([members, groups.members[:, small].any(axis=1)])
            else:
                alone = small & (persons.round() >= LEAST_LISTED)
                pooled = groups.members @ (small & ~alone)[:, None].repeat(int((small & ~alone).any()), axis=1)
                left_out = (
                    [*_where(groups.names, alone), *[MERGED] * pooled.shape[1]],
                    np.hstack([groups.members[:, alone], pooled]),
                )
        if len(names) < 2:
            found = f"one group only, {names[0]!r}" if names else "no groups"
            raise InputError(" ".join([f"The rows have {found}, and a gap needs at least two.", *notes]))
        return Groups(names, members, groups.pattern, left_out=left_out), notes

    def attributes(self, sensitive_features: Any) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Each column's groups as codes, with -1 for a blank; and the codes of the numbers that were binned."""
        table = group_table(sensitive_features)
        if isinstance(sensitive_features, Probabilities):
            # A chance is no group, unless it is all or nothing.
            return [pd.factorize(column)[0] for _, column in table.items() if column.nunique() == 2], []
        if isinstance(sensitive_features, Memberships):
            groups = _overlapping(table, sensitive_features.threshold, background=False)
            return [groups.contains(group).astype(np.intp) for group in range(len(groups.names))], []
        bins = _bins_by_column(table, self.bins)
        codes = [(_binned(c, bins[name]) if name in bins else distinct(c))[0] for name, c in table.items()]
        sources = (pd.factorize(table[name]) for name in bins)
        return codes, [numbers for numbers, values in sources if len(values) <= limits.AUDIT_GROUPS]


def raw_groups(sensitive_features: Any) -> Any:
    return sensitive_features.table if isinstance(sensitive_features, GroupColumns) else sensitive_features


def group_table(sensitive_features: Any) -> pd.DataFrame:
    return as_table(raw_groups(sensitive_features), "sensitive_features")


def _where(names: list[Any], mask: np.ndarray) -> list[Any]:
    return [name for name, chosen in zip(names, mask) if chosen]


def _check_group_count(count: int) -> None:
    limits.check_limit(count, limits.AUDIT_GROUPS, "groups", "Is a group column an id, or free text?")


def _uncertain(table: pd.DataFrame) -> Groups:
    limits.check_limit(table.shape[1], limits.UNCERTAIN_GROUPS, "columns of probabilities", "Add up the rare ones.")
    chances = np.column_stack(
        [as_numbers(column, f"The probability column {name!r}") for name, column in table.items()]
    )
    known = ~np.isnan(chances).all(axis=1)
    totals = (chances := np.nan_to_num(chances)).sum(axis=1)
    if chances.min() < 0 or totals.max() > 1 + SUM_SLACK:
        raise InputError(
            f"Each row of Probabilities must hold chances that sum to at most 1, and one sums to {totals.max():g}."
        )
    rest, names = (1 - totals).clip(min=0) * known, [plain(name) for name in table.columns]
    if rest.max() > SUM_SLACK:
        chances, names = np.column_stack([chances, rest]), [*names, BACKGROUND][: max(len(names), 2)]
    if len(names) < 2 or np.linalg.matrix_rank(chances.T @ chances, hermitian=True, rtol=1e-9) < chances.shape[1]:
        raise InputError(
            "The probabilities cannot tell the groups apart: a column is constant, or follows from others."
        )
    level = np.minimum(chances.max(axis=1) * _CHANCE_LEVELS, _CHANCE_LEVELS - 1).astype(np.intp)
    pattern = (1 + chances.argmax(axis=1) * _CHANCE_LEVELS + level) * known
    members = np.ones((1 + chances.shape[1] * _CHANCE_LEVELS, 2 * len(names)), dtype=bool)
    members[0] = False
    return Groups([*names, *(f"{name} (slope)" for name in names)], members, pattern, chances)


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
        if len(values) > (_MOST_MEASURES if measured else _MOST_CODES):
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
