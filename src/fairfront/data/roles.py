"""The three roles of rows: training fits, validation steers, holdout only certifies and reports."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairfront import limits
from fairfront.core.columns import as_column, as_weights, check_rows_match
from fairfront.core.groups import SMALL_GROUP_REMEDY, Grouping, Memberships, group_table, raw_groups
from fairfront.core.labels import read_target
from fairfront.core.target import Binary
from fairfront.data import screening
from fairfront.data.datasets import LazyRows
from fairfront.data.rows import Rows, as_features
from fairfront.errors import InputError, listing

LEAST_ROWS = 6
NO_HOLDOUT = object()
"""In place of a holdout, for a job that certifies nothing and can use all the validation rows."""


class Given(NamedTuple):
    """One set of rows as the user passed it."""

    X: Any
    y: pd.Series
    sensitive_features: Any
    weights: np.ndarray

    @classmethod
    def of(cls, role: str, parts: Any) -> "Given":
        if not isinstance(parts, tuple | list) or len(parts) not in (3, 4):
            raise InputError(f"{role} must be (X, y, sensitive_features), with sample_weight as an optional fourth.")
        X, y, groups, weights = (*parts, None)[:4]
        try:
            features = as_features(X)
            if isinstance(features, LazyRows):
                X = features
                y = features.labels() if y is None else y
                groups = features.groups() if groups is None else groups
            labels = as_column(y, "y")
            group_table(groups)
            rows = X if isinstance(X, pd.DataFrame | pd.Series) else range(features.shape[0])
            check_rows_match(X=rows, y=y, sensitive_features=raw_groups(groups), sample_weight=weights)
            return cls(features, labels, groups, as_weights(weights, len(labels)))
        except InputError as error:
            if role == "training":
                raise
            raise InputError(f"In the {role} rows: {error}") from error


@dataclass(frozen=True)
class Roles:
    training: Rows
    validation: Rows
    holdout: Rows
    index: pd.Index
    """The labels of the rows that the user passed as `X`."""
    off_limits: dict[Any, str]
    """The columns of `X` that nothing we fit may read, and why."""
    notes: list[str]

    @property
    def target(self) -> Binary:
        return self.training.target


def assign_roles(
    training: Any,
    validation: Any,
    holdout: Any,
    grouping: Grouping,
    pos_label: Any,
    seed: int,
    label_threshold: float | None = None,
) -> Roles:
    """Read every role's rows with one set of labels and groups, and split off the roles not given."""
    split_holdout = holdout is not NO_HOLDOUT
    holdout = holdout if split_holdout else None
    passed = {"training": training, "validation": validation, "holdout": holdout}
    given = {role: Given.of(role, parts) for role, parts in passed.items() if parts is not None}
    labels = pd.concat([pd.Series(part.y.unique()) for part in given.values()])
    target = read_target(labels, pos_label, label_threshold)
    codes = [target.encode(part.y, "y") for part in given.values()]
    usable = [(y >= 0) & (part.weights > 0) for y, part in zip(codes, given.values())]
    for role, count in zip(given, map(np.count_nonzero, usable)):
        if count < LEAST_ROWS:
            raise InputError(f"Too few labelled {role} rows: n_samples = {count}, and {LEAST_ROWS} are needed.")
    groups, notes = grouping.read(_all_groups(list(given.values())), np.concatenate(usable))
    limits.check_limit(len(groups.names), limits.FIT_GROUPS, "groups to fit", SMALL_GROUP_REMEDY)

    rows, start = {}, 0
    for (role, part), y, kept in zip(given.items(), codes, usable):
        everyone = Rows(part.X, y, groups.take(slice(start, start + len(y))), part.weights, np.arange(len(y)), target)
        rows[role], start = everyone.take(np.flatnonzero(kept)), start + len(y)
        if (y < 0).any():
            notes.append(f"{(y < 0).sum():,} {role} rows have no label and are left out.")
        _check_usable(role, rows[role])
        if role != "training" and (part.weights == 1).all() and (rows["training"].weights != 1).any():
            notes.append(
                f"The {role} rows have no weights, so their rates are unweighted. A fourth item gives weights."
            )
    screening.check_separate(rows)
    first = given["training"]
    off_limits = screening.off_limits(first.X, first.sensitive_features)
    notes += screening.leaks(rows["training"], off_limits)

    if validation is None and holdout is None:
        rows["training"], rows["validation"], rows["holdout"] = split(rows["training"], [0.6, 0.2, 0.2], seed)
    elif validation is None:
        rows["training"], rows["validation"] = split(rows["training"], [0.75, 0.25], seed)
    elif holdout is None:
        halves = split(rows["validation"], [0.5, 0.5], seed) if split_holdout else [rows["validation"]] * 2
        rows["validation"], rows["holdout"] = halves
    ungrouped = sum(part.groups.ungrouped() for part in rows.values())
    if ungrouped:
        notes.append(f"{ungrouped:,} rows belong to no group; they count for accuracy only.")
    index = next((v.index for v in training if isinstance(v, pd.DataFrame | pd.Series)), pd.RangeIndex(len(first.y)))
    return Roles(rows["training"], rows["validation"], rows["holdout"], index, off_limits, notes)


def split(rows: Rows, shares: list[float], seed: int) -> list[Rows]:
    """Split at random, stratified by label and group. Strata of one row are fine.

    Rows are shuffled within strata and dealt out in turn, so each part gets its share of each stratum.
    """
    shuffled = np.random.default_rng(seed).permutation(len(rows))
    stratum = rows.y.astype(np.intp) * len(rows.groups.members) + rows.groups.pattern
    stratum = stratum.astype(np.min_scalar_type(stratum.max()))  # small integers sort in linear time
    order = shuffled[np.argsort(stratum[shuffled], kind="stable")]
    turns = np.repeat(np.arange(len(shares)), np.round(np.array(shares) / min(shares)).astype(int))
    part = np.empty(len(rows), dtype=np.intp)
    part[order] = turns[np.arange(len(rows)) % len(turns)]
    return [rows.take(np.flatnonzero(part == place)) for place in range(len(shares))]


def _check_usable(role: str, rows: Rows) -> None:
    if role != "holdout" and rows.y.min() == rows.y.max():
        raise InputError(f"The {role} labels have one class only: {rows.target.classes[rows.y[0]]!r}.")
    present = [name for name, size in zip(rows.groups.names, rows.groups.sizes()) if size]
    if len(present) < 2:
        raise InputError(f"The {role} rows have {f'one group only, {present[0]!r}' if present else 'no groups'}.")


def _all_groups(given: list[Given]) -> Any:
    """Every role's group columns in one table, so that all roles get the same groups."""
    first, *others = (group_table(part.sensitive_features) for part in given)
    kind = given[0].sensitive_features
    if any(isinstance(part.sensitive_features, Memberships) != isinstance(kind, Memberships) for part in given):
        raise InputError("Pass Memberships for every set of rows, or for none.")
    tables = [first]
    for table in others:
        if set(table.columns) == set(first.columns):
            tables.append(table[first.columns])
        elif table.shape[1] == first.shape[1] and (
            first.shape[1] == 1 or any(isinstance(t.columns, pd.RangeIndex) for t in (first, table))
        ):
            tables.append(table.set_axis(first.columns, axis=1))
        else:
            raise InputError(f"The group columns differ between roles: {listing(first)} against {listing(table)}.")
    joined = pd.concat(tables, ignore_index=True)
    if isinstance(kind, Memberships):
        return Memberships(joined, kind.threshold, background=kind.background)
    return joined.astype(dict.fromkeys(first.select_dtypes("category").columns, "category"))
