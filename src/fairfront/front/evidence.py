"""Measuring a method's models on validation and holdout rows, which turns them into a `Front`."""

import hashlib
import platform
import sys
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from fairfront import distributed
from fairfront.auditing.audit import Audit
from fairfront.core.costs import Costs
from fairfront.data.encoding import TableEncoder
from fairfront.data.roles import Roles
from fairfront.data.rows import CodedRows, is_table, take
from fairfront.data.text import Embedder, Tokens
from fairfront.errors import InputError
from fairfront.front.change import MOST_PROBED_COLUMNS, changes
from fairfront.front.examiner import Examiner
from fairfront.front.front import Front
from fairfront.front.point import Point
from fairfront.front.record import Record, SearchRecord
from fairfront.io.records import fields_of
from fairfront.models.base import Model, Reader, chunks
from fairfront.models.corrections import Corrected, scores_of
from fairfront.models.pipelines import first_reader
from fairfront.models.predictor import Predictor
from fairfront.version import __version__

_LIBRARIES = ["numpy", "scipy", "pandas", "sklearn", "lightgbm", "xgboost", "torch", "sentence_transformers"]
_HASHED_ROWS = 64
VOLUME_SLACK = 0.01
"""How far tied scores may keep a model from its volume: about the chance variation of a few thousand rows."""


@dataclass(frozen=True)
class Candidate:
    """A model, and what its method says of it. The fields are those of `Point`."""

    model: Model | Corrected | Predictor
    """A predictor, if it has a reader and a decision of its own."""
    original: bool = False
    label: str = ""
    figures: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Search:
    """What a method returns."""

    predictor: Predictor
    """The reader, target and decision that the candidates share."""
    candidates: list[Candidate]
    costs: Costs
    settings: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    on_validation: np.ndarray | None = None
    """The candidates' scores on the validation rows, if the method already has them."""
    method: str = ""
    validation: CodedRows | None = None
    """The rows that those scores are of, if they are not the problem's own."""

    @property
    def predictors(self) -> list[Predictor]:
        models = (candidate.model for candidate in self.candidates)
        return [model if isinstance(model, Predictor) else self.predictor.with_model(model) for model in models]

    def scores(self, X: Any) -> np.ndarray:
        alike = (list(run) for _, run in groupby(self.predictors, lambda predictor: id(predictor.reader)))
        return np.concatenate([scores_of_all(run[0].reader, [each.model for each in run], X) for run in alike])


def scores_of_all(reader: Reader, models: Sequence[Model | Corrected], X: Any) -> np.ndarray:
    """Models by rows by outputs."""

    def score(rows: slice) -> np.ndarray:
        return np.hstack([scores_of(models, reader(chunk)) for chunk in chunks(take(X, rows))])

    return distributed.by_rows(score, len(models), X.shape[0])


def build_front(search: Search, roles: Roles, notes: list[str], seed: int) -> Front:
    target = search.predictor.target
    examiners = [Examiner(roles.comparisons, search.costs, predictor) for predictor in search.predictors]
    validation, holdout = (search.validation or roles.validation).coded_as(target), roles.holdout.coded_as(target)
    scores = search.scores(validation.X) if search.on_validation is None else search.on_validation
    decisions, on_validation = zip(*(examiner.on_validation(validation, z) for examiner, z in zip(examiners, scores)))
    kept = _at_volume(search, on_validation)
    scores = search.scores(holdout.X)
    on_holdout = {k: examiners[k].on_holdout(holdout, scores[k], decisions[k], on_validation[k]) for k in kept}
    originals = [place for place in kept if search.candidates[place].original]
    first = originals[0] if originals else min(kept, key=lambda k: search.costs.mean(on_validation[k].measured))
    changed = changes(search.scores, scores, decisions, first, on_holdout[first], bool(originals), roles)
    record, points = _search_record(search, roles, seed), []
    for place in kept:
        own, change = fields_of(search.candidates[place], "original label figures details"), changed[place]
        predictor = replace(examiners[place].predictor, decision=decisions[place])
        points.append(Point(predictor, record, search.costs, on_validation[place], on_holdout[place], change, **own))
    parts = {"training": roles.training, "validation": roles.validation, "holdout": roles.holdout}
    sizes = {role: [*map(int, rows.groups.sizes()), len(rows)] for role, rows in parts.items()}
    return Front(points, Record(sizes, _checksums(roles), notes + search.notes, [record], roles.label))


