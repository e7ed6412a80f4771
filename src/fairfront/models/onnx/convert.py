"""A point as one ONNX model: the table's encoding, the model, and the decision."""

import json
import logging
import warnings
from typing import Any

import numpy as np
import pandas as pd
from onnx import numpy_helper
from scipy import sparse

from fairfront.data.encoding import CATEGORY, DATE
from fairfront.errors import InputError
from fairfront.front.point import Point
from fairfront.models.boosters import Booster, Node
from fairfront.models.corrections import Corrected
from fairfront.models.estimators import PipelineReader, fitted_categories
from fairfront.models.linear import DenseEstimator
from fairfront.models.onnx.features import features
from fairfront.models.onnx.graph import DOUBLE, FLOAT, INT, ML, OPSETS, STRING, Graph
from fairfront.optional import is_instance, require

_AT_MOST, _BELOW, _AMONG = 0, 1, 6
_ACTIVATIONS = {"relu": "Relu", "tanh": "Tanh", "logistic": "Sigmoid", "identity": "Identity"}


def to_onnx(point: Point) -> Any:
    model, reader, labels = point.predictor.model, point.predictor.reader, point.audit.labels
    model = model.fold() if isinstance(model, Corrected) else model
    if not (
        isinstance(model, Booster | DenseEstimator) or is_instance(model, "fairfront.models.torch.network", "Network")
    ):
        raise InputError(f"ONNX export is for networks, linear models and boosters, and this is {model.describe()}.")
    graph = Graph()
    matrix = features(graph, reader, model)
    trial = _made_up_rows(reader) if isinstance(reader, PipelineReader) else None
    if isinstance(model, Booster):
        # To XGBoost, the cells that a sparse matrix leaves out are missing.
        absent = trial is not None and hasattr(model, "missing") and sparse.issparse(reader(trial))
        if not np.isnan(gap := np.float32(0 if absent else getattr(model, "missing", np.nan))):
            matrix = graph.op("Where", graph.op("Equal", matrix, gap), np.float32(np.nan), matrix)
        logits = _trees(graph, model, matrix)
    elif isinstance(model, DenseEstimator):
        logits = _dense(graph, model, matrix)
    else:
        logits = _network(graph, model, matrix, reader)
    decision = graph.op("Greater", graph.op("Reshape", logits, [-1]), np.float64(point.goal.cut(labels)))
    numbered = all(isinstance(label, int) for label in labels.classes)
    classes = np.array(labels.classes, np.int64) if numbered else np.array(list(map(str, labels.classes)), object)
    graph.output("label", graph.op("Gather", classes, graph.cast(decision, INT)), INT if numbered else STRING)
    probabilities = graph.op("Sigmoid", graph.op("Mul", logits, np.array([-1.0, 1.0])))
    graph.output("probabilities", graph.cast(probabilities, FLOAT), FLOAT, 2)
    result = graph.model(
        {"classes": json.dumps(labels.classes), "threshold": str(point.threshold), "positive": str(labels.positive)}
    )
    if trial is not None:
        _check(result, point, trial)
    return result


def _dense(graph: Graph, model: DenseEstimator, value: str) -> str:
    for place, (weight, bias) in enumerate(model.stack):
        if place:
            value = graph.op(_ACTIVATIONS[model.estimator.activation], graph.cast(value, FLOAT))
        value = graph.op(
            "Add", graph.op("MatMul", graph.cast(value, DOUBLE), weight.T.astype(float)), bias.astype(float)
        )
    return value


def _trees(graph: Graph, model: Booster, matrix: str) -> str:
    trees, start = model.trees()
    rows: list[list[Any]] = []
    leaves: list[float] = []
    members: list[float] = []

    def add(node: Node | float) -> tuple[int, int]:
        """The node's place among the splits or the leaves, and whether it is a leaf."""
        if not isinstance(node, Node):
            leaves.append(node)
            return len(leaves) - 1, 1
        place, mode = len(rows), _AMONG if node.categories is not None else _AT_MOST if node.inclusive else _BELOW
        rows.append([mode, node.threshold, node.feature, int(node.missing_left)])
        members.extend([] if node.categories is None else [*node.categories, np.nan])
        rows[place] += [*add(node.left), *add(node.right)]
        return place, 0

    start += sum(tree for tree in trees if not isinstance(tree, Node))
    splitting = [tree for tree in trees if isinstance(tree, Node)] or [Node(0, 0.0, True, None, True, 0.0, 0.0)]
    roots = [add(tree)[0] for tree in splitting]
    modes, splits, *columns = zip(*rows)
    names = ["featureids", "missing_value_tracks_true", "truenodeids", "trueleafs", "falsenodeids", "falseleafs"]
    tensors = {
        "nodes_modes": np.array(modes, np.uint8),
        "nodes_splits": np.array(splits, float),
        "leaf_weights": np.array(leaves, float),
    }
    if members:
        tensors["membership_values"] = np.array(members, float)
    attributes = {f"nodes_{name}": list(column) for name, column in zip(names, columns)}
    attributes |= {name: numpy_helper.from_array(values) for name, values in tensors.items()}
    total = graph.op(
        "TreeEnsemble",
        graph.cast(matrix, DOUBLE),
        domain=ML,
        n_targets=1,
        tree_roots=roots,
        leaf_targetids=[0] * len(leaves),
        **attributes,
    )
    return graph.op("Add", total, np.float64(start))


def _network(graph: Graph, network: Any, matrix: str, reader: Any) -> str:
    import torch

    require("onnxscript", "onnx")

    class Logits(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.module = network.native().cpu().float()

        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return network.calling.logits(self.module, x.long() if network.calling.whole_numbers else x)[:, None]

    example = torch.zeros(3, *reader.shape)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                Logits().eval(),
                (example,),
                input_names=["x"],
                dynamic_shapes=({0: "rows"},),
                opset_version=OPSETS[""],
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(f"torch cannot convert this module to ONNX: {error.__cause__ or error}") from error
    assert program is not None
    return graph.cast(graph.include(program.model_proto, {"x": matrix}), DOUBLE)


def _made_up_rows(reader: PipelineReader) -> Any:
    """Rows of numbers of all sizes, and of the words that the pipeline knows."""
    given: Any = reader.given
    random = np.random.default_rng(0)
    numbers = (random.random((200, *given.shape)) * 10.0 ** random.integers(0, 3, (200, *given.shape))).round()
    if given.names is None:
        return numbers
    if DATE in given.kinds:
        raise InputError("A Pipeline that reads dates has no ONNX form. Export it as .skops.")
    known = fitted_categories(reader.pipeline)
    table = pd.DataFrame(numbers, columns=given.names)
    for name, kind in zip(given.names, given.kinds):
        values = [value for value in known.get(name, []) if pd.notna(value)] or ([""] if kind == CATEGORY else [])
        if values:
            table[name] = random.choice(values, len(table))
    return table


def _check(model: Any, point: Point, rows: Any) -> None:
    """A pipeline's steps are converted by another library, so the result is tried before it is trusted."""
    session = require("onnxruntime", "onnx").InferenceSession(model.SerializeToString())
    columns = [rows] if isinstance(rows, np.ndarray) else [rows[[name]].to_numpy() for name in rows]
    feed = {
        i.name: c.astype(object if "string" in i.type else np.float32) for i, c in zip(session.get_inputs(), columns)
    }
    if np.mean(np.abs(session.run(None, feed)[1] - point.predict_proba(rows)) > 1e-3) > 0.1:
        raise InputError("The Pipeline's ONNX form does not give the same scores. Export it as .skops.")
