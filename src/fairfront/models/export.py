"""Writing one predictor, to run without fairfront. Each file is read back and compared before it is kept."""

import json
import os
from contextlib import ExitStack
from typing import Any

from fairfront.atomic import writing
from fairfront.core.target import Binary, Categorical
from fairfront.data.encoding import TableEncoder
from fairfront.models.checks import check_native, handed_back
from fairfront.models.linear import DenseEstimator
from fairfront.models.pipelines import PipelineReader, first_reader
from fairfront.models.predictor import Predictor
from fairfront.models.scikit import write_skops
from fairfront.optional import require

_ENCODING_FIELDS = ("name", "kind", "reason", "categories", "mean", "scale", "gaps")


def export(predictor: Predictor, path: str | os.PathLike[str]) -> None:
    with ExitStack() as files:
        draft = files.enter_context(writing(path))
        if draft.suffix.lower() == ".onnx":
            require("onnx", "onnx")
            from fairfront.models.onnx.export import to_onnx

            draft.write_bytes(to_onnx(predictor))
            return
        whole = isinstance(predictor.reader, PipelineReader) or isinstance(predictor.base, DenseEstimator)
        reloaded = write_skops(handed_back(predictor), draft) if whole else predictor.folded.write(draft)
        check_native(predictor, reloaded, "The exported file")
        beside = {"decision": _decision_rule(predictor)}
        if isinstance(reader := first_reader(predictor.reader), TableEncoder):
            columns = [{key: getattr(column, key) for key in _ENCODING_FIELDS} for column in reader.schema.columns]
            beside["encoding"] = {"columns": columns, "layout": reader.layout, "named": reader.schema.named}
        for name, record in beside.items():
            text = json.dumps(record, indent=1)
            files.enter_context(writing(f"{os.fspath(path)}.{name}.json")).write_text(text, encoding="utf-8")


def _decision_rule(predictor: Predictor) -> dict[str, Any]:
    target, decision = predictor.target, predictor.decision
    missing = getattr(predictor.base, "missing", None)  # XGBoost's files do not keep it
    rule: dict[str, Any] = {"rule": "The model gives the predicted number."}
    if isinstance(target, Binary):
        rule = {
            "rule": "The model gives the probability of classes[1], which is the decision where that is above cut.",
            "classes": target.classes,
            "cut": decision.cut_probability,
            "positive": target.pos_label,
            "threshold": predictor.threshold,
        }
    elif isinstance(target, Categorical):
        rule = {
            "rule": "The model scores each of classes. The first highest is the decision.",
            "classes": target.classes,
        }
    return rule | ({"missing": missing} if missing is not None and missing == missing else {})
