"""The rates that steer a fit, as functions of the rows' outcomes. A cell is one rate of one group."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fairfront.core.constraints import Constraint
from fairfront.core.groups import SMALL_GROUP_REMEDY, Groups
from fairfront.core.intervals import LEAST_CELL_ROWS
from fairfront.core.rates import quotient
from fairfront.core.target import Target
from fairfront.errors import InputError, listing

LEAST_GROUP_ROWS = 30
"""A smaller group's rate has a standard error of up to 0.1, so it is measured but does not steer."""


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

    @classmethod
    def of(
        cls, constraints: Sequence[Constraint], groups: Groups, target: Target, y: np.ndarray, weights: np.ndarray
    ) -> "Cells":
        """The cells that are large enough on these rows."""
        key = groups.pattern * len(target.terms) + target.label_codes(y)
        terms = np.tile(target.terms, (len(groups.members), 1, 1))
        members = np.repeat(groups.members, len(target.terms), axis=0)
        rows = np.bincount(key, weights > 0, len(members))
        strata = []
        for constraint in constraints:
            found = [
                (np.column_stack([rate.numerator, rate.denominator])[terms[:, outcome]], outcome, compared)
                for rate in constraint.rates
                for outcome in range(terms.shape[1])
                for compared in constraint.compared(len(groups.names))
            ]
            sizes = np.array([rows * table[..., 1].any(axis=1) @ members[:, among] for table, _, among in found])
            large = (sizes >= LEAST_CELL_ROWS) & [rows @ members[:, among] >= LEAST_GROUP_ROWS for *_, among in found]
            # With very few rows, small cells are all there is.
            kept = large if large.sum(axis=1).max() > 1 else sizes > 0
            if kept.sum(axis=1).max() < 2:
                raise InputError(
                    f"{constraint.criterion} cannot be fitted: no two groups have rows with the label that it "
                    f"compares. {SMALL_GROUP_REMEDY}"
                )
            strata += [(*stratum[:2], stratum[2][keep]) for stratum, keep in zip(found, kept) if keep.sum() > 1]
        cells: list[tuple[Any, int, Any]] = [
            (table, outcome, members[:, group]) for table, outcome, among in strata for group in among
        ]
        cells += [(table, outcome, members[:, among].any(axis=1)) for table, outcome, among in strata]
        at_zero, slopes = np.zeros((len(members), len(cells), 2)), np.zeros((*terms.shape[:2], len(cells), 2))
        for place, (table, outcome, inside) in enumerate(cells):
            at_zero[inside, place] = table[inside, 0]
            slopes[inside, outcome, place] = table[inside, 1] - table[inside, 0]
        stratum = np.repeat(np.arange(len(strata)), [len(among) for *_, among in strata])
        return cls(key, weights, at_zero, slopes, stratum, np.concatenate([among for *_, among in strata]))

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
        """Keys by cells: whether the key's rows can count in the cell's denominator."""
        return (self.at_zero[..., 1] + self.slopes[..., 1].clip(min=0).sum(axis=1))[:, : len(self)] > 0

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each cell's effective number of rows (Kish)."""
        squares = np.bincount(self.key, self.weights**2, len(self.slopes))
        return quotient(np.column_stack([(self._mass @ self.inside) ** 2, squares @ self.inside]))[0]

    @cached_property
    def contrasts(self) -> np.ndarray:
        """Cells by sums: the combination of rates that is each cell's less its stratum's."""
        contrasts = np.eye(len(self), self.at_zero.shape[1])
        contrasts[np.arange(len(self)), len(self) + self.stratum] = -1
        return contrasts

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
        """Each cell's rate less its stratum's. A cell with no rows has none."""
        return quotient(sums)[0] @ self.contrasts.T * (sums[..., : len(self), 1] > 0)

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


def _contract(values: np.ndarray, table: np.ndarray, axes: int) -> np.ndarray:
    """`np.tensordot`, without the overhead that a training step would notice."""
    lead = values.shape[: values.ndim - axes]
    return (values.reshape(*lead, -1) @ table.reshape(-1, table[(0,) * axes].size)).reshape(*lead, -1, 2)
