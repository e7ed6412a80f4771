"""Summing one model's coded predictions into an `Audit`."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fairfront.auditing.audit import Audit
from fairfront.auditing.scores import ScoreSummary
from fairfront.core.constraints import CUTOFFS, DECISIONS, LOSSES, VALUES, Comparison, Constraint
from fairfront.core.decision import Decision
from fairfront.core.groups import Groups
from fairfront.core.moments import Mass, Moments
from fairfront.core.outcomes import measure_outcomes
from fairfront.core.target import Binary, Number, Target


class Predictions(NamedTuple):
    target: Target
    y: np.ndarray
    decisions: np.ndarray | None
    """Class codes, with -1 for none."""
    values: np.ndarray | None
    """Predicted numbers, or scores of the positive label."""

    @classmethod
    def of(cls, target: Target, decision: Decision, y: np.ndarray, scores: np.ndarray, valued: bool) -> "Predictions":
        if isinstance(target, Number):
            return cls(target, y, None, decision.decide(scores))
        values = None
        if valued and isinstance(target, Binary):
            values = target.expected(scores if target.positive_code else -scores)[:, 0]
        return cls(target, y, decision.decide(scores), values)

    @property
    def present(self) -> np.ndarray:
        return ~np.isnan(np.asarray(self.values)) if self.decisions is None else self.decisions >= 0

    @property
    def outcomes(self) -> np.ndarray | None:
        return None if self.decisions is None else self.target.observed(self.decisions) > 0

    def take(self, rows: np.ndarray | slice) -> "Predictions":
        decisions, values = (None if column is None else column[rows] for column in (self.decisions, self.values))
        return Predictions(self.target, self.y[rows], decisions, values)


def outcome_kinds(constraints: Sequence[Constraint], target: Target, valued: bool = True) -> set[str]:
    """Those beside decisions that must be measured."""
    kinds = {kind for constraint in constraints if (kind := constraint.kind(target)) and valued} - {DECISIONS}
    return kinds | ({VALUES, LOSSES} if isinstance(target, Number) else {VALUES} if kinds else set())


def with_cheap_kinds(kinds: set[str], groups: Groups, mass: Mass) -> set[str]:
    """And those that take one more pass over the scores, which are measured unasked."""
    plain_rows = mass.clusters is None and mass.lacking is None and groups.chances is None
    return kinds | ({VALUES, CUTOFFS} if plain_rows else {VALUES})


def measure(
    groups: Sequence[Groups],
    comparisons: Sequence[Comparison],
    rows: Predictions,
    mass: Mass,
    kinds: Collection[str],
    summarised: bool = True,
    cutoffs: np.ndarray | None = None,
    **details: Any,
) -> Audit:
    """`groups` are each comparison's own. `summarised` adds AUCs and calibration."""
    target, y, _, values = rows
    outcomes, labelled = rows.outcomes, target.is_labelled(y)
    details["missing_label"] = int(mass.rows[~labelled].sum())
    attributes: dict[int, Audit] = {}
    for own, comparison in zip(groups, comparisons):
        if comparison.offset in attributes:
            continue
        summary = left_out = None
        if summarised and isinstance(target, Binary) and values is not None and own.chances is None:
            known = labelled & ~np.isnan(values)
            at: Any = slice(None) if known.all() else known
            if known.any():
                summary = ScoreSummary.of(own.take(at), y[at] == target.positive_code, values[at], mass.take(at))
        if own.left_out and outcomes is not None:
            left_out = own.left_out[0], Moments.of(Groups(*own.left_out, own.pattern), target, y, outcomes, mass)
        measured = measure_outcomes(own, target, y, mass, outcomes, values, kinds, cutoffs)
        missing = own.unknown(mass.rows)
        attributes[comparison.offset] = Audit(
            target, comparison, measured, summary, left_out, missing_group=missing, **details
        )
    first, *others = (replace(attributes[comparison.offset], comparison=comparison) for comparison in comparisons)
    return replace(first, others=tuple(others))
