"""Runs exported files as their users would, by docs/storage.md alone, in a process that cannot import fairfront.

`python serving.py FOLDER` reads each `NAME.pickle` there, and writes its decisions to `NAME.served`.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit

INVERSE = {"identity": lambda score: score, "log": np.exp, "logit": expit}


def beside(path, name):
    record = Path(f"{path}.{name}.json")
    return json.loads(record.read_text()) if record.exists() else None


def encoded(X, encoding):
    if encoding is None:
        return X
    X = pd.DataFrame(X)
    features = []
    for column in encoding["columns"]:
        values = X[column["name"]]
        if column["kind"] == "category":
            features.append(values.astype(str).map({name: code for code, name in enumerate(column["categories"])}))
        elif column["kind"] != "unused":
            features.append(values)
    return np.column_stack(features).astype(np.float32)


def decided(rule, answers):
    """`answers` are probabilities or predicted numbers, with one column for each output."""
    if "cut" in rule:
        return np.take(rule["classes"], (answers[:, -1] > rule["cut"]) * 1)
    return np.take(rule["classes"], answers.argmax(axis=1)) if "classes" in rule else answers[:, 0]


def corrected(path, rule, X, own):
    import lightgbm

    correction = lightgbm.Booster(model_file=path).predict(encoded(X, beside(path, "encoding"))).reshape(own.shape)
    clip = rule["clip"]
    joins = {"logit": lambda: logit(own.clip(clip, 1 - clip)), "log": lambda: np.log(own.clip(clip))}
    score = joins.get(rule["link"], lambda: own)() + correction
    if rule["bounds"]:
        score = score.clip(np.minimum(own, rule["bounds"][0]), np.maximum(own, rule["bounds"][1]))
    return expit(score) if "cut" in rule else INVERSE[rule["link"]](score)


def through_onnx(path, X, own, offset):
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    given = {"model_output": own, "offset": None if offset is None else offset[:, None].astype(np.float32)}
    feed = {}
    for wanted in session.get_inputs():
        if wanted.name in given:
            feed[wanted.name] = given[wanted.name]
        else:
            cells = np.asarray(X) if wanted.name == "X" else X[[wanted.name]].to_numpy()
            feed[wanted.name] = (
                cells.astype(str).astype(object) if "string" in wanted.type else cells.astype(np.float32)
            )
    return session.run(None, feed)[0]


def native_answers(library, path, X, offset):
    if library == "lightgbm":
        import lightgbm

        return lightgbm.Booster(model_file=path).predict(X) * (1 if offset is None else np.exp(offset))
    if library == "xgboost":
        import xgboost

        return xgboost.Booster(model_file=path).predict(xgboost.DMatrix(X, enable_categorical=True, base_margin=offset))
    if library == "catboost":
        import catboost

        if "classes" in beside(path, "decision"):
            return catboost.CatBoostClassifier().load_model(path).predict_proba(X)
        return catboost.CatBoostRegressor().load_model(path).predict(X) * (1 if offset is None else np.exp(offset))
    if library == "statsmodels":
        model = json.loads(Path(path).read_text())
        terms = X.assign(const=1, Intercept=1)
        score = sum(terms[name].to_numpy() * value for name, value in model["coefficients"].items())
        return INVERSE[model["link"]](score + (0 if offset is None else offset))
    import safetensors.torch
    import torch

    heads = beside(path, "decision").get("heads", [0])
    module = torch.nn.Sequential(torch.nn.Linear(5, 8), torch.nn.ReLU(), torch.nn.Linear(8, len(heads)))
    safetensors.torch.load_model(module, path)
    return module(torch.tensor(X, dtype=torch.float32)).sigmoid()[:, heads].amax(dim=1).detach().numpy()


def serve(library, path, X, own, offset):
    if path.endswith(".onnx"):
        return through_onnx(path, X, own, offset)
    if path.endswith(".skops"):
        import skops.io

        served = skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path)).predict(X)
        return served if offset is None else served * np.exp(offset)
    rule = beside(path, "decision")
    if "join" in rule:
        answers = corrected(path, rule, X, own)
        return decided(rule, answers if offset is None else answers * np.exp(offset)[:, None])
    return decided(rule, np.reshape(native_answers(library, path, X, offset), (len(X), -1)))


def one_at_a_time(library, path, X, own, offset, rows=3):
    def row(values, place):
        return None if values is None else values[place : place + 1]

    return np.concatenate([serve(library, path, *(row(each, k) for each in (X, own, offset))) for k in range(rows)])


if __name__ == "__main__":
    sys.modules["fairfront"] = None
    for job in Path(sys.argv[1]).glob("*.pickle"):
        arguments = pickle.loads(job.read_bytes())
        try:
            result = serve(*arguments), one_at_a_time(*arguments)
        except Exception as error:
            result = repr(error)
        job.with_suffix(".served").write_bytes(pickle.dumps(result))
