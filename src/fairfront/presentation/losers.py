"""Who is worse off under a point than under the model that it is compared with."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairfront.auditing.limit import Tolerance
from fairfront.auditing.measurement import Measurement
from fairfront.auditing.result import Result
from fairfront.core.cells import LEAST_GROUP_ROWS
from fairfront.core.constraints import Constraint
from fairfront.core.grouping import LEAST_LISTED
from fairfront.core.pairs import Measure
from fairfront.core.rates import RATES
from fairfront.core.types import Label
from fairfront.front.evidence import Evidence
from fairfront.presentation.formats import Style, decimal, number, percent, series
from fairfront.presentation.front_sentences import baseline_words
from fairfront.presentation.group_tables import by_attribute, figure_columns
from fairfront.presentation.limit_figures import every_limit, style_of
from fairfront.presentation.limit_tables import criteria_asked
from fairfront.presentation.names import Names
from fairfront.presentation.privacy import withheld_columns

MOST_MEASURED = 2
"""Of each kind of loss, so many have their figures on the first sheet. The rest are named, and the tables have all."""
_MOST_MOVES = 6
"""Every move among three classes."""
NOTICEABLE = 0.005
"""A smaller change in a gap is lost in its rounding and its noise."""
_SHOWN_SHARE = 0.001
"""The last digit of a printed percentage."""


class Group(NamedTuple):
    """A group of people. An estimated group's slope is a second estimate of it, and is not one of these."""

    place: int
    """Among the columns of all the policy's partitions."""
    name: str
    rows: int
    is_estimated: bool
    persons: int
    attribute: str
    own_name: str
    """Without its attribute."""
    labelled: int
    """The persons who have a label."""


def groups_of(audit: Measurement, names: Names) -> list[Group]:
    """Return the groups of every attribute."""
    results = audit.one_per_partition
    groups = []
    for result in results:
        comparison, partition = result.comparison, names.partition(result.partition)
        counts = zip(result.sums.moments.sizes, result.sums.persons.in_all)
        for place, (key, (rows, persons)) in enumerate(zip(partition.groups, counts)):
            name = f"{key.name} ({partition.attribute})" if len(results) > 1 else str(key.name)
            column, own_name = comparison.offset + place, str(key.name)
            labelled = round(result.sums.persons.labelled[place])
            groups.append(
                Group(column, name, rows, partition.estimated, round(persons), partition.attribute, own_name, labelled)
            )
    return groups


class _Harm(NamedTuple):
    """A way in which a group's figure can get worse."""

    key: str
    direction: int
    least: float
    words: str
    style: Style


_ERRORS = [
    _Harm("accuracy", -1, _SHOWN_SHARE, "Accuracy falls", percent),
    _Harm("squared_error", 1, 0, "The mean squared error rises", number),
    _Harm("calibration_error", 1, NOTICEABLE, "The mean calibration error rises", decimal),
]


@dataclass(frozen=True, eq=False)
class BeforeAndAfter:
    """A point beside its baseline. The two audits know the favourable outcome, if the selection does."""

    point: Evidence
    before: Measurement
    after: Measurement
    names: Names

    @cached_property
    def groups(self) -> list[Group]:
        """Those whose figures are not one or two persons' own."""
        return [group for group in groups_of(self.after, self.names) if group.persons >= LEAST_LISTED]

    @cached_property
    def moves(self) -> np.ndarray | None:
        """Shape (columns and everyone, 2): the rows that gain and lose the favourable outcome, or the positive one."""
        moves, favorable = self.point.change.moves, self.after.favorable
        if moves is None or (favorable is None and self.after.pos_label is None):
            return None
        outcome, is_positive = (0, True) if favorable is None else self.after.target.favored(favorable)
        counts = moves[outcome].round().astype(int)
        return counts if is_positive else counts[:, ::-1]

    @property
    def outcome_words(self) -> str:
        if self.after.favorable is None:
            return "a positive decision"
        return f"the favourable outcome ({self.names.favorable(self.after)})"


def changed_decisions(point: Evidence, baseline: str) -> str:
    """Say how many decisions differ from those of its own baseline, which `baseline` names."""
    change = point.change
    if point.is_baseline:
        return f"This is {baseline_words(change)}, so nothing changes."
    if change.moves is None:
        return ""
    changed = change.moves[:, -1].sum()
    if len(change.moves) > 1:  # a row that changes its class loses one and gains another
        changed /= 2
    rows = point.audit.rows
    return f"Against {baseline}, {changed:,.0f} of {rows:,} holdout decisions change ({changed / rows:.1%})."


