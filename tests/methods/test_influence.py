import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from xgboost import XGBClassifier

import fairfront as ff
from tests.optional import nn, torch
from tests.support import ODDS, PARITY, fitted, mlp, numbers, original, smooth_gap, three

TRAINING, VALIDATION = numbers(300, groups=3), numbers(900, 1, groups=3)


def agreement(scores, falls):
    return np.corrcoef(scores, falls)[0, 1], np.polyfit(scores, falls, 1)[0]


@pytest.mark.parametrize(
    ("params", "constraints", "weighted"),
    [
        ({"C": 0.05}, PARITY, False),
        ({"C": 1.0}, ODDS, True),
        ({"C": 0.2, "class_weight": {0: 1, 1: 3}}, PARITY, False),
        ({"C": 0.02, "solver": "liblinear"}, PARITY, False),
        ({"C": 0.1, "solver": "liblinear", "l1_ratio": 1, "random_state": 0}, PARITY, False),
        ({"C": 0.1, "fit_intercept": False}, ODDS, False),
    ],
)
def test_scores_match_leave_one_out_refits(params, constraints, weighted):
    weights = np.random.default_rng(0).uniform(0.5, 2, 300) if weighted else np.ones(300)

    def refit(rows):
        return LogisticRegression(tol=1e-10, max_iter=2000, **params).fit(
            TRAINING.X[rows], TRAINING.y[rows], weights[rows]
        )

    def measured(model):
        return smooth_gap(model.predict_proba(VALIDATION.X)[:, 1], VALIDATION, constraints)

    model = refit(slice(None))
    scores = ff.influence(model, **TRAINING.fit, validation=VALIDATION, constraints=constraints, sample_weight=weights)
    correlation, slope = agreement(
        scores[:100], [measured(model) - measured(refit(np.arange(300) != n)) for n in range(100)]
    )
    assert correlation > 0.99 and slope == pytest.approx(1, abs=0.1)


def dense_parts(model, loss, decay):
    """Row gradients, the Gauss-Newton matrix and the smooth gap's gradient, from full float64 Jacobians."""
    names, values = zip(*model.named_parameters())
    theta = torch.cat([value.detach().flatten() for value in values])

    def logits(theta, X):
        parts = {n: part.view_as(v) for n, v, part in zip(names, values, theta.split([v.numel() for v in values]))}
        return torch.func.functional_call(model, parts, torch.tensor(X))[:, 0]

    J, z, y = (
        torch.func.jacrev(logits)(theta, TRAINING.X),
        logits(theta, TRAINING.X),
        torch.tensor(TRAINING.y).double(),
    )
    first = torch.func.grad(lambda z: 300 * loss(z, y))
    second = torch.func.grad(lambda z: first(z).sum())(z)
    gradient = torch.func.grad(lambda t: smooth_gap(logits(t, VALIDATION.X).sigmoid(), VALIDATION, ODDS))(theta)
    return (
        (J * first(z)[:, None]).numpy(),
        ((J.T * second) @ J / 300 + decay * torch.eye(len(theta))).numpy(),
        gradient.numpy(),
    )


@pytest.mark.parametrize("normalised", [False, True], ids=["by layers", "by autodiff"])
@pytest.mark.parametrize("solver", ["exact", "cg", "woodfisher", "recurrence"])
def test_each_solver_matches_its_dense_matrix(solver, normalised):
    model = mlp()
    model = fitted((nn.Sequential(*model[:2], nn.LayerNorm(8), model[2]) if normalised else model).double(), TRAINING)
    loss = nn.BCEWithLogitsLoss(pos_weight=torch.tensor(2.0))
    G, H, v = dense_parts(model, loss, decay=0.03)
    if solver == "recurrence":
        o, r = G[0], v
        for g in G[1:]:
            o, r = o - np.outer(o, g) @ o / (300 + g @ o), r - np.outer(o, g) @ r / (300 + g @ o)
    else:
        r = np.linalg.solve(G.T @ G / 300 + 0.03 * np.eye(len(v)) if solver == "woodfisher" else H, v)
    scores = ff.influence(
        model, **TRAINING.fit, validation=VALIDATION, solver=solver, damping=0.01, weight_decay=0.02, loss=loss
    )
    np.testing.assert_allclose(scores, -G @ r / 300, atol=(2e-3 if solver == "cg" else 1e-5) * np.abs(scores).max())


def test_a_loss_may_be_written_for_either_shape_of_output():
    model, bce = fitted(mlp(), TRAINING), nn.functional.binary_cross_entropy_with_logits
    expected = ff.influence(model, **TRAINING.fit, validation=VALIDATION)
    for loss in (bce, lambda out, y: bce(out[:, 0], y), lambda out, y: bce(out, y[:, None], reduction="none")):
        scores = ff.influence(model, **TRAINING.fit, validation=VALIDATION, loss=loss)
        np.testing.assert_allclose(scores, expected, atol=0.01 * expected.abs().max())


def test_an_mlp_classifier_scores_as_the_same_torch_network_does():
    estimator = MLPClassifier((8,), alpha=0, learning_rate_init=0.03, random_state=0).fit(*TRAINING[:2])
    twin = mlp().double()
    for layer, weight, bias in zip(twin[::2], estimator.coefs_, estimator.intercepts_):
        layer.load_state_dict({"weight": torch.tensor(weight.T), "bias": torch.tensor(bias)})
    first, second = (
        ff.influence(model, **TRAINING.fit, validation=VALIDATION, solver="exact") for model in (estimator, twin)
    )
    np.testing.assert_allclose(first, second, atol=1e-10)


