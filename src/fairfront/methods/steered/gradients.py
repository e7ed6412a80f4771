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
        # Memory that is used again stays in the cache, and fresh pages cost as much as the sums.
        self._masks, self._pruned = replicas.theta.new_empty(models + 3, size * bool(recipe.pruning)).split([models, 3])
        self._sizes = [where.stop - where.start for where in replicas.network.slices.values()]

    def direction(self, plans: list[Plan], losses: list[Pair], slopes: np.ndarray) -> list[torch.Tensor]:
        """One read-only vector a model. `slopes` are the losses' derivatives in the batch's scores."""
        replicas = self.replicas
        undecided = [k for k, plan in enumerate(plans) if plan.weights is None]
        weights = np.array([plan.weights or (0.0, 0.0) for plan in plans])[:, None]
        if not undecided and not self.recipe.averaging:  # the weighted sum needs only one backward pass
            return list(replicas.backward(weighted(weights, slopes))[:, 0])
        gradients = replicas.backward(slopes)
        steering = self.averages[:, :2].lerp_(gradients, self.freshness) if self.recipe.averaging else gradients
        considered = {k: self._considered(k, plans[k].derived, gradients[k], steering[k]) for k in undecided}
        # One transfer for all models: with the scores, it is all that a step brings back from a GPU.
        grams: Any = on_host(torch.stack([gram for *_, gram in considered.values()])) if undecided else []
        directions = [_combine(weights[k, 0], steering[k]) for k in range(len(plans)) if k not in considered]
        for (k, (rows, mask, _)), gram in zip(considered.items(), grams):
            combined = replicas.tensor(self.rules[k].weights(losses[k], gram)) @ rows
            directions.insert(k, combined if mask is None else combined.mul_(mask))
        return directions

    def _considered(
        self, k: int, derived: Pair | None, gradients: torch.Tensor, steering: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor | None, torch.Tensor]:
        """The gradients that the rule's weights combine, the mask that prunes them, and their Gram matrix."""
        if derived is not None and self.recipe.averaging:
            steering, memory = self.averages[k], self.memory[k][2]
            steering[2].mul_(memory)
            for gradient, share in zip(gradients, derived):
                steering[2].add_(gradient, alpha=(1 - memory) * share)
        elif derived is not None:
            steering = torch.cat([steering, _combine(np.array(derived), gradients)[None]])
        if not self.recipe.pruning:
            return steering, None, steering @ steering.T
        # CPT's Algorithm 1: a threshold for each tensor, as a share of its largest weight.
        mask = torch.abs(self.replicas.theta[k], out=self._masks[k])
        for part in mask.split(self._sizes):
            part.gt_(part.amax().mul_(self.recipe.pruning))
        pruned = torch.mul(steering, mask, out=self._pruned[: len(steering)])
        return steering, mask, pruned @ pruned.T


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
