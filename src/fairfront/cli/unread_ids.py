"""Finding a person's id among the columns of a file that no model reads, which the library is never shown."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from fairfront.cli.arguments import separated
from fairfront.cli.labelled_file import LabelledFile
from fairfront.core.attributes import CellRules
from fairfront.core.findings import Statement, read_statements
from fairfront.core.types import ColumnName
from fairfront.data.checks.identifiers import IdKind, identity
from fairfront.data.checks.inspection import group_codes
from fairfront.io.tables.reading import TableFile


def unread_columns(source: LabelledFile, files: Sequence[TableFile], read: Collection[str | None]) -> list[str]:
    """Those that every file has. There are none to look at if the user has said what the clusters are."""
    names = source.names
    if names.cluster or names.independent or Statement.INDEPENDENT_ROWS in read_statements(separated(names.assume)):
        return []
    unread = [name for name in source.file.names if name not in read and name not in source.file.twins]
    return [name for name in unread if all(name in file.names for file in files)]


def person_id(source: LabelledFile, tables: Sequence[pd.DataFrame], cells: Sequence[pd.DataFrame]) -> str | None:
    """The coarsest column of the unread `cells` that names persons, in the last file or in all of them together."""
    if not cells[0].shape[1]:
        return None
    found = {}
    for own_tables, own_cells in [(tables[-1:], cells[-1:]), *([(tables, cells)] if len(tables) > 1 else [])]:
        table = pd.concat(own_tables, ignore_index=True)
        attributes = source.attributes(table)
        rules = source.grouping.rules(attributes)
        protected: dict[ColumnName, CellRules] = {name: rules[name] for name in rules if name in source.asked.protected}
        (pattern, *_), _ = group_codes(attributes, protected, np.arange(len(table)))
        levels = _levels(source, table)
        for name, column in pd.concat(own_cells, ignore_index=True).items():
            if identity(_typed(column), levels, pattern) is IdKind.PERSON:
                found[str(name)] = cells[-1][name].nunique()
    return min(found, key=lambda name: found[name], default=None)


def _levels(source: LabelledFile, table: pd.DataFrame) -> np.ndarray:
    if source.label is None:
        return np.zeros(len(table), dtype=np.intp)
    labels = table[source.label]
    are_numbers = source.names.task == "regression" or source.names.label_threshold is not None
    return np.asarray(pd.factorize(labels > labels.median() if are_numbers else labels)[0])


def _typed(cells: pd.Series) -> pd.Series:
    """As numbers, if all of them are."""
    codes, values = pd.factorize(cells)
    numbers = pd.to_numeric(pd.Series(np.asarray(values, dtype=object)), errors="coerce")
    if numbers.isna().any():
        return cells
    return pd.Series(numbers.array.take(codes, allow_fill=bool((codes < 0).any())))
