"""Corrections in plain words: small regression trees over the user's own columns, whose leaves are rules."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairfront.core.columns import plain

LEAST_PERSONS = 20
"""No rule covers fewer of the rows that grew it, and no rarer value is named. Health statistics hide cells under 11."""
LEAST_SHARE, LEAST_GAIN = 0.02, 0.02
"""A rule that covers less of the rows, or adds less of the variance, is not worth a line."""
MOST_RULES, MOST_CONDITIONS = 6, 3
"""About what a reader can keep in mind."""
MOST_TREES, ALIKE = 3, 0.9
"""A front's corrections lie in few directions, so those that correlate this well share a tree."""
_BINS = 17
_GAP = _BINS - 1
"""Sixteen bins for a column's values, and one for its gaps."""


@dataclass(frozen=True)
class Binned:
    """A column as bins: one for each of `values`, or for the span up to it, and one for all the rest."""

    name: str
    bins: np.ndarray
    values: list[Any]
    are_categories: bool

    @classmethod
    def of(cls, name: str, column: pd.Series) -> "Binned":
        column = column.infer_objects() if column.dtype == object else column
        if column.dtype.kind in "iufM":
            dates = column.dtype.kind == "M"
            values = (column - pd.Timestamp(0, tz=column.dt.tz)).dt.days if dates else column
            numbers = values.to_numpy(float, na_value=np.nan)
            edges = _edges(np.sort(numbers[np.isfinite(numbers)]))
            bins = np.where(np.isnan(numbers), _GAP, np.searchsorted(edges, numbers))
            edges = np.floor(edges).astype(int).astype("datetime64[D]") if dates else edges
            return cls(name, bins, list(map(plain, edges)), are_categories=False)
        codes, values = pd.factorize(column)
        counts = np.bincount(codes + 1, minlength=len(values) + 1)[1:]
        common = np.sort(np.argsort(-counts, kind="stable")[: min(_GAP - 1, (counts >= LEAST_PERSONS).sum())])
        places = np.r_[np.full(len(values), len(common)), _GAP]
        places[common] = np.arange(len(common))
        return cls(name, places[codes], list(map(plain, np.asarray(values, object)[common])), are_categories=True)

    def words(self, allowed: np.ndarray) -> str:
        seen = np.bincount(self.bins, minlength=_BINS) > 0
        inside = np.flatnonzero((allowed & seen)[:_GAP])
        if not len(inside):
            return f"{self.name} is missing"
        if self.are_categories:
            outside = np.flatnonzero(~allowed[: len(self.values)])
            by_exception = allowed[len(self.values)] if seen[len(self.values)] else len(outside) < len(inside) - 1
            *first, last = sorted(repr(self.values[k]) for k in (outside if by_exception else inside)) or [""]
            span = last and f"{'not ' * bool(by_exception)}{', '.join(first)}{' or ' * bool(first)}{last}"
        else:
            ends = zip(("above", "at most"), np.flatnonzero(allowed[:_GAP])[[0, -1]] - [1, 0])
            span = " and ".join(f"{word} {self.values[k]}" for word, k in ends if 0 <= k < len(self.values))
        return f"{self.name} is {span or 'not missing'}{' (or is missing)' * bool(allowed[_GAP] and seen[_GAP])}"


def _edges(known: np.ndarray) -> np.ndarray:
    """Quantiles, rounded unless many persons share them."""
    if not len(known):
        return known
    picks = known[(np.linspace(LEAST_SHARE, 1 - LEAST_SHARE, _GAP - 1) * len(known)).astype(int)]
    shared = np.searchsorted(known, picks, "right") - np.searchsorted(known, picks) >= LEAST_PERSONS
    digits = 1 - int(np.floor(np.log10((picks[-2] - picks[1]) / 2 or np.ptp(picks) or 1)))
    return np.unique(np.where(shared, picks, picks.round(digits))) + 0.0


class Leaf(NamedTuple):
    rows: np.ndarray
    allowed: dict[int, np.ndarray]
    """By column, the bins that its rows may be in."""


