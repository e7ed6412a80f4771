"""`audit`."""

from typing import Any

from fairfront.auditing.audit import Audit
from fairfront.auditing.named_columns import several_models
from fairfront.auditing.request import Request
from fairfront.auditing.several_models import compare
from fairfront.core.columns import as_column, as_table, as_weights, check_rows_match, cluster_codes
from fairfront.core.groups import Bins, Grouping, raw_groups
from fairfront.core.moments import Mass
from fairfront.errors import InputError


def audit(
    y_true: Any = None,
    y_pred: Any = None,
    *,
    sensitive_features: Any,
    y_score: Any = None,
    constraints: Any = None,
    by: Any = None,
    task: str | None = None,
    sample_weight: Any = None,
    clusters: Any = None,
    pos_label: Any = None,
    favorable: Any = None,
    threshold: float | str | None = None,
    inclusive: bool = False,
    label_threshold: float | None = None,
    confidence: float = 0.95,
    bins: Bins | None = None,
    min_group_size: float | None = None,
    small_groups: str = "merge",
    unknown: Any = None,
) -> Any:
    """Measure any model's decisions, scores or predicted numbers by group.

    Args:
        y_true: The true labels, if there are any. A row without one counts in the selection rate alone.
        y_pred: The decisions, or the predicted numbers. Without them, a score above `threshold` is a positive
            decision. A row without a decision is left out and counted. A dict or a DataFrame holds several models, by
            name.
        sensitive_features: A column of groups, several columns, `Memberships` or `Probabilities`.
        y_score: Scores of the positive label, on any scale. They add AUCs, and probabilities add calibration.
            With several classes, one column a class. Several models' come in a dict, by name.
        constraints: A criterion's name, a `Constraint`, or a list of them. By default equalized odds, demographic
            parity without labels, and score parity for a regression.
        by: A period or segment for each row. Each is audited too, and `passed` needs them all to pass.
        task: `"multiclass"` or `"regression"`, for labels that are more than two numbers.
        sample_weight: A weight for each row.
        clusters: The person, patient or account of each row. Intervals then allow for rows that move together.
        pos_label: The positive label, or a list of the labels that count as positive.
        favorable: The outcome that people want, for ratios.
        threshold: Where `y_score` is cut, when there is no `y_pred`: a number, or `"median"`. By default 0.5, for
            probabilities only.
        inclusive: A score that equals the threshold is a positive decision too.
        label_threshold: Labels that are numbers, such as shares of raters, are positive from this one up.
        confidence: The level of every interval.
        bins: Edges that cut a numeric group column, or a dict of edges by column.
        min_group_size: Groups with fewer rows are merged or left out. A size under 1 is a share of the rows.
        small_groups: `"merge"` or `"drop"`.
        unknown: The values that mean no group, such as `["Declined"]`. Their rows are counted, and in no gap.

    Returns:
        An `Audit`: each group's rates, and the gaps and ratios between them, with intervals. For several models, an
        `AuditComparison`.

    Example:
        >>> ff.audit(y_pred=[1, 1, 1, 0], sensitive_features=list("aabb")).gap().value
        0.5
    """
    if y_pred is None and y_score is None:
        raise InputError("An audit needs decisions (y_pred) or scores (y_score).")
    groups, clusters = raw_groups(sensitive_features), None if clusters is False else clusters
    columns = {"sensitive_features": groups, "sample_weight": sample_weight, "clusters": clusters, "by": by}
    grouping = Grouping(bins, min_group_size, small_groups, unknown)
    request = Request(
        constraints, pos_label, favorable, threshold, inclusive, label_threshold, confidence, grouping, task
    )

    def of_one(y_pred: Any, y_score: Any) -> Audit:
        name = getattr(y_true, "name", None)
        if name and name == getattr(y_pred, "name", None) and as_column(y_true, name).equals(as_column(y_pred, name)):
            raise InputError("y_true and y_pred are one column. To audit decisions without labels, leave y_true out.")
        check_rows_match(y_true=y_true, y_pred=y_pred, y_score=y_score, **columns)
        truth = None if y_true is None else as_column(y_true, "y_true")
        scores = None if y_score is None else as_table(y_score, "y_score")
        predicted = None if y_pred is None and scores is not None else as_column(y_pred, "y_pred")
        weights = as_weights(sample_weight, len(scores if predicted is None else predicted))  # type: ignore[arg-type]
        mass = Mass.of(weights, None if clusters is None else cluster_codes(as_column(clusters, "clusters")))
        periods = None if by is None else as_column(by, "by")
        return request.audit(truth, predicted, scores, sensitive_features, mass, periods)

    collapsed = label_threshold is not None or isinstance(pos_label, list | tuple | set)
    models = several_models(y_true, y_pred, y_score, task, collapsed)
    return of_one(y_pred, y_score) if models is None else compare(of_one, models)
