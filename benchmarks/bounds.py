"""How often a verdict is wrongly "met", for each kind of rate, form of group, design and size of the smaller group.

Each case has a finite population, whose true gap or ratio is therefore known. The tolerance is a thousandth stricter
than that, so every "met" is a miss. The smaller group has the higher rate and the heavier tail, which its few rows are
likely to lack. The larger group has 2,000 rows.
"""

import argparse
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp, norm, t

import fairfront as ff
from benchmarks.measures import show

POPULATION, LARGER, CLUSTER = 100_000, 2_000, 5
SIZES = (5, 40, 400, 2_000)
FORMS = ("labels", "memberships", "probabilities")
DESIGNS = ("plain", "weights", "clusters", "shared clusters")
SITES = 40
"""In the design with shared clusters, each group's rows are spread over this many, as over hospitals."""


class Kind(NamedTuple):
    criterion: str
    outcome: Callable
    """From a standard normal draw and whether each row is in the smaller group, its decision, prediction or error."""
    is_ratio: bool = False


def decision(larger, smaller):
    return lambda z, is_smaller: (norm.sf(z) < np.where(is_smaller, smaller, larger)) * 1.0


def scaled(distribution, factor):
    return lambda z, is_smaller: distribution(z) * np.where(is_smaller, factor, 1.0)


def claims(z):
    """95% are zero, and the rest are log-normal."""
    return np.where(norm.sf(z) < 0.05, np.exp(1.5 * norm.isf((norm.sf(z) / 0.05).clip(max=1))), 0.0)


def student(z):
    return t.isf(norm.sf(z) / 2, 3)


KINDS = {
    "selection rate": Kind("demographic_parity", decision(0.3, 0.5)),
    "rare selection": Kind("demographic_parity", decision(0.01, 0.06)),
    "ratio": Kind("demographic_parity", decision(0.3, 0.5), is_ratio=True),
    "true-positive rate": Kind("true_positive_rate_parity", decision(0.5, 0.8)),
    "every cut-off": Kind("score_parity", lambda z, is_smaller: z + 0.5 * is_smaller),
    "mean, normal": Kind("mean_parity", lambda z, is_smaller: z + 0.5 * is_smaller),
    "mean, two prices": Kind("mean_parity", decision(0.02, 0.15)),
    "mean, log-normal": Kind("mean_parity", scaled(lambda z: np.exp(2 * z), 3.0)),
    "mean, claims": Kind("mean_parity", scaled(claims, 3.0)),
    "squared error, normal": Kind("error_parity", scaled(lambda z: norm.isf(norm.sf(z) / 2), 1.4)),
    "squared error, t(3)": Kind("error_parity", scaled(student, 1.4)),
    "squared error, log-normal": Kind("error_parity", scaled(np.exp, 1.4)),
}


