"""`fit` and `predict` on a large CSV against plain pandas and LightGBM scripts, and memory as the file grows."""

import argparse
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measures import measured_process, show
from fairfront.io.tables.writing import write_table

COLUMNS = 20
PLAIN_FIT = """
import sys, lightgbm, pandas
table = pandas.read_csv(sys.argv[1])
rows = lightgbm.Dataset(table.drop(columns=["y", "sex"]), table.y)
lightgbm.train({"objective": "binary", "verbose": -1}, rows).save_model(sys.argv[2])
"""
PLAIN_PREDICT = """
import sys, lightgbm, pandas
model = lightgbm.Booster(model_file=sys.argv[2])
probability = model.predict(pandas.read_csv(sys.argv[1])[model.feature_name()])
pandas.DataFrame({"prediction": (probability > 0.5) * 1, "probability": probability}).to_csv(sys.argv[3], index=False)
"""


def write_people(path, rows):
    random = np.random.default_rng(0)

    def chunk(size):
        male = random.random(size) < 0.5
        X = random.normal(size=(size, COLUMNS)) + np.outer(male, np.linspace(0.6, 0, COLUMNS))
        y = X[:, 0] + X[:, 1] * X[:, 2] + X[:, 3:8].sum(axis=1) / 3 + random.logistic(size=size) > 1
        return pd.DataFrame(X).add_prefix("x").assign(y=y * 1, sex=np.where(male, "M", "F"))

    write_table((chunk(min(rows - start, 100_000)) for start in range(0, rows, 100_000)), path)


def measure(*arguments):
    def processor_seconds():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = processor_seconds()
    seconds, gigabytes = measured_process(sys.executable, *arguments)
    return pd.Series({"seconds": seconds, "CPU seconds": processor_seconds() - before, "GB": gigabytes})


def compare(ours, theirs, names=("fairfront", "plain script")):
    return pd.DataFrame({names[0]: ours, names[1]: theirs, "ratio": ours / theirs})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as scratch:
        data, half, front, model, out = (Path(scratch, n) for n in ("a.csv", "b.csv", "front", "model.txt", "out.csv"))
        write_people(data, rows)
        write_people(half, rows // 2)
        fit = measure("-m", "fairfront", "fit", data, "--label", "y", "--group", "sex", "--out", front)
        show(f"fit, {rows:,} rows", compare(fit, measure("-c", PLAIN_FIT, data, model)), 2)
        whole, part = (measure("-m", "fairfront", "predict", front, path, "--out", out) for path in (data, half))
        show(f"predict, {rows:,} rows", compare(whole, measure("-c", PLAIN_PREDICT, data, model, out)), 2)
        show("predict, as the file doubles", compare(whole, part, ("all rows", "half")), 2)
