"""The last step of a steered run: a small move of the parameters that puts the validation gap at its tolerance.

The noise of the last batches leaves a large network a few points to either side, and by then the learning rate is too
low for a price to act. The move is along one line, so the validation rows fit one number, and keep their meaning.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from fairfront import distributed
from fairfront.errors import InputError
from fairfront.methods.own_loop.aim import as_tensor
from fairfront.methods.own_loop.tolerances import ToleranceAim

DIRECTION_ROWS = 1_024
"""On a fine-tuned transformer, the direction of so many rows stays on the front."""
DEAD_BAND = 0.003
"""Validation rows cannot tell so small a miss from none."""
ACCURACY_NOISE = 0.005
"""A model is made less fair only to win accuracy, so a move that loses more than chance explains is given up."""
MOST_LEAD_LOST = 0.1
"""Of its lead over always deciding the commonest class. A long move closes any gap, by deciding all rows alike."""
MOST_TRIALS = 6
"""Each scores all the validation rows. Two or three usually do."""
FIRST_STRIDE = 1.0
"""The first trial moves the gap in mean log-odds by this many times the miss, which seldom overshoots far."""
MOST_GROWTH = 4.0
"""Until a trial has passed the tolerance, the next goes at most this many times as far."""


def land(
    aim: ToleranceAim,
    parameters: Sequence[torch.Tensor],
    training_scores: Callable[[np.ndarray], torch.Tensor],
    validation_scores: Callable[[], np.ndarray],
    batch_size: int,
) -> float:
    """Move the parameters in place, and return the largest excess that the validation rows then show."""
    scores = validation_scores()
    excesses = aim.validation_excesses(scores)
    miss = float(excesses.max())
    # Past a tolerance, the limits that are broken push. Within all of them, those that had a price are eased.
    pushing = excesses.clip(min=0) if miss > 0 else aim.state["multipliers"]
    if abs(miss) <= DEAD_BAND or not pushing.any():
        return miss

    least_accuracy = _least_accuracy(aim, scores, tightens=miss > 0)
    direction = _direction(aim, pushing / pushing.sum(), parameters, training_scores, batch_size)
    start = [own.detach().clone() for own in parameters]

    @torch.no_grad()
    def move_to(distance: float) -> None:
        for own, origin, towards in zip(parameters, start, direction):
            own.copy_(origin + distance * towards)

    # A move that overshoots may break the opposite limit, which must not look like one that fell short.
    watched = excesses > 0 if miss > 0 else slice(None)
    trials = {0.0: excesses}
    try:
        for _ in range(MOST_TRIALS):
            distance = _next_distance({own: float(found[watched].max()) for own, found in trials.items()})
            if distance is None:
                break
            move_to(distance)
            scores = validation_scores()
            if aim.validation_accuracy(scores) < least_accuracy:
                break
            trials[distance] = aim.validation_excesses(scores)
    finally:
        best = min(trials, key=lambda own: abs(trials[own].max()))
        move_to(best)
    return float(trials[best].max())


def _least_accuracy(aim: ToleranceAim, scores: np.ndarray, tightens: bool) -> float:
    assert aim.validation is not None
    accuracy, weights = aim.validation_accuracy(scores), aim.validation.weights
    lead = accuracy - np.bincount(aim.validation.y, weights).max() / weights.sum()
    return float(accuracy - max(ACCURACY_NOISE, MOST_LEAD_LOST * lead if tightens else 0))


def _direction(
    aim: ToleranceAim,
    pushing: np.ndarray,
    parameters: Sequence[torch.Tensor],
    training_scores: Callable[[np.ndarray], torch.Tensor],
    batch_size: int,
) -> list[torch.Tensor]:
    """The shortest change that lowers these limits' gaps in mean log-odds by 1. Memorised rows have those too."""
    rows, slopes = _telling_rows(aim.gap_slopes(np.arange(len(aim.training)), pushing))
    gradient = [torch.zeros_like(own, dtype=torch.float32) for own in parameters]
    for start in range(0, len(rows), batch_size):
        batch = slice(start, start + batch_size)
        with torch.enable_grad():
            scores = training_scores(rows[batch])
            if not scores.requires_grad:
                raise InputError("To land, the training rows' logits need their gradient.")
            gaps = (scores * as_tensor(slopes[batch], scores)).sum()
        for total, own in zip(gradient, torch.autograd.grad(gaps, parameters, materialize_grads=True)):
            total += own
    gradient = [distributed.from_first(own) for own in gradient]
    squared_norm = sum(float(own.square().sum()) for own in gradient)
    return [-own / squared_norm if squared_norm else own for own in gradient]


def _telling_rows(slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A systematic sample by the size of each row's slopes, and slopes for it that have the sums of all rows' own.

    A plain sample holds few rows of a small group, and its slopes do not cancel, which would move all scores alike.
    """
    sizes = np.abs(slopes).sum(axis=1)
    order = np.lexsort(slopes.T)
    spacing = sizes.sum() / DIRECTION_ROWS
    marks = (np.arange(DIRECTION_ROWS) + 0.5) * spacing
    rows, counts = np.unique(order[np.searchsorted(np.cumsum(sizes[order]), marks)], return_counts=True)
    return rows, slopes[rows] * (counts * spacing / sizes[rows])[:, None]


def _next_distance(misses: dict[float, float]) -> float | None:
    """Where the line through two trials meets the tolerance, or None if one has met it or they have stopped helping."""
    first = misses[0.0]
    if min(map(abs, misses.values())) <= DEAD_BAND:
        return None
    if len(misses) == 1:
        return FIRST_STRIDE * first
    short = sorted((own for own in misses if misses[own] * first > 0), key=abs)
    past = sorted((own for own in misses if misses[own] * first < 0), key=abs)
    near, far = (short[-1], past[0]) if past else short[-2:]
    if not past and abs(misses[far]) > abs(misses[near]) + DEAD_BAND:
        return None
    if not past and abs(misses[far]) >= abs(misses[near]):
        return MOST_GROWTH * far
    crossing = near + (far - near) * misses[near] / (misses[near] - misses[far])
    return min(crossing, MOST_GROWTH * far, key=abs)
