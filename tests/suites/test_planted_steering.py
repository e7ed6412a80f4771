"""A steered network is certified like any other: by its holdout, whatever the steering believes of it."""

import numpy as np
import pytest
from scipy.stats import binom

import fairfront as ff
from tests.methods.test_own_loop import logits, run, steering_to
from tests.support import PARITY, gap, numbers

RUNS = 40


@pytest.fixture(scope="module")
def steered():
    """The network, and its true gap, which so many rows give to a thousandth."""
    pytest.importorskip("torch")
    network = run(steering_to(0.1), epochs=3)
    population = numbers(1_000_000, 3)
    return network, gap(logits(network, population)[:, 0] > 0, population)


def certified_runs(network, tolerance):
    front = ff.front_of([network], validation=numbers(2_000, 4), holdout=numbers(2_000, 5), constraints=PARITY)

    def is_certified(seed):
        try:
            front.with_holdout(numbers(3_000, seed)).select(max_gap=tolerance)
        except ff.ToleranceNotMet:
            return False
        return True

    return np.sum([is_certified(seed) for seed in range(10, 10 + RUNS)])


def test_a_network_that_ends_just_past_the_tolerance_is_certified_within_the_error_rate(steered):
    network, true_gap = steered
    assert certified_runs(network, true_gap - 0.002) <= binom.ppf(0.99, RUNS, 0.05)


def test_a_network_that_was_aimed_well_inside_it_is_certified(steered):
    network, true_gap = steered
    assert certified_runs(network, true_gap + 0.07) > 0.9 * RUNS
