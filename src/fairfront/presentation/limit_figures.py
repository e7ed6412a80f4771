"""One limit in words and figures: what it compares, its gap or ratio, its interval, and the bound that is tested."""

from collections.abc import Sequence
from math import inf, isinf, isnan, nan
from typing import NamedTuple

import numpy as np

from fairfront.auditing.limit import Limit, Tolerance
from fairfront.auditing.measurement import Measurement
from fairfront.auditing.result import Result
from fairfront.core.constraints import PARITY
from fairfront.core.outcomes import OutcomeKind
from fairfront.core.pairs import Measure
from fairfront.core.types import Label
from fairfront.presentation import formats
from fairfront.presentation.formats import Style, beside, capitalised, decimal, fine_percent, number, percent
from fairfront.presentation.names import Names
from fairfront.presentation.privacy import TINY_GROUP, withheld_columns
from fairfront.presentation.table import Value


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


def tolerance_label(limit: Limit) -> str:
    """Write the tolerance for a table."""
    if limit.tolerance is None:
        return "none (gap)"
    if limit.measure is Measure.GAP:
        return f"gap at most {limit.tolerance:g}"
    return f"ratio at least {limit.tolerance:g}"


def requirement(result: Result, limit: Limit, names: Names) -> str:
    """Write the tolerance for a sentence."""
    if limit.tolerance is None:
        return "the least gap"
    if limit.measure is Measure.GAP:
        return f"a gap of at most {limit.tolerance:g}"
    favorable = names.outcome(result.target, limit.comparison.favorable)
    return f"a ratio of at least {limit.tolerance:g} in the rate of the outcome {favorable!r}"


def rests_on_tiny_group(result: Result, limit: Limit) -> bool:
    """Whether one of the two rates behind a limit's figure is withheld."""
    _, _, first, second = limit.contrast.worst()
    needs_labels = limit.measure is Measure.GAP and result.constraint.needs_labels
    return not {first, second}.isdisjoint(withheld_columns(result, needs_labels))


def rates_clause(result: Result, limit: Limit, names: Names) -> str:
    """Give the two rates behind a limit whose figure is defined, for a sentence."""
    if rests_on_tiny_group(result, limit):
        return f"it rests on {TINY_GROUP}"
    quantity, groups, values = _worst_rates(result, limit, names)
    return f"the {quantity} is {values[0]} for {groups[0]} and {values[1]} for {groups[1]}"


def _worst_rates(result: Result, limit: Limit, names: Names) -> WorstRates:
    _, line, first, second = limit.contrast.worst()
    column_names = names.columns(result.partition)
    groups = [column_names[first], column_names[second]]
    if limit.measure is Measure.RATIO:
        favorable = names.outcome(result.target, limit.comparison.favorable)
        values = limit.contrast.rates.value[line, [first, second]]
        return WorstRates(f"rate of the outcome {favorable!r}", groups, list(map(fine_percent, values)))

    kind, measured = limit.kind, result.sums.measured[limit.kind]
    rate_place, outcome = divmod(line, measured.moments.outcomes)
    rate = result.constraint.rates[rate_place]
    cutoff = ""
    if measured.scale.cutoffs is not None:
        stratum = result.partition.stratum[first % len(result.partition.groups)]
        cutoff = number(measured.scale.cutoffs[stratum, outcome])
    quantity = kind.quantity(rate, names.target(result.target), outcome, cutoff)
    values = kind.as_shown(result.sums.rates(kind, rate), measured.scale).value[outcome, [first, second]]
    style = percent if kind.is_share else number
    return WorstRates(quantity, groups, list(map(style, values)))


def measured_value(result: Result, limit: Limit, names: Names) -> Value:
    """Return the gap or ratio with its interval, and as its note the two rates that it comes from."""
    if not result.is_measurable:
        reason = "no labels yet" if result.sums.coverage.with_decision else "no rows"
        return Value(nan, decimal, if_undefined=reason)
    value, low, high = limit.estimate()
    if isnan(value):
        return Value(nan, decimal)
    note = _calculation(result, limit, names)
    return Value(value, style_of(limit), low, high, is_approximate=result.is_approximate, note=note)


def _calculation(result: Result, limit: Limit, names: Names) -> str:
    if rests_on_tiny_group(result, limit):
        return f"rests on {TINY_GROUP}"
    quantity, groups, values = _worst_rates(result, limit, names)
    first, second = (f"{value} ({group})" for group, value in zip(groups, values))
    if limit.measure is Measure.RATIO:
        return f"{first} ÷ {second}"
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
    if isinf(bound) and limit.measure is Measure.RATIO:
        return 0.0
    if limit.kind.is_share and limit.measure is Measure.GAP and not isinf(bound):
        return min(bound, max(limit.contrast.value(), 1.0))  # an allowance for missing decisions may reach past 1
    return bound


def bound_style(style: Style) -> Style:
    return lambda bound: "unbounded" if bound == inf else style(bound)


def bound_value(result: Result, limit: Limit, alpha: float | None) -> Value:
    """Return the one-sided bound that the verdict tests. It is blank where nothing is tested."""
    if limit.tolerance is None or not result.is_measurable:
        return Value(nan, decimal, if_undefined="")
    note = "approximate" if result.is_approximate else ""
    return Value(tested_bound(limit, alpha), bound_style(style_of(limit)), note=note)


def worst_ratio(limits: Sequence[ResultLimit]) -> ResultLimit | None:
    """Return the limit with the lowest ratio, of those whose ratio is defined."""
    ratios = [each for each in limits if each.limit.measure is Measure.RATIO]
    defined = [each for each in ratios if np.isfinite(each.limit.contrast.value())]
    return min(defined, key=lambda each: each.limit.contrast.value(), default=None)
