"""All of a front's points in the measures that were asked for: as a chart's record, and as short tables."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairfront.auditing import page_tables, wording
from fairfront.auditing.audit import Audit
from fairfront.core.intervals import Estimate
from fairfront.front.finding import criterion_words, featured, is_tested, stated
from fairfront.front.point import Point
from fairfront.front.quality import Measure, headline, objective
from fairfront.front.selection import Selection, is_uniform
from fairfront.io.page import Cell, Table, decimal, sentence, table_of

FEW_POINTS = 8
"""With its heading and the finding, a table of them fits half of a small terminal."""
SHARE = "share of tolerance"
"""The one scale on which unlike tolerances can be compared. A constraint is met up to 1."""


class Fairness(NamedTuple):
    """The worst constraint's gap, its ratio or its `SHARE`."""

    measure: str
    limit: float | None
    estimate: Estimate


def fairness(audit: Audit, selection: Selection | None) -> Fairness:
    limits = audit.limits(**stated(selection))
    estimates = np.array([limit.estimate(audit.confidence, len(limits)) for limit in limits])
    if is_uniform(limits):
        worst = np.fmax if limits[0].measure == "gap" else np.fmin
        return Fairness(limits[0].measure, limits[0].tolerance, Estimate(*worst.reduce(estimates).tolist()))
    unfairness = [own if limit.measure == "gap" else -own[[0, 2, 1]] for limit, own in zip(limits, estimates)]
    shares = [1 + (own - limit.allowed) / limit.width for limit, own in zip(limits, unfairness)]
    return Fairness(SHARE, 1.0, Estimate(*np.fmax.reduce(shares).tolist()))


def qualities(points: Sequence[Point]) -> tuple[str, Measure, list[float]]:
    """Of holdout rows, unless they have no labels."""
    role = "holdout" if points[0].audit.has_labels else "validation"
    figures = [headline(point.audit if role == "holdout" else point.validation, point.costs) for point in points]
    return role, figures[0][0], [value for _, value in figures]


def chart(points: Sequence[Point], selection: Selection | None) -> dict[str, Any]:
    audit, figures = points[0].audit, [fairness(point.audit, selection) for point in points]
    (measure, limit, _), (role, quality, values) = figures[0], qualities(points)
    table = pd.DataFrame([each.estimate for each in figures], columns=["x", "low", "high"])
    favorable = stated(selection).get("favorable")
    words = {
        "gap": f"{'Largest gap' if audit.others else 'Gap'} in {criterion_words(audit)}",
        "ratio": f"Lowest ratio of the rates of {audit.favorable if favorable is None else favorable!r}",
        SHARE: "Share of its tolerance that the worst constraint uses",
    }
    return {
        "table": table.assign(y=values, method=[p.method for p in points], original=[p.original for p in points]),
        "x": f"{words[measure]} (holdout, {wording.level(audit.confidence)} interval)",
        "y": sentence(quality.words) + " (validation)" * (role == "validation"),
        "percent": quality.words.endswith("accuracy"),
        "rising": measure == "ratio",
        "limit": limit,
        "chosen": selection.chosen if selection else None,
    }


def few(points: Sequence[Point], selection: Selection | None) -> list[int]:
    """The original and the choice, and others spread along those that no fairer one beats on validation rows."""
    if len(points) <= FEW_POINTS:
        return list(range(len(points)))
    costs = np.array([np.inf if point.trivial else point.validation_cost for point in points])
    unbeaten = np.flatnonzero(costs <= np.minimum.accumulate(costs[::-1])[::-1])
    originals = [place for place, point in enumerate(points) if point.original]
    fixed = {featured(points, selection), *sorted(originals, key=costs.__getitem__)[:1]}
    spread = np.linspace(0, len(unbeaten) - 1, FEW_POINTS - len(fixed)).round().astype(int)
    return sorted(fixed | set(unbeaten[spread].tolist()))


def summary(points: Sequence[Point], selection: Selection | None) -> pd.DataFrame:
    """A few points, as text."""
    places = few(points, selection)
    shown, chosen = [points[place] for place in places], selection.chosen if selection else None
    figures, (role, quality, values) = [fairness(point.audit, selection) for point in shown], qualities(shown)
    measure = "worst " * bool(shown[0].audit.others) + figures[0].measure
    columns = {
        "method": [p.name + " (trivial)" * p.trivial + " (chosen)" * (k == chosen) for k, p in zip(places, shown)],
        "validation " * (role == "validation") + quality.words: list(map(quality.style, values)),
        f"{measure} ({wording.level(shown[0].audit.confidence)} interval)": [str(each.estimate) for each in figures],
    }
    return pd.DataFrame(columns, pd.Index(places, name="point"))


def candidates(points: Sequence[Point], selection: Selection | None) -> Table:
    tested, audit = is_tested(points, selection), points[0].audit
    on_validation, on_holdout = ([fairness(getattr(p, a), selection) for p in points] for a in ("validation", "audit"))
    measure, goal = on_holdout[0].measure, objective(points[0].validation, points[0].costs)[0]
    style = partial(page_tables.beside, on_holdout[0].limit, wording.gap_style(audit) if measure == "gap" else decimal)
    columns: dict[str, Sequence[Cell | str]] = {
        "Point": list(map(str, range(len(points)))),
        "Method": [point.name + " (trivial)" * (point.trivial and not tested) for point in points],
        f"Validation {goal.words}": [goal.style(objective(point.validation, point.costs)[1]) for point in points],
    }
    if measure != "ratio":  # a ratio stands only beside its rates, and the holdout's are the ones to show
        columns[f"Validation {measure}"] = [style(each.estimate.value) for each in on_validation]
    if audit.has_labels:
        _, quality, values = qualities(points)
        columns[f"Holdout {quality.words}"] = list(map(quality.style, values))
    columns[f"Holdout {measure}"] = [
        page_tables.figure(*max(wording.every_limit(point.audit, **stated(selection)), key=_by_ratio))
        if measure == "ratio"
        else style(each.estimate.value)
        for point, each in zip(points, on_holdout)
    ]
    if selection and tested:
        if (confidence := selection.tolerance.confidence) is not None:
            columns[f"{wording.level(confidence)} bound"] = list(map(style, selection.bounds))
        columns["Verdict"] = selection.verdicts
    marked = [] if selection is None or selection.chosen is None else [selection.chosen]
    note = (
        "The share of tolerance is that of the worst constraint: its gap, or its ratio's shortfall from 1, over what "
        "its tolerance allows. Up to 1, every tolerance is met."
    )
    return table_of("Every candidate", columns, note=note * (measure == SHARE), marked=marked, words=2)


def _by_ratio(each: Any) -> float:
    return each[1].unfairness() if each[1].measure == "ratio" else -np.inf
