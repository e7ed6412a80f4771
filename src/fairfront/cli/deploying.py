"""`predict` and `export`: putting one point of a saved front to use."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from scipy.special import expit

from fairfront.cli.arguments import check_output, confidence_of, label_named
from fairfront.cli.inputs import open_table
from fairfront.cli.model_files import read_model
from fairfront.cli.options import ModelFile, Reading, Wanted
from fairfront.cli.terminal import note, print_json
from fairfront.data.encoding import TableEncoder
from fairfront.errors import InputError
from fairfront.front.finding import front_finding, point_name
from fairfront.front.point import Point
from fairfront.io.store import DATA, MANIFEST, load
from fairfront.io.tables.spelling import Spellings
from fairfront.io.tables.values import TEXT, Interpreter
from fairfront.io.tables.writing import check_table_path, write_table
from fairfront.models.expectations import named_columns, text_column


class Choice(NamedTuple):
    point: Point
    number: int
    inputs: list[Path | None]
    """The files that it came from, which no output may replace."""


def choose(folder: Path, source: ModelFile, wanted: Wanted, number: int | None) -> Choice:
    front = load(folder, read_model(source))
    if wanted.max_gap is not None or wanted.min_ratio is not None:
        if number is not None:
            raise InputError("Give a tolerance or --point, not both.")
        labels = front[0].audit.labels
        favorable = label_named(wanted.favorable, labels.merged or labels.classes)
        front.select(wanted.max_gap, min_ratio=wanted.min_ratio, confidence=confidence_of(wanted), favorable=favorable)
    if number is None:
        number = front.index(front.selected() if front.selection else front.select())
        note(front_finding(front))
    elif not 0 <= number < len(front):
        raise InputError(f"--point must be from 0 to {len(front) - 1}, not {number}.")
    else:
        note(f"Point {number}: {point_name(front[number])}. Its holdout gap is {front[number].audit.gap()}.")
    return Choice(front[number], number, [source.model, folder / MANIFEST, *(folder / DATA).iterdir()])


def predict(choice: Choice, data: Path, out: Path, id_column: str | None, as_json: bool, reading: Reading) -> None:
    check_output(out, data, *choice.inputs)
    check_table_path(out)
    point, labels = choice.point, choice.point.audit.labels
    text = text_column(point.predictor)
    kinds, words = ({text: TEXT}, {}) if text else named_columns(point.predictor)
    file = open_table(data, reading, [name for name in (*kinds, id_column) if isinstance(name, str)])
    identifier = [file.find(id_column)] if id_column else []
    if kinds:
        found = {name: file.find(name, among_repeats=True) for name in kinds}
    else:  # the model reads columns by position
        found = dict(enumerate(name for name in file.names if name not in identifier))
    reader = Interpreter(reading.decimal, reading.day_first, file.separator, dict(kinds))
    reader.spellings |= {name: Spellings(values) for name, values in words.items()}
    unknown: dict[Any, int] = {}

    def results() -> Iterator[pd.DataFrame]:
        for chunk in file.chunks(list(dict.fromkeys([*found.values(), *identifier]))):
            X = reader(chunk[list(found.values())].set_axis(list(found), axis=1))
            for name in words:
                unknown[name] = unknown.get(name, 0) + int((X[name].notna() & ~X[name].isin(words[name])).sum())
            logits = point.decision_function(X[text].astype(object).fillna("") if text else X)
            result = {
                "prediction": point.decide(logits),
                "probability": expit(logits if labels.positive_code else -logits),
            }
            yield chunk[identifier].join(pd.DataFrame(result, chunk.index), lsuffix=" (id)")

    rows = write_table(results(), out)
    news = [f"{n:,} rows have a value of {name!r} that is new to the model." for name, n in unknown.items() if n]
    for line in file.notes + news:
        note(line)
    note(f"Wrote {rows:,} rows to {out}. The probability is that of {labels.describe()}.")
    if as_json:
        print_json({"out": str(out), "point": choice.number, "rows": rows})


def export(choice: Choice, out: Path, as_json: bool) -> None:
    check_output(out, *choice.inputs)
    point = choice.point
    point.export(out)
    note(
        f"Wrote {out}. A decision is {point.audit.labels.describe()} when its probability is above {point.threshold:g}."
    )
    if isinstance(point.predictor.reader, TableEncoder) and out.suffix.lower() != ".onnx":
        note(f"The model reads encoded columns, in the order and with the codes that {out}.encoding.json lists.")
    if as_json:
        print_json({"out": str(out), "point": choice.number, "threshold": point.threshold, "classes": point.classes})
