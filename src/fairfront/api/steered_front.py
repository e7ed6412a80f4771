"""From a trainer to a front with one network for each reference."""

from dataclasses import replace

import numpy as np

from fairfront.api.task import Task
from fairfront.errors import listing
from fairfront.front.evidence import Search
from fairfront.front.front import Front
from fairfront.front.goal import LEAST_RECALL, Goal, balanced_note
from fairfront.methods.steered.losses import Objective
from fairfront.methods.steered.rules.rule import Pair
from fairfront.methods.steered.trainer import Trainer
from fairfront.models.base import Reader

RARE_SHARE = 0.15


def objective_for(task: Task, goal: Goal) -> Objective:
    """Classes are weighted so that the goal's threshold is the best place to cut the trained model."""
    rows = task.roles.training
    weights = rows.weights * (goal.class_costs(rows.labels) * [1, np.exp(goal.cut(rows.labels))])[rows.y]
    return Objective(task.cells, rows.y, weights / weights.mean())


def steered_front(
    task: Task, trainer: Trainer, reader: Reader, method: str, rays: list[Pair], scale: float | None
) -> Front:
    rows, goal, notes = task.roles.training, task.goal, []
    _, logits = trainer.plain(brief=True)
    rare = int(rows.y.mean() < 0.5)
    found = (logits > 0)[rows.y == rare] == rare
    unstated = task.objective is None and task.threshold is None
    if unstated and len(found) < RARE_SHARE * len(rows) and found.mean() <= LEAST_RECALL:
        goal = Goal.of("balanced_accuracy", None, rows)
        notes.append(balanced_note(rows.labels, rare))
        trainer = replace(trainer, objective=objective_for(task, goal))
        _, logits = trainer.plain(brief=True)
    candidates, scale = trainer.steer(method, rays, scale, logits)
    if beyond := [ray for ray, candidate in zip(rays, candidates) if not candidate.details["ray"].reachable]:
        notes.append(f"The references {listing(beyond)} are out of reach: even a plain model is fairer than they ask.")
    recipe = trainer.method
    settings = {"method": method, "model": trainer.network.describe(), "fairness_scale": scale} | recipe.schedule
    settings |= {"averaging": recipe.averaging, "pruning": recipe.pruning, "precision": trainer.precision}
    return task.front(Search(reader, candidates, settings, notes), goal)
