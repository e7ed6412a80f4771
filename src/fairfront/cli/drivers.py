"""`fairfront drivers`."""

from pathlib import Path

from fairfront.cli.arguments import check_outputs
from fairfront.cli.model_files import read_model
from fairfront.cli.options import Columns, FileOptions, ModelFile, Wanted
from fairfront.errors import InputError, check_count
from fairfront.presentation.terminal import note, print_json


def drivers(
    data: Path,
    /,
    *,
    front: Path | None = None,
    point: int | None = None,
    text: str | None = None,
    top: int = 15,
    max_rows: int | None = None,
    out: Path | None = None,
    report: Path | None = None,
    json: bool = False,
    names: Columns = Columns(),
    source: ModelFile = ModelFile(),
    reading: FileOptions = FileOptions(),
) -> None:
    """Print each feature's part in the difference between groups: for a --model, or before and after a repair.

    Args:
        data: The rows to explain. They need no labels.
        front: The folder of a saved front.
        point: The point's number in the front's table. By default, the one chosen when it was saved.
        text: The column of text that the model reads.
        top: How many features to print; 0 for all.
        max_rows: With more rows than this, a sample is explained. By default 20,000.
        out: A .csv, .tsv, .jsonl or .parquet file for every feature's parts.
        report: An HTML file for the front's report, with the drivers on it.
        json: Print the results as JSON.
    """
    from fairfront.api.files import report as write_report
    from fairfront.cli.arguments import separated
    from fairfront.cli.explaining import Explaining, before_and_after, long_form, print_drivers
    from fairfront.cli.saved_point import choose
    from fairfront.core.findings import read_statements
    from fairfront.io.tables.writing import check_table_path, write_table

    check_count("--top", top, least=0)
    if front is None and source.model is None:
        raise InputError("Name a fitted model with --model, or a saved front with --front.")
    if front is None and (point is not None or report):
        raise InputError("--point and --report need --front, the folder of a saved front.")
    if report and point is not None:
        raise InputError("The report is of the point that was chosen, so --report takes no --point.")
    choice = choose(front, source, Wanted(), point, read_statements(separated(names.assume))) if front else None
    check_outputs([out, report], data, names.policy, *(choice.inputs if choice else [source.model]))
    if out:
        check_table_path(out)

    models = {"model": read_model(source)} if choice is None else before_and_after(choice)
    earlier = choice.conventions if choice else None
    explaining = Explaining(data, names, reading, earlier, text, models, max_rows)
    if report and choice:
        explained_front, tables = explaining.for_report(choice.front)
        write_report(explained_front, report)
        note(f"Wrote the report to {report}.")
    else:
        tables = explaining.tables()

    for attribute, table in tables.items():
        for line in table.attrs["notes"]:
            note(line)
        if not json:
            print_drivers(table, attribute, top)
    parts = long_form(tables)
    if out:
        write_table([parts.astype(dict.fromkeys(["feature", "group", "reference"], str))], out)
    if json:
        print_json({"point": None if choice is None else choice.number, "drivers": parts.to_dict("records")})
