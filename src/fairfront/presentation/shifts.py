"""The picture of a front's first sheet: each group's figure under the baseline, and under the point."""

from typing import NamedTuple

import numpy as np

from fairfront.auditing.result import Result
from fairfront.core.criteria import PARITY
from fairfront.core.outcomes import DECISIONS
from fairfront.presentation.formats import Style, capitalised, number, percent
from fairfront.presentation.group_tables import measurable_rates
from fairfront.presentation.losers import BeforeAndAfter
from fairfront.presentation.names import Names
from fairfront.presentation.privacy import withheld_columns

_MOST_CLASSES = 4
"""So many panels fit the first sheet."""


class Shift(NamedTuple):
    """One group's line."""

    group: str
    text: str
    before: float
    after: float
    """These two are in percent of the line's length."""


class _Figures(NamedTuple):
    words: str
    style: Style
    needs_labels: bool
    before: np.ndarray
    after: np.ndarray
    """These two have one entry for each of the partition's columns."""


def shifts(pair: BeforeAndAfter) -> dict[str, list[Shift]]:
    """Return the lines of each constraint, by their title. A group whose figure is withheld or undefined has none."""
    panels = {}
    for old, new in zip(pair.before.results, pair.after.results):
        for figures in _compared_figures(old, new, pair.names):
            title = capitalised(f"{figures.words}, by {new.partition.attribute}{new.comparison.within}")
            panels[title] = _lines(new, figures, pair.names)
    return {title: lines for title, lines in panels.items() if lines}


def _compared_figures(old: Result, new: Result, names: Names) -> list[_Figures]:
    """Of the rates that the constraint is about, return the one whose groups were furthest apart, or one a class."""
    constraint, target, favorable = new.constraint, new.target, new.comparison.favorable
    is_of_one_outcome = target.outputs == 1 or constraint.min_ratio is not None
    if constraint.criterion == PARITY and favorable is not None and is_of_one_outcome:
        words = f"share given {names.outcome(target, favorable)!r}"
        return [_Figures(words, percent, False, old.impact_ratios(favorable).rate, new.impact_ratios(favorable).rate)]

    before, after = old.columns(), new.columns()
    candidates = []
    for key in _keys(new, set(measurable_rates(old)) & set(measurable_rates(new))):
        rate, rates, is_share, _ = after[key]
        for outcome, (then, now) in enumerate(zip(before[key].rates.value[:, :-1], rates.value[:, :-1])):
            words = rate.words
            if len(rates.value) > 1:
                words += f" of {names.target(target).classes[outcome]!r}"
            elif key == "selection_rate":
                words = f"share given {names.positive(target)!r}"
            candidates.append(_Figures(words, percent if is_share else number, rate.needs_labels, then, now))
    candidates.sort(key=lambda own: np.nan_to_num(np.fmin.reduce(own.before) - np.fmax.reduce(own.before)))
    return candidates[: min(target.outputs, _MOST_CLASSES)]


def _keys(result: Result, measurable: set[str]) -> list[str]:
    """Return the constraint's own rates, or if no table of groups has those, the most like them."""
    constraint, target = result.constraint, result.target
    kind = constraint.kind(target)
    compared = [rate.words for rate in constraint.rates]
    own = [key for key, rate in kind.columns(target).items() if kind is not DECISIONS or rate.words in compared]
    others = ["selection_rate"] if kind is DECISIONS else ["mean_score", "mean", "selection_rate"]
    return [key for key in own if key in measurable] or [key for key in others if key in measurable][:1]


def _lines(result: Result, figures: _Figures, names: Names) -> list[Shift]:
    groups = names.partition(result.partition).column_names
    values = np.column_stack([figures.before, figures.after])[: len(groups)]
    withheld = withheld_columns(result, figures.needs_labels)
    shown = [place for place in range(len(groups)) if place not in withheld and np.isfinite(values[place]).all()]
    low, high = values[shown].min(initial=0), values[shown].max(initial=0)
    along = 100 * (values - low) / (high - low or 1)
    return [
        Shift(str(groups[place]), " → ".join(map(figures.style, values[place])), *along[place].round(1).tolist())
        for place in shown
    ]
