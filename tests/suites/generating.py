"""Seeded mixtures of every option, form of group, task and entry point, for the oracle to be compared over."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from tests.suites import people
from tests.suites.mixture import LABEL_CRITERIA, PARITY, SCORE_CRITERIA, Chances, Labels, Members, Mixture, Rule
from tests.suites.people import happens, pick

CLASSES = np.array(["high", "low", "mid"])
REFERENCES = {"sex": "M", "race": "W", "region": 0, "age": "30 to under 55", "topic": "cats", "origin": "north"}
# The command line and fronts take several times as long as the library.
ENTRIES = {"library": 0.72, "csv": 0.11, "parquet": 0.1, "front": 0.07}
ATTRIBUTES = ["sex", "sex", "race", "race", "race", "region", "age", "topic", "origin"]


def draw_mixture(seed):
    random = np.random.default_rng([1, seed])
    mixture = Mixture(
        seed=seed,
        task=pick(random, ["binary"] * 4 + ["multiclass", "regression"]),
        entry=str(people.draw_words(random, ENTRIES, None)),
        blanks=pick(random, ["nan", "nan", "none", "masked"]),
    )
    _add_people(random, mixture)
    _add_outcomes(random, mixture)
    _add_rules(random, mixture)
    _add_group_options(random, mixture)
    _add_blank_outcomes(random, mixture)
    if mixture.entry != "front" and happens(random, 0.3):
        mixture.options["confidence"] = pick(random, [0.8, 0.9, np.float64(0.99)])
    return mixture


def _add_people(random, mixture):
    size = pick(random, [300, 700, 1500])
    names = [pick(random, ATTRIBUTES) for _ in range(pick(random, [1, 1, 2, 2, 3]))]
    if happens(random, 0.25):
        names.append("job")
    if "origin" in names or mixture.entry == "front":
        size = 1500

    columns = {}
    for name in dict.fromkeys(names):
        form, own_columns = people.draw_attribute(random, name, size)
        # The command line has no option for a membership's threshold.
        if isinstance(form, Members) and mixture.entry == "library" and happens(random, 0.3):
            form = replace(form, threshold=0.75)
        mixture.attributes[name] = form
        columns.update(own_columns)
    if "age" in names:
        mixture.options["bins"] = {"age": people.AGE_EDGES}

    if happens(random, 0.35):
        columns["weight"] = people.draw_weights(random, size)
    if happens(random, 0.2):
        columns["person"] = random.integers(0, size // 3, size)
    if mixture.entry != "front" and happens(random, 0.3):
        columns["period"] = random.choice(pick(random, [[1, 2], ["early", "late", "later"]]), size)
        if "weight" in columns and happens(random, 0.15):
            columns["weight"][columns["period"] == columns["period"][0]] = 0
    mixture.rows = pd.DataFrame(columns)


def _add_outcomes(random, mixture):
    """Add the labels and each model's columns. A merit that differs by group drives them all."""
    rows = mixture.rows
    merit = random.normal(size=len(rows))
    for name, form in mixture.attributes.items():
        merit += pick(random, [0, 0.3, 1.5]) * (people.leaning(rows, name, form) - 0.5)

    if mixture.entry == "front":
        # A front's model is fitted later, and reads this column.
        rows["merit"] = merit
    elif happens(random, 0.12):
        mixture.models = ("first", "second")
    truth = merit + random.normal(size=len(rows))
    estimates = {model: merit + 0.5 * random.normal(size=len(rows)) for model in mixture.models}

    add_columns = {"binary": _add_binary, "multiclass": _add_classes, "regression": _add_numbers}[mixture.task]
    add_columns(random, mixture, truth, estimates)


def _add_numbers(random, mixture, truth, estimates):
    # Numbers far from zero lose their gap if they are summed in single precision.
    offset = pick(random, [0, 0, 10_000])
    decimals = pick(random, [0, 6])
    mixture.options["task"] = "regression"
    if mixture.entry == "front" or happens(random, 0.85):
        mixture.rows["label"] = offset + 3 * truth
    for model, estimate in estimates.items():
        mixture.rows[f"{model}_prediction"] = offset + np.round(3 * estimate, decimals)


