"""Reading a target from a column of labels, and matching decisions and scores to it."""

from typing import Any

import numpy as np
import pandas as pd

from fairfront import limits
from fairfront.core.columns import distinct, sort_key
from fairfront.core.target import Binary, Classes, Number, Target, position
from fairfront.errors import InputError, check_between, check_choice, listing

TASKS = ("binary", "multiclass", "regression")
_MOST_SPELT = 1_000
CLEAR_LEAN = 3.0
"""Standard errors by which one label's scores must be the higher. Chance gives that once in 700 times."""
CONTRARY_LEAN = 5.0
"""Standard errors by which scores must run against a stated label before the statement is doubted."""


def read_target(
    column: pd.Series, pos_label: Any = None, label_threshold: float | None = None, task: str | None = None
) -> Target:
    """Two values are binary and several words are classes. Several numbers could be anything, so `task` must say."""
    check_choice("task", task, [None, *TASKS])
    if task == "regression":
        if pos_label is not None or label_threshold is not None:
            raise InputError("A regression has no positive label. Leave out pos_label= and label_threshold=.")
        return Number()
    if label_threshold is None and not isinstance(pos_label, list | tuple | set):
        if column.nunique() > _MOST_SPELT or len(distinct(column)[1]) > 2:
            return _classes(column, pos_label, task)
        # Two shares either side of a half give the same classes whether they are read as shares or as names.
        shares = np.unique(column.dropna().to_numpy(dtype=float)) if _has_fractions(column) else [-1]
        label_threshold = 0.5 if 0 <= shares[0] < 0.5 <= shares[-1] <= 1 and pos_label in (None, 0, 1) else None
    if label_threshold is not None:
        check_between("label_threshold", label_threshold, -np.inf, np.inf)
        positive = 1 if pos_label is None else position(pos_label, [0, 1], "pos_label")
        return Binary([0, 1], positive, label_threshold=float(label_threshold))
    values = distinct(column)[1]
    if not values:
        raise InputError("Every label is missing.")
    if isinstance(pos_label, list | tuple | set):
        merged = sorted((values[position(value, values, "pos_label")] for value in pos_label), key=sort_key)
        if len(values) > 2 or len(merged) != 1:
            return Binary([0, 1], merged=merged)
        pos_label = merged[0]
    if set(values) <= {0, 1}:
        values = [False, True] if isinstance(values[0], bool) else [0, 1]
    elif len(values) == 1:
        raise InputError(f"The label has one class only: {values[0]!r}.")
    if pos_label is None:
        return Binary(values, assumed=values not in ([0, 1], [-1, 1]))
    return Binary(values, position(pos_label, values, "pos_label"))


def _classes(column: pd.Series, pos_label: Any, task: str | None) -> Classes:
    count, numeric = column.nunique(), pd.to_numeric(column.dropna(), errors="coerce").notna().all()
    values = distinct(column)[1] if count <= _MOST_SPELT else []
    if task == "binary" or pos_label is not None:
        raise InputError(
            f"Only binary labels have one positive label, and this has {count:,} values. List those that count as "
            "positive: pos_label=[...] (--positive on the command line, repeated)."
        )
    if task is None and numeric:
        raise InputError(
            f"The label holds {count:,} different numbers. Only binary labels speak for themselves, so say what these "
            'are: task="regression" or task="multiclass" (--task); label_threshold=0.5 (--label-threshold 0.5) for '
            "shares of raters; or pos_label=[...] (--positive) for those that count as positive."
        )
    limits.check_limit(
        len(values) or count, limits.CLASSES, "classes", "Merge some, or list positive ones in pos_label=."
    )
    return Classes(values)


def label_name(column: pd.Series | None) -> str | None:
    """Labels that came with no name are called after their argument."""
    name = getattr(column, "name", None)
    return name if isinstance(name, str) and name not in ("y", "y_true") else None


def encode_decisions(target: Binary, column: pd.Series, name: str, labels: list[Any]) -> np.ndarray:
    """Decisions come as labels, or as 0 and 1 for negative and positive where that cannot be misread.

    `labels` are the values of the label column. A row with no decision gets -1.
    """
    if _has_fractions(column) and not any(isinstance(label, float) for label in target.classes):
        raise InputError(
            f"{name} holds scores, not decisions. Pass them as y_score= (--score on the command line), "
            "or cut them at your threshold first."
        )
    codes, values = distinct(column)
    if set(values) <= {0, 1} and all(isinstance(word, str) for word in target.merged or target.classes):
        target.require_positive(f"Reading 0 and 1 in {name}")
        table = [target.positive_code if value else 1 - target.positive_code for value in values]
    elif target.merged:
        if set(values) <= {0, 1} and not set(values) & set(target.merged):
            raise InputError(f"{name} holds 0 and 1, and the positive labels are {listing(target.merged)}.")
        table = [int(labels[position(value, labels, name)] in target.merged) for value in values]
    else:
        return Classes(target.classes).encode(column, name)
    return np.array([*table, -1], dtype=np.int8)[codes]


def lean(scores: np.ndarray, y: np.ndarray, rows: np.ndarray | None = None) -> float:
    """By how many standard errors class 1 scores higher than class 0. Each score may stand for several `rows`."""
    rows = (y >= 0) * (1.0 if rows is None else rows)
    if not rows.any():
        return 0.0
    scores, y = (values - np.average(values, weights=rows) for values in (scores, y))
    spread = np.sqrt((rows @ scores**2) * (rows @ y**2) / rows.sum())
    return float(rows @ (scores * y) / spread) if spread > 0 else 0.0


def contrary_scores(scored: Any, other: Any) -> InputError:
    return InputError(
        f"The scores are read as those of {scored!r}, but they are higher for {other!r}. "
        "Name the label that they are for with pos_label= (--positive)."
    )


def _has_fractions(column: pd.Series) -> bool:
    if column.dtype == object and pd.api.types.infer_dtype(column.iloc[:100]) != "string":
        column = column.dropna().infer_objects()
    if not pd.api.types.is_float_dtype(column):
        return False
    values = column.to_numpy(dtype=float, na_value=np.nan)
    return bool((values > np.floor(values)).any())
