"""The first look at a model's predictions, which fixes all that must be known before they are summed.

A row of a batch may stand for many: for a head count of like rows, or for one of an engine's cells.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from fairfront.core.groups import Groups
from fairfront.core.intervals import Span
from fairfront.core.pools import LABEL, LOSS, VALUE, Pool
from fairfront.core.sampling import row_sampler
from fairfront.core.summing import RowWeights
from fairfront.core.target import Target

SAMPLED_PER_GROUP = 50_000
"""A larger group is sampled. Its narrowest step between cut-offs, 0.2%, then holds a hundred sampled rows."""
_SAMPLED_IN_ALL, _LEAST_SAMPLED = 2_000_000, 10_000
"""Many groups get smaller samples, down to a size that still places cut-offs well within 1% of each other."""
_ROWS_AT_ONCE = 250_000
"""Larger batches are cut up, since a row with probabilities or memberships becomes many entries."""
_TAIL_REACH = 12.0
"""A sample of a heavy tail lacks its largest values. Such a tail shows in the share of the variance that the most
extreme row holds, and the span is lengthened by this multiple of that share. In simulation, this covers log-normal
values, rare claims and squares of Student's t. It adds a few percent for normal values."""


@dataclass(frozen=True)
class Batch:
    """Some rows that have weight, in a target's codes."""

    groups: tuple[Groups, ...]
    """One for each partition."""
    y: np.ndarray
    decisions: np.ndarray | None
    """Class codes, with -1 for a row that has none."""
    values: np.ndarray | None
    """Predicted numbers, or scores of the positive label, with NaN for a row that has none."""
    weights: RowWeights
    error_costs: np.ndarray | None = None
    """What it costs to get each row's label wrong, where that is the row's own."""
    offset: np.ndarray | None = None
    """It is already in the values. A constant model would get it too."""

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: np.ndarray | slice) -> "Batch":
        decisions = None if self.decisions is None else self.decisions[rows]
        values = None if self.values is None else self.values[rows]
        groups = tuple(own.take(rows) for own in self.groups)
        error_costs = None if self.error_costs is None else self.error_costs[rows]
        offset = None if self.offset is None else self.offset[rows]
        return Batch(groups, self.y[rows], decisions, values, self.weights.take(rows), error_costs, offset)

    def where(self, mask: np.ndarray) -> "Batch":
        return self if mask.all() else self.take(np.flatnonzero(mask))

    @property
    def is_summed_whole(self) -> bool:
        one_entry_each = all(groups.chances is None and not groups.patterns.overlap for groups in self.groups)
        return one_entry_each or self.weights.has_clusters or len(self) <= _ROWS_AT_ONCE

    def pieces(self) -> Iterator["Batch"]:
        """The parts in which it is summed."""
        if self.is_summed_whole:
            yield self
            return
        for start in range(0, len(self), _ROWS_AT_ONCE):
            yield self.take(slice(start, start + _ROWS_AT_ONCE))

    @cached_property
    def is_decided(self) -> np.ndarray:
        if self.decisions is not None:
            return self.decisions >= 0
        assert self.values is not None
        return ~np.isnan(self.values)

    @property
    def known_values(self) -> np.ndarray:
        assert self.values is not None
        return self.values

    @property
    def weighted_values(self) -> np.ndarray:
        """An engine's cell has a value that only ranks it, and the exact sum of its rows'."""
        pool = self.weights.pool
        if pool is None:
            return self.weights.weight * self.known_values
        return pool.sum(1, VALUE) + self.weights.weight * pool.extents[VALUE].centre


