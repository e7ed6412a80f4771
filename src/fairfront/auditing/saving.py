"""A measurement as a plain record, and back. docs/format.md describes the record."""

from dataclasses import asdict, replace

import numpy as np

from fairfront.auditing.histogram import Histogram
from fairfront.auditing.measurement import Cut, Measurement, Origin
from fairfront.auditing.persons import Persons
from fairfront.auditing.scores import ScoreSummary
from fairfront.auditing.sums import Coverage, GroupSums, Undecided
from fairfront.core.constraints import Constraint
from fairfront.core.criteria import Rate
from fairfront.core.findings import Statement, in_order
from fairfront.core.groups import GroupKey, Partition
from fairfront.core.intervals import Span
from fairfront.core.moments import Moments
from fairfront.core.outcomes import KINDS, Measured, Scale
from fairfront.core.policy import Comparison
from fairfront.core.survey import Summaries, Summary
from fairfront.core.target import Target
from fairfront.core.types import Json
from fairfront.io.records import fields_of
from fairfront.io.targets import target_from, target_record

_MOMENTS = "rows sums squares clustered crossed lacking by_student"


def measurement_record(measurement: Measurement) -> Json:
    constraints = [
        fields_of(result.comparison, "part offset reference favorable") | {"constraint": asdict(result.constraint)}
        for result in measurement.results
    ]
    partitions = [_sums_record(result.partition, result.sums) for result in measurement.one_per_partition]
    return {"confidence": measurement.confidence, "constraints": constraints, "partitions": partitions}


def _sums_record(partition: Partition, sums: GroupSums) -> Json:
    measured = {}
    for kind, own in sums.measured.items():
        span = None if own.scale.span is None else tuple(own.scale.span)
        measured[kind.name] = fields_of(own.scale, "centre unit cutoffs label_variance bin_edges") | {
            "span": span,
            "moments": fields_of(own.moments, _MOMENTS),
        }
    scores = None
    if sums.scores is not None:
        scores = fields_of(sums.scores, "auc auc_error rows weight predicted observed")
    return fields_of(partition, "attributes within estimated") | {
        "groups": [tuple(group) for group in partition.groups],
        "coverage": asdict(sums.coverage),
        "measured": measured,
        "scores": scores,
        "clusters": None if sums.clusters is None else asdict(sums.clusters),
        "extremes": sums.extremes,
        "selective_elsewhere": sums.selective_elsewhere,
    }


def measurement_from(saved: Json, target: Target) -> Measurement:
    partitions = [_partition_from(part) for part in saved["partitions"]]
    sums = [_sums_from(part, partition, target) for part, partition in zip(saved["partitions"], partitions)]
    return Measurement.of_sums(_comparisons_from(saved, partitions), sums, saved["confidence"])


def _comparisons_from(saved: Json, partitions: list[Partition]) -> list[Comparison]:
    return [
        Comparison(**each | {"constraint": _constraint_from(each["constraint"])}, partition=partitions[each["part"]])
        for each in saved["constraints"]
    ]


def _constraint_from(saved: Json) -> Constraint:
    others = dict(saved)
    criterion = others.pop("criterion")
    return Constraint(criterion if isinstance(criterion, str) else Rate(**criterion), **others)


# An audit that is saved by itself has more than a front's: periods, rows with no decision, and what adding needs.


def audit_record(audit: Measurement, origin: Origin) -> Json:
    def partitions(own: Measurement) -> list[Json]:
        return [_audits_sums_record(result.partition, result.sums) for result in own.one_per_partition]

    return (
        measurement_record(audit)
        | {
            "partitions": partitions(audit),
            "periods": [(name, partitions(own)) for name, own in audit.periods.items() if not own.sums.is_absent],
            "target": target_record(audit.target),
            "cut": None if audit.cut is None else tuple(audit.cut),
            "grouping": origin.grouping,
            "stated": in_order(origin.stated),
            "positive_decisions": origin.positive_decisions,
            "labels_alone": origin.labels_alone,
            "has_small_groups": origin.has_small_groups,
            "class_names": list(origin.class_names),
            "marks": np.array(sorted(origin.marks), dtype=np.int64),
            "tallies": np.array(sorted(origin.tallies), dtype=np.int64),
        }
        | fields_of(audit, "notes label trusting")
    )


