"""The inputs that trip fairness tools, through each call that takes rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import fairfront as ff
from tests.support import PARITY, gap, numbers, same_decisions, table, three

TRAINING, VALIDATION, TEST = three(rows=1500)
MODEL = LogisticRegression().fit(TRAINING.X, TRAINING.y)
CALLS = {
    "train": ff.train,
    "cpt+": lambda **rows: ff.train(**rows, references=[(1, 1)], epochs=2),
    "repair": lambda **rows: ff.repair(MODEL, **rows),
    "influence": lambda **rows: ff.influence(MODEL, **rows),
    "estimator": lambda constraints=PARITY, **rows: ff.FairClassifier(constraints=constraints).fit(**rows),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"validation": TRAINING}, "are the training rows"),
        ({"validation": [column[::3] for column in TRAINING]}, "are the training rows"),
        ({"validation": VALIDATION[:2]}, r"must be \(X, y"),
        ({"sensitive_features": np.zeros(1500)}, "one group only"),
        ({"sensitive_features": TRAINING.X[:, 0]}, "bins="),
        ({"y": TRAINING.y[:9]}, "different numbers of rows"),
        ({"y": TRAINING.X[:, 0]}, "task=|Unknown label type"),
        ({"y": np.ones(1500)}, "one class"),
        ({"y": pd.Series(TRAINING.y), "sensitive_features": pd.Series(TRAINING.s)[::-1]}, "index"),
        ({"constraints": "equalized_ods"}, "Did you mean 'equalized_odds'"),
        ({"sample_weight": np.zeros(1500)}, "zero"),
        (
            {
                "sensitive_features": np.arange(1500).astype("U2"),
                "validation": VALIDATION._replace(s=(np.arange(1500) % 50 + 100).astype(str)),
            },
            "limit",
        ),
    ],
)
def test_bad_rows_name_their_cause(call, change, cause):
    with pytest.raises(ValueError if "task=" in cause else ff.InputError, match=cause):
        CALLS[call](**(TRAINING.fit | {"validation": VALIDATION} | change))


def test_ordinary_repeated_rows_are_not_shared_rows():
    training, validation = (part._replace(X=part.X[:, :3].round()) for part in (TRAINING, VALIDATION))
    assert len(ff.train(**training.fit, validation=validation)) > 1


def test_rows_are_split_by_role_label_and_group():
    rows = ff.train(**numbers(2000).fit).record.rows
    assert [sizes[-1] for sizes in rows.values()] == [750, 250, 1000]
    assert abs(rows["training"][0] + rows["validation"][0] - rows["holdout"][0]) <= 2
    rows = ff.train(**numbers(25_000).fit, model=LogisticRegression()).record.rows
    assert [sizes[-1] for sizes in rows.values()] == [15_000, 5000, 5000]
    rows = ff.train(**TRAINING.fit, validation=VALIDATION).record.rows
    assert [sizes[-1] for sizes in rows.values()] == [1500, 750, 750]


@pytest.mark.parametrize("method", ["repair", "cpt+"])
def test_few_rows_give_a_front_and_no_guarantee(method):
    front = ff.train(**numbers(40).fit, method=method)
    with pytest.raises(ff.ToleranceNotMet):
        front.select(max_gap=0.1)


def test_missing_labels_and_groups_are_counted():
    y, s = TRAINING.y.astype(float), TRAINING.s.astype(object)
    y[:20], s[20:50] = np.nan, None
    front = ff.repair(MODEL, TRAINING.X, y, sensitive_features=s, validation=VALIDATION)
    assert front.record.rows["training"][-1] == 1480
    assert any("20 training rows have no label" in note for note in front.notes)
    assert any("30 rows belong to no group" in note for note in front.notes)
    assert not ff.influence(MODEL, TRAINING.X, y, sensitive_features=s, validation=VALIDATION)[:20].any()


@pytest.mark.parametrize("method", ["repair", "cpt+"])
def test_names_of_labels_and_groups_do_not_matter(method):
    words = np.array(["no", "yes"])
    plain = ff.train(**TRAINING.fit, method=method)
    named = ff.train(TRAINING.X, words[TRAINING.y], sensitive_features=TRAINING.s.astype(bool), method=method)
    assert all(np.array_equal(words[a.predict(TEST.X)], b.predict(TEST.X)) for a, b in zip(plain, named, strict=True))


@pytest.mark.parametrize("method", ["repair", "cpt+"])
def test_a_tiny_group_does_not_drag_the_fit_and_is_named_when_it_blocks(method):
    part = numbers(6000)
    s = part.s.astype(str).astype(object)
    tiny = np.argsort(part.X[:, 0])[-18:]
    s[tiny] = "tiny"
    front = ff.train(part.X, part.y, sensitive_features=s, constraints=PARITY, method=method)
    assert min(point.audit.overall.accuracy for point in front) > 0.7
    assert min(gap(point.predict(TEST.X), TEST) for point in front) < 0.1
    with pytest.raises(ff.ToleranceNotMet, match="min_group_size") as caught:
        front.select(max_gap=0.2)
    assert caught.value.group == "tiny"


@pytest.mark.parametrize("method", ["repair", "cpt+"])
def test_group_columns_and_ids_are_never_read(method):
    X, y, s = table(1500)
    X = X.assign(sex=s, coded=(s == "F") * 1, row=np.arange(1500), customer=[f"c{n}" for n in range(1500)])
    front = ff.train(X, y, sensitive_features=s, method=method)
    unused = [name for name, how in front.record.columns.items() if how.startswith("not used")]
    assert unused == ["sex", "coded", "row", "customer"]
    assert np.array_equal(front[-1].predict_proba(X), front[-1].predict_proba(X.drop(columns=unused)))


def test_a_leak_is_named():
    X, y, s = table(1000)
    with pytest.warns(UserWarning, match="'refund' gives the label away"):
        front = ff.train(X.assign(refund=y * X.income.abs()), y, sensitive_features=s)
    assert any("refund" in note for note in front.notes)


def test_columns_are_matched_by_name_at_prediction(front):
    X, point = table(200, 9).X, front[-1]
    assert np.array_equal(point.predict(X), point.predict(X[X.columns[::-1]].assign(extra=1, job=X.job.astype(str))))
    assert np.array_equal(point.predict(X), point.predict(pl.from_pandas(X)))
    missing = pd.concat([X.assign(job=None), X])
    assert np.array_equal(point.predict(X.assign(job="new")), point.predict(missing)[: len(X)])
    with pytest.raises(ff.InputError, match=r"'income'.*Did you mean 'Income'"):
        point.predict(X.rename(columns={"income": "Income"}))
    with pytest.raises(ff.InputError, match="'income' must hold a number"):
        point.predict(X.assign(income="high"))


@pytest.mark.parametrize("method", ["repair", "cpt+"])
@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.coo_array, pl.DataFrame, np.ndarray.tolist])
def test_every_container_gives_a_front(container, method):
    front = ff.train(container(TRAINING.X), TRAINING.y, sensitive_features=TRAINING.s, method=method)
    assert (front[0].predict(container(TEST.X)) == TEST.y).mean() > 0.72


def test_dates_are_features():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta((TRAINING.X[:, 0] * 100).round(), "D")
    fronts = [
        ff.train(pd.DataFrame({"when": when}), TRAINING.y, sensitive_features=TRAINING.s)
        for when in (days, days.astype(str))
    ]
    assert fronts[0][0].audit.overall.accuracy > 0.65
    assert same_decisions(*fronts, pd.DataFrame({"when": days}))


@pytest.mark.parametrize("method", ["repair", "cpt", "fair-ij"])
def test_the_seed_fixes_the_result(method):
    short = {} if method == "repair" else {"epochs": 3}
    first, again, other = (ff.train(**TRAINING.fit, method=method, random_state=seed, **short) for seed in (0, 0, 1))
    assert same_decisions(first, again, TEST.X)
    assert not same_decisions(first, other, TEST.X)


def test_dates_in_another_spelling_are_refused_with_advice_that_fits_the_call():
    X, y, sex = table(600, 0)
    X["opened"] = pd.Timestamp("2020-01-13") + pd.to_timedelta(np.arange(600) % 200, "D")
    point = ff.train(X, y, sensitive_features=sex)[0]
    assert (point.predict(X.assign(opened=X.opened.astype(str))) == point.predict(X)).all()
    with pytest.raises(ff.InputError, match=r"'13/01/2020' is not written as .* pandas.to_datetime"):
        point.predict(X.assign(opened=X.opened.dt.strftime("%d/%m/%Y")))
