"""`fairfront influence`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fairfront.cli.arguments import check_output
from fairfront.cli.model_files import read_model
from fairfront.cli.options import Columns, FileOptions, ModelFile
from fairfront.errors import InputError, check_count
from fairfront.presentation.terminal import note, print_json, print_table, say
from fairfront.progress import show_progress

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from fairfront.core.types import ColumnName

_DEFAULT_TOP = 100
"""So many rows are written by default, and are summarised when all are written."""
_STANDS_OUT = 0.05
"""A value's share of a hundred rows varies by about this much by chance."""
_MOST_TRAITS = 8
"""About what a reader takes in at a glance."""
_MOST_LISTED_NUMBERS = 12
"""A column with more distinct numbers or dates than a year has months is cut into quarters."""
_SAMPLE_ROWS = 10_000
"""So many rows show whether a column has more values than that."""


def influence(
    data: Path,
    /,
    *,
    validation: Path,
    out: Path,
    names: Columns = Columns(),
    source: ModelFile = ModelFile(),
    text: str | None = None,
    top: int = _DEFAULT_TOP,
    solver: str = "auto",
    json: bool = False,
    reading: FileOptions = FileOptions(),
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

    from fairfront.api.repair import influence as influence_of_rows
    from fairfront.cli.inputs import Inputs
    from fairfront.io.tables.writing import check_table_path, write_table

    check_count("--top", top, least=0)
    check_output(out, data, validation, source.model, names.policy)
    check_table_path(out)
    model = read_model(source)
    if model is None:
        raise InputError("Name the fitted model with --model.")
    inputs = Inputs([data, validation], names, reading, text=text, model=model, keep_all=True)
    inputs.source.refuse_offset("influence")
    table = inputs.tables[0]
    assert table is not None
    arguments = inputs.arguments()
    arguments.pop("clusters", None)  # they change intervals, and influence has none
    with show_progress():
        scores = influence_of_rows(model, **arguments, solver=solver)

    ranked = scores.sort_values(ascending=False, kind="stable")
    harmful = ranked[ranked > 0].head(top or _DEFAULT_TOP)
    written = harmful if top else ranked
    rows = pd.DataFrame({"row": written.index + 1, "influence": written})
    write_table([rows.join(table, rsuffix=" (data)")], out)
    note(f"Wrote {len(rows):,} rows to {out}. Rows are numbered from 1, without the header and blank rows.")

    traits = _common_traits(table.select_dtypes(exclude="string"), harmful.index)
    total = float(harmful.sum())
    if json:
        in_common = [asdict(trait) for trait in traits]
        print_json({"out": str(out), "rows": len(rows), "total_influence": total, "in_common": in_common})
        return
    say(
        f"Without the {len(harmful):,} most harmful rows, the smooth gap would fall by about {total:.4f}. "
        "They have in common:"
    )
    lines = [[trait.column, trait.value, f"{trait.share:.0%}", f"{trait.overall:.0%}"] for trait in traits]
    print_table(["column", "value", "these rows", "all rows"], lines, left=2)


@dataclass(frozen=True)
class _Trait:
    """A value or a range of one column. The fields are the keys of the JSON output."""

    column: "ColumnName"
    value: str
    share: float
    """The share of the chosen rows that have it."""
    overall: float
    """The share of all rows that have it."""


def _common_traits(table: "pd.DataFrame", rows: "pd.Index") -> list[_Trait]:
    """The values that most stand out among these rows, at most one for each column."""
    if not len(rows):
        return []
    places = table.index.get_indexer(rows)
    traits = [_strongest_trait(column, places) for _, column in table.items()]
    standing_out = [trait for trait in traits if trait.share > trait.overall + _STANDS_OUT]
    standing_out.sort(key=lambda trait: trait.share - trait.overall, reverse=True)
    return standing_out[:_MOST_TRAITS]


def _strongest_trait(column: "pd.Series", places: "np.ndarray") -> _Trait:
    """The value whose share of the rows at `places` most exceeds its share of all rows."""
    import numpy as np

    is_range = column.dtype.kind in "iufM" and column.iloc[:_SAMPLE_ROWS].nunique() > _MOST_LISTED_NUMBERS
    codes = _quarters(column) if is_range else column.factorize(use_na_sentinel=False)[0]
    overall = np.bincount(codes) / len(codes)
    among_chosen = np.bincount(codes[places], minlength=len(overall)) / len(places)
    best = (among_chosen - overall).argmax()

    values = column[codes == best].dropna()
    if values.empty:
        words = "(missing)"
    elif is_range:
        words = f"{values.min()} to {values.max()}"
    else:
        words = str(values.iloc[0])
    return _Trait(column.name, words, float(among_chosen[best]), float(overall[best]))


def _quarters(column: "pd.Series") -> "np.ndarray":
    """Each row's quarter of the column, from 0 to 3, or 4 for a gap."""
    codes = 4 * column.isna().to_numpy()
    for quartile in column.quantile([0.25, 0.5, 0.75], interpolation="lower"):
        codes += (column > quartile).to_numpy(int, na_value=0)
    return codes
