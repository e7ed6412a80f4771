"""The sums behind every rate and bound, by group. They add, and hold no individual's row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri, stdtrit

from fairfront.core.groups import Partition
from fairfront.core.intervals import UNSEEN_SHIFT, Rates, Span, StudentRates
from fairfront.core.rates import RATES, RateTerms, quotient

_ARRAYS = ("rows", "sums", "squares", "clustered", "crossed", "lacking")
_TAIL = 0.975
"""Where Student's t is compared with the normal, as in Korn and Graubard's interval for survey rates."""
_LEAST_FREEDOM = 0.02
"""One cluster shows no variance. With so few degrees of freedom, Student's t is vast and still finite."""
_CANCELLED = 1e-12
"""Rounding leaves less than this share of a sum's terms, and one odd row in a billion leaves more."""
_UNSEEN = 4.0
"""Effective rows that may part two rates though none was seen to: the rule of three, at a two-sided 95%."""


@dataclass(frozen=True, eq=False)
class Moments:
    """Arrays start with the shape (outcomes, columns), where the last column is everyone.

    Their terms are those of `core.rates`. Outcomes that ignore the label have only the first two.
    """

    partition: Partition
    rows: np.ndarray
    """Shape (outcomes, columns, terms): the number of rows."""
    sums: np.ndarray
    """The same, weighted."""
    squares: np.ndarray
    """Shape (outcomes, columns, terms, terms): the sums of the products of each row's weighted terms. Where each row
    is in one term, only the diagonal is kept."""
    clustered: np.ndarray | None = None
    """The same products, of each cluster's sums."""
    crossed: np.ndarray | None = None
    """Shape (outcomes, the partition's correlated pairs, terms, terms): the products of one group's sums and
    another's. None if no two groups that are compared share a cluster or an estimated row."""
    lacking: np.ndarray | None = None
    """As `sums`, of the weight that the rows may lack."""
    span: Span | None = None
    """The range of the outcomes, if they are numbers and not decisions."""
    by_student: bool = False
    """They come from a front of format 2, and have `StudentRates`."""

    def __add__(self, other: "Moments") -> "Moments":
        """For two sets of rows that are measured alike, and share no cluster."""
        return replace(
            self,
            rows=self.rows + other.rows,
            sums=self.sums + other.sums,
            squares=self.squares + other.squares,
            clustered=_added(self.clustered, other.clustered),
            crossed=_added(self.crossed, other.crossed),
            lacking=_added(self.lacking, other.lacking),
        )

    @classmethod
    def of_outcomes(cls, each: Sequence["Moments"]) -> "Moments":
        """The outcomes of the same rows, one after another."""
        arrays = {name: [getattr(own, name) for own in each] for name in _ARRAYS if getattr(each[0], name) is not None}
        return each[0]._with({name: np.concatenate(parts) for name, parts in arrays.items()})

    def emptied(self) -> "Moments":
        return self._times(0.0, _ARRAYS)

    def with_products_times(self, factor: float) -> "Moments":
        """With the products of clusters' sums multiplied."""
        return self._times(factor, ("clustered", "crossed"))

    def _times(self, factor: float, names: Sequence[str]) -> "Moments":
        return self._with({name: factor * getattr(self, name) for name in names if getattr(self, name) is not None})

    def _with(self, arrays: dict[str, np.ndarray]) -> "Moments":
        return replace(self, **arrays)  # type: ignore[arg-type]

    @property
    def outcomes(self) -> int:
        return len(self.sums)

    @property
    def is_approximate(self) -> bool:
        """Whether the bounds rest on more than counting: on the rows' range, on clusters, or on estimated groups."""
        return self.span is not None or self.clustered is not None or self.partition.estimated or self.by_student

    def rate(self, rate: RateTerms) -> Rates:
        """One line for each outcome."""
        parts = rate.parts[: self.sums.shape[-1]]
        sums = self.sums @ parts
        value, slopes = quotient(sums)
        total = sums[..., 1]
        by_row = _products(self.squares, parts)
        by_cluster = by_row if self.clustered is None else _products(self.clustered, parts)
        with np.errstate(invalid="ignore", divide="ignore"):
            sample = _Sample(
                value=np.where(total > 0, value, np.nan),
                variance=_variance(slopes, by_cluster),
                row_variance=_variance(slopes, by_row),
                rows=np.nan_to_num(total**2 / by_row[..., 1, 1]),
                clusters=None if self.clustered is None else np.nan_to_num(total**2 / by_cluster[..., 1, 1]),
            )
            correlation = self._correlation(parts, slopes, sample.variance)
            if self.by_student:
                return sample.by_student(correlation)
            rates = sample.shares() if self.span is None else sample.means(self.span)
            if self.partition.estimated:
                rates = sample.with_slopes(rates, len(self.partition.groups))
            if sample.clusters is not None:
                rates = replace(rates, clusters=sample.clusters, unseen_shift=sample.unseen_shift(self.span))
            if correlation is not None:
                rates = replace(rates, correlation=self._trusted(correlation, rates))
            if self.lacking is not None:
                lacking = self.lacking @ parts[:, 1]
                rates = replace(rates, lacking=np.nan_to_num(lacking / (total + lacking)).clip(0, 1))
        return rates

    def _correlation(self, parts: np.ndarray, slopes: np.ndarray, variance: np.ndarray) -> np.ndarray | None:
        if self.crossed is None:
            return None
        first, second = self.partition.correlated.first, self.partition.correlated.second
        covariance = _covariance(slopes[:, first], _products(self.crossed, parts), slopes[:, second])
        deviations = np.sqrt(variance[:, first] * variance[:, second])
        return np.nan_to_num(covariance / np.where(deviations > 0, deviations, np.inf)).clip(-1, 1)

    def _trusted(self, correlation: np.ndarray, rates: Rates) -> np.ndarray:
        """A positive correlation narrows a gap's interval, so it is shrunk where few events show it."""
        rarer = np.minimum(rates.value, 1 - rates.value).clip(min=0) if rates.spread is None else rates.spread
        events = rarer * rates.size
        fewer = np.minimum(events[:, self.partition.correlated.first], events[:, self.partition.correlated.second])
        trust = np.nan_to_num(1 - _UNSEEN / fewer).clip(min=0)
        return np.minimum(correlation, correlation * trust)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The rows in each column."""
        return self.rows[0].sum(axis=-1).round().astype(int)

    @cached_property
    def confusion(self) -> np.ndarray:
        """For the first outcome, the labelled rows' shares by true label and decision (0 negative, 1 positive)."""
        return self._of_labelled(self.sums[0, -1, :4].reshape(2, 2))

    def _of_labelled(self, weight: np.ndarray) -> np.ndarray:
        return weight / (self.sums[0, -1, :4].sum() or np.nan)

    @cached_property
    def selection_rates(self) -> np.ndarray:
        """Of each outcome, over all rows."""
        sums = self.sums[:, -1] @ RATES["selection_rate"].parts
        return sums[:, 0] / np.where(sums[:, 1] > 0, sums[:, 1], np.nan)

    @property
    def accuracy(self) -> float:
        if self.outcomes == 1:
            return float(np.trace(self.confusion))
        true_positives = self.sums[:, -1] @ RATES["tpr"].numerator
        return float(self._of_labelled(true_positives.sum()))

    @property
    def label_shares(self) -> np.ndarray:
        """Of the negative and the positive label, or of each class."""
        if self.outcomes == 1:
            return self.confusion.sum(axis=1)
        return self._of_labelled(self.sums[:, -1] @ RATES["tpr"].denominator)

    @property
    def commonest_decision(self) -> float:
        """Its share of all rows."""
        return float(max(self.selection_rates.max(), 1 - self.selection_rates.sum()))

    @property
    def is_constant(self) -> bool:
        return self.commonest_decision == 1


