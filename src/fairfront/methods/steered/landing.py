"""The last step of `cpt+`: the smallest change of parameters that puts a model on its ray."""

from collections.abc import Callable

import numpy as np
import torch

from fairfront.methods.steered.gradients import weighted_slopes
from fairfront.methods.steered.losses import Losses
from fairfront.methods.steered.replicas import Replicas
from fairfront.methods.steered.rules.cpt_plus import DEAD_BAND

MOST_ROUNDS = 12
"""Each round passes twice over all rows, so a model that has not landed by then is left where it is."""
MOST_RISE = 0.3
"""One step raises the log of a ratio by no more than this. A fall needs no limit, as the ratio cannot pass zero."""
_LEAST_SQUARED_NORM = 1e-20
"""Keeps the step of a model that has no gradient finite."""

Offsets = Callable[[Replicas, np.ndarray], np.ndarray]
"""From some models and their totals on the training rows, what those lack of being the totals of new rows."""


def land(replicas: Replicas, losses: Losses, wanted: np.ndarray, may_rise: np.ndarray, offsets: Offsets) -> None:
    """Take Newton steps on each model's ratio of whole-data losses, in place. A step that does not help is halved.

    Args:
        replicas: The trained models.
        losses: Their two losses.
        wanted: Shape (models,): the ratio of the fairness loss to the accuracy loss on each model's ray.
        may_rise: Shape (models,): whether a model below its ray may move. None is made unfair to meet a ray that lies
            past the front.
        offsets: The ray is met on new rows, as far as these tell.
    """

    def measure() -> tuple[np.ndarray, np.ndarray]:
        """Return the totals, and the log of each ratio over the wanted one."""
        totals = losses.totals(replicas.scores())
        totals = totals + offsets(replicas, totals)
        fairness, accuracy = losses.values(totals).T
        misses = np.log(fairness / accuracy / wanted)
        return totals, np.where((misses > 0) | may_rise, misses, 0.0)

    totals, misses = measure()
    strides = np.ones(len(wanted))
    for _ in range(MOST_ROUNDS):
        is_off = np.abs(misses) > DEAD_BAND
        if not is_off.any():
            return

        gradients = _log_ratio_gradients(replicas, losses, totals)
        relative_falls = -np.expm1(-misses.clip(min=-MOST_RISE))  # 1 - wanted / ratio
        falls = replicas.tensor(is_off * strides * relative_falls)
        squared_norms = gradients.square().sum(dim=1).clamp(min=_LEAST_SQUARED_NORM)
        before = replicas.theta.clone()
        replicas.theta -= (falls / squared_norms)[:, None] * gradients

        new_totals, new_misses = measure()
        helped = np.abs(new_misses) < np.abs(misses)
        keeps_step = replicas.tensor(helped)[:, None] > 0
        replicas.theta.copy_(torch.where(keeps_step, replicas.theta, before))
        totals[helped] = new_totals[helped]
        misses[helped] = new_misses[helped]
        strides = np.where(helped, 1.0, strides / 2)


def _log_ratio_gradients(replicas: Replicas, losses: Losses, totals: np.ndarray) -> torch.Tensor:
    """Return the gradient of the log of each model's ratio, over all rows. Shape (models, parameters)."""
    by_loss = np.array([1, -1]) / losses.values(totals)
    gradients = torch.zeros_like(replicas.theta)
    row_count = len(losses.y)
    batch_size = replicas.scoring_batch
    for start in range(0, row_count, batch_size):
        rows = np.arange(start, min(start + batch_size, row_count))
        scores = replicas.forward(rows, learning=False)
        _, outcome_slopes = losses.outcomes.soft(scores, losses.y[rows])
        shares = losses.weights[rows] / row_count
        _, slopes = losses.with_slopes(totals, scores, outcome_slopes, rows, stands_for=1.0, shares=shares)
        gradients += replicas.backward(weighted_slopes(by_loss, slopes))[:, 0]
    return gradients
