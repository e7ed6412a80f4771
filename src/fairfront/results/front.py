"""A set of models from the most accurate to the fairest, and the record of how they were found."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, overload

import numpy as np
import pandas as pd

from fairfront import distributed
from fairfront.auditing.caption import Caption
from fairfront.auditing.drivers import drivers_table
from fairfront.auditing.limit import worst_excess
from fairfront.core.constraints import DECISIONS
from fairfront.core.costs import Costs
from fairfront.errors import InputError, ToleranceNotMet
from fairfront.front import overview
from fairfront.front.finding import criterion_words, featured, front_finding, is_tested, stated
from fairfront.front.hypervolume import hypervolume
from fairfront.front.point import Point
from fairfront.front.quality import quality
from fairfront.front.record import Record
from fairfront.front.report import for_notebook, page
from fairfront.front.selection import Selection, Tolerance, Trial, choose
from fairfront.io import store


class Front(Sequence[Point]):
    """Points from the least fair on validation rows to the fairest. `train`, `repair` and `load` return one.

    Attributes:
        record: The rows of each role, how each column was read, settings, notes and versions.
        selection: The outcome of the latest `select`, which the report shows and `save` keeps.
        tried: Every tolerance that `select` has tested on these holdout rows. The confidence holds for one.

    Example:
        >>> bool(front[0].validation_gap > front[-1].validation_gap)
        True
    """

    def __init__(
        self, points: Iterable[Point], record: Record, selection: Selection | None = None, tried: Iterable[Trial] = ()
    ) -> None:
        if selection is None:  # a selection knows the points by their positions
            points = sorted(points, key=lambda point: (-_unfairness(point), not point.original))
        self._points = tuple(points)
        self.record, self.selection = record, selection
        self.tried = list(tried)
        self._note_selection()

    def _note_selection(self) -> None:
        if self.selection is None:
            return
        trial = Trial(self.selection.tolerance, len(self), self.selection.chosen is not None)
        if is_tested(self, self.selection) and trial not in self.tried:
            self.tried.append(trial)
        for point in self:
            point.asked.update(stated(self.selection))

    @overload
    def __getitem__(self, position: int) -> Point: ...

    @overload
    def __getitem__(self, position: slice) -> Sequence[Point]: ...

    def __getitem__(self, position: int | slice) -> Point | Sequence[Point]:
        return self._points[position]

    def __len__(self) -> int:
        return len(self._points)

    def __add__(self, other: "Front") -> "Front":
        """One front with the points and records of both, which must be of the same rows, columns and task."""
        record = self.record + other.record
        if _task(self[0]) != _task(other[0]):
            raise InputError(
                "Fronts can be added only with the same criterion, positive label, threshold and objective."
            )
        return Front([*self, *other], record, tried=self.tried + other.tried)

    @property
    def constraints(self) -> Any:
        """The criterion's name, or the list of `Constraint`s if a name does not say all."""
        return self[0].audit.constraints

    @property
    def notes(self) -> list[str]:
        """What a reader should know of how the rows were read and the models were found."""
        return self.record.notes

    @property
    def table(self) -> pd.DataFrame:
        """One row a point. Figures are of holdout rows, unless named for validation rows.

        With several constraints, `gap` is the worst, and `gap_0`, `gap_1`... are their own.
        """
        return pd.DataFrame([_row(point, self.selection) for point in self]).rename_axis("point")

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
            max_gap: The largest gap allowed, in every constraint. With neither this nor `min_ratio`, the constraints'
                own tolerances are certified together.
            min_ratio: The least ratio allowed between groups' rates of the `favorable` outcome.
            confidence: How sure to be that it holds on new data. None trusts the holdout's estimate.
            favorable: The outcome that people want, if it was not named when the front was made.

        Returns:
            The point. With no tolerance nothing is certified, and it is about as fair as validation rows can tell.

        Raises:
            ToleranceNotMet: No point can be shown to meet it.

        Example:
            >>> front.select(max_gap=0.2).audit.gap().value < 0.2
            True
        """
        favorable = self[0].audit.favorable if favorable is None else favorable
        tolerance = Tolerance(max_gap, min_ratio, confidence, favorable)
        tolerance.check(policy := self[0].audit.policy)
        self.selection = choose(self, tolerance, tolerance.binds(policy))
        self._note_selection()
        return self.selected()

    def selected(self) -> Point:
        """The outcome of the latest `select`, which may be from before the front was saved."""
        if self.selection is None:
            raise InputError("Nothing has been selected on this front yet. Call select().")
        if self.selection.chosen is None:
            raise ToleranceNotMet(**vars(self.selection.failure), front=self)
        return self[self.selection.chosen]

    def with_drivers(self, X: Any, *, sensitive_features: Any, reference: Any = None, **options: Any) -> "Front":
        """The front with the drivers of the point that its report shows, and of the model before. Select first.

        Args:
            X, sensitive_features, reference: As in `drivers`, which explains the positive label here.
            options: `sample_weight`, `max_rows`, and how groups are formed, as in `drivers`.

        Example:
            >>> trained = ff.train(X, y, sensitive_features=sex)
            >>> ff.report(trained.with_drivers(X[:500], sensitive_features=sex[:500]), "report.html")
        """
        chosen = self[featured(self, self.selection)]
        options = {"reference": reference, "pos_label": chosen.audit.pos_label} | options

        def explained(point: Point) -> Point:
            shown = point is chosen or point.audit is chosen.change.before
            table = drivers_table(point.predictor, X, sensitive_features, **options) if shown else None
            return replace(point, change=replace(point.change, drivers=table))

        return Front(map(explained, self), self.record, self.selection, self.tried)

    def hypervolume(self, reference: tuple[float, float] | None = None) -> float:
        """The area that the points dominate in holdout (error, gap). For scores and numbers the error is the loss.

        Args:
            reference: The worst (error, gap) that counts. By default, a constant model's error and the widest gap
                on the front.
        """
        costs = self[0].costs if self[0].costs.is_loss else Costs()
        points = np.array([[costs.mean(point.audit.measured), point.audit.gap().value] for point in self])
        constant = costs.of_constant(self[0].audit.measured)
        return hypervolume(points, (constant, points[:, 1].max()) if reference is None else reference)

    def plot(self, ax: Any = None) -> Any:
        """Draw holdout quality against the gap or ratio that was asked for, and return the Matplotlib axes."""
        from fairfront.io.charts import draw_front, on_axes

        return on_axes(draw_front, overview.chart(self, self.selection), ax)

    def save(self, path: str | os.PathLike[str], *, force: bool = False, report: bool = False, **caption: Any) -> None:
        """Write a folder that `load` opens. Every model is read back and compared first.

        Args:
            path: The folder.
            force: Replace a saved front that is there. Nothing else is ever replaced.
            report: Put report.html and front.png in it too.
            caption: The title, names and metadata that `ff.report` takes. Giving any implies `report`.
        """
        from fairfront.front.saving import check_saved, front_record

        if distributed.rank():  # every process holds the same front, and the first writes it
            return
        views = {}
        if report or caption:
            from fairfront.io.charts import front_png

            picture = front_png(overview.chart(self, self.selection))
            views = {store.REPORT: self.page(**caption).encode(errors="replace"), store.PICTURE: picture}
        record = front_record(self, self.record, self.selection, self.tried)
        store.write(Path(path), record, views, force, check=lambda saved: check_saved(self, saved))

    def finding(self) -> str:
        """The result of the latest `select`, in plain sentences."""
        return front_finding(self, self.selection)

    def page(self, **caption: Any) -> str:
        """The report, as HTML. It takes the title, names and metadata that `ff.report` does."""
        return page(self, self.record, self.selection, self.tried, Caption(**caption))

    def __repr__(self) -> str:
        asked = self.constraints if isinstance(self.constraints, str) else criterion_words(self[0].audit)
        summary = overview.summary(self, self.selection)
        rest = f"\n{len(summary)} are shown, and front.table has all." * (len(summary) < len(self))
        return f"Front of {len(self)} models for {asked}\n{summary.to_string()}{rest}"

    def _repr_html_(self) -> str:
        return for_notebook(self, self.selection)


def _unfairness(point: Point) -> float:
    """The worst gap over its tolerance."""
    return float(np.nan_to_num(worst_excess(point.validation.limits()), posinf=0))


def _task(point: Point) -> tuple[Any, ...]:
    audit, costs = point.audit, point.costs
    cut = costs.volume or (audit.pos_label is not None and point.threshold)
    balance = round(cut, 9), round(costs.false_negative / costs.false_positive, 9)
    return [(part.constraint, part.groups) for part in audit.parts], audit.pos_label, costs.name, balance


def _row(point: Point, selection: Selection | None) -> dict[str, Any]:
    audit, gap = point.audit, point.audit.gap()
    (measure, value), *others = quality(audit, point.costs).items()
    row = {"method": point.method, measure: value, "gap": gap.value, "gap_low": gap.low, "gap_high": gap.high}
    if DECISIONS in audit.measured and len(audit.moments.sums) == 1:
        row["selection_rate"] = audit.moments.selection_rate
    on_validation = next(iter(quality(point.validation, point.costs).items()))
    row |= {f"validation_{on_validation[0]}": on_validation[1], "validation_gap": point.validation_gap}
    row |= {"original": point.original, "trivial": point.trivial, **dict(others)}
    for place, part in enumerate(audit.parts):
        suffix = f"_{place}" * bool(audit.others)
        row[f"gap{suffix}"] = part.gap().value if audit.others else gap.value
        for limit in part.limits() + part.limits(**stated(selection)):
            if limit.measure == "ratio":
                row[f"ratio{suffix}"] = np.nan if part.decides_alike else limit.rates.ratio()
    return row | point.figures
