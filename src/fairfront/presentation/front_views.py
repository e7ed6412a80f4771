"""A front as a chart, in a notebook, as a `repr` and in the terminal."""

from collections.abc import Sequence

import numpy as np

from fairfront.auditing.limit import Tolerance
from fairfront.core.pairs import Measure
from fairfront.front.evidence import Evidence
from fairfront.front.selection import Selection
from fairfront.presentation import frames, html, terminal
from fairfront.presentation.chart_data import FrontChart
from fairfront.presentation.formats import capitalised, level, percent, series
from fairfront.presentation.front_sentences import criterion_words, finding
from fairfront.presentation.front_tables import candidates_table, limits_table, summary_table
from fairfront.presentation.limit_figures import is_impact_ratio
from fairfront.presentation.names import NO_NAMES, Names
from fairfront.presentation.shown_front import SHARE, ShownFront


def front_chart(front: ShownFront, names: Names = NO_NAMES) -> FrontChart:
    points, audit = front.points, front.favoring(front.points[0].audit)
    figures = [front.fairness(point.audit) for point in points]
    quality, values, role = front.qualities
    measure = figures[0].measure
    drawn = audit.limits(front.tolerance)
    criteria = series(list(dict.fromkeys(limit.constraint.words for limit in drawn)))
    if measure == Measure.GAP:
        x_label = f"{'Largest gap' if len(drawn) > 1 else 'Gap'} in {criteria}"
    elif all(map(is_impact_ratio, drawn)):
        x_label = f"Lowest ratio of the rates of {names.favorable(audit)!r}"
    elif measure == Measure.RATIO:
        x_label = f"Lowest ratio in {criteria}"
    elif measure != SHARE:
        x_label = f"{capitalised(measure)} of {criteria} in any group"
    else:
        x_label = "Share of its tolerance that the worst constraint uses"
    return FrontChart(
        fairness=np.array([each.estimate for each in figures]),
        quality=values,
        methods=[front.method(place) for place in range(len(points))],
        original=front.original,
        chosen=front.chosen,
        tolerance=figures[0].tolerance,
        x_label=f"{x_label} (holdout, {level(audit.confidence)} interval)",
        y_label=quality.heading if role == "holdout" else f"{quality.heading} (validation)",
        quality_is_share=quality.style is percent,
        higher_is_fairer=figures[0].higher_is_fairer,
    )


def notebook_view(front: ShownFront) -> str:
    from fairfront.presentation import charts

    svg = charts.as_svg(front_chart(front), charts.NOTEBOOK_SIZE).svg
    return html.notebook_view(finding(front), [candidates_table(front)], svg=svg)


def as_text(front: ShownFront) -> str:
    audit, shown = front.points[0].audit, len(front.few())
    asked = audit.constraints if isinstance(audit.constraints, str) else criterion_words(audit)
    lines = [f"Front of {len(front.points)} models for {asked}", frames.as_text(summary_table(front))]
    if shown < len(front.points):
        lines.append(f"{shown} are shown, and front.table has all.")
    if audit.has_labels and audit.missing_label:
        lines.append(f"Quality is measured on the {audit.labelled_rows:,} holdout rows that have a label.")
    if front.verdict is not None:
        lines.append(f"Verdict: {front.verdict}.")
    return "\n".join(lines)


def print_front(points: Sequence[Evidence], selection: Selection | None, tolerance: Tolerance, every: bool) -> None:
    """Print a few points, or `every` one, and the finding. Why a selection failed is left to its error."""
    front = ShownFront(points, selection)
    places = list(range(len(points))) if every else front.few()
    terminal.show(limits_table(front, places, tolerance))
    if len(places) < len(points):
        terminal.say(
            f"These are {len(places)} of {len(points)} points. The report has them all, and --all prints them."
        )
    if not front.has_failed:
        terminal.say(finding(front))
    elif front.verdict is not None:
        terminal.say(f"Verdict: {front.verdict}.")
