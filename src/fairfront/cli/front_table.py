"""A front as a table in the terminal, in the measures that were asked for."""

from typing import Any

from fairfront.auditing.limit import Limit
from fairfront.cli.audit_results import ratio_beside_rates
from fairfront.cli.terminal import print_table, say
from fairfront.front.front import Front
from fairfront.front.overview import few
from fairfront.front.quality import headline
from fairfront.front.selection import Tolerance


def print_front(front: Front, tolerance: Tolerance, every: bool) -> None:
    chosen = front.selection.chosen if front.selection else None
    labelled, limits = front[0].audit.has_labels, tolerance.limits(front[0].audit)
    places = list(range(len(front))) if every else few(front, front.selection)
    rows = []
    for place in places:
        point = front[place]
        measure, value = headline(point.audit if labelled else point.validation, point.costs)
        figures: list[Any] = [
            ratio_beside_rates(limit) if limit.min_ratio is not None else f"{limit.unfairness():.3f}"
            for limit in tolerance.limits(point.audit)
        ]
        if only_gap := len(point.audit) == len(limits) == 1 and limits[0].min_ratio is None:
            figures = [point.audit.gap(), f"{point.validation_gap:.3f}"]
        name = point.name + " (trivial)" * point.trivial
        rows.append([f"{place}{' *' * (place == chosen)}", name, measure.style(value), *figures])
    measures = ["gap (95% interval)", "validation gap"] if only_gap else [_heading(limit, limits) for limit in limits]
    words = "validation " * (not labelled) + measure.words
    print_table(["point", "method", words, *measures], rows, 2, places.index(chosen) if chosen in places else None)
    if len(places) < len(front):
        say(f"These are {len(places)} of {len(front)} points. The report has them all, and --all prints them.")
    if front.selection is None or chosen is not None:
        say(front.finding())


def _heading(limit: Limit, limits: list[Limit]) -> str:
    several = len({other.comparison.constraint.criterion for other in limits}) > 1
    comparison = limit.comparison
    within = "" if comparison.constraint.within is None else f" within {comparison.constraint.within}"
    return f"{comparison.constraint.words} " * several + f"{limit.measure} by {comparison.attribute}{within}"
