"""An option is used or refused. Each is given on rows where it should change a figure or the verdict."""

import inspect
from dataclasses import fields, replace

import numpy as np
import pandas as pd
import pytest

import fairfront as ff
from tests.suites import people
from tests.suites.checking import printed_audit
from tests.suites.mixture import PARITY, Chances, Labels, Members, Mixture, Rule

ROWS = 900
FIGURES = ["by_group", "gaps", "ratios", "impact_ratios", "trend", "missing_group", "verdict"]

FORMS = {
    "topic": Members(("cats", "dogs", "newts")),
    "origin": Chances(("north", "south", "east")),
}

# Each kind of audit: its task, the table's columns that it uses and their names there, and its options.
KINDS = {
    "decisions": ("binary", {"repaid": "label", "approved": "first_prediction"}, {}),
    "scores": ("binary", {"repaid": "label", "eighths": "first_score"}, {}),
    "both": ("binary", {"repaid": "label", "approved": "first_prediction", "eighths": "first_score"}, {}),
    "shares": ("binary", {"eighths": "label", "approved": "first_prediction"}, {"label_threshold": 0.5}),
    "classes": ("multiclass", {"grade": "label", "graded": "first_prediction"}, {"task": "multiclass"}),
    "numbers": ("regression", {"eighths": "label", "amount": "first_prediction"}, {"task": "regression"}),
}

# The kind of audit, its attribute, the options that both audits have, and those that only the second has.
OPTIONS = [
    ("decisions", "race", {}, {"pos_label": 0}),
    ("decisions", "race", {"favorable": 1}, {"favorable": 0}),
    ("decisions", "race", {}, {"confidence": 0.8}),
    ("decisions", "race", {}, {"task": "regression"}),
    ("decisions", "race", {}, {"label_threshold": 2}),
    ("decisions", "race", {}, {"threshold": 2}),
    ("decisions", "race", {}, {"threshold": "banana"}),
    ("decisions", "race", {}, {"inclusive": True}),
    ("decisions", "race", {}, {"positive_decisions": [0]}),
    ("scores", "race", {}, {"positive_decisions": [0]}),
    ("numbers", "race", {}, {"positive_decisions": [0]}),
    ("decisions", "race", {}, {"assume": ["labels_are_right"]}),
    ("decisions", "race", {}, {"bins": {"race": [1]}}),
    ("decisions", "age", {"bins": {"age": [40]}}, {"bins": {"age": [50]}}),
    ("decisions", "age", {"bins": {"age": [40]}}, {"unknown": [people.UNKNOWN_NUMBER]}),
    ("decisions", "race", {}, {"unknown": ["H"]}),
    ("decisions", "topic", {}, {"unknown": [1]}),
    ("decisions", "topic", {}, {"bins": {"topic": [0.2]}}),
    ("decisions", "origin", {}, {"bins": {"origin": [0.2]}}),
    *[("decisions", on, {}, {"min_group_size": 0.1}) for on in ("race", "topic", "origin")],
    *[("decisions", on, {"min_group_size": 90}, {"small_groups": "drop"}) for on in ("race", "topic", "origin")],
    ("scores", "race", {}, {"threshold": 0.7}),
    ("scores", "race", {"threshold": 0.1}, {"threshold": "median"}),
    ("scores", "race", {}, {"inclusive": True}),
    ("scores", "race", {"threshold": "median"}, {"inclusive": True}),
    ("both", "race", {}, {"threshold": 0.7}),
    ("both", "race", {}, {"inclusive": True}),
    ("shares", "race", {}, {"label_threshold": 0.7}),
    ("classes", "race", {}, {"pos_label": 1}),
    ("classes", "race", {}, {"threshold": 0.7}),
    ("classes", "race", {}, {"label_threshold": 2}),
    ("classes", "race", {"favorable": 1}, {"favorable": 2}),
    ("numbers", "race", {}, {"threshold": 0.7}),
    ("numbers", "race", {}, {"inclusive": True}),
    ("numbers", "race", {}, {"pos_label": 1}),
    ("numbers", "race", {}, {"label_threshold": 0.5}),
    ("numbers", "race", {}, {"favorable": 1}),
]

