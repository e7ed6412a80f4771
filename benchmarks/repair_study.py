"""The repair path against oxonfair and fairlearn: price of fairness, and seconds from fitted model to front."""

from functools import partial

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
        fronts["oxonfair, reading groups"] = (peers.oxonfair, *task, "true groups")
        points = {}
        if name in CENSUS and seed == 0:
            points["ExponentiatedGradient"] = (peers.exponentiated_gradient, train, constraints)
            points["ThresholdOptimizer"] = (peers.threshold_optimizer, base, validation, constraints)
        for method, (run, *inputs) in (fronts | points).items():
            with stopwatch() as watch:
                models = run(*inputs)
            row = {"case": name, "criterion": constraints, "seed": seed, "method": method, "seconds": watch.seconds}
            decisions = [model(test) for model in models]
            if method in fronts:
                yield row | {"price": price(decisions, base.predict(test.X), test, constraints)}
            else:
                yield row | dict(zip(["gap", "error"], gap_and_error(decisions[0], test, constraints)))


def growth_with_groups(folder):
    train, validation, _ = datasets.split(datasets.load(folder, "income-sex"), 0)
    base, seconds = peers.booster().fit(train.X, train.y), {}
    for groups in (2, 12):
        parts = [
            p._replace(s=p.s if groups == 2 else p.s * 10 + np.digitize(p.X.AGEP, [25, 33, 41, 50, 58]))
            for p in (train, validation)
        ]
        for constraints in SHARES:
            with stopwatch() as watch:
                path(base, *parts, constraints)
            seconds[groups, constraints] = watch.seconds
    return pd.Series(seconds).unstack()


if __name__ == "__main__":
    parser = datasets.parser(__doc__)
    parser.add_argument("--develop", action="store_true", help="stay off the reported test rows")
    arguments = parser.parse_args()
    runs = pd.DataFrame(
        row for name in CENSUS + OTHERS for seed in range(3) for row in one_split(name, seed, arguments)
    )
    datasets.RESULTS.mkdir(exist_ok=True)
    runs.to_csv(datasets.RESULTS / "repair.csv", index=False)
    means = runs.groupby(["case", "criterion", "method"], sort=False).mean()
    prices, seconds = means.price.dropna().unstack(sort=False), means.seconds.unstack(sort=False)
    show("Price of fairness, in points of error", prices, 2)
    show("Seconds", seconds, 2)
    show("Single randomised points", means[["gap", "error"]].dropna())
    blind = prices.loc[CENSUS, ["oxonfair inferred", "oxonfair hybrid"]]
    speedups = [seconds.loc[case, mode] / seconds.loc[case, "path"] for case, mode in blind.idxmin(axis=1).items()]
    census = prices.loc[CENSUS]
    print(f"\nSummed price over the inferred mode's: {census.path.sum() / census['oxonfair inferred'].sum():.2f}")
    print(f"Most above the better mode: {(census.path - blind.min(axis=1)).max():.2f} points")
    print(f"Speed over the better mode, geometric mean: {np.exp(np.log(speedups).mean()):.1f}")
    ratios = (seconds.ExponentiatedGradient / seconds.path).dropna()
    print(
        f"Speed over one ExponentiatedGradient point: {ratios.min():.0f} to {ratios.max():.0f}, "
        f"geometric mean {np.exp(np.log(ratios).mean()):.0f}"
    )
    show("Seconds by number of groups", growth_with_groups(arguments.data), 2)
