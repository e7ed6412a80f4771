"""Floors, worst-group accuracy and profit, against their peers and against the simple rules."""

import argparse
import gzip
import json
import warnings

import numpy as np
import pandas as pd
import torch
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import fairfront as ff
from benchmarks import datasets
from benchmarks.datasets import Part
from benchmarks.measures import envelope, show, stopwatch
from fairfront.data.text import DEFAULT_ENCODER, Embedder

FLOORS = {"income-race": 0.73, "adult": 0.73, "coverage": 0.6, "bank": 0.6}
DFR_PENALTIES = (1.0, 0.7, 0.3, 0.1, 0.07, 0.03, 0.01)
DFR_RETRAININGS = 10
"""These two are those of Kirichenko et al. (2023)."""


def rows_of(train, validation):
    return {"X": train.X, "y": train.y, "sensitive_features": train.s, "validation": validation}


def least_recall(decisions, part):
    return min(decisions[(part.s == group) & (part.y == 1)].mean() for group in np.unique(part.s))


def accuracy_at_floor(decision_sets, test, floor):
    """Between the two models whose least recalls on the test rows lie on either side of the floor."""
    points = [(-least_recall(np.asarray(own), test), np.mean(own != test.y)) for own in decision_sets]
    shortfalls, errors = envelope(points).T
    return 1 - np.interp(-floor, shortfalls, errors, left=np.nan)


def floors(folder, name, seed, develop):
    from oxonfair import group_metrics

    from benchmarks import peers

    train, validation, test = datasets.split(datasets.load(folder, name), seed, develop)
    base, floor = peers.booster().fit(train.X, train.y), FLOORS[name]
    scores = base.predict_proba(test.X)[:, 1]
    found = {"one threshold": [scores > cut for cut in np.linspace(0.02, 0.5, 97)]}
    seconds = {}
    with stopwatch() as watch:
        constraint = ff.Constraint("true_positive_rate", at_least=floor)
        front = ff.repair(base, **rows_of(train, validation), constraints=constraint, objective="accuracy")
    found["fairfront"], seconds["fairfront"] = [point.predict(test.X) for point in front], watch.seconds
    for mode in ("inferred", "hybrid"):
        with stopwatch() as watch:
            models = peers.oxonfair(base, train, validation, group_metrics.recall.min, mode)
        found[mode], seconds[mode] = [model(test) for model in models], watch.seconds
    accuracy = np.mean((scores > 0.5) == test.y)
    lost = {name: 100 * (accuracy - accuracy_at_floor(own, test, floor)) for name, own in found.items()}
    return lost | {f"{name} seconds": own for name, own in seconds.items()}


def cell_codes(part):
    return pd.factorize(pd.Series(list(zip(part.s, part.y))), sort=True)[0]


def worst_cell(decisions, part):
    return pd.Series(decisions == part.y).groupby(cell_codes(part)).mean().min()


def balanced_sample(part, random):
    cells = cell_codes(part)
    size = np.bincount(cells).min()
    return np.concatenate([random.choice(np.flatnonzero(cells == own), size, replace=False) for own in set(cells)])


def dfr(fitting, tuning, both):
    """The mean of L1 heads on balanced samples, with the penalty that is best on other rows."""
    random, scaler = np.random.default_rng(0), StandardScaler().fit(fitting.X)

    def head(part, C):
        rows = balanced_sample(part, random)
        fitted = LogisticRegression(l1_ratio=1, C=C, solver="liblinear").fit(
            scaler.transform(part.X[rows]), part.y[rows]
        )
        return np.append(fitted.coef_, fitted.intercept_)

    def decide(weights, X):
        return scaler.transform(X) @ weights[:-1] + weights[-1] > 0

    best = max(DFR_PENALTIES, key=lambda C: worst_cell(decide(head(fitting, C), tuning.X), tuning))
    weights = np.mean([head(both, best) for _ in range(DFR_RETRAININGS)], axis=0)
    return lambda X: decide(weights, X)


