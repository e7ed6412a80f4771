"""A front reads a later file as it read its own, unless the later one shows another form."""

import numpy as np
import pandas as pd
import pytest

import fairfront as ff
from fairfront import cli

RANDOM = np.random.default_rng(0)
ROWS = 1500
X = pd.DataFrame(
    {
        "born": pd.Timestamp("1915-01-01") + pd.to_timedelta(RANDOM.integers(30_000, size=ROWS), unit="D"),
        "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(RANDOM.integers(365, size=ROWS), unit="D"),
        "paid": pd.Timestamp("2024-01-01") + pd.to_timedelta(RANDOM.integers(365, size=ROWS), unit="D"),
        "dose": np.where(RANDOM.random(ROWS) < 0.1, np.nan, RANDOM.integers(1000, 3000, ROWS) / 1000),
    }
)
SIGNAL = (X.born.dt.year < 1950) * 1.0 + (X.seen.dt.month > 6) + (X.paid.dt.month > 6) + (X.dose.fillna(3) > 2)
OTHERS = {"y": (SIGNAL + RANDOM.normal(size=ROWS) / 3 > 2) * 1, "sex": pd.Series(RANDOM.choice(["F", "M"], ROWS))}
UNCLEAR = X[(X.seen.dt.day <= 12) & (X.born.dt.day <= 12)]


def as_fitted(rows):
    return rows.assign(
        born=rows.born.dt.strftime("%d.%m.%y"),
        seen=rows.seen.dt.strftime("%d.%m.%Y"),
        paid=rows.paid.astype("datetime64[s]").astype("int64"),
        dose=rows.dose.map(lambda dose: f"{dose:.3f}".replace(".", ",").replace("nan", "**")),
    )


@pytest.fixture(scope="module")
def front(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    as_fitted(X).assign(**OTHERS).to_csv(folder / "a.csv", sep=";", index=False)
    stated = "--label y --group sex --missing ** --date-format paid=unix --last-year 2010 --decimal ,"
    assert cli.run(["fit", str(folder / "a.csv"), "--out", str(folder / "front"), *stated.split()]) == 0
    return folder / "front"


@pytest.fixture
def check(run, front):
    def same_decisions(rows, written, options="", sep=";"):
        written.to_csv("new.csv", sep=sep, index=False)
        run(f"predict {front} new.csv --point 0 --out out.csv {options}")
        expected = ff.load(front)[0].predict_proba(rows)[:, 1]
        assert pd.read_csv("out.csv").probability.to_numpy() == pytest.approx(expected) and expected.std() > 0.01

    return same_decisions


def test_the_front_keeps_how_its_file_was_read(front):
    assert ff.load(front).record.file_reading == {
        "separator": ";",
        "decimal": ",",
        "missing": ["**"],
        "date_formats": {"paid": "unix"},
        "date_orders": {"born": "d.m", "seen": "d.m"},
        "last_year": 2010,
    }


def test_what_a_batch_leaves_unclear_is_read_as_at_the_fit(check):
    check(UNCLEAR, as_fitted(UNCLEAR).rename(columns=str.upper))


def test_drivers_need_no_option_either(run, front):
    as_fitted(UNCLEAR).assign(sex=OTHERS["sex"]).to_csv("fitted.csv", sep=";", index=False)
    UNCLEAR.assign(sex=OTHERS["sex"]).to_parquet("typed.parquet")
    line = f"--front {front} --point 0 --group sex --json"
    assert run(f"drivers fitted.csv {line}").json == run(f"drivers typed.parquet {line}").json


def test_a_file_that_shows_another_form_is_read_in_that_form(check):
    check(UNCLEAR, UNCLEAR.assign(dose=UNCLEAR.dose.map("{:.3f}".format)), sep=",")
    check(UNCLEAR, UNCLEAR)
    check(X, as_fitted(X).assign(paid=X.paid.dt.strftime("%Y%m%d")))
    check(X, as_fitted(X).assign(seen=X.seen.dt.strftime("%m.%d.%Y")))


@pytest.mark.parametrize(
    ("column", "cells", "option"),
    [
        ("seen", UNCLEAR.seen.dt.strftime("%m/%d/%Y"), "--month-first"),
        ("paid", UNCLEAR.paid.astype("datetime64[ms]").astype("int64"), "--date-format paid=unix_ms"),
        ("paid", (UNCLEAR.paid - pd.Timestamp("1899-12-30")).dt.days, "--date-format paid=excel"),
    ],
)
def test_another_form_that_is_unclear_is_asked_about(run, front, check, column, cells, option):
    written = as_fitted(UNCLEAR).assign(born=UNCLEAR.born, **{column: cells})
    written.to_csv("new.csv", sep=";", index=False)
    assert option in run(f"predict {front} new.csv --out out.csv", 2).err
    check(UNCLEAR, written, option)


@pytest.mark.parametrize(("column", "option"), [("seen", "--month-first"), ("dose", "--decimal '.'")])
def test_a_form_that_shows_late_in_the_file_is_not_missed(run, front, check, column, option):
    rows = pd.concat([UNCLEAR] * 20 + [X], ignore_index=True)
    cells = {
        "seen": rows.seen.dt.strftime("%m.%d.%Y"),
        "dose": rows.dose.map("{:.3f}".format).where(rows.index < len(rows) - 100, rows.dose.map(str)),
    }
    written = as_fitted(rows).assign(born=rows.born, **{column: cells[column]})
    written.to_csv("new.csv", sep=";", index=False)
    assert option in run(f"predict {front} new.csv --out out.csv", 2).err
    check(rows, written, option)
