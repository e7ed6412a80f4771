"""Mixtures whose true gap is known: one group is harmed by a chosen amount in one place, and nowhere else.

Each row has a good event, such as a favourable decision or a right one, with the chance `BASE_RATE`. The criterion
compares the rate of that event. For a harmed row the chance is lower by `shift`, so the true gap is `shift`.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tests.suites import people
from tests.suites.mixture import PARITY, Chances, Labels, Members, Mixture, Rule
from tests.suites.people import happens, pick

BASE_RATE = 0.7
TOLERANCE = 0.1
# Scores have a standard deviation between 0.54 and 0.58, in units of the difference that the event makes.
SCORE_DEVIATION = 0.55

ENTRIES = {"library": 0.86, "csv": 0.06, "parquet": 0.08}
FORMS = ["labels", "labels", "intersection", "bins", "memberships", "probabilities", "chances and labels"]


@dataclass
class Plant:
    """A mixture that is being built. Each array has one item a row.

    Attributes:
        mixture: The rows so far, and the policy.
        random: The source of every draw.
        shift: The true gap.
        is_victim: Whether the row is truly in the group that may be harmed.
        harm: What the row's chance of the good event falls by, in units of `shift`.
        luck: A uniform number that decides the good event. A person's rows share it.
        coin: A fair coin, for the label or the decision that the criterion conditions on.
    """

    mixture: Mixture
    random: np.random.Generator
    shift: float
    is_victim: np.ndarray
    harm: np.ndarray
    luck: np.ndarray
    coin: np.ndarray

    @property
    def rows(self):
        return self.mixture.rows

    @property
    def rule(self):
        return self.mixture.rules[0]

    @property
    def is_good(self):
        return self.luck < BASE_RATE - self.shift * self.harm

    def change_rule(self, **fields):
        self.mixture.rules[0] = replace(self.rule, **fields)

    def uniform(self):
        return self.random.random(len(self.rows))

    def per_person(self, values):
        """Give all of a person's rows the value of the first."""
        if "person" not in self.rows:
            return values
        return pd.Series(values).groupby(self.rows["person"]).transform("first").to_numpy()


def draw_plant(random, seed, task, criterion, form, size):
    """Draw the people, the policy and the options. No row is harmed yet, and there are no outcomes."""
    mixture = Mixture(seed, task, str(people.draw_words(random, ENTRIES, None)))
    mixture.blanks = pick(random, ["nan", "none", "masked"])
    if happens(random, 0.3):
        mixture.options["confidence"] = 0.9

    rule, is_victim = _add_groups(random, mixture, criterion, form, size)
    mixture.rules = [rule]
    if happens(random, 0.3):
        mixture.rows["weight"] = people.draw_weights(random, size)

    luck = random.random(size)
    if happens(random, 0.25):
        # Some persons come back, with the same luck. Bounds that took their rows as independent would be too narrow.
        person = np.repeat(np.arange(size), random.choice([1, 1, 1, 5], size))[:size]
        mixture.rows = mixture.rows.iloc[person].reset_index(drop=True).assign(person=person)
        luck, is_victim = luck[person], is_victim[person]
    coin = random.random(size) < 0.5
    return Plant(mixture, random, 0, is_victim, np.zeros(size), luck, coin)


