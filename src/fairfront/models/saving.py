"""Predictors as plain records, and back. docs/format.md describes the records."""

import json
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from fairfront.core.columns import plain
from fairfront.core.decision import Argmax, Identity, Threshold
from fairfront.core.target import Binary, Classes, Number
from fairfront.data.encoding import AsGiven, TableEncoder
from fairfront.data.schema import CATEGORY, Schema
from fairfront.data.text import Embedder, Tokens
from fairfront.errors import InputError
from fairfront.io.records import File, fields_of
from fairfront.models.base import Reader
from fairfront.models.boosters import Booster
from fairfront.models.checks import disagreement
from fairfront.models.corrections import Directions, ParameterDirections, TreeDirections
from fairfront.models.pipelines import PipelineReader, first_reader, fitted_categories, pipeline_from, pipeline_record
from fairfront.models.predictor import Predictor
from fairfront.models.scikit import with_final_step
from fairfront.optional import require

# Only these kinds of model can be made from a file. Each adapter is imported when a front holds its kind.
_ADAPTERS = {
    "black box": ("black_box", "BlackBox"),
    "dense layers": ("linear", "DenseEstimator"),
    "lightgbm": ("lightgbm", "LightGBM"),
    "torch": ("torch.network", "Network"),
    "xgboost": ("xgboost", "XGBoost"),
}
# Each task's target and decision, and their saved fields.
_TASKS: dict[str, tuple[Any, str, Any, str]] = {
    "binary": (
        Binary,
        "classes positive_code assumed merged label_threshold",
        Threshold,
        "probability label inclusive rounding",
    ),
    "multiclass": (Classes, "classes", Argmax, ""),
    "regression": (Number, "log_link", Identity, "log_link"),
}
_TOKENIZER_OPTIONS = ("pad_token", "padding_side", "truncation_side", "model_input_names")
_TRIAL_ROWS = slice(0, 32)


def predictor_record(predictor: Predictor) -> dict[str, Any]:
    """Without its correction. `trial` identifies a model that must be supplied again."""
    base = predictor.base
    _, target_fields, _, decision_fields = _TASKS[predictor.target.task]
    trial = predictor.with_model(base).made_up(_TRIAL_ROWS)
    return {
        "reader": _reader_record(predictor.reader),
        "model": {"kind": base.kind} | base.record(),
        "coded": getattr(base, "coded", {}),
        "target": {"task": predictor.target.task} | fields_of(predictor.target, target_fields),
        "decision": fields_of(predictor.decision, decision_fields),
        "trial": trial and predictor.target.expected(trial[1]),
    }


def to_supply(predictor: Predictor) -> Any:
    """What a user would pass as `load(model=...)`."""
    own, reader = predictor.base.users_object, predictor.reader
    return with_final_step(reader.pipeline, own or "passthrough") if isinstance(reader, PipelineReader) else own


def predictor_from(record: dict[str, Any], supplied: Sequence[Any]) -> Predictor:
    """With the first of the `supplied` objects that makes it the predictor that was saved."""
    errors = []
    for candidate in supplied or [None]:
        try:
            return _predictor_from(record, candidate)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _predictor_from(record: dict[str, Any], supplied: Any) -> Predictor:
    kind = record["model"]["kind"]
    if kind not in _ADAPTERS:
        raise ValueError(f"it holds a model of the unknown kind {kind!r}")
    if kind == "xgboost":
        require("xgboost", "xgboost")
    module, name = _ADAPTERS[kind]
    model = getattr(import_module(f"fairfront.models.{module}"), name).from_record(record["model"], supplied)
    reader = _reader_from(record["reader"], supplied)
    fields = dict(record["target"])
    target, _, decision, _ = _TASKS[fields.pop("task")]
    predictor = Predictor(reader, model, target(**fields), decision(**record["decision"]))
    if isinstance(model, Booster):
        predictor = predictor.with_model(replace(model, coded=record["coded"]))  # type: ignore[type-var]
    return _checked(_with_known_categories(predictor), record, supplied)


