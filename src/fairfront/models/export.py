"""Writing one point's model, to run without fairfront."""

import json
import os
from dataclasses import asdict
from pathlib import Path

from fairfront.atomic import writing
from fairfront.data.encoding import TableEncoder
from fairfront.front.point import Point
from fairfront.models.estimators import PipelineReader, export_skops
from fairfront.optional import require


def export(point: Point, path: str | os.PathLike[str]) -> None:
    reader = point.predictor.reader
    with writing(path) as draft:
        if draft.suffix.lower() == ".onnx":
            require("onnx", "onnx")
            from fairfront.models.onnx.convert import to_onnx

            draft.write_bytes(to_onnx(point).SerializeToString())
            return
        if isinstance(reader, PipelineReader):
            export_skops(point.model, draft)
        else:
            point.predictor.model.export(draft)
        if isinstance(reader, TableEncoder):  # the model reads encoded rows, so the encoding goes beside it
            with writing(f"{Path(path)}.encoding.json") as encoding:
                encoding.write_text(json.dumps(asdict(reader), indent=1), encoding="utf-8")
