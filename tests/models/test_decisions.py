"""One decision, from the user's model to the deployed file."""

import json
import pickle
import subprocess
import sys

import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from catboost import CatBoostClassifier
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import fairfront as ff
from fairfront.core.decision import Threshold
from fairfront.models.lightgbm import LightGBM
from tests.models.test_export import run as run_onnx
from tests.optional import torch
from tests.support import PARITY, fitted, mlp, original, three

TRAINING, VALIDATION, TEST = (part._replace(X=part.X.round(1)) for part in three(rows=600))
SPELLINGS = [(0, 1), (False, True), (2, 1), (-1, 1), ("no", "yes"), ("good", "bad"), ("approved", "Rejected")]


def light(**params):
    return lightgbm.LGBMClassifier(n_estimators=5, num_leaves=4, learning_rate=0.5, verbose=-1, **params)


def extreme(**params):
    return xgboost.XGBClassifier(n_estimators=5, max_depth=2, **params)


def forest():
    """Its ten votes tie with every threshold."""
    return RandomForestClassifier(10, max_features=1, random_state=0)


class PriorCorrected(LogisticRegression):
    def decision_function(self, X):
        return super().decision_function(X) - 1


class WithPolicy(LogisticRegression):
    def predict(self, X):
        return np.where(np.asarray(X)[:, 4] > 2.2, self.classes_[0], super().predict(X))


class OwnCut(LogisticRegression):
    def predict(self, X):
        return self.classes_[(self.predict_proba(X)[:, 1] >= 0.37) * 1]


def catboost_at(model):
    model.set_probability_threshold(0.3)
    return model


# Each is fitted on the labels, and its own file's suffix follows.
LABELLED = {
    "linear": (LogisticRegression, ".skops"),
    "mlp": (lambda: MLPClassifier((3,), learning_rate_init=0.1, max_iter=30, tol=0.1, random_state=0), ".skops"),
    "lightgbm": (light, ".txt"),
    "pipeline": (lambda: make_pipeline(StandardScaler(), light()), ".skops"),
    "fixed": (lambda: FixedThresholdClassifier(LogisticRegression(), threshold=0.3), ".skops"),
    "fixed on the score": (
        lambda: FixedThresholdClassifier(LogisticRegression(), threshold=-0.4, response_method="decision_function"),
        ".skops",
    ),
    "tuned": (lambda: TunedThresholdClassifierCV(light(), cv=2, thresholds=9), ".txt"),
    "forest": (forest, None),
    "fixed forest": (lambda: FixedThresholdClassifier(forest(), threshold=0.3), None),
    "subclass": (PriorCorrected, None),
    "policy": (WithPolicy, None),
    "own cut": (OwnCut, None),
}
# These know only 0 and 1: how each is fitted, its probability of 1, and its suffix.
CODED = {
    "xgboost": (lambda X, y: extreme().fit(X, y), lambda m, X: m.predict_proba(X)[:, 1], ".json"),
    "booster": (lambda X, y: light().fit(X, y).booster_, lambda m, X: m.predict(X), ".txt"),
    "module": (
        lambda X, y: fitted(mlp(), TRAINING, 30),
        lambda m, X: m(torch.tensor(X).float())[:, 0].sigmoid().detach().numpy(),
        ".pt",
    ),
    "function": (lambda X, y: lambda rows: (1 / (1 + np.exp(-2 * rows[:, 0]))).round(1), lambda m, X: m(X), None),
}


def repair(model, labels=(0, 1), parts=(TRAINING, VALIDATION), **options):
    training, validation = (part._replace(y=np.take(labels, part.y)) for part in parts[:2])
    return ff.repair(model, **training.fit, validation=validation, constraints=PARITY, points=3, **options)


def deployed(path, model, X):
    """The decisions of an exported file, by its library and the rule beside it."""
    if path.suffix == ".skops":
        return skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path)).predict(X)
    if path.suffix == ".pt":
        (module := mlp()).load_state_dict(torch.load(path))
        probabilities = CODED["module"][1](module, X)
    else:
        booster = lightgbm.Booster(model_file=path) if path.suffix == ".txt" else xgboost.Booster(model_file=path)
        probabilities = booster.predict(X) if path.suffix == ".txt" else booster.inplace_predict(X)
    rule = json.loads(path.with_name(f"{path.name}.decision.json").read_text())
    return np.take(rule["classes"], (probabilities > rule["cut"]) * 1)


