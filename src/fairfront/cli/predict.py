"""`fairfront predict`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fairfront.cli.arguments import check_output
from fairfront.cli.options import ModelFile, Reading, Wanted
from fairfront.cli.terminal import note, print_json


def predict(
    front: Path,
    data: Path,
    /,
    *,
    out: Path,
    point: int | None = None,
    id: str | None = None,
    json: bool = False,
    wanted: Wanted = Wanted(),
    source: ModelFile = ModelFile(),
    reading: Reading = Reading(),
) -> None:
    """Write the decisions of one point of a saved front. By default, the one chosen when it was saved.

    Args:
        front: The folder of a saved front.
        data: A file of any size.
        out: A .csv, .tsv, .jsonl or .parquet file, with one row for each row of DATA.
        point: The point's number in the front's table.
        id: A column to copy to the output.
        json: Print the results as JSON.
    """
    import pandas as pd
    from scipy.special import expit

    from fairfront.cli.inputs import interpreter, open_table
    from fairfront.cli.saved_point import choose
    from fairfront.io.tables.spelling import Spellings
    from fairfront.io.tables.values import TEXT
    from fairfront.io.tables.writing import check_table_path, write_table
    from fairfront.models.expectations import named_columns, text_column

    choice = choose(front, source, wanted, point)
    check_output(out, data, *choice.inputs)
    check_table_path(out)
    chosen, labels = choice.point, choice.point.audit.target
    text = text_column(chosen.predictor)
    kinds, words = ({text: TEXT}, {}) if text else named_columns(chosen.predictor)
    file = open_table(data, reading, [name for name in (*kinds, id) if isinstance(name, str)])
    identifier = [file.find(id)] if id else []
    if kinds:
        found = {name: file.find(name, among_repeats=True) for name in kinds}
    else:  # the model reads columns by position
        found = dict(enumerate(name for name in file.names if name not in identifier))
    reader = interpreter(file, reading)
    reader.kinds, reader.find_codes = dict(kinds), False
    reader.spellings = {name: Spellings(reader.merge, values) for name, values in words.items()}
    unknown: dict[Any, int] = {}

    def results() -> Iterator[pd.DataFrame]:
        for chunk in file.chunks(list(dict.fromkeys([*found.values(), *identifier]))):
            X = reader(chunk[list(found.values())].set_axis(list(found), axis=1))
            for name in words:
                unknown[name] = unknown.get(name, 0) + int((X[name].notna() & ~X[name].isin(words[name])).sum())
            logits = chosen.decision_function(X[text].astype(object).fillna("") if text else X)
            result = {
                "prediction": chosen.decide(logits),
                "probability": expit(logits if labels.positive_code else -logits),
            }
            yield chunk[identifier].join(pd.DataFrame(result, chunk.index), lsuffix=" (id)")

    rows = write_table(results(), out)
    news = [f"{n:,} rows have a value of {name!r} that is new to the model." for name, n in unknown.items() if n]
    for line in file.notes + news:
        note(line)
    note(f"Wrote {rows:,} rows to {out}. The probability is that of {labels.describe()}.")
    if json:
        print_json({"out": str(out), "point": choice.number, "rows": rows})
