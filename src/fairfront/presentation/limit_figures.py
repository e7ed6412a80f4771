"""One limit in words and figures: what it compares, its gap or ratio, its interval, and the bound that is tested."""

from collections.abc import Sequence
from math import inf, isinf, isnan, nan
from typing import NamedTuple

import numpy as np

from fairfront.auditing.limit import Limit, Tolerance
from fairfront.auditing.measurement import Measurement
from fairfront.auditing.result import Result
from fairfront.core.criteria import PARITY
from fairfront.core.grouping import LEAST_LISTED
from fairfront.core.groups import name_of
from fairfront.core.intervals import LEAST_CELL_ROWS
from fairfront.core.outcomes import CALIBRATION, OutcomeKind
from fairfront.core.pairs import Measure
from fairfront.core.policy import Comparison
from fairfront.core.rates import RATES
from fairfront.core.score_bins import SCORE_BINS
from fairfront.core.types import Label
from fairfront.presentation import formats
from fairfront.presentation.formats import Style, beside, capitalised, decimal, fine_percent, number, percent
from fairfront.presentation.names import Names
from fairfront.presentation.privacy import TINY_GROUP, persons_in, withheld_columns
from fairfront.presentation.table import BLANK, Value


class ResultLimit(NamedTuple):
    """A limit, with the result whose rates it is on."""

    result: Result
    limit: Limit


class WorstRates(NamedTuple):
    """The two rates that a gap or ratio comes from, as text."""

    quantity: str
    groups: list[Label]
    values: list[str]


def every_limit(audit: Measurement, tolerance: Tolerance | None = None) -> list[ResultLimit]:
    """Return the limits of every constraint. Unlike `audit.limits`, it keeps the gap of one that has no tolerance."""
    return [ResultLimit(result, limit) for result in audit.results for limit in result.limits(tolerance)]


def tested_limits(audit: Measurement, tolerance: Tolerance | None) -> list[ResultLimit]:
    """Return `audit.limits`, each with its result."""
    limits = every_limit(audit, tolerance)
    return [each for each in limits if each.limit.tolerance is not None] or limits


def gap_style(kind: OutcomeKind) -> Style:
    return number if kind.gap_in_label_units else decimal


def style_of(limit: Limit) -> Style:
    """Return the style of the limit's figures, which never rounds one onto the tolerance."""
    style = gap_style(limit.kind) if limit.measure is Measure.GAP else decimal
    return beside(limit.tolerance, style)


def level_of(audit: Measurement, confidence: float) -> str:
    """Write the confidence of the audit's verdict or intervals."""
    return formats.level(confidence, any(result.is_approximate for result in audit.results))


def subject(limit: Limit, names: Names) -> str:
    """Say what is compared, always with its attribute."""
    comparison = limit.comparison
    if comparison.is_plain:
        return capitalised(f"{comparison.constraint.words} by {comparison.partition.attribute}")
    return capitalised(names.describe(comparison))


def at_least_or_most(limit: Limit) -> str:
    return f"at {'least' if limit.measure.higher_is_fairer else 'most'} {limit.tolerance:g}"


def tolerance_label(limit: Limit) -> str:
    """Write the tolerance for a table."""
    if limit.tolerance is None:
        return f"none ({limit.measure})"
    return f"{'every group' if limit.measure.is_level else limit.measure} {at_least_or_most(limit)}"


def reference_words(comparison: Comparison, names: Names) -> str:
    """Say between which groups a gap is measured."""
    reference = names.comparison(comparison).reference
    return "between the two furthest groups" if reference is None else f"from {name_of(reference)}"


def unit_and_reference(limit: Limit, names: Names) -> str:
    """Say what the limit's figure is measured in, and against which group."""
    if limit.measure.is_level:
        return "the worst group's own, from 0 to 1"
    if limit.measure is Measure.GAP:
        return f"{limit.kind.gap_unit_name}, {reference_words(limit.comparison, names)}"
    reference = names.comparison(limit.comparison).reference
    return "the lowest group over the highest" if reference is None else f"against {name_of(reference)}"


