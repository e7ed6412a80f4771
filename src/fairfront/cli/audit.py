"""`fairfront audit`."""

from collections.abc import Mapping
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from fairfront.cli.arguments import check_output
from fairfront.cli.options import Columns, FileOptions, Wanted, Wording
from fairfront.errors import InputError, ToleranceNotMet
from fairfront.presentation.terminal import note, print_json, say

if TYPE_CHECKING:
    from fairfront.results.audit import Audit
    from fairfront.results.comparison import AuditComparison


def audit(
    data: Path,
    /,
    *,
    names: Columns = Columns(),
    prediction: list[str] | None = None,
    positive_decision: list[str] | None = None,
    score: list[str] | None = None,
    threshold: str | None = None,
    inclusive: bool = False,
    by: str | None = None,
    period: Literal["day", "week", "month", "quarter", "year"] | None = None,
    fail_on: Literal["inconclusive", "breached"] | None = None,
    report: Path | None = None,
    out: Path | None = None,
    plot: Path | None = None,
    json: bool = False,
    wanted: Wanted = Wanted(),
    wording: Wording = Wording(),
    reading: FileOptions = FileOptions(),
) -> None:
    """Measure any model's predictions by group. With a tolerance, exit with 1 unless it is met.

    Args:
        data: A file of any size.
        prediction: The column of decisions, or of predicted numbers. Repeat it to compare several models.
        positive_decision: A decision that counts as positive, where decisions are not in the labels' words, such as
            a risk band. Repeat it.
        score: The column of scores of the positive label, on any scale. Repeat it for several models, in the order
            of any --prediction.
        threshold: Without --prediction, a score above this number, or above the 'median', is a positive decision.
            For probabilities, 0.5.
        inclusive: A score that equals the threshold is a positive decision too.
        by: A column of periods or segments. Each is audited too, and must meet the tolerance.
        period: Cut the dates in the --by column into these. With one column of dates, --by month is enough.
        fail_on: The mildest verdict that exits with 1. By default inconclusive, so that only a tolerance that is met
            exits with 0.
        report: Also write this HTML file.
        out: Also write each group's figures to this .csv, .tsv, .jsonl or .parquet file.
        plot: With --by, also draw the trend in this .png, .svg or .pdf file.
        json: Print the results as JSON.
    """
    from fairfront.cli.audited_file import AuditOptions, ModelOutputs, audit_file
    from fairfront.cli.page_options import caption_of, check_wording

    if prediction is None and score is None:
        raise InputError("Name the decisions with --prediction, or the scores with --score.")
    if prediction and score and len(prediction) != len(score):
        raise InputError("Give one --score for each --prediction, in the same order, or none.")
    if positive_decision and not prediction:
        raise InputError("--positive-decision needs --prediction, the column of decisions. Scores take --threshold.")
    models = [ModelOutputs(*columns) for columns in zip_longest(prediction or [], score or [])]
    if plot and len(models) > 1:
        raise InputError("--plot draws one model's trend. For several, --report has each period's figures.")
    if wording != Wording() and not report:
        raise InputError("A title, names and metadata are for the report. Name its file with --report.")
    check_wording(wording)
    if not by and (period or plot):
        raise InputError("--period and --plot need --by: the column of dates or periods.")
    _check_outputs(report, out, plot, inputs=[data, names.policy])

    options = AuditOptions(models, threshold, inclusive, by, period, positive_decision)
    result = audit_file(data, names, wanted, reading, options)
    if fail_on and result.verdict is None:
        raise InputError("--fail-on needs a tolerance: --max-gap, --min-ratio, or a --policy that sets one.")
    audits = list(result.values()) if isinstance(result, Mapping) else [result]
    caption = caption_of(wording, *audits)
    _show(result, json)
    if report:
        from fairfront.api.files import report as write_report

        write_report(result, report, **caption)
    _write(result, out, plot)
    if result.verdict == "breached" or (result.verdict == "inconclusive" and fail_on != "breached"):
        raise ToleranceNotMet(_verdict_words(result))
    tell = note if json else say
    tell(_verdict_words(result))


def _show(result: "Audit | AuditComparison", as_json: bool) -> None:
    from fairfront.presentation.audit_sentences import cut_sentence
    from fairfront.presentation.audit_views import print_audit
    from fairfront.presentation.comparison_views import print_comparison

    if not isinstance(result, Mapping) and result.cut is not None:
        note(cut_sentence(result.cut))
    for line in result.remarks():
        note(line)
    if as_json:
        print_json(result.to_dict())
    elif isinstance(result, Mapping):
        print_comparison(result)
    else:
        print_audit(result)


def _write(result: "Audit | AuditComparison", out: Path | None, plot: Path | None) -> None:
    from fairfront.io.tables.writing import write_table
    from fairfront.presentation.audit_data import group_table, models_table
    from fairfront.presentation.audit_views import write_trend

    if out:
        write_table([models_table(result) if isinstance(result, Mapping) else group_table(result)], out)
    if plot and not isinstance(result, Mapping):
        write_trend(result, plot)


def _verdict_words(result: "Audit | AuditComparison") -> str:
    from fairfront.presentation.verdicts import verdict_sentences

    return result.finding() if isinstance(result, Mapping) else " ".join(verdict_sentences(result))


def _check_outputs(report: Path | None, out: Path | None, plot: Path | None, inputs: list[Path | None]) -> None:
    from fairfront.io.tables.writing import check_table_path

    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot writes a .png, .svg or .pdf file, not {plot}.")
    outputs = [path for path in (report, out, plot) if path]
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise InputError("--report, --out and --plot each need a file of their own.")
    for path in outputs:
        check_output(path, *inputs)
    if out:
        check_table_path(out)
