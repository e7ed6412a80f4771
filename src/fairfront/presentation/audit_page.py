"""An audit's page, and the parts of it that a front's page shares."""

from typing import Any

import numpy as np

from fairfront.auditing import glossary, page_tables, tables, wording
from fairfront.auditing.caption import Caption
from fairfront.auditing.measurement import Measurement
from fairfront.core.cells import LEAST_GROUP_ROWS
from fairfront.core.constraints import CUTOFFS
from fairfront.core.groups import LEAST_LISTED, LEAST_NAMED, SMALL_GROUP_REMEDY
from fairfront.core.rates import RATES
from fairfront.core.target import Number
from fairfront.io.page import Table, decimal, render, sentence


def page(audit: Measurement, caption: Caption) -> str:
    names = caption.names(audit)
    remarks, audit = [audit.target.note, *names.notes()], names.audit(audit)
    return render(
        "audit.html",
        **caption.heading("Fairness audit"),
        **common(audit),
        finding=_headline(audit),
        passed=audit.passed,
        asked=asked(audit, caption) | {"Rows": f"{audit.rows:,}. {audit.rule}"},
        constraints=page_tables.constraints(audit, tested=audit.passed is not None, alpha=audit.risk),
        ratios=ratio_tables(audit),
        trend=page_tables.each_limit("Period", audit, audit.periods) if audit.periods else None,
        trend_charts=_trend_charts(audit),
        attributes=attributes(audit),
        notes=[*remarks, *wording.remarks(audit)[1:], *privacy_note(audit)],
    )


def for_notebook(audit: Measurement) -> str:
    shown = ratio_tables(audit)
    for name, part in tables.attributes(audit).items():
        shown += [page_tables.rates(name, part), page_tables.gaps(name, part, _asked_of(audit, part))]
    return render("notebook.html", finding=wording.finding(audit), svg="", tables=shown, notes=wording.remarks(audit))


def common(audit: Measurement) -> dict[str, Any]:
    """What every page needs to explain itself."""
    return {
        "definitions": glossary.definitions(audit),
        "level": wording.level(audit.confidence),
        "favorable": None if audit.favorable is None else repr(audit.favorable),
        "has_labels": audit.has_labels,
        "clustered": audit.moments.clustered is not None and not audit.comparison.brackets,
        "weighted": not np.allclose(audit.moments.rows, audit.moments.sums),
        "rough": audit.comparison.brackets or any(m.moments.unbounded for m in audit.measured.values()),
    }


def asked(audit: Measurement, caption: Caption) -> dict[str, str]:
    return {
        "Outcome": glossary.outcome_words(audit, caption.label or audit.label),
        "Groups": glossary.attribute_words(audit),
    }


def privacy_note(audit: Measurement) -> list[str]:
    if not any(0 < size < LEAST_NAMED for part in audit.parts for size in part.moments.sizes):
        return []
    return [
        f"The figures of a group of under {LEAST_NAMED} rows can tell on its members. Those of under {LEAST_LISTED} "
        f"are withheld, but still count in gaps and totals. {SMALL_GROUP_REMEDY}"
    ]


def _headline(audit: Measurement) -> str:
    """The tables have each constraint's figures, so with several this gives only the worst."""
    said = wording.verdict(audit)
    if audit.passed is False or any(map(page_tables.withheld, audit.parts)):
        return (
            " ".join(said) or "No tolerance was set, so nothing is tested. The tables have each constraint's figures."
        )
    if tables.has_impact_ratios(audit) and all(c.criterion == "demographic_parity" for c in audit.policy):
        limits = wording.every_limit(audit, min_ratio=1.0)
        if measured := [(part, limit) for part, limit in limits if np.isfinite(limit.unfairness())]:
            part, limit = max(measured, key=lambda each: each[1].unfairness())
            rate, groups, values = wording.worst_pair(part, limit)
            lowest = (
                f"The lowest impact ratio is {decimal(-limit.unfairness())}, by {part.comparison.attribute}: the "
                f"{rate} is {values[0]} for {groups[0]} and {values[1]} for {groups[1]}."
            )
            return " ".join([*said, lowest])
    return " ".join(said) if said and audit.others else wording.finding(audit)


