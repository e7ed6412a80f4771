"""Each group's rates, and the gaps and ratios between groups, with intervals."""

from typing import Any

import pandas as pd

from fairfront.auditing import report, tables, wording
from fairfront.auditing.caption import Caption
from fairfront.auditing.measurement import Measurement


class Audit(Measurement):
    """How one model's predictions fall on each group. It holds sums, and no individual's row.

    `audit` returns one, and `point.audit` is one of a point's holdout rows. With a list of constraints, `audit[i]`
    is the part for the i-th, `gap()` and `ratio()` are the worst of the parts, and tables list every attribute.

    Attributes:
        periods: With `by=`, the audit of each period or segment.
        missing_group: How many rows belong to no group. `missing_label` and `missing_decision` are alike.

    Example:
        >>> result = ff.audit([1, 0, 1, 0], [1, 1, 1, 0], sensitive_features=list("aabb"))
        >>> result.by_group.selection_rate.to_dict()
        {'a': 1.0, 'b': 0.5}
    """

    @property
    def by_group(self) -> pd.DataFrame:
        """One row a group (and class, if there are several): its size, and each rate with its `_low` and `_high`."""
        return tables.of_each_attribute(self, tables.by_group)

    @property
    def overall(self) -> Any:
        """The columns of `by_group`, over all rows."""
        return tables.overall(self)

    @property
    def calibration(self) -> pd.DataFrame:
        """Mean score against share positive, for each group and tenth of the score range."""
        return tables.of_each_attribute(self, tables.calibration)

    @property
    def impact_ratios(self) -> pd.DataFrame:
        """Each group's `rate` of the favourable outcome, and its `ratio` to the reference's, or to the highest.

        `low` and `high` are the ratio's interval, and `p_value` is that of a two-sided z-test of equal rates. A
        group that was left out for its size has a rate and no ratio.
        """
        return tables.of_each_attribute(self, tables.impact_ratios)

    @property
    def trend(self) -> pd.DataFrame:
        """With `by=`, one row for each period and constraint: its gap, its ratio and whether it passed."""
        return tables.trend(self)

    @property
    def undefined(self) -> dict[str, list[Any]]:
        """The groups that have no rows to measure a rate on. Gaps compare the other groups."""
        return tables.undefined(self)

    def remarks(self) -> list[str]:
        """All that a reader of the numbers should be told."""
        return wording.remarks(self)

    def finding(self) -> str:
        """The result in plain sentences."""
        return wording.finding(self)

    def to_dict(self) -> dict[str, Any]:
        """Everything, as JSON values. What is undefined is None."""
        return tables.as_json(self, wording.remarks)

    def plot(self, ax: Any = None) -> Any:
        """Draw the trend of an audit with `by=`, and return the Matplotlib axes."""
        from fairfront.io import charts

        return charts.on_axes(charts.draw_trend, report.trend_chart(self), ax)

    def page(self, **caption: Any) -> str:
        """The report, as HTML. It takes the title, names and metadata that `report` does."""
        return report.page(self, Caption(**caption))

    def __repr__(self) -> str:
        return wording.as_text(self)

    def _repr_html_(self) -> str:
        return report.for_notebook(self)
