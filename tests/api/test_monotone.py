"""`monotone=`, and the constraints that a model has of its own."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, Normalizer, PolynomialFeatures, StandardScaler
from xgboost import XGBClassifier

import fairfront as ff
from tests.support import PARITY, Part, numbers, original


def rows(seed):
    """The second column stands for the group, so a free repair turns its small weight round."""
    X, y, s = numbers(4000, seed)
    return Part(pd.DataFrame(X, columns=["income", "proxy", "c", "d", "e"]), y, s)


TRAINING, VALIDATION, TEST = map(rows, (1, 2, 3))
CATBOOST = {"iterations": 30, "depth": 4, "verbose": 0, "allow_writing_files": False}


def steepest_fall(point):
    """On other rows and values than any that fairfront has looked at."""
    scores = [
        point.decision_function(TEST.X[:200].assign(proxy=value), assume="same_columns")
        for value in np.linspace(-5, 5, 41)
    ]
    return -np.diff(scores, axis=0).min()


def repaired(model, **options):
    if hasattr(model, "fit"):
        model.fit(TRAINING.X, TRAINING.y)
    return ff.repair(model, **TRAINING.fit, validation=VALIDATION, constraints=PARITY, points=5, **options)


FREE = {
    "logistic": LogisticRegression,
    "turned round": lambda: make_pipeline(FunctionTransformer(np.negative), StandardScaler(), LogisticRegression()),
    "bins": lambda: make_pipeline(
        make_column_transformer((KBinsDiscretizer(3), ["proxy"]), remainder="passthrough"), LogisticRegression()
    ),
    "formula": lambda: smf.logit("y ~ income + proxy + c + d", TRAINING.X.assign(y=TRAINING.y)).fit(disp=0),
    "function": lambda: lambda X: expit(1.5 * X.income + 0.3 * X.proxy + X.c - 0.7 * X.d),
    "behind a step": lambda: make_pipeline(
        FunctionTransformer(np.negative),
        LGBMClassifier(interaction_constraints=[[0, 2, 3]], n_estimators=20, verbose=-1),
    ),
}


@pytest.mark.parametrize("name", FREE)
def test_every_point_keeps_the_direction(name):
    if name != "behind a step":
        assert steepest_fall(repaired(FREE[name]())[-1]) > 0.01
    front = repaired(FREE[name](), monotone={"proxy": 1})
    assert max(map(steepest_fall, front)) < 1e-9
    assert front[-1].audit.gap().value < 0.6 * original(front).audit.gap().value


@pytest.mark.parametrize(
    "model",
    [
        CatBoostClassifier(monotone_constraints={"proxy": 1}, **CATBOOST),
        CatBoostClassifier(monotone_constraints=[0, 1, 0, 0, 0], grow_policy="SymmetricTree", **CATBOOST),
        XGBClassifier(n_estimators=10, monotone_constraints=(0, 1)),
        LGBMClassifier(
            boosting_type="rf",
            subsample=0.5,
            subsample_freq=1,
            n_estimators=10,
            monotone_constraints=[0, 1, 0, 0, 0],
            verbose=-1,
        ),
        make_pipeline(StandardScaler(), HistGradientBoostingClassifier(max_iter=10, monotonic_cst=[0, 1, 0, 0, 0])),
        CalibratedClassifierCV(HistGradientBoostingClassifier(max_iter=10, monotonic_cst={"proxy": 1}), cv=2),
        CalibratedClassifierCV(LGBMClassifier(n_estimators=10, monotone_constraints=[0, 1, 0, 0, 0], verbose=-1), cv=2),
    ],
)
def test_a_models_own_constraints_are_kept_unasked(model):
    assert max(map(steepest_fall, repaired(model))) < 1e-5


@pytest.mark.parametrize(
    "model", [None, LGBMClassifier(verbose=-1), XGBClassifier(n_estimators=10), LogisticRegression()]
)
def test_train_fits_a_monotone_model(model):
    front = ff.train(**TRAINING.fit, model=model, constraints=PARITY, monotone={"proxy": 1})
    assert max(steepest_fall(front[0]), steepest_fall(front[-1])) < 1e-5


def test_the_direction_is_that_of_the_positive_label():
    front = repaired(LogisticRegression(), monotone={"proxy": -1}, pos_label=0)
    assert front[-1].model.coef_[0, 1] >= 0


@pytest.mark.parametrize(
    ("model", "monotone", "cause"),
    [
        (LogisticRegression(), {"d": 1}, "itself goes against"),
        (LGBMClassifier(verbose=-1), {"e": 1}, "itself goes against"),
        (LogisticRegression(), {"incme": 1}, "Did you mean 'income'"),
        (LogisticRegression(), {"income": 2}, "direction"),
        (MLPClassifier((3,), max_iter=5), {"income": 1}, "pass a function"),
    ],
)
def test_what_cannot_be_held_is_refused(model, monotone, cause):
    with pytest.raises(ff.InputError, match=cause):
        repaired(model, monotone=monotone)


def with_kind(part):
    """One row in 40 is of a kind for which `proxy` matters little."""
    X = part.X.assign(kind=(np.arange(len(part.y)) % 40 == 11) * 1.0)
    chance = expit(1.5 * X.income + X.c + np.where(X.kind, 0.5, 1.0) * X.proxy)
    return Part(X, (np.random.default_rng(0).random(len(X)) < chance) * 1, part.s)


def with_product(final):
    product = PolynomialFeatures(interaction_only=True, include_bias=False)
    return make_pipeline(make_column_transformer((product, ["proxy", "kind"]), remainder="passthrough"), final)


@pytest.mark.parametrize("name", ["formula", "pipeline", "trees"])
def test_a_term_that_mixes_the_column_with_a_rare_value_stays_monotone(name):
    training, validation, test = map(with_kind, (TRAINING, VALIDATION, TEST))
    if name == "formula":
        model = smf.logit("y ~ income + c + d + proxy * C(kind)", training.X.assign(y=training.y)).fit(disp=0)
    else:
        trees = LGBMClassifier(monotone_constraints=[1, 0, 1, 0, 0, 0, 0], n_estimators=20, verbose=-1)
        model = with_product(trees if name == "trees" else LogisticRegression()).fit(training.X, training.y)
    front = ff.repair(model, **training.fit, validation=validation, constraints=PARITY, monotone={"proxy": 1}, points=5)
    for point in front:
        scores = [point.decision_function(test.X.assign(proxy=value), assume="same_columns") for value in (-2, 0, 2)]
        assert np.diff(scores, axis=0).min() > -1e-9
    assert front[-1].audit.gap().value < 0.7 * original(front).audit.gap().value


def test_a_model_that_goes_the_wrong_way_for_a_rare_value_is_refused():
    training, validation = map(with_kind, (TRAINING, VALIDATION))
    with pytest.raises(ff.InputError, match="itself goes against"):
        ff.repair(
            lambda X: expit(X.income + X.proxy * (1 - 2 * X.kind)),
            **training.fit,
            validation=validation,
            monotone={"proxy": 1},
        )


def test_a_narrow_bin_keeps_its_place():
    edges = [0.5, 0.505, 0.51, 0.515, 0.52]

    def steps(X):
        return np.column_stack([X.drop(columns="proxy"), X.proxy.to_numpy()[:, None] > edges])

    model = make_pipeline(FunctionTransformer(steps), LogisticRegression()).fit(TRAINING.X, TRAINING.y)
    model[-1].coef_[0, 4:] = 0.01
    front = ff.repair(model, **TRAINING.fit, validation=VALIDATION, constraints=PARITY, monotone={"proxy": 1}, points=5)
    assert min(point.model[-1].coef_[0, 4:].min() for point in front) > -1e-9


def test_a_model_whose_terms_all_mix_the_column_is_refused():
    model = make_pipeline(Normalizer(), LogisticRegression()).fit(TRAINING.X, TRAINING.y)
    model[-1].coef_[:] = 0
    with pytest.raises(ff.InputError, match=r"mixes a column.*pass a function"):
        ff.repair(model, **TRAINING.fit, validation=VALIDATION, monotone={"proxy": 1})


def test_constraints_within_a_vote_are_asked_for():
    trees = HistGradientBoostingClassifier(max_iter=10, monotonic_cst={"proxy": 1})
    vote = VotingClassifier([("trees", trees), ("linear", LogisticRegression())], voting="soft")
    assert any("monotone=" in note for note in repaired(vote).notes)
    assert max(map(steepest_fall, repaired(vote, monotone={"proxy": 1}))) < 1e-5


def test_two_terms_of_one_column_stay_monotone_beyond_its_range():
    training, validation = (part._replace(X=part.X.assign(proxy=part.X.proxy + 6)) for part in (TRAINING, VALIDATION))
    model = smf.logit("y ~ income + c + d + proxy + np.log(proxy)", training.X.assign(y=training.y)).fit(disp=0)
    model._results.params[-2:] = 0.01, 3.0
    front = ff.repair(model, **training.fit, validation=validation, constraints=PARITY, monotone={"proxy": 1}, points=5)
    wide = training.X.iloc[[0] * 50].assign(proxy=np.geomspace(0.1, 1000, 50))
    assert min(np.diff(point.decision_function(wide, assume="same_columns")).min() for point in front) > -1e-9


def test_a_marker_of_a_gap_is_not_the_least_value():
    X = TRAINING.X.assign(proxy=TRAINING.X.proxy.mask((TRAINING.y == 1) & (TRAINING.X.index % 9 == 0), -999))
    model = XGBClassifier(n_estimators=10, missing=-999, monotone_constraints={"proxy": 1}).fit(X, TRAINING.y)
    front = ff.repair(model, **TRAINING.fit | {"X": X}, validation=VALIDATION, monotone={"proxy": 1}, points=3)
    assert max(map(steepest_fall, front)) < 1e-5
