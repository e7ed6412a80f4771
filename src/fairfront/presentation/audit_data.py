"""An audit as data: its public frames, its JSON record, and the table that `--out` writes."""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict

import numpy as np
import pandas as pd

from fairfront.auditing.limit import Tolerance, Verdict, worst_verdict
from fairfront.auditing.measurement import Measurement
from fairfront.auditing.result import Result
from fairfront.core.attributes import BACKGROUND
from fairfront.core.criteria import PARITY
from fairfront.core.intervals import Estimate
from fairfront.core.pairs import Measure
from fairfront.core.target import Binary
from fairfront.core.types import Json, Label
from fairfront.errors import InputError
from fairfront.presentation import group_tables
from fairfront.presentation.audit_sentences import remarks
from fairfront.presentation.calibration_tables import calibration_table
from fairfront.presentation.frames import as_frame, as_records, finite, withholding
from fairfront.presentation.group_tables import by_attribute, has_impact_ratios
from fairfront.presentation.limit_figures import every_limit
from fairfront.presentation.limit_tables import limit_verdicts, trend_table
from fairfront.presentation.table import ends_of
from fairfront.version import __version__

_LONGEST_PART = 40
"""MLflow allows 250 characters in all, for a model, an attribute, a group, a class and a figure."""
UNKNOWN = "(unknown)"
WHOLE = "(all)"
"""In a column of periods, the rows of them all."""
_OWN_NUMBERS = ("mean", "mean_score", "squared_error", "cost", "calibration_error", "worst_calibration_error")
"""For one or two persons these are their own prediction or error, so JSON withholds them. It keeps every rate."""


def _of_each_attribute(audit: Measurement, frame_of: Callable[[Result], pd.DataFrame]) -> pd.DataFrame:
    frames = {attribute: frame_of(result) for attribute, result in by_attribute(audit).items()}
    if len(frames) > 1:
        return pd.concat(frames, names=["attribute"])
    return frames.popitem()[1]


def group_frame(result: Result) -> pd.DataFrame:
    """Return every figure of one attribute's groups."""
    return as_frame(group_tables.figures_table(result), slice(-result.sums.moments.outcomes))


def _group_frame_for_json(result: Result) -> pd.DataFrame:
    columns = group_tables.figure_columns(result)
    return withholding(group_frame(result), [columns[key] for key in _OWN_NUMBERS if key in columns], None)


def _impact_frame(result: Result) -> pd.DataFrame:
    return as_frame(group_tables.impact_table(result.partition.attribute, result))


def by_group(audit: Measurement) -> pd.DataFrame:
    return _of_each_attribute(audit, group_frame)


def overall(audit: Measurement) -> pd.Series | pd.DataFrame:
    """Return everyone's figures: a series, or a frame with one row for each of several classes."""
    outcomes = audit.sums.moments.outcomes
    frame = as_frame(group_tables.figures_table(audit.results[0]), slice(-outcomes, None))
    return frame.droplevel("group") if outcomes > 1 else frame.iloc[0].rename("overall")


def calibration(audit: Measurement) -> pd.DataFrame:
    return _of_each_attribute(audit, lambda result: as_frame(calibration_table(result)))


def jigsaw_score(audit: Measurement) -> float:
    first, *others = by_attribute(audit).values()
    if others:
        raise InputError("Jigsaw's score is over the groups of one attribute. Ask one part for it, as in audit[0].")
    if first.sums.scores is None:
        raise InputError("Jigsaw's score needs a binary label and scores. Pass y_true and y_score.")
    is_identity = np.array([group.values != (BACKGROUND,) for group in first.partition.groups])
    return first.sums.scores.jigsaw_score(is_identity)


def impact_ratios(audit: Measurement) -> pd.DataFrame:
    return _of_each_attribute(audit, _impact_frame)


def trend(audit: Measurement) -> pd.DataFrame:
    return as_frame(trend_table(audit))


