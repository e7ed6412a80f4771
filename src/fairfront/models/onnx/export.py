"""A predictor as one ONNX model: the table's encoding, the model, and the decision."""

import json
from collections.abc import Callable

import numpy as np
import onnx
import pandas as pd
from scipy import sparse

from fairfront.core.links import Link
from fairfront.core.target import Binary, Classes, Number
from fairfront.core.types import Label
from fairfront.data.rows import Features
from fairfront.data.schema import CATEGORY, Column
from fairfront.data.text import Embedder
from fairfront.errors import InputError
from fairfront.models import precision
from fairfront.models.base import Reader
from fairfront.models.black_box import BlackBox
from fairfront.models.boosters import Booster
from fairfront.models.checks import disagreement
from fairfront.models.correction_export import own_answers
from fairfront.models.onnx.correction import corrected_scores, correction_reader
from fairfront.models.onnx.features import features
from fairfront.models.onnx.graph import FLOAT, INT, STRING, Graph, Markers
from fairfront.models.pipelines import PipelineReader, schema_of
from fairfront.models.predictor import Predictor, ScoredRows
from fairfront.optional import require

ROUNDED_SHARE = 0.002
"""Inputs are float32, so this share of rows may fall on the other side of a split."""
_INVERSE_LINKS = {Link.IDENTITY: "Identity", Link.LOG: "Exp", Link.LOGIT: "Sigmoid"}
_FATAL_ERRORS_ONLY = 4
"""A level of ONNX Runtime's log."""


def to_onnx(predictor: Predictor, markers: Markers) -> bytes:
    """The model, once ONNX Runtime has been seen to give the predictor's scores and decisions with it."""
    require("onnxruntime", "onnx")
    # skl2onnx has some steps in float32 only, and in float32 others move rows across a tree's splits.
    precisions = [True, False] if isinstance(predictor.reader, PipelineReader) else [False]
    trials: list[ScoredRows] = []
    for in_float64 in precisions:
        try:
            data = _model(predictor, in_float64, markers).SerializeToString()
            trials = trials or predictor.trials()
            results = _run(data, predictor, trials)
        except InputError:
            if not in_float64:
                raise
        except Exception as error:  # the runtime's errors share no narrower class
            fault: str | None = f"does not run ({error})"
        else:
            fault = _first_fault(predictor, trials, results)
            if fault is None:
                return data
    message = f"The model's ONNX form {fault}, so it is not written. Export it in its library's own format."
    if _is_blurred_by_float32(predictor, trials):
        message += (
            " ONNX predictions are float32, whose steps are too coarse for numbers this large and this close "
            f"together. {precision.CENTRING_ADVICE}"
        )
    raise InputError(message)


