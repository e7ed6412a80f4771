"""The oracle's gaps and ratios between the cells of one rule, on the whole or on one period."""

import numpy as np

from tests.suites.expectations import Between
from tests.suites.mixture import PARITY, Chances, Labels
from tests.suites.oracle import bounds, rates
from tests.suites.oracle.rows import positive_outcome

# Each group's own percentiles miss at most this much of the distance between two distributions.
CUT_OFF_SLACK = 0.01
WEIGHTED_CUT_OFF_SLACK = 0.02
CHANCES_CUT_OFF_SLACK = 0.06


class Comparison:
    """One rule's cells, measured on the decided rows among some rows.

    Attributes:
        weight: The rows' weights, with zero for a row that is not measured.
        weights: Each cell's own weights of the rows.
        is_exact: Whether the documents give the intervals of shares exactly.
    """

    def __init__(self, mixture, rule, rows, grouping, among):
        self.mixture = mixture
        self.rule = rule
        self.rows = rows
        self.grouping = grouping
        self.among = among
        self.weight = rows.weight * (among & rows.decided)
        self.weights = {cell: rates.row_weights(cell, self.weight) for cell in grouping.cells}
        self.pairs = grouping.pairs()
        self.is_exact = mixture.forms(rule) == {Labels} and "person" not in mixture.rows
        if self._has_undecided_cell():
            self.is_exact = False
        self.tail = (1 - mixture.confidence) / 2

    def _has_undecided_cell(self):
        """Such a cell may widen the intervals, as a rate with no rows does, or be dropped with its rows."""
        return any(cell.member[self.among].any() and not weights.any() for cell, weights in self.weights.items())

    def shares(self, rate, each_class):
        event = rates.event_of(rate, self.rows.labels_for(rate)[each_class], self.rows.decisions[each_class])
        return {cell: rates.share(event, weights) for cell, weights in self.weights.items()}

    def favorable_class(self):
        """Return the class that a ratio of selection rates is of, and whether its complement is favourable."""
        options = self.mixture.options
        if self.mixture.task == "multiclass":
            return options["favorable"], False
        positive = positive_outcome(options)
        return None, options.get("favorable", positive) != positive

    def favorable_shares(self):
        each_class, is_complement = self.favorable_class()
        shares = self.shares("selection_rate", each_class)
        if is_complement:
            return {cell: share.complement() for cell, share in shares.items()}
        return shares

    def share_pairs(self, criterion, for_ratio=False):
        """Return every pair of shares that a criterion compares, over its rates and the classes."""
        has_favorable = self.mixture.task == "binary" or "favorable" in self.mixture.options
        if for_ratio and criterion == PARITY and has_favorable:
            tables = [self.favorable_shares()]
        else:
            tables = [self.shares(rate, each) for rate in rates.RATES_OF[criterion] for each in self.rows.decisions]
        return [(shares[first], shares[second]) for shares in tables for first, second in self.pairs]

    def is_complete(self):
        """Say whether every stratum has groups to compare."""
        return all(self.grouping.is_comparable(family) for family in self.grouping.families())

    def gap(self, criterion, sharers=1):
        """Return the gap's value, and the ends of its interval where they are known exactly.

        The near end's error rate is shared among the pairs, and among `sharers` such gaps.
        """
        if any(np.isnan(weights).any() for weights in self.weights.values()):
            return {}
        if criterion == "score_parity":
            return self._score_gap()
        if criterion == "mean_parity":
            return self._mean_gap(self.rows.score, rates.standard_deviation(self.rows.score, self.weight))
        if self.mixture.task == "regression":
            return self._mean_gap((self.rows.score - self.rows.number) ** 2, 1)

        pairs = self.share_pairs(criterion)
        defined = defined_pairs(pairs)
        if self._has_wild_slope(pairs):
            return {}
        if not defined:
            return {"value": np.nan}
        gap = {"value": max(abs(first.value - second.value) for first, second in defined)}
        if not self.is_exact:
            return gap

        near_tail = self.tail / (len(pairs) * sharers)
        gap["low"] = max(0, *(bounds.difference_low(*pair, near_tail) for pair in both_ways(defined)))
        if len(defined) < len(pairs):
            gap["high"] = 1
        elif self.is_complete():
            gap["high"] = max(bounds.difference_high(*pair, self.tail) for pair in both_ways(defined))
        return gap

    def ratio(self, criterion, sharers=1):
        """Return the least ratio, as `gap` does the largest gap. With a reference, only shortfalls count."""
        pairs = self.share_pairs(criterion, for_ratio=True)
        defined = defined_pairs(pairs)
        if self._has_wild_slope(pairs):
            return {}
        if not defined or self._decides_alike():
            return {"value": np.nan}
        # The documents do not say what the ratio of two rates of zero is.
        if any(first.value == second.value == 0 for first, second in defined):
            return {}
        ordered = self.ratio_order(defined)
        values = [first.value / second.value for first, second in ordered if second.value > 0]
        if not values:
            return {}
        ratio = {"value": min(values)}
        if not self.is_exact:
            return ratio

        near_tail = self.tail / (len(pairs) * sharers)
        ratio["high"] = min(bounds.ratio_high(*pair, near_tail) for pair in ordered)
        if self.rule.reference is None:
            ratio["high"] = min(ratio["high"], 1)
        if len(defined) < len(pairs):
            ratio["low"] = 0
        elif self.is_complete():
            ratio["low"] = min(bounds.ratio_low(*pair, self.tail) for pair in ordered)
        return ratio

    def ratio_order(self, pairs):
        if self.rule.reference is None:
            return both_ways(pairs)
        return pairs

    def _decides_alike(self):
        """Say whether the model gives one class to every row."""
        return all(np.ptp(decision[self.weight > 0]) == 0 for decision in self.rows.decisions.values())

    def _has_wild_slope(self, pairs):
        """Say whether a slope estimate is no share at all. The documents do not say what is reported then."""
        if Chances not in self.mixture.forms(self.rule):
            return False
        return not all(0 <= share.value <= 1 for pair in pairs for share in pair)

    def _mean_gap(self, values, unit):
        means = {cell: rates.mean(values, weights) for cell, weights in self.weights.items()}
        # A slope can give a mean squared error below zero, and the documents do not say what is reported then.
        if np.nanmin(values) >= 0 and any(cell.is_slope and not mean >= 0 for cell, mean in means.items()):
            return {}
        gaps = np.array([abs(means[first] - means[second]) for first, second in self.pairs])
        if np.isnan(gaps).all():
            return {"value": np.nan}
        return {"value": np.nanmax(gaps) / unit}

    def _score_gap(self):
        """Return a range under the exact weighted Kolmogorov-Smirnov distance."""
        curves = {cell: rates.distribution(self.rows.score, weights) for cell, weights in self.weights.items()}
        distances = {
            (first, second): np.abs(curves[first] - curves[second]).max()
            for first, second in self.pairs
            if curves[first] is not None and curves[second] is not None
        }
        if not distances:
            return {"value": np.nan}
        largest = max(distances.values())
        if Chances in self.mixture.forms(self.rule):
            plain = max(distance for (first, _), distance in distances.items() if not first.is_slope)
            return {"value": Between(plain - CHANCES_CUT_OFF_SLACK, largest + CHANCES_CUT_OFF_SLACK)}
        if "weight" in self.mixture.rows:
            return {"value": Between(largest - WEIGHTED_CUT_OFF_SLACK, largest)}
        return {"value": Between(largest - CUT_OFF_SLACK, largest)}


def defined_pairs(pairs):
    return [(first, second) for first, second in pairs if first.size > 0 and second.size > 0]


def both_ways(pairs):
    return pairs + [(second, first) for first, second in pairs]
