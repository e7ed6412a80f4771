import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn import metrics
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import precision_score, roc_auc_score

import fairfront as ff
from tests.support import ODDS, ORACLES, PARITY, Part, gap, numbers

X, Y, S = numbers(600, groups=3)
SCORE = (1 / (1 + np.exp(-X[:, 0] - X[:, 2]))).round(2)
DECISION = (SCORE > 0.5).astype(int)
WEIGHTS = np.random.default_rng(0).integers(1, 4, 600)
RATES = ["selection_rate", "tpr", "fpr", "precision", "accuracy"]


def audit(y=Y, decisions=DECISION, s=S, **options):
    return ff.audit(y, decisions, sensitive_features=s, **options)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("constraints", ORACLES)
def test_gaps_equal_fairlearns(constraints, weights):
    expected = ORACLES[constraints](Y, DECISION, sensitive_features=S, sample_weight=weights)
    assert audit(sample_weight=weights).gap(constraints).value == pytest.approx(expected)
    if weights is None:
        assert gap(DECISION, Part(X, Y, S), constraints) == pytest.approx(expected)


def test_ratios_and_precision_equal_the_peers():
    result = audit()
    assert result.ratio(PARITY).value == pytest.approx(
        metrics.demographic_parity_ratio(Y, DECISION, sensitive_features=S)
    )
    assert result.ratio(ODDS).value == pytest.approx(metrics.equalized_odds_ratio(Y, DECISION, sensitive_features=S))
    flipped = metrics.demographic_parity_ratio(Y, 1 - DECISION, sensitive_features=S)
    assert result.ratio(PARITY, favorable=0).value == pytest.approx(flipped)
    assert result.by_group.precision[1] == pytest.approx(precision_score(Y[S == 1], DECISION[S == 1]))


def test_intersections_equal_fairlearns():
    both = pd.DataFrame({"a": S, "b": X[:, 4] > 0})
    assert audit(s=both).gap(ODDS).value == pytest.approx(ORACLES[ODDS](Y, DECISION, sensitive_features=both))
    assert "2 & True" in audit(s=both).by_group.index


def test_aucs_and_calibration_follow_their_definitions():
    result = audit(y_score=SCORE, sample_weight=WEIGHTS)
    inside = S == 1
    subsets = {"auc": inside, "bpsn_auc": inside != (Y == 1), "bnsp_auc": inside == (Y == 1)}
    for name, rows in subsets.items():
        assert result.by_group[name][1] == pytest.approx(
            roc_auc_score(Y[rows], SCORE[rows], sample_weight=WEIGHTS[rows])
        )
    top = inside & (SCORE >= 0.9)
    row = result.calibration.query("group == 1").iloc[-1]
    assert row.share_positive == pytest.approx(np.average(Y[top], weights=WEIGHTS[top]))


def test_a_weight_of_two_is_the_row_twice():
    twice = audit(*(np.repeat(column, WEIGHTS) for column in (Y, DECISION, S)))
    pd.testing.assert_frame_equal(audit(sample_weight=WEIGHTS).by_group[RATES], twice.by_group[RATES])


@pytest.mark.parametrize("names", [["no", "yes"], [1, 2]])
def test_other_labels_give_the_same_gaps_and_need_naming_only_where_it_matters(names):
    y, decisions = np.take(names, Y), np.take(names, DECISION)
    result = audit(y, decisions)
    assert (result.gap(ODDS), result.gap(PARITY)) == (audit().gap(ODDS), audit().gap(PARITY))
    assert repr(names[1]) in result.remarks()[0]
    for ask in (lambda: result.ratio(PARITY), lambda: result.gap("true_positive_rate_parity")):
        with pytest.raises(ff.InputError, match="pos_label"):
            ask()
    flipped = audit(y, decisions, pos_label=names[0]).gap("true_positive_rate_parity").value
    assert flipped == pytest.approx(audit().gap("false_positive_rate_parity").value)


