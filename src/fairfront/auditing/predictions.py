"""Reading the labels, decisions and scores of an audit into a target's codes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairfront.auditing.measurement import Cut
from fairfront.auditing.thresholds import MEDIAN, check_ties, cut_with_share_above, share_above, threshold_name
from fairfront.core.attributes import SUM_SLACK, Attributes
from fairfront.core.class_labels import as_codes, code_of
from fairfront.core.columns import distinct, spelling
from fairfront.core.findings import Statement, Statements
from fairfront.core.groups import Groups
from fairfront.core.labels import (
    CLEAR_SEPARATION,
    CONTRARY_SEPARATION,
    PositiveLabel,
    check_one_spelling,
    contrary_scores,
    encode_decisions,
    meant_as_codes,
    positive_flags,
    read_target,
    separation_of,
)
from fairfront.core.summing import RowWeights
from fairfront.core.survey import Batch, Summary
from fairfront.core.target import Binary, Classes, Number, Target
from fairfront.core.types import ColumnName, Label
from fairfront.errors import InputError, check_between


class Chunk(NamedTuple):
    """The numbers of some of an audit's rows."""

    position: np.ndarray | None
    """Each row's among them all. None if these are all."""
    weights: RowWeights
    scores: np.ndarray | None = None
    """Shape (rows, columns): the scores, or the predicted numbers."""
    true_numbers: np.ndarray | None = None
    """The labels of a regression."""

    def own(self, values: np.ndarray) -> np.ndarray:
        """Its rows' values, from those of all the rows."""
        return values if self.position is None else values[self.position]

    def of_period(self, rows: np.ndarray) -> "Chunk":
        weights = self.weights.take(rows)
        if weights.pool is not None:
            weights = replace(weights, pool=weights.pool.within_periods())
        scores = None if self.scores is None else self.scores[rows]
        true_numbers = None if self.true_numbers is None else self.true_numbers[rows]
        return Chunk(rows, weights, scores, true_numbers)


@dataclass(frozen=True)
class AuditedRows:
    """The rows of an audit, or the cells of an engine that stand for them."""

    truth: pd.Series | None
    predicted: pd.Series | None
    attributes: Attributes
    by: pd.Series | None
    chunk: Chunk
    score_columns: Sequence[ColumnName] = ()
    persons: np.ndarray | None = None
    """With clusters, how much of a person each row is."""

    @property
    def counts(self) -> np.ndarray:
        """How many rows with weight each stands for."""
        return self.chunk.weights.rows

    def in_codes(self, options: "LabelOptions") -> "AuditedRows":
        """Beside a `ClassLabel`, the other columns may name its classes, as a served model does."""
        names = options.class_names
        truth, predicted = (None if own is None else as_codes(own, names) for own in (self.truth, self.predicted))
        if options.positive_decisions is not None:
            predicted = self.predicted
        score_columns = [code_of(column, names) for column in self.score_columns]
        return replace(self, truth=truth, predicted=predicted, score_columns=score_columns)


@dataclass(frozen=True)
class LabelOptions:
    """The options of `audit` that say what labels, decisions and scores mean."""

    task: str | None = None
    pos_label: PositiveLabel | None = None
    label_threshold: float | None = None
    favorable: Label | None = None
    threshold: float | str | None = None
    inclusive: bool = False
    stated: Statements = frozenset()
    positive_decisions: PositiveLabel | None = None
    labels_alone: bool = False
    """There are no predictions, so the labels stand in for them."""
    class_names: tuple[str, ...] = ()
    """What the labels stand for, where they are a `ClassLabel`'s codes."""

    def of_codes(self, names: Sequence[str]) -> "LabelOptions":
        """For labels that are the codes of these names, if there are any."""
        pos_label, task, favorable = meant_as_codes(
            names, self.pos_label, self.label_threshold, self.task, self.favorable
        )
        return replace(self, class_names=tuple(names), pos_label=pos_label, task=task, favorable=favorable)

    @property
    def score_edges(self) -> list[float]:
        """The threshold, if it is a number, for `as_numbers`."""
        return [float(self.threshold)] if isinstance(self.threshold, Real) else []

    def refuse_cut(self, reason: str) -> None:
        if self.threshold is not None or self.inclusive:
            option = "inclusive= (--inclusive)" if self.threshold is None else "threshold= (--threshold)"
            raise InputError(f"{option} says where scores are cut into decisions, and {reason}. Leave it out.")