def _audits_sums_record(partition: Partition, sums: GroupSums) -> Json:
    record = _sums_record(partition, sums)
    if sums.scores is not None:
        record["scores"]["by_label"] = sums.scores.by_label
    return record | {
        "left_out_groups": [tuple(group) for group in partition.left_out],
        "left_out": sums.left_out and fields_of(sums.left_out, _MOMENTS),
        "clusters_left_out": sums.clusters_left_out and asdict(sums.clusters_left_out),
        "undecided": sums.undecided and sums.undecided._asdict(),
        "summaries": sums.summaries and asdict(sums.summaries),
        "histogram": sums.histogram and asdict(sums.histogram),
    }


def audit_from(saved: Json) -> Measurement:
    target, stated = target_from(saved["target"]), frozenset(map(Statement, saved["stated"]))
    partitions = [
        replace(_partition_from(part), left_out=tuple(GroupKey(*group) for group in part["left_out_groups"]))
        for part in saved["partitions"]
    ]

    def sums(parts: list[Json]) -> list[GroupSums]:
        return [_audits_sums_from(part, partition, target) for part, partition in zip(parts, partitions)]

    by_period = {name: sums(parts) for name, parts in saved["periods"]}
    comparisons = _comparisons_from(saved, partitions)
    marks, tallies = (frozenset(saved[name].tolist()) for name in ("marks", "tallies"))
    audit = replace(
        Measurement.of_periods(comparisons, sums(saved["partitions"]), by_period, saved["confidence"], stated),
        notes=saved["notes"],
        label=saved["label"],
        cut=saved["cut"] and Cut(*saved["cut"]),
        origin=Origin(
            saved["grouping"],
            saved["positive_decisions"],
            stated,
            marks,
            tallies,
            saved["labels_alone"],
            saved["has_small_groups"],
            tuple(saved["class_names"]),
        ),
    )
    return audit.trusting_estimates() if saved["trusting"] else audit


def _audits_sums_from(saved: Json, partition: Partition, target: Target) -> GroupSums:
    summaries = saved["summaries"]
    if summaries is not None:
        values, true_values, losses = (Summary(**summaries[name]) for name in ("values", "true_values", "losses"))
        summaries = Summaries(values, true_values, losses, summaries["unscored"])
    return replace(
        _sums_from(saved, partition, target),
        left_out=saved["left_out"] and Moments(partition.of_left_out, **saved["left_out"]),
        clusters_left_out=saved["clusters_left_out"] and Persons(**saved["clusters_left_out"]),
        undecided=saved["undecided"] and Undecided(**saved["undecided"]),
        summaries=summaries,
        histogram=saved["histogram"] and Histogram(**saved["histogram"]),
    )


def _partition_from(saved: Json) -> Partition:
    groups = tuple(GroupKey(values, stratum) for values, stratum in saved["groups"])
    return Partition(saved["attributes"], saved["within"], groups, saved["estimated"])


def _sums_from(saved: Json, partition: Partition, target: Target) -> GroupSums:
    measured = {}
    for name, own in saved["measured"].items():
        span = None if own["span"] is None else Span(*own["span"])
        scale = Scale(own["centre"], own["unit"], span, own["cutoffs"], own["label_variance"], own.get("bin_edges"))
        measured[KINDS[name]] = Measured(Moments(partition, **own["moments"], span=span), scale)
    scores = None if saved["scores"] is None else ScoreSummary(**{"by_label": np.zeros(0)} | saved["scores"])
    return GroupSums(
        target,
        measured,
        Coverage(**saved["coverage"]),
        scores,
        extremes=saved["extremes"],
        selective_elsewhere=saved["selective_elsewhere"],
        clusters=None if saved["clusters"] is None else Persons(**saved["clusters"]),
    )
