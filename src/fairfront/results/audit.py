"""Each group's rates, and the gaps and ratios between groups, with intervals."""

import os
from typing import TYPE_CHECKING, Self, Unpack

import pandas as pd

from fairfront.auditing.adding import added
from fairfront.auditing.measurement import Measurement
from fairfront.core.findings import Assume, read_statements
from fairfront.core.types import Json, Label
from fairfront.errors import InputError
from fairfront.presentation import audit_data, audit_sentences, audit_views
from fairfront.presentation.chart_data import trend_chart
from fairfront.presentation.group_tables import undefined_rates
from fairfront.presentation.names import PageOptions, PageWording
from fairfront.results.audit_files import save_audits

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Audit(Measurement):
    """How one model's predictions fall on each group. It holds sums, and no individual's row.

    `audit` returns one, and `point.audit` is one of a point's holdout rows. With a list of constraints, `audit[i]`
    is the part for the i-th, `gap()` and `ratio()` are the worst of the parts, and tables list every attribute.

    Attributes:
        verdict: `"met"`, `"inconclusive"` or `"breached"`; None if there is no tolerance. `passed` is whether it
            is met.
        breach: With `by=`, the first period at which a breach is shown, or None.
        periods: With `by=`, the audit of each period or segment.
        missing_group: How many rows belong to no group. `missing_label` and `missing_decision` are alike.

    Example:
        >>> result = ff.audit([1, 0, 1, 0], [1, 1, 1, 0], sensitive_features=list("aabb"))
        >>> result.by_group.selection_rate.to_dict()
        {'a': 1.0, 'b': 0.5}
    """

    @property
    def parts(self) -> list[Self]:
        """The audit of each constraint alone."""
        return [self[place] for place in range(len(self))]

    @property
    def rule(self) -> str:
        """A sentence on where the scores were cut. It is empty if the decisions were given."""
        return audit_sentences.cut_sentence(self.cut)

    @property
    def by_group(self) -> pd.DataFrame:
        """One row a group (and class, if there are several): its size, and each rate with its `_low` and `_high`."""
        return audit_data.by_group(self)

    @property
    def overall(self) -> pd.Series | pd.DataFrame:
        """The columns of `by_group`, over all rows."""
        return audit_data.overall(self)

    @property
    def calibration(self) -> pd.DataFrame:
        """Mean score against share positive, with that share's interval, for each tenth of each group's own scores."""
        return audit_data.calibration(self)

    @property
    def jigsaw_score(self) -> float:
        """The final score of Jigsaw's "Unintended Bias" competition. It is NaN if a group lacks one of the labels.

        It is the mean of four numbers: the overall AUC, and the power means (p = -5) over the groups of `auc`,
        `bpsn_auc` and `bnsp_auc`. The background of `Memberships` is no group here.
        """
        return audit_data.jigsaw_score(self)

    @property
    def impact_ratios(self) -> pd.DataFrame:
        """Each group's `rate` of the favourable outcome, and its `ratio` to the reference's, or to the highest.

        `low` and `high` are the ratio's interval, and `p_value` is that of a two-sided z-test of equal rates. A
        group that was left out for its size has a rate and no ratio.
        """
        return audit_data.impact_ratios(self)

    @property
    def trend(self) -> pd.DataFrame:
        """With `by=`, one row for each period and constraint: its gap, its ratio, their bounds and its verdict."""
        return audit_data.trend(self)

    @property
    def undefined(self) -> dict[str, list[Label]]:
        """The groups that have no rows to measure a rate on. Gaps compare the other groups."""
        undefined: dict[str, list[Label]] = {}
        for result in self.results:
            for rate, groups in undefined_rates(result).items():
                undefined[rate] = list(dict.fromkeys([*undefined.get(rate, []), *groups]))
        return undefined

    def plus(self, other: "Audit", *, assume: Assume = None) -> "Audit":
        """The audit of both sets of rows, from their sums. `a + b` and `sum(audits)` do the same, with no statement.

        Args:
            other: An audit of other rows, with the same options. It may have other groups and periods.
            assume: `"separate_clusters"` narrows the intervals, and `"separate_rows"` adds audits that look the same.

        Example:
            >>> first = ff.audit(y_pred=y[:100], sensitive_features=sex[:100])
            >>> second = ff.audit(y_pred=y[100:300], sensitive_features=sex[100:300])
            >>> (first + second).rows
            300
        """
        if not isinstance(other, Audit):
            raise InputError(f"An audit adds to an audit of one model, and not to a {type(other).__name__}.")
        return Audit.of(added(self, other, read_statements(assume)))

    def __add__(self, other: "Audit") -> "Audit":
        return self.plus(other)

    def __radd__(self, other: int) -> "Audit":
        return self if other == 0 else NotImplemented

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the sums as a folder that `load` opens.

        Args:
            path: The folder.
            force: Replace an audit that was saved there.
        """
        save_audits({None: self}, path, force)

    def remarks(self) -> list[str]:
        """All that a reader of the numbers should be told."""
        return audit_sentences.remarks(self)

    def finding(self) -> str:
        """The result in plain sentences."""
        return audit_sentences.finding(self)

    def to_dict(self) -> Json:
        """Everything, as JSON values. What is undefined is None, and so are the means of one or two persons."""
        return audit_data.as_json(self)

    def metrics(self) -> dict[str, float]:
        """A flat dict of finite numbers for an experiment tracker, with names such as `equalized_odds/sex/gap`."""
        return audit_data.metrics(self)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the trend of an audit with `by=`, and return the Matplotlib axes."""
        from fairfront.presentation import charts

        return charts.draw(trend_chart(self), ax)

    def page(self, **wording: Unpack[PageOptions]) -> str:
        """The report, as HTML. It takes the title, names and metadata that `report` does."""
        return audit_views.page(self, PageWording(**wording))

    def __repr__(self) -> str:
        return audit_views.as_text(self)

    def _repr_html_(self) -> str:
        return audit_views.notebook_view(self)
