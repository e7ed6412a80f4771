"""Finding the rows that may not be independent: copies, one person's rows, and those that two roles share.

A doubt is met in the mildest way that holds whether or not it is right. Rows that may belong together form a cluster.
A small share of rows that may not belong at all widens the bounds. Anything more is a question.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fairfront.core.columns import cluster_codes
from fairfront.core.findings import Check, Finding, Statement, Statements, WayOut, settle
from fairfront.core.types import ColumnName
from fairfront.data.checks.association import joint
from fairfront.data.checks.columns import ROW_ID, Screening
from fairfront.data.checks.copies import find_copies, surplus_shares
from fairfront.data.checks.fingerprints import comparable, fingerprints, rough_fingerprints, without_columns
from fairfront.data.checks.identifiers import IdKind, outstanding_codes, without_placeholders
from fairfront.data.checks.overlap import HashedRows, codes_across_roles, persons_across, shares_also_in
from fairfront.data.rows import CodedRows, is_table

StatedClusters: TypeAlias = pd.Series | Literal[False] | None
"""What the user says of one role's clusters: each row's id, False for independent rows, or nothing."""

MOST_IN_DOUBT = 0.05
"""The bounds allow for up to this share of rows that may not belong. More would leave no usual tolerance in reach."""
_MOST_IF_INDEPENDENT = 0.25
"""Rows that are said to be independent are still refused if this share of them is another role's."""

_IF_INDEPENDENT = WayOut.stating(Statement.INDEPENDENT_ROWS, "If they are different people who look alike")
_IF_COPIES = WayOut.stating(Statement.REPEATS_ARE_COPIES, "If they are copies, which should count once")
_IF_PLACEHOLDERS = WayOut.stating(Statement.PLACEHOLDER_IDS, "If they stand for unknown persons, as 0 or UNKNOWN may")
_IF_RETURNING = WayOut.stating(Statement.SPLIT_BY_TIME, "If the rows were split by time, and persons return")


@dataclass
class Dependence:
    """Each role's rows with their clusters, copies and doubtful weight marked, and what was found."""

    rows: dict[str, CodedRows]
    findings: list[Finding] = field(default_factory=list)
    cluster_column: ColumnName | None = None
    """The column by which rows were found to belong together."""

    def doubt(self, role: str, shares: np.ndarray) -> None:
        """Let the bounds allow for these shares of the rows' weights to have any outcome."""
        rows = self.rows[role]
        lacking = rows.weights * shares / (1 - shares)
        self.rows[role] = replace(rows, lacking=lacking if rows.lacking is None else rows.lacking + lacking)

    def cluster(self, role: str, codes: np.ndarray) -> None:
        rows = self.rows[role]
        self.rows[role] = replace(rows, clusters=_merged(rows.clusters, codes))


