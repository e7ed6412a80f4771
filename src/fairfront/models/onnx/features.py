"""The part of an ONNX graph that turns a table's columns into a model's features."""

from typing import Any

import numpy as np
import pandas as pd

from fairfront.data.encoding import CATEGORY, CLIP, NUMBER, UNUSED, AsGiven, Column, TableEncoder
from fairfront.data.text import Embedder
from fairfront.errors import InputError
from fairfront.models.boosters import Booster
from fairfront.models.estimators import PipelineReader
from fairfront.models.onnx.graph import FLOAT, OPSETS, STRING, Graph
from fairfront.optional import require


def features(graph: Graph, reader: Any, model: Any) -> str:
    """A named table has one input a column, of shape (rows, 1). Anything else has one input, `X`."""
    if isinstance(reader, TableEncoder):
        return _encoded(graph, reader)
    if isinstance(reader, PipelineReader):
        return _through_pipeline(graph, reader)
    if isinstance(reader, Embedder):
        return graph.input("X", FLOAT, *reader.shape)
    if not isinstance(reader, AsGiven) or not reader.shape:
        raise InputError(
            "A model that reads tokens or a Dataset has no ONNX form here. Use torch.onnx.export on point.model."
        )
    columns = _inputs(graph, reader)
    if reader.names is None:
        return columns[0]
    coded = model.categories(_empty_table(reader)) if isinstance(model, Booster) else {}
    values = [graph.codes(column, coded[place]) if place in coded else column for place, column in enumerate(columns)]
    return graph.op("Concat", *values, axis=1)


def _empty_table(reader: AsGiven) -> pd.DataFrame:
    return pd.DataFrame(
        {
            name: pd.Series(dtype=object if kind == CATEGORY else float)
            for name, kind in zip(reader.names or [], reader.kinds or [])
        }
    )


def _inputs(graph: Graph, reader: AsGiven) -> list[str]:
    if reader.names is None or reader.kinds is None:
        return [graph.input("X", FLOAT, *reader.shape)]
    return [
        graph.input(str(name), STRING if kind == CATEGORY else FLOAT, 1)
        for name, kind in zip(reader.names, reader.kinds)
    ]


def _encoded(graph: Graph, encoder: TableEncoder) -> str:
    if encoder.named:
        values = {c.name: graph.input(str(c.name), STRING if c.kind == CATEGORY else FLOAT, 1) for c in encoder.used}
    elif encoder.categorical:
        raise InputError("An array with words in it has no ONNX form. Train on a table with named columns.")
    else:
        matrix = graph.input("X", FLOAT, len(encoder.columns))
        values = {c.name: graph.op("Gather", matrix, [c.name], axis=1) for c in encoder.used}
    blocks = []
    for column in encoder.columns:
        if column.kind != UNUSED:
            blocks += _blocks(graph, column, values[column.name], encoder.layout)
        elif encoder.layout == "raw":
            blocks.append(graph.op("ConstantOfShape", graph.op("Shape", next(iter(values.values())))))
    return graph.op("Concat", *blocks, axis=1)


def _blocks(graph: Graph, column: Column, value: str, layout: str) -> list[str]:
    """`TableEncoder`'s blocks for one column."""
    single = np.float32
    if column.kind == CATEGORY:
        codes = graph.codes(value, column.categories)
        if layout == "trees":
            return [codes]
        return [graph.cast(graph.op("Equal", codes, np.arange(len(column.categories), dtype=single)), FLOAT)]
    missing = graph.op("Or", graph.op("IsNaN", value), graph.op("IsInf", value))
    filled = graph.op("Where", missing, single(np.nan if layout == "trees" else column.mean), value)
    if layout != "dense":
        return [filled]
    scaled = graph.op("Div", graph.op("Sub", filled, single(column.mean)), single(column.scale))
    return [graph.op("Clip", scaled, single(-CLIP), single(CLIP)), *[graph.cast(missing, FLOAT)] * column.gaps]


def _through_pipeline(graph: Graph, reader: PipelineReader) -> str:
    library = require("skl2onnx", "onnx")
    given = reader.given
    if not isinstance(given, AsGiven) or not given.shape:
        raise InputError("Only a Pipeline that reads a table or an array has an ONNX form. Export it as .skops.")
    types = library.common.data_types
    names = _inputs(graph, given)
    shape = [None, 1 if given.names else given.shape[0]]
    declared = [
        (name, types.StringTensorType(shape) if kind == CATEGORY else types.FloatTensorType(shape))
        for name, kind in zip(names, given.kinds or [NUMBER])
    ]
    steps = reader.steps
    if not steps:
        return names[0] if len(names) == 1 else graph.op("Concat", *names, axis=1)
    by_name = type(steps[0]).__name__ == "ColumnTransformer"
    if not by_name and len(names) > 1:
        declared = [("X", type(declared[0][1])([None, len(names)]))]
        names = [graph.op("Concat", *names, axis=1)]
    try:
        pipeline = type(reader.pipeline)([(f"step{place}", step) for place, step in enumerate(steps)])
        converted = library.convert_sklearn(
            pipeline, initial_types=declared, target_opset={"": OPSETS[""], "ai.onnx.ml": 3}
        )
    except (RuntimeError, NotImplementedError, ValueError, TypeError) as error:
        raise InputError(f"A step of the Pipeline has no ONNX form, so export it as .skops. {error}") from error
    return graph.cast(
        graph.include(converted, {inner.name: name for inner, name in zip(converted.graph.input, names)}), FLOAT
    )
