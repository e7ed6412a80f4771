"""An audit's options, and the steps from its rows to its measurement."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from fairfront.auditing.accumulator import accumulate
from fairfront.auditing.marks import marks_of, tallies_of
from fairfront.auditing.measurement import Measurement, Origin
from fairfront.auditing.missing_labels import labels_follow_decisions
from fairfront.auditing.periods import periods_of
from fairfront.auditing.predictions import AuditedRows, Chunk, LabelOptions, Predictions, read_predictions
from fairfront.auditing.sums import GroupSums
from fairfront.core.attributes import Attributes, Memberships
from fairfront.core.calibration import check_calibrated_in_parts
from fairfront.core.class_labels import notes_on_codes
from fairfront.core.columns import distinct, plain, spelling
from fairfront.core.constraints import Constraint, ConstraintsLike, as_constraints, check_unknown_limits
from fairfront.core.criteria import PARITY
from fairfront.core.findings import refuse_stated_copies, stated_notes
from fairfront.core.grouping import Grouping
from fairfront.core.groups import Groups
from fairfront.core.labels import PositiveLabel, label_name
from fairfront.core.outcomes import CALIBRATION, CUTOFFS, DECISIONS, LOSSES, VALUES, OutcomeKind, decision_terms
from fairfront.core.policy import read_policy
from fairfront.core.rates import TERMS
from fairfront.core.survey import Batch, Survey
from fairfront.core.target import Number
from fairfront.core.types import Json, Label
from fairfront.errors import InputError, check_between, listing

LABELS_ALONE = (
    "No predictions were given, so this is an audit of the labels themselves. Wherever a decision or a prediction is "
    "named, read the recorded outcome."
)
_LIKE_COUNTS = 2
"""Whole weights of at least this mean may be head counts."""


@dataclass(frozen=True)
class AuditRequest:
    constraints: ConstraintsLike | None = None
    labels: LabelOptions = field(default_factory=LabelOptions)
    grouping: Grouping = field(default_factory=Grouping)
    confidence: float | None = 0.95
    """None trusts the estimates, and gives their intervals at the usual level."""
    favorable_rate: float | None = None

    @property
    def needs_cutoffs(self) -> bool:
        """Whether scores must be put in order: for calibration or score parity, which may be the default."""
        default = "score_parity" if self.labels.task == Number.task else PARITY
        kinds = {kind for each in as_constraints(self.constraints, default) for kind in each.definition.kinds}
        return bool(kinds & {CUTOFFS, CALIBRATION})

    def measure(self, rows: AuditedRows) -> Measurement:
        if self.confidence is None:
            return replace(self, confidence=0.95).measure(rows).trusting_estimates()
        check_between("confidence", self.confidence, 0.5, 1)
        refuse_stated_copies(self.labels.stated, "An audit sees no features, so it")
        if not rows.counts.any():
            raise InputError("Every sample_weight is zero, or every count is.")
        asked = as_constraints(self.constraints, PARITY)
        needs_decisions = any(DECISIONS in constraint.definition.kinds for constraint in asked)
        predictions = read_predictions(rows.in_codes(self.labels), self.labels, needs_decisions)
        target = predictions.target
        constraints = as_constraints(self.constraints, _default_criterion(predictions, rows))
        for constraint in constraints:
            if self.labels.labels_alone and constraint.needs_labels:
                raise InputError(
                    f"{constraint.criterion} compares predictions with labels, so it needs y_pred (--prediction) or "
                    f"y_score (--score). Labels alone can be audited for {target.criterion_without_labels}."
                )
            constraint.check(target, self.labels.favorable)
        favorable = None if self.labels.favorable is None else plain(self.labels.favorable)
        if favorable is not None:
            target.favored(favorable)
            favorable = next((label for label in target.classes if str(label) == favorable), favorable)
        check_unknown_limits(constraints)
        grouping = self.grouping.under(self.labels.stated)
        policy = read_policy(constraints, rows.attributes, grouping, rows.counts, rows.persons, favorable)

        whole = predictions.batch(rows.chunk, policy.groups)
        survey = Survey(target, [whole])
        kinds = _kinds(survey, predictions, constraints)
        is_scored = predictions.score_column is not None
        cutoffs_unasked = VALUES in kinds and not whole.weights.has_clusters

        def summed(own: Survey) -> list[GroupSums]:
            return accumulate(own, policy.comparisons, kinds, cutoffs_unasked, ranked=is_scored, addable=True)

        sums = summed(survey)
        if not sums[0].coverage.with_decision:
            raise InputError("Every decision is missing.")
        marks: set[int] = set()
        by_period = {}
        if rows.by is not None:
            for name, chunk in _by_period(rows.by, rows.chunk).items():
                batch = predictions.batch(chunk, policy.groups)
                by_period[name] = summed(Survey(target, [batch]))
                marks |= marks_of([name], batch, by_period[name])
            if not grouping.calibrated_within:
                _check_probabilities_by_period(policy.groups, rows.by, rows.counts)
        marks |= marks_of(list(by_period), whole, sums)

        stated = self.labels.stated
        has_labels = rows.truth is not None and not self.labels.labels_alone
        measurement = Measurement.of_periods(policy.comparisons, sums, by_period, float(self.confidence), stated)
        self._check_measurable(measurement, may_await_labels=has_labels and rows.by is not None)
        return replace(
            measurement,
            notes=policy.notes
            + notes_on_codes(self.labels.class_names)
            + predictions.notes
            + ([LABELS_ALONE] if self.labels.labels_alone else [])
            + _notes_on_weights(whole)
            + self._volume(measurement)
            + stated_notes(stated),
            label=label_name(rows.truth),
            cut=predictions.cut,
            origin=Origin(
                _grouping_record(grouping, rows.attributes),
                _spellings(self.labels.positive_decisions),
                stated,
                frozenset(marks),
                tallies_of(measurement),
                self.labels.labels_alone,
                policy.has_small_groups,
                self.labels.class_names,
            ),
        )

    def _volume(self, measurement: Measurement) -> list[str]:
        if self.favorable_rate is None:
            return []
        check_between("favorable_rate", self.favorable_rate, 0, 1)
        if measurement.favorable is None or not measurement.has_decisions:
            raise InputError("favorable_rate needs decisions, and favorable=: the outcome that people want.")
        outcome, is_positive = measurement.target.favored(measurement.favorable)
        share = measurement.sums.moments.selection_rates[outcome]
        return [
            f"The favourable outcome was planned for {self.favorable_rate:.1%} of the rows, and given to "
            f"{share if is_positive else 1 - share:.1%}. The verdict does not test that."
        ]

    def _check_measurable(self, measurement: Measurement, may_await_labels: bool) -> None:
        """A period whose labels have not all come is inconclusive, and so is a monitor that has had none yet."""
        periods = measurement.periods
        if undecided := [name for name, period in periods.items() if period.missing_decision and not period.rows]:
            raise InputError(
                f"Every decision is missing in {listing(undecided)}. Leave those rows out, or fill them in."
            )
        if self.constraints is None:
            return
        tested = [measurement]
        if may_await_labels and measurement.has_tolerance and not all(own.has_labels for own in periods.values()):
            tested = [period for period in periods.values() if period.has_labels]
        for position, result in enumerate(measurement.results):
            if tested and not any(own.results[position].can_measure(result.constraint) for own in tested):
                tested[0].results[position].require(result.constraint)
            result.require_positive_means(result.constraint)


def _grouping_record(grouping: Grouping, attributes: Attributes) -> Json:
    """All that decides which group a row is in."""
    record = grouping.record()
    memberships = [(own.threshold, own.background) for own in attributes.values() if isinstance(own, Memberships)]
    return {"bins": record["bins"], "unknown": record["unknown"], "memberships": memberships}


def _spellings(labels: PositiveLabel | None) -> list[str] | None:
    if labels is None:
        return None
    return sorted(set(map(spelling, pd.Series(list(labels) if isinstance(labels, set) else labels, dtype=object))))


def _notes_on_weights(batch: Batch) -> list[str]:
    weights = batch.weights
    if weights.are_counts or weights.weight.sum() < _LIKE_COUNTS * weights.rows.sum():
        return []
    if (weights.weight != weights.weight.round()).any():
        return []
    return [
        "Weights say what share of a population each row stands for, so sizes and intervals count rows. If these are "
        "head counts, pass them as counts= (--counts)."
    ]


def _default_criterion(predictions: Predictions, rows: AuditedRows) -> str:
    target = predictions.target
    if not predictions.has_decisions:
        return "score_parity"
    is_labelled = target.is_labelled(predictions.y)[rows.counts > 0]
    if is_labelled.all():
        return target.default_criterion
    if not is_labelled.any():
        return target.criterion_without_labels
    by_term = np.zeros((target.outputs, TERMS))
    for batch in Survey(target, [predictions.batch(rows.chunk)]).decided():
        assert batch.decisions is not None
        by_term += [
            np.bincount(own, batch.weights.rows, TERMS) for own in decision_terms(target, batch.y, batch.decisions)
        ]
    has_error_rates = by_term[:, :4].any() and not labels_follow_decisions(by_term).any()
    return target.default_criterion if has_error_rates else target.criterion_without_labels


def _kinds(whole: Survey, predictions: Predictions, constraints: Sequence[Constraint]) -> set[OutcomeKind]:
    """The outcomes that every partition and period is measured on."""
    kinds: set[OutcomeKind] = {DECISIONS} if predictions.has_decisions else set()
    of_values = [each for each in constraints if each.kind(whole.target) is not DECISIONS]
    if predictions.score_column is None:
        if of_values:
            raise InputError(f"{of_values[0].criterion} needs {of_values[0].kind(whole.target).needs}.")
        return kinds
    if unscored := whole.summaries.unscored:
        if of_values:
            raise InputError(f"y_score is missing on {unscored:,} rows that have a decision.")
        return kinds
    scores = whole.summaries.values
    if any(each.kind(whole.target) is CALIBRATION for each in of_values) and not scores.are_probabilities:
        raise InputError(
            f"calibration_error needs probabilities, and y_score runs from {scores.low:g} to {scores.high:g}."
        )
    kinds.add(VALUES)
    if not whole.target.has_decisions and whole.loss_summaries.true_values.rows:
        kinds.add(LOSSES)
    return kinds


def _check_probabilities_by_period(partitions: Sequence[Groups], by: pd.Series, counts: np.ndarray) -> None:
    for groups in partitions:
        if groups.chances is not None:
            period, _ = pd.factorize(by)
            row = np.arange(len(by))
            check_calibrated_in_parts(groups.chances, counts, row, period, "the column in by=", groups.pooled)


def _by_period(by: pd.Series, chunk: Chunk) -> dict[Label, Chunk]:
    is_blank = distinct(by)[0] < 0
    if is_blank.any():
        blank = np.maximum(chunk.weights.rows, 1) @ is_blank
        raise InputError(
            f"by (--by) is missing on {blank:,.0f} rows. Give them a period, or remove them from the rows."
        )
    period, names = periods_of(by, in_row_order=chunk.weights.pool is None)
    period = period.astype(np.int16)  # small integers sort in linear time
    ends = np.cumsum(np.bincount(period, minlength=len(names)))
    return dict(zip(names, map(chunk.of_period, np.split(np.argsort(period, kind="stable"), ends[:-1]))))
