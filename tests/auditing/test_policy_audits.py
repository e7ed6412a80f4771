"""Audits of policies, periods, chances, scores, classes and numbers, against fairlearn, statsmodels and pandas."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, selection_rate
from scipy.special import expit
from sklearn.metrics import mean_squared_error, precision_score, recall_score, zero_one_loss
from statsmodels.stats.proportion import confint_proportions_2indep, proportions_ztest

import fairfront as ff
from tests.support import PARITY

RANDOM, ROWS = np.random.default_rng(0), 6000
PEOPLE = pd.DataFrame(
    {
        "sex": RANDOM.choice(["F", "M"], ROWS),
        "race": RANDOM.choice(["a", "b", "c"], ROWS, p=[0.6, 0.3, 0.1]),
        "job": RANDOM.choice(["clerk", "cook"], ROWS),
    }
)
SCORE = expit(RANDOM.normal(size=ROWS) + 0.6 * (PEOPLE.sex == "M") + PEOPLE.race.map({"a": 0, "b": -0.5, "c": 0.4}))
Y, DECIDED = (RANDOM.random(ROWS) < SCORE).astype(int), (SCORE > 0.5).astype(int)
AMOUNT = 1e6 + 100 * SCORE + RANDOM.normal(size=ROWS) * np.where(PEOPLE.sex == "M", 10, 20)


def audit(constraints, **options):
    return ff.audit(Y, DECIDED, sensitive_features=PEOPLE, constraints=constraints, **options)


def by(metric, columns, truth=Y, predicted=DECIDED):
    return MetricFrame(metrics=metric, y_true=truth, y_pred=predicted, sensitive_features=PEOPLE[columns])


def test_each_constraint_has_its_own_attribute_and_criterion():
    result = audit(
        [
            ff.Constraint(PARITY, on="sex"),
            ff.Constraint("predictive_parity", on="race"),
            ff.Constraint("error_parity", on=["sex", "race"]),
        ]
    )
    frames = by(selection_rate, "sex"), by(precision_score, "race"), by(zero_one_loss, ["sex", "race"])
    assert [part.gap().value for part in result] == pytest.approx([frame.difference() for frame in frames])
    assert result.gap().value == max(part.gap().value for part in result)
    assert result.by_group.loc["race"].precision.to_dict() == pytest.approx(frames[1].by_group.to_dict())
    assert result.passed is None
    assert len(json.loads(json.dumps(result.to_dict(), allow_nan=False))["parts"]) == 3


def test_a_reference_counts_only_shortfalls():
    rates = by(selection_rate, "race").by_group
    result = audit(ff.Constraint(PARITY, on="race", reference="a"), favorable=1)
    assert result.gap().value == pytest.approx((rates - rates.a).abs().max())
    assert result.ratio().value == pytest.approx(rates.b / rates.a)
    assert audit(ff.Constraint(PARITY, on="race", reference="b", min_ratio=1), favorable=1).passed
    assert not audit(ff.Constraint(PARITY, on="race", reference="b", min_ratio=1), favorable=0).passed


def test_strata_are_compared_apart():
    rates = by(selection_rate, ["job", "sex"]).by_group.unstack()
    result = audit(ff.Constraint(PARITY, on="sex", within="job"))
    assert result.gap().value == pytest.approx((rates.M - rates.F).abs().max())


def test_impact_ratios_are_statsmodels():
    table = audit(ff.Constraint(PARITY, on="race", reference="a"), favorable=0).impact_ratios
    counts = (1 - DECIDED).groupby(PEOPLE.race).agg(["sum", "size"])
    lowest = table.ratio.drop("a").idxmin()
    for group in "bc":
        row, pair = table.loc[group], counts.loc[[group, "a"]]
        assert row.p_value == pytest.approx(proportions_ztest(pair["sum"], pair["size"])[1], rel=1e-6, abs=0)
        ratio_interval = partial(confint_proportions_2indep, *pair.to_numpy().ravel(), compare="ratio", method="score")
        high = ratio_interval(alpha=0.025 if group == lowest else 0.05)[1]  # the lowest was picked among two
        assert (row.low, row.high) == pytest.approx((ratio_interval()[0], high), abs=0.01)
    with pytest.raises(ff.InputError, match="favorable"):
        audit(PARITY).impact_ratios  # noqa: B018


@pytest.mark.parametrize(("counts", "ratio"), [((667, 1390, 555, 1181), "0.979"), ((50, 92, 34, 76), "0.82")])
def test_new_york_citys_examples(counts, ratio):
    chosen = np.r_[np.arange(counts[1]) < counts[0], np.arange(counts[3]) < counts[2]]
    result = ff.audit(y_pred=chosen, sensitive_features=np.repeat(["men", "women"], counts[1::2]), favorable=True)
    assert f"{result.impact_ratios.ratio.women:.{len(ratio) - 2}f}" == ratio


def test_unknown_values_are_counted_apart_from_groups_that_are_left_out():
    race = PEOPLE.race.mask(PEOPLE.index < 50, "rare").mask(PEOPLE.index >= ROWS - 400, " declined")
    options = {"unknown": ["Declined"], "min_group_size": 0.02, "small_groups": "drop"}
    points = (SCORE * 40).round()
    result = ff.audit(y_score=points, threshold="median", sensitive_features=race, favorable=1, **options)
    table, rates = result.impact_ratios, (points > points.median()).groupby(race).mean()
    assert result.missing_group == 400
    assert table.rate.to_dict() == pytest.approx(rates.drop(" declined").to_dict())
    assert table["size"].rare == 50
    assert np.isnan(table.ratio.rare)
    assert table.ratio.b == pytest.approx(rates.b / rates.c)


def test_every_period_must_pass():
    month = pd.Series(np.repeat(["Nov", "Dec", "Jan"], ROWS // 3))
    drifted = np.where(month == "Jan", DECIDED, RANDOM.random(ROWS) < 0.5).astype(int)
    policy = ff.Constraint(PARITY, max_gap=0.15)
    assert ff.audit(Y, drifted, sensitive_features=PEOPLE.sex, constraints=policy).passed
    result = ff.audit(Y, drifted, sensitive_features=PEOPLE.sex, constraints=policy, by=month)
    assert (result.passed, result.trend.passed.to_dict()) == (False, {"Nov": True, "Dec": True, "Jan": False})
    rates = pd.Series(drifted).groupby([month, PEOPLE.sex]).mean().unstack()
    assert result.trend.gap.to_dict() == pytest.approx((rates.M - rates.F).abs().to_dict())
    assert "is breached in &#39;Jan&#39;" in result.page()


def test_chances_give_both_estimates_and_the_interval_spans_them():
    chance = RANDOM.beta(1, 1, ROWS)
    member = RANDOM.random(ROWS) < chance
    decided = RANDOM.random(ROWS) < 0.3 + 0.2 * member + 0.1 * chance
    result = ff.audit(y_pred=decided, sensitive_features=ff.Probabilities(pd.DataFrame({"a": chance, "b": 1 - chance})))
    rates, gap = result.by_group.selection_rate, result.gap()
    weighted = np.average(decided, weights=chance) - np.average(decided, weights=1 - chance)
    assert rates.a - rates.b == pytest.approx(weighted)
    assert gap.value == rates["a (slope)"] - rates["b (slope)"] == pytest.approx(np.polyfit(chance, decided, 1)[0])
    assert gap.low < weighted < decided[member].mean() - decided[~member].mean() < gap.value < gap.high


def test_scores_are_compared_at_every_cut_off_and_by_their_means():
    points = 300 + 500 * SCORE
    result = ff.audit(y_score=points, sensitive_features=PEOPLE.sex, constraints=["score_parity", "mean_parity"])
    gaps = [np.ptp((points > cut).groupby(PEOPLE.sex).mean()) for cut in np.sort(points)[::3]]
    assert result[0].gap().value == pytest.approx(max(gaps), abs=0.005)
    assert result[1].gap().value == pytest.approx(np.ptp(points.groupby(PEOPLE.sex).mean()) / points.std(ddof=0))
    assert "cut-off" in result.page()


def test_a_regression_has_means_and_errors():
    predicted = 1e6 + 100 * SCORE
    result = ff.audit(AMOUNT, predicted, sensitive_features=PEOPLE.sex, task="regression")
    errors = by(mean_squared_error, "sex", AMOUNT, predicted)
    assert result.constraints == "score_parity"
    assert result.gap("error_parity").value == pytest.approx(errors.difference())
    assert result.by_group.squared_error.to_dict() == pytest.approx(errors.by_group.to_dict())
    assert result.by_group["mean"].to_numpy() - 1e6 == pytest.approx(100 * SCORE.groupby(PEOPLE.sex).mean().to_numpy())
    assert "approximate" not in result.finding() + repr(result)
    # The page also has criteria that were not asked for, and marks only those of means as approximate.
    rows = {name: result.page().split(f'"row">{name} parity')[-1].split("</tr>")[0] for name in ("Score", "Mean")}
    assert "about" in rows["Mean"] and "about" not in rows["Score"]


def test_each_class_is_compared_with_the_rest():
    grades = np.array(["low", "middle", "high"])
    truth, decided = (grades[np.digitize(s, [0.4, 0.7])] for s in (SCORE + RANDOM.normal(0, 0.1, ROWS), SCORE))
    result = ff.audit(truth, decided, sensitive_features=PEOPLE.sex, favorable="high")
    shares = pd.crosstab(PEOPLE.sex, decided, normalize="index")
    recalls = [by(recall_score, "sex", truth == grade, decided == grade).difference() for grade in grades]
    assert result.gap(PARITY).value == pytest.approx(shares.diff().abs().max(axis=None))
    assert result.gap("true_positive_rate_parity").value == pytest.approx(max(recalls))
    assert pytest.approx(shares.high.F / shares.high.M) == result.impact_ratios.ratio.F
    assert result.accuracy == pytest.approx((truth == decided).mean())
    assert "F: middle" in result.page()
    assert len(result.to_dict()["by_group"]) == 6


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: audit(ff.Constraint(PARITY, on="sx")), "'sex'"),
        (lambda: audit(ff.Constraint(PARITY, on="sex", reference="X")), "not a group of sex"),
        (lambda: audit(ff.Constraint(PARITY, min_ratio=0.8)), "favorable"),
        (lambda: audit("score_parity"), "y_score"),
        (lambda: audit([]), "empty"),
        (
            lambda: ff.audit(Y, DECIDED.where(PEOPLE.job == "cook"), sensitive_features=PEOPLE.sex, by=PEOPLE.job),
            "clerk",
        ),
        (lambda: audit(PARITY, by=np.arange(ROWS)), "limit is 500"),
        (lambda: ff.audit(AMOUNT, AMOUNT + 1, sensitive_features=PEOPLE.sex), 'task="regression"'),
        (lambda: ff.audit(np.arange(ROWS) % 30, DECIDED, sensitive_features=PEOPLE.sex, task="multiclass"), "limit"),
    ],
)
def test_what_cannot_be_measured_is_refused(call, cause):
    with pytest.raises(ff.InputError, match=cause):
        call()


def test_bounds_on_heavy_tailed_errors_seldom_miss():
    random, misses = np.random.default_rng(1), 0
    group = np.arange(2000) < 400
    truth = (np.exp(0.6) - 1) * np.exp(0.72) * (np.exp(0.5) - 2 * np.exp(0.125) + 1)
    for _ in range(150):
        predicted = np.exp(0.6 * random.normal(size=2000) + 0.3 * group)
        claims = predicted * np.exp(0.5 * random.normal(size=2000))
        result = ff.audit(claims, predicted, sensitive_features=group, task="regression", confidence=0.9)
        misses += result.gap("error_parity").high < truth
    assert misses <= 10


def test_jobs_are_called_segments_and_no_breach_is_dated_among_them():
    random = np.random.default_rng(0)
    job, sex = random.choice(["cook", "driver", "clerk"], 9_000), random.choice(["F", "M"], 9_000)
    decided = random.random(9_000) < np.where((job == "driver") & (sex == "F"), 0.2, 0.5)
    limit = ff.Constraint("demographic_parity", max_gap=0.15)
    audit = ff.audit(y_pred=decided, sensitive_features=sex, by=job, constraints=limit)
    assert "A tolerance is breached in 'driver'" in audit.finding() and "period" not in audit.finding()
    assert "Each segment" in audit.page() and "reach shown" not in audit.page()
