"""The CPT paper's study over four seeds: Figures 1 to 4 and Tables 2 and 3, with cpt+ added."""

import argparse
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import log_loss

import fairfront as ff
from benchmarks import datasets, plain_loops
from benchmarks.measures import constant_error, gap_and_error, show
from fairfront.data.text import DEFAULT_ENCODER, Embedder
from fairfront.methods.steered.rules.cpt import CPT, REFERENCES

ODDS = "equalized_odds"
METHODS = {name: {"method": name} for name in ("linear", "mgda", "pmtl", "epo")} | {
    "cpt, no pruning": {"method": "cpt", "pruning": False},
    "cpt, no averaging": {"method": "cpt", "averaging": False},
    "cpt": {"method": "cpt"},
    "cpt+": {"method": "cpt+"},
}
COMMON = {"optimizer": "sgd", "learning_rate": 0.02, "decay": 0.9, "epochs": 40, "batch_size": 128}
SETTINGS = {"paper's scale": {"fairness_scale": 1}, "defaults": {}, "common schedule": COMMON}


def jigsaw(path):
    """The comments that mention one of the paper's four races. Labels and identities are shares of raters."""
    races = ["white", "black", "latino", "asian"]
    table = pd.read_csv(path, usecols=lambda name: name in {"comment_text", "target", "toxicity", *races})
    table = table[(table[races] >= 0.5).any(axis=1)]
    label = table["target" if "target" in table else "toxicity"]
    return datasets.Part(
        table.comment_text.fillna("").to_numpy(), (label >= 0.5).to_numpy(int), table[races].to_numpy()
    )


def front_of(train, validation, seed, **options):
    def groups(part):
        return ff.Memberships(part.s) if np.ndim(part.s) == 2 else part.s

    head = plain_loops.network(train.X.shape[1], train.X.shape[1], seed)
    rows = {"sensitive_features": groups(train), "validation": validation._replace(s=groups(validation))}
    front = ff.train(train.X, train.y, **rows, model=head, random_state=seed, **options)
    return sorted(front, key=lambda point: -point.ray.wanted)


def losses_on(point, test):
    p = point.predict_proba(test.X)[:, 1]
    masks = list(test.s.T >= 0.5) if np.ndim(test.s) == 2 else [test.s == group for group in np.unique(test.s)]
    return sum(abs(p[mask & (test.y == y)].mean() - p[test.y == y].mean()) for mask in masks for y in (0, 1)), log_loss(
        test.y, p
    )


def one_seed(data, seed):
    train, validation, test = datasets.split(data, seed)
    (plain,) = front_of(train, validation, seed, method="linear", references=[(1e9, 1)], fairness_scale=1)
    corner = gap_and_error(plain.predict(test.X), test, ODDS)[0], constant_error(test)
    for setting, shared in SETTINGS.items():
        for method, options in METHODS.items():
            for point in front_of(train, validation, seed, **options, **shared):
                ray = point.ray
                row = {"setting": setting, "method": method, "seed": seed, "reference": ray.reference, "corner": corner}
                row |= {
                    "fairness": ray.fairness_loss,
                    "accuracy": ray.accuracy_loss,
                    "miss": abs(ray.miss) if ray.reachable else np.nan,
                }
                row |= dict(zip(["gap", "error"], gap_and_error(point.predict(test.X), test, ODDS)))
                row |= dict(zip(["test fairness", "test accuracy"], losses_on(point, test)))
                yield row | {"kl": point.history.groupby("epoch").kl.mean().to_numpy()}


def memory_sweep(data, seeds):
    """Figure 3: the ray (1, 1) under three moving-average weights for the fairness gradient."""
    for beta in (0.80, 0.85, 0.88):
        with mock.patch.object(CPT, "memory", return_value=(beta, 0.8, 0.8)):
            parts = [(*datasets.split(data, seed)[:2], seed) for seed in seeds]
            rays = [front_of(*part, method="cpt", references=[(1, 1)], fairness_scale=1)[0].ray for part in parts]
        yield beta, np.mean([(ray.accuracy_loss, ray.fairness_loss) for ray in rays], axis=0)


def linear_collapse(data):
    """The test accuracy of linear weights, at the paper's scale. Both of Adam's schedules take 144 steps."""
    train, validation, test = datasets.split(data, 0)
    adam = {"optimizer": "adam", "learning_rate": 1e-3, "decay": 1.0}
    schedules = {"paper's": {}, "Adam": adam | {"epochs": 6}, "full batch": adam | {"epochs": 144, "batch_size": 3072}}
    rays = [(1e9, 1), (8, 1), (4, 1), (2, 1), (1, 3)]
    for name, schedule in schedules.items():
        front = front_of(train, validation, 0, method="linear", fairness_scale=1, references=rays, **schedule)
        yield {"schedule": name} | {own.ray.reference: np.mean(own.predict(test.X) == test.y) for own in front}


