"""Telling several models' predictions from one model's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fairfront.core.columns import as_column, as_table, spelling, to_pandas
from fairfront.core.groups import SUM_SLACK
from fairfront.errors import InputError, listing


def several_models(
    y_true: Any, y_pred: Any, y_score: Any, task: str | None, collapsed: bool
) -> dict[str, tuple[Any, Any]] | None:
    """Each model's decisions and scores by its name, or None for one model. `collapsed` labels are made binary."""
    decisions, scores = _named(y_pred, "y_pred"), _named(y_score, "y_score")
    if decisions is None:
        if scores is None or _are_classes(y_score, y_true if y_true is not None else y_pred, task, collapsed):
            return None
        if y_pred is not None:
            raise InputError("y_score has several models and y_pred has one. Pass both by the same names, or one.")
        return {name: (None, own) for name, own in scores.items()}
    if y_score is not None and (scores is None or not scores.keys() <= decisions.keys()):
        raise InputError(f"y_pred has the models {listing(decisions)}, so y_score must be a dict with those names.")
    return {name: (own, (scores or {}).get(name)) for name, own in decisions.items()}


def _named(given: Any, argument: str) -> dict[str, Any] | None:
    given = to_pandas(given)
    if not isinstance(given, Mapping) and not (isinstance(given, pd.DataFrame) and given.shape[1] > 1):
        return None
    named = {str(name): column for name, column in given.items()}
    if not named or len(named) < len(given.keys()):
        raise InputError(f"{argument} needs one or more models, each with a name of its own.")
    return named


def _are_classes(y_score: Any, labels: Any, task: str | None, collapsed: bool) -> bool:
    """Whether the columns are one model's scores for each class, as `predict_proba` gives them."""
    if task == "regression":
        return False
    known = [] if labels is None else as_column(labels, "y_true").dropna().unique()
    is_dict = isinstance(y_score, Mapping)
    names = list(y_score if is_dict else as_table(y_score, "y_score"))
    classes = set(map(spelling, known)) if len(known) <= len(names) else set()
    if len(names) > 1 and (set(map(spelling, names)) == classes or names == list(range(len(names)))):
        return True
    if is_dict:
        return False
    scores = as_table(y_score, "y_score").apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    scores = scores[~np.isnan(scores).any(axis=1)]
    if task == "multiclass" or (len(known) > 2 and not collapsed) or np.allclose(scores.sum(axis=1), 1, 0, SUM_SLACK):
        return True
    if (len(names) == 2 or not len(known)) and (scores.min() < 0 or scores.max() > 1):
        raise InputError(
            f"The columns of y_score, {listing(names)}, may be models, or one model's scores for each class. Pass "
            "y_score=dict(table) for models, or y_score=table.to_numpy() for classes."
        )
    return False
