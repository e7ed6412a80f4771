"""The oracle's tables: figures by group, overall figures, and impact ratios."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from tests.suites.expectations import Between, Exactly, IfPrinted
from tests.suites.mixture import Chances
from tests.suites.oracle import bounds, rates
from tests.suites.oracle.groups import Cell

SHARES = ("selection_rate", "tpr", "fpr", "precision", "accuracy")
FEWEST_NAMED_ROWS = 11
FEWEST_PERSONS = 3


def row_name(group, each_class):
    if each_class is None:
        return group
    return f"{group}, class {each_class}"


def by_group(comparison):
    table = Exactly()
    for cell in comparison.grouping.cells:
        for name, figures in _figures(comparison, cell, comparison.weights[cell]).items():
            table[name] = figures | dict.fromkeys(_withheld(comparison, cell).intersection(figures))
    return table


def _withheld(comparison, cell):
    """Return the figures that JSON leaves out, as they would be one or two persons' own numbers."""
    table = comparison.rows.table
    person = table["person"].to_numpy() if "person" in table else np.arange(len(table))
    chance = pd.Series(cell.member * (comparison.weight > 0), dtype=float)
    counted = {
        ("mean", "mean_score"): chance,
        ("squared_error", "calibration_error"): chance * comparison.rows.labelled,
    }
    withheld = set()
    for figures, rows in counted.items():
        persons = rows.groupby(person).max().sum() + rows[pd.isna(person)].sum()
        if round(persons) < FEWEST_PERSONS:
            withheld.update(figures)
    return withheld


def overall(comparison):
    everyone = Cell("all", np.ones(len(comparison.weight)))
    return Exactly(_figures(comparison, everyone, comparison.weight))


def _size(comparison, cell):
    size = cell.member[comparison.weight > 0].sum()
    # An expected size is printed as a whole number.
    return Between(size - 0.5, size + 0.5)


def _figures(comparison, cell, weights):
    """Return a cell's rows of the table, by name. With several classes there is one for each."""
    rows = comparison.rows
    if np.isnan(weights).any():
        return {row_name(cell.name, each_class): {} for each_class in rows.decisions or [None]}
    common = {}
    if not cell.is_slope:
        common["size"] = _size(comparison, cell)

    if comparison.mixture.task == "regression":
        common["mean"] = rates.mean(rows.score, weights)
        common["squared_error"] = rates.mean((rows.score - rows.number) ** 2, weights)
        if cell.is_slope and not common["squared_error"] >= 0:
            del common["squared_error"]
        return {cell.name: common}

    if rows.score is not None:
        common.update(_score_figures(comparison, cell, weights))
    table = {}
    for each_class, decision in rows.decisions.items():
        figures = dict(common)
        for rate in SHARES:
            share = rates.share(rates.event_of(rate, rows.labels_for(rate)[each_class], decision), weights)
            if cell.is_slope and not 0 <= share.value <= 1:
                continue
            figures[rate] = share.value
            if comparison.is_exact and share.size > 0:
                figures[f"{rate}_low"] = share.low(comparison.tail)
                figures[f"{rate}_high"] = share.high(comparison.tail)
        table[row_name(cell.name, each_class)] = figures
    return table


def _score_figures(comparison, cell, weights):
    score, label = comparison.rows.score, comparison.rows.labels[None]
    figures = {"mean_score": rates.mean(score, weights)}
    # A front measures mean scores only for a criterion on scores.
    if comparison.mixture.entry == "front":
        figures["mean_score"] = IfPrinted(figures["mean_score"])
    if Chances in comparison.mixture.forms(comparison.rule):
        return figures

    background = comparison.weight - weights
    is_positive, is_negative = label == 1, label == 0
    figures["auc"] = rates.auc(score, weights * is_positive, weights * is_negative)
    figures["bpsn_auc"] = rates.auc(score, background * is_positive, weights * is_negative)
    figures["bnsp_auc"] = rates.auc(score, weights * is_positive, background * is_negative)
    figures["calibration_error"] = np.nan
    if np.nanmin(score) >= 0 and np.nanmax(score) <= 1:
        figures["calibration_error"] = rates.calibration_error(score, label, weights)
    return figures


def impact_ratios(comparison, sharers):
    """Return each cell's favourable rate, and its ratio to the reference's or the highest in its stratum."""
    grouping = comparison.grouping
    shares = comparison.favorable_shares()
    near_tail = comparison.tail / (max(len(comparison.pairs), 1) * sharers)

    # The lowest ratio is the constraint's own figure, so the near end of its interval is shared among the pairs.
    ordered = comparison.ratio_order([(shares[first], shares[second]) for first, second in comparison.pairs])
    ratios = [first.value / second.value for first, second in ordered if second.value > 0]
    lowest = np.nanmin([np.inf, *ratios])

    table = {}
    for family in grouping.families():
        if not all(0 < shares[cell].value < 1 for cell in family) or not grouping.is_comparable(family):
            continue
        base = max(family, key=lambda cell: shares[cell].value)
        if grouping.reference is not None:
            base = next(cell for cell in family if cell.group == grouping.reference)
        for cell in family:
            figures = {"rate": shares[cell].value, "ratio": shares[cell].value / shares[base].value}
            if not cell.is_slope:
                figures["size"] = _size(comparison, cell)
            # Of two groups that tie for the highest rate, either may be the base.
            rivals = [other for other in family if abs(shares[other].value - shares[base].value) < 1e-12]
            if comparison.is_exact and cell is not base and len(rivals) == 1:
                tail = near_tail if figures["ratio"] < lowest + 1e-12 else comparison.tail
                figures.update(_ratio_evidence(comparison, shares[cell], shares[base], tail))
            table[cell.name] = figures

    is_plain = comparison.rule.within is None and "person" not in comparison.mixture.rows
    is_audit = comparison.mixture.entry != "front"  # a saved front must not name the groups that it leaves out
    if is_audit and is_plain and Chances not in comparison.mixture.forms(comparison.rule):
        table.update(_left_out(comparison))
    return table


def _left_out(comparison):
    """A group that is left out for its size keeps its count and its rate, if it is large enough to be named."""
    rows = comparison.rows
    each_class, is_complement = comparison.favorable_class()
    table = {}
    for cell in comparison.grouping.left_out:
        weights = comparison.weight * cell.member
        if np.count_nonzero(weights) < FEWEST_NAMED_ROWS:
            continue
        rate = rates.mean(rows.decisions[each_class], weights)
        if is_complement:
            rate = 1 - rate
        table[cell.name] = {"size": _size(comparison, cell), "rate": rate, "ratio": None}
    return table


def _ratio_evidence(comparison, share, base, near_tail):
    high = bounds.ratio_high(share, base, near_tail)
    if comparison.rule.reference is None:
        high = min(high, 1)
    pooled = (share.value * share.size + base.value * base.size) / (share.size + base.size)
    standard_error = np.sqrt(pooled * (1 - pooled) * (1 / share.size + 1 / base.size))
    return {
        "low": bounds.ratio_low(share, base, comparison.tail),
        "high": high,
        "p_value": 2 * ndtr(-abs(share.value - base.value) / standard_error),
    }
