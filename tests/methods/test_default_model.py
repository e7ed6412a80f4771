import lightgbm
import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import fairfront as ff
from tests.support import PARITY, Part, numbers, original, table


def plain(training):
    return original(ff.train(**training.fit, constraints=PARITY))


def curved(rows, seed):
    X, _, s = numbers(rows, seed)
    return Part(X, (np.random.default_rng(seed).random(rows) < expit(3 * X[:, 2] * X[:, 3])) * 1, s)


@pytest.mark.parametrize(
    "make",
    [
        lambda rows, seed: numbers(rows or 500, seed),
        lambda rows, seed: numbers(rows or 30_000, seed, offset=-9.0),
        lambda rows, seed: curved(rows or 3_000, seed),
    ],
    ids=["few rows", "rare label", "no linear signal"],
)
def test_it_ranks_as_well_as_the_better_of_a_linear_model_and_trees(make):
    training, test = make(None, 1), make(60_000, 2)
    fitted_on = [part[: len(training.y) * 3 // 5] for part in training[:2]]
    peers = [model.fit(*fitted_on) for model in (LogisticRegression(), lightgbm.LGBMClassifier(verbose=-1))]
    ours, *theirs = (roc_auc_score(test.y, model.predict_proba(test.X)[:, 1]) for model in (plain(training), *peers))
    assert ours > max(theirs) - 0.01


def test_the_blend_is_one_lightgbm_model_with_gaps_and_categories(tmp_path):
    point, test = plain(table(600)), table(5_000, 1)
    point.export(tmp_path / "model.txt")
    found = lightgbm.Booster(model_file=tmp_path / "model.txt").predict(point.encode(test.X))
    np.testing.assert_allclose(found, point.predict_proba(test.X)[:, 1])
    assert roc_auc_score(test.y, found) > 0.85


def test_a_wide_matrix_of_weak_signals_gets_a_linear_model():
    random = np.random.default_rng(0)
    X = sparse.csr_matrix(random.random((2_000, 400)) < 0.03, dtype=float)
    y = random.random(2_000) < expit(X @ random.normal(size=400))
    assert isinstance(plain(Part(X, y, random.integers(2, size=2_000))).model, LogisticRegression)
