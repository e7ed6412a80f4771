"""The part of an ONNX graph that adds a black box's correction to that model's own output."""

import numpy as np

from fairfront.core.links import Link
from fairfront.data.encoding import AsGiven
from fairfront.models.base import Reader
from fairfront.models.black_box import BlackBox
from fairfront.models.correction_export import correction_of, joining_link
from fairfront.models.onnx.features import features
from fairfront.models.onnx.graph import DOUBLE, Graph
from fairfront.models.predictor import Predictor

MODEL_OUTPUT = "model_output"
"""The name of the input that takes the user's own probabilities, margins or numbers."""


def correction_reader(model: BlackBox) -> Reader:
    """How the correction reads the black box's own features."""
    return model.encoder or AsGiven(None, (correction_of(model).ensembles[0].num_feature(),))


def corrected_scores(graph: Graph, model: BlackBox, predictor: Predictor) -> str:
    """Add the inputs and the trees, and return the name of the scores."""
    correction = correction_of(model)
    matrix = features(graph, correction_reader(model), {}, in_float64=False)
    own = _own_scores(graph, model, predictor)

    sums = []
    for values in correction.values.T:
        by_tree = iter(correction.by_tree(values))
        trees = []
        for ensemble in correction.ensembles:
            trees += model.nodes(ensemble, [next(by_tree) for _ in range(ensemble.num_trees())])
        sums.append(graph.trees(matrix, trees, start=0.0))
    scores = graph.op("Add", own, graph.op("Concat", *sums, axis=1))
    if model.bounds is None:
        return scores
    low, high = map(np.float64, model.bounds)
    return graph.op("Min", graph.op("Max", scores, graph.op("Min", own, low)), graph.op("Max", own, high))


def _own_scores(graph: Graph, model: BlackBox, predictor: Predictor) -> str:
    answers = graph.input(graph.unused_name(MODEL_OUTPUT), DOUBLE, predictor.target.outputs)
    link = joining_link(predictor)
    if link is Link.IDENTITY:
        return answers
    clip = model.clip if predictor.target.has_decisions else 0.0
    if link is Link.LOG:
        return graph.op("Log", graph.op("Max", answers, np.float64(clip)))
    clipped = graph.op("Clip", answers, np.float64(clip), np.float64(1 - clip))
    of_own = graph.op("Log", clipped)
    of_other = graph.op("Log", graph.op("Sub", np.float64(1), clipped))
    return graph.op("Sub", of_own, of_other)