def test_conjugate_gradients_do_not_mind_the_features_units():
    parts = [part._replace(X=part.X * [1e4, 1, 1e-2, 1, 1e3]) for part in (TRAINING, VALIDATION)]
    model = LogisticRegression(solver="newton-cholesky").fit(*parts[0][:2])
    exact, cg = (ff.influence(model, **parts[0].fit, validation=parts[1], solver=name) for name in ("exact", "cg"))
    np.testing.assert_allclose(cg, exact, atol=1e-4 * exact.abs().max())


def test_scores_keep_the_rows_index():
    X = pd.DataFrame(TRAINING.X, index=[f"r{n}" for n in range(300, 0, -1)], columns=list("abcde"))
    model = LogisticRegression().fit(X, TRAINING.y)
    scores = ff.influence(model, X, TRAINING.y, sensitive_features=TRAINING.s, validation=VALIDATION)
    assert scores.index.equals(X.index)


def test_what_cannot_be_done_is_refused():
    with pytest.raises(ff.InputError, match="training loss"):
        ff.influence(RandomForestClassifier(3).fit(*TRAINING[:2]), **TRAINING.fit, validation=VALIDATION)
    with pytest.raises(ff.InputError, match="dense solve"):
        ff.influence(mlp(units=2000), **TRAINING.fit, validation=VALIDATION, solver="exact")


BOOSTERS = [
    LGBMClassifier(n_estimators=25, num_leaves=6, reg_lambda=2, scale_pos_weight=1.5, verbose=-1),
    XGBClassifier(n_estimators=15, max_depth=3),
]


@pytest.mark.parametrize("booster", BOOSTERS, ids=["lightgbm", "xgboost"])
def test_refitting_a_booster_without_its_top_rows_narrows_the_gap(booster):
    training, validation, _ = three()

    def measured(without):
        model = clone(booster).fit(np.delete(training.X, without, axis=0), np.delete(training.y, without))
        return smooth_gap(model.predict_proba(validation.X)[:, 1], validation)

    scores = ff.influence(clone(booster).fit(*training[:2]), **training.fit, validation=validation, constraints=PARITY)
    top, bottom, before = scores.nlargest(120).index, scores.nsmallest(120).index, measured([])
    for rows in (top, bottom):
        assert 0.7 < (before - measured(rows)) / scores[rows].sum() < 3  # a refit moves the splits too
    assert abs(before - measured(np.arange(120))) < (before - measured(top)) / 4


@pytest.mark.parametrize("booster", BOOSTERS, ids=["lightgbm", "xgboost"])
def test_a_boosters_scores_match_boosting_again_on_the_same_leaves(booster):
    model = clone(booster).fit(*TRAINING[:2])
    light = isinstance(model, LGBMClassifier)
    rate, l2, heavier = (0.1, 2, 1.5) if light else (0.3, 1, 1)
    X, y = np.vstack([TRAINING.X, VALIDATION.X]), np.r_[TRAINING.y, VALIDATION.y]
    leaves = (model.predict(X, pred_leaf=True) if light else model.apply(X)).astype(int)

    def boosted(without):
        w = (np.arange(1200) < 300) * (np.arange(1200) != without)
        z = np.full(1200, logit(np.average(y, weights=w)))
        for leaf in leaves.T:
            p, v = expit(z), w * np.where(y, heavier, 1)
            z -= rate * (np.bincount(leaf, v * (p - y)) / (np.bincount(leaf, v * p * (1 - p)) + l2))[leaf]
        return expit(z[300:])

    np.testing.assert_allclose(boosted(None), model.predict_proba(VALIDATION.X)[:, 1], atol=1e-4)
    falls = [smooth_gap(boosted(None), VALIDATION) - smooth_gap(boosted(n), VALIDATION) for n in range(100)]
    correlation, slope = agreement(
        ff.influence(model, **TRAINING.fit, validation=VALIDATION, constraints=PARITY)[:100], falls
    )
    assert correlation > 0.99 and slope == pytest.approx(1, abs=0.15)


def test_a_fair_ij_point_is_near_a_real_refit_without_its_rows():
    training, validation, test = three(rows=3000)
    model = LogisticRegression(tol=1e-9).fit(*training[:2])
    front = ff.repair(model, **training.fit, validation=validation, holdout=test, constraints=PARITY, method="fair-ij")
    scores = ff.influence(model, **training.fit, validation=validation, constraints=PARITY)
    point = min((point for point in front if not point.original), key=lambda point: len(point.dropped))
    assert list(point.dropped) == list(scores.nlargest(len(point.dropped)).index)
    refit = clone(model).fit(np.delete(training.X, point.dropped, axis=0), np.delete(training.y, point.dropped))
    assert np.linalg.norm(point.model.coef_ - refit.coef_) < 0.25 * np.linalg.norm(model.coef_ - refit.coef_)
    assert len(original(front).dropped) == 0
    assert front.table.query("least_gap").validation_gap.item() == front.table.validation_gap.min()
