"""The kinds of outcome that a rate can be a mean of: decisions, the sides of cut-offs, values, losses and others.

A kind owns its real values and their sums, its smooth values for steering, its unit and its wording. To add one,
subclass `OutcomeKind`, bind its one instance to its `name` in capitals, and list that in `KINDS`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from fairfront.core.cutoffs import choose_cutoffs, levels_of, rounded_up
from fairfront.core.groups import Partition
from fairfront.core.intervals import Rates, Span, StudentRates
from fairfront.core.links import Link
from fairfront.core.moments import Moments
from fairfront.core.pools import LOSS, VALUE
from fairfront.core.rates import FN, FP, LABELLED, RATES, TP, RateTerms
from fairfront.core.score_bins import SCORE_BINS, ScoredLines, bin_edges, binned_moments
from fairfront.core.summing import GroupedRows, Scaled
from fairfront.core.survey import Batch, Summaries, Summary, Survey
from fairfront.core.target import Number, Target

STEERING_CUTOFFS = 13
"""Smooth ones, so near each other that no gap of note fits between two."""
_LABELLED, _UNLABELLED = 0, 4
"""The first of the two terms that a number takes, in a row with a label and in one without."""


@dataclass(frozen=True, eq=False)
class Scale:
    """What a survey fixes for one kind. Numbers are summed as `(number - centre) / unit`, which keeps their digits."""

    centre: float = 0.0
    unit: float = 1.0
    span: Span | None = None
    """Of the numbers as they are summed."""
    cutoffs: np.ndarray | None = None
    """Shape (strata, cut-offs)."""
    label_variance: float = 1.0
    """For losses, that of a constant model."""
    bin_edges: np.ndarray | None = None
    """For calibration, shape (columns, bins - 1)."""

    def with_rounded_span(self) -> "Scale":
        """A span is saved, and may end at one person's number, so its ends are rounded outwards."""
        if self.span is None:
            return self
        low, high = (float(f"{end:.9g}") for end in self.span)  # so that the order of a sum cannot move an end
        return replace(self, span=Span(-rounded_up(-low), rounded_up(high)))


@dataclass(frozen=True, eq=False)
class Measured:
    """The sums of one kind of outcome."""

    moments: Moments
    scale: Scale = Scale()

    @property
    def mean(self) -> float:
        """Of a number, over all labelled rows."""
        return self.scale.centre + self.scale.unit * float(self.moments.confusion[0, 1])


class Smooth(NamedTuple):
    """Outcomes that have a gradient."""

    values: np.ndarray
    """Shape (..., rows, columns)."""
    slopes: np.ndarray
    """Shape (..., rows, columns, outputs): their derivatives in the scores."""


class SmoothingScale(NamedTuple):
    """What smooth outcomes are measured against."""

    cutoffs: np.ndarray
    score_spread: float = 1.0
    value_spread: float = 1.0
    loss_unit: float = 1.0


class Scores(NamedTuple):
    """What smooth outcomes are made from."""

    target: Target
    scale: SmoothingScale
    scores: np.ndarray
    y: np.ndarray
    decisions: Callable[[], Smooth]
    width: float
    """Of a smooth cut-off, in standard deviations of the scores."""