@dataclass(frozen=True)
class Predictions:
    """How a chunk becomes a batch."""

    target: Target
    y: np.ndarray
    decisions: np.ndarray | None = None
    """These two are codes, for all the rows."""
    score_column: int | None = None
    """The column of a chunk's scores that holds the values."""
    class_order: np.ndarray | None = None
    """For several classes that are decided by their scores, the class of each column."""
    cut: Cut | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def has_decisions(self) -> bool:
        return self.decisions is not None or self.class_order is not None or self.cut is not None

    def batch(self, chunk: Chunk, groups: Sequence[Groups] = ()) -> Batch:
        """Of the rows that have weight. `groups` are those of all the rows."""
        values = None
        if chunk.scores is not None and self.score_column is not None:
            values = np.ascontiguousarray(chunk.scores[:, self.score_column])
        y = chunk.own(self.y) if chunk.true_numbers is None else chunk.true_numbers
        own_groups = tuple(each if chunk.position is None else each.take(chunk.position) for each in groups)
        batch = Batch(own_groups, y, self._decisions(chunk, values), values, chunk.weights)
        return batch.where(chunk.weights.weight > 0)

    def _decisions(self, chunk: Chunk, values: np.ndarray | None) -> np.ndarray | None:
        if self.decisions is not None:
            return chunk.own(self.decisions)
        if self.class_order is not None and chunk.scores is not None:
            return _likeliest(chunk.scores, self.class_order)
        if self.cut is None or values is None:
            return None
        assert isinstance(self.target, Binary)
        is_positive = values >= self.cut.threshold if self.cut.inclusive else values > self.cut.threshold
        decisions = (is_positive if self.target.positive_code else ~is_positive).astype(np.int8)
        decisions[np.isnan(values)] = -1
        return decisions


def read_predictions(rows: AuditedRows, options: LabelOptions, needs_decisions: bool) -> Predictions:
    """Without `needs_decisions`, scores that are no probabilities may go without a threshold."""
    if options.label_threshold is not None and rows.truth is None:
        raise InputError("label_threshold= cuts the true labels, and there are none. Leave it out.")
    if options.positive_decisions is not None:
        return _of_stated_decisions(rows, options)
    if options.task == Number.task:
        options.refuse_cut("a regression has none")
        target = read_target(pd.Series(), options.pos_label, options.label_threshold, options.task)
        return _of_numbers(rows, target)
    if rows.predicted is not None:
        options.refuse_cut("the decisions are given")
    elif options.labels_alone:
        return _of_labels_alone(rows, options)
    labels = _distinct_labels(rows.truth, rows.predicted, options.task)
    if rows.predicted is None or labels.isin([0, 1]).any():
        _check_both_words_came(rows.truth, options.pos_label)
    target = read_target(labels, options.pos_label, options.label_threshold, options.task)
    y = _label_codes(rows, target)
    if isinstance(target, Binary):
        return _of_two_classes(rows, options, target, y, labels, needs_decisions)
    options.refuse_cut("with several classes the likeliest is decided")
    return _of_several_classes(rows, target, y)


def _label_codes(rows: AuditedRows, target: Target) -> np.ndarray:
    return np.full(len(rows.counts), -1, np.int8) if rows.truth is None else target.encode(rows.truth, "y_true")


def _of_labels_alone(rows: AuditedRows, options: LabelOptions) -> Predictions:
    assert rows.truth is not None
    options.refuse_cut("there are no scores")
    labels = pd.Series(rows.truth.unique())
    target = read_target(labels, options.pos_label, options.label_threshold, options.task)
    if isinstance(target, Binary) and target.assumed and options.favorable is not None:
        target = Binary(target.classes, target.code(options.favorable, "favorable"))
    return Predictions(target, np.full(len(rows.counts), -1, np.int8), target.encode(rows.truth, "y_true"))


def _of_stated_decisions(rows: AuditedRows, options: LabelOptions) -> Predictions:
    """The decisions are in words of their own, and the user says which of them predict the positive label."""
    if rows.predicted is None or options.task in (Number.task, Classes.task):
        raise InputError(
            "positive_decisions= (--positive-decision) is for the decisions (y_pred) of a binary task. Leave it out."
        )
    options.refuse_cut("the decisions are given")
    is_positive = positive_flags(rows.predicted, options.positive_decisions)
    if rows.truth is None and options.favorable is not None:
        _check_favorable_outcome(rows.predicted, is_positive, options.favorable)

    _check_both_words_came(rows.truth, options.pos_label)
    labels = _distinct_labels(rows.truth, None, Binary.task)
    target = read_target(labels, options.pos_label, options.label_threshold, Binary.task)
    assert isinstance(target, Binary)
    target.require_positive("Reading the positive decisions")
    y = _label_codes(rows, target)
    code_of_flag = np.array([1 - target.positive_code, target.positive_code, -1], dtype=np.int8)
    column = _positive_column(rows, target) if rows.score_columns else None
    if column is not None:
        _score_summaries(rows.chunk, y, column)  # which refuses infinite scores
    return Predictions(target, y, code_of_flag[is_positive], column)


