"""How often `train` certifies parity from a small sample of ACS income, and how often that certificate misses."""

from functools import partial

import numpy as np
import pandas as pd

import fairfront as ff
from benchmarks import datasets
from benchmarks.measures import gap_and_error, show

CASES = {1_000: 0.1, 2_000: 0.1, 5_000: 0.05, 10_000: 0.05}


def certified(sample, tolerance, **options):
    try:
        return ff.train(sample.X, sample.y, sensitive_features=sample.s, **options).select(tolerance)
    except ff.ToleranceNotMet:
        return None


def cross_validated(sample, tolerance, spare, **options):
    """Not offered by fairfront: every row fits, and out-of-fold figures stand in for the holdout's."""
    front = ff.train(sample.X, sample.y, sensitive_features=sample.s, holdout=spare, **options)
    passing = [p for p in front if p.validation.limits(tolerance)[0].excess(0.05) <= 0 and not p.trivial]
    return min(passing, key=lambda point: point.validation_cost, default=None)


def runs(arguments):
    table = datasets.load(arguments.data, arguments.table)
    source, spare, population = datasets.split(table, 0, arguments.develop, (100_000, 200, 60_000))
    choose = partial(cross_validated, spare=spare) if arguments.cross_validated else certified
    for rows in arguments.rows:
        for run in range(arguments.runs):
            sample = datasets.take(source, np.random.default_rng(run).choice(len(source.y), rows, replace=False))
            point = choose(sample, CASES[rows], constraints=arguments.constraints, random_state=run)
            gap, error = (
                gap_and_error(point.predict(population.X), population, arguments.constraints) if point else [np.nan] * 2
            )
            yield {
                "rows": rows,
                "tolerance": CASES[rows],
                "certified": bool(point),
                "missed": gap > CASES[rows],
                "gap": gap,
                "accuracy": 1 - error,
            }


if __name__ == "__main__":
    parser = datasets.parser(__doc__)
    parser.add_argument("--develop", action="store_true", help="stay off the reported test rows")
    parser.add_argument("--cross-validated", action="store_true", help="try certifying on all rows, with no holdout")
    parser.add_argument("--table", default="income-sex")
    parser.add_argument("--constraints", default="demographic_parity")
    parser.add_argument("--runs", type=int, default=60)
    parser.add_argument("--rows", type=int, nargs="+", default=list(CASES), choices=list(CASES))
    show("Shares of runs", pd.DataFrame(runs(parser.parse_args())).groupby(["rows", "tolerance"]).mean())