def _add_classes(random, mixture, truth, estimates):
    classes = CLASSES
    if happens(random, 0.3):
        classes = np.array([2, 0, 1])
        mixture.options["task"] = "multiclass"
    mixture.rows["label"] = classes[np.digitize(truth, [-0.6, 0.6])]
    for model, estimate in estimates.items():
        mixture.rows[f"{model}_prediction"] = classes[np.digitize(estimate, [-0.5, 0.5])]
    if happens(random, 0.6):
        mixture.options["favorable"] = pick(random, classes.tolist())


def _add_binary(random, mixture, truth, estimates):
    rows, options = mixture.rows, mixture.options
    codings = ["numbers", "numbers", "words", "zero is positive", "shares", "merged", "no labels"]
    if mixture.entry == "front":
        codings = ["numbers", "words", "shares"]
    coding = pick(random, codings)

    # The negative outcome and the positive one, as decisions and `favorable` spell them.
    outcomes = np.array([0, 1])
    if coding == "words":
        outcomes = np.array(pick(random, [["no", "yes"], ["repaid", "default"]]))
        options["pos_label"] = str(outcomes[1])
    elif coding == "zero is positive":
        outcomes = np.array([1, 0])
        options["pos_label"] = 0

    if coding == "shares":
        rows["label"] = np.round(expit(truth), 1)
        options["label_threshold"] = pick(random, [0.5, np.float64(0.6)])
    elif coding == "merged":
        rows["label"] = CLASSES[np.digitize(truth, [-0.3, 0.6])]
        options["pos_label"] = ["low", "mid"]
    elif coding != "no labels":
        rows["label"] = outcomes[(truth > 0).astype(int)]
    if happens(random, 0.65):
        options["favorable"] = pick(random, outcomes.tolist())

    given = pick(random, ["decisions", "scores", "both"])
    if mixture.entry == "front":
        given = "both"
    if given != "scores":
        for model, estimate in estimates.items():
            rows[f"{model}_prediction"] = outcomes[(estimate > 0.1).astype(int)]
    if given != "decisions":
        _add_scores(random, mixture, estimates, are_cut=given == "scores")


def _add_scores(random, mixture, estimates, are_cut):
    """Add probabilities or points, of which many may equal each other and the threshold."""
    scale = pick(random, ["probabilities", "eighths", "points"])
    for model, estimate in estimates.items():
        scores = {
            "probabilities": np.round(expit(estimate), 9),
            "eighths": np.round(8 * expit(estimate)) / 8,
            "points": 600 + 10 * np.round(3 * estimate),
        }
        mixture.rows[f"{model}_score"] = scores[scale]
    if not are_cut:
        return
    thresholds = [None, 0.375, np.float32(0.625), "median"]
    if scale == "points":
        thresholds = [600, np.int64(610), "median"]
    threshold = pick(random, thresholds)
    if threshold is not None:
        mixture.options["threshold"] = threshold
    if happens(random, 0.4):
        mixture.options["inclusive"] = True


def _criteria(mixture):
    """Return the criteria that the mixture's columns can measure. The likeliest are listed more than once."""
    has_labels = "label" in mixture.rows
    if mixture.task == "regression":
        if has_labels:
            return [*SCORE_CRITERIA, "error_parity"]
        return list(SCORE_CRITERIA)
    criteria = [PARITY] * 4
    if has_labels:
        criteria += LABEL_CRITERIA
    if "first_score" in mixture.rows:
        criteria += SCORE_CRITERIA
    return criteria


