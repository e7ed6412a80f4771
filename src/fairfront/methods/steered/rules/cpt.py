"""Controllable Pareto trade-off: Algorithm 2 of the CPT paper."""

import math
from typing import ClassVar

import numpy as np

from fairfront.methods.steered.rules.min_norm import min_norm
from fairfront.methods.steered.rules.rule import Pair, Plan, Rule, divergence

PSI = 0.002
KL_MEMORY = 0.8
"""The paper does not give the KL gradient's moving-average weight."""

# The paper's references, with the two weights of its Table 4, which lists 1 - beta.
TABLE_4 = {
    (2, 1): (0.50, 0.50),
    (3, 2): (0.20, 0.16),
    (1, 1): (0.15, 0.20),
    (2, 3): (0.12, 0.15),
    (1, 2): (0.10, 0.25),
    (1, 3): (0.10, 0.35),
}
REFERENCES = list(TABLE_4)


class CPT(Rule):
    """Off the ray, descend the loss that is too large. On it, take the min-norm step of both and the KL."""

    stages: ClassVar[list[str]] = ["correction", "moo"]

    def plan(self, losses: Pair, epoch: int) -> Plan:
        kl, slopes = divergence(losses, self.ray)
        if kl <= PSI:
            return Plan(1, derived=slopes)
        too_unfair = losses[0] / losses[1] > self.ray[0] / self.ray[1]
        return Plan(0, (1.0, 0.0) if too_unfair else (0.0, 1.0))

    def weights(self, losses: Pair, gram: np.ndarray) -> np.ndarray:
        return min_norm(gram)

    def memory(self) -> tuple[float, float, float]:
        """Those of the paper's nearest reference."""
        nearest = min(TABLE_4, key=lambda known: abs(math.log(known[0] * self.ray[1] / (known[1] * self.ray[0]))))
        return 1 - TABLE_4[nearest][0], 1 - TABLE_4[nearest][1], KL_MEMORY
