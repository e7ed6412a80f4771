"""Each group's rates, and the gaps and ratios between groups, with intervals."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fairfront.auditing.scores import AUCS, CALIBRATION_BINS, ScoreSummary
from fairfront.core.constraints import CRITERIA, needs_positive, rates_of
from fairfront.core.intervals import Estimate, Rates
from fairfront.core.moments import Tally
from fairfront.core.target import Labels
from fairfront.errors import InputError, listing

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
        from fairfront.io.page import notebook_view

        return notebook_view(self)


def without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_nan(item) for item in value]
    return None if pd.isna(value) else value
