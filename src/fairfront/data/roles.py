"""The three roles of rows: training fits, validation steers, holdout only certifies and reports."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum

import numpy as np
import pandas as pd

from fairfront import limits
from fairfront.core.attributes import stacked
from fairfront.core.class_labels import ONE_LABEL, NamesByColumn, agreed_in_roles, as_codes, notes_on_codes
from fairfront.core.columns import cluster_codes, plain
from fairfront.core.constraints import ConstraintsLike, as_constraints
from fairfront.core.costs import Costs
from fairfront.core.findings import Finding, Statement, Statements, settle
from fairfront.core.grouping import SMALL_GROUP_REMEDY, Grouping, shares_of_persons
from fairfront.core.joint_groups import JointGroups
from fairfront.core.labels import PositiveLabel, check_one_spelling, label_name, meant_as_codes, read_target
from fairfront.core.policy import Comparison, read_policy, strata_only
from fairfront.core.target import Target
from fairfront.core.types import ColumnName, Json, Label
from fairfront.data.checks.inspection import Answers, inspect_rows
from fairfront.data.given import CheckedRows, RowsLike, check_form, check_offsets, check_one_population, checked
from fairfront.data.heavy_weights import Tail, lacking_weight, tails_of
from fairfront.data.rows import CodedRows
from fairfront.data.splitting import split
from fairfront.errors import InputError, listing

LEAST_ROWS = 6
WANTED_HOLDOUT = 5_000
"""These rows bound the gap between two groups to about 0.02, which leaves room in a tolerance of 0.05."""
LEAST_TO_CERTIFY = 400
"""Half of fewer rows bounds no gap to under 0.12, so they are better spent on the fit."""


class NoHoldout(Enum):
    """In place of a holdout, for a job that certifies nothing and can use all the validation rows."""

    NO_HOLDOUT = 0


NO_HOLDOUT = NoHoldout.NO_HOLDOUT


@dataclass(frozen=True)
class Roles:
    training: CodedRows
    validation: CodedRows
    holdout: CodedRows
    comparisons: list[Comparison]
    index: pd.Index
    """The labels of the rows that the user passed as `X`."""
    given_rows: dict[str, int]
    """How many rows the user passed for each role."""
    off_limits: dict[ColumnName, str]
    """The columns of `X` that nothing we fit may read, and why."""
    kept: dict[ColumnName, str]
    """The columns that would be off limits if the user did not keep them, and why."""
    findings: list[Finding]
    notes: list[str]
    """The findings' texts are among them."""
    label: str | None
    """The name of the labels' column."""
    sources: list[ColumnName]
    """The columns that the groups' probabilities were made from."""
    stated: Statements
    assumed: Statements
    """What the user stated, and what else a certificate rests on that the rows cannot show."""
    grouping: Json
    """How the groups were formed, and whether the rows that certify were `weighted`, `clustered` as the user
    stated, or clustered by a `cluster_column` that was found. Under `columns`, those that the user named in `keep`,
    `drop` and `texts`."""
    tails: list[Tail]
    """The weights of the rows that fit and steer."""
    class_names: NamesByColumn
    """What labels that are codes stand for, if a `ClassLabel` or the model says."""
    pool: CodedRows | None = None
    """The training and validation rows together, if they were split here and each can both fit and steer."""

    @property
    def target(self) -> Target:
        return self.training.target

    def with_costs(self, costs: Costs | None) -> "Roles":
        """With each row's own costs of errors, if it has any."""
        if costs is None or not costs.are_by_row:
            return self
        each = {"training": self.training, "validation": self.validation, "holdout": self.holdout, "pool": self.pool}
        priced = {role: replace(rows, error_costs=costs.of_rows(rows.X)) for role, rows in each.items() if rows}
        return replace(self, **priced)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Reading:
    """The user's options for reading labels, groups and columns."""

    constraints: ConstraintsLike | None
    grouping: Grouping
    pos_label: PositiveLabel | None = None
    label_threshold: float | None = None
    task: str | None = None
    favorable: Label | None = None
    keep: Collection[ColumnName] = ()
    drop: Collection[ColumnName] = ()
    texts: Collection[ColumnName] = ()
    stated: Statements = frozenset()
    rows_of_frames: Mapping[str, int] = field(default_factory=dict)
    """For each role that was sampled from a frame, how many rows it stands for."""
    thinning: float = 1.0
    """The most rows of a model's own training that one sampled row stands for."""
    class_names: NamesByColumn = field(default_factory=dict)
    """What the labels stand for, where they are a `ClassLabel`'s codes."""

    def of_labels(self, rows: Mapping[str, RowsLike]) -> "Reading":
        """With what each role's `ClassLabel` columns say."""
        labels = {role: check_form(role, own).y for role, own in rows.items()}
        names = agreed_in_roles(labels) or self.class_names
        pos_label, task, favorable = meant_as_codes(
            names.get(ONE_LABEL, []), self.pos_label, self.label_threshold, self.task, self.favorable
        )
        return replace(self, class_names=names, pos_label=pos_label, task=task, favorable=favorable)


