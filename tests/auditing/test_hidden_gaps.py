"""Gaps and rows that a verdict could overlook, each beside its true value."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact, ks_2samp
from sklearn.linear_model import LogisticRegression

import fairfront as ff

PARITY = "demographic_parity"


def estimated(rows=40_000, seed=0):
    """Calibrated probabilities, the true group, and decisions whose true gap is 0.2."""
    random = np.random.default_rng(seed)
    chance = random.random(rows)
    group = random.random(rows) < chance
    return pd.DataFrame({"a": chance, "b": 1 - chance}), group, random.random(rows) < 0.5 - 0.2 * group, random


def audits_by(part, probabilities, decision, assume=None):
    attributes = {"race": probabilities, "part": part}
    within = ff.Constraint(PARITY, on="race", within="part")
    yield lambda: ff.audit(y_pred=decision, sensitive_features=attributes, constraints=within, assume=assume)
    yield lambda: ff.audit(y_pred=decision, sensitive_features=attributes, assume=assume)
    yield lambda: ff.audit(y_pred=decision, sensitive_features=probabilities, by=part, assume=assume)


def test_probabilities_must_be_calibrated_in_a_part_that_is_related_to_the_groups():
    table, group, decision, random = estimated()
    part = random.random(len(group)) < np.where(group, 0.2, 0.8)
    for audit in audits_by(part, ff.Probabilities(table), decision):
        with pytest.raises(ff.InputError, match="calibrated_within"):
            audit()

    odds = table.a / table.b * np.where(part, 0.25, 4)  # Bayes' rule, given the part
    stated = ff.Probabilities({"a": odds / (1 + odds), "b": 1 / (1 + odds)})
    for audit in audits_by(part, stated, decision, "calibrated_within"):
        assert audit().gap().value == pytest.approx(0.2, abs=0.04)


def test_nothing_is_asked_of_an_unrelated_part_or_of_certain_probabilities():
    table, group, decision, random = estimated()
    unrelated, related = random.random((2, len(group))) < [np.full(len(group), 0.5), np.where(group, 0.2, 0.8)]
    certain = pd.DataFrame({"a": group, "b": ~group}).astype(float)
    for part, probabilities in [(unrelated, table), (related, certain)]:
        for audit in audits_by(part, ff.Probabilities(probabilities), decision):
            assert audit().gap().value == pytest.approx(0.2, abs=0.04)


def test_the_chance_of_no_named_group_counts_as_unknown():
    table, _, decision, _ = estimated(4000)
    policy = ff.Constraint(PARITY, max_gap=0.9, max_unknown=0.1)
    declined = np.tile([0.7, 0.8], 2000)
    mostly_declined = ff.Probabilities(table.mul(1 - declined, axis=0).assign(Declined=declined))
    audit = ff.audit(y_pred=decision, sensitive_features=mostly_declined, unknown="Declined", constraints=policy)
    assert (audit.verdict, audit.to_dict()["coverage"]["with_group"]) == ("inconclusive", 1000)


@pytest.mark.parametrize("form", [ff.Probabilities, ff.Memberships])
def test_rows_that_are_left_out_are_counted_in_every_form(form):
    table = pd.get_dummies(np.repeat(["a", "b", "c"], [500, 400, 30])).astype(float)
    audit = ff.audit(y_pred=np.arange(930) % 2, sensitive_features=form(table), min_group_size=50, small_groups="drop")
    coverage = audit.to_dict()["coverage"]
    assert (coverage["with_group"], coverage["left_out"]) == (930, 30)


def test_max_unknown_limits_the_weight_too_and_is_never_ignored():
    group = np.repeat([None, "a", "b"], [20, 490, 490])
    rows = {"y_pred": np.arange(1000) % 2, "sensitive_features": group}
    policy = ff.Constraint(PARITY, max_gap=0.3, max_unknown=0.05)
    assert ff.audit(**rows, constraints=policy).verdict == "met"
    heavy = ff.audit(**rows, constraints=policy, sample_weight=np.where(pd.isna(group), 49, 1))
    assert heavy.verdict == "inconclusive"
    assert "50.0% of the weight is in no group" in heavy.finding()
    with pytest.raises(ff.InputError, match="has none"):
        ff.audit(**rows, constraints=ff.Constraint(PARITY, max_unknown=0.01))


def test_a_shared_cluster_does_not_make_few_rows_significant():
    decision, group = np.arange(2012) >= 1812, np.arange(2012) >= 12
    clusters = np.r_[12, np.arange(1, 2012)]
    audit = ff.audit(y_pred=decision, sensitive_features=group, clusters=clusters, favorable=True)
    assert audit.impact_ratios.p_value.min() > fisher_exact([[0, 12], [200, 1800]]).pvalue / 3


def test_a_heavy_tail_that_understates_the_deviation_shows_no_breach():
    random, shift = np.random.default_rng(0), 10
    true_gap = shift / np.sqrt((np.exp(4) - 1) * np.exp(4) + shift**2 / 4)
    group, policy = np.arange(5000) % 2, ff.Constraint("mean_parity", max_gap=true_gap)
    samples = random.lognormal(0, 2, (40, 5000)) + shift * group
    audits = [ff.audit(y_pred=own, task="regression", sensitive_features=group, constraints=policy) for own in samples]
    assert sum(audit.verdict == "breached" for audit in audits) <= 2


@pytest.mark.parametrize("rows", [1000, 20_000])
def test_the_gap_at_a_narrow_pile_of_scores_is_measured_in_full(rows):
    first, second = np.random.default_rng(rows).random((2, rows))
    piled = np.where((first > 0.5) & (first < 0.55), 0.5 + (first - 0.5) / 1000, first)
    audit = ff.audit(y_pred=np.r_[piled, second], task="regression", sensitive_features=np.repeat([0, 1], rows))
    assert audit.gap().value == pytest.approx(ks_2samp(piled, second).statistic, abs=1e-12)


@pytest.mark.parametrize("shown_by", ["the group", "a period", "another constraint"])
def test_labels_that_follow_decisions_anywhere_show_no_gap(shown_by):
    random = np.random.default_rng(0)
    label, woman, early = random.random((3, 12_000)) < 0.5
    decision = label ^ (random.random(12_000) < 0.2)  # the true gap is 0
    hidden = woman & ~decision & (early | (shown_by == "the group"))
    policy = [ff.Constraint("equalized_odds", on="woman", max_gap=0.05)]
    if shown_by == "another constraint":
        policy.append(ff.Constraint(PARITY, on="woman", within="early"))
    audit = ff.audit(
        np.where(hidden, np.nan, label),
        decision * 1,
        sensitive_features={"woman": woman, "early": early},
        constraints=policy,
        by=early if shown_by == "a period" else None,
    )
    assert audit.verdict == "inconclusive"
    assert "after one of the two decisions only" in audit.finding()
    assert np.isnan(audit[0].by_group.fpr[True])
    assert not audit[0].gap().low > 0


def test_selective_labels_void_every_group_that_shares_their_rows():
    table, group, decision, random = estimated(10_000)
    label = np.where(group & ~decision, np.nan, random.random(10_000) < 0.5)
    nurse = random.random(10_000) < np.where(group, 0.4, 0.1)
    policy = ff.Constraint("true_positive_rate_parity", max_gap=0.2)
    for groups in (ff.Probabilities(table), ff.Memberships({"a": group, "b": ~group, "nurse": nurse})):
        audit = ff.audit(label, decision * 1, sensitive_features=groups, constraints=policy)
        assert audit.verdict == "inconclusive"
        assert audit.by_group.tpr.isna().all() and np.isnan(audit.accuracy)


def test_labels_that_follow_the_original_model_certify_no_other(tmp_path):
    random = np.random.default_rng(0)
    X, group = random.normal(size=(12_000, 3)), random.integers(2, size=12_000)
    X[:, 1] += 2 * group
    y = (X[:, 0] + random.normal(size=12_000) > 0) * 1
    model = LogisticRegression().fit(X[:4000], y[:4000])
    seen = np.where((group == 0) & (model.predict(X) == 0), np.nan, y)
    front = ff.repair(
        model,
        X[:4000],
        y[:4000],
        sensitive_features=group[:4000],
        validation=(X[4000:], seen[4000:], group[4000:]),
        constraints="true_positive_rate_parity",
    )
    front.save(tmp_path / "front", report=True)
    for each in (front, ff.load(tmp_path / "front")):
        assert len(each) > 1 and all(np.isnan(point.audit.by_group.tpr[0]) for point in each)
        with pytest.raises(ff.ToleranceNotMet, match="after one of the two decisions"):
            each.select(max_gap=0.1)
        assert each.verdict == "inconclusive"


@pytest.mark.parametrize("blanks", ["likely members", "unlikely members", "whole clusters"])
def test_missing_decisions_never_make_a_pass_easier(blanks):
    table, group, _, random = estimated(10_000)
    decision = (random.random(10_000) < 0.02) * 1.0
    site = np.arange(10_000) // 100
    options = {"sensitive_features": ff.Probabilities(table)}
    blank = table.a > 0.94 if blanks == "likely members" else table.a < 0.15
    if blanks == "whole clusters":
        options, blank = {"sensitive_features": group, "clusters": site}, site < 10
    for filling in (0, 1, group, ~group):
        tight = ff.audit(y_pred=np.where(blank, filling, decision), confidence=0.9, **options).gap().high
        policy = ff.Constraint(PARITY, max_gap=min(0.99 * tight, 1))
        assert not ff.audit(y_pred=np.where(blank, np.nan, decision), constraints=policy, **options).passed


def test_a_decision_that_hides_labels_is_not_taken_for_one_that_is_never_made():
    random = np.random.default_rng(0)
    X, group = random.normal(size=(6000, 3)), random.integers(2, size=6000)
    y = (X[:, 0] + random.normal(size=6000) > 0) * 1
    model = LogisticRegression().fit(X[:2000], y[:2000])
    seen = np.where(model.predict(X) == 0, np.nan, y)
    rows = {"sensitive_features": group[:2000], "validation": (X[2000:], seen[2000:], group[2000:])}
    front = ff.repair(model, X[:2000], seen[:2000], **rows, constraints=PARITY, points=3)
    assert "almost never predicts" not in " ".join(front.notes)


def test_sentences_say_what_missing_decisions_leave_unknown():
    table, _, decision, _ = estimated(4000)
    decision = np.where(np.arange(4000) % 2, decision, np.nan)
    policy = ff.Constraint(PARITY, max_gap=0.3)
    finding = ff.audit(y_pred=decision, sensitive_features=ff.Probabilities(table), constraints=policy).finding()
    assert "the true gap among the rows with a decision is" in finding
    assert "and may be 1.000" in finding


@pytest.mark.parametrize("sampled", [0.15, 0.3, 0.7])
def test_labels_on_a_sample_of_one_decision_hide_no_gap(sampled):
    random = np.random.default_rng(0)
    label, group = random.random((2, 60_000)) < 0.5
    decision = random.random(60_000) < np.where(label, np.where(group, 0.8, 0.5), 0.2)  # the true gap is 0.3
    is_seen = decision | (random.random(60_000) < sampled)
    policy = ff.Constraint("true_positive_rate_parity", max_gap=0.29)
    audit = ff.audit(np.where(is_seen, label, np.nan), decision * 1, sensitive_features=group, constraints=policy)
    assert audit.verdict == "inconclusive" and "sample_weight" in audit.finding()
    assert audit.gap().low < 0.3 < audit.gap().high
    assert audit.by_group.tpr_low[False] < 0.5 < audit.by_group.tpr_high[False]

    weight = np.where(decision, 1, 1 / sampled)[is_seen]
    advised = ff.audit(label[is_seen], decision[is_seen], sensitive_features=group[is_seen], sample_weight=weight)
    assert advised.gap().value == pytest.approx(0.3, abs=0.03)


def test_precision_needs_no_labels_of_negative_decisions():
    random = np.random.default_rng(0)
    label, group, decision = random.random((3, 6000)) < 0.5
    options = {"sensitive_features": group, "constraints": ff.Constraint("predictive_parity", max_gap=0.1)}
    audit = ff.audit(np.where(decision, label, np.nan), decision * 1, **options)
    assert audit.verdict == "met" and audit.gap() == ff.audit(label, decision, **options).gap()
    assert audit.by_group.tpr.isna().all()
    with pytest.raises(ff.InputError, match="after one of the two decisions"):
        ff.audit(np.where(decision, np.nan, label), decision * 1, **options)


@pytest.mark.parametrize(("sites", "unfair_share"), [(10, 0.15), (20, 0.08), (40, 0.05)])
@pytest.mark.parametrize("measure", ["gap", "ratio", "mean"])
def test_a_rare_kind_of_site_that_the_rows_lack_is_allowed_for(sites, unfair_share, measure):
    random = np.random.default_rng(sites)
    site = np.repeat(np.arange(sites), 2000)
    group = np.arange(len(site)) % 2
    true_gap = 0.45 * unfair_share
    policy = {
        "gap": ff.Constraint(PARITY, max_gap=true_gap),
        "ratio": ff.Constraint(PARITY, min_ratio=1 - true_gap / 0.5),
        "mean": ff.Constraint("mean_parity", max_gap=true_gap / 0.5),
    }[measure]
    passes = 0
    for _ in range(40):
        is_unfair = random.random(sites) < unfair_share
        decision = (random.random(len(site)) < 0.5 - 0.45 * group * is_unfair[site]) * 1.0
        audit = ff.audit(y_score=decision, sensitive_features=group, clusters=site, constraints=policy, favorable=1)
        passes += audit.passed
    assert passes <= 3


def test_labels_that_are_too_mildly_uneven_to_show_pass_no_more_often():
    random = np.random.default_rng(0)
    policy, passes = ff.Constraint("true_positive_rate_parity", max_gap=0.1), 0
    for _ in range(200):
        label, group = random.random((2, 6000)) < [[0.4], [0.5]]
        decision = random.random(6000) < np.where(label, np.where(group, 0.6, 0.7), 0.2)
        is_seen = random.random(6000) < np.where(group & ~decision, 0.255, 0.3)
        passes += ff.audit(
            np.where(is_seen, label, np.nan), decision * 1, sensitive_features=group, constraints=policy
        ).passed
    assert passes <= 15


def test_more_rows_are_not_advised_where_missing_decisions_are_the_doubt():
    random = np.random.default_rng(0)
    group = random.integers(2, size=10_000)
    decision = np.where(random.random(10_000) < 0.2, np.nan, random.random(10_000) < 0.4 + 0.11 * group)
    finding = ff.audit(
        y_pred=decision, sensitive_features=group, constraints=ff.Constraint(PARITY, max_gap=0.11)
    ).finding()
    assert "Fill them in" in finding and "More rows" not in finding


@pytest.mark.parametrize("criterion", ["equalized_odds", "predictive_parity", "error_parity"])
@pytest.mark.parametrize("classes", [2, 3])
def test_rows_that_lack_both_decision_and_label_may_hold_the_gap(criterion, classes):
    random = np.random.default_rng(0)
    label, group = random.integers(classes, size=8000), random.random(8000) < 0.5
    is_wrong = group & (random.random(8000) < 0.3)
    decision = np.where(is_wrong, (label + 1) % classes, label)
    options = {"sensitive_features": group, "constraints": ff.Constraint(criterion, max_gap=0.05)}
    options["task"] = "multiclass" if classes > 2 else None
    assert ff.audit(label, decision, **options).verdict == "breached"
    assert ff.audit(*np.where(is_wrong, np.nan, [label, decision]), **options).verdict == "inconclusive"


@pytest.mark.parametrize("criterion", ["mean_parity", "error_parity"])
def test_missing_predictions_may_be_outliers(criterion):
    random = np.random.default_rng(0)
    label, group = random.uniform(0.02, 0.1, 40_000), np.arange(40_000) % 2
    prediction = label + random.normal(0, 0.01, 40_000)
    is_odd = (group == 1) & (np.arange(40_000) < 800)
    policy = ff.Constraint(criterion, max_gap=0.1 if criterion == "mean_parity" else 0.001)
    options = {"task": "regression", "sensitive_features": group, "constraints": policy}
    assert ff.audit(label, prediction, **options).verdict == "met"
    assert ff.audit(label, np.where(is_odd, 0.9, prediction), **options).verdict == "breached"
    with_blanks = ff.audit(label, np.where(is_odd, np.nan, prediction), **options)
    assert with_blanks.verdict == "inconclusive" and "Fill them in" in with_blanks.finding()
    assert "inconclusive" in with_blanks.page() and with_blanks.to_dict()


def test_missing_decisions_have_a_sampling_error_of_their_own():
    group = np.repeat(["a", "b"], [800, 3200])
    options = {"sensitive_features": group, "constraints": ff.Constraint(PARITY, max_gap=0.11)}
    for filling in (1, np.nan):  # the Clopper-Pearson bound on 75 of 800 is 0.1125
        assert ff.audit(y_pred=np.where(np.arange(4000) < 75, filling, 0), **options).verdict == "inconclusive"


@pytest.mark.parametrize(("first", "second"), [(60, 75), (36, 45), (40, 50)])
def test_an_estimate_that_equals_its_tolerance_meets_it(first, second):
    decision = np.r_[np.arange(100) < first, np.arange(100) < second]
    policy = ff.Constraint(PARITY, min_ratio=0.8, max_gap=(second - first) / 100)
    options = {"constraints": policy, "favorable": True, "confidence": None}
    assert ff.audit(y_pred=decision, sensitive_features=np.repeat([0, 1], 100), **options).verdict == "met"
