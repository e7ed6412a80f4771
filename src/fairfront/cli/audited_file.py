"""From a file of predictions to its audit."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from fairfront import limits
from fairfront.auditing.audit import Audit
from fairfront.auditing.request import Request
from fairfront.auditing.several_models import AuditComparison, compare
from fairfront.cli.arguments import confidence_of
from fairfront.cli.inputs import LabelledFile
from fairfront.cli.options import Columns, Reading, Wanted
from fairfront.cli.periods import Periods
from fairfront.cli.policy import settled, with_tolerance
from fairfront.cli.streamed_sums import PERIOD, SUMS, Summing
from fairfront.core.columns import cluster_codes
from fairfront.core.constraints import Constraint
from fairfront.core.groups import Grouping
from fairfront.core.moments import Mass
from fairfront.data.schema import DATE, NUMBER
from fairfront.errors import InputError, check_between
from fairfront.io.tables.values import GROUP, LABEL


def audit_file(
    data: Path,
    names: Columns,
    wanted: Wanted,
    reading: Reading,
    models: list[tuple[str | None, str | None]],
    threshold: str | None,
    inclusive: bool,
    by: str | None,
    period: str | None,
) -> Audit | AuditComparison:
    """`models` are each one's columns of decisions and scores. The file is read once for each."""
    wanted, cut = settled(wanted, names.policy), _cut(threshold)
    check_between("--min-ratio", wanted.min_ratio or 0, 0, 1, closed=True)
    if wanted.min_ratio is not None and wanted.favorable is None:
        raise InputError("--min-ratio needs --favorable: the outcome that people want.")
    source = LabelledFile(data, names, reading, [column for model in models for column in model])
    audit = partial(_audit, source, wanted, cut, inclusive, Periods.named(source, by, period) if by else None)
    if len(models) == 1:
        return audit(*models[0])
    named = {source.file.find(model[0] or model[1] or ""): model for model in models}
    if len(named) < len(models):
        raise InputError("Each --prediction, or each --score without one, must be another column.")
    return compare(audit, named)


def _audit(
    source: LabelledFile,
    wanted: Wanted,
    cut: float | str | None,
    inclusive: bool,
    periods: Periods | None,
    prediction: str | None,
    score: str | None,
) -> Audit:
    names = source.names
    prediction, score = (source.file.find(name) if name else None for name in (prediction, score))
    if {prediction, score} & {*source.groups, source.weight, source.label, periods and periods.column} - {None}:
        raise InputError(
            "The --prediction and --score columns cannot also be the label, a group, the period or the weight. "
            "To audit decisions without true labels, leave --label out."
        )
    if names.task == "regression":
        if (prediction and score) or cut is not None:
            raise InputError("A regression has one column of numbers, --prediction, and no --score or --threshold.")
        prediction, score = None, prediction or score
    reader = source.interpreter()
    reader.kinds |= {name: kind for name, kind in ((prediction, LABEL), (score, NUMBER)) if name}
    reader.spellings[prediction or source.label] = reader.spellings[source.label]
    if periods and periods.period:
        if periods.column in (*source.groups, source.label, source.weight, source.cluster):
            raise InputError(f"The dates in {periods.column!r} cannot also be the label, a group or the weight.")
        reader.kinds[periods.column] = DATE
    elif periods:
        reader.kinds.setdefault(periods.column, GROUP)
    table = Summing(source, reader, prediction, score, cut, periods).table()
    if periods:
        remedy = f"If {periods.column!r} holds dates, cut them with --period month, quarter or year."
        limits.check_limit(table[PERIOD].nunique(), limits.PERIODS, "periods", remedy)

    def constraints(default: str) -> list[Constraint]:
        return with_tolerance(source.asked.constraints(default), wanted.max_gap, wanted.min_ratio)

    truth, decisions = (table[name] if name else None for name in (source.label, prediction))
    # Where the true labels do not show both classes, the decisions do.
    shown = [column for column in (truth, decisions) if column is not None] or [pd.Series([0, 1])]
    labels = shown[0] if shown[0].nunique() > 1 else pd.concat(column.astype(object) for column in shown)
    request = Request(
        constraints=constraints,
        pos_label=source.pos_label(labels),
        favorable=source.label_named(wanted.favorable, labels),
        threshold=cut,
        inclusive=inclusive,
        label_threshold=names.label_threshold,
        confidence=confidence_of(wanted) or 0.95,
        grouping=Grouping(**source.grouping()),
        task=names.task,
    )
    mass = Mass(*(table[column].to_numpy() for column in SUMS))
    mass = replace(mass, clusters=cluster_codes(table[source.cluster]) if source.cluster else None)
    scores = table[[score]] if score else None
    result = request.audit(truth, decisions, scores, source.sensitive_features(table), mass, table.get(PERIOD))
    result.notes.extend(source.file.notes + reader.notes())
    if periods and periods.period:
        result.notes.append(f"The periods are the {periods.period}s of {periods.column!r}.")
    result.notes.extend(source.on_tolerance(wanted))
    return result if confidence_of(wanted) else result.trusting_estimates()


def _cut(threshold: str | None) -> float | str | None:
    try:
        return threshold if threshold in (None, "median") else float(threshold)
    except ValueError:
        raise InputError(f"--threshold takes a number or 'median', not {threshold!r}.") from None
