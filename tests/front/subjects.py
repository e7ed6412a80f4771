"""A front or an audit for each kind of page."""

from contextlib import suppress
from functools import cache

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge

import fairfront as ff
from tests.support import PARITY

SCRIPT = "<script>alert(1)</script>"
KINDS = ["lending", "failed", "policy", "scores", "regression", "classes", "hiring", "trend", "models"]


def people(rows, seed):
    """Five attributes with 30 groups, three of which the features tell of."""
    random = np.random.default_rng(seed)
    sizes = {"sex": 2, "race": 5, "age": 3, "marital": 3, "region": 17}
    codes = pd.DataFrame({name: random.integers(size, size=rows) for name, size in sizes.items()})
    X = pd.DataFrame(random.normal(size=(rows, 5)), columns=["income", "debt", "hours", "density", "tenure"])
    X += np.outer(codes.sex - 0.5, [0.6, 0, 3, 0, 0]) + np.outer(codes.race - 2, [0, 0.2, 0, 1.5, 0])
    amount = 1.5 * X.income + 1.5 * X.debt + X.tenure + random.normal(size=rows)
    return X, amount, codes.apply(lambda column: f"A rather long {column.name} " + column.astype(str))


FITTING, JUDGING, HELD = people(2000, 1), people(3000, 2), people(8000, 3)
POLICY = [
    ff.Constraint(PARITY, on="sex", reference="A rather long sex 1", min_ratio=0.9),
    ff.Constraint(PARITY, on="race", min_ratio=0.82),
    ff.Constraint("equalized_odds", on="age", max_gap=0.2),
    ff.Constraint(PARITY, on="region", max_gap=0.25),
    ff.Constraint("predictive_parity", on="marital"),
]
CAPTION = {
    "title": f"Card model {SCRIPT}",
    "outcome_names": {0: "approved", 1: "<img src=x>declined"},
    "group_names": {"A rather long sex 0": f"$Women$ {SCRIPT}", "race": {"A rather long race 0": "_亚洲人"}},
    "metadata": {"<b>Owner</b>": SCRIPT, "Version": 3},
}


def default(amount):
    return (amount > 1).astype(int).rename("default")


def grade(amount):
    return pd.cut(amount, [-np.inf, -1, 1, np.inf], labels=["low", "middle", "high"]).astype(str)


def repaired(model, label, columns, **options):
    (X, y, groups), validation, holdout = ((X, label(y), s[columns]) for X, y, s in (FITTING, JUDGING, HELD))
    front = ff.repair(
        model.fit(X, y), X, y, sensitive_features=groups, validation=validation, holdout=holdout, **options
    )
    front.select(max_gap=None if isinstance(options.get("constraints"), list) else 0.1)
    return front


@cache
def subjects():
    X, amount, groups = HELD
    scores = LogisticRegression().fit(FITTING[0], default(FITTING[1])).predict_proba(X)[:, 1]
    audited = {"sensitive_features": groups, "constraints": POLICY, "favorable": 0}
    three_tables = [ff.Constraint(PARITY, on=on) for on in ("sex", "race", ["sex", "race"])]
    policy = repaired(LogisticRegression(), default, list(groups), constraints=POLICY, favorable=0, favorable_rate=0.7)
    lending = repaired(LogisticRegression(), default, ["sex", "race"], constraints=POLICY[:2], favorable=0)
    failed = ff.Front(lending, lending.record)
    with suppress(ff.ToleranceNotMet):
        failed.select(min_ratio=0.995)
    return {
        "lending": lending,
        "failed": failed,
        "policy": policy.with_drivers(X[:1000], sensitive_features=groups.sex[:1000]),
        "scores": repaired(LogisticRegression(), default, ["race"], constraints="score_parity"),
        "regression": repaired(Ridge(), lambda amount: 1000 * amount, ["sex"]),
        "classes": repaired(LogisticRegression(), grade, ["sex"], constraints=PARITY, favorable="low"),
        "hiring": ff.audit(y_pred=scores > 0.5, sensitive_features=groups, constraints=three_tables, favorable=1),
        "trend": ff.audit(default(amount), y_score=scores, by=np.arange(len(X)) % 3, **audited),
        "models": ff.audit(default(amount), {f"{SCRIPT} {k}": scores > k / 8 for k in range(1, 8)}, **audited),
    }
