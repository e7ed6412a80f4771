"""Measuring a front's models again, on a new holdout."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import pandas as pd

from fairfront.auditing.limit import Tolerance
from fairfront.core.class_labels import ONE_LABEL, agreed_columns, names_by_column
from fairfront.core.columns import as_table
from fairfront.core.findings import Statement, Statements, in_order, read_statements, settle
from fairfront.core.grouping import Grouping
from fairfront.core.groups import MERGED, Partition
from fairfront.core.policy import strata_only
from fairfront.core.types import ColumnName, Json
from fairfront.data.checks.dependence import found_clusters
from fairfront.data.checks.inspection import group_pattern
from fairfront.data.datasets import LazyRows
from fairfront.data.given import CheckedRows, RowsLike, check_form, checked
from fairfront.data.heads import label_of_heads
from fairfront.data.heavy_weights import Tail
from fairfront.data.roles import Reading, Roles, holdout_role
from fairfront.data.rows import CodedRows, as_features, is_table
from fairfront.errors import InputError, listing
from fairfront.front.record import Record, holdout_checksum
from fairfront.front.scoring import Validated
from fairfront.front.search import Candidate, Search
from fairfront.front.seen_rows import marks_of, seen_before
from fairfront.front.selection import Selection, Trial
from fairfront.results.building import SELECTIVE_NOTE, judged
from fairfront.results.point import Point

_OF_ONE_HOLDOUT = {
    Statement.INDEPENDENT_ROWS,
    Statement.REPEATS_ARE_COPIES,
    Statement.SPLIT_BY_TIME,
    Statement.UNSEEN_HOLDOUT,
}
"""These statements say nothing of the next holdout."""


def on_new_holdout(
    points: Sequence[Point],
    record: Record,
    selection: Selection | None,
    tried: Sequence[Trial],
    rows: RowsLike,
    grouping: Json,
    stated: Statements,
) -> tuple[list[Point], Record]:
    """Return the points with their figures on `rows`, and the record with one more round.

    `grouping` holds the options for forming groups that take the place of the record's own.
    """
    roles = _read(points, record, rows, grouping, stated).with_costs(points[0].costs)
    checksum = holdout_checksum(roles.holdout)
    if checksum in [record.checksums.get("holdout"), *(each["checksum"] for each in record.rounds)]:
        _check_is_new(roles.holdout, stated)

    settle(seen_before(record.seen, roles.holdout, [point.predictor.schema for point in points], stated))

    measured = list(points)
    is_selective = False
    judging = replace(roles, stated=roles.stated | (read_statements(record.stated) & {Statement.SCORES_OF_POSITIVE}))
    for places in _by_baseline(points):
        own = [points[place] for place in places]
        search = Search(own[0].predictor, [Candidate(point.predictor) for point in own], own[0].costs, {})
        validated = [Validated.as_saved(point.predictor, point.costs, point.validation) for point in own]
        baseline = next((place for place, point in enumerate(own) if point.is_baseline), 0)
        results = judged(search, validated, baseline, own[baseline].original, judging)
        for place, (audit, change) in zip(places, results):
            chosen_under = _chosen_under(points[place], place, selection)
            measured[place] = replace(points[place], audit=audit, change=change, chosen_under=chosen_under)
            is_selective |= bool(audit.sums.selective.any())

    finished = _round(record, selection, tried)
    notes = [f"The holdout is that of round {len(record.rounds) + 2}. Notes above may be of an earlier one."]
    notes += [*roles.notes, *([SELECTIVE_NOTE] if is_selective else [])]
    all_stated = in_order([*(set(map(Statement, record.stated)) - _OF_ONE_HOLDOUT), *roles.stated])
    # A front keeps nobody's id, so it cannot tell whether the persons of its earlier rows return.
    may_return = {Statement.SPLIT_BY_TIME} if roles.holdout.clusters is not None else set()
    return measured, replace(
        record,
        rows=_sizes(record, _partitions(points[0]), roles),
        checksums=record.checksums | {"holdout": checksum},
        notes=list(dict.fromkeys([*record.notes, *notes])),
        stated=all_stated,
        assumed=in_order(each for each in roles.assumed | may_return if each not in all_stated),
        grouping=record.grouping | grouping,
        class_names=roles.class_names,
        rounds=[*record.rounds, finished],
        seen=[*record.seen, *marks_of({"holdout": roles.holdout}, points[0].predictor.schema)],
    )


def _check_is_new(holdout: CodedRows, stated: Statements) -> None:
    """For rows with an earlier holdout's checksum. That of a dataset is of its labels alone, so it settles nothing."""
    if not isinstance(holdout.X, LazyRows):
        raise InputError(
            "These rows have already been this front's holdout, so they can confirm nothing. Use new rows."
        )
    if Statement.UNSEEN_HOLDOUT not in stated:
        raise InputError(
            "This dataset's labels are those of an earlier holdout, in the same order, so it may be the same one. Use "
            f'new rows. If they are new, pass assume=["{Statement.UNSEEN_HOLDOUT}"].'
        )


def _partitions(point: Point) -> list[Partition]:
    return [result.partition for result in point.audit.one_per_partition]


