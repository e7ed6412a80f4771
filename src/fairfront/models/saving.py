"""Predictors as plain records, and back. docs/format.md describes the records."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from fairfront.core.columns import plain
from fairfront.core.decision import Argmax, Decision, Identity, Threshold
from fairfront.core.links import Link
from fairfront.core.offsets import OffsetRange
from fairfront.core.target import Binary, Classes, Number
from fairfront.core.types import Json, UserModel
from fairfront.data.encoding import AsGiven, TableEncoder
from fairfront.data.schema import CATEGORY, Schema
from fairfront.data.text import Embedder, Tokens
from fairfront.errors import InputError
from fairfront.io.records import File, fields_of
from fairfront.io.targets import target_from, target_record
from fairfront.models.base import Boostable, Model, Reader
from fairfront.models.boosters import Booster
from fairfront.models.checks import disagreement
from fairfront.models.corrections import Directions, ParameterDirections, TreeDirections
from fairfront.models.pipelines import PipelineReader, first_reader, fitted_categories, pipeline_from, pipeline_record
from fairfront.models.predictor import Predictor
from fairfront.models.proof import Supplied, check_proof, proof_record
from fairfront.models.registry import adapter_class
from fairfront.models.scikit import PASSTHROUGH, with_final_step
from fairfront.optional import require

_DECISIONS: dict[str, tuple[Callable[..., Decision], str]] = {
    Binary.task: (Threshold, "probability label inclusive rounding"),
    Classes.task: (Argmax, ""),
    Number.task: (lambda link: Identity(Link(link)), "link"),
}
"""For each task, what makes its decision, and the names of the saved fields."""
_TOKENIZER_OPTIONS = ("pad_token", "padding_side", "truncation_side", "model_input_names")
_TRIAL_ROWS = slice(0, 32)
"""The made-up rows whose answers are saved. Their number is part of the format."""


def predictor_record(predictor: Predictor) -> Json:
    """The predictor without its correction. `trial` identifies a model that must be supplied again."""
    base = predictor.base
    target = predictor.target
    _, decision_fields = _DECISIONS[target.task]
    trial = predictor.with_model(base).made_up(_TRIAL_ROWS)
    return {
        "reader": _reader_record(predictor.reader),
        "model": {"kind": base.kind} | base.record(),
        "coded": base.coded if isinstance(base, Booster) else {},
        "target": target_record(target),
        "decision": fields_of(predictor.decision, decision_fields),
        "offsets": None if predictor.offsets is None else tuple(predictor.offsets),
        "trial": None if trial is None else target.expected(trial.scores),
        "proof": proof_record(predictor) if trial is None and to_supply(predictor) is not None else None,
    }


def to_supply(predictor: Predictor) -> UserModel:
    """What a user would pass as `load(model=...)`."""
    own = predictor.base.users_object
    if isinstance(predictor.reader, PipelineReader):
        return with_final_step(predictor.reader.pipeline, PASSTHROUGH if own is None else own)
    return own


def predictor_from(record: Json, supplied: Sequence[UserModel], shown_by: Supplied) -> Predictor:
    """The saved predictor, with the first of the `supplied` objects that makes it the one that was saved."""
    errors = []
    for candidate in supplied or [None]:
        try:
            predictor = _predictor_from(record, candidate)
            if candidate is not None and record["proof"] is not None:
                check_proof(predictor, record["proof"], shown_by)
            return predictor
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _predictor_from(record: Json, supplied: UserModel) -> Predictor:
    model = adapter_class(record["model"]["kind"]).from_record(record["model"], supplied)
    if isinstance(model, Booster):
        model = model.with_coded(record["coded"])
    reader = _reader_from(record["reader"], supplied)
    target = target_from(record["target"])
    make_decision, _ = _DECISIONS[target.task]
    decision = make_decision(**record["decision"])
    offsets = None if record["offsets"] is None else OffsetRange(*record["offsets"])
    predictor = Predictor(reader, model, target, decision, offsets=offsets, proof=record["proof"])
    predictor = _with_known_categories(predictor)
    if supplied is not None and record["trial"] is not None:
        trial = predictor.made_up(_TRIAL_ROWS)
        if trial is None or disagreement(predictor, trial.scores, record["trial"]):
            raise InputError(
                "The model supplied is not the one that was repaired, so the figures are not its own. Pass that one, "
                "or for a torch module one that is set up as it was, such as with the same active or merged adapter."
            )
    return predictor


def _with_known_categories(predictor: Predictor) -> Predictor:
    """Format version 1 did not list the categories of a user's own model, so the model is asked for them."""
    model = predictor.base
    reader = predictor.reader
    given = first_reader(reader)
    if not (isinstance(given, AsGiven) and given.schema and given.schema.named):
        return predictor
    if isinstance(reader, PipelineReader) and not any(column.dtype for column in given.schema.columns):
        schema = _with_pipeline_categories(given.schema, reader.pipeline)
        return replace(predictor, reader=replace(reader, given=replace(given, schema=schema)))
    if reader is given and isinstance(model, Booster) and model.coded is None:
        empty = _empty_table(given.schema)
        model = model.with_columns_of(empty)
        return replace(predictor, reader=model.with_own_categories(given, empty), model=model)
    return predictor


