"""The options that word a report."""

from typing import Any

from fairfront.auditing.caption import Caption, values_of
from fairfront.auditing.measurement import Measurement
from fairfront.cli.arguments import label_named, pairs
from fairfront.cli.options import Wording


def check_wording(wording: Wording) -> None:
    """What can be refused before any row is read."""
    for name in ("name_outcome", "name_group", "metadata"):
        pairs(getattr(wording, name), f"--{name.replace('_', '-')}")


def caption_of(wording: Wording, *audits: Measurement) -> dict[str, Any]:
    """The arguments of `ff.report`, once the names are known to fit the audits."""
    labels, known = audits[0].target.classes, values_of(*audits)
    groups: dict[Any, Any] = {}
    for value, name in pairs(wording.name_group, "--name-group").items():
        column, colon, own = value.partition(":")
        if colon and (column, own) in known:
            groups.setdefault(column, {})[own] = name
        else:
            groups[value] = name
    outcomes = pairs(wording.name_outcome, "--name-outcome")
    caption: dict[str, Any] = {
        "title": wording.title,
        "label": wording.name_label,
        "outcome_names": {label_named(value, labels): name for value, name in outcomes.items()},
        "group_names": groups,
        "metadata": pairs(wording.metadata, "--metadata"),
    }
    Caption(**caption).names(*audits)
    return caption
