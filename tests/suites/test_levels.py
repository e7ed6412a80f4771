"""Floors, ceilings, calibration and ratios of any rate: against the oracle, and with breaches planted.

The mixtures are those of the other suites, with their rules restated.
"""

from dataclasses import replace

import numpy as np
import pytest

import fairfront as ff
from tests.suites import trials
from tests.suites.checking import printed_audit
from tests.suites.generating import draw_mixture
from tests.suites.mixture import MIXTURES, PARITY, Chances
from tests.suites.oracle import levels
from tests.suites.oracle.comparison import Comparison
from tests.suites.oracle.groups import form_groups
from tests.suites.oracle.rows import has_selective_labels, read
from tests.suites.oracle.verdicts import BREACHED, MET
from tests.suites.people import pick
from tests.suites.places import PLACES, plant_mixture
from tests.suites.planting import BASE_RATE, TOLERANCE

THREAT_SCORE = ff.Rate("threat score", of=["tp"], among=["tp", "fp", "fn"])
RECALL = ff.Rate("found", of=["tp"], among=["tp", "fn"])
LIMITS = [
    ("selection_rate", "at_least", levels.level),
    ("true_positive_rate", "at_least", levels.level),
    ("false_positive_rate", "at_most", levels.level),
    ("precision", "at_least", levels.level),
    ("false_omission_rate", "at_most", levels.level),
    ("accuracy", "at_least", levels.level),
    ("worst_group_accuracy", "at_least", levels.level),
    ("calibration_error", "at_most", levels.calibration),
    ("false_negative_rate_parity", "min_ratio", levels.ratio),
    (THREAT_SCORE, "at_least", levels.level),
    (THREAT_SCORE, "min_ratio", levels.ratio),
]


def suits(mixture, criterion):
    if mixture.task != "binary" or mixture.entry == "front" or "label" not in mixture.rows or len(mixture.models) > 1:
        return False
    rows = read(mixture, "first")
    has_probabilities = rows.score is not None and np.nanmax(rows.score) <= 1
    is_estimated = Chances in mixture.forms(mixture.rules[0])
    if criterion == "calibration_error" and not has_probabilities:
        return False
    return not is_estimated and not has_selective_labels(rows, rows.decided)


def restated_mixture(seed):
    random = np.random.default_rng([5, seed])
    criterion, option, oracle = LIMITS[seed % len(LIMITS)]
    mixture = next(own for own in map(draw_mixture, random.integers(2**31, size=200)) if suits(own, criterion))
    rule = mixture.rules[0]
    limit = {"max_gap": None, "min_ratio": None, "max_unknown": None, option: pick(random, [0.2, 0.4, 0.6])}
    reference = rule.reference if option == "min_ratio" else None
    mixture.rules = [replace(rule, criterion=criterion, reference=reference, **limit)]
    mixture.attributes = {name: form for name, form in mixture.attributes.items() if name in (*rule.on, rule.within)}
    mixture.rows = mixture.rows.drop(columns="period", errors="ignore")
    left_out = {"favorable", *([] if "age" in rule.on else ["bins"])}
    mixture.options = {name: value for name, value in mixture.options.items() if name not in left_out}
    if isinstance(criterion, ff.Rate):
        mixture.entry = "library"
    return mixture, option, oracle


