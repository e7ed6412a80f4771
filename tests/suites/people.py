"""The columns that say who each row is: attributes of every form, strata, periods, clusters and weights."""

import numpy as np
import pandas as pd

from tests.suites.mixture import Chances, Labels, Members

RACES = {"W": 0.48, "B": 0.3, "H": 0.14, "I": 0.045, "P": 0.035}
JOBS = {"clerk": 0.55, "driver": 0.35, "Other": 0.1}
AGE_EDGES = [30, 55]
# "Other" is a job as well, so a stratum that is wrongly read as unknown shows.
UNKNOWN_WORD = "Other"
UNKNOWN_NUMBER = 999


def pick(random, choices):
    """Return one of the choices as it is, where NumPy would convert it."""
    choices = list(choices)
    return choices[random.integers(len(choices))]


def happens(random, chance):
    return bool(random.random() < chance)


def draw_words(random, shares, size):
    return random.choice(list(shares), size, p=list(shares.values()))


def draw_weights(random, size):
    """Return uneven weights, of which about one in twenty is zero."""
    weights = random.gamma(3, 0.5, size)
    weights[random.random(size) < 0.05] = 0
    return weights


def draw_attribute(random, name, size):
    """Return the form of the attribute with this name, and its columns."""
    if name == "sex":
        return Labels(), {name: draw_words(random, {"M": 0.55, "F": 0.45}, size)}
    if name == "race":
        return Labels(), {name: draw_words(random, RACES, size)}
    if name == "job":
        return Labels(), {name: draw_words(random, JOBS, size)}
    if name == "region":
        return Labels(), {name: draw_words(random, {0: 0.5, 1: 0.3, 2: 0.2}, size)}
    if name == "age":
        return Labels(), {name: random.integers(18, 75, size)}
    if name == "topic":
        return _draw_memberships(random, size)
    return _draw_probabilities(random, size)


def _draw_memberships(random, size):
    shares = pick(random, [{"cats": 0.45, "dogs": 0.3}, {"cats": 0.45, "dogs": 0.3, "newts": 0.04, "voles": 0.04}])
    is_member = pd.DataFrame({column: random.random(size) < share for column, share in shares.items()})
    form = Members(tuple(shares), background=happens(random, 0.5))
    if happens(random, 0.5):
        return form, dict(is_member.astype(int))
    # Shares of raters, in quarters, so that some equal the threshold.
    quarters = 2 * is_member + random.integers(0, 2, is_member.shape)
    return form, dict(quarters / 4)


def _draw_probabilities(random, size):
    concentration = pick(random, [[0.4, 0.3], [0.4, 0.3, 0.04], [0.4, 0.3, 0.03, 0.03]])
    chances = random.dirichlet(concentration, size)
    columns = ("north", "south", "east", "west")[: len(concentration)]
    if len(columns) == 3 and happens(random, 0.4):
        # What a row lacks of 1 is its chance of a group that has no column.
        columns = columns[:2]
    return Chances(columns), dict(zip(columns, chances.T))


def spoil_attribute(random, rows, name, form, marker):
    """Overwrite a few of an attribute's cells with NaN, or with a value that means unknown."""
    if isinstance(form, Labels):
        rows[name] = rows[name].mask(random.random(len(rows)) < 0.06, marker)
        return
    if isinstance(form, Members):
        for column in form.columns:
            rows[column] = rows[column].mask(random.random(len(rows)) < 0.04, marker)
        return
    # A spoilt chance is large, so that the rest of its row is far from summing to 1.
    first = form.columns[0]
    rows[first] = rows[first].mask((random.random(len(rows)) < 0.08) & (rows[first] > 0.3), marker)
    rows.loc[random.random(len(rows)) < 0.02, list(form.columns)] = marker


def leaning(rows, name, form):
    """Return a number from 0 to 1 for each row that depends on its group, for outcomes to differ by."""
    if isinstance(form, Labels):
        codes = pd.factorize(rows[name], sort=True)[0]
        return codes / max(codes.max(), 1)
    return np.asarray(rows[form.columns[0]], dtype=float)
