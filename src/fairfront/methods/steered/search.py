"""The steered methods: one network for each reference. And the plain network that a repair may start from."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fairfront.core.costs import LEAST_RECALL, Costs, balanced_note
from fairfront.core.decision import Threshold
from fairfront.core.outcomes import Outcomes
from fairfront.errors import InputError, listing
from fairfront.front.evidence import Search
from fairfront.methods.problem import Options, Problem
from fairfront.methods.steered.losses import Losses
from fairfront.methods.steered.networks import untrained
from fairfront.methods.steered.recipes import RECIPES, Recipe, Running, Schedule, SteeredOptions
from fairfront.methods.steered.trainer import Trainer
from fairfront.methods.steered.units import Units
from fairfront.models.predictor import Predictor

RARE_SHARE = 0.15
"""A plain model that misses a label commoner than this is undertrained, and its objective is not at fault."""


def _losses(problem: Problem, predictor: Predictor, costs: Costs, units: Units) -> Losses:
    rows, decision = problem.training, predictor.decision
    y, weights, cells = rows.y, rows.weights, rows.cells(problem.constraints)
    if isinstance(decision, Threshold) and not costs.is_loss:
        # Classes are reweighted so that the threshold is the best place to cut the trained model, under these costs.
        weights = weights * (costs.by_class(rows.target) * [1, np.exp(decision.cut)])[y]
    elif units.layer:
        y = (y - units.centre) / units.spread
    outcomes = Outcomes.before_training(cells, rows.target, decision, y)
    outcomes = replace(outcomes, loss_unit=outcomes.loss_unit / units.spread**2)
    return Losses(cells, outcomes, y, weights / weights.mean())


def _trainer(recipe: Recipe, problem: Problem, options: Options) -> tuple[Trainer, Predictor, Costs]:
    if hasattr(problem.model, "fit") and not callable(problem.model):
        name = type(problem.model).__name__
        raise InputError(f'{options.method} trains torch modules only. For a {name}, use method="repair".')
    schedule, running = options.take(Schedule), options.take(Running)
    predictor, features = untrained(problem, options)
    units, network = Units.of(predictor.model, features, problem.training)  # type: ignore[arg-type]
    costs, recipe = problem.costs or Costs.at(predictor.threshold), recipe.scheduled(features, network, schedule)
    folder = None if running.checkpoint is None else Path(running.checkpoint)
    losses = _losses(problem, predictor, costs, units)
    return Trainer(network, units, features, losses, recipe, problem.seed, running.precision, folder), predictor, costs


def plain_network(problem: Problem, options: Options) -> tuple[Predictor, dict[str, Any]]:
    trainer, predictor, _ = _trainer(RECIPES["cpt+"], problem, options)
    return predictor.with_model(trainer.plain()[0].moving_by(None, trainer.features)), trainer.recipe.schedule


def _misses(rare: int, decisions: np.ndarray, y: np.ndarray) -> bool:
    found = decisions[y == rare] == rare
    return bool(len(found) < RARE_SHARE * len(y) and found.mean() <= LEAST_RECALL)


def steered(recipe: Recipe, problem: Problem, own: SteeredOptions, options: Options) -> Search:
    trainer, predictor, costs = _trainer(own.applied_to(recipe), problem, options)
    rows, notes = problem.training, []
    _, scores = trainer.plain(brief=True)
    unstated = problem.costs is None and problem.threshold is None  # so the label is binary
    if unstated and _misses(rare := int(rows.y.mean() < 0.5), predictor.decision.decide(scores), rows.y):
        costs = Costs.of("balanced_accuracy", rows.target, rows.y, rows.weights)
        notes.append(balanced_note(rows.target, rare))
        trainer = replace(trainer, losses=_losses(problem, predictor, costs, trainer.units))
        _, scores = trainer.plain(brief=True)
    candidates, scale = trainer.steer(options.method, own.rays, own.scale, scores)
    if beyond := [ray for ray, candidate in zip(own.rays, candidates) if not candidate.figures["reachable"]]:
        notes.append(f"The references {listing(beyond)} are out of reach: even a plain model is fairer than they ask.")
    recipe = trainer.recipe
    settings = {"model": trainer.network.describe(), "fairness_scale": scale} | recipe.schedule
    settings |= {"averaging": recipe.averaging, "precision": trainer.precision}
    return Search(
        predictor, candidates, costs, settings | ({"pruning": recipe.pruning} if hasattr(own, "pruning") else {}), notes
    )
