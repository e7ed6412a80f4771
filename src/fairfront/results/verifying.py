"""Comparing what is served with a point's own decisions."""

import numpy as np
import pandas as pd

from fairfront.core.columns import as_column, spelling
from fairfront.core.types import ColumnLike, Label
from fairfront.errors import DecisionsDiffer, InputError, listing
from fairfront.models.checks import numbers_differ
from fairfront.models.predictor import Predictor

_SHOWN_ROWS = 5
_TRUTHS = {"false": "0", "true": "1"}


def differing_rows(predictor: Predictor, scores: np.ndarray, served: ColumnLike) -> np.ndarray:
    """The positions of the rows whose served decision is not that of their `scores`. A missing one differs."""
    column = as_column(served, "The served decisions")
    if len(column) != len(scores):
        raise InputError(f"{len(column):,} decisions were served for {len(scores):,} rows.")
    if not predictor.target.has_decisions:
        numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
        return np.flatnonzero(numbers_differ(predictor, scores, numbers))

    classes = predictor.target.classes
    codes, values = pd.factorize(column)
    code_of_value = [_class_code(value, classes) for value in values]
    if len(values) and max(code_of_value) < 0:
        raise InputError(f"The served values, such as {listing(values[:3].tolist())}, are none of {listing(classes)}.")
    return np.flatnonzero(np.array([*code_of_value, -1])[codes] != predictor.decision.decide(scores))


def _class_code(value: Label, classes: list[Label]) -> int:
    """The position of the label that a served value is, or else spells; or -1."""
    if value in classes:
        return classes.index(value)
    spelt = [_TRUTHS.get(spelling(label), spelling(label)) for label in (*classes, value)]
    code = spelt.index(spelt[-1])
    return code if code < len(classes) else -1


def require_none(differing: np.ndarray, rows: int) -> None:
    if len(differing):
        raise DecisionsDiffer(
            f"{len(differing):,} of {rows:,} served decisions are not the point's, so its certificate is not theirs. "
            f"They are at the positions {listing(differing.tolist(), _SHOWN_ROWS)}, counting from 0.",
            differing,
        )