def group_dro(train, validation, steps=400):
    """Sagawa et al.'s (2020) online rule on a linear head. Validation rows choose the penalty and when to stop."""
    scaler = StandardScaler().fit(train.X)
    X, y = torch.tensor(scaler.transform(train.X), dtype=torch.float32), torch.tensor(train.y, dtype=torch.float32)
    members = torch.nn.functional.one_hot(torch.tensor(cell_codes(train))).float()
    members /= members.sum(0)
    best, kept = -1, None
    for decay in (1e-3, 1e-2, 1e-1, 1.0):
        weights, bias = torch.zeros(X.shape[1], requires_grad=True), torch.zeros(1, requires_grad=True)
        optimizer, shares = torch.optim.Adam([weights, bias], 0.01), torch.ones(members.shape[1])
        for step in range(1, steps + 1):
            losses = (
                torch.nn.functional.binary_cross_entropy_with_logits(X @ weights + bias, y, reduction="none") @ members
            )
            shares = shares * torch.exp(0.1 * losses.detach())
            shares /= shares.sum()
            optimizer.zero_grad()
            (shares @ losses + decay / 2 * weights @ weights).backward()
            optimizer.step()
            if step % 20 == 0:
                own = weights.detach().numpy().copy(), bias.item()
                level = worst_cell(scaler.transform(validation.X) @ own[0] + own[1] > 0, validation)
                best, kept = max((best, kept), (level, own), key=lambda pair: pair[0])
    return lambda X: scaler.transform(X) @ kept[0] + kept[1] > 0


def spurious(rows=40_000):
    """The group agrees with the label in 95% of the rows, and is far easier to read."""
    random = np.random.default_rng(0)
    y = random.integers(2, size=rows)
    s = np.where(random.random(rows) < 0.95, y, 1 - y)
    core, cue = (random.normal(size=(rows, 25)) + size * (own[:, None] - 0.5) for own, size in ((y, 0.5), (s, 1.0)))
    return Part(np.hstack([core, cue]), y, s)


def toxigen(folder):
    with gzip.open(folder / "toxigen/sentences.json.gz") as file:
        table = pd.DataFrame(json.load(file))
    # A sentence counts for the narrowest of its groups, as Chinese is narrower than Asian.
    sizes = table.target_groups.explode().value_counts()
    group = table.target_groups.map(lambda groups: min(groups, key=sizes.get))
    kept = ~table.text.duplicated()
    return Part(table.text[kept].to_numpy(), (table.label[kept] == "hate").to_numpy(int), group[kept].to_numpy())


def feature_cases(folder):
    cases = {"spurious": spurious()}
    for name, posts in (("hatexplain", datasets.load(folder, "hatexplain")), ("toxigen", toxigen(folder))):
        cases[name] = posts._replace(X=np.asarray(Embedder(DEFAULT_ENCODER)(pd.Series(posts.X))))
    return cases | {name: datasets.load(folder, name) for name in ("adult", "income-race")}


def worst_groups(case, seed, develop):
    parts = datasets.split(case, seed, develop)
    train, validation, test = datasets.encoded(parts) if isinstance(case.X, pd.DataFrame) else parts
    both = Part(*(np.concatenate(each) for each in zip(train, validation)))
    base = LogisticRegression(max_iter=300).fit(train.X, train.y)
    with stopwatch() as ours:
        rows = rows_of(train, validation) | {"holdout": test, "constraints": "worst_group_accuracy"}
        point = ff.repair(base, **rows).select()  # with no tolerance, the holdout plays no part in the choice
    with stopwatch() as theirs:
        reweighted = dfr(train, validation, both)
    decide = {
        "plain": base.predict,
        "fairfront": point.predict,
        "DFR": reweighted,
        "group DRO": group_dro(train, validation),
    }
    levels = {name: worst_cell(own(test.X), test) for name, own in decide.items()}
    return levels | {"seconds": ours.seconds, "DFR seconds": theirs.seconds}


