"""How a point differs from its baseline: the drivers of its gap, its rules, and who is swapped in and out."""

import numpy as np
import pandas as pd

from fairfront.auditing.measurement import Measurement
from fairfront.core.grouping import LEAST_LISTED, LEAST_NAMED
from fairfront.core.groups import GroupKey, Partition
from fairfront.core.types import Label
from fairfront.front.change import Change
from fairfront.front.evidence import Evidence
from fairfront.presentation.formats import Style, count, decimal, percent, whole_percent
from fairfront.presentation.frames import as_frame
from fairfront.presentation.front_sentences import baseline_words
from fairfront.presentation.group_tables import EVERYONE, everyone_note, favors_positive
from fairfront.presentation.losers import BeforeAndAfter, class_moves, groups_of
from fairfront.presentation.names import NO_NAMES, ColumnValue, Names
from fairfront.presentation.table import WITHHELD, MixedNumbers, Numbers, Table, TableColumn, Value, Words

MOST_FEATURES = 8
MOST_COLUMNS = 4
"""The drivers of this many groups fit side by side on a printed page."""
_FEW_SWAPPED = (
    f"A share that may be of under {LEAST_NAMED} persons is withheld. That makes it no secret: it can be worked out "
    "from the other shares, and from the rates before and after."
)


def swap_frame(change: Change, withhold: bool = False) -> pd.DataFrame | None:
    """Return for each group the rows that gain and lose the positive decision, and their rates of that label.

    With `withhold`, it lacks what a page lacks: the smallest groups, and the rates among few persons.
    """
    if change.swaps is None:
        return None
    results = change.before.one_per_partition
    places, groups = [], []
    for result in results:
        for place, key in enumerate(result.partition.groups):
            if withhold and result.sums.persons.in_all[place].round() < LEAST_LISTED:
                continue
            places.append(result.comparison.offset + place)
            groups.append(f"{result.partition.attribute}: {key.name}" if len(results) > 1 else key.name)
    columns: list[TableColumn] = [Words("Group", [*groups, "(everyone)"], key="group")]
    too_few_rows = _too_few_rows(change.before)[[*places, -1]]
    for side, verb in enumerate(("gained", "lost")):
        rows, labelled, positive = change.swaps[[*places, -1], side].T
        is_shown = labelled.round() > too_few_rows if withhold else labelled > 0
        label_rate = positive / np.where(is_shown, labelled, np.nan)
        columns.append(Numbers(None, rows.round().astype(int), count, key=verb))
        columns.append(Numbers(None, label_rate, percent, key=f"{verb}_label_rate"))
    return as_frame(Table("Swaps", columns, index=("group",)))


def explain(change: Change) -> str:
    """Give the rules that the correction follows and the table of swaps, as plain text."""
    baseline = baseline_words(change)
    lines = [f"No simple rule describes how its scores differ from those of {baseline}."]
    if change.rules:
        explained, unit = change.rules["explained"], change.rules["unit"]
        if change.rules.get("from_thresholds"):
            unit += ", each measured from its own threshold"
        lines = [f"These rules explain {explained:.0%} of how its scores differ from those of {baseline}, in {unit}:"]
        for rule in change.rules["rules"]:
            lines.append(f"  {rule['shift']:+.3g} where {rule['words']} ({rule['share']:.0%} of rows)")
    swaps = swap_frame(change, withhold=True)
    if swaps is not None:
        lines.append(
            f"\nHoldout rows that gain or lose the decision {change.before.pos_label!r}, "
            f"and the share of them that have that label:\n{swaps.round(2).to_string(na_rep='-')}"
        )
        if swaps.isna().any(axis=None):
            lines.append(f"A dash is a share that may be of under {LEAST_NAMED} persons. point.swaps has every share.")
    return "\n".join(lines)


def tables(pair: BeforeAndAfter, baseline: Evidence | None) -> list[Table]:
    """Return the tables of a page. A front that was cut down may have lost the `baseline`."""
    found = [] if baseline is None else [_drivers_table(pair, baseline)]
    if not pair.point.is_baseline:
        found += [_rules_table(pair), _swaps_table(pair), _class_moves_table(pair), _proxies_table(pair)]
    features = feature_proxies_table(pair.point, pair.names, MOST_FEATURES)
    found.append(features or _reliance_table(pair.point.change))
    return [table for table in found if table is not None]


