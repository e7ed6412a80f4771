"""All that is kept of the rows for one partition, and the rates that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from fairfront.auditing.histogram import Histogram
from fairfront.auditing.missing_labels import (
    UnevenLabels,
    labels_follow_decisions,
    labels_positive_decisions,
    with_reweighted,
)
from fairfront.auditing.persons import Persons, counted_columns
from fairfront.auditing.scores import ScoreSummary
from fairfront.core.grouping import LEAST_NAMED
from fairfront.core.intervals import Rates, Span
from fairfront.core.moments import Moments
from fairfront.core.outcomes import CALIBRATION, DECISIONS, LOSSES, VALUES, Measured, OutcomeKind
from fairfront.core.rates import LABELLED, RATES, RateTerms
from fairfront.core.survey import Summaries
from fairfront.core.target import Target


@dataclass(frozen=True)
class Coverage:
    """How many of the rows had all that an audit compares. Rows with no weight are not counted."""

    rows: int = 0
    with_group: int = 0
    """A row whose group was left out for its size has a group. One with no stratum has none. With probabilities,
    it is the expected number of rows in the groups that they name."""
    with_label: int = 0
    with_decision: int = 0
    left_out: int = 0
    missing_group: int = 0
    missing_label: int = 0
    """These three are counted among the rows that have a decision."""
    weight: float = 0.0
    weight_with_group: float = 0.0

    def __add__(self, other: "Coverage") -> "Coverage":
        return Coverage(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(self)))

    @property
    def missing_decision(self) -> int:
        return self.rows - self.with_decision

    @property
    def unknown_share(self) -> float:
        """Of the rows."""
        return (self.rows - self.with_group) / max(self.rows, 1)

    @property
    def unknown_weight_share(self) -> float:
        """It is rounded, so that the order of a sum cannot move it past a limit."""
        return round(1 - self.weight_with_group / self.weight, 9) if self.weight else 0.0


class Undecided(NamedTuple):
    """The rows that have no decision."""

    weight: np.ndarray
    """Shape (columns, label codes)."""
    squares: np.ndarray
    """For each column, the sum of the squared weights of its rows or clusters."""

    def plus(self, other: "Undecided", may_share_clusters: bool = False) -> "Undecided":
        shared = 2 * np.sqrt(self.squares * other.squares) if may_share_clusters else 0.0
        return Undecided(self.weight + other.weight, self.squares + other.squares + shared)

    def at_most(self) -> np.ndarray:
        """`weight`, raised for the chance that their true share is larger.

        A count of `k` rows or clusters is about two standard errors under `(sqrt(k) + 1) ** 2`.
        """
        total = self.weight.sum(axis=1)
        return self.weight * (1 + np.sqrt(self.squares) / np.where(total > 0, total, 1))[:, None] ** 2


@dataclass(frozen=True, eq=False)
class GroupSums:
    target: Target
    measured: dict[OutcomeKind, Measured]
    coverage: Coverage
    scores: ScoreSummary | None = None
    left_out: Moments | None = None
    """The decisions of the partition's `left_out` groups."""
    undecided: Undecided | None = None
    extremes: np.ndarray | None = None
    """For predicted numbers of which some lack a label, `Moments.rows` as if the lowest tenth were one decision and
    the highest tenth the other."""
    selective_elsewhere: np.ndarray | None = None
    """A mask of the groups that may hold rows whose labels other sums show to be selective."""
    clusters: Persons | None = None
    clusters_left_out: Persons | None = None
    """Where rows have clusters, the counts of those in the groups, and in the `left_out` ones."""
    summaries: Summaries | None = None
    histogram: Histogram | None = None
    """These two let an audit's values be added to another's."""
    is_absent: bool = False
    """They are of a period of the calendar that the rows lack altogether."""
    _rates: dict[tuple[OutcomeKind, bytes], Rates] = field(default_factory=dict, init=False, repr=False)

    @property
    def moments(self) -> Moments:
        """Of the decisions, or else of the predicted numbers."""
        return self.measured[DECISIONS if DECISIONS in self.measured else VALUES].moments

    def emptied(self) -> "GroupSums":
        """Those of a period that has no rows."""
        measured = {kind: replace(own, moments=own.moments.emptied()) for kind, own in self.measured.items()}
        left_out = None if self.left_out is None else self.left_out.emptied()
        return GroupSums(self.target, measured, Coverage(), left_out=left_out, is_absent=True)

    def measured_or_unlabelled(self, kind: OutcomeKind) -> Measured:
        """Rows that have no labels have no losses, and add nothing to those of others."""
        return self.measured.get(kind) or Measured(self.moments.emptied())

    def like(self, whole: "GroupSums") -> "GroupSums":
        """A period's sums, with the kinds of outcome that the whole has."""
        kinds = [kind for kind in whole.measured if kind in self.measured or kind is LOSSES]
        return replace(self, measured={kind: self.measured_or_unlabelled(kind) for kind in kinds})

    @cached_property
    def persons(self) -> Persons:
        """The clusters, or else the rows."""
        if self.clusters is not None:
            return self.clusters
        rows = self.moments.rows[0, counted_columns(self.moments.partition)]
        return Persons(rows.sum(axis=-1), rows @ LABELLED, np.full(len(rows), LEAST_NAMED - 1))

    @property
    def persons_left_out(self) -> np.ndarray:
        """For each of the partition's `left_out` groups."""
        if self.clusters_left_out is not None:
            return self.clusters_left_out.in_all[:-1]
        return np.zeros(0) if self.left_out is None else self.left_out.sizes[:-1]

    @property
    def has_labels(self) -> bool:
        return self.coverage.with_decision > self.coverage.missing_label

    @cached_property
    def selective(self) -> np.ndarray:
        """For each column, whether labels are known after one decision only. Error rates then mean nothing."""
        if self.selective_elsewhere is None:
            return self.shown_selective
        return self.shown_selective | np.append(self.selective_elsewhere, False)

    @cached_property
    def shown_selective(self) -> np.ndarray:
        """The same, as far as these sums show it."""
        rows = self.moments.rows if DECISIONS in self.measured else self.extremes
        if rows is None or not self.coverage.missing_label:
            return np.zeros(self.moments.rows.shape[1], dtype=bool)
        selective = np.array(labels_follow_decisions(rows).any(axis=0))
        partition = self.moments.partition
        in_groups = selective[: len(partition.groups)]
        if partition.estimated and self._uneven is not None:
            in_groups = in_groups | self._uneven.hides_estimated_group
        if self.groups_share_rows:
            in_groups = in_groups | in_groups.any()
        selective[:-1] = np.tile(in_groups, partition.estimators)
        return selective

    @cached_property
    def _uneven(self) -> UnevenLabels | None:
        if DECISIONS not in self.measured or not (self.has_labels and self.coverage.missing_label):
            return None
        return UnevenLabels.of(self.moments)

    @property
    def has_uneven_labels(self) -> bool:
        """Whether labels are rarer after one decision than after the other, in any group or among everyone."""
        return self._uneven is not None and bool(self._uneven.is_shown.any() or self.selective.any())

    @property
    def groups_share_rows(self) -> bool:
        compared = self.coverage.with_decision - self.coverage.missing_group - self.coverage.left_out
        return self.moments.partition.estimated or int(self.moments.sizes[:-1].sum()) > compared

    def distorted(self, rate: RateTerms) -> np.ndarray:
        """A mask of the columns whose selective labels leave this rate undefined."""
        if not rate.needs_labels:
            return np.zeros_like(self.selective)
        if self.has_labels and not self.can_measure(rate):
            return np.ones_like(self.selective)
        mask = np.append(self.selective[:-1] | self.selective[-1], self.selective.any())
        return mask & ~self._spared(rate)

    def _spared(self, rate: RateTerms) -> np.ndarray:
        """Precision needs only the labels of the positive decisions."""
        if rate.is_among_positive_decisions and DECISIONS in self.measured:
            return np.asarray(labels_positive_decisions(self.moments).all(axis=0))
        return np.zeros_like(self.selective)

    def can_measure(self, rate: RateTerms) -> bool:
        """Whether the rows have the labels that the rate needs, in some groups at least."""
        if not rate.needs_labels:
            return True
        return self.has_labels and bool(self._spared(rate)[-1] or not self.selective[-1])

    @property
    def has_error_rates(self) -> bool:
        return self.has_labels and not self.selective[-1]

    @property
    def has_overall_error_rates(self) -> bool:
        """Any group's selective labels distort those of everyone."""
        return self.has_labels and not self.selective.any()

    def rates(self, kind: OutcomeKind, rate: RateTerms) -> Rates:
        """As they were summed, with one line for each outcome. `kind` converts their unit."""
        key = (kind, rate.parts.tobytes())
        if key not in self._rates:
            rates = self.measured[kind].moments.rate(rate)
            if rate.needs_labels:
                rates = rates.without(self.distorted(rate))
                if kind is DECISIONS and self._uneven is not None and self.has_uneven_labels:
                    rates = self._uneven.allowed_for(rates, rate, self.distorted(RATES["accuracy"]))
                elif kind is CALIBRATION and self._uneven is not None and self.has_uneven_labels:
                    bins = self.measured[kind].moments
                    rates = self._uneven.allowed_for_in_bins(rates, bins, self.distorted(RATES["accuracy"]))
                elif kind is DECISIONS and self._uneven is not None:
                    rates = with_reweighted(rates, rate, self.moments)
            self._rates[key] = self._allowing_for_undecided(rates, kind, rate)
        return self._rates[key]

    def _allowing_for_undecided(self, rates: Rates, kind: OutcomeKind, rate: RateTerms) -> Rates:
        """With how far each rate could move, if every undecided row of a label got the outcome that moves it most."""
        if self.undecided is None:
            return rates
        moments, most = self.measured[kind].moments, self.undecided.at_most()
        parts = rate.parts[: moments.sums.shape[-1]]
        outcome = np.array(moments.span or Span())[:, None, None, None]
        at_zero, at_one = np.moveaxis(parts[kind.terms(self.target)], 2, 0)
        added = at_zero + outcome * (at_one - at_zero)  # shape (ends of the span, labels, outcomes, 2)
        if rate.needs_labels:
            added = _with_any_label(added)
        value = np.nan_to_num(rates.value)
        pull = added[..., :1] - value * added[..., 1:]  # shape (ends, labels, outcomes, columns)
        denominators = np.broadcast_to(added[..., 1:], pull.shape)
        weight, total = most.T[:, None], moments.sums @ parts[:, 1]

        def furthest(sign: int) -> np.ndarray:
            end = (sign * pull).argmax(axis=0)[None]
            moved = (np.take_along_axis(sign * pull, end, 0)[0].clip(min=0) * weight).sum(axis=0)
            new_total = total + (np.take_along_axis(denominators, end, 0)[0] * weight).sum(axis=0)
            return moved / np.where(new_total > 0, new_total, np.inf)

        may_fall, may_rise = furthest(-1), furthest(1)
        if moments.partition.estimated:
            # A row can pull a slope either way. It would also change the fit, so its weight is no safe denominator.
            pulled = (moments.span or Span()).width * most.sum(axis=1) / np.where(total > 0, total, np.inf)
            may_fall, may_rise = np.maximum(may_fall, pulled), np.maximum(may_rise, pulled)
        undecided = most.sum(axis=1)
        with_undecided = np.maximum(total + undecided, 1e-300)
        reach = kind.reach_of_outliers(undecided / with_undecided, undecided / with_undecided[:, -1:])
        if not rate.needs_labels:  # a loss is never negative, so it has outliers on one side only
            may_fall = np.maximum(may_fall, reach)
        return replace(rates, may_fall=may_fall, may_rise=np.maximum(may_rise, reach))