def landing_on_tables(folder):
    for name in ("adult", "income-sex", "income-race", "coverage"):
        train, validation, _ = datasets.split(datasets.load(folder, name), 0)
        for constraints in (ODDS, "demographic_parity"):
            front = ff.train(
                train.X,
                train.y,
                sensitive_features=train.s,
                validation=validation,
                constraints=constraints,
                method="cpt+",
            )
            misses = [abs(point.ray.miss) for point in front if point.ray.reachable]
            yield {"table": name, "criterion": constraints, "reachable": len(misses), "worst miss": max(misses)}


def summary(run):
    return pd.Series(
        {
            "hypervolume in losses": ff.hypervolume(run[["test fairness", "test accuracy"]], (2, 1)),
            "hypervolume in decisions": ff.hypervolume(run[["gap", "error"]], run.corner.iloc[0]),
            "mean miss": run.miss.mean(),
            "worst miss": run.miss.max(),
        }
    )


def draw(paper, sweep):
    def panels(name, columns, finish):
        figure = Figure(figsize=(12, 6), layout="constrained")
        for ax, (method, runs) in zip(
            figure.subplots(2, 4, sharex=True, sharey=True).flat, paper.groupby("method", sort=False)
        ):
            points = runs.groupby("reference", sort=False)[columns].mean().to_numpy()
            finish(ax, points)
            ax.scatter(*points.T, c=[f"C{k}" for k in range(6)], zorder=3)
            ax.set_title(method)
        figure.supxlabel("Accuracy loss")
        figure.supylabel("Fairness loss")
        figure.savefig(datasets.RESULTS / name, dpi=80)

    def rays(ax, _):
        for place, (fairness, accuracy) in enumerate(REFERENCES):
            ax.axline((0, 0), (accuracy, fairness), color=f"C{place}", linewidth=0.8)
        ax.set(xlim=(0, 0.8), ylim=(0, 1.1))

    def dominated(ax, points):
        for x, y in points:
            ax.fill_between([x, 1], y, 2, color="#dce6f0")
        ax.set(xlim=(0.4, 1), ylim=(0, 2))

    panels("cpt-figure-1.png", ["accuracy", "fairness"], rays)
    panels("cpt-figure-2.png", ["test accuracy", "test fairness"], dominated)
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    for beta, point in sweep.items():
        left.scatter(*point, label=f"fairness memory {beta}")
    left.axline((0.6, 0.6), slope=1, color="grey", label="ray (1, 1)")
    left.set(title="Figure 3", xlabel="Accuracy loss", ylabel="Fairness loss")
    for method in ("cpt", "cpt+"):
        curves = paper[(paper.method == method) & (paper.reference == (1, 2))].kl
        right.semilogy(np.arange(len(curves.iloc[0])) + 1, np.mean(list(curves), axis=0), label=method)
    right.set(title="Figure 4, ray (1, 2)", xlabel="Epoch", ylabel="KL that the rule sees")
    left.legend(), right.legend()
    figure.savefig(datasets.RESULTS / "cpt-figures-3-4.png", dpi=80)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--data", type=Path, help="the folder that holds HateXplain and the tables")
    source.add_argument("--jigsaw", type=Path, help="Jigsaw's train.csv or civil_comments.csv")
    parser.add_argument("--seeds", type=int, default=4)
    arguments = parser.parse_args()
    data = jigsaw(arguments.jigsaw) if arguments.jigsaw else datasets.load(arguments.data, "hatexplain")
    if len(data.y) < 100:
        parser.error(f"only {len(data.y)} rows belong to a group")
    embedder = Embedder(DEFAULT_ENCODER)
    embedder.remember(pd.Series(data.X))
    data = data._replace(X=embedder(pd.Series(data.X)))
    runs = pd.DataFrame(row for seed in range(arguments.seeds) for row in one_seed(data, seed))
    by_seed = runs.groupby(["setting", "method", "seed"], sort=False).apply(summary)
    spread = by_seed["hypervolume in decisions"].groupby(level=[0, 1], sort=False).std().rename("its s.d.")
    totals = by_seed.groupby(level=[0, 1], sort=False).agg(dict.fromkeys(by_seed, "mean") | {"worst miss": "max"})
    show("Table 2", totals.join(spread), 4)
    paper = runs[runs.setting == "paper's scale"]
    percent = (
        100
        * paper.assign(accuracy=1 - paper.error)
        .groupby(["method", "reference"], sort=False)[["accuracy", "gap"]]
        .mean()
    )
    show("Table 3: test accuracy and gap, in percent", percent.unstack(sort=False), 1)
    sweep = dict(memory_sweep(data, range(arguments.seeds)))
    show("Figure 3", pd.DataFrame(sweep, ["accuracy loss", "fairness loss"]))
    show("Where linear weights collapse", pd.DataFrame(linear_collapse(data)), 3)
    datasets.RESULTS.mkdir(exist_ok=True)
    draw(paper, sweep)
    if arguments.data:
        show("cpt+ on tables", pd.DataFrame(landing_on_tables(arguments.data)))
