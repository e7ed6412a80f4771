"""Telling several models' predictions from one model's."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairfront.auditing.predictions import LabelOptions
from fairfront.core.attributes import SUM_SLACK
from fairfront.core.class_labels import code_of
from fairfront.core.columns import as_column, as_table, spelling, to_pandas
from fairfront.core.target import Classes, Number
from fairfront.core.types import ColumnLike, TableLike
from fairfront.errors import InputError, listing


class ModelColumns(NamedTuple):
    y_pred: ColumnLike
    y_score: TableLike


def several_models(
    y_true: ColumnLike, y_pred: TableLike, y_score: TableLike, options: LabelOptions
) -> dict[str, ModelColumns] | None:
    """Each model's decisions and scores by its name, or None for one model."""
    decisions, scores = _named(y_pred, "y_pred"), _named(y_score, "y_score")
    if decisions is not None:
        if y_score is not None and (scores is None or not scores.keys() <= decisions.keys()):
            raise InputError(f"y_pred has the models {listing(decisions)}, so y_score must be a dict with those names.")
        return {name: ModelColumns(own, (scores or {}).get(name)) for name, own in decisions.items()}
    if scores is None or _are_classes(y_score, y_pred if y_true is None else y_true, options):
        return None
    if y_pred is not None:
        raise InputError("y_score has several models and y_pred has one. Pass both by the same names, or one.")
    return {name: ModelColumns(None, own) for name, own in scores.items()}


def _named(given: TableLike, argument: str) -> dict[str, TableLike] | None:
    given = to_pandas(given)
    if not isinstance(given, Mapping) and not (isinstance(given, pd.DataFrame) and given.shape[1] > 1):
        return None
    named = {str(name): column for name, column in given.items()}
    if not named or len(named) < len(given.keys()):
        raise InputError(f"{argument} needs one or more models, each with a name of its own.")
    return named


def _are_classes(y_score: TableLike, labels: ColumnLike, options: LabelOptions) -> bool:
    """Whether the named columns are one model's scores for each class, as `predict_proba` gives them."""
    is_dict = isinstance(y_score, Mapping)
    if options.task == Number.task or (is_dict and any(np.ndim(column) > 1 for column in y_score.values())):
        return False
    known = [] if labels is None else as_column(labels, "y_true").dropna().unique()
    columns = y_score if is_dict else as_table(y_score, "y_score")
    names = [code_of(column, options.class_names) for column in columns]
    by_position = names == list(range(len(names)))
    by_class = len(known) <= len(names) and set(map(spelling, names)) == set(map(spelling, known))
    look_like_classes = len(names) > 1 and (by_position or by_class)
    if is_dict and not look_like_classes:
        return False
    made_binary = options.label_threshold is not None or isinstance(options.pos_label, list | tuple | set)
    if options.task == Classes.task or (len(known) > 2 and not made_binary):
        return True

    scores = as_table(y_score, "y_score").apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    scores = scores[~np.isnan(scores).any(axis=1)]
    if not len(scores):  # as the first rows of a frame may be
        return False
    if np.allclose(scores.sum(axis=1), 1, rtol=0, atol=SUM_SLACK):
        return True
    may_be_logits = (scores.min() < 0 or scores.max() > 1) and (len(names) == 2 or not len(known))
    if may_be_logits or (look_like_classes and not is_dict):
        raise InputError(
            f"The columns of y_score, {listing(list(columns))}, may be models, or one model's scores for each class. "
            'Pass models by name, as in y_score={"a": first, "b": second}, or one score of the positive label.'
        )
    return False
