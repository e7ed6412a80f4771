"""Adding two audits of separate rows, from their sums alone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from fairfront.auditing.adding_sums import added_sums, joint_partition
from fairfront.auditing.marks import tallies_of
from fairfront.auditing.measurement import Measurement, Origin
from fairfront.auditing.periods import length_of, periods_of
from fairfront.auditing.sums import GroupSums
from fairfront.core.class_labels import agreed_names
from fairfront.core.findings import Check, Doubt, Finding, Statement, Statements, WayOut, stated_notes
from fairfront.core.groups import MERGED
from fairfront.core.outcomes import CALIBRATION, CUTOFFS
from fairfront.core.types import Label
from fairfront.errors import InputError

SHARED_CLUSTERS = (
    "This is a sum of audits that may share clusters, so its intervals allow for all of them being shared. If none is, "
    'add them with assume=["separate_clusters"] (--assume) for narrower ones.'
)
_ADDED_TWICE = (
    "These audits seem to hold the same rows, in all or in one period, which would count twice. If labels have come "
    "since, add the new audit in place of the old ones. In Python, audit.plus takes statements."
)


def added(first: Measurement, second: Measurement, stated: Statements) -> Measurement:
    """The audit of both sets of rows. `stated` is beside what was stated in both audits."""
    ours, theirs = origin_of(first), origin_of(second)
    _check_alike(first, second)
    names = agreed_names({"one audit": ours.class_names, "the other": theirs.class_names})
    ours = ours._replace(class_names=tuple(names))
    stated |= ours.stated & theirs.stated

    pairs = zip(first.one_per_partition, second.one_per_partition)
    partitions = [joint_partition(own.partition, other.partition) for own, other in pairs]
    may_share = Statement.SEPARATE_CLUSTERS not in stated

    def summed(*audits: Measurement | None) -> list[GroupSums]:
        each = [[result.sums for result in audit.one_per_partition] for audit in audits if audit is not None]
        return [added_sums(parts, partition, may_share) for partition, parts in zip(partitions, zip(*each))]

    offsets = [sum(partition.columns for partition in partitions[:part]) for part in range(len(partitions))]
    comparisons = [
        replace(each, partition=partitions[each.part], offset=offsets[each.part])
        for each in (result.comparison for result in first.results)
    ]
    sums = summed(first, second)
    as_ours = {str(name): name for name in first.periods}
    with_rows = [
        {as_ours.get(str(name), name): own for name, own in each.periods.items() if not own.sums.is_absent}
        for each in (first, second)
    ]
    by_period = {name: summed(*(each.get(name) for each in with_rows)) for name in _in_order(with_rows)}
    for comparison in comparisons:
        kind = comparison.constraint.kind(first.target)
        is_measured = [kind in each[comparison.part].measured for each in (sums, *by_period.values())]
        if kind in (CUTOFFS, CALIBRATION) and not all(is_measured):
            raise InputError(
                f"{comparison.constraint.words.capitalize()} cannot be measured from these sums. They keep nothing for "
                "clusters or probabilities, and four digits of each score, which must tell each group's scores apart. "
                "Audit the rows together, or round the scores to four significant digits in each audit."
            )

    by_period = {name: [own.like(whole) for own, whole in zip(each, sums)] for name, each in by_period.items()}

    total = Measurement.of_periods(comparisons, sums, by_period, first.confidence, stated)
    tallies = ours.tallies | theirs.tallies
    holds_a_part_twice = tallies & tallies_of(total, times=2)  # such as a month, and each of its nights
    if (ours.marks & theirs.marks or holds_a_part_twice) and Statement.SEPARATE_ROWS not in stated:
        way_out = WayOut.stating(Statement.SEPARATE_ROWS, "If the rows only look alike")
        raise Doubt([Finding(Check.ADDED_TWICE, _ADDED_TWICE, (way_out,))])

    notes = [note for note in first.notes if note in second.notes] + stated_notes(stated)
    if may_share and sums[0].clusters is not None:
        notes.append(SHARED_CLUSTERS)
    origin = ours._replace(stated=stated - {Statement.SEPARATE_ROWS}, marks=ours.marks | theirs.marks, tallies=tallies)
    total = replace(total, notes=list(dict.fromkeys(notes)), label=first.label, cut=first.cut, origin=origin)
    return total.trusting_estimates() if first.trusting else total


def origin_of(audit: Measurement) -> Origin:
    if audit.origin is None:
        raise InputError(
            "Only a whole audit that ff.audit made can be added or saved, and this is a point's audit, or a part or a "
            "period of one."
        )
    return audit.origin


def _in_order(periods: Sequence[Mapping[Label, Measurement]]) -> list[Label]:
    names = list(dict.fromkeys(name for each in periods for name in each))
    for own in periods:
        if len(own) == len(names):  # which may be in an order of the user's own
            return list(own)
    return periods_of(pd.Series(names), in_row_order=False)[1]


def _check_alike(first: Measurement, second: Measurement) -> None:
    def traits(audit: Measurement) -> dict[str, object]:
        return {
            "constraints, which differ by default if only one has labels": audit.policy,
            "positive label, and classes, which must all occur in each": audit.target,
            "favourable outcome": audit.favorable,
            "confidence": (audit.confidence, audit.trusting),
            "threshold, which a median or a volume is not": audit.cut and audit.cut[:2],
            "attributes": [(each.partition.attributes, each.partition.estimated) for each in audit.results],
            "bins and unknown values": origin_of(audit).grouping,
            "use of by= and period=": length_of(list(audit.periods)) if audit.periods else None,
            "positive decisions": origin_of(audit).positive_decisions,
            "use of clusters=": audit.sums.clusters is None,
            "use of decisions": (audit.has_decisions, origin_of(audit).labels_alone),
        }

    ours, theirs = traits(first), traits(second)
    if differing := [name for name in ours if ours[name] != theirs[name]]:
        raise InputError(f"Audits add only if they have the same {'; '.join(differing)}. Give both the same options.")
    if any(origin_of(each).has_small_groups or each.sums.coverage.left_out for each in (first, second)):
        raise InputError(
            f"Some groups were left out for their size, or merged into {MERGED!r}, and may not be small in the sum. "
            "Leave min_group_size= (--min-group-size) out of audits that you add, and rename rare values yourself."
        )