def _read(points: Sequence[Point], record: Record, rows: RowsLike, grouping: Json, stated: Statements) -> Roles:
    """Read the rows as the front's own were read, and refuse those that would certify less than it is about."""
    first = points[0]
    options = record.grouping | grouping
    new_rows = check_form("holdout", rows)
    new_names = names_by_column(new_rows.y)
    has_words = first.predictor.target.has_words
    names = {} if has_words else agreed_columns({"the front": record.class_names, "the new rows": new_names})
    heads = first.search.settings.get("heads", [])
    labels = [] if not heads or new_rows.y is None else list(map(str, as_table(new_rows.y, "y").columns))
    if len(labels) > 1 or set(labels) & set(heads):  # one column under another name holds the decision's own labels
        new_rows = new_rows._replace(y=label_of_heads(new_rows.y, heads))
    as_passed = checked("holdout", new_rows)
    if has_words and ONE_LABEL in new_names:
        as_passed = replace(as_passed, y=as_passed.y.map(dict(enumerate(new_names[ONE_LABEL]))))
    as_passed = replace(as_passed, X=as_features(first.without_markers(as_passed.X)))
    given = _with_found_clusters(as_passed, options.pop("cluster_column", None), stated)
    if options.pop("weighted", False) and given.sample_weight is None:
        raise InputError(
            "The front's holdout had weights. Pass ff.Rows(X, y, sensitive_features, sample_weight=...) (--weight) "
            "with those of the new rows, or with numpy.ones(len(X)) if they stand for the population as they are."
        )
    if options.pop("clustered", False) and given.clusters is None:
        raise InputError(
            "The front's holdout had clusters. Pass ff.Rows(X, y, sensitive_features, clusters=...) (--cluster) with "
            "the new rows' ids, or with False (--independent) if each is a cluster of its own."
        )
    for predictor in {id(point.predictor.reader): point.predictor for point in points}.values():
        predictor.check_offset(given.offset is not None)
        if predictor.offsets is not None and given.offset is not None:
            predictor.offsets.check(given.offset, stated)
        if predictor.schema:
            predictor.schema.check(given.X, stated)

    own = _partitions(first)
    named = frozenset(group for partition in own for group in partition.groups)
    present = set(pd.DataFrame(given.X[:1]).columns) if is_table(given.X) else set()
    columns = {key: [name for name in names if name in present] for key, names in options.pop("columns", {}).items()}
    groups_as_before = Grouping(**options, named=named)
    reading = Reading(first.audit.policy, groups_as_before, favorable=first.audit.favorable, stated=stated)
    reading = replace(reading, class_names=names, **columns)  # type: ignore[arg-type]
    if given is not as_passed:
        assert given.cluster_ids is not None
        protected = set(given.attributes) - set(strata_only(first.audit.policy))
        pattern = group_pattern(given.attributes, reading.grouping, protected)
        ids, _ = found_clusters(given.cluster_ids, pattern, stated | read_statements(record.stated))
        given = replace(given, clusters=ids)
    roles = holdout_role(given, reading, first.predictor.target, list(map(Tail.from_record, record.tails)))
    for before, groups in zip(own, roles.holdout.groups.parts):
        now = set(groups.partition.groups)
        # Groups that were merged for their size may now be large enough to stand alone.
        with_new_groups = {group.stratum for group in now - set(before.groups)}
        is_dropped = grouping.get("small_groups") == "drop"
        needed = [
            own
            for own in before.groups
            if not (MERGED in own.values and (is_dropped or own.stratum in with_new_groups))
        ]
        if absent := [group.name for group in needed if group not in now]:
            raise InputError(
                f"The new rows have no {listing(absent)}, so they would certify nothing of that group. Their groups "
                f"are {listing(groups.partition.column_names)}. Give them the front's own names, or add rows. "
                'To certify nothing of merged groups, pass small_groups="drop" (--small-groups drop).'
            )
    return roles


def _with_found_clusters(given: CheckedRows, name: ColumnName | None, stated: Statements) -> CheckedRows:
    """The column that showed the front's own rows to belong together says the same of new ones."""
    if name is None or given.clusters is not None or Statement.INDEPENDENT_ROWS in stated:
        return given
    table = pd.DataFrame(given.X, copy=False) if is_table(given.X) else pd.DataFrame()
    if name not in table:
        raise InputError(
            f"The front's rows were clustered by {name!r}, which the new rows lack. Add that column, or pass "
            "ff.Rows(X, y, sensitive_features, clusters=...) (--cluster) with their ids, or with False (--independent) "
            "if each is a cluster of its own."
        )
    return replace(given, clusters=table[name])


def _by_baseline(points: Sequence[Point]) -> list[list[int]]:
    """The places of the points that are compared with one model, for each such model."""
    places: dict[int, list[int]] = {}
    for place, point in enumerate(points):
        places.setdefault(id(point.change.before), []).append(place)
    return list(places.values())


def _chosen_under(point: Point, place: int, selection: Selection | None) -> Tolerance | None:
    if selection is None:
        return point.chosen_under
    return selection.tolerance if place == selection.chosen else None


def _round(record: Record, selection: Selection | None, tried: Sequence[Trial]) -> Json:
    return {
        "rows": record.rows["holdout"][-1],
        "checksum": record.checksums.get("holdout"),
        "stated": record.stated,
        "tried": [asdict(trial) for trial in tried],
        "chosen": None if selection is None else selection.chosen,
    }


def _sizes(record: Record, before: Sequence[Partition], roles: Roles) -> dict[str, list[int]]:
    """Each role's rows in the groups that the new holdout has. A group that is new had none before."""

    def columns(partitions: Sequence[Partition]) -> list[tuple[int, object]]:
        return [(part, name) for part, partition in enumerate(partitions) for name in partition.column_names]

    holdout = roles.holdout
    now = columns([groups.partition for groups in holdout.groups.parts])
    sizes = {}
    for role, counts in record.rows.items():
        by_column = dict(zip(columns(before), counts))
        sizes[role] = [*(by_column.get(column, 0) for column in now), counts[-1]]
    return sizes | {"holdout": [*map(int, holdout.groups.sizes()), len(holdout)]}
