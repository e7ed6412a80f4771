"""Aiming at a ray, with the losses, the rules and the combining of gradients that `train` has."""

from collections.abc import Sequence

import numpy as np
import torch

from fairfront import distributed
from fairfront.core.policy import Comparison
from fairfront.core.smooth_outcomes import Outcomes
from fairfront.data.rows import CodedRows
from fairfront.methods.own_loop.aim import Aim, SharedBatch, State, as_tensor
from fairfront.methods.steered.gradients import GradientCombiner, weighted_slopes
from fairfront.methods.steered.losses import BatchLosses, Losses, TrackedLosses
from fairfront.methods.steered.new_rows import NewRowsLosses
from fairfront.methods.steered.recipes import Recipe
from fairfront.methods.steered.rules.rule import Pair
from fairfront.models.torch.devices import on_host

TRACKED_ROWS = 500
"""The losses are means over about so many recent rows. A user's batches are often too small to show a gap."""


class _UsersParameters:
    """The gradients of a batch's scores in the user's own parameters."""

    def __init__(self, parameters: Sequence[torch.Tensor]) -> None:
        self.parameters = parameters
        self.tensor_sizes = [own.numel() for own in parameters]
        self.scores, self.own = torch.zeros(0), slice(None)

    @property
    def theta(self) -> torch.Tensor:
        return self.flat().detach()[None]

    def flat(self) -> torch.Tensor:
        return torch.cat([own.float().reshape(-1) for own in self.parameters])

    def tensor(self, values: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(values, dtype=torch.float32).to(self.parameters[0].device)

    def backward(self, cotangents: np.ndarray) -> torch.Tensor:
        def gradient(slopes: np.ndarray) -> torch.Tensor:
            parts = torch.autograd.grad(
                self.scores, self.parameters, as_tensor(slopes, self.scores), retain_graph=True, materialize_grads=True
            )
            return torch.cat([part.float().reshape(-1) for part in parts])

        return distributed.total(torch.stack([gradient(slopes[self.own]) for slopes in cotangents[0]]))[None]


class RayAim(Aim):
    """`parameters` are needed by a recipe that combines the two losses' own gradients."""

    def __init__(
        self,
        training: CodedRows,
        validation: CodedRows | None,
        policy: Sequence[Comparison],
        recipe: Recipe,
        ray: Pair,
        scale: float,
        parameters: Sequence[torch.Tensor],
    ) -> None:
        super().__init__(training, validation)
        cells, target = training.cells(policy), training.target
        outcomes = Outcomes.before_training(cells, target, target.usual_decision(), training.y)
        self._losses = Losses(cells, outcomes, training.y, training.weights / training.weights.mean(), scale)
        self._estimator = TrackedLosses(self._losses) if recipe.whole_data else BatchLosses(self._losses)
        self._recipe, self._rule = recipe, recipe.rule(ray, [ray])
        self._parameters = _UsersParameters(parameters) if parameters else None
        self._combiner: GradientCombiner | None = None
        self.state |= {"losses": np.full(2, np.nan)}
        self._snapshot()

    def _snapshot(self) -> None:
        tracked = self._estimator
        if isinstance(tracked, TrackedLosses):
            before = tracked.totals if tracked.state else None
            tracked.snapshot(self.state["table"][None])
            if before is not None:  # the table is half an epoch old, and the estimate is not
                tracked.state["drift"] = before - tracked.totals

    def _step(self, scores: torch.Tensor, batch: SharedBatch) -> torch.Tensor:
        if isinstance(self._estimator, TrackedLosses):
            seen = float(self.state["seen"]) + len(batch.rows)
            self._estimator.memory = max(1 - len(batch.rows) / min(TRACKED_ROWS, seen), 0)
        values, slopes = self._estimator(batch.scores[None], batch.rows)
        self.state["losses"] = values[0]
        pair = fairness, accuracy = float(values[0, 0]), float(values[0, 1])
        plan = self._rule.plan(pair, int(self.state["seen"] // len(self.training)))

        # Its value is the sum of the two losses, and its gradient the step that the rule asks for.
        if self._parameters is None:
            own = weighted_slopes(np.array([plan.weights]), slopes)[0, 0, batch.own] * distributed.size()
            along = (scores * as_tensor(own, scores)).sum()
        else:
            self._parameters.scores, self._parameters.own = scores, batch.own
            with torch.autocast(scores.device.type, enabled=False):
                (direction,) = self._combining().directions([plan], [pair], slopes)
                along = self._parameters.flat() @ direction.clone()
        return along - along.detach() + (fairness + accuracy)

    def _combining(self) -> GradientCombiner:
        """It is made on first use, once the user's model is on its device."""
        assert self._parameters is not None
        if self._combiner is None:
            self._combiner = GradientCombiner(self._parameters, [self._rule], self._recipe)
            if "averages" in self.state:
                self._combiner.averages.copy_(torch.as_tensor(self.state.pop("averages")))
        return self._combiner

    def validate(self, scores: np.ndarray) -> None:
        rows = self.validation
        assert rows is not None and isinstance(self._estimator, TrackedLosses)
        new_rows = NewRowsLosses.of(self._losses, rows, rows.y, rows.weights)
        self._estimator.state["offsets"] = new_rows.offsets(self._estimator.totals, scores[None])

    def figures(self) -> dict[str, float]:
        fairness, accuracy = self.state["losses"].tolist()
        wanted = self._rule.ray[0] / self._rule.ray[1]
        return {"fairness_loss": fairness, "accuracy_loss": accuracy, "miss": fairness / accuracy / wanted - 1}

    def saved(self) -> State:
        saved = self.state | {f"tracked {name}": values for name, values in self._estimator.state.items()}
        saved |= {f"rule {name}": np.array(getattr(self._rule, name)) for name in self._rule.state_names}
        return saved if self._combiner is None else saved | {"averages": on_host(self._combiner.averages)}

    def restore(self, state: State) -> None:
        self._combiner = None
        self._estimator.state = {name: state.pop(f"tracked {name}") for name in self._estimator.state}
        for name in self._rule.state_names:
            setattr(self._rule, name, state.pop(f"rule {name}").item())
        self.state = state
