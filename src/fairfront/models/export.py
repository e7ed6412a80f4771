"""Writing one predictor, to run without fairfront. Each file is read back and compared before it is kept."""

import json
import os
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from fairfront.atomic import writing
from fairfront.core.types import Json, UserModel
from fairfront.data.encoding import TableEncoder
from fairfront.models.checks import check_native, handed_back
from fairfront.models.linear import DenseEstimator
from fairfront.models.pipelines import PipelineReader, first_reader
from fairfront.models.predictor import Predictor
from fairfront.models.scikit_saving import write_skops
from fairfront.optional import require

_ENCODING_FIELDS = ("name", "kind", "reason", "categories", "mean", "scale", "gaps")


def export(predictor: Predictor, path: str | os.PathLike[str]) -> None:
    """Write an ONNX file, or the library's own file with its decision rule and any encoding beside it."""
    with ExitStack() as files:
        draft = files.enter_context(writing(path))
        if draft.suffix.lower() == ".onnx":
            require("onnx", "onnx")
            from fairfront.models.onnx.export import to_onnx

            draft.write_bytes(to_onnx(predictor))
            return

        check_native(predictor, _write_native(predictor, draft), "The exported file")
        records = {"decision": _decision_record(predictor)}
        reader = first_reader(predictor.reader)
        if isinstance(reader, TableEncoder):
            records["encoding"] = _encoding_record(reader)
        for name, record in records.items():
            beside = files.enter_context(writing(f"{os.fspath(path)}.{name}.json"))
            beside.write_text(json.dumps(record, indent=1), encoding="utf-8")


def _write_native(predictor: Predictor, path: Path) -> UserModel:
    """Write the file, and return what its library reads back."""
    if isinstance(predictor.reader, PipelineReader) or isinstance(predictor.base, DenseEstimator):
        return write_skops(handed_back(predictor), path)
    return predictor.folded.write(path)


def _encoding_record(encoder: TableEncoder) -> Json:
    columns = [{key: getattr(column, key) for key in _ENCODING_FIELDS} for column in encoder.schema.columns]
    return {"columns": columns, "layout": encoder.layout, "named": encoder.schema.named}


def _decision_record(predictor: Predictor) -> Json:
    target = predictor.target
    record: Json
    if binary := predictor.binary:
        record = {
            "rule": "The model gives the probability of classes[1], which is the decision where that is above cut.",
            "classes": target.classes,
            "cut": binary.decision.cut_probability,
            "positive": target.pos_label,
            "threshold": binary.threshold,
        }
    elif target.has_decisions:
        record = {
            "rule": "The model scores each of classes. The first highest is the decision.",
            "classes": target.classes,
        }
    else:
        record = {"rule": "The model gives the predicted number."}
    if pd.notna(predictor.base.missing):  # XGBoost's files do not keep it
        record["missing"] = predictor.base.missing
    return record