class OutcomeKind(ABC):
    name: ClassVar[str]
    """As it is saved."""
    needs: ClassVar[str] = "scores (y_score=)"
    """What an audit must be given to measure it."""
    is_share: ClassVar[bool] = True
    """Its rates lie from 0 to 1. Otherwise they are means."""
    has_ratio: ClassVar[bool] = True
    gap_unit_words: ClassVar[str] = ""
    """What follows a gap in a sentence."""
    gap_unit_name: ClassVar[str] = "difference in shares"
    """The same in a table."""
    gap_in_label_units: ClassVar[bool] = False
    """Its gaps may have any size, so they are written with significant digits."""
    fixed_lines: ClassVar[bool] = True
    """Each line of its rates means the same on any rows."""

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name.upper()

    def applies_to(self, target: Target) -> bool:
        return target.has_values

    def terms(self, target: Target) -> np.ndarray:
        """As `Target.terms`, for one outcome or each."""
        first = np.append(np.full(len(target.terms) - 1, _LABELLED), _UNLABELLED)
        return first[:, None, None] + np.arange(2)

    # Measuring.

    def fix(self, survey: Survey, part: int, partition: Partition) -> Scale:
        """What must be known before any row of the partition at this position is summed."""
        return Scale()

    @abstractmethod
    def sums(self, target: Target, batch: Batch, rows: GroupedRows, scale: Scale) -> Moments:
        """Of a batch whose rows all have a decision."""

    def as_compared(self, rates: Rates, measured: Measured) -> Rates:
        """The summed rates in the unit of a gap."""
        return rates

    def as_shown(self, rates: Rates, measured: Measured) -> Rates:
        """The summed rates in the user's own unit, which is also that of a ratio."""
        return self.as_compared(rates, measured)

    def gap_unit(self, scale: Scale) -> float:
        """The gap that is as large as one of 1 in a share."""
        return 1.0

    def reach_of_outliers(self, share_of_group: np.ndarray, share_of_all: np.ndarray) -> np.ndarray | float:
        """How far undecided rows with these shares of the weight could move a summed rate, from outside its span."""
        return 0.0

    # Steering.

    def steering_columns(self, target: Target) -> int:
        return 1

    def steered(self, rate: RateTerms) -> RateTerms:
        """The rate of smooth outcomes that stands for this one in a fit."""
        return rate

    def smooth(self, of: Scores) -> Smooth:
        """Only a kind that a criterion names needs this, and the two sentences below."""
        raise NotImplementedError

    def row_variance(self, pooled: np.ndarray) -> np.ndarray:
        """Roughly, the variance of one row's smooth outcome, from its mean."""
        return np.abs(pooled * (1 - pooled))

    # Wording.

    def columns(self, target: Target) -> dict[str, RateTerms]:
        """The rates that a table of groups shows, by the names of their columns."""
        return {}

    def quantity(self, rate: RateTerms, target: Target, outcome: int, cutoff: str) -> str:
        """What one line of rates measures, in a sentence. `cutoff` is that of the outcome, if it has one."""
        raise NotImplementedError

    def definition(self, rates: list[RateTerms], target: Target) -> str:
        """A sentence on what a criterion with these rates compares."""
        raise NotImplementedError


class Decisions(OutcomeKind):
    """Whether a row is given the positive label, or each class."""

    name = "decisions"
    needs = "decisions: y_pred=, or y_score= and threshold="

    def applies_to(self, target: Target) -> bool:
        return target.has_decisions

    def terms(self, target: Target) -> np.ndarray:
        return target.terms

    def sums(self, target: Target, batch: Batch, rows: GroupedRows, scale: Scale) -> Moments:
        assert batch.decisions is not None
        return rows.decisions(decision_terms(target, batch.y, batch.decisions))

    def steering_columns(self, target: Target) -> int:
        return target.outputs

    def smooth(self, of: Scores) -> Smooth:
        return of.decisions()

    def columns(self, target: Target) -> dict[str, RateTerms]:
        return {name: RATES[name] for name in ("selection_rate", "tpr", "fpr", "precision", "accuracy")}

    def quantity(self, rate: RateTerms, target: Target, outcome: int, cutoff: str) -> str:
        return rate.words if target.outputs == 1 else f"{rate.words} of {target.classes[outcome]!r}"

    def definition(self, rates: list[RateTerms], target: Target) -> str:
        compared = f"Compares the groups' {' and '.join(rate.words for rate in rates)}"
        return f"{compared}, and takes the worse." if len(rates) > 1 else f"{compared}."


def decision_terms(target: Target, y: np.ndarray, decisions: np.ndarray) -> np.ndarray:
    """Shape (outcomes, rows): the one term of `core.rates` that each row is in."""
    classes = len(target.classes)
    is_decided = target.observed(np.arange(classes)).astype(np.intp)
    by_label_and_decision = target.terms[:, np.arange(target.outputs), is_decided]
    lookup = by_label_and_decision.reshape(-1, target.outputs).T.astype(np.int8)
    return lookup.take(target.label_codes(y).astype(np.int16) * classes + decisions, axis=1)


