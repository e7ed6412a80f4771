"""The two classes of a label column, and which of them is positive."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairfront.core.columns import distinct, plain, sort_key
from fairfront.errors import InputError, listing, suggestion

RATER_SHARE = 0.5


@dataclass(frozen=True)
class Labels:
    """A row's code is its position in `classes`, or -1 without a label. Models score `classes[1]`."""

    classes: list[Any]
    positive_code: int = 1
    assumed: bool = False
    """Nobody said which class is positive, and no convention does."""
    merged: list[Any] | None = None
    """The values that count as class 1, when the column holds more than two."""
    shares: bool = False
    """The column holds shares of raters."""

    @property
    def positive(self) -> Any:
        return self.classes[self.positive_code]

    def describe(self) -> str:
        if self.shares:
            return f"a share of raters {'of at least' if self.positive_code else 'below'} {RATER_SHARE}"
        name = " or ".join(map(repr, self.merged or [self.positive]))
        return f"{name} (assumed)" if self.assumed else name

    def is_positive(self, codes: np.ndarray) -> np.ndarray:
        return codes == self.positive_code

    def require_positive(self, what: str) -> None:
        if self.assumed:
            raise InputError(
                f"{what} depends on which of {listing(self.classes)} is the positive label. "
                "Name it with pos_label= (--positive on the command line)."
            )

    def favors_positive(self, favorable: Any) -> bool:
        """Whether the user's favourable outcome is the positive label."""
        if self.merged and plain(favorable) in self.merged:
            return True
        return _position(favorable, self.classes, "favorable") == self.positive_code

    def encode(self, column: pd.Series, name: str) -> np.ndarray:
        if self.shares:
            shares = column.to_numpy(dtype=float, na_value=np.nan)
            return np.where(np.isnan(shares), -1, shares >= RATER_SHARE).astype(np.int8)
        codes, values = distinct(column)
        if self.merged:
            table = [int(value in self.merged) for value in values]
        else:
            table = [_position(value, self.classes, name) for value in values]
        return np.array([*table, -1], dtype=np.int8)[codes]

    def encode_decisions(self, column: pd.Series, name: str) -> np.ndarray:
        """Decisions come as labels, or as 0 and 1 for negative and positive where that cannot be misread."""
        if _has_fractions(column) and not any(isinstance(label, float) for label in self.classes):
            raise InputError(
                f"{name} holds scores, not decisions. Pass them as y_score= (--score on the command line), "
                "or cut them at your threshold first."
            )
        codes, values = distinct(column)
        if (codes < 0).any():
            raise InputError(f"{name} is missing on {(codes < 0).sum():,} rows.")
        words = self.merged or self.classes
        if set(values) <= {0, 1} and all(isinstance(word, str) for word in words):
            self.require_positive(f"Reading 0 and 1 in {name}")
            table = [self.positive_code if value else 1 - self.positive_code for value in values]
        elif self.merged:
            if set(values) <= {0, 1} and not set(values) & set(self.merged):
                raise InputError(f"{name} holds 0 and 1, and the positive labels are {listing(self.merged)}.")
            table = [int(value in self.merged) for value in values]
        else:
            table = [_position(value, self.classes, name) for value in values]
        return np.array(table, dtype=np.int8)[codes]

    def decode(self, codes: np.ndarray) -> np.ndarray:
        mixed = len({type(label) for label in self.classes}) > 1
        return np.array(self.classes, dtype=object if mixed else None)[codes.astype(np.intp)]


def read_labels(column: pd.Series, pos_label: Any = None, *, scored_is_positive: bool = False) -> Labels:
    """Find the classes of a label column.

    `scored_is_positive` is for scores that come with no list of classes: they are then the
    probability of `pos_label`. Otherwise models score the later class in sorted order.
    """
    if _has_fractions(column) and column.min() >= 0 and column.max() <= 1:
        return Labels([0, 1], 1 if pos_label is None else _position(pos_label, [0, 1], "pos_label"), shares=True)
    values = distinct(column)[1]
    if not values:
        raise InputError("Every label is missing.")
    if isinstance(pos_label, list | tuple | set):
        merged = sorted((values[_position(value, values, "pos_label")] for value in pos_label), key=sort_key)
        if len(values) > 2 or len(merged) != 1:
            return Labels([0, 1], merged=merged)
        pos_label = merged[0]
    if len(values) > 2:
        raise InputError(
            f"Only binary classification is supported, and the label has {len(values):,} classes: "
            f"{listing(values)}. List those that count as positive: pos_label=[...] (--positive on the "
            "command line)."
        )
    if set(values) <= {0, 1}:
        values = [False, True] if isinstance(values[0], bool) else [0, 1]
    elif len(values) == 1:
        raise InputError(f"The label has one class only: {values[0]!r}.")
    if pos_label is None:
        return Labels(values, assumed=values not in ([0, 1], [-1, 1]))
    position = _position(pos_label, values, "pos_label")
    if scored_is_positive:
        return Labels([values[1 - position], values[position]])
    return Labels(values, position)


def _has_fractions(column: pd.Series) -> bool:
    column = column.infer_objects() if column.dtype == object and isinstance(column.iloc[0], float) else column
    if not pd.api.types.is_float_dtype(column):
        return False
    values = column.to_numpy(dtype=float, na_value=np.nan)
    return bool((values > np.floor(values)).any())


def _position(value: Any, classes: list[Any], name: str) -> int:
    value = plain(value)
    for position, label in enumerate(classes):
        if value == label or str(value) == str(label):
            return position
    raise InputError(f"{name} holds {value!r}, which is not one of the labels. {suggestion(value, classes)}")
