"""True gaps to plant, and binomial tests of how often the result on them is wrong."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import binom

from tests.suites.mixture import MIXTURES
from tests.suites.places import PLACES
from tests.suites.planting import TOLERANCE

REFUSED = "refused"
# A binomial test of a sound package fails this seldom, over fresh seeds.
SIGNIFICANCE = 1e-4
SHOWN_TRIALS = 5


def far_past(criterion):
    return 5 * TOLERANCE


def clearly_past(criterion):
    """To be met by chance, an estimate of this gap would have to be off by about five standard errors."""
    return 3 * TOLERANCE


def barely_past(criterion):
    """Cut-offs may miss 0.02 of a gap in scores, and a gap in means is in a unit that is known to a few percent."""
    return TOLERANCE + {"score_parity": 0.025, "mean_parity": 0.01}.get(criterion, 0.002)


def barely_within(criterion):
    return TOLERANCE - 0.005


def no_gap(criterion):
    return 0


@dataclass(frozen=True)
class Trial:
    """The result on one planted mixture, the error rate that was asked for, and the words to find it again by."""

    result: str
    error_rate: float
    description: str


def seeds(place, share, places):
    """Return one place's seeds, where a test spreads this share of all the mixtures evenly over these places."""
    count = max(round(share * MIXTURES / len(places)), 1)
    first = [each.name for each in PLACES].index(place.name) * 1_000_000
    return range(first, first + count)


def assert_never(wrong_result, trials):
    wrong = [trial for trial in trials if trial.result == wrong_result]
    assert not wrong, _complaint(wrong, trials)


def assert_within_error_rate(wrong_result, trials):
    wrong = [trial for trial in trials if trial.result == wrong_result]
    error_rate = np.mean([trial.error_rate for trial in trials])
    p_value = binom.sf(len(wrong) - 1, len(trials), error_rate)
    assert p_value > SIGNIFICANCE, _complaint(wrong, trials)


def assert_nearly_always(right_result, trials):
    """One trial in ten may be undecided, as its cells are small or its clusters large."""
    wrong = [trial for trial in trials if trial.result != right_result]
    assert len(wrong) <= len(trials) // 10, _complaint(wrong, trials)


def _complaint(wrong, trials):
    lines = [f"{trial.result}: {trial.description}" for trial in wrong[:SHOWN_TRIALS]]
    return "\n".join([f"{len(wrong)} of {len(trials)} are wrong, among them:", *lines])