def find_dependence(
    roles: Mapping[str, CodedRows],
    clusters: Mapping[str, StatedClusters],
    columns: Screening,
    stated: Statements,
    thinning: float = 1.0,
) -> Dependence:
    """Mark the rows of each role. No row is dropped.

    Args:
        roles: The rows of each role that the user gave. The first fit, and the last certify.
        clusters: Each role's `clusters` argument.
        columns: What the training rows' columns were found to be.
        stated: The user's statements.
        thinning: A sample of the training rows shows up to so many times too few of those that another role shares.
    """
    found = Dependence(dict(roles))
    are_independent = Statement.INDEPENDENT_ROWS in stated
    searched = [role for role in roles if clusters[role] is not False and clusters.get("training") is not False]
    searched = [] if are_independent else searched
    with_ids = _mark_stated_clusters(found, clusters, stated)
    person_id = _mark_persons(found, [role for role in searched if role not in with_ids], columns, stated)

    hashed = {}
    for role, rows in roles.items():
        content = without_columns(rows.X, columns.not_content)
        hashed[role] = HashedRows(rows, fingerprints(content))
        if role in searched:
            copies = find_copies(content, hashed[role].features, rows.marks, rows.groups.pattern)
            if copies is None and Statement.REPEATS_ARE_COPIES in stated:
                copies = pd.factorize(hashed[role].records(with_labels=True))[0]
            if copies is not None and copies.max() + 1 < len(copies):
                hashed[role] = hashed[role]._replace(is_copy=pd.Index(copies).duplicated())
                _mark_copies(found, role, copies, stated)

    for first, second in combinations(roles, 2):
        is_searched = first in searched and second in searched and Statement.SPLIT_BY_TIME not in stated
        shares = np.zeros(1) if are_independent else _shares_also_in(hashed[first], hashed[second], columns, stated)
        factor = thinning if first == "training" else 1.0
        if is_searched and person_id is not None:
            is_trait = columns.identities[person_id] is IdKind.TRAIT and shares.any()
            is_trait_of_copies = is_trait and _are_mostly_copies(found, first, second, person_id, shares)
            is_id_of_copies = columns.withheld.get(person_id) is ROW_ID and shares.max() > MOST_IN_DOUBT
            are_copies = is_trait_of_copies or is_id_of_copies
            if not are_copies and _mark_shared_persons(found, first, second, person_id, factor):
                continue
        _mark_shared_rows(found, first, second, np.minimum(shares * factor, 1), is_searched)
    if any(finding.check is Check.SHARED_ROWS and finding.ways_out for finding in found.findings):
        # Copies that lie in several roles cannot be counted once, so that question would offer a false way out.
        found.findings = [finding for finding in found.findings if finding.check is not Check.COPIES]
    return found


def _are_mostly_copies(found: Dependence, first: str, second: str, name: ColumnName, shares: np.ndarray) -> bool:
    """Whether copied rows explain why two roles share values of the column. A few do not hide returning persons."""
    if shares.max() > MOST_IN_DOUBT:
        return True
    return bool(2 * shares.sum() >= persons_across(found.rows[first], found.rows[second], name).sum())


def _shares_also_in(first: HashedRows, second: HashedRows, columns: Screening, stated: Statements) -> np.ndarray:
    """As `shares_also_in`. Rows that lost some digits or got another stamp on their way count too, if they are many."""
    tables = comparable(first.rows.X, second.rows.X)
    ours, theirs = (without_columns(X, columns.not_content) for X in tables or (first.rows.X, second.rows.X))
    if tables:
        first, second = first._replace(features=fingerprints(ours)), second._replace(features=fingerprints(theirs))
    shares = shares_also_in(first, second)
    if shares.max() > MOST_IN_DOUBT or any(kind is not IdKind.ROW for kind in columns.identities.values()):
        return shares  # a person's own fractions recur with the person, which is for `_mark_shared_persons` to judge
    rough = rough_fingerprints(ours, theirs, stamps=Statement.SPLIT_BY_TIME not in stated)
    if rough is None:
        return shares
    roughly = shares_also_in(first._replace(features=rough[0]), second._replace(features=rough[1]))
    return roughly if roughly.max() > _MOST_IF_INDEPENDENT else shares


def _mark_stated_clusters(found: Dependence, clusters: Mapping[str, StatedClusters], stated: Statements) -> list[str]:
    """Return the roles that have ids."""
    ids = {role: own.iloc[found.rows[role].position] for role, own in clusters.items() if isinstance(own, pd.Series)}
    if not ids:
        return []
    if Statement.PLACEHOLDER_IDS in stated:
        ids = {role: without_placeholders(own, found.rows[role].groups.pattern) for role, own in ids.items()}
    ends = np.cumsum([len(column) for column in ids.values()])
    codes = dict(zip(ids, np.split(cluster_codes(pd.concat(ids.values())), ends)))
    for role, own in codes.items():
        found.cluster(role, own)
    found.findings += _notes_on_placeholder(pd.concat(ids.values()))
    matched = dict(zip(ids, np.split(codes_across_roles(pd.concat(ids.values())), ends)))
    for first, second in combinations(matched, 2):
        shared = len(np.intersect1d(matched[first], matched[second]))
        if shared and Statement.SPLIT_BY_TIME not in stated:
            text = (
                f"{shared:,} clusters have both {first} and {second} rows, which may flatter the model. Split the rows "
                "by cluster, as scikit-learn's GroupShuffleSplit does, and give no two clusters one id."
            )
            found.findings.append(Finding(Check.SHARED_PERSONS, text, (_IF_RETURNING,)))
    return list(ids)


