"""Quality and volume over all rows."""

from collections.abc import Mapping
from typing import NamedTuple

from fairfront.auditing.measurement import Measurement
from fairfront.core.outcomes import DEVIANCES
from fairfront.presentation.formats import Style, capitalised, count, decimal, number, percent
from fairfront.presentation.group_tables import figure_columns, measurable_rates
from fairfront.presentation.names import Names
from fairfront.presentation.table import BLANK, MixedNumbers, Table, TableColumn, Value, Words

_MOST_CLASSES = 5
"""The shares of this many fit one line of a printed page."""


class Quality(NamedTuple):
    """How one measure of quality is written."""

    words: str
    style: Style
    article: str = "a"

    @property
    def heading(self) -> str:
        return capitalised(self.words)


QUALITIES = {
    "accuracy": Quality("accuracy", percent, "an"),
    "balanced_accuracy": Quality("balanced accuracy", percent),
    "cost": Quality("mean cost of errors", number),
    "auc": Quality("AUC", decimal, "an"),
    "log_loss": Quality("log loss", number),
    "squared_error": Quality("mean squared error", number),
    "deviance": Quality("mean deviance", number),
    "deviance_explained": Quality("share of deviance explained", decimal),
    "r2": Quality("share of variance explained", decimal),
}
"""By the names that `front.quality` gives them."""


def overall_figures(audit: Measurement, names: Names) -> dict[str, Value]:
    """Return quality and volume by their headings, with the rows that quality is measured on if those are not all."""
    result, sums = audit.results[0], audit.sums
    figures = {}
    if audit.has_decisions and sums.has_overall_error_rates:
        figures["Accuracy"] = Value(audit.accuracy, percent)
    if sums.scores is not None:
        figures["AUC"] = Value(sums.scores.auc[-1, 0], decimal)
        if sums.scores.has_calibration:
            figures["Mean calibration error"] = Value(sums.scores.calibration_error[-1], decimal)
    if not audit.target.has_decisions:
        columns = figure_columns(result)
        for key in measurable_rates(result):
            figures[str(columns[key].heading)] = Value(columns[key].values[-1], columns[key].style)
    if DEVIANCES in sums.measured:
        figures[QUALITIES["deviance"].heading] = Value(sums.measured[DEVIANCES].mean, number)
    if audit.has_labels and audit.missing_label:
        figures["Rows with a label"] = Value(audit.labelled_rows, count)
    if audit.has_decisions:
        figures |= _volumes(audit, names)
    return figures


def _volumes(audit: Measurement, names: Names) -> dict[str, Value]:
    shares = audit.sums.moments.selection_rates
    if audit.favorable is not None:
        outcome, is_positive = audit.target.favored(audit.favorable)
        by_label = {names.favorable(audit): shares[outcome] if is_positive else 1 - shares[outcome]}
    elif len(shares) == 1:
        by_label = {names.positive(audit.target): shares[0]}
    else:
        by_label = dict(zip(names.target(audit.target).classes[:_MOST_CLASSES], shares))
    return {f"Share with the decision {label!r}": Value(share, percent) for label, share in by_label.items()}


def quality_table(heading: str, figures: Mapping[str, Mapping[str, Value]], note: str = "") -> Table:
    """Return one row for each model's figures. One that a model lacks is left blank."""
    fullest_first = sorted(figures.values(), key=len, reverse=True)
    columns: list[TableColumn] = [Words(heading, list(figures))]
    for name in dict.fromkeys(name for own in fullest_first for name in own):
        columns.append(MixedNumbers(name, [own.get(name, BLANK) for own in figures.values()]))
    return Table("Quality and volume", columns, note=note, is_stacked=True)
