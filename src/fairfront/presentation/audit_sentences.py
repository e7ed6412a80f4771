"""An audit's finding and remarks, in plain sentences."""

from math import isnan
from typing import NamedTuple

import numpy as np

from fairfront.auditing.measurement import Cut, Measurement
from fairfront.auditing.result import SELECTIVE_LABELS, Result
from fairfront.auditing.sums import GroupSums
from fairfront.core.constraints import Constraint
from fairfront.core.criteria import PARITY
from fairfront.core.pairs import Measure
from fairfront.core.types import Label
from fairfront.errors import listing
from fairfront.presentation import formats
from fairfront.presentation.group_tables import by_attribute, has_impact_ratios, leaves_out_groups, undefined_rates
from fairfront.presentation.limit_figures import ResultLimit, gap_style, rates_clause, worst_ratio, written
from fairfront.presentation.names import NO_NAMES, Names
from fairfront.presentation.privacy import too_few, withheld_columns
from fairfront.presentation.verdicts import (
    LATE_AND_UNEVEN,
    LATE_LABELS,
    UNEVEN_LABELS,
    labels_are_late,
    selective_groups,
    verdict_sentences,
)


def cut_sentence(cut: Cut | None) -> str:
    """Say where the audit cut the scores. It is empty if the decisions were given."""
    if cut is None:
        return ""
    side = "of at least" if cut.inclusive else "above"
    rank = f", the {cut.rank}," if cut.rank else ""
    return f"A score {side} {cut.threshold:g}{rank} is a positive decision."


def finding(audit: Measurement, names: Names = NO_NAMES) -> str:
    """Give the verdict, and then each constraint's gap, and any ratio or level that it limits."""
    figures = []
    for result in audit.results:
        if result.constraint.compares_groups:
            figures.append(_gap_sentences(result, names))
        figures += _other_sentences(result, names)
    return " ".join(verdict_sentences(audit, names) + figures)


def _other_sentences(result: Result, names: Names) -> list[str]:
    said = []
    for limit in result.limits():
        value = limit.contrast.value()
        if limit.measure is not Measure.GAP and not isnan(value):
            subject = f" of {names.describe(result.comparison)}" if limit.measure.is_level else ""
            figure = written(result, limit, formats.decimal)
            said.append(f"The {limit.measure}{subject} is {figure}: {rates_clause(result, limit, names)}.")
    return said


def page_finding(audit: Measurement, names: Names) -> str:
    """Give the finding for the top of a page. Its tables have every figure, so of several this has the worst."""
    verdict = verdict_sentences(audit, names)
    is_unmet = audit.passed is False
    lowest = None
    if not is_unmet or any(_left_out_ratios(result, names) for result in audit.results):
        lowest = _lowest_ratio_sentence(audit, names)
    if lowest:
        return " ".join([*verdict, lowest])
    if is_unmet or (audit.has_tolerance and len(audit) > 1):
        return " ".join(verdict)
    return finding(audit, names)


def _lowest_ratio_sentence(audit: Measurement, names: Names) -> str | None:
    if not has_impact_ratios(audit) or any(constraint.criterion != PARITY for constraint in audit.policy):
        return None
    ratios = [ResultLimit(result, result.limit(Constraint(PARITY), Measure.RATIO)) for result in audit.results]
    lowest = worst_ratio(ratios)
    if lowest is None:
        return None
    result, limit = lowest
    ratio = limit.contrast.value()
    subject = "Among the groups that are compared, the" if leaves_out_groups(audit) else "The"
    said = (
        f"{subject} lowest impact ratio is {formats.decimal(ratio)}, by {result.partition.attribute}: "
        f"{rates_clause(result, limit, names)}."
    )
    lower = [each for own in audit.results for each in _left_out_ratios(own, names) if each.ratio < ratio]
    if lower:
        least = min(lower, key=lambda each: each.ratio)
        said += (
            f" Of those left out for their size, the lowest would have "
            f"{formats.decimal(least.ratio)} for {least.group} ({least.rows:,.0f} rows)."
        )
        largest = max(lower, key=lambda each: each.rows)  # a tiny group's ratio may be chance, and must not hide it
        if largest.rows > least.rows:
            said += (
                f" The largest that would be lower too is {largest.group} ({largest.rows:,.0f} rows), with "
                f"{formats.decimal(largest.ratio)}."
            )
    higher = [each for each in _left_out_ratios(result, names) if each.ratio > 1]
    if higher and result.comparison.reference is None:
        most = max(higher, key=lambda each: each.ratio)
        said += (
            f" {most.group} ({most.rows:,.0f} rows) was left out for its size, and has {formats.decimal(most.ratio)} "
            "times the highest rate that is compared."
        )
    return said


class _LeftOutRatio(NamedTuple):
    ratio: float
    group: Label
    rows: float


