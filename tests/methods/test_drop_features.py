"""drop-features, against refits that are written out by hand."""

import numpy as np
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

import fairfront as ff
from tests.support import ODDS, PARITY, numbers, original, same_decisions, table, three

TABLES, ARRAYS = three(table, 1000), three(numbers, 1000)
RISING = {"income": 1, "age": 1}


def pipeline(columns):
    numeric = [place for place, name in enumerate(columns) if name != "job"]
    steps = [(SimpleImputer(), numeric), *[(OneHotEncoder(), ["job"])] * ("job" in columns)]
    return make_pipeline(make_column_transformer(*steps), LogisticRegression())


# Each makes the model for these columns, as its owner would.
MAKERS = {
    "lightgbm": lambda columns: LGBMClassifier(
        n_estimators=10, monotone_constraints=[RISING.get(name, 0) for name in columns], n_jobs=1, verbose=-1
    ),
    "xgboost": lambda columns: XGBClassifier(
        n_estimators=10, enable_categorical=True, monotone_constraints={k: 1 for k in RISING if k in columns}
    ),
    "catboost": lambda columns: CatBoostClassifier(
        10, depth=3, verbose=0, cat_features=["job"] * ("job" in columns), allow_writing_files=False
    ),
    "pipeline": pipeline,
}


def repaired(model, parts=TABLES, **options):
    rows = parts[0].fit | {"validation": parts[1], "holdout": parts[2]}
    return ff.repair(model, **rows | {"method": "drop-features", "constraints": PARITY, "points": 3} | options)


def refits(front):
    return sorted((point for point in front if not point.original), key=lambda point: len(point.dropped))


@pytest.mark.parametrize("library", MAKERS)
def test_its_points_are_real_refits_without_the_main_drivers(library, tmp_path):
    (X, y, _), validation, holdout = TABLES
    model = MAKERS[library](list(X)).fit(X, y)
    front = repaired(model)
    assert [point.dropped for point in refits(front)] == [["income"], ["income", "proxy"]]
    assert ff.drivers(model, validation.X, sensitive_features=validation.s, reference="F")["M"].idxmax() == "income"
    for point in refits(front):
        kept = [name for name in X if name not in point.dropped]
        expected = MAKERS[library](kept).fit(X[kept], y).predict_proba(holdout.X[kept])
        assert point.predict_proba(holdout.X) == pytest.approx(expected, abs=1e-5)
        assert (point.model.predict(point.encode(holdout.X)) == point.predict(holdout.X[kept])).all()
    assert front[-1].audit.gap().value < original(front).audit.gap().value / 3
    assert not any("refit with every column" in note for note in front.notes)
    front.save(tmp_path / "front")
    supplied = [point.model for point in front] if library == "catboost" else None
    assert same_decisions(front, ff.load(tmp_path / "front", supplied), holdout.X)
    if library != "catboost":
        front[-1].export(tmp_path / "model.onnx")


def test_an_array_weights_and_a_forest():
    (X, y, _), weights = ARRAYS[0], np.arange(1000) % 3 + 1.0
    forest, parts = RandomForestClassifier(5, min_samples_leaf=20, random_state=1), [ARRAYS[0]]
    parts += [ff.Rows(*part, weights) for part in ARRAYS[1:]]
    point = refits(repaired(forest.fit(X, y, weights), parts, sample_weight=weights, points=2))[0]
    expected = RandomForestClassifier(**forest.get_params()).fit(X[:, 1:], y, weights).predict_proba(X[:, 1:])
    assert point.dropped == [0] and point.model.predict_proba(X) == pytest.approx(expected, abs=2e-5)


@pytest.mark.parametrize("model", [None, LogisticRegression()])
def test_trained_points_are_plain_fits_and_add_to_the_paths(model, tmp_path):
    rows = TABLES[0].fit | {"validation": TABLES[1], "holdout": TABLES[2], "constraints": ODDS, "model": model}
    front, X = ff.train(**rows, method="drop-features"), TABLES[2].X
    point = refits(front)[0]
    plain = original(ff.train(**rows, drop=point.dropped))
    assert point.decision_function(X) == pytest.approx(plain.decision_function(X))
    both = front + ff.train(**rows)
    both.select()
    both.save(tmp_path / "front", report=True)
    assert same_decisions(both, ff.load(tmp_path / "front"), X) and f"without {point.dropped[0]}" in point.name


def test_the_holdout_chooses_nothing():
    model = MAKERS["lightgbm"](list(TABLES[0].X)).fit(*TABLES[0][:2])
    misleading = TABLES[2]._replace(s=TABLES[2].s.mask(TABLES[2].X.age > 0, "F").mask(TABLES[2].X.age <= 0, "M"))
    assert refits(repaired(model, [*TABLES[:2], misleading]))[-1].dropped == ["income", "proxy"]


def test_a_group_column_goes_first_and_early_stopping_is_kept():
    parts = [part._replace(X=part.X.assign(sex=part.s.astype("category"))) for part in TABLES]
    model = XGBClassifier(early_stopping_rounds=2, enable_categorical=True)
    model.fit(*parts[0][:2], eval_set=[parts[1][:2]], verbose=False)
    first = refits(repaired(model, parts, points=2))[0]
    assert first.dropped == ["sex"] and first.model.get_booster().num_boosted_rounds() == model.best_iteration + 1


def test_a_regressor_is_refitted_and_other_rows_are_noticed():
    parts = [part._replace(y=3 * part.X.income + part.X.noise) for part in TABLES]
    X, y, _ = parts[0]
    model = LGBMRegressor(n_estimators=10, n_jobs=1, verbose=-1)
    front = repaired(model.fit(X, -y), parts, constraints="mean_parity", points=2)
    fewer = X.drop(columns="income")
    assert refits(front)[0].predict(X) == pytest.approx(model.fit(fewer, y).predict(fewer))
    assert any("refit with every column" in note for note in front.notes)


def test_what_cannot_be_refitted_is_refused():
    model = LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1).fit(*TABLES[0][:2])
    for fixed in (model.booster_, model.predict_proba, FrozenEstimator(model), "income"):
        with pytest.raises(ff.InputError, match=r'cannot be refitted.*method="path"'):
            repaired(fixed)
    with pytest.raises(ff.InputError, match="does not use correction_features"):
        repaired(model, correction_features=["age"])
