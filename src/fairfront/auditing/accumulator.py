"""The one way from rows to sums, which the library, the command line and the fronts all take.

A survey of the rows first fixes each scale and cut-off. Each batch is then summed, and the sums are added. Bounds come
last, from the sums alone. A batch must hold whole clusters.
"""

from collections.abc import Collection, Sequence

import numpy as np

from fairfront.auditing.histogram import UNLABELLED, Histogram
from fairfront.auditing.persons import Persons
from fairfront.auditing.scores import ScoreSums
from fairfront.auditing.sums import Coverage, GroupSums, Undecided
from fairfront.core.groups import Partition, slope_counts
from fairfront.core.moments import Moments
from fairfront.core.outcomes import CALIBRATION, CUTOFFS, DECISIONS, KINDS, LOSSES, VALUES, Measured, OutcomeKind, Scale
from fairfront.core.policy import Comparison
from fairfront.core.pooled_summing import grouped_rows
from fairfront.core.rates import TERMS
from fairfront.core.survey import Batch, Survey
from fairfront.errors import InputError

_MOST_UNASKED_COLUMNS = 100
"""Cut-offs are measured unasked for up to this many groups, where they cost one more pass over the scores."""
_EXTREME_SHARE = 0.1
"""Of the predicted numbers at each end, whose labels are counted. A cut that hides labels hides at least these."""


def partitions_of(comparisons: Sequence[Comparison]) -> list[Partition]:
    return list({comparison.part: comparison.partition for comparison in comparisons}.values())


def accumulate(
    survey: Survey,
    comparisons: Sequence[Comparison],
    kinds: Collection[OutcomeKind],
    cutoffs_unasked: bool = False,
    ranked: bool = False,
    addable: bool = False,
) -> list[GroupSums]:
    """The sums of each partition.

    Args:
        survey: Of the rows.
        kinds: The outcomes to measure, beside those that a partition's own constraints compare.
        cutoffs_unasked: Measure cut-offs too, where the groups are few and known.
        ranked: Add the AUCs and the calibration of a binary label's scores.
        addable: Keep what it takes to add the scores' figures to those of other rows.
    """
    accumulators = []
    for part, partition in enumerate(partitions_of(comparisons)):
        own = {comparison.constraint.kind(survey.target) for comparison in comparisons if comparison.part == part}
        if cutoffs_unasked and not partition.estimated and partition.columns <= _MOST_UNASKED_COLUMNS:
            own.add(CUTOFFS)
        if CALIBRATION in own or ranked:
            is_possible = _can_calibrate(survey, partition)
            if CALIBRATION in own and not is_possible:
                raise InputError(f"calibration_error needs {CALIBRATION.needs}.")
            own |= {CALIBRATION} if is_possible else set()
        wanted = [kind for kind in KINDS.values() if kind in own or kind in kinds]
        accumulators.append(_Accumulator(survey, part, partition, wanted, ranked, addable))
    for whole in survey.batches:
        for batch in whole.pieces():
            decided = batch.where(batch.is_decided)
            for accumulator in accumulators:
                accumulator.add(batch, decided)
    return [accumulator.sums() for accumulator in accumulators]


def _can_calibrate(survey: Survey, partition: Partition) -> bool:
    """An engine's cells do not say which of a cluster's rows lie in one bin of scores."""
    if not CALIBRATION.applies_to(survey.target) or partition.estimated:
        return False
    if any(batch.weights.pool is not None and batch.weights.has_clusters for batch in survey.batches):
        return False
    return survey.summaries.values.are_probabilities and not survey.summaries.unscored


