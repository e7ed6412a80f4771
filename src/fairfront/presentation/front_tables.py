"""Tables with one row for each point of a front, in the measures that were asked for."""

from collections.abc import Sequence
from math import isnan, nan

import numpy as np

from fairfront.auditing.limit import Limit, Tolerance
from fairfront.auditing.result import Result
from fairfront.core.outcomes import DECISIONS
from fairfront.core.pairs import Measure
from fairfront.front.evidence import Evidence
from fairfront.front.quality import objective, quality
from fairfront.presentation.formats import count, decimal, level, percent
from fairfront.presentation.front_sentences import BOTH_ENDS_NOTE
from fairfront.presentation.limit_figures import (
    bound_style,
    is_impact_ratio,
    measured_value,
    rests_on_tiny_group,
    style_of,
    tested_limits,
    worst_ratio,
)
from fairfront.presentation.names import NO_NAMES, Names
from fairfront.presentation.quality_tables import QUALITIES
from fairfront.presentation.shown_front import SHARE, Fairness, Qualities, ShownFront
from fairfront.presentation.table import MixedNumbers, Numbers, Table, TableColumn, Value, Words, ends_of

_SHARE_NOTE = (
    "The share of tolerance is that of the worst constraint: its gap or its highest level, or the shortfall from 1 of "
    "its ratio or its lowest level, over what its tolerance allows. Up to 1, every tolerance is met."
)


def _data(key: str, values: Sequence[float]) -> Numbers:
    """Return a column that only a frame has."""
    return Numbers(None, np.array(values), decimal, key=key)


def points_table(front: ShownFront) -> Table:
    """Return every figure of every point, as `Front.table` has them."""
    points, first = front.points, front.points[0].audit
    on_holdout = [quality(point.audit, point.costs) for point in points]
    on_validation = [quality(point.validation, point.costs) for point in points]
    leading, *other_qualities = on_holdout[0]
    leading_on_validation = next(iter(on_validation[0]))
    gaps, lows, highs = np.transpose([point.audit.gap() for point in points])

    columns: list[TableColumn] = [
        Words(None, range(len(points)), key="point"),
        Words(None, [point.method for point in points], key="method"),
        _data(leading, [own[leading] for own in on_holdout]),
        Numbers(None, gaps, decimal, lows, highs, key="gap", interval_keys=ends_of("gap")),
    ]
    if first.has_decisions and first.sums.moments.outcomes == 1:
        columns.append(_data("selection_rate", [point.audit.sums.moments.selection_rates[0] for point in points]))
    columns += [
        _data(f"validation_{leading_on_validation}", [own[leading_on_validation] for own in on_validation]),
        _data("validation_gap", [point.validation_gap for point in points]),
        Words(None, [point.original for point in points], key="original"),
        Words(None, [point.trivial for point in points], key="trivial"),
    ]
    columns += [_data(name, [own[name] for own in on_holdout]) for name in other_qualities]
    for place in range(len(first)):
        columns += _constraint_columns(front, place)
    for key in dict.fromkeys(key for point in points for key in point.figures):
        columns.append(Words(None, [point.figures.get(key, nan) for point in points], key=key))
    return Table("Every point", columns, index=("point",))


def _constraint_columns(front: ShownFront, place: int) -> list[TableColumn]:
    """Return one constraint's gap if there are several, and any ratio or level that it or the selection limits."""
    results = [point.audit.results[place] for point in front.points]
    columns: list[TableColumn] = []
    suffix = ""
    if len(front.points[0].audit) > 1:
        suffix = f"_{place}"
        columns.append(_data(f"gap{suffix}", [result.gap().value for result in results]))
    limits = [{own.measure: own for own in result.limits() + result.limits(front.tolerance)} for result in results]
    for measure in limits[0]:
        values = [own[measure].contrast.value() for own in limits]
        if measure is Measure.RATIO and limits[0][measure].kind is DECISIONS:
            values = [nan if result.decides_alike else value for result, value in zip(results, values)]
        if measure is not Measure.GAP:
            columns.append(_data(f"{measure.key}{suffix}", values))
    return columns


def _method(front: ShownFront, place: int) -> str:
    return f"{front.name(place)} (trivial)" if front.points[place].trivial else front.name(place)


def _value(fairness: Fairness) -> Value:
    value, low, high = fairness.estimate
    return Value(value, fairness.style, low, high)


def _quality_column(heading: str, qualities: Qualities) -> Numbers:
    return Numbers(heading, qualities.values, qualities.quality.style, short_heading=heading)


def summary_table(front: ShownFront) -> Table:
    """Return a few points, for a `repr`."""
    places = front.few()
    points = [front.points[place] for place in places]
    methods = [_method(front, place) for place in places]
    if front.chosen is not None:
        methods[places.index(front.chosen)] += " (chosen)"
    qualities, audit = Qualities.of(points), points[0].audit
    figures = [front.fairness(point.audit) for point in points]
    measure = (
        f"worst {figures[0].measure}"
        if len(audit) > 1 and figures[0].measure in ("gap", "ratio", SHARE)
        else figures[0].measure
    )
    columns = [
        Words("Point", places),
        Words("Method", methods),
        _quality_column(qualities.words, qualities),
        MixedNumbers(f"{measure} ({level(audit.confidence)} interval)", list(map(_value, figures))),
    ]
    return Table("A few points", columns)


