"""`fairfront repair`."""

from pathlib import Path

from fairfront.cli.model_files import read_model
from fairfront.cli.options import Columns, FileOptions, ModelFile, Searching, Wanted, Wording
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
    encoder: str | None = None,
    method: str = "path",
    solver: str = "auto",
    force: bool = False,
    json: bool = False,
    wanted: Wanted = Wanted(),
    search: Searching = Searching(),
    wording: Wording = Wording(),
    reading: FileOptions = FileOptions(),
) -> None:
    """Repair a fitted model, or a column of its scores, without refitting it.

    Args:
        data: The rows that the model was trained on.
        validation: A file of other rows.
        out: The folder for the front, its picture and its report.
        score: Instead of --model, the column that holds its probabilities of the positive label, or its numbers.
        text: The column of text that the model reads, or that --score is about.
        encoder: The sentence-transformers model through which the correction of a score reads the text.
        method: The repair path; fair-ij for Fair-IJ as published; or drop-features, to refit without the drivers.
        solver: How a network's or a linear model's curvature is inverted, such as cg or exact.
        force: Replace a front that is already there.
        json: Print the results as JSON.
    """
    from fairfront.api.repair import repair
    from fairfront.cli.search import Output, SearchCommand
    from fairfront.models.adapt import booster_of
    from fairfront.models.linear import is_dense_estimator
    from fairfront.models.scikit import final_step

    job = SearchCommand(data, validation, names, wanted, search, reading, Output(out, force, json, search.all, wording))
    if (source.model is None) == (score is None):
        raise InputError("Give the model as --model FILE, or its probabilities as --score COLUMN, but not both.")
    model = read_model(source)
    last = final_step(model)
    if method == "drop-features" and hasattr(last, "fit") and not (is_dense_estimator(last) or booster_of(last)):
        raise InputError(
            f"A saved front cannot hold a {type(last).__name__}, so its refits would be lost. Call fairfront.repair "
            "from Python, and keep each point's model."
        )
    inputs = job.inputs(text=text, score=score, model=model)
    options = {"method": method, "solver": solver} | ({"encoder": encoder} if encoder else {})
    if model is None:
        job.run(repair, inputs, model=inputs.score, text=inputs.text, **options)
    else:
        job.run(repair, inputs, model=model, **options)
