"""An audit's options, and the steps from its rows to its measurement."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from fairfront import limits
from fairfront.auditing.accumulator import accumulate
from fairfront.auditing.measurement import Measurement
from fairfront.auditing.missing_labels import labels_follow_decisions
from fairfront.auditing.period_order import places_in_time
from fairfront.auditing.predictions import AuditedRows, Chunk, LabelOptions, Predictions, read_predictions
from fairfront.auditing.sums import GroupSums
from fairfront.core.calibration import check_calibrated_in_parts
from fairfront.core.columns import plain
from fairfront.core.constraints import (
    CRITERIA,
    PARITY,
    Constraint,
    ConstraintsLike,
    as_constraints,
    check_unknown_limits,
)
from fairfront.core.findings import refuse_stated_copies, stated_notes
from fairfront.core.grouping import Grouping
from fairfront.core.groups import Groups
from fairfront.core.labels import label_name
from fairfront.core.outcomes import DECISIONS, LOSSES, VALUES, OutcomeKind, decision_terms
from fairfront.core.policy import read_policy
from fairfront.core.rates import TERMS
from fairfront.core.survey import Batch, Survey
from fairfront.core.types import Label
from fairfront.errors import InputError, check_between, listing
from fairfront.io.spool import Spool


@dataclass(frozen=True)
class AuditRequest:
    constraints: ConstraintsLike | None = None
    labels: LabelOptions = field(default_factory=LabelOptions)
    grouping: Grouping = field(default_factory=Grouping)
    confidence: float | None = 0.95
    """None trusts the estimates, and gives their intervals at the usual level."""

    def measure(self, rows: AuditedRows) -> Measurement:
        if self.confidence is None:
            return replace(self, confidence=0.95).measure(rows).trusting_estimates()
        check_between("confidence", self.confidence, 0.5, 1)
        refuse_stated_copies(self.labels.stated, "An audit sees no features, so it")
        if not rows.counts.any():
            raise InputError("Every sample_weight is zero.")
        asked = as_constraints(self.constraints, PARITY)
        needs_decisions = any(DECISIONS in CRITERIA[constraint.criterion].kinds for constraint in asked)
        predictions = read_predictions(rows, self.labels, needs_decisions)
        target = predictions.target
        constraints = as_constraints(self.constraints, _default_criterion(predictions, rows))
        for constraint in constraints:
            constraint.check(target, self.labels.favorable)
        favorable = None if self.labels.favorable is None else plain(self.labels.favorable)
        if favorable is not None:
            target.favored(favorable)
        check_unknown_limits(constraints)
        grouping = self.grouping.under(self.labels.stated)
        policy = read_policy(constraints, rows.attributes, grouping, rows.counts, rows.clusters, favorable)

        whole = Survey(target, _batches(predictions, policy.groups, rows.chunks))
        kinds = _kinds(whole, predictions, constraints)
        is_scored = predictions.score_column is not None
        cutoffs_unasked = VALUES in kinds and rows.clusters is None

        def summed(survey: Survey) -> list[GroupSums]:
            return accumulate(survey, policy.comparisons, kinds, cutoffs_unasked, ranked=is_scored)

        sums = summed(whole)
        if not sums[0].coverage.with_decision:
            raise InputError("Every decision is missing.")
        sums_by_period = {}
        if rows.by is not None:
            for name, chunks in _by_period(rows.by, rows.counts, rows.chunks).items():
                sums_by_period[name] = summed(Survey(target, _batches(predictions, policy.groups, chunks)))
            if not grouping.calibrated_within:
                _check_probabilities_by_period(policy.groups, rows.by, rows.counts)

        confidence = float(self.confidence)
        measurement = Measurement.of_sums(policy.comparisons, sums, confidence, list(sums_by_period.values()))
        if self.constraints is not None:
            for result in measurement.results:
                result.require(result.constraint)
        periods = {
            name: replace(Measurement.of_sums(policy.comparisons, own, confidence, [sums]), looks=len(sums_by_period))
            for name, own in sums_by_period.items()
        }
        self._check_periods(periods)
        notes = policy.notes + predictions.notes + stated_notes(self.labels.stated)
        return replace(measurement, periods=periods, notes=notes, label=label_name(rows.truth), cut=predictions.cut)

    def _check_periods(self, periods: dict[Label, Measurement]) -> None:
        """What is refused in the whole is refused in a period, but for labels that have not come yet."""
        if undecided := [name for name, period in periods.items() if period.missing_decision and not period.rows]:
            raise InputError(
                f"Every decision is missing in {listing(undecided)}. Leave those rows out, or fill them in."
            )
        for name, period in periods.items():
            for result in period.results:
                if self.constraints is not None and result.sums.selective[-1]:
                    try:
                        result.require(result.constraint)
                    except InputError as error:
                        raise InputError(f"In {name!r}: {error} Or leave that period out.") from error


@dataclass(frozen=True)
class _StreamedBatches:
    predictions: Predictions
    groups: Sequence[Groups]
    chunks: Iterable[Chunk]

    def __iter__(self) -> Iterator[Batch]:
        return (self.predictions.batch(chunk, self.groups) for chunk in self.chunks)


def _batches(predictions: Predictions, groups: Sequence[Groups], chunks: Iterable[Chunk]) -> Iterable[Batch]:
    """Rows in memory are coded once, and those of a spool at every pass."""
    batches = _StreamedBatches(predictions, groups, chunks)
    return list(batches) if isinstance(chunks, list) else batches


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
    for batch in Survey(target, _batches(predictions, (), rows.chunks)).decided():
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
    kinds.add(VALUES)
    if not whole.target.has_decisions and whole.loss_summaries.true_values.rows:
        kinds.add(LOSSES)
    return kinds


def _check_probabilities_by_period(partitions: Sequence[Groups], by: pd.Series, counts: np.ndarray) -> None:
    for groups in partitions:
        if groups.chances is not None:
            period, _ = periods_of(by)
            check_calibrated_in_parts(groups.chances, counts, np.arange(len(by)), period, "the column in by=")


def _by_period(by: pd.Series, counts: np.ndarray, chunks: Iterable[Chunk]) -> dict[Label, Iterable[Chunk]]:
    """`by` and `counts` are those of each profile."""
    if by.isna().any():
        blank = np.maximum(counts, 1) @ by.isna().to_numpy()
        raise InputError(
            f"by (--by) is missing on {blank:,.0f} rows. Give them a period, or remove them from the rows."
        )
    period_of_profile, names = periods_of(by)
    period_of_profile = period_of_profile.astype(np.int16)  # small integers sort in linear time
    in_memory: list[list[Chunk]] = [[] for _ in names]
    spool: Spool[Chunk] = Spool()
    for place, chunk in enumerate(chunks):
        period = chunk.of_profiles(period_of_profile)
        ends = np.cumsum(np.bincount(period, minlength=len(names)))
        for code, rows in enumerate(np.split(np.argsort(period, kind="stable"), ends[:-1])):
            if isinstance(chunks, list):
                in_memory[code].append(chunk.take(rows))
            elif len(rows) or not place:  # every period gets a chunk, even an empty one
                spool.append(chunk.take(rows), code)
    return {name: in_memory[code] or spool.under(code) for code, name in enumerate(names)}


def periods_of(by: pd.Series) -> tuple[np.ndarray, list[Label]]:
    """Each row's period, in order of time or of the user's categories. Other words stay in the order of the rows."""
    limits.check_limit(by.nunique(), limits.PERIODS, "periods", 'Pass months, as dates.dt.to_period("M"), not dates.')
    is_categorical = isinstance(by.dtype, pd.CategoricalDtype)
    is_time = isinstance(by.dtype, pd.PeriodDtype) or by.dtype.kind in "iufmM"
    codes, names = pd.factorize(by, sort=is_categorical or is_time)
    # pandas sorts categories by the alphabet, unless the user has given them an order.
    has_own_order = is_categorical and (by.cat.ordered or not by.cat.categories.is_monotonic_increasing)
    if not is_time and not has_own_order:
        are_in_blocks = int(np.count_nonzero(np.diff(codes))) < len(names) and not is_categorical
        order = places_in_time([str(name) for name in names], are_in_blocks)
        if order is not None:
            codes, names = np.append(np.argsort(order), -1)[codes], names[order]
    if isinstance(names, pd.DatetimeIndex):
        names = names.astype(str)
    return codes, [plain(name) for name in names]
