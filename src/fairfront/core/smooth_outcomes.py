"""The outcomes that steer a fit, as smooth columns of the scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fairfront.core.cells import Cells
from fairfront.core.decision import Decision
from fairfront.core.outcomes import STEERING_CUTOFFS, OutcomeKind, Scores, Smooth, SmoothingScale
from fairfront.core.target import Target

_QUANTILES = np.linspace(0.04, 0.96, STEERING_CUTOFFS)
_SAMPLED_ROWS = 20_000
"""They place a quantile to a third of a percent."""
_WIDEST_SPREAD = 2.0
"""Of log-odds and logarithms. Those of good models have about this standard deviation."""
_SOFT_WIDTH = 0.15
"""Of a cut-off in a loss, in standard deviations of the score: about half the distance between two."""
_HARD_WIDTH = 1e-6
"""So narrow that a smooth cut-off gives the real outcome."""


@dataclass(frozen=True)
class Outcomes:
    """The columns that some cells measure. Scores have the shape (rows, outputs), or (models, rows, outputs)."""

    kinds: tuple[OutcomeKind, ...]
    target: Target
    decision: Decision
    scale: SmoothingScale

    @classmethod
    def at(cls, cells: Cells, target: Target, decision: Decision, scores: np.ndarray) -> "Outcomes":
        """With the cut-offs and spreads of these scores."""
        if cells.only_decisions:
            return cls(cells.kinds, target, decision, SmoothingScale(np.zeros(0)))
        sample = scores[:: len(scores) // _SAMPLED_ROWS + 1].astype(float)
        scale = SmoothingScale(
            cutoffs=np.quantile(sample, _QUANTILES),
            score_spread=max(float(sample.std()), 1e-9),
            value_spread=max(float(target.expected(sample).std()), 1e-9),
            loss_unit=cells.loss_unit,
        )
        return cls(cells.kinds, target, decision, scale)

    @classmethod
    def before_training(cls, cells: Cells, target: Target, decision: Decision, y: np.ndarray) -> "Outcomes":
        """With cut-offs where a trained model's scores will lie, so that the loss stays the same throughout."""
        if cells.only_decisions:
            return cls.at(cells, target, decision, np.zeros(0))
        centre = target.constant(y, cells.weights)
        slope = target.curvature(target.expected(centre[None])).item()
        spread = y.std() if slope == 1 else min(y.std() / slope, _WIDEST_SPREAD)
        return cls.at(cells, target, decision, centre + spread * np.linspace(-1.4, 1.4, 101)[:, None])

    def with_cutoffs_moved(self, shift: np.ndarray) -> "Outcomes":
        return replace(self, scale=self.scale._replace(cutoffs=self.scale.cutoffs + shift))

    def soft(self, scores: np.ndarray, y: np.ndarray) -> Smooth:
        """For a loss, where probabilities stand for decisions."""

        def decisions() -> Smooth:
            expected = self.target.expected(scores)
            return Smooth(expected, self.target.curvature(expected))

        return self._columns(scores, y, decisions, _SOFT_WIDTH)

    def smooth(self, scores: np.ndarray, y: np.ndarray, temperature: float) -> Smooth:
        """For the walk: nearly the real outcomes."""

        def decisions() -> Smooth:
            decided = self.decision.smooth(scores, temperature)
            return Smooth(decided, self.decision.slopes(decided, temperature))

        return self._columns(scores, y, decisions, temperature)

    def hard(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The real outcomes."""

        def decisions() -> Smooth:
            decided = self.decision.outcomes(scores).astype(scores.dtype)
            return Smooth(decided, decided[..., None])

        return self._columns(scores, y, decisions, _HARD_WIDTH).values

    def _columns(self, scores: np.ndarray, y: np.ndarray, decisions: Callable[[], Smooth], width: float) -> Smooth:
        source = Scores(self.target, self.scale, scores, y, decisions, width)
        parts = [kind.smooth(source) for kind in self.kinds]
        if len(parts) == 1 and parts[0].values.dtype == parts[0].slopes.dtype == scores.dtype:
            return parts[0]
        values = np.concatenate([part.values for part in parts], axis=-1, dtype=scores.dtype)
        return Smooth(values, np.concatenate([part.slopes for part in parts], axis=-2, dtype=scores.dtype))
