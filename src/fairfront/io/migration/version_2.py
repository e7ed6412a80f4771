"""Format version 2, which kept each constraint's sums apart and joined a group's values into one name."""

import numpy as np

from fairfront.core.attributes import SUM_SLACK, UNNAMED
from fairfront.core.coding import Values
from fairfront.core.grouping import LEAST_NAMED
from fairfront.core.groups import MERGED, GroupKey, Partition
from fairfront.core.rates import LABELLED
from fairfront.core.types import ColumnName, Json, Label


def from_version_2(record: Json) -> Json:
    """The record of version 3. Fields that version 2 made optional get their defaults."""
    selection = record["selection"]
    return record | {
        "label": record.get("label"),
        "stated": [],
        "assumed": [],
        "file_reading": {},
        "grouping": {},
        "rounds": [],
        "seen": [],
        "tails": [],
        "class_names": {},
        "tried": record.get("tried", []),
        "points": [point | {"change": _change(point["change"]), "chosen_under": None} for point in record["points"]],
        "selection": None if selection is None else _selection(selection),
        "audits": [_audit(parts) for parts in record["audits"]],
        "predictors": [_predictor(predictor) for predictor in record["predictors"]],
    }


def _reader(reader: Json) -> Json:
    """A front that began in version 1 says that its matrix was dense, whatever it was."""
    if reader["kind"] == "as given" and not reader["sparse"]:
        return reader | {"sparse": None}
    return reader | {key: _reader(own) for key, own in reader.items() if isinstance(own, dict) and "kind" in own}


def _predictor(predictor: Json) -> Json:
    """`log_link` becomes the link's name. No model had an offset, a deviance or bounds."""

    def linked(part: Json, **added: None) -> Json:
        if "log_link" not in part:
            return part
        others = {key: value for key, value in part.items() if key != "log_link"}
        return others | added | {"link": "log" if part["log_link"] else "identity"}

    return predictor | {
        "reader": _reader(predictor["reader"]),
        "offsets": None,
        "proof": None,
        "target": linked(predictor["target"], power=None) | {"unmerged": None},
        "decision": linked(predictor["decision"]),
        "model": linked(predictor["model"], power=None, bounds=None),
    }


def _change(change: Json) -> Json:
    """The moves were moments with the old decisions as labels, whose false positives and negatives gain and lose."""
    moves = None if change["moves"] is None else change["moves"]["rows"][..., 1:3]
    return {"swaps": None, "rules": None, "drivers": None, "transitions": None} | change | {"moves": moves}


def _selection(selection: Json) -> Json:
    """The failure's message is now worded from its point, which is the failed one nearest to its tolerance."""
    failure = selection["failure"]
    if failure is not None:
        sign = 1 if selection["tolerance"]["min_ratio"] is None else -1
        failed = [place for place, verdict in enumerate(selection["verdicts"]) if verdict == "failed"]
        point = min(failed, key=lambda place: sign * selection["bounds"][place], default=None)
        failure = {"point": point} | {key: failure[key] for key in ("least_tolerance", "group", "rows_needed")}
    return {"both_ends": False, "earlier_first": False} | selection | {"failure": failure}


def _audit(parts: list[Json]) -> Json:
    first_by_offset: dict[int, Json] = {}
    for part in parts:
        first_by_offset.setdefault(part["comparison"].get("offset", 0), part)
    partitions = {offset: _partition(part) for offset, part in first_by_offset.items()}
    constraints = []
    for part in parts:
        comparison = part["comparison"]
        offset = comparison.get("offset", 0)
        reference = None
        if comparison.get("reference") is not None:  # it was a position in each stratum's places, or -1 there
            places = (own[comparison["reference"]] for own in comparison["places"])
            reference = partitions[offset].groups[next(place for place in places if place >= 0)].values
        constraints.append(
            {
                "constraint": part["constraint"],
                "part": list(partitions).index(offset),
                "offset": offset,
                "reference": reference,
                "favorable": comparison["favorable"],
            }
        )
    sums = [_sums(part, partitions[offset]) for offset, part in first_by_offset.items()]
    return {"confidence": parts[0]["confidence"], "constraints": constraints, "partitions": sums}


