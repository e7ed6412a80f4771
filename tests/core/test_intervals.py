import numpy as np
import pytest
from scipy import stats

import fairfront as ff
from benchmarks import bounds
from fairfront.core.intervals import upper_bound


def audit_of(counts):
    """From each group's misses and hits."""
    decided = np.concatenate([np.repeat([0, 1], own) for own in counts])
    return ff.audit(y_pred=decided, sensitive_features=np.repeat(range(len(counts)), np.sum(counts, axis=1)))


def test_a_rates_interval_is_clopper_and_pearsons():
    counts = [[17, 3], [5, 0], [0, 1]]
    found = audit_of(counts).by_group[["selection_rate_low", "selection_rate_high"]]
    for (misses, hits), interval in zip(counts, found.to_numpy()):
        assert interval == pytest.approx(list(stats.binomtest(hits, hits + misses).proportion_ci()))


def test_the_bound_on_a_mean_is_near_gaffkes():
    random = np.random.default_rng(0)
    values = random.beta(0.5, 4, 30)
    gaffke = np.quantile(random.dirichlet(np.ones(31), 200_000) @ np.append(values, 1), 0.95)
    assert upper_bound(values.mean(), values.var(), np.array(30), 0.05) == pytest.approx(gaffke, abs=0.005)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("rates", "sizes"),
    [
        ([0.3, 0.4], [400, 400]),
        ([0.3] * 8, [150] * 8),
        ([0.01, 0.04, 0.02], [300, 80, 200]),
        ([0.5, 0.7, 0.6], [8, 15, 300]),
    ],
)
@pytest.mark.slow
def test_gap_and_ratio_intervals_cover_the_truth(rates, sizes, weighted):
    random, runs, covered = np.random.default_rng(0), 500, np.zeros(2)
    group = np.repeat(range(len(sizes)), sizes)
    for _ in range(runs):
        decided, weights = (
            random.random(len(group)) < np.take(rates, group),
            random.lognormal(0, 0.8 * weighted, len(group)),
        )
        audit = ff.audit(y_pred=decided, sensitive_features=group, sample_weight=weights)
        gap, ratio = audit.gap(), audit.ratio()
        covered += [gap.low <= np.ptp(rates) <= gap.high, ratio.low <= min(rates) / max(rates) <= ratio.high]
    assert (covered / runs > 0.935).all()  # 95%, less the simulation's own error


def test_with_many_rows_the_interval_is_no_wider_than_the_normal_one():
    gap = audit_of([[7000, 3000], [6000, 4000]]).gap()
    assert gap.high - gap.low == pytest.approx(2 * 1.96 * np.sqrt((0.21 + 0.24) / 10_000), rel=0.02)
    values = np.random.default_rng(0).normal(size=20_000) + np.repeat([0, 0.2], 10_000)
    gap = ff.audit(y_pred=values, task="regression", sensitive_features=np.repeat([0, 1], 10_000)).gap("mean_parity")
    normal_margin = 1.96 * np.sqrt(2 / 10_000)
    assert gap.high - gap.value == pytest.approx(normal_margin, rel=0.03)
    assert normal_margin < gap.value - gap.low < 1.25 * normal_margin  # it allows for a larger standard deviation too


@pytest.mark.parametrize("kind", ["rare selection", "mean, two prices", "mean, claims", "squared error, log-normal"])
def test_a_tolerance_just_under_the_truth_is_seldom_met(kind):
    cases = bounds.miss_rates(25, [kind], ["labels", "probabilities"], ["weights", "clusters"], [5, 400])
    assert cases.missed.mean() <= 0.05 + 0.03  # the simulation's own error


def test_clusters_that_span_groups_count_at_any_number_of_groups():
    """Each manager favours one of two groups. Without their correlation, the gap's margin would be a third less."""
    random = np.random.default_rng(0)
    manager, group = np.repeat(np.arange(100), 100), np.tile([0, 1], 5000)
    decided = random.random(10_000) < 0.5 + (2 * group - 1) * (random.choice([-0.3, 0.3], 100)[manager] + 0.1)
    alone = ff.audit(y_pred=decided, sensitive_features=group, clusters=manager).gap()
    others = np.repeat(np.arange(2, 42), 3000)
    columns = {
        "sensitive_features": np.r_[group, others].astype(str),
        "clusters": np.r_[manager, 100 + np.arange(len(others))],
    }
    among_many = ff.audit(y_pred=np.r_[decided, np.arange(len(others)) % 2], **columns).gap()
    assert among_many.value == pytest.approx(alone.value) and among_many.high >= alone.high
