"""A front's parts as one plain record, and back. docs/format.md describes the record."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from fairfront.auditing.limit import Tolerance
from fairfront.auditing.saving import measurement_from, measurement_record
from fairfront.core.costs import Costs
from fairfront.core.decision import Threshold
from fairfront.core.findings import Statement
from fairfront.core.types import Json, UserModel
from fairfront.errors import InputError
from fairfront.front.change import Change
from fairfront.front.record import Record, SearchRecord
from fairfront.front.selection import Selection, Shortfall, Status, Trial
from fairfront.io.records import fields_of
from fairfront.models import saving
from fairfront.models.checks import check_unchanged, disagreement, watching
from fairfront.models.corrections import Corrected, Directions, scores_of
from fairfront.models.predictor import Predictor
from fairfront.models.proof import Supplied
from fairfront.results.audit import Audit
from fairfront.results.point import Point

_RECORD = "rows checksums notes label stated assumed file_reading grouping rounds seen tails class_names"
_TOLERANCE = "max_gap min_ratio confidence favorable at_least at_most"


class FrontParts(NamedTuple):
    points: list[Point]
    record: Record
    selection: Selection | None
    tried: list[Trial]


class _SharedRecords:
    """What several points share is written once, and each point gives its position."""

    def __init__(self) -> None:
        self.records: list[Json] = []
        self._positions: dict[int, int] = {}

    def position(self, shared: object, describe: Callable[[], Json]) -> int:
        if id(shared) not in self._positions:
            self._positions[id(shared)] = len(self.records)
            self.records.append(describe())
        return self._positions[id(shared)]


def front_record(points: Sequence[Point], record: Record, selection: Selection | None, tried: Sequence[Trial]) -> Json:
    predictors, directions, audits = _SharedRecords(), _SharedRecords(), _SharedRecords()

    def point_record(point: Point) -> Json:
        model, base, change = point.predictor.model, point.predictor.base, point.change
        written: Json = {
            **fields_of(point, "original label figures details"),
            "search": record.searches.index(point.search),
            "predictor": predictors.position(base, lambda: saving.predictor_record(point.predictor)),
            "directions": None,
            "step": None,
            "costs": fields_of(point.costs, "name false_positive false_negative volume columns"),
            "threshold": None,
            "chosen_under": None if point.chosen_under is None else fields_of(point.chosen_under, _TOLERANCE),
            "validation": audits.position(point.validation, lambda: measurement_record(point.validation)),
            "holdout": audits.position(point.audit, lambda: measurement_record(point.audit)),
            "change": _change_record(change),
        }
        written["change"]["before"] = audits.position(change.before, lambda: measurement_record(change.before))
        if isinstance(model, Corrected):
            own = model.directions
            written["directions"] = directions.position(own, lambda: saving.directions_record(own, base))
            written["step"] = model.step
        if point.costs.volume is not None:
            written["threshold"] = fields_of(point.predictor.decision, "probability label rounding")
        return written

    return fields_of(record, _RECORD) | {
        "points": [point_record(point) for point in points],
        "selection": None if selection is None else _selection_record(selection),
        "tried": [
            fields_of(each, "models met") | {"tolerance": fields_of(each.tolerance, _TOLERANCE)} for each in tried
        ],
        "searches": [
            fields_of(each, "method settings columns versions created unused proxies") for each in record.searches
        ],
        "predictors": predictors.records,
        "directions": directions.records,
        "audits": audits.records,
    }


def _change_record(change: Change) -> Json:
    drivers = None
    if change.drivers is not None:
        drivers = {"table": change.drivers.to_dict("tight"), "attrs": change.drivers.attrs}
    return fields_of(change, "from_original moves reliance proxy_auc swaps rules transitions") | {"drivers": drivers}


def _change_from(saved: Json, before: Audit) -> Change:
    drivers = None
    if saved["drivers"] is not None:
        drivers = pd.DataFrame.from_dict(saved["drivers"]["table"], "tight")
        drivers.attrs = saved["drivers"]["attrs"]
    return replace(Change(**saved), before=before, drivers=drivers)


def _selection_record(selection: Selection) -> Json:
    failure = selection.failure
    return fields_of(selection, "chosen bounds both_ends earlier_first") | {
        "verdicts": [status.value for status in selection.verdicts],
        "tolerance": fields_of(selection.tolerance, _TOLERANCE),
        "failure": None if failure is None else fields_of(failure, "point least_tolerance group rows_needed"),
    }


def _selection_from(saved: Json) -> Selection:
    return Selection(
        tolerance=Tolerance(**saved["tolerance"]),
        chosen=saved["chosen"],
        verdicts=[Status(status) for status in saved["verdicts"]],
        bounds=saved["bounds"],
        failure=None if saved["failure"] is None else Shortfall(**saved["failure"]),
        both_ends=saved["both_ends"],
        earlier_first=saved["earlier_first"],
    )


def front_parts(saved: Json, supplied: Sequence[UserModel], shown_by: Supplied) -> FrontParts:
    """`supplied` are the user's models that the record could not hold."""
    searches = [SearchRecord(**search) for search in saved["searches"]]
    predictors = [saving.predictor_from(predictor, supplied, shown_by) for predictor in saved["predictors"]]
    predictors = [watching(predictor) for predictor in predictors]
    audits: dict[int, Audit] = {}
    directions: dict[int, Directions] = {}

    def audit_at(position: int, predictor: Predictor) -> Audit:
        if position not in audits:
            audits[position] = Audit.of(measurement_from(saved["audits"][position], predictor.target))
        return audits[position]

    def predictor_of(entry: Json) -> Predictor:
        predictor, position = predictors[entry["predictor"]], entry["directions"]
        if position is not None:
            if position not in directions:
                directions[position] = saving.directions_from(saved["directions"][position], predictor.base)
            predictor = predictor.with_model(Corrected(predictor.base, directions[position], entry["step"]))
        if entry["threshold"] is not None:
            predictor = replace(predictor, decision=Threshold(**entry["threshold"]))
        return predictor

    def point_from(entry: Json) -> Point:
        predictor = predictor_of(entry)
        return Point(
            predictor=predictor,
            search=searches[entry["search"]],
            costs=Costs(**entry["costs"]),
            validation=audit_at(entry["validation"], predictor),
            audit=audit_at(entry["holdout"], predictor),
            change=_change_from(entry["change"], audit_at(entry["change"]["before"], predictor)),
            original=entry["original"],
            label=entry["label"],
            figures=entry["figures"],
            details=entry["details"],
            chosen_under=None if entry["chosen_under"] is None else Tolerance(**entry["chosen_under"]),
        )

    return FrontParts(
        points=[point_from(entry) for entry in saved["points"]],
        record=Record(searches=searches, **{name: saved[name] for name in _RECORD.split()}),
        selection=None if saved["selection"] is None else _selection_from(saved["selection"]),
        tried=[Trial(Tolerance(**each["tolerance"]), each["models"], each["met"]) for each in saved["tried"]],
    )