def _add_groups(random, mixture, criterion, form, size):
    """Add the attributes of one form. Return the rule that is on them, and who is truly in the harmed group."""
    race = people.draw_words(random, pick(random, [{"W": 0.6, "B": 0.4}, {"W": 0.4, "B": 0.3, "H": 0.3}]), size)
    sex = people.draw_words(random, {"M": 0.5, "F": 0.5}, size)
    # Chances are calibrated, and outcomes depend on the true group alone, so the slope estimate is right.
    north = random.beta(0.2, 0.2, size)
    is_north = random.random(size) < north
    chances = {"north": north, "south": 1 - north}
    reference = None

    if form == "labels":
        columns, is_victim = {"race": race}, race == "B"
        attributes = {"race": Labels()}
        reference = pick(random, [None, ("W",)])
    elif form == "intersection":
        race = np.where(race == "H", "B", race)
        columns, is_victim = {"sex": sex, "race": race}, (race == "B") & (sex == "F")
        attributes = {"sex": Labels(), "race": Labels()}
        reference = pick(random, [None, ("M", "W")])
    elif form == "bins":
        age = random.integers(18, 75, size)
        columns, is_victim = {"age": age}, age >= 50
        attributes = {"age": Labels()}
        mixture.options["bins"] = {"age": [50]}
    elif form == "memberships":
        columns = {"cats": random.binomial(1, 0.4, size), "dogs": random.binomial(1, 0.4, size)}
        is_victim = columns["cats"] == 1
        attributes = {"topic": Members(("cats", "dogs"), background=True)}
    elif form == "probabilities":
        columns, is_victim = chances, is_north
        attributes = {"origin": Chances(tuple(chances))}
    else:
        columns, is_victim = {**chances, "sex": sex}, is_north & (sex == "F")
        attributes = {"origin": Chances(tuple(chances)), "sex": Labels()}

    mixture.rows = pd.DataFrame(columns)
    mixture.attributes = attributes
    return Rule(criterion, tuple(attributes), reference=reference), is_victim


def set_tolerance(plant, tolerance):
    """State the tolerance, as a gap or as the ratio that the same shift gives."""
    if plant.rule.criterion == "mean_parity":
        plant.change_rule(max_gap=tolerance / SCORE_DEVIATION)
    elif plant.rule.criterion == PARITY and happens(plant.random, 0.5):
        plant.mixture.options["favorable"] = {"binary": 1, "multiclass": "high"}[plant.mixture.task]
        plant.change_rule(min_ratio=1 - tolerance / BASE_RATE)
    else:
        plant.change_rule(max_gap=tolerance)


def add_outcomes(plant):
    """Add the labels and the model's columns, so that the criterion's own rate is that of the good event."""
    rows, task, criterion = plant.rows, plant.mixture.task, plant.rule.criterion
    score = (plant.is_good + plant.uniform()) / 2
    if task == "regression":
        plant.mixture.options["task"] = task
        rows["first_prediction"] = score
        # Squared errors have a mean of 1 after the good event, with a long tail, and are zero otherwise.
        rows["label"] = score + plant.is_good * plant.random.normal(size=len(rows))
        return
    if criterion in ("score_parity", "mean_parity"):
        rows["first_score"] = score
        rows["label"] = (plant.uniform() < score).astype(int)
        return

    label, decision = _labels_and_decisions(plant)
    for column, is_positive in {"label": label, "first_prediction": decision}.items():
        if task == "binary":
            rows[column] = is_positive.astype(int)
        else:
            # The other two classes share the negative outcome evenly, so their gaps are no larger than its own.
            rows[column] = np.where(is_positive, "high", plant.random.choice(["low", "mid"], len(rows)))


def _labels_and_decisions(plant):
    criterion, is_good, coin = plant.rule.criterion, plant.is_good, plant.coin
    is_slip = plant.uniform() < 1 - BASE_RATE
    if criterion == PARITY:
        return is_good ^ is_slip, is_good
    if criterion == "false_positive_rate_parity":
        return coin, np.where(coin, ~is_slip, ~is_good)
    if criterion == "predictive_parity":
        return np.where(coin, is_good, is_slip), coin
    if criterion == "error_parity":
        return np.where(is_good, coin, ~coin), coin
    return coin, np.where(coin, is_good, is_slip)


def add_harmless_blanks(plant):
    """Blank some labels and groups at random, which changes no true rate."""
    rows = plant.rows
    if happens(plant.random, 0.3):
        rows["label"] = rows["label"].mask(plant.uniform() < 0.1)
    for name in ("race", "age"):
        if name in rows and happens(plant.random, 0.3):
            rows[name] = rows[name].mask(plant.uniform() < 0.05)
