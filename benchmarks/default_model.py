"""The test AUC of `train`'s default model, beside logistic regression and a default LightGBM on the same rows."""

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks import datasets
from benchmarks.measures import show
from fairfront import train

# Each case is a table or a simulation's log-odds, its rows, and how many splits are averaged.
SIMULATIONS = {
    "linear": lambda X: X[:, :10] @ np.linspace(1, -0.5, 10),
    "curved": lambda X: X[:, 0] + 1.5 * X[:, 1] * X[:, 2] + np.abs(X[:, 3]) - 1,
    "linear, 0.1% positive": lambda X: 1.5 * X[:, 0] + X[:, 1] - 8.5,
    "curved, 1% positive": lambda X: X[:, 0] + X[:, 1] * X[:, 2] - 5.8,
}
CASES = [
    *((name, rows, 3) for name in ("linear", "curved", "adult", "bank", "income-sex") for rows in (500, 5_000)),
    ("diabetes", 2_000, 3),
    ("income-sex", 100_000, 1),
    ("curved, 1% positive", 20_000, 2),
    ("linear, 0.1% positive", 50_000, 2),
    ("linear, 0.1% positive", 1_000_000, 1),
]


def parts(folder, name, rows, seed, develop):
    """Training, validation and test rows. The first two are the shares that `train` would give them."""
    sizes = rows * 3 // 5, rows // 5, 200_000 if "positive" in name else 10_000
    if name not in SIMULATIONS:
        training, validation, test = datasets.split(datasets.load(folder, name), seed, develop)
        return [datasets.take(part, slice(size)) for part, size in zip((training, validation, test), sizes)]
    random = np.random.default_rng([seed, develop])
    tables = [random.normal(size=(size, 12)) for size in sizes]
    labels = [(random.random(len(X)) < expit(SIMULATIONS[name](X))).astype(int) for X in tables]
    return [datasets.Part(X, y, X[:, 0] + random.normal(size=len(X)) > 0) for X, y in zip(tables, labels)]


def aucs(training, validation, test):
    roles = {"sensitive_features": training.s, "validation": validation, "holdout": datasets.take(test, slice(5_000))}
    ours = next(p for p in train(training.X, training.y, **roles, constraints="demographic_parity") if p.original)
    dense, dense_test = datasets.encoded([training, test])
    scores = {
        "default": ours.decision_function(test.X),
        "logistic": LogisticRegression(max_iter=500).fit(dense.X, dense.y).decision_function(dense_test.X),
        "LightGBM": LGBMClassifier(verbose=-1).fit(training.X, training.y).predict_proba(test.X)[:, 1],
    }
    return {name: roc_auc_score(test.y, z) for name, z in scores.items()} | {"trees": ours.model.booster_.num_trees()}


if __name__ == "__main__":
    parser = datasets.parser(__doc__)
    parser.add_argument("--develop", action="store_true", help="stay off the reported test rows")
    arguments = parser.parse_args()
    runs = pd.DataFrame(
        {"case": name, "rows": rows} | aucs(*parts(arguments.data, name, rows, seed, arguments.develop))
        for name, rows, splits in CASES
        for seed in range(splits)
    )
    means = runs.groupby(["case", "rows"], sort=False).mean()
    show("Test AUC", means.assign(lead=means.default - means[["logistic", "LightGBM"]].max(axis=1)))
