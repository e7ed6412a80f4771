"""A set of models from the most accurate to the fairest, and the record of how they were found."""

import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Unpack, overload

import numpy as np
import pandas as pd

from fairfront import distributed
from fairfront.auditing.drivers import MOST_ROWS, DriverOptions, drivers_table
from fairfront.auditing.limit import Tolerance, Verdict, worst_excess
from fairfront.auditing.measurement import Measurement
from fairfront.core.constraints import Constraint
from fairfront.core.costs import Costs
from fairfront.core.findings import Assume, read_statements
from fairfront.core.grouping import Bins, Grouping, Unknown
from fairfront.core.types import ColumnLike, FeaturesLike, GroupsLike, Json, Label
from fairfront.data.given import RowsLike
from fairfront.errors import InputError, ToleranceNotMet, check_count
from fairfront.front.hypervolume import hypervolume
from fairfront.front.record import Record
from fairfront.front.selection import Selection, Trial, check_tolerance, choose
from fairfront.io import store
from fairfront.presentation import front_page, front_sentences, front_views
from fairfront.presentation.audit_data import tolerance_records
from fairfront.presentation.formats import series
from fairfront.presentation.frames import as_frame, finite
from fairfront.presentation.front_tables import points_table
from fairfront.presentation.names import PageOptions, PageWording
from fairfront.presentation.shown_front import ShownFront
from fairfront.results.point import Point
from fairfront.results.retrying import retry
from fairfront.version import __version__

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RECORDING = threading.Lock()
"""Guards every front's selection and trials. A lock of its own would keep a front from being pickled."""