def class_moves(pair: BeforeAndAfter) -> list[tuple[Label, Label, int]]:
    """Return each class that rows leave, the class that they go to, and how many do, from the most."""
    transitions = pair.point.change.transitions
    if transitions is None:
        return []
    classes = pair.names.target(pair.after.target).classes
    moves = [(classes[old], classes[new], int(transitions[old, new])) for old, new in np.argwhere(transitions)]
    return sorted(moves, key=lambda move: -move[2])


def _moves_between_classes(pair: BeforeAndAfter) -> list[str]:
    moves = class_moves(pair)
    each = [f"{rows:,} from {old!r} to {new!r}" for old, new, rows in moves[:_MOST_MOVES]]
    if rest := sum(rows for *_, rows in moves[_MOST_MOVES:]):
        each.append(f"{rest:,} in rarer ways, which the table “Moves between classes” lists")
    return [f"Rows move between classes: {series(each)}."] if each else []


def losses(pair: BeforeAndAfter, tolerance: Tolerance) -> list[str]:
    """Return one sentence for each kind of loss."""
    if pair.point.is_baseline:
        return []
    harms = []
    if pair.after.favorable is None:  # nobody said which direction is the loss
        share = f"The share with the decision {pair.names.positive(pair.after.target)!r}"
        for direction, verb in ((-1, "falls"), (1, "rises")):
            harms.append(_Harm("mean", direction, 0, f"The mean prediction {verb}", number))
            harms.append(_Harm("selection_rate", direction, _SHOWN_SHARE, f"{share} {verb}", percent))
    said = _worse_constraints(pair, tolerance) + _moves_between_classes(pair) + _lost_outcomes(pair)
    return said + _harmed_groups(pair, harms + _ERRORS) + _wider_criteria(pair)


def _naming_all(figures: Mapping[str, str]) -> str:
    """Write the worst with their figures, and then the names of all the rest."""
    names = list(figures)
    said = series([f"{name} {figures[name]}" for name in names[:MOST_MEASURED]])
    return f"{said}, and also {series(names[MOST_MEASURED:])}" if names[MOST_MEASURED:] else said


def _by_attribute(groups: Sequence[Group], pair: BeforeAndAfter) -> str:
    """Name these groups, with each attribute once."""
    attributes = list(dict.fromkeys(group.attribute for group in pair.groups))
    said = []
    for attribute in attributes:
        if own := [group.own_name for group in pair.groups if group in groups and group.attribute == attribute]:
            said.append(f"{series(own)} ({attribute})" if len(attributes) > 1 else series(own))
    return "; ".join(said)


def _harmed_groups(pair: BeforeAndAfter, harms: list[_Harm]) -> list[str]:
    old, new = _figures_by_group(pair.before), _figures_by_group(pair.after)
    said = []
    for key, direction, least, words, style in harms:
        is_error = any(key == each.key for each in _ERRORS)
        large = [group for group in pair.groups if (group.labelled if is_error else group.persons) >= LEAST_GROUP_ROWS]
        if key not in new or key not in old:
            continue
        harm = direction * (new[key] - old[key])
        # A small group's figure moves further by chance, so it needs more to come first.
        weighed = {group: harm[group.place] * np.sqrt(group.rows) for group in large if harm[group.place] > least}
        surest_first = sorted(weighed, key=weighed.__getitem__, reverse=True)
        largest = sorted(weighed, key=lambda group: -harm[group.place])[:1]
        harmed = list(dict.fromkeys(surest_first[:1] + largest + surest_first))
        each = [
            f"{group.name} from {style(old[key][group.place])} to {style(new[key][group.place])}"
            for group in harmed[:MOST_MEASURED]
        ]
        if each:
            rest = harmed[MOST_MEASURED:]
            said.append(f"{words} for {series(each)}{f', and also for {_by_attribute(rest, pair)}' if rest else ''}.")
    return said


def _figures_by_group(audit: Measurement) -> dict[str, np.ndarray]:
    """Return each figure for the columns of all the partitions. It is NaN where a partition lacks it."""
    results = audit.one_per_partition
    figures = [_figures_of(result) for result in results]
    joined = {}
    for key in dict.fromkeys(key for own in figures for key in own):
        parts = [own.get(key, np.full(result.partition.columns, np.nan)) for own, result in zip(figures, results)]
        joined[key] = np.concatenate(parts)
    return joined


