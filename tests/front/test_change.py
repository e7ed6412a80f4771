"""Rules and swaps, against the points' own predictions."""

import re
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import fairfront as ff
from fairfront.front.rules import rules_of
from tests.support import PARITY, numbers, original, table, three

HOLDOUT = table(4000, 3)


def covered(words, X):
    """The rows of a rule, from its words alone."""
    rows = np.ones(len(X), dtype=bool)
    for condition in re.split(r" and (?!at most)", words):
        name, span = condition.split(" is ", 1)
        column, listed = X[name], re.findall(r"'(.*?)'", span)
        inside = column.notna() & (span != "missing")
        if listed:
            inside &= column.isin(listed) != span.startswith("not")
        for word, edge in re.findall(r"(above|at most) (\S+)", span):
            edge = edge if column.dtype.kind == "M" else float(edge)
            inside &= column > edge if word == "above" else column <= edge
        rows &= inside | (column.isna() & (span == "missing" or span.endswith("(or is missing)")))
    return rows.to_numpy()


def test_swaps_count_who_is_decided_otherwise(front):
    before, after = original(front).predict(HOLDOUT.X), front[-1].predict(HOLDOUT.X)
    for group, rows in {"F": HOLDOUT.s == "F", "M": HOLDOUT.s == "M", "(everyone)": True}.items():
        for side, moved in {"gained": after > before, "lost": after < before}.items():
            assert front[-1].swaps.loc[group, side] == (moved & rows).sum()
            rate = pd.Series(HOLDOUT.y[moved & rows]).mean()
            assert front[-1].swaps.loc[group, f"{side}_label_rate"] == pytest.approx(rate, nan_ok=True)


def test_rules_as_written_explain_what_they_claim_on_new_rows(front):
    X, found = table(8000, 9).X, front[-1].change.rules
    correction = front[-1].decision_function(X) - original(front).decision_function(X)
    masks = np.array([covered(rule["words"], X) for rule in found["rules"]])
    assert (masks.sum(axis=0) == 1).all()
    assert masks.mean(axis=1) == pytest.approx([rule["share"] for rule in found["rules"]], abs=0.03)
    fitted = [rule["shift"] for rule in found["rules"]] @ masks
    assert 1 - np.mean((correction - fitted) ** 2) / correction.var() == pytest.approx(found["explained"], abs=0.04)
    assert found["explained"] > 0.6 and original(front).change.rules is None
    assert found["rules"][0]["words"] in front[-1].explain()


def test_planted_rules_are_found_and_a_rare_category_is_never_named():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "town": random.choice(["Ayr", "Bath", "Cork", None], 3000),
            "debt": np.where(random.random(3000) < 0.3, np.nan, random.normal(size=3000)),
            "since": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(900, size=3000), "D"),
        }
    )
    X.loc[:9, "town"] = "Tiny"
    planted = np.array(
        [(X.town == "Bath") + 2.0 * X.debt.isna(), X.since > "2021-03-01", X.town.isna() + 5.0 * (X.town == "Tiny")]
    )
    found = [asdict(rules) if rules else None for rules in rules_of(X, planted, np.ones(3000))]
    assert found[0]["explained"] > 0.99 and found[1]["explained"] > 0.85
    assert "Tiny" not in str(found)
    for rules in found:
        masks = np.array([covered(rule["words"], X) for rule in rules["rules"]])
        assert masks.mean(axis=1) == pytest.approx([rule["share"] for rule in rules["rules"]])
        assert masks.sum(axis=1).min() >= 20


def test_rules_and_swaps_follow_the_positive_label_and_are_saved(tmp_path):
    training, validation, holdout = three(numbers)
    model = LogisticRegression().fit(training.X, training.y)
    rows = training.fit | {"validation": validation, "holdout": holdout, "constraints": PARITY}
    ones, zeros = (ff.repair(model, **rows, pos_label=label) for label in (1, 0))
    assert ones[-1].swaps.gained.tolist() == pytest.approx(zeros[-1].swaps.lost.tolist(), abs=5)
    assert ones[-1].change.rules["rules"][0]["words"] == zeros[-1].change.rules["rules"][-1]["words"]
    ones.save(tmp_path / "front")
    assert ff.load(tmp_path / "front")[-1].explain() == ones[-1].explain()


def test_rules_name_no_id_even_if_it_is_kept():
    parts = [
        part._replace(X=part.X.assign(customer_id=np.arange(4000) + 4000 * k)) for k, part in enumerate(three(table))
    ]
    front = ff.train(**parts[0].fit, validation=parts[1], constraints=PARITY, keep=["customer_id"])
    assert "kept as you asked" in front.record.columns["customer_id"]
    assert front[-1].change.rules and not any("customer_id" in point.explain() for point in front)
