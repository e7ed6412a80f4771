"""An audit as a page, in a notebook, as a `repr` and in the terminal."""

from dataclasses import replace
from pathlib import Path

from fairfront.atomic import writing
from fairfront.auditing.measurement import Measurement
from fairfront.core.grouping import LEAST_LISTED
from fairfront.presentation import audit_data, glossary, group_tables, html, page_parts, terminal
from fairfront.presentation.audit_sentences import cut_sentence, finding, page_finding, remarks
from fairfront.presentation.chart_data import trend_chart
from fairfront.presentation.formats import capitalised, count, level, percent, with_interval
from fairfront.presentation.frames import frame_text, withholding
from fairfront.presentation.group_tables import by_attribute, has_impact_ratios
from fairfront.presentation.limit_figures import every_limit
from fairfront.presentation.limit_tables import (
    constraints_table,
    criteria_asked,
    criteria_table,
    gap_value,
    side_by_side,
    trend_table,
)
from fairfront.presentation.names import NO_NAMES, PageWording, period_word
from fairfront.presentation.privacy import privacy_notes
from fairfront.presentation.table import WITHHELD
from fairfront.presentation.verdicts import verdict_sentences


def page(audit: Measurement, wording: PageWording) -> str:
    names = wording.names(audit)
    how_labels_were_read, *other_remarks = remarks(audit, names)
    notes = [how_labels_were_read, *names.notes(audit.target), *other_remarks]
    terms = glossary.verdict_terms(audit.alpha) if audit.has_tolerance else {}
    facts = page_parts.subject_facts(audit, wording.label or audit.label, names)
    facts["Rows"] = f"{audit.rows:,}. {cut_sentence(audit.cut)}"
    trend_tables, trend_charts = [], []
    if audit.periods:
        from fairfront.presentation import charts

        trend_tables = side_by_side(capitalised(period_word(audit)), audit.periods, names)
        measures = dict.fromkeys(limit.measure for _, limit in every_limit(audit))
        trend_charts = [charts.for_each_width(trend_chart(audit, measure, names), measure.key) for measure in measures]
    return html.render(
        "audit.html",
        page=page_parts.layout("Fairness audit", audit, wording, names, notes, terms),
        finding=page_finding(audit, names),
        verdict=audit.verdict,
        facts=facts,
        constraints=constraints_table(audit, names, is_tested=audit.has_tolerance),
        ratios=page_parts.impact_tables(audit, names),
        period=period_word(audit),
        trend=trend_tables,
        trend_charts=trend_charts,
        attributes=page_parts.attribute_sections(audit, names),
    )


def notebook_view(audit: Measurement) -> str:
    tables = [constraints_table(audit, is_tested=True)] if audit.has_tolerance else []
    tables += page_parts.impact_tables(audit, NO_NAMES)
    for attribute, result in by_attribute(audit).items():
        tables.append(group_tables.rates_table(attribute, result))
        tables.append(criteria_table(attribute, result, criteria_asked(audit, result)))
    return html.notebook_view(finding(audit), tables, remarks(audit) + privacy_notes(audit))


def as_text(audit: Measurement) -> str:
    lines = [f"Audit of {audit.rows:,} rows"]
    results = by_attribute(audit)
    for attribute, result in results.items():
        frame = audit_data.group_frame(result)[["size", *group_tables.measurable_rates(result)]]
        frame = withholding(frame, group_tables.figure_columns(result).values(), WITHHELD)
        if len(results) > 1:
            frame = frame.rename_axis(index={"group": attribute})
        lines.append(frame_text(frame))
        for criterion in result.criteria:
            gap = gap_value(result, criterion)
            lines.append(f"{criterion} gap: {with_interval(gap.style, gap.value, gap.low, gap.high)}")
    if audit.periods:
        lines.append(frame_text(audit_data.trend(audit)))
    lines.append(" ".join(verdict_sentences(audit)))
    return "\n".join([*lines, *remarks(audit), *privacy_notes(audit, LEAST_LISTED)])


def print_audit(audit: Measurement) -> None:
    """Print the tables. The command that calls it says the verdict, which may be its error."""
    terminal.say(f"Ranges are {level(audit.confidence)} confidence intervals.")
    for attribute, result in by_attribute(audit).items():
        if has_impact_ratios(audit):
            table = group_tables.impact_table(attribute, result, rate_style=percent)
            base = result.comparison.against or " to the highest"
            title = f"Rates of the outcome {audit.favorable!r} by {attribute}, and ratios{base}"
            unknown = [audit_data.UNKNOWN, count(result.sums.coverage.missing_group)]
            terminal.show(replace(table, name=title, footer=unknown), titled=True)
        if audit.has_labels or not has_impact_ratios(audit):
            terminal.show(group_tables.rates_table(attribute, result), titled=True)
            if scores := group_tables.scores_table(attribute, result):
                terminal.show(scores, titled=True)
            terminal.show(criteria_table(attribute, result, criteria_asked(audit, result)))
    if audit.has_tolerance:
        terminal.show(constraints_table(audit, is_tested=True))
    if audit.periods:
        terminal.show(trend_table(audit))
    for note in privacy_notes(audit, LEAST_LISTED):
        terminal.note(note)


def write_trend(audit: Measurement, path: Path) -> None:
    """Draw the trend into a file, in the format of its suffix."""
    from fairfront.presentation import charts

    chart = trend_chart(audit)
    with writing(path) as draft:
        charts.save(chart, draft, path.suffix[1:].lower())
