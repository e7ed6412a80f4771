"""From a file of predictions to its audit."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from fairfront.auditing.periods import FREQUENCIES
from fairfront.auditing.predictions import AuditedRows, LabelOptions
from fairfront.auditing.request import AuditRequest
from fairfront.auditing.thresholds import ThresholdLike, threshold_name
from fairfront.cli.arguments import confidence_of, label_named, separated, tolerance_of
from fairfront.cli.asked import with_tolerance
from fairfront.cli.labelled_file import LabelledFile
from fairfront.cli.options import Columns, FileOptions, Wanted
from fairfront.cli.policy_options import settled
from fairfront.cli.streaming import Periods, PredictionFile
from fairfront.core.columns import distinct, spelling
from fairfront.core.constraints import Constraint
from fairfront.core.criteria import PARITY
from fairfront.core.findings import read_statements
from fairfront.core.target import Number
from fairfront.core.types import Label
from fairfront.data.schema import DATE, NUMBER
from fairfront.errors import InputError, check_between, listing
from fairfront.io.tables.refusals import option
from fairfront.io.tables.values import LABEL, PERIOD, Interpreter, holds_dates
from fairfront.results.audit import Audit
from fairfront.results.comparison import AuditComparison, at_each_threshold, compare


class ModelOutputs(NamedTuple):
    """The names of one model's columns."""

    prediction: str | None
    score: str | None


@dataclass(frozen=True)
class AuditOptions:
    """Those that only `fairfront audit` has."""

    models: list[ModelOutputs]
    thresholds: list[str]
    inclusive: bool
    by: str | None
    period: str | None
    positive_decision: list[str] | None = None
    counts: str | None = None


def audit_file(
    data: Path, names: Columns, wanted: Wanted, reading: FileOptions, options: AuditOptions
) -> Audit | AuditComparison:
    """The file is read once for each model and threshold."""
    wanted = settled(wanted, names.policy)
    options = settled(options, names.policy)
    thresholds = list(map(_threshold, options.thresholds))
    check_between("--min-ratio", wanted.min_ratio or 0, 0, 1, closed=True)
    if wanted.min_ratio is not None and wanted.favorable is None and not (names.constraints or names.policy):
        raise InputError("--min-ratio needs --favorable: the outcome that people want.")
    if not options.models and settled(names, names.policy).label is None:
        raise InputError("Name the decisions with --prediction, the scores with --score, or the labels with --label.")
    source = LabelledFile(data, names, reading, [options.counts, *(name for own in options.models for name in own)])
    source.refuse_offset("audit")
    periods = _periods(source, options.by, options.period) if options.by else None
    labels = LabelOptions(
        task=source.names.task,
        label_threshold=source.names.label_threshold,
        labels_alone=not options.models,
        inclusive=options.inclusive,
        stated=read_statements(separated(source.names.assume)),
    )

    models = [ModelOutputs(source.find(model.prediction), source.find(model.score)) for model in options.models]
    by_name = {str(model.prediction or model.score): model for model in models}
    if len(by_name) < len(models):
        raise InputError("Each --prediction, or each --score without one, must be another column.")
    if not models:
        models = [ModelOutputs(None, None)]
        if labels.task == Number.task:
            models, source.label = [ModelOutputs(source.label, None)], None

    def at(threshold: ThresholdLike | None) -> Audit | AuditComparison:
        def audit(model: ModelOutputs) -> Audit:
            return _audit(source, model, periods, wanted, replace(labels, threshold=threshold), options)

        return audit(models[0]) if len(models) == 1 else compare(audit, by_name)

    return at_each_threshold(at, thresholds) if len(thresholds) > 1 else at(next(iter(thresholds), None))


