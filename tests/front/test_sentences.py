"""What a page says is true of the model and the rows that it is about."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier

import fairfront as ff
from fairfront.presentation import explanation
from fairfront.presentation.audit_sentences import finding
from fairfront.presentation.formats import beside, decimal
from fairfront.presentation.losers import BeforeAndAfter
from fairfront.presentation.names import NO_NAMES
from tests.support import PARITY, numbers

TRAINING, VALIDATION, HOLDOUT = (numbers(4_000, seed) for seed in range(3))
ROW = np.arange(8_000)
SEX = np.where(ROW % 2, "F", "M")


def words_of(page):
    return " ".join(re.sub(r"<style.*?</style>|<svg.*?</svg>|<[^>]+>", " ", page, flags=re.DOTALL).split())


def test_a_loss_that_only_the_slope_shows_is_named():
    def rows(seed):
        random = np.random.default_rng(seed)
        chance = random.uniform(0.25, 0.75, 20_000)
        is_woman = random.random(20_000) < chance
        X = np.column_stack([random.normal(size=20_000), is_woman])
        return X, (X[:, 0] > 0) * 1, ff.Probabilities({"F": chance, "M": 1 - chance})

    models = {"before": lambda X: expit(3 * X[:, 0]), "after": lambda X: expit(3 * X[:, 0] + 2 - 3 * X[:, 1])}
    front = ff.front_of(models, validation=rows(0), holdout=rows(1), constraints=PARITY, favorable=1)
    (after,) = (point for point in front if point.label == "after")
    assert re.search("By the slope estimate[^.]*falls for F from", words_of(ff.Front([after], front.record).page()))


def test_drivers_in_two_units_are_not_set_side_by_side():
    def counts(part):
        return part.X, np.random.default_rng(len(part.y)).poisson(np.exp(1 + 0.4 * part.X[:, 0])), part.s

    X, y, _ = counts(TRAINING)
    models = {"log": PoissonRegressor(alpha=0).fit(X, y), "flat": LinearRegression().fit(X, y / 4 + 2)}
    front = ff.front_of(models, validation=counts(VALIDATION), constraints="mean_parity")
    baseline, other = sorted(front, key=lambda point: not point.is_baseline)
    units = [ff.drivers(point, X, sensitive_features=TRAINING.s) for point in (baseline, other)]
    baseline, other = (
        replace(point, change=replace(point.change, drivers=own)) for point, own in zip((baseline, other), units)
    )
    pair = BeforeAndAfter(other, baseline.audit, other.audit, NO_NAMES)
    drivers, *_ = explanation.tables(pair, baseline)
    assert "another unit" in drivers.note and all(getattr(column, "before", None) is None for column in drivers.columns)


def test_rules_say_when_they_are_measured_from_other_thresholds():
    model = LogisticRegression().fit(*TRAINING[:2])
    lenient = FixedThresholdClassifier(LogisticRegression(C=1e-3), threshold=0.3).fit(*TRAINING[:2])
    (other,) = (point for point in ff.front_of([model, lenient], validation=VALIDATION) if not point.is_baseline)
    assert "each measured from its own threshold" in other.explain()


def test_a_sum_of_confirmed_fronts_has_one_earlier_round_and_its_own_choice():
    def confirmed(strength, tolerance):
        model = LogisticRegression(C=strength).fit(*TRAINING[:2])
        asked = {"sensitive_features": TRAINING.s, "validation": VALIDATION, "constraints": PARITY, "points": 4}
        front = ff.repair(model, *TRAINING[:2], **asked, objective="accuracy")
        chosen = tolerance and front.select(max_gap=tolerance)
        return front.with_holdout(HOLDOUT), chosen

    (first, chosen), (second, _) = confirmed(1, 0.15), confirmed(1e-3, None)
    both = second + first
    (earlier,) = both.record.rounds
    assert both[earlier["chosen"]].predictor is chosen.predictor and len(earlier["tried"]) == 1


def test_a_comparisons_table_gives_the_verdict_of_the_periods_too():
    late = ROW >= 4_000
    models = {"even": ROW // 2 % 2, "swinging": np.where((SEX == "F") == late, ROW // 2 % 5 > 0, ROW // 2 % 5 == 0) * 1}
    compared = ff.audit(
        y_pred=models, sensitive_features=SEX, by=late * 1, constraints=ff.Constraint(PARITY, max_gap=0.1)
    )
    assert re.search(r"swinging 8,000 [^A-Za-z]*rate of.*? met breached", words_of(compared.page()))


def test_a_period_that_awaits_its_labels_says_so_beside_its_breach():
    late = ROW >= 4_000
    decided = np.where(late & (SEX == "F"), ROW // 2 % 5 < 2, ROW // 2 % 2)
    decided = np.where(late & (SEX == "M"), ROW // 2 % 5 < 3, decided)
    policy = [ff.Constraint(PARITY, max_gap=0.1), ff.Constraint("true_positive_rate_parity", max_gap=0.2)]
    labels = pd.Series(ROW // 4 % 2).where(~late)
    finding = ff.audit(labels, decided, sensitive_features=SEX, by=late * 1, constraints=policy).finding()
    assert "no labels there yet" in finding and "Merge" not in finding


def test_the_mean_score_of_labelled_rows_is_called_so():
    scores, labels = 0.2 + 0.6 * (ROW // 2 % 2), pd.Series(ROW // 4 % 2).where(ROW % 7 > 0)
    assert "Mean score of labelled rows" in ff.audit(labels, y_score=scores, sensitive_features=SEX).page()


def test_a_tiny_groups_level_is_withheld_from_a_printed_comparison():
    groups, floor = np.where(ROW < 2, "two", SEX), ff.Constraint("selection_rate", at_least=0.1)
    models = {"a": (ROW > 0) * 1, "b": (ROW != 1) * 1}
    assert "withheld" in str(ff.audit(y_pred=models, sensitive_features=groups, constraints=floor)).split("Verdict")[0]


@pytest.mark.parametrize(("value", "text"), [(0.02163, "0.0216"), (0.0231, "0.023")])
def test_a_figure_is_not_rounded_across_its_tolerance(value, text):
    assert beside(0.0217, decimal)(value) == text


def test_a_dropped_group_with_the_highest_rate_is_named():
    groups = np.where(ROW < 100, "few", SEX)
    decided = (ROW < 100) | (ROW // 2 % 2 == 0)
    audit = ff.audit(y_pred=decided, sensitive_features=groups, favorable=True, min_group_size=200, small_groups="drop")
    assert "few (100 rows) was left out for its size, and has 2.000 times" in words_of(audit.page())


def test_rows_of_unknown_group_do_not_hide_that_a_correction_is_a_proxy():
    def score(X):
        return expit(X[:, 0] + X[:, 1])

    is_blank = np.arange(len(HOLDOUT.y)) % 5 < 3
    weights = np.where(HOLDOUT.X[:, 1] > 0, 3.0, 1.0)
    holdout = ff.Rows(HOLDOUT.X, HOLDOUT.y, np.where(is_blank, np.nan, HOLDOUT.s), sample_weight=weights)
    validation = ff.Rows(VALIDATION.X, VALIDATION.y, VALIDATION.s * 1.0, sample_weight=np.ones(len(VALIDATION.y)))
    models = {"before": lambda X: expit(X[:, 0]), "after": score}
    front = ff.front_of(models, validation=validation, holdout=holdout, constraints=PARITY)
    known = ~is_blank
    expected = roc_auc_score(HOLDOUT.s[known], HOLDOUT.X[known, 1], sample_weight=weights[known])
    found = max(max(point.change.proxy_auc) for point in front)
    assert found == pytest.approx(max(expected, 1 - expected), abs=1e-4) and found > 0.8


@pytest.mark.parametrize("within_periods", [False, True])
def test_labels_that_are_only_late_are_not_said_to_follow_the_decision(within_periods):
    random = np.random.default_rng(0)
    period = np.where(ROW < 6_000, 1, 2)
    decided = random.random(8_000) < np.where(period == 1, 0.7, 0.3)
    is_labelled = (period == 1) & ~(within_periods & ~decided & (ROW % 3 == 0))
    y = np.where(is_labelled, random.random(8_000) < 0.5, np.nan)
    constraint = ff.Constraint("true_positive_rate_parity", max_gap=0.1)
    audit = ff.audit(y, decided * 1, sensitive_features=SEX, by=period, constraints=constraint)
    assert ("Labels are rarer" in words_of(audit.page())) == within_periods
    assert ("have no labels yet have other decisions" in audit.finding()) != within_periods


def test_a_period_without_labels_is_named_once():
    y, group = np.random.default_rng(0).integers(2, size=(2, 3_000))
    month = np.repeat(["2026-01", "2026-02", "2026-03"], 1_000)
    policy = [ff.Constraint("equalized_odds", max_gap=0.15), ff.Constraint("demographic_parity", max_gap=0.01)]
    audit = ff.audit(np.where(month == "2026-03", np.nan, y), y, sensitive_features=group, by=month, constraints=policy)
    said = finding(audit)
    assert said.count("2026-03") == said.count("no labels there yet") == 1


def test_a_monitor_claims_nothing_of_labels_that_have_not_come():
    random = np.random.default_rng(0)
    month = np.repeat(["2026-01", "2026-02", "2026-03"], 4_000)
    decided = (random.random(12_000) < np.where(month == "2026-03", 0.6, 0.5)) * 1
    y, group = random.integers(2, size=(2, 12_000))
    is_known = (month == "2026-01") | ((month == "2026-02") & (random.random(12_000) < 0.1))
    limit = ff.Constraint("true_positive_rate_parity", max_gap=0.1)
    audit = ff.audit(np.where(is_known, y, np.nan), decided, sensitive_features=group, by=month, constraints=limit)
    page = audit.page()
    assert "say nothing of those periods" in page and "All rows together" not in page
    assert "more labels" in finding(audit).lower()


def test_more_rows_are_not_offered_as_a_cure_for_a_measured_miss():
    decided = [1] * 28 + [0] * 22 + [1] * 22 + [0] * 28
    limit = ff.Constraint(PARITY, max_gap=0.1)
    said = finding(ff.audit(y_pred=decided, sensitive_features=["a"] * 50 + ["b"] * 50, constraints=limit))
    assert "likelier to show a breach" in said and "would narrow" not in said


@pytest.mark.parametrize("late, cause", [("decision", "one of the two decisions only"), ("group", "Wait for their")])
def test_a_period_with_some_labels_is_not_said_to_have_none(late, cause):
    y, decided, group = np.random.default_rng(0).integers(2, size=(3, 4_000))
    month = np.repeat(["2026-01", "2026-02"], 2_000)
    is_missing = (month == "2026-02") & ((decided if late == "decision" else group) == 1)
    limit = ff.Constraint("true_positive_rate_parity", max_gap=0.15)
    audit = ff.audit(np.where(is_missing, np.nan, y), decided, sensitive_features=group, by=month, constraints=limit)
    assert cause in finding(audit).partition("2026-02")[2]
    assert "no labels yet" not in audit.page() and "no labels there" not in audit.page()