def _with_pipeline_categories(schema: Schema, pipeline: UserModel) -> Schema:
    known = fitted_categories(pipeline)
    columns = []
    for column in schema.columns:
        if column.name in known:
            categories = [plain(value) for value in known[column.name] if pd.notna(value)]
            column = replace(column, kind=CATEGORY, categories=categories)
        columns.append(column)
    return Schema(columns, named=True)


def _empty_table(schema: Schema) -> pd.DataFrame:
    columns = {}
    for column in schema.columns:
        usual_dtype = object if column.is_text else float
        columns[column.name] = pd.Series(dtype=column.dtype or usual_dtype)
    return pd.DataFrame(columns)


def directions_record(directions: Directions, base: Model) -> Json:
    if isinstance(directions, ParameterDirections):
        return {"kind": "parameters", "vectors": directions.vectors}
    assert isinstance(directions, TreeDirections) and isinstance(base, Boostable)
    files = [base.ensemble_file(ensemble) for ensemble in directions.ensembles]
    return {"kind": "trees", "files": files, "values": directions.values}


def directions_from(record: Json, base: Model) -> Directions:
    if record["kind"] != "trees":
        return ParameterDirections(record["vectors"])
    if not isinstance(base, Boostable):
        raise ValueError(f"it holds trees for a model of the kind {base.kind!r}, which takes none")
    ensembles = [base.ensemble_from(file) for file in record["files"]]
    leaves_by_ensemble = [base.leaf_values(ensemble) for ensemble in ensembles]
    values = record["values"]
    if values is None:  # in format version 1, each ensemble was one direction
        values = block_diag(*(np.concatenate(trees)[:, None] for trees in leaves_by_ensemble))
    sizes = [len(leaves) for trees in leaves_by_ensemble for leaves in trees]
    return TreeDirections(ensembles, values, sizes)


def _reader_record(reader: Reader) -> Json:
    if isinstance(reader, TableEncoder):
        return {"kind": "encoded", "schema": reader.schema.record(), "layout": reader.layout}
    if isinstance(reader, AsGiven):
        schema = None if reader.schema is None else reader.schema.record()
        return {"kind": "as given", "schema": schema, "shape": list(reader.shape), "sparse": reader.is_sparse}
    if isinstance(reader, PipelineReader):
        return {"kind": "pipeline", "given": _reader_record(reader.given)} | pipeline_record(reader.pipeline)
    if isinstance(reader, Embedder):
        return {"kind": "embedded"} | reader.record()
    assert isinstance(reader, Tokens)
    return _tokens_record(reader)


def _tokens_record(reader: Tokens) -> Json:
    tokenizer = reader.tokenizer
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(
            f"A {type(tokenizer).__name__} cannot be saved. It must be one of Hugging Face's fast tokenizers."
        )
    # The backend remembers the truncation and padding of its latest call.
    backend = json.loads(tokenizer.backend_tokenizer.to_str()) | {"truncation": None, "padding": None}
    return {
        "kind": "tokens",
        "file": File(json.dumps(backend).encode(), ".json"),
        "options": {key: getattr(tokenizer, key) for key in _TOKENIZER_OPTIONS},
        "column": reader.column,
        "max_length": reader.max_length,
    }


def _reader_from(record: Json, supplied: UserModel) -> Reader:
    kind = record["kind"]
    if kind == "encoded":
        return TableEncoder(Schema.from_record(record["schema"]), record["layout"])
    if kind == "as given":
        schema = Schema.from_record(record["schema"]) if record.get("schema") else None
        return AsGiven(schema, tuple(record["shape"]), record["sparse"])
    if kind == "pipeline":
        return PipelineReader(pipeline_from(record, supplied), _reader_from(record["given"], supplied))
    if kind == "embedded":
        return Embedder.from_record(record)
    backend = require("tokenizers", "text").Tokenizer.from_str(record["file"].data.decode())
    options = {key: record["options"][key] for key in _TOKENIZER_OPTIONS}
    tokenizer = require("transformers", "text").PreTrainedTokenizerFast(tokenizer_object=backend, **options)
    return Tokens(tokenizer, record["column"], record["max_length"])