class Cutoffs(OutcomeKind):
    """Whether a row's value is above each of many cut-offs."""

    name = "cutoffs"
    has_ratio = False
    fixed_lines = False

    def terms(self, target: Target) -> np.ndarray:
        return np.tile(np.arange(2), (len(target.terms), 1, 1))

    def fix(self, survey: Survey, part: int, partition: Partition) -> Scale:
        return Scale(cutoffs=choose_cutoffs(survey.sample(part), partition))

    def sums(self, target: Target, batch: Batch, rows: GroupedRows, scale: Scale) -> Moments:
        assert scale.cutoffs is not None
        level = levels_of(batch.known_values, rows.groups.strata(), scale.cutoffs)
        return rows.sides(level, scale.cutoffs.shape[1])

    def steering_columns(self, target: Target) -> int:
        return STEERING_CUTOFFS

    def smooth(self, of: Scores) -> Smooth:
        width = of.width * of.scale.score_spread
        above = np.tanh((of.scores - of.scale.cutoffs.astype(of.scores.dtype)) / (2 * width)) / 2 + 0.5
        return Smooth(above, (above * (1 - above) / width)[..., None])

    def quantity(self, rate: RateTerms, target: Target, outcome: int, cutoff: str) -> str:
        return f"share of {_values_in_words(target)} above {cutoff}"

    def definition(self, rates: list[RateTerms], target: Target) -> str:
        return (
            f"Compares the groups' shares of {_values_in_words(target)} above each cut-off, and takes the worst. At "
            "most 1% of any group lies between two cut-offs."
        )


class _Numbers(OutcomeKind):
    """An outcome that is a number, whose rate is a mean."""

    is_share = False
    factor: ClassVar[str]
    """The number's name among an engine's sums."""

    @abstractmethod
    def numbers(self, target: Target, batch: Batch) -> np.ndarray:
        """Each row's real outcome."""

    def scale_of(self, summaries: Summaries, elsewhere: Summaries) -> Scale:
        """For an audit's kinds: the scale for rows with these summaries, whose span also holds some other rows."""
        raise NotImplementedError

    def sums(self, target: Target, batch: Batch, rows: GroupedRows, scale: Scale) -> Moments:
        assert scale.span is not None
        first_term = np.where(target.is_labelled(batch.y), np.int8(_LABELLED), np.int8(_UNLABELLED))
        scaled = Scaled(self.factor, self.numbers(target, batch), scale.centre, scale.unit)
        return rows.numbers(first_term, scaled, scale.span)


class Values(_Numbers):
    """A row's predicted number or its score, in standard deviations of all rows'."""

    name = "values"
    factor = VALUE
    gap_unit_words = " standard deviations"
    gap_unit_name = "standard deviations"

    def numbers(self, target: Target, batch: Batch) -> np.ndarray:
        return batch.known_values

    def fix(self, survey: Survey, part: int, partition: Partition) -> Scale:
        return self.scale_of(survey.summaries, survey.elsewhere)

    def scale_of(self, summaries: Summaries, elsewhere: Summaries) -> Scale:
        values = summaries.values
        low, high = values.likely_span(elsewhere.values)
        # The span reaches a standard deviation each way, even if all the values are the same.
        span = Span(min((low - values.mean) / values.spread, -1.0), max((high - values.mean) / values.spread, 1.0))
        return Scale(values.mean, values.spread, span)

    def as_compared(self, rates: Rates, measured: Measured) -> Rates:
        return replace(rates, in_own_deviations=rates.span is not None)

    def as_shown(self, rates: Rates, measured: Measured) -> Rates:
        if rates.may_rise is not None:  # in its own unit, a missing prediction could move a mean by any amount
            rates = replace(rates, may_rise=np.where(rates.may_rise > 0, np.inf, 0.0))
        return rates.in_units(measured.scale.centre, measured.scale.unit)

    def reach_of_outliers(self, share_of_group: np.ndarray, share_of_all: np.ndarray) -> np.ndarray | float:
        """Outliers raise the standard deviation too, which limits their effect on a gap that is measured in it."""
        return share_of_group / np.sqrt(np.maximum(share_of_all * (1 - share_of_all), 1e-300))

    def smooth(self, of: Scores) -> Smooth:
        expected = of.target.expected(of.scores)
        return Smooth(expected / of.scale.value_spread, of.target.curvature(expected) / of.scale.value_spread)

    def row_variance(self, pooled: np.ndarray) -> np.ndarray:
        return np.ones_like(pooled)

    def columns(self, target: Target) -> dict[str, RateTerms]:
        if target.has_decisions:
            return {"mean_score": RATES["selection_rate"]._replace(words="mean score")}
        return {"mean": RATES["selection_rate"]._replace(words="mean prediction")}

    def quantity(self, rate: RateTerms, target: Target, outcome: int, cutoff: str) -> str:
        return "mean"

    def definition(self, rates: list[RateTerms], target: Target) -> str:
        values = _values_in_words(target)
        return f"Compares the groups' mean {values}, in standard deviations of all {values}."


