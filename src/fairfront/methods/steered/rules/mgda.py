"""MGDA (Sener and Koltun, 2018), from diverse starts."""

from typing import ClassVar

import numpy as np

from fairfront.methods.steered.rules.linear import Linear
from fairfront.methods.steered.rules.min_norm import min_norm
from fairfront.methods.steered.rules.rule import Pair, Plan


class MGDA(Linear):
    """The min-norm step, which knows nothing of rays.

    The CPT paper starts it from diverse models without saying which. Here each is one epoch of its
    reference's linear weights.
    """

    stages: ClassVar[list[str]] = ["start", "min-norm"]

    def plan(self, losses: Pair, epoch: int) -> Plan:
        return super().plan(losses, epoch) if epoch == 0 else Plan(1)

    def weights(self, losses: Pair, gram: np.ndarray) -> np.ndarray:
        return min_norm(gram)