@pytest.mark.parametrize("kind", [*LABELLED, *CODED])
@settings(max_examples=3)
@given(random=st.randoms(use_true_random=False))
def test_the_model_the_point_and_every_copy_of_it_decide_alike(kind, random, tmp_path_factory):
    labels, X, folder = random.choice(SPELLINGS), TEST.X, tmp_path_factory.mktemp("front")
    positive, threshold = random.choice([1, 0]), random.choice([None, 0.3, 0.5, "a score"])
    if kind in LABELLED:
        make, suffix = LABELLED[kind]
        model = make().fit(TRAINING.X, np.take(labels, TRAINING.y))
        own, chance = model.predict(X), model.predict_proba(X)[:, list(model.classes_).index(labels[positive])]
    else:
        make, score, suffix = CODED[kind]
        model = make(*TRAINING[:2])
        own, chance = np.take(labels, (score(model, X) > 0.5) * 1), score(model, X) if positive else 1 - score(model, X)
    if threshold == "a score":  # so that rows tie with it
        threshold = float(np.sort(chance)[300]) if kind != "module" and 0 < np.sort(chance)[300] < 1 else 0.4
    front = repair(model, labels, pos_label=labels[positive], threshold=threshold)
    if threshold is not None:
        own = np.where(chance > threshold + 1e-9, labels[positive], labels[1 - positive])
    assert list(original(front).predict(X)) == list(own)

    front.save(folder / "front")
    for point, loaded in zip(front[::2], ff.load(folder / "front", model)[::2]):
        copies = [loaded.predict(X)]
        if hasattr(point.model, "classes_"):
            copies += [point.model.predict(X), loaded.model.predict(X)]
        if suffix:
            loaded.export(path := folder / f"model{suffix}")
            copies.append(deployed(path, model, X))
        if suffix not in (None, ".pt"):
            point.export(folder / "model.onnx")
            # Its inputs are float32, which moves a dense model's score off an exact tie.
            tied = kind in ("linear", "mlp") and np.abs(point.predict_proba(X)[:, 0] - 0.5).round(6) == round(
                abs(point.threshold - 0.5), 6
            )
            copies.append(np.where(tied, point.predict(X).astype(object), run_onnx(folder / "model.onnx", X)[0]))
        assert all(list(copy) == list(point.predict(X)) for copy in copies)


def test_a_model_in_scikit_learns_wrappers_runs_without_fairfront(tmp_path):
    point = repair(extreme().fit(*TRAINING[:2]), ("good", "bad"), pos_label="bad", threshold=0.3)[-1]
    (tmp_path / "model").write_bytes(pickle.dumps((point.model, TEST.X)))
    code = "import pickle, sys; sys.modules['fairfront'] = None; m, X = pickle.load(open('model', 'rb'))"
    code += "; print(*m.predict(X))"
    printed = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert printed.stdout.split() == list(point.predict(TEST.X))


@pytest.mark.parametrize("pos_label", [None, "good", "bad"])
@pytest.mark.parametrize("labels", [("good", "bad"), ("bad", "good")])
def test_which_label_a_model_of_codes_scores_is_read_from_its_rows(labels, pos_label):
    model = extreme().fit(*TRAINING[:2])
    point = original(repair(model, labels, pos_label=pos_label))
    assert list(point.predict(TEST.X)) == list(np.take(labels, model.predict(TEST.X)))


def test_a_model_of_codes_that_shows_nothing_needs_its_label_named():
    with pytest.raises(ff.InputError, match="pos_label"):
        repair(lambda X: 1 / (1 + np.exp(-X[:, 4])), ("good", "bad"))


