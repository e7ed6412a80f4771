"""The rates that steer a fit, as functions of the rows' outcomes. A cell is one rate of one group."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fairfront.core.criteria import PARITY
from fairfront.core.grouping import SMALL_GROUP_REMEDY
from fairfront.core.intervals import LEAST_CELL_ROWS
from fairfront.core.joint_groups import JointGroups
from fairfront.core.outcomes import CALIBRATION, DECISIONS, KINDS, OutcomeKind, Scale
from fairfront.core.pairs import Measure
from fairfront.core.policy import Comparison
from fairfront.core.rates import quotient
from fairfront.core.target import Target
from fairfront.errors import InputError, listing

LEAST_GROUP_ROWS = 30
"""A smaller group's rate has a standard error of up to 0.1, so it is measured but does not steer."""
NARROWEST = 0.002
"""Tolerances are weighed against each other, so one of zero counts as this."""


class Band(NamedTuple):
    """How far apart one stratum's rates may lie, or the level that each must keep to."""

    kind: OutcomeKind
    max_gap: float | None = None
    min_ratio: float | None = None
    favored: int = 0
    """For a ratio of the favourable outcome: 1 if people want the rate high, and -1 if they want it low."""
    reference: int | None = None
    """The reference group's position among the stratum's cells."""
    level_sign: int = 0
    """1 for a floor, and -1 for a ceiling."""
    level: float | None = None
    """None is the best that there is."""

    @property
    def allowed_side(self) -> int:
        """The sign of the differences that do no harm, or 0. A ratio to a reference may count only shortfalls."""
        if self.reference is not None and self.min_ratio and self.max_gap is None:
            return self.favored
        return self.level_sign

    def width(self, rates: np.ndarray) -> float:
        """The widest gap that the tolerances allow at these rates."""
        width = np.inf if self.max_gap is None else self.max_gap
        if self.min_ratio is not None:
            compared = 1 - rates if self.favored < 0 else rates
            base = compared.max() if self.reference is None else compared[self.reference]
            width = min(width, (1 - self.min_ratio) * base)
        return max(width, NARROWEST)


class _Stratum(NamedTuple):
    """Cells whose rates are compared."""

    table: np.ndarray
    """Shape (keys, 2, 2): what a row whose outcome is 0 or 1 adds to the numerator and to the denominator."""
    outcome: int
    groups: np.ndarray
    band: Band
    estimated: bool


class _Keys(NamedTuple):
    """Rows with the same groups and label share a key."""

    terms: np.ndarray
    """Shape (keys, outcomes, 2), as `Target.terms`."""
    shares: np.ndarray
    """Shape (keys, groups): what a row counts for in each."""
    rows: np.ndarray


def cell_keys(groups: JointGroups, target: Target, y: np.ndarray) -> np.ndarray:
    """Each row's key, from its groups and its label."""
    return groups.pattern * len(target.terms) + target.label_codes(y)


