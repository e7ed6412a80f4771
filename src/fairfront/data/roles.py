"""The three roles of rows: training fits, validation steers, holdout only certifies and reports."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from fairfront import limits
from fairfront.core.columns import cluster_codes, plain
from fairfront.core.constraints import Comparison, as_constraints
from fairfront.core.group_columns import GroupColumns
from fairfront.core.groups import SMALL_GROUP_REMEDY, Grouping, group_table
from fairfront.core.labels import label_name, read_target
from fairfront.core.policy import groups_of, joined, legitimate_columns, read_policy
from fairfront.core.target import Number, Target
from fairfront.data import given, screening
from fairfront.data.copies import joint
from fairfront.data.heavy_weights import lacking_weight
from fairfront.data.rows import CodedRows
from fairfront.data.separation import separate, split
from fairfront.errors import InputError, listing

LEAST_ROWS = 6
WANTED_HOLDOUT = 5_000
"""These rows bound the gap between two groups to about 0.02, which leaves room in a tolerance of 0.05."""
LEAST_TO_CERTIFY = 400
"""Half of fewer rows bounds no gap to under 0.12, so they are better spent on the fit."""
NO_HOLDOUT = object()
"""In place of a holdout, for a job that certifies nothing and can use all the validation rows."""


@dataclass(frozen=True)
class Roles:
    training: CodedRows
    validation: CodedRows
    holdout: CodedRows
    comparisons: list[Comparison]
    """The rows' groups are those of all of them, side by side."""
    index: pd.Index
    """The labels of the rows that the user passed as `X`."""
    given_rows: dict[str, int]
    """How many rows the user passed for each role."""
    off_limits: dict[Any, str]
    """The columns of `X` that nothing we fit may read, and why."""
    kept: dict[Any, str]
    """The columns that would be off limits if the user did not keep them, and why."""
    notes: list[str]
    label: str | None
    """The name of the labels' column."""
    pool: CodedRows | None = None
    """The training and validation rows together, if they were split here and each can both fit and steer."""

    @property
    def target(self) -> Target:
        return self.training.target


@dataclass(frozen=True)
class Reading:
    """The user's options for reading labels, groups and columns."""

    constraints: Any
    grouping: Grouping
    pos_label: Any = None
    label_threshold: float | None = None
    task: str | None = None
    favorable: Any = None
    keep: Collection[Any] = ()
    drop: Collection[Any] = ()


def assign_roles(
    training: Any, validation: Any, holdout: Any, reading: Reading, seed: int, own_model: bool = False
) -> Roles:
    """Read every role's rows with one set of labels and groups, and split off the roles not given."""
    certifies = holdout is not NO_HOLDOUT
    passed = {"training": training, "validation": validation, "holdout": holdout if certifies else None}
    parts = {role: given.checked(role, part) for role, part in passed.items() if part is not None}
    if certifies:
        given.check_one_population(parts)
    rows, comparisons, notes = _coded(parts, reading)
    columns = _screened(rows["training"], parts["training"], reading, comparisons, own_model)
    stated = {role: part.clusters if certifies else False for role, part in parts.items()}
    rows, on_clusters = separate(rows, stated, columns)
    notes += columns.notes + on_clusters + screening.leaks(rows["training"], columns.withheld)

    pool = None
    if validation is None:
        if holdout is None:
            rows["training"], rows["holdout"] = split(rows["training"], [_parts(len(rows["training"])) - 1, 1], seed)
        if rows["training"].is_copy is None and rows["training"].has_label.all():
            pool = rows["training"]
        rows["training"], rows["validation"] = split(rows["training"], [3, 1], seed)
    elif "holdout" not in rows:
        halves = split(rows["validation"], [0.5, 0.5], seed) if certifies else [rows["validation"]] * 2
        rows["validation"], rows["holdout"] = halves
    if unlabelled := np.count_nonzero(~rows["training"].has_label):
        notes.append(f"{unlabelled:,} training rows have no label and are left out.")
    fitting = rows["training"].labelled()
    steering, judging = rows["validation"].without_copies(), rows["holdout"].without_copies()
    if fitting.clusters is not None:  # whole clusters may leave it with one label or one group
        _check_usable("training", fitting, comparisons)
    used = (fitting, steering, judging) if certifies else (fitting, steering)
    if judged := sum(np.count_nonzero(~part.has_label) for part in used):
        notes.append(f"{judged:,} validation and holdout rows have no label; they count in the selection rate.")
    if ungrouped := sum(part.groups.ungrouped() for part in used):
        notes.append(f"{ungrouped:,} rows belong to no group; they count for accuracy only.")
    judging = replace(judging, lacking=lacking_weight(judging, [rows["training"], steering]))
    sizes = {role: len(part.y) for role, part in parts.items()}
    indexes = (v.index for v in training if isinstance(v, pd.DataFrame | pd.Series))
    index = next(indexes, pd.RangeIndex(sizes["training"]))
    label = label_name(parts["training"].y)
    return Roles(
        fitting, steering, judging, comparisons, index, sizes, columns.withheld, columns.kept, notes, label, pool
    )


