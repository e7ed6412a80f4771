"""A set of models from the most accurate to the fairest, and the record of how they were found."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, overload

import numpy as np
import pandas as pd

from fairfront.errors import InputError, ToleranceNotMet
from fairfront.front.hypervolume import hypervolume
from fairfront.front.point import Point
from fairfront.front.selection import Selection, Tolerance, choose


@dataclass(frozen=True)
class Record:
    """What a reviewer needs in order to repeat the search."""

    rows: dict[str, list[int]]
    """For each role, the rows in each group and then in all."""
    columns: dict[str, str]
    settings: dict[str, dict[str, Any]]
    """By method."""
    notes: list[str]
    versions: dict[str, str]
    created: str
    evidence: str
    """A checksum of the validation and holdout labels, groups and weights."""


class Front(Sequence[Point]):
    """Points from the widest validation gap to the narrowest.

    Attributes:
        record: The rows of each role, how each column was read, settings, notes and versions.
        selection: The outcome of the latest `select`, which the report shows and `save` keeps.
    """

    def __init__(self, points: Iterable[Point], record: Record) -> None:
        self._points = tuple(
            sorted(points, key=lambda point: (-np.nan_to_num(point.validation_gap), not point.original))
        )
        self.record = record
        self.selection: Selection | None = None

    @overload
    def __getitem__(self, position: int) -> Point: ...

    @overload
    def __getitem__(self, position: slice) -> Sequence[Point]: ...

    def __getitem__(self, position: int | slice) -> Point | Sequence[Point]:
        return self._points[position]

    def __len__(self) -> int:
        return len(self._points)

    def __add__(self, other: "Front") -> "Front":
        """One front with the points of both, which must have been judged on the same rows."""
        alike = (self.record.evidence, self.constraints, self[0].goal, self[0].audit.labels)
        if alike != (other.record.evidence, other.constraints, other[0].goal, other[0].audit.labels):
            raise InputError(
                "Fronts can be added only with the same validation and holdout rows, criterion and objective."
            )
        ours, theirs = self.record, other.record
        notes = list(dict.fromkeys(ours.notes + theirs.notes))
        record = replace(
            ours, settings=ours.settings | theirs.settings, notes=notes, versions=ours.versions | theirs.versions
        )
        return Front([*self, *other], record)

    @property
    def constraints(self) -> str:
        return self[0].audit.constraints

    @property
    def notes(self) -> list[str]:
        return self.record.notes

    @property
    def table(self) -> pd.DataFrame:
        """One row a point. Figures are of holdout rows, unless named for validation rows."""
        return pd.DataFrame([_row(point) for point in self]).rename_axis("point")

    def select(
        self,
        max_gap: float | None = None,
        *,
        min_ratio: float | None = None,
        confidence: float | None = 0.95,
        favorable: Any = None,
    ) -> Point:
        """The best point that holdout rows show to meet a tolerance. It is never a trivial one.

        Args:
            max_gap: The largest gap allowed, in the front's criterion.
            min_ratio: The least ratio allowed between groups' rates of the `favorable` outcome.
            confidence: How sure to be that it holds on new data. None trusts the holdout's estimate.
            favorable: The outcome that people want, if it was not named when the front was made.

        With no tolerance nothing is certified, and the point is about as fair as validation rows can tell.

        Raises:
            ToleranceNotMet: No point can be shown to meet it.
        """
        favorable = self[0].audit.favorable if favorable is None else favorable
        tolerance = Tolerance(max_gap, min_ratio, confidence, favorable)
        tolerance.check(self.constraints)
        self.selection = choose(self, tolerance)
        return self.selected()

    def selected(self) -> Point:
        """The outcome of the latest `select`, which may be from before the front was saved."""
        if self.selection is None:
            raise InputError("Nothing has been selected on this front yet. Call select().")
        if self.selection.chosen is None:
            raise ToleranceNotMet(**vars(self.selection.failure), front=self)
        return self[self.selection.chosen]

    def hypervolume(self, reference: tuple[float, float] | None = None) -> float:
        """The area that the points dominate in holdout (error, gap).

        The default reference is a constant model's error and the widest gap on the front.
        """
        points = np.array([[1 - np.trace(p.audit.tally.shares), p.audit.cell_rates().gap()] for p in self])
        constant = self[0].audit.tally.shares.sum(axis=1).min()
        return hypervolume(points, (constant, points[:, 1].max()) if reference is None else reference)

    def plot(self, ax: Any = None) -> Any:
        """Draw holdout accuracy against gap, with intervals, and return the Matplotlib axes."""
        from fairfront.io.charts import draw_front

        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(figsize=(7, 4.4), layout="constrained")[1]
        draw_front(self, ax)
        return ax

    def save(self, path: str | os.PathLike[str], *, force: bool = False, report: bool = False) -> None:
        """Write a folder that `load` opens. `force` replaces a saved front, and never anything else.

        `report` puts report.html and front.png in it too.
        """
        from fairfront.io.store import save

        save(self, path, force=force, report=report)

    def __repr__(self) -> str:
        table = self.table.to_string(float_format="{:.3f}".format)
        return f"Front of {len(self)} models for {self.constraints}\n{table}"

    def _repr_html_(self) -> str:
        from fairfront.io.page import notebook_view

        return notebook_view(self)


def _row(point: Point) -> dict[str, Any]:
    gap, tally = point.audit.gap(), point.audit.tally
    row = {
        "method": point.method,
        "accuracy": np.trace(tally.shares),
        "gap": gap.value,
        "gap_low": gap.low,
        "gap_high": gap.high,
        "selection_rate": tally.shares[:, 1].sum(),
        "validation_accuracy": np.trace(point.validation.tally.shares),
        "validation_gap": point.validation_gap,
        "original": point.original,
        "trivial": point.trivial,
    }
    if point.goal.name == "balanced_accuracy":
        row["balanced_accuracy"] = 1 - point.goal.cost(tally)
    if point.goal.name == "costs":
        row["cost"] = point.goal.cost(tally)
    if ray := point.ray:
        row |= {"reference": ray.reference, "wanted_ratio": ray.wanted, "reached_ratio": ray.reached}
        row |= {"reachable": ray.reachable, "fairness_loss": ray.fairness_loss, "accuracy_loss": ray.accuracy_loss}
    if point.removal:
        row |= {"dropped": point.removal.count, "least_gap": point.removal.least_gap}
    return row
