"""Tables of gaps, ratios and verdicts. Wherever a verdict stands, so do the interval and the bound that it tested."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from fairfront.auditing.limit import Tolerance, Verdict, worst_verdict
from fairfront.auditing.measurement import Measurement
from fairfront.auditing.period_order import are_segments
from fairfront.auditing.result import Result
from fairfront.core.constraints import Constraint
from fairfront.core.criteria import PARITY, Rate
from fairfront.core.pairs import Measure
from fairfront.core.types import Label
from fairfront.errors import InputError
from fairfront.presentation import limit_figures
from fairfront.presentation.formats import capitalised, count, decimal, level
from fairfront.presentation.group_tables import has_impact_ratios
from fairfront.presentation.limit_figures import ResultLimit, bound_value, every_limit, gap_style, measured_value
from fairfront.presentation.names import NO_NAMES, Names, period_word
from fairfront.presentation.table import (
    BLANK,
    MixedNumbers,
    Numbers,
    Table,
    TableColumn,
    Value,
    Verdicts,
    Words,
    ends_of,
)


def _measured_column(heading: str, limits: Sequence[ResultLimit], names: Names) -> MixedNumbers:
    values = [measured_value(result, limit, names) for result, limit in limits]
    return MixedNumbers(heading, values, interval_heading=f"{level(limits[0].result.confidence)} interval")


def _test_columns(
    limits: Sequence[ResultLimit], verdicts: list[Verdict | None], alpha: float | None
) -> list[TableColumn]:
    if alpha is None:
        return [Verdicts("Verdict", verdicts, as_measured=True)]
    bounds = [bound_value(result, limit, alpha) for result, limit in limits]
    return [MixedNumbers(f"{level(1 - alpha)} bound", bounds), Verdicts("Verdict", verdicts)]


def constraints_table(
    audit: Measurement,
    names: Names = NO_NAMES,
    *,
    before: Measurement | None = None,
    tolerance: Tolerance | None = None,
    is_tested: bool = False,
) -> Table:
    """Return each constraint under a selection's tolerance, or else under its own."""
    limits = every_limit(audit, tolerance)
    units = [limit.kind.gap_unit_name if limit.measure is Measure.GAP else "" for _, limit in limits]
    columns: list[TableColumn] = [
        Words("Constraint", [limit_figures.subject(limit, names) for _, limit in limits]),
        Words("Tolerance", [limit_figures.tolerance_label(limit) for _, limit in limits], notes=units),
    ]
    if before is not None:
        old_values = [measured_value(result, limit, names) for result, limit in every_limit(before, tolerance)]
        columns.append(MixedNumbers("Before", old_values))
    columns.append(_measured_column("Measured" if before is None else "After", limits, names))
    if is_tested:
        alpha = audit.alpha if tolerance is None else tolerance.alpha
        verdicts = [limit.verdict(alpha, audit.error_share) for _, limit in limits]
        columns += _test_columns(limits, verdicts, alpha)
        if audit.periods:
            columns[-1:] = _verdicts_with_periods(audit, verdicts, limit_verdicts(audit))
            if audit.breach is not None and not are_segments(audit.periods):
                columns.append(Words("Breach shown by", ["" if name is None else name for name in audit.breaches]))
    compares = any(not limit.measure.is_level and limit.comparison.reference is None for _, limit in limits)
    note = "Where no reference is named, a gap or a ratio is between the two furthest groups." if compares else ""
    return Table("Every constraint", columns, note=note, text_columns=2, is_stacked=True)


def limit_verdicts(audit: Measurement, tolerance: Tolerance | None = None) -> list[Verdict | None]:
    """Return the verdict on each of `every_limit`, which takes in any periods."""
    alpha = audit.alpha if tolerance is None else tolerance.alpha
    verdicts = [limit.verdict(alpha, audit.error_share) for _, limit in every_limit(audit, tolerance)]
    if not audit.periods:
        return verdicts
    by_period = zip(verdicts, *map(limit_verdicts, audit.periods.values()))
    return [worst_verdict(each) if breach is None else "breached" for each, breach in zip(by_period, audit.breaches)]


