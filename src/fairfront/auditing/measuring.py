"""From rows of labels, decisions and groups to an `Audit`."""

from typing import Any

import numpy as np
import pandas as pd

from fairfront.auditing.audit import Audit
from fairfront.auditing.scores import ScoreSummary
from fairfront.core.columns import as_column, as_probabilities, as_table, as_weights, check_rows_match, distinct
from fairfront.core.constraints import CRITERIA
from fairfront.core.groups import Bins, Grouping, Groups, raw_groups
from fairfront.core.moments import Mass, Tally
from fairfront.core.target import Labels, read_labels
from fairfront.errors import InputError, check_between, check_choice


def measure(
    groups: Groups,
    labels: Labels,
    y: np.ndarray,
    decisions: np.ndarray,
    mass: Mass,
    scores: np.ndarray | None = None,
    **details: Any,
) -> Audit:
    """Audit coded rows. `scores` are probabilities of the positive label."""
    truth = labels.is_positive(y)
    return Audit(
        groups.names,
        labels,
        Tally.of(groups, truth, labels.is_positive(decisions), mass),
        None if scores is None else ScoreSummary.of(groups, truth, scores, mass),
        missing_group=groups.ungrouped(mass.rows),
        **details,
    )


def audit(
    y_true: Any,
    y_pred: Any = None,
    *,
    sensitive_features: Any,
    y_score: Any = None,
    constraints: str = "equalized_odds",
    sample_weight: Any = None,
    pos_label: Any = None,
    favorable: Any = None,
    threshold: float = 0.5,
    confidence: float = 0.95,
    bins: Bins | None = None,
    min_group_size: int | None = None,
    small_groups: str = "merge",
) -> Audit:
    """Measure any model's decisions by group.

    Args:
        y_true: The true labels. Rows without one are left out.
        y_pred: The decisions. Without them, a score above `threshold` is a positive decision.
        sensitive_features: A column of groups, several columns for their intersections, or `Memberships`.
        y_score: Probabilities of the positive label, which add AUCs and calibration.
        constraints: The criterion that `gap()`, `ratio()` and the report's finding use by default.
        sample_weight: A weight for each row.
        pos_label: The positive label, or a list of the labels that count as positive.
        favorable: The outcome that people want, for the demographic-parity ratio.
        threshold: Where `y_score` is cut, when there is no `y_pred`.
        confidence: The level of every interval.
        bins: Edges that cut a numeric group column, or a dict of edges by column.
        min_group_size: Groups with fewer rows are merged or left out.
        small_groups: `"merge"` or `"drop"`.

    Example:
        >>> audit([1, 0, 1, 0], [1, 1, 1, 0], sensitive_features=list("aabb")).gap("demographic_parity").value
        0.5
    """
    check_rows_match(
        y_true=y_true,
        y_pred=y_pred,
        y_score=y_score,
        sensitive_features=raw_groups(sensitive_features),
        sample_weight=sample_weight,
    )
    truth = as_column(y_true, "y_true")
    mass = Mass.of(as_weights(sample_weight, len(truth)))
    grouping = Grouping(bins, min_group_size, small_groups)
    return audit_rows(
        truth,
        y_pred,
        y_score,
        sensitive_features,
        mass,
        grouping,
        pos_label,
        favorable,
        threshold,
        confidence,
        constraints,
    )


def audit_rows(
    truth: pd.Series,
    y_pred: Any,
    y_score: Any,
    sensitive_features: Any,
    mass: Mass,
    grouping: Grouping,
    pos_label: Any,
    favorable: Any,
    threshold: float,
    confidence: float,
    constraints: str,
) -> Audit:
    """`audit`, for rows that may each stand for many: a large file is summed as it is read."""
    check_choice("constraints", constraints, CRITERIA)
    check_between("confidence", confidence, 0.5, 1)
    check_between("threshold", threshold, 0, 1)
    if y_pred is None and y_score is None:
        raise InputError("An audit needs decisions (y_pred) or scores (y_score).")
    predicted = None if y_pred is None else as_column(y_pred, "y_pred")
    labels = read_labels(_with_both_classes(truth, predicted), pos_label)
    if favorable is not None:
        labels.favors_positive(favorable)
    y = labels.encode(truth, "y_true")
    labelled = y >= 0
    groups, notes = grouping.read(sensitive_features, mass.rows * labelled)
    missing = int(mass.rows[~labelled].sum())
    y_score = None if y_score is None else as_table(y_score, "y_score")
    if not labelled.all():
        groups, y, mass = groups.take(labelled), y[labelled], mass.take(labelled)
        predicted, y_score = (None if values is None else values[labelled] for values in (predicted, y_score))
    scores = None if y_score is None else as_probabilities(y_score, "y_score")
    if scores is not None and np.shape(y_score)[1:] == (2,) and labels.positive_code == 0:
        scores = 1 - scores
    if predicted is not None:
        decisions = labels.encode_decisions(predicted, "y_pred")
    else:
        decisions = np.where(np.asarray(scores) > threshold, labels.positive_code, 1 - labels.positive_code)
    details = {"confidence": confidence, "favorable": favorable, "missing_label": missing, "notes": notes}
    return measure(groups, labels, y, decisions, mass, scores, constraints=constraints, **details)


def _with_both_classes(truth: pd.Series, predicted: pd.Series | None) -> pd.Series:
    """The distinct labels. Where all true labels are one word, the decisions may show the other."""
    values = pd.Series(truth.unique())
    if predicted is not None and values.nunique() == 1 and not set(distinct(values)[1]) <= {0, 1}:
        return pd.Series([*values, *predicted.unique()])
    return values