def _notes_on_placeholder(ids: pd.Series) -> list[Finding]:
    """An id that is kept as one cluster may yet stand for many persons."""
    rows = np.count_nonzero(outstanding_codes(ids) >= 0)
    text = (
        f"{rows:,} rows are in a few clusters far larger than the others, which widens the bounds. If such an id "
        "stands for an unknown person, as 0 or UNKNOWN may, leave it blank."
    )
    return [Finding(Check.PERSONS, text)] if rows else []


def _mark_persons(found: Dependence, roles: list[str], columns: Screening, stated: Statements) -> ColumnName | None:
    """Cluster by the column that points to persons most surely. Return its name, if its values are persons' own."""
    tables = {role: pd.DataFrame(found.rows[role].X, copy=False) for role in roles if is_table(found.rows[role].X)}
    for kind in (IdKind.PERSON, IdKind.TRAIT, IdKind.RARE):
        names = [name for name, own in columns.identities.items() if own is kind]
        everywhere = [name for name in names if tables and all(name in table for table in tables.values())]
        if kind is IdKind.PERSON and names and len(tables) > 1 and not everywhere:
            lacking = next(role for role, table in tables.items() if names[0] not in table)
            text = f"The column {names[0]!r} names persons, and the {lacking} rows lack it. Add it, or give clusters."
            found.findings.append(Finding(Check.PERSONS, text, (_IF_INDEPENDENT,)))
        names = everywhere
        if not names:
            continue
        first_table = next(iter(tables.values()))
        coarsest = min(names, key=lambda name: first_table[name].nunique())
        unknown, each_ids = 0, []
        for role, table in tables.items():
            ids = without_placeholders(table[coarsest], found.rows[role].groups.pattern)
            unknown += table[coarsest].count() - ids.count()
            found.cluster(role, cluster_codes(ids))
            each_ids.append(ids)
        found.findings.append(clustered_by(coarsest, unknown, stated))
        found.findings += _notes_on_placeholder(pd.concat(each_ids))
        found.cluster_column = coarsest
        is_in_all = all(is_table(own.X) and coarsest in pd.DataFrame(own.X[:1]) for own in found.rows.values())
        return coarsest if kind is not IdKind.RARE and is_in_all else None
    return None


def found_clusters(column: pd.Series, pattern: np.ndarray, stated: Statements) -> tuple[pd.Series, list[str]]:
    """The ids of a column that was found to name persons, and notes. Any placeholder is asked about."""
    ids = without_placeholders(column, pattern)
    return ids, settle([clustered_by(column.name, column.count() - ids.count(), stated)])


def clustered_by(name: ColumnName, unknown: int, stated: Statements) -> Finding:
    """`unknown` rows have an id that may be a placeholder, or one account that many people use."""
    said = f"Rows with the same {name!r} are a cluster: no split here parts them, and they widen the intervals."
    if not unknown:
        return Finding(Check.PERSONS, said)
    if Statement.PLACEHOLDER_IDS in stated:
        return Finding(
            Check.PERSONS, f"{said} {unknown:,} rows have a placeholder, and each counts as another person's."
        )
    question = (
        f"The column {name!r} names persons, but {unknown:,} rows of different groups share a few of its values. If "
        "each such value is one account, whose rows belong together, pass the column as clusters= (--cluster)."
    )
    return Finding(Check.PERSONS, question, (_IF_PLACEHOLDERS,))


