import pickle
from contextlib import suppress
from dataclasses import replace

import moocore
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import fairfront as ff
from benchmarks.simulation import SCENARIOS, miss_rates
from fairfront.front.both_ends import _overshooting
from fairfront.presentation.front_sentences import limiting_group
from fairfront.presentation.names import NO_NAMES
from tests.support import PARITY, gap, mlp, numbers, original, table, three


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.slow
def test_a_selected_model_exceeds_its_tolerance_in_at_most_five_runs_of_a_hundred(scenario):
    rates = miss_rates(SCENARIOS[scenario], runs=120)
    assert rates["missed"] <= 0.05 + 0.03  # the simulation's own error
    assert rates["selected"] > 0.3 and rates["covered"] >= 0.92


@pytest.mark.slow
def test_the_plain_estimate_does_not_hold():
    assert miss_rates(SCENARIOS["2 groups"], runs=120)["missed without a bound"] > 0.2


def test_the_choice_is_the_best_of_those_that_passed_in_order(front):
    point = front.select(max_gap=0.1)
    assert gap(point.predict((new := table(40_000, 8)).X), new) < 0.1
    verdicts = front.selection.verdicts
    assert verdicts.count("chosen") == verdicts.count("failed") == 1
    passed = [p for p, verdict in zip(front, verdicts) if verdict == "passed"]
    assert passed and all(p.validation_cost > point.validation_cost for p in passed)
    assert front.select(max_gap=0.1, confidence=None).validation_cost <= point.validation_cost


def test_a_failure_is_never_skipped(front):
    unlucky = replace(front[-1], audit=front[0].audit)
    with pytest.raises(ff.ToleranceNotMet):
        ff.Front([*front[:8], unlucky], front.record).select(max_gap=float(front[0].audit.gap().value) - 0.03)


def test_a_failure_says_what_can_be_shown_and_what_it_would_take():
    front = ff.train(**table(6000).fit, validation=table(12_000, 1), constraints=PARITY)
    with pytest.raises(ff.ToleranceNotMet, match="more holdout rows") as caught:
        front.select(max_gap=round(front[-1].audit.gap().value + 0.012, 3))
    failure = caught.value
    assert failure.front is front and failure.group in ("F", "M") and failure.rows_needed > 1000
    assert front.select(max_gap=failure.least_tolerance)
    with pytest.raises(ff.ToleranceNotMet):
        front.select(max_gap=failure.least_tolerance - 0.001)


@pytest.mark.parametrize("asked, looser", [({"max_gap": 0.001}, 0.08), ({"min_ratio": 0.999, "favorable": 1}, 0.8)])
def test_a_failure_is_retried_on_new_rows_in_its_own_measure(front, asked, looser):
    with pytest.raises(ff.ToleranceNotMet, match="retry") as caught:
        front.select(**asked)
    failure, population = pickle.loads(pickle.dumps(caught.value)), table(40_000, 8)
    later = failure.retry(table(6000, 5), tolerance=looser)
    rates = pd.Series(later.selected().predict(population.X)).groupby(np.asarray(population.s)).mean()
    assert np.ptp(rates) < looser if "max_gap" in asked else rates.min() / rates.max() > looser
    assert not later.selected().original and len(later.tried) == len(later.record.rounds) == 1
    with pytest.raises(ff.ToleranceNotMet):
        failure.retry(table(6000, 5))
    with pytest.raises(ff.InputError, match="Use new rows"):
        failure.retry(three(table)[2], tolerance=looser)


@pytest.mark.parametrize("favorable", [0, 1])
def test_the_four_fifths_rule_is_on_the_favourable_outcome(favorable):
    front, new = (ff.train(**numbers(80_000, 1, offset=-2).fit, constraints=PARITY), numbers(100_000, 5, offset=-2))
    favored = front.select(min_ratio=0.8, favorable=favorable).predict(new.X) == favorable
    rates = [favored[new.s == group].mean() for group in (0, 1)]
    assert 0.8 < min(rates) / max(rates) < 0.95


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"min_ratio": 0.8}, "favorable"),
        ({"max_gap": 5}, "max_gap"),
        ({"max_gap": 0.1, "min_ratio": 0.8}, "not both"),
        ({"max_gap": 0.1, "confidence": 95}, "confidence"),
    ],
)
def test_bad_tolerances_are_refused(front, request_, cause):
    with pytest.raises(ff.InputError, match=cause):
        front.select(**request_)


