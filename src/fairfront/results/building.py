"""Measuring a method's models on validation and holdout rows, which turns them into a `Front`."""

from collections.abc import Sequence

import numpy as np

from fairfront.auditing.measurement import Measurement
from fairfront.data.column_schema import UNUSED
from fairfront.data.encoding import TableEncoder
from fairfront.data.roles import Roles
from fairfront.errors import InputError
from fairfront.front.change import changes
from fairfront.front.record import Record, SearchRecord
from fairfront.front.scoring import Validated
from fairfront.front.search import Search
from fairfront.models.pipelines import first_reader
from fairfront.models.predictor import Predictor
from fairfront.results.audit import Audit
from fairfront.results.front import Front
from fairfront.results.point import Point

VOLUME_SLACK = 0.01
"""How far tied scores may keep a model from its volume: about the chance variation of a few thousand rows."""
SELECTIVE_NOTE = (
    "Some labels are known after one of a model's decisions only. The error rates that this distorts are undefined "
    "for every model. Each model's quality is that on the labelled rows, and may be far from its true one."
)


def build_front(search: Search, roles: Roles, notes: list[str], seed: int) -> Front:
    target = search.predictor.target
    validation = (roles.validation if search.validation is None else search.validation).coded_as(target)
    holdout = roles.holdout.coded_as(target)

    scores = search.scores(validation.X) if search.on_validation is None else search.on_validation
    validated = [
        Validated.on(validation, own_scores, predictor, roles.comparisons, search.costs)
        for own_scores, predictor in zip(scores, search.predictors)
    ]
    kept = _at_volume(search.costs.volume, validated)
    notes = notes + search.notes
    if left_out := len(validated) - len(kept):
        notes.append(f"{left_out} models are left out, as their tied scores miss favorable_rate.")

    scores = search.scores(holdout.X)
    audits = {place: Audit.of(validated[place].on_holdout(holdout, scores[place])) for place in kept}
    originals = [place for place in kept if search.candidates[place].original]
    baseline = min(originals[:1] or kept, key=lambda k: search.costs.mean(validated[k].measurement.sums.measured))
    _check_measurable("validation", validated[baseline].measurement)
    _check_measurable("holdout", audits[baseline])

    # Labels that follow one model's decisions are selective for every model, though only that one's sums show it.
    on_validation = [each.measurement for each in validated]
    audits = {place: audit.beside(list(audits.values())) for place, audit in audits.items()}
    if audits[baseline].sums.selective.any() or any(each.sums.selective.any() for each in on_validation):
        notes.append(SELECTIVE_NOTE)

    decisions = [each.predictor.decision for each in validated]
    changed = changes(search.scores, scores, decisions, baseline, audits[baseline], bool(originals), roles)
    record = SearchRecord.of(search, roles, seed)
    notes += _notes_on_unreadable(search.predictor, roles)
    points = []
    for place in kept:
        candidate = search.candidates[place]
        point = Point(
            predictor=validated[place].predictor,
            search=record,
            costs=search.costs,
            validation=Audit.of(on_validation[place].beside(on_validation)),
            audit=audits[place],
            change=changed[place],
            original=candidate.original,
            label=candidate.label,
            figures=candidate.figures,
            details=candidate.details,
        )
        points.append(point)
    return Front(points, Record.of(record, roles, notes))


def _notes_on_unreadable(predictor: Predictor, roles: Roles) -> list[str]:
    """On the columns that were not withheld, and that the encoding still has no use for."""
    reader = first_reader(predictor.reader)
    if not isinstance(reader, TableEncoder):
        return []
    unused = [column for column in reader.schema.columns if column.kind == UNUSED]
    return [
        f"No model reads {column.name!r}, as {column.reason}."
        for column in unused
        if column.name not in roles.off_limits
    ]


def _check_measurable(role: str, measurement: Measurement) -> None:
    """Refuse what an audit of the same rows would refuse."""
    for result in measurement.results:
        try:
            result.require(result.constraint)
        except InputError as error:
            raise InputError(f"In the {role} rows: {error}") from error


def _at_volume(volume: float | None, validated: Sequence[Validated]) -> list[int]:
    """The candidates whose tied scores allow the volume, if one was asked for."""
    if volume is None:
        return list(range(len(validated)))
    rates = np.array([each.measurement.sums.moments.selection_rates[0] for each in validated])
    distances = np.abs(rates - volume)
    near = distances <= max(VOLUME_SLACK, 1 / validated[0].measurement.rows)
    if not near.any():
        raise InputError(
            "So many rows have the same score that no threshold comes within a point of favorable_rate. The nearest "
            f"gives the positive label to {rates[distances.argmin()]:.1%} of them."
        )
    return np.flatnonzero(near).tolist()
