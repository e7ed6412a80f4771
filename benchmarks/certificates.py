"""How often a certificate misses, for each criterion, task and kind of policy.

A population of 400,000 rows gives six models' true gaps. Each tolerance is set just under the fourth model's, and the
less fair a model is the more accurate, which is the hardest case for a guarantee. Each run draws its validation and
holdout rows from the population.
"""

import argparse
from dataclasses import replace
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import fairfront as ff
from benchmarks.measures import show
from fairfront.auditing.limit import Tolerance
from fairfront.core.attributes import Attributes
from fairfront.core.costs import Costs
from fairfront.core.decision import Argmax, Identity, Threshold
from fairfront.core.grouping import Grouping
from fairfront.core.joint_groups import JointGroups
from fairfront.core.policy import read_policy
from fairfront.core.target import Binary, Classes, Number
from fairfront.data.rows import CodedRows
from fairfront.front.evidence import Evidence
from fairfront.front.scoring import Validated
from fairfront.front.selection import choose

PARITY, POPULATION, LEANS = "demographic_parity", 400_000, np.array([0.0, 0.35, 0.6, 0.8, 0.85, 1.0])


class Case(NamedTuple):
    constraints: list
    true_gaps: object
    """From a model's outcomes to each constraint's gap, or ratio."""
    task: str = "binary"
    uncertain: bool = False


def cases(people, labels):
    sex, race, job = (people[name].to_numpy() for name in ("sex", "race", "job"))

    def means(values, groups, rows=slice(None)):
        return np.bincount(groups[rows], values[rows]) / np.bincount(groups[rows])

    def gap(*arguments):
        return np.ptp(means(*arguments))

    def worst_cut(values):
        return [max(gap(values > cut, sex) for cut in np.percentile(values, np.arange(0.25, 100, 0.25)))]

    def by_sex(criterion, **options):
        return [ff.Constraint(criterion, on="sex", **options)]

    y, amount, _ = labels.values()
    return {
        "two attributes": Case(
            [*by_sex(PARITY), ff.Constraint(PARITY, on="race")],
            lambda d: [gap(d, sex), gap(d, race)],
        ),
        "ratio to a reference": Case(
            [ff.Constraint(PARITY, on="race", reference=2, min_ratio=1)],
            lambda d: [means(d, race)[:2].min() / means(d, race)[2]],
        ),
        "within strata": Case(by_sex(PARITY, within="job"), lambda d: [max(gap(d, sex, job == k) for k in (0, 1))]),
        "precision": Case(by_sex("predictive_parity"), lambda d: [gap(y, sex, d > 0)], "contrary"),
        "error rate": Case(by_sex("error_parity"), lambda d: [gap(d != y, sex)], "contrary"),
        "probabilities": Case([ff.Constraint(PARITY)], lambda d: [gap(d, sex)], uncertain=True),
        "every cut-off": Case(by_sex("score_parity"), worst_cut, "score"),
        "three classes": Case(by_sex(PARITY), lambda d: [max(gap(d == k, sex) for k in range(3))], "classes"),
        "regression, every cut-off": Case(by_sex("score_parity"), worst_cut, "number"),
        "regression, skewed mean": Case(by_sex("mean_parity"), lambda v: [gap(v, sex) / v.std()], "log number"),
        "regression, squared error": Case(by_sex("error_parity"), lambda v: [gap((v - amount) ** 2, sex)], "errors"),
    }


def population():
    random = np.random.default_rng(0)
    chance = random.beta(0.5, 0.5, POPULATION)
    people = pd.DataFrame(
        {
            "sex": (random.random(POPULATION) < chance).astype(int),
            "race": random.choice(3, POPULATION, p=[0.2, 0.3, 0.5]),
            "job": random.integers(2, size=POPULATION),
        }
    )
    merit, lean = random.normal(size=POPULATION), 0.5 * (people.sex - 0.5 + 0.5 * (people.race - 1)).to_numpy()
    amount = merit + 2 * lean + random.normal(size=POPULATION)
    labels = {"y": (amount > 0).astype(np.int8), "amount": amount, "grade": np.digitize(amount, [-0.7, 0.7])}
    return people, chance, labels, merit, lean


def task_of(name, labels, merit, lean, sex):
    """The target, decision, costs and labels, and each model's scores."""
    y, amount, grade = labels.values()
    scores = (merit + LEANS[:, None] * lean)[..., None]
    if name in ("contrary", "errors"):  # better and better for one sex alone
        scores = (merit + 2 * lean + LEANS[:, None] * 0.6 * sex * (amount - merit - 2 * lean))[..., None]
    if name == "classes":
        return Classes([0, 1, 2]), Argmax(), Costs(), grade.astype(np.int8), scores * [-1, 0, 1] + [0, 0.6, 0]
    if name == "log number":
        return Number(True), Identity(True), Costs("squared_error"), np.exp(amount - 0.5), scores
    if name in ("number", "errors"):
        return Number(), Identity(), Costs("squared_error"), amount, scores
    return Binary([0, 1]), Threshold(), Costs("log_loss" if name == "score" else "accuracy"), y, scores


def miss_rates(runs, rows=4_000, only=None):
    people, chance, labels, merit, lean = population()
    for name, case in cases(people, labels).items():
        if only and name not in only:
            continue
        target, decision, costs, y, scores = task_of(case.task, labels, merit, lean, people.sex.to_numpy())
        truth = np.array(
            [case.true_gaps(expit(z[:, 0]) if case.task == "score" else decision.decide(z)) for z in scores]
        )
        policy = [
            replace(c, min_ratio=1.001 * figure) if c.min_ratio else replace(c, max_gap=0.999 * figure)
            for c, figure in zip(case.constraints, [truth[3, 0], *truth[-1, 1:]])
        ]
        unfair = [any(t < c.min_ratio if c.min_ratio else t > c.max_gap for c, t in zip(policy, row)) for row in truth]
        given = ff.Probabilities(pd.DataFrame({0: 1 - chance, 1: chance})) if case.uncertain else people
        ones, every_row = np.ones(POPULATION), np.arange(POPULATION)
        favorable = 1 if case.task == "binary" else None
        comparisons, groups, *_ = read_policy(policy, Attributes.read(given), Grouping(), ones, favorable=favorable)
        everyone = CodedRows(every_row, y, JointGroups.of(groups), ones, every_row, target)
        predictor = SimpleNamespace(target=target, decision=decision)
        random, outcomes = np.random.default_rng(1), []
        for _ in range(runs):
            validation, holdout = (everyone.take(random.integers(POPULATION, size=rows)) for _ in range(2))
            points = []
            for z in scores:
                validated = Validated.on(validation, z[validation.X], predictor, comparisons, costs)
                audit = validated.on_holdout(holdout, z[holdout.X], comparisons)
                points.append(Evidence(None, None, costs, validated.measurement, audit, None))
            picks = [choose(points, Tolerance(confidence=confidence)).chosen for confidence in (0.95, None)]
            outcomes.append([picks[0] is not None, *(pick is not None and unfair[pick] for pick in picks)])
        yield name, dict(zip(["selected", "missed", "missed without a bound"], np.mean(outcomes, axis=0)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    show("Shares of runs", pd.DataFrame(dict(miss_rates(parser.parse_args().runs))).T)