def _verdicts_with_periods(
    audit: Measurement, together: Sequence[Verdict | None], with_each: Sequence[Verdict | None]
) -> list[TableColumn]:
    lack_labels = any(own.constraint.needs_labels and own.sums.coverage.missing_label for own in audit.results)
    return [
        Verdicts("All that were measured, together" if lack_labels else "All rows together", together, audit.trusting),
        Verdicts(f"Verdict, with each {period_word(audit)}", with_each, audit.trusting),
    ]


def side_by_side(heading: str, audits: Mapping[Label, Measurement], names: Names = NO_NAMES) -> list[Table]:
    """Return a table for each limit, with a row for each of these periods or models, which share one policy."""
    first = next(iter(audits.values()))
    with_periods = [limit_verdicts(audit) for audit in audits.values() if first.periods]
    tables = []
    for place, limits in enumerate(zip(*(every_limit(audit) for audit in audits.values()))):
        lack_labels = any(own.constraint.needs_labels and own.sums.coverage.missing_label for own, _ in limits)
        rows_heading = "Rows with a label" if lack_labels else "Rows"
        columns: list[TableColumn] = [
            Words(heading, list(audits)),
            Numbers(rows_heading, np.array([measured_rows(result) for result, _ in limits]), count),
            _measured_column("Measured", limits, names),
        ]
        limit = limits[0].limit
        wanted = f"the {limit.measure}"
        if limit.tolerance is not None:
            wanted = limit_figures.tolerance_label(limit)
            verdicts = [audit.verdict_of(own.limit) for audit, own in zip(audits.values(), limits)]
            columns += _test_columns(limits, verdicts, first.alpha)
            if first.periods:
                columns[-1:] = _verdicts_with_periods(first, verdicts, [own[place] for own in with_periods])
        note = f"{capitalised(limit.measure)}: {limit_figures.unit_and_reference(limit, names)}."
        tables.append(Table(f"{limit_figures.subject(limit, names)}: {wanted}", columns, note=note, is_stacked=True))
    return tables


def measured_rows(result: Result) -> int:
    """Return how many rows the result's own criterion is measured on."""
    coverage = result.sums.coverage
    if result.constraint.needs_labels:
        return coverage.with_decision - coverage.missing_label
    return coverage.with_decision


def gap_value(result: Result, criterion: str | Rate) -> Value:
    kind = Constraint(criterion).kind(result.target)
    value, low, high = result.gap(criterion)
    return Value(value, gap_style(kind), low, high, is_approximate=result.sums.measured[kind].moments.is_approximate)


def criteria_asked(audit: Measurement, result: Result) -> set[str | Rate]:
    """Return the criteria that the audit's constraints name for the result's groups."""
    return {each.constraint.criterion for each in audit.results if each.comparison.part == result.comparison.part}


def criteria_table(
    attribute: str, result: Result, asked: Collection[str | Rate], before: Result | None = None, names: Names = NO_NAMES
) -> Table:
    """Return the gap in every criterion that can be measured."""
    criteria = [name for name in result.criteria if before is None or name in before.criteria]
    titles = []
    for criterion in criteria:
        words = capitalised(Constraint(criterion).words)
        titles.append(f"{words} (asked for)" if criterion in asked else words)
    sides = {"Gap": result} if before is None else {"Gap before": before, "Gap after": result}
    units = [Constraint(criterion).kind(result.target).gap_unit_name for criterion in criteria]
    columns: list[TableColumn] = [Words("Criterion", titles, notes=units)]
    for heading, side in sides.items():
        columns.append(MixedNumbers(heading, [gap_value(side, criterion) for criterion in criteria], is_inline=True))
    marked = [place for place, criterion in enumerate(criteria) if criterion in asked]
    note = f"Each gap is measured {limit_figures.reference_words(result.comparison, names)}."
    if result.target.outputs > 1:
        note += " It is that of the class in which it is widest."
    return Table(f"Every criterion by {attribute}", columns, note=note, marked=marked)


