"""Offsets, deviances, and the level and the range that a repair keeps."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xgboost
from catboost import CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import mean_poisson_deviance, mean_tweedie_deviance
from xgboost import XGBRegressor

import fairfront as ff
from fairfront.core.links import tweedie_deviances
from tests.support import PARITY, numbers, original, three

MEAN = "mean_parity"


def claims(seed, rows=4000):
    X, _, s = numbers(rows, seed)
    random = np.random.default_rng(seed)
    exposure = random.uniform(0.1, 0.8, rows)
    y = random.poisson(exposure * np.exp(0.5 * X[:, 0] + 0.2 * X[:, 1] - 1)) * 1.0
    return ff.Rows(X, y, s, offset=np.log(exposure))


TRAINING, VALIDATION, HOLDOUT = map(claims, (1, 2, 3))
WITH = TRAINING._asdict() | {"validation": VALIDATION, "holdout": HOLDOUT, "constraints": MEAN}
WITHOUT = WITH | {"offset": None, "validation": VALIDATION[:3], "holdout": HOLDOUT[:3]}
X, Y, OFFSET = TRAINING.X, TRAINING.y, TRAINING.offset
FITS = {
    "lightgbm": lambda: LGBMRegressor(objective="poisson", num_leaves=4, verbose=-1).fit(X, Y, init_score=OFFSET),
    "xgboost": lambda: XGBRegressor(objective="count:poisson", max_depth=2).fit(X, Y, base_margin=OFFSET),
    "catboost": lambda: CatBoostRegressor(
        60, 0.3, 2, loss_function="Poisson", verbose=0, allow_writing_files=False
    ).fit(X, Y, baseline=OFFSET),
    "glm": lambda: sm.GLM(Y, sm.add_constant(X), sm.families.Poisson(), exposure=np.exp(OFFSET)).fit(),
}


@pytest.mark.parametrize("name", FITS)
def test_a_model_that_lacks_its_offset_is_asked_about(name):
    model = FITS[name]()
    with pytest.raises(ff.InputError, match=r"offset=.*as_served"):
        ff.repair(model, **WITHOUT)
    ff.repair(model, **WITHOUT, assume="as_served", points=2)


def test_an_exposure_in_place_of_its_logarithm_is_asked_about():
    rows = {"offset": np.exp(OFFSET), "validation": VALIDATION._replace(offset=np.exp(VALIDATION.offset))}
    with pytest.raises(ff.InputError, match="may not be the model's own"):
        ff.repair(FITS["glm"](), **WITH | rows | {"holdout": None})


def test_a_classifier_shows_its_offset_and_balanced_labels_do_not():
    training, validation, _ = three()
    shift = np.random.default_rng(0).normal(1, 0.5, len(training.y))
    model = LGBMClassifier(n_estimators=5, verbose=-1).fit(training.X, training.y, init_score=shift)
    with pytest.raises(ff.InputError, match="fitted with an offset"):
        ff.repair(model, **training.fit, validation=validation)
    balanced = np.r_[np.flatnonzero(training.y)[:1000], np.flatnonzero(1 - training.y)[:1000]]
    X, y, s = (part[balanced] for part in training)
    ff.repair(LGBMClassifier(n_estimators=5, verbose=-1).fit(X, y), X, y, sensitive_features=s, validation=validation)


@pytest.mark.parametrize(
    "model",
    [
        None,
        LGBMRegressor(objective="poisson", num_leaves=4, verbose=-1),
        XGBRegressor(objective="count:poisson", max_depth=2),
        PoissonRegressor(alpha=0),
        HistGradientBoostingRegressor(loss="poisson", max_depth=2),
    ],
)
def test_train_fits_with_an_offset(model):
    front = ff.train(**WITH, model=model, task="regression")
    predicted = original(front).predict(HOLDOUT.X, offset=HOLDOUT.offset)
    true_means = np.exp(HOLDOUT.offset + 0.5 * HOLDOUT.X[:, 0] + 0.2 * HOLDOUT.X[:, 1] - 1)
    assert np.median(np.abs(predicted / true_means - 1)) < 0.25
    assert front.table.deviance[front.index(original(front))] == pytest.approx(
        mean_poisson_deviance(HOLDOUT.y, predicted)
    )


def test_fair_ij_and_the_estimator_take_an_offset():
    front = ff.repair(FITS["glm"](), **WITH, method="fair-ij")
    served = pd.Series(front[-1].model.predict(sm.add_constant(HOLDOUT.X), offset=HOLDOUT.offset))
    gap = np.ptp(served.groupby(HOLDOUT.sensitive_features).mean()) / served.std(ddof=0)
    assert front[-1].audit.gap().value == pytest.approx(gap) and gap < original(front).audit.gap().value / 2
    fair = ff.FairRegressor(constraints=MEAN).fit(X, Y, sensitive_features=TRAINING.sensitive_features, offset=OFFSET)
    assert fair.predict(X, offset=OFFSET).sum() == pytest.approx(Y.sum(), rel=0.1)


def test_an_offset_is_needed_everywhere_or_nowhere():
    model = FITS["glm"]()
    with pytest.raises(ff.InputError, match="validation rows have none"):
        ff.repair(model, **WITH | {"validation": VALIDATION[:3]})
    with pytest.raises(ff.InputError, match="each row needs its own"):
        ff.repair(model, **WITH, points=2)[0].predict(X)
    with pytest.raises(ff.InputError, match="made without an offset"):
        ff.repair(model, **WITHOUT, assume="as_served", points=2)[0].predict(X, offset=OFFSET)
    with pytest.raises(ff.InputError, match="infinite on 1 rows"):
        ff.repair(model, **WITH | {"offset": np.r_[-np.inf, OFFSET[1:]]})


@pytest.mark.parametrize("power", [1, 1.5, 2, 3])
def test_deviances_are_scikit_learns(power):
    predictions, y = np.random.default_rng(0).gamma(2, size=(2, 100))
    y[: 30 * (power < 2)] = 0
    assert tweedie_deviances(predictions, y, power).mean() == pytest.approx(
        mean_tweedie_deviance(y, predictions, power=power)
    )


def test_a_black_box_is_not_corrected_out_of_its_labels_range():
    training, validation = (part._replace(y=np.maximum(part.X[:, 0] + part.X[:, 1], 0)) for part in three()[:2])
    model = RandomForestRegressor(10, max_depth=6, random_state=0).fit(training.X, training.y)
    point = ff.repair(model, **training.fit, validation=validation, constraints=MEAN, points=4)[-1]
    assert point.predict(validation.X).min() == 0
    assert point.predict(training.X).sum() == pytest.approx(model.predict(training.X).sum(), rel=0.01)


@pytest.mark.parametrize(
    "goal", [{"constraints": "score_parity"}, {"constraints": PARITY, "favorable": 1, "favorable_rate": 0.2}]
)
def test_a_classifier_keeps_its_mean_probability_where_no_threshold_rests_on_it(goal):
    training, validation, _ = three(offset=-2.0)
    model = LogisticRegression(class_weight={1: 3}).fit(training.X, training.y)
    for point in ff.repair(model, **training.fit, validation=validation, points=4, **goal):
        assert point.predict_proba(training.X)[:, 1].mean() == pytest.approx(
            expit(model.decision_function(training.X)).mean(), abs=1e-4
        )


def test_an_xgboost_model_of_rates_keeps_its_intercept():
    exposure = np.exp(OFFSET)
    model = XGBRegressor(objective="count:poisson", max_depth=2).fit(X, Y / exposure, sample_weight=exposure)
    with pytest.raises(ff.InputError, match="offset_beside_intercept"):
        ff.repair(model, **WITH)
    front = ff.repair(model, **WITH, assume="offset_beside_intercept", points=3)
    np.testing.assert_allclose(original(front).predict(X, offset=OFFSET), model.predict(X) * exposure, rtol=1e-5)
    assert front[-1].model.predict(X) @ exposure == pytest.approx(model.predict(X) @ exposure, rel=1e-4)


def test_exposures_in_place_of_their_logarithms_are_asked_about():
    model, raw = FITS["glm"](), HOLDOUT._replace(offset=np.exp(HOLDOUT.offset))
    front = ff.repair(model, **WITH, points=3)
    for call in (
        lambda: ff.repair(model, **WITH | {"holdout": raw}),
        lambda: front.with_holdout(claims(4)._replace(offset=raw.offset)),
        lambda: front[0].predict(raw.X, offset=raw.offset),
    ):
        with pytest.raises(ff.InputError, match="pass their logarithms"):
            call()
    front[0].predict(raw.X, offset=raw.offset, assume="same_columns")
    front[0].predict(raw.X, offset=0)


def repaired_at_a_volume(boldness):
    training, validation, _ = three()
    model = LogisticRegression().fit(training.X, training.y)
    model.coef_ *= boldness
    model.intercept_ += 2 * boldness
    front = ff.repair(model, **training.fit, validation=validation, constraints=PARITY, favorable=1, favorable_rate=0.3)
    return model, training, front


def test_a_volume_among_probabilities_that_round_to_one_is_refused():
    with pytest.raises(ff.InputError, match="rounds to 0 or 1"):
        repaired_at_a_volume(boldness=20)


@pytest.mark.parametrize("boldness", [5, 7])
def test_a_very_sure_classifier_keeps_its_mean_probability(boldness):
    model, training, front = repaired_at_a_volume(boldness)
    means = [point.predict_proba(training.X)[:, 1].mean() for point in front]
    assert means == pytest.approx([model.predict_proba(training.X)[:, 1].mean()] * len(front), abs=1e-5)


def test_a_dart_model_is_served_with_its_offset_or_refused():
    model = XGBRegressor(objective="count:poisson", booster="dart", rate_drop=0.2, n_estimators=20, max_depth=2)
    model.fit(X, Y, base_margin=OFFSET)
    try:
        point = ff.repair(model, **WITH, points=2)[-1]
    except ff.InputError as error:
        assert "does not add base_margin" in str(error)
        assert not np.allclose(
            model.predict(X, base_margin=OFFSET + 1), np.e * model.predict(X, base_margin=OFFSET), 1e-3
        )
    else:
        np.testing.assert_allclose(point.model.predict(X, base_margin=OFFSET), point.predict(X, offset=OFFSET), 1e-4)


def test_an_offset_that_lightgbm_would_scale_is_refused():
    model = LGBMClassifier(n_estimators=10, sigmoid=3.0, verbose=-1).fit(X, Y > 0, init_score=OFFSET)
    validation = VALIDATION._replace(y=VALIDATION.y > 0)
    with pytest.raises(ff.InputError, match="sigmoid"):
        ff.repair(model, **TRAINING._replace(y=Y > 0)._asdict(), validation=validation)


def test_a_front_says_if_its_points_lose_the_total():
    for method in ("path", "fair-ij"):
        front = ff.repair(FITS["glm"](), **WITH, method=method)
        means = [point.predict(VALIDATION.X, offset=VALIDATION.offset).mean() for point in front]
        is_noted = any("the model's total" in note for note in front.notes)
        assert (np.ptp(means) > 0.05 * max(means)) == is_noted == (method == "fair-ij")


def test_an_offset_multiplies_a_wrapped_model_that_predicts_zeros():
    forest = RandomForestRegressor(20, min_samples_leaf=5, random_state=0).fit(X, Y / np.exp(OFFSET))
    rates = forest.predict(HOLDOUT.X)
    front = ff.repair(forest, **WITH, points=3)
    assert (rates == 0).any()
    served = original(front).predict(HOLDOUT.X, offset=HOLDOUT.offset)
    np.testing.assert_allclose(served, rates * np.exp(HOLDOUT.offset), atol=1e-9)
    original(front).verify(lambda rows: rates * np.exp(HOLDOUT.offset), HOLDOUT.X, offset=HOLDOUT.offset)
    with pytest.raises(ff.DecisionsDiffer):
        original(front).verify(lambda rows: rates * np.exp(HOLDOUT.offset) + 1e-3, HOLDOUT.X, offset=HOLDOUT.offset)
    with pytest.raises(ff.InputError, match="negative on some rows"):
        ff.repair(lambda rows: forest.predict(rows) - 0.01, **WITH, task="regression")


def test_a_booster_that_is_cut_short_says_so():
    data, judged = (xgboost.DMatrix(rows.X, rows.y > 0) for rows in (TRAINING, VALIDATION))
    stopping = {"evals": [(judged, "validation")], "early_stopping_rounds": 5, "verbose_eval": False}
    booster = xgboost.train({"objective": "binary:logistic", "eta": 1}, data, 30, **stopping)
    front = ff.front_of([booster], validation=(HOLDOUT.X, HOLDOUT.y > 0, HOLDOUT.sensitive_features))
    assert any("cut at its best iteration" in note for note in front.notes)


def test_a_few_huge_predictions_do_not_excuse_a_wrong_offset():
    offset = np.exp(OFFSET)
    offset[0] = 25
    rows = {"offset": offset, "validation": VALIDATION._replace(offset=np.exp(VALIDATION.offset)), "holdout": None}
    with pytest.raises(ff.InputError, match="may not be the model's own"):
        ff.repair(FITS["glm"](), **WITH | rows)


def test_models_of_rates_and_of_margins_can_share_a_front():
    exposure = np.exp(OFFSET)
    rates = XGBRegressor(objective="count:poisson", max_depth=2).fit(X, Y / exposure, sample_weight=exposure)
    models = {"margin": FITS["xgboost"](), "rates": rates}
    rows = {"validation": VALIDATION, "holdout": HOLDOUT, "constraints": MEAN}
    with pytest.raises(ff.InputError, match="each of those as a function"):
        ff.front_of(models, **rows)
    served = {"margin": models["margin"].predict(X, base_margin=OFFSET), "rates": rates.predict(X) * exposure}
    front = ff.front_of(models | {"rates": rates.predict}, **rows)
    assert len(front) == 2
    for point in front:
        np.testing.assert_allclose(point.predict(X, offset=OFFSET), served[point.label], rtol=1e-4)


@pytest.mark.parametrize("link", [sm.families.links.Logit(), sm.families.links.Probit(), sm.families.links.CLogLog()])
def test_a_wrapped_classifiers_offset_is_not_put_on_the_log_odds_by_a_guess(link):
    model = sm.GLM((Y > 0) * 1, X, sm.families.Binomial(link), offset=OFFSET).fit()
    rows = WITH | {"y": (Y > 0) * 1, "validation": VALIDATION._replace(y=(VALIDATION.y > 0) * 1), "holdout": None}
    with pytest.raises(ff.InputError, match="offset_on_log_odds"):
        ff.repair(lambda X: model.predict(X), **rows)
    if type(link) is sm.families.links.Logit:
        front = ff.repair(model.predict, **rows, assume="offset_on_log_odds", points=2)
        found = original(front).predict_proba(X, offset=OFFSET)[:, 1]
        np.testing.assert_allclose(found, model.predict(X, offset=OFFSET))
    else:
        with pytest.raises(ff.InputError, match="does not add its offset on the log-odds"):
            ff.repair(model.predict, **rows, assume="offset_on_log_odds")


def test_a_model_that_cannot_keep_its_level_says_so():
    training, validation, _ = three()
    mean = training.X.mean(axis=0)
    model = LogisticRegression(fit_intercept=False).fit(training.X - mean, training.y)
    rows = training.fit | {"X": training.X - mean, "validation": validation._replace(X=validation.X - mean)}
    assert any("no intercept" in note for note in ff.repair(model, **rows, constraints=MEAN, points=3).notes)


def test_a_poisson_network_is_read_and_exported_with_its_link(tmp_path):
    torch = pytest.importorskip("torch")
    network = torch.nn.Linear(X.shape[1], 1)
    network.load_state_dict({"weight": torch.tensor([[0.5, 0.2, 0, 0, 0]]), "bias": torch.tensor([-1.0])})
    rows = {"validation": VALIDATION, "holdout": HOLDOUT, "constraints": MEAN, "task": "regression"}
    point = ff.front_of([network], **rows, loss=torch.nn.PoissonNLLLoss())[0]
    np.testing.assert_allclose(point.predict(X, offset=OFFSET), np.exp(X[:, :2] @ [0.5, 0.2] - 1 + OFFSET), rtol=1e-5)
    point.export(tmp_path / "network.pt")
    assert "exponential" in (tmp_path / "network.pt.decision.json").read_text()


def test_an_export_warns_where_a_base_margin_would_be_wrong(tmp_path):
    exposure = np.exp(OFFSET)
    rates = XGBRegressor(objective="count:poisson", max_depth=2).fit(X, Y / exposure, sample_weight=exposure)
    for model, assume in ((rates, "offset_beside_intercept"), (FITS["xgboost"](), None)):
        ff.repair(model, **WITH, assume=assume, points=2)[-1].export(tmp_path / "model.json")
        assert ("base_margin" in (tmp_path / "model.json.decision.json").read_text()) == (model is rates)