class RowLosses(_Numbers):
    """A row's squared error, or its log loss."""

    name = "losses"
    factor = LOSS
    gap_unit_name = "the label's unit, squared"
    gap_in_label_units = True

    def numbers(self, target: Target, batch: Batch) -> np.ndarray:
        return np.nan_to_num(target.value_losses(batch.known_values, target.true_values(batch.y)))

    def fix(self, survey: Survey, part: int, partition: Partition) -> Scale:
        return self.scale_of(survey.loss_summaries, survey.elsewhere)

    def scale_of(self, summaries: Summaries, elsewhere: Summaries) -> Scale:
        label_variance = summaries.true_values.spread**2 if summaries.true_values.squares else 1.0
        unit = summaries.losses.mean or 1.0
        highest = summaries.losses.likely_span(elsewhere.losses).high / unit
        return Scale(0.0, unit, Span(0.0, highest or label_variance), label_variance=label_variance)

    def as_compared(self, rates: Rates, measured: Measured) -> Rates:
        if isinstance(rates, StudentRates):
            rates = rates.as_losses()
        return rates.in_units(0.0, measured.scale.unit)

    def gap_unit(self, scale: Scale) -> float:
        return scale.label_variance

    def reach_of_outliers(self, share_of_group: np.ndarray, share_of_all: np.ndarray) -> np.ndarray | float:
        return np.where(share_of_group > 0, np.inf, 0.0)

    def smooth(self, of: Scores) -> Smooth:
        expected = of.target.expected(of.scores)
        error = np.nan_to_num(expected - of.y[:, None])
        slopes = 2 * error * of.target.curvature(expected)[..., 0]
        return Smooth(error**2 / of.scale.loss_unit, slopes[..., None] / of.scale.loss_unit)

    def row_variance(self, pooled: np.ndarray) -> np.ndarray:
        return 2 * pooled**2  # that of a squared normal error

    def columns(self, target: Target) -> dict[str, RateTerms]:
        if target.has_decisions:
            return {}
        return {"squared_error": RATES["error_rate"]._replace(words="mean squared error")}

    def quantity(self, rate: RateTerms, target: Target, outcome: int, cutoff: str) -> str:
        return "mean squared error"

    def definition(self, rates: list[RateTerms], target: Target) -> str:
        return "Compares the groups' mean squared errors."


def _exposures(batch: Batch, target: Number) -> np.ndarray:
    """What a constant model's prediction is multiplied by."""
    return np.ones(()) if batch.offset is None or target.link is not Link.LOG else np.exp(batch.offset)


def _best_constant(survey: Survey, target: Number) -> float:
    """The prediction for one unit of exposure that has the least deviance."""
    of_labels = of_exposures = 0.0
    for batch in survey.decided():
        if batch.offset is None:
            return survey.loss_summaries.true_values.mean
        exposures = _exposures(batch, target)
        weights = batch.weights.weight * ~np.isnan(batch.y) * exposures ** (1 - (target.power or 0))
        of_labels += float(weights @ np.nan_to_num(batch.y))
        of_exposures += float((weights * exposures).sum())
    return of_labels / (of_exposures or 1.0)


class Deviances(RowLosses):
    """A row's deviance, by which a front judges a model that was fitted to one. No criterion compares it."""

    name = "deviances"

    def applies_to(self, target: Target) -> bool:
        return target.has_deviance

    def numbers(self, target: Target, batch: Batch) -> np.ndarray:
        assert isinstance(target, Number)
        return np.nan_to_num(target.deviances(batch.known_values, batch.y))

    def fix(self, survey: Survey, part: int, partition: Partition) -> Scale:
        target = survey.target
        assert isinstance(target, Number)
        constant = _best_constant(survey, target)
        of_model = of_constant = Summary()
        for batch in survey.decided():
            of_model += Summary.of(target.deviances(batch.known_values, batch.y), batch.weights)
            of_constant += Summary.of(target.deviances(constant * _exposures(batch, target), batch.y), batch.weights)
        unit = of_model.mean or 1.0
        return Scale(0.0, unit, Span(0.0, max(of_model.high / unit, 1.0)), label_variance=of_constant.mean or 1.0)

    def columns(self, target: Target) -> dict[str, RateTerms]:
        return {}


