"""Finding a person's id among the columns of a file that no model reads, which the library is never shown."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd

from fairfront.cli.arguments import separated
from fairfront.cli.labelled_file import LabelledFile
from fairfront.cli.table_files import find_all
from fairfront.core.columns import spelling
from fairfront.core.findings import Statement, Statements, read_statements
from fairfront.data.checks.dependence import found_clusters
from fairfront.data.checks.identifiers import IdKind, identity
from fairfront.data.checks.inspection import group_pattern
from fairfront.io.tables.reading import TableFile

_OF_PERSONS = (IdKind.PERSON, IdKind.TRAIT)


def unread_columns(source: LabelledFile, file: TableFile, read: Collection[str | None]) -> list[str]:
    """There are none to look at if the user has said what the clusters are, and nothing of copies."""
    names, stated = source.names, _stated(source)
    are_settled = names.cluster or names.independent or Statement.INDEPENDENT_ROWS in stated
    if are_settled and Statement.REPEATS_ARE_COPIES not in stated:
        return []
    return [name for name in file.names if name not in read and name not in file.twins]


def _stated(source: LabelledFile) -> Statements:
    return read_statements(separated(source.names.assume))


def under_first_names(cells: pd.DataFrame, first: Iterable[str]) -> pd.DataFrame:
    """A later file's columns, under the names that the first file spells them by."""
    by_spelling = {spelling(name): name for name in first if name not in cells}
    return cells.rename(columns=lambda name: by_spelling.get(spelling(name), name))


def telling_apart(source: LabelledFile, cells: Sequence[pd.DataFrame]) -> list[str]:
    """Where repeats are stated to be copies, they must repeat in every column that is not dropped, read or not."""
    if Statement.REPEATS_ARE_COPIES not in _stated(source):
        return []
    dropped = find_all(source.file, source.names.drop)
    return [name for name in cells[-1] if name not in dropped]


def person_ids(
    source: LabelledFile, tables: Sequence[pd.DataFrame], cells: Sequence[pd.DataFrame]
) -> dict[str, IdKind]:
    """The unread `cells` that point to persons, in one file or in all together. The surest and coarsest come first."""
    found = {}
    shared = [name for name in cells[0] if all(name in own for own in cells)]
    together = [(pd.concat(tables), pd.concat(own[shared] for own in cells))] if shared and len(cells) > 1 else []
    for table, own in [*zip(tables, cells), *together]:
        if not own.shape[1]:
            continue
        table = table.reset_index(drop=True)
        pattern = _pattern(source, table)
        for name, column in own.items():
            if (kind := identity(typed(column), _levels(source, table), pattern)) in _OF_PERSONS:
                found[str(name)] = _OF_PERSONS.index(kind), column.nunique()
    return {name: _OF_PERSONS[found[name][0]] for name in sorted(found, key=lambda name: found[name])}


def unread_clusters(
    source: LabelledFile, table: pd.DataFrame, ids: pd.Series, earlier: Statements = frozenset()
) -> tuple[pd.Series, list[str]]:
    """As `found_clusters`. `earlier` is what was stated when the front was made."""
    return found_clusters(ids, _pattern(source, table), _stated(source) | earlier)


def _pattern(source: LabelledFile, table: pd.DataFrame) -> np.ndarray:
    return group_pattern(source.attributes(table.reset_index(drop=True)), source.grouping, source.asked.protected)


def _levels(source: LabelledFile, table: pd.DataFrame) -> np.ndarray:
    if source.label is None:
        return np.zeros(len(table), dtype=np.intp)
    labels = table[source.label]
    are_numbers = source.names.task == "regression" or source.names.label_threshold is not None
    return np.asarray(pd.factorize(labels > labels.median() if are_numbers else labels)[0])


def typed(cells: pd.Series) -> pd.Series:
    """As numbers, if all of them are."""
    codes, values = pd.factorize(cells)
    numbers = pd.to_numeric(pd.Series(np.asarray(values, dtype=object)), errors="coerce")
    if numbers.isna().any() or not numbers.is_unique:
        return cells.astype(object)
    return pd.Series(numbers.array.take(codes, allow_fill=bool((codes < 0).any())), cells.index)
