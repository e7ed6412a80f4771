"""A true breach is not "met", and a compliant model is not "breached", more often than the error rate allows.

`FAIRFRONT_MIXTURES` sets about how many mixtures these tests and those of `select` draw together.
"""

from dataclasses import replace

import pytest

import fairfront as ff
from tests.suites import trials
from tests.suites.checking import printed_audit
from tests.suites.oracle.verdicts import BREACHED, MET
from tests.suites.places import PLACES, plant_mixture
from tests.suites.planting import TOLERANCE

DECIDABLE = [replace(place, size=3 * place.size) for place in PLACES if place.is_decidable]


def audit_trial(place, seed, shift, tolerance, folder):
    mixture = plant_mixture(place, seed, shift, tolerance)
    description = f"{place.name}, {shift.__name__}: {mixture.describe()}"
    error_rate = 1 - mixture.confidence
    try:
        printed, faults = printed_audit(mixture, folder)
    except Exception as error:
        if isinstance(error, ff.InputError) and place.may_be_refused:
            return trials.Trial(trials.REFUSED, error_rate, description)
        error.add_note(description)
        raise
    assert not faults, description
    return trials.Trial(printed["verdict"], error_rate, description)


@pytest.mark.parametrize("place", PLACES, ids=str)
def test_a_clear_breach_is_never_met(place, tmp_path):
    seeds = trials.seeds(place, 0.35, PLACES)
    trials.assert_never(MET, [audit_trial(place, seed, trials.clearly_past, TOLERANCE, tmp_path) for seed in seeds])


@pytest.mark.parametrize(
    ("shift", "wrong_verdict", "share"),
    [(trials.barely_past, MET, 0.3), (trials.barely_within, BREACHED, 0.2)],
    ids=["barely past", "barely within"],
)
def test_a_close_call_is_wrong_within_the_error_rate(shift, wrong_verdict, share, tmp_path):
    """Each place is tested apart, and then all together, which shows a small excess sooner."""
    pooled = []
    for place in PLACES:
        own = [audit_trial(place, seed, shift, TOLERANCE, tmp_path) for seed in trials.seeds(place, share, PLACES)]
        trials.assert_within_error_rate(wrong_verdict, own)
        pooled += own
    trials.assert_within_error_rate(wrong_verdict, pooled)


@pytest.mark.parametrize("place", DECIDABLE, ids=str)
@pytest.mark.parametrize(
    ("shift", "tolerance", "verdict"),
    [(trials.no_gap, 3 * TOLERANCE, MET), (trials.far_past, TOLERANCE, BREACHED)],
    ids=["fair", "unfair"],
)
def test_a_plain_case_on_many_rows_is_decided(shift, tolerance, verdict, place, tmp_path):
    seeds = trials.seeds(place, 0.05, DECIDABLE)
    trials.assert_nearly_always(verdict, [audit_trial(place, seed, shift, tolerance, tmp_path) for seed in seeds])
