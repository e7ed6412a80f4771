"""`fairfront audit`."""

from dataclasses import replace
from pathlib import Path

from fairfront.cli.arguments import check_output, confidence_of, label_named
from fairfront.cli.options import Columns, Reading, Wanted
from fairfront.cli.terminal import note, print_json, say
from fairfront.errors import InputError, ToleranceNotMet, check_between


def audit(
    data: Path,
    /,
    *,
    names: Columns = Columns(),
    prediction: str | None = None,
    score: str | None = None,
    threshold: float | None = None,
    inclusive: bool = False,
    report: Path | None = None,
    json: bool = False,
    wanted: Wanted = Wanted(),
    reading: Reading = Reading(),
) -> None:
    """Measure any model's decisions by group. With a tolerance, exit with 1 unless it is shown to hold.

    Args:
        data: A file of any size.
        prediction: The column of decisions.
        score: The column of scores of the positive label, on any scale.
        threshold: Without --prediction, a score above this is a positive decision. For probabilities, 0.5.
        inclusive: A score that equals the threshold is a positive decision too.
        report: Also write this HTML file.
        json: Print the results as JSON.
    """
    import pandas as pd

    from fairfront.auditing.measuring import Request
    from fairfront.cli.audit_results import print_audit, why_not_met
    from fairfront.cli.inputs import LabelledFile
    from fairfront.cli.streamed_sums import SUMS, summed_rows
    from fairfront.core.columns import cluster_codes
    from fairfront.core.groups import Grouping
    from fairfront.core.moments import Mass
    from fairfront.data.schema import NUMBER
    from fairfront.io.tables.values import LABEL

    if prediction is None and score is None:
        raise InputError("Name the decisions with --prediction, or the scores with --score.")
    for name, value in (("--max-gap", wanted.max_gap), ("--min-ratio", wanted.min_ratio)):
        check_between(name, 0 if value is None else value, 0, 1, closed=True)
    if wanted.min_ratio is not None and wanted.favorable is None:
        raise InputError("--min-ratio needs --favorable: the outcome that people want.")
    if report:
        check_output(report, data)
    source = LabelledFile(data, names, reading, [prediction, score])
    prediction, score = (source.file.find(name) if name else None for name in (prediction, score))
    if {prediction, score} & {*source.groups, source.weight, source.label} - {None}:
        raise InputError(
            "The --prediction and --score columns cannot also be the label, a group or the weight. "
            "To audit decisions without true labels, leave --label out."
        )
    reader = source.interpreter()
    reader.kinds |= {name: kind for name, kind in ((prediction, LABEL), (score, NUMBER)) if name}
    reader.spellings[prediction or source.label] = reader.spellings[source.label]
    table = summed_rows(source, reader, prediction, score, threshold)
    truth, decisions = (table[name] if name else None for name in (source.label, prediction))
    # Where the true labels do not show both classes, the decisions do.
    shown = [column for column in (truth, decisions) if column is not None] or [pd.Series([0, 1])]
    labels = shown[0] if shown[0].nunique() > 1 else pd.concat(column.astype(object) for column in shown)
    request = Request(
        constraints=names.constraints,
        pos_label=source.pos_label(labels),
        favorable=label_named(wanted.favorable, source.classes(labels)),
        threshold=threshold,
        inclusive=inclusive,
        label_threshold=names.label_threshold,
        confidence=confidence_of(wanted) or 0.95,
        grouping=Grouping(**source.grouping()),
    )
    clusters = cluster_codes(table[source.cluster]) if source.cluster else None
    result = request.audit(
        truth,
        decisions,
        table[[score]] if score else None,
        source.sensitive_features(table),
        replace(Mass(*(table[column].to_numpy() for column in SUMS)), clusters=clusters),
    )
    result.notes.extend(source.file.notes + reader.notes())
    result.gap()  # a criterion that needs --positive is refused before anything is printed
    failure = why_not_met(result, wanted)
    for line in result.remarks():
        note(line)
    gated = wanted.max_gap is not None or wanted.min_ratio is not None
    if json:
        print_json(result.to_dict() | {"passed": failure is None if gated else None})
    else:
        print_audit(result)
    if report:
        from fairfront.api.files import report as write_report

        write_report(result, report)
    if failure:
        raise ToleranceNotMet(failure)
    if gated and not json:
        say("The tolerance is met.")
