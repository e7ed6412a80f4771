"""A file of new rows with their labels and groups, read as a saved front's own files were."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from fairfront.cli.arguments import label_named, separated
from fairfront.cli.asked import Asked
from fairfront.cli.labelled_file import LabelledFile
from fairfront.cli.new_rows import NewRows, read_by_all
from fairfront.cli.offsets import OffsetColumn
from fairfront.cli.options import Columns, FileOptions
from fairfront.cli.policy_options import settled
from fairfront.cli.unread_ids import person_ids, telling_apart, typed, unread_clusters, unread_columns
from fairfront.core.columns import spelling
from fairfront.core.constraints import Constraint
from fairfront.core.findings import read_statements
from fairfront.core.target import Binary
from fairfront.core.types import Json
from fairfront.data.column_schema import NUMBER
from fairfront.data.given import Rows
from fairfront.errors import InputError
from fairfront.io.policy_file import read_policy_file
from fairfront.io.tables.conventions import Conventions
from fairfront.results.front import Front


def labelled_rows(front: Front, path: Path, names: Columns, reading: FileOptions) -> tuple[Rows, Json, list[str]]:
    """Return the rows, the options for forming groups that were given anew, and notes on the file."""
    predictor, target = front[0].predictor, front[0].audit.target
    conventions = Conventions(**front.record.file_reading)
    _check_nothing_changes(front, names)
    if not target.has_decisions:
        names = replace(names, task="regression")
    elif isinstance(target, Binary) and target.label_threshold is not None:
        names = replace(names, label_threshold=target.label_threshold)
    source = LabelledFile(path, names, reading, earlier=conventions)
    _check_same_comparisons(front, source.asked)

    reader = source.interpreter()
    columns = list(dict.fromkeys(filter(None, [source.label, source.weight, source.cluster, *source.groups])))
    read = read_by_all(front)
    features = [str(column.name) for column in read]
    reader.read_by_model = {str(column.name) for column in read if column.kind == NUMBER}
    costs = source.file.find_each(name for name in front[0].costs.columns if name and name not in features)
    reader.kinds |= dict.fromkeys(costs, NUMBER)
    columns += [name for name in costs if name not in columns]
    unread = unread_columns(source, source.file, [*columns, *features])
    cells = pd.concat(source.chunks(source.file, columns + unread))
    table = reader(cells[columns])
    clusters = table.get(source.cluster)
    notes: list[str] = []
    found = front.record.grouping.get("cluster_column")
    found = next((name for name in unread if spelling(name) == spelling(found)), None)
    if source.cluster:
        found = None
    elif found is None and not front.record.grouping.get("clustered"):  # stated clusters must be stated again
        found = next(iter(person_ids(source, [table], [cells[unread]])), None)
    if found is not None:
        clusters, notes = unread_clusters(source, table, cells[found], read_statements(front.record.stated))
    offset_column = OffsetColumn.of(names.offset, names.exposure, conventions)
    stated = read_statements(separated(source.names.assume))
    new_rows = NewRows(path, source.reading, conventions, predictor, None, stated, offset_column, read, source)
    chunks = list(new_rows)
    X = pd.concat(chunk.X for chunk in chunks)
    kept = X.index.get_indexer(table.index)  # --drop-label leaves some rows out

    others = {name: table[name] for name in costs}
    if predictor.schema and predictor.schema.named:
        others |= {name: typed(cells[name]) for name in telling_apart(source, [cells[unread]])}

    rows = Rows(
        X.iloc[kept].assign(**others) if others else X.iloc[kept],
        table.get(source.label),
        source.attributes(table),
        table.get(source.weight),
        False if source.names.independent else clusters,
        None if offset_column is None else np.concatenate([np.asarray(chunk.offset) for chunk in chunks])[kept],
    )
    options: Json = {
        "bins": source.bins,
        "min_group_size": source.names.min_group_size,
        "unknown": source.names.unknown,
    }
    options["small_groups"] = source.names.small_groups
    grouping = {name: value for name, value in options.items() if value}
    return rows, grouping, [*source.file.notes, *reader.notes(), *new_rows.notes(), *notes]


def _check_nothing_changes(front: Front, names: Columns) -> None:
    own, target = front[0].audit.policy, front[0].audit.target
    positive = (target.merged or [target.classes[target.positive_code]]) if isinstance(target, Binary) else []
    named = settled(names, names.policy).positive or []
    if any(label_named(text, positive) not in positive for text in named):
        raise InputError("A front keeps its positive label, so leave --positive out.")
    cut = settled(names, names.policy).label_threshold
    if cut is not None and cut != (target.label_threshold if isinstance(target, Binary) else None):
        raise InputError("A front keeps its label threshold, so leave --label-threshold out.")
    in_policy = read_policy_file(names.policy).constraints
    criteria = [each.criterion for each in in_policy] or separated(names.constraints)
    if criteria and {Constraint(name).criterion for name in criteria} != {each.criterion for each in own}:
        raise InputError("A front keeps its constraints, so new rows cannot be given others. Use fairfront audit.")
    limits = [each.tolerances for each in in_policy]
    most_unknown = {each.max_unknown for each in in_policy} | {settled(names, names.policy).max_unknown}
    has_other_limit = bool(most_unknown - {None, *(each.max_unknown for each in own)})
    if has_other_limit or (limits and limits != [each.tolerances for each in own]):
        raise InputError(
            "These tolerances or limits on unknown groups are not the front's own. Give the front's policy, and test "
            "another tolerance with --max-gap or --min-ratio."
        )


def _check_same_comparisons(front: Front, asked: Asked) -> None:
    """A policy states all the references and strata, and an option only its own."""

    def references(constraints: Sequence[Constraint]) -> set[str]:
        each = (np.ravel(np.array(own.reference, dtype=object)) for own in constraints if own.reference is not None)
        return {spelling(value) for values in each for value in values}

    def strata(constraints: Sequence[Constraint]) -> set[str]:
        return {spelling(each.within) for each in constraints if each.within is not None}

    own = front[0].audit.policy
    is_other_policy = bool(asked.policy) and any(part(asked.policy) != part(own) for part in (references, strata))
    is_other_reference = not set(map(spelling, asked.references.values())) <= references(own)
    if is_other_policy or is_other_reference or (asked.within and spelling(asked.within) not in strata(own)):
        raise InputError("A front keeps its reference groups and strata. To test others, use fairfront audit.")