@pytest.mark.parametrize("model", [FixedThresholdClassifier(LogisticRegression(), threshold=0.3), OwnCut(), None])
def test_train_honours_a_models_rule_and_the_labels_spelling(model):
    y = np.take(["approved", "Rejected"], TRAINING.y)
    front = ff.train(
        TRAINING.X,
        y,
        sensitive_features=TRAINING.s,
        model=model,
        validation=VALIDATION._replace(y=np.take(["approved", "Rejected"], VALIDATION.y)),
    )
    if model is not None:
        assert list(original(front).predict(TEST.X)) == list(model.fit(TRAINING.X, y).predict(TEST.X))
    assert list(front[-1].model.predict(front[-1].encode(TEST.X))) == list(front[-1].predict(TEST.X))


def tables(**columns):
    return [
        part._replace(
            X=pd.DataFrame(part.X[:, :3], columns=["annual income", "b", "c"]).assign(
                **{name: make(np.digitize(part.X[:, 3], [-1, 0, 1])) for name, make in columns.items()}
            )
        )
        for part in (TRAINING, VALIDATION, TEST)
    ]


CATEGORIES = {
    "accents": lambda codes: pd.Categorical(np.take(["Berlin", "Köln", "München", "上海"], codes)),
    "numbers": lambda codes: pd.Categorical(codes * 10 + 10),
    "ordered": lambda codes: pd.Categorical(codes + 1, [4, 3, 2, 1], ordered=True),
}


@pytest.mark.parametrize("make", [light, lambda: extreme(enable_categorical=True)])
@pytest.mark.parametrize("kind", CATEGORIES)
def test_categories_mean_the_same_to_the_model_in_records_and_in_onnx(make, kind, tmp_path):
    parts = tables(k=CATEGORIES[kind])
    model, X = make().fit(*parts[0][:2]), parts[2].X
    front = repair(model, parts=parts)
    assert np.array_equal(original(front).predict(X), model.predict(X)) and type(front[-1].model) is type(model)
    front[-1].export(tmp_path / "m.onnx")
    for decided in (
        front[-1].model.predict(X),
        front[-1].predict(X.to_dict("records")),
        run_onnx(tmp_path / "m.onnx", X)[0],
    ):
        assert np.array_equal(decided, front[-1].predict(X))


def passing_through(last):
    return make_pipeline(make_column_transformer((StandardScaler(), ["b"]), remainder="passthrough"), last)