def test_a_constant_model_is_trivial_and_never_selected():
    always_no = mlp()
    always_no[2].bias.data.fill_(-3)
    front = ff.train(
        **numbers(1000, offset=-1).fit,
        validation=numbers(1000, 1, offset=-1),
        method="linear",
        model=always_no,
        references=[(1, 500), (500, 1)],
        fairness_scale=1,
        constraints=PARITY,
    )
    assert list(front.table.trivial) == [False, True]
    assert front.select(max_gap=1) is front[0]
    with pytest.raises(ff.ToleranceNotMet):
        front.select(max_gap=front[0].audit.gap().value)


def test_fronts_add_only_on_the_same_rows(front):
    part = numbers(600)
    both = ff.train(**part.fit) + ff.train(**part.fit, references=[(1, 1)])
    assert set(both.table.method) == {"repair", "cpt+"} and both.table.validation_gap.is_monotonic_decreasing
    for other, cause in [
        (front, "same columns"),
        (ff.train(**part.fit, random_state=1), "same validation and holdout"),
        (ff.train(**part._replace(X=part.X[::-1]).fit), "same validation and holdout"),
        (ff.train(**part.fit, threshold=0.3), "threshold"),
    ]:
        with pytest.raises(ff.InputError, match=cause):
            both + other


def test_added_fronts_keep_each_sides_record(tmp_path):
    rows = table(600).fit
    short, long, trees = (*(ff.train(**rows, references=[(1, 1)], epochs=n) for n in (1, 2)), ff.train(**rows))
    (short + long + trees).save(tmp_path)
    added = ff.load(tmp_path)
    assert [added.record.settings[run]["epochs"] for run in ("cpt+", "cpt+ (2)")] == [1, 2]
    assert sorted(point.search.settings.get("epochs", 0) for point in added)[-2:] == [1, 2]
    assert added.record.settings["repair"] == trees.record.settings["repair"]


def test_the_plot_shows_every_point(front):
    marks = front.plot().collections[1].get_offsets()
    np.testing.assert_allclose(marks, front.table[["gap", "accuracy"]])


@given(st.lists(st.tuples(st.floats(0, 1.2), st.floats(0, 1.2)), min_size=1, max_size=12))
def test_hypervolume_equals_moocores(points):
    assert ff.hypervolume(points, (1, 1.1)) == pytest.approx(moocore.hypervolume(points, ref=[1, 1.1]))


def test_few_rows_are_certified_from_both_ends_and_seldom_wrongly():
    population, gaps, both_ends = numbers(50_000, 99), [], []
    for seed in range(12):
        front = ff.train(**numbers(4000, seed).fit, model=LogisticRegression(), constraints=PARITY, random_state=seed)
        with suppress(ff.ToleranceNotMet):
            gaps.append(gap(front.select(max_gap=0.06).predict(population.X), population))
        both_ends.append(front.selection.both_ends and "cleared from one end only" in front.selection.verdicts)
    assert all(both_ends) and len(gaps) >= 10 and sorted(gaps)[-2] < 0.06
    assert not front.select(max_gap=0.3).trivial and not front.selection.both_ends