def _check_both_words_came(truth: pd.Series | None, pos_label: PositiveLabel | None) -> None:
    """For rows whose scores or decisions do not show what the two outcomes are called."""
    positive = pos_label if isinstance(pos_label, list | tuple | set) else [pos_label]
    if truth is None or not any(isinstance(label, str) and not label.isdigit() for label in positive):
        return
    if len(known := distinct(pd.Series(truth.unique()))[1]) < 2:
        shown = f"Every label so far is {known[0]!r}" if known else "No label has come yet"
        raise InputError(
            f"{shown}, so these rows do not name both outcomes. Write the labels as 1 and 0 in every audit, and leave "
            "out pos_label= (--positive)."
        )


def _check_favorable_outcome(decisions: pd.Series, is_positive: np.ndarray, favorable: Label) -> None:
    """Without labels the outcomes are 0 and 1, which a decision such as the decile 1 must not be taken for."""
    codes, values = distinct(decisions)
    if favorable not in values:
        return
    outcome = int(is_positive[codes == values.index(favorable)][0])
    if outcome != favorable:
        kind = "positive" if outcome else "negative"
        raise InputError(
            f"Without labels, a positive decision is the outcome 1 and any other is 0. The decision {favorable!r} is "
            f"{kind}: if people want it, pass favorable={outcome} (--favorable {outcome})."
        )


def _of_numbers(rows: AuditedRows, target: Target) -> Predictions:
    if len(rows.score_columns) != 1:
        raise InputError(f"y_pred must be one column, and it has {len(rows.score_columns)}.")
    for name, numbers in (("y_pred", rows.chunk.scores), ("y_true", rows.chunk.true_numbers)):
        if numbers is not None and np.isinf(numbers).any():
            raise InputError(f"{name} holds infinite values.")
    return Predictions(target, np.full(len(rows.counts), np.nan), score_column=0)


def _of_several_classes(rows: AuditedRows, target: Target, y: np.ndarray) -> Predictions:
    order = _class_order(target, rows.score_columns) if rows.score_columns else None
    if rows.predicted is None:
        return Predictions(target, y, class_order=order)
    decisions = target.encode(rows.predicted, "y_pred")
    if order is None:
        return Predictions(target, y, decisions)
    assert rows.chunk.scores is not None
    differing = round(rows.counts @ (_likeliest(rows.chunk.scores, order) != decisions))
    note = f"The figures are those of y_pred, which is not the likeliest class of y_score on {differing:,} rows."
    return Predictions(target, y, decisions, notes=[note] if differing else [])


def _class_order(target: Target, columns: Sequence[ColumnName]) -> np.ndarray:
    """Columns of scores are named by class, or are in the classes' sorted order."""
    if len(columns) != len(target.classes):
        raise InputError(
            f"With {len(target.classes)} classes, y_score needs one column for each. If it scores some of them against "
            "the rest, list those in pos_label= (--positive, repeated)."
        )
    named = _named_classes(columns, target)
    return np.argsort(target.classes) if named is None else np.array(named)


def _named_classes(columns: Sequence[ColumnName], target: Target) -> list[int] | None:
    """The code of each column's class, if they are named after the classes: exactly, or in another spelling."""
    are_positions = list(columns) == list(range(len(columns)))  # an array's, which name no class of text
    for key in (lambda name: name, *([] if are_positions else [_class_spelling])):
        codes = {key(label): code for code, label in enumerate(target.classes)}
        if len(columns) == len(codes) == len(target.classes) and set(map(key, columns)) == codes.keys():
            return [codes[key(name)] for name in columns]
    return None


def _class_spelling(name: object) -> str:
    text = spelling(name)
    return {"false": "0", "true": "1"}.get(text, text)


def _likeliest(scores: np.ndarray, class_order: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(scores).any(axis=1), -1, class_order[scores.argmax(axis=1)]).astype(np.int8)


def _of_two_classes(
    rows: AuditedRows, options: LabelOptions, target: Binary, y: np.ndarray, labels: pd.Series, needs_decisions: bool
) -> Predictions:
    column = cut = decisions = None
    if rows.score_columns:
        column = _positive_column(rows, target)
        *by_label, every_score = _score_summaries(rows.chunk, y, column)
        target = _oriented(target, rows, separation_of(*by_label), options.stated)
        if rows.predicted is None:
            cut = _cut(rows, options, column, every_score, needs_decisions)
    elif rows.truth is None and target.assumed and options.favorable is not None:
        # Without labels, to be selected is to get the favourable outcome.
        target = Binary(target.classes, target.code(options.favorable, "favorable"))
    if rows.predicted is not None:
        decisions = encode_decisions(target, rows.predicted, "y_pred", distinct(labels)[1] if target.merged else [])
    return Predictions(target, y, decisions, column, cut=cut)


