"""The steered methods, which train one network for each reference, and the plain network that a repair starts from."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fairfront.core.costs import LEAST_RECALL, Costs, balanced_note
from fairfront.core.smooth_outcomes import Outcomes
from fairfront.core.target import Binary
from fairfront.data.rows import CodedRows
from fairfront.errors import InputError, listing
from fairfront.front.search import Candidate, Search
from fairfront.methods.options import Options
from fairfront.methods.problem import Problem, costs_at_threshold
from fairfront.methods.repair import StartingModel
from fairfront.methods.steered.losses import Losses
from fairfront.methods.steered.networks import untrained_network
from fairfront.methods.steered.new_rows import MOST_ROWS, NewRowsLosses
from fairfront.methods.steered.recipes import RECIPES, Recipe
from fairfront.methods.steered.trainer import SteeredNetwork, Trainer
from fairfront.methods.steered.units import Units
from fairfront.models.predictor import Predictor

RARE_SHARE = 0.15
"""A plain model that misses a label commoner than this is undertrained, and its objective is not at fault."""


def plain_network(problem: Problem, options: Options) -> StartingModel:
    """Train a network for accuracy alone, on the schedule of `cpt+`."""
    trainer, predictor, _ = _prepare(RECIPES["cpt+"], problem, options)
    network = trainer.train_plain().network
    repairable = network.moving_by(None, trainer.features)
    return StartingModel(predictor.with_model(repairable), trainer.recipe.schedule, untrained=predictor)


def steered(recipe: Recipe, problem: Problem, options: Options) -> Search:
    """Train a brief plain model, which sets the scale of the fairness loss, and then one model for each reference."""
    steering = options.steering
    trainer, predictor, costs = _prepare(recipe.with_steering(steering), problem, options)
    trainer = _aiming_at_new_rows(trainer, problem, predictor, costs)
    plain = trainer.train_plain(brief=True)

    notes = []
    rare = _missed_rare_label(problem, predictor, plain.scores)
    if rare is not None:
        target, _ = predictor.require_binary("A threshold")
        costs = Costs.of("balanced_accuracy", target, problem.training.y, problem.training.weights)
        notes.append(balanced_note(target, rare))
        trainer = replace(trainer, losses=_losses(problem, predictor, costs, trainer.units))
        trainer = _aiming_at_new_rows(trainer, problem, predictor, costs)
        plain = trainer.train_plain(brief=True)

    trained, scale = trainer.train_steered(options.method, steering.rays, steering.stated_scale, plain)
    out_of_reach = [model.reference for model in trained if not model.is_reachable]
    if out_of_reach:
        notes.append(
            f"The references {listing(out_of_reach)} are out of reach: even a plain model is fairer than they ask."
        )

    settings = {
        "model": trainer.network.describe(),
        "fairness_scale": scale,
        **trainer.recipe.schedule,
        "averaging": trainer.recipe.averaging,
        "precision": trainer.precision,
    }
    if recipe.can_prune:
        settings["pruning"] = trainer.recipe.pruning
    return Search(predictor, [_candidate(model) for model in trained], costs, settings, notes, untrained=predictor)


def _prepare(recipe: Recipe, problem: Problem, options: Options) -> tuple[Trainer, Predictor, Costs]:
    """Return the trainer, the predictor of its untrained network, and the costs that it trains for."""
    if hasattr(problem.model, "fit") and not callable(problem.model):
        name = type(problem.model).__name__
        raise InputError(f'{options.method} trains torch modules only. For a {name}, use method="repair".')
    predictor, network, features = untrained_network(problem, options)
    units, network = Units.of(network, features, problem.training)
    costs = problem.costs or costs_at_threshold(predictor)
    stated = options.training
    trainer = Trainer(
        network=network,
        units=units,
        features=features,
        losses=_losses(problem, predictor, costs, units),
        recipe=recipe.with_schedule(stated, features, network),
        seed=problem.seed,
        precision=stated.precision,
        checkpoint_folder=None if stated.checkpoint is None else Path(stated.checkpoint),
    )
    return trainer, predictor, costs


def _aiming_at_new_rows(trainer: Trainer, problem: Problem, predictor: Predictor, costs: Costs) -> Trainer:
    """The published methods see their training rows alone."""
    rows = problem.validation.labelled().sample(MOST_ROWS)
    if not trainer.recipe.whole_data or not len(rows):
        return trainer
    y, weights = trainer.units.standardised(rows.y), _accuracy_weights(rows, predictor, costs)
    new_rows = NewRowsLosses.of(trainer.losses, rows, y, weights)
    return replace(trainer, new_rows=new_rows, new_features=predictor.reader(rows.X))


def _accuracy_weights(rows: CodedRows, predictor: Predictor, costs: Costs) -> np.ndarray:
    if not isinstance(rows.target, Binary) or costs.is_loss:
        return rows.weights
    # Classes are reweighted so that the threshold is the best place to cut the trained model, under these costs.
    _, threshold = predictor.require_binary("A threshold")
    return rows.weights * rows.cost_of_error(costs) * np.exp(threshold.cut * rows.y.astype(float))


def _losses(problem: Problem, predictor: Predictor, costs: Costs, units: Units) -> Losses:
    rows = problem.training
    weights = _accuracy_weights(rows, predictor, costs)
    y = units.standardised(rows.y)
    cells = rows.cells(problem.constraints)
    outcomes = Outcomes.before_training(cells, rows.target, predictor.decision, y)
    scale = outcomes.scale._replace(loss_unit=outcomes.scale.loss_unit / units.spread**2)
    outcomes = replace(outcomes, scale=scale)
    return Losses(cells, outcomes, y, weights / weights.mean())


def _missed_rare_label(problem: Problem, predictor: Predictor, scores: np.ndarray) -> int | None:
    """Return the code of a rare label that the plain model almost never predicts, if the costs are ours to choose."""
    if problem.costs is not None or problem.threshold is not None:  # only a binary label can have no costs
        return None
    y = problem.training.y
    rare = int(y.mean() < 0.5)
    is_found = predictor.decision.decide(scores)[y == rare] == rare
    if len(is_found) < RARE_SHARE * len(y) and is_found.mean() <= LEAST_RECALL:
        return rare
    return None


def _candidate(model: SteeredNetwork) -> Candidate:
    fairness_share, accuracy_share = model.reference
    label = f"({fairness_share:g}, {accuracy_share:g})"
    if not model.is_reachable:
        label += " out of reach"
    outcome = {
        "reachable": model.is_reachable,
        "fairness_loss": model.fairness_loss,
        "accuracy_loss": model.accuracy_loss,
    }
    figures = {
        "reference": model.reference,
        "wanted_ratio": model.wanted_ratio,
        "reached_ratio": model.reached_ratio,
        **outcome,
    }
    ray = {
        "reference": model.reference,
        "fairness_scale": model.fairness_scale,
        "wanted": model.wanted_ratio,
        "reached": model.reached_ratio,
        "miss": model.miss,
        **outcome,
    }
    details = {"reference": model.reference, "ray": ray, "history": model.history}
    return Candidate(model.network, label=label, figures=figures, details=details)