def as_json(audit: Measurement) -> Json:
    """Return everything as JSON values. What is undefined, unbounded or withheld is None."""
    return {"version": __version__} | finite(_record(audit))


def metrics(audit: Measurement) -> dict[str, float]:
    """Return the figures of all the rows, under names that trackers take. What is undefined is left out."""
    figures = {"rows": audit.rows, "accuracy": audit.accuracy}
    figures |= {name: getattr(audit, name) for name in ("missing_group", "missing_label", "missing_decision")}
    if audit.verdict is not None:
        figures |= {"passed": audit.verdict == "met", "breached": audit.verdict == "breached"}

    def add(name: str, estimate: Estimate) -> None:
        figures.update({name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high})

    add("gap", audit.gap())
    prefixes = tracker_names((each.constraint.criterion, each.partition.attribute) for each in audit.results)
    for prefix, result in zip(prefixes, audit.results):
        add(f"{prefix}/gap", result.gap())
        for limit in result.limits():
            if limit.measure is not Measure.GAP:
                add(f"{prefix}/{limit.measure.key}", limit.estimate())
            if limit.tolerance is not None:
                figures[f"{prefix}/{limit.measure.key}_tolerance"] = limit.tolerance
                figures[f"{prefix}/{limit.measure.key}_bound"] = limit.bound(audit.alpha)
        if has_impact_ratios(audit) and result.constraint.criterion == PARITY:
            add(f"{prefix}/ratio", result.ratio())
    for attribute, result in by_attribute(audit).items():
        frame = _group_frame_for_json(result)
        frame = frame[["size", *group_tables.measurable_rates(result)]].astype(float)
        groups = (key if isinstance(key, tuple) else (key,) for key in frame.index)
        prefixes = tracker_names(("group", attribute, *group) for group in groups)
        for prefix, (_, row) in zip(prefixes, frame.iterrows()):
            figures |= {f"{prefix}/{name}": value for name, value in row.items()}
    return {name: float(value) for name, value in figures.items() if np.isfinite(value)}


def tracker_names(names: Iterable[Iterable[object]]) -> list[str]:
    """Return names of the characters that MLflow allows, with a number after any that repeats."""
    counts: Counter[str] = Counter()
    distinct = []
    for parts in names:
        name = "/".join(map(_tracker_part, parts))
        counts[name] += 1
        distinct.append(name if counts[name] == 1 else f"{name}.{counts[name]}")
    return distinct


def _tracker_part(part: object) -> str:
    """A part that loses characters ends in a checksum, so "<30" and ">30" differ whichever of them a run has."""
    spaced = str(part).replace(" ", "_")
    kept = re.sub(r"[^\w-]+", "_", spaced).strip("_")[:_LONGEST_PART]
    return kept if kept and kept == spaced else f"{kept or '_'}.{zlib.crc32(spaced.encode()) % 16**4:04x}"


def _record(audit: Measurement) -> Json:
    everyone = overall(audit)
    record: Json = {
        "rows": audit.rows,
        "missing_group": audit.missing_group,
        "missing_label": audit.missing_label,
        "missing_decision": audit.missing_decision,
        "coverage": _coverage_record(audit),
        "positive_label": _positive_label(audit),
        "confidence": audit.confidence,
        "constraint": " and ".join(result.comparison.describe() for result in audit.results),
        "passed": audit.passed,
        "verdict": audit.verdict,
        "tolerances": tolerance_records(audit),
        "gaps": {str(name): audit.gap(name)._asdict() for name in audit.criteria},
        "ratios": {name: ratio._asdict() for name, ratio in audit.ratios().items()},
        "overall": as_records(everyone) if isinstance(everyone, pd.DataFrame) else everyone.to_dict(),
        "by_group": as_records(_of_each_attribute(audit, _group_frame_for_json)),
        "notes": remarks(audit),
    }
    if has_impact_ratios(audit):
        record["impact_ratios"] = as_records(impact_ratios(audit))
    if audit.sums.scores is not None and len(by_attribute(audit)) == 1:
        record["jigsaw_score"] = jigsaw_score(audit)
    if audit.periods:
        record["trend"] = as_records(trend(audit))
        record["breach"] = audit.breach
    if len(audit) > 1:
        record["parts"] = [_record(audit[place]) for place in range(len(audit))]
    return record


