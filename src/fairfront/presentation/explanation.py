"""What a page shows of how a point differs from its baseline, as tables."""

from collections.abc import Callable

import numpy as np

from fairfront.auditing.caption import Names
from fairfront.auditing.page_tables import WITHHELD, changed
from fairfront.core.groups import LEAST_NAMED
from fairfront.front import losers
from fairfront.front.point import Point
from fairfront.io.page import Table, count, decimal, percent, table_of

MOST_FEATURES = 8
MOST_COLUMNS = 4
"""Of groups, side by side on a printed page."""


def tables(point: Point, baseline: Point | None, names: Names) -> list[Table]:
    """A front that was cut down may have lost the `baseline`."""
    found = [drivers(point, baseline, names)] if baseline else []
    if point.audit is not point.change.before:
        found += [rules(point, names), swaps(point), reliance(point), proxies(point)]
    return [table for table in found if table]


def drivers(point: Point, baseline: Point, names: Names) -> Table | None:
    """Of the groups that were furthest from their reference. A small group's would be its members' own."""
    after, before = point.change.drivers, baseline.change.drivers
    if after is None or before is None:
        return None
    sizes, reference = np.resize(after.attrs["sizes"], after.shape[1]), after.attrs["reference"]
    large = sizes >= LEAST_NAMED
    if not large[after.columns.get_level_values("group") == reference].all():
        return None
    differing = np.flatnonzero(large & (before.any() | after.any()).to_numpy())
    places = differing[np.argsort(-np.abs(before.sum().to_numpy()[differing]), kind="stable")][:MOST_COLUMNS]
    if not len(places):
        return None
    sides = np.array([before.to_numpy()[:, places], after.to_numpy()[:, places]])
    order = np.argsort(-np.abs(sides).max(axis=(0, 2)), kind="stable")
    rows = [(str(after.index[feature]), sides[:, feature]) for feature in order[:MOST_FEATURES]]
    rows += [("All other features", sides[:, order[MOST_FEATURES:]].sum(axis=1))] * (len(order) > MOST_FEATURES)
    rows.append(("The whole difference", sides.sum(axis=1)))
    style, repaired = _signed(np.abs(sides).max()), point is not baseline
    head = [
        f"{names.any_group(column[1])}: {names.outcome(column[0])}"
        if after.columns.nlevels > 1
        else names.any_group(column)
        for column in after.columns[places]
    ]
    unit, kind, explained = names.unit(after.attrs["unit"]), after.attrs["contributions"], after.attrs["rows"]
    head = [f"{name} against {names.any_group(reference)}" for name in head] if len(head) == 1 else head
    note = (
        f"Each feature's part of a group's mean score less that of {names.any_group(reference)}, in {unit}"
        f"{', before and after' * repaired}. The parts are {kind} contributions, over {explained:,} rows. They say "
        "what the model reads, and not what causes the outcome."
    ) + f" These are the {len(places)} widest differences." * (len(differing) > len(places))
    cells = [[name, *(changed(style, new, old if repaired else None) for old, new in zip(*own))] for name, own in rows]
    return Table("The features behind the gap", ["Feature", *head], cells, note, marked=[len(rows) - 1])


def rules(point: Point, names: Names) -> Table | None:
    if not (found := point.change.rules):
        return None
    audit, shifts = point.audit, [rule["shift"] for rule in found["rules"]]
    columns = {
        "Where": [rule["words"] for rule in found["rules"]],
        "Share of rows": [f"{rule['share']:.0%}" for rule in found["rules"]],
        "The score moves by": list(map(_signed(max(map(abs, shifts))), shifts)),
    }
    if audit.pos_label is not None and audit.favorable is not None:
        wanted = 1 if audit.favors_positive else -1
        columns[f"Chance of {audit.favorable!r}"] = ["rises" if wanted * shift > 0 else "falls" for shift in shifts]
    note = (
        f"These rules explain {found['explained']:.0%} of the correction's variance. They describe it, and are not the "
        f"model. Scores are in {names.unit(found['unit'])}."
    )
    return table_of("The correction in a few rules", columns, note=note)


def _signed(largest: float) -> Callable[[float], str]:
    """With one number of decimals, which gives the largest three digits."""
    digits = int(np.clip(2 - np.floor(np.log10(largest or 1)), 0, 8))
    return lambda value: f"{round(value, digits) + 0.0:+,.{digits}f}"


def swaps(point: Point) -> Table | None:
    if (moved := losers.moves(point)) is None:
        return None
    audit, counts = point.audit, point.change.swaps
    places, groups = map(list, zip(*losers.listed_groups(audit), (-1, "Everyone")))
    note = f"The holdout rows that gain and lose {losers.outcome_words(audit)}."
    head, cells = ["Group"], [groups]
    attributes = np.searchsorted(sorted({part.comparison.offset for part in audit.parts}), places[:-1], "right")
    for side, words in enumerate(("Gain it", "Lose it")):
        head.append(words)
        cells.append(list(map(count, moved[places, side])))
        if counts is not None and audit.has_labels:
            head.append(f"Of them, labelled {audit.pos_label if audit.favorable is None else audit.favorable!r}")
            own = counts[places, side if audit.favors_positive else 1 - side]
            cells.append(_label_rates(own, audit.favors_positive, attributes))
    if len(head) > 3:
        note += f" A share of under {LEAST_NAMED} rows is withheld, and so is any that would give it away."
    return Table("Who is swapped in and out", head, list(zip(*cells)), note, marked=[len(groups) - 1])


def _label_rates(counts: np.ndarray, positive: bool, attributes: np.ndarray) -> list[str]:
    """From each group's and then everyone's rows, labelled rows, and rows with the positive label."""
    _, labelled, hits = counts.T
    hidden = labelled < LEAST_NAMED
    for attribute in set(attributes):
        own = np.flatnonzero(attributes == attribute)
        if 0 < labelled[own][hidden[own]].sum() < LEAST_NAMED and not hidden[own].all():
            # It is the total less the rest. With other attributes, their groups add up to the total too.
            shown = own[~hidden[own]]
            hidden[-1 if len(own) == len(attributes) else shown[labelled[shown].argmin()]] = True
    shares = (hits if positive else labelled - hits) / np.maximum(labelled, 1)
    return ["" if not rows else WITHHELD if hide else percent(s) for s, hide, rows in zip(shares, hidden, labelled)]


def reliance(point: Point) -> Table | None:
    shares = list(point.change.reliance.items())[:MOST_FEATURES]
    note = "A feature's share is how far the correction moves when that feature is shuffled."
    rows = [[name, percent(share)] for name, share in shares]
    return Table("Features that the correction leans on", ["Feature", "Share"], rows, note) if rows else None


def proxies(point: Point) -> Table:
    groups = sorted(losers.listed_groups(point.audit), key=lambda group: -point.change.proxy_auc[group[0]])
    rows = [[name, decimal(point.change.proxy_auc[place])] for place, name in groups[:MOST_FEATURES]]
    note = (
        "How well the correction alone tells a group from everyone else: 0.5 is not at all, and 1 is as well as "
        f"reading the group.{f' These are the highest {len(rows)}.' * (len(groups) > len(rows))}"
    )
    return Table("The correction as a proxy for the group", ["Group", "Proxy AUC"], rows, note)
