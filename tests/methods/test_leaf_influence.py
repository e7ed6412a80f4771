"""Booster influence against finite differences of the library's own refits."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import clone, is_regressor
from xgboost import XGBClassifier, XGBRegressor

import fairfront as ff
from tests.support import PARITY, numbers, smooth_gap

NUDGE = 0.02


def with_categories(part):
    table = pd.DataFrame(part.X[:, :3]).add_prefix("x")
    return part._replace(X=table.assign(job=pd.Categorical((part.X[:, 3] * 3).clip(-5, 5).round().astype(int))))


TRAINING, VALIDATION = numbers(600), numbers(1500, 1)


def light(kind=LGBMClassifier, **params):
    return kind(n_estimators=8, num_leaves=4, learning_rate=0.3, verbose=-1, **params)


def extreme(kind=XGBClassifier, **params):
    return kind(n_estimators=8, max_depth=2, tree_method="exact", **params)


def influence(model, training=TRAINING, validation=VALIDATION):
    constraints = "error_parity" if is_regressor(model) else PARITY
    return ff.influence(model, **training.fit, validation=validation, constraints=constraints).to_numpy()


def measured_gap(model, part):
    if is_regressor(model):
        errors = (model.predict(part.X).astype(float) - part.y) ** 2 / part.y.var()
        return smooth_gap(errors, part)
    chances = model.predict_proba(part.X).astype(float).T
    return sum(smooth_gap(chance, part) for chance in (chances if len(chances) > 2 else chances[1:]))


def relative_error(booster, training, validation):
    def fit(weights):
        model = clone(booster).fit(training.X, training.y, sample_weight=weights)
        leaves = model.apply(training.X) if hasattr(model, "apply") else model.predict(training.X, pred_leaf=True)
        return model, leaves, measured_gap(model, validation)

    model, leaves, before = fit(np.ones(600))
    refits = {row: fit(1 - NUDGE * (np.arange(600) == row)) for row in range(12)}
    falls = {row: (before - gap) / NUDGE for row, (_, found, gap) in refits.items() if np.array_equal(found, leaves)}
    assert len(falls) >= 8
    scores, expected = influence(model, training, validation)[list(falls)], np.array(list(falls.values()))
    return np.linalg.norm(scores - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    "booster",
    [
        light(is_unbalance=True),
        light(reg_alpha=10, reg_lambda=3),
        light(max_delta_step=0.5),
        light(boost_from_average=False),
        extreme(base_score=0.1),
        extreme(scale_pos_weight=5),
        extreme(reg_alpha=10),
        extreme(max_delta_step=0.5),
    ],
)
def test_influence_is_the_derivative_of_a_refit(booster):
    assert relative_error(booster, TRAINING, VALIDATION) < 0.02


@pytest.mark.parametrize(
    "booster",
    [
        light(),
        extreme(),
        *(light(LGBMRegressor, objective=name) for name in ("l2", "poisson", "gamma", "tweedie")),
        *(extreme(XGBRegressor, objective=name) for name in ("reg:squarederror", "count:poisson", "reg:tweedie")),
    ],
)
def test_so_it_is_for_several_classes_and_for_numbers(booster):
    def relabelled(part):
        amounts = np.random.default_rng(0).gamma(4, np.exp(part.X[:, 0] / 3))
        return part._replace(y=amounts if is_regressor(booster) else np.digitize(amounts, [3, 5]))

    assert relative_error(booster, relabelled(TRAINING), relabelled(VALIDATION)) < 0.02


@pytest.mark.parametrize("one_hot", [4, 20])
def test_categories_have_their_own_penalty(one_hot):
    booster = light(min_data_per_group=10, max_cat_to_onehot=one_hot).set_params(num_leaves=8)
    assert relative_error(booster, with_categories(TRAINING), with_categories(VALIDATION)) < 0.02


@pytest.mark.parametrize(
    ("booster", "fit", "cause"),
    [
        (light(path_smooth=50), {}, "path_smooth"),
        (light(subsample=0.7, subsample_freq=1), {}, "row sampling"),
        (extreme(subsample=0.7), {}, "subsample"),
        (light(LGBMRegressor, objective="l1"), {}, "objective 'regression_l1'"),
        (light(), {"init_score": TRAINING.X[:, 0]}, "takes no offset"),
        (extreme(), {"sample_weight": 1 + 3 * TRAINING.s}, "sample_weight must be those of its fit"),
    ],
)
def test_leaves_that_the_formula_does_not_give_are_refused(booster, fit, cause):
    with pytest.raises(ff.InputError, match=cause):
        influence(clone(booster).fit(*TRAINING[:2], **fit))


def test_a_model_from_a_file_needs_its_penalties_again():
    model, loaded = extreme(reg_lambda=50).fit(*TRAINING[:2]), XGBClassifier()
    loaded.load_model(model.get_booster().save_raw())
    with pytest.raises(ff.InputError, match="set_params"):
        influence(loaded)
    np.testing.assert_allclose(influence(loaded.set_params(reg_lambda=50)), influence(model))
