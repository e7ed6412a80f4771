"""No check does harm to an honest table or model, and each catches the faults that it is for."""

from itertools import starmap

import numpy as np
import pytest
from scipy.stats import binom

import fairfront as ff
from benchmarks import setups
from benchmarks.checks import outcome
from benchmarks.single_checks import TRIALS
from fairfront.core.findings import Check

HONEST = setups.honest()
FAULTY = {(check, name): setup for check, own in setups.faulty().items() for name, setup in own.items()}
ASKED = {"experience, with groups by age": {Check.GROUP_COLUMN}}
"""One cut of this feature tells the groups apart in all but one row of a hundred."""
BEYOND_THE_CHECKS = {
    (Check.COPIES, "Adult, a few rows often"),
    (Check.SHARED_ROWS, "Adult, 3% overlap"),
    (Check.SHARED_PERSONS, "income"),
    (Check.SEEN_HOLDOUT, "logistic regression"),
}
"""docs/checks.md lists these kinds as what the checks miss."""
QUICK = 8
"""One set-up in so many runs in `make test`, and the rest in `make suites`."""


def mostly_slow(keys):
    return [
        pytest.param(key, id=str(key), marks=[pytest.mark.slow] if place % QUICK else [])
        for place, key in enumerate(keys)
    ]


def test_there_are_a_hundred_honest_setups():
    assert len(HONEST) >= 100


@pytest.mark.parametrize("name", mostly_slow(HONEST))
def test_an_honest_setup_comes_to_no_harm(name):
    found = outcome(HONEST[name])
    assert found.asked == ASKED.get(name, set())
    assert found.noted <= set(HONEST[name].expected)
    assert (found.lost_columns, found.lost_rows, found.refused_batches) == ([], 0, [])


@pytest.mark.parametrize("key", mostly_slow(key for key in FAULTY if key not in BEYOND_THE_CHECKS))
def test_a_fault_is_found_and_has_a_way_out(key):
    found = outcome(FAULTY[key])
    assert key[0] in found.asked | found.noted


@pytest.mark.slow
def test_errors_that_fall_at_random_are_found_in_no_group_beyond_the_error_rate():
    def finds(seed, setup):
        wrong = np.random.default_rng([7, seed]).random(len(setup.y)) < 0.25
        found = ff.find_groups(np.zeros(len(wrong), int), wrong * 1, setup.X, sample_weight=setup.weights)
        assert found.members(setup.X).shape == (len(wrong), len(found))
        return len(found) > 0

    assert sum(starmap(finds, enumerate(HONEST.values()))) <= binom.ppf(0.99, len(HONEST), 0.05)


@pytest.mark.slow
@pytest.mark.parametrize("check", TRIALS, ids=lambda check: check.name)
def test_a_check_of_its_own_kind_seldom_errs(check):
    is_fault, is_doubted = np.transpose(list(TRIALS[check](np.random.default_rng(0))))
    assert not is_doubted[~is_fault].any()
    assert is_doubted[is_fault].mean() >= 0.7