def _drivers_table(pair: BeforeAndAfter, baseline: Evidence) -> Table | None:
    """It has the groups that were furthest from their reference. A small group's would be its members' own."""
    after, before = pair.point.change.drivers, baseline.change.drivers
    if after is None or before is None:
        return None
    is_repaired = pair.point is not baseline and before.attrs["unit"] == after.attrs["unit"]
    every_feature = after.index.union(before.index, sort=False)  # two models of text may know different words
    before, after = (own.reindex(every_feature, fill_value=0.0) for own in (before if is_repaired else after, after))
    # The rows that were explained have no clusters, so their persons are taken to have as many rows as the holdout's.
    is_large = np.resize(after.attrs["sizes"], after.shape[1]) > _too_few_rows(pair.after)[-1]
    if not is_large[after.columns.get_level_values("group") == after.attrs["reference"]].all():
        return None
    differing = np.flatnonzero(is_large & (before.any() | after.any()).to_numpy())
    widest = differing[np.argsort(-np.abs(before.sum().to_numpy()[differing]), kind="stable")][:MOST_COLUMNS]
    if not len(widest):
        return None

    parts = np.array([before.to_numpy()[:, widest], after.to_numpy()[:, widest]])  # shape (2, features, groups)
    order = np.argsort(-np.abs(parts).max(axis=(0, 2)), kind="stable")
    features = [str(after.index[feature]) for feature in order[:MOST_FEATURES]]
    rows = [parts[:, feature] for feature in order[:MOST_FEATURES]]
    if len(order) > MOST_FEATURES:
        features.append("All other features")
        rows.append(parts[:, order[MOST_FEATURES:]].sum(axis=1))
    features.append("The whole difference")
    rows.append(parts.sum(axis=1))

    group_names = _driver_groups(after, pair.names)
    reference = group_names[after.attrs["reference"]]
    target, style = pair.after.target, _signed(np.abs(parts).max())
    columns: list[TableColumn] = [Words("Feature", features)]
    for column, (old, new) in zip(after.columns[widest], np.transpose(rows)):
        if after.columns.nlevels > 1:
            label, group = column
            heading = f"{group_names[group]}: {pair.names.outcome(target, label)}"
        else:
            heading = str(group_names[column])
        if len(widest) == 1:
            heading += f" against {reference}"
        columns.append(Numbers(heading, new, style, before=old if is_repaired else None))

    unit = pair.names.unit(target, after.attrs["unit"])
    if is_repaired:
        unit += ", before and after"
    elif pair.point is not baseline:
        unit += ", for this model alone, as the baseline's are in another unit"
    note = (
        f"Each feature's part of a group's mean score less that of {reference}, in {unit}. The parts are "
        f"{after.attrs['contributions']} contributions, over {after.attrs['rows']:,} rows. They say what the model "
        "reads, and not what causes the outcome."
    )
    if len(differing) > len(widest):
        note += f" These are the {len(widest)} widest differences."
    return Table("The features behind the gap", columns, note=note, marked=[len(features) - 1])


def _driver_groups(drivers: pd.DataFrame, names: Names) -> dict[Label, Label]:
    """Return the words for each group of a table of drivers. One that was saved without its keys keeps its names."""
    groups = list(dict.fromkeys(drivers.columns.get_level_values("group")))
    if "group_values" not in drivers.attrs:
        return dict(zip(groups, groups))
    keys = tuple(GroupKey(tuple(values)) for values in drivers.attrs["group_values"])
    partition = Partition(tuple(drivers.attrs["attributes"]), None, keys, estimated=len(groups) > len(keys))
    return dict(zip(groups, names.columns(partition)))


def _signed(largest: float) -> Style:
    """Return a style with one number of decimals, which gives the largest value three digits."""
    decimals = int(np.clip(2 - np.floor(np.log10(largest or 1)), 0, 8))
    return lambda value: f"{round(value, decimals) + 0.0:+,.{decimals}f}"  # adding zero makes -0.0 positive


def _rules_table(pair: BeforeAndAfter) -> Table | None:
    found, audit = pair.point.change.rules, pair.after
    if not found:
        return None
    shifts = np.array([rule["shift"] for rule in found["rules"]])
    columns: list[TableColumn] = [
        Words("Where", [rule["words"] for rule in found["rules"]]),
        Numbers("Share of rows", np.array([rule["share"] for rule in found["rules"]]), whole_percent),
        Numbers("The score moves by", shifts, _signed(np.abs(shifts).max())),
    ]
    if audit.pos_label is not None and audit.favorable is not None:
        towards_favorable = shifts if favors_positive(audit.results[0]) else -shifts
        verbs = [("falls", "stays", "rises")[side + 1] for side in np.sign(towards_favorable.round(5)).astype(int)]
        columns.append(Words(f"Chance of {pair.names.favorable(audit)!r}", verbs))
    note = (
        f"These rules explain {found['explained']:.0%} of the correction's variance. They describe it, and are not the "
        f"model. Scores are in {pair.names.unit(audit.target, found['unit'])}."
    )
    return Table("The correction in a few rules", columns, note=note)


