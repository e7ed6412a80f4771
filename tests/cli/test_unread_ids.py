"""A person's id widens the intervals, whether or not a model reads it, and in every round."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest

import fairfront as ff
from fairfront.cli import run
from tests.support import PARITY, table

FEATURES = ["income", "proxy", "age", "noise"]


def panel(seed, persons=400):
    X, y, sex = table(persons, seed)
    rows = X[FEATURES].assign(y=y, sex=sex, customer=[f"c{seed}-{number}" for number in range(persons)])
    rows = rows.loc[rows.index.repeat(10)].reset_index(drop=True)
    rows[FEATURES] += np.random.default_rng(seed).normal(size=(len(rows), 4)) / 20
    return rows


@pytest.fixture
def widths(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["training", "validation", "holdout", "later"]):
        panel(seed).to_csv(f"{name}.csv", index=False)
    lightgbm.LGBMClassifier(n_estimators=5, verbose=-1).fit(panel(0)[FEATURES], panel(0).y).booster_.save_model(
        "model.txt"
    )

    def width(line, out="front"):
        assert run([*line.split(), "--label", "y", "--group", "sex", "--out", out, "--force", "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["exit_code"] == 0
        gap = ff.load(out)[0].audit.gap()
        return gap.high - gap.low

    return width


@pytest.mark.parametrize(
    "command", ["repair training.csv --model model.txt", "fit training.csv --drop customer", "fit training.csv"]
)
def test_an_id_counts_although_nothing_reads_it(command, widths):
    line = f"{command} --validation validation.csv --holdout holdout.csv --constraints {PARITY}"
    stated, independent = widths(f"{line} --cluster customer"), widths(f"{line} --independent")
    assert widths(line) == pytest.approx(stated, rel=0.1) and stated > 2 * independent
    later = "with-holdout front later.csv"
    assert widths(later, "second") == pytest.approx(widths(f"{later} --cluster customer", "second"))


def test_new_rows_need_the_column_that_clustered_the_old():
    old, new = panel(0), panel(1)
    front = ff.train(old[[*FEATURES, "customer"]], old.y, sensitive_features=old.sex)
    with pytest.raises(ff.InputError, match="clustered by 'customer'"):
        front.with_holdout((new[FEATURES], new.y, new.sex))
    assert len(front.with_holdout(ff.Rows(new[FEATURES], new.y, new.sex, clusters=False))) == len(front)


@pytest.mark.parametrize("stamp", [int, "{}Q1".format, "{}-06-30".format])
def test_used_rows_are_known_under_a_new_date(stamp):
    X, y, sex = table(3000)
    front = ff.train(X.assign(when=[stamp(2022), stamp(2023)] * 1500), y, sensitive_features=sex)
    with pytest.raises(ff.InputError, match="can confirm nothing"):
        front.with_holdout((X.assign(when=stamp(2024)), y, sex), assume=["same_columns"])
    fresh = table(3000, 1)
    assert front.with_holdout((fresh.X.assign(when=stamp(2024)), fresh.y, fresh.s), assume=["same_columns"])


def test_a_dropped_number_that_is_each_persons_own_counts_too(widths):
    rows = panel(0, 1500)
    rows.assign(customer=pd.util.hash_pandas_object(rows.customer, index=False) % 10**7).to_csv(
        "numbered.csv", index=False
    )
    line = f"fit numbered.csv --drop customer --constraints {PARITY}"
    assert widths(line) > 2 * widths(f"{line} --independent")


def test_rows_that_certify_need_the_id_that_the_others_have(widths, capsys):
    panel(2).drop(columns="customer").to_csv("holdout.csv", index=False)
    line = "repair training.csv --model model.txt --validation holdout.csv --label y --group sex --out front"
    assert run(line.split()) == 2 and "'customer' names persons" in capsys.readouterr().err
    old, new = panel(0), panel(1)
    model = lightgbm.Booster(model_file="model.txt")
    with pytest.raises(ff.InputError, match="'customer' names persons"):
        ff.repair(
            model,
            old[[*FEATURES, "customer"]],
            old.y,
            sensitive_features=old.sex,
            validation=(new[FEATURES], new.y, new.sex),
        )


def test_new_rows_give_their_costs_though_the_model_reads_none(widths):
    for name in ("training", "validation", "later"):
        pd.read_csv(f"{name}.csv").assign(loss=lambda rows: rows.age.abs().fillna(1).round()).to_csv(
            f"{name}.csv", index=False
        )
    widths("repair training.csv --model model.txt --validation validation.csv --costs 1,loss")
    assert widths("with-holdout front later.csv", "second")


@pytest.mark.parametrize("option", ["--cluster customer", "--drop customer"])
def test_an_id_is_known_in_another_case_and_as_a_float(option, widths, capsys):
    rows = panel(0).assign(customer=lambda own: pd.factorize(own.customer)[0] + 1000)
    rows[rows.index % 10 < 5].to_csv("training.csv", index=False)
    rows[rows.index % 10 >= 5].astype({"customer": float}).rename(columns=str.upper).to_csv("holdout.csv", index=False)
    assert run(f"fit training.csv --holdout holdout.csv --label y --group sex --out front {option}".split()) == 2
    assert "split_by_time" in capsys.readouterr().err


def test_rows_that_differ_in_an_unread_column_are_no_copies(widths):
    def coarse(seed):
        X, y, sex = table(3000, seed)
        return X[FEATURES].round().assign(y=y, sex=sex, other=X.noise)

    for seed, name in enumerate(["training", "validation", "holdout", "later"]):
        coarse(seed).to_csv(f"{name}.csv", index=False)
    files = "training.csv --validation validation.csv --holdout holdout.csv"
    widths(f"repair {files} --model model.txt --assume repeats_are_copies")
    widths("with-holdout front later.csv --assume repeats_are_copies", "second")
    assert ff.load("front")[0].audit.rows == ff.load("second")[0].audit.rows == 3000


def test_stated_clusters_do_not_give_way_to_an_id_that_is_found_later(widths, capsys):
    for seed, name in enumerate(["training", "later"]):
        rows = panel(seed)
        rows.assign(site=pd.factorize(rows.customer)[0] % 20).to_csv(f"{name}.csv", index=False)
    names = "--label y --group sex"
    assert run(f"fit training.csv {names} --cluster site --drop customer --out front".split()) == 0
    assert run(f"with-holdout front later.csv {names} --out second".split()) == 2
    assert "had clusters" in capsys.readouterr().err