def check_saved(points: Sequence[Point], saved: Json) -> None:
    """Refuse a record whose points, read back, would not score and decide as these do."""
    by_base: dict[int, list[int]] = {}
    for place, point in enumerate(points):
        by_base.setdefault(id(point.predictor.base), []).append(place)
    for places in by_base.values():
        check_unchanged(points[places[0]].predictor)
    try:
        supplied = [saving.to_supply(points[places[0]].predictor) for places in by_base.values()]
        loaded = front_parts(saved, supplied, Supplied(stated=frozenset({Statement.SAME_MODEL}))).points
    except Exception as error:  # whatever stops it now would stop `load`
        raise InputError(f"The front could not be read back, so it is not saved: {error}") from error
    for places in by_base.values():
        _check_alike([points[place].predictor for place in places], [loaded[place].predictor for place in places])


def _check_alike(ours: Sequence[Predictor], loaded: Sequence[Predictor]) -> None:
    """The predictors of each side share their reader and their base model."""
    for X, _ in ours[0].with_model(ours[0].base).trials():
        expected = scores_of([each.model for each in ours], ours[0].reader(X))
        found = scores_of([each.model for each in loaded], loaded[0].reader(X))
        for predictor, other, own_scores, other_scores in zip(ours, loaded, expected, found):
            fault = disagreement(predictor, own_scores, other.target.expected(other_scores), other.labels(other_scores))
            if fault:
                raise InputError(f"Read back, the front's model {fault} than before, so it is not saved.")
