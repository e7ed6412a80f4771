"""Holding a repair to the directions that `monotone=` gives some columns.

A pipeline or a formula may stand between a column and the model, and may turn it round or cut it into bins. So each
column is swept through its values on real rows, and what the model reads is watched. A term that mixes the column with
another may go either way on rows that nobody has seen, so a correction leaves it alone.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairfront.core.target import Binary, Target
from fairfront.core.types import ColumnName
from fairfront.data.rows import PROBED_ROWS, CodedRows, Features, is_table, probe_rows, sample_rows
from fairfront.errors import InputError, check_choice, listing
from fairfront.models.base import Boostable, Differentiable, Reader
from fairfront.models.predictor import Predictor

_SWEPT_ROWS = 16
_COARSE_VALUES = 50
"""So many rows, at so many values by rank and by size, check the model itself in one quick call."""
_FINE_VALUES = 1_000
"""So many by rank and so many by size meet each bin of a scorecard, even in a long tail."""
_TAIL_STEPS = 2.0 ** np.arange(11)
"""New rows may lie beyond the known values, so sweeps go on to a thousand times their range."""
_PROBED_AT_ONCE = 300
"""Of the rows that are probed for mixed terms, whose terms are held as a dense array."""
_ROUNDING = 1e-6
"""A fall of less than this share of the scores' size is the rounding of a float32 sum."""
_SAME_SLOPE = 1e-5
"""Two limits whose slopes agree this closely are one."""
_UNLIKE_SLOPE = 0.1
"""No two bins have slopes as near as this, so their limits are never merged."""
_MOST_LIMITS = 500
"""A curve has a limit at every value. More than this would slow each step, and its neighbours hold each nearly."""


class Sweep(NamedTuple):
    """Some rows, each repeated with one column at rising values."""

    sign: int
    """The way that the model's score must go."""
    X: Features
    values: int

    def rises(self, read: np.ndarray) -> np.ndarray:
        """From something of each row of `X`, to its change in each step of the sweep, the wanted way being positive."""
        by_row = read.reshape(-1, self.values, read.shape[-1])
        return self.sign * np.diff(by_row, axis=1).reshape(-1, read.shape[-1])


class ColumnSweeps(NamedTuple):
    column: ColumnName
    coarse: Sweep
    """Of a few rows."""
    fine: Sweep
    """Of one row."""
    tails: list[Sweep]
    """Of that row, beyond the greatest value and the least."""
    probes: list[tuple[Sweep, Sweep]]
    """Many rows at the least value, their own and the greatest; and one row at all the same values."""

    def along(self, terms: Callable[[Features], np.ndarray]) -> Iterator[tuple[Sweep, np.ndarray]]:
        """The fine sweep and each tail that the model can read, with their terms."""
        yield self.fine, terms(self.fine.X)
        for tail in self.tails:
            try:
                with warnings.catch_warnings(action="ignore"):
                    read = terms(tail.X)
            except Exception:  # a spline or an encoder may refuse new values in any way, and then does so in service
                continue
            if not np.isinf(read).any():
                yield tail, read

    def mixed(self, terms: Callable[[Features], np.ndarray]) -> np.ndarray:
        """A mask of the terms on which the column's effect depends on other columns."""
        masks = []
        for of_many, of_one in self.probes:
            many, one = (np.nan_to_num(terms(each.X)) for each in (of_many, of_one))
            differences = np.abs(of_many.rises(many) - of_one.rises(one)).max(axis=0)
            masks.append(differences > _ROUNDING * np.abs(many).max(axis=0))
        return np.any(masks, axis=0)


