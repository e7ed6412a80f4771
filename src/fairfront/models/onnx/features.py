"""The part of an ONNX graph that turns a table's columns into a model's features."""

import copy
from typing import NamedTuple

import numpy as np

from fairfront.core.types import ColumnName, UserModel
from fairfront.data.encoding import CLIP, AsGiven, TableEncoder
from fairfront.data.schema import CATEGORY, DATE, DURATION, UNUSED, Column
from fairfront.data.text import Embedder
from fairfront.errors import InputError
from fairfront.models.base import Reader
from fairfront.models.boosters import CodedColumns
from fairfront.models.onnx.graph import FLOAT, ML, STRING, Graph
from fairfront.models.pipelines import PipelineReader
from fairfront.models.scikit import chosen_columns
from fairfront.optional import require

_SKL2ONNX_ML_OPSET = 3
"""The version of the ML operators that a pipeline's steps are converted to."""


class _Input(NamedTuple):
    name: str
    is_text: bool


def features(graph: Graph, reader: Reader, coded: CodedColumns, in_float64: bool) -> str:
    """Add the graph's inputs, and return the name of the model's features.

    A named table has one input a column, of shape (rows, 1). Anything else has one input, `X`.
    `coded` are the columns that a booster reads as codes. `in_float64` is the precision of a pipeline's steps.
    """
    if isinstance(reader, TableEncoder):
        return _encoded(graph, reader)
    if isinstance(reader, PipelineReader):
        return _through_pipeline(graph, reader, in_float64)
    if isinstance(reader, Embedder):
        return graph.input("X", FLOAT, *reader.shape)
    if not isinstance(reader, AsGiven) or not reader.shape:
        raise InputError(
            "A model that reads tokens or a Dataset has no ONNX form here. Use torch.onnx.export on point.model."
        )
    values = [
        graph.codes(given.name, coded[place]) if place in coded else given.name
        for place, given in enumerate(_add_inputs(graph, reader))
    ]
    return graph.op("Concat", *values, axis=1) if reader.names else values[0]


def _add_inputs(graph: Graph, reader: AsGiven) -> list[_Input]:
    if not (reader.schema and reader.schema.named):
        return [_Input(graph.input("X", FLOAT, *reader.shape), is_text=False)]
    inputs = []
    for column in reader.schema.columns:
        name = graph.input(str(column.name), STRING if column.is_text else FLOAT, 1)
        inputs.append(_Input(name, column.is_text))
    return inputs


def _encoded(graph: Graph, encoder: TableEncoder) -> str:
    """What a `TableEncoder` does."""
    schema = encoder.schema
    values: dict[ColumnName, str] = {}
    if schema.named:
        for column in schema.used:
            values[column.name] = graph.input(str(column.name), STRING if column.kind == CATEGORY else FLOAT, 1)
    elif encoder.categorical:
        raise InputError("An array with words in it has no ONNX form. Train on a table with named columns.")
    else:
        matrix = graph.input("X", FLOAT, len(schema.columns))
        for column in schema.used:
            values[column.name] = graph.op("Gather", matrix, np.array([column.name]), axis=1)

    blocks = []
    for column in schema.columns:
        if column.kind != UNUSED:
            blocks += _blocks(graph, column, values[column.name], encoder.layout)
        elif encoder.layout == "raw":
            any_column = next(iter(values.values()))
            blocks.append(graph.op("ConstantOfShape", graph.op("Shape", any_column)))  # zeros
    return graph.op("Concat", *blocks, axis=1)


def _blocks(graph: Graph, column: Column, value: str, layout: str) -> list[str]:
    """`TableEncoder`'s blocks for one column."""
    if column.kind == CATEGORY:
        codes = graph.codes(value, column.categories)
        if layout == "trees":
            return [codes]
        one_hot = graph.op("Equal", codes, np.arange(len(column.categories), dtype=np.float32))
        return [graph.single(one_hot)]

    is_missing = graph.op("Or", graph.op("IsNaN", value), graph.op("IsInf", value))
    filler = np.nan if layout == "trees" else column.mean
    filled = graph.op("Where", is_missing, np.float32(filler), value)
    if layout != "dense":
        return [filled]
    centred = graph.op("Sub", filled, np.float32(column.mean))
    scaled = graph.op("Div", centred, np.float32(column.scale))
    clipped = graph.op("Clip", scaled, np.float32(-CLIP), np.float32(CLIP))
    return [clipped, graph.single(is_missing)] if column.gaps else [clipped]


def _picking_by_name(transformer: UserModel, read: list[ColumnName]) -> UserModel:
    """A copy of a `ColumnTransformer` whose branches name their columns, since dropped ones have no input."""
    names = list(getattr(transformer, "feature_names_in_", read))
    named = copy.copy(transformer)
    named.transformers_ = [
        (label, step, chosen_columns(names, chosen))
        for label, step, chosen in transformer.transformers_
        if step != "drop"
    ]
    return named


def _through_pipeline(graph: Graph, reader: PipelineReader, in_float64: bool) -> str:
    skl2onnx = require("skl2onnx", "onnx")
    given = reader.given
    if not isinstance(given, AsGiven) or not given.shape:
        raise InputError("Only a Pipeline that reads a table or an array has an ONNX form. Export it as .skops.")
    if given.schema and any(column.kind in (DATE, DURATION) for column in given.schema.columns):
        raise InputError("A Pipeline that reads dates has no ONNX form. Export it as .skops.")

    types = skl2onnx.common.data_types
    number_type = types.DoubleTensorType if in_float64 else types.FloatTensorType
    input_width = 1 if given.names else given.shape[0]
    declared = []
    values = []
    for name, is_text in _add_inputs(graph, given):
        tensor_type = types.StringTensorType if is_text else number_type
        declared.append((name, tensor_type([None, input_width])))
        values.append(graph.double(name) if in_float64 and not is_text else name)

    steps = reader.steps
    if given.names and steps and hasattr(steps[0], "transformers_"):
        steps = [_picking_by_name(steps[0], given.names), *steps[1:]]
    picks_columns = bool(steps) and type(steps[0]).__name__ == "ColumnTransformer"
    if len(values) > 1 and not picks_columns:  # any other step reads one matrix
        _, first_type = declared[0]
        declared = [("X", type(first_type)([None, len(values)]))]
        values = [graph.op("Concat", *values, axis=1)]
    if not steps:
        return values[0]
    try:
        pipeline = type(reader.pipeline)([(f"step{place}", step) for place, step in enumerate(steps)])
        opsets = {"": graph.OPSETS[""], ML: _SKL2ONNX_ML_OPSET}
        converted = skl2onnx.convert_sklearn(pipeline, initial_types=declared, target_opset=opsets)
    except (RuntimeError, NotImplementedError, ValueError, TypeError) as error:
        raise InputError(f"A step of the Pipeline has no ONNX form, so export it as .skops. {error}") from error
    return graph.include(converted, {inner.name: value for inner, value in zip(converted.graph.input, values)})
