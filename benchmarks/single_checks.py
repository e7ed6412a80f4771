"""Trials of the checks that a fit on one table does not reach. Each yields whether it has a fault, and was doubted."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn import preprocessing
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

import fairfront as ff
from benchmarks.setups import ROWS, plain
from fairfront.core.findings import Check, Doubt
from fairfront.core.grouping import Grouping
from fairfront.data.demo import load_adult
from fairfront.data.roles import Reading, assign_roles

PARITY = "demographic_parity"
DRAWS = 20


def _is_asked(call):
    try:
        call()
    except Doubt:
        return True
    return False


def _changed_columns(random):
    adult = load_adult()
    fitted, new = adult.iloc[:ROWS], adult.iloc[ROWS:]
    point = ff.train(fitted.drop(columns="income"), fitted.income, sensitive_features=fitted.sex, constraints=PARITY)[0]
    for name in ("occupation", "education", "native_country", "age", "capital_gain"):
        for _, batch in new.groupby(name, observed=True):
            if len(batch) >= 20:
                yield False, _is_asked(partial(point.predict, batch))
    changes = {
        "age": [new.age * 12, new.age / 100, np.nan],
        "hours_per_week": [new.hours_per_week * 52, new.hours_per_week / 168],
        "capital_gain": [new.capital_gain * 100, new.capital_gain / 1000],
        "occupation": [pd.factorize(new.occupation)[0], new.occupation.astype(str).str[:3]],
        "education": [new.education.astype(str).replace({"HS-grad": "High school"}), None],
    }
    for name, columns in changes.items():
        for column in columns:
            yield True, _is_asked(partial(point.predict, new.assign(**{name: column})))


def _skipped_preprocessing(random):
    def is_asked(X, setup, later):
        rows = {"sensitive_features": setup.groups, "validation": later}
        return _is_asked(partial(ff.FairClassifier(LogisticRegression(), constraints=PARITY).fit, X, setup.y, **rows))

    scalers = [preprocessing.StandardScaler, preprocessing.MinMaxScaler, preprocessing.RobustScaler, PCA]
    for scaler in [*scalers, preprocessing.QuantileTransformer]:
        for drift in (0.0, 0.2, 0.4):
            early, late = (plain(random, 1500, amount=random.lognormal(3, 1, 1500)) for _ in range(2))
            step, raw = scaler().fit(early.X.to_numpy()), late.X.to_numpy() + np.array([drift, 0, 0])
            X = step.transform(early.X.to_numpy())
            yield False, is_asked(X, early, (step.transform(raw), late.y, late.groups))
            yield True, is_asked(X, early, (raw, late.y, late.groups))


def _contrary_scores(random):
    for strength in np.linspace(0, 1, DRAWS):
        y, groups = random.integers(2, size=(2, ROWS))
        for is_fault, shift in [(False, strength), (True, -0.3 - strength)]:
            scores = 1 / (1 + np.exp(-shift * y - random.normal(size=ROWS)))
            yield is_fault, _is_asked(partial(ff.audit, y, y_score=scores, sensitive_features=groups))


def _estimated_groups(random):
    """A sign of the group that the probabilities come from, the probabilities, and the true groups."""
    groups = random.random(ROWS) < 0.5
    sign = random.normal(size=ROWS) + np.where(groups, 0.75, -0.75)
    chance = 1 / (1 + np.exp(-1.5 * sign))
    return sign, ff.Probabilities({"first": chance, "second": 1 - chance}), groups


def _calibration(random):
    for relation in np.linspace(0.1, 0.4, DRAWS):
        _, probabilities, groups = _estimated_groups(random)
        for is_fault in (False, True):
            part = random.random(ROWS) < 0.5 + is_fault * np.where(groups, relation, -relation)
            decisions = random.random(ROWS) < 0.5
            yield is_fault, _is_asked(partial(ff.audit, y_pred=decisions, sensitive_features=probabilities, by=part))


def _sources(random):
    for noise in np.linspace(0, 1, DRAWS):
        sign, probabilities, groups = _estimated_groups(random)
        others = plain(random, groups=groups, proxy=groups + (0.3 + noise) * random.normal(size=ROWS))
        X = others.X.assign(source=sign + noise * random.normal(size=ROWS))
        sources = assign_roles((X, others.y, probabilities), None, None, Reading(PARITY, Grouping()), seed=0).sources
        yield False, bool(set(sources) - {"source"})
        yield True, "source" in sources


TRIALS = {
    Check.CHANGED_COLUMN: _changed_columns,
    Check.SKIPPED_PREPROCESSING: _skipped_preprocessing,
    Check.CONTRARY_SCORES: _contrary_scores,
    Check.CALIBRATION: _calibration,
    Check.SOURCE_OF_PROBABILITIES: _sources,
}
