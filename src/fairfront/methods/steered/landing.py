"""The last step of `cpt+`: the smallest change of parameters that puts a model on its ray."""

import numpy as np
import torch

from fairfront.methods.steered.gradients import weighted
from fairfront.methods.steered.losses import Losses
from fairfront.methods.steered.replicas import Replicas
from fairfront.methods.steered.rules.cpt_plus import DEAD_BAND

ROUNDS = 12


def land(replicas: Replicas, losses: Losses, wanted: np.ndarray, may_rise: np.ndarray) -> None:
    """Newton steps on the log of each model's whole-data ratio. A step that does not help is halved.

    A model below its ray moves only where `may_rise`: none is made unfair to meet a ray past the front.
    """

    def misses() -> tuple[np.ndarray, np.ndarray]:
        totals = losses.totals(replicas.scores())
        values = losses.values(totals)
        miss = np.log(values[:, 0] / values[:, 1] / wanted)
        return totals, np.where((miss > 0) | may_rise, miss, 0.0)

    totals, miss = misses()
    stride = np.ones(len(wanted))
    for _ in range(ROUNDS):
        off = np.abs(miss) > DEAD_BAND
        if not off.any():
            return
        gradient, before = _log_ratio_gradient(replicas, losses, totals), replicas.theta.clone()
        fall = replicas.tensor(off * stride * -np.expm1(-miss.clip(-0.3, None)))
        replicas.theta -= (fall / gradient.square().sum(dim=1).clamp(min=1e-20))[:, None] * gradient
        new_totals, new_miss = misses()
        better = np.abs(new_miss) < np.abs(miss)
        replicas.theta.copy_(torch.where(replicas.tensor(better)[:, None] > 0, replicas.theta, before))
        totals[better], miss[better] = new_totals[better], new_miss[better]
        stride = np.where(better, 1.0, stride / 2)


def _log_ratio_gradient(replicas: Replicas, losses: Losses, totals: np.ndarray) -> torch.Tensor:
    weights = (np.array([1, -1]) / losses.values(totals))[:, None]
    gradient, size = torch.zeros_like(replicas.theta), len(losses.y)
    for start in range(0, size, replicas.scoring_batch):
        rows = np.arange(start, min(start + replicas.scoring_batch, size))
        scores = replicas.forward(rows, learning=False)
        _, slopes = losses.with_slopes(
            totals, scores, losses.outcomes.soft(scores, losses.y[rows])[1], rows, 1.0, losses.weights[rows] / size
        )
        gradient += replicas.backward(weighted(weights, slopes))[:, 0]
    return gradient
