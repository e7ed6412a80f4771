"""`fairfront influence`."""

from pathlib import Path

from fairfront.cli.arguments import check_output
from fairfront.cli.model_files import read_model
from fairfront.cli.options import Columns, ModelFile, Reading
from fairfront.cli.terminal import note, print_json, print_table, say
from fairfront.errors import InputError, check_count
from fairfront.progress import show_progress


def influence(
    data: Path,
    /,
    *,
    validation: Path,
    out: Path,
    names: Columns = Columns(),
    source: ModelFile = ModelFile(),
    text: str | None = None,
    top: int = 100,
    solver: str = "auto",
    json: bool = False,
    reading: Reading = Reading(),
) -> None:
    """Write the training rows that most widen a model's gap, and print what they have in common.

    Args:
        data: The rows that the model was trained on.
        validation: A file of other rows.
        out: The file for the rows, the most harmful first.
        text: The column of text that the model reads.
        top: How many rows to write; 0 for all.
        solver: How a network's or a linear model's curvature is inverted, such as cg or exact.
        json: Print the results as JSON.
    """
    import pandas as pd

    from fairfront.api.repair import influence
    from fairfront.cli.common_traits import common_traits
    from fairfront.cli.inputs import Inputs
    from fairfront.io.tables.writing import check_table_path, write_table

    check_count("--top", top, least=0)
    check_output(out, data, validation, source.model, names.policy)
    check_table_path(out)
    model = read_model(source)
    if model is None:
        raise InputError("Name the fitted model with --model.")
    inputs = Inputs([data, validation], names, reading, text=text, model=model, keep_all=True)
    arguments = inputs.arguments()
    arguments.pop("clusters", None)  # they change intervals, and influence has none
    with show_progress():
        scores = influence(model, **arguments, solver=solver)
    table = inputs.tables[0]
    assert table is not None
    ranked = scores.sort_values(ascending=False, kind="stable")
    chosen = ranked[ranked > 0].head(top) if top else ranked
    rows = pd.DataFrame({"row": chosen.index + 1, "influence": chosen})
    write_table([rows.join(table, rsuffix=" (data)")], out)
    harmful = ranked[ranked > 0].head(top or 100)
    traits = common_traits(table.select_dtypes(exclude="string"), harmful.index)
    note(f"Wrote {len(rows):,} rows to {out}. Rows are numbered from 1, without the header and blank rows.")
    if json:
        print_json({"out": str(out), "rows": len(rows), "total_influence": float(harmful.sum()), "in_common": traits})
        return
    say(
        f"Without the {len(harmful):,} most harmful rows, the smooth gap would fall by about {harmful.sum():.4f}. "
        "They have in common:"
    )
    print_table(
        ["column", "value", "these rows", "all rows"],
        [[t["column"], t["value"], f"{t['share']:.0%}", f"{t['overall']:.0%}"] for t in traits],
        left=2,
    )
