"""A front as a table in the terminal, in the measures that were asked for."""

from typing import Any

from fairfront.auditing.limit import Limit
from fairfront.cli.audit_results import ratio_beside_rates
from fairfront.cli.terminal import print_table, say
from fairfront.front.front import Front
from fairfront.front.overview import few, qualities
from fairfront.front.selection import Tolerance


def print_front(front: Front, tolerance: Tolerance, every: bool) -> None:
    chosen = front.selection.chosen if front.selection else None
    limits = tolerance.limits(front[0].audit)
    only_gap = len(front[0].audit) == len(limits) == 1 and limits[0].min_ratio is None
    places = list(range(len(front))) if every else few(front, front.selection)
    rows = []
    role, measure, values = qualities([front[place] for place in places])
    for place, value in zip(places, values):
        point = front[place]
        figures: list[Any] = [
            ratio_beside_rates(limit) if limit.min_ratio is not None else f"{limit.unfairness():.3f}"
            for limit in tolerance.limits(point.audit)
        ]
        if only_gap:
            figures = [point.audit.gap(), f"{point.validation_gap:.3f}"]
        name = point.name + " (trivial)" * point.trivial
        rows.append([f"{place}{' *' * (place == chosen)}", name, measure.style(value), *figures])
    measures = ["gap (95% interval)", "validation gap"] if only_gap else [_heading(limit, limits) for limit in limits]
    words = "validation " * (role == "validation") + measure.words
    print_table(["point", "method", words, *measures], rows, 2, places.index(chosen) if chosen in places else None)
    if len(places) < len(front):
        say(f"These are {len(places)} of {len(front)} points. The report has them all, and --all prints them.")
    if front.selection is None or chosen is not None:
        say(front.finding())


def _heading(limit: Limit, limits: list[Limit]) -> str:
    several = len({other.comparison.constraint.criterion for other in limits}) > 1
    comparison = limit.comparison
    return f"{comparison.constraint.words} " * several + f"{limit.measure} by {comparison.attribute}{comparison.within}"