class ErrorCosts(_Numbers):
    """What a row's error costs, where that is the row's own. A front is judged by it, and no criterion compares it."""

    name = "error_costs"
    factor = LOSS

    def applies_to(self, target: Target) -> bool:
        return target.pos_label is not None

    def numbers(self, target: Target, batch: Batch) -> np.ndarray:
        assert batch.error_costs is not None
        return batch.error_costs * (batch.decisions != batch.y)

    def fix(self, survey: Survey, part: int, partition: Partition) -> Scale:
        by_label, weight, highest = np.zeros(2), 0.0, 0.0
        for batch in survey.decided():
            own = batch.where(survey.target.is_labelled(batch.y))
            assert own.error_costs is not None
            by_label += np.bincount(own.y, own.weights.weight * own.error_costs, 2)
            weight += own.weights.weight.sum()
            highest = own.error_costs.max(initial=highest)
        if not by_label.any():
            return Scale(span=Span(), label_variance=0.0)
        unit = float(by_label.sum() / weight)
        return Scale(0.0, unit, Span(0.0, highest / unit), label_variance=float(by_label.min() / weight))

    def as_compared(self, rates: Rates, measured: Measured) -> Rates:
        return rates.in_units(0.0, measured.scale.unit)

    def columns(self, target: Target) -> dict[str, RateTerms]:
        return {"cost": RATES["error_rate"]._replace(words="mean cost of errors")}


class Calibration(OutcomeKind):
    """A row's label beside its score, in the tenth of its group's scores that it lies in."""

    name = "calibration"
    needs = "probabilities as y_score=, and groups that are not estimated"
    has_ratio = False

    def applies_to(self, target: Target) -> bool:
        return target.pos_label is not None

    def terms(self, target: Target) -> np.ndarray:
        return target.terms

    def fix(self, survey: Survey, part: int, partition: Partition) -> Scale:
        each = [(batch, batch.groups[part].entries().spelt_out()) for batch in survey.decided()]
        lines = [
            (own.column, own.of_rows(batch.known_values), own.of_rows(batch.weights.weight)) for batch, own in each
        ]
        column, score, weight = map(np.concatenate, zip(*lines))
        return Scale(bin_edges=bin_edges(column, score, weight, partition.columns + 1))

    def sums(self, target: Target, batch: Batch, rows: GroupedRows, scale: Scale) -> Moments:
        assert scale.bin_edges is not None
        entries = rows.entries.spelt_out()
        assert entries.row is not None
        label = np.nan_to_num(target.true_values(batch.y), nan=2).astype(np.int8)
        score, weighted = entries.of_rows(batch.known_values), entries.of_rows(batch.weighted_values)
        lines = ScoredLines(entries.column, score, entries.of_rows(label), batch.weights.take(entries.row), weighted)
        return binned_moments(lines, scale.bin_edges, rows.partition)

    def as_shown(self, rates: Rates, measured: Measured) -> Rates:
        """One line for each bin."""
        sums = measured.moments.sums
        with np.errstate(invalid="ignore"):
            return replace(rates, counted_from=(sums @ (FP + TP)) / (sums @ LABELLED))

    def as_compared(self, rates: Rates, measured: Measured) -> Rates:
        """Each bin has a line for labels that exceed its scores, and one for the reverse."""
        has_rows = measured.moments.rows.any(axis=-1)
        # Ties leave some bins without rows. Each repeats one that has some, and so changes no figure.
        filled = np.where(has_rows, np.arange(SCORE_BINS)[:, None], has_rows.argmax(axis=0))
        rates = self.as_shown(rates, measured).of_lines(filled)
        return rates.followed_by([rates.complement()])

    def steered(self, rate: RateTerms) -> RateTerms:
        return RateTerms("mean score less mean label", FP - FN, LABELLED)

    def smooth(self, of: Scores) -> Smooth:
        expected = of.target.expected(of.scores)
        return Smooth(expected, of.target.curvature(expected))

    def row_variance(self, pooled: np.ndarray) -> np.ndarray:
        return np.full_like(pooled, 0.25)  # the most that a label can have

    def quantity(self, rate: RateTerms, target: Target, outcome: int, cutoff: str) -> str:
        return rate.words

    def definition(self, rates: list[RateTerms], target: Target) -> str:
        return (
            "The largest distance between the mean score and the share of positive labels, in any tenth of a group's "
            "own scores."
        )


def _values_in_words(target: Target) -> str:
    return "scores" if target.has_decisions else "predictions"


DECISIONS, CUTOFFS, VALUES, LOSSES, DEVIANCES = Decisions(), Cutoffs(), Values(), RowLosses(), Deviances()
ERROR_COSTS, CALIBRATION = ErrorCosts(), Calibration()
KINDS: dict[str, OutcomeKind] = {
    kind.name: kind for kind in (DECISIONS, CUTOFFS, VALUES, LOSSES, DEVIANCES, ERROR_COSTS, CALIBRATION)
}
