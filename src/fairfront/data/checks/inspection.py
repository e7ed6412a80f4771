"""The one step that checks the rows of a fit or a repair."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd

from fairfront.core.attributes import Attributes, CellRules
from fairfront.core.columns import cluster_codes
from fairfront.core.findings import Check, Finding, Statement, Statements
from fairfront.core.grouping import Grouping
from fairfront.core.types import ColumnName
from fairfront.data.checks.association import joint
from fairfront.data.checks.columns import Screening, screen
from fairfront.data.checks.dependence import StatedClusters, find_dependence
from fairfront.data.checks.identifiers import IdKind, identity
from fairfront.data.checks.leaks import leaks, sources_of_probabilities
from fairfront.data.given import CheckedRows
from fairfront.data.rows import CodedRows, is_table
from fairfront.errors import listing


@dataclass(frozen=True)
class Answers:
    """What the user has already settled."""

    keep: Collection[ColumnName] = ()
    drop: Collection[ColumnName] = ()
    stated: Statements = frozenset()
    texts: Collection[ColumnName] = ()


@dataclass(frozen=True)
class Inspection:
    rows: dict[str, CodedRows]
    """Every row of each role, with clusters, copies and doubtful weight marked."""
    columns: Screening
    sources: list[ColumnName]
    """The columns that the groups' probabilities were made from."""
    findings: list[Finding]
    cluster_column: ColumnName | None


def inspect_rows(
    rows: Mapping[str, CodedRows],
    given: Mapping[str, CheckedRows],
    protected: Mapping[ColumnName, CellRules],
    answers: Answers,
    own_model: bool,
    certifies: bool,
    thinning: float,
) -> Inspection:
    """Run every check on the rows and their columns.

    Args:
        rows, given: Each role's rows, as codes and as the user passed them.
        protected: How the cells of each protected attribute are read.
        own_model: The model is the user's own, and is already fitted.
        certifies: Some rows will certify, so it matters whether they are independent.
        thinning: The most rows of its training that one of the training rows stands for.
    """
    first_role, training = next(iter(rows.items()))
    codes, named = _group_codes(given[first_role].attributes, protected, training.position)
    ids = given[first_role].cluster_ids
    persons = None if ids is None else cluster_codes(ids)[training.position]
    columns = screen(
        training.X, training.levels, codes, named, answers.keep, answers.drop, own_model, persons, answers.texts
    )

    matters = certifies or Statement.REPEATS_ARE_COPIES in answers.stated
    clusters: dict[str, StatedClusters] = {role: part.clusters if matters else False for role, part in given.items()}
    dependence = find_dependence(rows, clusters, _with_later_persons(columns, rows), answers.stated, thinning)
    if first_role != "training":  # nothing is fitted, so no column is withheld or asked about
        return Inspection(dependence.rows, columns, [], dependence.findings, dependence.cluster_column)
    findings = columns.findings + dependence.findings

    for name in leaks(training, columns.withheld):
        text = f"The column {name!r} gives the label away. If it is not known at the time of a decision, drop it."
        warnings.warn(text, stacklevel=2)
        findings.append(Finding(Check.LEAK, text))
    sources = sources_of_probabilities(training, [*columns.withheld, *answers.keep, *answers.texts])
    if sources:
        text = (
            f"The groups' probabilities seem to be made from {listing(sources)}. A correction could close their "
            "estimates of a gap through such a column and leave the true gap open, so it reads none where it has "
            "other columns to read. To let it, name one in keep= (--keep)."
        )
        findings.append(Finding(Check.SOURCE_OF_PROBABILITIES, text))
    return Inspection(dependence.rows, columns, sources, findings, dependence.cluster_column)


def _with_later_persons(columns: Screening, rows: Mapping[str, CodedRows]) -> Screening:
    """An id that differs on every row of the first role may repeat in the others, and so be a person's after all."""
    row_ids = [name for name, kind in columns.identities.items() if kind is IdKind.ROW]
    if len(rows) == 1 or not row_ids or not all(is_table(own.X) for own in rows.values()):
        return columns
    tables = [pd.DataFrame(own.X, copy=False) for own in rows.values()]
    levels = np.concatenate([own.levels for own in rows.values()])
    pattern = np.concatenate([own.groups.pattern for own in rows.values()])
    persons = {
        name: IdKind.PERSON
        for name in row_ids
        if all(name in table for table in tables)
        and identity(pd.concat([table[name] for table in tables], ignore_index=True), levels, pattern) is IdKind.PERSON
    }
    return replace(columns, identities=columns.identities | persons)


def group_pattern(attributes: Attributes, grouping: Grouping, protected: Collection[ColumnName]) -> np.ndarray:
    """A code for each row's groups in the protected attributes together."""
    rules = {name: own for name, own in grouping.rules(attributes).items() if name in protected}
    (pattern, *_), _ = _group_codes(attributes, rules, np.arange(len(attributes.rows)))
    return pattern


def _group_codes(
    attributes: Attributes, protected: Mapping[ColumnName, CellRules], positions: np.ndarray
) -> tuple[list[np.ndarray], list[ColumnName]]:
    """Each way to group the rows at these positions, and the names of the columns that the groups came from."""
    codes: list[np.ndarray] = []
    named: list[ColumnName] = []
    for name, rules in protected.items():
        attribute = attributes[name]
        codes += [own[positions] for own in attribute.telling_codes(rules)]
        named += [column for column in dict.fromkeys([name, *attribute.table.columns]) if isinstance(column, str)]
    if len(codes) != 1:  # their intersections come first
        together = reduce(joint, codes, np.zeros(len(positions), dtype=np.intp))
        codes.insert(0, np.where(np.min([together, *codes], axis=0) < 0, -1, together))
    return codes, named