# The arguments of `audit` that are columns, and the names of those columns in a mixture.
COLUMNS = {"sample_weight": "weight", "clusters": "person", "by": "period"}

RULE_FIELDS = {
    "criterion": "equalized_odds",
    "on": ("job",),
    "within": "job",
    "reference": ("W",),
    "max_gap": 0.01,
    "min_ratio": 0.99,
    "max_unknown": 0.01,
    "at_least": 0.99,
    "at_most": 0.01,
}


def make_table():
    random = np.random.default_rng(0)
    race = people.draw_words(random, people.RACES, ROWS)
    eighths = random.binomial(8, np.where(race == "B", 0.4, 0.55) + 0.1 * (race == "H")) / 8
    chances = random.dirichlet([0.4, 0.3, 0.03], ROWS)
    return pd.DataFrame(
        {
            "race": pd.Series(race).mask(random.random(ROWS) < 0.05),
            "job": people.draw_words(random, people.JOBS, ROWS),
            "age": random.choice([25, 45, 65, people.UNKNOWN_NUMBER], ROWS),
            "cats": random.binomial(1, 0.5, ROWS),
            "dogs": random.binomial(1, 0.4, ROWS),
            "newts": random.binomial(1, 0.04, ROWS),
            **dict(zip(FORMS["origin"].columns, chances.T)),
            "eighths": eighths,
            "repaid": random.binomial(1, eighths),
            "approved": (eighths > 0.3).astype(int),
            "grade": random.integers(0, 3, ROWS),
            "graded": random.integers(0, 3, ROWS),
            "amount": eighths + random.normal(size=ROWS),
            "weight": people.draw_weights(random, ROWS),
            "person": random.integers(0, 40, ROWS),
            "period": random.integers(1, 3, ROWS),
        }
    )


TABLE = make_table()


def plain_mixture(kind, on, entry):
    task, columns, options = KINDS[kind]
    form = FORMS.get(on, Labels())
    rows = TABLE[[*columns, *getattr(form, "columns", [on])]].rename(columns=columns)
    criterion = PARITY
    if task == "regression":
        criterion = "mean_parity"
    return Mixture(0, task, entry, attributes={on: form}, rules=[Rule(criterion, (on,))], options=options, rows=rows)


def figures(mixture, folder):
    printed, _ = printed_audit(mixture, folder)
    return {name: printed.get(name) for name in FIGURES}


_PLAIN_FIGURES = {}


def figures_of_plain(mixture, folder):
    """Many tests start from the same audit, which is run once."""
    key = mixture.describe()
    if key not in _PLAIN_FIGURES:
        _PLAIN_FIGURES[key] = figures(mixture, folder)
    return _PLAIN_FIGURES[key]


def assert_used_or_refused(plain, changed, folder):
    # The plain audit goes first, so that a refusal can only be of what was changed.
    before = figures_of_plain(plain, folder)
    try:
        after = figures(changed, folder)
    except ff.InputError:
        return
    is_used = after != before
    assert is_used, f"accepted, and no figure changed:\n{plain.describe()}\n{changed.describe()}"


# The command line is slow to start, and cuts scores as it reads them. So only those options are tried there too.
CASES = [("library", *case) for case in OPTIONS]
CASES += [("csv", *case) for case in OPTIONS if {"threshold", "inclusive"} & set(case[-1])]


@pytest.mark.parametrize(("entry", "kind", "on", "shared", "added"), CASES, ids=str)
def test_an_option_is_used_or_refused(entry, kind, on, shared, added, tmp_path):
    plain = plain_mixture(kind, on, entry)
    plain.options = {**plain.options, **shared}
    assert_used_or_refused(plain, replace(plain, options={**plain.options, **added}), tmp_path)


