"""A measurement of a front's rows as a plain record, and back. docs/format.md describes the record."""

from dataclasses import asdict

from fairfront.auditing.measurement import Measurement
from fairfront.auditing.persons import Persons
from fairfront.auditing.scores import ScoreSummary
from fairfront.auditing.sums import Coverage, GroupSums
from fairfront.core.constraints import Constraint
from fairfront.core.groups import GroupKey, Partition
from fairfront.core.intervals import Span
from fairfront.core.moments import Moments
from fairfront.core.outcomes import KINDS, Measured, Scale
from fairfront.core.policy import Comparison
from fairfront.core.target import Target
from fairfront.core.types import Json
from fairfront.io.records import fields_of


def measurement_record(measurement: Measurement) -> Json:
    constraints = [
        fields_of(result.comparison, "part offset reference favorable")
        | {"constraint": fields_of(result.constraint, "criterion on reference within max_gap min_ratio max_unknown")}
        for result in measurement.results
    ]
    partitions = [_sums_record(result.partition, result.sums) for result in measurement.one_per_partition]
    return {"confidence": measurement.confidence, "constraints": constraints, "partitions": partitions}


def _sums_record(partition: Partition, sums: GroupSums) -> Json:
    measured = {}
    for kind, own in sums.measured.items():
        span = None if own.scale.span is None else tuple(own.scale.span)
        measured[kind.name] = fields_of(own.scale, "centre unit cutoffs label_variance") | {
            "span": span,
            "moments": fields_of(own.moments, "rows sums squares clustered crossed lacking by_student"),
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
    comparisons = [
        Comparison(**each | {"constraint": Constraint(**each["constraint"])}, partition=partitions[each["part"]])
        for each in saved["constraints"]
    ]
    return Measurement.of_sums(comparisons, sums, saved["confidence"])


def _partition_from(saved: Json) -> Partition:
    groups = tuple(GroupKey(values, stratum) for values, stratum in saved["groups"])
    return Partition(saved["attributes"], saved["within"], groups, saved["estimated"])


def _sums_from(saved: Json, partition: Partition, target: Target) -> GroupSums:
    measured = {}
    for name, own in saved["measured"].items():
        span = None if own["span"] is None else Span(*own["span"])
        scale = Scale(own["centre"], own["unit"], span, own["cutoffs"], own["label_variance"])
        measured[KINDS[name]] = Measured(Moments(partition, **own["moments"], span=span), scale)
    scores = None if saved["scores"] is None else ScoreSummary(**saved["scores"])
    return GroupSums(
        target,
        measured,
        Coverage(**saved["coverage"]),
        scores,
        extremes=saved["extremes"],
        selective_elsewhere=saved["selective_elsewhere"],
        clusters=None if saved["clusters"] is None else Persons(**saved["clusters"]),
    )
