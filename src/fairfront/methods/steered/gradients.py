"""From each model's losses and gradients to its step: averaging, pruning, the Gram matrix, the rule."""

from typing import Any

import numpy as np
import torch

from fairfront.methods.steered.recipes import Recipe
from fairfront.methods.steered.replicas import Replicas
from fairfront.methods.steered.rules.rule import Pair, Plan, Rule
from fairfront.models.torch.devices import on_host


class Steering:
    def __init__(self, replicas: Replicas, rules: list[Rule], recipe: Recipe) -> None:
        self.replicas, self.rules, self.recipe = replicas, rules, recipe
        self.memory = [rule.memory() if recipe.averaging else (0.0, 0.0, 0.0) for rule in rules]
        self.freshness = 1 - replicas.tensor(np.array(self.memory))[:, :2, None]
        models, size = replicas.theta.shape
        self.averages = replicas.theta.new_zeros(models, 3 if recipe.averaging else 0, size)
        """Models by (fairness, accuracy, derived) by parameters."""

    def direction(self, plans: list[Plan], losses: list[Pair], slopes: np.ndarray) -> list[torch.Tensor]:
        """One read-only vector a model. `slopes` are the losses' derivatives in the batch's scores."""
        replicas = self.replicas
        undecided = [k for k, plan in enumerate(plans) if plan.weights is None]
        weights = np.array([plan.weights or (0.0, 0.0) for plan in plans])[:, None]
        if not undecided and not self.recipe.averaging:  # the weighted sum needs only one backward pass
            return list(replicas.backward(weighted(weights, slopes))[:, 0])
        gradients = replicas.backward(slopes)
        steering = self.averages[:, :2].lerp_(gradients, self.freshness) if self.recipe.averaging else gradients
        considered = [self._considered(k, plans[k].derived, gradients[k], steering[k]) for k in undecided]
        # One transfer for all models: with the scores, it is all that a step brings back from a GPU.
        grams: Any = on_host(torch.stack([rows @ rows.T for rows in considered])) if undecided else []
        solved = {
            k: (self.rules[k].weights(losses[k], gram), rows) for k, gram, rows in zip(undecided, grams, considered)
        }
        return [_combine(*solved.get(k, (weights[k, 0], steering[k]))) for k in range(len(plans))]

    def _considered(
        self, k: int, derived: Pair | None, gradients: torch.Tensor, steering: torch.Tensor
    ) -> torch.Tensor:
        """The gradients whose Gram matrix the rule sees, and which its weights then combine."""
        if derived is not None:
            third = _combine(np.array(derived), gradients)
            if self.recipe.averaging:
                self.averages[k, 2].lerp_(third, 1 - self.memory[k][2])
            steering = self.averages[k] if self.recipe.averaging else torch.cat([steering, third[None]])
        if not self.recipe.pruning:
            return steering
        # CPT's Algorithm 1: a threshold for each tensor, as a share of its largest weight.
        mask = self.replicas.theta[k].abs()
        for where in self.replicas.tensors:
            mask[where].gt_(self.recipe.pruning * mask[where].amax())
        return steering * mask


def weighted(weights: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """The slopes of one weighted sum of each model's two losses."""
    return (weights @ slopes.reshape(len(slopes), 2, -1)).reshape(len(slopes), 1, *slopes.shape[2:])


def _combine(weights: np.ndarray, rows: torch.Tensor) -> torch.Tensor:
    """`weights @ rows`, reading only the rows that count. These passes over memory bound the loop's speed."""
    (first, weight), *others = [pair for pair in enumerate(weights.tolist()) if pair[1]] or [(0, 0.0)]
    if weight == 1 and not others:
        return rows[first]
    combined = rows[first] * weight
    for other, weight in others:
        combined.add_(rows[other], alpha=weight)
    return combined
