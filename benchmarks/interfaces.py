"""Seconds for each feature through the functions, the estimator and the command line, small and large."""

import sys
import tempfile
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import fairfront as ff
from benchmarks import datasets, peers
from benchmarks.measures import fairfront_command, measured_process, show, stopwatch


def rows_of(rows, groups, is_sparse, seed):
    """Twenty dense features, or a thousand sparse ones with twenty set in each row."""
    random = np.random.default_rng(seed)
    s = random.integers(groups, size=rows)
    X = random.normal(size=(rows, 20)).astype(np.float32)
    X[:, :2] += (s / (groups - 1) - 0.5)[:, None]
    y = (random.random(rows) < expit(X[:, 0] + X[:, 2:6].sum(axis=1))).astype(int)
    if is_sparse:
        columns = np.r_[np.zeros(6, int), np.full(14, 70)]
        places = np.arange(20) + np.cumsum(columns) - random.integers(columns + 1, size=(rows, 20)) * (columns > 0)
        X = sparse.csr_matrix((X.ravel(), places.ravel(), np.arange(rows + 1) * 20), shape=(rows, 1001))
    return datasets.Part(X, y, s)


def timed(jobs):
    seconds = {}
    for name, job in jobs.items():
        with stopwatch() as watch:
            job()
        seconds[name] = watch.seconds
    return seconds


def in_python(train, validation, folder):
    rows = {"X": train.X, "y": train.y, "sensitive_features": train.s, "validation": validation}
    trees, linear = peers.booster().fit(train.X, train.y), LogisticRegression().fit(train.X, train.y)
    trees.booster_.save_model(folder / "trees.txt")
    front, scores, estimator = ff.repair(trees, **rows), linear.predict_proba(train.X)[:, 1], ff.FairClassifier()
    return timed(
        {
            "yardstick: LightGBM's fit": lambda: peers.booster().fit(train.X, train.y),
            "yardstick: its predict": lambda: trees.predict(train.X),
            "train": lambda: ff.train(**rows),
            "train, cpt+": lambda: ff.train(**rows, method="cpt+"),
            "repair, trees": lambda: ff.repair(trees, **rows),
            "repair, linear": lambda: ff.repair(linear, **rows),
            "repair, fair-ij": lambda: ff.repair(linear, **rows, method="fair-ij"),
            "influence, trees": lambda: ff.influence(trees, **rows),
            "influence, linear": lambda: ff.influence(linear, **rows),
            "audit, with scores": lambda: ff.audit(train.y, y_score=scores, sensitive_features=train.s).to_dict(),
            "select": lambda: front.select(max_gap=1),
            "predict": lambda: front[-1].predict(train.X),
            "save and load": lambda: (front.save(folder / "saved"), ff.load(folder / "saved")),
            "report": lambda: ff.report(front, folder / "report.html"),
            "export, ONNX": lambda: front[-1].export(folder / "model.onnx"),
            "estimator, fit": lambda: estimator.fit(**rows),
            "estimator, predict": lambda: estimator.predict(train.X),
        }
    )


def on_the_command_line(train, validation, folder):
    for name, part in {"train": train, "validation": validation}.items():
        pd.DataFrame(part.X).add_prefix("x").assign(y=part.y, s=part.s, p=expit(part.X[:, 0])).to_csv(
            folder / f"{name}.csv", index=False
        )
    data = f"{folder}/train.csv --label y --group s"
    both = f"{data} --drop p --validation {folder}/validation.csv"
    lines = {
        "fit": f"fit {both} --out {folder}/front",
        "repair": f"repair {both} --model {folder}/trees.txt --out {folder}/repaired",
        "influence": f"influence {both} --model {folder}/trees.txt --out {folder}/rows.csv",
        "audit": f"audit {data} --score p",
        "predict": f"predict {folder}/front {folder}/train.csv --out {folder}/out.csv",
        "export": f"export {folder}/front --out {folder}/out.onnx",
    }
    reading = measured_process(sys.executable, "-c", f"import pandas; pandas.read_csv('{folder}/train.csv')")[0]
    seconds = {f"fairfront {name}": fairfront_command(line)[0] for name, line in lines.items()}
    return {"yardstick: a script that calls read_csv": reading} | seconds


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table = {}
    # The first case is run twice, so that imports are not timed.
    for rows, is_sparse, groups in [(1_000, False, 2), *product([1_000, 1_000_000], [False, True], [2, 12])]:
        train, validation = rows_of(rows, groups, is_sparse, 0), rows_of(rows // 2, groups, is_sparse, 1)
        with tempfile.TemporaryDirectory() as scratch:
            seconds = in_python(train, validation, Path(scratch))
            table[rows, "sparse" if is_sparse else "dense", groups] = seconds | (
                {} if is_sparse else on_the_command_line(train, validation, Path(scratch))
            )
    show("Seconds, by rows, features and groups", pd.DataFrame(table), 2)
