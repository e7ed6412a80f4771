"""A front with its latest selection, and what every view of it needs to know."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairfront.auditing.limit import Limit, Tolerance, Verdict, worst_excess, worst_verdict
from fairfront.auditing.measurement import Measurement
from fairfront.core.intervals import Estimate
from fairfront.core.pairs import Measure
from fairfront.front.evidence import Evidence
from fairfront.front.quality import headline
from fairfront.front.record import SearchRecord, method_names
from fairfront.front.selection import Selection, Status, binds, default_choice, is_uniform
from fairfront.presentation.formats import UNDEFINED, Style, beside, decimal, percent
from fairfront.presentation.limit_figures import style_of
from fairfront.presentation.quality_tables import QUALITIES, Quality

FEW_POINTS = 8
"""With its heading and the finding, a table of this many fits half of a small terminal."""
SHARE = "share of tolerance"
"""The one scale on which unlike tolerances can be compared. A constraint is met up to 1."""


class Fairness(NamedTuple):
    """The worst constraint's gap, ratio or level, or its `SHARE`."""

    measure: str
    tolerance: float | None
    estimate: Estimate
    style: Style

    @property
    def higher_is_fairer(self) -> bool:
        return self.measure != SHARE and Measure(self.measure).higher_is_fairer


class Qualities(NamedTuple):
    """The quality that is quoted of some points."""

    quality: Quality
    values: np.ndarray
    role: str
    """The rows that it is measured on: the holdout, unless that has no labels."""

    @classmethod
    def of(cls, points: Sequence[Evidence]) -> "Qualities":
        on_holdout = points[0].audit.has_labels
        figures = [headline(point.audit if on_holdout else point.validation, point.costs) for point in points]
        values = np.array([value for _, value in figures])
        return cls(QUALITIES[figures[0][0]], values, "holdout" if on_holdout else "validation")

    @property
    def words(self) -> str:
        return self.quality.words if self.role == "holdout" else f"validation {self.quality.words}"

    def difference(self, place: int, baseline: int) -> str:
        """Write one quality less another, as the two are printed, so that a reader's own subtraction agrees."""
        if not np.isfinite(self.values[[place, baseline]]).all():
            return UNDEFINED
        own, other = (Decimal(re.sub("[,%]", "", self.quality.style(self.values[k]))) for k in (place, baseline))
        unit = " points" if self.quality.style is percent else ""
        return f"{own - other:+,f}{unit}".replace("-", "\N{MINUS SIGN}") if own != other else f"0{unit}"


@dataclass(frozen=True, eq=False)
class ShownFront:
    points: Sequence[Evidence]
    selection: Selection | None
    notes: Sequence[str] = ()
    searches: Sequence[SearchRecord] = ()

    @property
    def tolerance(self) -> Tolerance:
        return Tolerance() if self.selection is None else self.selection.tolerance

    @property
    def chosen(self) -> int | None:
        return None if self.selection is None else self.selection.chosen

    @property
    def has_failed(self) -> bool:
        """Whether the latest selection found no point."""
        return self.selection is not None and self.selection.failure is not None

    @property
    def is_tested(self) -> bool:
        """Whether the latest selection tested a tolerance on the holdout."""
        return self.selection is not None and binds(self.tolerance, self.points[0].audit.policy)

    def with_status(self, *statuses: Status) -> list[int]:
        if self.selection is None:
            return []
        return [place for place, status in enumerate(self.selection.verdicts) if status in statuses]

    def limits(self, place: int) -> list[Limit]:
        """Return a point's limits on holdout rows."""
        return self.points[place].audit.limits(self.tolerance)

    @cached_property
    def verdict(self) -> Verdict | None:
        """It is met if a point passed, and breached only if every useful point is shown to breach a tolerance."""
        if not self.is_tested:
            return None
        if self.chosen is not None:
            return "met"
        useful = [place for place, point in enumerate(self.points) if not point.trivial]
        alpha = self.tolerance.alpha
        verdicts = {worst_verdict(limit.verdict(alpha) for limit in self.limits(place)) for place in useful}
        return "breached" if verdicts == {"breached"} else "inconclusive"

    @cached_property
    def featured(self) -> int:
        """The point to show: the chosen one, the nearest of those that failed, or else the default choice."""
        if self.chosen is not None:
            return self.chosen
        if failed := self.with_status(Status.FAILED):
            return min(failed, key=lambda place: worst_excess(self.limits(place)))
        return default_choice(self.points).chosen or 0

    @cached_property
    def baseline(self) -> int | None:
        """The point that all are compared with: that of the featured one. A front that was cut down may lack it."""
        before = self.points[self.featured].change.before
        return next((place for place, point in enumerate(self.points) if point.audit is before), None)

    @property
    def original(self) -> int | None:
        """The baseline, if that is a model which a repair started from."""
        return self.baseline if self.baseline is not None and self.points[self.baseline].original else None

    @cached_property
    def qualities(self) -> Qualities:
        return Qualities.of(self.points)

    def name(self, place: int) -> str:
        """Each search that was added to a front has its own start, and only the baseline is called the original."""
        point = self.points[place]
        if point.original and self.original not in (place, None):
            return f"{self.method(place)} (its own start)"
        return self.method(place) + point.name.removeprefix(point.method)

    def method(self, place: int) -> str:
        """A method's later searches are numbered, as in the record."""
        point = self.points[place]
        return method_names(self.searches).get(point.search, point.method)

    def few(self) -> list[int]:
        """Return the original and the choice, and others spread along those that no fairer one beats."""
        if len(self.points) <= FEW_POINTS:
            return list(range(len(self.points)))
        costs = np.array([np.inf if point.trivial else point.validation_cost for point in self.points])
        unbeaten = np.flatnonzero(costs <= np.minimum.accumulate(costs[::-1])[::-1])
        fixed = {self.featured}
        if self.original is not None:
            fixed.add(self.original)
        spread = np.linspace(0, len(unbeaten) - 1, FEW_POINTS - len(fixed)).round().astype(int)
        return sorted(fixed | set(unbeaten[spread].tolist()))

    def favoring(self, audit: Measurement) -> Measurement:
        """Return the audit with the selection's favourable outcome, which may have been named to `select` alone."""
        favorable = self.tolerance.favorable
        if favorable is None or favorable == audit.favorable:
            return audit
        results = (replace(each, comparison=replace(each.comparison, favorable=favorable)) for each in audit.results)
        return replace(audit, results=tuple(results))

    def fairness(self, audit: Measurement) -> Fairness:
        limits = audit.limits(self.tolerance)
        if not is_uniform(limits):
            shares = np.fmax.reduce([_share_of_tolerance(limit) for limit in limits])
            return Fairness(SHARE, 1.0, Estimate(*shares.tolist()), beside(1.0, decimal))
        first = limits[0]
        worst = np.fmin if first.measure.higher_is_fairer else np.fmax
        estimate = Estimate(*worst.reduce([limit.estimate() for limit in limits]).tolist())
        return Fairness(first.measure, first.tolerance, estimate, style_of(first))


def _share_of_tolerance(limit: Limit) -> np.ndarray:
    """Return how much of its tolerance the limit uses: the value, and the ends of its interval."""
    value, low, high = limit.estimate()
    unfairness = [-value, -high, -low] if limit.measure.higher_is_fairer else [value, low, high]
    return 1 + (np.array(unfairness) - limit.allowed) / limit.width
