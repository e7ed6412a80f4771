"""`fairfront audit`."""

from pathlib import Path
from typing import Literal

from fairfront.cli.arguments import check_output
from fairfront.cli.options import Columns, Reading, Wanted
from fairfront.cli.terminal import note, print_json, say
from fairfront.errors import InputError, ToleranceNotMet


def audit(
    data: Path,
    /,
    *,
    names: Columns = Columns(),
    prediction: str | None = None,
    score: str | None = None,
    threshold: str | None = None,
    inclusive: bool = False,
    by: str | None = None,
    period: Literal["day", "week", "month", "quarter", "year"] | None = None,
    report: Path | None = None,
    out: Path | None = None,
    plot: Path | None = None,
    json: bool = False,
    wanted: Wanted = Wanted(),
    reading: Reading = Reading(),
) -> None:
    """Measure any model's predictions by group. With a tolerance, exit with 1 unless it is shown to hold.

    Args:
        data: A file of any size.
        prediction: The column of decisions, or of predicted numbers.
        score: The column of scores of the positive label, on any scale.
        threshold: Without --prediction, a score above this number, or above the 'median', is a positive decision.
            For probabilities, 0.5.
        inclusive: A score that equals the threshold is a positive decision too.
        by: A column of periods or segments. Each is audited too, and must meet the tolerance.
        period: Cut the dates in the --by column into these. With one column of dates, --by month is enough.
        report: Also write this HTML file.
        out: Also write each group's figures to this .csv, .tsv, .jsonl or .parquet file.
        plot: With --by, also draw the trend in this .png, .svg or .pdf file.
        json: Print the results as JSON.
    """
    from fairfront.api.files import report as write_report
    from fairfront.auditing.wording import verdict
    from fairfront.cli.audit_results import group_table, print_audit, write_trend
    from fairfront.cli.audited_file import audit_file
    from fairfront.io.tables.writing import check_table_path, write_table

    if prediction is None and score is None:
        raise InputError("Name the decisions with --prediction, or the scores with --score.")
    if not by and (period or plot):
        raise InputError("--period and --plot need --by: the column of dates or periods.")
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot writes a .png, .svg or .pdf file, not {plot}.")
    outputs = [path for path in (report, out, plot) if path]
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise InputError("--report, --out and --plot each need a file of their own.")
    for path in outputs:
        check_output(path, data, names.policy)
    if out:
        check_table_path(out)
    result = audit_file(data, names, wanted, reading, prediction, score, threshold, inclusive, by, period)
    for line in result.remarks():
        note(line)
    if json:
        print_json(result.to_dict())
    else:
        print_audit(result)
    if report:
        write_report(result, report)
    if out:
        write_table([group_table(result)], out)
    if plot:
        write_trend(result, plot)
    if result.passed is False:
        raise ToleranceNotMet(" ".join(verdict(result)))
    if result.passed and not json:
        say(f"The tolerance is met{' in every period' * bool(result.periods)}.")
