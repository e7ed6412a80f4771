"""`influence`: the training rows that do most harm, and what they have in common."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import fairfront as ff
from fairfront.cli.arguments import check_output
from fairfront.cli.inputs import Inputs
from fairfront.cli.model_files import read_model
from fairfront.cli.options import Columns, ModelFile, Reading
from fairfront.cli.terminal import note, print_json, print_table, say
from fairfront.errors import InputError, check_count
from fairfront.io.tables.writing import check_table_path, write_table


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
    """The values that most stand out among `rows`, one a column."""
    places = table.index.get_indexer(rows)
    traits = [_trait(column, places) for _, column in table.items()] if len(rows) else []
    standing = [trait for trait in traits if trait["share"] > trait["overall"] + 0.05]
    return sorted(standing, key=lambda trait: trait["overall"] - trait["share"])[:most]


def _trait(column: pd.Series, places: np.ndarray) -> dict[str, Any]:
    """A column of many numbers or dates is cut into quarters."""
    if is_range := column.dtype.kind in "iufM" and column.iloc[:10_000].nunique() > 12:
        edges = column.quantile([0.25, 0.5, 0.75], interpolation="lower")
        codes = sum((column > edge).to_numpy(int, na_value=0) for edge in edges) + 4 * column.isna().to_numpy()
    else:
        codes = pd.factorize(column, use_na_sentinel=False)[0]
    overall = np.bincount(codes) / len(codes)
    among = np.bincount(codes[places], minlength=len(overall)) / len(places)
    best = (among - overall).argmax()
    values = column[codes == best].dropna()
    value = "(missing)" if values.empty else f"{values.min()} to {values.max()}" if is_range else str(values.iloc[0])
    return {"column": column.name, "value": value, "share": float(among[best]), "overall": float(overall[best])}
