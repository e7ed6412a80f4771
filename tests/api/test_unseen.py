"""Rows that certify are new to the model, and are read as its training rows were."""

import numpy as np
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

import fairfront as ff
from tests.support import PARITY, Part, gap, numbers, original

ALL = numbers(2400)
TRAINING, VALIDATION = (Part(*(column[rows] for column in ALL)) for rows in (slice(1400), slice(1400, None)))
FOREST = RandomForestClassifier(30, random_state=0)


def repaired(model, training=TRAINING, validation=VALIDATION, **rows):
    return ff.repair(model, **training.fit, validation=validation, constraints=PARITY, points=2, **rows)


@pytest.mark.parametrize(
    "model",
    [
        FOREST,
        make_pipeline(StandardScaler(), KNeighborsClassifier()),
        LGBMClassifier(n_estimators=5, verbose=-1),
        LGBMClassifier(n_estimators=5, subsample=0.8, subsample_freq=1, verbose=-1),
        XGBClassifier(n_estimators=5, subsample=0.9),
        HistGradientBoostingClassifier(max_iter=5, early_stopping=True),
        GradientBoostingClassifier(n_estimators=5, subsample=0.5),
        CatBoostClassifier(5, verbose=0, allow_writing_files=False),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_model_that_was_fitted_on_all_rows_is_refused(model):
    with pytest.raises(ff.InputError, match=r"fitted on about 2,[34]\d\d rows"):
        repaired(model.fit(ALL.X, ALL.y))
    assert original(repaired(model.fit(TRAINING.X, TRAINING.y))).audit.rows == 500


def test_a_memoriser_shows_in_its_errors():
    FOREST.fit(ALL.X, ALL.y)
    with pytest.raises(ff.InputError, match="its AUC on them is"):
        repaired(lambda X: FOREST.predict_proba(X))


def test_a_forest_of_another_split_of_the_same_rows_is_refused():
    training, validation = (Part(*(column[rows] for column in ALL)) for rows in (slice(1900), slice(1900, None)))
    other = np.random.default_rng(1).permutation(2400)[:1900]
    with pytest.raises(ff.InputError, match="its AUC on them is"):
        repaired(FOREST.fit(ALL.X[other], ALL.y[other]), training, validation)


def test_a_fresh_holdout_certifies_a_model_that_saw_the_validation_rows():
    assert original(repaired(FOREST.fit(ALL.X, ALL.y), holdout=numbers(700, 1))).audit.rows == 700


def test_a_sample_of_the_training_rows_may_add_up_by_chance():
    assert original(repaired(FOREST.fit(ALL.X, ALL.y), validation=numbers(1000, 1))).audit.rows == 500


def test_a_perfect_model_of_clean_labels_is_no_memoriser():
    training, validation = (part._replace(y=(part.X.sum(axis=1) > 0) * 1) for part in (TRAINING, VALIDATION))
    assert original(repaired(lambda X: 0.1 + 0.8 * (X.sum(axis=1) > 0), training, validation)).audit.accuracy == 1


def test_validation_rows_that_skip_a_pipeline_are_refused():
    def fitted(validation):
        model = make_pipeline(StandardScaler(), ff.FairClassifier(LogisticRegression(), constraints=PARITY))
        rows = {"fairclassifier__sensitive_features": TRAINING.s, "fairclassifier__validation": validation}
        return model.fit(TRAINING.X + 1, TRAINING.y, **rows)

    raw = VALIDATION._replace(X=VALIDATION.X + 1)
    with pytest.raises(ff.InputError, match="transform X but not the validation rows"):
        fitted(raw)
    scaled = fitted(raw._replace(X=StandardScaler().fit(TRAINING.X + 1).transform(raw.X)))
    assert scaled[-1].point_.audit.gap().value == pytest.approx(gap(scaled.predict(raw.X), raw), abs=0.06)
    inside = ff.FairClassifier(make_pipeline(StandardScaler(), LogisticRegression()), constraints=PARITY)
    inside.fit(TRAINING.X + 1, TRAINING.y, sensitive_features=TRAINING.s, validation=raw)
    assert np.mean(inside.predict(raw.X) == scaled.predict(raw.X)) > 0.95