ORDINARY = {
    "calibrated": lambda X, y: CalibratedClassifierCV(light(), cv=2).fit(X, y),
    "objects, linear": lambda X, y: passing_through(LogisticRegression()).fit(X, y),
    "objects, trees": lambda X, y: passing_through(extreme()).fit(X, y),
    "polars": lambda X, y: make_pipeline(StandardScaler(), light()).set_output(transform="polars").fit(X, y),
    "two softmax outputs": lambda X, y: light(objective="multiclass", num_class=2).fit(X, y),
    "raw logits": lambda X, y: extreme(objective="binary:logitraw").fit(X, y),
    "stopped linear booster": lambda X, y: xgboost.XGBClassifier(booster="gblinear", early_stopping_rounds=2).fit(
        X, y, eval_set=[(X, y)], verbose=False
    ),
    "sparse weights": lambda X, y: LogisticRegression().fit(X, y).sparsify(),
    "no probabilities": lambda X, y: LinearSVC().fit(X, y),
    "catboost's threshold": lambda X, y: catboost_at(
        CatBoostClassifier(5, verbose=False, allow_writing_files=False).fit(X, y)
    ),
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_an_ordinary_model_gets_a_front(kind):
    parts = tables(flag=lambda codes: codes > 1)
    model, X = ORDINARY[kind](*parts[0][:2]), parts[2].X
    front = repair(model, parts=parts)
    assert np.array_equal(original(front).predict(X), model.predict(X))
    assert np.array_equal(front[-1].model.predict(X), front[-1].predict(X))
    assert front[-1].validation_gap < original(front).validation_gap / 2


def test_a_function_of_images_gets_a_front():
    parts = [part._replace(X=part.X[:, :, None].repeat(3, axis=2)) for part in (TRAINING, VALIDATION)]
    front = repair(lambda images: 1 / (1 + np.exp(-2 * images[:, 0].mean(axis=1))), parts=parts)
    assert front[-1].validation_gap < front[0].validation_gap / 2


def test_onnx_is_exact_behind_a_scaler_and_on_sparse_rows_or_else_refused(tmp_path):
    whole = [part._replace(X=part.X.round() * 10 + 650) for part in (TRAINING, VALIDATION, TEST)]
    thin = [part._replace(X=sparse.csr_matrix(part.X.clip(min=0))) for part in (TRAINING, VALIDATION, TEST)]
    for model, parts in ((make_pipeline(StandardScaler(), extreme()), whole), (extreme(), thin)):
        point, X = repair(model.fit(*parts[0][:2]), parts=parts)[-1], parts[2].X
        point.export(tmp_path / "m.onnx")
        assert np.array_equal(run_onnx(tmp_path / "m.onnx", X.toarray() if parts is thin else X)[0], point.predict(X))
    gaps = [part._replace(X=np.where(part.X > 1.5, np.nan, part.X)) for part in (TRAINING, VALIDATION)]
    point = repair(make_pipeline(SimpleImputer(add_indicator=True), light()).fit(*gaps[0][:2]), parts=gaps)[-1]
    with pytest.raises(ff.InputError, match="ONNX form"):
        point.export(tmp_path / "gaps.onnx")
    assert not (tmp_path / "gaps.onnx").exists()


def test_a_file_or_a_save_that_reads_back_otherwise_is_not_kept(tmp_path, monkeypatch):
    front, other = repair(light().fit(*TRAINING[:2])), light().fit(*TEST[:2]).booster_
    monkeypatch.setattr(LightGBM, "write", lambda self, path: other.save_model(path))
    monkeypatch.setattr(LightGBM, "from_record", classmethod(lambda cls, *_: cls(other)))
    for write in (lambda: front[-1].export(tmp_path / "m.txt"), lambda: front.save(tmp_path / "front")):
        with pytest.raises(ff.InputError, match="other scores"):
            write()
    assert not list(tmp_path.iterdir())


def test_a_pipeline_that_was_fitted_again_is_not_taken_for_the_saved_one(tmp_path):
    class Own(StandardScaler):
        pass

    model = make_pipeline(Own(), LogisticRegression()).fit(*TRAINING[:2])
    repair(model).save(tmp_path)
    with pytest.raises(ff.InputError, match="is not the one"):
        ff.load(tmp_path, model.fit(TEST.X * 2, TEST.y))


def test_the_rows_kept_for_checks_are_in_no_pickle():
    front = repair(LogisticRegression().fit(*TRAINING[:2]))
    row = front[0].predictor.real_rows.X[3].tobytes()
    assert row not in pickle.dumps(front)


@pytest.mark.parametrize(
    ("call", "options"),
    [
        ("repair", {"step_size": 2}),
        ("repair", {"solver": "cg"}),
        ("repair", {"weight_decay": 0.1}),
        ("influence", {"damping": 0.1}),
        ("train", {"epochs": 3}),
        ("train", {"encoder": "other"}),
        ("train", {"fairness_scale": 1}),
        ("train", {"pruning": 0.2, "method": "linear"}),
        ("train", {"averaging": True, "method": "fair-ij"}),
    ],
)
def test_an_option_that_would_have_no_effect_is_refused(call, options):
    model = {} if call == "train" else {"model": light().fit(*TRAINING[:2])}
    with pytest.raises(ff.InputError, match=f"does not use {next(iter(options))}="):
        getattr(ff, call)(**model, **TRAINING.fit, validation=VALIDATION, **options)


def test_a_volume_is_not_cut_inside_a_heap_of_scores_that_differ_by_rounding():
    random = np.random.default_rng(0)
    heap = 0.300005 + random.normal(0, 2e-7, 400)
    scores = np.concatenate([random.uniform(-1, 0.2, 400), heap, random.uniform(0.4, 1, 400)])
    cut = Threshold().at_volume(scores[:, None], np.ones(1200), 1, 0.5).cut
    assert np.abs(heap - cut).min() > 1e-6
