"""`fairfront repair`."""

from pathlib import Path

from fairfront.cli.model_files import read_model
from fairfront.cli.options import Columns, ModelFile, Reading, Searching, Wanted, Wording
from fairfront.errors import InputError


def repair(
    data: Path,
    /,
    *,
    validation: Path,
    out: Path,
    names: Columns = Columns(),
    source: ModelFile = ModelFile(),
    score: str | None = None,
    text: str | None = None,
    method: str = "path",
    solver: str = "auto",
    force: bool = False,
    json: bool = False,
    wanted: Wanted = Wanted(),
    search: Searching = Searching(),
    wording: Wording = Wording(),
    reading: Reading = Reading(),
) -> None:
    """Repair a fitted model, or a column of its scores, without refitting it.

    Args:
        data: The rows that the model was trained on.
        validation: A file of other rows.
        out: The folder for the front, its picture and its report.
        score: Instead of --model, the column that holds its probabilities of the positive label, or its numbers.
        text: The column of text that the model reads.
        method: The repair path, or fair-ij for Fair-IJ as published.
        solver: How a network's or a linear model's curvature is inverted, such as cg or exact.
        force: Replace a front that is already there.
        json: Print the results as JSON.
    """
    from fairfront.api.repair import repair
    from fairfront.cli.search import Search

    job = Search(data, validation, out, names, wanted, search, reading, force, json, wording)
    if (source.model is None) == (score is None):
        raise InputError("Give the model as --model FILE, or its probabilities as --score COLUMN, but not both.")
    model = read_model(source)
    inputs = job.inputs(text=text, score=score, model=model)
    job.run(repair, inputs, model=inputs.score if model is None else model, method=method, solver=solver)
