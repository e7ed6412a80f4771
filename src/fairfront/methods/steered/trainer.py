"""One network for each reference: a plain run sets the scale, and then the references train together."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from fairfront.data.datasets import LazyRows
from fairfront.data.rows import sample_rows, take
from fairfront.front.evidence import Candidate
from fairfront.front.point import History, Ray
from fairfront.methods.steered.checkpoint import Checkpoint
from fairfront.methods.steered.copies import Fleet
from fairfront.methods.steered.fused import fleet_for
from fairfront.methods.steered.landing import land
from fairfront.methods.steered.loop import diverged, run
from fairfront.methods.steered.losses import Objective
from fairfront.methods.steered.recipes import Method
from fairfront.methods.steered.rules.linear import Plain
from fairfront.methods.steered.rules.rule import Pair, Rule
from fairfront.models.torch.network import Network

PLAIN_RATIO = 2.0
"""The automatic scale puts the plain model on the ray (2, 1)."""
ON_RAY = 0.05
_FLEET_PARAMETERS = 2**24
"""References train together up to this many parameters in all, and otherwise in turns."""

# NumPy's products here are thin, and its idle threads would spin against torch's.
one_blas_thread = threadpool_limits.wrap(1, "blas")


@dataclass(frozen=True)
class Trainer:
    network: Network
    features: Any
    objective: Objective
    method: Method
    seed: int
    precision: str
    checkpoint: Path | None

    @one_blas_thread
    def plain(self, brief: bool = False) -> tuple[Network, np.ndarray]:
        """A model trained for accuracy alone, and its logits. `brief` skips the last 5% of the total rate."""
        travelled = np.cumsum(self.method.decay ** np.arange(self.method.epochs))
        epochs = int(np.searchsorted(travelled, 0.95 * travelled[-1])) + 1 if brief else self.method.epochs
        method = replace(self.method, rule=Plain, epochs=epochs, averaging=False, whole_data=False)
        fleet, _ = self._run([Plain((PLAIN_RATIO, 1.0))], self.objective, method, "Training a plain model")
        return fleet.networks()[0], self._scores(fleet)[0]

    @one_blas_thread
    def steer(
        self, name: str, references: list[Pair], scale: float | None, plain_logits: np.ndarray
    ) -> tuple[list[Candidate], float]:
        """A candidate for each reference, and the fairness scale."""
        fairness, accuracy = self.objective.losses(self.objective.totals(plain_logits[None]))[0]
        scale = float(PLAIN_RATIO * accuracy / max(fairness, 1e-4)) if scale is None else scale
        end = scale * fairness / accuracy * (1 + ON_RAY)
        objective = replace(self.objective, scale=scale)
        together = max(_FLEET_PARAMETERS // self.network.size, 1)
        candidates = []
        for start in range(0, len(references), together):
            rays = references[start : start + together]
            wanted = np.array([ray[0] / ray[1] for ray in rays])
            rules = [self.method.rule(ray, references) for ray in rays]
            fleet, history = self._run(rules, objective, self.method, f"Training with {name}")
            if self.method.whole_data:
                land(fleet, objective, wanted, may_rise=wanted <= end)
            losses = self.objective.losses(self.objective.totals(self._scores(fleet)))
            trained = zip(rays, fleet.networks(), history, losses.tolist())
            for reference, network, steps, (fairness, accuracy) in trained:
                ray = Ray(reference, fairness, accuracy, scale, reachable=True)
                ray = replace(ray, reachable=bool(ray.wanted <= end or ray.miss >= -ON_RAY))
                candidates.append(Candidate(network, {"ray": ray, "steps": History(steps, self.method.rule.stages)}))
        return candidates, scale

    def _run(self, rules: list[Rule], objective: Objective, method: Method, title: str) -> tuple[Fleet, np.ndarray]:
        fleet = fleet_for(self.network, self.features, len(rules), self.precision)
        checkpoint = Checkpoint(None, "")
        if self.checkpoint is not None:
            run_name = _digest(method.rule.__name__, [rule.ray for rule in rules], objective.weights)
            job = _digest(self._job, method, objective.scale)
            checkpoint = Checkpoint(self.checkpoint / f"{run_name}.safetensors", job)
        return fleet, run(fleet, rules, objective, method, self.seed, checkpoint, title)

    def _scores(self, fleet: Fleet) -> np.ndarray:
        logits = fleet.scores()
        # Guessing costs 0.69, so a loss this high is not a poor model but a broken one.
        if not np.isfinite(logits).all() or self.objective.totals(logits)[:, -1].max() > 10:
            raise diverged("by its last epoch")
        return logits

    @cached_property
    def _job(self) -> str:
        """What a checkpoint must share with the call that resumes it."""
        rows = sample_rows(len(self.objective.y), 32 if isinstance(self.features, LazyRows) else 1_000)
        cells, inputs = self.objective.cells, self.network.inputs(take(self.features, rows))
        parts = inputs.values() if isinstance(inputs, dict) else inputs if isinstance(inputs, tuple) else [inputs]
        tensors = [t.cpu().double().numpy() for t in (*parts, *self.network.parameters.values()) if hasattr(t, "cpu")]
        return _digest(self.seed, self.precision, cells.key, cells.inside, *tensors)


def _digest(*parts: Any) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return digest.hexdigest()[:16]
