"""`fairfront predict`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from fairfront.cli.arguments import check_output, separated
from fairfront.cli.options import FileOptions, ModelFile, Offsets, Wanted
from fairfront.errors import InputError, check_count
from fairfront.presentation.terminal import note, print_json

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from fairfront.cli.new_rows import NewChunk, NewRows
    from fairfront.core.target import Target
    from fairfront.core.types import Label
    from fairfront.data.rows import Features
    from fairfront.models.predictor import Predictor
    from fairfront.results.point import Point

    Explain: TypeAlias = Callable[[Features], pd.DataFrame]

_TOP = 4


def predict(
    front: Path,
    data: Path,
    /,
    *,
    out: Path,
    point: int | None = None,
    id: str | None = None,
    reasons: bool = False,
    top: int | None = None,
    background: Path | None = None,
    assume: list[str] | None = None,
    json: bool = False,
    wanted: Wanted = Wanted(),
    offsets: Offsets = Offsets(),
    source: ModelFile = ModelFile(),
    reading: FileOptions = FileOptions(),
) -> None:
    """Write the predictions of one point of a saved front. By default, the one chosen when it was saved.

    Args:
        front: The folder of a saved front.
        data: A file of any size.
        out: A .csv, .tsv, .jsonl or .parquet file, with one row for each row of DATA.
        point: The point's number in the front's table.
        id: A column to copy to the output.
        reasons: Also write the columns that count most against the favourable outcome in each row.
        top: How many reasons to write. By default 4.
        background: A file of the rows that reasons compare with. By default, the training rows.
        assume: With same_columns, a column that seems to have changed its unit or its codes is used as it is.
        json: Print the results as JSON.
    """
    from fairfront.cli.new_rows import NewRows
    from fairfront.cli.offsets import OffsetColumn
    from fairfront.cli.saved_point import choose, favorable_named
    from fairfront.core.findings import read_statements
    from fairfront.core.target import Binary
    from fairfront.io.tables.writing import check_table_path, write_table

    stated = read_statements(separated(assume))
    if not reasons and (top is not None or background):
        raise InputError("--top and --background are for --reasons.")
    choice = choose(front, source, wanted, point, stated)
    check_output(out, data, background, *choice.inputs)
    check_table_path(out)
    predictor = choice.point.served
    offset = OffsetColumn.of(offsets.offset, offsets.exposure, choice.conventions)
    new_rows = NewRows(data, reading, choice.conventions, predictor, id, stated, offset)
    explain = None
    if reasons:
        compared = (
            None if background is None else NewRows(background, reading, choice.conventions, predictor, None, stated)
        )
        explain = _explaining(
            choice.point, favorable_named(wanted, choice.front), _TOP if top is None else top, compared
        )
    row_count = write_table((_results(predictor, chunk, explain) for chunk in new_rows), out)

    for line in new_rows.notes():
        note(line)
    summary = f"Wrote {row_count:,} rows to {out}."
    if isinstance(predictor.target, Binary):
        summary += f" The probability is that of {predictor.target.describe()}."
    note(summary)
    if json:
        print_json({"out": str(out), "point": choice.number, "rows": row_count})


def _explaining(point: "Point", favorable: "Label | None", top: int, background: "NewRows | None") -> "Explain":
    import pandas as pd

    from fairfront.models.reasons import Explainer, towards, worst_columns

    check_count("--top", top)
    outcome = point.favorable if favorable is None else favorable
    explainer = Explainer(point.served, None if background is None else pd.concat(chunk.X for chunk in background))

    def explain(X: "Features") -> "pd.DataFrame":
        parts, names = explainer.parts(X)
        return worst_columns(towards(parts, point.predictor.target, outcome), names, top).astype("string")

    return explain


def _results(predictor: "Predictor", chunk: "NewChunk", explain: "Explain | None") -> "pd.DataFrame":
    """One chunk of the output. An id column that has a result's name is renamed."""
    scores = predictor.served_scores(chunk.X, chunk.offset)
    results = {"prediction": predictor.labels(scores)} | _probability_columns(predictor.target, scores)
    if explain is not None:
        results |= {name: column.array for name, column in explain(chunk.X).items()}
    return chunk.ids.rename(columns={name: f"{name} (id)" for name in results}).assign(**results)


def _probability_columns(target: "Target", scores: "np.ndarray") -> "dict[str, np.ndarray]":
    """The probability of the positive label, or that of each of several classes. A regression has none."""
    from fairfront.core.target import Binary

    if isinstance(target, Binary):
        return {"probability": target.probabilities(scores)[:, target.positive_code]}
    if not target.has_decisions:
        return {}
    probabilities = target.expected(scores)
    return {f"probability_{label}": column for label, column in zip(target.classes, probabilities.T)}