@pytest.mark.parametrize("seed", range(max(MIXTURES // 2, 2 * len(LIMITS))))
def test_the_figure_and_its_bound_are_the_oracles(seed, tmp_path):
    mixture, option, oracle = restated_mixture(seed)
    print(mixture.describe())
    (rule,), rows = mixture.rules, read(mixture, "first")
    comparison = Comparison(mixture, rule, rows, form_groups(mixture, rule, rows.table), np.ones_like(rows.decided))
    (printed,) = printed_audit(mixture, tmp_path)[0]["tolerances"]
    value, bound = oracle(comparison)
    # In a small cell, labels may be known after one decision only by chance, and its rate is then left out.
    insides = [rows.decided & (cell.member > 0) for cell in comparison.grouping.cells]
    if value is None or any(has_selective_labels(rows, inside) for inside in insides):
        assert printed["verdict"] != MET or value is None
        return
    assert printed["value"] == pytest.approx(value)

    side = -1 if option == "at_most" else 1
    assert printed["verdict"] != (MET if side * value < side * getattr(rule, option) else BREACHED)
    if bound is not None and comparison.is_exact and rows.decided.all() and rows.labelled.all():
        assert printed["bound"] == pytest.approx(bound, abs=1e-6)
        assert (printed["verdict"] == MET) == (side * bound >= side * getattr(rule, option))


def restatements(tolerance):
    """For each new limit, the planted criterion that it is past exactly where that is."""
    floor, ratio = BASE_RATE - tolerance, 1 - tolerance / BASE_RATE
    return {
        "selection rate": (PARITY, {"criterion": "selection_rate", "at_least": floor}),
        "recall": ("true_positive_rate_parity", {"criterion": "true_positive_rate", "at_least": floor}),
        "false positives": ("false_positive_rate_parity", {"criterion": "false_positive_rate", "at_most": 1 - floor}),
        "precision": ("predictive_parity", {"criterion": "precision", "at_least": floor}),
        "accuracy": ("error_parity", {"criterion": "accuracy", "at_least": floor}),
        "worst group": ("equalized_odds", {"criterion": "worst_group_accuracy", "at_least": floor}),
        "own ratio": ("true_positive_rate_parity", {"criterion": RECALL, "min_ratio": ratio}),
        "calibration": (PARITY, {"criterion": "calibration_error", "at_most": tolerance}),
        "ratio of means": ("mean_parity", {"criterion": "mean_parity", "min_ratio": 1 - tolerance / (BASE_RATE + 0.5)}),
    }


def planted_trial(limit, place, seed, shift, tolerance, folder):
    planted, fields = restatements(tolerance)[limit]
    forms = [form for form in place.forms if limit != "calibration" or form in ("labels", "bins", "memberships")]
    mixture = plant_mixture(
        replace(place, measures=[("binary", planted)], forms=forms), seed, lambda _: shift, tolerance
    )
    cleared = {"max_gap": None, "min_ratio": None} | ({} if "min_ratio" in fields else {"reference": None})
    mixture.rules = [replace(mixture.rules[0], **cleared | fields), *mixture.rules[1:]]
    mixture.options.pop("favorable", None)
    if limit == "calibration":  # the good event is the label, and the score is its chance for those who are unharmed
        mixture.rows = mixture.rows.assign(label=mixture.rows.pop("first_prediction"), first_score=BASE_RATE)
    if limit == "own ratio" or len(mixture.rules) > 1:
        mixture.entry = "library"
    try:
        verdict = printed_audit(mixture, folder)[0]["verdict"]
    except ff.InputError:
        if not place.may_be_refused:
            raise
        verdict = trials.REFUSED
    return trials.Trial(verdict, 1 - mixture.confidence, f"{limit}, {place.name}: {mixture.describe()}")


def places_of(limit):
    planted = restatements(TOLERANCE)[limit][0]
    places = [place for place in PLACES if ("binary", planted) in place.measures and "attribute" not in place.name]
    return places[:3] if limit == "calibration" else places


@pytest.mark.parametrize("limit", restatements(TOLERANCE))
@pytest.mark.parametrize(("shift", "wrong"), [(TOLERANCE + 0.002, MET), (TOLERANCE - 0.005, BREACHED)])
def test_a_close_call_is_wrong_within_the_error_rate(limit, shift, wrong, tmp_path):
    places = places_of(limit)
    seeds = [(place, seed) for place in places for seed in trials.seeds(place, 0.05, places)]
    trials.assert_within_error_rate(wrong, [planted_trial(limit, *own, shift, TOLERANCE, tmp_path) for own in seeds])


@pytest.mark.parametrize("limit", restatements(TOLERANCE))
def test_a_clear_breach_is_never_met(limit, tmp_path):
    places = places_of(limit)
    seeds = [(place, seed) for place in places for seed in trials.seeds(place, 0.02, places)]
    trials.assert_never(MET, [planted_trial(limit, *own, 3 * TOLERANCE, TOLERANCE, tmp_path) for own in seeds])


@pytest.mark.parametrize("limit", restatements(TOLERANCE))
def test_a_plain_case_on_many_rows_is_decided(limit, tmp_path):
    place = replace(PLACES[0], size=3 * PLACES[0].size)
    trials.assert_nearly_always(MET, [planted_trial(limit, place, 0, 0, 3 * TOLERANCE, tmp_path)])
    trials.assert_nearly_always(BREACHED, [planted_trial(limit, place, 0, 5 * TOLERANCE, TOLERANCE, tmp_path)])
