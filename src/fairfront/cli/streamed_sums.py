"""A large file of predictions is summed as it is read, so that memory does not grow with it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fairfront import limits
from fairfront.auditing.request import median
from fairfront.cli.inputs import LabelledFile
from fairfront.cli.periods import Periods
from fairfront.core.columns import as_weights
from fairfront.core.moments import Mass
from fairfront.io.tables.values import Interpreter

EXACT_ROWS = 1_000_000
"""Past this, scores are rounded. Decisions stay exact."""
# The columns that are added. A file's own are named by text.
ROWS, WEIGHT, SQUARE = SUMS = 0, 1, 2
PERIOD = 3
_ERROR_SUMS = {4: 1, 5: 2, 6: 4}
"""For a regression, the columns of the weighted sums of these powers of the error."""
_WEIGHT_CLASS = 7
"""Errors are summed among rows whose weights are alike, so that the squared weights fall on the right errors."""


@dataclass
class Summing:
    source: LabelledFile
    reader: Interpreter
    prediction: str | None
    score: str | None
    """A column of scores, or of predicted numbers."""
    threshold: float | str | None
    periods: Periods | None

    def table(self) -> pd.DataFrame:
        """The rows of a small file, or the distinct rows of a large one, each with its `SUMS`."""
        self._grid: np.ndarray | None = None
        self._unrounded = (np.inf, -np.inf)
        table = self._read()
        if self.threshold == "median" and self._grid is not None:
            # Rounding keeps the order, so the middle scores are among those that were rounded to the middle.
            scores = _numbers(table[self.score])
            middle, known = median(scores, table[WEIGHT].to_numpy()), scores[table[WEIGHT] > 0]
            self._unrounded = known[known <= middle].max(initial=-np.inf), known[known >= middle].min(initial=np.inf)
            table = self._read()
        if _WEIGHT_CLASS in table:
            table = _with_errors(table, self.source.label, self.score)
        table = pd.concat([table.drop(columns=self._words), self.reader(table[self._words])], axis=1)
        if self.periods and not self.periods.period:
            table[PERIOD] = self.periods.of(table[self.periods.column])
        return table

    @cached_property
    def _numeric(self) -> list[str]:
        """The columns that are read before they are summed."""
        source, dates = self.source, self.periods and self.periods.period and self.periods.column
        label = source.label if self._is_regression or source.names.label_threshold is not None else None
        return list(dict.fromkeys(name for name in (self.score, label, dates, *source.numeric) if name))

    @cached_property
    def _words(self) -> list[str]:
        source, by = self.source, self.periods and self.periods.column
        names = dict.fromkeys([source.label, self.prediction, source.cluster, by, *source.groups])
        return [name for name in names if name and name not in self._numeric]

    @property
    def _is_regression(self) -> bool:
        return self.source.names.task == "regression"

    def _chunks(self) -> Iterator[pd.DataFrame]:
        source = self.source
        for chunk in source.chunks(source.file, self._words + self._numeric):
            chunk = pd.concat([chunk[self._words], self.reader(chunk[self._numeric])], axis=1)
            mass = Mass.of(as_weights(chunk.pop(source.weight) if source.weight else None, len(chunk), False))
            chunk[ROWS], chunk[WEIGHT], chunk[SQUARE] = mass.rows, mass.weight, mass.square
            if self.periods and self.periods.period:
                chunk[PERIOD] = self.periods.of(chunk.pop(self.periods.column))
            yield chunk

    def _read(self) -> pd.DataFrame:
        summable = not (self.source.cluster or self.source.names.probability)  # or else no two rows are alike
        summed, waiting, rows = None, [], 0
        for chunk in self._chunks():
            waiting.append(chunk)
            rows += len(chunk)
            if summable and rows > EXACT_ROWS and (summed is None or sum(map(len, waiting)) > len(summed)):
                summed, waiting = self._added(summed, waiting), []
        if summed is None:
            return pd.concat(waiting, ignore_index=True)
        return self._added(summed, waiting)

    def _added(self, summed: pd.DataFrame | None, chunks: list[pd.DataFrame]) -> pd.DataFrame:
        if self.score and self._grid is None:
            self._grid = _grid(np.concatenate([_numbers(chunk[self.score]) for chunk in chunks]))
        table = _summed(pd.concat([summed, *(_summed(self._coarse(chunk)) for chunk in chunks)]))
        for name in self._words:
            limits.check_limit(
                table[name].nunique(),
                10 * limits.AUDIT_GROUPS,
                f"different values in {name!r}",
                "Pass scores as --score, and cut a numeric group with --bins, dates with --period and a label with "
                "--label-threshold. For a regression, pass --task regression.",
            )
        return table

    def _coarse(self, chunk: pd.DataFrame) -> pd.DataFrame:
        """Numbers with only as much detail as the audit reads, so that rows become alike."""
        source, table = self.source, chunk.copy(deep=False)
        if self.score:
            table[self.score] = self._rounded(_numbers(chunk[self.score]))
        if source.label and self._is_regression:
            error = _numbers(chunk[source.label]) - _numbers(chunk[self.score])
            table[source.label], table[_WEIGHT_CLASS] = error * 0, np.frexp(chunk[SQUARE])[1]
            for column, power in _ERROR_SUMS.items():
                table[column] = chunk[WEIGHT] * error**power
        elif source.label and (least := source.names.label_threshold) is not None:
            label = _numbers(chunk[source.label])
            table[source.label] = np.select([label >= least, label < least], [least, _below(least)], label)
        for name, edges in source.bins.items():
            cuts = np.unique(edges).astype(float)
            inside = [_below(cuts[0]), *-_below(-cuts)]  # no round number, which --unknown may name
            binned = pd.cut(chunk[name], [-np.inf, *cuts, np.inf], right=False, labels=inside).astype(float)
            table[name] = binned.mask(chunk[name].isin(source.unknown.dropna()))
        for name in source.groups if source.names.membership else []:
            table[name] = chunk[name].astype(float) >= 0.5
        return table

    def _rounded(self, exact: np.ndarray) -> np.ndarray:
        """To the grid, without crossing the threshold."""
        assert self._grid is not None
        grid, (low, high) = self._grid, self._unrounded
        rounded = grid[np.searchsorted((grid[1:] + grid[:-1]) / 2, exact)]
        rounded = np.where(
            (grid[0] < exact) & (exact < grid[-1]) & ((rounded < low) | (rounded > high)), rounded, exact
        )
        if isinstance(self.threshold, str) or self._is_regression:
            return rounded
        cut = 0.5 if self.threshold is None else self.threshold
        sides = np.maximum(rounded, -_below(-cut)), np.minimum(rounded, _below(cut))
        return np.select([exact > cut, exact < cut], sides, exact)


def _numbers(column: pd.Series) -> np.ndarray:
    return column.to_numpy(dtype=float, na_value=np.nan)


def _below(numbers: np.ndarray | float) -> np.ndarray:
    return np.nextafter(numbers, -np.inf)


def _summed(table: pd.DataFrame) -> pd.DataFrame:
    keys = [name for name in table if name not in (*SUMS, *_ERROR_SUMS)]
    sums = table.groupby([table[name] for name in keys], dropna=False, observed=True, sort=False)
    return sums[[name for name in table if name not in keys]].sum().reset_index()


def _grid(scores: np.ndarray) -> np.ndarray:
    """Round numbers, at most 1% of the scores' spread apart; or in the tails, of their distance from the middle.

    Those between 0 and 1 are as fine for their distance from either, where probabilities crowd.
    """
    values = np.unique(scores[np.isfinite(scores)])
    low, middle, high = np.quantile(values, [0.25, 0.5, 0.75]) if len(values) > 1 else (0, 0.5, 1)
    unit = 10 ** np.floor(np.log10((high - low) / 100))
    steps = np.append(np.arange(100), np.outer(10.0 ** np.arange(24), np.arange(100, 1000)))
    around = (np.round(middle / unit) + np.append(-steps, steps)) * unit
    small = steps[steps < 5e15] / 1e16
    return np.unique([*around, *small, *(1 - small)] if 0 <= low <= high <= 1 else around)


def _with_errors(table: pd.DataFrame, label: str | None, score: str | None) -> pd.DataFrame:
    """Three rows for each, whose errors have the mean, square and fourth power of those that it stands for."""
    mean, second, fourth = ((table[column] / table[WEIGHT]).fillna(0) for column in _ERROR_SUMS)
    variance = (second - mean**2).clip(lower=0)
    reach = np.maximum(((fourth - mean**4) / variance - 6 * mean**2).where(variance > 1e-9 * second, 0), variance)
    outer = (variance / reach).fillna(0)
    parts = []
    for side, share in ((0, 1 - outer), (1, outer / 2), (-1, outer / 2)):
        part = table.drop(columns=[*_ERROR_SUMS, _WEIGHT_CLASS])
        part[label] = table[label] + table[score] + mean + side * np.sqrt(reach)
        part[ROWS], part[WEIGHT], part[SQUARE] = table[ROWS] * (not side), table[WEIGHT] * share, table[SQUARE] * share
        parts.append(part)
    return pd.concat(parts, ignore_index=True)