def _with_known_categories(predictor: Predictor) -> Predictor:
    """Format version 1 did not list the categories of a user's own model, so the model is asked for them."""
    model, reader, given = predictor.base, predictor.reader, first_reader(predictor.reader)
    if not (isinstance(given, AsGiven) and given.schema and given.schema.named):
        return predictor
    columns = given.schema.columns
    if isinstance(reader, PipelineReader) and not any(column.dtype for column in columns):
        known = {
            name: [plain(v) for v in values if pd.notna(v)]
            for name, values in fitted_categories(reader.pipeline).items()
        }
        columns = [replace(c, kind=CATEGORY, categories=known[c.name]) if c.name in known else c for c in columns]
        return replace(predictor, reader=replace(reader, given=replace(given, schema=Schema(columns, named=True))))
    if reader is given and isinstance(model, Booster) and model.coded is None:
        empty = pd.DataFrame({c.name: pd.Series(dtype=c.dtype or (object if c.is_text else float)) for c in columns})
        model = model.reading(empty)
        return replace(predictor, reader=model.given(given, empty), model=model)
    return predictor


def _checked(predictor: Predictor, record: dict[str, Any], supplied: Any) -> Predictor:
    if supplied is not None and record["trial"] is not None:
        trial = predictor.made_up(_TRIAL_ROWS)
        if not trial or disagreement(predictor, trial[1], record["trial"]):
            raise InputError("The model supplied is not the one that was repaired, so the figures are not its own.")
    return predictor


def directions_record(directions: Directions, base: Any) -> dict[str, Any]:
    if isinstance(directions, TreeDirections):
        files = [base.ensemble_file(ensemble) for ensemble in directions.ensembles]
        return {"kind": "trees", "files": files, "values": directions.values}
    assert isinstance(directions, ParameterDirections)
    return {"kind": "parameters", "vectors": directions.vectors}


def directions_from(record: dict[str, Any], base: Any) -> Directions:
    if record["kind"] != "trees":
        return ParameterDirections(record["vectors"])
    ensembles, values = list(map(base.ensemble_from, record["files"])), record["values"]
    own = list(map(base.leaf_values, ensembles))
    if values is None:  # in format version 1, each ensemble was one direction
        values = block_diag(*(np.concatenate(trees)[:, None] for trees in own))
    return TreeDirections(ensembles, values, [len(tree) for trees in own for tree in trees])


def _reader_record(reader: Any) -> dict[str, Any]:
    if isinstance(reader, TableEncoder):
        return {"kind": "encoded", "schema": reader.schema.record(), "layout": reader.layout}
    if isinstance(reader, AsGiven):
        schema = reader.schema and reader.schema.record()
        return {"kind": "as given", "schema": schema, "shape": list(reader.shape), "sparse": reader.is_sparse}
    if isinstance(reader, PipelineReader):
        return {"kind": "pipeline", "given": _reader_record(reader.given)} | pipeline_record(reader.pipeline)
    if isinstance(reader, Embedder):
        return {"kind": "embedded"} | fields_of(reader, "encoder column")
    tokenizer = reader.tokenizer
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(
            f"A {type(tokenizer).__name__} cannot be saved. It must be one of Hugging Face's fast tokenizers."
        )
    backend = json.loads(tokenizer.backend_tokenizer.to_str()) | {"truncation": None, "padding": None}
    saved = {
        "file": File(json.dumps(backend).encode(), ".json"),
        "options": fields_of(tokenizer, " ".join(_TOKENIZER_OPTIONS)),
    }
    return {"kind": "tokens"} | saved | fields_of(reader, "column max_length")


def _reader_from(record: dict[str, Any], supplied: Any) -> Reader:
    kind = record["kind"]
    schema: Any = record.get("schema") and Schema.from_record(record["schema"])
    if kind == "encoded":
        return TableEncoder(schema, record["layout"])
    if kind == "as given":
        return AsGiven(schema, tuple(record["shape"]), record["sparse"])
    if kind == "pipeline":
        return PipelineReader(pipeline_from(record, supplied), _reader_from(record["given"], supplied))
    if kind == "embedded":
        return Embedder(record["encoder"], record["column"])
    backend = require("tokenizers", "text").Tokenizer.from_str(record["file"].data.decode())
    options = {key: record["options"][key] for key in _TOKENIZER_OPTIONS}
    tokenizer = require("transformers", "text").PreTrainedTokenizerFast(tokenizer_object=backend, **options)
    return Tokens(tokenizer, record["column"], record["max_length"])
