"""`influence`: the training rows that do most harm, and what they have in common."""

from pathlib import Path
from typing import Any

import pandas as pd

import fairfront as ff
from fairfront.cli.inputs import Inputs, check_output
from fairfront.cli.model_files import read_model
from fairfront.cli.options import Columns, ModelFile, Reading
from fairfront.cli.terminal import note, print_json, print_table, say
from fairfront.errors import InputError, check_count
from fairfront.files.writing import check_table_path, write_table


def influence(
    data: Path,
    validation: Path,
    out: Path,
    names: Columns,
    source: ModelFile,
    text: str | None,
    top: int,
    solver: str,
    as_json: bool,
    reading: Reading,
) -> None:
    check_count("--top", top, least=0)
    check_output(out, data, validation, source.model)
    check_table_path(out)
    model = read_model(source)
    if model is None:
        raise InputError("Name the fitted model with --model.")
    inputs = Inputs([data, validation], names, reading, text=text, model=model, keep_all=True)
    with ff.show_progress():
        scores = ff.influence(model, **inputs.arguments(), solver=solver)
    table = inputs.tables[0]
    assert table is not None
    ranked = scores.sort_values(ascending=False, kind="stable")
    chosen = ranked[ranked > 0].head(top) if top else ranked
    rows = pd.DataFrame({"row": chosen.index + 1, "influence": chosen})
    write_table([rows.join(table, rsuffix=" (data)")], out)
    harmful = ranked[ranked > 0].head(top or 100)
    traits = common_traits(table.select_dtypes(exclude="string"), harmful.index)
    note(f"Wrote {len(rows):,} rows to {out}. Rows are numbered from 1, without the header and blank rows.")
    if as_json:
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


def common_traits(table: pd.DataFrame, rows: pd.Index, most: int = 8) -> list[dict[str, Any]]:
    """For each column, the value (or quarter of its range) that most stands out among `rows`."""
    traits = []
    for name, column in table.items() if len(rows) else []:
        if column.dtype.kind in "iufM" and column.nunique() > 12:
            quarters = column.groupby(pd.qcut(column.rank(method="min"), 4, duplicates="drop"), observed=True)
            column = quarters.transform(lambda part: f"{part.min()} to {part.max()}")
        column = column.astype(object).where(column.notna(), "(missing)")
        among, overall = column[rows].value_counts(normalize=True), column.value_counts(normalize=True)
        value = (among - overall[among.index]).idxmax()
        traits.append(
            {"column": name, "value": str(value), "share": float(among[value]), "overall": float(overall[value])}
        )
    standing = [trait for trait in traits if trait["share"] > trait["overall"] + 0.05]
    return sorted(standing, key=lambda trait: trait["overall"] - trait["share"])[:most]
