"""Commands on fronts that were made in Python, and on outputs that would be lost."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import fairfront as ff
from tests.support import PARITY, numbers

TRAINING, VALIDATION, NEW = (numbers(1_500, seed) for seed in range(3))


def named(part):
    return pd.DataFrame(part.X, columns=list("abcde"))


@pytest.fixture
def new_rows(run):
    table = named(NEW).assign(y=NEW.y, g=NEW.s, decided=(NEW.X[:, 0] > 0) * 1)
    table.drop(columns="decided").to_csv("new.csv", index=False)
    table.to_csv("log.csv", index=False)


def test_a_model_of_arrays_is_given_neither_the_label_nor_the_group(run, new_rows):
    model = LogisticRegression().fit(*TRAINING[:2])
    asked = {"sensitive_features": TRAINING.s, "validation": VALIDATION, "constraints": PARITY, "points": 3}
    front = ff.repair(model, *TRAINING[:2], **asked)
    front.save("front")
    run("with-holdout front new.csv --label y --group g --out later")
    np.testing.assert_allclose(ff.load("later").table.gap, front.with_holdout(NEW).table.gap)
    run("drivers new.csv --front front --label y --group g")
    assert (
        "keeps its label threshold"
        in run("with-holdout front new.csv --label y --group g --label-threshold 0.8 --out other", 2).err
    )


def test_drivers_read_the_columns_of_the_point_that_is_asked_for(run, new_rows):
    models = [LogisticRegression().fit(named(TRAINING)[[name]], TRAINING.y) for name in "ac"]
    ff.front_of(models, validation=(named(VALIDATION), *VALIDATION[1:3])).save("front")
    for point in (0, 1):
        assert run(f"drivers new.csv --front front --group g --point {point}").out


def test_outputs_that_could_not_be_read_are_refused(run, new_rows):
    search = "find-groups log.csv --label y --prediction decided"
    assert "a file of its own" in run(f"{search} --out found.csv --report found.csv", 2).err
    assert "compressed already" in run(f"{search} --out found.parquet.gz", 2).err


def test_amounts_are_audited_alone_without_the_labels_that_are_dropped(run):
    pay = np.where(np.arange(len(NEW.y)) < 10, -1, 50 + NEW.y)
    pd.DataFrame({"pay": [f"NZ${own}" if own > 0 else own for own in pay], "g": NEW.s}).to_csv("pay.csv", index=False)
    found = run("audit pay.csv --label pay --task regression --group g --drop-label=-1 --json").json
    assert found["overall"]["mean"] == pytest.approx(pay[10:].mean())
