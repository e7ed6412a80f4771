"""The rates that steer a fit, as functions of the rows' outcomes. A cell is one rate of one group."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fairfront.core.constraints import CUTOFFS, DECISIONS, KINDS, LOSSES, Comparison, Constraint
from fairfront.core.groups import SMALL_GROUP_REMEDY, Groups
from fairfront.core.intervals import LEAST_CELL_ROWS
from fairfront.core.rates import quotient
from fairfront.core.target import Number, Target
from fairfront.errors import InputError, listing

LEAST_GROUP_ROWS = 30
"""A smaller group's rate has a standard error of up to 0.1, so it is measured but does not steer."""
STEERING_CUTOFFS = 13
"""Smooth ones, so near each other that no gap of note fits between two."""
NARROWEST = 0.002
"""Tolerances are weighed against each other, so one of zero counts as this."""


class Band(NamedTuple):
    """How far apart one stratum's rates may lie."""

    max_gap: float | None
    min_ratio: float | None
    favored: int
    """For a ratio: 1 if people want the rate high, and -1 if they want it low."""
    kind: str
    reference: int | None = None
    """Its position among the stratum's cells."""

    @property
    def harmless_side(self) -> int:
        """The sign of a difference from the reference that does not count, or 0."""
        return self.favored if self.reference is not None and self.max_gap is None and self.min_ratio else 0

    def width(self, rates: np.ndarray) -> float:
        wanted = rates if self.favored > 0 else 1 - rates
        top = wanted.max() if self.reference is None else wanted[self.reference]
        by_ratio = np.inf if self.min_ratio is None else (1 - self.min_ratio) * top
        return max(min(np.inf if self.max_gap is None else self.max_gap, by_ratio), NARROWEST)


class _Stratum(NamedTuple):
    table: np.ndarray
    """Keys by outcome 0 and 1 by numerator and denominator."""
    outcome: int
    groups: np.ndarray
    band: Band


