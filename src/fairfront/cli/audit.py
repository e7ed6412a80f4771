"""`fairfront audit`."""

from itertools import zip_longest
from pathlib import Path
from typing import Literal

from fairfront.cli.audit_outputs import AuditOutputs
from fairfront.cli.options import Columns, FileOptions, Wanted, Wording
from fairfront.errors import InputError


def audit(
    data: Path,
    /,
    *,
    names: Columns = Columns(),
    prediction: list[str] | None = None,
    positive_decision: list[str] | None = None,
    score: list[str] | None = None,
    threshold: list[str] | None = None,
    inclusive: bool = False,
    by: str | None = None,
    period: Literal["day", "week", "month", "quarter", "year"] | None = None,
    counts: str | None = None,
    outputs: AuditOutputs = AuditOutputs(),
    wanted: Wanted = Wanted(),
    wording: Wording = Wording(),
    reading: FileOptions = FileOptions(),
) -> None:
    """Measure any model's predictions by group. With a tolerance, exit with 1 unless it is met.

    Args:
        data: A file of any size.
        prediction: The column of decisions, or of predicted numbers. Repeat it to compare several models. With no
            --prediction and no --score, the labels themselves are audited.
        positive_decision: A decision that counts as positive, where decisions are not in the labels' words, such as
            a risk band. Repeat it.
        score: The column of scores of the positive label, on any scale. Repeat it for several models, in the order
            of any --prediction.
        threshold: Without --prediction, a score above this number or the 'median', or in a volume such as 'top 10%', is
            a positive decision. For probabilities, 0.5. Repeat it to compare several.
        inclusive: A score that equals the threshold is a positive decision too.
        by: A column of periods or segments. Each is audited too, and must meet the tolerance.
        period: Cut the dates in the --by column into these. With one column of dates, --by month is enough.
        counts: The column that says how many people each row stands for, in a table of head counts.
    """
    from fairfront.cli.audited_file import AuditOptions, ModelOutputs, audit_file

    if prediction and score and len(prediction) != len(score):
        raise InputError("Give one --score for each --prediction, in the same order, or none.")
    if positive_decision and not prediction:
        raise InputError("--positive-decision needs --prediction, the column of decisions. Scores take --threshold.")
    models = [ModelOutputs(*columns) for columns in zip_longest(prediction or [], score or [])]
    if outputs.plot and max(len(models), len(threshold or [])) > 1:
        raise InputError("--plot draws one model's trend. For several, --report has each period's figures.")
    if not by and (period or outputs.plot):
        raise InputError("--period and --plot need --by: the column of dates or periods.")

    options = AuditOptions(models, threshold or [], inclusive, by, period, positive_decision, counts)
    outputs.check(wording, inputs=[data, names.policy])
    outputs.finish(audit_file(data, names, wanted, reading, options), wording)
