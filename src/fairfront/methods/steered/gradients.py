"""From each model's losses and gradients to its step: averaging, pruning, the Gram matrix and the rule."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch

from fairfront.methods.steered.recipes import Recipe
from fairfront.methods.steered.rules.rule import Pair, Plan, Rule
from fairfront.models.torch.devices import on_host

_OBJECTIVES = 3
"""A rule may combine the gradients of the fairness loss, the accuracy loss, and an objective derived from both."""


class Trained(Protocol):
    """Some models' parameters, as `Replicas` has them."""

    @property
    def theta(self) -> torch.Tensor: ...
    @property
    def tensor_sizes(self) -> list[int]: ...
    def backward(self, cotangents: np.ndarray) -> torch.Tensor: ...
    def tensor(self, values: np.ndarray) -> torch.Tensor: ...


class _Objectives(NamedTuple):
    """The gradients that one model's rule combines."""

    gradients: torch.Tensor
    """Shape (objectives, parameters)."""
    mask: torch.Tensor | None
    """Shape (parameters,): 0 for the parameters that are pruned."""
    gram: torch.Tensor
    """Shape (objectives, objectives): the inner products of the pruned gradients."""


class GradientCombiner:
    """Combines each model's gradients into its direction of descent, as its rule says."""

    def __init__(self, replicas: Trained, rules: list[Rule], recipe: Recipe) -> None:
        self.replicas = replicas
        self.rules = rules
        self.recipe = recipe
        theta = replicas.theta
        models, size = theta.shape

        self.averages = theta.new_zeros(models, _OBJECTIVES if recipe.averaging else 0, size)
        """Shape (models, objectives, parameters): the gradients' moving averages, if they are used."""
        self._memories = [rule.memory() for rule in rules]
        self._newest_share = 1 - replicas.tensor(np.array(self._memories))[:, :2, None]

        # Memory that is used again stays in the cache, and fresh pages cost as much as the sums.
        pruned_size = size if recipe.pruning else 0
        scratch = theta.new_empty(models + _OBJECTIVES, pruned_size)
        self._masks = scratch[:models]
        self._pruned = scratch[models:]
        self._tensor_sizes = replicas.tensor_sizes

    def directions(self, plans: list[Plan], losses: list[Pair], slopes: np.ndarray) -> list[torch.Tensor]:
        """Return one read-only vector for each model.

        `slopes` are the losses' derivatives in the batch's scores, of shape (models, 2, rows, outputs).
        """
        replicas = self.replicas
        undecided = [model for model, plan in enumerate(plans) if plan.weights is None]
        if not undecided and not self.recipe.averaging:  # a known weighted sum needs only one backward pass
            weights = np.array([plan.weights for plan in plans])
            return list(replicas.backward(weighted_slopes(weights, slopes))[:, 0])

        fresh = replicas.backward(slopes)
        gradients = self.averages[:, :2].lerp_(fresh, self._newest_share) if self.recipe.averaging else fresh
        objectives = {
            model: self._objectives(model, plans[model].derived, fresh[model], gradients[model]) for model in undecided
        }
        grams = {}
        if undecided:  # one transfer for all models: with the scores, it is all that a step brings back from a GPU
            stacked = on_host(torch.stack([own.gram for own in objectives.values()]))
            grams = dict(zip(undecided, stacked))

        directions = []
        for model, plan in enumerate(plans):
            if plan.weights is not None:
                directions.append(_combine(plan.weights, gradients[model]))
                continue
            own = objectives[model]
            weights = self.rules[model].weights(losses[model], grams[model])
            direction = replicas.tensor(weights) @ own.gradients
            if own.mask is not None:
                direction.mul_(own.mask)
            directions.append(direction)
        return directions

    def _objectives(
        self, model: int, derived: Pair | None, fresh: torch.Tensor, gradients: torch.Tensor
    ) -> _Objectives:
        """`fresh` are the two losses' gradients on this batch, and `gradients` the same after any averaging."""
        if derived is not None and self.recipe.averaging:
            gradients = self.averages[model]
            average = gradients[2]
            memory = self._memories[model][2]
            average.mul_(memory)
            for gradient, share in zip(fresh, derived):
                average.add_(gradient, alpha=(1 - memory) * share)
        elif derived is not None:
            gradients = torch.cat([gradients, _combine(derived, fresh)[None]])

        if not self.recipe.pruning:
            return _Objectives(gradients, None, gradients @ gradients.T)
        mask = self._pruning_mask(model)
        pruned = torch.mul(gradients, mask, out=self._pruned[: len(gradients)])
        return _Objectives(gradients, mask, pruned @ pruned.T)

    def _pruning_mask(self, model: int) -> torch.Tensor:
        """CPT's Algorithm 1: each tensor keeps the weights above a share of its largest one."""
        mask = torch.abs(self.replicas.theta[model], out=self._masks[model])
        for magnitudes in mask.split(self._tensor_sizes):
            threshold = magnitudes.amax().mul_(self.recipe.pruning)
            magnitudes.gt_(threshold)
        return mask


def weighted_slopes(weights: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Return the slopes of a weighted sum of each model's two losses.

    The shapes are (models, 2) and (models, 2, rows, outputs), and the result's is (models, 1, rows, outputs).
    """
    models, losses, rows, outputs = slopes.shape
    summed = weights[:, None] @ slopes.reshape(models, losses, -1)
    return summed.reshape(models, 1, rows, outputs)


def _combine(weights: Sequence[float], gradients: torch.Tensor) -> torch.Tensor:
    """Return `weights @ gradients`, reading only the gradients that count. Memory bounds the loop's speed."""
    used = [place for place, weight in enumerate(weights) if weight != 0]
    first, *others = used or [0]
    if weights[first] == 1 and not others:
        return gradients[first]
    combined = gradients[first] * weights[first]
    for other in others:
        combined.add_(gradients[other], alpha=weights[other])
    return combined
