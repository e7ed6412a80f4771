"""Reading a target from a column of labels, and matching decisions and scores to it."""

from collections.abc import Collection, Mapping, Sequence
from itertools import permutations
from typing import TypeAlias

import numpy as np
import pandas as pd

from fairfront import limits
from fairfront.core.class_labels import code_of
from fairfront.core.columns import distinct, sort_key, spelling
from fairfront.core.findings import Check, Doubt, Finding, Statement, WayOut
from fairfront.core.summing import RowWeights
from fairfront.core.survey import Summary
from fairfront.core.target import Binary, Classes, Number, Target, position
from fairfront.core.types import Label
from fairfront.errors import InputError, check_between, check_choice, listing

PositiveLabel: TypeAlias = Label | list[Label] | tuple[Label, ...] | set[Label]
"""The positive label, or all the labels that count as positive."""

TASKS = (Binary.task, Classes.task, Number.task)
_MOST_COMPARED = 1_000
"""With more distinct labels than this, their spellings are not compared, as they cannot be classes anyway."""
CLEAR_SEPARATION = 3.0
"""Standard errors by which one label's scores must be the higher. Chance gives that once in 700 times."""
CONTRARY_SEPARATION = 5.0
"""Standard errors by which scores must run against a stated label before the statement is doubted."""
_STATE_DECISIONS = (
    "Say which decisions predict the positive label with positive_decisions=[...] "
    "(--positive-decision on the command line, repeated)."
)


def read_target(
    column: pd.Series,
    pos_label: PositiveLabel | None = None,
    label_threshold: float | None = None,
    task: str | None = None,
) -> Target:
    """Two values are binary and several words are classes. Several numbers could be anything, so `task` must say."""
    check_choice("task", task, [None, *TASKS])
    if task == Number.task:
        if pos_label is not None or label_threshold is not None:
            raise InputError("A regression has no positive label. Leave out pos_label= and label_threshold=.")
        return Number()
    if label_threshold is not None:
        return _cut_numbers(pos_label, label_threshold)
    if isinstance(pos_label, list | tuple | set):
        return _merged_labels(_values(column), pos_label)
    if column.nunique() > _MOST_COMPARED or len(distinct(column)[1]) > 2:
        return _classes(column, pos_label, task)
    if pos_label in (None, 0, 1) and _are_two_shares(column):
        return _cut_numbers(pos_label, 0.5)
    return _two_labels(_values(column), pos_label)


def meant_as_codes(
    names: Sequence[str],
    pos_label: PositiveLabel | None,
    label_threshold: float | None,
    task: str | None,
    favorable: Label | None,
) -> tuple[PositiveLabel | None, str | None, Label | None]:
    """`pos_label`, `task` and `favorable` for labels that are the codes of `names`, which the user may write."""
    if isinstance(pos_label, list | tuple | set):
        pos_label = [code_of(label, names) for label in pos_label]
    if len(names) > 2 and pos_label is None and label_threshold is None:
        task = task or Classes.task
    return code_of(pos_label, names), task, code_of(favorable, names)


def _values(column: pd.Series) -> list[Label]:
    _, values = distinct(column)
    if not values:
        raise InputError("Every label is missing.")
    return values


def _are_two_shares(column: pd.Series) -> bool:
    """Two shares either side of a half give the same classes whether they are read as shares or as names."""
    if not _has_fractions(column):
        return False
    shares = column.dropna().to_numpy(dtype=float)
    return bool(0 <= shares.min() < 0.5 <= shares.max() <= 1)


def _cut_numbers(pos_label: PositiveLabel | None, label_threshold: float) -> Binary:
    check_between("label_threshold", label_threshold, -np.inf, np.inf)
    if isinstance(pos_label, list | tuple | set):
        raise InputError("Labels that are cut at label_threshold are 0 and 1, so pos_label is one of those.")
    positive = 1 if pos_label is None else position(pos_label, [0, 1], "pos_label")
    return Binary([0, 1], positive, label_threshold=float(label_threshold))


def _merged_labels(values: list[Label], positive: Collection[Label]) -> Binary:
    if len(values) <= 2 and len(positive) == 1:
        return _two_labels(values, *positive)
    merged = sorted((values[position(label, values, "pos_label")] for label in positive), key=sort_key)
    if len(values) > 2:
        _check_spellings(values, merged)
    return Binary([0, 1], merged=merged, unmerged=[value for value in values if value not in merged])


def _check_spellings(values: list[Label], positive: Collection[object]) -> None:
    """Refuse a value that would be merged into the negative ones, and may be a positive one."""
    listed = set(map(spelling, positive))
    if alike := [value for value in values if value not in positive and spelling(value) in listed]:
        raise InputError(
            f"{listing(alike)} would count as negative, and differs from a positive value only in its spelling. If it "
            "is positive, list it too. If not, give it another name."
        )


def _two_labels(values: list[Label], pos_label: Label | None) -> Binary:
    if set(values) <= {0, 1}:
        values = [False, True] if isinstance(values[0], bool) else [0, 1]
    elif len(values) == 1:
        raise InputError(f"The label has one class only: {values[0]!r}.")
    if pos_label is None:
        return Binary(values, assumed=values not in ([0, 1], [-1, 1]))
    return Binary(values, position(pos_label, values, "pos_label"))


