"""The per-row outcomes that rates are means of: as smooth columns that steer, and as measured sums.

Beside decisions, a criterion may compare the side of each cut-off that a score is on, standardised scores,
or losses.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from fairfront.core.cells import STEERING_CUTOFFS, Cells
from fairfront.core.constraints import CUTOFFS, DECISIONS, LOSSES, VALUES
from fairfront.core.decision import Decision
from fairfront.core.groups import Groups
from fairfront.core.moments import Mass, Moments
from fairfront.core.target import Binary, Number, Target

PERCENTILES = np.arange(1, 100) / 100
_STEERING_QUANTILES = np.linspace(0.04, 0.96, STEERING_CUTOFFS)
_WIDEST_SPREAD = 2.0
"""Of log-odds and logarithms. Those of good models have about this standard deviation."""
_SOFT_WIDTH = 0.15
"""Of a cut-off in a loss, in standard deviations of the score: about half the distance between two."""


@dataclass(frozen=True)
class Outcomes:
    """The columns that some cells measure. Scores are rows by outputs, or models by those."""

    kinds: tuple[str, ...]
    target: Target
    decision: Decision
    cutoffs: np.ndarray
    score_spread: float
    value_spread: float
    loss_unit: float

    @classmethod
    def at(cls, cells: Cells, target: Target, decision: Decision, scores: np.ndarray) -> "Outcomes":
        """With the cut-offs and spreads of these scores."""
        if cells.kinds == (DECISIONS,):
            return cls(cells.kinds, target, decision, np.zeros(0), 1.0, 1.0, 1.0)
        sample = scores[:: len(scores) // 20_000 + 1].astype(float)
        score_spread, value_spread = (max(float(part.std()), 1e-9) for part in (sample, target.expected(sample)))
        cutoffs = np.quantile(sample, _STEERING_QUANTILES)
        return cls(cells.kinds, target, decision, cutoffs, score_spread, value_spread, cells.loss_unit)

    @classmethod
    def before_training(cls, cells: Cells, target: Target, decision: Decision, y: np.ndarray) -> "Outcomes":
        """With cut-offs where a trained model's scores will lie, so that the loss stays the same throughout."""
        if cells.kinds == (DECISIONS,):
            return cls.at(cells, target, decision, np.zeros(0))
        centre = target.constant(y, cells.weights)
        slope = target.curvature(target.expected(centre[None])).item()
        spread = y.std() if slope == 1 else min(y.std() / slope, _WIDEST_SPREAD)
        return cls.at(cells, target, decision, centre + spread * np.linspace(-1.4, 1.4, 101)[:, None])

    def soft(self, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For a loss, where probabilities stand for decisions. Also their slopes, as rows by columns by outputs."""
        expected = self.target.expected(scores)
        return self._columns(scores, y, (expected, self.target.curvature(expected)), _SOFT_WIDTH)

    def smooth(self, scores: np.ndarray, y: np.ndarray, temperature: float) -> tuple[np.ndarray, np.ndarray]:
        """For the walk: nearly the real outcomes."""
        decided = self.decision.smooth(scores, temperature)
        return self._columns(scores, y, (decided, self.decision.slopes(decided, temperature)), temperature)

    def hard(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        decided = self.decision.outcomes(scores).astype(scores.dtype)
        return self._columns(scores, y, (decided, decided[..., None]), 1e-6)[0]

    def _columns(
        self, scores: np.ndarray, y: np.ndarray, decided: tuple[np.ndarray, np.ndarray], width: float
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.kinds == (DECISIONS,):
            return decided
        parts = {DECISIONS: (decided[0], decided[1][..., 0])}
        if CUTOFFS in self.kinds:
            above = np.tanh((scores - self.cutoffs.astype(scores.dtype)) / (2 * width * self.score_spread)) / 2 + 0.5
            parts[CUTOFFS] = above, above * (1 - above) / (width * self.score_spread)
        if VALUES in self.kinds or LOSSES in self.kinds:
            expected = self.target.expected(scores)
            slope, error = self.target.curvature(expected)[..., 0], np.nan_to_num(expected - y[:, None])
            parts[VALUES] = expected / self.value_spread, slope / self.value_spread
            parts[LOSSES] = error**2 / self.loss_unit, 2 * error * slope / self.loss_unit
        outcomes, slopes = (
            np.concatenate(side, axis=-1, dtype=scores.dtype) for side in zip(*map(parts.__getitem__, self.kinds))
        )
        return outcomes, slopes[..., None]


@dataclass(frozen=True)
class Measured:
    """The moments of one kind of outcome. Numbers are summed as `(number - centre) / unit`, which keeps precision."""

    moments: Moments
    centre: float = 0.0
    unit: float = 1.0
    cutoffs: np.ndarray | None = None

    @property
    def mean(self) -> float:
        """Over all labelled rows."""
        return self.centre + self.unit * float(self.moments.confusion[0, 1])


def measure_outcomes(
    groups: Groups,
    target: Target,
    y: np.ndarray,
    mass: Mass,
    decided: np.ndarray | None,
    values: np.ndarray | None,
    kinds: Collection[str],
    cutoffs: np.ndarray | None = None,
) -> dict[str, Measured]:
    """`decided` are hard outcomes. `values` are predicted numbers, or scores of the positive label.

    `cutoffs` are by default the values' own percentiles. A loss is the squared error, or the log loss.
    """
    measured = {} if decided is None else {DECISIONS: Measured(Moments.of(groups, target, y, decided, mass))}
    if values is None or not kinds:
        return measured
    is_number = isinstance(target, Number)
    known = np.where(y < 0, np.nan, y == target.positive_code) if isinstance(target, Binary) else y

    def standardised(numbers: np.ndarray, centre: float, unit: float) -> Measured:
        moments = Moments.of(groups, Number(), known, ((numbers - centre) / unit)[:, None], mass)
        return Measured(replace(moments, unbounded=True), centre, unit)

    if CUTOFFS in kinds:
        cutoffs = percentiles(values, mass.weight) if cutoffs is None else cutoffs
        measured[CUTOFFS] = Measured(
            Moments.of_levels(groups, np.searchsorted(cutoffs, values), len(cutoffs), mass), cutoffs=cutoffs
        )
    if VALUES in kinds:
        measured[VALUES] = standardised(values, *mean_and_spread(values, mass.weight))
    if LOSSES in kinds and (labelled := ~np.isnan(known)).any():
        losses = (values - known) ** 2 if is_number else -np.log(np.abs(1 - known - values).clip(min=1e-15))
        measured[LOSSES] = standardised(
            np.nan_to_num(losses), 0.0, mean_and_spread(known[labelled], mass.weight[labelled])[1] ** 2
        )
    return measured


def percentiles(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if np.ptp(weights):
        return np.quantile(values, PERCENTILES, weights=weights, method="inverted_cdf")
    return np.quantile(np.sort(values), PERCENTILES)


def mean_and_spread(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    mean = float(np.average(values, weights=weights))
    return mean, max(float(np.sqrt(np.average((values - mean) ** 2, weights=weights))), 1e-9 * abs(mean), 1e-100)