def ratio_tables(audit: Measurement, before: Measurement | None = None) -> list[Table]:
    if not tables.has_impact_ratios(audit):
        return []
    olds = {} if before is None else tables.attributes(before)
    return [page_tables.impact_ratios(name, part, olds.get(name)) for name, part in tables.attributes(audit).items()]


def _asked_of(audit: Measurement, part: Measurement) -> list[str]:
    return [other.constraint.criterion for other in audit.parts if other.comparison.offset == part.comparison.offset]


def attributes(audit: Measurement, before: Measurement | None = None) -> list[dict[str, Any]]:
    """The tables and pictures of each attribute."""
    olds = {} if before is None else tables.attributes(before)
    return [
        {
            "name": name,
            "rates": page_tables.rates(name, part, olds.get(name)),
            "gaps": page_tables.gaps(name, part, _asked_of(audit, part), olds.get(name)),
            "scores": page_tables.scores(name, part, olds.get(name)),
            "distributions": _distributions(name, part, olds.get(name)),
            "calibration": None if audit.one_sided else page_tables.calibration(name, part),
        }
        for name, part in tables.attributes(audit).items()
    ]


def _distributions(name: str, audit: Measurement, before: Measurement | None) -> list[str]:
    """A small group's curve would show its members' own scores, so it is left out."""
    sides = {"": audit} if before is None else {"Before": before, "After": audit}
    drawn = np.flatnonzero(audit.moments.sizes[: len(audit.comparison.own_groups)] >= LEAST_GROUP_ROWS)
    if not len(drawn) or any(CUTOFFS not in side.measured for side in sides.values()):
        return []
    from fairfront.io import charts

    measured = {title: side.measured[CUTOFFS] for title, side in sides.items()}
    shares = {title: m.moments.rate(RATES["selection_rate"]).value for title, m in measured.items()}
    ranked = drawn[np.argsort(next(iter(shares.values()))[:, drawn].mean(axis=0))]
    order = list(dict.fromkeys(np.column_stack([ranked[::-1], ranked]).ravel()))  # the highest and lowest first
    cutoffs = np.array([m.cutoffs for m in measured.values()])
    shared = {
        "groups": [audit.groups[g] for g in order],
        "range": (cutoffs.min(), cutoffs.max()) if np.ptp(cutoffs) else None,
        "x": "Prediction" if isinstance(audit.target, Number) else "Score",
    }
    return [
        charts.chart(
            charts.draw_distribution,
            shared | {"title": title, "cutoffs": own, "shares": shares[title][:, order]},
            (4.3, 3.1 + 0.2 * min(len(order), charts.COLOURED)),
            name + title,
        ).svg
        for title, own in zip(sides, cutoffs)
    ]


def trend_chart(audit: Measurement, measure: str | None = None) -> dict[str, Any]:
    """Of the gaps or of the ratios. By default, the ratios if every tolerance is one, and otherwise the gaps."""
    tables.require_periods(audit)
    by_ratio = all(limit.measure == "ratio" for _, limit in wording.every_limit(audit))
    measure, lines = measure or ("ratio" if by_ratio else "gap"), []
    for part in audit.parts:
        for limit in (limit for limit in part.limits() if limit.measure == measure):
            estimates = [
                (period.gap() if measure == "gap" else period.ratio()) if period.is_measurable else [np.nan] * 3
                for period in part.periods.values()
            ]
            lines.append((page_tables.subject(limit), limit.tolerance, np.transpose(estimates)))
    words = f"{sentence(measure)} ({wording.level(audit.confidence)} interval)"
    return {"periods": list(audit.periods), "lines": lines, "y": words}


def _trend_charts(audit: Measurement) -> list[Any]:
    if not audit.periods:
        return []
    from fairfront.io import charts

    measures = dict.fromkeys(limit.measure for _, limit in wording.every_limit(audit))
    return [charts.for_each_width(charts.draw_trend, trend_chart(audit, measure), measure) for measure in measures]
