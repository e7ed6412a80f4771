"""Keeping a model's level: the total of its predictions, or its mean probability, on the training rows."""

from collections.abc import Callable

import numpy as np

from fairfront.core.cells import Cells
from fairfront.core.costs import Costs
from fairfront.core.links import Link
from fairfront.core.outcomes import CALIBRATION, DECISIONS
from fairfront.core.target import Number
from fairfront.data.rows import CodedRows
from fairfront.methods.repair import Repair
from fairfront.models.base import Boostable
from fairfront.models.corrections import Directions, ParameterDirections, TreeDirections

_MOST_ROWS = 100_000
"""They give a total's change to about a tenth of a percent."""
_MOST_STEPS = 40
"""Of Newton's method, which takes three or four unless most probabilities are near 0 or 1."""
_LONGEST_STEP = 2.0
"""In the scores. Where the link is flat, a whole step would fly off."""
_CLOSE = 1e-7
"""A level that is off by this share is as near as float32 scores allow."""
_LEAST_SLOPE = 1e-3
"""A model whose intercept's direction moves its scores by less has no intercept to speak of."""
NO_INTERCEPT = (
    "The model has no intercept, so the points cannot keep its mean prediction. Refit it with one if they must."
)


def intercept_is_free(costs: Costs, cells: Cells) -> bool:
    """Whether no decision at a fixed threshold rests on the intercept, so that it can be spent on the level."""
    if CALIBRATION in cells.kinds:  # the level is then the labels' own
        return False
    return costs.volume is not None or (costs.is_loss and DECISIONS not in cells.kinds)


def at_own_level(repair: Repair, directions: Directions, steps: list[np.ndarray]) -> list[np.ndarray] | None:
    """Return the steps, each with the intercept that keeps the level, or None if there is none. Effects must add up."""
    rows = repair.training.without_copies().sample(_MOST_ROWS, repair.seed)
    target = repair.predictor.target
    shares = rows.weights / rows.weights.sum()
    scores_after, of_intercept = _scoring(repair, directions, rows)
    if abs(shares @ of_intercept) < _LEAST_SLOPE:
        return None
    level = shares @ target.expected(scores_after(np.zeros_like(steps[0])))[:, 0]

    is_linear = isinstance(target, Number) and target.link is Link.IDENTITY
    longest = np.inf if is_linear else _LONGEST_STEP / abs(shares @ of_intercept)

    def levelled(step: np.ndarray) -> np.ndarray:
        step = step.copy()
        reach = longest
        earlier = 0.0
        for _ in range(_MOST_STEPS):
            expected = target.expected(scores_after(step))
            excess = shares @ expected[:, 0] - level
            slope = shares @ (target.curvature(expected)[:, 0, 0] * of_intercept)
            if abs(excess) <= _CLOSE * (shares @ np.abs(expected[:, 0])) or not slope:
                break
            move = np.clip(-excess / slope, -reach, reach)
            if move * earlier < 0:  # the last step went too far, so the level lies within it
                reach = abs(earlier) / 2
                move = np.clip(move, -reach, reach)
            step[-1] += move
            earlier = move
        return step

    return [levelled(step) for step in steps]


def _scoring(
    repair: Repair, directions: Directions, rows: CodedRows
) -> tuple[Callable[[np.ndarray], np.ndarray], np.ndarray]:
    """Return the rows' scores as a function of the step, and the effect of the intercept's direction on them."""
    model = repair.model
    if isinstance(model, Boostable):
        assert isinstance(directions, TreeDirections)
        own = repair.predictor.scores(rows.X)
        effects = directions.effects(model, repair.features(rows))
        return lambda step: rows.with_offset(model.corrected(own, effects @ step)), effects[:, -1]
    assert isinstance(directions, ParameterDirections)
    derivatives = repair.derivatives(rows)
    effects = derivatives.jvp(directions.vectors)[..., 0].T
    return lambda step: derivatives.scores + effects @ step, effects[:, -1]