def _at_volume(search: Search, audits: Sequence[Audit]) -> list[int]:
    """The candidates whose tied scores allow the volume, if one was asked for."""
    if (volume := search.costs.volume) is None:
        return list(range(len(audits)))
    rates = np.array([audit.moments.selection_rate for audit in audits])
    near = np.abs(rates - volume) <= max(VOLUME_SLACK, 1 / audits[0].rows)
    if not near.any():
        raise InputError(
            "So many rows have the same score that no threshold comes within a point of favorable_rate. The nearest "
            f"gives the positive label to {rates[np.abs(rates - volume).argmin()]:.1%} of them."
        )
    if not near.all():
        search.notes.append(f"{np.count_nonzero(~near)} models are left out, as their tied scores miss favorable_rate.")
    return np.flatnonzero(near).tolist()


def _search_record(search: Search, roles: Roles, seed: int) -> SearchRecord:
    loaded = {name: str(sys.modules[name].__version__) for name in _LIBRARIES if name in sys.modules}
    columns = _describe_columns(first_reader(search.predictor.reader), roles)
    kept = {str(name): f"; kept as you asked, although {why}" for name, why in roles.kept.items()}
    return SearchRecord(
        search.method,
        search.settings | {"random_state": seed},
        {name: how + kept.get(name, "") for name, how in columns.items()},
        {"fairfront": __version__, "python": platform.python_version()} | loaded,
        datetime.now(UTC).isoformat(timespec="seconds"),
    )


def _describe_columns(reader: Any, roles: Roles) -> dict[str, str]:
    X = roles.training.X
    if isinstance(reader, TableEncoder):
        return {str(column.name): column.describe() for column in reader.schema.columns}
    if isinstance(reader, Embedder | Tokens):
        how = f"embedded by {reader.encoder}" if isinstance(reader, Embedder) else "tokenised"
        return {str(reader.column or "text"): f"text, {how}"}
    if not isinstance(X, pd.DataFrame):
        return {"X": f"passed to the model as given, with the shape {tuple(X.shape)}"}
    barred = {name: f"; no correction is fitted to it, as {why}" for name, why in roles.off_limits.items()}
    return {
        str(name): f"{dtype}, passed to the model as given{barred.get(name, '')}"
        if name in reader.names
        else "not used: the model does not read it"
        for name, dtype in X.dtypes.items()
    }


def _checksums(roles: Roles) -> dict[str, str]:
    """Of all that is judged on, of the training labels, and of a sample of every role's features."""
    judged = [
        part for rows in (roles.validation, roles.holdout) for part in (rows.y, rows.groups.pattern, rows.weights)
    ]
    parts = {"labels": judged, "training": [roles.training.y, roles.training.groups.pattern]}
    if isinstance(X := roles.training.X, pd.DataFrame | pd.Series) or is_table(X):
        samples = (
            pd.DataFrame(rows.sample(_HASHED_ROWS).X) for rows in (roles.training, roles.validation, roles.holdout)
        )
        parts["columns"] = [np.array(sorted(map(str, pd.DataFrame(X[:1]).columns)))]
        parts["features"] = [_hashes(table[sorted(table.columns, key=str)[:MOST_PROBED_COLUMNS]]) for table in samples]
    return {
        name: hashlib.sha256(b"".join(map(np.ndarray.tobytes, arrays))).hexdigest()[:16]
        for name, arrays in parts.items()
    }


def _hashes(table: pd.DataFrame) -> np.ndarray:
    """Whichever width the numbers have, and whether words are text or categories."""
    cells = (
        c.to_numpy(np.float32, na_value=np.nan) if c.dtype.kind in "biuf" else c.to_numpy(str, na_value="")
        for _, c in table.items()
    )
    return np.array([zlib.crc32(np.array(column.tolist()).tobytes()) for column in cells])
