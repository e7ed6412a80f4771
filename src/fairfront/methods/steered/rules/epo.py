"""Exact Pareto optimal search (Mahapatra and Rajan, 2020)."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from fairfront.methods.steered.rules.min_norm import unit_gram
from fairfront.methods.steered.rules.rule import Pair, Plan, Rule

BALANCED = 1e-4


class EPO(Rule):
    """Off the ray, the step that best evens out `r * losses`; on it, the best common descent."""

    stages: ClassVar[list[str]] = ["balance", "descent"]

    def __init__(self, ray: Pair, rays: Sequence[Pair] = ()) -> None:
        super().__init__(ray)
        self.r = np.array(self.ray[::-1]) / np.hypot(*self.ray)  # 1 / ray, at unit length

    def _unevenness(self, losses: Pair) -> tuple[float, np.ndarray]:
        shares = self.r * losses / (self.r @ losses)
        logs = np.log(2 * shares)
        return float(shares @ logs), logs

    def plan(self, losses: Pair, epoch: int) -> Plan:
        return Plan(int(self._unevenness(losses)[0] <= BALANCED))

    def weights(self, losses: Pair, gram: np.ndarray) -> np.ndarray:
        gram = unit_gram(gram)
        mu, logs = self._unevenness(losses)
        c = gram @ (self.r * (logs - mu))
        if mu > BALANCED:
            floors = np.where(c > 0, -np.inf, c) if (c > 0).any() else np.zeros(2)
            floors[np.argmax(self.r * losses)] = 0
            best = _maximise(c, gram, floors)
        else:
            best = _maximise(gram.sum(axis=0), np.vstack([gram, c]), np.array([0, 0, min(0, c.max())]))
            best = _maximise(gram.sum(axis=0), gram, np.zeros(2)) if best is None else best
        return self.r / self.r.sum() if best is None else best


def _maximise(gain: np.ndarray, rows: np.ndarray, floors: np.ndarray) -> np.ndarray | None:
    """Maximise `gain @ a` over the simplex with `rows @ a >= floors`. Each row bounds `a[0]` on one side."""
    low, high = 0.0, 1.0
    for (first, second), floor in zip(rows.tolist(), floors.tolist()):
        if first > second:
            low = max(low, (floor - second) / (first - second))
        elif first < second:
            high = min(high, (floor - second) / (first - second))
        elif second < floor:
            return None
    if low > high + 1e-9:
        return None
    share = high if gain[0] > gain[1] else low
    return np.array([share, 1 - share])
