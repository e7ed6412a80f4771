"""From rows of labels, decisions and groups to an `Audit`."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from fairfront.auditing.audit import Audit
from fairfront.auditing.scores import ScoreSummary
from fairfront.core.columns import (
    as_column,
    as_numbers,
    as_table,
    as_weights,
    check_rows_match,
    cluster_codes,
    distinct,
)
from fairfront.core.constraints import Constraint
from fairfront.core.groups import Bins, Grouping, Groups, raw_groups
from fairfront.core.labels import CLEAR_LEAN, CONTRARY_LEAN, contrary_scores, encode_decisions, lean, read_target
from fairfront.core.moments import Mass, Moments
from fairfront.core.target import Binary
from fairfront.errors import InputError, check_between

_HIDDEN_SHARE = 0.1
"""Labels that are this much rarer after one decision than after the other are exceptions, and no sample of it."""
SELECTIVE_LABELS = (
    "Labels are known after one of the two decisions only, so error rates cannot be measured: among the labelled "
    "rows they would be the same in every group, however the decisions fall."
)


def audit(
    y_true: Any = None,
    y_pred: Any = None,
    *,
    sensitive_features: Any,
    y_score: Any = None,
    constraints: str | None = None,
    sample_weight: Any = None,
    clusters: Any = None,
    pos_label: Any = None,
    favorable: Any = None,
    threshold: float | None = None,
    inclusive: bool = False,
    label_threshold: float | None = None,
    confidence: float = 0.95,
    bins: Bins | None = None,
    min_group_size: int | None = None,
    small_groups: str = "merge",
) -> Audit:
    """Measure any model's decisions by group.

    Args:
        y_true: The true labels, if there are any. A row without one counts in the selection rate alone.
        y_pred: The decisions. Without them, a score above `threshold` is a positive decision. A row without
            a decision is left out and counted.
        sensitive_features: A column of groups, several columns for their intersections, or `Memberships`.
        y_score: Scores of the positive label, on any scale. They add AUCs, and probabilities add calibration.
        constraints: The criterion that `gap()`, `ratio()` and the report's finding use by default:
            equalized odds, or demographic parity without labels.
        sample_weight: A weight for each row.
        clusters: The person, patient or account of each row. Intervals then allow for rows that move together.
        pos_label: The positive label, or a list of the labels that count as positive.
        favorable: The outcome that people want, for the demographic-parity ratio.
        threshold: Where `y_score` is cut, when there is no `y_pred`. By default 0.5, for probabilities only.
        inclusive: A score that equals the threshold is a positive decision too.
        label_threshold: Labels that are numbers, such as shares of raters, are positive from this one up.
        confidence: The level of every interval.
        bins: Edges that cut a numeric group column, or a dict of edges by column.
        min_group_size: Groups with fewer rows are merged or left out.
        small_groups: `"merge"` or `"drop"`.

    Returns:
        Each group's rates, and the gaps and ratios between them, with intervals.

    Example:
        >>> ff.audit(y_pred=[1, 1, 1, 0], sensitive_features=list("aabb")).gap().value
        0.5
    """
    if y_pred is None and y_score is None:
        raise InputError("An audit needs decisions (y_pred) or scores (y_score).")
    name = getattr(y_true, "name", None)
    if name and name == getattr(y_pred, "name", None) and as_column(y_true, name).equals(as_column(y_pred, name)):
        raise InputError("y_true and y_pred are one column. To audit decisions without labels, leave y_true out.")
    groups = raw_groups(sensitive_features)
    clusters = None if clusters is False else clusters
    columns = {"sensitive_features": groups, "sample_weight": sample_weight, "clusters": clusters}
    check_rows_match(y_true=y_true, y_pred=y_pred, y_score=y_score, **columns)
    truth = None if y_true is None else as_column(y_true, "y_true")
    predicted = None if y_pred is None else as_column(y_pred, "y_pred")
    scores = None if y_score is None else as_table(y_score, "y_score")
    weights = as_weights(sample_weight, len(scores if predicted is None else predicted))  # type: ignore[arg-type]
    mass = Mass.of(weights, None if clusters is None else cluster_codes(as_column(clusters, "clusters")))
    grouping = Grouping(bins, min_group_size, small_groups)
    request = Request(constraints, pos_label, favorable, threshold, inclusive, label_threshold, confidence, grouping)
    return request.audit(truth, predicted, scores, sensitive_features, mass)


def measure(
    groups: Groups,
    target: Binary,
    y: np.ndarray,
    outcomes: np.ndarray,
    mass: Mass,
    scores: np.ndarray | None,
    **details: Any,
) -> Audit:
    """Audit coded rows. `scores` are those of the positive label."""
    summary, labelled = None, y >= 0
    if scores is not None and (known := labelled & ~np.isnan(scores)).any():
        rows: Any = slice(None) if known.all() else known
        summary = ScoreSummary.of(groups.take(rows), y[rows] == target.positive_code, scores[rows], mass.take(rows))
    missing: dict[str, Any] = {
        "missing_group": groups.ungrouped(mass.rows),
        "missing_label": int(mass.rows[~labelled].sum()),
    }
    return Audit(
        groups.names, target, Moments.of(groups, target, y, outcomes, mass), scores=summary, **missing, **details
    )


@dataclass(frozen=True)
class Request:
    """The options of `audit`."""

    constraints: str | None = None
    pos_label: Any = None
    favorable: Any = None
    threshold: float | None = None
    inclusive: bool = False
    label_threshold: float | None = None
    confidence: float = 0.95
    grouping: Grouping = field(default_factory=Grouping)

    def audit(
        self,
        truth: pd.Series | None,
        predicted: pd.Series | None,
        y_score: pd.DataFrame | None,
        sensitive_features: Any,
        mass: Mass,
    ) -> Audit:
        """Each row may stand for many, as `mass` says: a large file is summed as it is read."""
        check_between("confidence", self.confidence, 0.5, 1)
        labels = _labels(truth, predicted)
        target = read_target(labels, self.pos_label, self.label_threshold)
        if self.favorable is not None:
            target.favors_positive(self.favorable)
        y = np.full(len(mass.rows), -1, np.int8) if truth is None else target.encode(truth, "y_true")
        scores = None
        if y_score is not None:
            target, scores = self._oriented(target, y_score, y, mass, decides=predicted is None)
        if predicted is not None:
            decisions = encode_decisions(target, predicted, "y_pred", distinct(labels)[1] if target.merged else [])
        else:
            assert scores is not None
            decisions = np.where(np.isnan(scores), -1, self._above(scores) == target.positive_code)
        decided = decisions >= 0
        if not decided.any():
            raise InputError("Every decision is missing.")
        groups, notes = self.grouping.read(sensitive_features, mass.rows * decided, mass.clusters)
        if _labelled_by_decision(y, decisions, mass):
            notes.append(SELECTIVE_LABELS)
            y = np.full_like(y, -1)
        constraint = Constraint(self.constraints or ("equalized_odds" if (y >= 0).any() else "demographic_parity"))
        details = {"confidence": self.confidence, "favorable": self.favorable, "constraint": constraint, "notes": notes}
        details["missing_decision"] = int(mass.rows[~decided].sum())
        if not decided.all():
            groups, y, decisions, mass = groups.take(decided), y[decided], decisions[decided], mass.take(decided)
            scores = None if scores is None else scores[decided]
        result = measure(groups, target, y, decisions[:, None] > 0, mass, scores, **details)
        if not result.has_labels:
            result.cell_rates()  # refuses a criterion that needs them
        return result

    def _oriented(
        self, target: Binary, y_score: pd.DataFrame, y: np.ndarray, mass: Mass, decides: bool
    ) -> tuple[Binary, np.ndarray]:
        """The scores of the positive label. Where nobody named it, it is the one that they are clearly higher for."""
        both = y_score.shape[1] == 2
        if both and all(name in target.classes for name in y_score.columns) and target.classes != [0, 1]:
            return target, as_numbers(y_score[target.positive], "y_score")
        scores = as_numbers(y_score.iloc[:, 1] if both else y_score, "y_score")
        if np.isinf(scores).any():
            raise InputError("y_score holds infinite values.")
        if both:  # as `predict_proba` orders them
            second = target.classes.index(max(target.classes, key=lambda label: (isinstance(label, str), label)))
            scores = scores if second == target.positive_code else as_numbers(y_score.iloc[:, 0], "y_score")
        towards_positive = lean(np.nan_to_num(scores), y, mass.rows * ~np.isnan(scores)) * (
            2 * target.positive_code - 1
        )
        if target.assumed and not both:
            if abs(towards_positive) < CLEAR_LEAN:
                target.require_positive("What the scores mean")
            return replace(target, positive_code=int(towards_positive > 0)), scores
        if decides and towards_positive < -CONTRARY_LEAN:
            raise contrary_scores(target.positive, target.classes[1 - target.positive_code])
        return target, scores

    def _above(self, scores: np.ndarray) -> np.ndarray:
        low, high = np.nanmin(scores, initial=np.inf), np.nanmax(scores, initial=-np.inf)
        if self.threshold is None and (low < 0 or high > 1):
            raise InputError(
                f"y_score runs from {low:g} to {high:g}, so it does not hold probabilities. "
                "Say where it is cut with threshold= (--threshold)."
            )
        threshold = 0.5 if self.threshold is None else self.threshold
        check_between("threshold", threshold, *((0, 1) if 0 <= low < high < 1 else (-np.inf, np.inf)))
        return scores >= threshold if self.inclusive else scores > threshold


def _labelled_by_decision(y: np.ndarray, decisions: np.ndarray, mass: Mass) -> bool:
    """Whether one decision hides the label, as declining a loan does."""
    if y.min() >= 0:
        return False
    rows, labelled = (np.bincount(decisions + 1, mass.rows * part, 3)[1:] for part in (1, y >= 0))
    shares = labelled / np.maximum(rows, 1)
    return bool(rows.min() >= 20 and shares.min() < _HIDDEN_SHARE * shares.max())


def _labels(truth: pd.Series | None, predicted: pd.Series | None) -> pd.Series:
    """The distinct labels. Where the true ones are one word or none, the decisions show the rest."""
    values = pd.Series([] if truth is None else truth.unique())
    known = distinct(values)[1] if values.nunique() < 2 else None
    if known is None or (known and set(known) <= {0, 1}):
        return values
    if predicted is None:
        return values if known else pd.Series([0, 1])
    decided = pd.Series(predicted.unique())
    scored = pd.api.types.is_float_dtype(decided) and decided.nunique() > 2  # refused later, as scores
    return pd.Series([0, 1] if scored else [*known, *decided])