def _run(data: bytes, predictor: Predictor, trials: list[ScoredRows]) -> list[list[np.ndarray]]:
    """The model's outputs for each set of trial rows."""
    runtime = require("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.log_severity_level = _FATAL_ERRORS_ONLY
    session = runtime.InferenceSession(data, options, providers=["CPUExecutionProvider"])
    input_names = [given.name for given in session.get_inputs()]
    return [session.run(None, _feed(input_names, predictor, trial.X)) for trial in trials]


def _first_fault(predictor: Predictor, trials: list[ScoredRows], results: list[list[np.ndarray]]) -> str | None:
    for trial, outputs in zip(trials, results):
        # A classifier gives its labels and then its probabilities. A regressor's one output is both.
        answers = predictor.target.expected_from(outputs[-1].reshape(len(trial.scores), -1))
        if fault := disagreement(predictor, trial.scores, answers, outputs[0], ROUNDED_SHARE):
            return fault
    return None


def _is_blurred_by_float32(predictor: Predictor, trials: list[ScoredRows]) -> bool:
    if predictor.target.has_decisions or not trials:
        return False
    return not precision.float32_is_negligible(predictor.target.values(trials[0].scores))


def _model(predictor: Predictor, in_float64: bool, markers: Markers) -> onnx.ModelProto:
    graph = Graph()
    model = predictor.folded
    if isinstance(model, BlackBox):
        scores = corrected_scores(graph, model, predictor)
    else:
        coded = model.coded if isinstance(model, Booster) else None
        matrix = features(graph, predictor.reader, coded or {}, in_float64)
        scores = model.to_onnx(graph, matrix, predictor.reader)
    if predictor.takes_offset:
        scores = graph.op("Add", scores, graph.double(graph.input(graph.unused_name("offset"), FLOAT, 1)))
    add_outputs = _OUTPUTS[predictor.target.task]
    metadata = add_outputs(graph, scores, predictor)
    graph.read_as_gaps(markers)
    return graph.model(metadata)


def _add_number_outputs(graph: Graph, scores: str, predictor: Predictor) -> dict[str, str]:
    assert isinstance(predictor.target, Number)
    numbers = graph.op(_INVERSE_LINKS[predictor.target.link], scores)
    graph.output("prediction", graph.single(graph.op("Reshape", numbers, [-1])), FLOAT)
    return {}


def _add_binary_outputs(graph: Graph, scores: str, predictor: Predictor) -> dict[str, str]:
    binary = predictor.require_binary("A threshold")
    is_above = graph.op("Greater", graph.op("Reshape", scores, [-1]), np.float64(binary.decision.cut))
    probabilities = graph.op("Sigmoid", graph.op("Mul", scores, np.array([-1.0, 1.0])))
    metadata = _add_labels(graph, is_above, probabilities, binary.target.classes)
    return metadata | {"threshold": str(binary.threshold), "positive": str(binary.target.pos_label)}


def _add_class_outputs(graph: Graph, scores: str, predictor: Predictor) -> dict[str, str]:
    codes = graph.op("ArgMax", scores, axis=1, keepdims=0)
    probabilities = graph.op("Softmax", scores, axis=1)
    return _add_labels(graph, codes, probabilities, predictor.target.classes)


def _add_labels(graph: Graph, codes: str, probabilities: str, classes: list[Label]) -> dict[str, str]:
    if all(isinstance(label, int) for label in classes):
        kind = INT
        labels = np.array(classes, np.int64)
    else:
        kind = STRING
        labels = np.array([str(label) for label in classes], object)
    graph.output("label", graph.op("Gather", labels, graph.cast(codes, INT)), kind)
    graph.output("probabilities", graph.single(probabilities), FLOAT, len(classes))
    return {"classes": json.dumps(classes)}


_OUTPUTS: dict[str, Callable[[Graph, str, Predictor], dict[str, str]]] = {
    Binary.task: _add_binary_outputs,
    Classes.task: _add_class_outputs,
    Number.task: _add_number_outputs,
}
"""For each task, what turns the scores into the graph's outputs, and returns the model's metadata."""


def _feed(input_names: list[str], predictor: Predictor, X: Features) -> dict[str, np.ndarray]:
    """The rows as docs/storage.md tells users to pass them. The inputs that are no features come last."""
    last_inputs = []
    reader = predictor.reader
    if isinstance(model := predictor.folded, BlackBox):
        X = reader(X)
        reader = correction_reader(model)
        last_inputs.append(own_answers(predictor, X))
    if predictor.takes_offset:
        last_inputs.append(np.zeros((X.shape[0], 1), np.float32))
    return _features_fed(input_names, reader, X) | dict(zip(input_names[::-1], last_inputs[::-1]))


def _features_fed(input_names: list[str], reader: Reader, X: Features) -> dict[str, np.ndarray]:
    schema = schema_of(reader)
    if schema and schema.named:
        table = schema.table(X)
        return {name: _column_input(column, table[column.name]) for name, column in zip(input_names, schema.used)}
    if isinstance(reader, Embedder):
        X = reader(X)
    if sparse.issparse(X):
        X = sparse.csr_matrix(X).toarray()
    return {"X": np.asarray(X, np.float32)}


def _column_input(column: Column, values: pd.Series) -> np.ndarray:
    """Shape (rows, 1)."""
    if column.is_text:
        return np.array([["nan" if pd.isna(value) else str(value)] for value in column.restore(values)], object)
    numbers = values.astype(object) if column.kind == CATEGORY else column.numbers(values)
    return numbers.to_numpy(dtype=np.float32, na_value=np.nan)[:, None]