def _positive_column(rows: AuditedRows, target: Binary) -> int:
    """Two columns are one model's probabilities: named by class, or in the order that `predict_proba` gives."""
    columns = list(rows.score_columns)
    if len(columns) == 1:
        return 0
    if len(columns) > 2:
        raise InputError(
            f"y_score must be one column, and it has {len(columns)}. If they score several classes, and no labels show "
            "what those are called, pass the decided class as y_pred."
        )
    assert rows.chunk.scores is not None
    if (np.abs(rows.chunk.scores.sum(axis=1) - 1) > SUM_SLACK).any():
        raise InputError(
            "The two columns of y_score do not sum to 1, so they are not one model's probabilities. Pass two "
            'models as y_score={"a": first, "b": second}, or one score of the positive label.'
        )
    if named := _named_classes(columns, target):
        return named.index(target.positive_code)
    second_label = max(target.classes, key=lambda label: (isinstance(label, str), label))
    return int(second_label == target.pos_label)


def _score_summaries(chunk: Chunk, y: np.ndarray, column: int) -> list[Summary]:
    """Unweighted, of the rows with each label's code and then of all rows."""
    assert chunk.scores is not None
    scores, counted = chunk.scores[:, column], chunk.weights.rows
    if np.isinf(scores).any():
        raise InputError("y_score holds infinite values.")
    if not counted.all():
        scores = np.where(counted > 0, scores, np.nan)
    return [Summary.of(scores, RowWeights(own, own, own)) for own in (counted * (y == 0), counted * (y == 1), counted)]


def _oriented(target: Binary, rows: AuditedRows, towards_second: float, stated: Statements) -> Binary:
    """Where nobody named the positive label, it is the one whose scores are clearly higher."""
    if _named_classes(rows.score_columns, target) and target.classes != [0, 1]:
        return target
    towards_positive = towards_second if target.positive_code else -towards_second
    if target.assumed and len(rows.score_columns) == 1:
        if abs(towards_positive) < CLEAR_SEPARATION:
            target.require_positive("What the scores mean")
        return replace(target, positive_code=int(towards_positive > 0))
    is_contrary = rows.predicted is None and towards_positive < -CONTRARY_SEPARATION
    if is_contrary and Statement.SCORES_OF_POSITIVE not in stated:
        raise contrary_scores(target.pos_label, target.classes[1 - target.positive_code])
    return target


def _cut(rows: AuditedRows, options: LabelOptions, column: int, scores: Summary, needed: bool) -> Cut | None:
    threshold = options.threshold
    if threshold is None and not scores.are_probabilities:
        if not needed and not options.inclusive:
            return None
        raise InputError(
            f"y_score runs from {scores.low:g} to {scores.high:g}, so it does not hold probabilities. "
            'Say where it is cut with threshold= (--threshold): a number, "median" or a volume such as "top 10%".'
        )
    if threshold is not None and (share := share_above(threshold)) is not None:
        assert rows.chunk.scores is not None
        own, weights, rank = rows.chunk.scores[:, column], rows.chunk.weights, threshold_name(threshold)
        cut = cut_with_share_above(own, weights.weight, share)
        if rank != MEDIAN and not np.isnan(cut):
            check_ties(own, weights.weight, weights.rows, cut, share, bool(options.inclusive))
        return Cut(cut, bool(options.inclusive), rank)
    threshold = 0.5 if threshold is None else threshold
    are_probabilities = 0 <= scores.low < scores.high < 1
    check_between("threshold", threshold, *((0, 1) if are_probabilities else (-np.inf, np.inf)))
    return Cut(float(threshold), bool(options.inclusive))


def _distinct_labels(truth: pd.Series | None, predicted: pd.Series | None, task: str | None) -> pd.Series:
    """Those that the target is read from. Where the true ones are one word or none, the decisions show the rest."""
    true_labels = pd.Series([] if truth is None else truth.unique())
    if task == Classes.task and predicted is not None:
        check_one_spelling({"labels": true_labels, "decisions": predicted})
        return pd.Series([*true_labels, *predicted.unique()])
    if true_labels.nunique() > 1:
        return true_labels
    _, known = distinct(true_labels)
    if known and (set(known) <= {0, 1} or predicted is None):
        return true_labels
    if predicted is None:
        return pd.Series([0, 1])
    decided = pd.Series(predicted.unique())
    if not known and len(words := distinct(decided)[1]) == 1 and isinstance(words[0], str):
        raise InputError(
            f"Every decision is {words[0]!r}, and no label shows the other outcome. Name the positive decisions with "
            "positive_decisions= (--positive-decision), which makes the outcomes 1 and 0. If no row has one, write the "
            "decisions and the labels as 1 and 0."
        )
    if pd.api.types.is_float_dtype(decided) and decided.nunique() > 2:  # they are refused later, as scores
        return pd.Series([0, 1])
    return pd.Series([*known, *decided])
