"""A slow and plain audit, written from the documents alone. It shares no code with the package.

Its result is a tree of expectations in the shape of `Audit.to_dict()`, with each table's rows keyed by name.
"""

from dataclasses import replace

import numpy as np

from tests.suites.expectations import Exactly, IfPrinted, OneOf
from tests.suites.mixture import LABEL_CRITERIA, PARITY, SCORE_CRITERIA, Chances
from tests.suites.oracle import rates, tables
from tests.suites.oracle.comparison import Comparison
from tests.suites.oracle.groups import form_groups
from tests.suites.oracle.rows import has_selective_labels, labels_positive_decisions, read
from tests.suites.oracle.verdicts import BREACHED, INCONCLUSIVE, allowed_verdicts, verdicts_that_fit_estimates, worst_of


def is_refused(mixture):
    """Say whether a criterion needs labels that are known after one decision only."""
    criteria = {rule.criterion for rule in mixture.rules}.intersection(LABEL_CRITERIA)
    if not criteria:
        return False
    for model in mixture.models:
        rows = read(mixture, model)
        among = np.ones_like(rows.decided)
        is_spared = criteria == {"predictive_parity"} and labels_positive_decisions(rows, among)
        if has_selective_labels(rows, among) and not is_spared:
            return True
    return False


def expected_audit(mixture, model):
    rows = read(mixture, model)
    missing_label = _count(~rows.labelled, rows)
    if has_selective_labels(rows, rows.decided):
        if labels_positive_decisions(rows, rows.decided):
            rows.precision_labels = rows.labels
        rows = replace(rows, labels=dict.fromkeys(rows.labels, np.full(len(rows.weight), np.nan)))
        rows.labelled = np.zeros_like(rows.labelled)
        # Labels that cannot be used may be counted as missing.
        missing_label = OneOf((missing_label, _count(~rows.labelled, rows)))

    parts, allowed_by_rule = {}, []
    for position, rule in enumerate(mixture.rules):
        part, allowed = _expected_part(mixture, rule, rows)
        parts[position] = part
        if rule.has_tolerance:
            allowed_by_rule.append(allowed)

    verdict = None
    if allowed_by_rule:
        verdict = OneOf(tuple(sorted(worst_of(allowed_by_rule))))
    return {
        "verdict": verdict,
        "confidence": mixture.confidence,
        "rows": rows.decided.sum(),
        "missing_decision": (~rows.decided).sum(),
        "missing_label": missing_label,
        "parts": Exactly(parts),
    }


def _count(is_counted, rows):
    """Count rows. One that has no decision either may be counted under that heading alone."""
    return OneOf((int((is_counted & rows.decided).sum()), int(is_counted.sum())))


def _periods(mixture, rows):
    """Return the rows of each period, even of one whose rows all have weight zero."""
    if "period" not in mixture.rows:
        return {}
    return {str(period): (rows.table["period"] == period).to_numpy() for period in mixture.rows["period"].unique()}


def _criteria(mixture, rows):
    """Return the criteria whose gaps are printed, and those of them that have a ratio."""
    if mixture.task == "regression":
        if rows.labelled.any():
            return [*SCORE_CRITERIA, "error_parity"], []
        return list(SCORE_CRITERIA), []
    on_decisions = [PARITY]
    if rows.labelled.any():
        on_decisions = list(rates.RATES_OF)
    elif rows.precision_labels is not None:
        on_decisions.append("predictive_parity")
    if rows.score is None:
        return on_decisions, on_decisions
    return [*on_decisions, *SCORE_CRITERIA], on_decisions


def _expected_part(mixture, rule, rows):
    """Return what is expected of one rule's part of the audit, and the verdicts that the rule may have."""
    grouping = form_groups(mixture, rule, rows.table)
    whole = Comparison(mixture, rule, rows, grouping, np.ones_like(rows.decided))
    sharers = len(mixture.rules)
    with_gap, with_ratio = _criteria(mixture, rows)

    part = {
        "missing_group": _count(~grouping.has_group, rows),
        "overall": tables.overall(whole),
        "by_group": tables.by_group(whole),
        "gaps": {criterion: whole.gap(criterion, sharers) for criterion in with_gap},
        "ratios": {criterion: whole.ratio(criterion, sharers) for criterion in with_ratio},
    }
    # Where a criterion on scores is costly, it may be measured only if it is asked for.
    if mixture.entry == "front" or "person" in mixture.rows or Chances in mixture.forms(rule):
        for criterion in set(SCORE_CRITERIA).intersection(with_gap) - {rule.criterion}:
            part["gaps"][criterion] = IfPrinted(part["gaps"][criterion])
    if "favorable" in mixture.options:
        part["impact_ratios"] = tables.impact_ratios(whole, sharers)

    allowed_sets, of_runs = [], set()
    periods = _periods(mixture, rows)
    if rule.has_tolerance:
        allowed_sets.append(allowed_verdicts(whole, sharers / (_error_share(len(periods)) if periods else 1)))
    part["trend"] = {}
    for number, (name, among) in enumerate(periods.items(), start=1):
        if not among.any():
            allowed_sets.append({INCONCLUSIVE})
            continue
        period = Comparison(mixture, rule, rows, grouping, among)
        part["trend"][name] = _expected_trend(period, sharers, len(periods))
        if rule.has_tolerance:
            allowed_sets.append(allowed_verdicts(period, sharers / _error_share(number)))
            of_runs |= verdicts_that_fit_estimates(period) & {BREACHED}
    return part, worst_of(allowed_sets) | of_runs


def _error_share(number):
    """Of the test of that period alone, and of all the rows when it is the last. tests/auditing has the runs'."""
    return 0.1 * 12 / ((number + 11) * (number + 12))


def _expected_trend(period, sharers, periods):
    """Return one row of the trend. Its near ends may share their error rate among the periods, or not."""
    criterion = period.rule.criterion
    measures = {"gap": period.gap}
    if criterion == PARITY and "favorable" in period.mixture.options:
        measures["ratio"] = period.ratio

    row = {"size": (period.weight > 0).sum()}
    for name, measure in measures.items():
        alone, shared = measure(criterion, sharers), measure(criterion, sharers * periods)
        for end, column in {"value": name, "low": f"{name}_low", "high": f"{name}_high"}.items():
            if end in alone:
                row[column] = OneOf((alone[end], shared[end]))
    return row
