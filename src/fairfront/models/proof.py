"""Telling that a supplied model is the one that was saved, where it accepts no made-up rows."""

from typing import NamedTuple

import numpy as np

from fairfront.core.findings import Check, Doubt, Finding, Statement, Statements, WayOut
from fairfront.core.types import Json
from fairfront.data.rows import Features, take
from fairfront.errors import InputError
from fairfront.models.predictor import Predictor

_MEANS = 4
"""Of the outputs under alternating signs. Two models all but never share so many, and none is one row's own."""


class Supplied(NamedTuple):
    """What the user passes to `load` to show that the model is the right one."""

    rows: Features | None = None
    stated: Statements = frozenset()


def proof_record(predictor: Predictor) -> Json | None:
    """A few means of the model's outputs on some training rows, and those rows' positions."""
    first = predictor.real_rows.first
    if first is None:
        return predictor.proof
    return {"positions": first.positions, "means": _means(predictor, first.X)}


def check_proof(predictor: Predictor, proof: Json, supplied: Supplied) -> None:
    if supplied.rows is None:
        if Statement.SAME_MODEL in supplied.stated:
            return
        text = (
            "The model scores no made-up rows, so only real ones can show that it is the one that was repaired. Pass "
            "the X that it was repaired with, as load(path, model=..., rows=X)."
        )
        raise Doubt([Finding(Check.SUPPLIED_MODEL, text, (WayOut.stating(Statement.SAME_MODEL, "If you are sure"),))])
    positions, saved = proof["positions"], proof["means"]
    has_them = positions.max() < supplied.rows.shape[0]
    allowed = predictor.base.tolerance * np.abs(saved).max()
    if not has_them or np.abs(_means(predictor, take(supplied.rows, positions)) - saved).max() > allowed:
        raise InputError("The model supplied is not the one that was repaired, or rows= is not the X that it had.")


def _means(predictor: Predictor, X: Features) -> np.ndarray:
    outputs = predictor.target.expected(predictor.with_model(predictor.base).scores(X))
    turns = np.arange(len(outputs)) >> np.arange(_MEANS)[:, None] & 1
    return np.vstack([outputs.mean(axis=0), (1 - 2 * turns) @ outputs / len(outputs)])
