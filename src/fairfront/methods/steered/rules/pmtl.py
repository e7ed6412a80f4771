"""Pareto multi-task learning (Lin et al., 2019)."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from fairfront.methods.steered.rules.min_norm import min_norm
from fairfront.methods.steered.rules.rule import Pair, Plan, Rule

SEARCH_EPOCHS = 2


class PMTL(Rule):
    """Keeps the losses nearer in angle to its own reference than to any other: a sector, not a ray."""

    stages: ClassVar[list[str]] = ["find the sector", "descend in it"]
    state_names: ClassVar[list[str]] = ["phase"]

    def __init__(self, ray: Pair, rays: Sequence[Pair] = ()) -> None:
        super().__init__(ray)
        units = np.array([ray, *rays]) / np.linalg.norm([ray, *rays], axis=1, keepdims=True)
        self.walls = units[1:] - units[0]
        self.phase = 0

    def violated(self, losses: Pair) -> np.ndarray:
        return self.walls[self.walls @ losses > 1e-12]

    def plan(self, losses: Pair, epoch: int) -> Plan:
        if epoch >= SEARCH_EPOCHS or not len(self.violated(losses)):
            self.phase = 1
        return Plan(self.phase)

    def weights(self, losses: Pair, gram: np.ndarray) -> np.ndarray:
        walls = self.violated(losses)
        rows = np.vstack([np.eye(2), walls]) if self.phase else walls
        weights = min_norm(rows @ gram @ rows.T) @ rows
        return 2 * weights / max(np.abs(weights).sum(), 1e-8) if self.phase else weights
