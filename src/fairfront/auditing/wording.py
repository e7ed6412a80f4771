"""An audit in plain sentences, and what its page shows."""

from typing import Any

import numpy as np

from fairfront.auditing import tables
from fairfront.auditing.limit import Limit
from fairfront.auditing.measurement import Measurement
from fairfront.core.constraints import CUTOFFS, DECISIONS, LOSSES, VALUES, Constraint
from fairfront.core.outcomes import PERCENTILES
from fairfront.core.rates import RATES
from fairfront.errors import listing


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


def verdict(audit: Measurement) -> list[str]:
    """Which tolerances are not shown to hold. The far end of each interval must be within its tolerance."""
    if audit.passed is None:
        return []
    if audit.passed:
        return [f"Every tolerance is shown to hold{', in every period' * bool(audit.periods)}."]
    sentences, alpha = [], audit.risk
    for limit in audit.limits():
        if limit.excess(alpha) > 0:
            sentences.append(
                f"It is not shown that {limit.comparison.describe()} has {limit.describe()}: the {limit.measure} is "
                f"{abs(limit.unfairness()):.3f}, and may be {abs(limit.unfairness(alpha)):.3f}."
            )
    if failed := [name for name, period in audit.periods.items() if not period.passed]:
        sentences.append(f"The tolerances are not shown to hold in {listing(failed)}.")
    return sentences


def _gap_finding(audit: Measurement) -> str:
    gap, rates, comparison = audit.gap(), audit.cell_rates(), audit.comparison
    subject = f"The gap in {audit.constraint.words if comparison.is_plain else comparison.describe()}"
    if np.isnan(gap.value):
        return f"{subject} cannot be measured: fewer than two groups have the rows that it compares."
    line, *pair = Limit(comparison, rates).worst_pair()
    high, low = (comparison.group_at(line, place) for place in pair)
    kind, values = audit.constraint.kind(audit.target), rates.value[line, pair]
    measured = audit.measured[kind or DECISIONS]
    rate, outcome = divmod(line // len(comparison.places), len(measured.moments.sums))
    what, style = audit.constraint.rates[rate].words, ".1%"
    if kind == CUTOFFS:
        what = f"share above the overall percentile {100 * PERCENTILES[outcome]:.0f}"
    elif kind == VALUES:
        what, style, values = "mean", ".4g", measured.centre + measured.unit * values
    elif kind == LOSSES:
        what, style = "mean squared error", ".4g"
    elif len(measured.moments.sums) > 1:
        what += f" of {getattr(audit.target, 'classes', [])[outcome]!r}"
    return (
        f"{subject} is {gap.value:.3f}{' standard deviations' * (kind == VALUES)}: the {what} is {values[0]:{style}} "
        f"for {high} and {values[1]:{style}} for {low}. With {100 * audit.confidence:g}% confidence, the true gap is "
        f"from {gap.low:.3f} to {gap.high:.3f}. It {'is too large to' if gap.low > 0 else 'could'} be chance."
    )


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


def view(audit: Measurement) -> dict[str, Any]:
    """As a plain record."""
    asked: dict[int, list[str]] = {}
    for part in audit.parts:
        asked.setdefault(part.comparison.offset, []).append(part.constraint.criterion)
    return {
        "finding": finding(audit),
        "passed": audit.passed,
        "confidence": audit.confidence,
        "favorable": audit.favorable,
        "gap": audit.gap(),
        "attributes": [_attribute_view(n, p, asked[p.comparison.offset]) for n, p in tables.attributes(audit).items()],
        "remarks": remarks(audit),
    }


def _attribute_view(name: str, audit: Measurement, asked: list[str]) -> dict[str, Any]:
    table, sums = tables.figures(audit), audit.scores
    names = np.array([*audit.groups, "Everyone"], dtype=object).repeat(len(audit.moments.sums))
    table["name"] = [f"{g}: {c}" for g, c in zip(names, table["class"])] if "class" in table else names
    return {
        "name": name,
        "offset": audit.comparison.offset,
        "asked": asked,
        "against": audit.comparison.against,
        "rates": {n: RATES[n].words if n in RATES else n.replace("_", " ") for n in tables.rate_names(audit)},
        "groups": table.to_dict("records"),
        "gaps": {c: {"words": Constraint(c).words, "gap": audit.gap(c)} for c in audit.criteria},
        "ratios": tables.impact_ratios(audit).reset_index().to_dict("records")
        if tables.has_impact_ratios(audit)
        else None,
        "unknown": audit.missing_group,
        "scored": sums is not None,
        "calibration": sums and sums.rows.any() and np.stack([sums.rows, sums.weight, sums.observed], axis=2).tolist(),
    }


def trend_view(audit: Measurement) -> dict[str, Any]:
    """Ratios where every tolerance is a ratio, and otherwise gaps."""
    constraints = [part.constraint for part in audit.parts]
    by_ratio = all(c.min_ratio is not None and c.max_gap is None for c in constraints)
    limits = [c.min_ratio if by_ratio else c.max_gap for c in constraints]
    return {
        "table": tables.trend(audit),
        "measure": "ratio" if by_ratio else "gap",
        "limits": limits,
        "confidence": audit.confidence,
    }


def trend_chart(audit: Measurement) -> dict[str, Any] | None:
    if not audit.periods:
        return None
    from fairfront.io import charts

    trend = trend_view(audit)
    return {
        "svg": charts.chart(charts.draw_trend, trend, (7.0, 3.6)).svg,
        "rows": trend["table"].reset_index().to_dict("records"),
    }
