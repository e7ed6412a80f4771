"""What each chart shows. These records need no Matplotlib, which only `charts` loads."""

from typing import NamedTuple

import numpy as np

from fairfront.auditing.measurement import Measurement
from fairfront.auditing.period_order import are_segments
from fairfront.auditing.result import Result
from fairfront.core.cells import LEAST_GROUP_ROWS
from fairfront.core.intervals import UNDEFINED
from fairfront.core.outcomes import CUTOFFS
from fairfront.core.pairs import Measure
from fairfront.core.rates import RATES
from fairfront.core.types import Label
from fairfront.presentation.formats import capitalised, level
from fairfront.presentation.limit_figures import every_limit, is_tiny_groups_rate, subject
from fairfront.presentation.limit_tables import require_periods
from fairfront.presentation.names import NO_NAMES, Names


class FrontChart(NamedTuple):
    """Each model's quality against its fairness."""

    fairness: np.ndarray
    """Shape (points, 3): the value and the ends of its interval."""
    quality: np.ndarray
    methods: list[str]
    original: int | None
    chosen: int | None
    tolerance: float | None
    x_label: str
    y_label: str
    quality_is_share: bool
    higher_is_fairer: bool


class Curve(NamedTuple):
    group: Label
    cutoffs: np.ndarray
    shares: np.ndarray


class DistributionChart(NamedTuple):
    """Each group's share above each cut-off."""

    title: str
    curves: list[Curve]
    """The ones to be named come first."""
    x_range: tuple[float, float] | None
    x_label: str


class TrendLine(NamedTuple):
    name: str
    tolerance: float | None
    estimates: np.ndarray
    """Shape (periods, 3): the value and the ends of its interval."""


class TrendChart(NamedTuple):
    periods: list[Label]
    lines: list[TrendLine]
    y_label: str
    breach: Label | None = None
    are_segments: bool = False
    """They have no order in time, so no line joins them."""


def trend_chart(audit: Measurement, measure: Measure | None = None, names: Names = NO_NAMES) -> TrendChart:
    """By default it has the gaps, or if no limit is on one, the measure of the first."""
    require_periods(audit)
    limits = every_limit(audit)
    if measure is None:
        measures = [limit.measure for _, limit in limits]
        measure = Measure.GAP if Measure.GAP in measures else measures[0]
    by_period = [every_limit(period) for period in audit.periods.values()]
    lines = []
    for (_, limit), in_periods in zip(limits, zip(*by_period)):
        if limit.measure is measure:
            estimates = [
                own.estimate() if result.is_measurable and not is_tiny_groups_rate(result, own) else UNDEFINED
                for result, own in in_periods
            ]
            lines.append(TrendLine(subject(limit, names), limit.tolerance, np.array(estimates)))
    y_label = f"{capitalised(measure)} ({level(audit.confidence)} interval)"
    if are_segments(audit.periods):
        return TrendChart(list(audit.periods), lines, y_label, are_segments=True)
    drawn = [breach for (_, limit), breach in zip(limits, audit.breaches) if limit.measure is measure]
    breach = next((period for period in audit.periods if period in drawn), None)
    return TrendChart(list(audit.periods), lines, y_label, breach)


def distribution_charts(result: Result, before: Result | None, names: Names) -> list[DistributionChart]:
    """A small group's curve would show its members' own scores, so it is left out."""
    sides = {"": result} if before is None else {"Before": before, "After": result}
    partition = names.partition(result.partition)
    drawn = np.flatnonzero(result.sums.persons.in_all[: len(partition.groups)].round() >= LEAST_GROUP_ROWS)
    if not len(drawn) or any(CUTOFFS not in side.sums.measured for side in sides.values()):
        return []
    shares = {title: side.sums.rates(CUTOFFS, RATES["selection_rate"]).value for title, side in sides.items()}
    ranked = drawn[np.argsort(next(iter(shares.values()))[:, drawn].mean(axis=0))]
    extremes_first = list(dict.fromkeys(np.column_stack([ranked[::-1], ranked]).ravel()))

    curves = {}
    for title, side in sides.items():
        cutoffs = side.sums.measured[CUTOFFS].scale.cutoffs
        assert cutoffs is not None
        curves[title] = [
            Curve(partition.groups[group].name, cutoffs[partition.stratum[group]], shares[title][:, group])
            for group in extremes_first
        ]
    x_range = _common_range([curve for own in curves.values() for curve in own])
    x_label = "Score" if result.target.has_decisions else "Prediction"
    return [DistributionChart(title, own, x_range, x_label) for title, own in curves.items()]


def _common_range(curves: list[Curve]) -> tuple[float, float] | None:
    low = min(curve.cutoffs.min() for curve in curves)
    high = max(curve.cutoffs.max() for curve in curves)
    return (low, high) if low < high else None
