"""Bins of the scores that are fine enough to rank rows by.

The first are of one width, and a tenth of the range of probabilities is a whole number of them. A bin is crowded if it
could hide a gap between two groups, or holds a wanted quantile. Such bins are split, and the rows summed again,
until none is left. The last sums alone are used, so it does no harm if the rows change between the passes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import floor, log2
from typing import NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd

from fairfront.auditing.scores import CALIBRATION_BINS
from fairfront.core.cutoffs import WIDEST_STEP

BINS = 4_096
"""The most over the whole range, and the most that one bin is split into."""
FEW_ROWS = 20_000
"""So few rows fill about as many cells by their own values as they would by bins."""
_MOST_NOISE = 5e-4
"""By how much chance may move a group's share within one bin."""
_SPLIT_CELLS = 500_000
"""The most cells that one splitting may add."""
_LEAST_PARTS = 4
_MOST_SPLITS = 8
"""Splits into `BINS` parts reach the last digit of a float in five."""
_EXACT_PRODUCT = 2.0**52


class _Level(NamedTuple):
    scale: float | None
    """Bins to a unit of the scores. None gives each value its own."""
    within: list[float] | None = None
    """The bins of the level before that this one splits."""


class BinnedCells(NamedTuple):
    """Each cell's share of what decides whether a bin is crowded."""

    bin: np.ndarray
    """A code for its bin of the finest level, or -1 if it has no score."""
    last_key: np.ndarray
    """That bin's key, or NaN if the last level did not split it."""
    low: np.ndarray
    high: np.ndarray
    rows: np.ndarray
    weight: np.ndarray
    group: np.ndarray
    period: np.ndarray


@dataclass(frozen=True)
class ScoreBins:
    levels: tuple[_Level, ...]
    largest: float
    """The greatest absolute score."""

    @classmethod
    def over(cls, low: float, high: float, rows: int) -> "ScoreBins":
        bins = cls((), max(abs(low), abs(high)))
        if rows <= FEW_ROWS or not high - low > np.finfo(float).tiny * BINS:
            return bins._with(None)
        return bins._with(CALIBRATION_BINS * 2.0 ** floor(log2(BINS / CALIBRATION_BINS / (high - low))))

    def _with(self, scale: float | None, within: list[float] | None = None) -> "ScoreBins":
        is_too_fine = scale is not None and scale * self.largest > _EXACT_PRODUCT
        return replace(self, levels=(*self.levels, _Level(None if is_too_fine else scale, within)))

    def keys(self, score: nw.Expr) -> dict[str, nw.Expr]:
        keys: list[nw.Expr] = []
        for scale, within in self.levels:
            key = score if scale is None else (score * CALIBRATION_BINS * (scale / CALIBRATION_BINS)).floor()
            keys.append(key if within is None else nw.when(keys[-1].is_in(within)).then(key))
        return {f"bin{place}": key for place, key in enumerate(keys)}

    def finer(self, cells: BinnedCells, share_above: float | None) -> "ScoreBins | None":
        """None if no bin is crowded, or splitting gives too many cells. `share_above` is that of a wanted cut."""
        scale = self.levels[-1].scale
        if scale is None or len(self.levels) > _MOST_SPLITS:
            return None
        table = _scored(cells)
        at_cut = np.zeros(0) if share_above is None else _at_quantile(table, 1 - share_above)
        # Where all that would be better for a split is too much, less is asked.
        for crowded in (partial(_crowded, by_noise=True), _crowded, lambda _: np.zeros(0)):
            own = table[table.bin.isin(np.union1d(crowded(table), at_cut))].dropna(subset="last_key")
            if own.empty:
                return None
            within = own.last_key.unique().tolist()
            if own.rows.sum() <= _SPLIT_CELLS:
                return self._with(None, within)
            parts = BINS
            while parts >= _LEAST_PARTS and np.minimum(own.rows, parts).sum() > _SPLIT_CELLS:
                parts //= 2
            if parts >= _LEAST_PARTS:
                return self._with(scale * parts, within)
        return None


def may_hide_gap(cells: BinnedCells) -> bool:
    """Whether more than a step of two groups lies in one bin, which holds several values."""
    return bool(len(_crowded(_scored(cells), alone=False)))


def middles(cells: BinnedCells) -> np.ndarray:
    """For each cell, a value that all the cells of its bin share, and that is exact if the bin has one value."""
    by_bin = pd.DataFrame({"low": cells.low, "high": cells.high}).groupby(cells.bin)
    low, high = by_bin.low.transform("min").to_numpy(), by_bin.high.transform("max").to_numpy()
    return low + (high - low) / 2


def _scored(cells: BinnedCells) -> pd.DataFrame:
    table = pd.DataFrame(cells._asdict())
    return table[(table.bin >= 0) & (table.weight > 0)]


def _extents(table: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    return table.groupby(list(keys), sort=False).agg({"low": "min", "high": "max", "rows": "sum", "weight": "sum"})


def _crowded(table: pd.DataFrame, by_noise: bool = False, alone: bool = True) -> np.ndarray:
    """The bins with several values that hold much of two groups, in one period or in all.

    Args:
        by_noise: Any row of a small group is much.
        alone: So do those that hold much of one group whose own values differ, or two groups' tie beside other values.
    """
    mixed = _extents(table, ["bin"]).query("low < high").index if alone else []
    crowded = []
    for periods in ([], ["period"]) if table.period.nunique() > 1 else ([],):
        own = _extents(table, [*periods, "group", "bin"]).reset_index()
        share = own.weight / own.groupby([*periods, "group"]).weight.transform("sum")
        heavy = own[(share > WIDEST_STEP) | (by_noise & (share / np.sqrt(own.rows) > _MOST_NOISE))]
        by_bin = heavy.groupby([*periods, "bin"]).agg(low=("low", "min"), high=("high", "max"), groups=("low", "size"))
        is_crowded = (by_bin.low < by_bin.high) & (alone | (by_bin.groups > 1))
        # A sum of audits must see that two groups tie.
        is_crowded |= (by_bin.groups > 1) & by_bin.index.get_level_values("bin").isin(mixed)
        crowded.append(by_bin.index.get_level_values("bin")[is_crowded])
    return np.unique(np.concatenate(crowded))


def _at_quantile(table: pd.DataFrame, below: float) -> np.ndarray:
    """The bins with several values that touch the point with this share of the weight below it."""
    bins = _extents(table, ["bin"]).sort_values("low")
    through = bins.weight.cumsum() / bins.weight.sum()
    touches = (through >= below - 1e-9) & (through.shift(fill_value=0) <= below + 1e-9)
    return np.asarray(bins.index[touches & (bins.low < bins.high)])