def test_a_small_table_steers_on_scores_of_rows_that_the_model_has_not_seen():
    front = ff.train(**numbers(2000).fit, model=KNeighborsClassifier(3), constraints=PARITY)
    point = original(front)
    assert (point.validation.rows, point.audit.rows) == (1000, 1000)
    assert point.validation.accuracy == pytest.approx(point.audit.accuracy, abs=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_no_clearly_tighter_tolerance_than_the_least_one_passes(seed):
    front = ff.train(**numbers(5000, seed).fit, constraints=PARITY)
    with pytest.raises(ff.ToleranceNotMet) as failure:
        front.select(max_gap=0.001)
    least = failure.value.least_tolerance
    front.select(max_gap=least)
    for share in np.linspace(0.5, 0.95, 10):
        with pytest.raises(ff.ToleranceNotMet):
            front.select(max_gap=share * least)


@pytest.mark.parametrize("seed", [2, 7])
def test_the_rows_needed_are_enough_for_the_test_from_both_ends(seed):
    """The larger holdout repeats each group's rows evenly, in the order of their scores, so its figures stay."""
    training, validation, holdout = (numbers(1500, 3 * seed + role) for role in range(3))
    rows = {"validation": validation, "holdout": holdout, "constraints": PARITY}
    front = ff.train(**training.fit, model=LogisticRegression(), **rows)
    with pytest.raises(ff.ToleranceNotMet) as failure:
        front.select(max_gap=0.06)
    assert front.selection.both_ends

    order = np.lexsort((front[front.selection.failure.point].decision_function(holdout.X), holdout.s))
    repeated = order[np.linspace(0, 1499, 1500 + int(1.2 * failure.value.rows_needed)).round().astype(int)]
    larger = ff.Rows(*(part[repeated] for part in holdout), clusters=False)
    assert failure.value.retry(larger, assume=["unseen_holdout"]).verdict == "met"


def test_the_first_test_is_not_spent_on_a_model_that_validation_rows_show_to_miss():
    """The steady model's ratio is just past the tolerance, and its narrow interval gives it the better bound."""

    def rows(size, seed):
        group = np.arange(size) % 2
        amount = np.repeat(np.random.default_rng(seed).exponential(size=size // 2), 2)
        return np.column_stack([group, amount]), amount, group

    models = {"steady": lambda X: 1 + 0.2 * X[:, 0] + 0.1 * X[:, 1], "fair": lambda X: X[:, 1]}
    asked = {"task": "regression", "constraints": ff.Constraint("mean_parity", min_ratio=0.9)}
    front = ff.front_of(models, validation=rows(200, 0), holdout=rows(20_000, 1), **asked)
    assert front.select().label == "fair"


def test_the_group_that_limits_a_ratio_is_the_one_whose_rows_would_help_most():
    def audit(rare=1, small=1):
        decided = np.r_[np.tile(np.arange(200) < 40, rare), np.tile(np.arange(130) < 78, small)]
        group = ["rare"] * 200 * rare + ["small"] * 130 * small
        constraint = ff.Constraint(PARITY, min_ratio=0.8)
        return ff.audit(y_pred=decided, sensitive_features=group, constraints=constraint, favorable=True)

    assert audit(rare=10).ratio().low > audit(small=10).ratio().low
    assert limiting_group(audit().limits(), 0.05, NO_NAMES).startswith("The group 'rare'")


@pytest.mark.parametrize("scale, is_reversed", [(1, False), (20, True)])
def test_a_pair_that_only_chance_reverses_is_not_tested_from_the_other_end(scale, is_reversed):
    counts = scale * np.array([41, 658, 245, 3_377])  # selection rates of 5.9% and 6.8%
    limit = ff.Constraint(PARITY, min_ratio=0.8)
    asked = {"sensitive_features": list("aabb"), "constraints": limit, "favorable": 1}
    (own,) = ff.audit(y_pred=[1, 0, 1, 0], counts=counts, **asked).limits()
    assert _overshooting(own).any() == is_reversed


def test_the_least_ceiling_beside_a_floor_does_not_depend_on_how_it_was_asked():
    policy = [ff.Constraint("true_positive_rate", at_least=0.5), ff.Constraint("false_positive_rate", at_most=0.01)]
    front = ff.train(**numbers(4000).fit, model=LogisticRegression(), constraints=policy)
    found = []
    for asked in ({}, {"at_most": 0.01}):
        with pytest.raises(ff.ToleranceNotMet) as failure:
            front.select(**asked)
        found.append(failure.value.least_tolerance)
    assert found[0] == found[1] and front.select(at_most=found[0])