def _parts(rows: int) -> int:
    """The holdout is one of this many parts: a fifth, and up to half of a table that is small but not hopeless."""
    return 5 if rows < LEAST_TO_CERTIFY else int(np.clip(round(rows / WANTED_HOLDOUT), 2, 5))


def _coded(parts: dict[str, given.Rows], reading: Reading) -> tuple[dict[str, CodedRows], list[Comparison], list[str]]:
    """Each role's rows that have weight, and notes on the groups."""
    labels = pd.concat([pd.Series(part.y.unique()) for part in parts.values() if part.y.count()] or [pd.Series()])
    target = read_target(labels, reading.pos_label, reading.label_threshold, reading.task)
    constraints = as_constraints(
        reading.constraints, "score_parity" if isinstance(target, Number) else "equalized_odds"
    )
    for constraint in constraints:
        constraint.check(target, reading.favorable)
    codes = [target.encode(part.y, "y") for part in parts.values()]
    weights = [np.ones(len(part.y)) if part.sample_weight is None else part.sample_weight for part in parts.values()]
    for role, y, weight in zip(parts, codes, weights):
        if (count := np.count_nonzero((weight > 0) & (target.is_labelled(y) | (role == "holdout")))) < LEAST_ROWS:
            raise InputError(f"Too few labelled {role} rows: n_samples = {count}, and {LEAST_ROWS} are needed.")
    ids = [p.clusters if isinstance(p.clusters, pd.Series) else pd.Series(np.nan, p.y.index) for p in parts.values()]
    clusters = cluster_codes(pd.concat(ids)) if any(map(pd.Series.count, ids)) else None
    columns, present = _all_groups(list(parts.values())), np.concatenate(weights) > 0
    each, comparisons, notes = read_policy(constraints, reading.grouping, columns, present, clusters, reading.favorable)
    groups = joined(each, comparisons)
    limits.check_limit(len(groups.names), limits.FIT_GROUPS, "groups to fit", SMALL_GROUP_REMEDY)
    rows, start = {}, 0
    for (role, part), y, weight in zip(parts.items(), codes, weights):
        everyone = CodedRows(part.X, y, groups.take(slice(start, start + len(y))), weight, np.arange(len(y)), target)
        rows[role], start = everyone.take(np.flatnonzero(weight)), start + len(y)
        _check_usable(role, rows[role], comparisons)
    return rows, comparisons, notes


def _screened(
    rows: CodedRows, part: given.Rows, reading: Reading, comparisons: Sequence[Comparison], own_model: bool
) -> screening.Screening:
    protected, grouping = part.sensitive_features, reading.grouping
    if legitimate := legitimate_columns([comparison.constraint for comparison in comparisons]):
        table = group_table(protected)
        protected = table.drop(columns=legitimate)
        grouping = grouping.of_columns(table, list(protected))
    attributes, binned = ([c[rows.position] for c in codes] for codes in grouping.attributes(protected))
    if len(attributes) != 1:  # their intersections come first
        both = reduce(joint, attributes, np.zeros(len(rows), dtype=np.intp))
        attributes.insert(0, np.where(np.min([both, *attributes], axis=0) < 0, -1, both))
    named = [name for name in group_table(protected).columns if isinstance(name, str)]
    clusters = cluster_codes(part.clusters)[rows.position] if isinstance(part.clusters, pd.Series) else None
    return screening.screen(
        rows.X, rows.levels, attributes, named, reading.keep, reading.drop, own_model, binned, clusters
    )


def _check_usable(role: str, rows: CodedRows, comparisons: Sequence[Comparison]) -> None:
    known = rows.y[rows.has_label]
    if isinstance(rows.target, Number) and np.isinf(known).any():
        raise InputError(f"The {role} labels hold infinite values.")
    if role != "holdout" and known.min() == known.max():
        only = plain(rows.target.decode(known[:1])[0])
        raise InputError(
            f"The {role} labels have one {'value' if isinstance(rows.target, Number) else 'class'} only: {only!r}."
        )
    if role == "training" and (absent := [c for k, c in enumerate(rows.target.classes) if k not in known]):
        raise InputError(
            f"No training row has the label {listing(absent)}. Merge it with another, or leave its rows out."
        )
    for comparison in comparisons:
        groups = groups_of(comparison, rows.groups)
        present = [name for name, size in zip(groups.names, groups.sizes()) if size]
        if len(present) < 2:
            raise InputError(f"The {role} rows have {f'one group only, {present[0]!r}' if present else 'no groups'}.")


def _all_groups(parts: list[given.Rows]) -> Any:
    """Every role's group columns in one table, so that all roles get the same groups."""
    first, *others = (group_table(part.sensitive_features) for part in parts)
    kind = parts[0].sensitive_features
    kinds = {type(own) if isinstance(own := part.sensitive_features, GroupColumns) else None for part in parts}
    if len(kinds) > 1:
        raise InputError(f"Pass {max(kind.__name__ for kind in kinds if kind)} for every set of rows, or for none.")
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
    whole = pd.concat(tables, ignore_index=True)
    if isinstance(kind, GroupColumns):
        return kind.with_table(whole)
    return whole.astype(dict.fromkeys(first.select_dtypes("category").columns, "category"))