class _Accumulator:
    """The running sums of the partition at the position `part`."""

    def __init__(
        self, survey: Survey, part: int, partition: Partition, kinds: Sequence[OutcomeKind], ranked: bool, addable: bool
    ) -> None:
        self.survey = survey
        self.target = survey.target
        self.part = part
        self.scales = {kind: kind.fix(survey, part, partition).with_rounded_span() for kind in kinds}
        self.slopes = self._slopes() if partition.estimated else None
        self.moments: dict[OutcomeKind, Moments] = {}
        self.coverage = Coverage()
        self.left_out: Moments | None = None
        self.clusters: Persons | None = None
        self.clusters_left_out: Persons | None = None
        self.undecided: Undecided | None = None
        self.summaries = None
        if addable and VALUES in self.scales:
            self.summaries = survey.loss_summaries if LOSSES in self.scales else survey.summaries
        self.has_histogram = addable and ranked and not partition.estimated
        self.histogram: Histogram | None = None
        self.scores = None
        if ranked and self.target.pos_label is not None and not partition.estimated:
            self.scores = ScoreSums(survey, part, partition.columns)
        self.extremes = np.zeros((1, partition.columns + 1, TERMS))
        self.extreme_values = None if self.target.has_decisions else self._extreme_values()

    def _slopes(self) -> np.ndarray:
        pieces = (piece for batch in self.survey.decided() for piece in batch.pieces())
        products = [grouped_rows(piece.groups[self.part], piece.weights).chance_products() for piece in pieces]
        return slope_counts(np.sum(products, axis=0))

    def _extreme_values(self) -> np.ndarray | None:
        """Where the lowest predictions end and the highest start, if only some rows have a label."""
        summaries = self.survey.loss_summaries
        if not 0 < summaries.true_values.rows < summaries.values.rows:
            return None
        sample = self.survey.sample(self.part)
        if not len(sample.value):
            return None
        shares = [_EXTREME_SHARE, 1 - _EXTREME_SHARE]
        return np.quantile(sample.value, shares, weights=sample.weight, method="inverted_cdf")

    def add(self, batch: Batch, decided: Batch) -> None:
        """`decided` are the batch's rows that have a decision."""
        self.coverage += self._coverage(batch, decided)
        groups = decided.groups[self.part]
        rows = grouped_rows(groups, decided.weights, self.slopes)
        for kind, scale in self.scales.items():
            moments = kind.sums(self.target, decided, rows, scale)
            self.moments[kind] = self.moments[kind] + moments if kind in self.moments else moments
        if (left_out := groups.of_left_out) is not None and DECISIONS in self.scales:
            moments = DECISIONS.sums(self.target, decided, grouped_rows(left_out, decided.weights), Scale())
            self.left_out = moments if self.left_out is None else self.left_out + moments
        if len(decided) < len(batch):
            self._add_undecided(batch.where(~batch.is_decided))
        if self.has_histogram:
            self._add_to_histogram(decided)
        if decided.weights.has_clusters:
            self._add_clusters(decided)
        if self.scores is not None:
            known = self._scored_and_labelled(decided)
            is_positive = self.target.true_values(known.y) > 0
            self.scores.add(known.groups[self.part], is_positive, known)
        if self.extreme_values is not None:
            self._add_extremes(decided, *self.extreme_values)

    def _scored_and_labelled(self, decided: Batch) -> Batch:
        return decided.where(self.target.is_labelled(decided.y) & ~np.isnan(decided.known_values))

    def _add_clusters(self, decided: Batch) -> None:
        groups, has_label = decided.groups[self.part], self.target.is_labelled(decided.y)
        persons = Persons.of(groups, decided.weights, has_label)
        self.clusters = persons if self.clusters is None else self.clusters.plus(persons)
        if self.left_out is not None and (left_out := groups.of_left_out) is not None:
            persons = Persons.of(left_out, decided.weights, has_label)
            self.clusters_left_out = persons if self.clusters_left_out is None else self.clusters_left_out.plus(persons)

    def _coverage(self, batch: Batch, decided: Batch) -> Coverage:
        def count(rows: Batch) -> list[int]:
            """All the rows; those with a label; and those that are in no group, have one, and are compared."""
            counts = rows.weights.rows
            labelled = self.target.is_labelled(rows.y)
            total = counts.sum()
            with_label = total if labelled.all() else counts @ labelled
            return [round(each) for each in (total, with_label, *rows.groups[self.part].covered(counts))]

        of_all = count(batch)
        rows, with_label, _, with_group, _ = of_all
        of_decided = of_all if decided is batch else count(decided)
        with_decision, decided_with_label, missing_group, decided_with_group, compared = of_decided
        weight, weight_with_group = float(rows), float(with_group)
        if not batch.weights.are_counts:
            weight = float(batch.weights.weight.sum())
            _, weight_with_group, _ = batch.groups[self.part].covered(batch.weights.weight)
        return Coverage(
            rows=rows,
            with_group=with_group,
            with_label=with_label,
            with_decision=with_decision,
            left_out=decided_with_group - compared,
            missing_group=missing_group,
            missing_label=with_decision - decided_with_label,
            weight=weight,
            weight_with_group=weight_with_group,
        )

    def _add_undecided(self, batch: Batch) -> None:
        rows = grouped_rows(batch.groups[self.part], batch.weights, self.slopes)
        own = Undecided(*rows.absolute_sums(self.target.label_codes(batch.y), len(self.target.terms)))
        self.undecided = own if self.undecided is None else self.undecided.plus(own)

    def _add_to_histogram(self, decided: Batch) -> None:
        batch = decided.where(~np.isnan(decided.known_values))
        label = np.full(len(batch), UNLABELLED)
        if self.target.has_decisions:
            label = np.where(self.target.is_labelled(batch.y), self.target.true_values(batch.y) > 0, UNLABELLED)
        own = Histogram.of(batch.groups[self.part], label, batch.known_values, batch.weights)
        self.histogram = own if self.histogram is None else self.histogram + own

    def _add_extremes(self, decided: Batch, lowest: float, highest: float) -> None:
        batch = decided.where((decided.known_values <= lowest) | (decided.known_values >= highest))
        term = self.target.terms[self.target.label_codes(batch.y), 0, (batch.known_values > lowest).astype(np.intp)]
        entries = batch.groups[self.part].entries()
        self.extremes += entries.sums(entries.of_rows(term), TERMS, entries.weighted(batch.weights.rows))[0]

    def sums(self) -> GroupSums:
        return GroupSums(
            self.target,
            measured={kind: Measured(self.moments[kind], scale) for kind, scale in self.scales.items()},
            coverage=self.coverage,
            scores=None if self.scores is None else self.scores.summary(),
            left_out=self.left_out,
            undecided=self.undecided,
            extremes=None if self.extreme_values is None else self.extremes,
            clusters=self.clusters,
            clusters_left_out=self.clusters_left_out,
            summaries=self.summaries,
            histogram=self.histogram,
        )