def _left_out_ratios(result: Result, names: Names) -> list[_LeftOutRatio]:
    """Return the impact ratio that each group would have if it were compared, unless its rate is withheld."""
    favorable, partition = result.comparison.favorable, names.partition(result.partition)
    if result.sums.left_out is None or favorable is None:
        return []
    compared = result.impact_ratios(favorable)
    bases = {
        key.stratum: rate for key, rate, is_base in zip(partition.groups, compared.rate, compared.is_base) if is_base
    }
    withheld = too_few(result.sums.persons_left_out)
    each = zip(partition.left_out, result.left_out_rates(favorable), result.sums.left_out.sizes)
    return [
        _LeftOutRatio(rate / bases[key.stratum], key.name, rows)
        for place, (key, rate, rows) in enumerate(each)
        if bases.get(key.stratum) and place not in withheld
    ]


def _gap_sentences(result: Result, names: Names) -> str:
    criterion = result.constraint.words if result.comparison.is_plain else names.describe(result.comparison)
    limit = result.limit(result.constraint, Measure.GAP)
    gap, style = limit.estimate(), gap_style(limit.kind)
    if isnan(gap.value) and result.constraint.needs_labels and result.sums.selective.any():
        return f"The gap in {criterion} cannot be measured, since labels follow the decision."
    if isnan(gap.value):
        return f"The gap in {criterion} cannot be measured: fewer than two groups have the rows that it compares."
    ends = formats.interval(style, gap.low, gap.high)
    if np.isfinite(gap.high):
        ends = f"from {ends}"
    chance = "It is too large to be chance." if gap.low > 0 else "It could be chance."
    if gap.low > 0 and style(gap.low) == style(0.0):
        chance = "It is only just too large to be chance."
    if gap.low <= 0 and limit.contrast.rates.bias_up is not None:
        chance = "It could be chance, or come from the labels that are missing."
    rates = rates_clause(result, limit, names)
    among = " among the rows with a decision" if result.sums.coverage.missing_decision else ""
    return (
        f"The gap in {criterion} is {style(gap.value)}{limit.kind.gap_unit_words}: {rates}. "
        f"With {formats.level(result.confidence, result.is_approximate)} confidence, the true gap{among} is {ends}. "
        f"{chance}"
    )


def remarks(audit: Measurement, names: Names = NO_NAMES) -> list[str]:
    """Return all that a reader of the numbers should be told. The first says how the labels were read."""
    said = [audit.target.note]
    if audit.missing_label and audit.has_labels:
        figures = (
            "the selection rate" if audit.has_decisions and audit.sums.scores is None else "figures that need none"
        )
        said.append(f"{audit.missing_label:,} {_counted_rows(audit.sums)} have no label; they count only in {figures}.")
    if audit.sums.selective[-1]:
        said.append(SELECTIVE_LABELS)
    elif any(result.sums.has_uneven_labels and not result.sums.selective.any() for result in audit.results):
        said.append(LATE_AND_UNEVEN if labels_are_late(audit) else UNEVEN_LABELS)
    if audit.has_labels and any(period.rows and not period.has_labels for period in audit.periods.values()):
        said.append(LATE_LABELS)
    if audit.missing_decision:
        said.append(f"{audit.missing_decision:,} rows have no decision and are left out of every figure.")
    results = by_attribute(audit, names)
    for attribute, result in results.items():
        said += _group_remarks(result, f" of {attribute}" if len(results) > 1 else "", names)
    if audit.decides_alike:
        said.append("Every decision is the same, so the gaps are zero and the ratios are undefined.")
    if any(not result.constraint.kind(audit.target).is_share for result in audit.results):
        said.append("These gaps are of means that have no fixed range, so their intervals are approximate.")
    if any(result.partition.estimated for result in audit.results):
        said.append("The rates of groups that are known only as chances have approximate intervals.")
    return list(dict.fromkeys(said + audit.notes))


def _group_remarks(result: Result, of_attribute: str, names: Names) -> list[str]:
    said = []
    if unknown := result.sums.coverage.missing_group:
        rows = _counted_rows(result.sums)
        said.append(f"{unknown:,} {rows} belong to no group{of_attribute}; they count only in overall figures.")
    # Which rates a person lacks would tell their label and their decision.
    withheld = {names.partition(result.partition).column_names[column] for column in withheld_columns(result, True)}
    for rate, undefined in undefined_rates(result, names).items():
        if shown := [name for name in undefined if name not in withheld]:
            said.append(f"The {rate} of {listing(shown)} is undefined: there are no rows to measure it on.")
    groups = names.partition(result.partition).groups
    selective = np.flatnonzero(result.sums.selective[: len(groups)])
    if len(selective) and result.sums.has_error_rates:
        named = listing(groups[place].name for place in selective)
        said.append(f"{selective_groups(result, named)}, so their error rates cannot be measured.")
    return said


def _counted_rows(sums: GroupSums) -> str:
    """A row with no decision is not counted again for what else it lacks."""
    return "of the rows with a decision" if sums.coverage.missing_decision else "rows"
