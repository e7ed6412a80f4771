"""Which columns are withheld: groups and ids under any spelling, and no real feature."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import fairfront as ff
from fairfront.core.findings import settle
from fairfront.data.checks.columns import GROUP_COLUMN, PERSON_ID, ROW_ID, screen
from fairfront.data.demo import load_adult
from tests.support import numbers

ROWS = 6000
RANDOM = np.random.default_rng(0)
RACE = RANDOM.choice(4, ROWS, p=[0.6, 0.25, 0.148, 0.002])
SEX, AGE, SIGNAL = RANDOM.integers(2, size=ROWS), RANDOM.integers(18, 80, ROWS), RANDOM.normal(size=ROWS)
Y = (SIGNAL + RANDOM.normal(size=ROWS) > 0).astype(int)
PERSON = RANDOM.integers(1200, size=ROWS)
NOISE, DRAW = RANDOM.normal(size=ROWS), RANDOM.random(ROWS)


def verdict(column, *attributes, y=Y, name="column", **options):
    found = screen(pd.DataFrame({name: column}), y, attributes or [SEX], **options)
    settle(found.findings)
    return found.withheld.get(name)


@pytest.mark.parametrize("name", ["number_of_followers", "price_index", "id"])
@pytest.mark.parametrize(
    "column",
    [
        np.exp(9 + SIGNAL).astype(int),
        np.exp(20 + SIGNAL).astype(int),
        np.exp(20 + NOISE).astype(int),
        (pd.Series(SIGNAL).rank() * 1e6 + DRAW * 1e6).astype(int),
        (DRAW * 3000).astype(int),
        np.sort(AGE),
        SIGNAL,
        RANDOM.choice(10**9, ROWS, replace=False),  # an amount in cents, whose effect may depend on another column
        pd.Series(AGE).map("job {}".format),
    ],
)
def test_no_feature_is_taken_for_an_id(column, name):
    assert verdict(column, name=name) is None


def test_a_feature_of_copied_rows_is_no_id():
    rows = np.repeat(np.arange(1500), 10)
    assert verdict(np.exp(9 + SIGNAL).astype(int)[rows], SEX[rows], y=Y[rows]) is None


@pytest.mark.parametrize(
    "column",
    [
        np.arange(ROWS),
        np.arange(ROWS, 0, -1.0),
        10**15 + 7 * DRAW.argsort(),
        RANDOM.choice(10**5, ROWS, replace=False),
        pd.Series(DRAW.argsort(), dtype="Int64").mask(NOISE > 2),
        [f"c{row}" for row in range(ROWS)],
        Y.argsort().argsort(),  # of a file that was sorted by its label, and then shuffled
    ],
)
def test_a_row_id_is_found_without_its_name(column):
    assert verdict(column) == ROW_ID


def test_a_rank_is_asked_about_unless_it_is_the_order_of_the_rows():
    rank = SIGNAL.argsort().argsort()
    with pytest.raises(ff.InputError, match=r"pass keep=\['column'\]. To withhold it, pass drop=\['column'\]"):
        verdict(rank)
    assert verdict(rank, keep=["column"]) is None
    assert verdict(rank, own_model=True) is None
    assert verdict(rank, drop=["column"]) == ROW_ID
    assert verdict(np.arange(ROWS), y=Y[SIGNAL.argsort()]) == ROW_ID


@pytest.mark.parametrize(
    ("column", "groups"),
    [
        (PERSON, SEX[PERSON]),
        (PERSON, np.where(DRAW < 0.1, -1, SEX[PERSON])),
        (pd.Series(PERSON % 300).map("{}@example.com".format), SEX[PERSON % 300]),
        (pd.Categorical([f"{row // 5}@example.com" for row in range(ROWS)]), SEX),
        (np.arange(ROWS) // 5, SEX),
    ],
)
def test_a_column_that_points_to_persons_is_withheld(column, groups):
    assert verdict(column, groups) == PERSON_ID


@pytest.mark.parametrize(
    ("column", "groups"),
    [
        (RACE == 1, RACE),
        (RACE == 3, RACE),
        (RACE % 2, RACE),
        (np.array(list("wbao"))[RACE], RACE),
        (RACE * 5 + AGE % 5, RACE),
        (SEX, np.where(DRAW < 0.3, -1, SEX)),
        (np.where(DRAW < 0.3, np.nan, SEX), SEX),
        (SEX ^ (DRAW < 0.01), SEX),
        (SEX + 0.1 * NOISE, SEX),
        (2020 - AGE, np.digitize(AGE, [25, 60])),
        (AGE * 12 + PERSON % 12, np.digitize(AGE, [25, 60])),
        (pd.Timestamp("2020") - pd.to_timedelta((AGE + DRAW) * 365, "D"), np.digitize(AGE, [25, 60])),
        (SEX & (RACE == 1), SEX * 4 + RACE),
    ],
)
def test_a_group_is_found_under_any_spelling(column, groups):
    assert verdict(column, groups) == verdict(column, Y, groups) == GROUP_COLUMN


def test_indicators_that_make_up_a_group_are_withheld():
    table = pd.get_dummies(pd.DataFrame({"race": RACE, "job": AGE % 5}).astype(str), drop_first=True)
    assert list(screen(table, Y, [(RACE > 0) * 1]).withheld) == ["race_1", "race_2", "race_3"]


@pytest.mark.parametrize(
    "column",
    [SEX ^ (DRAW < 0.05), np.where(SEX, np.nan, SIGNAL), pd.Series(SEX + 2 * (PERSON % 25)).map("school {}".format)],
    ids=["a poor copy", "a measurement of one group", "single-sex schools"],
)
def test_a_column_that_may_be_the_group_or_a_feature_is_asked_about(column):
    with pytest.raises(ff.InputError, match="all but gives the group away"):
        verdict(column)
    assert screen(pd.DataFrame({"a": column}), Y, [SEX], keep=["a"]).kept == {"a": GROUP_COLUMN}


@pytest.mark.parametrize(
    "column",
    [
        SEX ^ (DRAW < 0.12),
        SEX + 0.3 * NOISE,
        SEX & (DRAW < 0.7),
        RANDOM.integers(200, 2000, 120)[SEX + 2 * (PERSON % 60)],
    ],
)
def test_a_strong_proxy_stays(column):
    assert verdict(column) is None


@pytest.mark.parametrize("encode", [pd.DataFrame, pd.get_dummies])
def test_the_census_keeps_every_column(encode):
    adult = load_adult()
    sex, race, y = (pd.factorize(adult.pop(name))[0] for name in ("sex", "race", "income"))
    assert not screen(encode(adult), y, [sex * 5 + race, sex, race]).withheld


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"keep": ["colum"]}, "Did you mean 'column'"), ({"keep": ["column"], "drop": ["column"]}, "both")],
)
def test_wrong_verdicts_are_refused(options, cause):
    with pytest.raises(ff.InputError, match=cause):
        verdict(SIGNAL, **options)


def test_a_group_is_found_in_a_sparse_or_wide_matrix():
    part = numbers(1500)
    words = np.random.default_rng(0).random((1500, 400)) < 0.02
    X = np.column_stack([part.X, part.s == 1, words]).astype(float)
    with pytest.raises(ff.InputError, match=r"column 5 follows.*keep=\[5\]"):
        ff.train(sparse.csr_matrix(X), part.y, sensitive_features=part.s)
    model = LogisticRegression()
    assert (
        "not withheld, as you asked"
        in ff.train(sparse.csr_matrix(X), part.y, sensitive_features=part.s, model=model, keep=[5]).notes[1]
    )
    point, flipped = ff.train(X, part.y, sensitive_features=part.s, model=model)[-1], X.copy()
    flipped[:, 5] = 1 - X[:, 5]
    assert (point.predict(flipped) == point.predict(X)).all()