def assign_roles(
    training: RowsLike | None,
    validation: RowsLike | None,
    holdout: RowsLike | NoHoldout | None,
    reading: Reading,
    seed: int,
    own_model: bool = False,
) -> Roles:
    """Read every role's rows with one set of labels and groups, and split off the roles that were not given.

    Without `training`, nothing is fitted, and the validation rows show how a model reads its features.
    """
    certifies = holdout is not NO_HOLDOUT
    given = {} if training is None else {"training": checked("training", training)}
    if validation is not None:
        given["validation"] = checked("validation", validation)
    if holdout is not None and holdout is not NO_HOLDOUT:
        given["holdout"] = checked("holdout", holdout)
    if certifies:
        check_one_population(given)
    return _roles(given, reading, seed, own_model, certifies, parts=training or ())


def holdout_role(rows: CheckedRows, reading: Reading, target: Target, tails: list[Tail]) -> Roles:
    """Read new rows for models that have their `target` already. Every role is then these rows."""
    roles = _roles({"holdout": rows}, reading, seed=0, own_model=True, certifies=True, target=target)
    return replace(roles, holdout=_with_heavy_rows(roles.holdout, tails), tails=tails)


def _roles(
    given: Mapping[str, CheckedRows],
    reading: Reading,
    seed: int,
    own_model: bool,
    certifies: bool,
    parts: RowsLike = (),
    target: Target | None = None,
) -> Roles:
    """`parts` are the training rows as the user passed them."""
    first, *_ = given.values()
    *_, last = given.values()
    check_offsets(given, reading.stated)
    _check_statements_apply(given, reading.stated)

    rows, comparisons, notes = coded_roles(given, reading, target)
    notes += notes_on_codes(reading.class_names.get(ONE_LABEL, []))
    not_protected = strata_only([comparison.constraint for comparison in comparisons])
    rules = reading.grouping.rules(first.attributes)
    protected = {name: own for name, own in rules.items() if name not in not_protected}
    answers = Answers(reading.keep, reading.drop, reading.stated, reading.texts)
    inspection = inspect_rows(rows, given, protected, answers, own_model, certifies, reading.thinning)
    notes += settle(inspection.findings)
    rows, columns = inspection.rows, inspection.columns
    pool = _split_off(rows, certifies, seed)

    fitting = replace(rows["training"].labelled(), lacking=None)
    steering = replace(rows["validation"].without_copies(), lacking=None)
    judging = rows["holdout"].without_copies()
    _check_holdout_labels(judging, comparisons)
    fits = "training" in given
    if fits and fitting.clusters is not None:  # whole clusters may leave it with one label or one group
        _check_usable("training", fitting)
    if fits and (unlabelled := len(rows["training"]) - len(fitting)):
        notes.append(f"{unlabelled:,} training rows have no label and are left out.")
    used = [fitting] if fits else []
    used += [steering] if list(given) != ["holdout"] else []
    notes += _notes_on_gaps([*used, judging] if certifies else used)

    indexes = [part.index for part in parts if isinstance(part, pd.DataFrame | pd.Series)]
    stated = reading.stated
    if any(part.clusters is False for part in given.values()):
        stated |= {Statement.INDEPENDENT_ROWS}
    tails = tails_of([rows["training"], steering]) if used else []
    named = {"keep": reading.keep, "drop": reading.drop, "texts": reading.texts}
    return Roles(
        training=fitting,
        validation=steering,
        holdout=_with_heavy_rows(judging, tails),
        comparisons=comparisons,
        index=indexes[0] if indexes else pd.RangeIndex(len(first.y)),
        given_rows={role: len(part.y) for role, part in given.items()} | dict(reading.rows_of_frames),
        off_limits=dict(columns.withheld),
        kept=dict(columns.kept),
        findings=inspection.findings,
        notes=notes,
        label=label_name(first.y),
        sources=inspection.sources,
        stated=stated,
        assumed=_unchecked(judging, comparisons, own_model) - stated,
        grouping=reading.grouping.record()
        | {"weighted": bool(np.ptp(last.weights)), "clustered": last.cluster_ids is not None}
        | {"cluster_column": None if inspection.cluster_column is None else plain(inspection.cluster_column)}
        | {"columns": {option: list(map(plain, names)) for option, names in named.items()}},
        tails=tails,
        class_names=reading.class_names,
        pool=pool,
    )


