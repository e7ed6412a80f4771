"""Writing one predictor, to run without fairfront. Each file is read back and compared before it is kept."""

import json
import os
from contextlib import ExitStack
from pathlib import Path

from fairfront.atomic import writing, writing_folder
from fairfront.core.types import Json
from fairfront.data.encoding import TableEncoder
from fairfront.data.text import Tokens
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


def export(predictor: Predictor, path: str | os.PathLike[str]) -> list[Path]:
    """Write an ONNX file, a Hugging Face folder, or a library's own file. Return the records written beside it."""
    suffix = Path(path).suffix.lower()
    if isinstance(predictor.reader, Tokens) and predictor.base.is_pretrained and suffix not in _WEIGHTS_SUFFIXES:
        from fairfront.models.torch.hugging_face import write_folder

        with writing_folder(path) as folder:
            write_folder(predictor, folder)
        return []

    with ExitStack() as files:
        draft = files.enter_context(writing(path))
        if suffix == ".onnx":
            require("onnx", "onnx")
            from fairfront.models.onnx.export import to_onnx

            draft.write_bytes(to_onnx(predictor))
            return []

        write = write_correction if isinstance(predictor.base, BlackBox) else _write_model
        records = {Path(f"{os.fspath(path)}.{name}.json"): record for name, record in write(predictor, draft).items()}
        for beside, record in records.items():
            files.enter_context(writing(beside)).write_text(json.dumps(record, indent=1), encoding="utf-8")
    return list(records)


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
