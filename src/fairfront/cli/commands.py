"""The commands and their help. Each imports its work when it runs, so that `--help` is instant."""

from pathlib import Path
from typing import Literal

from cyclopts import App, Parameter

from fairfront import __version__
from fairfront.cli.options import Columns, ModelFile, Reading, Searching, Wanted

app = App(
    name="fairfront",
    help="Find the fairness-accuracy front of a classifier, and show that the chosen point holds.",
    help_epilogue="Exit codes: 0 done, 1 tolerance not met, 2 bad input.",
    help_format="plaintext",
    version=__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
Solver = Literal["auto", "cg", "exact", "woodfisher", "recurrence"]
_READING, _WANTED, _SEARCHING, _MODEL = Reading(), Wanted(), Searching(), ModelFile()


@app.command(sort_key=1)
def demo(*, out: Path = Path("fairfront-demo"), force: bool = False, json: bool = False) -> None:
    """Find the front of the Adult census table, with CPT, Fair-IJ and the repair path.

    Args:
        out: The folder for the front, its picture and its report.
        force: Replace a front that is already there.
        json: Print the results as JSON.
    """
    from fairfront.cli import searching

    searching.demo(out, force, json)


@app.command(sort_key=2)
def fit(
    data: Path,
    /,
    *,
    out: Path,
    names: Columns,
    text: str | None = None,
    encoder: str | None = None,
    finetune: bool = False,
    validation: Path | None = None,
    method: Literal["auto", "repair", "cpt+", "cpt", "fair-ij", "linear", "mgda", "pmtl", "epo"] = "auto",
    reference: list[str] | None = None,
    fairness_scale: float | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    device: str | None = None,
    checkpoint: Path | None = None,
    force: bool = False,
    json: bool = False,
    wanted: Wanted = _WANTED,
    search: Searching = _SEARCHING,
    reading: Reading = _READING,
) -> None:
    """Train a front of classifiers on a file.

    Args:
        data: A CSV, TSV, Parquet, JSON Lines or xlsx file.
        out: The folder for the front, its picture and its report.
        text: A column of text, which is then the only feature.
        encoder: The name or folder of a sentence-transformers model.
        finetune: Train the text encoder too.
        validation: A file of rows that steer the search. By default, DATA is split 60/20/20.
        method: By default repair, or cpt+ with --reference.
        reference: A ray of fairness and accuracy losses, such as 1,2. Repeat it.
        fairness_scale: What the fairness loss is multiplied by.
        epochs: For a network.
        batch_size: For a network.
        learning_rate: For a network.
        device: Where a network runs. By default, a GPU if there is one.
        checkpoint: A folder where training saves its state, and from which it resumes.
        force: Replace a front that is already there.
        json: Print the results as JSON.
    """
    from fairfront.cli import searching

    options: dict[str, object] = {
        "method": method,
        "encoder": encoder,
        "finetune": finetune,
        "fairness_scale": fairness_scale,
        "epochs": epochs,
    }
    options |= {"batch_size": batch_size, "learning_rate": learning_rate, "device": device, "checkpoint": checkpoint}
    job = searching.Job(data, validation, out, names, wanted, search, reading, force, json)
    job.fit(text, reference, {key: value for key, value in options.items() if value is not None})


@app.command(sort_key=3)
def repair(
    data: Path,
    /,
    *,
    validation: Path,
    out: Path,
    names: Columns,
    source: ModelFile = _MODEL,
    score: str | None = None,
    text: str | None = None,
    method: Literal["path", "fair-ij"] = "path",
    solver: Solver = "auto",
    force: bool = False,
    json: bool = False,
    wanted: Wanted = _WANTED,
    search: Searching = _SEARCHING,
    reading: Reading = _READING,
) -> None:
    """Repair a fitted model, or a column of its scores, without refitting it.

    Args:
        data: The rows that the model was trained on.
        validation: A file of other rows.
        out: The folder for the front, its picture and its report.
        score: Instead of --model, the column that holds its probabilities of the positive label.
        text: The column of text that the model reads.
        method: The repair path, or Fair-IJ as published.
        solver: How a network's or a linear model's curvature is inverted.
        force: Replace a front that is already there.
        json: Print the results as JSON.
    """
    from fairfront.cli import searching

    job = searching.Job(data, validation, out, names, wanted, search, reading, force, json)
    job.repair(source, score, text, {"method": method, "solver": solver})


@app.command(sort_key=4)
def audit(
    data: Path,
    /,
    *,
    names: Columns,
    prediction: str | None = None,
    score: str | None = None,
    threshold: float = 0.5,
    report: Path | None = None,
    json: bool = False,
    wanted: Wanted = _WANTED,
    reading: Reading = _READING,
) -> None:
    """Measure any model's decisions by group. With a tolerance, exit with 1 unless it is shown to hold.

    Args:
        data: A file of any size.
        prediction: The column of decisions.
        score: The column of probabilities of the positive label.
        threshold: Without --prediction, a score above this is a positive decision.
        report: Also write this HTML file.
        json: Print the results as JSON.
    """
    from fairfront.cli import auditing

    auditing.audit(data, names, prediction, score, threshold, report, json, wanted, reading)


@app.command(sort_key=5)
def influence(
    data: Path,
    /,
    *,
    validation: Path,
    out: Path,
    names: Columns,
    source: ModelFile = _MODEL,
    text: str | None = None,
    top: int = 100,
    solver: Solver = "auto",
    json: bool = False,
    reading: Reading = _READING,
) -> None:
    """Write the training rows that most widen a model's gap, and print what they have in common.

    Args:
        data: The rows that the model was trained on.
        validation: A file of other rows.
        out: The file for the rows, the most harmful first.
        text: The column of text that the model reads.
        top: How many rows to write; 0 for all.
        solver: How a network's or a linear model's curvature is inverted.
        json: Print the results as JSON.
    """
    from fairfront.cli import explaining

    explaining.influence(data, validation, out, names, source, text, top, solver, json, reading)


@app.command(sort_key=6)
def predict(
    front: Path,
    data: Path,
    /,
    *,
    out: Path,
    point: int | None = None,
    id: str | None = None,
    json: bool = False,
    wanted: Wanted = _WANTED,
    source: ModelFile = _MODEL,
    reading: Reading = _READING,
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
    from fairfront.cli import deploying

    deploying.predict(deploying.choose(front, source, wanted, point), data, out, id, json, reading)


@app.command(sort_key=7)
def export(
    front: Path,
    /,
    *,
    out: Path,
    point: int | None = None,
    json: bool = False,
    wanted: Wanted = _WANTED,
    source: ModelFile = _MODEL,
) -> None:
    """Write one point's model, to run without fairfront.

    Args:
        front: The folder of a saved front.
        out: A .onnx file, or a file in the model's own format.
        point: The point's number in the front's table.
        json: Print the results as JSON.
    """
    from fairfront.cli import deploying

    deploying.export(deploying.choose(front, source, wanted, point), out, json)
