import numpy as np
import pytest
from scipy.stats import binomtest

from fairfront.core.moments import Moments
from fairfront.core.rates import RATES


def rates_of(weights, squares):
    """From each group's sums for misses and hits."""
    sums, own = (np.pad(np.reshape(part, (1, -1, 2)), [(0, 0), (0, 0), (0, 4)]) for part in (weights, squares))
    return Moments(sums, sums, own[..., None] * np.eye(6)).rate(RATES["selection_rate"])


def test_a_rates_interval_is_clopper_and_pearsons():
    counts = np.array([[17.0, 3], [5, 0], [0, 1]])
    for (misses, hits), *bounds in zip(counts, *np.squeeze(rates_of(counts, counts).bounds(0.025))):
        assert bounds == pytest.approx(list(binomtest(int(hits), int(hits + misses)).proportion_ci()))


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
def test_gap_and_ratio_intervals_cover_the_truth(rates, sizes, weighted):
    random, runs, covered = np.random.default_rng(0), 500, np.zeros(2)
    for _ in range(runs):
        draws = [(random.random(n) < p, random.lognormal(0, 0.8 * weighted, n)) for p, n in zip(rates, sizes)]
        measured = rates_of(*(np.array([[np.bincount(hit, w**power, 2) for hit, w in draws]]) for power in (1, 2)))
        gap, ratio = measured.gap_estimate(0.95), measured.ratio_estimate(0.95)
        covered += [gap.low <= np.ptp(rates) <= gap.high, ratio.low <= min(rates) / max(rates) <= ratio.high]
    assert (covered / runs > 0.935).all()  # 95%, less the simulation's own error


def test_with_many_rows_the_interval_is_no_wider_than_the_normal_one():
    counts = np.array([[[7000.0, 3000], [6000, 4000]]])
    gap = rates_of(counts, counts).gap_estimate(0.95)
    assert gap.high - gap.low == pytest.approx(2 * 1.96 * np.sqrt((0.21 + 0.24) / 10_000), rel=0.02)
