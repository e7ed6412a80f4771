"""How often a selected model exceeds its tolerance: in simulation, and on samples of ACS income beside oxonfair."""

import numpy as np
import pandas as pd

import fairfront as ff
from benchmarks import datasets, peers
from benchmarks.measures import gap_and_error, show
from benchmarks.simulation import SCENARIOS, miss_rates

TOLERANCES = [("demographic_parity", 0.05), ("demographic_parity", 0.03), ("equalized_odds", 0.04)]


def resample(folder, runs):
    """A population of 200,000 rows gives the true gaps, and each run draws 20,000 validation rows from it."""
    train, _, population = datasets.split(datasets.load(folder, "income-sex"), 0, sizes=(60_000, 0, 200_000))
    base, infer = peers.booster().fit(train.X, train.y), peers.booster().fit(train.X, train.s)
    # The base is scored once, and repaired as a column of scores.
    train, population = (
        part._replace(X=part.X.assign(score=base.predict_proba(part.X)[:, 1])) for part in (train, population)
    )
    inferred = infer.predict_proba(population.X.drop(columns="score"))
    known = np.column_stack([1 - population.X.score, population.X.score, inferred])
    for run in range(runs):
        rows = np.random.default_rng(run).integers(len(population.y), size=20_000)
        sample = datasets.take(population, rows)
        sample = sample._replace(X=sample.X.reset_index(drop=True))
        fronts = {
            constraints: ff.repair(
                "score",
                train.X,
                train.y,
                sensitive_features=train.s,
                validation=sample,
                constraints=constraints,
                random_state=run,
            )
            for constraints in dict(TOLERANCES)
        }
        for constraints, tolerance in TOLERANCES:
            picks = {"oxonfair": peers.oxonfair_pick(known[rows], sample, constraints, tolerance, known)}
            for name, confidence in (("certified", 0.95), ("plain estimate", None)):
                try:
                    point = fronts[constraints].select(tolerance, confidence=confidence)
                    picks[name] = point.predict(population.X)
                except ff.ToleranceNotMet:
                    picks[name] = None
            middle = fronts[constraints][len(fronts[constraints]) // 2]
            covered = (
                middle.audit.gap().low
                <= gap_and_error(middle.predict(population.X), population, constraints)[0]
                <= middle.audit.gap().high
            )
            for name, decisions in picks.items():
                gap, error = (
                    (np.nan, np.nan) if decisions is None else gap_and_error(decisions, population, constraints)
                )
                row = {
                    "criterion": constraints,
                    "tolerance": tolerance,
                    "choice": name,
                    "selected": decisions is not None,
                }
                yield row | {
                    "missed": gap > tolerance,
                    "accuracy": 1 - error,
                    "covered": np.nan if name == "oxonfair" else float(covered),
                }


if __name__ == "__main__":
    parser = datasets.parser(__doc__)
    parser.add_argument("--runs", type=int, default=100)
    arguments = parser.parse_args()
    show(
        "Simulation",
        pd.DataFrame({name: miss_rates(scenario, 10 * arguments.runs) for name, scenario in SCENARIOS.items()}).T,
    )
    runs = pd.DataFrame(resample(arguments.data, arguments.runs))
    show("ACS income, by sex", runs.groupby(["criterion", "tolerance", "choice"], sort=False).mean(), 4)
