"""Training one network for each reference: a plain run sets the scale, and then the references train together."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from fairfront.data.datasets import LazyRows
from fairfront.data.rows import Features, sample_rows, take
from fairfront.methods.steered.checkpoint import Checkpoint
from fairfront.methods.steered.fused import replicas_for
from fairfront.methods.steered.landing import land
from fairfront.methods.steered.loop import diverged, history_table, train_replicas
from fairfront.methods.steered.losses import Losses
from fairfront.methods.steered.new_rows import NewRowsLosses
from fairfront.methods.steered.recipes import Recipe
from fairfront.methods.steered.replicas import Replicas
from fairfront.methods.steered.rules.linear import Plain
from fairfront.methods.steered.rules.rule import Pair, Rule
from fairfront.methods.steered.units import Units
from fairfront.models.torch.network import Network

PLAIN_RATIO = 2.0
"""The automatic scale puts the plain model on the ray (2, 1)."""
ON_RAY = 0.05
"""A ratio within this share of the wanted one is on its ray."""
BROKEN_LOSS = 10
"""A loss this many times that of guessing is not a poor model's but a broken one's."""
BRIEF_SHARE = 0.95
"""A brief run stops once the epochs' rates add up to this share of the whole schedule's. The rest moves little."""
_LEAST_FAIRNESS_LOSS = 1e-4
"""Keeps the automatic scale finite where the plain model is fair already."""
_TOGETHER_PARAMETERS = 2**24
"""References train together up to this many parameters in all, and otherwise in turns."""
_DIGESTED_ROWS = 1_000
_DIGESTED_LAZY_ROWS = 32
"""So many rows' features tell a checkpoint's data from other data. Lazy rows are slow to read."""

# NumPy's products here are thin, and its idle threads would spin against torch's.
_one_blas_thread = threadpool_limits.wrap(1, "blas")


class PlainNetwork(NamedTuple):
    network: Network
    scores: np.ndarray
    """Of the training rows, in standard units."""
    fairness_loss: float
    accuracy_loss: float


@dataclass(frozen=True)
class SteeredNetwork:
    """A network that was trained towards a reference, and where it ended: on new rows, if it memorises."""

    network: Network
    reference: Pair
    fairness_loss: float
    """Before it is multiplied by `fairness_scale`."""
    accuracy_loss: float
    fairness_scale: float
    is_past_front: bool
    """Whether the reference asks for a less fair model than the plain one."""
    history: pd.DataFrame

    @property
    def wanted_ratio(self) -> float:
        return self.reference[0] / self.reference[1]

    @property
    def reached_ratio(self) -> float:
        return self.fairness_scale * self.fairness_loss / self.accuracy_loss

    @property
    def miss(self) -> float:
        return self.reached_ratio / self.wanted_ratio - 1

    @property
    def is_reachable(self) -> bool:
        """A ray is out of reach if it lies past the front, and the model falls short of it."""
        return not self.is_past_front or bool(self.miss >= -ON_RAY)


@dataclass(frozen=True)
class Trainer:
    """Trains copies of one untrained network on the training rows."""

    network: Network
    units: Units
    features: Features
    losses: Losses
    recipe: Recipe
    seed: int
    precision: str
    checkpoint_folder: Path | None
    new_rows: NewRowsLosses | None = None
    new_features: Features | None = None
    """With these, a model that memorises is aimed at its ray on new rows."""

    @_one_blas_thread
    def train_plain(self, brief: bool = False) -> PlainNetwork:
        """Return a model trained for accuracy alone."""
        epochs = self.recipe.epochs
        if brief:
            summed_rates = np.cumsum(self.recipe.decay ** np.arange(epochs))
            epochs = int(np.searchsorted(summed_rates, BRIEF_SHARE * summed_rates[-1])) + 1
        recipe = replace(self.recipe, rule=Plain, epochs=epochs, averaging=False, whole_data=False)
        replicas, _ = self._train([Plain((PLAIN_RATIO, 1.0))], self.losses, recipe, "Training a plain model")
        network = self.units.in_label_units(replicas.networks()[0])
        scores = self._checked_scores(replicas)
        fairness, accuracy = self._aimed_losses(replicas, scores)[0]
        return PlainNetwork(network, scores[0], fairness, accuracy)

    @_one_blas_thread
    def train_steered(
        self, method: str, references: list[Pair], scale: float | None, plain: PlainNetwork
    ) -> tuple[list[SteeredNetwork], float]:
        """Return a model for each reference, and the fairness scale. If that is None, the plain model sets it."""
        _, _, plain_fairness, plain_accuracy = plain
        if scale is None:
            scale = float(PLAIN_RATIO * plain_accuracy / max(plain_fairness, _LEAST_FAIRNESS_LOSS))
        end_of_front = scale * plain_fairness / plain_accuracy * (1 + ON_RAY)
        losses = replace(self.losses, scale=scale)

        trained = []
        together = max(_TOGETHER_PARAMETERS // self.network.size, 1)
        for start in range(0, len(references), together):
            rays = references[start : start + together]
            wanted_ratios = np.array([fairness / accuracy for fairness, accuracy in rays])
            is_on_front = wanted_ratios <= end_of_front
            rules = [self.recipe.rule(ray, references) for ray in rays]
            replicas, history = self._train(rules, losses, self.recipe, f"Training with {method}")
            if self.recipe.whole_data:
                land(replicas, losses, wanted_ratios, is_on_front, self._offsets)

            reached = self._aimed_losses(replicas, self._checked_scores(replicas)).tolist()
            for model, network in enumerate(replicas.networks()):
                fairness_loss, accuracy_loss = reached[model]
                trained.append(
                    SteeredNetwork(
                        network=self.units.in_label_units(network),
                        reference=rays[model],
                        fairness_loss=fairness_loss,
                        accuracy_loss=accuracy_loss,
                        fairness_scale=scale,
                        is_past_front=not is_on_front[model],
                        history=history_table(history[model], self.recipe.rule.stages),
                    )
                )
        return trained, scale

    def _train(self, rules: list[Rule], losses: Losses, recipe: Recipe, title: str) -> tuple[Replicas, np.ndarray]:
        replicas = replicas_for(self.network, self.features, len(rules), self.precision)
        checkpoint = self._checkpoint(rules, losses, recipe)
        history = train_replicas(replicas, rules, losses, recipe, self.seed, checkpoint, title, self._offsets)
        return replicas, history

    def _unscaled_losses(self, scores: np.ndarray) -> np.ndarray:
        """Return the fairness and accuracy losses on all rows. Shape (models, 2)."""
        return self.losses.values(self.losses.totals(scores))

    def _offsets(self, replicas: Replicas, totals: np.ndarray) -> np.ndarray:
        if self.new_rows is None or self.new_features is None:
            return np.zeros_like(totals)
        scores = np.array([network.scores(self.new_features) for network in replicas.networks()])
        return self.new_rows.offsets(totals, scores)

    def _aimed_losses(self, replicas: Replicas, scores: np.ndarray) -> np.ndarray:
        """As `_unscaled_losses`, but those of new rows for a model that memorises."""
        totals = self.losses.totals(scores)
        return self.losses.values(totals + self._offsets(replicas, totals))

    def _checked_scores(self, replicas: Replicas) -> np.ndarray:
        """Return the trained models' scores on all rows, after refusing a run that has diverged."""
        scores = replicas.scores()
        losses = self.losses
        best_guess = losses.target.constant(losses.y, losses.weights)
        guessing_loss = losses.target.loss(np.tile(best_guess, (len(losses.y), 1)), losses.y).mean()
        most_loss = BROKEN_LOSS * max(guessing_loss, 1)
        if not np.isfinite(scores).all() or self._unscaled_losses(scores)[:, 1].max() > most_loss:
            raise diverged("by its last epoch")
        return scores

    def _checkpoint(self, rules: list[Rule], losses: Losses, recipe: Recipe) -> Checkpoint:
        """Each of a call's runs has a file of its own in the folder."""
        if self.checkpoint_folder is None:
            return Checkpoint()
        run = _digest(recipe.rule.__name__, [rule.ray for rule in rules], losses.weights)
        job = _digest(self._inputs_digest, recipe, losses.scale)
        criteria = _digest(losses.cells.at_zero, losses.cells.slopes, losses.cells.penalties)
        return Checkpoint(self.checkpoint_folder / f"{run}.safetensors", job, criteria)

    @cached_property
    def _inputs_digest(self) -> str:
        """A digest of the rows and starting weights, which a checkpoint must share with the call that resumes it."""
        count = _DIGESTED_LAZY_ROWS if isinstance(self.features, LazyRows) else _DIGESTED_ROWS
        inputs = self.network.inputs(take(self.features, sample_rows(len(self.losses.y), count)))
        if isinstance(inputs, dict):
            values = list(inputs.values())
        elif isinstance(inputs, tuple):
            values = list(inputs)
        else:
            values = [inputs]
        values += self.network.parameters.values()
        arrays = [value.cpu().double().numpy() for value in values if hasattr(value, "cpu")]
        cells = self.losses.cells
        return _digest(self.seed, self.precision, cells.key, cells.inside, self.losses.y, *arrays)


def _digest(*parts: object) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return digest.hexdigest()[:16]