def test_several_positive_labels_and_shares_of_raters():
    three = np.where(Y, np.where(X[:, 4] > 0, "soon", "late"), "never")
    assert audit(three, pos_label=["soon", "late"]).gap() == audit().gap()
    assert audit(np.where(Y, 0.5, 0.4) + Y * (X[:, 4] > 0) * 0.3, label_threshold=0.5).gap() == audit().gap()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"decisions": SCORE}, "y_score"),
        ({"s": np.zeros(600)}, "one group only"),
        ({"s": X[:, 0]}, "bins="),
        ({"s": pd.Series(np.arange(600) % 45 + 20, name="yrs")}, "bins="),
        ({"s": np.arange(600).astype(str), "y": Y[:5]}, "different numbers of rows"),
        ({"y": S}, "Only binary"),
        ({"y": pd.Series(Y), "s": pd.Series(S).sample(frac=1, random_state=0)}, "index"),
        ({"y": Y + 1}, "not one of the labels"),
        ({"sample_weight": -WEIGHTS}, "negative"),
        ({"decisions": None, "y_score": SCORE * 3}, "threshold="),
        ({"decisions": np.full(600, np.nan)}, "Every decision is missing"),
        ({"y": SCORE}, "label_threshold=0.5"),
        (dict.fromkeys(["y", "decisions"], pd.Series(DECISION, name="approved")), "one column"),
        ({"y": None, "constraints": ODDS}, "needs true labels"),
        ({"decisions": None, "y_score": 1 - SCORE}, "pos_label"),
        ({"s": "sex"}, "one value for each row"),
        ({"y": [], "decisions": [], "s": []}, "no rows"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(ff.InputError, match=cause):
        audit(**arguments)


def test_too_many_groups_are_refused():
    with pytest.raises(ff.InputError, match="limit"):
        audit(np.tile(Y, 2), np.tile(DECISION, 2), np.arange(1200).astype(str))


def test_missing_groups_count_for_accuracy_and_missing_labels_for_the_selection_rate():
    s = S.astype(object)
    s[:10], s[10:20], s[20:30] = None, np.nan, " "
    result = audit(s=s)
    assert result.missing_group == 30
    assert result.overall.accuracy == pytest.approx((Y == DECISION).mean())
    assert result.gap() == audit(Y[30:], DECISION[30:], S[30:]).gap()
    unlabelled = audit(np.where(np.arange(600) < 30, np.nan, Y))
    assert (unlabelled.missing_label, unlabelled.gap()) == (30, result.gap())
    assert unlabelled.gap(PARITY) == audit().gap(PARITY)


def test_a_group_without_positives_is_named_and_does_not_make_a_perfect_model_unfair():
    y = Y * (S != 0)
    result = audit(y, y)
    assert result.gap(ODDS).value == 0
    assert result.undefined["tpr"] == [0]
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["by_group"][0]["tpr"] is None


def test_a_constant_model_has_no_ratio():
    assert np.isnan(audit(decisions=np.ones(600)).ratio(PARITY).value)


def test_small_groups_are_shown_merged_or_left_out():
    s = np.r_[["one"], ["few"] * 18, np.array(["a", "b", "c"])[S[19:]]]
    one = audit(s=s).by_group.loc["one"]
    assert one.selection_rate_high - one.selection_rate_low > 0.9
    assert audit(s=s, min_group_size=30).by_group["size"]["(small groups)"] == 19
    assert audit(s=s, min_group_size=30, small_groups="drop").gap() == audit(Y[19:], DECISION[19:], S[19:]).gap()


def test_bins_cut_a_numeric_group():
    result = audit(s=X[:, 0], bins=[-1, 1])
    assert list(result.by_group.index) == ["under -1", "-1 to under 1", "1 and over"]
    assert result.gap() == audit(s=np.digitize(X[:, 0], [-1, 1])).gap()


def test_overlapping_memberships():
    shares = pd.DataFrame({"a": SCORE, "b": np.where(X[:, 1] > 0, 0.5, np.nan), "nobody": 0.0})
    with pytest.raises(ff.InputError, match="fill it with 0"):
        audit(s=ff.Memberships(shares, background=True))
    shares = shares.fillna(0)
    rates = audit(s=ff.Memberships(shares, background=True)).by_group.selection_rate
    masks = {"a": SCORE >= 0.5, "b": X[:, 1] > 0, "(background)": (SCORE < 0.5) & (X[:, 1] <= 0)}
    assert rates.to_dict() == pytest.approx({name: DECISION[rows].mean() for name, rows in masks.items()})


CONTAINERS = [
    np.asarray,
    list,
    pd.Series,
    pl.Series,
    pd.Categorical,
    lambda v: pd.DataFrame({"c": v}),
    lambda v: np.asarray(v, dtype=object),
]


@given(
    order=st.permutations(range(600)),
    names=st.lists(st.text("abc<=é", min_size=1), min_size=3, max_size=3, unique=True) | st.permutations([1, 2, 7]),
    containers=st.lists(st.sampled_from(CONTAINERS), min_size=3, max_size=3),
)
def test_row_order_group_names_and_containers_do_not_change_an_audit(order, names, containers):
    columns = (wrap(column[order].tolist()) for wrap, column in zip(containers, (Y, DECISION, np.take(names, S))))
    result, expected = audit(*columns, y_score=SCORE[order]), audit(y_score=SCORE)
    np.testing.assert_allclose(result.by_group.loc[names], expected.by_group)
    assert result.gap() == pytest.approx(expected.gap())


@pytest.mark.parametrize(
    ("name", "rate"),
    [("false_negative_rate_parity", "tpr"), ("Equal opportunity", "tpr"), ("true_negative_rate_parity", "fpr")],
)
def test_a_criterion_may_have_the_name_that_other_tools_give_it(name, rate):
    label, decision, group = np.random.default_rng(0).integers(2, size=(3, 400))
    audit = ff.audit(label, decision, sensitive_features=group, constraints=name)
    assert audit.gap().value == pytest.approx(np.ptp(audit.by_group[rate]))


def test_no_other_criterion_is_suggested_for_one_that_is_not_offered():
    with pytest.raises(ff.InputError, match="The choices are"):
        ff.Constraint("average_odds_difference")
    with pytest.raises(ff.InputError, match="Did you mean 'demographic_parity'"):
        ff.Constraint("demografic_parity")


@pytest.mark.parametrize("background", [False, True])
def test_jigsaws_final_score_is_the_competitions(background):
    random = np.random.default_rng(0)
    mentions = pd.DataFrame(random.random((3000, 3)) < 0.15, columns=list("abc")).astype(float)
    y = random.random(3000) < 0.3
    scores = 1 / (1 + np.exp(-2 * y - mentions @ [2, 0.5, 0] + random.normal(size=3000)))
    mentions[2000:] = np.nan

    def aucs(inside):
        return [roc_auc_score(y[rows], scores[rows]) for rows in (inside, inside != y, inside == y)]

    by_group = np.array([aucs((mentions[name] == 1).to_numpy()) for name in mentions])
    expected = (roc_auc_score(y, scores) + (np.mean(by_group**-5, axis=0) ** -0.2).sum()) / 4
    groups = ff.Memberships(mentions, background=background)
    result = ff.audit(y, scores > 0.5, y_score=scores, sensitive_features=groups)
    assert result.jigsaw_score == result.to_dict()["jigsaw_score"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("classes", "columns"),
    [([0, 1, 2], ["2", "1", "0"]), (["low", "mid", "high"], ["High", "Mid", "Low"]), ([False, True], ["1", "0"])],
)
def test_scores_are_read_by_their_columns_names_in_any_spelling(classes, columns):
    code, group = np.random.default_rng(0).integers([len(classes), 2], size=(600, 2)).T
    sure = 0.1 + (1 - 0.1 * len(classes)) * np.eye(len(classes))[code]
    task = "multiclass" if len(classes) > 2 else None
    scores = pd.DataFrame(sure[:, ::-1], columns=columns)
    found = ff.audit(np.array(classes)[code], y_score=scores, sensitive_features=group, task=task)
    assert found.accuracy == 1


def test_bins_that_agree_to_six_digits_stay_apart_in_a_sum():
    def part(seed):
        day, decided = np.random.default_rng(seed).integers([20260101, 0], [20260129, 2], size=(900, 2)).T
        return ff.audit(y_pred=decided, sensitive_features=day, bins=[20260108, 20260115, 20260122])

    sizes = (part(0) + part(1)).by_group["size"]
    assert sizes.index[1] == "20260108 to under 20260115" and len(sizes) == 4 and sizes.sum() == 1_800
    with pytest.raises(ff.InputError, match="list of edges"):
        ff.audit(y_pred=[0, 1], sensitive_features=[3, 7], bins=4)


def test_an_undefined_rate_is_found_in_any_attribute():
    y, first, second = np.random.default_rng(0).integers(2, size=(3, 400))
    people = pd.DataFrame({"first": first, "second": np.where((y == 0) & (second == 1), "z", "a")})
    both = [ff.Constraint("equalized_odds", on=name) for name in people]
    assert ff.audit(y, first, sensitive_features=people, constraints=both).undefined["tpr"] == ["z"]


def test_an_arrays_columns_are_in_sorted_order_although_the_classes_are_numbers_as_text():
    classes = np.array(sorted(map(str, range(12))))
    code, group = np.random.default_rng(0).integers([12, 2], size=(900, 2)).T
    found = ff.audit(classes[code], y_score=np.eye(12)[code], sensitive_features=group, task="multiclass")
    assert found.accuracy == 1
