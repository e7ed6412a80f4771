"""The repair path for regression, for scores at every cut-off and for several classes, against their peers."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from benchmarks import datasets, peers
from benchmarks.measures import envelope, show, stopwatch
from fairfront import repair
from fairfront.models.corrections import scores_of

SHARES = np.array([0.75, 0.5, 0.25])
SIZES = 60_000, 30_000, 80_000
CUTS = {"hours": [35, 41], "schooling": [16, 18, 21], "adult-hours": [35, 41], "bank-age": [35, 50]}
SCORED = ["income-sex", "income-race", "adult", "coverage"]


def path(base, train, validation, constraints):
    """From test rows to every point's scores, as points by rows by outputs."""
    front = repair(base, train.X, train.y, sensitive_features=train.s, validation=validation, constraints=constraints)
    return lambda part: scores_of([point.predictor.model for point in front], front[0].encode(part.X))


def score_gap(scores, part):
    """The parity gap at the worst of the 99 percentile cut-offs."""
    cuts = np.quantile(scores, np.arange(1, 100) / 100)
    own = [np.sort(scores[part.s == group]) for group in np.unique(part.s)]
    return np.ptp([np.searchsorted(values, cuts, "right") / len(values) for values in own], axis=0).max()


def class_gap(decisions, part):
    return np.ptp(pd.crosstab(part.s, decisions, normalize="index").to_numpy(), axis=0).max()


def figures(answers, base, constant, measure):
    """The price, and the least gap. `measure` gives a model's gap and its loss in points."""
    first, points = measure(base), list(map(measure, answers))
    gaps, losses = envelope([first, (0.0, constant), *points]).T
    price = np.interp(first[0] * SHARES, gaps, losses).mean() - first[1]
    return {"base gap": first[0], "price": price, "least gap": min(points)[0]}


def regression(name, train, validation, test, arguments):
    base = LGBMRegressor(verbose=-1).fit(train.X, train.y)

    def measure(numbers):
        return score_gap(numbers, test), 100 * np.mean((numbers - test.y) ** 2) / test.y.var()

    methods = {
        "path": lambda: path(base, train, validation, "score_parity"),
        "barycentre, inferred": lambda: peers.barycentre(base, train, validation),
        "barycentre, true groups": lambda: peers.barycentre(base, train, validation, inferred=False),
    }
    for method, fit in methods.items():
        with stopwatch() as watch:
            answer = fit()
        found = figures(map(np.ravel, answer(test)), base.predict(test.X), 100.0, measure)
        yield {"method": method, "seconds": watch.seconds} | found


def scores(name, train, validation, test, arguments):
    base = peers.booster().fit(train.X, train.y)

    def measure(logits):
        return score_gap(logits, test), -100 * roc_auc_score(test.y, logits)

    for method, constraints in {"path": "score_parity", "path at one cut-off": "demographic_parity"}.items():
        with stopwatch() as watch:
            answer = path(base, train, validation, constraints)
        logits = answer(test)[..., 0]
        found = figures(logits, base.predict(test.X, raw_score=True), -50.0, measure)
        found["mean off"] = abs(expit(logits[-1]).mean() - test.y.mean())
        yield {"method": method, "seconds": watch.seconds} | found


def classes(name, train, validation, test, arguments):
    train, validation, test = (part._replace(y=np.digitize(part.y, CUTS[name])) for part in (train, validation, test))
    base = peers.booster().fit(train.X, train.y)
    known = base.predict(test.X), 100 * (1 - np.bincount(test.y).max() / len(test.y))

    def measure(decisions):
        return class_gap(decisions, test), 100 * np.mean(decisions != test.y)

    with stopwatch() as watch:
        answer = path(base, train, validation, "demographic_parity")
    yield {"method": "path", "seconds": watch.seconds} | figures(answer(test).argmax(axis=-1), *known, measure)
    if arguments.linear_post:
        # Its points lie around the shares at which the price is read. Its time is the group model's and one point's.
        with stopwatch() as watch:
            half = datasets.take(validation, slice(len(validation.y) // 2))  # `repair` keeps the rest to certify
            at = peers.linear_post(arguments.linear_post, base, train, half)
            tolerances = class_gap(base.predict(validation.X), validation) * np.array([0.5, 0.75, 0.25, 0.05])
            models = [at(tolerances[0])]
        answers = [model(test) for model in (*models, *map(at, tolerances[1:]))]
        yield {"method": "LinearPost", "seconds": watch.seconds} | figures(answers, *known, measure)


def growth():
    """Seconds and peak megabytes of a repair, on simulated rows."""
    for count, rows in [(1, 60_000), (1, 600_000), (3, 60_000), (3, 600_000), (6, 60_000), (20, 60_000)]:
        random = np.random.default_rng(0)
        s = random.integers(2, size=rows * 3 // 2)
        X = random.normal(size=(len(s), 10)) + np.outer(s, np.linspace(1, 0, 10))
        y = X @ random.normal(size=(10, count)) / 2 + random.gumbel(size=(len(s), count))
        whole = datasets.Part(X, y[:, 0] if count == 1 else y.argmax(axis=1), s)
        train, validation = datasets.take(whole, slice(rows)), datasets.take(whole, slice(rows, None))
        model = LGBMRegressor(verbose=-1) if count == 1 else peers.booster()
        base = model.set_params(n_estimators=20, learning_rate=0.3, num_leaves=8).fit(*train[:2])
        tracemalloc.start()
        with stopwatch() as watch:
            path(base, train, validation, "score_parity" if count == 1 else "demographic_parity")
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        yield {"outputs": count, "rows": rows, "seconds": watch.seconds, "MB": peak}


STUDIES = {"regression": (regression, CUTS), "scores": (scores, SCORED), "classes": (classes, CUTS)}

if __name__ == "__main__":
    parser = datasets.parser(__doc__)
    parser.add_argument("study", choices=[*STUDIES, "growth"])
    parser.add_argument("--cases", nargs="+", help="by default all; LinearPost takes a minute a split")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--linear-post", type=Path, help="postprocess.py of github.com/uiuctml/fair-classification")
    parser.add_argument("--develop", action="store_true", help="stay off the reported test rows")
    arguments = parser.parse_args()
    if arguments.study == "growth":
        show("Growth", pd.DataFrame(growth()).set_index(["outputs", "rows"]), 1)
        parser.exit()
    study, cases = STUDIES[arguments.study]
    runs = pd.DataFrame(
        {"case": name} | row
        for name in arguments.cases or cases
        for seed in range(arguments.splits)
        for row in study(
            name, *datasets.split(datasets.load(arguments.data, name), seed, arguments.develop, SIZES), arguments
        )
    )
    show("Means of the splits", runs.groupby(["case", "method"], sort=False).mean())
