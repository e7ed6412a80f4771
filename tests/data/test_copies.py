"""Copies of rows are found, and rows that repeat by chance are left alone."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import fairfront as ff
from fairfront.data.checks import copies
from fairfront.data.checks.fingerprints import fingerprints
from fairfront.data.demo import load_adult
from tests.support import numbers, table

ADULT = load_adult().sample(15_000, random_state=0)
SEX, INCOME = (pd.factorize(ADULT.pop(name), sort=True)[0] for name in ("sex", "income"))
COARSE = [["relationship"], ["age", "relationship"], ["age", "education", "occupation", "race"], list(ADULT)]


def find_copies(X, y, groups):
    return copies.find_copies(X, fingerprints(X), y, groups)


def sources(y):
    """For each way to copy rows, the source of each row of the result."""
    random, rows = np.random.default_rng(0), np.arange(len(y))
    return {
        "appended": np.tile(rows, 2),
        "joined": np.repeat(rows, random.integers(1, 6, len(y))),
        "oversampled": np.r_[rows, random.choice(rows[y == 1], len(y) // 2)],
        "a few, often": np.r_[rows, np.repeat(rows[:5], 50)],
    }


@pytest.mark.parametrize("how", sources(np.ones(9)))
@pytest.mark.parametrize("form", ["table", "array", "sparse", "text"])
def test_copies_share_a_code_and_no_other_rows_do(how, form):
    X, y, s = numbers(600)
    rows = sources(y)[how]
    forms = {
        "table": table(600).X.iloc[rows],
        "array": X[rows],
        "sparse": sparse.csr_matrix(X[rows]),
        "text": pd.Series(rows).map("post {}".format),
    }
    assert adjusted_rand_score(rows, find_copies(forms[form], y[rows], s[rows])) == 1


@pytest.mark.parametrize("columns", COARSE)
@pytest.mark.parametrize("encode", [pd.DataFrame, lambda X: sparse.csr_matrix(pd.get_dummies(X).astype(float))])
def test_census_rows_repeat_by_chance(columns, encode):
    assert ADULT[columns].duplicated().sum() > 500
    assert find_copies(encode(ADULT[columns]), INCOME, SEX) is None


def test_a_label_that_the_features_fix_makes_no_copies():
    X = np.random.default_rng(0).integers(12, size=(3000, 3))
    assert find_copies(X, X.sum(axis=1) % 2, (np.arange(3000) % 20 == 0) * 1) is None


@pytest.mark.parametrize("columns", COARSE[1:])
def test_a_census_appended_to_itself_keeps_its_chance_twins(columns):
    rows = sources(INCOME)["appended"]
    assert set(np.bincount(find_copies(ADULT[columns].iloc[rows], INCOME[rows], SEX[rows]))) == {2}


def test_an_oversampled_census_has_about_its_own_number_of_rows():
    rows = sources(INCOME)["oversampled"]
    assert find_copies(ADULT.iloc[rows], INCOME[rows], SEX[rows]).max() == pytest.approx(len(ADULT), rel=0.02)


def test_an_oversampled_holdout_without_labels_is_asked_about():
    training, holdout = numbers(2000, 1, offset=-2), numbers(2000, 2, offset=-2)
    rows = np.r_[np.arange(2000), np.random.default_rng(0).choice(np.flatnonzero(holdout.X[:, 2] > 1), 1000)]
    with pytest.raises(ff.InputError, match="repeats_are_copies"):
        ff.train(**training.fit, constraints="demographic_parity", holdout=(holdout.X[rows], None, holdout.s[rows]))