class ParameterLimits(NamedTuple):
    """A change `v` of a linear model's parameters keeps it monotone if `room + slopes @ v` is nowhere negative."""

    room: np.ndarray
    slopes: np.ndarray
    frozen: np.ndarray
    """A mask of the parameters that it must leave as they are."""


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
    sweeps: list[ColumnSweeps]

    @classmethod
    def of(cls, monotone: Mapping[ColumnName, int], predictor: Predictor, training: CodedRows) -> "Monotony":
        """Refuse a model that is not monotone itself, since no point of its front would be."""
        rows = training.coded_as(predictor.target)
        signs = score_signs(monotone, rows)
        table = pd.DataFrame(rows.X, copy=False)
        probed = probe_rows(table, table.columns[table.nunique(dropna=False) <= PROBED_ROWS])
        monotony = cls([_sweeps(rows, probed, name, sign, predictor.base.missing) for name, sign in signs.items()])
        if broken := monotony.broken_by(predictor):
            raise InputError(
                f"The model itself goes against monotone= (--monotone) in {listing(broken)}, and a repair cannot undo "
                "that. A direction of 1 says that the prediction, or the probability of the positive label, never "
                "falls as the column rises. Fit the model with that constraint, or leave the column out of monotone."
            )
        return monotony

    def broken_by(self, predictor: Predictor) -> list[ColumnName]:
        def is_broken(sweep: Sweep) -> bool:
            scores = predictor.scores(sweep.X)
            return bool(sweep.rises(scores).min(initial=0) < -_ROUNDING * np.abs(scores).max())

        return [
            own.column
            for own in self.sweeps
            if any(map(is_broken, [own.coarse, own.fine, *(of_many for of_many, _ in own.probes)]))
        ]

    def of_features(self, reader: Reader, model: Boostable) -> tuple[np.ndarray, np.ndarray]:
        """Return the way that trees must go in each of their features, and a mask of those that they may not read."""

        def features(X: Features) -> np.ndarray:
            return model.as_numbers(model.matrix(reader(X)))

        moves = []
        for own in self.sweeps:
            mixed = own.mixed(features)
            for sweep, matrix in own.along(features):
                rises = sweep.rises(matrix)
                either_way = sweep.rises(np.isnan(matrix).astype(float)).any(axis=0) | mixed
                moves.append([(rises > 0).any(axis=0) | either_way, (rises < 0).any(axis=0) | either_way])
        goes_along, goes_against = np.any(moves, axis=0)
        has_no_order = np.isin(np.arange(len(goes_along)), model.categorical)
        barred = (goes_along & goes_against) | (has_no_order & (goes_along | goes_against))
        _check_some_left(~barred)
        return (goes_along.astype(int) - goes_against) * ~barred, barred

    def of_parameters(self, reader: Reader, model: Differentiable) -> ParameterLimits:
        """One limit for each distinct step of the sweeps. For a plain column, that is its coefficient's sign."""
        terms = partial(_terms, reader, model)
        mixed = [own.mixed(terms) for own in self.sweeps]
        frozen = np.any(mixed, axis=0)
        if frozen.any():
            varying = [np.ptp(terms(of_many.X), axis=0) > 0 for of_many, _ in self.sweeps[0].probes]
            _check_some_left(np.any(varying, axis=0) & ~frozen)

        room, slopes = [], []
        for own, own_mixed in zip(self.sweeps, mixed):
            for sweep, read in own.along(terms):
                own_slopes = sweep.rises(read) * ~frozen
                sizes = np.abs(own_slopes).max(axis=1)
                moving = sizes > _ROUNDING * sizes.max(initial=0)
                slopes.append(own_slopes[moving] / sizes[moving, None])
                # With mixed terms, other rows may have no room at all, so the correction must be monotone by itself.
                rises = sweep.rises(model.scores(reader(sweep.X)))[moving, 0]
                room.append(rises.clip(min=0) / sizes[moving] * (not own_mixed.any()))
        return _distinct(ParameterLimits(np.concatenate(room), np.vstack(slopes), frozen))


def _terms(reader: Reader, model: Differentiable, X: Features) -> np.ndarray:
    """What each parameter multiplies. Shape (rows, parameters)."""
    return model.jacobian(reader(X)).vjp(np.eye(X.shape[0])[..., None])


