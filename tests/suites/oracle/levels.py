"""The oracle's floors, ceilings, calibration errors and ratios of any rate, from the documents alone."""

import numpy as np
import pandas as pd

from tests.suites.oracle import bounds, rates
from tests.suites.oracle.comparison import both_ways, defined_pairs

CELLS_OF = {
    "selection_rate": [("tp fp", "tp fp fn tn")],
    "true_positive_rate": [("tp", "tp fn")],
    "false_positive_rate": [("fp", "fp tn")],
    "false_negative_rate_parity": [("fn", "tp fn")],
    "precision": [("tp", "tp fp")],
    "false_omission_rate": [("fn", "fn tn")],
    "accuracy": [("tp tn", "tp fp fn tn")],
    "worst_group_accuracy": [("tp", "tp fn"), ("tn", "fp tn")],
}


def _events(criterion, label, decision):
    if criterion == "selection_rate":
        return [decision]
    cell = np.select([(label == y) & (decision == d) for y, d in np.ndindex(2, 2)], ["tn", "fp", "fn", "tp"], "")
    named = CELLS_OF.get(criterion) or [(" ".join(criterion.of), " ".join(criterion.among))]
    return [np.where(np.isin(cell, among.split()), np.isin(cell, of.split()), np.nan) for of, among in named]


def share_tables(comparison):
    """Return each cell's share, for each of the criterion's rates."""
    rows = comparison.rows
    events = _events(comparison.rule.criterion, rows.labels[None], rows.decisions[None])
    return [{cell: rates.share(event, own) for cell, own in comparison.weights.items()} for event in events]


def level(comparison):
    """Return the worst value, and its bound."""
    rule, error_rate = comparison.rule, 1 - comparison.mixture.confidence
    shares = [share for table in share_tables(comparison) for share in table.values()]
    measured = [share for share in shares if share.size > 0]
    is_whole = len(measured) == len(shares)
    if rule.at_least is not None:
        return min(own.value for own in measured), min(own.low(error_rate) for own in measured) * is_whole
    return max(own.value for own in measured), max(own.high(error_rate) for own in measured) if is_whole else 1


def ratio(comparison):
    """Return the least ratio, either way round, and its bound."""
    pairs = [(table[first], table[second]) for table in share_tables(comparison) for first, second in comparison.pairs]
    ordered = both_ways(defined_pairs(pairs))
    if not ordered or any(first.value == 0 for first, _ in ordered):
        return None, None
    value = min(first.value / second.value for first, second in ordered)
    if len(ordered) < 2 * len(pairs) or not comparison.is_complete():
        return value, None
    return value, min(bounds.ratio_low(*pair, 1 - comparison.mixture.confidence) for pair in ordered)


def calibration(comparison):
    """Return the largest distance between mean score and mean label, over each cell's own tenths. It has no bound."""
    rows, distances = comparison.rows, []
    for weights in comparison.weights.values():
        own = pd.DataFrame({"score": rows.score, "label": rows.labels[None], "weight": weights})[weights > 0]
        of_score = own.groupby("score").weight.sum()
        rank = (of_score.cumsum() - of_score / 2) / of_score.sum()
        own["tenth"] = np.floor(10 * own.score.map(rank) + 1e-9)
        for _, tenth in own.dropna().groupby("tenth"):
            distances.append(abs(np.average(tenth.score - tenth.label, weights=tenth.weight)))
    return max(distances), None
