"""The one training loop. It runs all references together, and never asks for a method's name."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from fairfront import distributed
from fairfront.errors import InputError
from fairfront.methods.steered.checkpoint import Checkpoint
from fairfront.methods.steered.gradients import Steering
from fairfront.methods.steered.losses import BatchLosses, Losses, TrackedLosses
from fairfront.methods.steered.recipes import Recipe
from fairfront.methods.steered.replicas import Replicas
from fairfront.methods.steered.rules.rule import Rule, divergence
from fairfront.models.torch.devices import generator_of
from fairfront.progress import track

MOMENTUM = 0.9
ADAM_MEMORY = 0.99


def diverged(where: str) -> InputError:
    return InputError(f"Training diverged {where}. Lower learning_rate=, or scale the data to about unit size.")


def run(
    replicas: Replicas,
    rules: list[Rule],
    losses_of_all: Losses,
    recipe: Recipe,
    seed: int,
    checkpoint: Checkpoint,
    title: str,
) -> np.ndarray:
    """Train the replicas in place. Returns models by steps by (epoch, two losses, KL, stage)."""
    rows = len(losses_of_all.y)
    starts = range(0, max(rows - 1, 1), recipe.batch_size)  # a last batch of one row joins the one before
    steering = Steering(replicas, rules, recipe)
    losses_of = TrackedLosses(losses_of_all) if recipe.whole_data else BatchLosses(losses_of_all)
    moments = replicas.theta.new_zeros(2 if recipe.optimizer == "adam" else 1, *replicas.theta.shape)
    history = np.zeros((len(rules), recipe.epochs * len(starts), 5), dtype=np.float32)
    tensors = {
        "theta": replicas.theta,
        "moments": moments,
        "averages": steering.averages,
        "history": torch.from_numpy(history),
    }
    tensors |= replicas.buffers()
    done, order = checkpoint.restore(tensors, losses_of.state, rules), None

    with _own_generator(replicas.theta.device) as generator:
        for step in track(range(done, history.shape[1]), title):
            epoch, batch = divmod(step, len(starts))
            if batch == 0 or order is None:
                order = np.random.default_rng([seed, epoch]).permutation(rows)
            if batch == 0 and isinstance(losses_of, TrackedLosses):
                losses_of.snapshot(replicas.scores())
            # Dropout is seeded by the step, so that a resumed run draws what the first would have.
            generator.manual_seed((seed * 1_000_003 + step) * distributed.size() + distributed.rank())
            chosen = order[starts[batch] : None if batch + 1 == len(starts) else starts[batch + 1]]

            scores = replicas.forward(chosen)
            if not np.abs(scores).max() < 1e15:
                raise diverged(f"in epoch {epoch + 1}")
            values, slopes = losses_of(scores, chosen)
            losses = [(fairness, accuracy) for fairness, accuracy in values.tolist()]
            plans = [rule.plan(pair, epoch) for rule, pair in zip(rules, losses)]
            direction = steering.direction(plans, losses, slopes)
            _descend(replicas.theta, direction, moments, recipe.learning_rate * recipe.decay**epoch, step)

            history[:, step] = [
                (epoch, *pair, divergence(pair, rule.ray)[0], plan.stage)
                for pair, rule, plan in zip(losses, rules, plans)
            ]
            checkpoint.offer(step + 1, tensors, losses_of.state, rules, epoch_ended=batch + 1 == len(starts))
    return history


def _descend(
    theta: torch.Tensor, directions: list[torch.Tensor], moments: torch.Tensor, rate: float, step: int
) -> None:
    """SGD with momentum, or Adam where there is a second moment."""
    if len(moments) == 1:
        options: Any = {
            "weight_decay": 0.0,
            "dampening": 0.0,
            "nesterov": False,
            "maximize": False,
            "is_first_step": False,
        }
        # torch's own kernel for SGD(fused=True), which passes over the memory once.
        torch._fused_sgd_(theta.unbind(), directions, moments[0].unbind(), momentum=MOMENTUM, lr=rate, **options)
        return
    direction = torch.stack(directions)
    mean = moments[0].lerp_(direction, 1 - MOMENTUM)
    spread = torch.add(moments[1].lerp_(direction.square_(), 1 - ADAM_MEMORY), 1e-16, out=direction).sqrt_()
    theta.addcdiv_(mean, spread, value=-rate * (1 - ADAM_MEMORY ** (step + 1)) ** 0.5 / (1 - MOMENTUM ** (step + 1)))


@contextmanager
def _own_generator(device: torch.device) -> Iterator[Any]:
    """The device's random generator, which is put back afterwards as the caller had it."""
    generator = generator_of(device)
    state = generator.get_state()
    try:
        yield generator
    finally:
        generator.set_state(state)
