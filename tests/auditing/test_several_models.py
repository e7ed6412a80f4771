import json

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics
from scipy.special import expit
from sklearn.metrics import mean_squared_error, roc_auc_score

import fairfront as ff
from tests.support import PARITY, numbers

X, Y, S = numbers(3000)
SCORES = pd.DataFrame({"old": expit(1.5 * X[:, 0] + X[:, 2]), "new": expit(X[:, 2] - X[:, 3])})
DECISIONS = (SCORES > 0.5).astype(int)


@pytest.mark.parametrize(
    "models",
    [
        {"y_pred": DECISIONS},
        {"y_pred": dict(DECISIONS), "y_score": SCORES},
        {"y_score": SCORES},
        {"y_score": dict(SCORES - 0.5), "threshold": 0},
    ],
)
def test_each_models_figures_are_fairlearns(models):
    result = ff.audit(Y, **models, sensitive_features=S, constraints=ff.Constraint(PARITY, max_gap=0.1), favorable=1)
    for name, decided in DECISIONS.items():
        row = result.table.loc[name]
        assert row.gap == pytest.approx(metrics.demographic_parity_difference(Y, decided, sensitive_features=S))
        assert row.ratio == pytest.approx(metrics.demographic_parity_ratio(Y, decided, sensitive_features=S))
        assert row.accuracy == result[name].accuracy == pytest.approx((decided == Y).mean())
        assert "y_score" not in models or row.auc == pytest.approx(roc_auc_score(Y, SCORES[name]))
    assert (result.passed, result.table.passed.to_dict()) == (False, {"old": False, "new": True})
    assert (result.verdict, result.table.verdict.to_dict()) == ("breached", {"old": "breached", "new": "met"})
    assert (result.table.gap < result.table.gap_bound).all() and (result.table.gap_bound < result.table.gap_high).all()
    assert result.finding() == (
        "Verdict: breached. Every tolerance is shown to hold for 'new', but not for 'old'. "
        "For 'old': It is shown that demographic parity between 0 and 1 does not have a gap of at most 0.1: "
        "the gap is 0.289, and at least 0.254. "
        "All 3,000 rows had a group, a label and a decision."
    )
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["models"]["new"]["passed"]
    assert result.finding() in repr(result) and "<table" in result._repr_html_()


def test_regressions_are_compared_by_their_errors_in_each_period():
    result = ff.audit(X[:, 0], SCORES, sensitive_features=S, task="regression", by=np.arange(len(Y)) % 2)
    assert result.table.squared_error.to_dict() == pytest.approx(
        {n: mean_squared_error(X[:, 0], SCORES[n]) for n in SCORES}
    )
    assert "1: new" in result.page()


def test_one_models_probabilities_of_each_class_stay_one_model():
    both = np.column_stack([1 - SCORES.old, SCORES.old])
    for scores in (both, pd.DataFrame(both), pd.DataFrame(both, columns=["p0", "p1"]), dict(enumerate(both.T))):
        assert ff.audit(Y, y_score=scores, sensitive_features=S).accuracy == pytest.approx((DECISIONS.old == Y).mean())


@pytest.mark.parametrize(
    ("models", "cause"),
    [
        ({"y_score": 100 * SCORES, "threshold": 50}, "Pass models by name"),
        ({"y_pred": DECISIONS, "y_score": SCORES.old}, "must be a dict with those names"),
        ({"y_pred": DECISIONS.old, "y_score": dict(SCORES)}, "y_pred has one"),
        ({"y_pred": {"short": Y[1:]}}, "In the audit of 'short'"),
        ({"y_pred": {}}, "one or more models"),
    ],
)
def test_what_could_be_read_two_ways_is_refused(models, cause):
    with pytest.raises(ff.InputError, match=cause):
        ff.audit(Y, **models, sensitive_features=S)
