"""The verdicts that the oracle allows. Where the bounds are known exactly, there is only one."""

from itertools import product

import numpy as np

from tests.suites.expectations import Between
from tests.suites.mixture import LABEL_CRITERIA, PARITY, SCORE_CRITERIA
from tests.suites.oracle import bounds, rates
from tests.suites.oracle.comparison import both_ways
from tests.suites.oracle.rows import has_selective_labels

MET = "met"
INCONCLUSIVE = "inconclusive"
BREACHED = "breached"
FROM_BEST_TO_WORST = [MET, INCONCLUSIVE, BREACHED]


def worst_of(allowed_sets):
    """Return the verdicts that a whole may have, given those that each of its parts may have."""
    allowed = {MET}
    for of_part in allowed_sets:
        allowed = {max(pair, key=FROM_BEST_TO_WORST.index) for pair in product(allowed, of_part)}
    return allowed


def allowed_verdicts(comparison, sharers):
    """Return the verdicts that one rule may have on the whole, or on one period."""
    rule, rows = comparison.rule, comparison.rows
    if not comparison.weight.any():
        return {INCONCLUSIVE}
    if comparison.is_exact and rows.decisions and rule.criterion not in SCORE_CRITERIA:
        allowed = {_exact_verdict(comparison, sharers)}
        # A simpler bound on what the missing decisions could do is sound too.
        # The verdict must also hold if each decision's labelled rows are reweighted.
        lacks_labels = rule.criterion in LABEL_CRITERIA and not rows.labelled[comparison.among].all()
        if lacks_labels or not rows.decided[comparison.among].all():
            allowed.add(INCONCLUSIVE)
    else:
        allowed = verdicts_that_fit_estimates(comparison)

    doubts = [allowed, _allowed_by_unknown_groups(comparison)]
    if not comparison.is_complete():
        doubts.append({INCONCLUSIVE})
    allowed = worst_of(doubts)
    # In a small cell, labels may be known after one decision only by chance.
    if rule.criterion in LABEL_CRITERIA and _has_selective_cell(comparison):
        allowed.add(INCONCLUSIVE)
    return allowed


def _has_selective_cell(comparison):
    insides = [comparison.among & (cell.member > 0) for cell in comparison.grouping.cells]
    return any(has_selective_labels(comparison.rows, inside) for inside in insides)


def _allowed_by_unknown_groups(comparison):
    """Test `max_unknown` on the share of rows and on the share of weight, and allow either result."""
    limit = comparison.rule.max_unknown
    if limit is None:
        return {MET}
    is_unknown = ~comparison.grouping.has_group * 1.0
    allowed = set()
    for weights in (comparison.among * 1.0, (comparison.weight > 0) * 1.0, comparison.weight):
        if rates.mean(is_unknown, weights) > limit:
            allowed.add(INCONCLUSIVE)
        else:
            allowed.add(MET)
    # The limit may be tested on the whole alone.
    if not comparison.among.all():
        allowed.add(MET)
    return allowed


def verdicts_that_fit_estimates(comparison):
    """An interval holds its estimate, so "met" needs the estimate within the tolerance and "breached" past it."""
    rule = comparison.rule
    allowed_by_limit = []
    if rule.max_gap is not None:
        gap = comparison.gap(rule.criterion).get("value", Between(0, np.inf))
        if not isinstance(gap, Between):
            gap = Between(gap, gap)
        allowed_by_limit.append(_allowed(may_hold=gap.low <= rule.max_gap, may_fail=gap.high > rule.max_gap))
    if rule.min_ratio is not None:
        ratio = comparison.ratio(PARITY).get("value")
        if ratio is None:
            allowed_by_limit.append(set(FROM_BEST_TO_WORST))
        else:
            allowed_by_limit.append(_allowed(may_hold=ratio >= rule.min_ratio, may_fail=ratio < rule.min_ratio))
    return worst_of(allowed_by_limit)


def _allowed(may_hold, may_fail):
    allowed = {INCONCLUSIVE}
    if may_hold:
        allowed.add(MET)
    if may_fail:
        allowed.add(BREACHED)
    return allowed


def _exact_verdict(comparison, sharers):
    rule = comparison.rule
    verdicts = []
    if rule.max_gap is not None:
        tables = [
            _extreme_shares(comparison, rate, each_class)
            for rate in rates.RATES_OF[rule.criterion]
            for each_class in comparison.rows.decisions
        ]
        pairs = [(table[first], table[second]) for table in tables for first, second in comparison.pairs]
        verdicts.append(_test(comparison, pairs, both_ways, sharers, factor=1, floor=-rule.max_gap))
    if rule.min_ratio is not None:
        each_class, is_complement = comparison.favorable_class()
        table = _extreme_shares(comparison, "selection_rate", each_class)
        if is_complement:
            table = {cell: (most.complement(), least.complement()) for cell, (least, most) in table.items()}
        pairs = [(table[first], table[second]) for first, second in comparison.pairs]
        verdicts.append(_test(comparison, pairs, comparison.ratio_order, sharers, factor=rule.min_ratio, floor=0))
    return max(verdicts, key=FROM_BEST_TO_WORST.index)


def _extreme_shares(comparison, rate, each_class):
    """Return each cell's least and greatest share, over the decisions that its undecided rows may have had."""
    rows = comparison.rows
    label, decision = rows.labels_for(rate)[each_class], rows.decisions[each_class]
    raising = {"precision": label, "error_rate": 1 - label}.get(rate, 1)
    least = rates.event_of(rate, label, np.where(rows.decided, decision, 1 - raising))
    most = rates.event_of(rate, label, np.where(rows.decided, decision, raising))
    table = {}
    for cell in comparison.grouping.cells:
        weights = rows.weight * comparison.among * cell.member
        table[cell] = (rates.share(least, weights), rates.share(most, weights))
    return table


def _test(comparison, pairs, order, sharers, factor, floor):
    """Test that `first - factor * second` is at least `floor`, for each ordered pair of extreme shares."""
    defined = [(first, second) for first, second in pairs if all(share.size > 0 for share in (*first, *second))]
    if not defined:
        return INCONCLUSIVE
    error_rate = 1 - comparison.mixture.confidence
    near_tail = comparison.tail / (len(pairs) * sharers)

    is_shown = len(defined) == len(pairs)
    for (first_least, first_most), (second_least, second_most) in order(defined):
        # The upper bound of a share's multiple is the lower bound of its complement's, turned over.
        turned = bounds.difference_low(first_most.complement(), second_least.complement(), near_tail, factor)
        if 1 - factor - turned < floor:
            return BREACHED
        if bounds.difference_low(first_least, second_most, error_rate, factor) < floor:
            is_shown = False
    if is_shown:
        return MET
    return INCONCLUSIVE
