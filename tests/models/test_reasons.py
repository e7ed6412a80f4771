"""Reasons against shap and the coefficients, and proxies against scikit-learn's AUC."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import shap
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

import fairfront as ff
from fairfront.cli import run
from tests.support import PARITY, table, three

TRAINING, VALIDATION, NEW = (part._replace(X=part.X.fillna({"age": 0})) for part in three(table))


def repaired(model, training=TRAINING, validation=VALIDATION, **options):
    options = {"constraints": PARITY, "favorable": 1, "points": 4} | options
    return ff.repair(model.fit(training.X, training.y), **training.fit, validation=validation, **options)


def encoded(*steps):
    return make_pipeline(make_column_transformer((OneHotEncoder(), ["job"]), remainder=StandardScaler()), *steps)


@pytest.mark.parametrize(
    "model",
    [
        lightgbm.LGBMClassifier(n_estimators=20, verbose=-1),
        xgboost.XGBClassifier(n_estimators=20, enable_categorical=True),
    ],
)
def test_a_boosters_reasons_are_shaps_of_the_repaired_model(model):
    point, X = repaired(model)[-1], NEW.X[100:400]
    expected = shap.TreeExplainer(point.model).shap_values(X)
    assert point.contributions(X).to_numpy() == pytest.approx(expected, abs=1e-4)
    assert point.contributions(X, favorable=0).to_numpy() == pytest.approx(-expected, abs=1e-4)
    worst = np.where(expected.min(axis=1) < 0, X.columns[expected.argmin(axis=1)], None)
    reasons = point.reasons(X, top=7)
    assert reasons.reason_1.tolist() == list(worst) and reasons.index.equals(X.index)
    assert (reasons.notna().sum(axis=1) == (expected < 0).sum(axis=1)).all()


def test_a_linear_models_parts_are_counted_from_the_training_mean():
    point = repaired(encoded(LogisticRegression()))[-1]
    parts = point.contributions(NEW.X)
    for name in NEW.X:
        moved = point.decision_function(
            TRAINING.X.assign(**{name: NEW.X[name].iloc[[0] * len(TRAINING.X)].array}), assume=["same_columns"]
        )
        assert parts[name].iloc[0] == pytest.approx(moved.mean() - point.decision_function(TRAINING.X).mean(), abs=0.04)
    approved = TRAINING.X[TRAINING.y == 1]
    against = point.contributions(NEW.X, background=approved).sum(axis=1)
    assert against.to_numpy() == pytest.approx(
        point.decision_function(NEW.X) - point.decision_function(approved).mean()
    )


@pytest.mark.parametrize(
    "model",
    [
        encoded(LogisticRegression()),
        encoded(PolynomialFeatures(), LogisticRegression()),
        encoded(RandomForestClassifier(10, min_samples_leaf=30, random_state=0)),
        encoded(lightgbm.LGBMClassifier(n_estimators=20, verbose=-1)),
    ],
    ids=["linear", "interactions", "black box", "booster"],
)
def test_a_row_gets_the_same_parts_in_any_batch_and_after_saving(model, tmp_path):
    front = repaired(model)
    X = NEW.X[:20]
    parts = front[-1].contributions(X)
    assert list(parts) == list(X) and np.ptp(front[-1].decision_function(X) - parts.sum(axis=1)) < 1e-4
    front.save(tmp_path / "front")
    alone = ff.load(tmp_path / "front", model=model)[-1].contributions(X[7:8].astype({"job": str}).iloc[:, ::-1])
    assert alone.to_numpy() == pytest.approx(parts[7:8].to_numpy(), abs=1e-5)


def test_the_favourable_outcome_is_never_guessed():
    front = repaired(encoded(LogisticRegression()), favorable=None)
    with pytest.raises(ff.InputError, match="favorable="):
        front[0].reasons(NEW.X)
    training, validation = (
        part._replace(X=part.X[["income", "noise"]], y=part.X.income + part.X.age) for part in (TRAINING, VALIDATION)
    )
    point = repaired(LinearRegression(), training, validation, constraints="mean_parity", favorable=None)[0]
    rich = pd.DataFrame({"income": [3.0], "noise": [0.0]})
    assert (
        point.reasons(rich, 1, favorable="lower").reason_1[0]
        == "income"
        != point.reasons(rich, 1, favorable="higher").reason_1[0]
    )


def test_the_command_writes_the_same_reasons(tmp_path):
    front = repaired(lightgbm.LGBMClassifier(n_estimators=20, verbose=-1))
    front.save(tmp_path / "front")
    NEW.X.to_csv(tmp_path / "new.csv", index=False)
    paths = [str(tmp_path / name) for name in ("front", "new.csv", "out.csv")]
    assert run(["predict", *paths[:2], "--out", paths[2], "--point", "2", "--reasons", "--top", "2"]) == 0
    written = pd.read_csv(paths[2])[["reason_1", "reason_2"]]
    assert written.fillna("").to_numpy().tolist() == front[2].reasons(NEW.X, 2).fillna("").to_numpy().tolist()


def test_proxies_say_how_well_each_feature_tells_each_attribute(tmp_path):
    def with_age(part):
        return part._replace(s=pd.DataFrame({"sex": part.s, "old": part.X.age + part.X.noise > 0}))

    front = repaired(encoded(LogisticRegression()), with_age(TRAINING), with_age(VALIDATION), holdout=with_age(NEW))
    proxies, groups = front[-1].proxies, with_age(VALIDATION).s
    for name in ("income", "proxy"):
        assert proxies.sex_auc[name] == pytest.approx(roc_auc_score(groups.sex == "M", VALIDATION.X[name]), abs=0.025)
    assert proxies.old_auc["age"] == pytest.approx(roc_auc_score(groups.old, VALIDATION.X.age), abs=0.025)
    assert proxies.sex_auc["job"] < 0.54 and proxies.reliance.sum() == pytest.approx(1)
    front.save(tmp_path / "front")
    assert ff.load(tmp_path / "front", model=front[0].model)[-1].proxies.equals(proxies)
    assert "Features as proxies" in front.page()


def test_catboosts_parts_do_not_depend_on_the_batch():
    catboost = pytest.importorskip("catboost")
    point = repaired(catboost.CatBoostClassifier(20, cat_features=["job"], verbose=0, allow_writing_files=False))[-1]
    alone = pd.concat(point.contributions(NEW.X[place : place + 1]) for place in range(5))
    assert alone.to_numpy() == pytest.approx(point.contributions(NEW.X)[:5].to_numpy())


def test_a_category_that_one_person_has_leaves_a_linear_models_parts_exact():
    def with_own_jobs(part):
        return part._replace(
            X=part.X.assign(job=part.X.job.astype(str).mask(part.X.index < 20, part.X.index.astype(str)))
        )

    training, validation = with_own_jobs(TRAINING), with_own_jobs(VALIDATION)
    point = repaired(encoded(LogisticRegression()), training, validation, assume=["independent_rows"])[0]
    together = point.contributions(training.X[:30])
    assert together[25:].to_numpy() == pytest.approx(point.contributions(training.X[25:30]).to_numpy())
    assert together[:1].to_numpy() == pytest.approx(point.contributions(training.X[:1]).to_numpy())
