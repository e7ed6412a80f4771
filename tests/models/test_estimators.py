import pickle

import numpy as np
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import fairfront as ff
from tests.support import PARITY, gap, original, table, three

TRAINING, VALIDATION, TEST = three()
NETWORK = MLPClassifier((8, 4), activation="tanh", learning_rate_init=0.03, random_state=0)


@pytest.mark.parametrize("method", ["path", "fair-ij"])
@pytest.mark.parametrize("model", [LogisticRegression(), NETWORK])
def test_dense_estimators_get_new_weights(model, method):
    before = model.fit(*TRAINING[:2]).predict_proba(TEST.X)
    front = ff.repair(FrozenEstimator(model), **TRAINING.fit, validation=VALIDATION, constraints=PARITY, method=method)
    point = front[-1]
    assert type(point.model) is type(model)
    np.testing.assert_allclose(point.model.predict_proba(TEST.X), point.predict_proba(TEST.X))
    assert gap(point.predict(TEST.X), TEST) < gap(model.predict(TEST.X), TEST) / 2
    assert np.array_equal(model.predict_proba(TEST.X), before)


@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(30, random_state=0),
        DecisionTreeClassifier(random_state=0),
        HistGradientBoostingClassifier(max_iter=20),
        CatBoostClassifier(20, verbose=False, allow_writing_files=False),
        LGBMClassifier(boosting_type="rf", n_estimators=10, subsample=0.5, subsample_freq=1, verbose=-1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_any_other_classifier_gets_a_wrapper(model):
    front = ff.repair(model.fit(*TRAINING[:2]), **TRAINING.fit, validation=VALIDATION, constraints=PARITY)
    assert np.array_equal(original(front).predict(TEST.X), model.predict(TEST.X))
    wrapper = pickle.loads(pickle.dumps(front[-1].model))
    assert np.array_equal(wrapper.predict(TEST.X), front[-1].predict(TEST.X))
    assert gap(wrapper.predict(TEST.X), TEST) < 0.07
    assert wrapper.score(*TEST[:2]) > model.score(*TEST[:2]) - 0.13


def test_a_search_is_repaired_as_its_best_model_and_reads_single_records():
    training, validation, test = three(table, rows=1500)
    search = GridSearchCV(LGBMClassifier(n_estimators=20, verbose=-1), {"num_leaves": [2, 8]}, cv=2)
    rows = training.fit | {"validation": validation, "constraints": PARITY}
    trained, front = ff.train(**rows, model=search), ff.repair(search.fit(*training[:2]), **rows)
    assert type(front[-1].model) is type(trained[-1].model) is LGBMClassifier
    assert np.array_equal(original(front).predict(test.X), search.predict(test.X))
    X = test.X[:40].assign(job=test.X.job.mask(test.X.index % 7 == 0))
    records = X.astype(object).where(X.notna(), None).to_dict("records")
    for point in (front[-1], ff.train(**rows)[-1]):
        expected = point.decision_function(X)
        np.testing.assert_allclose(point.decision_function(records), expected)
        np.testing.assert_allclose([point.decision_function(record)[0] for record in records], expected)


def test_a_column_of_scores():
    parts = [part._replace(X=part.X.assign(score=1 / (1 + np.exp(-2 * part.X.income)))) for part in three(table)]
    training, validation = (part._replace(X=part.X.assign(sex=part.s)) for part in parts[:2])
    point = ff.repair("score", **training.fit, validation=validation, constraints=PARITY)[-1]
    assert gap(point.predict(parts[2].X), parts[2]) < 0.06
    backwards = [part._replace(y=1 - part.y) for part in parts]
    with pytest.raises(ff.InputError, match="pos_label"):
        ff.repair("score", **backwards[0].fit, validation=backwards[1])


@pytest.mark.parametrize(
    "last",
    [LogisticRegression(), LGBMClassifier(n_estimators=20, verbose=-1), RandomForestClassifier(10, min_samples_leaf=9)],
)
def test_a_pipeline_stays_one_and_its_correction_is_blind(last):
    training, validation, test = (
        part._replace(X=part.X.assign(sex=part.s), y=np.take(["bad", "good"], part.y)) for part in three(table)
    )
    columns = make_column_transformer((OneHotEncoder(), ["job", "sex"]), remainder=SimpleImputer())
    model = make_pipeline(columns, last).fit(*training[:2])
    front = ff.repair(model, **training.fit, validation=validation, constraints=PARITY)
    point = front[-1]
    assert type(point.model) is Pipeline and model[-1] is last
    assert np.array_equal(point.model.predict(test.X), point.predict(test.X))
    assert gap(point.predict(test.X) == "good", test._replace(y=TEST.y)) < 0.07
    corrections = [
        point.decision_function(X) - original(front).decision_function(X) for X in (test.X, test.X.assign(sex="F"))
    ]
    np.testing.assert_allclose(*corrections, atol=1e-6)


def test_a_group_column_that_a_pipeline_drops_is_not_needed_at_prediction():
    training, validation, test = (part._replace(X=part.X.assign(sex=part.s)) for part in three(table))
    model = make_pipeline(make_column_transformer(("passthrough", ["income", "proxy"])), LogisticRegression())
    point = ff.repair(model.fit(*training[:2]), **training.fit, validation=validation)[-1]
    assert np.array_equal(point.predict(test.X.drop(columns="sex")), point.model.predict(test.X))


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (LogisticRegression(), {}, "not a fitted"),
        (object(), {}, "no predict_proba"),
        (LogisticRegression().fit(TRAINING.X[:, :3], TRAINING.y), {}, "cannot score X"),
        (LogisticRegression().fit(TRAINING.X, np.arange(4000) % 3), {}, "task is multiclass, and y is read as binary"),
        (LogisticRegression().fit(TRAINING.X, np.take(["a", "b"], TRAINING.y)), {}, "model predicts 'a', 'b'"),
        (NETWORK.fit(*TRAINING[:2]), {"correction_features": [0]}, "cannot limit a network"),
        (NETWORK, {"validation": None}, "validation=.* is required"),
    ],
)
def test_unsuitable_models_are_refused(model, options, cause):
    with pytest.raises(ff.InputError, match=cause):
        ff.repair(model, **TRAINING.fit, **{"validation": VALIDATION} | options)
