"""The Fair-IJ slides' experiment: fronts of a network on Adult and ACS coverage, for every solver and the path."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import fairfront as ff
from benchmarks import datasets, peers, plain_loops
from benchmarks.measures import SHARES, constant_error, envelope, gap, gap_and_error, price, show, stopwatch

SOLVERS = ["cg", "exact", "woodfisher", "recurrence"]
METHODS = {solver: {"method": "fair-ij", "solver": solver} for solver in SOLVERS} | {"path": {}}
UNITS = 16
"""Few enough that the dense solve is quick."""
GAP_SHARES = np.linspace(0.1, 1, 10)


def one_run(folder, name, seed):
    train, validation, test = datasets.encoded(datasets.split(datasets.load(folder, name), seed))
    network = plain_loops.network(train.X.shape[1], UNITS, seed)
    plain_loops.with_penalty(network, plain_loops.tensors(*train), 0, epochs=10, seed=seed)
    base = plain_loops.decisions(network, test.X)
    for constraints in SHARES:
        for method, options in METHODS.items():
            with stopwatch() as watch:
                front = ff.repair(
                    network,
                    train.X,
                    train.y,
                    sensitive_features=train.s,
                    validation=validation,
                    constraints=constraints,
                    **options,
                )
            decisions = [point.predict(test.X) for point in front]
            points = [gap_and_error(d, test, constraints) for d in decisions]
            gaps, errors = envelope([(0, constant_error(test)), *points]).T
            grid = GAP_SHARES * gap(base, test, constraints)
            least = min(point for point, model in zip(points, front) if not model.trivial)
            yield {
                "case": (name, constraints, method),
                "figures": {
                    "price": price(decisions, base, test, constraints),
                    "base gap": grid[-1],
                    "least gap": least[0],
                    "its error": least[1],
                    "seconds": watch.seconds,
                },
                "curve": [grid, np.interp(grid, gaps, errors)],
            }


def odds_against_noise(folder, seed):
    """The fairest point's test gap on Adult, beside the gap that chance alone gives a model as accurate."""
    parts = datasets.split(datasets.load(folder, "adult"), seed)
    encoded = datasets.encoded(parts)
    network = plain_loops.with_penalty(
        plain_loops.network(encoded[0].X.shape[1], 64, seed), plain_loops.tensors(*encoded[0]), 0, epochs=10
    )
    trees = peers.booster().fit(parts[0].X, parts[0].y)
    jobs = {
        "network, path": (network, encoded, "path"),
        "network, fair-ij": (network, encoded, "fair-ij"),
        "trees, path": (trees, parts, "path"),
    }
    for name, (model, (train, validation, test), method) in jobs.items():
        front = ff.repair(model, train.X, train.y, sensitive_features=train.s, validation=validation, method=method)
        decisions = next(point for point in reversed(front) if not point.trivial).predict(test.X)
        random = np.random.default_rng(0)
        rates = np.array([decisions[test.y == label].mean() for label in (0, 1)])[test.y]
        noise = [gap(random.random(len(rates)) < rates, test, "equalized_odds") for _ in range(200)]
        before = next(point for point in front if point.original).predict(test.X)
        results = gap_and_error(decisions, test, "equalized_odds")
        yield {
            "job": name,
            "before": gap(before, test, "equalized_odds"),
            "after": results[0],
            "error after": results[1],
            "noise, mean": np.mean(noise),
            "noise, 95%": np.quantile(noise, 0.95),
        }


if __name__ == "__main__":
    folder = datasets.parser(__doc__).parse_args().data
    runs = pd.DataFrame(
        row for name in ("adult", "coverage") for seed in range(10) for row in one_run(folder, name, seed)
    )
    figures = pd.DataFrame(list(runs.figures), pd.MultiIndex.from_tuples(runs.case))
    show("Means of ten runs", figures.groupby(level=[0, 1, 2], sort=False).mean())
    odds = pd.DataFrame(row for seed in range(5) for row in odds_against_noise(folder, seed))
    show("Equalized odds on Adult, means of five runs", odds.groupby("job").mean())
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    axes = dict(zip(dict.fromkeys(case[:2] for case in runs.case), figure.subplots(2, 2).flat))
    for case, curves in runs.groupby("case", sort=False).curve:
        axes[case[:2]].plot(*np.mean(list(curves), axis=0), marker=".", label=case[2])
        axes[case[:2]].set(title=", ".join(case[:2]).replace("_", " "), xlabel="Test gap", ylabel="Test error")
    figure.axes[0].legend()
    datasets.RESULTS.mkdir(exist_ok=True)
    figure.savefig(datasets.RESULTS / "fair-ij.png", dpi=100)
