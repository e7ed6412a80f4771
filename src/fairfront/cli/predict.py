"""`fairfront predict`."""

from collections.abc import Iterator
from pathlib import Path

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
    """Write the predictions of one point of a saved front. By default, the one chosen when it was saved.

    Args:
        front: The folder of a saved front.
        data: A file of any size.
        out: A .csv, .tsv, .jsonl or .parquet file, with one row for each row of DATA.
        point: The point's number in the front's table.
        id: A column to copy to the output.
        json: Print the results as JSON.
    """
    import pandas as pd

    from fairfront.cli.new_rows import NewRows
    from fairfront.cli.saved_point import choose
    from fairfront.core.target import Binary, Categorical
    from fairfront.io.tables.writing import check_table_path, write_table

    choice = choose(front, source, wanted, point)
    check_output(out, data, *choice.inputs)
    check_table_path(out)
    predictor = choice.point.predictor
    target, new = predictor.target, NewRows(data, reading, predictor, id)

    def results() -> Iterator[pd.DataFrame]:
        for ids, X in new:
            scores = predictor.scores(X)
            result = {"prediction": predictor.labels(scores)}
            if isinstance(target, Binary):
                result["probability"] = target.probabilities(scores)[:, target.positive_code]
            elif isinstance(target, Categorical):
                result |= zip((f"probability_{label}" for label in target.classes), target.probabilities(scores).T)
            yield ids.rename(columns={name: f"{name} (id)" for name in result}).assign(**result)

    rows = write_table(results(), out)
    for line in new.notes():
        note(line)
    meaning = f" The probability is that of {target.describe()}." if isinstance(target, Binary) else ""
    note(f"Wrote {rows:,} rows to {out}.{meaning}")
    if json:
        print_json({"out": str(out), "point": choice.number, "rows": rows})