def rules_of(table: pd.DataFrame, corrections: np.ndarray, weights: np.ndarray) -> list[dict[str, Any] | None]:
    """For each correction (models by rows): its rules, and the share of its variance that they explain.

    Even rows grow the trees and odd rows judge them. Each row must be another person's.
    """
    found: list[dict[str, Any] | None] = [None] * len(corrections)
    if not table.shape[1] or len(table) < 4 * LEAST_PERSONS:
        return found
    columns = [Binned.of(str(name), column) for name, column in table.items()]
    bins = np.column_stack([column.bins for column in columns])
    is_category = np.array([column.are_categories for column in columns])
    centred = corrections - (corrections @ weights / weights.sum())[:, None]
    sizes = np.linalg.norm(centred, axis=1)
    varying = np.flatnonzero(sizes > 1e-4 * np.sqrt(len(table)))  # less is rounding, or a constant shift
    units = centred[varying] / sizes[varying, None]
    alike, left = np.abs(units @ units.T), np.ones(len(varying), dtype=bool)
    leaders: list[int] = []
    while left.any() and len(leaders) < MOST_TREES:
        leaders.append(int(np.where(left, alike @ left, -1).argmax()))
        left &= alike[leaders[-1]] < ALIKE
    for place, leader in enumerate(leaders):
        leaves = _grown(bins, is_category, units[leader], weights)
        words = [" and ".join(columns[c].words(allowed) for c, allowed in leaf.allowed.items()) for leaf in leaves]
        leaf_of = np.zeros(len(table), dtype=np.intp)
        for number, leaf in enumerate(leaves):
            leaf_of[leaf.rows] = number
        for model in varying[alike[leaders].argmax(axis=0) == place] if len(leaves) > 1 else []:
            found[model] = _judged(words, leaf_of, corrections[model], weights)
    return found


def _grown(bins: np.ndarray, is_category: np.ndarray, values: np.ndarray, weights: np.ndarray) -> list[Leaf]:
    """The leaves of a tree that always takes the split of most gain."""
    width, least = bins.shape[1], max(LEAST_PERSONS, LEAST_SHARE * len(bins) / 2)
    keys, moments = bins + _BINS * np.arange(width), weights * values

    def best_split(leaf: Leaf) -> tuple[float, int, np.ndarray]:
        rows = leaf.rows[leaf.rows % 2 == 0]
        own = keys[rows].ravel()
        parts = (None, weights[rows].repeat(width), moments[rows].repeat(width))
        sums = np.reshape([np.bincount(own, part, width * _BINS) for part in parts], (3, width, _BINS))
        # Categories go by their mean, and numbers in order, with gaps first or last.
        by_mean = np.argsort(np.where(sums[0] > 0, sums[2] / (sums[1] + 1e-300), np.inf), kind="stable")
        orders = np.where(is_category[:, None], by_mean, (np.arange(_BINS) - [[[0]], [[1]]]) % _BINS)
        count, mass, total = sums[:, np.arange(width)[:, None], orders].cumsum(axis=-1)
        usable = (count >= least) & (len(rows) - count >= least)
        if len(leaf.allowed) == MOST_CONDITIONS:
            usable[:, [c not in leaf.allowed for c in range(width)]] = False
        share = mass / mass[..., -1:]
        gains = usable * (total - share * total[..., -1:]) ** 2 / (mass * (1 - share) + 1e-300)
        side, column, cut = np.unravel_index(gains.argmax(), gains.shape)
        return gains.max(), int(column), np.argsort(orders[side, column]) <= cut

    leaves = [Leaf(np.arange(len(bins)), {})]
    splits, least_gain = [best_split(leaves[0])], LEAST_GAIN * (moments[::2] @ values[::2])
    while len(leaves) < MOST_RULES and splits[best := int(np.argmax([s[0] for s in splits]))][0] > least_gain:
        (rows, allowed), (_, column, first) = leaves.pop(best), splits.pop(best)
        for side in (first, ~first):
            leaves.append(Leaf(rows[side[bins[rows, column]]], allowed | {column: side & allowed.get(column, True)}))
            splits.append(best_split(leaves[-1]))
    return leaves


def _judged(words: list[str], leaf_of: np.ndarray, values: np.ndarray, weights: np.ndarray) -> dict[str, Any] | None:
    """None if the rules explain nothing of the rows that did not grow them."""
    shifts = np.bincount(leaf_of[::2], (weights * values)[::2]) / np.bincount(leaf_of[::2], weights[::2])
    shares, unseen, weight = np.bincount(leaf_of, weights) / weights.sum(), values[1::2], weights[1::2]
    variance = weight @ (unseen - weight @ unseen / weight.sum()) ** 2
    explained = 1 - weight @ (unseen - shifts[leaf_of[1::2]]) ** 2 / (variance + 1e-300)
    rules = [{"words": words[k], "share": float(shares[k]), "shift": float(shifts[k])} for k in np.argsort(-shifts)]
    return {"rules": rules, "explained": float(explained)} if explained > 0 else None