def _check_statements_apply(given: Mapping[str, CheckedRows], stated: Statements) -> None:
    """A statement that the call contradicts would be recorded, and not be true of the certificate."""
    if Statement.REPEATS_ARE_COPIES in stated and any(part.clusters is False for part in given.values()):
        raise InputError(
            "Rows cannot be both independent and copies. Leave out clusters=False (--independent) or "
            "repeats_are_copies."
        )
    if len(given) == 1 and "holdout" not in given:
        refuse_split_by_time(stated)


def refuse_split_by_time(stated: Statements) -> None:
    """For rows that all come from one table."""
    if Statement.SPLIT_BY_TIME in stated:
        raise InputError(
            "You stated split_by_time, but these rows would be split at random. Pass the later rows as holdout= "
            "(--holdout), or leave the statement out."
        )


def _check_holdout_labels(holdout: CodedRows, comparisons: Sequence[Comparison]) -> None:
    if holdout.has_label.any():
        return
    for comparison in comparisons:
        if comparison.constraint.needs_labels:
            raise InputError(
                f"{comparison.constraint.criterion} needs labels, and the holdout rows have none. Give them labels, or "
                f'use constraints="{holdout.target.criterion_without_labels}".'
            )


def _with_heavy_rows(holdout: CodedRows, tails: Sequence[Tail]) -> CodedRows:
    """The holdout, with room in its bounds for the rare heavy rows that it may lack."""
    heavy = lacking_weight(holdout, tails)
    if heavy is None:
        return holdout
    return replace(holdout, lacking=heavy if holdout.lacking is None else holdout.lacking + heavy)


def _unchecked(holdout: CodedRows, comparisons: Sequence[Comparison], own_model: bool) -> Statements:
    """What a certificate on these rows rests on. A check can raise a doubt about these, and none can prove one."""
    needs_labels = any(comparison.constraint.needs_labels for comparison in comparisons)
    applies = {
        Statement.INDEPENDENT_ROWS: True,
        Statement.UNSEEN_HOLDOUT: own_model,
        Statement.BRACKETED_GAP: any(comparison.partition.estimated for comparison in comparisons),
        Statement.LABELS_MISSING_AT_RANDOM: needs_labels and not holdout.has_label.all(),
    }
    return frozenset(statement for statement, is_needed in applies.items() if is_needed)


def _split_off(rows: dict[str, CodedRows], certifies: bool, seed: int) -> CodedRows | None:
    """Add the roles that `rows` lacks, and return `Roles.pool`."""
    if list(rows) == ["holdout"]:
        rows["validation"] = rows["holdout"]
    if "validation" in rows:
        if not certifies:
            rows["holdout"] = rows["validation"]
        elif "holdout" not in rows:
            rows["validation"], rows["holdout"] = split(rows["validation"], [0.5, 0.5], seed)
        rows.setdefault("training", rows["validation"])
        return None
    if "holdout" not in rows:
        parts = _parts(len(rows["training"].without_copies()))
        rows["training"], rows["holdout"] = split(rows["training"], [parts - 1, 1], seed)
    both = rows["training"]
    rows["training"], rows["validation"] = split(both, [3, 1], seed)
    return replace(both, lacking=None) if both.is_copy is None and both.has_label.all() else None


def _parts(rows: int) -> int:
    """The holdout is one of this many parts: a fifth, and up to half of a table that is small but not hopeless."""
    return 5 if rows < LEAST_TO_CERTIFY else int(np.clip(round(rows / WANTED_HOLDOUT), 2, 5))


def _notes_on_gaps(used: Sequence[CodedRows]) -> list[str]:
    notes = []
    if unlabelled := sum(np.count_nonzero(~rows.has_label) for rows in used):
        notes.append(f"{unlabelled:,} validation and holdout rows have no label; they count where none is needed.")
    if ungrouped := sum(rows.groups.ungrouped() for rows in used):
        notes.append(f"{ungrouped:,} rows belong to no group that is compared; they count for accuracy only.")
    return notes


def _check_one_spelling(given: Mapping[str, CheckedRows]) -> None:
    """Codes in one role and names in another would be read as separate classes."""
    (first, own), *others = given.items()
    for role, part in others:
        check_one_spelling({f"{first} labels": own.y, f"{role} labels": part.y})


