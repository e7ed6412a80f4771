"""The part of an ONNX graph that turns a table's columns into a model's features."""

from typing import Any

import numpy as np

from fairfront.data.encoding import CLIP, AsGiven, TableEncoder
from fairfront.data.schema import CATEGORY, DATE, DURATION, UNUSED, Column
from fairfront.data.text import Embedder
from fairfront.errors import InputError
from fairfront.models.onnx.graph import FLOAT, STRING, Graph
from fairfront.models.pipelines import PipelineReader
from fairfront.optional import require


def features(graph: Graph, reader: Any, coded: dict[int, list[Any]], precise: bool) -> str:
    """A named table has one input a column, of shape (rows, 1). Anything else has one input, `X`.

    `coded` are the columns that a booster reads as codes. `precise` runs a pipeline's steps in float64.
    """
    if isinstance(reader, TableEncoder):
        return _encoded(graph, reader)
    if isinstance(reader, PipelineReader):
        return _through_pipeline(graph, reader, precise)
    if isinstance(reader, Embedder):
        return graph.input("X", FLOAT, *reader.shape)
    if not isinstance(reader, AsGiven) or not reader.shape:
        raise InputError(
            "A model that reads tokens or a Dataset has no ONNX form here. Use torch.onnx.export on point.model."
        )
    values = [graph.codes(name, coded[k]) if k in coded else name for k, name in enumerate(_inputs(graph, reader))]
    return graph.op("Concat", *values, axis=1) if reader.names else values[0]


def _inputs(graph: Graph, reader: AsGiven) -> dict[str, bool]:
    """Each input's name, and whether it is text."""
    if not (reader.schema and reader.schema.named):
        return {graph.input("X", FLOAT, *reader.shape): False}
    return {graph.input(str(c.name), STRING if c.is_text else FLOAT, 1): c.is_text for c in reader.schema.columns}


def _encoded(graph: Graph, encoder: TableEncoder) -> str:
    if encoder.schema.named:
        values = {
            c.name: graph.input(str(c.name), STRING if c.kind == CATEGORY else FLOAT, 1) for c in encoder.schema.used
        }
    elif encoder.categorical:
        raise InputError("An array with words in it has no ONNX form. Train on a table with named columns.")
    else:
        matrix = graph.input("X", FLOAT, len(encoder.schema.columns))
        values = {c.name: graph.op("Gather", matrix, [c.name], axis=1) for c in encoder.schema.used}
    blocks = []
    for column in encoder.schema.columns:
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


def _through_pipeline(graph: Graph, reader: PipelineReader, precise: bool) -> str:
    library, given, steps = require("skl2onnx", "onnx"), reader.given, reader.steps
    if not isinstance(given, AsGiven) or not given.shape:
        raise InputError("Only a Pipeline that reads a table or an array has an ONNX form. Export it as .skops.")
    if given.schema and any(column.kind in (DATE, DURATION) for column in given.schema.columns):
        raise InputError("A Pipeline that reads dates has no ONNX form. Export it as .skops.")
    types, inputs = library.common.data_types, _inputs(graph, given)
    number, shape = (
        types.DoubleTensorType if precise else types.FloatTensorType,
        [None, 1 if given.names else given.shape[0]],
    )
    declared = [(name, (types.StringTensorType if text else number)(shape)) for name, text in inputs.items()]
    values = [graph.double(name) if precise and not text else name for name, text in inputs.items()]
    if len(values) > 1 and not (steps and type(steps[0]).__name__ == "ColumnTransformer"):
        declared, values = [("X", type(declared[0][1])([None, len(values)]))], [graph.op("Concat", *values, axis=1)]
    if not steps:
        return values[0]
    try:
        pipeline = type(reader.pipeline)([(f"step{place}", step) for place, step in enumerate(steps)])
        opsets = {"": graph.OPSETS[""], "ai.onnx.ml": 3}
        converted = library.convert_sklearn(pipeline, initial_types=declared, target_opset=opsets)
    except (RuntimeError, NotImplementedError, ValueError, TypeError) as error:
        raise InputError(f"A step of the Pipeline has no ONNX form, so export it as .skops. {error}") from error
    return graph.include(converted, {inner.name: value for inner, value in zip(converted.graph.input, values)})