@pytest.mark.parametrize("column", COLUMNS.values())
@pytest.mark.parametrize("on", ["race", "topic", "origin"])
@pytest.mark.parametrize("kind", ["decisions", "classes", "numbers"])
def test_a_column_is_used_for_every_task_and_form_of_group(kind, on, column, tmp_path):
    plain = plain_mixture(kind, on, "library")
    changed = replace(plain, rows=plain.rows.assign(**{column: TABLE[column]}))
    assert figures(changed, tmp_path) != figures_of_plain(plain, tmp_path)


@pytest.mark.parametrize("name", RULE_FIELDS)
def test_a_field_of_a_constraint_is_used(name, tmp_path):
    plain = plain_mixture("decisions", "race", "library")
    plain.attributes["job"] = Labels()
    plain.rows["job"] = TABLE["job"]
    plain.options = {"favorable": 1}
    # The gap in approvals meets this tolerance, and the gap in odds does not.
    rule = Rule(PARITY, ("race",), max_gap=0.42)
    plain.rules = [rule, Rule(PARITY, ("race", "job"))]
    changed = replace(plain, rules=[replace(rule, **{name: RULE_FIELDS[name]}), plain.rules[1]])
    before = figures_of_plain(plain, tmp_path)
    assert before["verdict"] == "met"
    assert figures(changed, tmp_path) != before


@pytest.mark.parametrize("entry", ["library", "csv"])
def test_scores_beside_a_regressions_predictions_are_used_or_refused(entry, tmp_path):
    plain = plain_mixture("numbers", "race", entry)
    assert_used_or_refused(plain, replace(plain, rows=plain.rows.assign(first_score=TABLE["eighths"])), tmp_path)


@pytest.mark.parametrize("pack", [np.column_stack, lambda columns: dict(enumerate(columns))], ids=["array", "dict"])
def test_neither_of_two_score_columns_that_do_not_sum_to_one_is_ignored(pack):
    group = np.arange(4000) % 2
    fair = np.random.default_rng(0).random(len(group))
    unfair = fair * (1 - 0.4 * group)
    for columns in ([unfair, fair], [fair, unfair]):
        try:
            audit = ff.audit(
                y_score=pack(columns), sensitive_features=group, constraints=ff.Constraint(PARITY, max_gap=0.1)
            )
        except ff.InputError:
            continue
        assert not audit.passed


@pytest.mark.parametrize("value", [-1, 2])
def test_a_value_that_memberships_cannot_hold_is_refused(value):
    table = TABLE[["cats", "dogs"]].copy()
    table.loc[:20, "cats"] = value
    with pytest.raises(ff.InputError):
        ff.audit(y_pred=TABLE["approved"], sensitive_features=ff.Memberships(table))


@pytest.mark.parametrize(
    "fields",
    [{"on": ["origin", "other"]}, {"on": "race", "within": "origin"}, {"on": "race", "within": "topic"}],
    ids=str,
)
def test_forms_that_cannot_be_crossed_are_refused(fields):
    attributes = {
        "race": TABLE["race"],
        "topic": ff.Memberships(TABLE[["cats", "dogs"]]),
        "origin": ff.Probabilities(TABLE[["north", "south"]]),
        "other": ff.Probabilities(TABLE[["east"]].assign(rest=1 - TABLE["east"])),
    }
    with pytest.raises(ff.InputError):
        ff.audit(y_pred=TABLE["approved"], sensitive_features=attributes, constraints=ff.Constraint(PARITY, **fields))


def test_every_option_is_tried():
    """A new argument of `audit`, or field of `Constraint`, must join the tables above."""
    inputs = {"y_true", "y_pred", "y_score", "sensitive_features", "constraints"}
    inputs |= {"data", "period", "counts", "favorable_rate"}  # tests/engines and test_sums.py try these
    tried = {name for *_, added in OPTIONS for name in added}
    assert set(inspect.signature(ff.audit).parameters) == inputs | tried | set(COLUMNS)
    assert set(inspect.signature(ff.Constraint).parameters) == set(RULE_FIELDS)
    assert {field.name for field in fields(Rule)} == set(RULE_FIELDS)