def coded_roles(
    given: Mapping[str, CheckedRows], reading: Reading, target: Target | None
) -> tuple[dict[str, CodedRows], list[Comparison], list[str]]:
    """Each role's rows that have weight, the comparisons, and notes on the groups."""
    names = reading.class_names.get(ONE_LABEL, [])
    given = {role: replace(part, y=as_codes(part.y, names)) for role, part in given.items()}
    if target is None:
        _check_one_spelling(given)
        labels = pd.concat([pd.Series(part.y.unique()) for part in given.values() if part.y.count()] or [pd.Series()])
        target = read_target(labels, reading.pos_label, reading.label_threshold, reading.task)
    constraints = as_constraints(reading.constraints, target.default_criterion)
    for constraint in constraints:
        constraint.check(target, reading.favorable)
    if target.outputs > 1 and any(part.offset is not None for part in given.values()):
        raise InputError("offset= is one number a row, so it is for a regression or a binary label. Leave it out.")
    codes = {role: target.encode(part.y, "y") for role, part in given.items()}
    for role, part in given.items():
        usable = (part.weights > 0) & (target.is_labelled(codes[role]) | (role == "holdout"))
        if usable.sum() < LEAST_ROWS:
            raise InputError(f"Too few labelled {role} rows: n_samples = {usable.sum()}, and {LEAST_ROWS} are needed.")

    attributes = stacked([part.attributes for part in given.values()])
    has_weight = np.concatenate([part.weights for part in given.values()]) > 0
    favorable = None if reading.favorable is None else plain(reading.favorable)
    grouping = reading.grouping.under(reading.stated)
    policy = read_policy(
        constraints, attributes, grouping, has_weight, shares_of_persons(has_weight, _all_clusters(given)), favorable
    )
    groups = JointGroups.of([each.without_left_out() for each in policy.groups])  # a saved front must not name them
    comparisons = [replace(each, partition=groups.parts[each.part].partition) for each in policy.comparisons]
    limits.check_limit(len(groups.names), limits.FIT_GROUPS, "groups to fit", SMALL_GROUP_REMEDY)

    rows, start = {}, 0
    for role, part in given.items():
        size = len(part.y)
        own_groups = groups.take(slice(start, start + size))
        every_row = CodedRows(
            part.X, codes[role], own_groups, part.weights, np.arange(size), target, offset=part.offset
        )
        rows[role] = every_row.take(np.flatnonzero(part.weights))
        _check_usable(role, rows[role])
        start += size
    _check_same_groups(rows)
    return rows, comparisons, policy.notes


def _check_same_groups(rows: Mapping[str, CodedRows]) -> None:
    """Roles that have no group in common must spell them differently."""
    (first_role, first), *others = rows.items()
    for role, other in others:
        for ours, theirs in zip(first.groups.parts, other.groups.parts):
            own, their = (
                [key.name for key, size in zip(each.partition.groups, each.sizes()) if size] for each in (ours, theirs)
            )
            if ours.partition.within is None and not set(own) & set(their):
                raise InputError(
                    f"The {first_role} rows have the groups {listing(own)}, and the {role} rows have {listing(their)}. "
                    "Name the groups alike in both."
                )


def _all_clusters(given: Mapping[str, CheckedRows]) -> np.ndarray | None:
    """The codes of the clusters that were stated, over every role's rows."""
    ids = [pd.Series(np.nan, part.y.index) if part.cluster_ids is None else part.cluster_ids for part in given.values()]
    return cluster_codes(pd.concat(ids)) if any(column.count() for column in ids) else None


def _check_usable(role: str, rows: CodedRows) -> None:
    target, known = rows.target, rows.y[rows.has_label]
    if np.isinf(known).any():
        raise InputError(f"The {role} labels hold infinite values.")
    if role != "holdout" and known.min() == known.max():
        only = plain(target.decode(known[:1])[0])
        raise InputError(f"The {role} labels have one {'class' if target.has_decisions else 'value'} only: {only!r}.")
    absent = [label for code, label in enumerate(target.classes) if role == "training" and code not in known]
    if absent:
        raise InputError(
            f"No training row has the label {listing(absent)}. Merge it with another, or leave its rows out."
        )
    for groups in rows.groups.parts:
        present = [group.name for group, size in zip(groups.partition.groups, groups.sizes()) if size]
        if len(present) < 2:
            found = f"one group only, {present[0]!r}" if present else "no groups"
            raise InputError(f"The {role} rows have {found}. Give each role some rows of each group.")
