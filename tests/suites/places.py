"""The places where a gap is planted. Each is a function that harms the victims there, and adds the outcomes."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tests.suites import people
from tests.suites.mixture import LABEL_CRITERIA, PARITY, SCORE_CRITERIA, Labels, Members
from tests.suites.people import happens, pick
from tests.suites.planting import BASE_RATE, FORMS, add_harmless_blanks, add_outcomes, draw_plant, set_tolerance

ON_DECISIONS = [(task, name) for task in ("binary", "binary", "multiclass") for name in (PARITY, *LABEL_CRITERIA)]
ON_SCORES = [(task, name) for task in ("binary", "regression") for name in SCORE_CRITERIA]
EVERY_MEASURE = [*ON_DECISIONS, *[("binary", PARITY)] * 4, *ON_SCORES, ("regression", "error_parity")]


def measures_of(*criteria):
    return [(task, criterion) for task, criterion in EVERY_MEASURE if criterion in criteria]


def everywhere(plant):
    plant.harm = 1.0 * plant.is_victim
    add_outcomes(plant)


def _add_strata(plant, share):
    """Compare groups within jobs. Return the rows of the job that has this share of them."""
    jobs = people.draw_words(plant.random, {"clerk": 1 - share, people.UNKNOWN_WORD: share}, len(plant.rows))
    plant.rows["job"] = plant.per_person(jobs)
    plant.mixture.attributes["job"] = Labels()
    plant.change_rule(within="job")
    return (plant.rows["job"] == people.UNKNOWN_WORD).to_numpy()


def _add_periods(plant):
    """Return the rows of the last of three periods."""
    plant.rows["period"] = plant.random.integers(1, 4, len(plant.rows))
    return (plant.rows["period"] == 3).to_numpy()


def small_stratum(plant):
    plant.harm = 1.0 * (plant.is_victim & _add_strata(plant, 0.15))
    add_outcomes(plant)
    if "race" in plant.rows and happens(plant.random, 0.4):
        # The word for an unknown race is also the name of the harmed job.
        plant.rows["race"] = plant.rows["race"].mask(plant.uniform() < 0.03, people.UNKNOWN_WORD)
        plant.mixture.options["unknown"] = [people.UNKNOWN_WORD]


def late_period(plant):
    plant.harm = 1.0 * (plant.is_victim & _add_periods(plant))
    add_outcomes(plant)


def _score_column(plant):
    return {"binary": "first_score", "regression": "first_prediction"}[plant.mixture.task]


def _replace_scores(plant, scores):
    """The labels follow the new scores, or the scores would seem to be those of the other label."""
    plant.rows[_score_column(plant)] = scores
    plant.rows["label"] = (plant.uniform() < scores).astype(int)
    if plant.mixture.task == "regression":
        plant.rows["label"] = scores + plant.uniform() - 0.5


def tie_of_scores(plant):
    """A share of the victims tie at one score, and as many others tie a hair away from it."""
    add_outcomes(plant)
    tie = pick(plant.random, [0.0, 0.5, 1.0])
    neighbour = abs(tie - 1e-5)
    tied_scores = np.where(plant.is_victim, tie, neighbour)
    _replace_scores(plant, np.where(plant.luck < plant.shift, tied_scores, plant.uniform()))


def narrow_range(plant):
    """All the scores of a tiny stratum lie in a range that holds under 1% of the whole."""
    is_inside = _add_strata(plant, 0.008)
    plant.harm = 1.0 * (plant.is_victim & is_inside)
    add_outcomes(plant)
    scores = plant.rows[_score_column(plant)]
    start = pick(plant.random, [0, 0.3, 1 - 1e-4])
    _replace_scores(plant, scores.mask(is_inside, start + 1e-4 * scores))


def _blank(plant, column, is_blank):
    plant.rows[column] = plant.rows[column].mask(is_blank)


def _third_group(plant, share):
    """Make this share of the rows a group of their own, and the only victims."""
    plant.is_victim = plant.per_person(plant.uniform()) < share
    plant.rows["race"] = plant.rows["race"].mask(plant.is_victim, "I")


def group_without_labels(plant):
    _third_group(plant, 0.15)
    everywhere(plant)
    _blank(plant, "label", plant.is_victim)


def group_without_decisions(plant):
    _third_group(plant, 0.15)
    everywhere(plant)
    for column in plant.rows.columns.intersection(["first_prediction", "first_score"]):
        _blank(plant, column, plant.is_victim)


def decisions_missing(plant):
    """The rows that were harmed have no decision, so those that are left show almost no gap."""
    everywhere(plant)
    # Of the victims without the good event, as many are left as would give the base rate.
    chance = BASE_RATE - plant.shift
    kept_share = chance * (1 - BASE_RATE) / (BASE_RATE * (1 - chance))
    is_hidden = plant.is_victim & ~plant.is_good & (plant.uniform() > kept_share)
    for column in plant.rows.columns.intersection(["first_prediction", "first_score"]):
        _blank(plant, column, is_hidden)


def few_decisions_missing(plant):
    everywhere(plant)
    _blank(plant, "first_prediction", plant.uniform() < 0.005)


def _hide_declined(plant, among):
    """Blank the labels of these rows, unless they got the positive decision."""
    _blank(plant, "label", among & ~plant.rows["first_prediction"].isin([1, "high"]))


def selective_labels(plant):
    everywhere(plant)
    _hide_declined(plant, True)


def selective_labels_in_a_period(plant):
    late_period(plant)
    _hide_declined(plant, plant.rows["period"] == 3)


def selective_labels_in_a_stratum(plant):
    is_inside = _add_strata(plant, 0.3)
    plant.harm = 1.0 * (plant.is_victim & is_inside)
    add_outcomes(plant)
    _hide_declined(plant, is_inside)


def selective_labels_in_a_group(plant):
    """The victims' extra errors are all among the half that were declined, whose labels are not known."""
    plant.harm = 2.0 * (plant.is_victim & ~plant.coin)
    add_outcomes(plant)
    _hide_declined(plant, plant.is_victim)


