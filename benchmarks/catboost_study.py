"""A native CatBoost repair against LightGBM's: the price of fairness, and the cost of the added trees at prediction."""

import timeit
from functools import partial
from itertools import product

import pandas as pd
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier

from benchmarks import datasets
from benchmarks.measures import SHARES, price, show, stopwatch
from fairfront import repair

CENSUS = ["coverage", "income-sex", "income-race"]
CATBOOST_TREES = 300
"""Fewer than CatBoost's default of 1,000, beside which the added trees would hardly show."""


def models(train):
    categories = list(train.X.select_dtypes("category"))
    settings = {"cat_features": categories, "verbose": 0, "allow_writing_files": False}
    return {"LightGBM": LGBMClassifier(verbose=-1), "CatBoost": CatBoostClassifier(CATBOOST_TREES, **settings)}


def with_words(part):
    """CatBoost takes no fraction and no gap among categories."""
    words = {name: column.astype(str).fillna("gap") for name, column in part.X.select_dtypes("category").items()}
    return part._replace(X=part.X.assign(**words).astype(dict.fromkeys(words, "category")))


def one_split(name, seed, arguments):
    train, validation, test = datasets.split(with_words(datasets.load(arguments.data, name)), seed, arguments.develop)
    for library, base in models(train).items():
        base.fit(train.X, train.y)
        for constraints in SHARES:
            rows = {"sensitive_features": train.s, "validation": validation}
            with stopwatch() as watch:
                front = repair(base, train.X, train.y, **rows, constraints=constraints)
            before, after = (
                min(timeit.repeat(partial(model.predict, validation.X), number=1, repeat=5))
                for model in (base, front[-1].model)
            )
            decisions = [point.predict(test.X) for point in front]
            yield {
                "case": name,
                "criterion": constraints,
                "library": library,
                "price": price(decisions, base.predict(test.X), test, constraints),
                "seconds": watch.seconds,
                "slower": after / before,
            }


if __name__ == "__main__":
    parser = datasets.parser(__doc__)
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--develop", action="store_true", help="stay off the reported test rows")
    arguments = parser.parse_args()
    splits = product(CENSUS, range(arguments.splits))
    runs = pd.DataFrame(row for name, seed in splits for row in one_split(name, seed, arguments))
    show("Means of the splits", runs.groupby(["case", "criterion", "library"]).mean().unstack(), 2)