@dataclass(frozen=True)
class _Sample:
    """What the sums show of each rate, from which its effective size follows."""

    value: np.ndarray
    variance: np.ndarray
    row_variance: np.ndarray
    """The variance that `value` would have if the rows were independent."""
    rows: np.ndarray
    clusters: np.ndarray | None
    """Kish's effective numbers of rows and of clusters."""

    @property
    def safe_variance(self) -> np.ndarray:
        """A variance from few clusters is itself unsure, so it is raised as in Korn and Graubard's method."""
        return self.variance * self._inflation

    @cached_property
    def _inflation(self) -> np.ndarray | float:
        if self.clusters is None:
            return 1.0
        freedom = np.maximum(self.clusters - 1, _LEAST_FREEDOM)
        return self.clusters / freedom * (stdtrit(freedom, _TAIL) / ndtri(_TAIL)) ** 2

    def unseen_shift(self, span: Span | None) -> np.ndarray:
        if span is None:
            return np.full(self.value.shape, UNSEEN_SHIFT)
        return np.sqrt(np.nan_to_num(self.row_variance * self.rows))

    def shares(self) -> Rates:
        # Kish's size is too hopeful when heavy rows decide the rate, and the sample's variance is too hopeful when no
        # heavy row happened to be hit. So the lesser of the two sizes is taken.
        inside = (self.value > 0) & (self.value < 1)
        by_variance = np.where(inside, self.value * (1 - self.value) / self.variance, np.nan)
        size = np.fmin(self.rows, by_variance)
        return Rates(self.value, self._allowing_for_clusters(size), self.variance)

    def _allowing_for_clusters(self, size: np.ndarray) -> np.ndarray:
        """Where the rarer outcome would fill only a few clusters, a whole cluster of it may have gone unseen.

        The size then tends to the number of clusters.
        """
        if self.clusters is None:
            return size
        filled_clusters = np.minimum(self.value, 1 - self.value).clip(min=0) * self.clusters
        doubt = np.exp(-filled_clusters)
        blended = 1 / ((1 - doubt) * self._inflation / size + doubt / self.clusters)
        return np.nan_to_num(np.clip(blended, np.minimum(size, self.clusters), size))

    def means(self, span: Span) -> Rates:
        size, variance = self.rows, self.variance
        if self.clusters is not None:
            # However unsure their variance is, clusters are at least as good as one row each.
            one_row_each = self.row_variance * self.rows / self.clusters
            variance = np.fmin(self.safe_variance, np.fmax(variance, one_row_each))
            # The made-up row stands for a cluster, whose mean spreads less than its rows do unless they are alike.
            independent_rows = np.nan_to_num(self.rows * self.row_variance / self.variance)
            size = np.sqrt(self.clusters * np.clip(independent_rows, self.clusters, self.rows))
        mean = span.scaled(self.value)
        variance = variance / span.width**2
        size = np.fmin(size, np.where(variance > 0, mean * (1 - mean) / variance, np.nan))
        return Rates(self.value, size, self.variance, span, spread=size * variance)

    def with_slopes(self, rates: Rates, groups: int) -> Rates:
        """A slope estimate may leave the span, so its variance gives a margin of its own, and does not cut its size."""
        is_slope = np.zeros(self.value.shape[1], dtype=bool)
        is_slope[groups:-1] = True
        size = np.where(is_slope, self._allowing_for_clusters(self.rows), rates.size)
        least_error = np.where(is_slope, np.sqrt(np.nan_to_num(self.safe_variance)), 0.0)
        if self.clusters is not None:  # an error from one cluster says nothing, but the span still holds
            least_error = np.minimum(least_error, np.sqrt(self.variance) + (rates.span or Span()).width)
        value = rates.value if rates.span is not None else rates.value.clip(0, 1)  # the truth is a share
        return replace(rates, value=value, size=size, least_error=least_error)

    def by_student(self, correlation: np.ndarray | None) -> StudentRates:
        freedom = (self.rows if self.clusters is None else self.clusters) - 1
        return StudentRates(self.value, self.rows, self.variance, correlation=correlation, freedom=freedom)


def _added(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    if first is None or second is None:
        return second if first is None else first
    return first + second


def _products(squares: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """From the products of terms, those of a rate's numerator and denominator."""
    terms = len(parts)
    both = parts[:, None, :, None] * parts[None, :, None, :]
    if squares.ndim == 3:
        flat = squares @ both[np.arange(terms), np.arange(terms)].reshape(terms, 4)
    else:
        flat = squares.reshape(*squares.shape[:2], terms**2) @ both.reshape(terms**2, 4)
    return flat.reshape(*squares.shape[:2], 2, 2)


def _variance(slopes: np.ndarray, products: np.ndarray) -> np.ndarray:
    """It is zero where its terms cancel but for rounding, as those of a lone cluster do."""
    variance = _covariance(slopes, products, slopes)
    of_terms = _covariance(np.abs(slopes), np.abs(products), np.abs(slopes))
    return np.where(variance <= _CANCELLED * of_terms, 0.0, variance)


def _covariance(first_slopes: np.ndarray, products: np.ndarray, second_slopes: np.ndarray) -> np.ndarray:
    """Of two quotients, by the delta method."""
    return np.einsum("...i,...ij,...j->...", first_slopes, products, second_slopes)