def _mark_copies(found: Dependence, role: str, copies: np.ndarray, stated: Statements) -> None:
    """`copies` are codes that a row shares with its copies."""
    found.cluster(role, copies)
    rows = found.rows[role]
    is_copy = pd.Index(copies).duplicated()
    repeats = f"{is_copy.sum():,} {role} rows repeat others in every feature, label and group"
    if Statement.REPEATS_ARE_COPIES in stated:
        found.rows[role] = replace(rows, is_copy=is_copy)
        found.findings.append(Finding(Check.COPIES, f"{repeats}. As you stated, they count once in every rate."))
        return

    note = f"{repeats}. They all count, no split here parts them, and they widen the intervals."
    surplus = surplus_shares(copies, joint(rows.marks, rows.groups.pattern), bool(rows.has_label.any()))
    certifies = role == list(found.rows)[-1]
    if not certifies:
        if role == "training" and surplus.any():  # the rows that certify say whom the fit should aim at
            found.rows[role] = replace(rows, is_copy=is_copy)
        found.findings.append(Finding(Check.COPIES, note))
    elif surplus.max() > MOST_IN_DOUBT:
        question = f"{repeats}, as oversampling leaves them, and the rates depend on whether they count."
        found.findings.append(Finding(Check.COPIES, question, (_IF_COPIES, _IF_INDEPENDENT)))
    else:
        if surplus.any():
            found.doubt(role, surplus)
        found.findings.append(Finding(Check.COPIES, note))


def _mark_shared_persons(found: Dependence, first: str, second: str, name: ColumnName, thinning: float) -> bool:
    """Return whether the two roles share any."""
    rows = found.rows[second]
    is_shared = persons_across(found.rows[first], rows, name)
    if not is_shared.any():
        return False
    level = rows.levels.astype(np.intp) + 1
    shares = (np.bincount(level, is_shared) / np.maximum(np.bincount(level), 1))[level] * thinning
    fact = f"{is_shared.sum():,} {second} rows have the {name!r} of {first} rows"
    advice = "Split them by that column, as scikit-learn's GroupShuffleSplit does. With data=, name it in clusters=."
    _meet_sharing(found, second, shares, Finding(Check.SHARED_PERSONS, fact, (_IF_RETURNING, _IF_INDEPENDENT)), advice)
    return True


def _mark_shared_rows(found: Dependence, first: str, second: str, shares: np.ndarray, is_searched: bool) -> None:
    if shares.max() > (0 if is_searched else _MOST_IF_INDEPENDENT):
        fact = (
            f"At least about {shares.sum():,.0f} of the {second} rows are the {first} rows, or copies that overlap them"
        )
        advice = "Give each role rows of its own, and split them before you oversample or join them."
        _meet_sharing(found, second, shares, Finding(Check.SHARED_ROWS, fact, (_IF_INDEPENDENT,)), advice)


def _meet_sharing(found: Dependence, role: str, shares: np.ndarray, fact: Finding, advice: str) -> None:
    """Ask about the rows that `role` shares with another, or allow for them if they are few."""
    if shares.max() > MOST_IN_DOUBT:
        found.findings.append(replace(fact, text=f"{fact.text}, which may flatter the model. {advice}"))
        return
    found.doubt(role, shares)
    found.findings.append(Finding(fact.check, f"{fact.text}. They count, and the bounds allow for leaving them out."))


def _merged(first: np.ndarray | None, second: np.ndarray) -> np.ndarray:
    """Join two columns of cluster codes, so that rows which share either code share a cluster."""
    if first is None:
        return second
    # Each code is a node of a graph, and each row an edge between its two codes.
    offset = first.max() + 1
    nodes = offset + second.max() + 1
    edges = sparse.coo_array((np.ones(len(first)), (first, second + offset)), shape=(nodes, nodes))
    _, component = connected_components(edges, directed=False)
    return component[first]
