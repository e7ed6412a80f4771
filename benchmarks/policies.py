"""Several attributes against their intersections; and precision, strata and a budget against oxonfair's blind modes."""

from functools import partial

import numpy as np
import pandas as pd
from oxonfair import conditional_group_metrics, group_metrics

import fairfront as ff
from benchmarks import datasets, peers
from benchmarks.measures import price_by, show, stopwatch
from fairfront.models.corrections import scores_of

PARITY, BUDGET = "demographic_parity", 0.25


def path(base, train, validation, **options):
    front = ff.repair(base, train.X, train.y, sensitive_features=train.s, validation=validation, **options)

    def decisions(test):
        scores = scores_of([point.predictor.model for point in front], front[0].encode(test.X))
        return [point.predictor.decision.decide(z) for point, z in zip(front, scores)]

    return decisions


def spread(values, groups, rows=slice(None)):
    """The largest group mean less the smallest; NaN if some group has none of the rows."""
    codes, names = pd.factorize(groups)
    with np.errstate(invalid="ignore"):
        return np.ptp(np.bincount(codes[rows], values[rows], len(names)) / np.bincount(codes[rows], None, len(names)))


def attributes(arguments, seed):
    X, y, race = datasets.load(arguments.data, "income-race")
    people = pd.DataFrame({"sex": X.SEX, "race": race, "age": X.AGEP >= 40})
    parts = datasets.split(datasets.Part(X.drop(columns=["SEX", "AGEP"]), y, people), seed, arguments.develop)
    (train, validation, test), each = parts, [ff.Constraint(PARITY, on=name) for name in people]
    base = peers.booster().fit(train.X, train.y)
    runs = {
        "race (4 groups)": each[1],
        "race and sex (6)": each[:2],
        "all three (8)": each,
        "intersections (16)": PARITY,
    }
    for name, constraints in runs.items():
        with stopwatch() as watch:
            found = path(base, train, validation, constraints=constraints)
        worst = partial(lambda s, d: max(spread(d, s[column]) for column in s), test.s)
        cost = price_by(worst, found(test), base.predict(test.X), test) if name in list(runs)[2:] else np.nan
        yield {"repair of": name, "price": cost, "seconds": watch.seconds}


def criteria(arguments, name, seed):
    train, validation, test = datasets.split(datasets.load(arguments.data, name), seed, arguments.develop)
    base = peers.booster().fit(train.X, train.y)
    schooling = [np.digitize(part.X.SCHL, [17, 21]) for part in (train, validation, test)]
    within = [
        p._replace(s=pd.DataFrame({"group": p.s, "schooling": s})) for p, s in zip((train, validation), schooling)
    ]
    cut = np.quantile(base.predict_proba(validation.X)[:, 1], 1 - BUDGET)
    cases = {
        "precision": (
            lambda d: spread(test.y, test.s, d > 0),
            partial(path, base, train, validation, constraints="predictive_parity"),
            {"constraints": "predictive_parity"},
        ),
        "within schooling": (
            lambda d: max(spread(d, test.s, schooling[2] == level) for level in range(3)),
            partial(path, base, *within, constraints=ff.Constraint(PARITY, on="group", within="schooling")),
            {"constraints": conditional_group_metrics.pos_pred_rate.max_diff, "strata": schooling[1]},
        ),
        "budget": (
            lambda d: spread(d, test.s),
            partial(path, base, train, validation, constraints=PARITY, favorable=1, favorable_rate=BUDGET),
            {"constraints": PARITY, "additional_constraints": [(group_metrics.pos_pred_rate, BUDGET, "<")]},
        ),
    }
    for case, (gap_of, ours, theirs) in cases.items():
        before = base.predict_proba(test.X)[:, 1] > (cut if case == "budget" else 0.5)
        for method in ["path", "inferred", "hybrid"][: 2 + (len(set(train.s)) == 2 and arguments.hybrid)]:
            with stopwatch() as watch:
                found = ours() if method == "path" else peers.oxonfair(base, train, validation, mode=method, **theirs)
            decisions = found(test) if method == "path" else [model(test) for model in found]
            yield {
                "data": name,
                "case": case,
                "method": method if method == "path" else f"oxonfair {method}",
                "base gap": gap_of(before.astype(float)),
                "price": price_by(gap_of, decisions, before, test),
                "seconds": watch.seconds,
                "volume off by": max(abs(d.mean() - BUDGET) for d in decisions) if case == "budget" else np.nan,
            }


if __name__ == "__main__":
    parser = datasets.parser(__doc__)
    parser.add_argument("--develop", action="store_true", help="stay off the reported test rows")
    parser.add_argument("--hybrid", action="store_true", help="run oxonfair's slow blind mode too, for two groups")
    parser.add_argument("--splits", type=int, default=3)
    arguments = parser.parse_args()
    seeds = range(arguments.splits)
    runs = pd.DataFrame(row for seed in seeds for row in attributes(arguments, seed))
    show("Sex, race and age, read at the worst attribute's gap", runs.groupby("repair of", sort=False).mean(), 2)
    runs = pd.DataFrame(
        r for name in ("income-sex", "income-race") for seed in seeds for r in criteria(arguments, name, seed)
    )
    summary = {"base gap": "mean", "price": "mean", "seconds": "mean", "volume off by": "max"}
    show("Beside oxonfair", runs.groupby(["data", "case", "method"], sort=False).agg(summary))
