"""Adding one partition's sums of separate rows, which may have met other groups and have other scales."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from fairfront.auditing.persons import Persons
from fairfront.auditing.scores import ScoreSummary, summary_from_histogram
from fairfront.auditing.sums import GroupSums, Undecided
from fairfront.core.attributes import check_group_count
from fairfront.core.columns import sort_key, spelling
from fairfront.core.groups import GroupKey, Partition
from fairfront.core.moments import Moments
from fairfront.core.outcomes import CALIBRATION, CUTOFFS, DECISIONS, KINDS, LOSSES, VALUES, Measured, OutcomeKind, Scale
from fairfront.core.rates import TERMS
from fairfront.core.survey import Summaries
from fairfront.core.types import Label
from fairfront.errors import InputError


def joint_partition(first: Partition, second: Partition) -> Partition:
    """With the groups of both, in the order that each has them, as bins must stay."""

    def place(group: GroupKey) -> list[tuple[object, ...]]:
        return [sort_key(value) for value in (group.stratum, *group.values) if value is not None]

    ours, theirs = deque(first.groups), deque(map(_renaming(first, second), second.groups))
    shared = set(ours) & set(theirs)
    merged = []
    while ours and theirs:
        unshared = [own for own in (ours, theirs) if own[0] not in shared]
        for own in [min(unshared, key=lambda own: place(own[0]))] if unshared else [ours, theirs]:
            merged.append(own.popleft())
    groups = list(dict.fromkeys([*merged, *ours, *theirs]))
    check_group_count(len({group.values for group in groups}))
    strata = {stratum: rank for rank, stratum in enumerate(dict.fromkeys(group.stratum for group in groups))}
    return replace(first, groups=tuple(sorted(groups, key=lambda group: strata[group.stratum])))


def _renaming(first: Partition, second: Partition) -> Callable[[GroupKey], GroupKey]:
    """Gives the second's groups the values of the first's. A code may be a number in one file, and text in the next."""
    renamings = []
    for ours, theirs in zip(*(zip(*map(_parts, each.groups)) for each in (first, second))):
        by_text = {_text(value): value for value in ours}
        by_spelling = {spelling(text): by_text[text] for text in by_text.keys() - map(_text, theirs)}
        for value in set(theirs):
            if _text(value) not in by_text and spelling(value) in by_spelling:
                raise InputError(
                    f"One audit has the group {by_spelling[spelling(value)]!r}, and the other {value!r}. Spell them "
                    "alike if they are one, and otherwise give one another name."
                )
        renamings.append(by_text)

    def renamed(group: GroupKey) -> GroupKey:
        values = tuple(own.get(_text(value), value) for own, value in zip(renamings, group.values))
        return GroupKey(values, renamings[-1].get(_text(group.stratum), group.stratum))

    return renamed


def _text(value: Label | None) -> str:
    """True and 1 are one group, as they are equal."""
    return {"False": "0", "True": "1"}.get(str(value), str(value))


def _parts(group: GroupKey) -> tuple[Label | None, ...]:
    return (*group.values, group.stratum)


def added_sums(parts: Sequence[GroupSums], partition: Partition, may_share_clusters: bool) -> GroupSums:
    """The sums of one or two sets of rows, in the columns of `partition`."""
    first, *others = (_in_partition(part, partition) for part in parts)
    if not others:
        return first
    (second,) = others
    may_share = may_share_clusters and first.clusters is not None

    summaries = None if first.summaries is None or second.summaries is None else first.summaries + second.summaries
    histogram = None if first.histogram is None or second.histogram is None else first.histogram + second.histogram
    measured: dict[OutcomeKind, Measured] = {}
    if DECISIONS in first.measured:
        measured[DECISIONS] = Measured(_added(first.moments, second.moments, may_share))
    if VALUES in first.measured and VALUES in second.measured:
        assert summaries is not None
        for kind in {VALUES, LOSSES} & {*first.measured, *second.measured}:
            scale = kind.scale_of(summaries, Summaries()).with_rounded_span()
            ours, theirs = (_rescaled(part.measured_or_unlabelled(kind), scale) for part in (first, second))
            measured[kind] = Measured(_added(ours, theirs, may_share), scale)
    has_cutoffs = CUTOFFS in first.measured and CUTOFFS in second.measured and first.clusters is None
    if has_cutoffs and histogram is not None and (at_cutoffs := histogram.cutoffs(partition)) is not None:
        measured[CUTOFFS] = at_cutoffs
    has_bins = CALIBRATION in first.measured and CALIBRATION in second.measured and first.clusters is None
    if has_bins and histogram is not None and (in_bins := histogram.calibration(partition)) is not None:
        measured[CALIBRATION] = in_bins

    scores = None
    if histogram is not None and (scored := [part.scores for part in (first, second) if part.scores is not None]):
        is_whole = all(part.scores is not None or not part.has_labels for part in (first, second))
        scores = summary_from_histogram(histogram, scored, may_share) if is_whole else None
    undecided = [part.undecided for part in (first, second) if part.undecided is not None]
    extremes = [part.extremes for part in (first, second) if part.extremes is not None]
    return GroupSums(
        first.target,
        {kind: measured[kind] for kind in KINDS.values() if kind in measured},
        first.coverage + second.coverage,
        scores,
        undecided=reduce(lambda a, b: a.plus(b, may_share), undecided) if undecided else None,
        extremes=reduce(add, extremes) if extremes else None,
        clusters=first.clusters and second.clusters and first.clusters.plus(second.clusters, may_share),
        summaries=summaries,
        histogram=histogram,
    )


def _added(first: Moments, second: Moments, may_share_clusters: bool) -> Moments:
    """For any `t`, the square of a cluster's `a + b` is at most `(1 + t) * a ** 2 + (1 + 1 / t) * b ** 2`.

    The bound is closest where `t` is the ratio of the two sides' sizes.
    """
    if not may_share_clusters:
        return first + second
    assert first.clustered is not None and second.clustered is not None
    sizes = np.sqrt([np.maximum(each.clustered[0, -1].sum(), 1e-300) for each in (first, second)])  # type: ignore[index]
    ours, theirs = (each.with_products_times(sizes.sum() / size) for each, size in zip((first, second), sizes))
    total = ours + theirs
    if total.crossed is None:  # a shared cluster may be in another group in each
        pairs = len(total.partition.correlated.first)
        total = replace(total, crossed=np.zeros((total.outcomes, pairs, TERMS, TERMS)))
    return total


def _rescaled(measured: Measured, scale: Scale) -> Moments:
    """A number's two terms are `1 - x` and `x`, so those of its new scale are a linear mixture of them."""
    slope = measured.scale.unit / scale.unit
    shift = (measured.scale.centre - scale.centre) / scale.unit
    mixing = np.kron(np.eye(TERMS // 2), [[1 - shift, 1 - shift - slope], [shift, shift + slope]])

    def of_products(products: np.ndarray | None) -> np.ndarray | None:
        return None if products is None else mixing @ products @ mixing.T

    own = measured.moments
    return replace(
        own,
        sums=own.sums @ mixing.T,
        squares=mixing @ own.squares @ mixing.T,
        clustered=of_products(own.clustered),
        crossed=of_products(own.crossed),
        span=scale.span,
    )


def _in_partition(sums: GroupSums, partition: Partition) -> GroupSums:
    """With nothing in the columns of the groups that it did not meet."""
    old = sums.moments.partition
    if old == partition:
        return replace(sums, selective_elsewhere=None)
    place = {tuple(map(_text, _parts(group))): position for position, group in enumerate(partition.groups)}
    groups = np.array([place[tuple(map(_text, _parts(group)))] for group in old.groups])
    columns = np.append(groups + len(partition.groups) * np.arange(old.estimators)[:, None], partition.columns)

    def spread(array: np.ndarray, axis: int = 0) -> np.ndarray:
        wider = np.zeros((partition.columns + 1, *np.delete(array.shape, axis)))
        wider[columns] = np.moveaxis(array, axis, 0)
        return np.moveaxis(wider, 0, axis)

    def of_moments(own: Moments) -> Moments:
        crossed = None
        if own.crossed is not None:
            first, second = columns[old.correlated.first], columns[old.correlated.second]
            position = partition.correlated.position(first, second)
            turned = np.where((first > second)[:, None, None], own.crossed.swapaxes(2, 3), own.crossed)
            crossed = np.zeros((own.outcomes, len(partition.correlated.first), *own.crossed.shape[2:]))
            crossed[:, position[position >= 0]] = turned[:, position >= 0]
        rows, weights, squares = (spread(array, 1) for array in (own.rows, own.sums, own.squares))
        clustered = None if own.clustered is None else spread(own.clustered, 1)
        return Moments(partition, rows, weights, squares, clustered, crossed, span=own.span)

    def of_scale(scale: Scale) -> Scale:
        if scale.bin_edges is not None:
            return replace(scale, bin_edges=spread(scale.bin_edges))
        if scale.cutoffs is None:
            return scale
        cutoffs = np.tile(scale.cutoffs[0], (len(partition.stratum_sizes), 1))
        cutoffs[partition.stratum[groups]] = scale.cutoffs[old.stratum]
        return replace(scale, cutoffs=cutoffs)

    scores, persons = sums.scores, sums.clusters
    if scores is not None:
        scores = ScoreSummary(**{name: spread(array) for name, array in vars(scores).items()})
        has_rows = scores.by_label[:, 0].any(axis=1, keepdims=True)
        scores = replace(scores, auc=np.where(has_rows, scores.auc, np.nan))
    if persons is not None:
        persons = Persons(**{name: spread(array) for name, array in vars(persons).items()})
    return replace(
        sums,
        measured={kind: Measured(of_moments(own.moments), of_scale(own.scale)) for kind, own in sums.measured.items()},
        scores=scores,
        undecided=sums.undecided and Undecided(*map(spread, sums.undecided)),
        extremes=None if sums.extremes is None else spread(sums.extremes, 1),
        selective_elsewhere=None,
        clusters=persons,
        histogram=sums.histogram and sums.histogram.in_columns(columns).merged(),
    )
