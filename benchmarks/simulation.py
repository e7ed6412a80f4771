"""Selection on fronts whose true gaps are known exactly.

Each row draws one uniform number, and model k decides yes if it is below that model's rate for the row's
kind. The true gaps lie densely around the tolerance, which is the hardest case for a guarantee.
"""

from dataclasses import dataclass

import numpy as np

import fairfront as ff
from fairfront.auditing.limit import Tolerance
from fairfront.core.costs import Costs
from fairfront.front.evidence import Evidence
from fairfront.front.selection import choose


@dataclass(frozen=True)
class Scenario:
    shares: tuple
    """Of each kind of row. A kind is a group, unless groups overlap."""
    rows: int
    tolerance: float
    constraints: str = "demographic_parity"
    positives: float = 0.4
    rate: float = 0.3
    weight_spread: float = 0.0
    overlap: bool = False
    fairest: float = 0.0
    """The first model's gap, in tolerances. Below zero, the front runs past parity."""


SCENARIOS = {
    "2 groups": Scenario((0.5, 0.5), 4000, 0.05),
    "past parity": Scenario((0.5, 0.5), 2500, 0.05, fairest=-1.001),
    "8 groups": Scenario((0.125,) * 8, 8000, 0.12),
    "small cells": Scenario((0.8, 0.18, 0.02), 1500, 0.3),
    "rates near 0": Scenario((0.7, 0.3), 1500, 0.03, rate=0.004),
    "rare labels": Scenario((0.5, 0.5), 6000, 0.2, "equalized_odds", positives=0.03),
    "weights": Scenario((0.5, 0.3, 0.2), 5000, 0.12, weight_spread=1.0),
    "overlap": Scenario((0.3, 0.3, 0.4), 4000, 0.05, overlap=True),
}
OVERLAPS = np.array([[1, 0], [0, 1], [1, 1]], dtype=bool)


def miss_rates(scenario, runs, models=12):
    """Shares of runs: a model was selected; it was truly over the tolerance; intervals covered the truth."""
    random, shares = np.random.default_rng(0), np.array(scenario.shares)
    members = OVERLAPS if scenario.overlap else np.eye(len(shares), dtype=bool)
    lean = (np.arange(len(shares)) == len(shares) - 1 - scenario.overlap) * 1.0
    unit = np.ptp((shares * lean) @ members / (shares @ members))
    true_gaps = scenario.tolerance * np.r_[np.linspace(scenario.fairest, 0.8, 5), np.linspace(1.001, 1.6, models - 5)]
    rates = scenario.rate + np.outer(true_gaps / unit, lean)

    def audits():
        kind = random.choice(len(shares), scenario.rows, p=shares)
        y, draw = random.random(scenario.rows) < scenario.positives, random.random(scenario.rows)
        options = {
            "sensitive_features": ff.Memberships(members[kind]) if scenario.overlap else kind,
            "sample_weight": random.lognormal(0, scenario.weight_spread, scenario.rows),
            "constraints": scenario.constraints,
        }
        return [ff.audit(y, draw < rate[kind], **options) for rate in rates]

    # False positives are free, so the wider a model's gap the better it looks: selection is pushed to the limit.
    costs, outcomes = Costs("costs", 0.0, 1.0), []
    for _ in range(runs):
        points = [Evidence(None, None, costs, *pair, None) for pair in zip(audits(), audits())]
        truth = dict(zip(points, np.abs(true_gaps)))
        picked = []
        for confidence in (0.95, None):
            chosen = choose(points, Tolerance(scenario.tolerance, confidence=confidence)).chosen
            picked.append(np.nan if chosen is None else truth[points[chosen]])
        covered = np.mean([(gap := point.audit.gap()).low <= truth[point] <= gap.high for point in points])
        outcomes.append([picked[0] >= 0, picked[0] > scenario.tolerance, picked[1] > scenario.tolerance, covered])
    return dict(zip(["selected", "missed", "missed without a bound", "covered"], np.mean(outcomes, axis=0)))
