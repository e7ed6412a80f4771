"""Certificates and intervals when rows are not independent draws of equal weight.

Features are normal within each kind of person and the models are linear, so true gaps are known exactly.
"""

import argparse
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, ndtri
from sklearn.linear_model import LogisticRegression

import fairfront as ff

PARITY = "demographic_parity"
MEANS = np.array([[0.0, 0.0, 0.0], [0.8, 0.0, 1.5], [-3.0, -1.0, 0.0]])
"""Of the first group, of the second, and of the rare heavy members of the first."""
HEAVY_SHARE, HEAVY_WEIGHT = 0.0015, 200.0
TOLERANCES = (0.1, 0.2, 0.3)


def persons(random, count, heavy=0.0):
    kind = random.choice(3, count, p=[0.5 - heavy, 0.5, heavy])
    return kind, random.normal(size=(count, 3))


def rows_of(random, kind, noise):
    X = MEANS[kind] + noise
    return ff.Rows(X, (random.random(len(X)) < expit(1.5 * X[:, 0] + X[:, 1] - 0.7)) * 1, kind % 2)


def clustered(random, count):
    """A person has 1 to 19 rows, whose features are 90% the person's own."""
    kind, own = persons(random, count)
    person = np.repeat(np.arange(count), random.integers(1, 20, count))
    noise = np.sqrt(0.9) * own[person] + np.sqrt(0.1) * random.normal(size=(len(person), 3))
    return rows_of(random, kind[person], noise)._replace(clusters=person + random.integers(2**60))


def oversampled(random, count):
    """Each row twice, and the positives of the first group ten times."""
    X, y, group = rows_of(random, *persons(random, count))[:3]
    source = np.repeat(np.arange(count), np.where((y == 1) & (group == 0), 10, 2))
    return ff.Rows(X[source], y[source], group[source])


def weighted(random, count):
    kind, noise = persons(random, count, HEAVY_SHARE)
    return rows_of(random, kind, noise)._replace(sample_weight=np.where(kind == 2, HEAVY_WEIGHT, 1.0))


SAMPLES = {"clusters": clustered, "copies": oversampled, "rare heavy weights": weighted}


def true_gap(model, heavy):
    rates = ndtr((MEANS @ model.coef_[0] + model.intercept_[0]) / np.linalg.norm(model.coef_))
    return abs(np.average(rates[::2], weights=[0.5 - heavy, heavy * HEAVY_WEIGHT]) - rates[1])


def miss_rates(name, runs):
    """For each tolerance, the shares of runs in which a model was certified, and was truly over it.

    The naive choice takes the holdout for independent rows that show all there is to know of the weights.
    """
    random, draw = np.random.default_rng(0), SAMPLES[name]
    heavy = HEAVY_SHARE * (draw is weighted)
    training, validation = (draw(random, 6_000 if heavy else 400) for _ in range(2))
    model = LogisticRegression().fit(training.X, training.y, training.sample_weight)
    gaps = np.full((2, runs, len(TOLERANCES)), np.nan)
    for run in range(runs):
        holdout = draw(random, 1_000 if heavy else 400)
        rows = {**training._asdict(), "validation": validation, "holdout": holdout}
        front = ff.repair(
            model, **rows, constraints=PARITY, assume="repeats_are_copies" if draw is oversampled else None
        )
        for way, points in enumerate([[_certified(front, most) for most in TOLERANCES], _naive(front, holdout)]):
            gaps[way, run] = [np.nan if point is None else true_gap(point.model, heavy) for point in points]
    certified, missed = (gaps[0] >= 0).mean(axis=0), (gaps > TOLERANCES).mean(axis=1)
    return pd.DataFrame({"certified": certified, "missed": missed[0], "missed if naive": missed[1]}, TOLERANCES)


def _certified(front, tolerance):
    try:
        return front.select(max_gap=tolerance)
    except ff.ToleranceNotMet:
        return None


def _naive(front, holdout):
    """For each tolerance, the last point that passes, from the fair end."""
    options = {"sensitive_features": holdout.sensitive_features, "sample_weight": holdout.sample_weight}
    leans = [point.validation.by_group.selection_rate.diff().iloc[1] for point in front]
    points = [p for p, lean in zip(front, leans) if not p.trivial and lean * leans[0] >= 0][::-1]  # none past parity
    bounds = [ff.audit(y_pred=point.predict(holdout.X), confidence=0.9, **options).gap().high for point in points]
    return [[None, *points][passed] for passed in np.searchsorted(np.maximum.accumulate(bounds), TOLERANCES)]


class Design(NamedTuple):
    clusters: int
    size: int
    correlation: float
    """Of the normal draws behind two decisions of one cluster. If negative, a cluster favours one group."""
    spanning: bool = False
    """A cluster has rows of both groups, as a hospital does."""
    rates: tuple[float, float] = (0.3, 0.5)


DESIGNS = {
    "persons": Design(400, 8, 0.6),
    "persons, barely alike": Design(400, 8, 0.02),
    "40 persons": Design(40, 50, 0.3),
    "rare decisions": Design(400, 8, 0.9, rates=(0.005, 0.06)),
    "sites with both groups": Design(80, 100, 0.4, spanning=True),
    "matched pairs": Design(600, 2, 0.97, spanning=True, rates=(0.3, 0.32)),
    "sites that favour a group": Design(80, 100, -0.4, spanning=True),
}


def coverage(design, runs):
    """How often the gap's interval holds the truth, and its width over that of the cluster-robust (CR1) one."""
    random, rates, outcomes = np.random.default_rng(0), np.array(design.rates), []
    for _ in range(runs):
        cluster = np.repeat(np.arange(design.clusters), random.integers(1, 2 * design.size, design.clusters))
        group = random.integers(2, size=len(cluster)) if design.spanning else cluster % 2
        shared = random.normal(size=design.clusters)[cluster] * np.where(group, np.sign(design.correlation), 1)
        share = abs(design.correlation)
        decided = np.sqrt(share) * shared + np.sqrt(1 - share) * random.normal(size=len(group)) < ndtri(rates[group])
        gap, naive = (ff.audit(y_pred=decided, sensitive_features=group, clusters=c).gap() for c in (cluster, None))
        covered = [estimate.low <= np.ptp(rates) <= estimate.high for estimate in (gap, naive)]
        outcomes.append([*covered, (gap.high - gap.value) / (ndtri(0.975) * robust_error(decided, group, cluster))])
    return dict(zip(["covered", "covered without clusters", "margin over CR1"], np.mean(outcomes, axis=0)))


def robust_error(decided, group, cluster):
    """The sandwich standard error of the slope in a regression of the decision on the group."""
    design = np.column_stack([np.ones(len(group)), group])
    bread = np.linalg.inv(design.T @ design)
    residuals = decided - design @ bread @ (design.T @ decided)
    scores = np.column_stack([np.bincount(cluster, column * residuals) for column in design.T])
    return np.sqrt((bread @ scores.T @ scores @ bread)[1, 1] * len(scores) / (len(scores) - 1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    runs = parser.parse_args().runs
    print(pd.DataFrame({name: coverage(design, 3 * runs) for name, design in DESIGNS.items()}).T.round(3).to_string())
    for name in SAMPLES:
        print(f"\n{name}\n{miss_rates(name, runs).round(3).to_string()}", flush=True)