def _figures_of(result: Result) -> dict[str, np.ndarray]:
    """With several classes there is only the accuracy, which is over all of them."""
    sums = result.sums.moments.sums[:, :-1]
    if len(sums) == 1:
        return {key: _without(column.values[:-1], column.withheld) for key, column in figure_columns(result).items()}
    labelled = sums[0] @ RATES["accuracy"].denominator
    right = sums.sum(axis=0) @ RATES["tpr"].numerator
    accuracy = right / np.where(labelled > 0, labelled, np.nan)
    return {"accuracy": _without(accuracy, withheld_columns(result, needs_labels=True))}


def _without(values: np.ndarray, withheld: Collection[int]) -> np.ndarray:
    return np.where(np.isin(np.arange(len(values)), list(withheld)), np.nan, values)


def _lost_outcomes(pair: BeforeAndAfter) -> list[str]:
    if pair.after.favorable is None or pair.moves is None:
        return []
    gained, lost = pair.moves.T
    net_loss = lost - gained
    losing = [group for group in pair.groups if net_loss[group.place] > 0]
    by_slope = _losing_by_slope(pair)
    if not losing:
        return by_slope or [f"In no group do more people lose {pair.outcome_words} than gain it."]
    losing.sort(key=lambda group: -net_loss[group.place] / np.sqrt(group.rows))
    said = []
    for group in losing[:MOST_MEASURED]:
        about = "about " if group.is_estimated else ""
        said.append(
            f"{group.name}: {about}{lost[group.place]:,} lose {pair.outcome_words} and {gained[group.place]:,} gain "
            f"it, out of {group.rows:,}."
        )
    if rest := losing[MOST_MEASURED:]:
        said[-1] += f" More lose it than gain it also in {_by_attribute(rest, pair)}."
    return said + by_slope


def _losing_by_slope(pair: BeforeAndAfter) -> list[str]:
    """A weighted mean spreads each row's loss over all its possible groups, and so can hide one group's."""
    favorable = pair.after.favorable
    assert favorable is not None
    each = {}
    for old, new in zip(pair.before.one_per_partition, pair.after.one_per_partition):
        if not new.partition.estimated:
            continue
        groups = pair.names.partition(new.partition).groups
        then, now = (result.impact_ratios(favorable).rate[len(groups) :] for result in (old, new))
        withheld = withheld_columns(new)
        for place in np.argsort(now - then).tolist():
            if now[place] < then[place] - _SHOWN_SHARE and place not in withheld:
                each[str(groups[place].name)] = f"from {percent(then[place])} to {percent(now[place])}"
    return (
        [f"By the slope estimate, the share given {pair.outcome_words} falls for {_naming_all(each)}."] if each else []
    )


def _worse_constraints(pair: BeforeAndAfter, tolerance: Tolerance) -> list[str]:
    each = {}
    for (_, new), (_, old) in zip(every_limit(pair.after, tolerance), every_limit(pair.before, tolerance)):
        old_unfairness = max(old.unfairness(), old.contrast.parity)  # a ratio over 1 is no shortfall
        if new.unfairness() > old_unfairness + NOTICEABLE * new.unit:
            then, now = (style_of(limit)(limit.contrast.value()) for limit in (old, new))
            each[f"the {new.measure} in {pair.names.describe(new.comparison)}"] = f"goes from {then} to {now}"
    return [f"Less fair than before: {_naming_all(each)}."] if each else []


def _wider_criteria(pair: BeforeAndAfter) -> list[str]:
    """Name the criteria that were not asked for, and whose gap has widened and is too large to be chance."""
    held = {
        (result.comparison.part, result.constraint.criterion)
        for result in pair.after.results
        # A ratio to a reference counts only shortfalls, so it does not hold the gap.
        if result.constraint.compares_groups
        and (result.comparison.reference is None or result.constraint.min_ratio is None)
    }
    old_results = by_attribute(pair.before, pair.names)
    widenings, figures = {}, {}
    for attribute, result in by_attribute(pair.after, pair.names).items():
        old = old_results[attribute]
        for criterion in result.criteria:
            if criterion not in old.criteria or (result.comparison.part, criterion) in held:
                continue
            constraint = Constraint(criterion)
            limit = result.limit(constraint, Measure.GAP)
            then, now, style = old.gap(criterion).value, limit.estimate(), style_of(limit)
            widening = (now.value - then) / limit.unit
            if now.low > 0 and widening > NOTICEABLE:
                name = f"{constraint.words} by {attribute}"
                if criterion in criteria_asked(pair.after, result):
                    name += " (its ratio limits only shortfalls from the reference)"
                widenings[name], figures[name] = widening, f"from {style(then)} to {style(now.value)}"
    each = {name: figures[name] for name in sorted(widenings, key=widenings.__getitem__, reverse=True)}
    return [f"Other gaps widen: {_naming_all(each)}."] if each else []
