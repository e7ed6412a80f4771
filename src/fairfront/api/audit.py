"""`audit`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from fairfront.api.audit_columns import AuditInputs, audit_in_memory
from fairfront.auditing.predictions import LabelOptions
from fairfront.auditing.request import AuditRequest
from fairfront.auditing.thresholds import ThresholdLike
from fairfront.core.class_labels import agreed_names, class_names
from fairfront.core.constraints import ConstraintsLike
from fairfront.core.findings import Assume, read_statements
from fairfront.core.grouping import Bins, Grouping, Unknown
from fairfront.core.labels import PositiveLabel
from fairfront.core.target import Number
from fairfront.core.types import ColumnLike, GroupsLike, Label, TableLike
from fairfront.errors import InputError
from fairfront.results.audit import Audit
from fairfront.results.comparison import AuditComparison, at_each_threshold


def audit(
    y_true: ColumnLike = None,
    y_pred: TableLike = None,
    *,
    sensitive_features: GroupsLike = None,
    data: TableLike = None,
    y_score: TableLike = None,
    constraints: ConstraintsLike | None = None,
    by: ColumnLike = None,
    period: Literal["day", "week", "month", "quarter", "year"] | None = None,
    task: Literal["binary", "multiclass", "regression"] | None = None,
    sample_weight: ColumnLike = None,
    counts: ColumnLike = None,
    clusters: ColumnLike = None,
    pos_label: PositiveLabel | None = None,
    positive_decisions: PositiveLabel | None = None,
    favorable: Label | None = None,
    favorable_rate: float | None = None,
    threshold: ThresholdLike | Sequence[ThresholdLike] | None = None,
    inclusive: bool = False,
    label_threshold: float | None = None,
    confidence: float | None = 0.95,
    bins: Bins | None = None,
    min_group_size: float | None = None,
    small_groups: Literal["merge", "drop"] = "merge",
    unknown: Unknown | None = None,
    assume: Assume = None,
) -> Audit | AuditComparison:
    """Measure any model's decisions, scores or predicted numbers by group.

    Args:
        y_true: The true labels, if there are any. A row without one counts in the selection rate alone. With no
            `y_pred` and no `y_score`, the labels themselves are audited.
        y_pred: The decisions, or the predicted numbers. Without them, a score above `threshold` is a positive
            decision. A row without a decision is in no figure, and the verdict allows for any decision that it could
            have had. A dict or a DataFrame holds several models, by name.
        sensitive_features: A column of groups, a table of them, `Memberships`, `Probabilities`, or a dict of
            attributes in any of these forms.
        data: A frame of pandas, Polars, Arrow, DuckDB, PySpark, Dask or Ibis. Every argument that is a column is
            then the name of one of its own. The sums are made in its engine. `sensitive_features` may be left out if
            the constraints name their columns.
        y_score: Scores of the positive label, on any scale. They add AUCs, and probabilities add calibration.
            With several classes, one column a class. Several models' come in a dict, by name.
        constraints: A criterion's name, a `Constraint`, or a list of them. By default equalized odds, demographic
            parity without labels, and score parity for a regression.
        by: A period or segment for each row. Each is audited too, and the verdict is the worst of them all.
            A breach allows for the audit being repeated after every period.
        period: Cuts the dates in `by` into these.
        task: `"multiclass"` or `"regression"`, for labels that are more than two numbers.
        sample_weight: A weight for each row.
        counts: How many people each row stands for, in a table of head counts.
        clusters: The person, patient or account of each row. Intervals then allow for rows that move together.
        pos_label: The positive label, or a list of the labels that count as positive.
        positive_decisions: The values of `y_pred` that predict the positive label, where it is in other words than
            `y_true`, such as `["Medium", "High"]`. Every other value is a negative decision.
        favorable: The outcome that people want, for ratios.
        favorable_rate: The share of rows that a policy plans to give it to. A note compares that with the real share.
        threshold: Where `y_score` is cut, when there is no `y_pred`: a number, `"median"`, or a volume such as
            `"top 10%"`. By default 0.5, for probabilities only. A list of them gives an audit at each.
        inclusive: A score that equals the threshold is a positive decision too.
        label_threshold: Labels that are numbers, such as shares of raters, are positive from this one up.
        confidence: The level of every interval, and of the verdict. With None, the verdict trusts the estimates.
        bins: Edges that cut a numeric group column, or a dict of edges by column.
        min_group_size: Groups with fewer rows are merged or left out. A size under 1 is a share of the rows.
        small_groups: `"merge"` or `"drop"`.
        unknown: The values that mean no group, such as `["Declined"]`. Their rows are counted, and in no gap.
        assume: Statements that settle a check's doubt, such as `["calibrated_within"]`. Each refusal names its own.

    Returns:
        An `Audit`: each group's rates, the gaps and ratios between them with their intervals, and a verdict. For
        several models or thresholds, an `AuditComparison`.

    Example:
        >>> ff.audit(y_pred=[1, 1, 1, 0], sensitive_features=list("aabb")).gap().value
        0.5
    """
    labels_alone = y_pred is None and y_score is None
    if labels_alone and y_true is None:
        raise InputError("An audit needs decisions (y_pred), scores (y_score) or labels (y_true).")
    if labels_alone and task == Number.task:
        y_true, y_pred = None, y_true
    stated = read_statements(assume)
    labels = LabelOptions(
        task, pos_label, label_threshold, favorable, None, inclusive, stated, positive_decisions, labels_alone
    )
    labels = labels.of_codes(_names_of_codes(y_true, y_pred if positive_decisions is None else None, data))
    request = AuditRequest(
        constraints, labels, Grouping(bins, min_group_size, small_groups, unknown), confidence, favorable_rate
    )
    clusters = None if clusters is False else clusters
    given = AuditInputs(y_true, y_pred, y_score, sensitive_features, sample_weight, counts, clusters, by, period)
    if period is not None and by is None:
        raise InputError("period= needs by=: the dates that it cuts.")

    def at(cut: ThresholdLike | None) -> Audit | AuditComparison:
        own = replace(request, labels=replace(labels, threshold=cut))
        if data is None:
            return audit_in_memory(own, given)

        from fairfront.api.audit_frame import audit_frame

        return audit_frame(own, given, data)

    if isinstance(threshold, str) or not isinstance(threshold, Sequence | np.ndarray):
        return at(threshold)
    return at_each_threshold(at, threshold)


def _names_of_codes(y_true: ColumnLike, y_pred: TableLike, data: TableLike) -> tuple[str, ...]:
    """Labels and decisions are compared by their codes, so `ClassLabel` columns must have one order."""
    columns = {"y_true": y_true}
    if isinstance(y_pred, Mapping):
        columns |= {f"y_pred[{name!r}]": own for name, own in y_pred.items()}
    elif data is not None and isinstance(y_pred, list | tuple):
        columns |= {repr(name): name for name in y_pred}
    else:
        columns["y_pred"] = y_pred
    names = {holder: class_names(own) if data is None else class_names(data, own) for holder, own in columns.items()}
    return tuple(agreed_names(names))
