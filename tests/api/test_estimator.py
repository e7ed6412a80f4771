import numpy as np
import pytest
import sklearn
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fairfront as ff
from tests.support import PARITY, gap, three

TRAINING, VALIDATION, TEST = three()


class WithGroups:
    """scikit-learn's checks pass no groups, so this supplies some."""

    def fit(self, X, y):
        rows = X.shape[0] if hasattr(X, "shape") else len(np.asarray(X))
        return super().fit(X, y, sensitive_features=np.random.default_rng(0).permutation(rows) % 2)


class Classifier(WithGroups, ff.FairClassifier):
    pass


class Regressor(WithGroups, ff.FairRegressor):
    pass


@pytest.mark.filterwarnings("ignore:The column")
@parametrize_with_checks([Classifier(), Regressor()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("overlapping", [False, True])
def test_it_works_in_pipelines_searches_and_cross_validation(routing, overlapping):
    groups = ff.Memberships(np.eye(2)[TRAINING.s]) if overlapping else TRAINING.s
    with sklearn.config_context(enable_metadata_routing=routing):
        pipeline = make_pipeline(StandardScaler(), ff.FairClassifier(constraints=PARITY))
        params = {"sensitive_features" if routing else "fairclassifier__sensitive_features": groups}
        search = GridSearchCV(pipeline, {"fairclassifier__max_gap": [0.2, 0.6]}, cv=2, error_score="raise").fit(
            *TRAINING[:2], **params
        )
        scores = cross_validate(pipeline, *TRAINING[:2], params=params, cv=2, error_score="raise")["test_score"]
    assert search.best_params_ == {"fairclassifier__max_gap": 0.6}
    assert 0.65 < scores.mean() < search.best_score_


def test_it_selects_within_its_tolerance_or_raises():
    model = ff.FairClassifier(LogisticRegression(), constraints=PARITY, max_gap=0.15).fit(**TRAINING.fit)
    assert gap(model.predict(TEST.X), TEST) < 0.15 and model.point_ in model.front_
    with pytest.raises(ff.ToleranceNotMet):
        model.set_params(max_gap=0.001).fit(**TRAINING.fit)
    with pytest.raises(sklearn.exceptions.NotFittedError):
        model.predict(TEST.X)
    with pytest.raises(ff.InputError):
        model.set_params(max_gap=None).fit(**TRAINING.fit).fit(TRAINING.X, TRAINING.y, sensitive_features=[0] * 4000)
    with pytest.raises(sklearn.exceptions.NotFittedError):
        model.predict(TEST.X)


def test_a_frozen_estimator_is_repaired_and_not_changed():
    fitted = LogisticRegression().fit(*TRAINING[:2])
    weights = fitted.coef_.copy()
    model = ff.FairClassifier(FrozenEstimator(fitted), constraints=PARITY).fit(**TRAINING.fit, validation=VALIDATION)
    assert gap(model.predict(TEST.X), TEST) < 0.06 and np.array_equal(fitted.coef_, weights)
