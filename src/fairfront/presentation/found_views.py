"""The groups that a search found, as a table, in sentences and as a page."""

from dataclasses import dataclass

import numpy as np

from fairfront.auditing.found_groups import Confirmed
from fairfront.core.types import Json
from fairfront.presentation import html
from fairfront.presentation.formats import capitalised, count, level, number, percent, plural
from fairfront.presentation.frames import as_frame, as_records, finite
from fairfront.presentation.names import FoundSection, PageWording
from fairfront.presentation.page_parts import Layout
from fairfront.presentation.table import MixedNumbers, Numbers, Table, TableColumn, Value, Words, ends_of

HARD_IS_NOT_UNFAIR = (
    "A group may be badly served because its rows are hard for any model, or because its labels are of one kind. "
    "Whether that is unfair is for a person to judge."
)


@dataclass(frozen=True, eq=False, repr=False)
class ShownGroups:
    confirmed: Confirmed
    rate: str
    """The words for what was compared."""
    is_share: bool
    higher_is_worse: bool
    confidence: float
    has_clusters: bool
    is_weighted: bool
    notes: list[str]


def table(found: ShownGroups) -> Table:
    groups, style = found.confirmed.groups, percent if found.is_share else number
    columns: list[TableColumn] = [
        Words("Where", [group.rule for group in groups], key="rule"),
        Numbers("Rows", np.array([group.size for group in groups], dtype=int), count, key="size"),
        Numbers("Share", np.array([group.share for group in groups]), percent, key="share"),
    ]
    for heading, key in ((capitalised(found.rate), "rate"), ("In the other rows", "others")):
        values = [Value(value, style, low, high) for value, low, high in (getattr(group, key) for group in groups)]
        columns.append(MixedNumbers(heading, values, key=key, interval_keys=ends_of(key)))
    note = (
        f"Figures are of the {found.confirmed.confirming_rows:,} confirming rows that the rate is among. Ranges are "
        f"{level(found.confidence)} confidence intervals, each for one group. Groups may overlap."
    )
    return Table("Groups that nobody named", columns, note=note)


def finding(found: ShownGroups) -> str:
    groups, tested, searched, confirming = found.confirmed
    worse = f"a {'higher' if found.higher_is_worse else 'lower'} {found.rate} than the other rows"
    how = f"A search of {searched:,} rows proposed {tested} {plural('rule', tested)}"
    if not groups:
        how += f", and {confirming:,} other rows confirmed none" if tested else ""
        return f"No group was shown to have {worse}. {how}. A small group or a small difference may have been missed."
    return (
        f"At {level(found.confidence)} confidence, {len(groups)} {'group has' if len(groups) == 1 else 'groups have'} "
        f"{worse}. {how}, and {confirming:,} other rows confirmed {len(groups)}."
    )


def remarks(found: ShownGroups) -> list[str]:
    return found.notes + ([HARD_IS_NOT_UNFAIR] if found.confirmed.groups else [])


def section(found: ShownGroups) -> FoundSection:
    return FoundSection(finding(found), table(found) if found.confirmed.groups else None, remarks(found))


def as_json(found: ShownGroups) -> Json:
    frame = as_frame(table(found)).set_index("rule")
    _, tested, searched, confirming = found.confirmed
    return {
        "rate": found.rate,
        "worse": "higher" if found.higher_is_worse else "lower",
        "confidence": found.confidence,
        "groups": finite(as_records(frame)),
        "rules_tested": tested,
        "searched_rows": searched,
        "confirming_rows": confirming,
        "notes": remarks(found),
    }


def page(found: ShownGroups, wording: PageWording) -> str:
    layout = Layout(
        title="Groups that nobody named" if wording.title is None else str(wording.title),
        metadata={str(key): str(value) for key, value in (wording.metadata or {}).items()},
        notes=remarks(found) or ["None."],
        definitions={
            "Searched rows": "A random part of the rows, on which the rules were found.",
            "Confirming rows": "The other rows. They alone test the rules, and give every figure.",
            "Confidence": "The chance that no listed group is here by luck, allowing for every rule tested.",
        },
        level=level(found.confidence),
        favorable="",
        has_labels=True,
        is_clustered=found.has_clusters,
        is_weighted=found.is_weighted,
        is_approximate=not found.is_share,
    )
    return html.render("found.html", page=layout, found=section(found))
