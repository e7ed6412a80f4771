"""What the pages of audits, comparisons and fronts share."""

from typing import NamedTuple

import numpy as np

from fairfront.auditing.measurement import Measurement
from fairfront.auditing.result import Result
from fairfront.presentation import glossary, group_tables
from fairfront.presentation.calibration_tables import calibration_grid
from fairfront.presentation.chart_data import distribution_charts
from fairfront.presentation.formats import level
from fairfront.presentation.group_tables import by_attribute, has_impact_ratios
from fairfront.presentation.limit_tables import criteria_asked, criteria_table
from fairfront.presentation.names import FoundSection, Names, PageWording
from fairfront.presentation.privacy import privacy_notes
from fairfront.presentation.table import Table


class Layout(NamedTuple):
    """What every page needs in order to explain itself."""

    title: str
    metadata: dict[str, str]
    notes: list[str]
    definitions: dict[str, str]
    level: str
    favorable: str
    has_labels: bool
    is_clustered: bool
    is_weighted: bool
    is_approximate: bool
    found: FoundSection | None = None


class AttributeSection(NamedTuple):
    """The tables and pictures of one attribute."""

    name: str
    rates: Table
    distributions: list[str]
    scores: Table | None
    calibration: Table | None
    criteria: Table


def layout(
    usual_title: str, audit: Measurement, wording: PageWording, names: Names, notes: list[str], terms: dict[str, str]
) -> Layout:
    """`terms` are defined before those of the audit's figures."""
    moments = audit.sums.moments
    measured = [each for result in audit.one_per_partition for each in result.sums.measured.values()]
    total_weight_and_squares = moments.sums[0, -1].sum(), moments.squares[0, -1].sum()
    return Layout(
        title=usual_title if wording.title is None else str(wording.title),
        metadata={str(key): str(value) for key, value in (wording.metadata or {}).items()},
        notes=notes + privacy_notes(audit),
        definitions=terms | glossary.definitions(audit, names),
        level=level(audit.confidence),
        favorable=repr(names.favorable(audit)),
        has_labels=audit.has_labels,
        is_clustered=moments.clustered is not None,
        is_weighted=not np.allclose(total_weight_and_squares, moments.sizes[-1]),
        is_approximate=any(each.moments.is_approximate for each in measured),
        found=None if wording.found_groups is None else wording.found_groups.section,
    )


def subject_facts(audit: Measurement, label: str | None, names: Names) -> dict[str, str]:
    """Return the lines that say what is predicted, and for whom."""
    return {
        "Outcome": glossary.outcome_sentences(audit, label, names),
        "Groups": glossary.attribute_words(audit, names),
    }


def impact_tables(audit: Measurement, names: Names, before: Measurement | None = None) -> list[Table]:
    if not has_impact_ratios(audit):
        return []
    old = {} if before is None else by_attribute(before, names)
    results = by_attribute(audit, names)
    return [group_tables.impact_table(name, result, old.get(name), names) for name, result in results.items()]


def attribute_sections(
    audit: Measurement, names: Names, before: Measurement | None = None, with_calibration: bool = True
) -> list[AttributeSection]:
    old_results = {} if before is None else by_attribute(before, names)
    sections = []
    for name, result in by_attribute(audit, names).items():
        old = old_results.get(name)
        section = AttributeSection(
            name=name,
            rates=group_tables.rates_table(name, result, old, names),
            distributions=_distributions(name, result, old, names),
            scores=group_tables.scores_table(name, result, old, names),
            calibration=calibration_grid(name, result, names) if with_calibration else None,
            criteria=criteria_table(name, result, criteria_asked(audit, result), old, names),
        )
        sections.append(section)
    return sections


def _distributions(attribute: str, result: Result, before: Result | None, names: Names) -> list[str]:
    distributions = distribution_charts(result, before, names)
    if not distributions:
        return []
    from fairfront.presentation import charts

    return [charts.distribution_svg(chart, attribute) for chart in distributions]