@dataclass(frozen=True)
class Cells:
    """The cells of a policy on some rows. Rows with the same groups and label share a key, so the tables are small.

    Outcomes have the shape (rows, columns). Sums have the shape (cells + strata, 2): a numerator and a denominator for
    each cell, and then for each stratum's cells pooled. A stratum is a set of cells whose rates are compared. Cells
    too small to steer are left out of the pool too, so that their noise reaches no other cell's difference.
    """

    key: np.ndarray
    weights: np.ndarray
    at_zero: np.ndarray
    """Shape (keys, *sums): what a unit of weight adds where its outcomes are 0."""
    slopes: np.ndarray
    """Shape (keys, outcomes, *sums): what it adds for each unit of an outcome."""
    stratum: np.ndarray
    group: np.ndarray
    """Each cell's stratum and group."""
    bands: list[Band]
    """One for each stratum."""
    column_kinds: list[OutcomeKind]
    """The kind of each column of the outcomes."""
    loss_unit: float
    """The labels' variance, in which losses are counted."""

    @classmethod
    def of(
        cls, comparisons: Sequence[Comparison], groups: JointGroups, target: Target, y: np.ndarray, weights: np.ndarray
    ) -> "Cells":
        """The cells that are large enough on these rows."""
        asked = [comparison.constraint.kind(target) for comparison in comparisons]
        kinds = tuple(kind for kind in KINDS.values() if kind in asked)
        kind_of_column = [kind for kind in kinds for _ in range(kind.steering_columns(target))]
        loss_unit = float(np.nanvar(y)) if any(kind.gap_in_label_units for kind in kinds) else 1.0

        labels = len(target.terms)
        key = cell_keys(groups, target, y)
        terms = np.hstack([np.broadcast_to(k.terms(target), (labels, k.steering_columns(target), 2)) for k in kinds])
        keys = _Keys(
            terms=np.tile(terms, (groups.pattern_count, 1, 1)),
            shares=np.repeat(groups.shares(weights), labels, axis=0),
            rows=np.bincount(key, weights > 0, groups.pattern_count * labels),
        )
        strata = []
        for comparison, kind in zip(comparisons, asked):
            outcomes = [column for column, own in enumerate(kind_of_column) if own is kind]
            for band, measures in _bands(comparison, target, loss_unit):
                favorable, own_outcomes = comparison.favorable, outcomes
                if favorable is not None and all(
                    comparison.constraint.is_of_favorable(each, target) for each in measures
                ):
                    own_outcomes = [outcomes[target.favored(favorable).outcome]]
                strata += _strata(comparison, band, own_outcomes, keys)

        stratum = np.repeat(np.arange(len(strata)), [len(each.groups) for each in strata])
        group = np.concatenate([each.groups for each in strata])
        at_zero, slopes = _sum_tables(strata, keys)
        bands = [each.band for each in strata]
        return cls(key, weights, at_zero, slopes, stratum, group, bands, kind_of_column, loss_unit)

    def __len__(self) -> int:
        return len(self.group)

    @cached_property
    def kinds(self) -> tuple[OutcomeKind, ...]:
        return tuple(dict.fromkeys(self.column_kinds))

    @property
    def only_decisions(self) -> bool:
        """Whether no constraint compares the scores themselves."""
        return self.kinds == (DECISIONS,)

    def of_kind(self, kind: OutcomeKind) -> np.ndarray:
        """A mask of the cells that compare this kind of outcome."""
        return np.array([band.kind is kind for band in self.bands])[self.stratum]

    def columns_of(self, kind: OutcomeKind) -> slice | None:
        """The columns of the outcomes that are of this kind, if there are any."""
        if kind not in self.column_kinds:
            return None
        first = self.column_kinds.index(kind)
        return slice(first, first + self.column_kinds.count(kind))

    @cached_property
    def _weight_by_key(self) -> sparse.csc_array:
        rows = len(self.key)
        return sparse.csc_array((self.weights, self.key, np.arange(rows + 1)), shape=(len(self.slopes), rows))

    @cached_property
    def _key_weights(self) -> np.ndarray:
        return np.bincount(self.key, self.weights, len(self.slopes))

    @cached_property
    def inside(self) -> np.ndarray:
        """Shape (keys, cells): how much the key's rows can count in the cell's denominator."""
        at_zero = self.at_zero[:, : len(self), 1]
        by_outcome = self.slopes[:, :, : len(self), 1].sum(axis=1)
        return np.where(at_zero != 0, at_zero, by_outcome)

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each cell's effective number of rows (Kish)."""
        squares = np.bincount(self.key, self.weights**2, len(self.slopes))
        return quotient(np.column_stack([(self._key_weights @ self.inside) ** 2, squares @ self.inside**2]))[0]

    @cached_property
    def contrasts(self) -> np.ndarray:
        """Shape (cells, cells + strata): the coefficients that give each cell's rate less its stratum's."""
        contrasts = np.eye(len(self), self.at_zero.shape[1])
        contrasts[np.arange(len(self)), len(self) + self.stratum] = -1
        return contrasts

    def widths(self, rates: np.ndarray) -> tuple[np.ndarray, float]:
        """Each stratum's tolerance at these rates as a share of the widest, and the widest. No tolerance gives 1."""
        widths = np.array([band.width(rates[self.stratum == place]) for place, band in enumerate(self.bands)])
        widest = float(widths[np.isfinite(widths)].max(initial=0))
        return np.minimum(widths / (widest or 1.0), 1.0), widest

    @cached_property
    def references(self) -> np.ndarray:
        """For each cell, the cell of its reference group, or -1."""
        starts = np.searchsorted(self.stratum, np.arange(len(self.bands)))
        of_stratum = [
            -1 if band.reference is None else start + band.reference for start, band in zip(starts, self.bands)
        ]
        return np.array(of_stratum)[self.stratum]

    @cached_property
    def allowed_sides(self) -> np.ndarray:
        """Each cell's `Band.allowed_side`."""
        return np.array([band.allowed_side for band in self.bands])[self.stratum]

    @cached_property
    def level_signs(self) -> np.ndarray:
        """Each cell's `Band.level_sign`, which is 0 if it is compared with others."""
        return np.array([band.level_sign for band in self.bands])[self.stratum]

    @cached_property
    def levels(self) -> np.ndarray:
        """What each cell must keep to, and 0 if it is compared with others."""
        return np.array([band.level_sign > 0 if band.level is None else band.level for band in self.bands], float)[
            self.stratum
        ]

    def row_variances(self, pooled: np.ndarray) -> np.ndarray:
        """For each cell, roughly the variance of one row's outcome, from the pooled rate of its stratum."""
        return np.array([self.bands[stratum].kind.row_variance(rate) for stratum, rate in zip(self.stratum, pooled)])

    @cached_property
    def importance(self) -> np.ndarray:
        """What each cell counts for in a loss: the inverse of its tolerance, and 1 for the strictest."""
        widths, _ = self.widths(np.full(len(self), 0.5))
        return (widths.min() / widths)[self.stratum]

    @cached_property
    def penalties(self) -> np.ndarray:
        """As `contrasts`, but scaled by importance, and against any reference. A level has neither."""
        own = np.eye(*self.contrasts.shape)
        against = np.where(self.references[:, None] < 0, self.contrasts, own - own[self.references])
        return np.where(self.level_signs[:, None], own, against) * self.importance[:, None]

    def pair_gap(self, sums: np.ndarray) -> tuple[float, np.ndarray]:
        """The strata's mean distances between compared rates or past a level, by importance; and its coefficients."""
        rates = quotient(sums)[0][: len(self)]
        cells = np.arange(len(self))
        paired = (self.stratum[:, None] == self.stratum) & (cells[:, None] != cells)
        paired &= (self.references < 0)[:, None] | (self.references[:, None] == cells)
        pairs_in_stratum = np.bincount(self.stratum, paired.sum(axis=1))[self.stratum]
        signs = np.sign(rates[:, None] - rates) * paired
        signs[signs * self.allowed_sides[:, None] > 0] = 0
        signs *= (self.importance / pairs_in_stratum * (self.level_signs == 0))[:, None]
        coefficients = signs.sum(axis=1) - signs.sum(axis=0)
        is_past = self.level_signs * (rates - self.levels) < 0
        coefficients -= is_past * self.level_signs * self.importance / np.bincount(self.stratum)[self.stratum]
        return float(coefficients @ (rates - self.levels)), np.pad(coefficients, (0, len(self.bands)))

    def sums_of_keys(self, totals: np.ndarray) -> np.ndarray:
        """The sums of all rows, from each key's weighted total of each outcome."""
        return _contract(self._key_weights, self.at_zero, 1) + _contract(totals, self.slopes, 2)

    def sums(self, outcomes: np.ndarray) -> np.ndarray:
        return self.sums_of_keys(self._weight_by_key @ outcomes)

    def batch_sums(self, outcomes: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For each of several models, the sums of these rows alone."""
        return _contract(self.weights[rows], self.at_zero[self.key[rows]], 1) + self.shift(outcomes, rows)

    def shift(self, change: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """How the sums move when these rows' outcomes change."""
        return _contract(change * self.weights[rows, None], self.slopes[self.key[rows]], 2)

    def differences(self, sums: np.ndarray) -> np.ndarray:
        """The differences of `penalties`. That of a cell with no rows, or on its allowed side, is zero."""
        differences = quotient(sums)[0] @ self.penalties.T
        counted = sums[..., : len(self), 1] > 0
        if self._has_sides:
            differences = differences - self.levels * self.importance
            counted &= counted[..., self.references] | (self.references < 0)
            counted &= differences * self.allowed_sides <= 0
        return differences * counted

    @cached_property
    def _has_sides(self) -> bool:
        return bool(self.references.max() >= 0 or self.level_signs.any())

    def key_slopes(self, sums: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Shape (..., keys, outcomes): each combination of rates' derivative in the outcome of a row of weight 1."""
        in_sums = quotient(sums)[1] * coefficients[..., None]
        flat = in_sums.reshape(*in_sums.shape[:-2], -1) @ self.slopes.reshape(-1, self.at_zero[0].size).T
        return flat.reshape(*flat.shape[:-1], *self.slopes.shape[:2])

    def by_row(self, key_slopes: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return key_slopes[..., self.key[rows], :] * self.weights[rows, None]

    def idle_note(self, groups: JointGroups) -> list[str]:
        """A note on the groups that have no cell, if there are any."""
        idle = [name for place, name in enumerate(groups.names) if place not in self.group]
        if not idle:
            return []
        return [
            f"Groups with under {LEAST_GROUP_ROWS} training rows do not steer the fit, but count in every gap: "
            f"{listing(idle)}. {SMALL_GROUP_REMEDY}"
        ]


def _bands(comparison: Comparison, target: Target, loss_unit: float) -> list[tuple[Band, list[Measure]]]:
    """A constraint's gap and ratio share a band, and each level has its own."""
    constraint = comparison.constraint
    kind = constraint.kind(target)
    if kind is CALIBRATION:  # a group's mean error is no larger than that of its worst bin
        most = constraint.at_most or 0.0
        return [(Band(kind, level_sign=sign, level=-sign * most), [Measure.CEILING]) for sign in (1, -1)]

    bands = []
    if compared := [measure for measure in constraint.measures if not measure.is_level]:
        unit = kind.gap_unit(Scale(label_variance=loss_unit))
        max_gap = None if constraint.max_gap is None else constraint.max_gap / unit
        favored = 0
        if constraint.criterion == PARITY and comparison.favorable is not None:
            favored = 1 if target.favored(comparison.favorable).is_positive else -1
        bands.append((Band(kind, max_gap, constraint.min_ratio, favored), compared))
    for measure, sign in ((Measure.FLOOR, 1), (Measure.CEILING, -1)):
        if measure in constraint.measures:
            bands.append((Band(kind, level_sign=sign, level=constraint.tolerances.get(measure)), [measure]))
    return bands


def _strata(comparison: Comparison, band: Band, outcomes: list[int], keys: _Keys) -> list[_Stratum]:
    """One for each rate, outcome and stratum in which two cells are large enough to steer."""
    large: list[_Stratum] = []
    present: list[_Stratum] = []
    for rate, outcome, groups in product(comparison.constraint.rates, outcomes, comparison.strata()):
        table = band.kind.steered(rate).parts[keys.terms[:, outcome]]
        cell_rows = keys.rows * table[..., 1].any(axis=1) @ keys.shares[:, groups]
        group_rows = keys.rows @ keys.shares[:, groups]
        is_large = (cell_rows >= LEAST_CELL_ROWS) & (group_rows >= LEAST_GROUP_ROWS)
        for found, kept in ((large, groups[is_large]), (present, groups[cell_rows > 0])):
            reference = np.flatnonzero(comparison.is_reference(kept) & (not band.level_sign))
            if len(kept) > 1 and (comparison.reference is None or len(reference) or band.level_sign):
                own_band = band._replace(reference=int(reference[0]) if len(reference) else None)
                found.append(_Stratum(table, outcome, kept, own_band, comparison.partition.estimated))
    if not present:
        raise InputError(
            f"{comparison.constraint.criterion} cannot be fitted: no two groups have rows with the label that it "
            f"compares. {SMALL_GROUP_REMEDY}"
        )
    return large or present  # with very few rows, small cells are all there is


def _sum_tables(strata: Sequence[_Stratum], keys: _Keys) -> tuple[np.ndarray, np.ndarray]:
    """`Cells.at_zero` and `Cells.slopes`."""
    sums = [(stratum, keys.shares[:, group]) for stratum in strata for group in stratum.groups]
    for stratum in strata:
        shares = keys.shares[:, stratum.groups]
        pooled = shares.sum(axis=1)  # a row that is in two groups counts once
        sums.append((stratum, pooled if stratum.estimated else np.minimum(pooled, 1)))
    at_zero = np.zeros((len(keys.shares), len(sums), 2))
    slopes = np.zeros((*keys.terms.shape[:2], len(sums), 2))
    for place, (stratum, share) in enumerate(sums):
        at_zero[:, place] = stratum.table[:, 0] * share[:, None]
        slopes[:, stratum.outcome, place] = (stratum.table[:, 1] - stratum.table[:, 0]) * share[:, None]
    return at_zero, slopes


def _contract(values: np.ndarray, table: np.ndarray, axes: int) -> np.ndarray:
    """`np.tensordot`, without the overhead that a training step would notice."""
    lead = values.shape[: values.ndim - axes]
    return (values.reshape(*lead, -1) @ table.reshape(-1, table[(0,) * axes].size)).reshape(*lead, -1, 2)
