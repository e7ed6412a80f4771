"""Each group's rates, and the gaps and ratios between groups, with intervals."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from fairfront.auditing.scores import AUCS, CALIBRATION_BINS, ScoreSummary
from fairfront.core.constraints import CRITERIA, Constraint
from fairfront.core.intervals import Estimate, Rates
from fairfront.core.moments import Moments
from fairfront.core.rates import RATES
from fairfront.core.target import Binary
from fairfront.errors import InputError, listing
from fairfront.io import page

NAN = float("nan")


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """How one model's decisions fall on each group. It holds sums, and no individual's row.

    `audit` returns one, and `point.audit` is one of a point's holdout rows.

    Example:
        >>> result = ff.audit([1, 0, 1, 0], [1, 1, 1, 0], sensitive_features=list("aabb"))
        >>> result.by_group.selection_rate.to_dict()
        {'a': 1.0, 'b': 0.5}
    """

    groups: list[Any]
    target: Binary
    moments: Moments
    constraint: Constraint
    """What `gap()` and `ratio()` measure when no criterion is named."""
    scores: ScoreSummary | None = None
    confidence: float = 0.95
    favorable: Any = None
    missing_group: int = 0
    missing_label: int = 0
    missing_decision: int = 0
    notes: list[str] = field(default_factory=list)

    @property
    def pos_label(self) -> Any:
        return self.target.positive

    @property
    def rows(self) -> int:
        return int(self.moments.sizes[-1])

    @property
    def constraints(self) -> str:
        return self.constraint.criterion

    @property
    def accuracy(self) -> float:
        return float(np.trace(self.moments.confusion))

    @property
    def has_labels(self) -> bool:
        return not np.isnan(self.accuracy)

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
        if self.scores is None or not self.scores.rows.any():
            raise InputError("Calibration needs labels, and probabilities as y_score=.")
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
        empty = {
            rate: np.flatnonzero(np.isnan(self.moments.rate(RATES[rate]).value[0, :-1])) for rate in self.rate_names
        }
        return {rate: [self.groups[g] for g in groups] for rate, groups in empty.items() if len(groups)}

    @property
    def rate_names(self) -> list[str]:
        """The rates that can be measured."""
        return [name for name, rate in RATES.items() if self.has_labels or not rate.needs_labels]

    @property
    def criteria(self) -> list[str]:
        """The criteria that can be measured with what is known of the labels."""
        known = [name for name, rates in CRITERIA.items() if set(rates) <= set(self.rate_names)]
        return [name for name in known if not (self.target.assumed and Constraint(name).needs_positive)]

    def cell_rates(self, constraints: str | None = None) -> Rates:
        constraint = replace(self.constraint, criterion=constraints or self.constraints).check(self.target)
        if constraint.needs_labels and not self.has_labels:
            raise InputError(
                f"{constraint.criterion} needs true labels, of rows with either decision. Without them, use "
                'constraints="demographic_parity" (--constraints demographic_parity).'
            )
        return self.moments.rates(constraint.rates, constraint.compared(len(self.groups)))

    def favorable_rates(self, favorable: Any) -> Rates:
        rates = self.cell_rates("demographic_parity")
        return rates if self.target.favors_positive(favorable) else rates.complement()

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
            self.target.require_positive("A ratio")
            rates = self.cell_rates(constraints)
        return Estimate(NAN, NAN, NAN) if self.moments.is_constant else rates.ratio_estimate(self.confidence)

    def ratios(self) -> dict[str, Estimate]:
        """Every ratio that can be measured."""
        if self.target.assumed:
            return {} if self.favorable is None else {"demographic_parity": self.ratio("demographic_parity")}
        return {name: self.ratio(name) for name in self.criteria}

    def remarks(self) -> list[str]:
        """All that a reader of the numbers should be told."""
        remarks = [f"The positive label is {self.target.describe()}."]
        if self.missing_label and self.has_labels:
            remarks.append(f"{self.missing_label:,} rows have no label; they count only in the selection rate.")
        if self.missing_decision:
            remarks.append(f"{self.missing_decision:,} rows have no decision and are left out.")
        if self.missing_group:
            remarks.append(f"{self.missing_group:,} rows belong to no group; they count only in overall figures.")
        for rate, groups in self.undefined.items():
            remarks.append(f"The {rate} of {listing(groups)} is undefined: there are no rows to measure it on.")
        if self.moments.is_constant:
            remarks.append("Every decision is the same, so the gaps are zero and the ratios are undefined.")
        return remarks + self.notes

    def to_dict(self) -> dict[str, Any]:
        """Everything, as JSON values. What is undefined is None."""
        return without_nan(
            {
                "rows": self.rows,
                "missing_group": self.missing_group,
                "missing_label": self.missing_label,
                "missing_decision": self.missing_decision,
                "positive_label": self.target.merged or self.pos_label,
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
        columns = {"size": self.moments.sizes}
        for name, rate in RATES.items():
            rates = self.moments.rate(rate)
            low, high = np.where(np.isnan(rates.value), NAN, rates.bounds((1 - self.confidence) / 2))
            columns |= {name: rates.value[0], f"{name}_low": low[0], f"{name}_high": high[0]}
        if self.scores is not None:
            lows, highs = self.scores.auc_bounds(self.confidence)
            for name, value, low, high in zip(AUCS, self.scores.auc.T, lows.T, highs.T):
                columns |= {name: value, f"{name}_low": low, f"{name}_high": high}
            columns["calibration_error"] = self.scores.calibration_error
        return pd.DataFrame(columns)

    def __repr__(self) -> str:
        table = self.by_group[["size", *self.rate_names]].to_string(float_format="{:.3f}".format)
        gaps = [f"{name} gap: {self.gap(name)}" for name in self.criteria]
        return "\n".join([f"Audit of {self.rows:,} rows", table, *gaps, *self.remarks()])

    def finding(self) -> str:
        """The result in plain sentences."""
        gap, rates = self.gap(), self.cell_rates()
        subject = f"The gap in {self.constraint.words}"
        if np.isnan(gap.value):
            return f"{subject} cannot be measured: fewer than two groups have the rows that it compares."
        pairs = np.nan_to_num(rates.pair_gaps(None), nan=-1)
        stratum, high, low = np.unravel_index(pairs.argmax(), pairs.shape)
        return (
            f"{subject} is {gap.value:.3f}: the {self.constraint.rates[stratum].words} is "
            f"{rates.value[stratum, high]:.1%} for {self.groups[high]} and {rates.value[stratum, low]:.1%} for "
            f"{self.groups[low]}. With {100 * self.confidence:g}% confidence, the true gap is from {gap.low:.3f} to "
            f"{gap.high:.3f}. {'It is too large to be chance.' if gap.low > 0 else 'It could be chance.'}"
        )

    def view(self) -> dict[str, Any]:
        """What a page shows of it, as a plain record."""
        ratios, sums = self.ratios(), self.scores
        return {
            "finding": self.finding(),
            "criterion": self.constraints,
            "confidence": self.confidence,
            "rates": {name: RATES[name].words for name in self.rate_names},
            "groups": self.table().assign(name=[*self.groups, "Everyone"]).to_dict("records"),
            "gaps": {
                name: {"words": Constraint(name).words, "gap": self.gap(name), "ratio": ratios.get(name)}
                for name in self.criteria
            },
            "scored": sums is not None,
            "calibration": sums
            and sums.rows.any()
            and np.stack([sums.rows, sums.weight, sums.observed], axis=2).tolist(),
            "remarks": self.remarks(),
        }

    def page(self) -> str:
        return page.render("audit.html", audit=self.view())

    def _repr_html_(self) -> str:
        return page.render("notebook.html", audit=self.view(), front=None)


def without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_nan(item) for item in value]
    return None if pd.isna(value) else value
