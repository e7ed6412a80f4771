"""Drivers, against the models' own scores, shap, and Shapley values from their definition."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import shap
import xgboost
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from scipy.special import expit, logit
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

import fairfront as ff
from tests.support import PARITY, fitted, mlp, numbers, original, table

TABLE, ARRAY = table(1200, groups=3), numbers(1200, groups=3)
NUMERIC = ["income", "proxy", "age", "noise"]
BOOSTERS = {
    "lightgbm": lambda: LGBMClassifier(n_estimators=15, n_jobs=1, verbose=-1),
    "xgboost": lambda: XGBClassifier(n_estimators=15, max_depth=3, enable_categorical=True),
    "catboost": lambda: CatBoostClassifier(15, depth=3, verbose=0, cat_features=["job"], allow_writing_files=False),
}


def one_hot(*last):
    steps = make_column_transformer((OneHotEncoder(), ["job"]), (SimpleImputer(add_indicator=True), NUMERIC))
    return make_pipeline(steps, *last)


def differences(values, s, reference, weights=None):
    """Columns by groups."""
    s, weights = np.asarray(s), np.ones(len(s)) if weights is None else weights
    means = {group: np.average(values[s == group], 0, weights[s == group]) for group in np.unique(s)}
    return np.transpose([mean - means[reference] for mean in means.values()])


def log_odds(model, X):
    return logit(model.predict_proba(X)[:, 1].astype(float))


@pytest.mark.parametrize("library", BOOSTERS)
def test_a_boosters_drivers_are_shaps(library):
    model = BOOSTERS[library]().fit(TABLE.X, TABLE.y)
    found = ff.drivers(model, TABLE.X, sensitive_features=TABLE.s, reference="M")
    theirs = shap.TreeExplainer(model).shap_values(TABLE.X, check_additivity=False)
    assert found.to_numpy() == pytest.approx(differences(theirs, TABLE.s, "M"), abs=1e-5)
    assert list(found.index) == list(TABLE.X) and list(found) == ["F", "M", "X"]


@pytest.mark.parametrize(
    ("model", "part", "how"),
    [
        (one_hot(LogisticRegression()), TABLE, "exact"),
        (one_hot(LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1)), TABLE, "exact"),
        (one_hot(PCA(3), LogisticRegression()), TABLE, "sampled"),
        (HistGradientBoostingClassifier(max_iter=5), TABLE, "sampled"),
        (LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1), ARRAY._replace(X=sparse.csr_matrix(ARRAY.X)), "exact"),
        (LGBMClassifier(n_estimators=5, linear_tree=True, n_jobs=1, verbose=-1), ARRAY, "sampled"),
    ],
)
def test_they_sum_to_the_weighted_difference(model, part, how):
    model, weights = model.fit(part.X, part.y), np.random.default_rng(0).integers(4, size=1200) * 1.0
    found = ff.drivers(model, part.X, sensitive_features=part.s, sample_weight=weights)
    largest = pd.Series(weights).groupby(np.asarray(part.s)).sum().idxmax()
    assert found.sum().to_numpy() == pytest.approx(differences(log_odds(model, part.X), part.s, largest, weights))
    assert (found.attrs["reference"], found.attrs["contributions"], len(found)) == (largest, how, 5)


def test_one_hot_features_are_summed_back_to_their_column():
    model = one_hot(LinearSVC()).fit(TABLE.X, TABLE.y)
    found = ff.drivers(model, TABLE.X.assign(unread=1), sensitive_features=TABLE.s, reference="F")
    terms = model[0].transform(TABLE.X) * model[-1].coef_
    assert found.loc["job"].to_numpy() == pytest.approx(differences(terms[:, :4].sum(axis=1), TABLE.s, "F"))
    assert found.loc["age"].to_numpy() == pytest.approx(differences(terms[:, [6, 8]].sum(axis=1), TABLE.s, "F"))
    assert not found.loc["unread"].any()


@pytest.mark.parametrize("as_function", [False, True])
def test_a_planted_cause_is_found_and_an_unused_proxy_passed_over(as_function):
    X, _, s = numbers(4000)  # column 1 tells the groups apart twice as well as column 0
    model = LGBMRegressor(n_estimators=30, n_jobs=1, verbose=-1).fit(X, 2 * (X[:, 0] > 0) + (X[:, 2] > 0))
    found = ff.drivers(model.predict if as_function else model, X, sensitive_features=s, reference=0, task="regression")
    assert found.loc[0, 1] == pytest.approx(differences(2.0 * (X[:, 0] > 0), s, 0)[1], rel=0.1)
    assert abs(found.loc[1, 1]) < 0.005


def test_sampled_contributions_are_shapley_values():
    X, _, s = numbers(300)
    X = X[:, :3]

    def score(X):
        return X[..., 0] * np.tanh(X[..., 1] + 1) + np.maximum(X[..., 1], X[..., 2])

    def value(known):
        return score(np.where(np.isin(range(3), known), X[:, None], X)).mean(axis=1)

    orders = list(permutations(range(3)))
    steps = [[value(o[: o.index(j) + 1]) - value(o[: o.index(j)]) for j in range(3)] for o in orders]
    found = ff.drivers(lambda X: expit(score(X)), X, sensitive_features=s, reference=0)
    assert found.to_numpy() == pytest.approx(differences(np.mean(steps, axis=0).T, s, 0), abs=0.04)


def test_a_sample_keeps_the_sum_and_a_small_group():
    X, y, s = numbers(20_000)
    s[:60], model = 2, LogisticRegression().fit(X, y)
    whole, part = (ff.drivers(model, X, sensitive_features=s, max_rows=most) for most in (20_000, 3_000))
    assert part.attrs["rows"] < 3_000 and part.sum().to_numpy() == pytest.approx(whole.sum().to_numpy())
    assert part.to_numpy() == pytest.approx(whole.to_numpy(), abs=0.1)


@pytest.mark.parametrize("library", [*BOOSTERS, None])
def test_a_point_and_its_model_have_the_same_exact_drivers(library):
    rows = TABLE.fit | {"y": np.array(["no", "yes"])[TABLE.y], "constraints": PARITY}
    if library:
        model, (X, y, s) = BOOSTERS[library]().fit(TABLE.X, TABLE.y), table(1200, 1, groups=3)
        front = ff.repair(model, **rows, validation=(X, np.array(["no", "yes"])[y], s), points=3)
    else:
        front = ff.train(**rows, model=LogisticRegression())
    point = front[-1]
    found = ff.drivers(point, TABLE.X, sensitive_features=TABLE.s, reference="F")
    assert found.attrs["contributions"] == "exact" and found.attrs["unit"] == "log-odds of 'yes'"
    assert found.sum().to_numpy() == pytest.approx(differences(point.decision_function(TABLE.X), TABLE.s, "F"))
    again = ff.drivers(point.model, point.encode(TABLE.X), sensitive_features=TABLE.s, reference="F")
    assert again.to_numpy()[:2] == pytest.approx(found.to_numpy()[:2], abs=1e-5)


def test_a_front_keeps_the_drivers_before_and_after(front, tmp_path):
    point = front.select(max_gap=0.2)
    front.with_drivers(TABLE.X, sensitive_features=TABLE.s).save(tmp_path / "front")
    saved = ff.load(tmp_path / "front")
    for ours, theirs in ((point, saved.selected()), (original(front), original(saved))):
        expected = ff.drivers(ours, TABLE.X, sensitive_features=TABLE.s)
        assert theirs.change.drivers.equals(expected) and theirs.change.drivers.attrs == expected.attrs


def test_a_column_that_was_withheld_need_not_be_there():
    point = ff.train(TABLE.X.assign(sex=TABLE.s), TABLE.y, sensitive_features=TABLE.s)[-1]
    found = ff.drivers(point, TABLE.X.assign(sex=TABLE.s), sensitive_features=TABLE.s)
    assert ff.drivers(point, TABLE.X, sensitive_features=TABLE.s).equals(found.drop("sex"))
    assert not found.loc["sex"].any()


def test_classes_counts_and_networks():
    X, y, s = ARRAY
    booster = xgboost.train({"objective": "multi:softprob", "num_class": 3}, xgboost.DMatrix(X, y + (X[:, 1] > 1)), 5)
    logs = np.log(booster.predict(xgboost.DMatrix(X)))
    found = ff.drivers(booster, X, sensitive_features=s, reference=0)
    assert found.sum().to_numpy() == pytest.approx(differences(logs - logs.mean(1)[:, None], s, 0).ravel(), abs=1e-5)
    model = CatBoostClassifier(5, verbose=0, allow_writing_files=False).fit(X, y + (X[:, 1] > 1))
    assert ff.drivers(model, X, sensitive_features=s).attrs["contributions"] == "exact"
    counts = PoissonRegressor().fit(X, y)
    found = ff.drivers(counts, X, sensitive_features=s, reference=0)
    assert found.to_numpy() == pytest.approx(differences(X * counts.coef_, s, 0))
    network = fitted(mlp(), ARRAY, 10)
    scores = network(network[0].weight.new_tensor(X)).detach().numpy()[:, 0]
    found = ff.drivers(network, X, sensitive_features=s, reference=0, pos_label=0)
    assert found.sum().to_numpy() == pytest.approx(-differences(scores, s, 0), abs=1e-5)


def test_bins_memberships_and_chances_form_the_groups():
    X, y, s = ARRAY
    model = LogisticRegression().fit(X, y)
    terms = X * model.coef_
    found = ff.drivers(model, X, sensitive_features=X[:, 1], bins=[0], reference="under 0")
    assert found.to_numpy() == pytest.approx(differences(terms, X[:, 1] >= 0, False))
    inside = pd.DataFrame({"a": s < 2, "b": s > 0})
    found = ff.drivers(model, X, sensitive_features=ff.Memberships(inside), reference="a")
    assert found["b"].to_numpy() == pytest.approx(terms[s > 0].mean(axis=0) - terms[s < 2].mean(axis=0))
    chances = pd.DataFrame({"a": expit(X[:, 1]), "b": expit(-X[:, 1])})
    found = ff.drivers(model, X, sensitive_features=ff.Probabilities(chances), reference="a")
    fit = np.linalg.lstsq(chances, terms)[0]
    assert found["b (slope)"].to_numpy() == pytest.approx(fit[1] - fit[0])


def test_the_drivers_of_text_are_its_words():
    texts, s = ["rude they", "kind they", "rude they", "kind we", "kind we", "rude we"] * 9, list("aaabbb") * 9
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, ["rude" in text for text in texts])
    found = ff.drivers(model, texts, sensitive_features=s, reference="b")
    assert found.loc["rude", "a"] == pytest.approx(model[-1].coef_[0, 1] / 3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"reference": 7}, "not a group"),
        ({"sensitive_features": ARRAY.s[1:]}, "different numbers of rows"),
        ({"model": LogisticRegression()}, "not a fitted"),
        ({"model": lambda X: np.random.default_rng(len(X)).random(len(X))}, "another score each time"),
        ({"model": lambda X: X[:, 0]}, 'task="regression"'),
        ({"pos_label": "yes"}, "not one of the labels"),
    ],
)
def test_bad_input_names_its_cause(change, cause):
    call = {"model": lambda X: expit(X[:, 0]), "X": ARRAY.X, "sensitive_features": ARRAY.s}
    with pytest.raises(ff.InputError, match=cause):
        ff.drivers(**call | change)
