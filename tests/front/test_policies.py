"""Fronts under several constraints, references, strata, chances and a fixed volume, judged on new rows."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_score

import fairfront as ff
from benchmarks.certificates import miss_rates
from tests.support import PARITY, Part, same_decisions


def people(rows, seed):
    random = np.random.default_rng(seed)
    sex, race, job = random.integers(2, size=rows), random.integers(3, size=rows), random.integers(2, size=rows)
    X = (
        random.normal(size=(rows, 6))
        + np.outer(sex - 0.5, [0.6, 0, 3, 0, 0, 0])
        + np.outer(race - 1, [0, 0.3, 0, 2, 0, 0])
    )
    X = pd.DataFrame(X, columns=list("abcdef")).assign(job=job)
    y = random.random(rows) < expit(1.5 * X.a + 1.5 * X.b + X.e + job - 0.5)
    return Part(
        X,
        y.astype(int),
        pd.DataFrame({"sex": np.array(["F", "M"])[sex], "race": np.array(list("xyz"))[race], "job": job}),
    )


TRAINING, VALIDATION, NEW = people(6000, 1), people(20_000, 2), people(40_000, 3)
POLICY = [
    ff.Constraint(PARITY, on="sex", reference="M", min_ratio=0.9),
    ff.Constraint("equalized_odds", on="race", max_gap=0.08),
]


def repaired(constraints, model=None, columns=("sex", "race"), **options):
    model = (model or LogisticRegression()).fit(TRAINING.X, TRAINING.y)
    training, validation = (part._replace(s=part.s[list(columns)]) for part in (TRAINING, VALIDATION))
    return ff.repair(model, **training.fit, validation=validation, constraints=constraints, **options)


def rates(point, *columns):
    return pd.Series(point.predict(NEW.X)).groupby([NEW.s[c] if isinstance(c, str) else c for c in columns]).mean()


@pytest.mark.parametrize("model", [LogisticRegression(), LGBMClassifier(n_estimators=30, verbose=-1)])
def test_a_policy_holds_together_at_a_fixed_volume(model, tmp_path):
    front = repaired(POLICY, model, favorable=1, favorable_rate=0.4)
    point = front.select()
    assert point.audit.passed
    assert not front[0].audit.passed
    assert rates(point, "sex").F / rates(point, "sex").M > 0.9
    assert np.ptp(rates(point, NEW.y, "race").unstack(), axis=1).max() < 0.08
    assert [each.predict(NEW.X).mean() for each in front] == pytest.approx([0.4] * len(front), abs=0.0125)
    assert (point.model.predict(NEW.X) == point.predict(NEW.X)).all()
    front.save(tmp_path, report=True)
    loaded = ff.load(tmp_path)
    assert same_decisions(loaded, front, NEW.X[:500])
    assert (loaded.constraints, loaded.finding()) == (POLICY, front.finding())
    assert loaded.select().audit.to_dict() == point.audit.to_dict()


def test_a_tolerance_that_cannot_be_shown_names_its_constraint():
    front = repaired([POLICY[0], ff.Constraint("equalized_odds", on="race", max_gap=0.01)], favorable=1)
    with pytest.raises(ff.ToleranceNotMet, match="shown in equalized odds by race"):
        front.select()
    assert max(part.gap().value for part in front.select(max_gap=0.1).audit) < 0.1


def test_a_group_above_its_reference_is_left_alone():
    assert repaired(ff.Constraint(PARITY, on="sex", reference="F", min_ratio=0.9), favorable=1).select().original


def test_strata_keep_their_own_rates_and_stay_a_feature():
    front = repaired(ff.Constraint(PARITY, on="sex", within="job", max_gap=0.05), columns=["sex", "job"])
    table = rates(front.select(), "job", "sex").unstack()
    assert (table.M - table.F).abs().max() < 0.05 < 0.1 < table.diff().min(axis=None)
    assert "no correction" not in front.record.columns["job"]


def test_precision_evens_out():
    front = repaired("predictive_parity", columns=["race"])
    before, after = (
        np.ptp([precision_score(NEW.y[rows], p.predict(NEW.X[rows])) for rows in (NEW.s.race == r for r in "xyz")])
        for p in (front[0], front[-1])
    )
    assert after < before / 2


def test_chances_certify_the_worse_estimate():
    def uncertain(part, seed):
        hint = (part.s.sex == "M") * 2 - 1 + np.random.default_rng(seed).normal(size=len(part.y))
        return part._replace(s=ff.Probabilities(pd.DataFrame({"F": expit(-2 * hint), "M": expit(2 * hint)})))

    model = LogisticRegression().fit(TRAINING.X, TRAINING.y)
    front = ff.repair(model, **uncertain(TRAINING, 4).fit, validation=uncertain(VALIDATION, 5), constraints=PARITY)
    assert np.ptp(rates(front.select(max_gap=0.06), "sex")) < 0.06 < 0.12 < np.ptp(rates(front[0], "sex"))
    assert "approximately 95%" in front.page()


@pytest.mark.parametrize("method", ["fair-ij", "cpt+"])
def test_the_published_methods_narrow_every_constraint(method):
    policy = [ff.Constraint(PARITY, on=column) for column in ("sex", "race")]
    front = ff.train(**TRAINING.fit, validation=VALIDATION, constraints=policy, method=method, keep=["job"])
    for column in ("sex", "race"):
        assert np.ptp(rates(front[-1], column)) < 0.6 * np.ptp(rates(front[0], column))


def test_the_estimator_certifies_a_policys_own_tolerances():
    fair = ff.FairClassifier(LogisticRegression(), constraints=POLICY, favorable=1, favorable_rate=0.4)
    fair.fit(VALIDATION.X, VALIDATION.y, sensitive_features=VALIDATION.s[["sex", "race"]])
    assert rates(fair, "sex").F / rates(fair, "sex").M > 0.9


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"favorable_rate": 0.4}, "favorable="), ({"favorable_rate": 0.4, "favorable": 1, "threshold": 0.3}, "no use")],
)
def test_a_volume_needs_its_outcome_and_no_threshold(options, cause):
    with pytest.raises(ff.InputError, match=cause):
        repaired(PARITY, **options)


def test_certificates_seldom_miss_where_plain_estimates_often_do():
    rates = pd.DataFrame(dict(miss_rates(40, only=["two attributes", "probabilities", "regression, squared error"]))).T
    assert rates.selected.min() > 0.9
    assert rates.missed.mean() < 0.08 < 0.3 < rates["missed without a bound"].mean()


def test_few_rows_of_chances_withhold_no_feature():
    chance = expit(TRAINING.X.c[:600])
    groups = ff.Probabilities(pd.DataFrame({"F": 1 - chance, "M": chance}))
    front = ff.train(TRAINING.X[:600], TRAINING.y[:600], sensitive_features=groups, constraints=PARITY)
    assert not [how for how in front.record.columns.values() if "not used" in how]
