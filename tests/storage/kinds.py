"""One small front of each model kind. `python -m tests.storage.kinds` saves them for a new format version."""

import json
from pathlib import Path

import numpy as np
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from statsmodels.api import Logit
from xgboost import XGBClassifier

import fairfront as ff
from fairfront.io.store import VERSION
from tests.optional import torch
from tests.support import PARITY, Custom, fitted, mlp, table, three

FIXTURES = Path(__file__).parent / "fixtures"
ARRAYS, TABLES = three(rows=600), three(table, rows=600)
SCORED = [part._replace(X=part.X.assign(score=1 / (1 + np.exp(-part.X.income)))) for part in TABLES]


def black_box(X):
    return 1 / (1 + np.exp(-X[:, 0]))


def repaired(model, parts, **options):
    if hasattr(model, "fit"):
        model.fit(parts[0].X, np.take(["no", "yes"], parts[0].y) if isinstance(model, LGBMClassifier) else parts[0].y)
    if isinstance(model, LGBMClassifier):
        parts = [part._replace(y=np.take(["no", "yes"], part.y)) for part in parts]
    return ff.repair(model, **parts[0].fit, validation=parts[1], constraints=PARITY, points=3, **options)


def custom():
    torch.manual_seed(0)
    return fitted(Custom(), ARRAYS[0])


def pipeline():
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["job"]), (StandardScaler(), ["income", "proxy"])
    )
    return make_pipeline(columns, LogisticRegression())


# How each front is made, rows to try it on, and what `load` must be given.
KINDS = {
    "trained-network": (
        lambda: ff.train(**TABLES[0].fit, references=[(1, 1), (1, 2)], model=lambda width: mlp(width), epochs=3),
        TABLES,
        None,
    ),
    "trained-booster": (lambda: ff.train(**TABLES[0].fit, constraints=PARITY), TABLES, None),
    "module": (lambda: repaired(fitted(mlp(outputs=2), ARRAYS[0]), ARRAYS, method="fair-ij"), ARRAYS, None),
    "own-module": (lambda: repaired(custom(), ARRAYS), ARRAYS, Custom),
    "linear": (lambda: repaired(LogisticRegression(), ARRAYS), ARRAYS, None),
    "mlp": (lambda: repaired(MLPClassifier((4,), learning_rate_init=0.05, random_state=0), ARRAYS), ARRAYS, None),
    "lightgbm": (
        lambda: repaired(LGBMClassifier(n_estimators=8, num_leaves=6, min_data_per_group=10, verbose=-1), TABLES),
        TABLES,
        None,
    ),
    "xgboost": (
        lambda: repaired(XGBClassifier(n_estimators=5, max_depth=3, enable_categorical=True), TABLES),
        TABLES,
        None,
    ),
    "catboost": (
        lambda: repaired(
            CatBoostClassifier(5, depth=3, cat_features=["job"], verbose=0, allow_writing_files=False), TABLES
        ),
        TABLES,
        None,
    ),
    "statsmodels": (lambda: repaired(Logit(ARRAYS[0].y, ARRAYS[0].X).fit(disp=0), ARRAYS), ARRAYS, None),
    "pipeline": (lambda: repaired(pipeline(), TABLES), TABLES, None),
    "scores": (lambda: repaired("score", SCORED), SCORED, None),
    "black-box": (lambda: repaired(black_box, ARRAYS), ARRAYS, black_box),
}


def answers(front, X):
    return {
        "probabilities": [point.predict_proba(X[:10])[:, 1].tolist() for point in front],
        "gaps": front.table.gap.tolist(),
        "selected": front.index(front.selected()),
    }


if __name__ == "__main__":
    for name, (make, parts, _) in KINDS.items():
        front, folder = make(), FIXTURES / f"v{VERSION}" / name
        front.select(max_gap=0.6)
        front.save(folder)
        (folder / "answers.json").write_text(json.dumps(answers(front, parts[2].X)))
