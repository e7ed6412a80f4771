"""Measuring a method's models on validation and holdout rows, which turns them into a `Front`."""

import hashlib
import platform
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from fairfront import __version__, distributed
from fairfront.auditing.audit import Audit
from fairfront.auditing.measuring import measure
from fairfront.auditing.scores import weight_below
from fairfront.core.moments import Mass, Tally
from fairfront.data.roles import Roles
from fairfront.data.rows import Rows, is_table, take
from fairfront.front.front import Front, Record
from fairfront.front.goal import Goal
from fairfront.front.point import Change, Point
from fairfront.models.base import Model, Predictor, Reader, chunks
from fairfront.models.corrections import logits_of

_LIBRARIES = ["numpy", "scipy", "pandas", "sklearn", "lightgbm", "xgboost", "torch", "sentence_transformers"]
_PROBE_ROWS = 4_000
_MOST_PROBED_COLUMNS = 200


@dataclass(frozen=True)
class Candidate:
    model: Model
    details: dict[str, Any] = field(default_factory=dict)
    """The `Point` fields that only some methods fill."""


@dataclass(frozen=True)
class Search:
    """What a method returns. A repair's first candidate is the original."""

    reader: Reader
    candidates: list[Candidate]
    settings: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    on_validation: np.ndarray | None = None
    """The candidates' logits on the validation rows, if the method already has them."""

    def logits(self, X: Any) -> np.ndarray:
        """Candidates by rows."""
        models = [candidate.model for candidate in self.candidates]

        def score(rows: slice) -> np.ndarray:
            return np.hstack([logits_of(models, self.reader(chunk)) for chunk in chunks(take(X, rows))])

        return distributed.by_rows(score, len(models), X.shape[0])


def build_front(
    search: Search, roles: Roles, goal: Goal, constraints: str, favorable: Any, columns: dict[str, str]
) -> Front:
    labels, holdout = roles.labels, roles.holdout

    def audits(rows: Rows, logits: np.ndarray, scored: bool) -> list[Audit]:
        mass, sign = Mass.of(rows.weights), 1 if labels.positive_code else -1
        details = {"constraints": constraints, "favorable": favorable}
        decided = ((goal.decide(z, labels), expit(sign * z) if scored else None) for z in logits)
        return [measure(rows.groups, labels, rows.y, decisions, mass, p, **details) for decisions, p in decided]

    logits = search.logits(roles.validation.X) if search.on_validation is None else search.on_validation
    on_validation = audits(roles.validation, logits, scored=False)
    logits = search.logits(holdout.X)
    on_holdout = audits(holdout, logits, scored=True)
    repaired = search.candidates[0].details.get("original")
    first = 0 if repaired else int(np.argmin([goal.cost(audit.tally) for audit in on_validation]))
    before = labels.is_positive(goal.decide(logits[first], labels))
    reliance, mass = _reliance(search, holdout, first), Mass.of(holdout.weights)
    points = []
    for place, (candidate, z) in enumerate(zip(search.candidates, logits)):
        moves = Tally.of(holdout.groups, before, labels.is_positive(goal.decide(z, labels)), mass)
        change = Change(on_holdout[first], moves, reliance[place], _stand_in(z - logits[first], holdout))
        predictor = Predictor(search.reader, candidate.model)
        evidence = on_validation[place], on_holdout[place], change
        points.append(Point(predictor, search.settings["method"], goal, *evidence, **candidate.details))
    return Front(points, _record(search, roles, columns))


def _reliance(search: Search, rows: Rows, first: int) -> list[dict[str, float]]:
    """How much each candidate's difference from the first moves when one column is shuffled."""
    if not is_table(rows.X) or rows.X.shape[1] > _MOST_PROBED_COLUMNS:
        return [{} for _ in search.candidates]
    width = rows.X.shape[1]
    sample = pd.DataFrame(rows.sample(max(_PROBE_ROWS // (width + 1), 64)).X)
    own, shuffled = np.arange(len(sample)), np.random.default_rng(0).permutation(len(sample))
    # The sample as it is, then once for each column with that column shuffled.
    probe = pd.DataFrame(
        {
            name: column.array.take(np.concatenate([shuffled if copy == place else own for copy in range(-1, width)]))
            for place, (name, column) in enumerate(sample.items())
        }
    )
    logits = search.logits(probe if isinstance(rows.X, pd.DataFrame) else probe.to_numpy(rows.X.dtype))
    corrections = (logits - logits[first]).reshape(len(logits), width + 1, len(sample))
    moved = np.abs(corrections[:, 1:] - corrections[:, :1]).mean(axis=2)
    return [
        {str(sample.columns[c]): float(row[c] / row.sum()) for c in np.argsort(-row) if row[c] > 1e-5} for row in moved
    ]


def _stand_in(correction: np.ndarray, rows: Rows) -> list[float]:
    stride = slice(None, None, len(rows) // 50_000 + 1)
    correction = correction[stride].round(5)  # a constant shift stands in for nothing, whatever its rounding
    order = np.argsort(correction)
    groups = rows.groups.take(stride).take(order)
    ranks, sizes = groups.sizes(weight_below(correction[order], np.ones(len(order)))), groups.sizes()
    with np.errstate(invalid="ignore", divide="ignore"):
        auc = (ranks - sizes**2 / 2) / (sizes * (len(order) - sizes))
    return np.maximum(auc, 1 - auc).tolist()


def _record(search: Search, roles: Roles, columns: dict[str, str]) -> Record:
    parts = {"training": roles.training, "validation": roles.validation, "holdout": roles.holdout}
    loaded = {name: str(sys.modules[name].__version__) for name in _LIBRARIES if name in sys.modules}
    return Record(
        rows={role: [*map(int, rows.groups.sizes()), len(rows)] for role, rows in parts.items()},
        columns=columns,
        settings={search.settings["method"]: search.settings},
        notes=search.notes,
        versions={"fairfront": __version__, "python": platform.python_version()} | loaded,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        evidence=_checksum([roles.validation, roles.holdout]),
    )


def _checksum(parts: Sequence[Rows]) -> str:
    digest = hashlib.sha256()
    for rows in parts:
        for column in (rows.y, rows.groups.pattern, rows.weights):
            digest.update(column.tobytes())
    return digest.hexdigest()[:16]
