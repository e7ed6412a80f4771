"""Groups that nobody named: found on one part of the rows, and confirmed on the rest.

The search never sees the confirming rows, so each rule is one fixed hypothesis there. Holm's step-down then keeps the
chance of confirming any group that is no worse off within the error rate.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairfront.auditing.predictions import AuditedRows, Chunk, LabelOptions
from fairfront.auditing.request import AuditRequest
from fairfront.auditing.rule_search import GroupRule, RuleSearch
from fairfront.core.attributes import Attributes
from fairfront.core.grouping import shares_of_persons
from fairfront.core.intervals import Estimate, Rates
from fairfront.core.summing import RowWeights
from fairfront.core.target import Number
from fairfront.core.types import ColumnName
from fairfront.data.binning import LEAST_PERSONS, BinnedColumn

SEARCH_SHARE = 0.6
"""Finding a rule takes more rows than testing it."""
BINS, MOST_CATEGORIES = 26, 250
"""An edge then lies within two points of any share of the rows."""
FEW_VALUES = 100
"""A column with no more values, such as an age, gets about one bin for each."""
LEAST_MERIT = 3.0
"""Noise gives a rule of about this merit. One with less would seldom be confirmed, and costs the others power."""


class Served(NamedTuple):
    """How each row was served. Only the rows that the rate is among are here."""

    values: np.ndarray
    """Whether the rate counts the row; or for a regression, its error."""
    is_share: bool
    higher_is_worse: bool
    weights: np.ndarray
    clusters: np.ndarray | None


class Condition(NamedTuple):
    name: ColumnName
    column: BinnedColumn
    allowed: np.ndarray


@dataclass(frozen=True)
class FoundGroup:
    """A rule, and its figures on the confirming rows."""

    rule: str
    conditions: list[Condition]
    size: int
    share: float
    """Of the weight."""
    rate: Estimate
    others: Estimate

    def members(self, X: pd.DataFrame) -> np.ndarray:
        return np.asarray(np.all([own.allowed[own.column.bins_of(X[own.name])] for own in self.conditions], axis=0))


class Confirmed(NamedTuple):
    groups: list[FoundGroup]
    tested: int
    """How many rules the search proposed."""
    searched_rows: int
    confirming_rows: int


class _Test(NamedTuple):
    rule: GroupRule
    against_others: Rates
    apart: Rates
    """The same without the rows of earlier rules, so that an overlap with one of them confirms nothing."""


def find(X: pd.DataFrame, served: Served, most: int, least_rows: int, confidence: float, seed: int) -> Confirmed:
    cluster = np.arange(len(X)) if served.clusters is None else pd.factorize(served.clusters)[0]
    order = np.random.default_rng(seed).permutation(cluster.max() + 1)
    is_searched = (order < SEARCH_SHARE * len(order))[cluster]
    searched, confirming = np.flatnonzero(is_searched), np.flatnonzero(~is_searched)
    columns = [_binned(str(name), column, served.clusters) for name, column in X.items()]
    bins = [column.bins for column in columns]

    rules = _proposed(columns, searched, served, most, least_rows)
    tests = []
    is_taken = np.zeros(len(X), dtype=bool)
    for rule in rules:
        inside = rule.covers(bins)
        whole = _rates(served, confirming, inside)
        apart = _rates(served, confirming[~is_taken[confirming]], inside) if is_taken.any() else whole
        if whole is not None and apart is not None:
            tests.append(_Test(rule, whole, apart))
        is_taken |= inside

    def described(test: _Test) -> FoundGroup:
        allowed = dict(sorted(test.rule.allowed.items()))
        inside, weights = test.rule.covers(bins)[confirming], served.weights[confirming]
        figures = np.array([test.against_others.value, *test.against_others.bounds((1 - confidence) / 2)])[:, 0]
        return FoundGroup(
            rule=" and ".join(columns[place].words(mask) for place, mask in allowed.items()),
            conditions=[
                Condition(X.columns[place], columns[place].without_rows(), columns[place].as_worded(mask))
                for place, mask in allowed.items()
            ],
            size=int(inside.sum()),
            share=float(weights @ inside / weights.sum()),
            rate=Estimate(*figures[:, 1].tolist()),
            others=Estimate(*figures[:, 0].tolist()),
        )

    # One tail, as in the intervals that are shown. It leaves room for the bounds' being approximate with clusters.
    confirmed = _by_holm(tests, served.higher_is_worse, (1 - confidence) / 2)
    return Confirmed(list(map(described, confirmed)), len(rules), len(searched), len(confirming))


def _binned(name: str, column: pd.Series, clusters: np.ndarray | None) -> BinnedColumn:
    """With clusters, a value counts once for each cluster that has it, so that no bin is one person's."""
    codes, values = pd.factorize(column)
    size = min(2 * len(values) + 4, FEW_VALUES) if BINS / 2 < len(values) <= FEW_VALUES else BINS
    if clusters is None:
        return BinnedColumn.of(name, column, size, MOST_CATEGORIES)
    is_first = ~pd.DataFrame({"cluster": clusters, "value": codes}).duplicated().to_numpy()
    return BinnedColumn.of(name, column[is_first], size, MOST_CATEGORIES).with_rows(column)


def _proposed(
    columns: Sequence[BinnedColumn], rows: np.ndarray, served: Served, most: int, least_rows: int
) -> list[GroupRule]:
    """The best rule, then the best among the rows that it leaves, and so on."""
    values = served.values if served.higher_is_worse else -served.values
    rules: list[GroupRule] = []
    while len(rules) < most and len(rows) > least_rows:
        rule = RuleSearch(columns, rows, values[rows], served.weights[rows], least_rows).best()
        if rule is None or rule.merit < LEAST_MERIT:
            break
        rules.append(rule)
        rows = rows[~rule.covers([column.bins for column in columns])[rows]]
    return rules


def _rates(served: Served, rows: np.ndarray, inside: np.ndarray) -> Rates | None:
    """An audit's rates of the others, and of the group. None if either is too few persons to be shown."""
    inside = inside[rows]
    clusters = None if served.clusters is None else pd.factorize(served.clusters[rows])[0]
    persons = rows if clusters is None else clusters
    if min(len(np.unique(persons[side])) for side in (inside, ~inside)) < LEAST_PERSONS:
        return None
    weights, values = RowWeights.of(served.weights[rows], clusters), served.values[rows]
    groups, shares = Attributes.read(inside), shares_of_persons(weights.rows, clusters)
    if served.is_share:
        audited = AuditedRows(None, pd.Series(values.astype(int)), groups, None, Chunk(None, weights), persons=shares)
        return AuditRequest().measure(audited).results[0].columns()["selection_rate"].rates
    audited = AuditedRows(None, None, groups, None, Chunk(None, weights, values[:, None]), ["error"], shares)
    result = AuditRequest("mean_parity", LabelOptions(Number.task)).measure(audited).results[0]
    return result.columns()["mean"].rates


def _by_holm(tests: list[_Test], higher_is_worse: bool, alpha: float) -> list[_Test]:
    def is_worse(rates: Rates, level: float) -> bool:
        down, up = rates.margins(level)
        high, low = (1, 0) if higher_is_worse else (0, 1)
        return bool(rates.value[0, high] - rates.value[0, low] > np.hypot(down[0, high], up[0, low]))

    passed: list[int] = []
    while len(passed) < len(tests):
        level = alpha / (len(tests) - len(passed))
        now = [
            place
            for place, test in enumerate(tests)
            if is_worse(test.against_others, level) and is_worse(test.apart, level)
        ]
        if len(now) == len(passed):
            break
        passed = now
    return [tests[place] for place in passed]