class Pool:
    """The rows that one group is drawn from, as units of `CLUSTER` rows."""

    def __init__(self, kind, form, design, of_smaller, random):
        shape = (POPULATION // CLUSTER, CLUSTER)
        z = random.normal(size=shape)
        if design == "clusters":
            z = (z + random.normal(size=(shape[0], 1))) / np.sqrt(2)
        self.site = np.arange(shape[0]) % (10 * SITES)
        if design == "shared clusters":  # a site that favours one group disfavours the other
            leaning = norm.ppf((self.site[:, None] + 0.5) / (10 * SITES))
            z = 0.92 * z + 0.4 * leaning * (1 if of_smaller else -1)
        self.chance = np.full(shape, float(of_smaller))
        if form == "probabilities" and of_smaller:
            self.chance = random.choice([0.6, 1.0], shape)
        self.is_smaller = random.random(shape) < self.chance
        self.outcome = kind.outcome(z, self.is_smaller)
        self.label = random.random(shape) < 0.6

    def draw(self, rows, sites, random):
        """The units of about this many rows, and their clusters."""
        units = rows // CLUSTER
        if sites is None:
            return random.integers(len(self.outcome), size=units), np.arange(units)
        cluster = random.permutation(SITES)[np.arange(units) % SITES]
        return sites[cluster] + 10 * SITES * random.integers(len(self.outcome) // (10 * SITES), size=units), cluster


def true_figure(kind, pools, size):
    larger, smaller = pools[0].outcome.ravel(), pools[1].outcome[pools[1].is_smaller]
    if kind.is_ratio:
        return larger.mean() / smaller.mean()
    if kind.criterion == "score_parity":
        return ks_2samp(larger, smaller).statistic
    if kind.criterion == "error_parity":
        return np.mean(smaller**2) - np.mean(larger**2)
    if kind.criterion == "true_positive_rate_parity":
        return smaller[pools[1].label[pools[1].is_smaller]].mean() - larger[pools[0].label.ravel()].mean()
    if kind.criterion == "mean_parity":
        every_row = np.concatenate([pool.outcome.ravel() for pool in pools])
        shares = np.repeat([LARGER, size], POPULATION)
        return (smaller.mean() - larger.mean()) / np.sqrt(np.cov(every_row, aweights=shares, bias=True))
    return smaller.mean() - larger.mean()


def one_audit(kind, form, design, size, pools, constraint, random):
    sites = random.integers(10 * SITES, size=SITES) if design == "shared clusters" else None
    drawn = [pool.draw(rows, sites, random) for pool, rows in zip(pools, (LARGER, size))]
    outcome, label, chance = (
        np.concatenate([getattr(pool, name)[units].ravel() for pool, (units, _) in zip(pools, drawn)])
        for name in ("outcome", "label", "chance")
    )
    groups = chance.astype(int)
    if form == "memberships":  # a third group overlaps both, and lies between them
        groups = ff.Memberships({"larger": chance == 0, "smaller": chance == 1, "odd": np.arange(len(chance)) % 2})
    elif form == "probabilities":
        groups = ff.Probabilities({"larger": 1 - chance, "smaller": chance})
    options = {"sensitive_features": groups, "constraints": constraint}
    if design == "weights":
        options["sample_weight"] = random.lognormal(0, 1, len(outcome))
    elif design != "plain":
        apart = 0 if design == "shared clusters" else LARGER
        options["clusters"] = np.concatenate([drawn[0][1], drawn[1][1] + apart]).repeat(CLUSTER)
    if kind.criterion == "error_parity":
        prediction = random.normal(size=len(outcome))
        return ff.audit(prediction + outcome, prediction, task="regression", **options)
    if kind.criterion in ("score_parity", "mean_parity"):
        return ff.audit(y_pred=outcome, task="regression", **options)
    return ff.audit(label * 1, outcome, favorable=1, **options)


def miss_rates(runs, kinds=KINDS, forms=FORMS, designs=DESIGNS, sizes=SIZES):
    """One row for each case, with the share of runs whose verdict was "met"."""
    random, found = np.random.default_rng(0), []
    for name, form, design in product(kinds, forms, designs):
        kind = KINDS[name]
        pools = [Pool(kind, form, design, of_smaller, random) for of_smaller in (False, True)]
        for size in sizes:
            truth = true_figure(kind, pools, size)
            tolerance = {"min_ratio": 1.001 * truth} if kind.is_ratio else {"max_gap": 0.999 * truth}
            constraint = ff.Constraint(kind.criterion, **tolerance)
            met = [one_audit(kind, form, design, size, pools, constraint, random).passed for _ in range(runs)]
            found.append({"kind": name, "form": form, "design": design, "rows": size, "missed": np.mean(met)})
    return pd.DataFrame(found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="for each of the 576 cases")
    cases = miss_rates(parser.parse_args().runs)
    for column in ("form", "design", "rows"):
        show(f"Share missed, by {column}", cases.pivot_table("missed", "kind", column, sort=False))
    show("The cases that missed most", cases.nlargest(10, "missed").set_index("kind"))
