"""Training and repair of networks against plain torch loops, and what `method="auto"` should mean."""

import numpy as np
import pandas as pd

import fairfront as ff
from benchmarks import datasets
from benchmarks import plain_loops as loops
from benchmarks.measures import constant_error, gap_and_error, price, show, stopwatch
from fairfront.data.text import DEFAULT_ENCODER, Embedder
from fairfront.methods.steered.rules.min_norm import min_norm

PARITY = "demographic_parity"
STRENGTHS = [0, 0.02, 0.05, 0.1, 0.2, 0.5]


def cpt_against_plain_loops(folder):
    data = datasets.load(folder, "hatexplain")
    train, validation, _ = datasets.split(data._replace(X=Embedder(DEFAULT_ENCODER)(pd.Series(data.X))), 0)
    X, y, groups = tensors = loops.tensors(*train)

    def ours(precision, epochs=40):
        options = {"model": loops.network(384, 384, 0), "fairness_scale": 1, "precision": precision, "epochs": epochs}
        front = ff.train(train.X, train.y, sensitive_features=train.s, validation=validation, method="cpt", **options)
        return [point.model for point in sorted(front, key=lambda point: -point.ray.wanted)]

    def plain(solve, epochs=40):
        return [loops.algorithm_2(loops.network(384, 384, 0), tensors, ray, solve, epochs) for ray in loops.BETAS]

    jobs = {
        "plain loops, exact min-norm": (plain, min_norm),
        "fairfront": (ours, "auto"),
        "fairfront, float32": (ours, "float32"),
    }
    for _ in range(3):
        for name, (run, option) in jobs.items():
            run(option, epochs=1)
            with stopwatch() as watch:
                models = run(option)
            logits = [model(X)[:, 0].detach() for model in models]
            losses = np.mean(
                [(loops.fairness_loss(z.sigmoid(), y, groups), loops.cross_entropy(z, y)) for z in logits], axis=0
            )
            yield {
                "job": name,
                "seconds": watch.seconds,
                "mean fairness loss": losses[0],
                "mean accuracy loss": losses[1],
            }


def adult_against_fairret(folder, seed):
    train, validation, test = datasets.encoded(datasets.split(datasets.load(folder, "adult"), seed))
    tensors, rows = (
        loops.tensors(*train),
        {"sensitive_features": train.s, "validation": validation, "constraints": PARITY},
    )

    def network():
        return loops.network(train.X.shape[1], 64, seed)

    base = loops.with_penalty(network(), tensors, 0, seed=seed)
    jobs = {
        "fairret, six networks": lambda: [loops.with_penalty(network(), tensors, s, seed=seed) for s in STRENGTHS],
        "cpt+, six networks": lambda: ff.train(train.X, train.y, **rows, method="cpt+", model=network()),
        "fairret, one retraining": lambda: [loops.with_penalty(network(), tensors, STRENGTHS[-1], seed=seed)],
        "fair-ij": lambda: ff.repair(base, train.X, train.y, **rows, method="fair-ij"),
        "path": lambda: ff.repair(base, train.X, train.y, **rows),
    }
    before = loops.decisions(base, test.X)
    for name, run in jobs.items():
        with stopwatch() as watch:
            models = run()
        decisions = [loops.decisions(getattr(model, "model", model), test.X) for model in models]
        points = [gap_and_error(d, test, PARITY) for d in decisions]
        under = 1 - min((error for gap, error in points if gap < 0.02), default=np.nan)
        base_gap, base_error = gap_and_error(before, test, PARITY)
        figures = {"price": price(decisions, before, test, PARITY), "accuracy at a gap under 0.02": under}
        yield {"job": name, "seconds": watch.seconds, "base accuracy": 1 - base_error, "base gap": base_gap} | figures


def what_auto_means(folder, name, seed):
    train, validation, test = datasets.split(datasets.load(folder, name), seed)
    points = {}
    for method in ("repair", "cpt+"):
        front = ff.train(
            train.X, train.y, sensitive_features=train.s, validation=validation, constraints=PARITY, method=method
        )
        features = front[0].encode(test.X)
        points[method] = [
            gap_and_error(point.predictor.model.scores(features)[:, 0] > 0, test, PARITY) for point in front
        ]
    corner = max(gap for found in points.values() for gap, _ in found), constant_error(test)
    return {"data": name} | {method: ff.hypervolume(found, corner) for method, found in points.items()}


def cpt(folder):
    table = pd.DataFrame(cpt_against_plain_loops(folder)).groupby("job", sort=False).median()
    show("Six references on HateXplain, medians of three", table.assign(speed=table.seconds.max() / table.seconds), 4)


def adult(folder):
    runs = pd.DataFrame(row for seed in range(5) for row in adult_against_fairret(folder, seed))
    jobs, under = runs.groupby("job", sort=False), "accuracy at a gap under 0.02"
    show("Adult, means of five splits", jobs.mean().assign(reached=jobs[under].count(), least=jobs[under].min()))


def auto(folder):
    runs = [what_auto_means(folder, name, seed) for name in ("adult", "income-race", "hatexplain") for seed in range(2)]
    show("Test hypervolume in (gap, error)", pd.DataFrame(runs).groupby("data").mean(), 4)


if __name__ == "__main__":
    parser, jobs = datasets.parser(__doc__), {job.__name__: job for job in (cpt, adult, auto)}
    parser.add_argument("--job", choices=jobs, help="by default, all three")
    arguments = parser.parse_args()
    for name in [arguments.job] if arguments.job else jobs:
        jobs[name](arguments.data)