def tolerance_records(audit: Measurement, tolerance: Tolerance | None = None) -> list[Json]:
    """Return each limit that is tested, under a selection's tolerance or else the constraints' own."""
    alpha = audit.alpha if tolerance is None else tolerance.alpha
    limits = every_limit(audit, tolerance)
    # With periods, the value and the bound are of all the rows, and the verdict takes in each period too.
    over_time = [
        {"verdict_of_all_rows": audit.verdict_of(limit), "breach": breach}
        for (_, limit), breach in zip(limits, audit.breaches)
    ]
    return [
        {
            "constraint": limit.comparison.describe(),
            limit.measure.option: limit.tolerance,
            "value": limit.contrast.value(),
            "bound": limit.bound(alpha),
            "verdict": verdict,
        }
        | (over_time[place] if audit.periods else {})
        for place, ((_, limit), verdict) in enumerate(zip(limits, limit_verdicts(audit, tolerance)))
        if limit.tolerance is not None
    ]


def _coverage_record(audit: Measurement) -> Json:
    """With several attributes, the counts are those of the one that covers the fewest rows."""
    coverages = [result.sums.coverage for result in audit.one_per_partition]
    least = asdict(min(coverages, key=lambda coverage: coverage.with_group - coverage.left_out))
    return {name: least[name] for name in ("rows", "with_group", "with_label", "with_decision", "left_out")}


def _positive_label(audit: Measurement) -> Label | list[Label] | None:
    if isinstance(audit.target, Binary) and audit.target.merged:
        return audit.target.merged
    return audit.pos_label


def group_table(audit: Measurement) -> pd.DataFrame:
    """Return a row for each attribute and group, and for its rows of unknown group. Each period follows the whole."""
    frames = []
    periods: list[tuple[Label, Measurement]] = [(WHOLE, audit), *audit.periods.items()]
    for period, own in periods:
        for attribute, result in by_attribute(own).items():
            frame = _written_groups(result, audit)
            frame.insert(0, "attribute", attribute)
            if audit.periods:
                frame.insert(0, "period", str(period))
            if audit.has_tolerance:
                frame["verdict"] = _attribute_verdict(own, result)
            frames.append(frame)
    table = pd.concat(frames, ignore_index=True)
    return table.astype({name: "string" for name in ("group", "class", "verdict") if name in table})


def _written_groups(result: Result, whole: Measurement) -> pd.DataFrame:
    """The columns are those that can be measured in the `whole`, so that every period has the same."""
    frame = group_frame(result).reset_index()
    measurable = group_tables.measurable_rates(whole.results[0])
    for key in result.columns():
        if key not in measurable:
            frame = frame.drop(columns=[key, *ends_of(key)])
    if has_impact_ratios(whole):
        ratios = _impact_frame(result).reset_index()
        frame = ratios.merge(frame.drop(columns="size"), "left", "group") if whole.has_labels else ratios
    unknown = pd.DataFrame({"group": [UNKNOWN], "size": result.sums.coverage.missing_group})
    return pd.concat([frame, unknown])


def _attribute_verdict(audit: Measurement, result: Result) -> Verdict | None:
    """Return the worst verdict of the constraints on the result's groups."""
    places = [place for place, each in enumerate(audit.results) if each.comparison.part == result.comparison.part]
    return worst_verdict(audit[place].verdict for place in places)


def models_table(audits: Mapping[str, Measurement]) -> pd.DataFrame:
    """Return each model's `group_table`, one after another."""
    frames = {name: group_table(audit) for name, audit in audits.items()}
    return pd.concat(frames, names=["model", None]).reset_index("model").reset_index(drop=True)
