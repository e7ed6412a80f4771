"""The verdict, on rows that hide a breach in each way that has been seen."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import fairfront as ff
from tests.support import ODDS, PARITY, numbers, three


def block(rows, rate, **columns):
    """Rows of which exactly this share is selected."""
    return pd.DataFrame({"decision": (np.arange(rows) < rows * rate) * 1.0, **columns})


def audit_of(*blocks, constraint, **options):
    table = pd.concat(blocks, ignore_index=True)
    people = table.drop(columns=["decision", "label", "month"], errors="ignore")
    columns = {"y_true": table.get("label"), "y_pred": table.decision, "by": table.get("month")}
    return ff.audit(**columns, sensitive_features=people, constraints=constraint, favorable=1, **options)


GAP = ff.Constraint(PARITY, max_gap=0.1)


@pytest.mark.parametrize(
    ("rows", "rate", "verdict"), [(5000, 0.47, "met"), (60, 0.47, "inconclusive"), (5000, 0.3, "breached")]
)
def test_the_three_verdicts_are_in_every_output(rows, rate, verdict):
    audit = audit_of(block(rows, 0.5, g="a"), block(rows, rate, g="b"), constraint=GAP)
    assert (audit.verdict, audit.passed, audit.to_dict()["verdict"]) == (verdict, verdict == "met", verdict)
    for text in (repr(audit), audit.finding(), audit.page(), audit._repr_html_()):
        assert verdict in text.lower()


def test_without_a_tolerance_there_is_no_verdict():
    audit = audit_of(block(50, 0.5, g="a"), block(50, 0.1, g="b"), constraint=PARITY)
    assert audit.verdict is audit.passed is audit.to_dict()["verdict"] is None


def test_the_sentence_gives_the_shares_of_rows_with_a_group_a_label_and_a_decision():
    rows = [block(400, 0.5, g="a", label=1), block(400, 0.5, g="b", label=0), block(100, 0.5, g=None, label=np.nan)]
    finding = audit_of(*rows, block(100, 0, g="a", label=np.nan).assign(decision=np.nan), constraint=GAP).finding()
    assert finding.count("90") >= 2 and "80" in finding


@pytest.mark.parametrize(("missing", "verdict"), [(50, "met"), (1500, "inconclusive")])
def test_missing_decisions_count_against_the_verdict_as_far_as_they_could(missing, verdict):
    decided = [block(5000, 0.5, g="a"), block(5000, 0.5, g="b")]
    audit = audit_of(*decided, block(missing, 0, g="b").assign(decision=np.nan), constraint=GAP)
    assert audit.verdict == verdict and audit.gap() == audit_of(*decided, constraint=GAP).gap()


def test_missing_decisions_may_also_undo_a_breach():
    rows = [block(5000, 0.5, g="a"), block(5000, 0.3, g="b"), block(3000, 0, g="b").assign(decision=np.nan)]
    assert audit_of(*rows, constraint=GAP).verdict == "inconclusive"


@pytest.mark.parametrize("options", [{}, {"min_group_size": 100, "small_groups": "drop"}])
def test_a_group_with_no_decisions_is_named_and_never_passes(options):
    rows = [block(5000, 0.5, g="a"), block(5000, 0.5, g="b"), block(500, 0, g="late").assign(decision=np.nan)]
    audit = audit_of(*rows, constraint=GAP, **options)
    assert audit.verdict == audit.trusting_estimates().verdict == "inconclusive" and "late" in audit.finding()


@pytest.mark.parametrize(("most", "verdict"), [(None, "met"), (0.25, "met"), (0.15, "inconclusive")])
def test_a_policy_can_limit_the_rows_of_unknown_group(most, verdict):
    rows = [block(4000, 0.5, g="a"), block(4000, 0.5, g="b"), block(1000, 0.1, g="n/a"), block(1000, 0.1, g=None)]
    constraint = ff.Constraint(PARITY, max_gap=0.1, max_unknown=most)
    assert audit_of(*rows, constraint=constraint, unknown=["n/a"]).verdict == verdict


def test_select_honours_the_limit_on_unknown_groups_too():
    training, validation, _ = three()
    blanked = validation._replace(s=np.where(validation.X[:, 4] > 0.5, np.nan, validation.s))
    constraint = ff.Constraint(PARITY, max_gap=0.3, max_unknown=0.1)
    model = LogisticRegression().fit(training.X, training.y)
    with pytest.raises(ff.ToleranceNotMet, match="max_unknown"):
        ff.repair(model, **training.fit, validation=blanked, constraints=constraint).select()


WITHIN = ff.Constraint(PARITY, on="g", within="job", max_gap=0.1)
OFFICE = [block(3000, 0.5, g="a", job="office"), block(3000, 0.5, g="b", job="office")]


def test_groups_that_are_small_in_a_stratum_are_merged_there():
    plant = [block(3000, 0.5, g="a", job="plant"), *(block(150, 0.1, g=g, job="plant") for g in "bc")]
    audit = audit_of(*OFFICE, block(3000, 0.5, g="c", job="office"), *plant, constraint=WITHIN, min_group_size=200)
    assert audit.verdict == "breached" and audit.by_group.loc["(small groups) in plant", "size"] == 300


def test_unknown_does_not_erase_a_stratum():
    other = [block(3000, 0.5, g="a", job="Other"), block(3000, 0.1, g="b", job="Other")]
    assert audit_of(*OFFICE, *other, constraint=WITHIN, unknown=["Other"]).verdict == "breached"


def test_a_stratum_that_cannot_be_compared_is_inconclusive_until_it_is_left_out():
    alone = block(500, 0.1, g="b", job="plant")
    audit = audit_of(*OFFICE, alone, constraint=WITHIN)
    assert audit.verdict == "inconclusive" and "plant" in audit.finding()
    assert audit_of(*OFFICE, alone, constraint=WITHIN, min_group_size=5, small_groups="drop").verdict == "met"
    against_a = ff.Constraint(PARITY, on="g", within="job", reference="a", max_gap=0.1)
    assert audit_of(*OFFICE, alone, block(500, 0.1, g="c", job="plant"), constraint=against_a).verdict == "inconclusive"


def test_a_period_of_zero_weight_is_inconclusive():
    rows = [block(3000, 0.5, g=g, month=month) for g in "ab" for month in (1, 2)]
    audit = audit_of(*rows, constraint=GAP, sample_weight=np.tile(np.repeat([1.0, 0.0], 3000), 2))
    assert list(audit.trend.verdict) == ["met", "inconclusive"] and audit.verdict == "inconclusive"
    assert "inconclusive" in audit.page().lower()


def selective(rows=6000, seed=0, classes=2):
    """The outcome is known only where the decision is not the first class."""
    random = np.random.default_rng(seed)
    decision, label = random.integers(classes, size=(2, rows))
    return np.where(decision > 0, label, np.nan), decision, random.integers(2, size=rows)


@pytest.mark.parametrize(("classes", "task"), [(2, None), (3, "multiclass")])
def test_selective_labels_meet_nothing_for_any_task_or_in_any_period(classes, task):
    label, decision, group = selective(classes=classes)
    options = {"sensitive_features": group, "task": task}
    with pytest.raises(ff.InputError, match="after one of the two decisions"):
        ff.audit(label, decision, constraints=ODDS, **options)
    unasked = ff.audit(label, decision, **options)
    assert unasked.constraints == PARITY
    assert np.isnan(unasked.accuracy)
    late = np.arange(6000) >= 5000
    label, gate = np.where(late, label, 1 - np.arange(6000) % 2), ff.Constraint(ODDS, max_gap=0.99)
    monitored = ff.audit(label, decision, constraints=gate, by=late, **options)
    assert monitored.verdict == monitored.periods[True].verdict == "inconclusive"
    assert np.isnan(monitored.periods[True].gap().value)


def test_selective_labels_of_a_regression_and_of_a_repair_are_refused():
    training, validation, _ = three()
    amount = validation.X[:, 0]
    seen = np.where(amount > -0.5, amount + validation.X[:, 1], np.nan)
    with pytest.raises(ff.InputError, match="Labels are known"):
        ff.audit(seen, amount, task="regression", sensitive_features=validation.s, constraints="error_parity")
    model = LogisticRegression().fit(training.X, training.y)
    approved_only = validation._replace(y=np.where(model.predict(validation.X), validation.y, np.nan))
    with pytest.raises(ff.InputError, match="Labels are known"):
        ff.repair(model, **training.fit, validation=approved_only)
    assert ff.repair(model, **training.fit, validation=approved_only, constraints=PARITY).select(0.1)


def test_labels_that_are_missing_at_random_are_not_taken_for_selective_ones():
    random = np.random.default_rng(0)
    for _ in range(30):
        decision = random.random(1000) < 0.03
        label = np.where(random.random(1000) < 0.1, random.integers(2, size=1000), np.nan)
        assert ff.audit(label, decision, sensitive_features=np.arange(1000) % 2).constraints == ODDS


@pytest.mark.parametrize("criterion", [PARITY, "score_parity", "mean_parity"])
def test_select_and_audit_agree_on_the_same_rows(criterion):
    training, validation, holdout = three()
    regression = criterion != PARITY
    y = {id(part): part.X[:, 0] + part.y if regression else part.y for part in (training, validation, holdout)}
    training, validation, holdout = (part._replace(y=y[id(part)]) for part in (training, validation, holdout))
    model = (LinearRegression() if regression else LogisticRegression()).fit(training.X, training.y)
    front = ff.repair(model, **training.fit, validation=validation, holdout=holdout, constraints=criterion)
    point = front.select(max_gap=0.15)
    bound = front.selection.bounds[front.selection.chosen]

    def audit(max_gap):
        options = {"task": "regression" if regression else None, "sensitive_features": holdout.s}
        return ff.audit(
            holdout.y, point.predict(holdout.X), constraints=ff.Constraint(criterion, max_gap=max_gap), **options
        )

    assert audit(bound + 1e-9).verdict == "met" and audit(bound - 0.002).verdict == "inconclusive"
    assert audit(bound).gap() == pytest.approx(point.audit.gap(), abs=1e-3)


def test_one_figure_has_one_interval():
    _, y, s = numbers(3000, groups=3)
    people = pd.DataFrame({"race": s, "half": np.arange(3000) % 2})
    policy = [ff.Constraint(PARITY, on=name, min_ratio=0.8) for name in people]
    audit = ff.audit(y_pred=y, sensitive_features=people, constraints=policy, favorable=1)
    lowest = audit.impact_ratios.loc[("race", 0), ["ratio", "low", "high"]]
    assert audit.ratio() == audit[0].ratio() == pytest.approx(tuple(lowest))
    assert audit.gap() == audit[0].gap() == tuple(audit.to_dict()["parts"][0]["gaps"][PARITY].values())


def test_an_interval_holds_its_estimate_and_is_finite_or_unbounded():
    random = np.random.default_rng(0)
    for _ in range(10):
        chances = ff.Probabilities(
            pd.DataFrame(random.dirichlet([4, 0.3, 0.3, 0.05, 0.05], 100), columns=list("abcde"))
        )
        constraint = ff.Constraint(PARITY, reference="b")
        audit = ff.audit(
            y_pred=random.integers(2, size=100), sensitive_features=chances, favorable=1, constraints=constraint
        )
        ratios = audit.impact_ratios.dropna(subset="ratio")
        assert ((ratios.low <= ratios.ratio) & (ratios.ratio <= ratios.high)).all()
        assert ((ratios.high <= np.maximum(1e3, ratios.ratio)) | np.isinf(ratios.high)).all()


def test_advice_on_a_stratum_names_its_own_cause():
    people = pd.DataFrame({"race": np.resize(list("ABC"), 3000), "job": np.repeat(["clerk", "cook"], 1500)})
    decisions = (np.arange(3000) // 3 % 2) * (people.job == "clerk")
    ratio = ff.Constraint("demographic_parity", on="race", within="job", min_ratio=0.2)
    finding = ff.audit(y_pred=decisions, sensitive_features=people, constraints=ratio, favorable=1).finding()
    assert "Where job is 'cook', no row gets that outcome" in finding and "More rows" not in finding

    people.loc[1600:, "race"] = people.race[1600:].replace("A", "B")
    gap = ff.Constraint("demographic_parity", on="race", within="job", reference="A", max_gap=0.2)
    arguments = {"y_pred": decisions, "sensitive_features": people, "constraints": gap, "small_groups": "drop"}
    assert "lower that size" in ff.audit(**arguments, min_group_size=100).finding()
    assert ff.audit(**arguments, min_group_size=20).verdict == "met"


def test_another_spelling_of_a_positive_value_is_not_taken_for_negative():
    decisions, sex = np.resize(["Approve", "Deny", "APPROVE"], 600), np.arange(600) % 2
    with pytest.raises(ff.InputError, match="'APPROVE' would count as negative"):
        ff.audit(y_pred=decisions, positive_decisions=["Approve"], sensitive_features=sex)
    with pytest.raises(ff.InputError, match="'APPROVE' would count as negative"):
        ff.audit(decisions, sex, pos_label=["Approve"], sensitive_features=sex)