def loans(rows, seed, with_logarithms=False):
    """A default loses the amount, and a loan that is repaid earns its interest."""
    random = np.random.default_rng(seed)
    s = (random.random(rows) < 0.35).astype(int)
    X = pd.DataFrame(random.normal(size=(rows, 5)), columns=["income", "debt", "history", "area", "noise"])
    X["income"] -= 0.6 * s
    X["area"] += 1.5 * s
    X["amount"] = np.exp(9 + 0.3 * X.income + 0.7 * random.normal(size=rows)).round()
    X["interest"] = (X.amount * random.uniform(0.08, 0.4, rows)).round()
    if with_logarithms:
        X = X.assign(log_amount=np.log(X.amount), log_interest=np.log(X.interest))
    chance = expit(-2.2 - 0.9 * X.income + 0.7 * X.debt - 0.6 * X.history)
    return Part(X, (random.random(rows) < chance).astype(int).to_numpy(), s)


def profit(model, with_logarithms, seed, volume=0.6, gap=0.04):
    """Each rule's profit for each applicant, at one volume and one gap. The two rankings are repaired by a plug-in."""
    train, validation, test = (
        loans(rows, 3 * seed + role, with_logarithms) for role, rows in enumerate((40_000, 30_000, 400_000))
    )
    base = model.fit(train.X, train.y)
    earned = np.where(test.y, -test.X.amount, test.X.interest)

    def at_gap(decision_sets):
        """Between the models on either side of the gap."""
        pairs = [(own[test.s == 0].mean() - own[test.s == 1].mean(), np.mean(earned * own)) for own in decision_sets]
        return np.interp(gap, *np.transpose(sorted(pairs)))

    def top(ranks):
        return ranks > np.quantile(ranks, 1 - volume)

    def repaired(**objective):
        asked = {"constraints": "demographic_parity", "favorable": 0, "favorable_rate": volume}
        front = ff.repair(base, **rows_of(train, validation), **asked, **objective)
        return at_gap([top(-point.decision_function(test.X)) for point in front if not point.original])

    default = base.predict_proba(test.X)[:, 1]
    group = LGBMClassifier(verbose=-1, n_estimators=50).fit(train.X, train.s).predict_proba(test.X)[:, 1]
    rankings = {
        "by probability": -default,
        "by expected value": (1 - default) * test.X.interest - default * test.X.amount,
    }
    profits = {
        name: at_gap([top(np.asarray(own + push * own.std() * group)) for push in np.linspace(0, 2, 41)])
        for name, own in rankings.items()
    }
    profits["accuracy objective"] = repaired()
    profits["profit objective"] = repaired(objective={"false_positive": "interest", "false_negative": "amount"})
    gain = profits["by expected value"] - profits["by probability"]
    return profits | {"share of the gain": (profits["profit objective"] - profits["by probability"]) / gain}


def mean_of(run, seeds):
    return pd.DataFrame([run(seed) for seed in range(seeds)]).mean()


def main(given: argparse.Namespace):
    if "floors" in given.parts:
        table = {
            name: mean_of(lambda seed, name=name: floors(given.data, name, seed, given.develop), 3) for name in FLOORS
        }
        show("Points of accuracy that a floor on recall costs", pd.DataFrame(table).T, 2)
    if "worst" in given.parts:
        table = {
            name: mean_of(lambda seed, case=case: worst_groups(case, seed, given.develop), given.seeds)
            for name, case in feature_cases(given.data).items()
        }
        show("Worst-group accuracy", pd.DataFrame(table).T)
    if "profit" in given.parts:
        from sklearn.pipeline import make_pipeline

        models = {
            "LightGBM": (LGBMClassifier(verbose=-1), False),
            "logistic": (make_pipeline(StandardScaler(), LogisticRegression()), False),
            "logistic, with logarithms": (make_pipeline(StandardScaler(), LogisticRegression()), True),
        }
        table = {name: mean_of(lambda seed, model=model: profit(*model, seed), 3) for name, model in models.items()}
        show("Profit for each applicant", pd.DataFrame(table).T, 2)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = datasets.parser(__doc__)
    parser.add_argument("--parts", nargs="+", default=["floors", "worst", "profit"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--develop", action="store_true", help="stay outside the pool of test rows")
    main(parser.parse_args())
