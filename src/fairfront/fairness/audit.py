"""Each group's rates, and the gaps and ratios between groups, with intervals."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fairfront.errors import InputError, check_between, check_choice, listing
from fairfront.fairness.columns import as_column, as_probabilities, as_table, as_weights, check_rows_match, distinct
from fairfront.fairness.criteria import CRITERIA, needs_positive, rates_of
from fairfront.fairness.groups import Bins, Grouping, Groups, raw_groups
from fairfront.fairness.intervals import Estimate, Rates
from fairfront.fairness.labels import Labels, read_labels
from fairfront.fairness.scores import AUCS, CALIBRATION_BINS, ScoreSummary
from fairfront.fairness.tally import Mass, Tally

RATES = ["selection_rate", "tpr", "fpr", "precision", "accuracy"]
NAN = float("nan")


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """How one model's decisions fall on each group. It holds counts, and no individual's row."""

    groups: list[Any]
    labels: Labels
    tally: Tally
    scores: ScoreSummary | None = None
    confidence: float = 0.95
    favorable: Any = None
    constraints: str = "equalized_odds"
    """What `gap()` and `ratio()` measure when no criterion is named."""
    missing_group: int = 0
    missing_label: int = 0
    notes: list[str] = field(default_factory=list)

    @property
    def pos_label(self) -> Any:
        return self.labels.positive

    @property
    def rows(self) -> int:
        return int(self.tally.rows[-1].sum())

    @property
    def by_group(self) -> pd.DataFrame:
        """One row a group: its size, and each rate with its `_low` and `_high`."""
        return self.table().iloc[:-1].set_axis(pd.Index(self.groups, name="group"))

    @property
    def overall(self) -> pd.Series:
        """The columns of `by_group`, over all rows."""
        return self.table().iloc[-1].rename("overall")

    @property
    def calibration(self) -> pd.DataFrame:
        """Mean score against share positive, for each group and tenth of the score range."""
        if self.scores is None:
            raise InputError("Calibration needs scores. Pass y_score= to the audit.")
        sums = self.scores
        group, tenth = np.nonzero(sums.weight[:-1])
        return pd.DataFrame(
            {
                "group": [self.groups[g] for g in group],
                "score_from": tenth / CALIBRATION_BINS,
                "size": sums.rows[group, tenth].astype(int),
                "mean_score": sums.predicted[group, tenth] / sums.weight[group, tenth],
                "share_positive": sums.observed[group, tenth] / sums.weight[group, tenth],
            }
        )

    @property
    def undefined(self) -> dict[str, list[Any]]:
        """The groups that have no rows to measure a rate on. Gaps compare the other groups."""
        empty = {rate: np.flatnonzero(np.isnan(self.tally.rate(rate).value[:-1])) for rate in RATES}
        return {rate: [self.groups[g] for g in groups] for rate, groups in empty.items() if len(groups)}

    @property
    def criteria(self) -> list[str]:
        """The criteria that can be measured with what is known of the labels."""
        return [name for name in CRITERIA if not (self.labels.assumed and needs_positive(name))]

    def cell_rates(self, constraints: str | None = None) -> Rates:
        return self.tally.rates(rates_of(constraints or self.constraints, self.labels))

    def favorable_rates(self, favorable: Any) -> Rates:
        rates = self.cell_rates("demographic_parity")
        return rates if self.labels.favors_positive(favorable) else rates.complement()

    def gap(self, constraints: str | None = None) -> Estimate:
        """The largest group rate less the smallest. For equalized odds, the larger of two such gaps."""
        return self.cell_rates(constraints).gap_estimate(self.confidence)

    def ratio(self, constraints: str | None = None, *, favorable: Any = None) -> Estimate:
        """The least group rate over the greatest; NaN for a model that predicts one class.

        For demographic parity the rate is that of the `favorable` outcome, or else of the positive label.
        """
        favorable = self.favorable if favorable is None else favorable
        if favorable is not None and (constraints or self.constraints) == "demographic_parity":
            rates = self.favorable_rates(favorable)
        else:
            self.labels.require_positive("A ratio")
            rates = self.cell_rates(constraints)
        return Estimate(NAN, NAN, NAN) if self.tally.is_constant else rates.ratio_estimate(self.confidence)

    def ratios(self) -> dict[str, Estimate]:
        """Every ratio that can be measured."""
        if self.labels.assumed:
            return {} if self.favorable is None else {"demographic_parity": self.ratio("demographic_parity")}
        return {name: self.ratio(name) for name in CRITERIA}

    def remarks(self) -> list[str]:
        """All that a reader of the numbers should be told."""
        remarks = [f"The positive label is {self.labels.describe()}."]
        if self.missing_label:
            remarks.append(f"{self.missing_label:,} rows have no label and are left out.")
        if self.missing_group:
            remarks.append(f"{self.missing_group:,} rows belong to no group; they count only in overall figures.")
        for rate, groups in self.undefined.items():
            remarks.append(f"The {rate} of {listing(groups)} is undefined: there are no rows to measure it on.")
        if self.tally.is_constant:
            remarks.append("Every decision is the same, so the gaps are zero and the ratios are undefined.")
        return remarks + self.notes

    def to_dict(self) -> dict[str, Any]:
        """Everything, as JSON values. What is undefined is None."""
        return without_nan(
            {
                "rows": self.rows,
                "missing_group": self.missing_group,
                "missing_label": self.missing_label,
                "positive_label": self.labels.merged or self.pos_label,
                "confidence": self.confidence,
                "gaps": {name: self.gap(name)._asdict() for name in self.criteria},
                "ratios": {name: ratio._asdict() for name, ratio in self.ratios().items()},
                "overall": self.overall.to_dict(),
                "by_group": self.by_group.reset_index().to_dict("records"),
                "notes": self.remarks(),
            }
        )

    def table(self) -> pd.DataFrame:
        """`by_group` and then `overall`, by position."""
        columns = {"size": self.tally.rows.sum(axis=(1, 2)).astype(int)}
        for name in RATES:
            rates = self.tally.rate(name)
            low, high = np.where(np.isnan(rates.value), NAN, rates.bounds((1 - self.confidence) / 2))
            columns |= {name: rates.value, f"{name}_low": low, f"{name}_high": high}
        if self.scores is not None:
            lows, highs = self.scores.auc_bounds(self.confidence)
            for name, value, low, high in zip(AUCS, self.scores.auc.T, lows.T, highs.T):
                columns |= {name: value, f"{name}_low": low, f"{name}_high": high}
            columns["calibration_error"] = self.scores.calibration_error
        return pd.DataFrame(columns)

    def __repr__(self) -> str:
        table = self.by_group[["size", *RATES]].to_string(float_format="{:.3f}".format)
        gaps = [f"{name} gap: {self.gap(name)}" for name in self.criteria]
        return "\n".join([f"Audit of {self.rows:,} rows", table, *gaps, *self.remarks()])

    def _repr_html_(self) -> str:
        from fairfront.reporting.page import notebook_view

        return notebook_view(self)


def without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_nan(item) for item in value]
    return None if pd.isna(value) else value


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
