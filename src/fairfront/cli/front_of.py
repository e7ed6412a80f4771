"""`fairfront front-of`."""

from pathlib import Path

from fairfront.cli.model_files import read_model
from fairfront.cli.options import Columns, FileOptions, ModelFile, Searching, Wanted, Wording
from fairfront.errors import InputError


def front_of(
    validation: Path,
    /,
    *,
    out: Path,
    model: list[Path] | None = None,
    score: list[str] | None = None,
    allow_pickle: bool = False,
    names: Columns = Columns(),
    text: str | None = None,
    force: bool = False,
    json: bool = False,
    wanted: Wanted = Wanted(),
    search: Searching = Searching(),
    wording: Wording = Wording(),
    reading: FileOptions = FileOptions(),
) -> None:
    """Make a front of your own fitted models, or of columns of their scores, and choose on it.

    Args:
        validation: A file of rows that no model was fitted on. Without --holdout, half of them certify.
        out: The folder for the front, its picture and its report.
        model: A fitted model's file. Repeat it. The models must read the same columns.
        score: Instead, a column of a model's probabilities of the positive label, or its numbers. Repeat it.
        allow_pickle: Read a pickled --model (.pkl, .joblib, .pt). That runs whatever code it holds.
        text: The column of text that the models read.
        force: Replace a front that is already there.
        json: Print the results as JSON.
    """
    from fairfront.api.front_of import front_of
    from fairfront.cli.search import Output, SearchCommand
    from fairfront.cli.table_files import find_all
    from fairfront.models.expectations import column_names
    from fairfront.models.scikit import unwrapped

    if bool(model) == bool(score):
        raise InputError(
            "Give each model as --model FILE, or each one's probabilities as --score COLUMN, but not both."
        )
    if search.correction_features or search.monotone:
        raise InputError("front-of corrects no model, so --correction-features and --monotone have no use.")
    job = SearchCommand(validation, None, names, wanted, search, reading, Output(out, force, json, search.all, wording))
    models = {path.name: read_model(ModelFile(model=path, allow_pickle=allow_pickle)) for path in model or []}
    if len(models) < len(model or []):
        raise InputError("A model is known by the name of its file, so each --model needs a name of its own.")
    if len({frozenset(column_names(unwrapped(each))) for each in models.values()}) > 1:
        raise InputError("The models read different columns. Pass their scores as --score, or call fairfront.front_of.")

    inputs = job.inputs(text=text, model=next(iter(models.values()), None))
    models |= {name: name for name in find_all(inputs.source.file, score)}
    job.run(front_of, inputs, models=models, validation=inputs.training)
