"""Sums that add, cut-offs that cannot miss a gap, and memory that grows linearly."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

import fairfront as ff
from fairfront.auditing import scores
from fairfront.core import pairs, survey

RANDOM = np.random.default_rng(0)


def score_gap(values, groups, **options):
    return ff.audit(y_pred=values, task="regression", sensitive_features=groups, **options).gap().value


@pytest.mark.parametrize(
    ("large", "small"),
    [
        (RANDOM.normal(size=50_000), RANDOM.normal(5, 0.01, 40)),
        (RANDOM.integers(3, size=5000), RANDOM.integers(4, size=300)),
        (RANDOM.uniform(1e3, 9e3, 80_000), np.r_[RANDOM.uniform(1e3, 9e3, 60_000), np.full(3000, 5e3)]),
        (1e9 + RANDOM.normal(0, 60, 3000), 1e9 + RANDOM.normal(45, 60, 3000)),
    ],
    ids=["a small group in the tail", "ties", "a tie among sampled rows", "large numbers"],
)
def test_the_gap_is_within_a_hundredth_of_that_at_the_worst_cut_off(large, small):
    found = score_gap(np.r_[large, small], np.repeat([0, 1], [len(large), len(small)]))
    assert ks_2samp(large, small).statistic - 0.01 <= found <= ks_2samp(large, small).statistic + 1e-12


def test_each_stratum_has_its_own_cut_offs():
    job, sex = RANDOM.choice(3, 50_000, p=[0.6, 0.395, 0.005]), RANDOM.integers(2, size=50_000)
    pay = 10.0**job * np.exp(RANDOM.normal(0, 0.05, 50_000)) * np.where((job == 2) & (sex == 0), 0.95, 1)
    constraint = ff.Constraint("score_parity", on="sex", within="job")
    found = score_gap(pay, pd.DataFrame({"sex": sex, "job": job}), constraints=constraint)
    assert found == pytest.approx(ks_2samp(*(pay[(job == 2) & (sex == k)] for k in (0, 1))).statistic, abs=0.01)


@pytest.mark.parametrize("form", ["labels", "memberships", "probabilities"])
def test_with_clusters_every_cut_off_has_the_bound_of_the_same_decisions(form):
    """Two values leave one cut-off, whose sums come from other code than those of decisions."""
    cluster, chance = RANDOM.integers(60, size=4000), RANDOM.random(4000)
    decided = RANDOM.random(4000) < 0.2 + 0.3 * RANDOM.random(60)[cluster] + 0.2 * chance
    table = pd.DataFrame({"a": chance, "b": 1 - chance})
    groups = {
        "labels": chance > 0.5,
        "memberships": ff.Memberships(table, 0.4),
        "probabilities": ff.Probabilities(table),
    }
    options = {"sensitive_features": groups[form], "clusters": cluster, "sample_weight": RANDOM.uniform(1, 3, 4000)}
    by_cutoff = ff.audit(y_pred=decided * 1.0, task="regression", **options).gap()
    assert by_cutoff == pytest.approx(ff.audit(y_pred=decided, **options).gap())


def test_rows_in_pieces_and_pairs_in_blocks_give_the_same_figures(monkeypatch):
    chance, score = RANDOM.random((2, 3000))
    people = {
        "race": ff.Probabilities({"a": chance, "b": 1 - chance}),
        "site": RANDOM.integers(12, size=3000).astype(str),
    }
    policy = [ff.Constraint("score_parity", on=name) for name in people] + [ff.Constraint("equalized_odds", on="race")]

    def figures():
        audit = ff.audit(score > np.roll(score, 1), y_score=score, sensitive_features=people, constraints=policy)
        return np.array([part.gap() for part in audit])

    whole = figures()
    monkeypatch.setattr(survey, "_ROWS_AT_ONCE", 700)
    monkeypatch.setattr(pairs, "_BLOCK", 50)
    np.testing.assert_allclose(figures(), whole, rtol=1e-9)


@pytest.mark.parametrize("seed", [0, 1, 42])
def test_sampling_is_unrelated_to_the_draws_that_made_the_scores(seed, monkeypatch):
    monkeypatch.setattr(scores, "EXACTLY_RANKED", 1000)
    monkeypatch.setattr(survey, "_LEAST_SAMPLED", 1000)
    monkeypatch.setattr(survey, "SAMPLED_PER_GROUP", 2000)
    score, noise = np.random.default_rng(seed).random((2, 60_000))
    label, group = noise < score, np.arange(60_000) % 2
    found = ff.audit(label, y_score=score, sensitive_features=group).overall["auc"]
    assert found == pytest.approx(roc_auc_score(label, score), abs=1e-4)


def test_the_aucs_of_a_large_table_are_right_to_four_digits(monkeypatch):
    monkeypatch.setattr(scores, "EXACTLY_RANKED", 1000)
    monkeypatch.setattr(survey, "SAMPLED_PER_GROUP", 10_000)
    group, score = RANDOM.random(60_000) < 0.01, RANDOM.random(60_000)
    label = RANDOM.random(60_000) < score
    score = np.where(group, 0.5 + score / 1000, score)
    found = ff.audit(label, y_score=score, sensitive_features=group).by_group.auc
    np.testing.assert_allclose(found, [roc_auc_score(label[group == k], score[group == k]) for k in (0, 1)], atol=1e-4)


@pytest.mark.parametrize("rows", [7, 8, 1001])
def test_the_median_is_exact(rows):
    score = RANDOM.normal(size=rows)
    audit = ff.audit(y_score=score, threshold="median", sensitive_features=np.arange(rows) % 2)
    assert audit.cut.threshold == np.median(score)


def peak_memory(groups=30, strata=1, constraints=1, criterion="demographic_parity"):
    rows = 20 * groups * strata
    people = {f"g{place}": RANDOM.integers(groups, size=rows).astype(str) for place in range(constraints)}
    policy = [ff.Constraint(criterion, on=name, within="job", max_gap=0.1) for name in people]
    options = {
        "y_score": RANDOM.random(rows),
        "sensitive_features": people | {"job": (np.arange(rows) % strata).astype(str)},
    }
    tracemalloc.start()
    audit = ff.audit(**options, constraints=policy)
    assert audit.verdict != "met" and audit.gap().value > 0 and len(audit.by_group)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize(
    ("usual", "ten_times"),
    [
        ({"groups": 30, "strata": 10}, {"groups": 300}),
        ({"groups": 30, "strata": 10}, {"strata": 100}),
        ({"strata": 10, "constraints": 3}, {"constraints": 30}),
        ({"groups": 5, "strata": 10, "criterion": "score_parity"}, {"strata": 100}),
    ],
)
def test_memory_grows_linearly(usual, ten_times):
    assert peak_memory(**usual | ten_times) < 12 * peak_memory(**usual)