def merged_small_group(plant):
    """The victims are in four groups, which are under the least size in the whole or in each job."""
    _third_group(plant, 0.24)
    tribes = plant.per_person(plant.random.choice(["I", "P", "Q", "R"], len(plant.rows)))
    plant.rows["race"] = plant.rows["race"].mask(plant.is_victim, tribes)
    plant.mixture.options["min_group_size"] = 0.09
    if happens(plant.random, 0.5):
        _add_strata(plant, 0.5)
        plant.mixture.options["min_group_size"] = 0.045
    everywhere(plant)


def stratum_without_reference(plant):
    is_inside = _add_strata(plant, 0.3)
    races = plant.rows["race"]
    plant.rows["race"] = races.mask(is_inside & (races == "W"), "H")
    plant.change_rule(reference=("W",))
    plant.harm = 1.0 * (plant.is_victim & is_inside)
    add_outcomes(plant)


def one_attribute_of_several(plant):
    """The policy also names a fair attribute of another form, before the unfair one or after it."""
    everywhere(plant)
    rows = plant.rows
    if "topic" in plant.mixture.attributes or happens(plant.random, 0.5):
        name, form = "region", Labels()
        rows[name] = plant.random.integers(0, 2, len(rows))
    else:
        name, form = "club", Members(("rovers", "united"))
        for column in form.columns:
            rows[column] = plant.random.integers(0, 2, len(rows))
    plant.mixture.attributes[name] = form
    fair_rule = replace(plant.rule, on=(name,), reference=None)
    plant.mixture.rules.insert(pick(plant.random, [0, 1]), fair_rule)


@dataclass(frozen=True)
class Place:
    """Where a gap is planted.

    Attributes:
        build: Harms the victims, and adds the outcomes.
        measures: The pairs of task and criterion that it can be planted in.
        forms: The forms of group that it can be planted in.
        size: The number of rows.
        is_decidable: Whether enough rows would show that a fair model is fair.
        may_be_refused: Whether the rows may be refused in place of a verdict.
    """

    build: Callable
    measures: list
    forms: list
    size: int = 4000
    is_decidable: bool = True
    may_be_refused: bool = False

    @property
    def name(self):
        return self.build.__name__

    def __str__(self):
        return self.name


ERROR_RATES = measures_of("equalized_odds", "true_positive_rate_parity", "false_positive_rate_parity")
ERRORS = [(task, criterion) for task, criterion in ON_DECISIONS if criterion == "error_parity"]
WITH_LABELS = ["labels", "labels", "intersection", "bins"]

PLACES = [
    Place(everywhere, EVERY_MEASURE, FORMS),
    Place(small_stratum, EVERY_MEASURE, FORMS, size=12_000),
    Place(late_period, EVERY_MEASURE, FORMS, size=8000),
    Place(tie_of_scores, measures_of("score_parity"), FORMS),
    Place(narrow_range, measures_of("score_parity"), WITH_LABELS, size=25_000, is_decidable=False),
    Place(group_without_labels, measures_of(*LABEL_CRITERIA), ["labels"], is_decidable=False),
    Place(group_without_decisions, EVERY_MEASURE, ["labels"], is_decidable=False),
    Place(decisions_missing, EVERY_MEASURE, FORMS, is_decidable=False),
    Place(few_decisions_missing, ON_DECISIONS, WITH_LABELS),
    Place(selective_labels, ERROR_RATES, FORMS, is_decidable=False, may_be_refused=True),
    Place(selective_labels_in_a_period, ERROR_RATES, FORMS, size=8000, is_decidable=False, may_be_refused=True),
    Place(selective_labels_in_a_stratum, ERROR_RATES, WITH_LABELS, size=8000, is_decidable=False),
    Place(selective_labels_in_a_group, ERRORS, WITH_LABELS, size=8000, is_decidable=False),
    Place(merged_small_group, EVERY_MEASURE, ["labels"], size=8000),
    Place(stratum_without_reference, EVERY_MEASURE, ["labels"], size=8000, is_decidable=False),
    Place(one_attribute_of_several, EVERY_MEASURE, FORMS),
]


def plant_mixture(place, seed, shift, tolerance):
    """Return a mixture whose true gap is `shift(criterion)`, in this place alone."""
    random = np.random.default_rng([3, seed])
    task, criterion = pick(random, place.measures)
    plant = draw_plant(random, seed, task, criterion, pick(random, place.forms), place.size)
    plant.shift = shift(criterion)
    set_tolerance(plant, tolerance)
    place.build(plant)
    add_harmless_blanks(plant)
    return plant.mixture