def _partition(part: Json) -> Partition:
    comparison, within = part["comparison"], part["constraint"].get("within")
    estimated = comparison.get("brackets", False)
    names = comparison["groups"]
    if estimated:
        names = names[: len(names) // 2]
    attributes: tuple[ColumnName, ...] = tuple(comparison["attribute"].split(" & "))
    if any(len(str(name).split(" & ")) < len(attributes) and not str(name).startswith(MERGED) for name in names):
        attributes = (comparison["attribute"],)  # one column, whose own name holds " & "
    if attributes == ("group",):
        attributes = (UNNAMED,)
    if within is None:
        return Partition(attributes, None, tuple(GroupKey(_values(name, attributes)) for name in names), estimated)

    groups = []
    for places in comparison["places"]:
        own = [names[place] for place in places if place >= 0]
        stratum = _stratum(own)
        groups += [GroupKey(_values(name.removesuffix(f" in {stratum}"), attributes), stratum) for name in own]
    return Partition(attributes, within, tuple(groups))


def _stratum(names: list[str]) -> str:
    """Each name was "GROUP in STRATUM", and either may hold " in ". The stratum is the longest end that all share."""
    pieces = names[0].split(" in ")
    ends = (" in ".join(pieces[start:]) for start in range(1, len(pieces)))
    return next(end for end in ends if all(name.endswith(f" in {end}") for name in names))


def _values(name: Label, attributes: tuple[ColumnName, ...]) -> Values:
    """A value that itself holds " & " cannot be told from a joint, so the last attribute takes the rest."""
    if len(attributes) == 1:
        return (name,)
    if name == MERGED:
        return (MERGED,) * len(attributes)
    return tuple(str(name).split(" & ", len(attributes) - 1))


def _sums(part: Json, partition: Partition) -> Json:
    measured = {kind: _measured(own, partition) for kind, own in part["measured"].items()}
    rows = round(next(iter(measured.values()))["moments"]["rows"][0, -1].sum())
    with_group = rows - part["missing_group"]
    if partition.estimated:  # the weighted means' rows are the expected sizes of the groups that are named
        expected = next(iter(measured.values()))["moments"]["rows"][0, : len(partition.groups)].sum()
        with_group = round(expected) if expected < (1 - SUM_SLACK) * with_group else with_group
    coverage = {
        "rows": rows,
        "with_group": with_group,
        "with_label": rows - part["missing_label"],
        "with_decision": rows,
        "missing_group": part["missing_group"],
        "missing_label": part["missing_label"],
    }
    return {
        "attributes": partition.attributes,
        "within": partition.within,
        "estimated": partition.estimated,
        "groups": [tuple(group) for group in partition.groups],
        "coverage": coverage,
        "measured": measured,
        "scores": part["scores"],
        "clusters": _clusters(next(iter(measured.values()))["moments"], partition),
        "extremes": None,
        "selective_elsewhere": None,
    }


def _clusters(moments: Json, partition: Partition) -> Json | None:
    """Clusters were not counted. Their effective number stands in, which is less where their weights are uneven."""
    if moments["clustered"] is None:
        return None
    column = np.append(np.tile(np.arange(len(partition.groups)), partition.estimators), -1)
    rows, sums, products = (moments[key][0, column] for key in ("rows", "sums", "clustered"))

    def effective(terms: np.ndarray) -> np.ndarray:
        squares = products @ terms @ terms
        return np.minimum((sums @ terms) ** 2 / np.where(squares > 0, squares, np.inf), rows @ terms)

    persons = effective(np.ones(len(LABELLED)))
    rows_each = (rows.sum(axis=1) / np.where(persons > 0, persons, np.inf)).clip(min=1)
    return {
        "in_all": persons,
        "labelled": effective(LABELLED),
        "too_few_rows": (LEAST_NAMED - 1) * rows_each,
    }


def _measured(measured: Json, partition: Partition) -> Json:
    """Every stratum had the same cut-offs, and the products of clusters were kept for all pairs of groups."""
    old = measured["moments"]
    moments = {key: old.get(key) for key in ("rows", "sums", "squares", "clustered", "crossed", "lacking")}
    moments["by_student"] = old.get("unbounded", False)
    if moments["crossed"] is not None:
        moments["crossed"] = moments["crossed"][:, partition.correlated.first, partition.correlated.second]
    cutoffs = measured.get("cutoffs")
    return {
        "centre": measured.get("centre", 0.0),
        "unit": measured.get("unit", 1.0),
        "label_variance": measured.get("unit", 1.0),
        "span": None,
        "cutoffs": None if cutoffs is None else np.tile(cutoffs, (len(partition.stratum_sizes), 1)),
        "moments": moments,
    }
