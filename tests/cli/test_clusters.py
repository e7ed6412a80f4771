"""`--cluster`, `--independent` and `--keep`."""

import numpy as np
import pytest

import fairfront as ff
from tests.support import table

X, Y, SEX = table(300)
PERSON = np.repeat(np.arange(300), 4)
VISITS = X.assign(y=Y, sex=SEX, decision=(X.income > 0) * 1).iloc[PERSON].assign(who=[f"p{n}" for n in PERSON])


def test_an_audit_allows_for_clusters(run):
    VISITS.to_csv("visits.csv", index=False)
    found = run("audit visits.csv --label y --prediction decision --group sex --cluster who --json").json
    once = ff.audit(Y, X.income > 0, sensitive_features=SEX)
    assert list(found["gaps"]["equalized_odds"].values()) == pytest.approx(once.gap())


@pytest.mark.parametrize(
    ("option", "holdout"),
    [
        ("--cluster who", 600),
        ("--drop who", 600),
        ("--independent", 600),
        ("--drop who --assume repeats_are_copies", 60),
    ],
)
def test_a_fit_knows_its_clusters(run, option, holdout):
    VISITS.to_csv("visits.csv", index=False)
    run(f"fit visits.csv --label y --group sex --out front {option}")
    front = ff.load("front")
    assert front.record.rows["holdout"][-1] == holdout
    assert (front[0].audit.sums.moments.clustered is None) == (option == "--independent")


def test_the_advice_to_keep_a_column_works(run):
    X.assign(y=Y, sex=SEX, place=X.income.rank().astype(int)).to_csv("ranked.csv", index=False)
    assert "--keep place" in " ".join(run("fit ranked.csv --label y --group sex --out front", 2).err.split())
    run("fit ranked.csv --label y --group sex --out front --keep place")
    assert "kept as you asked" in ff.load("front").record.columns["place"]


def test_whole_number_ids_split_the_rows_as_they_do_in_python(run):
    visits = VISITS.assign(who=np.random.default_rng(0).permutation(300)[PERSON] * 7).reset_index(drop=True)
    visits = visits[["income", "y", "sex", "who"]].round(3)
    visits.to_csv("visits.csv", index=False)
    run("fit visits.csv --label y --group sex --cluster who --out front")
    expected = ff.train(visits[["income"]], visits.y, sensitive_features=visits.sex, clusters=visits.who)
    found = ff.load("front")
    assert found.record.rows == expected.record.rows
    assert found[0].audit.gap() == pytest.approx(expected[0].audit.gap())
