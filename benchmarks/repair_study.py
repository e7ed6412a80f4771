"""The repair path against oxonfair and fairlearn: price of fairness, and seconds from fitted model to front."""

import time
import timeit
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from benchmarks import datasets, peers
from benchmarks.measures import SHARES, gap_and_error, price, show, stopwatch
from fairfront import repair
from fairfront.models.corrections import scores_of

CENSUS, OTHERS = ["coverage", "income-sex", "income-race"], ["adult", "bank", "diabetes"]


def path(base, train, validation, constraints):
    front = repair(base, train.X, train.y, sensitive_features=train.s, validation=validation, constraints=constraints)
    scored = {}

    def decisions(part, place):
        """All points are scored at once. The tests check that this gives the exported boosters' decisions."""
        if id(part) not in scored:
            scored[id(part)] = (
                scores_of([point.predictor.model for point in front], front[0].encode(part.X))[..., 0] > 0
            )
        return scored[id(part)][place]

    return [partial(decisions, place=place) for place in range(len(front))]


def one_split(name, seed, arguments):
    train, validation, test = datasets.split(datasets.load(arguments.data, name), seed, arguments.develop)
    base = peers.booster().fit(train.X, train.y)
    for constraints in SHARES:
        task = base, train, validation, constraints
        fronts = {"path": (path, *task), "oxonfair inferred": (peers.oxonfair, *task, "inferred")}
        if len(set(train.s)) == 2:
            fronts["oxonfair hybrid"] = (peers.oxonfair, *task, "hybrid")
        points = {}
        if arguments.others:
            fronts["oxonfair, reading groups"] = (peers.oxonfair, *task, "true groups")
        if arguments.others and name in CENSUS and seed == 0:
            points["ExponentiatedGradient"] = (peers.exponentiated_gradient, train, constraints)
            points["ThresholdOptimizer"] = (peers.threshold_optimizer, base, validation, constraints)
        for method, (run, *inputs) in ({"path": fronts["path"]} if arguments.alone else fronts | points).items():
            with stopwatch() as watch:
                models = run(*inputs)
            row = {"case": name, "criterion": constraints, "seed": seed, "method": method, "seconds": watch.seconds}
            decisions = [model(test) for model in models]
            if method in fronts:
                yield row | {"price": price(decisions, base.predict(test.X), test, constraints)}
            else:
                yield row | dict(zip(["gap", "error"], gap_and_error(decisions[0], test, constraints)))


def growth_with_groups():
    """On simulated rows: the repair's seconds, and the fairest model's prediction time over the original's."""
    for groups in (2, 12, 100):
        random = np.random.default_rng(0)
        s = random.integers(groups, size=90_000)
        X = random.normal(size=(len(s), 10)) + 0.6 * random.normal(size=(groups, 10))[s]
        whole = datasets.Part(X, (X[:, 0] + X[:, 1] + random.logistic(size=len(s)) > 0.5) * 1, s.astype(str))
        train, validation = datasets.take(whole, slice(60_000)), datasets.take(whole, slice(60_000, None))
        base = peers.booster().fit(train.X, train.y)
        for constraints in SHARES:
            rows = {"sensitive_features": train.s, "validation": validation}
            with stopwatch() as watch:
                front = repair(base, train.X, train.y, **rows, constraints=constraints)
            before, after = (
                min(timeit.repeat(partial(model.predict, validation.X), timer=time.process_time, number=1, repeat=3))
                for model in (base, front[-1].model)
            )
            row = {"groups": groups, "criterion": constraints, "seconds": watch.seconds, "slower": after / before}
            yield row | {"gap before": front[0].change.before.gap().value, "after": front[-1].audit.gap().value}


def summarise(runs):
    by_split = runs.dropna(subset="price").pivot(index=["case", "criterion", "seed"], columns="method")
    prices, seconds = (by_split[name].groupby(["case", "criterion"]).mean() for name in ("price", "seconds"))
    show("Price of fairness, in points of error", prices, 2)
    show("Seconds", seconds, 2)
    print(f"\nThe path's summed price: {prices.path.sum():.3f}")
    if modes := [mode for mode in ("oxonfair inferred", "oxonfair hybrid") if mode in prices]:
        rows = {}
        for case, mode in prices[modes].idxmin(axis=1).items():
            above = (by_split.price.path - by_split.price[mode]).loc[case]
            faster = seconds.loc[case, mode] / seconds.loc[case, "path"]
            rows[case] = {"price above": above.mean(), "standard error": above.sem(), "times as fast": faster}
        show("Against the better blind mode", table := pd.DataFrame(rows).T, 2)
        print(f"Times as fast, geometric mean: {np.exp(np.log(table['times as fast']).mean()):.1f}")
    if "gap" in runs:
        points = runs.dropna(subset="gap").set_index(["case", "criterion", "method"])
        show("Single randomised points", points[["gap", "error", "seconds"]])


if __name__ == "__main__":
    parser = datasets.parser(__doc__)
    parser.add_argument("--cases", nargs="+", default=CENSUS, choices=CENSUS + OTHERS)
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="run no peer")
    parser.add_argument("--others", action="store_true", help="add fairlearn, and oxonfair with the true groups")
    parser.add_argument("--groups", action="store_true", help="instead, measure growth with the number of groups")
    parser.add_argument("--develop", action="store_true", help="stay off the reported test rows")
    arguments = parser.parse_args()
    if arguments.groups:
        show("By number of groups", pd.DataFrame(growth_with_groups()).set_index(["groups", "criterion"]), 2)
    else:
        splits = product(arguments.cases, range(arguments.splits))
        summarise(pd.DataFrame(row for name, seed in splits for row in one_split(name, seed, arguments)))