@dataclass(frozen=True)
class Summary:
    """The weighted mean, the spread and the extremes of some numbers. Summaries add."""

    weight: float = 0.0
    mean: float = 0.0
    squares: float = 0.0
    """The weighted sum of the squared distances from the mean."""
    rows: float = 0.0
    low: float = np.inf
    high: float = -np.inf
    moving_together: float = 1.0
    """How many rows a cluster's are worth in the variance. An extreme row is taken to come with as many like it."""

    @property
    def are_probabilities(self) -> bool:
        return self.low >= 0 and self.high <= 1

    @classmethod
    def of(cls, numbers: np.ndarray, weights: RowWeights) -> "Summary":
        """Numbers that are NaN are left out."""
        known = ~np.isnan(numbers)
        if not known.all():
            numbers, weights = numbers[known], weights.take(known)
        weight = float(weights.weight.sum())
        if not weight:
            return cls()
        mean = float(weights.weight @ numbers) / weight
        distances = numbers - mean
        squares = float(weights.weight @ distances**2)
        summary = cls(weight, mean, squares, float(weights.rows.sum()), float(numbers.min()), float(numbers.max()))
        if weights.clusters is None:
            return summary
        by_cluster = np.bincount(weights.clusters, weights.weight * distances)
        return summary._clustered(float(by_cluster @ by_cluster), float(weights.square @ distances**2))

    @classmethod
    def of_cells(cls, name: str, pool: Pool) -> "Summary":
        """Of the number with this name, which all the pool's cells have."""
        weight, extent = float(pool.sum(1).sum()), pool.extents[name]
        if not weight:
            return cls()
        mean = float(pool.sum(1, name).sum()) / weight
        squares = max(float(pool.sum(1, name, name).sum()) - weight * mean**2, 0.0)
        low, high = float(extent.low[pool.cells].min()), float(extent.high[pool.cells].max())
        summary = cls(weight, extent.centre + mean, squares * (low < high), float(pool.sum(0).sum()), low, high)
        if pool.clusters is None or name == LABEL:
            return summary
        is_present = pool.profiles().sum(axis=1)
        parts = list(product([((name,), 1.0), ((), -mean)], repeat=2))
        between = pool.clusters.between
        by_cluster = sum(
            a * b * (is_present @ between(first, second) @ is_present) for (first, a), (second, b) in parts
        )
        by_row = sum(a * b * pool.sum(2, *first, *second).sum() for (first, a), (second, b) in parts)
        return summary._clustered(by_cluster, by_row)

    def _clustered(self, by_cluster: float, by_row: float) -> "Summary":
        return replace(self, moving_together=max(float(by_cluster / by_row), 1.0)) if self.squares and by_row else self

    def __add__(self, other: "Summary") -> "Summary":
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight, distance = self.weight + other.weight, other.mean - self.mean
        within = self.squares + other.squares
        return Summary(
            weight,
            mean=self.mean + distance * other.weight / weight,
            squares=within + distance**2 * self.weight * other.weight / weight,
            rows=self.rows + other.rows,
            low=min(self.low, other.low),
            high=max(self.high, other.high),
            moving_together=sum(own.moving_together * own.squares for own in (self, other)) / within if within else 1.0,
        )

    @property
    def spread(self) -> float:
        """The standard deviation, kept above the rounding of the mean so that it can be divided by."""
        deviation = float(np.sqrt(self.squares / self.weight)) if self.weight else 0.0
        return max(deviation, 1e-12 * abs(self.mean), 1e-100)

    def likely_span(self, elsewhere: "Summary") -> Span:
        """The range that new rows are likely to stay in, which holds the extremes of some other rows too."""
        low, high = self._lengthened_span()
        return Span(min(low, elsewhere.low), max(high, elsewhere.high))

    def _lengthened_span(self) -> Span:
        """The range of these rows, lengthened where a tail is heavy."""
        if not self.weight:
            return Span(0.0, 0.0)

        def lengthened(extreme: float) -> float:
            reach = extreme - self.mean
            share_of_variance = min(self.moving_together * reach**2 / (self.rows * self.spread**2), 1.0)
            return extreme + reach * _TAIL_REACH * share_of_variance

        return Span(lengthened(self.low), lengthened(self.high))


class Sample(NamedTuple):
    """Values that stand for each group's, in the order of their groups and then of their size."""

    group: np.ndarray
    value: np.ndarray
    weight: np.ndarray
    rows: np.ndarray
    """How many rows have just that value."""


