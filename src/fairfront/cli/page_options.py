"""From the options that word a report, to the arguments of `ff.report`."""

from fairfront.auditing.measurement import Measurement
from fairfront.cli.arguments import label_named, pairs
from fairfront.cli.options import Wording
from fairfront.core.types import Label
from fairfront.presentation.names import ColumnValue, GroupNames, PageOptions, PageWording, column_values


def check_wording(wording: Wording) -> None:
    """Refuse what can be refused before any row is read."""
    pairs(wording.name_outcome, "--name-outcome")
    pairs(wording.name_group, "--name-group")
    pairs(wording.metadata, "--metadata")


def caption_of(wording: Wording, *audits: Measurement) -> PageOptions:
    """Return the arguments of `ff.report`, once the names are known to fit the audits."""
    labels = audits[0].target.classes
    outcomes = pairs(wording.name_outcome, "--name-outcome")
    options = PageOptions(
        title=wording.title,
        label=wording.name_label,
        outcome_names={label_named(value, labels): name for value, name in outcomes.items()},
        group_names=_group_names(pairs(wording.name_group, "--name-group"), audits),
        metadata=pairs(wording.metadata, "--metadata"),
    )
    PageWording(**options).names(*audits)
    return options


def _group_names(given: dict[str, str], audits: tuple[Measurement, ...]) -> GroupNames:
    """A value may hold a colon itself, so "column:value" is read as such only if that column has that value."""
    known = set(column_values(*audits)) if given else set()
    plain: dict[Label, str] = {}
    by_column: dict[Label, dict[Label, str]] = {}
    for text, name in given.items():
        column, colon, value = text.partition(":")
        if colon and ColumnValue(column, value) in known:
            by_column.setdefault(column, {})[value] = name
        else:
            plain[text] = name
    return {**plain, **by_column}