def require_periods(audit: Measurement) -> None:
    if not audit.periods:
        raise InputError("A trend needs by= (--by): a period or segment for each row.")


def trend_table(audit: Measurement) -> Table:
    """Return one row for each period and constraint."""
    require_periods(audit)
    periods = [name for name in audit.periods for _ in audit.results]
    parts = [period[place] for period in audit.periods.values() for place in range(len(audit))]
    results = [part.results[0] for part in parts]
    measured = np.array(list(map(measured_rows, results)))
    lack_labels = any(result.constraint.needs_labels and result.sums.coverage.missing_label for result in results)
    columns: list[TableColumn] = [
        Words(capitalised(period_word(audit)), periods, key="period"),
        Words("Constraint", [result.comparison.describe() for result in results], key="constraint"),
        Numbers("Rows", np.array([part.rows for part in parts]), count, key="size"),
        *([Numbers("Measured on", measured, count)] if lack_labels else []),
        MixedNumbers("Gap", list(map(_own_gap, results)), key="gap", interval_keys=ends_of("gap")),
        *bound_columns(parts, Measure.GAP),
    ]
    for measure in (Measure.RATIO, Measure.FLOOR, Measure.CEILING):
        values = [_own_figure(result, measure) for result in results]
        if measure is Measure.RATIO and has_impact_ratios(audit):
            values = [_impact_ratio(result) if own is None else own for result, own in zip(results, values)]
        if any(values):
            shown, key = [own or BLANK for own in values], measure.key
            columns.append(MixedNumbers(capitalised(measure), shown, key=key, interval_keys=ends_of(key)))
            columns += bound_columns(parts, measure)
    columns.append(Words(None, [part.passed for part in parts], key="passed"))
    heading = "Verdict" if audit.has_tolerance else None
    columns.append(Verdicts(heading, [part.verdict for part in parts], audit.trusting, key="verdict"))
    if audit.has_tolerance:
        by_constraint = [audit[place].breach for place in range(len(audit))]
        is_first = [period == breach for period in audit.periods for breach in by_constraint]
        is_shown = np.logical_or.accumulate(np.reshape(is_first, (-1, len(audit))))
        columns.append(Words(None, is_shown.ravel().tolist(), key="breach_shown"))
    return Table(f"Each {period_word(audit)}", columns, index=("period",), text_columns=2)


def _own_gap(result: Result) -> Value:
    return measured_value(result, result.limit(result.constraint, Measure.GAP), NO_NAMES)._replace(note="")


def _own_figure(result: Result, measure: Measure) -> Value | None:
    """Return that of the constraint's limit with this measure, if it has one that is no impact ratio."""
    for limit in result.limits():
        if limit.measure is measure and not limit_figures.is_impact_ratio(limit):
            return measured_value(result, limit, NO_NAMES)._replace(note="")
    return None


def _impact_ratio(result: Result) -> Value | None:
    """On the row of another criterion, it would be taken for that one's ratio."""
    if result.constraint.criterion != PARITY:
        return None
    if not result.sums.coverage.with_decision:
        return BLANK
    value, low, high = result.ratio(PARITY)
    return Value(value, decimal, low, high, is_approximate=result.partition.estimated)


def bound_columns(parts: Sequence[Measurement], measure: Measure, suffix: str = "") -> list[TableColumn]:
    """Return the column of the bounds that are tested in audits of one constraint each, if any has this measure's."""
    bounds = [BLANK] * len(parts)
    for place, part in enumerate(parts):
        for result, limit in every_limit(part):
            if limit.measure is measure and limit.tolerance is not None and part.alpha is not None:
                bounds[place] = bound_value(result, limit, part.alpha)
    if all(bound is BLANK for bound in bounds):
        return []
    return [MixedNumbers(f"{capitalised(measure)} bound", bounds, key=f"{measure.key}_bound{suffix}")]
