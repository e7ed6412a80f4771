"""`fairfront verify`."""

from pathlib import Path

from fairfront.cli.arguments import separated
from fairfront.cli.options import FileOptions, ModelFile, Offsets, Wanted
from fairfront.errors import InputError, ToleranceNotMet
from fairfront.presentation.terminal import note, print_json


def verify(
    front: Path,
    data: Path,
    /,
    *,
    prediction: str,
    point: int | None = None,
    assume: list[str] | None = None,
    json: bool = False,
    wanted: Wanted = Wanted(),
    offsets: Offsets = Offsets(),
    source: ModelFile = ModelFile(),
    reading: FileOptions = FileOptions(),
) -> None:
    """Check that the decisions in a file are those of a saved front's point. It exits with 1 if any differs.

    Args:
        front: The folder of a saved front.
        data: A file of any size, with the features that were served.
        prediction: Its column of the decisions, or the numbers, that were served.
        point: The point's number in the front's table. By default, the one chosen when it was saved.
        assume: A statement that settles a check's doubt, such as same_columns.
        json: Print the results as JSON.
    """
    import numpy as np

    from fairfront.cli.new_rows import NewRows
    from fairfront.cli.offsets import OffsetColumn
    from fairfront.cli.saved_point import choose
    from fairfront.core.findings import read_statements
    from fairfront.results.verifying import differing_rows, require_none

    stated = read_statements(separated(assume))
    try:
        choice = choose(front, source, wanted, point, stated)
    except ToleranceNotMet as error:  # whose exit code would say that decisions differ
        raise InputError(f"The front has no chosen point to compare with, so name one with --point. {error}") from error
    predictor = choice.point.served
    offset = OffsetColumn.of(offsets.offset, offsets.exposure, choice.conventions)
    new_rows = NewRows(data, reading, choice.conventions, predictor, prediction, stated, offset)
    found, rows = [], 0
    for chunk in new_rows:
        scores = predictor.served_scores(chunk.X, chunk.offset)
        served = chunk.ids.iloc[:, 0] if predictor.target.has_decisions else new_rows.numbers(chunk.ids)
        found.append(rows + differing_rows(predictor, scores, served))
        rows += len(scores)

    differing = np.concatenate(found)
    for line in new_rows.notes():
        note(line)
    if json:
        print_json({"point": choice.number, "rows": rows, "differing": len(differing)})
    require_none(differing, rows)
    note(f"All {rows:,} decisions are those of point {choice.number}.")
