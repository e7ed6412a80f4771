"""A command reads each file as the model, the front and the training file mean it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from xgboost import XGBClassifier

import fairfront as ff


def loans(seed, count=1_500):
    random = np.random.default_rng(seed)
    sex, region = random.choice(["F", "M"], count), random.integers(1, 4, count)
    amount = (random.normal(size=count) + 0.5 * (sex == "M")).round(4)
    repaid = amount + 2 * (region == 2) - 0.7 + random.logistic(size=count) / 2 > 0
    return pd.DataFrame({"loan amount": amount, "region": region, "sex": sex, "y": repaid * 1})


TRAINING, OTHER, NEW = map(loans, range(3))
FEATURES = ["loan amount", "region"]
REPAIR = "repair a.csv --validation b.csv --label y --out front"


def write(**tables):
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)


def originals_decisions(X):
    return next(point for point in ff.load("front") if point.original).predict(X)


def test_a_booster_gets_numbers_from_padded_groups_and_never_codes(run):
    model = XGBClassifier(n_estimators=5, max_depth=3).fit(TRAINING[FEATURES], TRAINING.y)
    model.save_model("m.json")
    write(
        **{name: own.assign(region=own.region.map("{:02}".format)) for name, own in {"a": TRAINING, "b": OTHER}.items()}
    )
    run(f"{REPAIR} --model m.json --group region")
    assert np.array_equal(originals_decisions(NEW), model.predict(NEW[FEATURES]))
    write(c=NEW.assign(region=NEW.region.map("{:02}".format)))
    run("with-holdout front c.csv --label y --group region --out later")
    assert "as a number" in run(f"{REPAIR} --model m.json --group sex --categorical region --force", 2).err


def test_a_lightgbm_files_front_reads_columns_with_spaces(run):
    model = LGBMClassifier(n_estimators=5, verbose=-1).fit(TRAINING[FEATURES], TRAINING.y)
    model.booster_.save_model("m.txt")
    write(a=TRAINING, b=OTHER, c=NEW)
    run(f"{REPAIR} --model m.txt --group sex")
    run("predict front c.csv --out decided.csv")
    assert np.array_equal(originals_decisions(NEW), model.predict(NEW[FEATURES]))


def test_merged_labels_are_known_in_another_spelling_and_type(run):
    def worded(table):
        return table.assign(y=np.where(table.y, np.where(table.region == 1, "Early", "Paid"), "Lost"))

    write(a=worded(TRAINING), b=worded(NEW), c=worded(NEW).assign(y=lambda own: own.y.str.upper()))
    run("fit a.csv --label y --group sex --positive Paid --positive Early --out front")
    for name in "bc":
        run(f"with-holdout front {name}.csv --label y --group sex --out {name}")
    assert ff.load("b").table.accuracy.equals(ff.load("c").table.accuracy)

    write(a=TRAINING.assign(y=TRAINING.y.astype(str).mask(TRAINING.index < 40, "x")), b=NEW)
    run("fit a.csv --holdout b.csv --label y --group sex --positive 1 --out mixed")
    assert ff.load("mixed").table.accuracy.max() > 0.75


def test_new_rows_are_not_certified_under_a_policy_that_was_not_tested(run):
    def policy(reference, favorable=1):
        constraint = f'criterion = "demographic_parity"\non = "sex"\nreference = "{reference}"\nmin_ratio = 0.5'
        Path("policy.toml").write_text(f'label = "y"\nfavorable = {favorable}\n[[constraint]]\n{constraint}')

    write(a=TRAINING, b=NEW)
    policy("F")
    run("fit a.csv --policy policy.toml --out front")
    again = "with-holdout front b.csv --policy policy.toml --out later"
    for changes, cause in [(("M",), "reference groups"), (("F", 0), "favourable outcome is 1")]:
        policy(*changes)
        assert cause in run(again, 2).err
    policy("F")
    run(again)


def test_a_ratio_of_the_favourable_outcome_is_not_tested_on_another_criterion(run):
    write(a=TRAINING, b=NEW)
    run("fit a.csv --label y --group sex --constraints equal_opportunity --out front")
    for command in ("with-holdout front b.csv --label y --group sex --out later", "predict front b.csv --out d.csv"):
        assert "needs --constraints demographic_parity" in run(f"{command} --favorable 1 --min-ratio 0.5", 2).err


def test_a_policys_limit_on_unknown_groups_holds_where_an_option_gates(run):
    write(a=TRAINING.assign(region=TRAINING.region.where(TRAINING.index % 3 > 0)))
    gated, free = (f'[[constraint]]\ncriterion = "demographic_parity"\non = "{on}"\n' for on in ("sex", "region"))
    Path("policy.toml").write_text(f"max_unknown = 0.05\n{gated}max_gap = 0.5\n{free}")
    run("audit a.csv --prediction y --policy policy.toml")
    assert "max_unknown" in run("audit a.csv --prediction y --policy policy.toml --max-gap 0.9", 1).err


def test_a_holdout_keeps_its_own_order_of_columns(run):
    Path("a.csv").write_text(TRAINING.to_csv(index=False, header=False))
    write(b=NEW[["region", "loan amount", "sex", "y"]])
    run("fit a.csv --holdout b.csv --columns 'loan amount,region,sex,y' --label y --group sex --out front")
    point = ff.load("front")[0]
    assert point.audit.rows == len(NEW) and point.audit.accuracy == pytest.approx(np.mean(point.predict(NEW) == NEW.y))


def test_predict_merges_the_spellings_that_fit_merged(run):
    def with_words(table):
        words = np.array(["", "a", "Owner", "A"])[table.region]
        return table.assign(region=np.where((words == "Owner") & (table.index % 3 == 0), "OWNER", words))

    write(a=with_words(TRAINING), b=with_words(NEW))
    run("fit a.csv --holdout b.csv --label y --group sex --out front")
    assert "new to the model" not in run("predict front b.csv --point 0 --out d.csv").err
    assert np.mean(pd.read_csv("d.csv").prediction == NEW.y) == pytest.approx(ff.load("front")[0].audit.accuracy)