def _audit(
    source: LabelledFile,
    model: ModelOutputs,
    periods: Periods | None,
    wanted: Wanted,
    labels: LabelOptions,
    options: AuditOptions,
) -> Audit:
    """`labels` still lack the labels and decisions that options name, which are spelt as the file spells them."""
    counts = source.find(options.counts)
    if counts and counts in (*source.groups, source.weight, source.label, source.cluster, *model):
        raise InputError(f"The --counts column {counts!r} cannot have another role too.")
    other_roles = {*source.groups, source.weight, source.label, periods.column if periods else None}
    if set(model) & (other_roles - {None}):
        raise InputError(
            "The --prediction and --score columns cannot also be the label, a group, the period or the weight. "
            "To audit decisions without true labels, leave --label out."
        )
    if labels.task == "regression":
        if (model.prediction and model.score) or labels.threshold is not None:
            raise InputError("A regression has one column of numbers, --prediction, and no --score or --threshold.")
        model = ModelOutputs(None, model.prediction or model.score)
    elif model.prediction:
        labels.refuse_cut("the decisions are given")

    def constraints(default: str) -> list[Constraint]:
        asked = source.asked.constraints(PARITY if wanted.has_only_ratio else default, wanted)
        return with_tolerance(asked, tolerance_of(wanted, wanted.favorable))

    reader = _interpreter(source, model, periods)
    if counts:
        reader.kinds[counts] = NUMBER
    needs_cutoffs = AuditRequest(constraints, labels).needs_cutoffs
    rows = PredictionFile(source, reader, *model, counts, periods, labels, needs_cutoffs).rows()

    labels = replace(labels, positive_decisions=decisions_named(options.positive_decision, rows.predicted))
    shown = _labels_shown(rows)
    _check_positive_is_label(source, rows, shown)
    labels = replace(labels, pos_label=source.pos_label(shown), favorable=source.label_named(wanted.favorable, shown))
    audit = Audit.of(AuditRequest(constraints, labels, source.grouping, confidence_of(wanted)).measure(rows))

    notes = [*audit.notes, *source.file.notes, *reader.notes()]
    if isinstance(labels.positive_decisions, list) and rows.predicted is not None:
        negative = [each for each in distinct(rows.predicted)[1] if each not in labels.positive_decisions]
        if len(negative) > 1:
            notes.append(f"The decisions {listing(negative)} all count as negative.")
    if periods and periods.period:
        notes.append(f"The periods are the {periods.period}s of {periods.column!r}.")
    return replace(audit, notes=notes + source.notes_on_policy(wanted))


def _interpreter(source: LabelledFile, model: ModelOutputs, periods: Periods | None) -> Interpreter:
    reader = source.interpreter()
    if model.prediction:
        reader.kinds[model.prediction] = LABEL
        if source.label:
            reader.spellings[model.prediction] = reader.spellings[source.label]
    if model.score:
        reader.kinds[model.score] = NUMBER
    if periods and periods.period:
        if periods.column in (*source.groups, source.label, source.weight, source.cluster):
            raise InputError(f"The dates in {periods.column!r} cannot also be the label, a group or the weight.")
        reader.kinds[periods.column] = DATE
    elif periods:
        reader.kinds.setdefault(periods.column, PERIOD)
    return reader


def decisions_named(texts: list[str] | None, predicted: pd.Series | None) -> list[Label] | None:
    """The positive decisions, as the file spells them. A policy's do not apply to an audit of scores."""
    if not texts or predicted is None:
        return None
    _, decisions = distinct(predicted)
    named = [label_named(text, decisions) for text in texts]
    return [label if label in decisions else label_named(str(label).lstrip("0") or "0", decisions) for label in named]


def _check_positive_is_label(source: LabelledFile, rows: AuditedRows, labels: pd.Series) -> None:
    if rows.predicted is None or not source.names.positive:
        return
    only_decisions = set(map(spelling, distinct(rows.predicted)[1])) - set(map(spelling, source.classes(labels)))
    if misplaced := [text for text in source.names.positive if spelling(text) in only_decisions]:
        typed = " ".join(option("positive-decision", text) for text in misplaced)
        raise InputError(f"--positive takes labels, and no label is {listing(misplaced)}. For decisions, pass {typed}.")


def _labels_shown(rows: AuditedRows) -> pd.Series:
    """Where the true labels do not show both classes, the decisions do."""
    columns = [column for column in (rows.truth, rows.predicted) if column is not None]
    if not columns:
        return pd.Series([0, 1])
    if columns[0].nunique() > 1:
        return columns[0]
    return pd.concat(column.astype(object) for column in columns)


def _threshold(text: str) -> ThresholdLike:
    try:
        return float(text)
    except ValueError:
        return threshold_name(text)


def _periods(source: LabelledFile, by: str, period: str | None) -> Periods:
    """`by` is a column; or, if the file has none of that name, a period of its only column of dates."""
    file = source.file
    if period or by not in FREQUENCIES or by in map(spelling, file.names):
        return Periods(file.find(by), period)
    stated = [name for name, kind in source.interpreter().kinds.items() if kind == DATE]
    first_rows = next(file.chunks(file.names))
    dated = [name for name, column in first_rows.items() if name in stated or holds_dates(column)]
    if len(dated) != 1:
        found = f"and {listing(dated)} all hold dates" if dated else "nor one that clearly holds dates"
        example = shlex.quote(dated[0]) if dated else "COLUMN"
        raise InputError(f"{file.path} has no column {by!r}, {found}. Name one: --by {example} --period {by}")
    return Periods(dated[0], by)