def _swaps_table(pair: BeforeAndAfter) -> Table | None:
    if pair.moves is None:
        return None
    audit, swaps = pair.after, pair.point.change.swaps
    places = [*(group.place for group in pair.groups), -1]
    too_few_rows = _too_few_rows(audit)[places]
    is_positive = favors_positive(audit.results[0])
    label = pair.names.positive(audit.target) if audit.favorable is None else pair.names.favorable(audit)
    columns: list[TableColumn] = [Words("Group", [*(group.name for group in pair.groups), EVERYONE])]
    for side, heading in enumerate(("Gain it", "Lose it")):
        columns.append(Numbers(heading, pair.moves[places, side], count))
        if swaps is not None and audit.has_labels:
            _, labelled, positive = swaps[places, side if is_positive else 1 - side].T
            with_label = positive if is_positive else labelled - positive
            shares = _label_rates(with_label, labelled, too_few_rows)
            columns.append(MixedNumbers(f"Of them, labelled {label!r}", shares))
    note = f"The holdout rows that gain and lose {pair.outcome_words}."
    if any(map(everyone_note, audit.results)) or len(pair.groups) < len(groups_of(audit, pair.names)):
        note += f" {EVERYONE} includes the rows that are in no listed group."
    if any(cell.text == WITHHELD for column in columns[1:] for cell in column.cells()):
        note += f" {_FEW_SWAPPED}"
    return Table("Who is swapped in and out", columns, note=note, marked=[len(places) - 1])


def _class_moves_table(pair: BeforeAndAfter) -> Table | None:
    if not (moves := class_moves(pair)):
        return None
    old, new, rows = zip(*moves)
    columns = [Words("From", old), Words("To", new), Numbers("Rows", np.array(rows), count)]
    return Table("Moves between classes", columns, text_columns=2)


def _label_rates(with_label: np.ndarray, labelled: np.ndarray, too_few_rows: np.ndarray) -> list[Value]:
    shares = with_label / np.where(labelled.round() > too_few_rows, labelled, np.nan)
    return [Value(share, percent, if_undefined=WITHHELD if rows else "") for share, rows in zip(shares, labelled)]


def _too_few_rows(audit: Measurement) -> np.ndarray:
    """Return `Persons.too_few_rows` for the columns of all the partitions, and then everyone."""
    each = [result.sums.persons.too_few_rows for result in audit.one_per_partition]
    return np.concatenate([*(own[:-1] for own in each), each[0][-1:]])


def feature_proxies_table(point: Evidence, names: Names = NO_NAMES, most: int | None = None) -> Table | None:
    """Return the features that tell an attribute best first. With `most`, so many of those and of the most leant on."""
    proxies, reliance = point.search.proxies, point.change.reliance
    features = list(next(iter(proxies.values()), []))
    if not features:
        return None
    features.sort(key=lambda feature: -max(own[feature]["auc"] for own in proxies.values()))
    shown = [feature for feature in features if feature in features[:most] or feature in list(reliance)[:most]]
    columns: list[TableColumn] = [Words("Feature", shown, key="feature")]
    for attribute, by_feature in proxies.items():
        found = [by_feature[feature] for feature in shown]
        groups = [names.values.get(ColumnValue.of(attribute, own["group"]), own["group"]) for own in found]
        has_several = len({own["group"] for own in by_feature.values()}) > 2
        values = [
            Value(own["auc"], decimal, note=str(group) if has_several else "") for own, group in zip(found, groups)
        ]
        columns.append(MixedNumbers(f"AUC for {attribute}", values, key=f"{attribute}_auc"))
    shares = np.array([reliance.get(feature, 0.0) for feature in shown])
    columns.append(Numbers(None if point.is_baseline else "Share in the correction", shares, percent, key="reliance"))
    note = (
        "An AUC says how well a feature alone tells a group from the others on validation rows, for the group that it "
        "tells best: 0.5 is not at all, and 1 is as well as reading the group. Features together may tell far more."
    )
    if not point.is_baseline:
        note += " A share is how far the correction moves when that feature is shuffled."
    if len(shown) < len(features):
        note += f" These are the highest {len(shown)} of {len(features)} features."
    return Table("Features as proxies", columns, note=note, index=("feature",))


def _reliance_table(change: Change) -> Table | None:
    features = list(change.reliance)[:MOST_FEATURES]
    if not features:
        return None
    shares = np.array([change.reliance[feature] for feature in features])
    columns = [Words("Feature", features), Numbers("Share", shares, percent)]
    note = "A feature's share is how far the correction moves when that feature is shuffled."
    return Table("Features that the correction leans on", columns, note=note)


def _proxies_table(pair: BeforeAndAfter) -> Table:
    aucs = pair.point.change.proxy_auc
    groups = sorted(pair.groups, key=lambda group: -aucs[group.place])[:MOST_FEATURES]
    columns = [
        Words("Group", [group.name for group in groups]),
        Numbers("Proxy AUC", np.array([aucs[group.place] for group in groups]), decimal),
    ]
    note = (
        "How well the correction alone tells a group from the other rows that have one: 0.5 is not at all, and 1 is "
        "as well as reading the group."
    )
    if len(groups) < len(pair.groups):
        note += f" These are the highest {len(groups)}."
    return Table("The correction as a proxy for the group", columns, note=note)
