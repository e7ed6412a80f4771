"""The one training loop. It runs all references together, and never asks for a method's name."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import pandas as pd
import torch

from fairfront import distributed
from fairfront.errors import InputError
from fairfront.methods.steered.checkpoint import Checkpoint
from fairfront.methods.steered.gradients import GradientCombiner
from fairfront.methods.steered.landing import Offsets
from fairfront.methods.steered.losses import BatchLosses, Losses, TrackedLosses
from fairfront.methods.steered.recipes import Recipe
from fairfront.methods.steered.replicas import Replicas
from fairfront.methods.steered.rules.rule import Rule, divergence
from fairfront.models.torch.devices import generator_of
from fairfront.progress import track

MOMENTUM = 0.9
"""SGD's momentum in the CPT paper, and the memory of Adam's first moment."""
ADAM_MEMORY = 0.99
"""The memory of Adam's second moment. It is shorter than is usual, as a run may have only a few hundred steps."""
_ADAM_EPSILON = 1e-16
"""The square of the usual 1e-8, as it is added under the root."""
_LARGEST_SCORE = 1e15
"""A larger score means that training has diverged. Its square would soon overflow float32."""
_SEED_STRIDE = 1_000_003
"""Keeps the steps of runs with neighbouring seeds from drawing the same dropout."""
_HISTORY_COLUMNS = ["epoch", "fairness_loss", "accuracy_loss", "kl", "stage"]


def diverged(when: str) -> InputError:
    return InputError(f"Training diverged {when}. Lower learning_rate=, or scale the data to about unit size.")


def train_replicas(
    replicas: Replicas,
    rules: list[Rule],
    losses: Losses,
    recipe: Recipe,
    seed: int,
    checkpoint: Checkpoint,
    title: str,
    offsets: Offsets,
) -> np.ndarray:
    """Train the replicas in place, each by its rule.

    Returns:
        The history, of shape (models, steps, columns). `history_table` reads one model's.
    """
    row_count = len(losses.y)
    batches = _batches(row_count, recipe.batch_size)
    steps = recipe.epochs * len(batches)
    combiner = GradientCombiner(replicas, rules, recipe)
    estimator = TrackedLosses(losses) if recipe.whole_data else BatchLosses(losses)
    optimizer = _OPTIMIZERS[recipe.optimizer](replicas.theta)
    history = np.zeros((len(rules), steps, len(_HISTORY_COLUMNS)), dtype=np.float32)

    saved_tensors = {
        "theta": replicas.theta,
        "moments": optimizer.moments,
        "averages": combiner.averages,
        "history": torch.from_numpy(history),
        **replicas.buffers(),
    }
    first_step = checkpoint.restore(saved_tensors, estimator.state, rules)

    with _borrowed_generator(replicas.theta.device) as generator:
        for step in track(range(first_step, steps), title):
            epoch, batch = divmod(step, len(batches))
            if batch == 0 or step == first_step:
                order = np.random.default_rng([seed, epoch]).permutation(row_count)
            if batch == 0 and isinstance(estimator, TrackedLosses):
                estimator.snapshot(replicas.scores())
                if epoch:
                    estimator.state["offsets"] = offsets(replicas, estimator.totals)
            # Dropout is seeded by the step, so that a resumed run draws what the first would have.
            generator.manual_seed((seed * _SEED_STRIDE + step) * distributed.size() + distributed.rank())

            rows = order[batches[batch]]
            scores = replicas.forward(rows)
            if not np.abs(scores).max() < _LARGEST_SCORE:  # NaN fails too
                raise diverged(f"in epoch {epoch + 1}")
            values, slopes = estimator(scores, rows)
            pairs = [(fairness, accuracy) for fairness, accuracy in values.tolist()]

            plans = [rule.plan(pair, epoch) for rule, pair in zip(rules, pairs)]
            directions = combiner.directions(plans, pairs, slopes)
            optimizer.descend(directions, recipe.learning_rate * recipe.decay**epoch, step)

            entries = []
            for rule, pair, plan in zip(rules, pairs, plans):
                kl, _ = divergence(pair, rule.ray)
                entries.append((epoch, *pair, kl, plan.stage))
            history[:, step] = entries
            checkpoint.offer(step + 1, saved_tensors, estimator.state, rules, epoch_ended=batch == len(batches) - 1)
    return history


def history_table(history: np.ndarray, stages: list[str]) -> pd.DataFrame:
    """Return one model's history as a table with a row for each step. `stages` are the names of its rule's stages."""
    table = pd.DataFrame(history, columns=_HISTORY_COLUMNS).rename_axis("step")
    table["epoch"] = table["epoch"].astype(int)
    table["stage"] = pd.Categorical.from_codes(table["stage"].astype(int), stages)
    return table


def _batches(rows: int, batch_size: int) -> list[slice]:
    """Cut an epoch into batches. A last batch of one row joins the one before, as batch norm cannot take it."""
    starts = range(0, max(rows - 1, 1), batch_size)
    return [slice(start, stop) for start, stop in pairwise([*starts, rows])]


class _MomentumSGD:
    def __init__(self, theta: torch.Tensor) -> None:
        self.moments = theta.new_zeros(1, *theta.shape)
        self._parameters = theta.unbind()
        self._velocities = self.moments[0].unbind()

    def descend(self, directions: list[torch.Tensor], rate: float, step: int) -> None:
        # This is torch's own kernel for SGD(fused=True), which passes over the memory once.
        torch._fused_sgd_(
            self._parameters,
            directions,
            self._velocities,
            lr=rate,
            momentum=MOMENTUM,
            weight_decay=0.0,
            dampening=0.0,
            nesterov=False,
            maximize=False,
            is_first_step=False,
        )


class _Adam:
    def __init__(self, theta: torch.Tensor) -> None:
        self.moments = theta.new_zeros(2, *theta.shape)
        self._theta = theta
        self._mean, self._mean_square = self.moments

    def descend(self, directions: list[torch.Tensor], rate: float, step: int) -> None:
        work = torch.stack(directions)  # it holds the directions, then their squares, then the denominator
        self._mean.lerp_(work, 1 - MOMENTUM)
        self._mean_square.lerp_(work.square_(), 1 - ADAM_MEMORY)
        denominator = torch.add(self._mean_square, _ADAM_EPSILON, out=work).sqrt_()

        mean_bias = 1 - MOMENTUM ** (step + 1)
        square_bias = 1 - ADAM_MEMORY ** (step + 1)
        self._theta.addcdiv_(self._mean, denominator, value=-rate * square_bias**0.5 / mean_bias)


_OPTIMIZERS: dict[str, type[_MomentumSGD | _Adam]] = {"sgd": _MomentumSGD, "adam": _Adam}


@contextmanager
def _borrowed_generator(device: torch.device) -> Iterator[torch.Generator]:
    """Lend out the device's random generator, and put it back afterwards as the caller had it."""
    generator = generator_of(device)
    state = generator.get_state()
    try:
        yield generator
    finally:
        generator.set_state(state)