def _with_any_label(added: np.ndarray) -> np.ndarray:
    """What undecided rows may add to a rate, where one that lacks its label too may have had any label.

    Both arrays have the shape (possibilities, label codes, outcomes, 2). The last label code is that of no label.
    """
    labelled = added[:, :-1]
    unlabelled = labelled.reshape(-1, 1, *added.shape[2:])
    return np.concatenate([labelled.repeat(labelled.shape[1], axis=0), unlabelled], axis=1)


def of_labelled_periods(whole: GroupSums, periods: Sequence[GroupSums]) -> GroupSums:
    """What shows whether labels are selective. A period that still awaits all of its labels would only seem to."""
    labelled = [period for period in periods if period.has_labels]
    if len(labelled) in (0, len(periods)):
        return whole
    kind = DECISIONS if DECISIONS in whole.measured else VALUES
    extremes = [period.extremes for period in labelled if period.extremes is not None]
    return GroupSums(
        whole.target,
        {kind: Measured(reduce(add, [period.moments for period in labelled]))},
        reduce(add, [period.coverage for period in labelled]),
        extremes=reduce(add, extremes) if extremes else None,
    )


def sharing_selective_labels(own: Sequence[GroupSums], related: Sequence[Sequence[GroupSums]]) -> list[GroupSums]:
    """Each partition's sums, marked where selective labels that show in other sums of the same rows may distort them.

    Those of a group in the `related` sums distort that group. Those of a group of another partition may distort any.
    Such labels are those of one end of the scores, so they say little of how well these rank.
    """
    shown = []
    for part in range(len(own)):
        in_any = np.any([each[part].shown_selective for each in (own, *related)], axis=0)
        shown.append(in_any[:-1] | in_any[-1])
    showing = {part for part, groups in enumerate(shown) if groups.any()}
    if not showing:
        return list(own)
    marked = []
    for part, sums in enumerate(own):
        elsewhere = sums.selective[:-1] | shown[part] | bool(showing - {part})
        marked.append(replace(sums, selective_elsewhere=elsewhere, scores=None))
    return marked