def _add_rules(random, mixture):
    """Add rules until every attribute is in one."""
    protected = [name for name in mixture.attributes if name != "job"]
    criteria = _criteria(mixture)
    is_gate = happens(random, 0.85)

    subjects = [(name,) for name in protected]
    if len(protected) > 1 and happens(random, 0.5):
        subjects = [tuple(protected[:2]), *subjects[pick(random, [1, 2, 2]) :]]
    rules = [_draw_rule(random, mixture, pick(random, criteria), on, is_gate) for on in subjects]

    if len(rules) > 1 and happens(random, 0.3):
        # One criterion and tolerance for each attribute, as `--each` states it.
        rules = [replace(rules[0], on=on, reference=None) for on in subjects]
    elif happens(random, 0.2):
        others = [criterion for criterion in criteria if criterion != rules[0].criterion]
        if others:
            rules.append(_draw_rule(random, mixture, pick(random, others), subjects[0], is_gate))

    if "job" in mixture.attributes:
        rules[0] = replace(rules[0], within="job")
    mixture.rules = rules


def _draw_rule(random, mixture, criterion, on, is_gate):
    rule = Rule(criterion, on)
    if happens(random, 0.3):
        rule = replace(rule, reference=tuple(REFERENCES[name] for name in on))
    if not is_gate:
        return rule
    if happens(random, 0.08):
        rule = replace(rule, max_unknown=pick(random, [0.02, 0.2]))
    if criterion == PARITY and "favorable" in mixture.options and happens(random, 0.6):
        rule = replace(rule, min_ratio=pick(random, [0.3, 0.5, 0.65, 0.8, 0.95]))
        if happens(random, 0.8):
            return rule
    return replace(rule, max_gap=pick(random, [0.03, 0.1, 0.15, np.float64(0.2), 0.3, 0.45, 0.6]))


def _add_group_options(random, mixture):
    """Add blank groups, unknown groups and a least size."""
    rows, options = mixture.rows, mixture.options
    unknown = []
    for name, form in mixture.attributes.items():
        if name != "job" and happens(random, 0.2):
            marker = people.UNKNOWN_NUMBER
            if name in ("sex", "race"):
                marker = people.UNKNOWN_WORD
            people.spoil_attribute(random, rows, name, form, marker)
            unknown.append(marker)
        if happens(random, 0.25):
            people.spoil_attribute(random, rows, name, form, np.nan)
    if unknown:
        options["unknown"] = list(dict.fromkeys(unknown))

    if _allows_least_size(mixture) and happens(random, 0.35):
        # Neither share is a whole number of rows, so rounding never decides a group's fate.
        share = pick(random, [0.0213, 0.0617])
        options["min_group_size"] = share
        # A front has three sets of rows, and a share means the same in each.
        if mixture.entry != "front" and happens(random, 0.5):
            options["min_group_size"] = pick(random, [int, np.int64])(share * len(rows))
        # With two columns of chances left out, the slopes could be fitted beside either both or their sum.
        if "west" not in rows and happens(random, 0.5):
            options["small_groups"] = "drop"


def _allows_least_size(mixture):
    """Say whether the documents settle what a least size does to every rule's groups."""
    for rule in mixture.rules:
        if Chances in mixture.forms(rule) and (len(rule.on) > 1 or rule.within is not None):
            return False
        # An intersection inside a stratum may be so small that no two cells are left.
        if len(rule.on) > 1 and (rule.within is not None or mixture.forms(rule) != {Labels}):
            return False
    return True


def _add_blank_outcomes(random, mixture):
    rows = mixture.rows
    if "label" in rows and happens(random, 0.3):
        rows["label"] = rows["label"].mask(random.random(len(rows)) < 0.15)
    if mixture.entry == "front":
        return

    if "label" in rows and "period" in rows and happens(random, 0.1):
        rows["label"] = rows["label"].mask(rows["period"] == rows["period"].max())
    elif "label" in rows and _has_one_column_of_decisions(mixture) and happens(random, 0.08):
        decisions = rows["first_prediction"]
        rows["label"] = rows["label"].where(decisions == decisions.iloc[0])

    for model in mixture.models:
        if happens(random, 0.25):
            is_missing = random.random(len(rows)) < pick(random, [0.005, 0.08])
            for column in rows.columns.intersection([f"{model}_prediction", f"{model}_score"]):
                rows[column] = rows[column].mask(is_missing)


def _has_one_column_of_decisions(mixture):
    return mixture.task != "regression" and len(mixture.models) == 1 and "first_prediction" in mixture.rows
