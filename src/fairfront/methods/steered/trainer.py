"""One network for each reference: a plain run sets the scale, and then the references train together."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from fairfront.data.datasets import LazyRows
from fairfront.data.rows import sample_rows, take
from fairfront.front.evidence import Candidate
from fairfront.methods.steered.checkpoint import Checkpoint
from fairfront.methods.steered.fused import replicas_for
from fairfront.methods.steered.landing import land
from fairfront.methods.steered.loop import diverged, run
from fairfront.methods.steered.losses import Losses
from fairfront.methods.steered.recipes import Recipe
from fairfront.methods.steered.replicas import Replicas
from fairfront.methods.steered.rules.linear import Plain
from fairfront.methods.steered.rules.rule import Pair, Rule
from fairfront.methods.steered.units import Units
from fairfront.models.torch.network import Network

PLAIN_RATIO = 2.0
"""The automatic scale puts the plain model on the ray (2, 1)."""
ON_RAY = 0.05
BROKEN_LOSS = 10
"""A loss this many times that of guessing is not a poor model's but a broken one's."""
_TOGETHER_PARAMETERS = 2**24
"""References train together up to this many parameters in all, and otherwise in turns."""

# NumPy's products here are thin, and its idle threads would spin against torch's.
one_blas_thread = threadpool_limits.wrap(1, "blas")


@dataclass(frozen=True)
class Trainer:
    network: Network
    units: Units
    features: Any
    losses: Losses
    recipe: Recipe
    seed: int
    precision: str
    checkpoint: Path | None

    @one_blas_thread
    def plain(self, brief: bool = False) -> tuple[Network, np.ndarray]:
        """A model trained for accuracy alone, and its scores. `brief` skips the last 5% of the total rate."""
        travelled = np.cumsum(self.recipe.decay ** np.arange(self.recipe.epochs))
        epochs = int(np.searchsorted(travelled, 0.95 * travelled[-1])) + 1 if brief else self.recipe.epochs
        recipe = replace(self.recipe, rule=Plain, epochs=epochs, averaging=False, whole_data=False)
        replicas, _ = self._run([Plain((PLAIN_RATIO, 1.0))], self.losses, recipe, "Training a plain model")
        return self.units.restored(replicas.networks()[0]), self._scores(replicas)[0]

    @one_blas_thread
    def steer(
        self, name: str, references: list[Pair], scale: float | None, plain_scores: np.ndarray
    ) -> tuple[list[Candidate], float]:
        """A candidate for each reference, and the fairness scale."""
        fairness, accuracy = self.losses.values(self.losses.totals(plain_scores[None]))[0]
        scale = float(PLAIN_RATIO * accuracy / max(fairness, 1e-4)) if scale is None else scale
        end = scale * fairness / accuracy * (1 + ON_RAY)
        losses = replace(self.losses, scale=scale)
        together = max(_TOGETHER_PARAMETERS // self.network.size, 1)
        candidates = []
        for start in range(0, len(references), together):
            rays = references[start : start + together]
            wanted = np.array([ray[0] / ray[1] for ray in rays])
            rules = [self.recipe.rule(ray, references) for ray in rays]
            replicas, history = self._run(rules, losses, self.recipe, f"Training with {name}")
            if self.recipe.whole_data:
                land(replicas, losses, wanted, may_rise=wanted <= end)
            reached = self.losses.values(self.losses.totals(self._scores(replicas)))
            networks = map(self.units.restored, replicas.networks())
            for reference, network, steps, pair in zip(rays, networks, history, reached.tolist()):
                candidates.append(
                    _candidate(network, reference, pair, scale, end, _history(steps, self.recipe.rule.stages))
                )
        return candidates, scale

    def _run(self, rules: list[Rule], losses: Losses, recipe: Recipe, title: str) -> tuple[Replicas, np.ndarray]:
        replicas = replicas_for(self.network, self.features, len(rules), self.precision)
        checkpoint = Checkpoint(None, "")
        if self.checkpoint is not None:
            run_name = _digest(recipe.rule.__name__, [rule.ray for rule in rules], losses.weights)
            job = _digest(self._job, recipe, losses.scale)
            checkpoint = Checkpoint(self.checkpoint / f"{run_name}.safetensors", job)
        return replicas, run(replicas, rules, losses, recipe, self.seed, checkpoint, title)

    def _scores(self, replicas: Replicas) -> np.ndarray:
        scores, losses = replicas.scores(), self.losses
        guessed = losses.target.constant(losses.y, losses.weights)
        guessing = losses.target.loss(np.tile(guessed, (len(losses.y), 1)), losses.y).mean()
        if not np.isfinite(scores).all() or losses.totals(scores)[:, -1].max() > BROKEN_LOSS * max(guessing, 1):
            raise diverged("by its last epoch")
        return scores

    @cached_property
    def _job(self) -> str:
        """What a checkpoint must share with the call that resumes it."""
        rows = sample_rows(len(self.losses.y), 32 if isinstance(self.features, LazyRows) else 1_000)
        cells, inputs = self.losses.cells, self.network.inputs(take(self.features, rows))
        parts = inputs.values() if isinstance(inputs, dict) else inputs if isinstance(inputs, tuple) else [inputs]
        tensors = [t.cpu().double().numpy() for t in (*parts, *self.network.parameters.values()) if hasattr(t, "cpu")]
        return _digest(self.seed, self.precision, cells.key, cells.inside, self.losses.y, *tensors)


def _candidate(network: Network, reference: Pair, losses: Pair, scale: float, end: float, history: Any) -> Candidate:
    """A ray is out of reach if it lies past `end`, the plain model's ratio, and the model falls short of it."""
    wanted, reached = reference[0] / reference[1], scale * losses[0] / losses[1]
    reachable = bool(wanted <= end or reached / wanted - 1 >= -ON_RAY)
    shared = {"reachable": reachable, "fairness_loss": losses[0], "accuracy_loss": losses[1]}
    ray = {
        "reference": reference,
        "fairness_scale": scale,
        "wanted": wanted,
        "reached": reached,
        "miss": reached / wanted - 1,
    }
    return Candidate(
        network,
        label="({:g}, {:g})".format(*reference) + ("" if reachable else " out of reach"),
        figures={"reference": reference, "wanted_ratio": wanted, "reached_ratio": reached} | shared,
        details={"reference": reference, "ray": ray | shared, "history": history},
    )


def _history(steps: np.ndarray, stages: list[str]) -> pd.DataFrame:
    columns = {"epoch": steps[:, 0].astype(int)} | dict(zip(["fairness_loss", "accuracy_loss", "kl"], steps[:, 1:4].T))
    return pd.DataFrame(columns | {"stage": pd.Categorical.from_codes(steps[:, 4].astype(int), stages)}).rename_axis(
        "step"
    )


def _digest(*parts: Any) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return digest.hexdigest()[:16]
