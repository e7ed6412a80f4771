"""Measuring a method's models on validation and holdout rows, which turns them into the points of a `Front`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairfront.auditing.measurement import Measurement
from fairfront.core.findings import Statement, about
from fairfront.core.labels import CONTRARY_SEPARATION, contrary_scores, separation
from fairfront.core.outcomes import VALUES
from fairfront.core.target import Binary
from fairfront.data.column_schema import UNUSED
from fairfront.data.encoding import TableEncoder
from fairfront.data.roles import Roles
from fairfront.data.rows import CodedRows
from fairfront.errors import InputError
from fairfront.front.change import Change, changes
from fairfront.front.record import Record, SearchRecord
from fairfront.front.scoring import Validated
from fairfront.front.search import Candidate, Search
from fairfront.models.pipelines import first_reader
from fairfront.models.predictor import Predictor
from fairfront.results.audit import Audit
from fairfront.results.point import Point

VOLUME_SLACK = 0.01
"""How far tied scores may keep a model from its volume: about the chance variation of a few thousand rows."""
_TOTAL_SLACK = 0.05
"""Points that keep the training rows' total differ by less than this share on other rows."""
SELECTIVE_NOTE = (
    "Some labels are known after one of a model's decisions only. The error rates that this distorts are undefined "
    "for every model. Each model's quality is that on the labelled rows, and may be far from its true one."
)


def build_front(search: Search, roles: Roles, notes: list[str], seed: int) -> tuple[list[Point], Record]:
    target = search.predictor.target
    validation = (roles.validation if search.validation is None else search.validation).coded_as(target)
    scores = search.validation_scores(validation)
    validated = [
        Validated.on(validation, own_scores, predictor, roles.comparisons, search.costs)
        for own_scores, predictor in zip(scores, search.predictors)
    ]
    kept = _at_volume(search.costs.volume, validated)
    notes = notes + search.notes + _notes_on_unreadable(search.predictor, roles)
    notes += _notes_on_left_out([each for place, each in enumerate(search.candidates) if place not in kept])
    search = replace(search, candidates=[search.candidates[place] for place in kept])
    validated = [validated[place] for place in kept]

    on_validation = [each.measurement for each in validated]
    originals = [place for place, candidate in enumerate(search.candidates) if candidate.original]
    baseline = min(originals[:1] or range(len(kept)), key=lambda k: search.costs.mean(on_validation[k].sums.measured))
    _check_measurable("validation", on_validation[baseline])
    if originals and not target.has_decisions:
        notes += _notes_on_total(on_validation, baseline)
    results = judged(search, validated, baseline, bool(originals), roles)
    if any(each.sums.selective.any() for each in (results[baseline].audit, *on_validation)):
        notes.append(SELECTIVE_NOTE)

    record = SearchRecord.of(search, roles, seed)
    points = [
        Point(
            predictor=own.predictor,
            search=record,
            costs=search.costs,
            validation=Audit.of(own.measurement.beside(on_validation)),
            audit=result.audit,
            change=result.change,
            original=candidate.original,
            label=candidate.label,
            figures=candidate.figures,
            details=candidate.details,
        )
        for candidate, own, result in zip(search.candidates, validated, results)
    ]
    return points, Record.of(record, roles, notes, points[baseline].predictor.schema)


class Judged(NamedTuple):
    """What the holdout shows of one model."""

    audit: Audit
    change: Change


def judged(
    search: Search, validated: Sequence[Validated], baseline: int, from_original: bool, roles: Roles
) -> list[Judged]:
    """Measure each candidate on the holdout, and compare it with the one at the position `baseline`."""
    holdout = roles.holdout.coded_as(search.predictor.target)
    scores = search.scores_on(holdout)
    if Statement.SCORES_OF_POSITIVE not in roles.stated:
        _refuse_reversed_labels(holdout.coded_as(validated[baseline].predictor.target), scores[baseline])
    audits = [Audit.of(own.on_holdout(holdout, each, roles.comparisons)) for own, each in zip(validated, scores)]
    _check_measurable("holdout", audits[baseline])
    # Labels that follow one model's decisions are selective for every model, though only that one's sums show it.
    audits = [audit.beside(audits) for audit in audits]

    targets = [own.predictor.target for own in validated]

    def comparable(own_scores: np.ndarray) -> np.ndarray:
        if all(target == targets[baseline] for target in targets):
            return own_scores
        return np.array([targets[baseline].scores_from(*each) for each in zip(targets, own_scores)])

    decisions = [own.predictor.decision for own in validated]
    changed = changes(
        lambda X: comparable(search.scores(X)),
        comparable(scores),
        decisions,
        baseline,
        audits[baseline],
        from_original,
        roles,
    )
    return list(map(Judged, audits, changed))


def _refuse_reversed_labels(holdout: CodedRows, scores: np.ndarray) -> None:
    """Rows from another source may have the two codes the other way round."""
    target = holdout.target
    if isinstance(target, Binary) and separation(scores[:, 0], holdout.y) < -CONTRARY_SEPARATION:
        remedy = "That is so in the holdout rows. Check that their labels mean what those of the other rows do."
        raise contrary_scores(target.classes[1], target.classes[0], remedy)


def _notes_on_left_out(candidates: Sequence[Candidate]) -> list[str]:
    if not candidates:
        return []
    note = f"Models whose tied scores miss favorable_rate are left out: {len(candidates)} in all."
    if any(each.original for each in candidates):
        note += " The original is among them, so changes are counted from the most accurate point that is left."
    return [note]


def _notes_on_total(measurements: Sequence[Measurement], original: int) -> list[str]:
    scales = [each.sums.measured[VALUES].scale for each in measurements]
    means, own = [scale.centre for scale in scales], scales[original]
    if np.ptp(means) <= _TOTAL_SLACK * max(abs(own.centre), own.unit):
        return []
    return [
        f"The points do not keep the model's total on the validation rows. Its mean prediction is {own.centre:.3g}, "
        f"and theirs run from {min(means):.3g} to {max(means):.3g}."
    ]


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
        with about(f"In the {role} rows"):
            result.require(result.constraint)


def _at_volume(volume: float | None, validated: Sequence[Validated]) -> list[int]:
    """The candidates whose tied scores allow the volume, if one was asked for."""
    if volume is None:
        return list(range(len(validated)))
    rates = np.array([each.measurement.sums.moments.selection_rates[0] for each in validated])
    distances = np.abs(rates - volume)
    near = distances <= max(VOLUME_SLACK, 1 / validated[0].measurement.rows)
    if not near.any():
        raise InputError(
            "So many rows have the same score to within rounding, or a probability that rounds to 0 or 1, that no "
            "threshold comes within a point of favorable_rate. The nearest gives the positive label to "
            f"{rates[distances.argmin()]:.1%} of them. Ask for another rate, or use a model whose probabilities tell "
            "these rows apart."
        )
    return np.flatnonzero(near).tolist()
