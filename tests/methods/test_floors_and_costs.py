"""Fronts under floors, ratios and each row's own costs, checked on new rows with NumPy."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

import fairfront as ff
from tests.support import PARITY, Part, numbers

TRAINING, VALIDATION, NEW = (numbers(rows, seed, offset=-1) for seed, rows in enumerate((8_000, 16_000, 100_000)))
MODELS = {"linear": LogisticRegression(), "booster": lightgbm.LGBMClassifier(n_estimators=30, verbose=-1)}


def repaired(model, constraints, parts=(TRAINING, VALIDATION), **options):
    training, validation = parts
    return ff.repair(
        model.fit(training.X, training.y), **training.fit, validation=validation, constraints=constraints, **options
    )


def means(values, among=True, part=NEW):
    return np.array([np.asarray(values)[among & (part.s == group)].mean() for group in (0, 1)])


@pytest.mark.parametrize("model", MODELS)
def test_a_floor_holds_on_new_rows_and_costs_less_than_one_threshold(model):
    front = repaired(MODELS[model], ff.Constraint("true_positive_rate", at_least=0.7))
    decided, scores = front.select().predict(NEW.X), front[0].decision_function(NEW.X)
    least = means(decided, NEW.y == 1).min()
    assert means(scores > 0, NEW.y == 1).min() < 0.6 < 0.7 < least
    cut = np.quantile(scores[(NEW.y == 1) & (NEW.s == 0)], 1 - least)
    assert np.mean(decided == NEW.y) > np.mean((scores > cut) == NEW.y)


@pytest.mark.parametrize("model", MODELS)
def test_a_ceiling_and_a_gap_are_certified_together(model):
    policy = [ff.Constraint("false_positive_rate", at_most=0.08), ff.Constraint("equal_opportunity", max_gap=0.08)]
    decided = repaired(MODELS[model], policy).select().predict(NEW.X)
    assert means(decided, NEW.y == 0).max() < 0.08 and np.ptp(means(decided, NEW.y == 1)) < 0.08


def test_with_no_level_the_front_runs_to_the_best_worst_group():
    front = repaired(MODELS["linear"], "worst_group_accuracy")
    worst = [
        min(means(point.predict(NEW.X) == NEW.y, NEW.y == label).min() for label in (0, 1))
        for point in (front[0], front.select())
    ]
    assert worst[0] < 0.55 and worst[1] > 0.74


def test_a_floor_that_cannot_be_met_is_not():
    policy = [ff.Constraint("true_positive_rate", at_least=0.95), ff.Constraint("precision", at_least=0.95)]
    with pytest.raises(ff.ToleranceNotMet):
        repaired(MODELS["linear"], policy).select()


def test_an_own_rate_is_saved_with_the_front(tmp_path):
    missed = ff.Rate("missed", of=["fn"], among=["fn", "tp"])
    repaired(MODELS["linear"], ff.Constraint(missed, min_ratio=0.7)).save(tmp_path, report=True)
    rates = means(1 - ff.load(tmp_path).select().predict(NEW.X), NEW.y == 1)
    assert rates.min() / rates.max() > 0.7


def test_premiums_are_brought_within_five_percent():
    training, validation, new = (
        part._replace(y=100 + 10 * part.X[:, 0] + 5 * part.X[:, 1] + part.y) for part in (TRAINING, VALIDATION, NEW)
    )
    front = repaired(LinearRegression(), ff.Constraint("mean_parity", min_ratio=0.95), (training, validation))
    before, after = (means(point.predict(new.X)) for point in (front[0], front.select()))
    assert before.min() / before.max() < 0.85 and 0.95 < after.min() / after.max() < 0.98


def test_a_miscalibrated_group_is_brought_within_the_ceiling():
    def shifted(part):
        return part._replace(
            y=(np.random.default_rng(len(part.y)).random(len(part.y)) < expit(part.X[:, 0] + part.X[:, 1])) * 1
        )

    model = LogisticRegression().fit(TRAINING.X, TRAINING.y)
    training, validation, new = map(shifted, (TRAINING, numbers(60_000, 5), NEW))
    front = ff.repair(
        model, **training.fit, validation=validation, constraints=ff.Constraint("calibration_error", at_most=0.1)
    )

    def error(point):
        rows = pd.DataFrame({"score": point.predict_proba(new.X)[:, 1], "y": new.y, "s": new.s})
        tenth = rows.groupby("s").score.transform(lambda own: pd.qcut(own, 10, labels=False))
        return (rows.score - rows.y).groupby([rows.s, tenth]).mean().abs().max()

    assert error(front.select()) < 0.1 < error(front[0])


def loans(part):
    random = np.random.default_rng(len(part.y))
    X = pd.DataFrame(part.X, columns=list("abcde")).assign(amount=random.lognormal(8, 1, len(part.y)))
    return Part(X.assign(interest=X.amount * random.uniform(0.05, 0.6, len(X))), part.y, part.s)


@pytest.mark.parametrize("volume", [None, 0.5])
def test_each_rows_own_costs_raise_the_profit(volume):
    *parts, new = map(loans, (TRAINING, VALIDATION, NEW))
    options = {"parts": parts, "favorable": 0, "favorable_rate": volume}
    costs = {"false_positive": "interest", "false_negative": "amount"}
    plain = repaired(MODELS["booster"], PARITY, **options).select(max_gap=0.1)
    front = repaired(MODELS["booster"], PARITY, objective=costs, **options)

    def lost(point):
        decided = point.predict(new.X)
        return np.mean(new.X.interest * (decided > new.y) + new.X.amount * (decided < new.y))

    point = front.select(max_gap=0.1)
    assert lost(point) < 0.95 * lost(plain)
    assert front.table.cost[front.index(point)] == pytest.approx(lost(point), rel=0.15)


@pytest.mark.parametrize(
    ("name", "ours"),
    [
        ("EqualizedOdds", "equalized_odds"),
        ("statistical_parity_difference", PARITY),
        ("equal_opportunity_difference", "true_positive_rate_parity"),
        ("FNR Parity", "false_negative_rate_parity"),
        ("fdr_disparity", "false_discovery_rate_parity"),
        ("recall_score_group_min", "true_positive_rate"),
    ],
)
def test_peers_names_are_understood(name, ours):
    assert ff.Constraint(name).criterion == ours


def test_labels_that_follow_a_decision_certify_no_calibration():
    random = np.random.default_rng(0)
    risk = random.uniform(0.1, 0.5, 50_000)
    y = random.random(len(risk)) < risk
    decided = random.random(len(y)) < np.where(y, 0.8, 0.2)
    known = np.where(random.random(len(y)) < np.where(decided, 0.9, 0.2), y, np.nan)
    among_known = risk * 0.76 / (risk * 0.76 + (1 - risk) * 0.34)
    asked = {
        "y_score": among_known,
        "sensitive_features": np.arange(len(y)) % 2,
        "constraints": ff.Constraint("calibration_error", at_most=0.1),
    }
    assert ff.audit(y, decided, **asked).verdict == "breached"
    uneven = ff.audit(known, decided, **asked)
    assert uneven.highest().value < 0.05 and uneven.verdict == "inconclusive"


def test_a_stated_ceiling_may_take_most_of_the_positive_decisions():
    point = repaired(MODELS["booster"], ff.Constraint("false_positive_rate", at_most=0.02)).select()
    assert means(point.predict(NEW.X), NEW.y == 0).max() < 0.02