@dataclass(frozen=True)
class Summaries:
    values: Summary = Summary()
    true_values: Summary = Summary()
    losses: Summary = Summary()
    unscored: int = 0
    """How many rows have a decision and no value."""

    def __add__(self, other: "Summaries") -> "Summaries":
        return Summaries(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(self)))


def _summary(name: str, numbers: np.ndarray, weights: RowWeights) -> Summary:
    if weights.pool is None:
        return Summary.of(numbers, weights)
    known = ~np.isnan(numbers)
    return Summary.of_cells(name, weights.pool.take(known)) if known.any() else Summary()


class Survey:
    """What the rows that have a decision show of the values. Each part is read when it is first needed.

    Args:
        batches: They are read once for each pass.
        elsewhere: The summaries of the same model on other rows, whose extremes these rows may happen to lack.
    """

    def __init__(self, target: Target, batches: Iterable[Batch], elsewhere: Summaries | None = None) -> None:
        self.target = target
        self.batches = batches
        self.elsewhere = elsewhere or Summaries()
        self._samples: dict[int, Sample] = {}

    @property
    def is_one_piece(self) -> bool:
        return isinstance(self.batches, list) and len(self.batches) == 1 and self.batches[0].is_summed_whole

    def decided(self) -> Iterator[Batch]:
        for batch in self.batches:
            yield batch.where(batch.is_decided)

    def scored(self) -> Iterator[Batch]:
        for batch in self.decided():
            yield batch.where(~np.isnan(batch.known_values))

    @cached_property
    def summaries(self) -> Summaries:
        total = Summaries()
        for batch in self.decided():
            values = batch.known_values
            unscored = round(batch.weights.rows @ np.isnan(values))
            total += Summaries(values=_summary(VALUE, values, batch.weights), unscored=unscored)
        return total

    @cached_property
    def loss_summaries(self) -> Summaries:
        """`summaries`, with those of the labels and the losses."""
        total = self.summaries
        for batch in self.decided():
            true_values = self.target.true_values(batch.y)
            losses = self.target.value_losses(batch.known_values, true_values)
            of_labels, of_losses = _summary(LABEL, true_values, batch.weights), _summary(LOSS, losses, batch.weights)
            total += Summaries(true_values=of_labels, losses=of_losses)
        return total

    def sample(self, part: int) -> Sample:
        """For this partition: all the rows of a small group, and some of a large one by their weight."""
        if part not in self._samples:
            self._samples[part] = self._drawn(part)
        return self._samples[part]

    def _drawn(self, part: int) -> Sample:
        least_weight = self._least_sure_weights(part)
        random = row_sampler()
        drawn = []
        for batch in self.scored():
            entries = batch.groups[part].entries()
            weight, least = entries.weighted(batch.weights.weight), least_weight[entries.column]
            kept = np.flatnonzero(entries.of_rows(random.random(len(batch))) * least < weight)
            values = entries.of_rows(batch.known_values)[kept]
            rows = entries.of_rows(batch.weights.rows)[kept]
            drawn.append((entries.column[kept], values, np.maximum(weight[kept], least[kept]), rows))
        group, value, weight, rows = map(np.concatenate, zip(*drawn))
        order = np.argsort(value)
        order = order[np.argsort(group[order].astype(np.min_scalar_type(len(least_weight))), kind="stable")]
        return Sample(group[order], value[order], weight[order], rows[order])

    def _least_sure_weights(self, part: int) -> np.ndarray:
        """For each column, the weight from which a row is sure to be drawn. Everyone's column is not sampled."""
        totals = np.zeros((2, 1))
        for batch in self.scored():
            entries = batch.groups[part].entries()
            sums = entries.sums(0, 1, None, entries.weighted(batch.weights.weight))
            totals = totals + np.hstack(sums).T
        rows, weight = totals
        wanted = np.clip(_SAMPLED_IN_ALL / len(rows), _LEAST_SAMPLED, SAMPLED_PER_GROUP)
        least = np.where(rows > wanted, weight / wanted, 0.0)
        least[-1] = np.finfo(float).max
        return least
