"""From a predictor to its repaired front: what the correction may read, what it keeps high, and the search."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

from fairfront.api.task import Task
from fairfront.data.roles import Roles
from fairfront.data.rows import is_table
from fairfront.data.screening import GROUP_COLUMN
from fairfront.errors import InputError, check_choice, check_count, listing
from fairfront.front.front import Front
from fairfront.front.goal import LEAST_RECALL, Goal, balanced_note, calibration
from fairfront.methods.curvature import LARGE_MODEL
from fairfront.methods.fair_ij import fair_ij
from fairfront.methods.path.search import repair_path
from fairfront.methods.problem import Problem
from fairfront.methods.solvers import SolverOptions
from fairfront.models.base import Boostable, Differentiable, Predictor
from fairfront.models.estimators import features_reading

METHODS = {"path": repair_path, "fair-ij": fair_ij}


def repaired_front(
    task: Task,
    predictor: Predictor,
    method: str,
    solving: SolverOptions,
    correction_features: Sequence[Any] | None,
    points: int | None = None,
    fitted_here: dict[str, Any] | None = None,
) -> Front:
    """Repair a predictor. `fitted_here` holds its settings, if `train` made it."""
    model, roles = predictor.model, task.roles
    if points is None:
        points = 8 if isinstance(model, Differentiable) and model.size >= LARGE_MODEL else 20
    check_count("points", points, least=2)
    barred, notes = _barred_features(predictor, roles, correction_features)
    problem = Problem(predictor, roles.training, roles.validation, task.constraints, solving, barred)
    # The walk's matrices are thin, and idle BLAS threads would spin against the trees' threads.
    with threadpool_limits(1 if isinstance(model, Boostable) else None, "blas"):
        _check_orientation(problem)
        goal = task.goal
        if task.objective is None:
            goal = _suited(goal, problem, notes, LEAST_RECALL if fitted_here else 0.0)
        search = METHODS[method](problem, goal, points)
        settings = {"model": model.describe()} | (fitted_here or {})
        if correction_features is not None:
            settings["correction_features"] = [str(name) for name in correction_features]
        return task.front(replace(search, settings=search.settings | settings, notes=notes + search.notes), goal)


def _check_orientation(problem: Problem) -> None:
    logits, classes = problem.validation_logits, problem.validation.labels.classes
    low, high = (logits[problem.validation.y == code] for code in (0, 1))
    if min(len(low), len(high)) <= 10:
        return
    if low.mean() - high.mean() > max(5 * np.sqrt(low.var() / len(low) + high.var() / len(high)), logits.std() / 2):
        raise InputError(
            f"The model's scores are read as the probability of {classes[1]!r}, but they are higher for "
            f"{classes[0]!r}. Name the label that they are for with pos_label= (--positive)."
        )


def _suited(goal: Goal, problem: Problem, notes: list[str], least_recall: float) -> Goal:
    """A default goal, fitted to how the model decides."""
    rows, logits, labels = problem.validation, problem.validation_logits, problem.validation.labels
    rare = int(np.average(problem.training.y, weights=problem.training.weights) < 0.5)
    found = goal.decide(logits[rows.y == rare], labels) == rare
    if len(found) and found.mean() <= least_recall:
        notes.append(balanced_note(labels, rare))
        return Goal.of("balanced_accuracy", goal.threshold, problem.training)
    slope, offset = calibration(logits, rows.y, rows.weights)
    at_cut = float(expit(np.clip(slope * goal.cut(labels) + offset, -9, 9)))
    at_cut = at_cut if labels.positive_code else 1 - at_cut
    if abs(np.log(at_cut / (1 - at_cut) * goal.false_negative / goal.false_positive)) < 0.7:
        return goal
    goal = goal.at(at_cut)
    notes.append(
        f"The model decides at a true probability of about {at_cut:.2g}, so the front keeps that balance: "
        f'{goal.describe()}. Pass objective="accuracy" to keep accuracy high instead.'
    )
    return goal


def _barred_features(
    predictor: Predictor, roles: Roles, allowed: Sequence[Any] | None
) -> tuple[np.ndarray | None, list[str]]:
    """The features that the correction may not read: group columns, ids, and any not `allowed`."""
    X, reader, model = roles.training.X, predictor.reader, predictor.model
    barred = list(roles.off_limits)
    if allowed is not None:
        if not is_table(X):
            raise InputError("correction_features needs X to be a table or a dense array.")
        allowed = [allowed] if isinstance(allowed, str) else list(allowed)
        columns = list(pd.DataFrame(X[:1]).columns)
        for name in allowed:
            check_choice("column in correction_features", name, columns)
        barred += [name for name in columns if name not in allowed]
    mask = features_reading(reader, X, barred) if barred else np.zeros(0, dtype=bool)
    if not mask.any():
        return None, []
    if mask.all():
        raise InputError("The correction has no column left to read. It never reads a group column or an id.")
    blind = isinstance(model, Boostable) or model.parameters_reading(mask) is not None  # type: ignore[attr-defined]
    if allowed is not None and not blind:
        raise InputError(
            "correction_features cannot limit a network, whose weights all act through every input. To add "
            "a limited correction beside it, pass a function from X to probabilities as the model."
        )
    read = [
        name
        for name, why in roles.off_limits.items()
        if why == GROUP_COLUMN and features_reading(reader, X, [name]).any()
    ]
    if not read:
        return mask, []
    correction = "The correction does not." if blind else "The repaired networks therefore do too."
    return mask, [f"Your own model reads the group column {listing(read)}, and needs it at prediction. {correction}"]