def limits_table(front: ShownFront, places: list[int], tolerance: Tolerance) -> Table:
    """Return these points with each of their limits, for the terminal."""
    points = [front.points[place] for place in places]
    qualities = Qualities.of(points)
    columns: list[TableColumn] = [
        Words("Point", [f"{place} *" if place == front.chosen else place for place in places]),
        Words("Method", [_method(front, place) for place in places]),
        _quality_column(qualities.words, qualities),
    ]
    by_point = [tested_limits(point.audit, tolerance) for point in points]
    limits = [limit for _, limit in by_point[0]]
    if len(points[0].audit) == len(limits) == 1 and limits[0].measure is Measure.GAP:
        gaps = [measured_value(*own[0], NO_NAMES)._replace(note="") for own in by_point]
        validation_gaps = np.array([point.validation_gap for point in points])
        columns.append(MixedNumbers(f"Gap ({level(limits[0].confidence)} interval)", gaps, is_inline=True))
        columns.append(Numbers("Validation gap", validation_gaps, style_of(limits[0])))
    else:
        for limit, of_points in zip(limits, zip(*by_point)):
            heading = _limit_heading(limit, limits)
            columns.append(MixedNumbers(heading, [_on_one_line(*own) for own in of_points], short_heading=heading))
    marked = [row for row, place in enumerate(places) if place == front.chosen]
    return Table("The front", columns, marked=marked, text_columns=2)


def _limit_heading(limit: Limit, limits: list[Limit]) -> str:
    comparison = limit.comparison
    heading = f"{limit.measure} by {comparison.partition.attribute}{comparison.within}"
    if len({other.comparison.constraint.criterion for other in limits}) > 1:
        return f"{comparison.constraint.words} {heading}"
    return heading


def _on_one_line(result: Result, limit: Limit) -> Value:
    """Return the figure, and for an impact ratio also the two rates that it comes from."""
    value, style = limit.contrast.value(), style_of(limit)
    if not is_impact_ratio(limit) or isnan(value) or rests_on_tiny_group(result, limit):
        return Value(value, style)
    _, line, first, second = limit.contrast.worst()
    rates = " / ".join(map(percent, limit.contrast.rates.value[line, [first, second]]))
    return Value(value, lambda ratio: f"{style(ratio)} = {rates}")


def candidates_table(front: ShownFront, names: Names = NO_NAMES) -> Table:
    """Return every point, with the bound that was tested and what became of it."""
    points, audit = front.points, front.points[0].audit
    on_holdout = [front.fairness(point.audit) for point in points]
    measure, style = on_holdout[0].measure, on_holdout[0].style
    objectives = [objective(point.validation, point.costs) for point in points]
    goal, places = QUALITIES[objectives[0][0]], range(len(points))
    columns: list[TableColumn] = [
        Words("Point", places),
        Words("Method", [front.name(place) if front.is_tested else _method(front, place) for place in places]),
        Numbers(f"Validation {goal.words}", np.array([value for _, value in objectives]), goal.style),
    ]
    if measure != Measure.RATIO:  # a ratio stands only beside its rates, and the holdout's are the ones to show
        values = np.array([front.fairness(point.validation).estimate.value for point in points])
        columns.append(Numbers(f"Validation {measure}", values, style))
    notes = [_SHARE_NOTE] if measure == SHARE else []
    if audit.has_labels:
        qualities = Qualities.of(points)
        columns.append(_quality_column(f"Holdout {qualities.words}", qualities))
        if front.baseline is not None:
            differences = [qualities.difference(place, front.baseline) for place in places]
            columns.append(Words(f"Against point {front.baseline}", differences))
        if audit.missing_label:
            notes.append(f"Holdout {qualities.words} is measured on the {count(audit.labelled_rows)} labelled rows.")

    figures = list(map(_value, on_holdout))
    interval = f"{level(audit.confidence)} interval"
    if measure == Measure.RATIO:
        figures = [own._replace(note=_ratio_note(front, point, names)) for own, point in zip(figures, points)]
        columns.append(MixedNumbers("Holdout ratio", figures, interval_heading=interval))
    else:
        columns.append(MixedNumbers(f"Holdout {measure}, with its {interval}", figures))
    if front.selection is not None and front.is_tested:
        if front.tolerance.confidence is not None:
            bounds = np.array(front.selection.bounds, dtype=float)
            if on_holdout[0].higher_is_fairer:
                bounds = np.nan_to_num(bounds, posinf=0.0)
            columns.append(Numbers(f"{level(front.tolerance.confidence)} bound", bounds, bound_style(style)))
        if front.selection.both_ends:
            notes.append(BOTH_ENDS_NOTE)
        columns.append(Words("Status", front.selection.verdicts))
    marked = [] if front.chosen is None else [front.chosen]
    return Table("Every candidate", columns, note=" ".join(notes), marked=marked, text_columns=2)


def _ratio_note(front: ShownFront, point: Evidence, names: Names) -> str:
    lowest = worst_ratio(tested_limits(point.audit, front.tolerance))
    return "" if lowest is None else measured_value(*lowest, names).note
