"""Rows that skip a pipeline's steps are refused, and rows that have only drifted are not."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import preprocessing
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import fairfront as ff
from fairfront.data.checks.preprocessing import sign_of_skipped_steps
from tests.support import PARITY, table, three

TRAINING, VALIDATION, _ = three(rows=1500)


def raw(X):
    """Four columns of about unit size, and an amount of money."""
    return np.column_stack([X[:, :4] + 0.5, np.exp(10 + X[:, 4])])


def log_of_amount(X):
    return np.column_stack([X[:, :4], np.log(X[:, 4])])


@pytest.mark.parametrize(
    "step",
    [
        StandardScaler(),
        StandardScaler(with_mean=False),
        StandardScaler(with_std=False),
        preprocessing.MinMaxScaler(),
        preprocessing.MaxAbsScaler(),
        preprocessing.RobustScaler(),
        preprocessing.Normalizer(),
        preprocessing.PowerTransformer(),
        preprocessing.QuantileTransformer(),
        preprocessing.KBinsDiscretizer(encode="ordinal", quantile_method="averaged_inverted_cdf"),
        PCA(),
        PCA(3),
        FunctionTransformer(log_of_amount),
        make_column_transformer(("passthrough", [4]), remainder="passthrough"),
        make_column_transformer((StandardScaler(), [0, 1]), remainder="passthrough"),
    ],
    ids=lambda step: type(step).__name__,
)
def test_a_skipped_step_is_found(step):
    X = step.fit_transform(raw(TRAINING.X))
    assert sign_of_skipped_steps(X, raw(VALIDATION.X))
    assert sign_of_skipped_steps(X, step.transform(raw(VALIDATION.X))) is None


def test_skipped_steps_are_found_in_tables_and_sparse_matrices():
    training, validation = table(1500, 1).X, table(1500, 2).X
    encoded = training.assign(job=training.job.cat.codes)
    assert "'job' holds numbers" in sign_of_skipped_steps(encoded, validation)
    imputed = SimpleImputer().fit_transform(training[["income", "age"]])
    assert "'age' has missing values" in sign_of_skipped_steps(imputed, validation[["income", "age"]])
    assert sign_of_skipped_steps(training, validation[validation.columns[::-1]]) is None

    matrix, other = sparse.csr_matrix(raw(TRAINING.X)), sparse.csr_matrix(raw(VALIDATION.X))
    assert sign_of_skipped_steps(preprocessing.maxabs_scale(matrix), other)
    assert sign_of_skipped_steps(matrix, other) is None


@pytest.mark.parametrize("drift", [[0.4, 0, 0, 0, 0], [2, 0, 0, 0, 0], [0.4] * 5])
def test_drift_is_no_sign(drift):
    assert sign_of_skipped_steps(TRAINING.X, VALIDATION.X + drift) is None


def test_later_rows_are_no_sign_although_they_were_scaled_or_carry_their_date():
    scaler = StandardScaler().fit(TRAINING.X)
    drifted = VALIDATION.X + np.array([0.4, 0.1, 0.1, 0.1, 0])
    assert sign_of_skipped_steps(scaler.transform(TRAINING.X), scaler.transform(drifted)) is None
    days = np.arange(1500)
    assert sign_of_skipped_steps(np.c_[TRAINING.X, days], np.c_[VALIDATION.X, 1500 + days // 5]) is None


@pytest.mark.parametrize("role", ["validation", "holdout"])
@pytest.mark.parametrize(
    ("fair", "model"),
    [(ff.FairClassifier, LogisticRegression()), (ff.FairRegressor, Ridge())],
    ids=["labels", "numbers"],
)
def test_each_way_out_of_the_refusal_works(fair, model, role):
    def fit(estimator, X=TRAINING.X + 1, **rows):
        return estimator.fit(X, TRAINING.y, sensitive_features=TRAINING.s, **rows)

    rows = {role: VALIDATION._replace(X=VALIDATION.X + 1)}
    scaled = StandardScaler().fit_transform(TRAINING.X)
    with pytest.raises(ff.InputError, match=f"transform X but not the {role} rows") as refusal:
        fit(fair(model), scaled, **rows)
    assert f"{fair.__name__}(make_pipeline(StandardScaler(), {model!r}))" in str(refusal.value)
    assert 'assume=["same_preprocessing"]' in str(refusal.value)

    assert fit(fair(make_pipeline(StandardScaler(), model)), **rows).point_
    assert fit(fair(model), scaled).point_
    assert fit(fair(model, assume=["same_preprocessing"]), scaled, **rows).point_
    with pytest.raises(ff.InputError, match="Did you mean 'same_preprocessing'"):
        fit(fair(model, assume=["same_processing"]), scaled, **rows)


def test_a_frozen_model_is_told_to_freeze_its_steps_too():
    X, validation = TRAINING.X + 1, VALIDATION._replace(X=VALIDATION.X + 1)
    fitted = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, TRAINING.y)
    rows = {"y": TRAINING.y, "sensitive_features": TRAINING.s, "validation": validation}
    with pytest.raises(ff.InputError, match=r"FairClassifier\(FrozenEstimator\(fitted_pipeline\)\)"):
        ff.FairClassifier(FrozenEstimator(fitted[-1]), constraints=PARITY).fit(fitted[0].transform(X), **rows)
    assert ff.FairClassifier(FrozenEstimator(fitted), constraints=PARITY).fit(X, **rows).point_