def is_impact_ratio(limit: Limit) -> bool:
    return limit.measure is Measure.RATIO and limit.constraint.criterion == PARITY


def requirement(result: Result, limit: Limit, names: Names) -> str:
    """Write the tolerance for a sentence."""
    if limit.tolerance is None:
        return "the best level in the worst group" if limit.measure.is_level else "the least gap"
    if limit.measure.is_level:
        return f"a level of {at_least_or_most(limit)} in every group"
    said = f"a {limit.measure} of {at_least_or_most(limit)}"
    if is_impact_ratio(limit):
        return f"{said} in the rate of the outcome {names.outcome(result.target, limit.comparison.favorable)!r}"
    return said


def rests_on_tiny_group(result: Result, limit: Limit) -> bool:
    """Whether one of the two rates behind a limit's figure is withheld."""
    _, line, first, second = limit.contrast.worst()
    if limit.kind is CALIBRATION:
        return bool(persons_in(limit.contrast.rates)[line, first] < LEAST_LISTED)
    return not {first, second}.isdisjoint(withheld_columns(result, limit.constraint.needs_labels))


def written(result: Result, limit: Limit, style: Style) -> str:
    """Write the limit's figure. A level is one group's own rate, so a tiny group's is withheld."""
    value = limit.contrast.value()
    return "withheld" if is_tiny_groups_rate(result, limit) else style(value)


def is_tiny_groups_rate(result: Result, limit: Limit) -> bool:
    return limit.measure.is_level and not isnan(limit.contrast.value()) and rests_on_tiny_group(result, limit)


def rates_clause(result: Result, limit: Limit, names: Names) -> str:
    """Give the rates behind a limit whose figure is defined, for a sentence."""
    if rests_on_tiny_group(result, limit):
        return f"it rests on {TINY_GROUP}"
    if limit.kind is CALIBRATION:
        return _worst_bin_clause(result, limit, names)
    quantity, groups, values = _worst_rates(result, limit, names)
    said = f"the {quantity} is {values[0]} for {groups[0]}"
    return said if limit.measure.is_level else f"{said} and {values[1]} for {groups[1]}"


def _worst_bin_clause(result: Result, limit: Limit, names: Names) -> str:
    _, line, column, _ = limit.contrast.worst()
    if persons_in(limit.contrast.rates)[line, column] < LEAST_CELL_ROWS:
        return f"it rests on a tenth that has under {LEAST_CELL_ROWS} persons"
    rates, place = limit.contrast.rates, (line % SCORE_BINS, column)
    assert rates.counted_from is not None
    group, mean_score, share = names.columns(result.partition)[column], rates.counted_from[place], rates.value[place]
    return f"where the scores of {group} are about {percent(mean_score)}, {percent(share)} of the labels are positive"


def _worst_rates(result: Result, limit: Limit, names: Names) -> WorstRates:
    _, line, first, second = limit.contrast.worst()
    column_names = names.columns(result.partition)
    groups = [column_names[first], column_names[second]]
    if limit.comparison.favorable is not None and limit.constraint.is_of_favorable(limit.measure, result.target):
        favorable = names.outcome(result.target, limit.comparison.favorable)
        values = limit.contrast.rates.value[line, [first, second]]
        return WorstRates(f"rate of the outcome {favorable!r}", groups, list(map(fine_percent, values)))

    kind, measured = limit.kind, result.sums.measured[limit.kind]
    rate_place, outcome = divmod(line, measured.moments.outcomes)
    rate = limit.constraint.rates[rate_place]
    cutoff = ""
    if measured.scale.cutoffs is not None:
        stratum = result.partition.stratum[first % len(result.partition.groups)]
        cutoff = number(measured.scale.cutoffs[stratum, outcome])
    quantity = kind.quantity(rate, names.target(result.target), outcome, cutoff)
    positive = names.positive(result.target)
    if limit.measure.is_level and rate is RATES["selection_rate"] and positive is not None:
        quantity = f"rate of the decision {positive!r}"
    values = kind.as_shown(result.sums.rates(kind, rate), measured).value[outcome, [first, second]]
    style = percent if kind.is_share else number
    if kind.is_share and limit.measure is Measure.GAP and decimal(np.ptp(values.round(3))) != decimal(np.ptp(values)):
        style = fine_percent  # or the two, as they are rounded, would not give the gap beside them
    return WorstRates(quantity, groups, list(map(style, values)))