class Front(Sequence[Point]):
    """Points from the least fair on validation rows to the fairest, as `train`, `repair` or `front_of` finds them.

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
        # They are copies, since a selection marks its points.
        self._points = tuple(replace(point, file_reading=record.file_reading) for point in points)
        self.record = replace(record, notes=list(record.notes))
        self.selection: Selection | None = None
        self.tried = list(tried)
        if selection is not None:
            self._record(selection)

    def _record(self, selection: Selection) -> None:
        trial = Trial(selection.tolerance, len(self), selection.chosen is not None)
        is_tested = ShownFront(self, selection).is_tested
        with _RECORDING:
            self.selection = selection
            if is_tested and trial not in self.tried:
                self.tried.append(trial)
            for point in self:
                point.latest.tolerance = selection.tolerance

    def _latest(self) -> tuple[Selection | None, list[Trial]]:
        """Return the selection with the trials up to it, even while another thread selects."""
        with _RECORDING:
            return self.selection, list(self.tried)

    def _shown(self, selection: Selection | None) -> ShownFront:
        return ShownFront(self, selection, self.notes, self.record.searches)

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
        if not isinstance(other, Front):
            raise InputError(f"Only a Front can be added to a Front, and not a {type(other).__name__}.")
        record = self.record + other.record
        own, its = _task(self[0]), _task(other[0])
        if differing := [words for words in own if own[words] != its[words]]:
            raise InputError(
                "Fronts can be added only with the same criterion, positive label, threshold and objective. These "
                f"differ in their {series(differing)}. Where none was given, each front has its own model's, so give "
                "both calls the same."
            )
        joined = Front([*self, *other], record)
        record = self._renumbered_for(joined) + other._renumbered_for(joined)
        return Front([*self, *other], record, tried=self.tried + other.tried)

    def _renumbered_for(self, joined: "Front") -> Record:
        """The record, in which each earlier round's choice has its position in a sum."""
        predictors = [point.predictor for point in joined]

        def position(own: int) -> int:
            return next(place for place, each in enumerate(predictors) if each is self[own].predictor)

        rounds = [
            each if each["chosen"] is None else each | {"chosen": position(each["chosen"])}
            for each in self.record.rounds
        ]
        return replace(self.record, rounds=rounds)

    @property
    def constraints(self) -> str | list[Constraint]:
        """The criterion's name, or the list of constraints if a name does not say all."""
        return self[0].audit.constraints

    @property
    def notes(self) -> list[str]:
        """What a reader should know of how the rows were read and the models were found."""
        return self.record.notes

    @property
    def verdict(self) -> Verdict | None:
        """That of the latest `select`, or None if it tested nothing.

        It is `"met"` if a point passed, `"breached"` if every useful point is shown to breach a tolerance, and
        otherwise `"inconclusive"`.
        """
        return self._shown(self.selection).verdict

    @property
    def table(self) -> pd.DataFrame:
        """One row a point. Figures are of holdout rows, unless named for validation rows.

        With several constraints, `gap` is the worst, and `gap_0`, `gap_1`... are their own. A floor or a ceiling
        adds the column `lowest` or `highest`.
        """
        return as_frame(points_table(self._shown(self.selection)))

    def select(
        self,
        max_gap: float | None = None,
        *,
        min_ratio: float | None = None,
        at_least: float | None = None,
        at_most: float | None = None,
        confidence: float | None = 0.95,
        favorable: Label | None = None,
    ) -> Point:
        """The best point that holdout rows show to meet a tolerance. It is never a trivial one.

        Args:
            max_gap: The largest gap allowed, in every constraint that compares groups. Without this or `min_ratio`,
                those constraints keep their own tolerances. All are certified together.
            min_ratio: The least ratio allowed between groups' rates or means. For demographic parity, they are the
                rates of the `favorable` outcome.
            at_least, at_most: Another level for every floor, or for every ceiling. Without these, each keeps its own.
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
        audit = self[0].audit
        favorable = audit.favorable if favorable is None else favorable
        tolerance = Tolerance(max_gap, min_ratio, confidence, favorable, at_least, at_most)
        check_tolerance(tolerance, audit.policy)
        for result in audit.results:
            tolerance.on(result.constraint).check(audit.target, favorable)
            result.require_positive_means(tolerance.on(result.constraint))
        selection = choose(self, tolerance)
        self._record(selection)
        return self._chosen_by(selection)

    def selected(self) -> Point:
        """The outcome of the latest `select`, which may be from before the front was saved."""
        selection = self.selection
        if selection is None:
            raise InputError("Nothing has been selected on this front yet. Call select().")
        return self._chosen_by(selection)

    def _chosen_by(self, selection: Selection) -> Point:
        if selection.chosen is not None:
            return self[selection.chosen].checked()
        failure = selection.failure
        assert failure is not None
        message = front_sentences.failure_message(ShownFront(self, selection))
        retrying = partial(retry, self, self[0].audit, selection.tolerance)
        raise ToleranceNotMet(message, failure.least_tolerance, failure.group, failure.rows_needed, self, retrying)

    def with_holdout(
        self,
        rows: RowsLike,
        *,
        assume: Assume = None,
        bins: Bins | None = None,
        min_group_size: float | None = None,
        small_groups: Literal["merge", "drop"] | None = None,
        unknown: Unknown | None = None,
    ) -> "Front":
        """The same models, measured on new rows. Its `select` tests this front's latest choice first.

        Args:
            rows: `(X, y, sensitive_features)` or `Rows`, which no model was fitted or chosen on.
            assume: Statements about the new rows, as in `repair`.
            bins, min_group_size, small_groups, unknown: How groups are formed. By default, as they were for this
                front, which knows that unless it was saved by version 0.2 or earlier.

        Returns:
            A front with nothing selected yet. Its `record.rounds` lists the earlier holdouts, and what each tested.

        Example:
            >>> chosen = front.select(max_gap=0.2)
            >>> later = front.with_holdout(later_rows)
            >>> later.index(later.select(max_gap=0.2)) == front.index(chosen)
            True
        """
        from fairfront.results.rounds import on_new_holdout

        options = Grouping(bins, min_group_size, small_groups or "", unknown).record()
        given = {"bins": bins, "min_group_size": min_group_size, "small_groups": small_groups, "unknown": unknown}
        grouping = {name: options[name] for name, value in given.items() if value is not None}
        return Front(*on_new_holdout(self, self.record, *self._latest(), rows, grouping, read_statements(assume)))

    def with_drivers(
        self,
        X: FeaturesLike,
        *,
        sensitive_features: GroupsLike,
        reference: Label | None = None,
        sample_weight: ColumnLike = None,
        pos_label: Label | None = None,
        bins: Bins | None = None,
        min_group_size: float | None = None,
        small_groups: Literal["merge", "drop"] = "merge",
        unknown: Unknown | None = None,
        assume: Assume = None,
        max_rows: int = MOST_ROWS,
        random_state: int = 0,
    ) -> "Front":
        """The front with the drivers of the point that its report shows, and of the model before. Select first.

        Args:
            X, sensitive_features, reference, sample_weight: As in `drivers`.
            pos_label: The label whose score is explained. By default, the front's positive label.
            bins, min_group_size, small_groups, unknown: How groups are formed, as in `drivers`.
            assume: As in `Point.predict`.
            max_rows, random_state: How rows are sampled, as in `drivers`.

        Example:
            >>> trained = ff.train(X, y, sensitive_features=sex)
            >>> ff.report(trained.with_drivers(X[:500], sensitive_features=sex[:500]), "report.html")
        """
        check_count("random_state", random_state, least=0)
        selection, tried = self._latest()
        featured = self[ShownFront(self, selection).featured]
        pos_label = featured.audit.pos_label if pos_label is None else pos_label
        grouping = Grouping(bins, min_group_size, small_groups, unknown)
        options = DriverOptions(
            reference, sample_weight, pos_label, grouping, max_rows, int(random_state), read_statements(assume)
        )

        def explained(point: Point) -> Point:
            drivers = None
            if point is featured or point.audit is featured.change.before:
                drivers = drivers_table(point.predictor, point.without_markers(X), sensitive_features, options)
            return replace(point, change=replace(point.change, drivers=drivers))

        return Front(map(explained, self), self.record, selection, tried)

    def hypervolume(self, reference: tuple[float, float] | None = None) -> float:
        """The area that the points dominate in holdout (error, gap). For scores and numbers the error is the loss.

        Args:
            reference: The worst (error, gap) that counts. By default, a constant model's error and the widest gap
                on the front.
        """
        costs = self[0].costs if self[0].costs.is_loss else Costs()
        points = np.array([[costs.mean(point.audit.sums.measured), _distance(point.audit)] for point in self])
        constant = costs.of_constant(self[0].audit.sums.measured)
        return hypervolume(points, (constant, points[:, 1].max()) if reference is None else reference)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw holdout quality against the gap or ratio that was asked for, and return the Matplotlib axes."""
        from fairfront.presentation import charts

        return charts.draw(front_views.front_chart(self._shown(self.selection)), ax)

    def save(
        self, path: str | os.PathLike[str], *, force: bool = False, report: bool = False, **wording: Unpack[PageOptions]
    ) -> None:
        """Write a folder that `load` opens. Every model is read back and compared first.

        Args:
            path: The folder.
            force: Replace a saved front that is there. Nothing else is ever replaced.
            report: Put report.html and front.png in it too.
            wording: The title, names and metadata that `ff.report` takes. Giving any implies `report`.
        """
        from fairfront.results.saving import check_saved, front_record

        if distributed.rank():  # every process holds the same front, and the first writes it
            return
        selection, tried = self._latest()
        views = {}
        if report or wording:
            from fairfront.presentation import charts

            shown = self._shown(selection)
            page = front_page.page(shown, self.record, tried, PageWording(**wording))
            views[store.REPORT] = page.encode(errors="replace")
            views[store.PICTURE] = charts.as_png(front_views.front_chart(shown))
        record = front_record(self, self.record, selection, tried)
        store.write(Path(path), record, views, force, check=lambda saved: check_saved(self, saved))

    def to_dict(self) -> Json:
        """The `points`, the latest selection with its `tolerance` and `verdict`, and the notes, as JSON values."""
        constraints, selection = self.constraints, self.selection
        chosen = None if selection is None else selection.chosen
        summary = {
            "version": __version__,
            "constraints": constraints if isinstance(constraints, str) else [asdict(each) for each in constraints],
            "selected": chosen,
            "verdict": self.verdict,
            "tolerance": None if selection is None else asdict(selection.tolerance),
            "tolerances": [],
            "finding": self.finding(),
            "points": self.table.reset_index().to_dict("records"),
            "notes": list(self.notes),
        }
        if selection is not None and chosen is not None:
            summary["tolerances"] = tolerance_records(self[chosen].audit, selection.tolerance)
        return finite(summary)

    def finding(self) -> str:
        """The result of the latest `select`, in plain sentences."""
        return front_sentences.finding(self._shown(self.selection))

    def page(self, **wording: Unpack[PageOptions]) -> str:
        """The report, as HTML. It takes the title, names and metadata that `ff.report` does."""
        selection, tried = self._latest()
        return front_page.page(self._shown(selection), self.record, tried, PageWording(**wording))

    def __repr__(self) -> str:
        return front_views.as_text(self._shown(self.selection))

    def _repr_html_(self) -> str:
        return front_views.notebook_view(self._shown(self.selection))


def _distance(audit: Measurement) -> float:
    """Return the worst gap. For a level, it is the distance from the best that there can be."""
    levels = [own.unfairness() - own.contrast.parity for own in audit.limits() if own.measure.is_level]
    gaps = [result.gap().value for result in audit.results if result.constraint.compares_groups]
    return float(np.fmax.reduce([*gaps, *levels]))


def _unfairness(point: Point) -> float:
    """Return how far the worst gap on validation rows is past its tolerance."""
    return float(np.nan_to_num(worst_excess(point.validation.limits()), posinf=0))


def _task(point: Point) -> dict[str, object]:
    """What two fronts must share to be added, by the words that name it."""
    audit, costs = point.audit, point.costs
    cost_ratio = round(costs.false_negative / costs.false_positive, 9)
    return {
        "constraints": audit.policy,
        "groups": [result.partition.column_names for result in audit.results],
        "pos_label": audit.pos_label,
        "objective": (costs.name, cost_ratio, costs if costs.are_by_row else None),
        "threshold": round(costs.volume or point.predictor.threshold or 0.0, 9),
    }
