"""Writing one predictor, to run without fairfront. Each file is read back and compared before it is kept."""

import json
import os
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from fairfront.atomic import writing, writing_folder
from fairfront.core.types import Json
from fairfront.data.encoding import TableEncoder
from fairfront.data.schema import DATE, NUMBER
from fairfront.data.text import Tokens
from fairfront.io.tables.values import marker_reader
from fairfront.models.black_box import BlackBox
from fairfront.models.checks import check_native, handed_back
from fairfront.models.correction_export import write_correction
from fairfront.models.decision_rule import decision_record, encoding_record
from fairfront.models.linear import DenseEstimator
from fairfront.models.pipelines import PipelineReader, first_reader
from fairfront.models.predictor import Predictor
from fairfront.models.scikit_saving import write_skops
from fairfront.optional import require

_WEIGHTS_SUFFIXES = (".safetensors", ".pt", ".pth", ".onnx")
"""Under any other name, a model that reads tokens is exported as a folder."""
_MISSING_RULE = "In each column of missing_by_column, those values stand for a gap. Make them NaN for the model."


def export(predictor: Predictor, path: str | os.PathLike[str], file_reading: Json) -> list[Path]:
    """Write an ONNX file, a Hugging Face folder, or a library's own file. Return the records written beside it."""
    markers = _missing_markers(predictor, file_reading)
    suffix = Path(path).suffix.lower()
    if isinstance(predictor.reader, Tokens) and predictor.base.is_pretrained and suffix not in _WEIGHTS_SUFFIXES:
        from fairfront.models.torch.served_folder import write_folder

        with writing_folder(path) as folder:
            write_folder(predictor, folder)
        return []

    with ExitStack() as files:
        draft = files.enter_context(writing(path))
        if suffix == ".onnx":
            require("onnx", "onnx")
            from fairfront.models.onnx.export import to_onnx

            draft.write_bytes(to_onnx(predictor, markers))
            return []

        write = write_correction if isinstance(predictor.base, BlackBox) else _write_model
        by_name = write(predictor, draft)
        if markers:
            by_name["decision"] |= {"missing_by_column": markers, "missing_rule": _MISSING_RULE}
        records = {Path(f"{os.fspath(path)}.{name}.json"): record for name, record in by_name.items()}
        for beside, record in records.items():
            files.enter_context(writing(beside)).write_text(json.dumps(record, indent=1), encoding="utf-8")
    return list(records)


def _missing_markers(predictor: Predictor, file_reading: Json) -> dict[str, list[float | str]]:
    """For each column, the values that the user stated to be gaps. Dates are days since 1970."""
    schema = predictor.schema
    if schema is None or not schema.named:
        return {}
    reader = marker_reader(schema.names, file_reading)
    found: dict[str, list[float | str]] = {}
    for column in schema.used:
        if column.kind in (NUMBER, DATE):
            texts = pd.Series(reader.markers(str(column.name), "M" if column.kind == DATE else "f"), dtype=object)
            found[str(column.name)] = column.numbers(texts[texts != "nan"]).dropna().astype(float).tolist()
        else:
            found[str(column.name)] = list(reader.markers(str(column.name), "O"))
    return {name: values for name, values in found.items() if values}


def _write_model(predictor: Predictor, path: Path) -> dict[str, Json]:
    """Write the file, and return the records that go beside it."""
    if isinstance(predictor.reader, PipelineReader) or isinstance(predictor.base, DenseEstimator):
        check_native(predictor, write_skops(handed_back(predictor), path), "The exported file")
    else:  # a library's own file may not know the user's labels
        read_back = predictor.folded.with_decision(predictor.decision).write(path)
        check_native(predictor, read_back, "The exported file", scores_only=True)
    records = {"decision": decision_record(predictor)}
    reader = first_reader(predictor.reader)
    if isinstance(reader, TableEncoder):
        records["encoding"] = encoding_record(reader)
    return records