def _why_unmeasured(result: Result) -> str:
    if not result.sums.coverage.with_decision:
        return "no rows"
    if not result.sums.has_labels:
        return "no labels yet"
    return "undefined: labels follow the decision" if result.sums.selective.any() else "undefined"


def measured_value(result: Result, limit: Limit, names: Names) -> Value:
    """Return the gap or ratio with its interval, and as its note the two rates that it comes from."""
    if not result.is_measurable:
        return Value(nan, decimal, if_undefined=_why_unmeasured(result))
    value, low, high = limit.estimate()
    if isnan(value):
        return Value(nan, decimal)
    if is_tiny_groups_rate(result, limit):
        return Value(nan, decimal, if_undefined=f"withheld: it rests on {TINY_GROUP}")
    note = _calculation(result, limit, names)
    return Value(value, style_of(limit), low, high, is_approximate=result.is_approximate, note=note)


def _calculation(result: Result, limit: Limit, names: Names) -> str:
    if rests_on_tiny_group(result, limit):
        return f"rests on {TINY_GROUP}"
    if limit.kind is CALIBRATION:
        return _worst_bin_clause(result, limit, names)
    quantity, groups, values = _worst_rates(result, limit, names)
    first, second = (f"{value} ({group})" for group, value in zip(groups, values))
    if limit.measure.is_level:
        return f"{quantity}: {first}"
    if limit.measure is Measure.RATIO:
        return f"{first} ÷ {second}" if is_impact_ratio(limit) else f"{quantity}: {first} ÷ {second}"
    positive = names.positive(result.target)
    if result.constraint.criterion == PARITY and positive is not None:
        quantity = f"rate of {positive!r}"
    difference = f"{first} \N{MINUS SIGN} {second}"
    if limit.kind.gap_unit_words:  # the rates are shown in the user's unit, and compared in the scale's
        unit = result.sums.measured[limit.kind].scale.unit
        difference = f"({difference}) ÷ {number(unit)}, the standard deviation"
    return f"{quantity}: {difference}"


def tested_bound(limit: Limit, alpha: float | None) -> float:
    """Return the bound that is compared with the tolerance. Where nothing is known, a ratio's is 0."""
    bound = limit.bound(alpha)
    if isinf(bound) and limit.measure.higher_is_fairer:
        return 0.0
    if limit.kind.is_share and limit.measure is Measure.GAP and not isinf(bound):
        return min(bound, max(limit.contrast.value(), 1.0))  # an allowance for missing decisions may reach past 1
    return bound


def bound_style(style: Style) -> Style:
    return lambda bound: "unbounded" if bound == inf else style(bound)


def bound_value(result: Result, limit: Limit, alpha: float | None) -> Value:
    """Return the one-sided bound that the verdict tests. It is blank where nothing is tested."""
    if limit.tolerance is None or not result.is_measurable:
        return BLANK
    note = "approximate" if result.is_approximate else ""
    return Value(tested_bound(limit, alpha), bound_style(style_of(limit)), note=note)


def worst_ratio(limits: Sequence[ResultLimit]) -> ResultLimit | None:
    """Return the limit with the lowest ratio, of those whose ratio is defined."""
    ratios = [each for each in limits if each.limit.measure is Measure.RATIO]
    defined = [each for each in ratios if np.isfinite(each.limit.contrast.value())]
    return min(defined, key=lambda each: each.limit.contrast.value(), default=None)
