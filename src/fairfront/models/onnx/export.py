"""A predictor as one ONNX model: the table's encoding, the model, and the decision."""

import json
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront.core.target import Binary, Number
from fairfront.data.schema import CATEGORY
from fairfront.data.text import Embedder
from fairfront.errors import InputError
from fairfront.models.checks import disagreement
from fairfront.models.onnx.features import features
from fairfront.models.onnx.graph import FLOAT, INT, STRING, Graph
from fairfront.models.pipelines import PipelineReader
from fairfront.models.predictor import Predictor
from fairfront.optional import require

ROUNDED_SHARE = 0.002
"""Inputs are float32, so one row in this many may fall on the other side of a split."""


def to_onnx(predictor: Predictor) -> bytes:
    """The model, once ONNX Runtime has been seen to give the predictor's scores and decisions with it."""
    runtime, trials = require("onnxruntime", "onnx"), None
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    # skl2onnx has some steps in float32 only, and in float32 others move rows across a tree's splits.
    for precise in (True, False) if isinstance(predictor.reader, PipelineReader) else (False,):
        try:
            data = _graph(predictor, precise).SerializeToString()
            trials = trials or predictor.trials()
            session = runtime.InferenceSession(data, options, providers=["CPUExecutionProvider"])
            results = [(session.run(None, _feed(session, predictor, X)), scores) for X, scores in trials]
        except InputError:
            if not precise:
                raise
        except Exception as error:  # the runtime's errors share no narrower class
            fault: str | None = f"does not run ({error})"
        else:
            first = int(isinstance(predictor.target, Binary))  # of the probabilities, or the predicted number
            faults = (
                disagreement(predictor, z, found[-1].reshape(len(z), -1)[:, first:], found[0], ROUNDED_SHARE)
                for found, z in results
            )
            if (fault := next(filter(None, faults), None)) is None:
                return data
    raise InputError(f"The model's ONNX form {fault}, so it is not written. Export it in its library's own format.")


def _graph(predictor: Predictor, precise: bool) -> Any:
    graph, model, target = Graph(), predictor.folded, predictor.target
    matrix = features(graph, predictor.reader, getattr(model, "coded", None) or {}, precise)
    scores = model.to_onnx(graph, matrix, predictor.reader)
    if isinstance(target, Number):
        numbers = graph.op("Exp", scores) if target.log_link else scores
        graph.output("prediction", graph.single(graph.op("Reshape", numbers, [-1])), FLOAT)
        return graph.model({})
    details = {"classes": json.dumps(target.classes)}
    if isinstance(target, Binary):
        decision = graph.op("Greater", graph.op("Reshape", scores, [-1]), np.float64(predictor.decision.cut))
        probabilities = graph.op("Sigmoid", graph.op("Mul", scores, np.array([-1.0, 1.0])))
        details |= {"threshold": str(predictor.threshold), "positive": str(target.pos_label)}
    else:
        decision, probabilities = graph.op("ArgMax", scores, axis=1, keepdims=0), graph.op("Softmax", scores, axis=1)
    numbered = all(isinstance(label, int) for label in target.classes)
    classes = np.array(target.classes, np.int64) if numbered else np.array(list(map(str, target.classes)), object)
    graph.output("label", graph.op("Gather", classes, graph.cast(decision, INT)), INT if numbered else STRING)
    graph.output("probabilities", graph.single(probabilities), FLOAT, len(classes))
    return graph.model(details)


def _feed(session: Any, predictor: Predictor, X: Any) -> dict[str, np.ndarray]:
    """The rows as docs/storage.md tells users to pass them."""
    schema = predictor.schema
    if not (schema and schema.named):
        X = predictor.reader(X) if isinstance(predictor.reader, Embedder) else X
        return {"X": np.asarray(X.toarray() if sparse.issparse(X) else X, np.float32)}
    table, feed = schema.table(X), {}
    for given, column in zip(session.get_inputs(), schema.used):
        values = table[column.name]
        if column.is_text:
            feed[given.name] = np.array([["nan" if pd.isna(v) else str(v)] for v in column.restore(values)], object)
        else:
            numbers = values.astype(object) if column.kind == CATEGORY else column.numbers(values)
            feed[given.name] = numbers.to_numpy(dtype=np.float32, na_value=np.nan)[:, None]
    return feed
