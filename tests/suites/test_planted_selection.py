"""`select` does not certify a model with a planted breach more often than the error rate allows.

A linear model reads the planted predictions off one feature. Only the holdout has the gap, so the repair leaves the
model about as it is, and the true gap of what is certified is known.
"""

from dataclasses import replace

import numpy as np
import pytest

import fairfront as ff
from tests.suites import fronts, trials
from tests.suites.mixture import SCORE_CRITERIA
from tests.suites.places import PLACES, everywhere, plant_mixture
from tests.suites.planting import TOLERANCE

FEATURES = ["signal"]
ERROR_RATE = 0.05
TRAINING, VALIDATION, HOLDOUT = range(3)

CERTIFIED = "certified"
CERTIFIED_ANOTHER = "certified a model whose true gap is not known"
NOT_CERTIFIED = "not certified"


def for_linear_models(place):
    """Leave out the measures whose planted gap a fitted linear model would not keep."""
    measures = [
        (task, criterion)
        for task, criterion in place.measures
        if task == "binary" or (task == "regression" and criterion in SCORE_CRITERIA)
    ]
    return replace(place, measures=measures)


# A front has no periods, and gives every row a decision.
IN_FRONTS = [
    for_linear_models(place) for place in PLACES if "period" not in place.name and "decisions" not in place.name
]


def selection_trial(place, seed, shift, tolerance):
    holdout = in_role(plant_mixture(place, seed, shift, tolerance), HOLDOUT)
    description = f"{place.name}, {shift.__name__}: {holdout.describe()}"
    fair_place = place
    if place.may_be_refused:
        # The other rows give no cause for a refusal, so it must come from the holdout.
        fair_place = replace(place, build=everywhere)
    fair = plant_mixture(fair_place, seed, trials.no_gap, tolerance)

    try:
        point = fronts.repair(in_role(fair, TRAINING), in_role(fair, VALIDATION), holdout, FEATURES).select()
    except ff.ToleranceNotMet:
        return trials.Trial(NOT_CERTIFIED, ERROR_RATE, description)
    except Exception as error:
        if isinstance(error, ff.InputError) and place.may_be_refused:
            return trials.Trial(trials.REFUSED, ERROR_RATE, description)
        error.add_note(description)
        raise
    if keeps_planted_gap(point, holdout):
        return trials.Trial(CERTIFIED, ERROR_RATE, description)
    return trials.Trial(CERTIFIED_ANOTHER, ERROR_RATE, description)


def in_role(mixture, role):
    """Return the mixture with features, and with persons that no other role has."""
    random = np.random.default_rng([4, mixture.seed, role])
    rows = mixture.rows.copy()
    if mixture.rules[0].criterion in SCORE_CRITERIA:
        rows["signal"] = rows.get("first_score", rows.get("first_prediction"))
    else:
        rows["signal"] = 2 * rows["first_prediction"] - 1 + random.random(len(rows)) / 10
    # The other roles are drawn from the holdout's seed, and would be refused as copies of its rows.
    if role != HOLDOUT:
        rows["signal"] += random.normal(size=len(rows)) / 100
    if "person" in rows:
        rows["person"] += role * len(rows)
    options = {name: value for name, value in mixture.options.items() if name != "confidence"}
    return replace(mixture, entry="front", options=options, rows=rows)


def keeps_planted_gap(point, holdout):
    """Say whether the point decides as the planted model does. The original also scores as it does."""
    if holdout.rules[0].criterion in SCORE_CRITERIA:
        return point.original
    return np.array_equal(point.predict(holdout.rows[FEATURES]), holdout.rows["first_prediction"])


@pytest.mark.parametrize("place", IN_FRONTS, ids=str)
def test_a_clear_breach_is_never_certified(place):
    seeds = trials.seeds(place, 0.025, IN_FRONTS)
    trials.assert_never(CERTIFIED, [selection_trial(place, seed, trials.clearly_past, TOLERANCE) for seed in seeds])


def test_a_slight_breach_is_certified_within_the_error_rate():
    place = IN_FRONTS[0]
    seeds = trials.seeds(place, 0.02, [place])
    results = [selection_trial(place, seed, trials.barely_past, TOLERANCE) for seed in seeds]
    trials.assert_within_error_rate(CERTIFIED, results)


def test_a_fair_model_is_certified():
    place = IN_FRONTS[0]
    seeds = trials.seeds(place, 0.01, [place])
    results = [selection_trial(place, seed, trials.no_gap, 3 * TOLERANCE) for seed in seeds]
    trials.assert_never(NOT_CERTIFIED, results)
    assert any(trial.result == CERTIFIED for trial in results)
