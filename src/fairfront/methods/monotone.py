"""Holding a repair to the directions that `monotone=` gives some columns.

A pipeline or a formula may stand between a column and the model, and may turn it round or cut it into bins. So each
column is swept through its values on a few real rows, and what the model reads is watched.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairfront.core.target import Binary, Target
from fairfront.core.types import ColumnName
from fairfront.data.rows import CodedRows, Features, is_table
from fairfront.errors import InputError, check_choice, listing
from fairfront.models.base import Boostable, Differentiable, Reader
from fairfront.models.predictor import Predictor

_SWEPT_ROWS = 16
_MOST_VALUES = 100
"""A sweep goes by percentiles, so it meets each bin of a scorecard."""
_SAMPLE_ROWS = 10_000
_ROUNDING = 1e-6
"""A fall of less than this share of the scores' size is the rounding of a float32 sum."""
_SAME_SLOPE_DIGITS = 5
"""Two limits whose slopes agree to so many digits are one."""


class Sweep(NamedTuple):
    """Some rows, each repeated with one column at rising values."""

    column: ColumnName
    sign: int
    """The way that the model's score must go."""
    X: Features
    values: int

    def rises(self, read: np.ndarray) -> np.ndarray:
        """From something of each row of `X`, to its change in each step of the sweep, the wanted way being positive."""
        by_row = read.reshape(-1, self.values, read.shape[-1])
        return self.sign * np.diff(by_row, axis=1).reshape(-1, read.shape[-1])


class ParameterLimits(NamedTuple):
    """A change `v` of a linear model's parameters keeps it monotone if `room + slopes @ v` is nowhere negative."""

    room: np.ndarray
    slopes: np.ndarray


def score_signs(monotone: Mapping[ColumnName, int], rows: CodedRows) -> dict[ColumnName, int]:
    """Check the user's `monotone`, which is of the positive label, and return it as of the model's score."""
    if not isinstance(monotone, Mapping) or not is_table(rows.X):
        raise InputError('monotone names columns of a table or a dense array, as in monotone={"income": 1}.')
    if rows.target.outputs > 1:
        raise InputError("monotone is for a binary label or a regression, which have one score. Leave it out.")
    for name, sign in monotone.items():
        check_choice("column in monotone", name, pd.DataFrame(rows.X[:1]).columns)
        check_choice(f"direction of {name!r} in monotone", sign, [1, -1, 0])
    rows.target.require_positive("monotone")
    return {name: int(sign) * _orientation(rows.target) for name, sign in monotone.items() if sign}


def _orientation(target: Target) -> int:
    return -1 if isinstance(target, Binary) and not target.positive_code else 1


@dataclass(frozen=True)
class Monotony:
    sweeps: list[Sweep]

    @classmethod
    def of(cls, monotone: Mapping[ColumnName, int], predictor: Predictor, training: CodedRows) -> "Monotony":
        """Refuse a model that is not monotone itself, since no point of its front would be."""
        rows = training.coded_as(predictor.target).sample(_SAMPLE_ROWS)
        monotony = cls([_sweep(rows, name, sign) for name, sign in score_signs(monotone, rows).items()])
        if broken := monotony.broken_by(predictor):
            raise InputError(
                f"The model itself goes against monotone= (--monotone) in {listing(broken)}, and a repair cannot undo "
                "that. A direction of 1 says that the prediction, or the probability of the positive label, never "
                "falls as the column rises. Fit the model with that constraint, or leave the column out of monotone."
            )
        return monotony

    def broken_by(self, predictor: Predictor) -> list[ColumnName]:
        broken = []
        for sweep in self.sweeps:
            scores = predictor.scores(sweep.X)
            if sweep.rises(scores).min(initial=0) < -_ROUNDING * np.abs(scores).max():
                broken.append(sweep.column)
        return broken

    def of_features(self, reader: Reader, model: Boostable) -> tuple[np.ndarray, np.ndarray]:
        """Return the way that trees must go in each of their features, and a mask of those that they may not read."""
        moves = []
        for sweep in self.sweeps:
            matrix = model.as_numbers(model.matrix(reader(sweep.X)))
            rises = sweep.rises(matrix)
            turns_missing = sweep.rises(np.isnan(matrix).astype(float)).any(axis=0)
            moves.append([(rises > 0).any(axis=0) | turns_missing, (rises < 0).any(axis=0) | turns_missing])
        goes_along, goes_against = np.any(moves, axis=0)
        has_no_order = np.isin(np.arange(len(goes_along)), model.categorical)
        barred = (goes_along & goes_against) | (has_no_order & (goes_along | goes_against))
        return (goes_along.astype(int) - goes_against) * ~barred, barred

    def of_parameters(self, reader: Reader, model: Differentiable) -> ParameterLimits:
        """One limit for each distinct step of the sweeps. For a plain column, that is its coefficient's sign."""
        room, slopes = [], []
        for sweep in self.sweeps:
            jacobian = model.jacobian(reader(sweep.X))
            own_slopes = sweep.rises(jacobian.jvp(np.eye(model.size))[..., 0].T)
            sizes = np.abs(own_slopes).max(axis=1)
            moving = sizes > _ROUNDING * sizes.max(initial=0)
            slopes.append(own_slopes[moving] / sizes[moving, None])
            room.append(sweep.rises(jacobian.scores())[moving, 0] / sizes[moving])
        _, distinct = np.unique(np.vstack(slopes).round(_SAME_SLOPE_DIGITS) + 0.0, axis=0, return_index=True)
        return ParameterLimits(np.concatenate(room)[distinct].clip(min=0), np.vstack(slopes)[distinct])


def _sweep(rows: CodedRows, name: ColumnName, sign: int) -> Sweep:
    column = pd.DataFrame(rows.X, copy=False)[name].dropna()
    if column.dtype.kind not in "biufmM" and not getattr(column.dtype, "ordered", False):
        raise InputError(f"monotone needs a column with an order, and {name!r} holds neither numbers nor dates.")
    values = column.sort_values().iloc[np.linspace(0, len(column) - 1, min(len(column), _MOST_VALUES)).astype(int)]
    distinct = column.drop_duplicates().sort_values()
    values = distinct if len(distinct) <= _MOST_VALUES else values.drop_duplicates()

    starts = pd.DataFrame(rows.sample(_SWEPT_ROWS).X)
    table = starts.iloc[np.arange(len(starts)).repeat(len(values))].reset_index(drop=True)
    table[name] = values.array.take(np.tile(np.arange(len(values)), len(starts)))
    return Sweep(name, sign, table.to_numpy(rows.X.dtype) if isinstance(rows.X, np.ndarray) else table, len(values))
