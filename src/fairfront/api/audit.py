"""`audit`."""

from typing import Literal

import numpy as np
import pandas as pd

from fairfront.auditing.model_columns import ModelColumns, several_models
from fairfront.auditing.predictions import AuditedRows, Chunk, LabelOptions
from fairfront.auditing.request import AuditRequest
from fairfront.core.attributes import Attributes
from fairfront.core.columns import as_column, as_numbers, as_table, as_weights, check_rows_match, cluster_codes
from fairfront.core.constraints import ConstraintsLike
from fairfront.core.findings import Assume, read_statements
from fairfront.core.grouping import Bins, Grouping, Unknown
from fairfront.core.labels import PositiveLabel
from fairfront.core.summing import RowWeights
from fairfront.core.target import Number
from fairfront.core.types import ColumnLike, GroupsLike, Label, TableLike
from fairfront.errors import InputError
from fairfront.results.audit import Audit
from fairfront.results.comparison import AuditComparison, compare


def audit(
    y_true: ColumnLike = None,
    y_pred: TableLike = None,
    *,
    sensitive_features: GroupsLike,
    y_score: TableLike = None,
    constraints: ConstraintsLike | None = None,
    by: ColumnLike = None,
    task: Literal["binary", "multiclass", "regression"] | None = None,
    sample_weight: ColumnLike = None,
    clusters: ColumnLike = None,
    pos_label: PositiveLabel | None = None,
    positive_decisions: PositiveLabel | None = None,
    favorable: Label | None = None,
    threshold: float | Literal["median"] | None = None,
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
        y_true: The true labels, if there are any. A row without one counts in the selection rate alone.
        y_pred: The decisions, or the predicted numbers. Without them, a score above `threshold` is a positive
            decision. A row without a decision is in no figure, and the verdict allows for any decision that it could
            have had. A dict or a DataFrame holds several models, by name.
        sensitive_features: A column of groups, a table of them, `Memberships`, `Probabilities`, or a dict of
            attributes in any of these forms.
        y_score: Scores of the positive label, on any scale. They add AUCs, and probabilities add calibration.
            With several classes, one column a class. Several models' come in a dict, by name.
        constraints: A criterion's name, a `Constraint`, or a list of them. By default equalized odds, demographic
            parity without labels, and score parity for a regression.
        by: A period or segment for each row. Each is audited too, and the verdict is the worst of them all.
        task: `"multiclass"` or `"regression"`, for labels that are more than two numbers.
        sample_weight: A weight for each row.
        clusters: The person, patient or account of each row. Intervals then allow for rows that move together.
        pos_label: The positive label, or a list of the labels that count as positive.
        positive_decisions: The values of `y_pred` that predict the positive label, where it is in other words than
            `y_true`, such as `["Medium", "High"]`. Every other value is a negative decision.
        favorable: The outcome that people want, for ratios.
        threshold: Where `y_score` is cut, when there is no `y_pred`: a number, or `"median"`. By default 0.5, for
            probabilities only.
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
        several models, an `AuditComparison`.

    Example:
        >>> ff.audit(y_pred=[1, 1, 1, 0], sensitive_features=list("aabb")).gap().value
        0.5
    """
    if y_pred is None and y_score is None:
        raise InputError("An audit needs decisions (y_pred) or scores (y_score).")
    attributes = Attributes.read(sensitive_features)
    stated = read_statements(assume)
    labels = LabelOptions(task, pos_label, label_threshold, favorable, threshold, inclusive, stated, positive_decisions)
    request = AuditRequest(constraints, labels, Grouping(bins, min_group_size, small_groups, unknown), confidence)
    clusters = None if clusters is False else clusters

    def of_one(model: ModelColumns) -> Audit:
        _check_not_the_labels(y_true, model.y_pred)
        others = {"sensitive_features": attributes.rows, "sample_weight": sample_weight, "clusters": clusters, "by": by}
        check_rows_match({"y_true": y_true, "y_pred": model.y_pred, "y_score": model.y_score} | others)
        codes = None if clusters is None else cluster_codes(as_column(clusters, "clusters"))
        weights = RowWeights.of(as_weights(sample_weight, len(attributes.rows)), codes)
        periods = None if by is None else as_column(by, "by")
        rows = _rows(y_true, model, attributes, weights, periods, labels)
        return Audit.of(request.measure(rows))

    models = several_models(y_true, y_pred, y_score, labels)
    return of_one(ModelColumns(y_pred, y_score)) if models is None else compare(of_one, models)


def _check_not_the_labels(y_true: ColumnLike, y_pred: ColumnLike) -> None:
    name = getattr(y_true, "name", None)
    if name and name == getattr(y_pred, "name", None) and as_column(y_true, name).equals(as_column(y_pred, name)):
        raise InputError("y_true and y_pred are one column. To audit decisions without labels, leave y_true out.")


def _rows(
    y_true: ColumnLike,
    model: ModelColumns,
    attributes: Attributes,
    weights: RowWeights,
    by: pd.Series | None,
    labels: LabelOptions,
) -> AuditedRows:
    """Rows in memory are one chunk, and each is its own profile."""
    truth = None if y_true is None else as_column(y_true, "y_true")
    y_pred, y_score = model
    score_name, true_numbers = "y_score", None
    if labels.task == Number.task:
        if y_pred is not None and y_score is not None:
            raise InputError("A regression has one column of predicted numbers. Pass it as y_pred, without y_score.")
        if y_pred is not None:
            y_pred, y_score, score_name = None, y_pred, "y_pred"
        true_numbers = None if truth is None else as_numbers(truth, "y_true")
    predicted = None if y_pred is None else as_column(y_pred, "y_pred")
    columns, scores = [], None
    if y_score is not None:
        table = as_table(y_score, score_name)
        columns = list(table.columns)
        scores = np.array([as_numbers(column, score_name, labels.score_edges) for _, column in table.items()]).T
    chunk = Chunk(None, weights, scores, true_numbers)
    return AuditedRows(truth, predicted, attributes, by, weights.rows, [chunk], columns, weights.clusters)
