import json

import lightgbm
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import skops.io
import statsmodels.formula.api as smf
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import fairfront as ff
from tests.optional import optional, torch
from tests.storage.kinds import ARRAYS, KINDS, TABLES, repaired
from tests.support import PARITY, Custom, gap, original, same_decisions, table, three


def run(path, X):
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)

    def column(given):
        values = X if isinstance(X, np.ndarray) else X[[given.name]]
        return (
            np.asarray(values, dtype=object).astype(str).astype(object)
            if "string" in given.type
            else np.asarray(values, np.float32)
        )

    return session.run(["label", "probabilities"], {given.name: column(given) for given in session.get_inputs()})


def sparse_pipeline():
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["job"]), ("passthrough", ["income", "proxy"]), sparse_threshold=1
    )
    return repaired(make_pipeline(columns, xgboost.XGBClassifier(n_estimators=5)), TABLES)


MORE = {
    "sparse-pipeline": (sparse_pipeline, TABLES),
    "array-booster": (lambda: ff.train(**ARRAYS[0].fit, threshold=0.3), ARRAYS),
    "many-categories": (lambda: ff.train(**{**table(6000).fit, "X": coded(table(6000).X)}), TABLES),
}


def coded(X):
    return X.assign(job=X.job.astype(str) + (X.income * 2).round().astype(str))


@pytest.mark.parametrize("kind", sorted({*KINDS, *MORE} - {"scores", "black-box", "catboost"}))
def test_onnx_runtime_makes_the_points_decisions(kind, tmp_path):
    make, parts = (KINDS | MORE)[kind][:2]
    point, X = make()[-1], parts[2].X
    if isinstance(X, pd.DataFrame):
        X = coded(X) if kind == "many-categories" else X
        X = X.assign(job=X.job.astype(object).mask(X.index % 9 == 0, "new"))
    if kind in ("lightgbm", "xgboost", "trained-network", "trained-booster"):
        X = X.assign(income=X.income.mask(X.index % 7 == 0))
    point.export(tmp_path / "m.onnx")
    labels, probabilities = run(tmp_path / "m.onnx", X)
    np.testing.assert_allclose(probabilities, point.predict_proba(X), atol=1e-4)
    clear = np.abs(probabilities[:, 1] - point.threshold) > 1e-4
    assert list(labels[clear]) == list(point.predict(X)[clear])


def test_native_files_open_in_their_own_libraries(tmp_path):
    def check(kind, file, score):
        point, X = KINDS[kind][0]()[-1], KINDS[kind][1][2].X
        point.export(tmp_path / file)
        np.testing.assert_allclose(score(tmp_path / file, point.encode(X)), point.predict_proba(X)[:, 1], atol=1e-6)

    def module(path, X):
        optional("safetensors.torch").load_model(network := Custom().eval(), path)
        return network(torch.tensor(X).float()).sigmoid().detach()

    check("lightgbm", "m.txt", lambda path, X: lightgbm.Booster(model_file=path).predict(X))
    check("trained-booster", "t.txt", lambda path, X: lightgbm.Booster(model_file=path).predict(X))
    check("xgboost", "m.json", lambda path, X: xgboost.Booster(model_file=path).inplace_predict(X))
    check("pipeline", "m.skops", lambda path, X: skops.io.load(path, trusted=["numpy.dtype"]).predict_proba(X)[:, 1])
    check("own-module", "m.safetensors", module)
    assert json.loads((tmp_path / "t.txt.encoding.json").read_text())["columns"][-1]["categories"][0] == "clerk"


def test_what_has_no_such_form_is_refused_and_writes_nothing(tmp_path):
    own_code = repaired(make_pipeline(FunctionTransformer(np.tanh), LogisticRegression()), ARRAYS)
    for front, file in [(KINDS["catboost"][0](), "m.onnx"), (KINDS["black-box"][0](), "m.json"), (own_code, "m.onnx")]:
        with pytest.raises(ff.InputError, match=r"ONNX|as a LightGBM file"):
            front[-1].export(tmp_path / file)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("labels", [[0, 1], ["no", "yes"]])
def test_a_catboost_file_holds_the_points_threshold(labels, tmp_path):
    catboost, (training, validation, holdout) = optional("catboost"), ARRAYS
    model = catboost.CatBoostClassifier(20, verbose=0, allow_writing_files=False).fit(training.X, training.y)
    training, validation = (part._replace(y=np.array(labels)[part.y]) for part in (training, validation))
    point = ff.repair(model, **training.fit, validation=validation, threshold=0.3, pos_label=labels[1])[-1]
    point.export(tmp_path / "m.cbm")
    served = catboost.CatBoostClassifier().load_model(str(tmp_path / "m.cbm")).predict(holdout.X)
    assert list(np.array(labels)[served.astype(int)]) == list(point.predict(holdout.X))


def test_a_catboost_models_own_threshold_gives_way_to_the_points():
    catboost, (training, validation, holdout) = optional("catboost"), ARRAYS
    model = catboost.CatBoostClassifier(20, verbose=0, allow_writing_files=False).fit(training.X, training.y)
    model.set_probability_threshold(0.2)
    point = ff.repair(model, **training.fit, validation=validation, threshold=0.5)[-1]
    assert list(point.model.predict(holdout.X)) == list(point.predict_proba(holdout.X)[:, 1] > 0.5)


def test_a_formula_that_remembers_its_rows_has_no_file_of_coefficients(tmp_path):
    training, validation, _ = TABLES
    model = smf.logit("y ~ center(income) + proxy", training.X.assign(y=training.y)).fit(disp=0)
    with pytest.raises(ff.InputError, match=r"center\(\) remembers"):
        ff.repair(model, **training.fit, validation=validation)[-1].export(tmp_path / "m.json")
    assert not list(tmp_path.iterdir())


def test_verdicts_of_0_and_1_are_corrected_and_exported(tmp_path):
    def verdicts(X):
        return (X[:, 0] + X[:, 2] > 0) * 1

    training, validation, new = three()
    front = ff.repair(verdicts, **training.fit, validation=validation, constraints=PARITY)
    assert np.array_equal(original(front).predict(new.X), verdicts(new.X))
    point = front.select(max_gap=0.15)
    assert gap(point.predict(new.X), new) < 0.15 < gap(verdicts(new.X), new)
    assert np.mean(point.predict(new.X) == new.y) > np.mean(verdicts(new.X) == new.y) - 0.04
    for name in ("correction.txt", "correction.onnx"):
        point.export(tmp_path / name)
    front.save(tmp_path / "front")
    assert same_decisions(front, ff.load(tmp_path / "front", model=verdicts), new.X)