def _check_some_left(is_free: np.ndarray) -> None:
    if not is_free.any():
        raise InputError(
            "All that the model reads mixes a column of monotone= (--monotone) with others, so no correction within it "
            "is sure to be monotone. To add one beside it, pass a function from X to its probabilities or numbers."
        )


def _distinct(limits: ParameterLimits) -> ParameterLimits:
    """Of the limits that have about the same slope, the one with the least room."""
    order = np.argsort(limits.room, kind="stable")
    step = _SAME_SLOPE
    while True:
        _, first = np.unique(np.rint(limits.slopes[order] / step) + 0.0, axis=0, return_index=True)
        if len(first) <= _MOST_LIMITS or step > _UNLIKE_SLOPE:
            return limits._replace(room=limits.room[order[first]], slopes=limits.slopes[order[first]])
        step *= 2


def _sweeps(rows: CodedRows, probed: np.ndarray, name: ColumnName, sign: int, missing: float) -> ColumnSweeps:
    """`missing` is the number that the model reads as a gap, which has no place in the order."""
    table = pd.DataFrame(rows.X, copy=False)
    column = table[name]
    if column.dtype.kind not in "biufmM" and not getattr(column.dtype, "ordered", False):
        raise InputError(f"monotone needs a column with an order, and {name!r} holds neither numbers nor dates.")
    codes, values = pd.factorize(column, sort=True)
    if values.dtype.kind in "iuf" and pd.notna(missing) and missing in values:
        place = values.get_indexer([missing])[0]
        codes, values = np.where(codes == place, -1, codes - (codes > place)), values.delete(place)
    if not len(values):
        raise InputError(f"The column {name!r} of monotone has no values.")

    def sweep(starts: np.ndarray, places: np.ndarray) -> Sweep:
        """`places` in `values` are for every row of `starts`, or have a row for each."""
        places = np.broadcast_to(places, (len(starts), places.shape[-1]))
        swept = table.iloc[starts.repeat(places.shape[1])].reset_index(drop=True)
        swept[name] = values.array.take(places.ravel())
        return Sweep(sign, swept.to_numpy(rows.X.dtype) if isinstance(rows.X, np.ndarray) else swept, places.shape[1])

    probes = []
    for part in np.array_split(probed, len(probed) // _PROBED_AT_ONCE + 1):
        places = np.column_stack([np.zeros_like(part), codes[part].clip(min=0), np.full_like(part, len(values) - 1)])
        probes.append((sweep(part, places), sweep(np.zeros_like(part), places)))
    coarse = sweep(sample_rows(len(table), _SWEPT_ROWS), _spread(values, _COARSE_VALUES))
    fine = sweep(np.zeros(1, np.intp), _spread(values, _FINE_VALUES))

    tails = []
    for numbers in _beyond(values):
        swept = table.iloc[np.zeros(len(numbers), np.intp)].reset_index(drop=True)
        swept[name] = numbers
        tails.append(Sweep(sign, swept.to_numpy() if isinstance(rows.X, np.ndarray) else swept, len(numbers)))
    return ColumnSweeps(name, coarse, fine, tails, probes)


def _beyond(values: pd.Index) -> list[np.ndarray]:
    """Rising numbers above the greatest value, and below the least. A column that is never negative stays so."""
    if values.dtype.kind not in "iuf" or len(values) <= 2:
        return []
    low, high = float(values[0]), float(values[-1])
    away = (high - low) * (_TAIL_STEPS - 1)
    below = low - away if low < 0 else low / _TAIL_STEPS
    return [high + away, below[::-1]]


def _spread(values: pd.Index, count: int) -> np.ndarray:
    """The places of so many of the sorted values evenly by rank, and of numbers, so many more evenly by size."""
    places = np.linspace(0, len(values) - 1, count).round().astype(np.intp)
    if values.dtype.kind in "iuf":
        numbers = np.nan_to_num(values.to_numpy(float)) / 2  # so that their range is finite
        places = np.append(places, np.searchsorted(numbers, np.linspace(numbers[0], numbers[-1], count)))
    return np.unique(places.clip(max=len(values) - 1))
