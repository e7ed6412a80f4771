"""Which label each of a model's outputs stands for. Labels are matched by value, never by their order."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from fairfront.core.labels import CLEAR_SEPARATION, separation
from fairfront.core.target import Binary, Categorical, Classes, Target
from fairfront.data.datasets import LazyRows
from fairfront.data.rows import CodedRows
from fairfront.errors import InputError, listing
from fairfront.models.boosters import texts
from fairfront.models.checks import CHECKED_ROWS
from fairfront.models.predictor import Predictor

_TELLING_ROWS = 2_000
"""For each output. On these, a model with an AUC of 0.55 shows clearly which label it scores."""


def scored_target(predictor: Predictor, training: CodedRows, by_column: bool) -> Target:
    """The target, with its classes in the model's order."""
    if not isinstance(target := predictor.target, Categorical):
        return target
    adapter, codes = predictor.base, list(range(len(target.classes)))
    classes, rule = adapter.classes or codes, getattr(adapter, "own_rule", None)
    if isinstance(target, Binary):
        if rule and adapter.classes is None and rule["label"] in target.classes:
            return _ordered(target, [0, 1] if rule["label"] == target.classes[1] else [1, 0])
        if by_column and not target.assumed:  # a column holds the probability of the positive label
            return _positive_scored(target)
    readings: list[Any] = [(classes, target.classes), (texts(classes), texts(target.classes))]
    if named := getattr(adapter, "label_names", None):  # they may be placeholders, so they count only if they match
        readings.insert(0, (named, texts(target.classes)))
    for theirs, ours in readings:
        if len(theirs) == len(ours) and all(label in ours for label in theirs):
            return _ordered(target, [ours.index(label) for label in theirs])
    if classes != codes:
        raise InputError(f"The model predicts {listing(classes)}, and y holds {listing(target.classes)}.")
    if order := _evident_order(predictor, training):
        return _ordered(target, order)
    if not isinstance(target, Binary):
        raise InputError(
            f"The model does not name its labels, and its scores do not show which of {listing(target.classes)} "
            f"each one is for. Pass y as the numbers 0 to {codes[-1]} that it was fitted on."
        )
    target.require_positive("The model does not name its labels, and what its scores mean")
    return _positive_scored(target)


def _evident_order(predictor: Predictor, training: CodedRows) -> list[int] | None:
    """The model was fitted on these rows, so its scores show each output's label, if they tell every two apart."""
    count = len(training.target.classes)
    slow = isinstance(training.X, LazyRows | pd.Series)
    rows = training.sample((CHECKED_ROWS if slow else _TELLING_ROWS) * (count - 1))
    scores = predictor.scores(rows.X)
    scores = scores * [0, 1] if count == 2 else scores
    observed = rows.y[:, None] == np.arange(count)
    order = linear_sum_assignment(scores.T @ observed / observed.sum(axis=0).clip(min=1), maximize=True)[1].tolist()
    leans = (
        separation(scores[:, b] - scores[:, a], np.select([rows.y == order[a], rows.y == order[b]], [0, 1], -1))
        for a, b in combinations(range(count), 2)
    )
    return order if min(leans) >= CLEAR_SEPARATION else None


def _ordered(target: Categorical, order: list[int]) -> Categorical:
    if isinstance(target, Binary):
        return target.reversed() if order[0] else target
    return Classes([target.classes[place] for place in order])


def _positive_scored(target: Binary) -> Binary:
    return target if target.positive_code else target.reversed()
