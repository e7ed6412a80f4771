"""An audit in plain sentences."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fairfront.auditing import tables
from fairfront.auditing.limit import Limit
from fairfront.auditing.measurement import Measurement
from fairfront.core.constraints import CUTOFFS, DECISIONS, LOSSES, VALUES, Constraint
from fairfront.core.outcomes import PERCENTILES
from fairfront.errors import listing
from fairfront.io.page import decimal, fine_percent, number, percent


def remarks(audit: Measurement) -> list[str]:
    remarks, named = [audit.target.note], tables.attributes(audit)
    if audit.missing_label and audit.has_labels:
        remarks.append(f"{audit.missing_label:,} rows have no label; they count only in the selection rate.")
    if audit.missing_decision:
        remarks.append(f"{audit.missing_decision:,} rows have no decision and are left out.")
    for name, part in named.items():
        if part.missing_group:
            of = f" of {name}" * (len(named) > 1)
            remarks.append(f"{part.missing_group:,} rows belong to no group{of}; they count only in overall figures.")
        for rate, groups in tables.undefined(part).items():
            remarks.append(f"The {rate} of {listing(groups)} is undefined: there are no rows to measure it on.")
    if audit.decides_alike:
        remarks.append("Every decision is the same, so the gaps are zero and the ratios are undefined.")
    if any(part.cell_rates().freedom is not None for part in audit.parts):
        remarks.append("These gaps are of means that have no fixed range, so their intervals are approximate.")
    return list(dict.fromkeys(remarks + audit.notes))


def finding(audit: Measurement) -> str:
    return " ".join([*verdict(audit), *map(_gap_finding, audit.parts)])


def holds(audit: Measurement) -> str:
    return "holds as measured" if audit.risk is None else "is shown to hold"


def verdict(audit: Measurement) -> list[str]:
    """Which tolerances are not shown to hold. The far end of each interval must be within its tolerance."""
    if audit.passed is None:
        return []
    sentences, alpha = [], audit.risk
    if audit.passed:
        rough = ", by approximate bounds" * (alpha is not None and any(own.is_approximate for own in audit.limits()))
        return [f"Every tolerance {holds(audit)}{', in every period' * bool(audit.periods)}{rough}."]
    for limit in (limit for limit in audit.limits() if limit.excess(alpha) > 0):
        subject, wanted = limit.comparison.describe(), limit.describe()
        measured = f"the {limit.measure} is {decimal(abs(limit.unfairness()))}"
        if alpha is None:
            sentences.append(f"As measured, {subject} does not have {wanted}: {measured}.")
        else:
            worst = decimal(abs(limit.unfairness(alpha)))
            sentences.append(f"It is not shown that {subject} has {wanted}: {measured}, and may be {worst}.")
    if failed := [name for name, period in audit.periods.items() if not period.passed]:
        sentences.append(
            f"The tolerances {'do not' if alpha is None else 'are not shown to'} hold in {listing(failed)}."
        )
    return sentences


class Pair(NamedTuple):
    """The two rates that a gap or ratio comes from, as text."""

    rate: str
    groups: list[Any]
    values: list[str]


def worst_pair(audit: Measurement, limit: Limit) -> Pair:
    """`audit` is the part that the limit is of."""
    line, *places = limit.worst_pair()
    groups, values = [limit.comparison.group_at(line, place) for place in places], limit.rates.value[line, places]
    if limit.measure == "ratio":
        return Pair(f"rate of the outcome {limit.comparison.favorable!r}", groups, list(map(fine_percent, values)))
    kind = audit.constraint.kind(audit.target)
    measured = audit.measured[kind or DECISIONS]
    rate, outcome = divmod(line // len(limit.comparison.places), len(measured.moments.sums))
    what, style = audit.constraint.rates[rate].words, percent
    if kind == CUTOFFS:
        what = f"share above the overall percentile {100 * PERCENTILES[outcome]:.0f}"
    elif kind == VALUES:
        what, style, values = "mean", number, measured.centre + measured.unit * values
    elif kind == LOSSES:
        what, style = "mean squared error", number
    elif len(measured.moments.sums) > 1:
        what += f" of {audit.target.classes[outcome]!r}"
    return Pair(what, groups, list(map(style, values)))


def gap_style(audit: Measurement, criterion: str | None = None) -> Callable[[float], str]:
    """A gap between losses is in the labels' own unit, squared, so it may have any size."""
    return number if Constraint(criterion or audit.constraint.criterion).kind(audit.target) == LOSSES else decimal


def _gap_finding(audit: Measurement) -> str:
    gap, limit, style = audit.gap(), Limit(audit.comparison, audit.cell_rates()), gap_style(audit)
    subject = f"The gap in {audit.constraint.words if audit.comparison.is_plain else audit.comparison.describe()}"
    if np.isnan(gap.value):
        return f"{subject} cannot be measured: fewer than two groups have the rows that it compares."
    what, (high, low), values = worst_pair(audit, limit)
    unit = " standard deviations" * (audit.constraint.kind(audit.target) == VALUES)
    return (
        f"{subject} is {style(gap.value)}{unit}: the {what} is {values[0]} for {high} and {values[1]} for {low}. With "
        f"{level(audit.confidence, [limit])} confidence, the true gap is from {style(gap.low)} to {style(gap.high)}. "
        f"It {'is too large to' if gap.low > 0 else 'could'} be chance."
    )


def every_limit(audit: Measurement, **tolerance: Any) -> list[tuple[Measurement, Limit]]:
    """Each with its part. Unlike `limits`, it has a gap for a constraint that has no tolerance beside some that do."""
    return [(part, limit) for part in audit.parts for limit in part.limits(**tolerance)]


def figures(audit: Measurement, **tolerance: Any) -> list[str]:
    """Each gap or ratio that was asked for, with its interval."""
    limits = [limit for _, limit in every_limit(audit, **tolerance)]
    names = [f" by {limit.comparison.attribute}" * bool(audit.others) for limit in limits]
    if audit.others and len(set(names)) < len(audit):
        names = [f" in {limit.comparison.describe()}" for limit in limits]
    return [f"{limit.measure}{name} {limit.estimate(audit.confidence)}" for limit, name in zip(limits, names)]


def level(confidence: float, limits: Sequence[Limit] = ()) -> str:
    return f"{'approximately ' * any(limit.is_approximate for limit in limits)}{100 * confidence:g}%"


def as_text(audit: Measurement) -> str:
    lines, named = [f"Audit of {audit.rows:,} rows"], tables.attributes(audit)
    for name, part in named.items():
        table = tables.by_group(part)[["size", *tables.rate_names(part)]].rename_axis(
            index={"group": name} if len(named) > 1 else {}
        )
        lines += [table.to_string(float_format="{:.3f}".format), *(f"{c} gap: {part.gap(c)}" for c in part.criteria)]
    if audit.periods:
        lines.append(tables.trend(audit).to_string(float_format="{:.3f}".format))
    return "\n".join([*lines, *verdict(audit), *remarks(audit)])