@dataclass(frozen=True)
class Cells:
    """Rows with the same groups and label share a key, so the tables here are small.

    Outcomes are rows by columns. Sums hold a numerator and a denominator for each cell, and then for each
    stratum's cells pooled. A stratum is a set of cells whose rates are compared. Cells too small to steer
    are left out of the pool too, so that their noise reaches no other cell's difference.
    """

    key: np.ndarray
    weights: np.ndarray
    at_zero: np.ndarray
    """Keys by sums: what a unit of weight adds where its outcomes are 0."""
    slopes: np.ndarray
    """Keys by outcomes by sums: what it adds for each unit of an outcome."""
    stratum: np.ndarray
    group: np.ndarray
    bands: list[Band]
    """One for each stratum."""
    kinds: tuple[str, ...]
    """The kinds of outcome, in the order of their columns."""
    loss_unit: float
    """The labels' variance, in which losses are counted."""

    @classmethod
    def of(
        cls,
        comparisons: Sequence[Comparison],
        groups: Groups,
        target: Target,
        y: np.ndarray,
        weights: np.ndarray,
    ) -> "Cells":
        """The cells that are large enough on these rows."""
        key, labels = groups.pattern * len(target.terms) + target.label_codes(y), len(target.terms)
        kinds = tuple(kind for kind in KINDS if any(c.constraint.kind(target) == kind for c in comparisons))
        widths = [{DECISIONS: target.terms.shape[1], CUTOFFS: STEERING_CUTOFFS}.get(kind, 1) for kind in kinds]
        of_numbers = np.repeat(Number().terms, [labels - 1, 1], axis=0)
        terms = np.hstack([target.terms if k == DECISIONS else of_numbers.repeat(n, 1) for k, n in zip(kinds, widths)])
        terms, members = np.tile(terms, (len(groups.members), 1, 1)), np.repeat(groups.shares(weights), labels, axis=0)
        rows, loss_unit = np.bincount(key, weights > 0, len(members)), float(np.nanvar(y)) if LOSSES in kinds else 1.0
        strata = []
        for comparison in comparisons:
            kind = comparison.constraint.kind(target)
            columns = np.flatnonzero(np.repeat(kinds, widths) == kind).tolist()
            band = _band(comparison.constraint, target, comparison.favorable, loss_unit)
            if band.min_ratio is not None and band.max_gap is None:  # a ratio is of the favourable outcome alone
                columns = [columns[target.favored(comparison.favorable)[0]]]
            strata += _strata(comparison, band, terms, columns, rows, members)
        cells: list[tuple[Any, int, Any]] = [
            (s.table, s.outcome, members[:, group]) for s in strata for group in s.groups
        ]
        pool = np.any if members.dtype == bool else np.sum
        cells += [(s.table, s.outcome, pool(members[:, s.groups], axis=1)) for s in strata]
        at_zero, slopes = np.zeros((len(members), len(cells), 2)), np.zeros((*terms.shape[:2], len(cells), 2))
        for place, (table, outcome, share) in enumerate(cells):
            at_zero[:, place] = table[:, 0] * share[:, None]
            slopes[:, outcome, place] = (table[:, 1] - table[:, 0]) * share[:, None]
        stratum = np.repeat(np.arange(len(strata)), [len(s.groups) for s in strata])
        group, bands = np.concatenate([s.groups for s in strata]), [s.band for s in strata]
        return cls(key, weights, at_zero, slopes, stratum, group, bands, kinds, loss_unit)

    def __len__(self) -> int:
        return len(self.group)

    @cached_property
    def _by_key(self) -> sparse.csc_array:
        rows = len(self.key)
        return sparse.csc_array((self.weights, self.key, np.arange(rows + 1)), shape=(len(self.slopes), rows))

    @cached_property
    def _mass(self) -> np.ndarray:
        return np.bincount(self.key, self.weights, len(self.slopes))

    @cached_property
    def inside(self) -> np.ndarray:
        """Keys by cells: how much the key's rows can count in the cell's denominator."""
        at_zero, slopes = self.at_zero[:, : len(self), 1], self.slopes[:, :, : len(self), 1].sum(axis=1)
        return np.where(at_zero != 0, at_zero, slopes)

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each cell's effective number of rows (Kish)."""
        squares = np.bincount(self.key, self.weights**2, len(self.slopes))
        return quotient(np.column_stack([(self._mass @ self.inside) ** 2, squares @ self.inside**2]))[0]

    @cached_property
    def contrasts(self) -> np.ndarray:
        """Cells by sums: the combination of rates that is each cell's less its stratum's."""
        contrasts = np.eye(len(self), self.at_zero.shape[1])
        contrasts[np.arange(len(self)), len(self) + self.stratum] = -1
        return contrasts

    def widths(self, rates: np.ndarray) -> tuple[np.ndarray, float]:
        """Each stratum's tolerance at these rates over the widest, and that. One with none is given the widest."""
        widths = np.array([band.width(rates[self.stratum == place]) for place, band in enumerate(self.bands)])
        widest = float(widths[np.isfinite(widths)].max(initial=0))
        return np.minimum(widths / (widest or 1.0), 1.0), widest

    @cached_property
    def references(self) -> np.ndarray:
        """For each cell, the cell of its reference group, or -1."""
        first = np.searchsorted(self.stratum, np.arange(len(self.bands)))
        by_stratum = [-1 if band.reference is None else at + band.reference for at, band in zip(first, self.bands)]
        return np.array(by_stratum)[self.stratum]

    @cached_property
    def harmless(self) -> np.ndarray:
        return np.array([band.harmless_side for band in self.bands])[self.stratum]

    @cached_property
    def importance(self) -> np.ndarray:
        """What each cell counts for in a loss: the inverse of its tolerance, and 1 for the strictest."""
        widths = self.widths(np.full(len(self), 0.5))[0]
        return (widths.min() / widths)[self.stratum]

    @cached_property
    def penalties(self) -> np.ndarray:
        """As `contrasts`, but scaled by importance, and against the reference where there is one."""
        each = np.eye(*self.contrasts.shape)
        against = np.where(self.references[:, None] < 0, self.contrasts, each - each[self.references])
        return against * self.importance[:, None]

    def pair_gap(self, sums: np.ndarray) -> tuple[float, np.ndarray]:
        """Each stratum's mean distance between compared rates, summed by importance; and its coefficients on rates."""
        rates, cells = quotient(sums)[0][: len(self)], np.arange(len(self))
        paired = (self.stratum[:, None] == self.stratum) & (cells[:, None] != cells)
        paired &= (self.references < 0)[:, None] | (self.references[:, None] == cells)
        pairs = np.bincount(self.stratum, paired.sum(axis=1))[self.stratum]
        signs = np.sign(rates[:, None] - rates) * paired
        signs = np.where(signs * self.harmless[:, None] > 0, 0, signs) * (self.importance / pairs)[:, None]
        coefficients = signs.sum(axis=1) - signs.sum(axis=0)
        return float(coefficients @ rates), np.pad(coefficients, (0, len(self.bands)))

    def sums_of_keys(self, totals: np.ndarray) -> np.ndarray:
        """The sums of all rows, from each key's weighted total of each outcome."""
        return _contract(self._mass, self.at_zero, 1) + _contract(totals, self.slopes, 2)

    def sums(self, outcomes: np.ndarray) -> np.ndarray:
        return self.sums_of_keys(self._by_key @ outcomes)

    def batch_sums(self, outcomes: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For each of several models, the sums of these rows alone."""
        return _contract(self.weights[rows], self.at_zero[self.key[rows]], 1) + self.shift(outcomes, rows)

    def shift(self, change: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """How the sums move when these rows' outcomes change."""
        return _contract(change * self.weights[rows, None], self.slopes[self.key[rows]], 2)

    def differences(self, sums: np.ndarray) -> np.ndarray:
        """Those of `penalties`. A cell with no rows has none, nor one on the harmless side of its reference."""
        differences, present = quotient(sums)[0] @ self.penalties.T, sums[..., : len(self), 1] > 0
        if self.references.max() >= 0:
            present &= (present[..., self.references] | (self.references < 0)) & (differences * self.harmless <= 0)
        return differences * present

    def key_slopes(self, sums: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Keys by outcomes, for each combination of rates: its derivative for a row of unit weight."""
        through = quotient(sums)[1] * coefficients[..., None]
        flat = through.reshape(*through.shape[:-2], -1) @ self.slopes.reshape(-1, self.at_zero[0].size).T
        return flat.reshape(*flat.shape[:-1], *self.slopes.shape[:2])

    def by_row(self, key_slopes: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return key_slopes[..., self.key[rows], :] * self.weights[rows, None]

    def idle_note(self, groups: Groups) -> list[str]:
        idle = [name for place, name in enumerate(groups.names) if place not in self.group]
        note = f"Groups with under {LEAST_GROUP_ROWS} training rows do not steer the fit, but count in every gap: "
        return [f"{note}{listing(idle)}. {SMALL_GROUP_REMEDY}"] if idle else []


def _band(constraint: Constraint, target: Target, favorable: Any, loss_unit: float) -> Band:
    kind = constraint.kind(target) or DECISIONS
    unit = loss_unit if kind == LOSSES else 1.0
    favored = -1 if constraint.min_ratio is not None and not target.favored(favorable)[1] else 1
    return Band(None if constraint.max_gap is None else constraint.max_gap / unit, constraint.min_ratio, favored, kind)


def _strata(
    comparison: Comparison, band: Band, terms: np.ndarray, columns: list[int], rows: np.ndarray, members: np.ndarray
) -> list[_Stratum]:
    constraint, reference, found = comparison.constraint, comparison.reference, []
    for rate, outcome, places in product(constraint.rates, columns, np.array(comparison.places)):
        table = np.column_stack([rate.numerator, rate.denominator])[terms[:, outcome]]
        among = places + comparison.offset
        sizes = rows * table[..., 1].any(axis=1) @ members[:, among] * (places >= 0)
        large = (sizes >= LEAST_CELL_ROWS) & (rows @ members[:, among] >= LEAST_GROUP_ROWS)
        found.append((table, outcome, among, sizes, large))
    for small_too in (False, True):  # with very few rows, small cells are all there is
        strata = [
            _Stratum(table, outcome, among[kept], band._replace(reference=reference and int(kept[:reference].sum())))
            for table, outcome, among, sizes, large in found
            if (kept := sizes > 0 if small_too else large).sum() > 1 and (reference is None or kept[reference])
        ]
        if strata:
            return strata
    raise InputError(
        f"{constraint.criterion} cannot be fitted: no two groups have rows with the label that it compares. "
        + SMALL_GROUP_REMEDY
    )


def _contract(values: np.ndarray, table: np.ndarray, axes: int) -> np.ndarray:
    """`np.tensordot`, without the overhead that a training step would notice."""
    lead = values.shape[: values.ndim - axes]
    return (values.reshape(*lead, -1) @ table.reshape(-1, table[(0,) * axes].size)).reshape(*lead, -1, 2)
