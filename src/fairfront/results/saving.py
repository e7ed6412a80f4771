"""A front's parts as one plain record, and back. docs/format.md describes the record."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairfront.auditing.audit import Audit
from fairfront.auditing.scores import ScoreSummary
from fairfront.core.constraints import Comparison, Constraint
from fairfront.core.costs import Costs
from fairfront.core.decision import Threshold
from fairfront.core.moments import Moments
from fairfront.core.outcomes import Measured
from fairfront.core.rates import TERMS
from fairfront.core.target import Target
from fairfront.errors import InputError
from fairfront.front.change import Change
from fairfront.front.point import Point
from fairfront.front.record import Record, SearchRecord
from fairfront.front.selection import Selection, Shortfall, Tolerance, Trial
from fairfront.io.records import fields_of
from fairfront.models import saving
from fairfront.models.checks import disagreement
from fairfront.models.corrections import Corrected, scores_of

_AUDIT = "confidence missing_group missing_label notes"
_TOLERANCE = "max_gap min_ratio confidence favorable"


def front_record(
    points: Sequence[Point], record: Record, selection: Selection | None, tried: Sequence[Trial]
) -> dict[str, Any]:
    tables: dict[str, dict[int, Any]] = {"searches": {}, "predictors": {}, "directions": {}, "audits": {}}

    def place(table: str, part: Any, describe: Any, *arguments: Any) -> int:
        """What several points share is written once."""
        if id(part) not in tables[table]:
            tables[table][id(part)] = describe(*arguments)
        return list(tables[table]).index(id(part))

    def search(part: SearchRecord) -> int:
        return place("searches", part, fields_of, part, "method settings columns versions created")

    def audit(part: Audit) -> int:
        return place("audits", part, _audit_record, part)

    def point(point: Point) -> dict[str, Any]:
        model, base, change = point.predictor.model, point.predictor.base, point.change
        step, directions = (model.step, model.directions) if isinstance(model, Corrected) else (None, None)
        return fields_of(point, "original label figures details") | {
            "search": search(point.search),
            "predictor": place("predictors", base, saving.predictor_record, point.predictor),
            "directions": directions and place("directions", directions, saving.directions_record, directions, base),
            "step": step,
            "costs": fields_of(point.costs, "name false_positive false_negative volume"),
            "threshold": None
            if point.costs.volume is None
            else fields_of(point.predictor.decision, "probability label rounding"),
            "validation": audit(point.validation),
            "holdout": audit(point.audit),
            "change": _change_record(change) | {"before": audit(change.before)},
        }

    for part in record.searches:
        search(part)
    written = {"points": list(map(point, points)), "selection": selection and _selection_record(selection)}
    written["tried"] = [fields_of(t, "models met") | {"tolerance": fields_of(t.tolerance, _TOLERANCE)} for t in tried]
    return fields_of(record, "rows checksums notes label") | written | {k: list(t.values()) for k, t in tables.items()}


def _change_record(change: Change) -> dict[str, Any]:
    table = change.drivers
    return fields_of(change, "from_original reliance proxy_auc swaps rules") | {
        "moves": change.moves and _moments_record(change.moves),
        "drivers": None if table is None else {"table": table.to_dict("tight"), "attrs": table.attrs},
    }


def _change_from(saved: dict[str, Any]) -> Change:
    table = None
    if drivers := saved.get("drivers"):
        table = pd.DataFrame.from_dict(drivers["table"], "tight")
        table.attrs = drivers["attrs"]
    return replace(Change(**saved), moves=saved["moves"] and _moments_from(saved["moves"]), drivers=table)


def _audit_record(audit: Audit) -> list[dict[str, Any]]:
    return [
        fields_of(part, _AUDIT)
        | {
            "constraint": fields_of(part.constraint, "criterion on reference within max_gap min_ratio"),
            "comparison": fields_of(part.comparison, "attribute groups places reference offset brackets favorable"),
            "measured": {
                kind: fields_of(measured, "centre unit cutoffs") | {"moments": _moments_record(measured.moments)}
                for kind, measured in part.measured.items()
            },
            "scores": part.scores and fields_of(part.scores, "auc auc_error rows weight predicted observed"),
        }
        for part in audit.parts
    ]


def _moments_record(moments: Moments) -> dict[str, Any]:
    """Where each row is in one term, only the diagonal of the squares is written."""
    own = np.einsum("...ii->...i", moments.squares)
    squares = own if np.count_nonzero(own) == np.count_nonzero(moments.squares) else moments.squares
    return fields_of(moments, "rows sums clustered crossed lacking unbounded") | {"squares": squares}


def _moments_from(saved: dict[str, Any]) -> Moments:
    squares = saved["squares"]
    return Moments(**saved | {"squares": squares if squares.ndim == 4 else squares[..., None] * np.eye(TERMS)})


def _selection_record(selection: Selection) -> dict[str, Any]:
    return fields_of(selection, "chosen verdicts bounds both_ends") | {
        "tolerance": fields_of(selection.tolerance, _TOLERANCE),
        "failure": selection.failure and fields_of(selection.failure, "message least_tolerance group rows_needed"),
    }


def front_parts(
    saved: dict[str, Any], supplied: Sequence[Any]
) -> tuple[list[Point], Record, Selection | None, list[Trial]]:
    searches = [SearchRecord(**search) for search in saved["searches"]]
    predictors = [saving.predictor_from(predictor, supplied) for predictor in saved["predictors"]]
    audits: dict[int, Audit] = {}
    directions: dict[int, Any] = {}

    def point(entry: dict[str, Any]) -> Point:
        predictor, change, used = predictors[entry["predictor"]], entry["change"], entry["directions"]
        for place in {entry["validation"], entry["holdout"], change["before"]} - set(audits):
            audits[place] = _audit_from(saved["audits"][place], predictor.target)
        if used is not None:
            if used not in directions:
                directions[used] = saving.directions_from(saved["directions"][used], predictor.base)
            predictor = predictor.with_model(Corrected(predictor.base, directions[used], entry["step"]))
        if entry["threshold"]:
            predictor = replace(predictor, decision=Threshold(**entry["threshold"]))
        change = _change_from(change | {"before": audits[change["before"]]})
        evidence = Costs(**entry["costs"]), audits[entry["validation"]], audits[entry["holdout"]], change
        own = {key: entry[key] for key in ("original", "label", "figures", "details")}
        return Point(predictor, searches[entry["search"]], *evidence, **own)

    if chosen := saved["selection"]:
        failure = chosen["failure"] and Shortfall(**chosen["failure"])
        chosen = Selection(**chosen | {"tolerance": Tolerance(**chosen["tolerance"]), "failure": failure})
    return (
        list(map(point, saved["points"])),
        Record(saved["rows"], saved["checksums"], saved["notes"], searches, saved.get("label")),
        chosen,
        [Trial(**trial | {"tolerance": Tolerance(**trial["tolerance"])}) for trial in saved.get("tried", [])],
    )


def _audit_from(saved: list[dict[str, Any]], target: Target) -> Audit:
    first, *others = (
        Audit(
            target,
            Comparison(Constraint(**part["constraint"]), **part["comparison"]),
            {kind: Measured(**m | {"moments": _moments_from(m["moments"])}) for kind, m in part["measured"].items()},
            part["scores"] and ScoreSummary(**part["scores"]),
            one_sided=True,
            **{key: part[key] for key in _AUDIT.split()},
        )
        for part in saved
    )
    return replace(first, others=tuple(others))


def check_saved(points: Sequence[Point], saved: dict[str, Any]) -> None:
    """Refuse a record whose points, read back, would not score and decide as these do."""
    by_base: dict[int, list[int]] = {}
    for place, point in enumerate(points):
        by_base.setdefault(id(point.predictor.base), []).append(place)
    try:
        loaded = front_parts(saved, [saving.to_supply(points[places[0]].predictor) for places in by_base.values()])[0]
    except Exception as error:  # whatever stops it now would stop `load`
        raise InputError(f"The front could not be read back, so it is not saved: {error}") from error
    for places in by_base.values():
        ours, theirs = ([side[place].predictor for place in places] for side in (points, loaded))
        for X, _ in ours[0].with_model(ours[0].base).trials():
            expected, found = (scores_of([p.model for p in side], side[0].reader(X)) for side in (ours, theirs))
            for one, other, a, b in zip(ours, theirs, expected, found):
                if fault := disagreement(one, a, other.target.expected(b), other.labels(b)):
                    raise InputError(f"Read back, the front's model {fault} than before, so it is not saved.")
