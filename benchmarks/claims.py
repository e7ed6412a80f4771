"""Motorcycle claims with exposure: what a repair for mean parity does to the total, the range and the deviance."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from lightgbm import LGBMRegressor
from sklearn.metrics import mean_poisson_deviance
from xgboost import XGBRegressor

import fairfront as ff
from benchmarks import datasets
from benchmarks.measures import show

SPLITS = 3
FEATURES = ["agarald", "zon", "mcklass", "fordald", "bonuskl"]
TREES = {"n_estimators": 200, "max_depth": 2, "learning_rate": 0.1}
"""Small trees, as only one policy in a hundred has a claim."""


def parts(folder, seed):
    """Half of the policies for training, and a quarter each for validation and for the test."""
    table = pd.read_csv(folder / "insurance/ohlsson.csv.gz").query("duration > 0").sample(frac=1, random_state=seed)
    half, quarter = len(table) // 2, len(table) // 4
    cut = table[:half], table[half:-quarter], table[-quarter:]
    return [ff.Rows(part[FEATURES], part.antskad, part.kon, offset=np.log(part.duration)) for part in cut]


def models(rows):
    X, y, offset = rows.X, rows.y, rows.offset
    light = LGBMRegressor(objective="poisson", verbose=-1, **TREES)
    extreme = XGBRegressor(objective="count:poisson", **TREES)
    return {
        "LightGBM": light.fit(X, y, init_score=offset),
        "XGBoost": extreme.fit(X, y, base_margin=offset),
        "GLM": sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), offset=offset).fit(),
    }


def measured(folder, seed):
    training, validation, test = parts(folder, seed)
    for name, model in models(training).items():
        front = ff.repair(model, **training._asdict(), validation=validation, constraints="mean_parity")
        original = next(point for point in front if point.original)

        def predicted(point, rows):
            return point.predict(rows.X, offset=rows.offset)

        def total_moved(rows, front=front, original=original):
            return max(abs(predicted(point, rows).sum() / predicted(original, rows).sum() - 1) for point in front)

        before, after = (predicted(point, test) for point in (original, front[-1]))
        yield {
            "model": name,
            "gap before": gap(before, test),
            "gap after": gap(after, test),
            "deviance added, %": 100 * (deviance(after, test) / deviance(before, test) - 1),
            "total moved on training rows, %": 100 * total_moved(training),
            "on test rows, %": 100 * total_moved(test),
            "negative predictions": sum((predicted(point, test) <= 0).sum() for point in front),
        }


def gap(predictions, rows):
    return np.ptp(pd.Series(predictions).groupby(rows.sensitive_features.to_numpy()).mean()) / predictions.std()


def deviance(predictions, rows):
    return mean_poisson_deviance(rows.y, predictions)


if __name__ == "__main__":
    folder = datasets.parser(__doc__).parse_args().data
    runs = pd.DataFrame(run for seed in range(SPLITS) for run in measured(folder, seed))
    show("Means of the splits", runs.groupby("model", sort=False).mean())
    show("The worst split", runs.groupby("model", sort=False).max())
