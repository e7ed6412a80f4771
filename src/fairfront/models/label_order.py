"""Which label each of a model's outputs stands for. Labels are matched by value, never by their order."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment

from fairfront.core.labels import CLEAR_SEPARATION, separation
from fairfront.core.target import Binary, Target
from fairfront.core.types import Label
from fairfront.data.rows import CodedRows, is_slow
from fairfront.errors import InputError, listing
from fairfront.models.answers import OwnSide
from fairfront.models.base import Model
from fairfront.models.black_box import BlackBox
from fairfront.models.boosters import texts
from fairfront.models.checks import CHECKED_ROWS
from fairfront.models.predictor import Predictor

_TELLING_ROWS = 2_000
"""Rows for each output. On these, a model with an AUC of 0.55 shows clearly which label it scores."""


def scored_target(predictor: Predictor, training: CodedRows, by_column: bool) -> Target:
    """The target, with its classes in the model's order. `by_column` says that the model is a column of scores."""
    target = predictor.target
    if not target.has_decisions:
        return target
    adapter = predictor.base
    binary = predictor.binary
    if binary is not None:
        label = _label_of_high_scores(adapter)
        if label in target.classes:
            return target if label == target.classes[1] else binary.target.reversed()
        if by_column and not target.assumed:  # a column holds the probability of the positive label
            return _scoring_positive(binary.target)

    order = _named_order(adapter, target.classes)
    if order is None:
        order = _evident_order(predictor, training)
    if order is not None:
        return target.in_order(order)
    if binary is None:
        raise InputError(
            f"The model does not name its labels, and its scores do not show which of {listing(target.classes)} "
            f"each one is for. Pass y as the numbers 0 to {len(target.classes) - 1} that it was fitted on."
        )
    target.require_positive("The model does not name its labels, and what its scores mean")
    return _scoring_positive(binary.target)


def notes_on_order(predictor: Predictor) -> list[str]:
    """Say which label each output is read as, where the model has other names for them than `y` has."""
    names, target = predictor.base.label_names, predictor.target
    are_placeholders = names == [f"LABEL_{place}" for place in range(len(names))]
    if are_placeholders or not target.has_decisions or predictor.base.scored_heads or names == texts(target.classes):
        return []
    pairs = ", ".join(f"{name!r} as {label!r}" for name, label in zip(names, target.classes))
    return [f"The model's outputs are read as the labels of y in this way: {pairs}."]


def recoding_advice(predictor: Predictor) -> str | None:
    """The way to reverse a model whose outputs are read by their position, on which `pos_label` has no bearing."""
    adapter = predictor.base
    if isinstance(adapter, BlackBox) and adapter.estimator is None:  # a column of scores
        return None
    if _named_order(adapter, predictor.target.classes) is None:
        return None
    return (
        "If the model numbers its labels the other way round, pass y as its own labels. Those of a Hugging Face model "
        "are the names in its id2label."
    )


def _label_of_high_scores(adapter: Model) -> Label | None:
    """What the `predict` of a black box that lists no classes gives above its threshold."""
    if isinstance(adapter, BlackBox) and isinstance(adapter.own_rule, OwnSide) and adapter.classes is None:
        return adapter.own_rule.label
    return None


def _scoring_positive(target: Binary) -> Binary:
    return target if target.positive_code else target.reversed()


def _named_order(adapter: Model, classes: list[Label]) -> list[int] | None:
    """The place among `classes` of each label that the model names, or None if it knows only codes that are not."""
    codes: list[Label] = list(range(len(classes)))
    own_classes = adapter.classes or codes
    spellings: list[tuple[Sequence[Label], Sequence[Label]]] = [
        (adapter.label_names, texts(classes)),  # these may be placeholders, so they count only if they match
        (own_classes, classes),
        (texts(own_classes), texts(classes)),
    ]
    for theirs, ours in spellings:
        if len(theirs) == len(ours) and all(label in ours for label in theirs):
            return [ours.index(label) for label in theirs]
    if own_classes != codes:
        raise InputError(f"The model predicts {listing(own_classes)}, and y holds {listing(classes)}.")
    return None


def _evident_order(predictor: Predictor, training: CodedRows) -> list[int] | None:
    """The model was fitted on these rows, so its scores show each output's label, if they tell every two apart."""
    count = len(training.target.classes)
    rows_each = CHECKED_ROWS if is_slow(training.X) else _TELLING_ROWS
    rows = training.sample(rows_each * (count - 1))
    scores = predictor.scores(rows.X)
    if count == 2:  # the first class scores zero
        scores = scores * [0, 1]
    has_label = rows.y[:, None] == np.arange(count)
    mean_score_by_label = scores.T @ has_label / has_label.sum(axis=0).clip(min=1)
    _, order = linear_sum_assignment(mean_score_by_label, maximize=True)

    separations = []
    for first, second in combinations(range(count), 2):
        side = np.select([rows.y == order[first], rows.y == order[second]], [0, 1], default=-1)
        separations.append(separation(scores[:, second] - scores[:, first], side))
    return order.tolist() if min(separations) >= CLEAR_SEPARATION else None