def _classes(column: pd.Series, pos_label: Label | None, task: str | None) -> Classes:
    count = column.nunique()
    if task == Binary.task or pos_label is not None:
        raise InputError(
            f"Only binary labels have one positive label, and this has {count:,} values. List all that count as "
            "positive: pos_label=[...] (--positive on the command line, repeated)."
        )
    if task is None and pd.to_numeric(column.dropna(), errors="coerce").notna().all():
        raise InputError(
            f"The label holds {count:,} different numbers. Only binary labels speak for themselves, so say what these "
            'are: task="regression" or task="multiclass" (--task); label_threshold=0.5 (--label-threshold 0.5) for '
            "shares of raters; or pos_label=[...] (--positive) for those that count as positive."
        )
    values = distinct(column)[1] if count <= _MOST_COMPARED else []
    remedy = "Merge some, or list positive ones in pos_label=."
    limits.check_limit(len(values) or count, limits.CLASSES, "classes", remedy)
    return Classes(values)


def check_one_spelling(pair: Mapping[str, pd.Series]) -> None:
    """Codes in one of two columns and names in the other would be read as separate classes."""
    if all(map(pd.api.types.is_numeric_dtype, pair.values())):
        return
    (first, ours), (second, theirs) = ((name, pd.Series(own.unique()).dropna()) for name, own in pair.items())
    if ours.empty or theirs.empty:
        return
    are_numbers = [pd.to_numeric(own.astype(object), errors="coerce").notna() for own in (ours, theirs)]
    if any(one.all() and not other.any() for one, other in permutations(are_numbers)):
        raise InputError(
            f"The {first} are {listing(ours.tolist())} and the {second} are {listing(theirs.tolist())}, so they "
            "share no class. Write both as codes, or both as names."
        )


def label_name(column: pd.Series | None) -> str | None:
    """The name of the labels' column. Labels that came with no name are called after their argument."""
    name = None if column is None else column.name
    return name if isinstance(name, str) and name not in ("y", "y_true") else None


def encode_decisions(target: Binary, column: pd.Series, name: str, labels: list[Label]) -> np.ndarray:
    """Decisions come as labels, or as 0 and 1 for negative and positive where that cannot be misread.

    `labels` are the values of the label column. A row with no decision gets -1.
    """
    if _has_fractions(column) and not any(isinstance(label, float) for label in target.classes):
        raise InputError(
            f"{name} holds scores, not decisions. Pass them as y_score= (--score on the command line), "
            "or cut them at your threshold first."
        )
    codes, values = distinct(column)
    are_flags = set(values) <= {0, 1}
    if are_flags and all(isinstance(label, str) for label in target.merged or target.classes):
        target.require_positive(f"Reading 0 and 1 in {name}")
        code_of_value = [target.positive_code if value else 1 - target.positive_code for value in values]
    elif target.merged:
        if are_flags and any((value in target.merged) != value for value in values):  # the two readings differ
            raise InputError(
                f"{name} holds 0 and 1, and the positive labels are {listing(target.merged)}. {_STATE_DECISIONS}"
            )
        _check_in_labels_words(values, labels, name)
        code_of_value = [int(labels[position(value, labels, name)] in target.merged) for value in values]
    else:
        _check_in_labels_words(values, target.classes, name)
        code_of_value = [position(value, target.classes, name) for value in values]
    return np.array([*code_of_value, -1], dtype=np.int8)[codes]


def _check_in_labels_words(decisions: list[Label], labels: list[Label], name: str) -> None:
    try:
        for decision in decisions:
            position(decision, labels, name)
    except InputError as error:
        raise InputError(f"{error} {_STATE_DECISIONS}") from error


def positive_flags(decisions: pd.Series, positive: PositiveLabel | None) -> np.ndarray:
    """For each row, 1 if its decision is among the `positive` ones, 0 if it is another, and -1 if it has none."""
    codes, values = distinct(decisions)
    listed = list(positive) if pd.api.types.is_list_like(positive) else [positive]  # type: ignore[arg-type]
    if not listed:
        raise InputError("positive_decisions= is empty. List the decisions that predict the positive label.")
    if absent := [decision for decision in listed if decision not in values]:
        raise InputError(
            f"No row has the decision {listing(absent)}. Correct it in positive_decisions= (--positive-decision), "
            f"or leave it out. The decisions are {listing(values)}."
        )
    if len(values) > 2:
        _check_spellings(values, listed)
    return np.array([*(value in listed for value in values), -1], dtype=np.int8)[codes]


def separation(scores: np.ndarray, y: np.ndarray) -> float:
    """By how many standard errors the rows of class 1 score higher than those of class 0."""
    return separation_of(*(Summary.of(scores.astype(float), RowWeights.of((y == code) * 1.0)) for code in (0, 1)))


def separation_of(first: Summary, second: Summary) -> float:
    """As `separation`, from the unweighted summaries of the two classes' scores."""
    both = first + second
    if not (first.weight and second.weight and both.squares and both.low < both.high):
        return 0.0
    return (second.mean - first.mean) * float(np.sqrt(first.weight * second.weight / both.squares))


def contrary_scores(scored: Label, other: Label, remedy: str | None = None) -> Doubt:
    remedy = remedy or "Name the label that they are for with pos_label= (--positive)."
    text = f"The scores are read as those of {scored!r}, but they are higher for {other!r}. {remedy}"
    way_out = WayOut.stating(Statement.SCORES_OF_POSITIVE, f"If they are for {scored!r}, and worse than chance")
    return Doubt([Finding(Check.CONTRARY_SCORES, text, (way_out,))])


def _has_fractions(column: pd.Series) -> bool:
    if column.dtype == object and pd.api.types.infer_dtype(column.iloc[:100]) != "string":
        column = column.dropna().infer_objects()
    if not pd.api.types.is_float_dtype(column):
        return False
    values = column.to_numpy(dtype=float, na_value=np.nan)
    return bool((values > np.floor(values)).any())
