"""The last step of `cpt+`: the smallest change of parameters that puts a model on its ray."""

import numpy as np
import torch
from scipy.special import expit

from fairfront.methods.steered.copies import Fleet
from fairfront.methods.steered.losses import Objective
from fairfront.methods.steered.rules.cpt_plus import DEAD_BAND

ROUNDS = 12


def land(fleet: Fleet, objective: Objective, wanted: np.ndarray, may_rise: np.ndarray) -> None:
    """Newton steps on the log of each model's whole-data ratio. A step that does not help is halved.

    A model below its ray moves only where `may_rise`: none is made unfair to meet a ray past the front.
    """

    def misses() -> tuple[np.ndarray, np.ndarray]:
        totals = objective.totals(fleet.scores())
        losses = objective.losses(totals)
        miss = np.log(losses[:, 0] / losses[:, 1] / wanted)
        return totals, np.where((miss > 0) | may_rise, miss, 0.0)

    totals, miss = misses()
    stride = np.ones(len(wanted))
    for _ in range(ROUNDS):
        off = np.abs(miss) > DEAD_BAND
        if not off.any():
            return
        gradient, before = _log_ratio_gradient(fleet, objective, totals), fleet.theta.clone()
        fall = fleet.tensor(off * stride * -np.expm1(-miss.clip(-0.3, None)))
        fleet.theta -= (fall / gradient.square().sum(dim=1).clamp(min=1e-20))[:, None] * gradient
        new_totals, new_miss = misses()
        better = np.abs(new_miss) < np.abs(miss)
        fleet.theta.copy_(torch.where(fleet.tensor(better)[:, None] > 0, fleet.theta, before))
        totals[better], miss[better] = new_totals[better], new_miss[better]
        stride = np.where(better, 1.0, stride / 2)


def _log_ratio_gradient(fleet: Fleet, objective: Objective, totals: np.ndarray) -> torch.Tensor:
    weights = (np.array([1, -1]) / objective.losses(totals))[:, None]
    gradient, size, cells = torch.zeros_like(fleet.theta), len(objective.y), objective.cells
    for start in range(0, size, fleet.scoring_batch):
        rows = np.arange(start, min(start + fleet.scoring_batch, size))
        p = expit(fleet.forward(rows, learning=False))
        slopes = objective.slopes(p, rows, totals, cells.by_row(cells.contrasts, rows), objective.weights[rows] / size)
        gradient += fleet.backward(weights @ slopes)[:, 0]
    return gradient
