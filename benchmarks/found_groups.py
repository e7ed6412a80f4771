"""`find_groups` against planted groups, and against AIF360's subset scan."""

import argparse
import warnings

import numpy as np
import pandas as pd

import fairfront as ff
from benchmarks import datasets
from benchmarks.measures import show, stopwatch

ROWS, BASE_ERROR, EXTRA_ERROR = 100_000, 0.2, 0.1
SHARES = (0.018, 0.022)


def planted_group(X, random):
    """Two or three random conditions, which cover about 2% of the rows."""

    def condition(column):
        value = column.iloc[random.integers(len(column))]
        if column.dtype == "category":
            return column == value
        return column > value if random.random() < 0.5 else column <= value

    while True:
        names = random.choice(X.columns, random.integers(2, 4), replace=False)
        inside = np.all([condition(X[name]) for name in names], axis=0)
        if SHARES[0] < inside.mean() < SHARES[1]:
            return inside


def jaccard(first, second):
    return (first & second).sum() / (first | second).sum()


def scan(X, wrong):
    """Its penalty is about the best for this size. Numbers are cut at their deciles, as it takes categories alone."""
    from aif360.detectors import bias_scan

    table = X.apply(
        lambda own: own.cat.codes if own.dtype == "category" else pd.qcut(own, 10, labels=False, duplicates="drop")
    )
    expected = pd.Series(np.full(len(X), wrong.mean()))
    subset, _ = bias_scan(table, pd.Series(wrong * 1), expected, favorable_value=1, overpredicted=False, penalty=3)
    return np.all([np.ones(len(X), bool), *(table[name].isin(values) for name, values in subset.items())], axis=0)


def recovery(X, seed, with_peer):
    random = np.random.default_rng(seed)
    inside = planted_group(X, random)
    wrong = random.random(len(X)) < BASE_ERROR + EXTRA_ERROR * inside
    with stopwatch() as watch:
        found = ff.find_groups(np.zeros(len(X), int), wrong * 1, X)
    result = {"Jaccard": jaccard(found.members(X).iloc[:, 0], inside) if len(found) else 0, "seconds": watch.seconds}
    if with_peer:
        with stopwatch() as watch:
            theirs = scan(X, wrong)
        result |= {"AIF360's Jaccard": jaccard(theirs, inside), "AIF360's seconds": watch.seconds}
    return result


def finds_in_noise(X, seed, with_clusters):
    """With clusters, each of 4,000 persons has one to thirty rows, and an error rate of their own."""
    random = np.random.default_rng(seed)
    person = np.arange(4_000).repeat(random.geometric(0.2, 4_000).clip(max=30)) if with_clusters else np.arange(20_000)
    chance = random.beta(0.5, 2, person.max() + 1)[person]
    rows = X.iloc[random.permutation(len(X))[person]]
    wrong = random.random(len(person)) < chance
    return (
        len(ff.find_groups(np.zeros(len(person), int), wrong * 1, rows, clusters=person if with_clusters else None)) > 0
    )


def main(given: argparse.Namespace):
    X = datasets.load(given.data, given.table).X.sample(ROWS, random_state=0).reset_index(drop=True)
    runs = pd.DataFrame([recovery(X, given.first + seed, not given.alone) for seed in range(given.seeds)])
    show("A planted group", runs.quantile([0.1, 0.5, 0.9]), 2)
    false_finds = {own: np.mean([finds_in_noise(X, seed, own) for seed in range(given.nulls)]) for own in (False, True)}
    show("Runs that find a group in noise", pd.Series(false_finds).rename_axis("clusters").to_frame("share"))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = datasets.parser(__doc__)
    parser.add_argument("--table", default="income-race")
    parser.add_argument("--first", type=int, default=100, help="the first seed")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--nulls", type=int, default=200)
    parser.add_argument("--alone", action="store_true", help="without AIF360")
    main(parser.parse_args())
