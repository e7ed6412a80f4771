"""A steering rule maps losses and a Gram matrix to weights. The step is along `-G'weights`."""

import math
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

Pair = tuple[float, float]
LEAST_LOSS = 1e-12


class Plan(NamedTuple):
    """What a rule wants of one step, once it has seen the losses."""

    stage: int
    weights: Sequence[float] | None = None
    """None if they depend on the Gram matrix, which is only computed when it is needed."""
    derived: Pair | None = None
    """The gradient of a third objective, as a combination of the two losses' gradients."""


class Rule:
    """One model's rule."""

    stages: ClassVar[list[str]] = ["descent"]
    state_names: ClassVar[list[str]] = []
    """The attributes that change in training. Each is a plain number, which checkpoints keep."""

    def __init__(self, ray: Pair, rays: Sequence[Pair] = ()) -> None:
        """`ray` is the wanted (fairness, accuracy) losses, and `rays` are those of the whole front."""
        self.ray = (ray[0] / (ray[0] + ray[1]), ray[1] / (ray[0] + ray[1]))

    def plan(self, losses: Pair, epoch: int) -> Plan:
        raise NotImplementedError

    def weights(self, losses: Pair, gram: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def memory(self) -> tuple[float, float, float]:
        """The moving-average weights of the fairness, accuracy and derived gradients."""
        return 0.85, 0.80, 0.80


def divergence(losses: Pair, ray: Pair) -> tuple[float, Pair]:
    """KL of the losses' shares from the ray's (CPT's Eq. 5), and its derivative in each loss."""
    total = losses[0] + losses[1]
    logs = [math.log(loss / total / share) for loss, share in zip(losses, ray)]
    kl = (losses[0] * logs[0] + losses[1] * logs[1]) / total
    return kl, ((logs[0] - kl) / total, (logs[1] - kl) / total)
