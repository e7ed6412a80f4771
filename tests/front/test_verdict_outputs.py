"""Every output of an audit or a front gives the verdict, and its cause."""

import re

import numpy as np
import pytest

import fairfront as ff
from fairfront.presentation.audit_views import print_audit
from tests.browsers import rows_of
from tests.support import PARITY, table, three

TRAINING = three(table)[0]


def gated(max_gap, decisions=None, groups=None, labels=None, **options):
    """By default, of 2,000 rows whose gap is 0.1."""
    decisions = np.r_[np.arange(1000) % 10 < 5, np.arange(1000) % 10 < 4] if decisions is None else decisions
    groups = {"sex": np.repeat(["F", "M"], 1000)} | (groups or {})
    constraint = ff.Constraint(
        options.pop("criterion", PARITY), on="sex", within=options.pop("within", None), max_gap=max_gap
    )
    return ff.audit(labels, decisions, sensitive_features=groups, constraints=constraint, **options)


@pytest.mark.parametrize(("max_gap", "verdict"), [(0.2, "met"), (0.11, "inconclusive"), (0.01, "breached")])
def test_every_output_has_the_verdict_and_one_interval(show, capsys, max_gap, verdict):
    result = gated(max_gap, by=np.zeros(2000, int))
    print_audit(result)
    texts = [repr(result), result.finding(), result._repr_html_(), result.page()]
    gap = result.gap()
    assert re.search(f"{gap.low:.3f} to {gap.high:.3f} .* {verdict}", capsys.readouterr().out)
    for text in texts:
        assert f"Verdict: {verdict}." in text and f"{gap.low:.3f} to {gap.high:.3f}" in text
        assert "Of 2,000 rows, 100% had a group, 0% a label and 100% a decision." in text
    assert result.to_dict()["verdict"] == result.trend.verdict[0] == verdict
    cells = rows_of(show(result), "Every constraint")[0]
    if verdict == "breached":
        assert cells.pop() == "0"  # the period that showed it
    *_, interval, bound, together, shown = cells
    assert (interval, together, shown) == (f"{gap.low:.3f} to {gap.high:.3f}", verdict, verdict)
    assert gap.value < float(bound) < gap.high


def test_no_tolerance_is_no_gate_and_nearly_all_rows_are_not_all():
    result = ff.audit(y_pred=np.arange(20_001) % 3 == 0, sensitive_features=[*"FM" * 10_000, None])
    assert "no gate" in result.finding() and "99.9% had a group" in result.finding()
    assert result.to_dict()["verdict"] is None and result.to_dict()["coverage"]["with_group"] == 20_000


ROW = np.arange(2000)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"groups": {"job": np.where(ROW < 50, "pilot", "clerk")}, "within": "job"}, "job is 'pilot'.*merge those"),
        ({"decisions": np.where(ROW % 4, ROW % 3 == 0, np.nan)}, "500 rows with no decision could overturn"),
        ({"by": ROW % 10 == 0, "sample_weight": ROW % 10 > 0}, "in period True: no row there has any weight"),
        (
            {"by": ROW % 7 == 0, "labels": np.where(ROW % 7, ROW % 3 > 0, np.nan), "criterion": "equalized_odds"},
            "in period True: there are no labels there yet",
        ),
    ],
)
def test_an_inconclusive_verdict_says_why(options, cause):
    result = gated(0.22, **options)
    assert result.verdict == "inconclusive" and re.search(cause, result.finding())
    assert not re.search(r"\b(nan|inf|None)\b", re.sub("<svg.*?</svg>", "", result.page(), flags=re.DOTALL))


def test_rates_that_selective_labels_distort_are_not_shown():
    decisions = ROW % 3 == 0
    result = gated(0.2, decisions, labels=np.where(decisions, ROW % 2, np.nan))
    assert "one of the two decisions only" in repr(result) and "tpr" not in repr(result)
    assert "True-positive rate" not in result.page()


@pytest.mark.parametrize(("max_gap", "verdict"), [(None, None), (0.1, "met"), (0.001, "inconclusive")])
def test_a_front_has_the_verdict_of_its_latest_selection(front, max_gap, verdict):
    try:
        front.select(max_gap)
    except ff.ToleranceNotMet:
        assert verdict != "met"
    assert front.verdict == verdict
    assert verdict is None or f"<dd>{verdict.capitalize()}. All 4,000 holdout rows" in front.page()


def test_a_front_is_breached_if_every_model_is(front):
    unfair = ff.Front(front[:2], front.record)
    with pytest.raises(ff.ToleranceNotMet):
        unfair.select(max_gap=0.01)
    assert unfair.verdict == "breached" and "Verdict: breached." in repr(unfair) + unfair.finding()


@pytest.mark.parametrize("weights", [None, [0.5, 1.5] * 10])
def test_a_regressions_page_speaks_of_weights_only_if_it_has_them(weights):
    audit = ff.audit(y_pred=np.arange(20.0), sensitive_features=[*"aabb" * 5], task="regression", sample_weight=weights)
    assert ("The rows have weights" in audit.page()) == (weights is not None)


def test_the_finding_of_several_models_says_why_one_fails():
    sex = np.tile(["F", "M"], 1_000)
    models = {"fair": np.arange(2_000) // 2 % 2, "unfair": (sex == "M") * (np.arange(2_000) // 2 % 2)}
    finding = ff.audit(y_pred=models, sensitive_features=sex, constraints=ff.Constraint(PARITY, max_gap=0.1)).finding()
    assert "For 'unfair': It is shown that" in finding and "the gap is 0.500" in finding and "For 'fair'" not in finding


def test_a_met_finding_says_that_a_group_had_no_weight():
    policy, rows = ff.Constraint(PARITY, max_gap=0.2), np.arange(len(TRAINING.y))
    groups, weights = TRAINING.s.mask(rows < 50, "other"), (rows >= 50) * 1.0
    options = {"sensitive_features": groups, "sample_weight": weights, "constraints": policy}
    audit, front = ff.audit(y_pred=rows % 2, **options), ff.train(TRAINING.X, TRAINING.y, **options)
    front.select()
    for result in (audit, front):
        assert result.verdict == "met" and "only rows of weight 0" in result.finding()
        assert "only rows of weight 0" in re.search(r'<p class="finding.*', result.page())[0]


def test_a_trend_gives_no_criterion_the_ratio_of_another():
    policy = [ff.Constraint(PARITY), ff.Constraint("false_positive_rate_parity")]
    trend = ff.audit(
        ROW % 5 == 0, ROW % 3 == 0, sensitive_features=ROW % 2, by=ROW // 1000, constraints=policy, favorable=True
    ).trend
    assert trend.ratio.notna().tolist() == [True, False] * 2
